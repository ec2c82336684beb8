"""Tests for the CSV and XLSX parsers."""

import csv
import random
from datetime import date, datetime
from io import StringIO

import pytest

from app.errors import UnreadableFile
from app.providers.parsers import read_file
from tests.providers.parsers.samples import build_workbook

ROWS = [["Firm", "City", "Sales"], ["Borealis, Inc.", "Malmö", "1200,5"], ["Delta", "Köln", "88,1"]]
EXPECTED_TEXT = (
    "| Firm: Borealis, Inc. | City: Malmö | Sales: 1200,5 |\n| Firm: Delta | City: Köln | Sales: 88,1 |"
)


def parse_as_csv(rows, delimiter=",", encoding="utf-8"):
    buffer = StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    return read_file(buffer.getvalue().encode(encoding), "firms.csv").text


def parse_as_xlsx(rows):
    def fill_workbook(workbook):
        sheet = workbook.add_worksheet("Firms")
        for row_index, row in enumerate(rows):
            sheet.write_row(row_index + 2, 1, row)

    return read_file(build_workbook(fill_workbook), "firms.xlsx").text.removeprefix("# Firms\n\n")


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_csv_text_is_independent_of_delimiter_and_encoding(delimiter, encoding):
    assert (
        parse_as_csv([["Sales, by firm"], [], *ROWS], delimiter, encoding)
        == "Sales, by firm\n\n" + EXPECTED_TEXT
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("sep=;\nA;B\n1,5;2\n", "| A: 1,5 | B: 2 |"),
        ("name,tags\nAda,a;b;c\nBo,d;e;f\n", "| name: Ada | tags: a;b;c |\n| name: Bo | tags: d;e;f |"),
        (
            'name,note\nAda,"two\nlines"\nBo,5" disk\n',
            '| name: Ada | note: two lines |\n| name: Bo | note: 5" disk |',
        ),
        ("id,tag\nx,y,extra\nz,w\n", "| id: x | tag: y | extra |\n| id: z | tag: w |"),
        ("```csv\nA,B\n1,2\n```\n", "| A: 1 | B: 2 |"),
    ],
)
def test_csv_edge_cases(content, expected):
    assert read_file(content.encode(), "a.csv").text == expected


def test_unclosed_quote_error_reports_line_number():
    with pytest.raises(UnreadableFile, match="line 2"):
        read_file(b'name,staff\n"Ada,1\nBo,2\nCy,3\n', "a.csv")


@pytest.mark.parametrize("parse_rows", [parse_as_csv, parse_as_xlsx])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            [["Sales"], ["Made:", "today"], *ROWS, [], ["Source: us"]],
            f"Sales\n\nMade: today\n\n{EXPECTED_TEXT}\n\nSource: us",
        ),
        ([ROWS[0], [], ROWS[1], [], ROWS[2]], EXPECTED_TEXT),
        ([*ROWS, [], ["Role", "Staff"], ["Sales", "4"]], EXPECTED_TEXT + "\n\n| Role: Sales | Staff: 4 |"),
        ([["", "2023", "2024"], ["Sales", "5", "9"]], "| Sales | 2023: 5 | 2024: 9 |"),
        (
            [["", "2023", "", "2024", ""], ["Item", "H1", "H2", "H1", "H2"], ["Sales", "1", "2", "3", "4"]],
            "| Item: Sales | 2023 H1: 1 | 2023 H2: 2 | 2024 H1: 3 | 2024 H2: 4 |",
        ),
        ([["Firm", "Sales"], ["", "EUR m"], ["Delta", "3"]], "| Firm: Delta | Sales (EUR m): 3 |"),
        ([["Delta", "2019", "3"], ["Echo", "2020", "4"]], "| Delta | 2019 | 3 |\n| Echo | 2020 | 4 |"),
        (
            [["Firm", "Delta"], ["Staff", "12"], ["Chief", "Ada"]],
            "| Firm | Delta |\n| Staff | 12 |\n| Chief | Ada |",
        ),
        (
            [["Name", "Staff"], ["A", "1"], [], ["B", "n/a"], ["C", "3"]],
            "| Name: A | Staff: 1 |\n| Name: B | Staff: n/a |\n| Name: C | Staff: 3 |",
        ),
    ],
)
def test_common_sheet_layouts_are_detected(parse_rows, rows, expected):
    assert parse_rows(rows) == expected


def test_no_layout_loses_a_cell():
    rng = random.Random(5)
    for _ in range(500):
        cell_ids = iter(range(100, 1000))
        rows = [
            [rng.choice(["", "w{}", "w{}", "{}"]).format(next(cell_ids)) for _ in range(rng.randrange(6))]
            for _ in range(rng.randrange(8))
        ] + [["end"]]
        text = parse_as_csv(rows)
        assert [cell for row in rows for cell in row if cell not in text] == [], rows


@pytest.mark.parametrize(
    ("value", "format_code", "expected"),
    [
        (12, None, "12"),
        (0.1 + 0.2, None, "0.3"),
        (0.125, "0%", "13%"),
        (0.125, 10, "12.50%"),
        (-1234.5, '"$"#,##0.00;("$"#,##0.00)', "-$1,234.50"),
        (1234.5, "#,##0.0# [$€-407]", "1,234.5 €"),
        (1234, '_($* #,##0_);_($* (#,##0);_($* "-"_);_(@_)', "$1,234"),
        (2_500_000, '0.0,,"M"', "2.5M"),
        (-250, '#,##0 "Dr";#,##0 "Cr"', "250 Cr"),
        (250, '#,##0 "Dr";#,##0 "Cr"', "250 Dr"),
        (-0.05, "▲0%;▼0%", "▼5%"),
        (-0.05, "+0%;-0%", "-5%"),
        (0.05, "+0%;-0%", "+5%"),
        (-12, '0 "kg";[Red]0 "kg"', "-12 kg"),
        (-12, '0" (net)";(0)" (net)"', "-12 (net)"),
        (-12, "0;0-", "-12"),
        (0, '_($* #,##0_);_($* (#,##0);_($* "-"??_);_(@_)', "$0"),
        (0, '"Yes";;"No"', "No"),
        (1, '"Yes";;"No"', "Yes"),
        (2_500_000, '[>=1000000]0.0,,"M";[>=1000]0,"K";0', "2.5M"),
        (42_000, '[>=1000000]0.0,,"M";[>=1000]0,"K";0', "42K"),
        (-7, '[>=1000000]0.0,,"M";[>=1000]0,"K";0', "-7"),
        (2.5, 'General" kg"', "2.5 kg"),
        (2.5, '# ?/?" in"', "2.5 in"),
        (0.00012, '0.0E+00" mol"', "0.00012 mol"),
        (123456789, "000-00-0000", "123-45-6789"),
        (1234567, r"##\,##\,##\,##0", "12,34,567"),
        ("Ada", '"Dr. "@', "Dr. Ada"),
        (12, "@", "12"),
        (date(2024, 3, 1), '"FY"yy', "FY2024"),
        (501, "00000", "00501"),
        (0.00012, "0.00E+00", "0.00012"),
        (date(2024, 3, 9), "dd/mm/yyyy", "2024-03-09"),
        (date(2024, 3, 1), "mmm yy", "2024-03"),
        (datetime(2024, 3, 9, 14, 30), "m/d/yy h:mm", "2024-03-09 14:30"),
        (1.5, "[h]:mm", "36:00:00"),
        (True, None, "TRUE"),
    ],
)
def test_number_format_is_applied_to_cell(value, format_code, expected):
    def fill_workbook(workbook):
        workbook.add_worksheet("A").write(
            3, 27, value, workbook.add_format({"num_format": format_code} if format_code else {})
        )

    assert read_file(build_workbook(fill_workbook), "a.xlsx").text == f"# A\n\n{expected}"


def test_a_formula_that_was_never_calculated_is_not_read_as_zero():
    def fill_workbook(workbook):
        sheet = workbook.add_worksheet("Sales")
        for row, cells in enumerate([["Region", "Kilns"], ["North", 4], ["South", 0], ["All", "=B2+B3"]]):
            sheet.write_row(row, 0, cells)

    *_, south, total = read_file(build_workbook(fill_workbook), "a.xlsx").text.splitlines()

    assert south == "| Region: South | Kilns: 0 |"
    assert total == "| Region: All | Kilns: (formula not calculated) |"


def test_visible_sheets_merged_cells_and_formula_results():
    def fill_workbook(workbook):
        workbook.set_properties({"title": "Plan"})
        sheet = workbook.add_worksheet("Sales")
        sheet.write_row(0, 0, ["Region", "Kilns"])
        sheet.merge_range(1, 0, 2, 0, "North")
        sheet.write(1, 1, 4)
        sheet.write_formula(2, 1, "=B2*2", None, 8)
        workbook.add_worksheet("Empty")
        hidden_sheet = workbook.add_worksheet("Scratch")
        hidden_sheet.write(0, 0, "old")
        hidden_sheet.hide()
        workbook.add_worksheet("Notes").write(0, 0, "Draft.")

    document = read_file(build_workbook(fill_workbook), "a.xlsx")
    assert document.title == "Plan"
    assert (
        document.text
        == "# Sales\n\n| Region: North | Kilns: 4 |\n| Region: North | Kilns: 8 |\n\n# Notes\n\nDraft."
    )


def test_oversized_used_range_is_rejected_before_allocation():
    def fill_workbook(workbook):
        sheet = workbook.add_worksheet()
        sheet.write("A1", "here")
        sheet.write("XFD1048576", "there")

    with pytest.raises(UnreadableFile, match="limit"):
        read_file(build_workbook(fill_workbook), "a.xlsx")
