"""Tests for the table formatting that all parsers share."""

import pytest

from app.providers.parsers.tables import format_table, infer_header_row_count


def test_header_never_contains_the_value_separator():
    rows = [["Item:", "FY24:", "Q1 : plan"], ["", "Note: net", ""], ["Kilns", "5", "a: b"]]
    assert format_table(rows, 2) == "| Item: Kilns | FY24 Note, net: 5 | Q1, plan: a: b |"


def test_values_without_headers_keep_their_columns():
    rows = [["Steel", "4.5", "", "", "9.5"], ["Brass", "", "", "7.25", ""], ["", "", "", "", "Note"]]
    assert format_table(rows, 0) == "| Steel | 4.5 | | 9.5 |\n| Brass | | 7.25 |\n| Note |"


@pytest.mark.parametrize(
    ("first_row", "second_row", "expected"),
    [
        ("Metric 2023 2024 2025", "Customers 1200 1950 3100", 1),
        ("Metric 2025 2024", "Customers 1950 1200", 1),
        ("Metric 2023 2024 2025", "Customers 1910 1950 2040", 1),
        ("Ada 2019 2020", "Bo 2011 2018", 0),
        ("Ada 2019 2020 2021", "Bo 2011 2012 2013", 0),
    ],
)
def test_year_header_is_detected_above_values_that_look_like_years(first_row, second_row, expected):
    assert infer_header_row_count([first_row.split(), second_row.split()]) == expected
