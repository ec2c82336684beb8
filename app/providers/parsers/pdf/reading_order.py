"""Sorts the lines of a PDF page in reading order."""

from collections import defaultdict
from dataclasses import replace
from itertools import groupby

from app.providers.parsers.pdf.characters import HYPHENATION_MARKER
from app.providers.parsers.pdf.lines import Line
from app.providers.parsers.pdf.right_to_left import RIGHT_TO_LEFT_PATTERN


def sort_in_reading_order(lines: list[Line]) -> list[Line]:
    return _order_columns(_deinterleave_columns(lines))


def insert_lines(lines: list[Line], extra_lines: list[Line]) -> list[Line]:
    """Return `lines` with each of `extra_lines` after the line that precedes it on the page.

    That is the closest line above it in the same column, or to its left on the same baseline.
    """
    merged_lines = lines.copy()
    for extra in sorted(extra_lines, key=lambda line: (-line.baseline, line.left)):
        distances = [
            (line.baseline - extra.baseline + max(extra.left - line.right, 0) / 10, -index)
            for index, line in enumerate(merged_lines)
            if line.baseline > extra.baseline - extra.font_size / 2 and line.left < extra.right
        ]
        merged_lines.insert(1 - min(distances)[1] if distances else 0, extra)
    return merged_lines


def join_fragments(lines: list[Line]) -> list[Line]:
    """Join the parts of a line that are apart in the content stream, as in a PDF flattened for printing."""
    indexes_by_baseline = defaultdict(list)
    for index, line in enumerate(lines):
        if len(line.cells) == 1 and line.left and not RIGHT_TO_LEFT_PATTERN.search(line.text):
            indexes_by_baseline[round(line.baseline, 1), line.font_size].append(index)
    joined_lines = dict(enumerate(lines))
    for indexes in indexes_by_baseline.values():
        first_index, *other_indexes = sorted(indexes, key=lambda index: lines[index].left)
        for index in other_indexes:
            first, fragment = joined_lines[first_index], lines[index]
            gap = (fragment.left - first.right) / first.font_size
            # A glyph that lies across the cut is drawn in both fragments.
            has_shared_glyph = -1.2 < gap <= -0.2 and first.text[-1] == fragment.text[0]
            if (has_shared_glyph or -0.2 < gap < 0.4) and not first.text.endswith(HYPHENATION_MARKER):
                text = first.text + " " * (gap > 0.1) + fragment.text[has_shared_glyph:]
                cell = replace(first.cells[0], text=text, right=fragment.right, span=None)
                joined_lines[first_index] = replace(first, cells=(cell,), text=text, right=fragment.right)
                del joined_lines[index]
            else:
                first_index = index
    return list(joined_lines.values())


def _deinterleave_columns(lines: list[Line]) -> list[Line]:
    """Separate columns of prose whose lines alternate in the content stream."""
    ordered_lines: list[Line] = []
    for is_split, group in groupby(lines, key=lambda line: len(line.cells) > 1):
        group_lines = list(group)
        column_count = max(len(line.cells) for line in group_lines)
        if not is_split or not _is_prose_in_columns(group_lines, column_count):
            ordered_lines += group_lines
            continue
        left_edges = [
            cell.left for cell in next(line for line in group_lines if len(line.cells) == column_count).cells
        ]
        columns: list[list[Line]] = [[] for _ in left_edges]
        for line in group_lines:
            for cell in line.cells:
                column_index = min(
                    range(column_count), key=lambda column: abs(left_edges[column] - cell.left)
                )
                cell_line = replace(line, cells=(cell,), text=cell.text, left=cell.left, right=cell.right)
                columns[column_index].append(cell_line)
        ordered_lines += (line for column in columns for line in column)
    return ordered_lines


def _is_prose_in_columns(lines: list[Line], column_count: int) -> bool:
    """Return whether `lines` are columns of prose rather than table rows.

    Unlike table cells, the lines of every prose column are long and often continue a sentence.
    """
    if len(lines) < 3 or column_count > 3:
        return False
    full_lines = [line for line in lines if len(line.cells) == column_count]
    for column in zip(*(line.cells for line in full_lines), strict=True):
        is_long = sum(cell.right - cell.left > 11 * full_lines[0].font_size for cell in column) * 2 > len(
            column
        )
        continuation_score = sum(cell.text[0].islower() and cell.text.count(" ") > 2 for cell in column) * 3
        if not is_long or continuation_score < len(column):
            return False
    return len(full_lines) > 2


def _order_columns(lines: list[Line]) -> list[Line]:
    """Reorder `lines` where a column precedes its left neighbor in the content stream."""
    flows: list[list[Line]] = []
    for line in lines:
        previous_line = flows[-1][-1] if flows else None
        if (
            previous_line is None
            or line.baseline > previous_line.baseline
            or line.left > previous_line.right + 5 * previous_line.font_size
        ):
            flows.append([])
        flows[-1].append(line)
    for index in range(1, len(flows)):
        previous_flow, current_flow = flows[index - 1], flows[index]
        right_edge = max(line.right for line in current_flow[: len(previous_flow)])
        right_line_count = 0
        while (
            right_line_count < len(previous_flow) and previous_flow[-1 - right_line_count].left > right_edge
        ):
            right_line_count += 1
        if (
            right_line_count > 2
            and len(current_flow) > 2
            and not RIGHT_TO_LEFT_PATTERN.search(current_flow[0].text)
        ):
            flows[index - 1], flows[index] = (
                previous_flow[:-right_line_count] + current_flow,
                previous_flow[-right_line_count:],
            )
    return [line for flow in flows for line in flow]
