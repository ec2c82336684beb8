"""Labels the rows of a PDF table with the group headings that they are under, as `Group > Label`."""

import re
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from app.providers.parsers.pdf.grids import Rules
from app.providers.parsers.pdf.lines import join_lines
from app.providers.parsers.pdf.table import Extent, Table
from app.providers.parsers.pdf.table_rows import Row
from app.providers.parsers.row_groups import GROUP_SEPARATOR, TOTAL_PATTERN

_WORD_PATTERN = re.compile(r"\w{3,}")
_YEAR_PATTERN = re.compile(r"\b(?:19|20)\d\d\b")
_NOTE_REFERENCE_PATTERN = re.compile(r"\bnotes? \d", re.I)
_MAX_HEADING_DEPTH = 3
_MIN_CENTERED_INDENT_EM = 8


@dataclass(slots=True)
class _Group:
    """A group heading, and the typography that gives its level."""

    name: str
    left: float  # Minus infinity if the heading is centered, which makes it the outermost.
    is_bold: bool
    ends_with_colon: bool
    has_subgroup: bool = False  # Whether another heading follows directly.
    row_left: float | None = None  # The indentation of its rows.

    @property
    def style(self) -> tuple[bool, bool, bool]:
        return self.is_bold, self.name.isupper(), self.ends_with_colon

    @property
    def has_year(self) -> bool:
        return _YEAR_PATTERN.search(self.name) is not None


def build_table(rows: list[Row], columns: list[Extent], headers: list[str], rules: Rules) -> Table:
    """Return the table of `rows`. A heading that no row is under is a row of its own."""
    table = Table(columns, headers, [])
    distances = [upper.bands[-1].baseline - lower.bands[0].baseline for upper, lower in pairwise(rows)]
    max_distance = 1.45 * median(sorted(distances)[: len(distances) // 2 + 1] or [0])
    follows_gap = [False, *(distance > max_distance for distance in distances), False]
    is_sum = _find_sum_rows(rows, rules)
    headings = [_create_group(row, columns[0].left) if row.is_heading else None for row in rows]
    stack = _GroupStack(tolerance=rows[0].bands[0].font_size / 3)
    is_first_group = True
    for index, (row, group) in enumerate(zip(rows, headings, strict=True)):
        next_headings = headings[index + 1 : index + 1 + _MAX_HEADING_DEPTH]
        if group and not all(next_headings) and _can_contain(group, next_headings[0], stack.tolerance):
            group.has_subgroup = next_headings[0] is not None
            stack.open_group(group)
            is_first_group = False
            continue
        cells = row.format_cells(len(columns))
        label = cells[0]
        if labels := row.label_fragments:
            follows_sum = index > 0 and is_sum[index - 1]
            stack.close_before_row(
                label, labels[0].extent.left, is_sum[index], follows_sum, follows_gap[index]
            )
        cells[0] = GROUP_SEPARATOR.join(filter(None, [*stack.get_names(), label]))
        table.rows.append(cells)
        table.ungrouped_row_count += is_first_group
        if is_sum[index]:
            stack.close_after_sum(label, row.bands[0].extent.left, follows_gap[index + 1])
            is_first_group &= not TOTAL_PATTERN.match(label)
    table.open_group = GROUP_SEPARATOR.join(stack.get_names())
    return table


def _find_sum_rows(rows: list[Row], rules: Rules) -> list[bool]:
    """Return whether each of `rows` is labelled as a total, or has a rule above its last number."""
    is_ruled = [False] + [
        upper.bands[-1].has_rule_above(row.bands[-1], row.fragments[-1].extent, rules)
        for upper, row in pairwise(rows)
    ]
    are_rules_selective = sum(is_ruled) < 0.7 * len(rows)
    return [
        (has_rule and are_rules_selective) or TOTAL_PATTERN.match(row.fragments[0].text) is not None
        for row, has_rule in zip(rows, is_ruled, strict=True)
    ]


def _create_group(row: Row, label_left: float) -> _Group:
    first = row.fragments[0]
    text = join_lines([fragment.text for fragment in row.fragments])
    is_centered = first.extent.left - label_left > _MIN_CENTERED_INDENT_EM * first.font_size
    name = text.rstrip(":： ")
    return _Group(
        name or text, -float("inf") if is_centered else first.extent.left, first.is_bold, name != text
    )


def _can_contain(group: _Group, subgroup: _Group | None, tolerance: float) -> bool:
    """Return whether `subgroup`, the next row if it is a heading too, is less prominent than `group`."""
    if subgroup is None or subgroup.left > group.left + tolerance:
        return True
    if _NOTE_REFERENCE_PATTERN.search(group.name):  # A line item that has a note instead of amounts.
        return False
    return subgroup.left >= group.left - tolerance and (group.style >= subgroup.style or group.has_year)


def _extract_words(text: str) -> set[str]:
    return set(_WORD_PATTERN.findall(TOTAL_PATTERN.sub("", text).lower()))


class _GroupStack:
    """The open groups, outermost first. When it is unclear whether a row is in a group, it is left out."""

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance  # The maximum difference between equal indentations.
        self._groups: list[_Group] = []
        self._has_group_without_total = False

    def get_names(self) -> list[str]:
        return [group.name for group in self._groups]

    def open_group(self, group: _Group) -> None:
        groups = self._groups
        if groups and groups[-1].has_subgroup and groups[-1].row_left is None:
            groups[-1].row_left = group.left
        elif (index := self._find_sibling(group)) is not None:
            self._has_group_without_total = True
            del groups[index:]
        else:
            while groups and not self._is_parent(groups[-1], group):
                groups.pop()
        groups.append(group)

    def _find_sibling(self, group: _Group) -> int | None:
        """Return the index of the open group that has the same level as `group`."""
        indexes = [
            index
            for index, other in enumerate(self._groups)
            if other.style == group.style
            and other.left - self.tolerance <= group.left <= other.left + self.tolerance
            # Of two levels with the same typography, only a date ends a date.
            and not (other.has_subgroup and other.has_year > group.has_year)
        ]
        is_outer = group.has_subgroup or group.has_year
        return indexes[0 if is_outer else -1] if indexes else None

    def _is_parent(self, parent: _Group, group: _Group) -> bool:
        if parent.left < group.left - self.tolerance:
            return True
        is_date = parent.has_subgroup and parent.has_year > group.has_year
        return parent.left < group.left + self.tolerance and (parent.is_bold > group.is_bold or is_date)

    def close_before_row(
        self, label: str, left: float, is_sum: bool, follows_sum: bool, follows_gap: bool
    ) -> None:
        """Close the groups that the row with `label`, indented to `left`, is not in."""
        groups = self._groups
        if not groups:
            return
        group = groups[-1]
        if group.row_left is None:
            group.row_left = left
        elif is_sum and (index := self._find_summed_group(label)) is not None:
            del groups[index + 1 :]
        elif TOTAL_PATTERN.match(label):
            is_set_apart = follows_gap or left < group.left + self.tolerance
            is_grand_total = (follows_sum and is_set_apart) or self._has_group_without_total
            if is_grand_total and not group.has_subgroup and len(groups) == 1 + groups[0].has_subgroup:
                groups.pop()
        elif left < group.row_left - self.tolerance:
            while groups and left < (groups[-1].row_left or left) - self.tolerance:
                if groups[-1].left < left - self.tolerance:
                    break
                groups.pop()
        elif follows_gap and not group.is_bold and abs(left - group.left) < self.tolerance:
            groups.pop()

    def close_after_sum(self, label: str, left: float, precedes_gap: bool) -> None:
        """Close the group that the row with `label` sums, and its subgroups."""
        if (index := self._find_summed_group(label)) is not None:
            # A sum that is set like the other rows may be followed by more of them.
            is_indented = abs(left - (self._groups[index].row_left or left)) > self.tolerance
            if is_indented or TOTAL_PATTERN.match(label):
                del self._groups[index:]
        elif self._groups and TOTAL_PATTERN.match(label):
            is_last_row = precedes_gap or not _extract_words(label)
            if is_last_row and not self._groups[-1].has_subgroup:
                self._groups.pop()

    def _find_summed_group(self, label: str) -> int | None:
        """Return the index of the group whose name `label` repeats, as in "Total current assets"."""
        words = _extract_words(label)
        names = [_extract_words(group.name) for group in self._groups]
        indexes = [index for index, name in enumerate(names) if name and name <= words]
        if not indexes and words and TOTAL_PATTERN.match(label):
            indexes = [index for index, name in enumerate(names) if words <= name][-1:]
        return max(reversed(indexes), key=lambda index: len(names[index]), default=None)
