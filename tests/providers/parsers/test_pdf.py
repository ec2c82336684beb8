"""Tests for the PDF parser: blocks, columns, headers and footers, tables and rejected files."""

import textwrap

import pytest
from fpdf import FPDF
from PIL import Image

from app.errors import UnreadableFile
from app.providers.parsers import read_file
from app.providers.parsers.limits import MAX_PAGES
from tests.providers.parsers.samples import create_pdf

FIRST_PARAGRAPH = (
    "Borealis builds electric kilns for small potteries and sells them through dealers in six lands. " * 4
)
SECOND_PARAGRAPH = (
    "Orders doubled once the firm began to lease its kilns by the month rather than to sell them. " * 4
)


def parse_pdf(pdf):
    return read_file(bytes(pdf.output()), "report.pdf")


def write_paragraph(pdf, text, size=10, style="", gap=4):
    pdf.set_font("helvetica", style, size)
    pdf.multi_cell(0, size / 2, text.strip(), new_x="LMARGIN", new_y="NEXT")
    pdf.ln(gap)


@pytest.mark.parametrize("gap", [0, 4])
def test_paragraphs_headings_and_lists_are_rebuilt(gap):
    pdf = create_pdf()
    pdf.set_title("Microsoft Word - draft3.docx")
    write_paragraph(pdf, "Annual report", 18)
    write_paragraph(pdf, FIRST_PARAGRAPH, gap=gap)
    write_paragraph(pdf, SECOND_PARAGRAPH)
    write_paragraph(pdf, "Risks", style="B")
    write_paragraph(pdf, "- Power prices\n- One supplier")
    document = parse_pdf(pdf)
    expected_blocks = [
        "# Annual report",
        FIRST_PARAGRAPH.strip(),
        SECOND_PARAGRAPH.strip(),
        "### Risks",
        "- Power prices",
        "- One supplier",
    ]
    assert document.text.split("\n\n") == expected_blocks
    assert document.title == "Annual report"


@pytest.mark.parametrize("order", ["left first", "right first", "line by line"])
def test_columns_are_read_in_order(order):
    lines = [
        (x, 40 + 5 * row, line)
        for x, text in ((15, FIRST_PARAGRAPH), (110, SECOND_PARAGRAPH * 2))
        for row, line in enumerate(textwrap.wrap(text, 50))
    ]
    sort_keys = {
        "left first": lambda line: line[0],
        "right first": lambda line: -line[0],
        "line by line": lambda line: line[1],
    }
    pdf = create_pdf()
    for line in sorted(lines, key=sort_keys[order]):
        pdf.text(*line)
    assert parse_pdf(pdf).text.split() == (FIRST_PARAGRAPH + SECOND_PARAGRAPH * 2).split()


class PdfWithHeaderAndFooter(FPDF):
    def header(self):
        self.set_font("helvetica", size=9)
        self.text(10, 10, "Borealis: confidential")
        self.text(95, 287, f"Page {self.page_no()} of 4")
        self.set_y(25)


def test_headers_and_footers_are_removed_and_page_positions_preserved():
    pdf = PdfWithHeaderAndFooter()
    for text in (FIRST_PARAGRAPH, None, SECOND_PARAGRAPH, "The end."):
        pdf.add_page()
        if text:
            write_paragraph(pdf, text)
        else:
            pdf.image(Image.new("L", (20, 20)))
    document = parse_pdf(pdf)
    assert [page.strip() for page in document.text.split("\f")] == [
        FIRST_PARAGRAPH.strip(),
        "",
        SECOND_PARAGRAPH.strip(),
        "The end.",
    ]
    assert (document.pages, document.pages_without_text) == (4, (2,))


def test_similar_short_pages_are_not_removed_as_headers():
    pdf = FPDF()
    for number in (1, 2, 3):
        pdf.add_page()
        write_paragraph(pdf, f"The fact on page {number} is a different one.")
    assert parse_pdf(pdf).text.count("The fact") == 3


def test_every_row_of_a_long_table_keeps_its_headers():
    pdf = create_pdf()
    with pdf.table() as table:
        table.row(["Order", "Dealer", "Kilns"])
        for number in range(80):
            table.row([str(number), "North", str(number * 3)])
    document = parse_pdf(pdf)
    assert document.pages > 1
    rows = [line for line in document.text.split("\n") if line.strip()]
    assert rows == [f"| Order: {number} | Dealer: North | Kilns: {number * 3} |" for number in range(80)]


def test_hyphenated_words_are_rejoined_and_compounds_preserved():
    pdf = create_pdf()
    lines = [
        "A long-term lease suits the smaller pot-",
        "teries, which all prefer to take a long-",
        "term view.",
    ]
    for row, line in enumerate(lines):
        pdf.text(20, 50 + 4.5 * row, line)
    assert (
        parse_pdf(pdf).text
        == "A long-term lease suits the smaller potteries, which all prefer to take a long-term view."
    )


def test_superscript_digit_is_marked_as_exponent():
    pdf = create_pdf()
    pdf.write_html("<p>The kiln lasts 10<sup>4</sup> firings, in the tests that we have run.</p>")
    assert "10^4 firings" in parse_pdf(pdf).text


def test_image_only_pdf_is_rejected():
    pdf = create_pdf()
    pdf.image(Image.new("L", (20, 20)))
    with pytest.raises(UnreadableFile, match="image-only"):
        parse_pdf(pdf)


def test_encrypted_pdf_is_rejected_only_with_user_password():
    def create_encrypted_pdf(**passwords):
        pdf = create_pdf()
        pdf.set_encryption(owner_password="owner", **passwords)
        write_paragraph(pdf, "Kilns.")
        return pdf

    assert parse_pdf(create_encrypted_pdf()).text == "Kilns."
    with pytest.raises(UnreadableFile, match="encrypted"):
        parse_pdf(create_encrypted_pdf(user_password="secret"))


def test_pdf_over_page_limit_is_rejected():
    pdf = create_pdf()
    for _ in range(MAX_PAGES):
        pdf.add_page()
    with pytest.raises(UnreadableFile, match="limit of 5,000 pages"):
        parse_pdf(pdf)


def test_short_slide_lines_are_separate_blocks():
    facts = ["ARR: $1.2M", "Customers: 40", "Growth: 12% a month"]
    pdf = create_pdf()
    write_paragraph(pdf, "\n".join(facts))
    assert parse_pdf(pdf).text.split("\n\n") == facts


def test_lines_starting_with_amounts_are_separate_blocks():
    pdf = create_pdf()
    write_paragraph(pdf, "$1.4M of gross written premium in 2026\n3,100 policyholders", 14)

    assert parse_pdf(pdf).text.split("\n\n") == [
        "$1.4M of gross written premium in 2026",
        "3,100 policyholders",
    ]


def parse_ruled_table(rows, **options):
    """Draw `rows` as a ruled table between two paragraphs, and return the table's parsed lines."""
    pdf = create_pdf()
    write_paragraph(pdf, FIRST_PARAGRAPH)
    with pdf.table(width=100, **options) as table:
        for row in rows:
            cells = table.row()
            for cell in row:
                cells.cell(**cell) if isinstance(cell, dict) else cells.cell(cell)
    pdf.ln(4)
    write_paragraph(pdf, SECOND_PARAGRAPH)
    first_block, *table_blocks, last_block = parse_pdf(pdf).text.split("\n\n")
    assert (first_block, last_block) == (FIRST_PARAGRAPH.strip(), SECOND_PARAGRAPH.strip())
    return "\n".join(table_blocks).split("\n")


@pytest.mark.parametrize("v_align", ["TOP", "MIDDLE"])
def test_ruled_row_with_wrapped_cells_is_one_row(v_align):
    risks = [
        (
            "The ferry stops running for days in a long storm",
            "Keep six weeks of clay in the store at all times",
        ),
        ("A kiln cracks", "Hire the spare one from the school by the old harbour wall"),
    ]
    rows = parse_ruled_table([("Risk", "Response"), *risks], v_align=v_align)
    assert rows == [f"| Risk: {risk} | Response: {response} |" for risk, response in risks]


def test_merged_cells_apply_to_each_spanned_row_and_column():
    rows = [
        [{"text": "Supplier", "rowspan": 2}, {"text": "Spend", "colspan": 2}],
        ["2024", "2025"],
        [{"text": "Keel Clay", "rowspan": 2}, "1,200", "1,450"],
        ["", "90"],
    ]
    assert parse_ruled_table(rows, num_heading_rows=2) == [
        "| Supplier: Keel Clay | Spend 2024: 1,200 | Spend 2025: 1,450 |",
        "| Supplier: Keel Clay | Spend 2025: 90 |",
    ]


@pytest.mark.parametrize("values", [("100", "200"), ("Miller", "Driver")])
def test_rows_are_separated_without_horizontal_ruling_lines(values):
    rows = [("Name", "Note", "Town"), ("Ada", values[0], "Keel"), ("Bo", values[1], "Varn")]
    assert parse_ruled_table(rows, borders_layout="NO_HORIZONTAL_LINES") == [
        f"| Name: {name} | Note: {note} | Town: {town} |" for name, note, town in rows[1:]
    ]


def test_chart_grid_is_not_parsed_as_table():
    pdf = create_pdf()
    for position in range(20, 121, 20):
        pdf.line(20, position, 120, position)
        pdf.line(position, 20, position, 120)
    pdf.set_font("helvetica", size=10)
    pdf.text(25, 30, "Peak")
    pdf.text(85, 110, "Trough")
    assert "|" not in parse_pdf(pdf).text


def test_a_long_numbered_line_in_bold_is_a_heading():
    title = "2.4.1 How can a pottery that has leased a kiln for a year buy it from the dealer?"
    pdf = create_pdf()
    write_paragraph(pdf, FIRST_PARAGRAPH)
    write_paragraph(pdf, title, style="B")
    write_paragraph(pdf, SECOND_PARAGRAPH)
    assert parse_pdf(pdf).text.split("\n\n")[1] == f"## {title}"


def test_footnote_does_not_split_sentence_at_page_break():
    note = "1 The first dealer opened in the spring."
    pdf = create_pdf()
    write_paragraph(pdf, FIRST_PARAGRAPH)
    write_paragraph(pdf, SECOND_PARAGRAPH + "The lease runs for")
    write_paragraph(pdf, note, 8)
    pdf.add_page()
    write_paragraph(pdf, "three years.")
    assert (
        parse_pdf(pdf).text
        == f"{FIRST_PARAGRAPH.strip()}\n\n{note}\n\n{SECOND_PARAGRAPH}The lease runs for\n\f\nthree years."
    )
