"""Converts a Word table to a grid of cells."""

from collections.abc import Callable

from docx.oxml.ns import qn

from app.providers.parsers.cell_grid import EMPTY_CELL, Cell, GridRow, format_cell_grid
from app.providers.parsers.docx.properties import (
    get_property,
    is_enabled,
    iter_outermost_elements,
    read_properties,
)
from app.providers.parsers.limits import MAX_CELLS, check_limit
from app.providers.parsers.ooxml.package import Element
from app.providers.parsers.text_format import collapse_whitespace

_MAX_COLUMN_SPAN = 63  # Word's limit on the number of columns.


def get_table_rows(table: Element) -> dict[Element, list[Element]]:
    """Return the cells of each row of `table`, without the rows that a tracked change deletes."""
    return {
        row: list(iter_outermost_elements(row, qn("w:tc")))
        for row in iter_outermost_elements(table, qn("w:tr"))
        if get_property(row, "w:trPr/w:del") is None
    }


def format_table_rows(
    rows: dict[Element, list[Element]], get_cell_text: Callable[[Element], str]
) -> list[str]:
    grid: list[GridRow] = []
    header_row_count = cell_count = 0
    for row_element, cell_elements in rows.items():
        row_properties = read_properties(row_element.find(qn("w:trPr")))
        if header_row_count == len(grid) and is_enabled(row_properties.get("tblHeader")):
            header_row_count += 1
        row = [EMPTY_CELL] * min(int(row_properties.get("gridBefore") or 0), _MAX_COLUMN_SPAN)
        for element in cell_elements:
            properties = read_properties(element.find(qn("w:tcPr")))
            if properties.get("vMerge", "restart") != "restart" and grid and len(row) < len(grid[-1]):
                cell = grid[-1][len(row)]
            elif properties.get("hMerge", "restart") != "restart" and row:
                cell = row[-1]
            else:
                text = collapse_whitespace(get_cell_text(element))
                cell = Cell(text) if row else Cell(text, _is_bold(element), _get_indent(element))
            row += [cell] * min(int(properties.get("gridSpan") or 1), _MAX_COLUMN_SPAN)
        grid.append(row)
        cell_count += len(row)
        check_limit(cell_count, MAX_CELLS, "cells")
    # Some documents mark every row as a header row.
    return format_cell_grid(grid, header_row_count if 0 < header_row_count < len(grid) else None)


def _is_bold(cell: Element) -> bool:
    return is_enabled(get_property(cell, "w:p/w:r/w:rPr/w:b"))


def _get_indent(cell: Element) -> float:
    """Return the left indent of the first paragraph of `cell`, in the unit of the file."""
    indent = read_properties(cell.find(f"{qn('w:p')}/{qn('w:pPr')}")).get("ind", "").removesuffix("pt")
    return float(indent) if indent.replace(".", "", 1).isdecimal() else 0
