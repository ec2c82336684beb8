"""Captions, units and typed cells of the tables in stored text. All data is fictional."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evidence.numeric.unit_statements import parse_unit_statement
from app.evidence.tables.cells import parse_tables
from app.providers.parsers.tables import format_table

STATEMENT = """# Kelpline Inc.

Statements of operations

(In millions, except number of shares which are in thousands and per share amounts)

| Revenue | 2026: $1,250 | Change: 12% |
| Other income | 2026: (34) | Change: (3)% |
| Earnings per share > Diluted | 2026: $1.26 |
| Shares used in computing earnings per share > Diluted | 2026: 15,775 |
| Number of employees | 2026: 410 |"""


def describe_cell(cell):
    return cell.value, cell.scale, cell.unit


@pytest.mark.parametrize(
    ("text", "scale", "currency"),
    [
        ("(In millions, except per share data)", 1e6, None),
        ("USD 000s", 1e3, "USD"),
        ("ARR ($k)", 1e3, "USD"),
        ("£'000", 1e3, "GBP"),
        ("(€m)", 1e6, "EUR"),
        ("Angaben in TEUR", 1e3, "EUR"),
        ("Umsatz Mio. EUR", 1e6, "EUR"),
        ("单位：万元", 1e4, "CNY"),
        ("(Rs. in crores)", 1e7, "INR"),
        ("Amounts in thousands of Canadian dollars", 1e3, "CAD"),
        ("revenue_usd_k", 1e3, "USD"),
        ("Price (EUR)", None, "EUR"),
        ("Length (m)", None, None),
        ("Weight (pounds)", None, None),
        ("Revenue of $5 million", None, None),
        ("10,000 users in the 2000s", None, None),
        ("Mrs. Lane", None, None),
    ],
)
def test_unit_statement_is_parsed(text, scale, currency):
    assert parse_unit_statement(text) == (scale, currency)


def test_table_scale_applies_to_amounts_but_not_to_its_exceptions():
    (table,) = parse_tables(STATEMENT)

    assert "Statements of operations" in table.title
    assert [describe_cell(cell) for row in table.rows for cell in row.cells[1:]] == [
        (1250, 1e6, "USD"),
        (12, 1, "%"),
        (-34, 1e6, "USD"),
        (-3, 1, "%"),
        (1.26, 1, "USD"),
        (15775, 1e3, None),
        (410, 1, None),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "## Model\n\nUSD 000s\n\n| Metric: ARR | 2026: 732 |",
        "### Balance sheet\n\n### (USD in thousands)\n\n### (Unaudited)\n\n| Metric: ARR | 2026: 732 |",
        "| Metric: ARR ($k) | 2026: 732 |",
        "| Month: May | ARR ($k): 732 |",
        "| (USD in thousands): ARR | 2026: 732 |",
        "| Metric: ARR | 2026: $732k |",
        "| Metric: ARR | 2026: 732 |\n\nAmounts in USD thousands.",
        "Sales grew. The table shows ARR by year (dollars in thousands):\n\n| Metric: ARR | 2026: 732 |",
        "In $ thousands\n\n| Metric: Cash | 2026: 5 |\n\f\n| Metric: ARR | 2026: 732 |",
        "## Income\n\n## (USD in thousands)\n\n## (Unaudited)\n\n| Metric: ARR | 2026: 732 |",
        "The following tables are ($ in thousands):\n\n## A\n\n| Cash | 5 |\n\n## B\n\n| ARR | 2026: 732 |",
        "| Metric | 2026 ($k) |\n|---|---:|\n| ARR | 732 |",
    ],
)
def test_scale_and_currency_are_found_wherever_they_are_stated(text):
    assert describe_cell(parse_tables(text)[-1].rows[-1].cells[-1]) == (732, 1e3, "USD")


@pytest.mark.parametrize(
    "text",
    [
        "USD 000s\n\n| Metric: ARR | 2026: 5 |\n\n## Fleet\n\n| Metric: Vans | 2026: 732 |",
        "(In millions)\n\nThe fleet grew again this year.\n\n| Metric: Vans | 2026: 732 |",
        "We spent $5 million on vans:\n\n| Metric: Vans | 2026: 732 |",
        "Our vans are now parked in millions of streets.\n\n| Metric: Vans | 2026: 732 |",
    ],
)
def test_scale_of_other_text_is_not_applied(text):
    assert describe_cell(parse_tables(text)[-1].rows[-1].cells[-1]) == (732, 1, None)


@pytest.mark.parametrize(
    ("value", "expected_type", "expected_value"),
    [
        ("$(7,707)", "number", -7707),
        ("−20 °C", "number", -20),
        ("1.234,5", "number", 1234.5),
        ("500^1", "number", 500),
        ("~~99~~ 49", "number", 49),
        ("2024-03-09", "date", date(2024, 3, 9)),
        ("01/02/2024", "date", None),
        ("02134", "text", None),
        ("3.11.2", "text", None),
        ("5 to 7", "text", None),
        ("—", "text", None),
    ],
)
def test_cell_is_typed_only_if_all_of_it_is_a_value(value, expected_type, expected_value):
    cell = parse_tables(f"| Item: A | Value: {value} |")[0].rows[0].cells[1]

    assert (cell.type, cell.value) == (expected_type, expected_value)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.text("ab1 |:,($é", max_size=8), min_size=3, max_size=3), min_size=1, max_size=4))
def test_cells_of_a_formatted_table_keep_their_headers_and_spans(rows):
    rows = [["first", "second", "third"], *rows]
    text = format_table([["A", "B", "C"], *rows], 1)

    cells = [cell for table in parse_tables(text) for row in table.rows for cell in row.cells]

    assert all(text[cell.start : cell.end] == cell.text for cell in cells)
    assert [(cell.header, cell.text.replace("\\|", "|")) for cell in cells] == [
        (header, " ".join(value.split()))
        for row in rows
        for header, value in zip("ABC", row, strict=True)
        if value.strip()
    ]


def test_tables_route_pages_through_all_rows(offline_service):
    text = f"{STATEMENT}\n\n## Fleet\n\n| Depot: Tern | Vans: 12 |"
    offline_service.add_documents("filings", {"annual": text})
    rows, cursor = [], 0

    while cursor is not None:
        params = {"limit": 2, "cursor": cursor}
        page = offline_service.get_json("/v1/collections/filings/tables/annual", params=params)
        rows += [row for table in page["items"] for row in table["rows"]]
        cursor = page["next_cursor"]

    assert [text[row["start"] : row["end"]] for row in rows] == [
        line for line in text.split("\n") if "|" in line
    ]
    assert {"header": "2026", "value": 1250, "scale": 1e6, "unit": "USD"}.items() <= rows[0]["cells"][
        1
    ].items()


@pytest.mark.parametrize(
    ("values", "expected"),
    [(["10^2", "10²", "25^1"], [10, 10, 25]), (["10^2", "10^4", "10³", "2 × 10^2"], [100, 1e4, 1e3, 200])],
)
def test_raised_2_on_10_is_an_exponent_only_beside_other_powers(values, expected):
    (table,) = parse_tables("\n".join(f"| Item: Kiln | Count: {value} |" for value in values))

    assert [row.cells[1].value * row.cells[1].scale for row in table.rows] == expected


@pytest.mark.parametrize(
    ("row", "expected_scale"),
    [
        ("| Due in 1–5 years | 2026: 6,706 |", 1e6),
        ("| Due after one year through five years | 2026: 46 |", 1e6),
        ("| Bonds | Less than 12 months: 46 |", 1e6),
        ("| Dividends ($0.13 per share) | 2026: (525) |", 1e6),
        ("| Runway in months | 2026: 18 |", 1),
        ("| Net income | 2026 ($ in thousands, except per share data): 371 |", 1e3),
        ("| Net income per share | 2026 ($ in millions, except per share data): $3.71 |", 1),
        ("| Granted | Value per share (In millions, except per share data): $364.52 |", 1),
    ],
)
def test_scale_depends_on_the_unit_of_a_label_and_not_on_its_quantities(row, expected_scale):
    (table,) = parse_tables(f"(In millions)\n\n{row}")

    assert table.rows[0].cells[1].scale == expected_scale


@pytest.mark.parametrize(
    ("subject", "second_units"), [("tables show", "(in millions)"), ("table shows", None)]
)
def test_lead_in_states_the_units_of_the_tables_that_it_introduces(subject, second_units):
    row = "| Kilns | 2026: 732 |"
    text = f"The following {subject} details (in millions):\n\n## Stock\n\n{row}\n\n## Plant\n\n{row}"

    assert [table.units for table in parse_tables(text)] == ["(in millions)", second_units]
