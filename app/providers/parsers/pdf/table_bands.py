"""Regroups the cells of a PDF page's lines by baseline, whatever their order in the content stream."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise

from app.providers.parsers.pdf.characters import PageCharacters
from app.providers.parsers.pdf.grids import Rules
from app.providers.parsers.pdf.lines import Line
from app.providers.parsers.pdf.table import Extent
from app.providers.parsers.pdf.table_values import (
    ends_with_currency_sign,
    is_list_marker,
    is_number_prefix,
    is_suffix,
    is_value,
    remove_sign_spaces,
)

MAX_LINE_SPACING_EM = 1.5  # Between the lines of a wrapped cell.
MAX_ROW_OVERLAP_EM = 0.85  # Closer bands overlap vertically, so they are centered cells of one row.
_MAX_ROW_SPACING_EM = 4.2
_MAX_MARGIN_SPACING_EM = 3
_YEAR_PATTERN = re.compile(r"\d\d$")
# A currency sign or an amount in parentheses that touches the previous cell is a word of its own.
_WORD_PATTERN = re.compile(
    r"(?!\0)(?:\S*[\d)%—](?=[$£](?!\S))|\(\d[\d,]{4,}\)(?=[(\d])|\d[\d,]{4,}(?=\(\d[\d,]{4})|\S*[^\s\0])"
)
_GROUPED_DIGITS_PATTERN = re.compile(r"\d,\d{3}\b")
_MAX_BASELINE_OFFSET_EM = 0.3
_MAX_WORD_GAP_EM = 0.5


@dataclass(slots=True, eq=False)
class Fragment:
    """The text of a table cell on one baseline."""

    text: str
    extent: Extent
    baseline: float
    font_size: float
    is_bold: bool
    line_indexes: tuple[int, ...] = ()  # The page's lines that the text comes from.
    span: tuple[int, int] | None = (
        None  # The offsets in the page's text, unless the text is joined from several.
    )
    is_value: bool = False
    columns: range = range(0)  # The indexes of the table columns that it is assigned to.

    def join(self, other: Fragment, separator: str = " ") -> Fragment:
        return replace(
            self,
            text=self.text + separator + other.text,
            extent=self.extent.union(other.extent),
            line_indexes=self.line_indexes + other.line_indexes,
            span=None,
        )


@dataclass(slots=True, eq=False)
class Band:
    """The fragments on one baseline, from left to right."""

    fragments: list[Fragment]
    baseline: float
    font_size: float
    in_margin: bool
    is_code: bool
    line_indexes: set[int] = field(init=False)

    def __post_init__(self) -> None:
        self.line_indexes = {index for fragment in self.fragments for index in fragment.line_indexes}

    @property
    def extent(self) -> Extent:
        return Extent(self.fragments[0].extent.left, self.fragments[-1].extent.right)

    @property
    def text(self) -> str:
        return " ".join(fragment.text for fragment in self.fragments)

    @property
    def is_bold(self) -> bool:
        return all(fragment.is_bold for fragment in self.fragments)

    @property
    def has_values(self) -> bool:
        """Whether a fragment after the first is a value. The first may be a row or section number."""
        return any(fragment.is_value for fragment in self.fragments[1:])

    @property
    def has_cells(self) -> bool:
        """Whether the band has several cells. A list item's marker is not a cell."""
        if len(self.fragments) == 2 and is_list_marker(self.fragments[0].text):
            return self.has_values and not self.is_code
        return len(self.fragments) > 1 and not self.is_code

    def compute_spacing(self, lower: Band) -> float:
        """Return the distance to the baseline of `lower`, in em."""
        return (self.baseline - lower.baseline) / max(self.font_size, lower.font_size)

    def is_adjacent(self, lower: Band, max_spacing: float = _MAX_ROW_SPACING_EM) -> bool:
        """Return whether `lower` is close enough to be in the same table. A running header is not."""
        may_be_running_text = any(
            band.in_margin
            and not band.has_values
            and sum(bool(_YEAR_PATTERN.search(fragment.text)) for fragment in band.fragments) < 2
            for band in (self, lower)
        )
        if may_be_running_text:
            max_spacing = min(max_spacing, _MAX_MARGIN_SPACING_EM)
        return self.compute_spacing(lower) < max_spacing

    def has_rule_above(self, lower: Band, extent: Extent, rules: Rules) -> bool:
        """Return whether a rule that covers `extent` lies between this band and `lower`."""
        return rules.has_horizontal(lower.baseline + lower.font_size / 2, self.baseline, extent)


def build_bands(lines: list[Line], indexes: Iterable[int], characters: PageCharacters | None) -> list[Band]:
    """Return the bands of the `lines` at `indexes`, from top to bottom."""
    fragments = [
        Fragment(
            cell.text,
            Extent(cell.left, cell.right),
            # PDFium puts vertically centered cells on one line although their baselines differ.
            characters.get_baseline(cell.span[0])
            if characters and cell.span and len(line.cells) > 1
            else line.baseline,
            line.font_size,
            line.is_bold,
            (index,),
            cell.span,
        )
        for index in indexes
        for line in [lines[index]]
        for cell in line.cells
    ]
    groups: list[list[Fragment]] = []
    for fragment in sorted(_attach_note_markers(fragments), key=lambda fragment: -fragment.baseline):
        if (
            groups
            and groups[-1][0].baseline - fragment.baseline < _MAX_BASELINE_OFFSET_EM * fragment.font_size
        ):
            groups[-1].append(fragment)
        else:
            groups.append([fragment])
    bands = []
    for group, next_group in zip(groups, [*groups[1:], []], strict=False):
        group.sort(key=lambda fragment: fragment.extent.left)
        if _is_sign_of_next_line(group, next_group):
            next_group.append(group.pop())
        group_lines = [lines[fragment.line_indexes[0]] for fragment in group]
        bands.append(
            Band(
                _join_signs(group, characters),
                group[0].baseline,
                max(fragment.font_size for fragment in group),
                in_margin=group_lines[0].in_margin,
                is_code=all(line.is_monospaced for line in group_lines),
            )
        )
    for index, band in enumerate(bands):
        if any(len(lower.fragments) > 2 and lower.has_values for lower in bands[index + 1 : index + 3]):
            _split_close_headers(band, characters)
        if _is_justified_line(band) and not any(lower.has_values for lower in bands[index + 1 : index + 2]):
            band.fragments = [reduce(Fragment.join, band.fragments)]
    return bands


def _is_justified_line(band: Band) -> bool:
    """Return whether the fragments of `band` are the words of a sentence, set apart by equal gaps."""
    fragments = band.fragments
    if len(fragments) < 4 or len(band.line_indexes) > 1:
        return False
    if 2 * sum(fragment.text[0].islower() for fragment in fragments) <= len(fragments):
        return False
    gaps = [right.extent.left - left.extent.right for left, right in pairwise(fragments)]
    return max(gaps) - min(gaps) < 0.3 * band.font_size


def _is_sign_of_next_line(group: list[Fragment], next_group: list[Fragment]) -> bool:
    """Return whether `group` is a label and a top-aligned currency sign, whose number is in `next_group`."""
    sign = group[-1]
    return (
        len(group) == 2
        and is_number_prefix(sign.text)
        and any(
            sign.baseline - fragment.baseline < 1.3 * sign.font_size
            and fragment.extent.left > sign.extent.right
            for fragment in next_group
        )
    )


def _split_close_headers(band: Band, characters: PageCharacters | None) -> None:
    """Split the wide fragments of `band`, which is above rows of numbers, at gaps of two spaces or more."""
    if band.has_values:
        return
    fragments = []
    for fragment in band.fragments:
        is_wide = fragment.extent.width > 10 * fragment.font_size and not fragment.text.endswith((".", ":"))
        words = split_words(fragment, characters) if is_wide else [fragment]
        gaps = [word.extent.left - previous.extent.right for previous, word in pairwise(words)]
        # In justified text, all gaps are equally wide.
        min_gap = max(0.6 * fragment.font_size, 1.8 * min(gaps, default=0))
        starts = [0, *(index for index, gap in enumerate(gaps, 1) if gap > min_gap), len(words)]
        is_split = len(starts) > 3
        fragments += (
            [join_words(words[start:end]) for start, end in pairwise(starts)] if is_split else [fragment]
        )
    band.fragments = fragments


def is_wrapped_line(upper: Fragment, lower: Fragment, tolerance_em: float) -> bool:
    """Return whether `upper` and `lower` are spaced like two lines of a cell, and share an edge or center."""
    offsets = (
        upper.extent.left - lower.extent.left,
        upper.extent.center - lower.extent.center,
        upper.extent.right - lower.extent.right,
    )
    return (
        upper.baseline - lower.baseline < MAX_LINE_SPACING_EM * upper.font_size
        and min(map(abs, offsets)) < tolerance_em * upper.font_size
    )


def split_words(fragment: Fragment, characters: PageCharacters | None) -> list[Fragment]:
    """Return the words of `fragment`, or `fragment` alone if their positions are unknown."""
    if characters is None or fragment.span is None:
        return [fragment]
    texts = _WORD_PATTERN.findall(fragment.text)
    spans = [match.span() for match in _WORD_PATTERN.finditer(characters.text, *fragment.span)]
    if len(spans) != len(texts) or len(spans) == 1:
        return [fragment]
    return [
        replace(
            fragment,
            text=text,
            extent=Extent(characters.get_x_range(start)[0], characters.get_x_range(end - 1)[1]),
            span=(start, end),
        )
        for text, (start, end) in zip(texts, spans, strict=True)
    ]


def join_words(words: list[Fragment]) -> Fragment:
    """Return the fragment that consecutive results of `split_words` form."""
    first, last = words[0], words[-1]
    text = " ".join(word.text for word in words)
    span = (first.span[0], last.span[1]) if first.span and last.span else None
    return classify_fragment(replace(first, text=text, extent=first.extent.union(last.extent), span=span))


def classify_fragment(fragment: Fragment) -> Fragment:
    compact_text = remove_sign_spaces(fragment.text)
    fragment.is_value = is_value(compact_text)
    if fragment.is_value:
        fragment.text = compact_text
    return fragment


def _attach_note_markers(fragments: list[Fragment]) -> list[Fragment]:
    """Return `fragments` with each small raised text appended to the fragment on its left."""
    largest_size = max((fragment.font_size for fragment in fragments), default=0)
    markers = [f for f in fragments if len(f.text) < 10 and f.font_size < 0.85 * largest_size]
    if not markers:
        return fragments
    by_position: dict[tuple[int, int], list[Fragment]] = {}
    for fragment in fragments:
        key = (int(fragment.baseline // largest_size), int(fragment.extent.right // largest_size))
        by_position.setdefault(key, []).append(fragment)
    attached = set()
    for marker in markers:
        y, x = int(marker.baseline // largest_size), int(marker.extent.left // largest_size)
        for base in (
            f
            for row in (y, y - 1)
            for column in (x, x - 1, x + 1)
            for f in by_position.get((row, column), ())
        ):
            if (
                marker.font_size < 0.85 * base.font_size
                and 0.1 < (marker.baseline - base.baseline) / base.font_size < 0.6
                and -0.3 < (marker.extent.left - base.extent.right) / base.font_size < 0.8
                and base not in attached
            ):
                joined = base.join(marker, "^" if marker.text[0].isalnum() else " ")
                base.text, base.line_indexes, base.span = joined.text, joined.line_indexes, None
                attached.add(marker)
                break
    return [fragment for fragment in fragments if fragment not in attached]


def _split_close_values(fragment: Fragment, characters: PageCharacters | None) -> list[Fragment]:
    """Split `fragment` where it holds several values, or ends with the currency sign of the next one."""
    last_words = fragment.text.replace(")(", ") (").rsplit(maxsplit=3)[-3:]
    has_several_values = len(last_words) > 1 and sum(map(is_value, last_words)) > 1
    if not (has_several_values or ends_with_currency_sign(fragment.text)):
        return [fragment]
    words = split_words(fragment, characters)
    parts = [[words[0]]]
    for previous, word in pairwise(words):
        is_wide_gap = word.extent.left - previous.extent.right > _MAX_WORD_GAP_EM * word.font_size
        is_next_sign = is_number_prefix(word.text) and (is_wide_gap or previous.text[-1] in "0123456789)%—–")
        # One space may also be inside a cell, as in "1 200" and "12 (10%)".
        are_amounts = all(
            _GROUPED_DIGITS_PATTERN.search(w.text) and is_value(w.text) for w in (previous, word)
        )
        if is_next_sign or are_amounts or (is_wide_gap and is_value(word.text)):
            parts.append([])
        parts[-1].append(word)
    return [join_words(part) for part in parts]


def _join_signs(fragments: list[Fragment], characters: PageCharacters | None) -> list[Fragment]:
    """Return the classified cells of a band, with lone signs and parentheses joined to their numbers."""
    if len(fragments) == 1 and fragments[0].text[0].isalpha():
        return [classify_fragment(fragments[0])]
    parts = [part for fragment in fragments for part in _split_close_values(fragment, characters)]
    # In "12 €  30 €", each currency sign follows its number.
    sign_index = next((index for index, part in enumerate(parts) if is_number_prefix(part.text)), 0)
    signs_follow = (
        sign_index > 0
        and is_value(parts[sign_index - 1].text)
        and (
            is_number_prefix(parts[-1].text)
            or (
                parts[sign_index].text not in "$£("
                and parts[sign_index].extent.left - parts[sign_index - 1].extent.right
                < _MAX_WORD_GAP_EM * parts[0].font_size
            )
        )
    )
    cells = [classify_fragment(parts[0])]
    for part in map(classify_fragment, parts[1:]):
        previous = cells[-1]
        gap_em = (part.extent.left - previous.extent.right) / part.font_size
        if is_suffix(part.text) and (previous.is_value or part.text != "%") and gap_em < 3:
            # The suffix hangs outside the column, so it does not widen the extent.
            cells[-1] = classify_fragment(replace(previous.join(part, ""), extent=previous.extent))
        elif signs_follow and previous.is_value and is_number_prefix(part.text):
            cells[-1] = previous.join(part)
        elif is_number_prefix(previous.text) and (part.is_value or part.text[0].isdigit()):
            cells[-1] = classify_fragment(previous.join(part, ""))
        elif gap_em < _MAX_WORD_GAP_EM and not (previous.is_value or is_number_prefix(part.text)):
            cells[-1] = classify_fragment(previous.join(part))
        else:
            cells.append(part)
    return cells
