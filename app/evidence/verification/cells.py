"""Checks that a number taken from a table has the right scale, and comes from the right column and row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from app.evidence.numeric import NumericValue, parse_numbers, parse_numbers_and_dates
from app.evidence.numeric.unit_statements import find_scales
from app.evidence.numeric.units import CURRENCIES
from app.evidence.passage import Passage
from app.evidence.tables.cells import Cell, Row
from app.evidence.tables.passage_rows import parse_passage_rows
from app.evidence.text.stopwords import MULTILINGUAL_FUNCTION_WORDS
from app.evidence.text.tokenizer import tokenize_text

_MONTHS_BY_PATTERN = {
    re.compile(pattern, re.IGNORECASE): months
    for pattern, months in {
        r"\b(?:three|3)[- ]months?\b|\bquarter(?:ly)?\b|\bQ[1-4]\b|三个月|(?<!前三)季度": 3,
        r"\b(?:six|6)[- ]months?\b|\bfirst half\b|\bH1\b|year[- ]to[- ]date|六个月|半年": 6,
        r"\b(?:nine|9)[- ]months?\b|\bthree quarters\b|year[- ]to[- ]date|九个月|前三季度": 9,
        r"\b(?:twelve|12)[- ]months?\b|\bfull[- ]year\b|\byears? ended\b|全年": 12,
    }.items()
}
# A fiscal year is often named after another calendar year than the one in a column's header.
_FISCAL_YEAR_PATTERN = re.compile(r"(?:fiscal(?: year)?|FY) ?\d{2,4}|\d{4} ?(?:财年|fiscal)", re.IGNORECASE)
_PRIOR_PERIOD_PATTERN = re.compile(
    r"\b(?:year[- ](?:earlier|ago|before|end)|(?:prior|previous|last)[- ](?:year|quarter))|[上去]年|Vorjahr",
    re.IGNORECASE,
)
_FOLLOWING_PERIOD_PATTERN = re.compile(
    r" (?:in|for|during) (?:the )?(?:[\w-]+ ){0,2}?(?:\d{4}|months|quarter)\b"
)
_PRECEDING_HEADER_PATTERN = re.compile(r"(?:^|; )([^;]*): $")
_SCALE_NAMES = {1: "units", 1e3: "thousands", 1e6: "millions", 1e9: "billions"}

type Period = dict[str, set[int]]


def parse_period(text: str) -> Period:
    """Return the years, months and durations in months that `text` names."""
    numbers, dates = parse_numbers_and_dates(_FISCAL_YEAR_PATTERN.sub("", text))
    years = {int(number.value) for number in numbers if number.is_year} | {d.year for d in dates if d.year}
    months = {date.month for date in dates if date.year or date.day}
    if _PRIOR_PERIOD_PATTERN.search(text):
        years, months = years | {year - 1 for year in years}, set()
    return {
        "year": years,
        "month": months,
        "duration": {months for pattern, months in _MONTHS_BY_PATTERN.items() if pattern.search(text)},
    }


@dataclass(frozen=True)
class CitedCell:
    """A numeric `cell` of `row`, among the `rows` of a cited `passage`."""

    passage: Passage
    rows: Sequence[Row]
    row: Row
    cell: Cell

    @cached_property
    def number(self) -> NumericValue:
        """The cell's number as displayed, without its sign and scale."""
        assert isinstance(self.cell.value, float)
        return NumericValue(0, 0, abs(self.cell.value), self.cell.unit)

    @cached_property
    def period(self) -> Period:
        return parse_period(self.cell.header or "")

    def iter_row_neighbors(self) -> Iterator[CitedCell]:
        for cell in self.row.cells:
            if cell is not self.cell and cell.type == "number":
                yield CitedCell(self.passage, self.rows, self.row, cell)

    def iter_column_neighbors(self) -> Iterator[CitedCell]:
        for row in self.rows if self.cell.header else ():
            for cell in row.cells:
                if row is not self.row and cell.type == "number" and cell.header == self.cell.header:
                    yield CitedCell(self.passage, self.rows, row, cell)

    def is_stated_as(self, number: NumericValue, stated_scale: float = 1) -> bool:
        """Return whether `number`, multiplied by `stated_scale`, is this cell's value with its scale."""
        return not number.is_year and number.matches_value(self.number, self.cell.scale / stated_scale)

    def describe_location(self) -> str:
        return ", ".join(filter(None, [self.row.label, self.cell.header]))


def list_cited_cells(passages: Sequence[Passage]) -> list[CitedCell]:
    return [
        CitedCell(passage, rows, row, cell)
        for passage in passages
        for rows in [parse_passage_rows(passage)]
        for row in rows
        for cell in row.cells
        if cell.type == "number"
    ]


def list_prose_numbers(passages: Sequence[Passage], cells: Sequence[CitedCell]) -> list[NumericValue]:
    """Return the numbers of `passages` that are not in `cells`."""
    numbers = []
    for passage in passages:
        starts = {
            offset
            for item in cells
            if item.passage is passage
            for offset in range(item.cell.start, item.cell.end)
        }
        numbers += [number for number in parse_numbers(passage.text) if number.start not in starts]
    return numbers


def find_cell_mismatch(statement: str, passages: Sequence[Passage], cells: Sequence[CitedCell]) -> str | None:
    """Return why a number of `statement` misreads one of `cells`, which are in `passages`, or None."""
    if not cells:
        return None
    numbers = [number for number in parse_numbers(statement) if not (number.is_year or number.is_label)]
    other_numbers = list_prose_numbers(passages, cells)
    stated_scales = find_scales(statement)
    stated_cells = [
        item
        for item in cells
        if any(item.is_stated_as(number, scale) for number in numbers for scale in (1, *stated_scales))
    ]
    for number in numbers:
        if any(map(number.matches_value, other_numbers)):
            continue
        text = statement[number.start : number.end]
        scales = [1, *stated_scales] if number.scale == 1 else [1]
        if matches := [item for item in cells if any(item.is_stated_as(number, scale) for scale in scales)]:
            reasons = [_find_wrong_location(statement, number, item, stated_cells) for item in matches]
            if all(reasons):
                return f"The figure {text} {reasons[0]}."
        elif item := _find_cell_with_other_scale(number, cells, bool(stated_scales)):
            scale_name = _SCALE_NAMES.get(item.cell.scale, f"multiples of {item.cell.scale:,.0f}")
            return f"The figure {text} has the wrong scale: the cited table states it in {scale_name}."
    return None


def _find_cell_with_other_scale(
    number: NumericValue, cells: Sequence[CitedCell], has_stated_scale: bool
) -> CitedCell | None:
    """Return a cell with the digits of `number`. A bare count is exempt: a scale may not apply to it."""
    for item in cells:
        is_amount = has_stated_scale or number.unit in CURRENCIES
        if is_amount and item.cell.scale != 1 and number.matches_value(item.number, number.scale):
            return item
        is_excepted = item.cell.scale == 1 and any(cell.scale != 1 for row in item.rows for cell in row.cells)
        if is_excepted and number.scale != 1 and number.matches_value(item.number, number.scale):
            return item
    return None


def _find_wrong_location(
    statement: str, number: NumericValue, item: CitedCell, stated_cells: Sequence[CitedCell]
) -> str | None:
    """Return how `statement` attributes `number`, the value of `item`, to another column or row, or None."""
    adjacent_match = _FOLLOWING_PERIOD_PATTERN.match(
        statement, number.end
    ) or _PRECEDING_HEADER_PATTERN.search(statement, 0, number.start)
    adjacent_period = parse_period(adjacent_match[0] if adjacent_match else "")
    period, terms = parse_period(statement), set(tokenize_text(statement))

    def is_unstated(neighbor: CitedCell) -> bool:
        return not any(other.cell is neighbor.cell for other in stated_cells)

    for neighbor in item.iter_row_neighbors():
        if is_other_period(adjacent_period, item, neighbor) or (
            is_unstated(neighbor)
            and (
                is_other_period(period, item, neighbor)
                or (
                    not any(item.period.values())
                    and _names_only_second(terms, item.cell.header, neighbor.cell.header)
                )
            )
        ):
            return f"is in the column “{item.cell.header}”, not “{neighbor.cell.header}”"
    # In a sentence with several amounts, another row's label may belong to another amount.
    has_one_amount = sum(not other.is_year for other in parse_numbers(statement)) == 1
    for neighbor in item.iter_column_neighbors() if has_one_amount else ():
        is_comparable = neighbor.cell.unit == item.cell.unit and is_unstated(neighbor)
        if is_comparable and _names_only_second(terms, item.row.label, neighbor.row.label):
            return f"is in the row “{item.row.label}”, not “{neighbor.row.label}”"
    return None


def is_other_period(period: Period, item: CitedCell, neighbor: CitedCell, kinds: Sequence[str] = ()) -> bool:
    """Return whether `period` names the column of `neighbor` and not that of `item`, in any of `kinds`."""
    return any(
        item.period[kind]
        and period[kind].isdisjoint(item.period[kind])
        and period[kind] & neighbor.period[kind]
        for kind in kinds or period
    ) and all(
        not (period[kind] and neighbor.period[kind]) or period[kind] & neighbor.period[kind]
        for kind in kinds or period
    )


def _names_only_second(terms: set[str], first_label: str | None, second_label: str | None) -> bool:
    """Return whether `terms` has all the words of `second_label`, and none that only `first_label` has."""
    first, second = (
        {term for term in tokenize_text(label or "") if term not in MULTILINGUAL_FUNCTION_WORDS}
        for label in (first_label, second_label)
    )
    return bool(first - second and second - first) and second <= terms and terms.isdisjoint(first - second)
