"""Tests for header detection in ruled PDF tables. The dealers and towns are fictional."""

import random
import re
from itertools import product

import pypdfium2
import pytest
from fpdf import FontFace

from app.providers.parsers import read_file
from tests.providers.parsers.samples import create_pdf

HEADER = ["Dealer", "Town", "Kilns"]
ROWS = [["Keel Clay", "", "12"], ["Moor Pots", "Dun", "30"]]
EXPECTED_LINES = ["| Dealer: Keel Clay | Kilns: 12 |", "| Dealer: Moor Pots | Town: Dun | Kilns: 30 |"]


def make_bold_cell(text, **options):
    return {"text": text, "style": FontFace(emphasis="BOLD"), **options}


def draw_table(pdf, rows, **options):
    with pdf.table(**{"width": 120, **options}) as table:
        for row in rows:
            cells = table.row()
            for cell in row:
                cells.cell(**cell) if isinstance(cell, dict) else cells.cell(cell)
    return pdf


def parse_lines(pdf):
    data = pdf if isinstance(pdf, bytes) else bytes(pdf.output())
    return [line for line in read_file(data, "table.pdf").text.split("\n") if line.strip()]


def parse_table(rows, **options):
    return parse_lines(draw_table(create_pdf(), rows, **options))


def test_title_and_note_rows_are_excluded_from_table():
    rows = [[make_bold_cell("Sales", colspan=3)], HEADER, *ROWS, [{"text": "Counted in May.", "colspan": 3}]]
    assert parse_table(rows, num_heading_rows=2) == ["## Sales", *EXPECTED_LINES, "Counted in May."]


def test_a_subheading_labels_the_rows_below_it():
    assert parse_table([HEADER, ROWS[0], [make_bold_cell("South", colspan=3)], ROWS[1]]) == [
        EXPECTED_LINES[0],
        "| Dealer: South > Moor Pots | Town: Dun | Kilns: 30 |",
    ]


def test_text_in_adjacent_frame_is_not_a_table_row():
    pdf = draw_table(create_pdf(), [HEADER, *ROWS], width=190)
    pdf.rect(10, 10, 190, 277)
    pdf.text(20, 100, "Both pay monthly.")
    assert parse_lines(pdf) == [*EXPECTED_LINES, "Both pay monthly."]


def test_a_form_has_no_header():
    rows = [
        [make_bold_cell("Name"), "Ada", make_bold_cell("Born"), "1980"],
        [make_bold_cell("Town"), "Varn", make_bold_cell("Staff"), "12"],
    ]
    assert parse_table(rows, first_row_as_headings=False) == [
        "| Name | Ada | Born | 1980 |",
        "| Town | Varn | Staff | 12 |",
    ]


def test_stacked_headers_are_joined_though_no_cell_spans_both_rows():
    rows = [
        [make_bold_cell("North", colspan=2), make_bold_cell("South", colspan=2)],
        ["Sold", "Let"] * 2,
        ["1", "2", "3", "4"],
    ]
    assert parse_table(rows, num_heading_rows=2) == [
        "| North Sold: 1 | North Let: 2 | South Sold: 3 | South Let: 4 |"
    ]


def test_spanning_value_is_repeated_and_spanning_label_is_not():
    rows = [
        ["Plan", "Basic", "Pro"],
        ["Support", {"text": "Yes", "colspan": 2}],
        [{"text": "Total", "colspan": 2}, "6"],
    ]
    assert parse_table(rows) == ["| Plan: Support | Basic: Yes | Pro: Yes |", "| Plan: Total | Pro: 6 |"]


def test_adjacent_tables_keep_their_own_headers():
    pdf = draw_table(draw_table(create_pdf(), [HEADER, *ROWS]), [["Glaze", "Price"], ["Blue", "4"]])
    assert parse_lines(pdf) == [*EXPECTED_LINES, "| Glaze: Blue | Price: 4 |"]


def test_unrepeated_header_applies_to_following_pages():
    rows = [[f"D{number}", "Varn", "n/a" if number % 2 else str(number)] for number in range(90)]
    assert parse_table([HEADER, *rows], repeat_headings=0) == [
        f"| Dealer: {dealer} | Town: Varn | Kilns: {kilns} |" for dealer, _, kilns in rows
    ]


def test_table_under_new_title_does_not_inherit_previous_header():
    pdf = create_pdf()
    pdf.set_y(250)
    draw_table(pdf, [HEADER, *ROWS]).add_page()
    pdf.cell(text="Glazes in stock", new_x="LMARGIN", new_y="NEXT")
    pdf.ln(4)
    draw_table(pdf, [["Blue", "Matt", "4"], ["Red", "Gloss", "5"]], first_row_as_headings=False)
    assert parse_lines(pdf)[-2:] == ["| Blue | Matt | 4 |", "| Red | Gloss | 5 |"]


def test_lowercase_rows_are_separated_without_horizontal_ruling_lines():
    rows = [["Name", "Trade", "Code"], ["Ada", "potter", "A1"], ["Bo", "driver", "B2"], ["Cy", "smith", "C3"]]
    assert parse_table(rows, borders_layout="NO_HORIZONTAL_LINES") == [
        f"| Name: {name} | Trade: {trade} | Code: {code} |" for name, trade, code in rows[1:]
    ]


def test_cell_with_two_numbers_does_not_prevent_table_detection():
    rows = [HEADER, ["Keel", "sells\nin the\nnorth", "12\n(10)"], ROWS[1]]
    assert parse_table(rows, v_align="MIDDLE") == [
        "| Dealer: Keel | Town: sells in the north | Kilns: 12 (10) |",
        EXPECTED_LINES[1],
    ]


def test_nearly_touching_cells_are_split_at_ruling_line():
    pdf = create_pdf()
    border = 20.3 + pdf.get_string_width("Ashford") + 0.2
    for y, (left, right) in ((50, ("Item", "Count")), (56, ("Ashford", "12"))):
        pdf.rect(20, y, border - 20, 6)
        pdf.rect(border, y, 20, 6)
        pdf.text(20.3, y + 4, left)
        pdf.text(border + 0.2, y + 4, right)
    assert parse_lines(pdf) == ["| Item: Ashford | Count: 12 |"]


@pytest.mark.parametrize(
    ("text_rotation", "page_rotation"), [(90, 90), (90, 0), (270, 270), (180, 180), (0, 90)]
)
def test_table_on_rotated_page_is_parsed(text_rotation, page_rotation, tmp_path):
    pdf = create_pdf()
    pdf.set_y(120)
    with pdf.rotation(text_rotation, 105, 148):
        draw_table(pdf, [HEADER, *ROWS])
    with pypdfium2.PdfDocument(bytes(pdf.output())) as rotated_pdf:
        rotated_pdf[0].set_rotation(page_rotation)
        rotated_pdf.save(tmp_path / "turned.pdf")
    assert parse_lines((tmp_path / "turned.pdf").read_bytes()) == EXPECTED_LINES


def test_vertical_label_does_not_rotate_page():
    pdf = draw_table(create_pdf(), [HEADER, *ROWS])
    with pdf.rotation(90, 20, 200):
        pdf.text(20, 200, "Kilns sold in each year")
    assert parse_lines(pdf)[:2] == EXPECTED_LINES


@pytest.mark.parametrize("seed", range(60))
def test_no_word_is_lost_with_random_ruling_lines(seed):
    rng = random.Random(seed)
    pdf, words = create_pdf(), set()
    for row, column in product(range(rng.randint(2, 5)), range(rng.randint(2, 4))):
        x, y = 20 + 30 * column, 50 + 8 * row
        for ruling_line in (
            (x, y, x + 30, y),
            (x, y + 8, x + 30, y + 8),
            (x, y, x, y + 8),
            (x + 30, y, x + 30, y + 8),
        ):
            if rng.random() < 0.65:
                pdf.line(*ruling_line)
        if not words or rng.random() < 0.8:
            words.add(word := f"w{row}x{column}")
            pdf.set_font(style="B" if rng.random() < (0.1 if row else 0.9) else "")
            pdf.text(x + 2, y + 5, word)
    assert set(re.findall(r"\w+", " ".join(parse_lines(pdf)))) == words
