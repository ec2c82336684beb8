"""Header detection and text formatting for tables, shared by all parsers."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from app.providers.parsers.limits import MAX_CHARACTERS, check_limit
from app.providers.parsers.text_format import collapse_whitespace

Row = Sequence[str]
NOT_CALCULATED = "(formula not calculated)"

_NUMERIC_CELL_PATTERN = re.compile(r"\W*+(?:[A-Z]{3} )?\d[\d\s.,:'’/%-]*+(?:[kKmMbBx]|bn|[A-Z]{3})?\W*+")
_MISSING_VALUE_PATTERN = re.compile(r"\W*+(?:n/?\.?a|nan|null|none|tbd|unknown)?\W*+", re.I)
_YEAR_OR_DATE_PATTERN = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d?){0,2}|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d")


def format_table(rows: Sequence[Row], header_row_count: int) -> str:
    """Return one `| Header: value |` line for each row after the first `header_row_count` rows.

    Multi-row headers are joined from top to bottom. A header never contains ": ", which ends it in a cell.
    Without headers, an empty cell is kept as `| |`, because only its position identifies a value's column.
    """
    if header_row_count >= len(rows):
        header_row_count = 0
    columns = zip_longest(*rows[:header_row_count], fillvalue="")
    headers = [_join_header(column) for column in columns]
    used_columns = {
        column for row in rows[header_row_count:] for column, cell in enumerate(row) if cell.strip()
    }
    lines, character_count = [], 0
    for row in rows[header_row_count:]:
        cells = [
            f"{header}: {value}" if header else value
            for header, cell in zip_longest(headers, row, fillvalue="")
            if (value := collapse_whitespace(cell))
        ]
        if not header_row_count and 1 < len(cells) < len(used_columns):
            cells = [collapse_whitespace(cell) for column, cell in enumerate(row) if column in used_columns]
            while not cells[-1]:
                cells.pop()
        if cells:
            line = "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
            lines.append(line if all(cells) else collapse_whitespace(line))
            character_count += len(lines[-1])
            check_limit(character_count, MAX_CHARACTERS, "characters of text")
    # Emit the header row if a named column has no values; that header would otherwise be lost.
    if any(header and column not in used_columns for column, header in enumerate(headers)):
        lines.insert(0, format_table([headers], 0))
    return "\n".join(lines)


def _join_header(cells: Row) -> str:
    names = dict.fromkeys(collapse_whitespace(cell).rstrip(": ") for cell in cells)
    return " ".join(filter(None, names)).replace(" : ", ", ").replace(": ", ", ")


def is_numeric_cell(cell: str) -> bool:
    return _NUMERIC_CELL_PATTERN.fullmatch(cell.strip()) is not None


def is_missing_value(cell: str) -> bool:
    return cell == NOT_CALCULATED or _MISSING_VALUE_PATTERN.fullmatch(cell) is not None


def is_header_candidate(row: Row, next_row: Row) -> bool:
    """Return whether `row` can be a header row, given `next_row`.

    Numeric cells rule it out, unless they are years or dates that label other kinds of values.
    """
    pairs = [
        (cell.strip(), cell_below.strip())
        for cell, cell_below in zip_longest(row, next_row, fillvalue="")
        if is_numeric_cell(cell)
    ]
    if not all(_YEAR_OR_DATE_PATTERN.fullmatch(cell) for cell, _ in pairs):
        return False
    other_values = [below for _, below in pairs if not _YEAR_OR_DATE_PATTERN.fullmatch(below)]
    if len(other_values) == len(pairs):
        return True
    # Some values below look like years, as a customer count of 1950 does.
    years = [int(cell) for cell, _ in pairs if cell.isdecimal()]
    is_year_sequence = {second - first for first, second in pairwise(years)} in ({1}, {-1})
    years_below = [int(below) for _, below in pairs if len(below) == 4 and below.isdecimal()]
    is_sequence_below = {second - first for first, second in pairwise(years_below)} in ({1}, {-1})
    return is_year_sequence and (
        any(map(is_numeric_cell, other_values)) or (len(years) > 2 and not is_sequence_below)
    )


def is_key_value_table(rows: Sequence[Row]) -> bool:
    """Return whether `rows` are key-value pairs without a header ("Founder | Ada", "Staff | 12").

    Such a table has two columns, and its values are a mix of numbers and text.
    """
    values = [row[-1] for row in rows[1:] if len(row) == 2 and not is_missing_value(row[-1])]
    return 0 < sum(map(is_numeric_cell, values)) <= 0.75 * len(values)


def infer_header_row_count(rows: Sequence[Row]) -> int:
    """Return the number of header rows, 0 or 1, for a table whose document does not mark them."""
    if len(rows) < 2 or len(rows[0]) < 2 or not is_header_candidate(rows[0], rows[1]):
        return 0
    if any(len(cell) > 80 for cell in rows[0]):
        return 0
    # In documents, two text columns are more often key-value pairs than a table with a header.
    return int(len(rows[0]) > 2 or (is_numeric_cell(rows[1][-1]) and not is_key_value_table(rows)))
