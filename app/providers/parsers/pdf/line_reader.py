"""Extracts the text lines of a PDF page, with their positions and fonts."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter

from app.providers.parsers.pdf.annotations import Field
from app.providers.parsers.pdf.characters import PageCharacters, normalize_characters
from app.providers.parsers.pdf.graphics import Rectangle
from app.providers.parsers.pdf.grids import Grid
from app.providers.parsers.pdf.inline_text import FRACTION_BAR, InlineFormatter
from app.providers.parsers.pdf.lines import Cell, Line, is_in_margin, join_cells
from app.providers.parsers.pdf.right_to_left import (
    RIGHT_TO_LEFT_PATTERN,
    Glyph,
    format_glyphs,
    read_glyphs,
)

# Dots that lead from a label to its value. The point of ".75" after a space is not one of them.
_LEADER_PATTERN = re.compile(r"(?:[.·․]{5,}+(?= \.\d)|[.·․](?: ?[.·․]){4,}+|…(?: ?[….]){2,}+) *")
_LINE_PATTERN = re.compile(r"[^\s\ufffe](?:[^\r\n\ufffe]*[^\s\ufffe])?\ufffe?")
# These start with a character instead of a lookbehind, so that the search can skip to it.
_FRACTION_PATTERN = re.compile(r"(\d(?<=\S \d)\d?)\r\n(?=\d{1,3}\s)")
_LINE_BREAK_PATTERN = re.compile(r"(?: (?<=\S )\r|\r(?<=\S\r))\n ?(?=\S)")
_CATEGORY_PATTERN = re.compile(r"\[[^\W\d][\w -]+\]")
_SPACES_PATTERN = re.compile(" [ \0]*")
_BOLD_FONT_PATTERN = re.compile(rb"bold|black|heavy|demi|-medi|cmbx|sfbx", re.I)
_MONOSPACE_FONT_PATTERN = re.compile(rb"mono(?!type)|courier|consol|menlo|nimbusmon|cmtt|sftt", re.I)
_MIN_COLUMN_GAP_EM = 0.95  # Spaces between words are narrower than this, even in justified text.


def read_lines(
    characters: PageCharacters,
    bounds: Rectangle,
    grids: list[Grid],
    strokes: list[Rectangle],
    fields: list[Field],
) -> list[Line]:
    """Return the lines within `bounds` in content stream order, with cells split at `grids` and `fields`."""
    return list(_PageReader(characters, bounds, grids, strokes, fields).iter_lines())


def _is_tagged_signature(cells: list[Cell], fonts: list[bytes]) -> bool:
    """Return whether a line is code followed by a category, as in "int open (path)  [Function]"."""
    return bool(
        _CATEGORY_PATTERN.fullmatch(cells[-1].text) and any(map(_MONOSPACE_FONT_PATTERN.search, fonts))
    )


def _join_script_lines(characters: PageCharacters) -> None:
    """Remove the line breaks that PDFium generates around a superscript, a subscript or a fraction."""

    def replace_break(line_break: re.Match[str]) -> str:
        before, after = line_break.start() - 1, line_break.end()
        gap = characters.get_x_range(after)[0] - characters.get_x_range(before)[1]
        if abs(gap) < 30:
            size, baseline, is_horizontal = characters.get_metrics(before)
            next_size, next_baseline, _ = characters.get_metrics(after)
            size = max(size, next_size)
            if (
                is_horizontal
                and -0.3 < gap / size < 0.9
                and 0.1 < abs(baseline - next_baseline) / size < 0.85
            ):
                # Keep the length, so that offsets stay valid. NUL is removed with other control characters.
                return (" " if gap > 0.15 * size else "").ljust(len(line_break[0]), "\0")
        return line_break[0]

    def replace_fraction_break(fraction: re.Match[str]) -> str:
        offsets = fraction.start() - 2, fraction.start(), fraction.end()
        (size, baseline, _), (_, top, _), (_, bottom, _) = map(characters.get_metrics, offsets)
        is_stacked = abs(characters.get_x_range(offsets[1])[0] - characters.get_x_range(offsets[2])[0]) < size
        is_fraction = (
            is_stacked and 0.25 < (top - baseline) / size < 1 and 0.25 < (baseline - bottom) / size < 1
        )
        return fraction[1] + FRACTION_BAR if is_fraction else fraction[0]

    characters.text = _FRACTION_PATTERN.sub(replace_fraction_break, characters.text)
    characters.text = _LINE_BREAK_PATTERN.sub(replace_break, characters.text)


class _PageReader:
    """Reads the lines of one page. It queries PDFium for the ends of each line, not for every character."""

    def __init__(
        self,
        characters: PageCharacters,
        bounds: Rectangle,
        grids: list[Grid],
        strokes: list[Rectangle],
        fields: list[Field],
    ) -> None:
        _join_script_lines(characters)
        self._fields = fields
        self._characters = characters
        self._text = characters.text
        self._get_x_range = characters.get_x_range
        self._bounds = bounds
        self._grids = grids
        self._formatter = InlineFormatter(characters, strokes)

    def iter_lines(self) -> Iterator[Line]:
        bounds = self._bounds
        for start, end in self._iter_line_spans():
            # Measure the middle character: either end may be a footnote marker or a drop cap.
            middle = start + (end - start) // 2
            while middle > start and self._text[middle] <= " ":
                middle -= 1
            # Of three samples, the largest is the least likely to be a superscript.
            samples = (
                (middle, start, end - 1)
                if end - start < 20 or not self._text[middle].isalpha()
                else (middle,)
            )
            font_size, baseline, is_horizontal = max(
                map(self._characters.get_metrics, samples), key=itemgetter(0)
            )
            fonts = [self._characters.get_font_name(offset) for offset in (start, middle, end - 1)]
            is_monospaced = all(map(_MONOSPACE_FONT_PATTERN.search, fonts))
            leaders = [] if is_monospaced else list(_LEADER_PATTERN.finditer(self._text, start, end))
            if is_horizontal:
                cells = self._split_cells(start, end, font_size, baseline, leaders)
            else:
                text = normalize_characters(self._text[start:end])
                cells = [Cell(text, 0, font_size * len(text) / 2)] if text else []
            if not cells or (is_horizontal and not self._is_visible(cells, font_size, baseline)):
                continue
            if len(cells) > 1 and _is_tagged_signature(cells, fonts):
                cells = [Cell(join_cells(cells), cells[0].left, cells[-1].right)]
            yield Line(
                tuple(cells),
                join_cells(cells),
                cells[0].left,
                cells[-1].right,
                baseline,
                font_size,
                is_bold=all(map(_BOLD_FONT_PATTERN.search, fonts)),
                is_monospaced=is_monospaced,
                in_margin=is_horizontal and is_in_margin(baseline, bounds),
                is_entry=bool(leaders) and len(cells) > 1,
            )

    def _is_visible(self, cells: list[Cell], font_size: float, baseline: float) -> bool:
        """Return whether a line is on the page. Cropping a page leaves its text in the file."""
        left, bottom, right, top = self._bounds
        return bottom - font_size < baseline < top and any(
            cell.left < right and cell.right > left for cell in cells
        )

    def _iter_line_spans(self) -> Iterator[tuple[int, int]]:
        """Yield the start and end offset of each line.

        PDFium's lines are split where the baseline drops: on a sparse page it can merge a table's rows.
        """
        get_metrics = self._characters.get_metrics
        for match in _LINE_PATTERN.finditer(self._text):
            start, end = match.span()
            font_size, baseline, _ = get_metrics(start)
            if baseline - get_metrics(end - 1)[1] > font_size / 2:
                for space in _SPACES_PATTERN.finditer(self._text, start, end):
                    font_size, next_baseline, _ = get_metrics(space.end())
                    step_back = self._get_x_range(space.start() - 1)[0] - self._get_x_range(space.end())[0]
                    min_offset = font_size / 2 if step_back > 10 * font_size else font_size
                    if abs(baseline - next_baseline) > min_offset:
                        yield start, space.start()
                        start, baseline = space.end(), next_baseline
            yield start, end

    def _split_cells(
        self, start: int, end: int, font_size: float, baseline: float, leaders: list[re.Match[str]]
    ) -> list[Cell]:
        struck_offsets = self._formatter.find_struck_offsets(start, end, font_size, baseline)
        borders = [border for grid in self._grids for border in grid.get_left_borders(baseline)]
        fields = [field for field in self._fields if field.is_on_line(baseline, font_size)]
        split_xs = [*borders, *(field.bounds.right for field in fields)]
        if RIGHT_TO_LEFT_PATTERN.search(self._text, start, end):
            return self._split_glyphs(start, end, font_size, split_xs, struck_offsets)
        cells = []
        leader_starts = {leader.start() for leader in leaders}
        split_offsets = {
            *self._find_gap_splits(start, end, font_size),
            *self._iter_border_splits(start, end, borders),
            *(offset for leader in leaders for offset in leader.span()),
            *self._iter_field_splits(start, end, fields),
        }
        for span_start, span_end in pairwise([start, *sorted(split_offsets), end]):
            text_end = span_start + len(self._text[span_start:span_end].rstrip())
            if span_start not in leader_starts and (
                text := self._formatter.format_span(span_start, text_end, font_size, baseline, struck_offsets)
            ):
                left, right = self._get_x_range(span_start)[0], self._get_x_range(text_end - 1)[1]
                starts_bold = bool(
                    self._grids and _BOLD_FONT_PATTERN.search(self._characters.get_font_name(span_start))
                )
                cells.append(Cell(text, left, right, starts_bold, (span_start, text_end)))
        return cells

    def _split_glyphs(
        self, start: int, end: int, font_size: float, split_xs: list[float], struck_offsets: set[int]
    ) -> list[Cell]:
        """Return the cells of a line that contains right-to-left text."""
        groups: list[list[Glyph]] = []
        right = -math.inf
        for glyph in read_glyphs(self._characters, start, end):
            if glyph.text != " ":
                if glyph.left - right > _MIN_COLUMN_GAP_EM * font_size or any(
                    right <= x <= glyph.left for x in split_xs
                ):
                    groups.append([])
                right = max(right, glyph.right)
            if groups:
                groups[-1].append(glyph)
        return [
            Cell(text, group[0].left, group[-1].right)
            for group in groups
            if (text := format_glyphs(group, font_size, struck_offsets))
        ]

    def _iter_field_splits(self, start: int, end: int, fields: list[Field]) -> Iterator[int]:
        """Yield the offset of the first word to the right of each field's center."""
        for field in fields:
            word_offsets = [space.end() for space in _SPACES_PATTERN.finditer(self._text, start, end)]
            center = (field.bounds.left + field.bounds.right) / 2
            index = bisect_left(word_offsets, center, key=lambda offset: self._get_x_range(offset)[0])
            yield from word_offsets[index : index + 1]

    def _find_gap_splits(self, start: int, end: int, font_size: float) -> list[int]:
        """Return the offsets of the words that follow a wide gap."""
        gaps = [space_offset.span() for space_offset in _SPACES_PATTERN.finditer(self._text, start, end)]
        width = self._get_x_range(end - 1)[1] - self._get_x_range(start)[0]
        # In a densely filled line, only the gaps between text objects need to be measured.
        if gaps and width < 0.55 * font_size * (end - start):
            gap_indexes = {
                bisect_left(gaps, left, key=lambda gap: self._get_x_range(gap[1])[1])
                for left in self._characters.iter_gap_ends(start, end, _MIN_COLUMN_GAP_EM * font_size)
            }
            gaps = [gaps[index] for index in sorted(gap_indexes) if index < len(gaps)]
        return [
            word_offset
            for space_offset, word_offset in gaps
            if self._get_x_range(word_offset)[0] - self._get_x_range(space_offset - 1)[1]
            > _MIN_COLUMN_GAP_EM * font_size
        ]

    def _iter_border_splits(self, start: int, end: int, borders: list[float]) -> Iterator[int]:
        """Yield the offsets of the words that follow a vertical ruling line, even after a narrow gap."""
        if borders:
            word_offsets = [space.end() for space in _SPACES_PATTERN.finditer(self._text, start, end)]
            left = self._get_x_range(start)[0]
            for border in (border for border in borders if border > left):
                word_index = bisect_left(
                    word_offsets, border, key=lambda word_offset: self._get_x_range(word_offset)[1]
                )
                yield from (
                    self._find_split_in_word(start, word_offsets, word_index, end, border)
                    or word_offsets[word_index : word_index + 1]
                )

    def _find_split_in_word(
        self, start: int, word_offsets: list[int], word_index: int, end: int, border: float
    ) -> list[int]:
        """Return the offset at which `border` splits the word before `word_index`, as a list of 0 or 1
        items.

        PDFium inserts no space between cells that nearly touch, so their texts can form a single word.
        """
        span_start, span_end = (
            word_offsets[word_index - 1] if word_index else start,
            word_offsets[word_index] if word_index < len(word_offsets) else end,
        )
        last_offset = span_start + len(self._text[span_start:span_end].rstrip()) - 1
        if self._get_x_range(last_offset)[0] < border:
            return []
        split_offset = bisect_left(
            range(last_offset), border, span_start, key=lambda offset: self._get_x_range(offset)[0]
        )
        return (
            [split_offset]
            if split_offset > span_start
            and self._get_x_range(split_offset)[0] - self._get_x_range(split_offset - 1)[1] > 0.5
            else []
        )
