"""Tests that a table with merged cells gives the same text in HTML, DOCX and PPTX. All data is fictional."""

import random

import docx
import pptx
import pytest
from pptx.util import Cm

from app.providers.parsers import read_file
from tests.providers.parsers.samples import save_to_bytes

# Cells are separated by "|". "<" continues the cell to its left.
TABLES = {
    "filing": (
        """Statement of operations|<|<|<|<|<|<
        |Three months|<|<|<|<|<
        (In millions)|2024|<|<|2023|<|<
        Net sales:||||||
        Kilns|$|1,950||$|(20|)
        Leases|310|<||—|<|
        Total net sales|$|2,260||$|(20|)
        Margin||41|%||38|%""",
        """Statement of operations

| (In millions): Net sales > Kilns | Three months 2024: $1,950 | Three months 2023: $(20) |
| (In millions): Net sales > Leases | Three months 2024: 310 | Three months 2023: — |
| (In millions): Net sales > Total net sales | Three months 2024: $2,260 | Three months 2023: $(20) |
| (In millions): Margin | Three months 2024: 41% | Three months 2023: 38% |""",
    ),
    "stacked headers": (
        "Region|Units|<|Sales|<\n|New|Used|New|Used\nNorth|1|2|3|4",
        "| Region: North | Units New: 1 | Units Used: 2 | Sales New: 3 | Sales Used: 4 |",
    ),
    "grand total": (
        "Dealer|Kilns|Leases\nNorth|<|<\nKeel|1|2\nSouth|<|<\nMoor|3|4\nTotal|4|6",
        "| Dealer: North > Keel | Kilns: 1 | Leases: 2 |\n| Dealer: South > Moor | Kilns: 3 | Leases: 4 |\n"
        "| Dealer: Total | Kilns: 4 | Leases: 6 |",
    ),
    "second period": (
        "|June 2024|<\n|Cost|Value\nBonds|5|6\n|June 2023|<\n|Cost|Value\nBonds|7|8",
        "| Bonds | June 2024 Cost: 5 | June 2024 Value: 6 |\n"
        "| Bonds | June 2023 Cost: 7 | June 2023 Value: 8 |",
    ),
    "notes": (
        "Item|Units|Price\nKiln|2|40\nWith a discount|<|<\nSee the price list|<|<",
        "| Item: Kiln | Units: 2 | Price: 40 |\n| Item: With a discount |\n| Item: See the price list |",
    ),
    "currency column": ("Item|Currency|Price\nKiln|$|40", "| Item: Kiln | Currency: $ | Price: 40 |"),
    "value across headers": (
        "Plan|Monthly|Yearly\nPro|$9|$90\nFree|$0|<",
        "| Plan: Pro | Monthly: $9 | Yearly: $90 |\n| Plan: Free | Monthly: $0 | Yearly: $0 |",
    ),
}


def iter_cells(row):
    """Yield the text, first column and last column of each cell."""
    starts = [column for column, text in enumerate(row) if text != "<"]
    for start, end in zip(starts, [*starts[1:], len(row)], strict=True):
        yield row[start], start, end - 1


def fill_table(table, rows):
    for index, row in enumerate(rows):
        for text, first, last in iter_cells(row):
            if last > first:
                table.cell(index, first).merge(table.cell(index, last))
            table.cell(index, first).text = text


def build_file(rows, suffix):
    if suffix == "html":
        cells = (
            "".join(f"<td colspan={last - first + 1}>{text}" for text, first, last in iter_cells(row))
            for row in rows
        )
        return f"<table><tr>{'<tr>'.join(cells)}</table>".encode()
    if suffix == "docx":
        document = docx.Document()
        fill_table(document.add_table(len(rows), len(rows[0])), rows)
    else:
        document = pptx.Presentation()
        shapes = document.slides.add_slide(document.slide_layouts[6]).shapes
        fill_table(shapes.add_table(len(rows), len(rows[0]), 0, 0, Cm(20), Cm(9)).table, rows)
    return save_to_bytes(document)


@pytest.mark.parametrize("suffix", ["html", "docx", "pptx"])
@pytest.mark.parametrize("name", TABLES)
def test_each_value_has_its_headers_and_row_group(name, suffix):
    layout, expected = TABLES[name]
    rows = [line.strip().split("|") for line in layout.split("\n")]
    assert read_file(build_file(rows, suffix), f"a.{suffix}").text == expected


def test_row_groups_follow_indentation():
    rows = [("Assets", 0, ""), ("Current", 9, ""), ("Cash", 18, "5"), ("Land", 9, "7"), ("Debt", 0, "3")]
    markup = "".join(
        f"<tr><td style='padding-left:{indent}pt'>{label}<td>{value}" for label, indent, value in rows
    )
    assert read_file(f"<table><tr><td><td>2024{markup}</table>".encode(), "a.html").text.split("\n") == [
        "| Assets > Current > Cash | 2024: 5 |",
        "| Assets > Land | 2024: 7 |",
        "| Debt | 2024: 3 |",
    ]


def test_no_cell_of_a_random_table_is_lost():
    rng = random.Random(15)
    templates = [
        "",
        "",
        "$",
        "%",
        ")",
        "7{}7",
        "(7{}7",
        "Label{}x",
        "Group{}x:",
        "Total{}x",
        "2024",
        "(note{}x)",
    ]
    for _ in range(500):
        texts = [rng.choice(templates).format(index) for index in range(rng.randint(4, 24))]
        markup = "".join(
            f"{'<tr>' * (rng.random() < 0.3)}<{rng.choice(['td', 'td', 'td', 'th'])} "
            f"colspan={rng.choice([1, 1, 1, 2, 3])} rowspan={rng.choice([1, 1, 1, 2])}>{text}"
            for text in texts
        )
        stored_text = read_file(f"<p>Table<table>{markup}</table>".encode(), "a.html").text
        assert [text for text in texts if text.rstrip(":") not in stored_text] == [], markup
