"""Assigns the stacked and spanning header cells of a PDF table to its columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.providers.parsers.pdf.characters import PageCharacters
from app.providers.parsers.pdf.grids import Rules
from app.providers.parsers.pdf.lines import join_lines
from app.providers.parsers.pdf.table import Extent
from app.providers.parsers.pdf.table_bands import MAX_ROW_OVERLAP_EM, Band, Fragment, is_wrapped_line
from app.providers.parsers.pdf.table_columns import (
    find_nearest_column,
    find_overlapped_columns,
    split_at_columns,
)
from app.providers.parsers.pdf.table_values import is_parenthesized, is_period

# "Year ended June 30," above the row labels is the start of a date that each column's year completes.
_INCOMPLETE_DATE_PATTERN = re.compile(r"(?:,|[^\W\d]\.? \d\d?|\b\d\d? [^\W\d]+)$")


@dataclass(slots=True)
class Header:
    """The header cells of a table, from top to bottom, each assigned to the columns that it spans."""

    fragments: list[Fragment]
    column_count: int
    notes: list[str]  # Parenthesized lines that apply to the whole table, such as its scale.

    def format_names(self) -> list[str]:
        """Return the name of each column: its header cells joined from the top down."""
        stacks = [
            [fragment.text for fragment in self.fragments if index in fragment.columns]
            for index in range(self.column_count)
        ]
        if stacks[0] and _INCOMPLETE_DATE_PATTERN.search(stacks[0][-1]):
            year_stacks = [stack for stack in stacks[1:] if stack and is_period(stack[0])]
            if year_stacks:
                start = max((i + 1 for i, text in enumerate(stacks[0][:-1]) if text.endswith(")")), default=0)
                for stack in year_stacks:
                    stack[:0] = stacks[0][start:]
                del stacks[0][start:]
        self._qualify_repeated_names(stacks)
        return [join_lines(stack) for stack in stacks]

    def _qualify_repeated_names(self, stacks: list[list[str]]) -> None:
        """Prefix equal names, such as "Change", with the spanning header that each of them follows."""
        for stack in [stack for stack in stacks if stack and stacks.count(stack) > 1]:
            indexes = [index for index, other in enumerate(stacks) if other == stack]
            prefixes = [
                [cell.text for cell in self.fragments if len(cell.columns) > 1 and cell.columns.stop == index]
                for index in indexes
            ]
            if len(indexes) > 1 and all(prefixes):
                for index, prefix in zip(indexes, prefixes, strict=True):
                    stacks[index] = prefix + stack


def build_header(
    bands: list[Band], columns: list[Extent], rules: Rules, characters: PageCharacters | None
) -> Header:
    """Return the header that `bands` form above `columns`."""
    builder = _HeaderBuilder(bands, columns, rules)
    notes = []
    for band in reversed(bands):
        band.fragments = [part for f in band.fragments for part in split_at_columns(f, columns, characters)]
        if builder.is_table_note(band):
            notes.append(band.text)
        else:
            builder.add_band(band)
    # A cell may also be below the repeated headers that it applies to.
    for band in bands:
        builder.assign_repeated_groups(
            [fragment for fragment in band.fragments if fragment.columns.start > 0]
        )
    return Header(builder.fragments, len(columns), notes[::-1])


class _HeaderBuilder:
    """Assigns header cells to columns from the bottom band up, because a cell spans the cells below it."""

    def __init__(self, bands: list[Band], columns: list[Extent], rules: Rules) -> None:
        self._bands = bands
        self._columns = list(columns)  # Widened by the header cells and rules of a single column.
        self._rules = rules
        self.fragments: list[Fragment] = []

    def is_table_note(self, band: Band) -> bool:
        """Return whether `band` is one parenthesized text that is centered over several value columns."""
        if len(band.fragments) > 1 or len(self._columns) < 3 or not is_parenthesized(band.text):
            return False
        values = self._columns[1].union(self._columns[-1])
        # Numbers are narrower than their columns, so the first column may begin further left.
        padded_values = Extent(values.left - (self._columns[2].left - self._columns[1].right), values.right)
        offset = min(abs(band.extent.center - extent.center) for extent in (values, padded_values))
        return offset < max(0.12 * values.width, 2 * band.font_size)

    def add_band(self, band: Band) -> None:
        fragments = band.fragments
        self._assign_overlapped_columns(fragments)
        cells = [
            fragment for fragment in fragments if fragment.columns.start > 0 or len(fragment.columns) > 1
        ]
        if cells and not self.assign_repeated_groups(cells):
            options = [list(self._iter_spans(cell)) for cell in cells]
            for cell, span in zip(cells, _select_disjoint_spans(options), strict=False):
                cell.columns = span
        for fragment in fragments:
            if len(fragment.columns) == 1:
                self._widen_column(fragment)
        self.fragments[:0] = fragments

    def _assign_overlapped_columns(self, fragments: list[Fragment]) -> None:
        columns = self._columns
        for fragment in fragments:
            margin = min(0.4 * fragment.font_size, fragment.extent.width / 3)
            core = Extent(fragment.extent.left + margin, fragment.extent.right - margin)
            fragment.columns = find_overlapped_columns(core, columns)
        # With one cell for each column, the order decides: headers may be centered over left-aligned values.
        if len(fragments) == len(columns) and all(
            index in fragment.columns or not fragment.columns for index, fragment in enumerate(fragments)
        ):
            for index, fragment in enumerate(fragments):
                fragment.columns = range(index, index + 1)
        for fragment in fragments:
            # Of two cells that overlap a column, the one that also has another column gives it up.
            for other in fragments:
                if other is not fragment and len(fragment.columns) > 1 and len(other.columns) == 1:
                    if other.columns.start == fragment.columns.start:
                        fragment.columns = fragment.columns[1:]
                    elif other.columns.start == fragment.columns[-1]:
                        fragment.columns = fragment.columns[:-1]
        for fragment in fragments:
            if not fragment.columns:
                index = find_nearest_column(fragment.extent, columns)
                fragment.columns = range(index, index + 1)

    def _widen_column(self, fragment: Fragment) -> None:
        index = fragment.columns.start
        for extent in (fragment.extent, self._find_underline(fragment)):
            if extent:
                widened = self._columns[index].union(extent)
                if len(find_overlapped_columns(widened, self._columns)) == 1:
                    self._columns[index] = widened

    def _find_cells_below(self, fragment: Fragment) -> list[Fragment]:
        """Return the cells of the nearest lower band that has any in the columns of `fragment`."""
        cells = [
            cell
            for cell in self.fragments
            if cell.columns.start < fragment.columns.stop and fragment.columns.start < cell.columns.stop
        ]
        return [cell for cell in cells if cells[0].baseline - cell.baseline < cell.font_size / 2]

    def _get_underlines(self, fragment: Fragment) -> list[Extent]:
        """Return the rules, at any horizontal position, between `fragment` and the header cells below it."""
        below = self._find_cells_below(fragment)
        bottom = below[0].baseline + below[0].font_size / 2 if below else -float("inf")
        return self._rules.find_horizontal(
            max(bottom, fragment.baseline - 1.3 * fragment.font_size), fragment.baseline
        )

    def _find_underline(self, fragment: Fragment) -> Extent | None:
        """Return the rule below `fragment`, unless it extends under the row labels as well."""
        for rule in self._get_underlines(fragment):
            if rule.compute_overlap(fragment.extent) > 0.9 * fragment.extent.width:
                return rule if rule.left > self._columns[0].center else None
        return None

    def assign_repeated_groups(self, cells: list[Fragment]) -> bool:
        """Assign each of `cells` one repetition of the other headers, as in "2024 2023 2024 2023".

        Return whether the other headers repeat once for each cell.
        """
        if not 2 <= len(cells) == len({cell.text for cell in cells}) <= len(self._columns) // 2:
            return False
        names = self._get_names(cells)
        for size in range((len(names) - 1) // len(cells), 1, -1):
            for start in range(max(cells[0].columns.stop - size, 1), cells[0].columns.start + 1):
                groups = [range(start + i * size, start + (i + 1) * size) for i in range(len(cells))]
                patterns = {re.sub(r"\d", "0", "|".join(names[g.start : g.stop])) for g in groups}
                is_repeated = len({tuple(names[group.start : group.stop]) for group in groups}) == 1
                is_complete = start == 1 and groups[-1].stop == len(names)
                if (
                    all(names[start : groups[-1].stop])
                    and (is_repeated or (is_complete and len(patterns) == 1))
                    and all(cell.columns.start in group for cell, group in zip(cells, groups, strict=True))
                ):
                    for cell, group in zip(cells, groups, strict=True):
                        cell.columns = group
                    return True
        return False

    def _iter_spans(self, cell: Fragment) -> Iterator[tuple[range, float]]:
        """Yield each span of columns that `cell` may have, with a score that is higher if more likely."""
        yield cell.columns, 0
        others = [
            other
            for band in self._bands
            if abs(band.baseline - cell.baseline) < MAX_ROW_OVERLAP_EM * cell.font_size
            for other in band.fragments
            if other is not cell
        ]
        below = self._find_cells_below(cell)
        for box in (
            self._rules.find_enclosing_borders(cell.extent, cell.baseline),
            self._find_underline(cell),
        ):
            if box and not any(box.left < other.extent.center < box.right for other in others):
                indexes = [
                    i for i, column in enumerate(self._columns) if box.left < column.center < box.right
                ]
                if len(indexes) > 1 and indexes[0] > 0:
                    yield range(indexes[0], indexes[-1] + 1), 2 * len(indexes)
                    return
        underlines = self._get_underlines(cell)
        is_underlined = any(rule.compute_overlap(cell.extent) > 0 for rule in underlines)
        if len(below) == 1 and not is_underlined and is_wrapped_line(cell, below[0], 0.7):
            yield below[0].columns, len(below[0].columns)
            # One line above the middle of several years applies to all of them.
            may_span = len(cell.columns) > 1 or (not others and is_period(below[0].text))
            if len(below[0].columns) > 1 or not may_span:
                return
        is_between_columns = not find_overlapped_columns(cell.extent, self._columns)
        if below or len(cell.columns) > 1 or is_between_columns:
            yield from self._iter_aligned_spans(cell, others, underlines if is_underlined else [])

    def _iter_aligned_spans(
        self, cell: Fragment, others: list[Fragment], underlines: list[Extent]
    ) -> Iterator[tuple[range, float]]:
        """Yield the spans that `cell` is centered in, or that begin or end where it does."""
        columns = self._columns
        free_indexes = {
            index
            for index, column in enumerate(columns)
            if index > 0
            and not any(
                index in other.columns or other.extent.compute_overlap(column) > 0 for other in others
            )
            and (not underlines or any(rule.compute_overlap(column) > 0 for rule in underlines))
        }
        first, last = max(cell.columns.start, 1), cell.columns[-1]
        min_start, max_end = first, last
        while min_start - 1 in free_indexes:
            min_start -= 1
        while max_end + 1 in free_indexes:
            max_end += 1
        is_centered = False
        for start in range(min_start, first + 1):
            for end in range(last, max_end + 1):
                # Numbers are narrower than their columns, so a column may begin where the previous ends.
                gap = min(columns[start].left - columns[start - 1].right, columns[start].width * 2)
                extent = columns[start].union(columns[end])
                offset = extent.center - cell.extent.center
                error = max(-offset, offset - gap / 2, 0) / cell.font_size
                if error < 1:
                    is_centered |= end > start and abs(offset) < cell.font_size
                    yield range(start, end + 1), end - start + 1 - error / 2 - abs(offset) / extent.width
        if is_centered:
            return
        # Without a rule, only similar lower headers show how far a cell that is not centered extends.
        patterns = [re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", name)) for name in self._get_names()]
        is_spanned = [
            bool(pattern and underlines) or ("0" in pattern and pattern in (patterns[first], patterns[last]))
            for pattern in patterns
        ]
        start, end = first, last
        if abs(cell.extent.right - columns[last].right) < cell.font_size:
            while start > min_start and is_spanned[start - 1]:
                start -= 1
            yield range(start, last + 1), last - start + 0.5
        if abs(cell.extent.left - columns[first].left) < cell.font_size:
            while end < max_end and is_spanned[end + 1]:
                end += 1
            yield range(first, end + 1), end - first + 0.5

    def _get_names(self, excluded_cells: Sequence[Fragment] = ()) -> list[str]:
        """Return the text of each column's header cells so far, other than `excluded_cells`."""
        cells = [cell for cell in self.fragments if cell not in excluded_cells]
        return [
            " ".join(cell.text for cell in cells if index in cell.columns)
            for index in range(len(self._columns))
        ]


def _select_disjoint_spans(options: list[list[tuple[range, float]]]) -> list[range]:
    """Return one span from each of `options`, disjoint and with the highest total score, or [] if none is."""
    selections: list[tuple[float, list[range]]] = [(0, [])]
    for spans in options:
        extended_selections = []
        for span, score in spans:
            compatible = [item for item in selections if not item[1] or item[1][-1].stop <= span.start]
            if compatible:
                total, selected = max(compatible, key=lambda item: item[0])
                extended_selections.append((total + score, [*selected, span]))
        selections = extended_selections
    return max(selections, key=lambda item: item[0], default=(0, []))[1]
