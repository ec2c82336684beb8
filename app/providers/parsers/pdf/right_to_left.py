"""Rebuilds Arabic and Hebrew lines from glyph positions: PDFium's order varies with the PDF writer."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple
from unicodedata import category

from app.providers.parsers.pdf.characters import PageCharacters, normalize_characters

_LETTERS = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
RIGHT_TO_LEFT_PATTERN = re.compile(f"[{_LETTERS}]")
# The patterns below match a string of one class for each glyph: R, L, D for a digit, or the glyph itself.
_LEFT_TO_RIGHT_RUN_PATTERN = re.compile(r"L(?:[^R]*[LD])?|[$€£]?D(?:[.,:/\-٫٬]?D)*%?(?:L(?:[^R]*[LD])?)?")
_RIGHT_TO_LEFT_RUN_PATTERN = re.compile(r"R(?:[^L]*R)?")
_ALEF_FORMS = "اأإآ"
_MIN_SPACE_EM = 0.15


class Glyph(NamedTuple):
    """A character with its combining marks, and its horizontal extent."""

    text: str
    left: float
    right: float
    offset: int
    is_word_edge: bool = False  # If true, PDFium's text has a space beside it.


def is_right_to_left(text: str) -> bool:
    """Return whether at least a third of the letters in `text` belong to a right-to-left script."""
    return 3 * len(RIGHT_TO_LEFT_PATTERN.findall(text)) >= max(sum(map(str.isalpha, text)), 1)


def read_glyphs(characters: PageCharacters, start: int, end: int) -> list[Glyph]:
    """Return the glyphs of a line from left to right."""
    glyphs, marks = [], []
    for offset in range(start, end):
        is_word_edge = " " in characters.text[max(offset - 1, 0) : offset + 2] or offset in (start, end - 1)
        glyph = Glyph(characters.text[offset], *characters.get_x_range(offset), offset, is_word_edge)
        if category(glyph.text) == "Mn":
            marks.append(glyph)
        # The spaces that PDFium generates have no width and no reliable position.
        elif glyph.text > " " or (glyph.text == " " and glyph.right > glyph.left):
            glyphs.append(glyph)
    # The letters of a ligature may share one box, and PDFium reverses them. Alef always ends a ligature.
    glyphs.sort(key=lambda glyph: (glyph.left + glyph.right, glyph.text not in _ALEF_FORMS, glyph.offset))
    for mark in marks if glyphs else ():
        center = (mark.left + mark.right) / 2
        index = min(
            range(len(glyphs)),
            key=lambda index: max(glyphs[index].left - center, center - glyphs[index].right),
        )
        glyphs[index] = glyphs[index]._replace(text=glyphs[index].text + mark.text)
    return glyphs


def format_glyphs(glyphs: list[Glyph], font_size: float, struck_offsets: set[int]) -> str:
    """Return the text of `glyphs`, which are ordered from left to right, in reading order."""
    glyphs = list(_insert_spaces(glyphs, font_size))
    if is_right_to_left("".join(glyph.text for glyph in glyphs)):
        glyphs = _reverse_runs(glyphs, _LEFT_TO_RIGHT_RUN_PATTERN)[::-1]
    else:
        glyphs = _reverse_runs(glyphs, _RIGHT_TO_LEFT_RUN_PATTERN)
    text = "".join(f"~~{glyph.text}~~" if glyph.offset in struck_offsets else glyph.text for glyph in glyphs)
    text = re.sub(" +", " ", re.sub("~~( *)~~", r"\1", text))
    # Writers differ in whether they store a bracket's meaning or its mirrored shape.
    for opening, closing in "()", "[]", "«»":
        if 0 <= text.find(closing) < text.find(opening) and text.rfind(closing) < text.rfind(opening):
            text = text.translate({ord(opening): closing, ord(closing): opening})
    return normalize_characters(text)


def _insert_spaces(glyphs: list[Glyph], font_size: float) -> Iterator[Glyph]:
    right = glyphs[0].right
    yield glyphs[0]
    for previous, glyph in pairwise(glyphs):
        # Some glyphs have tight boxes, so a narrow gap alone is no evidence of a space.
        min_gap_em = _MIN_SPACE_EM if previous.is_word_edge and glyph.is_word_edge else 2 * _MIN_SPACE_EM
        if glyph.left - right > min_gap_em * font_size:
            yield Glyph(" ", right, glyph.left, -1)
        yield glyph
        right = max(right, glyph.right)


def _reverse_runs(glyphs: list[Glyph], run_pattern: re.Pattern[str]) -> list[Glyph]:
    classes = "".join(_classify_character(glyph.text[0]) for glyph in glyphs)
    ordered_glyphs = glyphs.copy()
    for run in run_pattern.finditer(classes):
        ordered_glyphs[run.start() : run.end()] = glyphs[run.start() : run.end()][::-1]
    return ordered_glyphs


def _classify_character(character: str) -> str:
    if RIGHT_TO_LEFT_PATTERN.match(character):
        return "R"
    return "D" if character.isdigit() else "L" if character.isalpha() else character
