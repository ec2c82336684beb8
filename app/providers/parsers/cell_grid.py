"""Formats a table whose markup defines its cells and their spans, as in HTML, DOCX and PPTX."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from app.providers.parsers.row_groups import LabeledRow, apply_row_groups
from app.providers.parsers.tables import format_table, infer_header_row_count, is_numeric_cell

_PREFIX_PATTERN = re.compile(r"\(?(?:[A-Z]{0,2}\$|[€£¥₹₩₽₪₺])\(?|\(")
_SUFFIX_PATTERN = re.compile(r"\)? ?[%‰€]\)?|\)")
_DASH_PATTERN = re.compile(r"[-–—−]+")
_PADDED_AFFIX_PATTERN = re.compile(r"(?<=[$€£¥₹(]) (?=[\d(.])|(?<=[\d)]) (?=[%)])")
_FOOTNOTE_MARKER_PATTERN = re.compile(r"\^\S+$")
_PERIOD_PATTERN = re.compile(r"(?:19|20)\d\d(?:[-/–]\d{1,4}){0,2}|\d\d?[-/.]\d\d?[-/.](?:19|20)?\d\d")
_YEAR_PATTERN = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_SCALE_HEADER_PATTERN = re.compile(r"\W*000s?\W*")  # "£000", "$'000"
_MAX_HEADER_ROWS = 6


@dataclass(frozen=True, slots=True, eq=False)
class Cell:
    """A table cell. A merged cell is the same object at each of its grid positions."""

    text: str
    is_emphasized: bool = False
    indent: float = 0


type GridRow = list[Cell]
type HeaderPath = tuple[str, ...]  # The texts of the stacked headers of one column, from the top down.
EMPTY_CELL = Cell("")


def format_cell_grid(grid: list[GridRow], header_row_count: int | None = None) -> list[str]:
    """Return the title rows of `grid` as separate blocks, followed by the formatted table.

    `header_row_count` is the number of leading rows that the document marks as headers, or None to infer it.
    """
    titles = []
    start = 0
    while start < len(grid) - 1 and (not _get_cells(grid[start]) or _is_title(grid[start], grid[start + 1])):
        titles += [cell.text for cell in _get_cells(grid[start])]
        start += 1
    rows = grid[start:]
    if header_row_count:
        header_row_count = (
            sum(bool(_get_cells(row)) for row in rows[: max(header_row_count - start, 0)]) or None
        )
    sections = [
        _format_section(section, None if index else header_row_count)
        for index, section in enumerate(_split_at_repeated_headers(rows))
    ]
    return [block for block in (*titles, "\n".join(filter(None, sections))) if block]


def _get_cells(row: GridRow) -> list[Cell]:
    """Return the distinct non-empty cells of `row`."""
    return [cell for cell in dict.fromkeys(row) if cell.text]


def _is_title(row: GridRow, next_row: GridRow) -> bool:
    return _get_cells(row) == row[:1] != next_row[:1] and not (
        row[0].text.endswith(":") and _has_figures(next_row)
    )


def _is_figure(text: str) -> bool:
    """Return whether `text` is a number other than a year, a date or a scale, which can all be headers."""
    text = _FOOTNOTE_MARKER_PATTERN.sub("", text).strip()
    return is_numeric_cell(text) and not (
        _PERIOD_PATTERN.fullmatch(text) or _SCALE_HEADER_PATTERN.fullmatch(text)
    )


def _has_figures(row: GridRow) -> bool:
    return any(_is_figure(cell.text) for cell in _get_cells(row))


def _has_no_label(row: GridRow) -> bool:
    """Return whether the first cell of `row` is empty or a remark such as "(in millions)"."""
    return not row or not row[0].text or (row[0].text[0] == "(" and row[0].text[-1] == ")")


def _split_at_repeated_headers(rows: list[GridRow]) -> Iterator[list[GridRow]]:
    """Yield the sections of a table that starts again with the headers of another period."""
    start = 0
    header_start = None
    follows_figures = False
    for index, row in enumerate(rows):
        if _has_figures(row):
            follows_figures, header_start = True, None
        elif follows_figures and _has_no_label(row) and (cells := _get_cells(row)):
            header_start = header_start or index
            if (
                all(_YEAR_PATTERN.search(cell.text) for cell in cells if cell is not row[0])
                and cells != row[:1]
            ):
                yield rows[start:header_start]
                start, follows_figures, header_start = header_start, False, None
        elif not _has_no_label(row):
            header_start = None
    yield rows[start:]


def _count_header_rows(rows: list[GridRow], marked_row_count: int | None) -> int:
    """Return the number of header rows at the start of `rows`, none of which is empty."""
    if marked_row_count == 0 or len(rows) < 2:
        return 0
    is_numeric_table = any(map(_has_figures, rows))
    count = marked_row_count or int(not _has_figures(rows[0]) and is_numeric_table and _has_no_label(rows[0]))
    count = count or infer_header_row_count(
        [[_FOOTNOTE_MARKER_PATTERN.sub("", cell.text) for cell in row] for row in rows]
    )
    while 0 < count < min(len(rows) - 1, _MAX_HEADER_ROWS):
        upper_row, row = rows[count - 1], rows[count]
        is_subdivision = _is_subdivision(upper_row, row)
        if row[0] is upper_row[0] and row[0].text:
            is_header = is_subdivision or not _has_figures(row)
        elif _has_no_label(row):
            is_header = not _has_figures(row) and (is_subdivision or is_numeric_table)
        else:
            is_header = (
                is_numeric_table
                and not _has_figures(row)
                and len(_get_cells(row)) > 1
                and _has_no_label(upper_row)
                and (is_subdivision or any(_YEAR_PATTERN.search(cell.text) for cell in row[1:]))
            ) or (is_subdivision and not _has_figures(row) and _has_figures(rows[count + 1]))
        if not is_header:
            break
        count += 1
    return count if count < len(rows) else 0


def _is_subdivision(upper_row: GridRow, row: GridRow) -> bool:
    """Return whether a merged cell of `upper_row` is above several non-empty cells of `row`."""
    pairs = {(upper, cell) for upper, cell in zip(upper_row, row, strict=False) if upper.text and cell.text}
    return len(pairs) > len({upper for upper, _ in pairs})


def _format_section(rows: list[GridRow], marked_row_count: int | None) -> str:
    row_indexes = [index for index, row in enumerate(rows) if _get_cells(row)]
    if not row_indexes:
        return ""
    header_row_count = _count_header_rows([rows[index] for index in row_indexes], marked_row_count)
    header_rows = [rows[index] for index in row_indexes[:header_row_count]]
    paths = [
        tuple(
            dict.fromkeys(row[column].text for row in header_rows if column < len(row) and row[column].text)
        )
        for column in range(max(map(len, rows)))
    ]
    body = rows[row_indexes[header_row_count] :]
    values = apply_row_groups([_build_labeled_row(_join_affixes(row, paths), paths) for row in body])
    used_columns = {column for row in values for column, value in enumerate(row) if value}
    # Spacer columns repeat a header. Keep an unused header only if it would otherwise be lost.
    used_texts = {text for column in used_columns for text in paths[column]}
    headers = []
    for column, path in enumerate(paths):
        headers.append(" ".join(path) if column in used_columns or not used_texts.issuperset(path) else "")
        used_texts.update(path)
    return format_table([headers, *values], 1)


def _join_affixes(row: GridRow, paths: list[HeaderPath]) -> GridRow:
    """Return `row` with each lone currency sign, percent sign or parenthesis merged into its number."""
    path_by_cell = {cell: set(path) for cell, path in zip(row, paths, strict=False) if cell.text}
    groups = [[cell] for cell in list(path_by_cell)[:1]]
    for left, right in pairwise(path_by_cell):
        # A sign under its own header, such as "Currency", is a value.
        shares_header = path_by_cell[left] <= path_by_cell[right] or path_by_cell[right] <= path_by_cell[left]
        is_prefixed = len(groups[-1]) == 1 and _PREFIX_PATTERN.fullmatch(left.text) and _is_amount(right.text)
        # "€" follows a number only if no earlier sign in the row precedes one.
        is_suffixed = (
            _SUFFIX_PATTERN.fullmatch(right.text)
            and any(_is_amount(cell.text) for cell in groups[-1])
            and not (right.text == "€" and (groups[-1][0].text == "€" or left is row[0]))
        )
        if shares_header and (is_prefixed or is_suffixed):
            groups[-1].append(right)
        else:
            groups.append([right])
    merged_cells: dict[Cell, Cell] = {}
    for group in groups:
        if len(group) > 1:
            merged_cells |= dict.fromkeys(group, replace(group[0], text="".join(cell.text for cell in group)))
    return [merged_cells.get(cell, cell) for cell in row]


def _is_amount(text: str) -> bool:
    return bool(_DASH_PATTERN.fullmatch(text)) or is_numeric_cell(_FOOTNOTE_MARKER_PATTERN.sub("", text))


def _build_labeled_row(row: GridRow, paths: list[HeaderPath]) -> LabeledRow:
    """Return the values of `row` by column. A merged cell appears once under each distinct header."""
    columns_by_cell: dict[Cell, dict[HeaderPath, int]] = {}
    for column, cell in enumerate(row):
        if cell.text:
            columns_by_cell.setdefault(cell, {}).setdefault(paths[column], column)
    values = [""] * len(row)
    for cell, column_by_path in columns_by_cell.items():
        text = (
            _PADDED_AFFIX_PATTERN.sub("", cell.text)
            if " " in cell.text and _is_amount(cell.text)
            else cell.text
        )
        if cell is row[0]:
            values[0] = text
            continue
        for path, column in column_by_path.items():
            if not any(set(path) < set(other_path) for other_path in column_by_path):
                values[column] = text
    label = row[0] if row else EMPTY_CELL
    is_full_width = (len(row) == len(paths) > 1 and row[-1] is label) or (len(row) == 1 < len(paths))
    return LabeledRow(values, label.indent, label.is_emphasized or is_full_width)
