"""Builders of scanned pages, image files and picture slides. All content is fictional."""

import shutil
from io import BytesIO

import pptx
import pypdfium2
import pytest
from fpdf import FPDF

from tests.providers.parsers.samples import create_pdf, save_to_bytes

requires_tesseract = pytest.mark.skipif(not shutil.which("tesseract"), reason="tesseract is not installed")
FEE_CLAUSE = "The termination fee is $5,250.75, payable within 30 days of notice."


def render_pdf(pdf, dpi=200):
    """Return the first page of the fpdf2 document `pdf` as an image."""
    with pypdfium2.PdfDocument(bytes(pdf.output())) as document:
        return document[0].render(dpi / 72).to_pil().convert("RGB")


def scan_text(text):
    pdf = create_pdf()
    pdf.set_font_size(12)
    pdf.set_y(60)
    pdf.multi_cell(0, 6, text, align="L")
    return render_pdf(pdf)


def scan_strip(text):
    """Return only the part of the scanned page that has `text`, on which OCR is several times faster."""
    image = scan_text(text)
    return image.crop((0, 400, image.width, 750))


def encode_image(image, image_format="PNG", **options):
    buffer = BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def build_scanned_pdf(images, stamp=None):
    """Return a PDF with a page for each of `images`, and the text `stamp` over the last one."""
    pdf = FPDF()
    for image in images:
        pdf.add_page()
        pdf.image(image, 0, 0, pdf.w, pdf.h)
    if stamp:
        pdf.set_font("helvetica", size=9)
        pdf.text(20, 280, stamp)
    return bytes(pdf.output())


def render_slide(title, body):
    """Return the image of a slide with light text on a dark background."""
    pdf = FPDF(format=(320, 180))
    pdf.add_page()
    pdf.set_fill_color(20, 40, 90)
    pdf.rect(0, 0, 320, 180, "F")
    pdf.set_text_color(255)
    for text, size, y in (title, 40, 40), (body, 22, 90):
        pdf.set_font("helvetica", size=size)
        pdf.text(25, y, text)
    return render_pdf(pdf, 110)


def build_picture_deck(images):
    deck = pptx.Presentation()
    for image in images:
        slide = deck.slides.add_slide(deck.slide_layouts[6])
        slide.shapes.add_picture(BytesIO(encode_image(image)), 0, 0, deck.slide_width)
    return save_to_bytes(deck)
