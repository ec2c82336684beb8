"""Detects the PDF tables whose cells are enclosed by a grid of ruling lines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from app.providers.parsers.pdf.grids import Box, Grid, Rules
from app.providers.parsers.pdf.lines import Line, create_table_line, join_lines
from app.providers.parsers.pdf.table import Extent, Table
from app.providers.parsers.pdf.table_bands import Band, Fragment, classify_fragment
from app.providers.parsers.pdf.table_columns import find_overlapped_columns
from app.providers.parsers.pdf.table_groups import build_table
from app.providers.parsers.pdf.table_rows import Row
from app.providers.parsers.pdf.table_values import is_number_prefix, is_period, is_value, remove_sign_spaces
from app.providers.parsers.tables import infer_header_row_count, is_header_candidate, is_numeric_cell

_MAX_CELL_LINES = 15
_MAX_HEADER_ROWS = 4
_MAX_HEADER_GAP_EM = 3

type _LinesByBox = dict[Box, list[Line]]
type _Row = list[Box]


def merge_ruled_tables(lines: list[Line], grids: list[Grid]) -> list[Line]:
    """Return one page's `lines`, with those inside each table in `grids` merged into a single `Line`."""
    for grid in grids:
        lines = _merge_table_lines(lines, grid)
    return lines


def _merge_table_lines(lines: list[Line], grid: Grid) -> list[Line]:
    """Return `lines` with those inside `grid` merged by table, or unchanged if `grid` is not a table."""
    # Full-width rows at the top or bottom are a title, a note, or text in a frame that touches the table.
    excluded_boxes = {
        row[0] for rows in (grid.rows, grid.rows[::-1]) for row in takewhile(_is_single_cell, rows)
    }
    box_lines: _LinesByBox = defaultdict(list)
    continued_boxes: list[Box] = []
    other_lines: list[Line] = []
    table_index = None
    for line in lines:
        # Locate a cell by its left edge, because its text may overflow the box.
        cell_boxes = [grid.find_box(cell.left + line.font_size / 4, line.baseline) for cell in line.cells]
        boxes = [box for box in cell_boxes if box and box not in excluded_boxes]
        if not boxes:
            other_lines.append(line)
            continue
        if line.is_table or len(boxes) < len(cell_boxes):
            return lines
        table_index = len(other_lines) if table_index is None else table_index
        continued_boxes += set(boxes) - {boxes[0]}
        for box, cell in zip(boxes, line.cells, strict=True):
            box_lines[box].append(
                replace(line, cells=(cell,), text=cell.text, left=cell.left, right=cell.right)
            )
    if table_index is None or not _is_table(grid, box_lines, continued_boxes):
        return lines
    nonempty_rows = [row for row in grid.rows if any(box in box_lines for box in row)]
    table_lines: list[Line] = []
    header_line = None
    for rows in _split_stacked_tables(nonempty_rows, box_lines):
        table = _build_ruled_table(rows, box_lines)
        if not (table_lines or table.headers) and (
            header_line := _find_header_line(other_lines, table, rows[0][0].top)
        ):
            table.headers = [cell.text for cell in header_line.cells]
        first_line = box_lines[_get_nonempty_boxes(rows[0], box_lines)[0]][0]
        table_lines.append(create_table_line(table, first_line, first_line.baseline))
    merged_lines = [*other_lines[:table_index], *table_lines, *other_lines[table_index:]]
    return [line for line in merged_lines if line is not header_line]


def _find_header_line(lines: list[Line], table: Table, top: float) -> Line | None:
    """Return the bold line directly above `top` that has a cell in each column: a header without borders."""
    columns = [range(index, index + 1) for index in range(len(table.columns))]
    for line in lines:
        if line.is_bold and 0 < line.baseline - top < _MAX_HEADER_GAP_EM * line.font_size:
            extents = [Extent(cell.left, cell.right) for cell in line.cells]
            if [find_overlapped_columns(extent, table.columns) for extent in extents] == columns:
                return line
    return None


def _is_single_cell(row: _Row) -> bool:
    return row[0] == row[-1]


def _get_nonempty_boxes(row: _Row, box_lines: _LinesByBox) -> list[Box]:
    return [box for box in dict.fromkeys(row) if box in box_lines]


def _is_bold_row(row: _Row, box_lines: _LinesByBox) -> bool:
    return all(line.is_bold for box in _get_nonempty_boxes(row, box_lines) for line in box_lines[box])


def _is_table(grid: Grid, box_lines: _LinesByBox, continued_boxes: list[Box]) -> bool:
    """Return whether `grid` is a table, rather than a chart (mostly empty) or a page frame (paragraphs)."""
    rows = [_get_nonempty_boxes(row, box_lines) for row in grid.rows]
    return (
        3 * len(box_lines) >= len({box for row in grid.rows for box in row})
        and any(len(row) > 1 for row in rows)
        and not any(_has_overlap(row, box_lines) for row in grid.rows)
        and (
            sum(len(row) > 2 for row in rows) > 1
            or all(len(lines) <= _MAX_CELL_LINES for lines in box_lines.values())
        )
        # A currency sign in a box of its own shows that the boxes are not the columns.
        and sum(is_number_prefix(lines[0].text) for lines in box_lines.values()) < 2
        and not any(_contains_multiple_rows(row, box_lines, continued_boxes) for row in rows)
    )


def _has_overlap(row: _Row, box_lines: _LinesByBox) -> bool:
    """Return whether `row` has overlapping boxes, as when incomplete ruling lines enclose an L shape."""
    return any(
        box != next_box and box.left == next_box.left and (box in box_lines or next_box in box_lines)
        for box, next_box in pairwise(row)
    )


def _contains_multiple_rows(row: list[Box], box_lines: _LinesByBox, continued_boxes: list[Box]) -> bool:
    """Return whether the lines in the boxes of `row` are separate rows rather than wrapped text.

    This is the case in tables that have only vertical ruling lines. `continued_boxes` lists a box once for
    each line that starts in another box and continues into it.
    """
    line_counts = {box: len({round(line.baseline) for line in box_lines[box]}) for box in row}
    multiline_boxes = [box for box in row if line_counts[box] > 1]
    if not multiline_boxes:
        return False
    # Most PDF writers emit a whole cell before the next, so row-major order indicates separate rows.
    is_row_major = any(continued_boxes.count(box) > 1 for box in multiline_boxes)
    has_equal_counts = len(row) > 1 and len(set(line_counts.values())) == 1
    numeric_boxes = [
        box for box in multiline_boxes if all(is_numeric_cell(line.text) for line in box_lines[box])
    ]
    if numeric_boxes and (is_row_major or has_equal_counts or line_counts[numeric_boxes[0]] > 2):
        return True
    lines = [line for box in multiline_boxes for line in box_lines[box]]
    if not 1 < len(multiline_boxes) == len(row) or all(line.is_bold for line in lines):
        return False
    if is_row_major and not _is_wrapped_text(row[0], box_lines[row[0]]):
        return True
    return (is_row_major or min(line_counts.values()) > 2) and all(line.text[0].isupper() for line in lines)


def _is_wrapped_text(box: Box, lines: list[Line]) -> bool:
    """Return whether each of `lines` ends because the next word would not fit in `box`."""
    return all(
        previous_line.right - previous_line.left + (len(line.text.split()[0]) + 4) * line.font_size / 2
        > box.right - box.left
        for previous_line, line in pairwise(lines)
    )


def _split_stacked_tables(rows: list[_Row], box_lines: _LinesByBox) -> Iterator[list[_Row]]:
    """Yield the rows of each table in a grid that adjacent tables share.

    A lower table starts with a bold header row whose columns differ from those of the row above.
    """
    start = 0
    for index, (previous_row, row, next_row) in enumerate(zip(rows, rows[1:], rows[2:], strict=False), 1):
        header_boxes = _get_nonempty_boxes(row, box_lines)
        if (
            len(header_boxes) > 1
            and _is_bold_row(row, box_lines)
            and not (_is_bold_row(previous_row, box_lines) or _is_bold_row(next_row, box_lines))
            and not any(is_numeric_cell(line.text) for box in header_boxes for line in box_lines[box])
            and {box.right for box in row}
            == {box.right for box in next_row}
            != {box.right for box in previous_row}
        ):
            yield rows[start:index]
            start = index
    yield rows[start:]


def _build_ruled_table(rows: list[_Row], box_lines: _LinesByBox) -> Table:
    x_borders = sorted({box.left for row in rows for box in row if box in box_lines})
    # The margins keep a column from overlapping its neighbors when it is compared with another page's.
    columns = [Extent(left + 1, right - 1) for left, right in pairwise([*x_borders, rows[0][-1].right])]
    cells = [[next(box for box in row if box.right > left) for left in x_borders] for row in rows]
    texts = {
        box: join_lines([line.text for line in box_lines[box]])
        for row in rows
        for box in _get_nonempty_boxes(row, box_lines)
    }
    text_rows = [[texts.get(box, "") for box in row] for row in cells]
    bold_row_count = _count_bold_header_rows(cells, text_rows, box_lines)
    header_row_count = bold_row_count
    if bold_row_count or _can_have_header(rows, box_lines):
        header_row_count = max(bold_row_count, _count_plain_header_rows(cells, text_rows))
    column_names = [
        tuple(row[index] for row in text_rows[:header_row_count]) for index in range(len(columns))
    ]
    headers = [" ".join(filter(None, dict.fromkeys(names))) for names in column_names]
    body = [_create_row(row, texts, column_names, box_lines) for row in cells[header_row_count:]]
    table = build_table(body, columns, headers if header_row_count else [], Rules())
    table.is_header_certain = bold_row_count > 0 or header_row_count > 1
    return table


def _create_row(
    row: _Row, texts: dict[Box, str], column_names: Sequence[tuple[str, ...]], box_lines: _LinesByBox
) -> Row:
    """Return the cells of `row`.

    A merged cell's text is repeated in each row and each distinctly named column that it spans. The first
    cell of a row is not repeated across columns.
    """
    fragments = []
    for column, box in enumerate(row):
        is_repeated = column > 0 and box == row[column - 1]
        if box in texts and not (
            is_repeated and (box == row[0] or column_names[column] == column_names[column - 1])
        ):
            line = box_lines[box][0]
            fragment = Fragment(
                texts[box], Extent(line.left, line.right), box.top, line.font_size, line.is_bold
            )
            fragment.columns = range(column, column + 1)
            fragments.append(classify_fragment(fragment))
    # All rows get the same baseline: the height of a box says nothing about the group of its row.
    band = Band(fragments, 0, fragments[0].font_size, in_margin=False, is_code=False)
    # A label with empty boxes beside it may be a row without values.
    is_marked = fragments[0].is_bold or fragments[0].text.endswith(":")
    return Row([band], can_be_heading=_is_single_cell(row) or is_marked)


def _can_have_header(rows: list[_Row], box_lines: _LinesByBox) -> bool:
    """Return whether the first of `rows` can be a header.

    It cannot in a form, where bold labels are beside their values, or if it is a bold row of amounts.
    """
    if _is_bold_row(rows[0], box_lines):
        return all(_is_bold_row(row, box_lines) for row in rows)
    bold_flags = [
        [box_lines[box][0].cells[0].starts_bold for box in _get_nonempty_boxes(row, box_lines)]
        for row in rows[:2]
    ]
    return not (bold_flags[0] == bold_flags[-1] and any(bold_flags[0]))


def _count_bold_header_rows(rows: list[_Row], texts: list[list[str]], box_lines: _LinesByBox) -> int:
    if not _is_bold_row(rows[0], box_lines) or all(_is_bold_row(row, box_lines) for row in rows):
        return 0
    # The header spans the rows of its tallest cell, plus following bold rows that subdivide its columns.
    row_count = sum(not set(row).isdisjoint(rows[0]) for row in rows)
    while (
        row_count < len(rows)
        and _is_bold_row(rows[row_count], box_lines)
        and len(set(rows[row_count])) > len(set(rows[row_count - 1]))
    ):
        row_count += 1
    if row_count == len(rows):
        return 0
    last_row = texts[row_count - 1]
    is_header = is_header_candidate(last_row, texts[row_count]) or not (
        any(map(is_value, last_row)) or any(map(is_period, texts[row_count][1:]))
    )
    return row_count if is_header else 0


def _count_plain_header_rows(rows: list[_Row], texts: list[list[str]]) -> int:
    """Return the number of header rows, whether or not they are bold, or 0 unless a column is numeric."""
    row_count = 1
    while row_count < min(len(rows) - 1, _MAX_HEADER_ROWS) and (
        _subdivides_header(rows[row_count - 1], rows[row_count], texts[row_count])
    ):
        row_count += 1
    # Require evidence: a wrong header is misleading, and the table may continue from the previous page.
    has_numeric_column = any(
        any(column) and all(_is_quantity(cell) for cell in column if cell)
        for column in zip(*texts[row_count:], strict=True)
    )
    if not has_numeric_column:
        return 0
    if row_count > 1:
        return 0 if any(is_value(cell) for cell in texts[0]) else row_count
    has_period_headers = any(map(is_period, texts[0][1:])) and not any(
        is_value(upper) or is_period(lower) for upper, lower in zip(texts[0][1:], texts[1][1:], strict=True)
    )
    return int(has_period_headers and len(texts[0]) > 2) or infer_header_row_count(texts)


def _is_quantity(text: str) -> bool:
    return is_numeric_cell(text) or is_value(remove_sign_spaces(text))


def _subdivides_header(upper: _Row, row: _Row, texts: list[str]) -> bool:
    """Return whether `row`, whose cells have `texts`, names the columns that a cell of `upper` spans."""
    has_subcolumns = any(
        upper[index] == upper[index + 1] != upper[0] and row[index] != row[index + 1]
        for index in range(len(row) - 1)
    )
    return has_subcolumns and not any(map(is_value, texts))
