"""Converts an HTML table to a grid of text, expanding merged cells."""

import re
from collections.abc import Callable

from app.providers.parsers.cell_grid import EMPTY_CELL, Cell, GridRow, format_cell_grid
from app.providers.parsers.html.nodes import Node, get_attribute, get_child_elements
from app.providers.parsers.limits import MAX_CELLS, check_limit
from app.providers.parsers.text_format import collapse_whitespace

_MAX_COLUMN_SPAN = 100
_INDENT_PATTERN = re.compile(
    r"(?:(?:padding|margin)-left\s*:|text-indent\s*:|padding\s*:(?:\s*[\w.]+\s){3})\s*(-?\d*\.?\d+)([a-z]*)",
    re.I,
)
_POINTS_BY_UNIT = {"px": 0.75, "em": 12, "rem": 12, "in": 72, "cm": 28, "mm": 2.8}
_BOLD_SELECTOR = "th, b, strong, [style*=bold], [style*='weight:700'], [style*='weight: 700']"


def get_data_rows(element: Node) -> list[Node]:
    """Return the rows of the table `element`, without nested tables' rows, or [] for a layout table."""
    groups = [group for group in get_child_elements(element) if group.tag in ("thead", "tbody", "tfoot")]
    groups.sort(key=lambda group: group.tag == "tfoot")
    rows = [row for group in groups for row in get_child_elements(group) if row.tag == "tr"]
    if get_attribute(element, "role") == "presentation" or all(
        len(get_child_elements(row)) < 2 for row in rows
    ):
        return []
    if len(rows) == 2 and rows[0].css_first("td[rowspan] > img") is not None:  # An icon and an admonition.
        return []
    if any(cell.tag == "th" for row in rows[:3] for cell in get_child_elements(row)):
        return rows
    is_layout_table = len(rows) < 2 or any(
        child.css_first("table, h1, h2, pre, p + p + p") is not None for child in get_child_elements(element)
    )
    return [] if is_layout_table else rows


def format_table_blocks(rows: list[Node], get_cell_text: Callable[[Node], str]) -> list[str]:
    """Return the title rows of a table as separate blocks, followed by the formatted table."""
    grid: list[GridRow] = []
    header_row_count = cell_count = 0
    has_row_labels = False
    row_spans: dict[int, tuple[int, Cell]] = {}  # column: (last row index of the span, cell)
    for row in rows:
        elements = [
            element
            for element in get_child_elements(row)
            if element.tag in ("td", "th") and not _is_hidden(element)
        ]
        cells = {
            element: _build_cell(element, collapse_whitespace(get_cell_text(element)), is_label=not index)
            for index, element in enumerate(elements)
        }
        # Below the column headers, a row with a single <th> is the heading of a row group.
        is_header = (row.parent or row).tag == "thead" or (
            all(element.tag == "th" or not cell.text for element, cell in cells.items())
            and (len(cells) != 1 or not grid or any(last >= len(grid) for last, _ in row_spans.values()))
        )
        if is_header and header_row_count == len(grid):
            header_row_count += 1
        has_row_labels |= bool(elements) and elements[0].tag == "th" and not is_header
        grid.append(_expand_spans(cells, len(grid), row_spans))
        cell_count += len(grid[-1])
        check_limit(cell_count, MAX_CELLS, "cells")
    is_key_value_table = has_row_labels and all(len(row) <= 2 for row in grid)
    has_headers = any(
        len({cell for cell in row if cell.text}) > 1 or (row and not row[0].text and row[-1].text)
        for row in grid[:header_row_count]
    )
    return format_cell_grid(grid, header_row_count if has_headers else 0 if is_key_value_table else None)


def _is_hidden(cell: Node) -> bool:
    """Return whether `cell` occupies no column."""
    return "hidden" in cell.attrs or "display:none" in get_attribute(cell, "style").replace(" ", "")


def _build_cell(element: Node, text: str, *, is_label: bool) -> Cell:
    if not (is_label and text):
        return Cell(text)
    raw_text = element.text().lstrip(" \n\t")
    indent = 3.0 * (len(raw_text) - len(raw_text.lstrip("\xa0\u2002\u2003 ")))
    for styled_element in element.css("[style]"):
        for length, unit in _INDENT_PATTERN.findall(get_attribute(styled_element, "style")):
            indent += float(length) * _POINTS_BY_UNIT.get(unit, 1)
    return Cell(text, element.css_first(_BOLD_SELECTOR) is not None, round(indent))


def _get_span(element: Node, name: str) -> int:
    """Return the attribute `name` as an integer of at least 1, or 1 if it is missing or invalid."""
    value = get_attribute(element, name).strip()
    return max(int(value), 1) if value.isdecimal() and len(value) < 9 else 1


def _expand_spans(cells: dict[Node, Cell], row_index: int, row_spans: dict[int, tuple[int, Cell]]) -> GridRow:
    """Return the cell of each column in row `row_index`, and record the row's new spans in `row_spans`."""
    row = {
        column: cell for column, (last_row_index, cell) in row_spans.items() if last_row_index >= row_index
    }
    column = 0
    for element, cell in cells.items():
        while column in row:
            column += 1
        last_row_index = row_index + _get_span(element, "rowspan") - 1
        for _ in range(min(_get_span(element, "colspan"), _MAX_COLUMN_SPAN)):
            row[column] = cell
            if last_row_index > row_index:
                row_spans[column] = (last_row_index, cell)
            column += 1
    return [row.get(column, EMPTY_CELL) for column in range(max(row, default=-1) + 1)]
