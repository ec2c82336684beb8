"""Parsing of numeric values and dates in their many written formats."""

from app.evidence.numeric.dates import Date
from app.evidence.numeric.parser import parse_numbers, parse_numbers_and_dates
from app.evidence.numeric.value import NumericValue

__all__ = ["Date", "NumericValue", "parse_numbers", "parse_numbers_and_dates"]
