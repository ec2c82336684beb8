"""Converts tesseract's words to the lines and grids from which the PDF parser builds blocks and tables."""

import re
from dataclasses import dataclass, field, replace
from itertools import combinations, groupby
from statistics import fmean, median, median_low

lazy from PIL import Image

from app.providers.parsers.ocr.tesseract import MIN_CONFIDENCE, PixelBox, Recognition, TextLine, Word
from app.providers.parsers.pdf.characters import HYPHENATION_MARKER
from app.providers.parsers.pdf.graphics import Rectangle
from app.providers.parsers.pdf.grids import Grid, Rules, RulingLine, find_grids
from app.providers.parsers.pdf.lines import CJK_PATTERN, Cell, Line, build_line, is_in_margin
from app.providers.parsers.pdf.right_to_left import is_right_to_left
lazy from app.providers.parsers.ocr.preprocessing import measure_stroke_width, restore_separators

_MIN_COLUMN_GAP_EM = 1.2  # Wider than for PDF text, because word boxes exclude the glyphs' side bearings.
_MIN_DOCUMENT_CHARACTERS = 60
_MIN_DOCUMENT_LINE_CONFIDENCE = 40
_MIN_BOLD_RATIO = 1.3
_SIZE_TOLERANCE = 1.22  # tesseract's estimates of one font size vary by this factor.
_LEADER_PATTERN = re.compile(r"[.·…]{3,}[.·…ce]*")
_NUMBER_PATTERN = re.compile(r"[$€£(]*\d[\d.,]*\d\)?")
_DASH_PATTERN = re.compile(r"^(?:_|_?—[_—]*)$")
_LINE_END_HYPHEN_PATTERN = re.compile(r"(?<=[^\W\d]{2})-$")


@dataclass(frozen=True, slots=True)
class ScannedPage:
    """The text lines and ruling lines of a page, in points, and whether much of its text was illegible."""

    lines: list[Line] = field(default_factory=list)
    rules: Rules = field(default_factory=Rules)
    has_illegible_text: bool = False


def build_page(recognition: Recognition, image: Image.Image, long_side_points: float) -> ScannedPage:
    """Return the layout of `recognition`, the result for `image`, scaled to a page of `long_side_points`."""
    text_lines = _remove_noise(recognition)
    # Only print has long lines. The noise in a photo is scattered.
    rejected_count = sum(
        len(line.words) for line in recognition.lines if len(line.words) >= 4 and line not in text_lines
    )
    has_illegible_text = rejected_count >= (4 if _is_document(recognition) else 12)
    if not text_lines:
        return ScannedPage(has_illegible_text=has_illegible_text)
    converter = _LineConverter(text_lines, image, long_side_points / max(image.size))
    rules = converter.convert_separators(recognition.separators)
    grids = find_grids(rules)
    blocks = [
        [line for text_line in block if (line := converter.convert_line(text_line, grids))]
        for _, block in groupby(text_lines, lambda line: line.block_index)
    ]
    return ScannedPage(
        _arrange_blocks([block for block in blocks if block], grids), rules, has_illegible_text
    )


def _is_document(recognition: Recognition) -> bool:
    """Return whether `recognition` is of a page of print, rather than of a picture with a few words."""
    confident_count = recognition.count_characters(MIN_CONFIDENCE)
    return confident_count >= max(_MIN_DOCUMENT_CHARACTERS, 0.7 * recognition.count_characters())


def _remove_noise(recognition: Recognition) -> list[TextLine]:
    """Return the lines that are text. The criteria are stricter in a picture than on a page of print."""
    is_document = _is_document(recognition)
    lines, has_certain_line = [], False
    for line in recognition.lines:
        text = "".join(word.text for word in line.words)
        confidence = fmean([word.confidence for word in line.words], [len(word.text) for word in line.words])
        length = sum(map(str.isalnum, text))
        has_certain_line |= length >= 4 and confidence >= (85 if length < 12 else MIN_CONFIDENCE)
        if is_document:
            is_text = confidence >= (
                _MIN_DOCUMENT_LINE_CONFIDENCE if length > 2 or text.isdigit() else MIN_CONFIDENCE
            )
        else:
            is_text = (length > 2 or text.strip("$%").isdigit()) and confidence >= MIN_CONFIDENCE
        if length and is_text:
            lines.append(line)
    return lines if is_document or has_certain_line else []


class _LineConverter:
    """Maps pixels to deskewed points, using the page's median slope, line height and stroke width."""

    def __init__(self, lines: list[TextLine], image: Image.Image, scale: float) -> None:
        self._image, self._scale = image, scale
        self._bounds = Rectangle(0, 0, image.width * scale, image.height * scale)
        self._slope = median(line.slope for line in lines for _ in line.words)
        self._body_height = median_low(line.height for line in lines for _ in line.words)
        self._body_stroke_width = median(
            width
            for line in lines
            for width in [measure_stroke_width(image, line.box) / line.height] * len(line.words)
        )

    def _convert_point(self, x: float, y: float) -> tuple[float, float]:
        return (x + self._slope * y) * self._scale, self._bounds.top - (y - self._slope * x) * self._scale

    def convert_separators(self, separators: list[PixelBox]) -> Rules:
        horizontal, vertical = [], []
        for left, top, right, bottom in separators:
            x, y = self._convert_point((left + right) / 2, (top + bottom) / 2)
            half_width, half_height = (right - left) * self._scale / 2, (bottom - top) * self._scale / 2
            if half_width > half_height:
                horizontal.append(RulingLine(y, x - half_width, x + half_width))
            else:
                vertical.append(RulingLine(x, y - half_height, y + half_height))
        return Rules(horizontal, vertical)

    def convert_line(self, line: TextLine, grids: list[Grid]) -> Line | None:
        is_body = 1 / _SIZE_TOLERANCE < line.height / self._body_height < _SIZE_TOLERANCE
        height = self._body_height if is_body else line.height
        font_size = max(round(height * self._scale * (1 if is_body else 0.5)) / (1 if is_body else 0.5), 1)
        half_width = (line.box.right - line.box.left) / 2
        _, baseline = self._convert_point(line.box.left + half_width, line.baseline + line.slope * half_width)
        borders = [border for grid in grids for border in (*grid.get_left_borders(baseline), grid.xs[-1])]
        cells = self._split_cells(line, font_size, borders)
        if not cells:
            return None
        if len(cells) == 1:
            cells = [replace(cells[0], text=_LINE_END_HYPHEN_PATTERN.sub(HYPHENATION_MARKER, cells[0].text))]
        return replace(
            build_line(cells, baseline, font_size),
            is_bold=all(cell.starts_bold for cell in cells),
            in_margin=is_in_margin(baseline, self._bounds),
        )

    def _split_cells(self, line: TextLine, font_size: float, borders: list[float]) -> list[Cell]:
        groups: list[list[Word]] = []
        previous_right = -1e9
        for word in sorted(line.words, key=lambda word: word.box.left):
            left, right = (self._convert_point(x, line.baseline)[0] for x in (word.box.left, word.box.right))
            text = _LEADER_PATTERN.sub("", word.text) if "...." in word.text else word.text
            if any(abs(border - x) < 3 for border in borders for x in (left, right)):
                text = text.strip("|[]")  # A ruling line that was recognized as a character.
            text = "I" if text == "|" else _DASH_PATTERN.sub("—", text)
            if _NUMBER_PATTERN.fullmatch(text):
                text = restore_separators(text, self._image, word.box)
            if not text:
                continue
            if left - previous_right > _MIN_COLUMN_GAP_EM * font_size or any(
                previous_right - 2 < border < left + 2 for border in borders
            ):
                groups.append([])
            groups[-1].append(word._replace(text=text))
            previous_right = right
        return [self._build_cell(words, line) for words in groups]

    def _build_cell(self, words: list[Word], line: TextLine) -> Cell:
        box = line.box._replace(left=words[0].box.left, right=words[-1].box.right)
        if is_right_to_left("".join(word.text for word in words)):
            order = [word.box for word in line.words]
            words = sorted(words, key=lambda word: order.index(word.box))
        text = words[0].text
        for word in words[1:]:
            text += (
                word.text if CJK_PATTERN.match(text[-1]) and CJK_PATTERN.match(word.text) else f" {word.text}"
            )
        stroke_width = measure_stroke_width(self._image, box) / max(line.height, self._body_height)
        left, right = (self._convert_point(x, line.baseline)[0] for x in (box.left, box.right))
        return Cell(text, left, right, stroke_width > _MIN_BOLD_RATIO * self._body_stroke_width)


def _arrange_blocks(blocks: list[list[Line]], grids: list[Grid]) -> list[Line]:
    """Return the lines of `blocks` in reading order.

    tesseract often makes a block of each table column. So lines on one baseline are joined into a row, except
    beside columns of prose, where its order is kept.
    """
    prose_blocks = [block for block in blocks if _is_prose(block, grids)]
    column_ranges = [
        (min(first[-1].baseline, second[-1].baseline), max(first[0].baseline, second[0].baseline))
        for first, second in combinations(prose_blocks, 2)
        if first[-1].baseline < second[0].baseline and second[-1].baseline < first[0].baseline
    ]
    column_lines, other_lines = list[Line](), list[Line]()
    for block in blocks:
        is_column = any(
            block[-1].baseline <= top and block[0].baseline >= bottom for bottom, top in column_ranges
        )
        (column_lines if is_column else other_lines).extend(block)
    rows: list[list[Line]] = []
    for line in sorted(other_lines, key=lambda line: -line.baseline):
        if rows and rows[-1][0].baseline - line.baseline < min(line.font_size, rows[-1][0].font_size) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    lines = [line for row in rows for line in _split_ruled_row(_merge_row(row), grids)]
    columns_top = max((line.baseline for line in column_lines), default=0)
    index = sum(line.baseline > columns_top for line in lines)
    return [*lines[:index], *column_lines, *lines[index:]]


def _is_prose(block: list[Line], grids: list[Grid]) -> bool:
    long_line_count = sum(len(line.cells) == 1 and len(line.text) > 20 for line in block)
    is_ruled = any(grid.find_box(block[0].left + 1, block[0].baseline) for grid in grids)
    return len(block) > 1 and 2 * long_line_count >= len(block) and not is_ruled


def _merge_row(lines: list[Line]) -> Line:
    if len(lines) == 1:
        return lines[0]
    main_line = max(lines, key=lambda line: len(line.text))
    cells = [
        replace(cell, text=cell.text.replace(HYPHENATION_MARKER, "-"))
        for line in lines
        for cell in line.cells
    ]
    row = build_line(sorted(cells, key=lambda cell: cell.left), main_line.baseline, main_line.font_size)
    return replace(row, is_bold=all(line.is_bold for line in lines), in_margin=main_line.in_margin)


def _split_ruled_row(row: Line, grids: list[Grid]) -> list[Line]:
    """Return a line for each cell of `row` if it is in a ruled table, as PDF writers emit them."""
    if not any(len(grid.rows) > 2 and grid.find_box(row.left + 1, row.baseline) for grid in grids):
        return [row]
    return [
        replace(row, cells=(cell,), text=cell.text, left=cell.left, right=cell.right) for cell in row.cells
    ]
