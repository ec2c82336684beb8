"""Tests for PDF tables without a grid, such as financial statements. All names and figures are fictional."""

import random
import re
import textwrap

import pytest

from app.providers.parsers import read_file
from tests.providers.parsers.samples import create_pdf

COLUMN_RIGHTS = (115, 140, 165, 190)
YEARS = ("2025", "2024")


class Statement:
    """Draws a statement line by line. Positions are in millimeters, and values are right-aligned."""

    def __init__(self):
        self.pdf, self.y = create_pdf(), 50

    def draw_text(self, text, x=20, align="left", style="", y_offset=0):
        self.pdf.set_font(style=style, size=9)
        width = self.pdf.get_string_width(text)
        self.pdf.text(x - {"left": 0, "center": width / 2, "right": width}[align], self.y + y_offset, text)

    def add_row(self, label, *values, indent=0, style="", height=5, currency=""):
        self.y += height
        if label:
            self.draw_text(label, 20 + indent, style=style)
        for right, value in zip(COLUMN_RIGHTS, values, strict=False):
            if value and currency:
                self.draw_text(currency, right - 22)
            if value:
                self.draw_text(value, right, "right", style)
        return self

    def add_header(self, *names, label=""):
        return self.add_row(label, *names, style="B")

    def add_spanning_headers(self, *cells, align="center", is_underlined=False):
        """Add a line of `cells`, each a text and the indexes of its first and last column."""
        self.y += 5
        for text, first, last in cells:
            left, right = COLUMN_RIGHTS[first] - 22, COLUMN_RIGHTS[last]
            self.draw_text(text, right if align == "right" else (left + right) / 2, align, "B")
            if is_underlined:
                self.pdf.line(left, self.y + 1, right, self.y + 1)
        return self

    def add_page(self):
        self.pdf.add_page()
        self.y = 50
        return self

    def parse_text(self):
        return read_file(bytes(self.pdf.output()), "statement.pdf").text

    def parse_rows(self):
        return [line for line in self.parse_text().split("\n") if line.startswith("|")]

    def parse_labels(self):
        return [row.split(" | ")[0][2:].removesuffix(" |") for row in self.parse_rows()]


@pytest.mark.parametrize("align", ["center", "right"])
@pytest.mark.parametrize("is_underlined", [False, True])
def test_stacked_headers_and_lone_currency_signs(align, is_underlined):
    statement = Statement().add_spanning_headers(
        ("Quarter", 0, 1), ("Half year", 2, 3), align=align, is_underlined=is_underlined
    )
    statement.add_header(*YEARS, *YEARS).add_row("Sales", "1,200", "(90)", "2,500", "700", currency="$")
    assert statement.add_row("Costs", "40", "", "85", "60").parse_rows() == [
        "| Sales | Quarter 2025: $1,200 | Quarter 2024: $(90) "
        "| Half year 2025: $2,500 | Half year 2024: $700 |",
        "| Costs | Quarter 2025: 40 | Half year 2025: 85 | Half year 2024: 60 |",
    ]


def test_spanning_header_applies_only_to_the_columns_above_its_rule():
    statement = Statement().add_spanning_headers(("Stock", 1, 2), is_underlined=True)
    statement.add_header("Cash", "Units", "Value", "Debt").add_row("May", "1", "2", "3", "4")
    assert statement.parse_rows() == ["| May | Cash: 1 | Stock Units: 2 | Stock Value: 3 | Debt: 4 |"]


def test_first_line_of_wrapped_header_does_not_span_its_neighbors():
    statement = Statement().add_header("", "Net").add_row("", "Cost", "gain", "Value", style="B", height=3.5)
    assert statement.add_row("Bonds", "1", "2", "3").parse_rows() == [
        "| Bonds | Cost: 1 | Net gain: 2 | Value: 3 |"
    ]


def test_group_headers_between_vertical_rules_are_joined_to_column_headers():
    statement = Statement().add_header("Kilns", "", "", "Wheels").add_header("New", "Used", "Hired", "New")
    for x in (92, 167, 192):
        statement.pdf.line(x, 50, x, 80)
    statement.add_row("Varn", "1", "2", "3", "4").add_row("Keel", "5", "6", "7", "8")
    assert statement.parse_rows()[0] == (
        "| Varn | Kilns New: 1 | Kilns Used: 2 | Kilns Hired: 3 | Wheels New: 4 |"
    )


def test_date_above_row_labels_is_completed_by_each_year():
    statement = Statement().add_header(*YEARS, label="Year ended June 30,").add_row("Sales", "12", "10")
    assert statement.parse_rows() == [
        "| Sales | Year ended June 30, 2025: 12 | Year ended June 30, 2024: 10 |"
    ]


def test_detached_parenthesis_and_percent_sign_are_joined_to_their_number():
    statement = Statement().add_header(*YEARS).add_row("Growth", "(4", "12")
    statement.draw_text(")%", COLUMN_RIGHTS[0] + 1)
    statement.draw_text("%", COLUMN_RIGHTS[1] + 4)
    assert statement.parse_rows() == ["| Growth | 2025: (4)% | 2024: 12% |"]


@pytest.mark.parametrize("value_offset", [0, -1.75, -3.5], ids=["bottom", "middle", "top"])
def test_wrapped_label_is_one_row_at_any_vertical_alignment(value_offset):
    statement = Statement().add_header(*YEARS).add_row("Cash", "1", "2").add_row("Loans", "3", "4")
    statement.add_row("Bonds issued by the Republic of").add_row("Varn", height=3.5)
    for right, value in zip(COLUMN_RIGHTS, "56", strict=False):
        statement.draw_text(value, right, "right", y_offset=value_offset)
    assert statement.add_row("Land", "7", "8").parse_rows()[1:] == [
        "| Loans | 2025: 3 | 2024: 4 |",
        "| Bonds issued by the Republic of Varn | 2025: 5 | 2024: 6 |",
        "| Land | 2025: 7 | 2024: 8 |",
    ]


def test_groups_nest_and_end_at_their_totals():
    statement = Statement().add_header(*YEARS).add_row("Assets", style="B").add_row("Current assets:")
    statement.add_row("Cash", "1", "2", indent=3).add_row("Total current assets", "1", "2", indent=6)
    statement.add_row("Land", "3", "4").add_row("Total assets", "4", "6").add_row("Equity", "4", "6")
    assert statement.parse_labels() == [
        "Assets > Current assets > Cash",
        "Assets > Current assets > Total current assets",
        "Assets > Land",
        "Assets > Total assets",
        "Equity",
    ]


def test_grand_total_is_outside_the_last_group():
    statement = Statement().add_header(*YEARS)
    for region in ("North:", "South:"):
        statement.add_row(region).add_row("Kilns", "1", "2", indent=3)
    assert statement.add_row("Total", "2", "4").parse_labels() == ["North > Kilns", "South > Kilns", "Total"]


def test_group_heading_does_not_end_a_widely_spaced_table():
    statement = Statement().add_header(*YEARS).add_row("Cash", "1", "2").add_row("Land", "3", "4", height=7)
    statement.add_row("Debts:", height=7).add_row("Loans:", indent=3, height=7)
    assert statement.add_row("Bank", "5", "6", indent=6, height=7).parse_rows()[-1] == (
        "| Debts > Loans > Bank | 2025: 5 | 2024: 6 |"
    )


def test_second_header_replaces_the_first():
    statement = Statement().add_header(*YEARS).add_row("Sales", "1", "2").add_row("Costs", "3", "4")
    statement.add_header("2023", "2022").add_row("Sales", "5", "6")
    assert statement.parse_text().endswith("2024: 4 |\n\n| Sales | 2023: 5 | 2022: 6 |")


def test_new_period_above_lower_rows_replaces_the_spanning_header():
    statement = Statement().add_spanning_headers(("First quarter", 0, 1), is_underlined=True)
    statement.add_header("Units", "Value").add_row("Sales", "1", "2").add_row("Costs", "3", "4")
    statement.add_spanning_headers(("Second quarter", 0, 1), is_underlined=True).add_row("Sales", "5", "6")
    assert statement.parse_rows()[-1] == "| Sales | Second quarter Units: 5 | Second quarter Value: 6 |"


def test_table_after_a_sentence_does_not_inherit_the_header():
    statement = Statement().add_header(*YEARS).add_row("Sales", "1", "2")
    statement.add_row(
        "The number of staff and of dealers in each of the towns in which we trade was as follows:"
    )
    assert statement.add_row("Varn", "3", "4").add_row("Keel", "5", "6").parse_rows()[1:] == [
        "| Varn | 3 | 4 |",
        "| Keel | 5 | 6 |",
    ]


def test_first_row_of_amounts_is_not_a_header():
    statement = Statement().add_header("2,000", "1,900", label="Opening balance")
    assert statement.add_row("Added", "30", "40").add_row("Used", "5", "6").parse_rows()[1] == (
        "| Added | 30 | 40 |"
    )


@pytest.mark.parametrize("repeats_header", [False, True])
def test_continuation_on_next_page_has_caption_header_and_group(repeats_header):
    statement = Statement().add_row("Cash flows", style="B").add_row("(In millions)", height=6)
    statement.add_header(*YEARS).add_row("Operations:").add_row("Profit", "1", "2", indent=3).add_page()
    if repeats_header:
        statement.y += 10
        statement.add_header(*YEARS)
    statement.add_row("Tax", "3", "4", indent=3).add_row("Rent", "5", "6", indent=3)
    assert statement.parse_text().split("\f")[1].strip().split("\n") == [
        "Cash flows",
        "",
        "(In millions)",
        "",
        "| Operations > Tax | 2025: 3 | 2024: 4 |",
        "| Operations > Rent | 2025: 5 | 2024: 6 |",
    ]


def test_scale_statement_under_the_headers_is_stored_above_the_first_row():
    statement = Statement().add_header(*YEARS, "2023").add_spanning_headers(("(In millions)", 0, 2))
    assert statement.add_row("Sales", "1", "2", "3").parse_text() == (
        "(In millions)\n\n| Sales | 2025: 1 | 2024: 2 | 2023: 3 |"
    )


def test_centered_title_is_not_a_header():
    statement = Statement().add_spanning_headers(("Results", 0, 0)).add_header(*YEARS, *("2023", "2022"))
    assert statement.add_row("Sales", "1", "2", "3", "4").parse_rows() == [
        "| Sales | 2025: 1 | 2024: 2 | 2023: 3 | 2022: 4 |"
    ]


def test_table_of_contents_is_not_a_table():
    statement = Statement()
    for title, page in (("Summary", "3"), ("Results", "5"), ("Risks", "12"), ("Exhibits", "20")):
        statement.add_row(title, page)
    assert statement.parse_text().split("\n\n") == ["Summary 3", "Results 5", "Risks 12", "Exhibits 20"]


def test_narrow_columns_of_prose_are_not_a_table():
    lines = textwrap.wrap(
        "The potters of Varn fire their kilns twice a week and sell the ware by boat. " * 3, 24
    )
    statement = Statement()
    for x in (20, 65, 110):
        for index, line in enumerate(lines):
            statement.draw_text(line, x, y_offset=4 * index)
    assert statement.parse_text().split() == " ".join(lines * 3).split()


def test_text_table_with_horizontal_rules_has_one_row_for_wrapped_cells():
    rows = [
        ("Risk", "Owner", "Response"),
        ("The ferry stops running in a storm", "Ada", "Keep six weeks of clay in the store"),
        ("A kiln cracks", "Bo", "Hire the spare one from the school"),
        ("Prices rise", "Cy", "Wait"),
    ]
    statement = Statement()
    with statement.pdf.table(rows, width=110, borders_layout="HORIZONTAL_LINES", text_align="LEFT"):
        pass
    assert statement.parse_rows() == [
        f"| Risk: {risk} | Owner: {owner} | Response: {response} |" for risk, owner, response in rows[1:]
    ]


@pytest.mark.parametrize("seed", range(40))
def test_each_value_is_under_its_header_in_random_statements(seed):
    rng = random.Random(seed)
    names = ["Cost", "Gains", "Losses", "Value"][: rng.randint(2, 4)]
    statement, expected_rows = Statement().add_header(*names), []
    for index in range(rng.randint(2, 12)):
        values = [rng.choice(["{:,}", "({:,})", "{}%"]).format(rng.randrange(1000, 1800)) for _ in names]
        values[rng.randrange(len(names))] *= rng.random() < 0.7
        currency = rng.choice(["", "$"])
        statement.add_row(f"Fund {index}x", *values, currency=currency, height=rng.choice([4.5, 5, 8]))
        cells = [f"{name}: {currency}{value}" for name, value in zip(names, values, strict=True) if value]
        expected_rows.append(f"| Fund {index}x | {' | '.join(cells)} |")
    assert statement.parse_rows() == expected_rows


@pytest.mark.parametrize("seed", range(150))
def test_no_figure_is_lost_or_added_in_random_layouts(seed):
    rng = random.Random(seed)
    statement, figures = Statement(), set()
    for _ in range(rng.randint(2, 14)):
        statement.y += rng.choice([2, 3.5, 5, 5, 12])
        for x in (20, 70, 100, 130, 160):
            if rng.random() < 0.6:
                figures.add(figure := str(3000 + len(figures)))
                template = rng.choice(
                    ["{}", "{}", "$ {}", "({})", "Lot {}", "Lot {}:", "(in lot {})", "Total {}"]
                )
                statement.draw_text(
                    template.format(figure), x + rng.choice([0, 0, 6]), style=rng.choice(["", "B"])
                )
        if rng.random() < 0.3:
            statement.pdf.line(rng.choice([20, 70]), statement.y + 1, rng.choice([125, 190]), statement.y + 1)
    statement.add_row("End", height=30)
    assert set(re.findall(r"\d+", statement.parse_text())) == figures
