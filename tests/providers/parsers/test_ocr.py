"""Tests for OCR of PDF pages, image files and slides."""

import random
import textwrap

import pytest
from PIL import ExifTags, Image, ImageChops, ImageDraw, ImageFilter

from app.errors import UnreadableFile
from app.providers.parsers import read_file
from app.providers.parsers.ocr.preprocessing import convert_to_grayscale, restore_separators
from app.providers.parsers.ocr.tesseract import PixelBox
from tests.providers.parsers.raw_pdf import build_raw_pdf, show_text
from tests.providers.parsers.samples import create_pdf
from tests.providers.parsers.scans import (
    FEE_CLAUSE,
    build_picture_deck,
    build_scanned_pdf,
    encode_image,
    render_pdf,
    render_slide,
    requires_tesseract,
    scan_strip,
    scan_text,
)

pytestmark = requires_tesseract
PARAGRAPH = ("The supplier delivers each kiln to the pottery and installs it within ten days. " * 4).strip()
STAMP = "Scanned with Borealis Scan"


@pytest.fixture
def without_tesseract(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def test_stamped_scan_has_the_text_of_both_layers():
    document = read_file(build_scanned_pdf([scan_text(FEE_CLAUSE)], STAMP), "a.pdf")
    assert (document.text, document.ocr_pages, document.unread) == (f"{FEE_CLAUSE}\n\n{STAMP}", (1,), ())


@pytest.mark.parametrize("borders", ["ALL", "NONE"])
def test_skewed_scan_keeps_headings_paragraphs_and_tables(borders):
    rows = [
        ("Model", "Units", "Price"),
        ("Anvil", "120", "1,450.50"),
        ("Beacon", "35", "980.25"),
        ("Comet", "410", "2,100.00"),
    ]
    pdf = create_pdf()
    for text, style, size in ("Supply agreement", "B", 20), (PARAGRAPH, "", 11), ("Prices", "B", 11):
        pdf.set_font("helvetica", style, size)
        pdf.multi_cell(0, size / 2, text, align="L", new_x="LMARGIN")
        pdf.ln(6)
    pdf.set_font("helvetica", "", 11)
    with pdf.table(rows, width=150, borders_layout=borders, text_align="LEFT", padding=1):
        pass
    image = render_pdf(pdf).rotate(0.8, Image.Resampling.BICUBIC, fillcolor="white")
    assert read_file(build_scanned_pdf([image]), "a.pdf").text.split("\n\n") == [
        "# Supply agreement",
        PARAGRAPH,
        "### Prices",
        "\n".join(
            f"| Model: {model} | Units: {units} | Price: {price} |" for model, units, price in rows[1:]
        ),
    ]


def test_scanned_columns_are_read_in_order():
    columns = PARAGRAPH, "Orders doubled once the firm began to lease its kilns by the month. " * 4
    pdf = create_pdf()
    for x, text in zip((15, 110), columns, strict=True):
        for row, line in enumerate(textwrap.wrap(text, 50)):
            pdf.text(x, 60 + 5 * row, line)
    assert read_file(encode_image(render_pdf(pdf)), "a.png").text.split() == " ".join(columns).split()


@pytest.mark.parametrize("image_format", ["JPEG", "WEBP", "GIF", "BMP"])
def test_image_format_is_detected_from_content(image_format):
    document = read_file(encode_image(scan_strip(FEE_CLAUSE), image_format), "upload")
    assert (document.text, document.pages, document.ocr_pages) == (FEE_CLAUSE, 1, (1,))


@pytest.mark.parametrize(("degrees", "orientation"), [(90, 1), (180, 1), (270, 1), (90, 6)])
def test_rotated_photo_is_read_upright(degrees, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encode_image(scan_strip(PARAGRAPH).rotate(degrees, expand=True), "JPEG", exif=exif)
    assert read_file(data, "a.jpg").text == PARAGRAPH


@pytest.mark.parametrize(
    ("shown", "recognized", "expected"),
    [("4.69", "469", "4.69"), ("21,213", "21213", "21,213"), ("469", "469", "469"), ("4.69", "4169", "4169")],
)
def test_missed_separator_is_restored_from_the_pixels(shown, recognized, expected):
    image = convert_to_grayscale(scan_strip(shown))
    box = PixelBox(*image.point(lambda value: 255 * (value < 128)).getbbox())
    assert restore_separators(recognized, image, box) == expected


def test_text_in_a_shadow_is_read():
    image = scan_strip(PARAGRAPH).convert("L")
    shadow = Image.linear_gradient("L").rotate(90).resize(image.size).point(lambda value: 70 + value * 0.7)
    assert read_file(encode_image(ImageChops.multiply(image, shadow)), "a.png").text == PARAGRAPH


def test_text_on_a_transparent_background_is_read():
    image = Image.new("RGBA", (scan := scan_strip(FEE_CLAUSE)).size)
    image.putalpha(ImageChops.invert(scan.convert("L")))
    assert read_file(encode_image(image), "a.png").text == FEE_CLAUSE


def test_each_frame_of_a_tiff_is_a_page():
    first = scan_strip(FEE_CLAUSE)
    frames = [Image.new("RGB", first.size, "white"), scan_strip("Signed in Keel by both parties.")]
    document = read_file(encode_image(first, "TIFF", save_all=True, append_images=frames), "a.tif")
    assert document.text.split("\n\f\n") == [FEE_CLAUSE, "", "Signed in Keel by both parties."]
    assert (document.ocr_pages, document.pages_without_text) == ((1, 3), (2,))


@pytest.mark.parametrize("seed", range(2))
def test_picture_without_text_stores_no_noise(seed):
    generator, image = random.Random(seed), Image.new("L", (900, 600), 200)
    for _ in range(400):
        x, y, radius = generator.randrange(900), generator.randrange(600), generator.randrange(3, 30)
        ImageDraw.Draw(image).ellipse((x, y, x + radius, y + 2 * radius), generator.randrange(256))
    with pytest.raises(UnreadableFile, match="No text could be read"):
        read_file(encode_image(image.filter(ImageFilter.SMOOTH)), "a.png")


@pytest.mark.parametrize("code_offset", [-29, 0xE000])
def test_garbled_text_layer_is_replaced(code_offset):
    alphabet = "".join(chr(code + code_offset) for code in range(65, 123))
    content = "".join(
        show_text(line, y=700 - 13 * row) for row, line in enumerate(textwrap.wrap(PARAGRAPH, 80))
    )
    document = read_file(
        build_raw_pdf(content.replace("Helvetica", "Mapped"), mapped_alphabet=alphabet), "a.pdf"
    )
    assert (document.text, document.ocr_pages) == (PARAGRAPH, (1,))


def test_unusual_text_layer_is_kept_if_the_page_shows_it():
    text = "PDF HTML CSS XML HTTP FTP SMTP DNS TCP SSH TLS RSS SQL CSV"
    document = read_file(build_raw_pdf(show_text(text)), "a.pdf")
    assert (document.text, document.ocr_pages, document.unread) == (text, (), ())


def test_formula_is_not_taken_for_a_garbled_layer(without_tesseract):
    text = "Then x + y = z, v = W x + k, m = N x - D y, g = K m + P v, n = x y z"
    document = read_file(build_raw_pdf(show_text(text)), "a.pdf")
    assert (document.text, document.unread) == (text, ())


def test_existing_ocr_layer_is_used_and_marked(without_tesseract):
    pdf = create_pdf()
    pdf.image(scan_text(FEE_CLAUSE), 0, 0, pdf.w, pdf.h)
    pdf.text_mode = "INVISIBLE"
    pdf.text(10, 64, FEE_CLAUSE)
    document = read_file(bytes(pdf.output()), "a.pdf")
    assert (document.text, document.ocr_pages, document.unread) == (FEE_CLAUSE, (1,), ())


def test_pages_are_reported_with_the_install_command(without_tesseract):
    document = read_file(build_scanned_pdf([scan_text(FEE_CLAUSE)] * 3, STAMP), "a.pdf")
    [part], [notice] = document.unread, document.notices
    assert (document.pages_without_text, part.name, document.ocr_pages) == ((1, 2), "page 3", ())
    assert "pages 1–2" in notice and "install" in part.reason and part.reason in notice


@pytest.mark.parametrize("name", ["a.pdf", "a.png", "a.pptx"])
def test_file_is_rejected_with_the_install_command(without_tesseract, name):
    image = render_slide("Traction", "Borealis has 340 customers.")
    data = {
        "a.pdf": build_scanned_pdf([image]),
        "a.png": encode_image(image),
        "a.pptx": build_picture_deck([image]),
    }
    with pytest.raises(UnreadableFile, match=r"run `\S+ install \S*[Tt]esseract"):
        read_file(data[name], name)
