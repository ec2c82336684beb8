"""Parses the tables of a stored text into typed cells with spans."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from typing import Literal

from app.evidence.numeric import parse_numbers_and_dates
from app.evidence.numeric.parser import CERTAIN_POWER_PATTERN
from app.evidence.numeric.unit_statements import UnitStatement, find_scales, parse_unit_statement
from app.evidence.numeric.units import CURRENCIES
from app.evidence.tables.captions import TableLocation, locate_tables
from app.evidence.text.block_parser import TextBlock, parse_blocks
from app.evidence.text.strikethrough import mask_struck_text

type CellType = Literal["number", "date", "text"]

_CELL_PATTERN = re.compile(r"\|[ \t]*((?:\\\||[^|])*?)[ \t]*(?=\||$)")
# A footnote marker after a value: "500^1", "12%*", "4.2 (a)".
_FOOTNOTE_MARKER_PATTERN = re.compile(r"(?<!^10)(?<![x×· ]10)(?:\^\S+|[¹²³]+)$|[*†‡]+$|(?<=[\d%)]) ?\(\w\)$")
_ACCOUNTING_NEGATIVE_PATTERN = re.compile(r"([^\d(]*)\(([^()]+)\)(\D*)")
_DECIMAL_COMMA_PATTERN = re.compile(r"\d,\d\d?(?![\d,])|\d\.\d{3}[.,]\d")
_PERCENT_LABEL_PATTERN = re.compile(r"(?<!\d)(?<!\d )%")
_SHARE_COUNT_PATTERN = re.compile(r"\bshares\b", re.IGNORECASE)
# Prices per unit and counts, to which the scale of a table's amounts does not apply.
_UNSCALED_LABEL_PATTERN = re.compile(
    r"\bper\b(?! (?:year|annum|quarter|month|cent)\b)|\bEPS\b|\bnumber of\b|#"
    r"|\b(?:(?:head)?count|employees|FTEs?|ratio|days|months|years"
    r"|(?<!from )(?<!with )(?<!to )customers)\)?$",
    re.IGNORECASE,
)
# A quantity in a label is not the unit of its cells: "Due in 5 years", "Dividends ($0.13 per share)".
_LABEL_QUANTITY_PATTERN = re.compile(
    r"(?:\.\d+|[$€£]\d+)(?: par value)? per\b"
    r"|(?:\d\+?|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve))[ -](?:days|months|years)\b",
    re.IGNORECASE,
)
_EXCEPTION_STATEMENT_PATTERN = re.compile(r"\([^()]*\bexcept\b[^()]*\)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Cell:
    """A value at `text[start:end]` of the source, and the header of its column, if it has one."""

    header: str | None
    text: str
    start: int
    end: int
    type: CellType = "text"
    value: float | date | None = None
    """The number as displayed, with its sign but without `scale`; or the date."""
    scale: float = 1
    """The multiplier that the cell, its row, its column or the table's caption states."""
    unit: str | None = None


@dataclass(frozen=True, slots=True)
class Row:
    """The non-empty cells of the line at `text[start:end]`. `label` is the first, unless it is a number."""

    start: int
    end: int
    label: str | None
    cells: list[Cell]


@dataclass(frozen=True, slots=True)
class Table:
    start: int
    end: int
    title: str | None
    units: str | None
    rows: list[Row]


@dataclass(frozen=True, slots=True)
class _Notation:
    """How a table writes numbers, which resolves cells such as "1.200" and "10^2"."""

    has_decimal_comma: bool
    has_powers_of_ten: bool


def parse_tables(text: str) -> list[Table]:
    """Return the tables of the stored `text`, in order."""
    return [parse_table(text, location) for location in locate_tables(text, parse_blocks(text))]


def parse_untyped_tables(text: str) -> list[Table]:
    """Return the tables of `text` with every cell as text, several times faster than `parse_tables`."""
    tables = []
    for location in locate_tables(text, parse_blocks(text)):
        headers = _read_headers(text, location)
        rows = [
            Row(row.start, row.end, None, list(iter_text_cells(text, row, headers))) for row in location.rows
        ]
        tables.append(Table(location.start, location.end, location.title, location.units, rows))
    return tables


def parse_table(text: str, location: TableLocation, rows: slice = slice(None)) -> Table:
    """Parse the given `rows` of the table at `location`."""
    headers = _read_headers(text, location)
    # Financial statements often state their units in the header of the label column.
    first_cell = next(iter_text_cells(text, location.rows[0], headers), None) if location.rows else None
    label_header = headers[0] if headers else first_cell and first_cell.header
    units = label_header if label_header and find_scales(label_header) else location.units
    notation = _Notation(
        has_decimal_comma=bool(_DECIMAL_COMMA_PATTERN.search(text, location.start, location.end)),
        has_powers_of_ten=bool(CERTAIN_POWER_PATTERN.search(text, location.start, location.end)),
    )
    parsed_rows = [
        _parse_row(block, list(iter_text_cells(text, block, headers)), units or "", notation)
        for block in location.rows[rows]
    ]
    _extend_currency(parsed_rows)
    return Table(location.start, location.end, location.title, units, parsed_rows)


def _extend_currency(rows: list[Row]) -> None:
    """Give a bare amount the currency of a cell above it. A statement prints "$" only on its first row."""
    cells_above: dict[str | None, Cell] = {}
    for row in rows:
        is_count = _SHARE_COUNT_PATTERN.search(row.label or "") or _UNSCALED_LABEL_PATTERN.search(
            row.label or ""
        )
        for index, cell in enumerate(row.cells):
            above = cells_above.get(cell.header)
            if cell.unit in CURRENCIES and cell.header:
                cells_above[cell.header] = cell
            elif (
                above
                and cell.type == "number"
                and not (cell.unit or is_count)
                and cell.scale == above.scale != 1
            ):
                row.cells[index] = replace(cell, unit=above.unit)


def _read_headers(text: str, location: TableLocation) -> list[str] | None:
    return [match[1] for match in _find_cells(text, location.header_row)] if location.header_row else None


def _find_cells(text: str, row: TextBlock) -> Iterator[re.Match[str]]:
    return _CELL_PATTERN.finditer(text, row.start, row.end)


def iter_text_cells(text: str, row: TextBlock, headers: list[str] | None) -> Iterator[Cell]:
    """Yield the non-empty cells of `row` as text. Without `headers`, each cell may start with its own."""
    for column, match in enumerate(_find_cells(text, row)):
        value = match[1]
        if headers is not None:
            header = headers[column] if column < len(headers) else ""
        elif ": " in value:
            header, _, value = value.partition(": ")
        else:
            header = ""
        if value:
            yield Cell(header.replace("\\|", "|") or None, value, match.end(1) - len(value), match.end(1))


def _parse_row(block: TextBlock, raw_cells: list[Cell], units: str, notation: _Notation) -> Row:
    first_cell = _parse_value(raw_cells[0], notation) if raw_cells else None
    label = first_cell.text if first_cell and first_cell.type != "number" else None
    cells = [_apply_units(_parse_value(cell, notation), label or "", units) for cell in raw_cells]
    return Row(block.start, block.end, label, cells)


def _parse_value(cell: Cell, notation: _Notation) -> Cell:
    """Return `cell` typed as a number or a date if its whole text is one, and otherwise unchanged."""
    text = _FOOTNOTE_MARKER_PATTERN.sub("", mask_struck_text(cell.text).strip(" *")).lstrip("+")
    if text in ("10^1", "10¹", "10^2", "10²"):
        text = "100" if notation.has_powers_of_ten and text[-1] in "2²" else "10"
    if not any(map(str.isdecimal, text[:12])):
        return cell
    if negative := _ACCOUNTING_NEGATIVE_PATTERN.fullmatch(text):
        text = "".join(negative.groups())
    numbers, dates = parse_numbers_and_dates(text)
    if [(value.start, value.end) for value in numbers] + [(value.start, value.end) for value in dates] != [
        (0, len(text))
    ]:
        return cell
    if dates:
        year, month, day = dates[0].year, dates[0].month, dates[0].day
        try:
            day_value = date(year, month, day) if year and day and not dates[0].is_ambiguous else None
        except ValueError:
            return cell
        return Cell(cell.header, cell.text, cell.start, cell.end, "date", day_value)
    (number,) = numbers
    # A leading zero marks an identifier, such as a postal code.
    if number.is_label or number.hedge or re.match(r"0\d", number.digits):
        return cell
    value = (
        number.alternative_value if notation.has_decimal_comma and number.alternative_value else number.value
    )
    value = float(f"{(-abs(value) if negative else value) / number.scale:.15g}")
    return Cell(cell.header, cell.text, cell.start, cell.end, "number", value, number.scale, number.unit)


def _apply_units(cell: Cell, label: str, units: str) -> Cell:
    """Return the numeric `cell` with the scale and currency that its header, row `label` or table states."""
    if cell.type != "number" or cell.scale != 1 or (cell.unit and cell.unit not in CURRENCIES):
        return cell
    scale, unit = _resolve_units(cell.header or "", label, units)
    # "$" is parsed as USD, but a caption may say which dollar is meant.
    if cell.unit and not (cell.unit == "USD" and unit in CURRENCIES):
        unit = cell.unit
    return Cell(cell.header, cell.text, cell.start, cell.end, "number", cell.value, scale or 1, unit)


_parse_cached_statement = lru_cache(maxsize=1024)(parse_unit_statement)


def _resolve_units(header: str, label: str, units: str) -> UnitStatement:
    """Return the scale and unit of a number, from the most specific of its row, column and table."""
    # A statement with exceptions is the whole table's, even if it is printed among the headers.
    if (table_statement := _EXCEPTION_STATEMENT_PATTERN.search(header)) and find_scales(table_statement[0]):
        header, units = header.replace(table_statement[0], "").strip(), table_statement[0]
    own_label = label.rpartition(" > ")[2]
    statements = [_parse_cached_statement(text) for text in (own_label, label, header, units)]
    currency = next(filter(None, (statement.currency for statement in statements)), None)
    is_share_count = bool(_SHARE_COUNT_PATTERN.search(f"{label} {header}"))
    for statement in statements[:-1]:
        if statement.scale:
            return UnitStatement(statement.scale, None if is_share_count else currency)
    if _PERCENT_LABEL_PATTERN.search(f"{own_label} {header}"):
        return UnitStatement(None, "%")
    rule, _, exceptions = units.lower().partition("except")
    if is_share_count and not re.search(r"\b(?:value|cost|amount)\b", header, re.IGNORECASE):
        is_excepted = re.search(r"(?<!per[ -])\bshares?\b", exceptions)
        scales = find_scales(exceptions if is_excepted else rule)
        return UnitStatement(scales[-1] if scales else None, None)
    label, header = (_LABEL_QUANTITY_PATTERN.sub("", text) for text in (label, header))
    if unscaled := _UNSCALED_LABEL_PATTERN.search(label) or _UNSCALED_LABEL_PATTERN.search(header):
        return UnitStatement(None, currency if unscaled[0].lower() in ("per", "eps") else None)
    return UnitStatement(statements[-1].scale, currency)
