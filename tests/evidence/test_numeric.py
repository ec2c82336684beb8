"""Tests of number and date parsing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evidence.numeric import parse_numbers, parse_numbers_and_dates

seeded_settings = settings(derandomize=True, max_examples=200, deadline=None, database=None)


@pytest.mark.parametrize(
    ("number_text", "value", "unit"),
    [
        ("$1.2M", 1_200_000, "USD"),
        ("$1.2m", 1_200_000, "USD"),
        ("US$ 1.2 million", 1_200_000, "USD"),
        ("1,200,000 dollars", 1_200_000, "USD"),
        ("USD 1.2bn", 1_200_000_000, "USD"),
        ("EUR500k", 500_000, "EUR"),
        ("$5M CAD", 5_000_000, "CAD"),
        ("1,2 Mio. €", 1_200_000, "EUR"),
        ("1.200.000,50 Euro", 1_200_000.5, "EUR"),
        ("1\u202f200\u202f000 €", 1_200_000, "EUR"),
        ("3 millions d'euros", 3_000_000, "EUR"),
        ("CHF 1'200'000", 1_200_000, "CHF"),
        ("₹12,00,000", 1_200_000, "INR"),
        ("₹5 crore", 50_000_000, "INR"),
        ("120万美元", 1_200_000, "USD"),
        ("1億2000万円", 120_000_000, "JPY"),
        ("一百二十万元", 1_200_000, "CNY"),
        ("百分之十二", 12, "%"),
        ("１２％", 12, "%"),
        ("12.5 per cent", 12.5, "%"),
        ("-3.5%", -3.5, "%"),
        ("-$2M", -2_000_000, "USD"),
        (".5%", 0.5, "%"),
        ("2 percentage points", 2, "pp"),
        ("5 m", 5, "m"),
        ("5M", 5_000_000, None),
        ("80 km/h", 80, "km/h"),
        ("1.5e6", 1_500_000, None),
        ("two hundred and five", 205, None),
        ("twenty-one", 21, None),
        ("one million two hundred thousand", 1_200_000, None),
        ("two and a half million euros", 2_500_000, "EUR"),
        ("half a million", 500_000, None),
        ("a dozen", 12, None),
        ("dreiundzwanzig Prozent", 23, "%"),
    ],
)
def test_number_formats_are_parsed(number_text, value, unit):
    text = f"so: {number_text} (net)"
    [number] = parse_numbers(text)
    assert (text[number.start : number.end], number.value, number.unit) == (number_text, value, unit)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$4–6M", [(4e6, "USD"), (6e6, "USD")]),
        ("between 4 and 6 million euros", [(4e6, "EUR"), (6e6, "EUR")]),
        ("10-15%", [(10, "%"), (15, "%")]),
        ("from $900k to $2M", [(9e5, "USD"), (2e6, "USD")]),
        ("rose in 2023 to $5M", [(2023, None), (5e6, "USD")]),
        ("in 2023 $5M came in", [(2023, None), (5e6, "USD")]),
        ("4 offices and 6 million users", [(4, None), (6e6, None)]),
        ("the 2019–20 season", [(2019, None), (2020, None)]),
        ("a $4M-round, $20/month", [(4e6, "USD"), (20, "USD")]),
        ("On 5 March 2024 one of the first paid $3.", [(3, "USD")]),
    ],
)
def test_ranges_and_adjacent_numbers_are_parsed(text, expected):
    assert [(number.value, number.unit) for number in parse_numbers(text)] == expected


@pytest.mark.parametrize(
    "date_text",
    [
        "March 25, 2024",
        "Mar. 25th, 2024",
        "25 March 2024",
        "25th of March, 2024",
        "25-Mar-2024",
        "25-Mar-24",
        "2024-03-25",
        "2024-03-25T10",
        "3/25/2024",
        "25/03/24",
        "25.03.2024",
        "25. März 2024",
        "25 mars 2024",
        "25 de marzo de 2024",
        "2024年3月25日",
    ],
)
def test_date_formats_are_parsed(date_text):
    [date] = parse_numbers_and_dates(f"on {date_text}, it began")[1]
    assert (date.year, date.month, date.day) == (2024, 3, 25)


@pytest.mark.parametrize(
    "text", ["Up to 5 may march on.", "May I ask?", "written by April Jones", "Jan said so"]
)
def test_month_homonyms_are_not_dates(text):
    assert parse_numbers_and_dates(text)[1] == []


@seeded_settings
@given(st.integers(0, 10**12), st.sampled_from([",", " ", "'", "."]))
def test_any_thousands_separator_round_trips(value, separator):
    [number] = parse_numbers(f"{value:,}".replace(",", separator) + " euros")
    assert value in (number.value, number.alternative_value)


FRAGMENTS = [
    *"0123456789.,-–/ $€%İ万億十二年月日e\n٣²",
    "million",
    " to ",
    "May ",
    "half ",
    "a ",
    "two ",
    "9" * 400,
    "k",
]


@seeded_settings
@given(st.one_of(st.text(), st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)))
def test_spans_are_ordered_and_in_bounds_for_any_text(text):
    previous_end = 0
    for number in parse_numbers(text):
        assert previous_end <= number.start < number.end <= len(text)
        previous_end = number.end
