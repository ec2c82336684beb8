"""Parses table rows that give one metric for several periods, as in financial statements and KPI sheets."""

import re

from app.evidence.conflicts.metric_terms import KNOWN_METRICS, extract_metric_terms
from app.evidence.conflicts.periods import QUARTER_PATTERN, is_amount
from app.evidence.numeric import parse_numbers_and_dates

_CELL_END_PATTERN = re.compile(r"(?<!\\)\|")
_NEUTRAL_HEADER_PATTERN = re.compile(
    r"(?:\W|FY|actuals?|current|latest|today|now|value|amount|total|as of)*", re.I
)


def convert_row_to_sentences(row: str) -> list[str]:
    """Return one sentence for each period in a metric `row`, or an empty list for any other row.

    For example, `| Metric: ARR | 2026: $1M | Plan: $3M |` gives "ARR: $1M, 2026".
    """
    if not row.startswith("|"):
        return []
    (_, _, metric_name), *cells = (
        cell.strip().rpartition(": ") for cell in _CELL_END_PATTERN.split(row.strip("|"))
    )
    if _has_amount(metric_name) or KNOWN_METRICS.isdisjoint(extract_metric_terms(metric_name)):
        return []
    amount_cells = [(header, value) for header, _, value in cells if _has_amount(value)]
    # Without headers, it is unknown which of several values is the current one.
    return [
        f"{metric_name}: {value}, {header}"
        for header, value in amount_cells
        if _is_period_header(header) and (header or len(amount_cells) == 1)
    ]


def _has_amount(text: str) -> bool:
    return any(is_amount(text, number) for number in parse_numbers_and_dates(text)[0])


def _is_period_header(header: str) -> bool:
    """Return whether `header` names at most a period. "Germany" or "2027 forecast" changes the metric."""
    numbers, dates = parse_numbers_and_dates(header)
    for start, end in [(date.start, date.end) for date in dates] + [
        (number.start, number.end) for number in numbers if number.is_year
    ]:
        header = header[:start] + " " * (end - start) + header[end:]
    return bool(_NEUTRAL_HEADER_PATTERN.fullmatch(QUARTER_PATTERN.sub("", header)))
