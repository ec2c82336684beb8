"""Tests that each value of a sheet is stored under its own header, or under none."""

import pytest

from app.errors import UnreadableFile
from app.providers.parsers import read_file
from tests.providers.parsers.samples import build_workbook


def parse_layout(layout, file_format):
    """Parse `layout`, in which "/" separates rows and "," separates cells."""
    if file_format == "csv":
        return read_file(layout.replace("/", "\n").encode(), "a.csv").text

    def fill_sheet(sheet, _):
        for index, row in enumerate(layout.split("/")):
            sheet.write_row(index, 0, [int(cell) if cell.isdigit() else cell for cell in row.split(",")])

    return parse_sheet(fill_sheet).text.removeprefix("# Plan\n\n")


def parse_sheet(fill_sheet):
    data = build_workbook(lambda book: fill_sheet(book.add_worksheet("Plan"), book.add_format))
    return read_file(data, "a.xlsx")


LAYOUTS = {
    "stacked text tables": (
        "Employee,Manager,Office/Ada Lane,Bo Chan,Leeds/Cy Diaz,Bo Chan,York//"
        "Supplier,Contact,Country/Acme,Eve,Peru",
        "| Employee: Ada Lane | Manager: Bo Chan | Office: Leeds |\n"
        "| Employee: Cy Diaz | Manager: Bo Chan | Office: York |\n\n"
        "| Supplier: Acme | Contact: Eve | Country: Peru |",
    ),
    "second table with an unrecognizable header": (
        "Name,City/Ada,Leeds/Bo,York//Lieferant,Land/Acme,Peru",
        "| Name: Ada | City: Leeds |\n| Name: Bo | City: York |\n\n| Lieferant | Land |\n| Acme | Peru |",
    ),
    "second header without a blank row": (
        "Region,Sales/North,4/South,5/Product,Value/Kiln,7/Tray,9",
        "| Region: North | Sales: 4 |\n| Region: South | Sales: 5 |\n\n"
        "| Product: Kiln | Value: 7 |\n| Product: Tray | Value: 9 |",
    ),
    "titled tables with the same header": (
        "North/Item,2023,2024/Sales,1,2//South/Item,2023,2024/Sales,3,4",
        "North\n\n| Item: Sales | 2023: 1 | 2024: 2 |\n\nSouth\n\n| Item: Sales | 2023: 3 | 2024: 4 |",
    ),
    "assumptions under a table": (
        "Item,2023,2024,2025/Sales,1,2,3//Tax rate,20/Discount,5",
        "| Item: Sales | 2023: 1 | 2024: 2 | 2025: 3 |\n\n| Tax rate | 20 |\n| Discount | 5 |",
    ),
    "side by side": (
        "Region,Sales,,Product,Units/North,4,,Kiln,7/South,5,,Tray,9/,,,Lid,2",
        "| Region: North | Sales: 4 |\n| Region: South | Sales: 5 |\n\n"
        "| Product: Kiln | Units: 7 |\n| Product: Tray | Units: 9 |\n| Product: Lid | Units: 2 |",
    ),
    "side by side above a wide table": (
        "Region,Sales,,Product,Units/North,4,,Kiln,7//Item,Q1,Q2,Q3,Q4/Cash,1,2,3,4",
        "| Region: North | Sales: 4 |\n\n| Product: Kiln | Units: 7 |\n\n"
        "| Item: Cash | Q1: 1 | Q2: 2 | Q3: 3 | Q4: 4 |",
    ),
    "spacer column": ("Item,2023,,2024,2025/Sales,1,,2,3", "| Item: Sales | 2023: 1 | 2024: 2 | 2025: 3 |"),
    "spacer column between periods": (
        "Item,Q1,,Q2,Q3/Sales,1,,2,3/Costs,4,,5,6",
        "| Item: Sales | Q1: 1 | Q2: 2 | Q3: 3 |\n| Item: Costs | Q1: 4 | Q2: 5 | Q3: 6 |",
    ),
    "value that looks like a year": (
        "Metric,2023,2024,2025/Customers,1200,1950,3100",
        "| Metric: Customers | 2023: 1200 | 2024: 1950 | 2025: 3100 |",
    ),
    "gaps": (
        "Size,10,20,50/Steel,4,,9/Brass,,7,",
        "| Size | 10 | 20 | 50 |\n| Steel | 4 | | 9 |\n| Brass | | 7 |",
    ),
    "no header": (
        "Ada Lane,Platform,Leeds/Bo Chan,Sales,York/Cy Diaz,Legal,Bath",
        "| Ada Lane | Platform | Leeds |\n| Bo Chan | Sales | York |\n| Cy Diaz | Legal | Bath |",
    ),
    "no header and a missing value": (
        "Ada,,Leeds/Bo,31,York/Cy,45,Bath",
        "| Ada | | Leeds |\n| Bo | 31 | York |\n| Cy | 45 | Bath |",
    ),
    "text header recognized by shape": (
        "Kunde,Ort/Ada Lane,Leeds/Bo Chan,York",
        "| Kunde: Ada Lane | Ort: Leeds |\n| Kunde: Bo Chan | Ort: York |",
    ),
    "numbered periods": ("Month,1,2,3,4/Sales,9,7,8,6", "| Month: Sales | 1: 9 | 2: 7 | 3: 8 | 4: 6 |"),
    "repeated group names": (
        ",Actual,Actual,Budget/Item,2023,2024,2025/Sales,1,2,3",
        "| Item: Sales | Actual 2023: 1 | Actual 2024: 2 | Budget 2025: 3 |",
    ),
    "column after the last group": (
        ",2023,,2024,,/Item,H1,H2,H1,H2,Total/Sales,1,2,3,4,10",
        "| Item: Sales | 2023 H1: 1 | 2023 H2: 2 | 2024 H1: 3 | 2024 H2: 4 | Total: 10 |",
    ),
    "years as values": (
        ",Acme,Delta/Founded,2019,2020/Staff,5,9",
        "| Founded | Acme: 2019 | Delta: 2020 |\n| Staff | Acme: 5 | Delta: 9 |",
    ),
    "row groups": (
        "USD 000s/,2023,2024/Revenue/Kilns,1,2/Total revenue,1,2//Costs/Kilns,3,4//Profit,5,6",
        "USD 000s\n\n| Revenue > Kilns | 2023: 1 | 2024: 2 |\n"
        "| Revenue > Total revenue | 2023: 1 | 2024: 2 |\n"
        "| Costs > Kilns | 2023: 3 | 2024: 4 |\n| Profit | 2023: 5 | 2024: 6 |",
    ),
    "labels in the second column": (
        ",,2023,2024/Revenue/,Kilns,1,2/Costs/,Kilns,3,4",
        "| Revenue > Kilns | 2023: 1 | 2024: 2 |\n| Costs > Kilns | 2023: 3 | 2024: 4 |",
    ),
    "metadata above the header": (
        "Company,Acme/Currency,USD/Item,2023,2024/Sales,1,2",
        "| Company | Acme |\n| Currency | USD |\n\n| Item: Sales | 2023: 1 | 2024: 2 |",
    ),
    "text row between numbers": (
        ",2023,2024/Sales,1,2//Basis,Actual,Actual/Costs,3,4",
        "| Sales | 2023: 1 | 2024: 2 |\n| Basis | 2023: Actual | 2024: Actual |\n"
        "| Costs | 2023: 3 | 2024: 4 |",
    ),
    "record without values": (
        "Name,Age,Score/Ada,31,5/Bo/Cy,45,7",
        "| Name: Ada | Age: 31 | Score: 5 |\n| Name: Bo |\n| Name: Cy | Age: 45 | Score: 7 |",
    ),
}


@pytest.mark.parametrize("file_format", ["csv", "xlsx"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_each_value_is_under_its_own_header_or_none(name, file_format):
    layout, expected = LAYOUTS[name]
    assert parse_layout(layout, file_format) == expected


def test_bold_row_of_numbers_is_a_header():
    def fill_sheet(sheet, add_format):
        sheet.write_row(0, 0, ["Size", 10, 20], add_format({"bold": True}))
        sheet.write_row(1, 0, ["Brass", None, 7.25])
        sheet.write_row(2, 0, ["Steel", 4.5, 6])

    assert parse_sheet(fill_sheet).text.endswith(
        "| Size: Brass | 20: 7.25 |\n| Size: Steel | 10: 4.5 | 20: 6 |"
    )


def test_merged_headers_are_stacked_over_exactly_their_columns():
    def fill_sheet(sheet, _):
        sheet.merge_range("A1:F1", "Sales plan")
        sheet.merge_range("A2:A4", "Region")
        sheet.merge_range("B2:E2", "Revenue")
        sheet.merge_range("B3:C3", "2023")
        sheet.merge_range("D3:E3", "2024")
        sheet.write_row("B4", ["H1", "H2", "H1", "H2", "Staff"])
        sheet.write_row("A5", ["North", 1, 2, 3, 4, 5])

    assert parse_sheet(fill_sheet).text == (
        "# Plan\n\nSales plan\n\n| Region: North | Revenue 2023 H1: 1 | Revenue 2023 H2: 2 "
        "| Revenue 2024 H1: 3 | Revenue 2024 H2: 4 | Staff: 5 |"
    )


def test_indentation_delimits_row_groups():
    def fill_sheet(sheet, add_format):
        rows = [
            ("Item", 0, "FY24"),
            ("Costs", 0, None),
            ("Staff", 1, None),
            ("Sales", 2, 5),
            ("Rent", 1, 6),
            ("Tax", 0, 7),
        ]
        for index, (label, indent, value) in enumerate(rows):
            sheet.write(index, 0, label, add_format({"indent": indent}))
            sheet.write(index, 1, value)

    assert parse_sheet(fill_sheet).text.splitlines()[2:] == [
        "| Item: Costs > Staff > Sales | FY24: 5 |",
        "| Item: Costs > Rent | FY24: 6 |",
        "| Item: Tax | FY24: 7 |",
    ]


def test_hidden_content_is_omitted_with_a_notice():
    def fill_sheet(sheet, add_format):
        sheet.merge_range("B1:D1", "2024")
        sheet.write_row("A2", ["Name", "Salary", "Days", "Trips"])
        sheet.write_row("A3", ["Ada", 91000, 20, 2])
        sheet.write_row("A4", ["Former employee", 1, 2, 3])
        sheet.write_row("A5", ["Bo", 64000, 25])
        sheet.write("D5", 777, add_format({"num_format": ";;;"}))
        sheet.write_comment("B3", "Raise to 99000")
        sheet.set_column("B:B", options={"hidden": True})
        sheet.set_column("F:XFD", options={"hidden": True})
        sheet.set_row(3, options={"hidden": True})

    document = parse_sheet(fill_sheet)
    assert (
        document.text
        == "# Plan\n\n| Name: Ada | 2024 Days: 20 | 2024 Trips: 2 |\n| Name: Bo | 2024 Days: 25 |"
    )
    assert document.notices == ("1 hidden row was omitted.", "1 hidden column was omitted.")


def test_workbook_with_only_hidden_values_is_rejected_with_the_cause():
    def fill_sheet(sheet, _):
        sheet.write("A1", "Secret")
        sheet.set_row(0, options={"hidden": True})

    with pytest.raises(UnreadableFile, match="unhide"):
        parse_sheet(fill_sheet)


@pytest.mark.parametrize("has_inline_strings", [False, True])
def test_styled_text_comments_and_text_boxes_are_stored(has_inline_strings):
    def fill_workbook(book):
        book.constant_memory = has_inline_strings
        sheet = book.add_worksheet("Plan")
        struck, raised = book.add_format({"font_strikeout": True}), book.add_format({"font_script": 1})
        sheet.write_row("A1", ["Item", "Price"])
        sheet.write_rich_string("A2", "10", raised, "6", " cells, ", struck, "not", " sterile")
        sheet.write("B2", 99, struck)
        sheet.write_comment("B2", "Unaudited")
        sheet.write_rich_string("A3", "50 ", book.add_format({"font_name": "Symbol"}), "m", "g")
        sheet.write("B3", 49)
        sheet.insert_textbox("D2", "Prices exclude tax.")

    assert read_file(build_workbook(fill_workbook), "a.xlsx").text.split("\n\n")[1:] == [
        "| Item: 10^6 cells, ~~not~~ sterile | Price: ~~99~~ |\n| Item: 50 µg | Price: 49 |",
        "Prices exclude tax.",
        "Comment on B2 (10^6 cells, ~~not~~ sterile): Unaudited",
    ]
