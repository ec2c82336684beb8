"""Puts the values of a filled form beside their labels."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from statistics import median_low

from app.providers.parsers.pdf.annotations import Field
from app.providers.parsers.pdf.grids import Grid
from app.providers.parsers.pdf.lines import Cell, Line, build_line, join_cells
from app.providers.parsers.pdf.reading_order import insert_lines
from app.providers.parsers.pdf.right_to_left import is_right_to_left

_BLANK_PATTERN = re.compile("_{3,}|[☐□]")  # What a form prints underneath a field.
_DEFAULT_FONT_SIZE = 10


def add_fields(lines: list[Line], fields: list[Field], grids: list[Grid]) -> list[Line]:
    """Return `lines` with each of `fields` in the line that labels it, or else in a line of its own."""
    if not fields:
        return lines
    font_size = median_low(line.font_size for line in lines) if lines else _DEFAULT_FONT_SIZE
    fields_by_line_index: dict[int, list[Field]] = defaultdict(list)
    cells_by_baseline: dict[int, list[Cell]] = defaultdict(list)
    for field in sorted(fields, key=lambda field: field.bounds.left):
        if (index := _find_label_index(field, lines)) is not None:
            fields_by_line_index[index].append(field)
        else:
            baseline = max(field.bounds.center_y - font_size / 3, field.bounds.top - 1.5 * font_size)
            cells_by_baseline[round(baseline)].append(_convert_to_cell(field))
    kept_lines: list[Line] = []
    moved_lines = [build_line(cells, y, font_size) for y, cells in cells_by_baseline.items()]
    for index, line in enumerate(lines):
        line_fields = fields_by_line_index.get(index)
        merged_line = _merge_fields(line, line_fields, grids) if line_fields else line
        # The options of a question may be far from it in the content stream.
        is_option = (
            line_fields
            and line_fields[0].is_checkbox
            and any(other.right < line.left and abs(other.baseline - line.baseline) < 2 for other in lines)
        )
        (moved_lines if is_option else kept_lines).append(merged_line)
    return insert_lines(kept_lines, moved_lines)


def _convert_to_cell(field: Field) -> Cell:
    return Cell(field.text, field.bounds.left, field.bounds.right)


def _find_label_index(field: Field, lines: list[Line]) -> int | None:
    """Return the index of the closest line beside `field`. A value follows its label; a checkbox may lead."""
    distances = [
        (max(field.bounds.left - line.right, line.left - field.bounds.right), index)
        for index, line in enumerate(lines)
        if field.is_on_line(line.baseline, line.font_size)
        and (line.left < field.bounds.right or field.is_checkbox or is_right_to_left(line.text))
    ]
    return min(distances)[1] if distances else None


def _merge_fields(line: Line, fields: list[Field], grids: list[Grid]) -> Line:
    """Return `line` with `fields` at their positions, joined to their labels unless a border is between."""
    borders = [border for grid in grids for border in grid.get_left_borders(line.baseline)]
    items: list[tuple[Cell, Field | None]] = [(_convert_to_cell(field), field) for field in fields]
    for cell in line.cells:
        if text := " ".join(_BLANK_PATTERN.sub("", cell.text).split()):
            items.append((replace(cell, text=text, span=None), None))
    items.sort(key=lambda item: (item[0].left + item[0].right) / 2 if item[1] else item[0].left)
    groups = [[items[0][0]]]
    for (previous, previous_field), (cell, field) in pairwise(items):
        has_border = any(previous.left + 2 < border < cell.left + line.font_size / 2 for border in borders)
        # Adjacent fields in one row are the columns of a table.
        if has_border or (field and previous_field and field.is_checkbox == previous_field.is_checkbox):
            groups.append([])
        groups[-1].append(cell)
    cells = [
        replace(group[0], text=join_cells(group), right=max(cell.right for cell in group)) for group in groups
    ]
    is_entry = items[-1][1] is not None and not line.text[:1].islower()
    return replace(
        line,
        cells=tuple(cells),
        text=join_cells(cells),
        left=cells[0].left,
        right=cells[-1].right,
        in_margin=False,
        is_entry=is_entry,
    )
