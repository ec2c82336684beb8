"""Finds the header rows of a table in a sheet, from the types, shapes and styles of its cells."""

import re
from collections.abc import Sequence
from itertools import pairwise

from app.providers.parsers.spreadsheet.rows import SheetRow
from app.providers.parsers.tables import (
    is_header_candidate,
    is_key_value_table,
    is_missing_value,
    is_numeric_cell,
)

_SAMPLE_ROW_COUNT = 40
_MAX_STACKED_ROWS = 3
_MAX_UNIT_CHARACTERS = 16
_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]+")
_ADDRESS_PATTERN = re.compile(r"\w@\w|://")
# In an unstyled table of text only, "Employee" above "Ada" differs from "Bo" above "Ada" only in meaning.
_COLUMN_NOUN_PATTERN = re.compile(
    r"(?:account|action|address|answer|author|category|city|client|code|comment|company|contact|country|customer"
    r"|date|definition|department|description|detail|email|employee|feature|field|firm|group|id|industry|investor"
    r"|item|key|label|language|location|manager|metric|name|note|office|organi[sz]ation|owner|person|phone|plan"
    r"|position|priority|product|project|question|region|risk|role|sector|source|stage|state|status|subject"
    r"|supplier|tag|task|team|term|text|title|topic|town|type|url|value|vendor|website)s?"
)


def get_block(rows: Sequence[SheetRow], index: int) -> Sequence[SheetRow]:
    """Return a sample of the rows from `index` to the next blank row, except one right under `index`."""
    stop = min(index + _SAMPLE_ROW_COUNT, len(rows))
    end = next((end for end in range(index + 2, stop) if rows[end].follows_blank), stop)
    return rows[index:end]


def is_header(block: Sequence[SheetRow]) -> bool:
    """Return whether the first row of `block` names the columns of the other rows."""
    row, body = block[0], [row for row in block[1:] if row.value_count > 1] or block[1:]
    if not body:
        return False
    width = max(row.value_count for row in block)
    name_count = row.value_count + (not row.cells[0] and any(row.cells[0] for row in body))
    if (
        name_count < 2
        or name_count * 2 <= width
        or (row.value_count == 2 < width and row.values[0].endswith(":"))
    ):
        return False
    is_styled = row.is_bold and not any(row.is_bold for row in body[:2])
    if not is_header_candidate(row.cells, body[0].cells):
        return (is_styled and width > 2 and not is_numeric_cell(row.cells[0])) or _is_ordinal_header(
            row, body
        )
    # Rows above a wider header are titles or metadata, such as "Currency | USD".
    wider_pairs = (pair for pair in pairwise(body) if pair[0].value_count > name_count)
    if (pair := next(wider_pairs, None)) and _is_header_of_next_row(*pair):
        return False
    if is_styled or has_column_names(row):
        return width > 2 or is_styled or not _is_key_value_block(block) or _has_only_column_names(row)
    if width == 2 and _is_key_value_block(block):
        return False
    return is_above_numbers(row, body) or not row.cells[0] or _differs_from_text_columns(row, body)


def is_above_numbers(row: SheetRow, body: Sequence[SheetRow]) -> bool:
    """Return whether the header candidate `row` has a value in a column that is mostly numeric in `body`."""
    for column in row.used_columns:
        values = [cell for other in body if not is_missing_value(cell := other.get_cell(column))]
        if not is_missing_value(row.cells[column]) and 2 * sum(map(is_numeric_cell, values)) > len(values):
            return True
    return False


def has_column_names(row: SheetRow) -> bool:
    """Return whether most values of `row` end in a generic noun such as "name" or "status"."""
    return 2 * sum(map(_is_column_name, row.values)) > row.value_count


def _has_only_column_names(row: SheetRow) -> bool:
    return all(map(_is_column_name, row.values))


def _is_column_name(cell: str) -> bool:
    words = _WORD_PATTERN.findall(cell)
    return 0 < len(words) < 4 and _COLUMN_NOUN_PATTERN.fullmatch(words[-1].lower()) is not None


def _is_key_value_block(block: Sequence[SheetRow]) -> bool:
    return is_key_value_table([row.values for row in block])


def _is_ordinal_header(row: SheetRow, body: Sequence[SheetRow]) -> bool:
    """Return whether `row` numbers its columns 1, 2, 3, as in "Month | 1 | 2 | 3 | 4"."""
    ordinals = row.values[bool(row.cells[0]) :]
    return len(ordinals) > 3 and any(
        ordinals == [str(number) for number in range(start, start + len(ordinals))] != body[0].values[1:]
        for start in (0, 1)
    )


def _is_header_of_next_row(row: SheetRow, next_row: SheetRow) -> bool:
    return is_header_candidate(row.cells, next_row.cells) and (
        any(map(is_numeric_cell, next_row.cells)) or has_column_names(row)
    )


def _differs_from_text_columns(row: SheetRow, body: Sequence[SheetRow]) -> bool:
    """Return whether a value of `row` is unlike the values below it, and none is clearly one of them."""
    differs = False
    for column in row.used_columns:
        cell = row.cells[column]
        values = [value for other in body if other.cells != row.cells and (value := other.get_cell(column))]
        if cell in values or _ADDRESS_PATTERN.search(cell):
            return False
        is_categorical = len(values) > 7 and 4 * len(set(values)) <= len(values)
        shapes = set(map(_get_shape, values))
        differs |= is_categorical or (0 < len(shapes) <= len(values) / 2 and _get_shape(cell) not in shapes)
    return differs


def _get_shape(cell: str) -> tuple[bool, ...]:
    has_digit, is_long = any(map(str.isdigit, cell)), len(cell) > 30
    return has_digit, is_long, " " in cell, cell[0].islower(), _ADDRESS_PATTERN.search(cell) is not None


def build_header(rows: Sequence[SheetRow], index: int, start: int) -> tuple[int, int, list[list[str]]]:
    """Extend the header row at `index` with the stacked rows around it, but not above `start`.

    Return the indexes of the first header row and the first body row, and the text of each header row.
    """
    top, bottom = index, index + 1
    while (
        bottom - index < _MAX_STACKED_ROWS
        and bottom + 1 < len(rows)
        and _is_subheader(*rows[bottom - 1 : bottom + 2])
    ):
        bottom += 1
    while top > max(start, index - _MAX_STACKED_ROWS) and _is_group_header(rows[top - 1], rows[top]):
        top -= 1
    header = [_expand_merged_cells(rows[bottom - 1])]
    for row in reversed(rows[top : bottom - 1]):
        header.insert(0, _expand_merged_cells(row) if row.merge_origins else _fill_groups(row, header[0]))
    if bottom > index + 1 and _is_units_row(rows[bottom - 1], rows[bottom - 2]):
        header[-1] = ["" if cell in ("", "-") else f"({cell.strip('()[]')})" for cell in header[-1]]
    return top, bottom, header


def _is_subheader(upper_row: SheetRow, row: SheetRow, next_row: SheetRow) -> bool:
    names = row.cells[1:]
    if (
        row.follows_blank
        or all(map(is_missing_value, names))
        or not is_header_candidate(row.cells, next_row.cells)
    ):
        return False
    is_subdivision = any(row.get_cell(column) for column in upper_row.merge_origins or ())
    is_numeric_below = all(
        is_numeric_cell(below) or is_missing_value(below)
        for name, below in zip(names, next_row.cells[1:], strict=False)
        if name
    )
    if not row.cells[0] or row.cells[0] == upper_row.cells[0]:
        return is_subdivision or (is_numeric_below and any(map(is_numeric_cell, next_row.cells[1:])))
    # A row with a label is data, as in "Founded | 2019 | 2020", unless `upper_row` is visibly incomplete.
    has_repeated_names = len(set(upper_row.values)) < upper_row.value_count
    is_styled_alike = row.is_bold and upper_row.is_bold
    return (
        not upper_row.cells[0]
        and is_numeric_below
        and (is_subdivision or has_repeated_names or is_styled_alike)
    )


def _is_units_row(row: SheetRow, upper_row: SheetRow) -> bool:
    return not row.cells[0] and all(
        len(row.cells[column]) < _MAX_UNIT_CHARACTERS
        and not is_numeric_cell(row.cells[column])
        and upper_row.get_cell(column)
        for column in row.used_columns
    )


def _is_group_header(row: SheetRow, lower_row: SheetRow) -> bool:
    """Return whether the cells of `row` span columns of `lower_row`, like years over "Q1, Q2, Q1, Q2"."""
    if lower_row.follows_blank or not is_header_candidate(row.cells, []):
        return False
    if any((row.merge_origins or {}).values()):  # A merge from the first column is a title.
        return True
    columns = row.used_columns
    if len(columns) < 2 or (columns[0] == 0 and (len(columns) == 2 or row.cells[0].endswith(":"))):
        return False
    return len(set(lower_row.values)) < lower_row.value_count or columns[-1] - columns[0] >= len(columns)


def _expand_merged_cells(row: SheetRow) -> list[str]:
    origins = row.merge_origins or {}
    return [row.cells[origins.get(column, column)] for column in range(len(row.cells))]


def _fill_groups(row: SheetRow, lower_names: list[str]) -> list[str]:
    """Return `row` with each unmerged group name repeated over the columns that follow it.

    Nothing marks the end of the last group, so it is at most as wide as the widest other group.
    """
    columns = [column for column in row.used_columns if column]
    names = [row.get_cell(column) for column in range(max(len(row.cells), len(lower_names)))]
    max_width = max((right - left for left, right in pairwise(columns)), default=1)
    for start in columns:
        for column in range(start + 1, min(start + max_width, len(lower_names))):
            if names[column] or not lower_names[column]:
                break
            names[column] = names[start]
    return names
