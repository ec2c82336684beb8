"""Detects the grids formed by a PDF page's ruling lines. They delimit table cells even when text wraps."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from app.providers.parsers.pdf.graphics import DrawnPath
from app.providers.parsers.pdf.table import Extent

_TOLERANCE_POINTS = 4.0  # The maximum line thickness, minimum cell size, and distance at which lines meet.
_TOUCH_POINTS = 1.0  # Segments with a wider gap underline different columns.
_MAX_RULING_LINES = 300  # Per direction. A page with more is treated as a drawing.


class RulingLine(NamedTuple):
    """A line at `position` on one axis that extends from `start` to `end` on the other."""

    position: float
    start: float
    end: float

    def contains_position(self, position: float, tolerance: float = 0) -> bool:
        return self.start - tolerance <= position <= self.end + tolerance


class Box(NamedTuple):
    """The bounding box of a grid cell, in page coordinates."""

    left: float
    bottom: float
    right: float
    top: float


@dataclass(frozen=True, slots=True)
class Grid:
    """A table grid with borders at the ascending coordinates `xs` and `ys`.

    `rows` are ordered top to bottom and have one box per column. A merged cell's box is repeated at every
    position that it spans.
    """

    xs: list[float]
    ys: list[float]
    rows: list[list[Box]]

    def find_box(self, x: float, y: float) -> Box | None:
        if self.xs[0] < x < self.xs[-1] and self.ys[0] < y < self.ys[-1]:
            return self.rows[-bisect_left(self.ys, y)][bisect_left(self.xs, x) - 1]
        return None

    def get_left_borders(self, y: float) -> list[float]:
        """Return the left edges of the cells at height `y`, in ascending order."""
        if self.ys[0] < y < self.ys[-1]:
            return sorted({box.left for box in self.rows[-bisect_left(self.ys, y)]})
        return []


class Rules:
    """The horizontal and vertical ruling lines of a page, whether or not they form a grid."""

    def __init__(self, horizontal: Sequence[RulingLine] = (), vertical: Sequence[RulingLine] = ()) -> None:
        self.horizontal = _merge_segments(horizontal, _TOUCH_POINTS)
        self.vertical = _merge_segments(vertical, _TOUCH_POINTS)
        self._ys = [line.position for line in self.horizontal]

    def find_horizontal(self, bottom: float, top: float) -> list[Extent]:
        """Return the extents of the horizontal lines between the heights `bottom` and `top`."""
        lines = self.horizontal[bisect_left(self._ys, bottom) : bisect_left(self._ys, top)]
        return [Extent(line.start, line.end) for line in lines]

    def has_horizontal(self, bottom: float, top: float, extent: Extent) -> bool:
        """Return whether a line between the heights `bottom` and `top` covers nearly all of `extent`."""
        return any(
            line.compute_overlap(extent) > 0.9 * extent.width for line in self.find_horizontal(bottom, top)
        )

    def find_enclosing_borders(self, extent: Extent, y: float) -> Extent | None:
        """Return the interval between the vertical lines on both sides of `extent`, at height `y`."""
        xs = [line.position for line in self.vertical if line.contains_position(y)]
        index = bisect_left(xs, extent.center)
        return Extent(xs[index - 1], xs[index]) if 0 < index < len(xs) else None


def find_rules(paths: list[DrawnPath]) -> Rules:
    return Rules(*_find_ruling_lines(paths))


def find_grids(rules: Rules) -> list[Grid]:
    horizontal, vertical = (
        _merge_segments(lines, _TOLERANCE_POINTS) for lines in (rules.horizontal, rules.vertical)
    )
    if len(horizontal) > _MAX_RULING_LINES or len(vertical) > _MAX_RULING_LINES:
        return []
    return [grid for lines in _find_connected_groups(horizontal, vertical) if (grid := _build_grid(*lines))]


def _find_ruling_lines(paths: list[DrawnPath]) -> tuple[list[RulingLine], list[RulingLine]]:
    """Return the horizontal and vertical ruling lines, drawn as lines, thin bars or cell outlines."""
    horizontal: list[RulingLine] = []
    vertical: list[RulingLine] = []
    for path in paths:
        left, bottom, right, top = path.bounds
        if top - bottom <= _TOLERANCE_POINTS < right - left:
            horizontal.append(RulingLine((bottom + top) / 2, left, right))
        elif right - left <= _TOLERANCE_POINTS < top - bottom:
            vertical.append(RulingLine((left + right) / 2, bottom, top))
        elif path.is_outline:
            horizontal += [RulingLine(bottom, left, right), RulingLine(top, left, right)]
            vertical += [RulingLine(left, bottom, top), RulingLine(right, bottom, top)]
    return horizontal, vertical


def _merge_segments(segments: Sequence[RulingLine], tolerance: float) -> list[RulingLine]:
    """Merge collinear `segments`: ruling lines are often drawn one cell at a time, or as double lines."""
    positions = _deduplicate_positions({segment.position for segment in segments}, tolerance)
    aligned_segments = (
        (positions[bisect_left(positions, position - tolerance)], start, end)
        for position, start, end in segments
    )
    lines: list[list[float]] = []
    for position, start, end in sorted(aligned_segments):
        if lines and lines[-1][0] == position and start <= lines[-1][2] + tolerance:
            lines[-1][2] = max(lines[-1][2], end)
        else:
            lines.append([position, start, end])
    return [RulingLine(*line) for line in lines]


def _deduplicate_positions(positions: Iterable[float], tolerance: float) -> list[float]:
    distinct_positions: list[float] = []
    for position in sorted(positions):
        if not distinct_positions or position - distinct_positions[-1] > tolerance:
            distinct_positions.append(position)
    return distinct_positions


def _find_connected_groups(
    horizontal: list[RulingLine], vertical: list[RulingLine]
) -> Iterator[tuple[set[RulingLine], set[RulingLine]]]:
    """Return the horizontal and vertical lines of each connected group."""
    groups: list[tuple[set[RulingLine], set[RulingLine]]] = []
    for vertical_line in vertical:
        crossing_lines = {
            line
            for line in horizontal
            if line.contains_position(vertical_line.position, _TOLERANCE_POINTS)
            and vertical_line.contains_position(line.position, _TOLERANCE_POINTS)
        }
        connected_groups = [group for group in groups if not crossing_lines.isdisjoint(group[0])]
        groups = [group for group in groups if crossing_lines.isdisjoint(group[0])]
        groups.append(
            (
                crossing_lines.union(*(group[0] for group in connected_groups)),
                {vertical_line}.union(*(group[1] for group in connected_groups)),
            )
        )
    return (group for group in groups if len(group[0]) > 1)


def _build_grid(horizontal: set[RulingLine], vertical: set[RulingLine]) -> Grid | None:
    # A table may lack its side borders, or its top and bottom borders at a page break.
    xs, ys = _find_borders(vertical, horizontal), _find_borders(horizontal, vertical)
    if len(xs) < 3 or len(ys) < 3:
        return None
    columns = [_find_drawn_borders(ys, horizontal, (left + right) / 2) for left, right in pairwise(xs)]
    rows = []
    for bottom, top in pairwise(ys):
        y = (bottom + top) / 2
        x_borders = _find_drawn_borders(xs, vertical, y)
        row = []
        for (left, right), y_borders in zip(pairwise(xs), columns, strict=True):
            x_index, y_index = bisect_left(x_borders, (left + right) / 2), bisect_left(y_borders, y)
            row.append(
                Box(x_borders[x_index - 1], y_borders[y_index - 1], x_borders[x_index], y_borders[y_index])
            )
        rows.append(row)
    return Grid(xs, ys, rows[::-1])


def _find_borders(lines: set[RulingLine], crossing_lines: set[RulingLine]) -> list[float]:
    """Return the positions of `lines`, plus an outer border wherever `crossing_lines` extend past them."""
    positions = sorted({line.position for line in lines})
    start, end = min(line.start for line in crossing_lines), max(line.end for line in crossing_lines)
    return (
        [start] * (positions[0] - start > _TOLERANCE_POINTS)
        + positions
        + [end] * (end - positions[-1] > _TOLERANCE_POINTS)
    )


def _find_drawn_borders(borders: list[float], lines: set[RulingLine], position: float) -> list[float]:
    """Return the borders that `lines` draw at `position`, plus the two outer `borders`."""
    return sorted(
        {borders[0], borders[-1], *(line.position for line in lines if line.contains_position(position))}
    )
