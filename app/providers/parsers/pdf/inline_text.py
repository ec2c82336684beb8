"""Restores what PDFium's plain text omits: superscripts, strike-outs, symbol glyphs and narrow spaces."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from heapq import nlargest
from itertools import pairwise
from statistics import median_low
from unicodedata import normalize

from app.providers.parsers.inline_format import TextStyle, mark_text, resolve_marks
from app.providers.parsers.pdf.characters import HYPHENATION_MARKER, PageCharacters, normalize_characters
from app.providers.parsers.pdf.graphics import Rectangle
from app.providers.parsers.symbol_fonts import decode_symbols

FRACTION_BAR = "/\0"  # Replaces the line break between a numerator and its denominator.
_NUMERIC_TOKEN_PATTERN = re.compile(r"(?<![^\s\ufffe.…])[^ \d]*+\d[^ ]*")
_DIGITS_PATTERN = re.compile(r"\d+")
_SYMBOL_FONT_PATTERN = re.compile(rb"(?:\w{6}\+)?(symbol|w[a-z]+dings)(?:mt)?[ -]?([23]?)(?:[-,].*)?", re.I)
_TOKEN_PATTERN = re.compile(r"[^\s\0]{2,}")
_LONG_WORD_PATTERN = re.compile("[A-Za-zÀ-ԯ]{8,40}")
# Private-use codes, and the Latin-1 characters at the Symbol font's codes for µ Ω ≤ ≥ × ≠ ≈ beside a figure.
_SYMBOL_CODE_PATTERN = re.compile(
    "[\uf020-\uf0ff]|[mW£³´¹»](?:(?<=\\d.)(?![a-z]{3})|(?<=\\d .)(?![a-z]{3})|(?<![mW])(?= ?\\d))"
)
_COMBINING_ACCENTS = dict(zip("¨´`ˆ^˜ˇ¸", "\u0308\u0301\u0300\u0302\u0302\u0303\u030c\u0327", strict=True))
_ACCENT_PATTERN = re.compile(f"[{''.join(_COMBINING_ACCENTS)}]([A-Za-zı])")
_SYMBOL_SIGN_CODES = "\uf02d\uf06d\uf0a3\uf0b0\uf0b1\uf0b3\uf0b7\uf0bb"  # − µ ≤ ° ± ≥ • ≈
_SAMPLE_WORD_COUNT = 4
_MIN_SPACE_EM = 0.11  # Kerning is narrower than this, and the spaces of tightly justified text are wider.
_MIN_SCRIPT_SHIFT_EM = 0.1
_MAX_STRIKE_OVERHANG_EM = 2  # A longer line is a border or a chart's grid line.


class InlineFormatter:
    """Formats spans of one page's text. `strokes` are the horizontal lines that may strike text out."""

    def __init__(self, characters: PageCharacters, strokes: list[Rectangle]) -> None:
        self._characters = characters
        self._text = characters.text
        self._strokes = sorted(strokes, key=lambda stroke: stroke.center_y)
        self._stroke_ys = [stroke.center_y for stroke in self._strokes]
        # Missing spaces produce long words, so a sample of the longest shows whether the page has any.
        longest_words = nlargest(
            _SAMPLE_WORD_COUNT, _LONG_WORD_PATTERN.finditer(self._text), key=lambda word: len(word[0])
        )
        self._has_missing_spaces = any(any(self._iter_missing_spaces(*word.span())) for word in longest_words)

    def find_struck_offsets(self, start: int, end: int, font_size: float, baseline: float) -> set[int]:
        """Return the offsets of the characters of a line that a stroke crosses."""
        first_index = bisect_left(self._stroke_ys, baseline + 0.15 * font_size)
        strokes = self._strokes[first_index : bisect_left(self._stroke_ys, baseline + 0.55 * font_size)]
        if not strokes:
            return set()
        centers = sorted(
            (sum(self._characters.get_x_range(offset)) / 2, offset)
            for offset in range(start, end)
            if self._text[offset] > " "
        )
        struck_offsets: set[int] = set()
        for stroke in strokes:
            crossed = centers[bisect_left(centers, (stroke.left,)) : bisect_left(centers, (stroke.right,))]
            if (
                crossed
                and stroke.top - stroke.bottom < 0.45 * font_size
                and max(crossed[0][0] - stroke.left, stroke.right - crossed[-1][0])
                < _MAX_STRIKE_OVERHANG_EM * font_size
                # The bar of a fraction is at the same height, but its characters are off the baseline.
                and any(
                    abs(self._characters.get_baseline(offset) - baseline) < font_size / 5
                    for _, offset in crossed
                )
            ):
                struck_offsets.update(offset for _, offset in crossed)
        return struck_offsets

    def format_span(
        self, start: int, end: int, font_size: float, baseline: float, struck_offsets: set[int]
    ) -> str:
        """Return the stored text of a span of the line that has `font_size` and `baseline`."""
        symbols = {
            code.start(): self._decode_symbol(code.start())
            for code in _SYMBOL_CODE_PATTERN.finditer(self._text, start, end)
        }
        symbols.update(self._iter_accented_letters(start, end))
        scripts = dict(self._iter_scripts(start, end, font_size, baseline))
        spaces = set(self._iter_missing_spaces(start, end)) if self._has_missing_spaces else ()
        if not (symbols or scripts or spaces or struck_offsets):
            return normalize_characters(self._text[start:end])
        parts = []
        for offset in range(start, end):
            part = symbols.get(offset, self._text[offset])
            if part > " " and part != HYPHENATION_MARKER:
                part = mark_text(part, scripts[offset]) if offset in scripts else part
                part = mark_text(part, TextStyle.STRUCK) if offset in struck_offsets else part
            parts.append(" " + part if offset in spaces and offset not in scripts else part.strip("\0"))
        return normalize_characters(resolve_marks("".join(parts)))

    def _decode_symbol(self, offset: int) -> str:
        font_name, character = self._characters.get_font_name(offset), self._text[offset]
        if b"OpenSymbol" in font_name:
            # LibreOffice substitutes this font for both, and keeps their private-use codes.
            is_bullet = self._text[offset - 1 : offset] in "\n" and character not in _SYMBOL_SIGN_CODES
            family = "Wingdings" if is_bullet or character > "\uf0fa" else "Symbol"
            return decode_symbols(character, family, private_use_only=True)
        font = _SYMBOL_FONT_PATTERN.fullmatch(font_name)
        return decode_symbols(character, b" ".join(font.groups()).decode().strip() if font else None)

    def _iter_accented_letters(self, start: int, end: int) -> Iterator[tuple[int, str]]:
        """Yield the replacements that combine a letter with an accent drawn over it, as TeX draws "ö"."""
        for pair in _ACCENT_PATTERN.finditer(self._text, start, end):
            accent, letter = pair.start(), pair.start() + 1
            if sum(self._characters.get_x_range(accent)) / 2 > self._characters.get_x_range(letter)[0]:
                yield accent, ""
                yield letter, normalize("NFC", pair[1].replace("ı", "i") + _COMBINING_ACCENTS[pair[0][0]])

    def _iter_missing_spaces(self, start: int, end: int) -> Iterator[int]:
        """Yield the offsets of the characters that follow a gap between words, but no space."""
        gaps: dict[int, float] = {}
        for token in _TOKEN_PATTERN.finditer(self._text, start, end):
            x_ranges = map(self._characters.get_x_range, range(*token.span()))
            for offset, (previous, current) in enumerate(pairwise(x_ranges), token.start() + 1):
                gaps[offset] = current[0] - previous[1]
        if not gaps:
            return
        font_size = max(self._characters.get_metrics(offset)[0] for offset in (min(gaps), max(gaps)))
        letter_spacing = median_low(gaps.values())
        min_gap = max(letter_spacing + _MIN_SPACE_EM * font_size, 0.05 * font_size)
        for offset, gap in gaps.items():
            context = self._text[max(offset - 2, 0) : offset + 1]
            # Never split a figure at its punctuation, or text in a script that has no spaces.
            if gap > min_gap and max(context) < "\u2e80" and not re.search(r"\d(?:[.,]\d|[.,%])$", context):
                yield offset

    def _iter_scripts(
        self, start: int, end: int, font_size: float, baseline: float
    ) -> Iterator[tuple[int, TextStyle]]:
        """Yield the offset and style of each superscript and subscript character.

        Only tokens that contain a digit are examined: there, 10⁶ would otherwise be read as 106.
        """
        if not _DIGITS_PATTERN.search(self._text, start, end):
            return
        get_baseline, tolerance = self._characters.get_baseline, _MIN_SCRIPT_SHIFT_EM * font_size
        for token in _NUMERIC_TOKEN_PATTERN.finditer(self._text, start, end):
            if FRACTION_BAR in token[0]:
                continue
            token_start, token_end = token.span()
            probe_offsets = {token_start, token_end - 1}
            for digits in _DIGITS_PATTERN.finditer(self._text, token_start, token_end):
                probe_offsets.add(digits.end() - 1)
            if any(abs(get_baseline(offset) - baseline) > tolerance for offset in probe_offsets):
                yield from self._iter_token_scripts(token_start, token_end, token_start == start, baseline)

    def _iter_token_scripts(
        self, start: int, end: int, is_first_token: bool, line_baseline: float
    ) -> Iterator[tuple[int, TextStyle]]:
        metrics = {
            offset: self._characters.get_metrics(offset)
            for offset in range(start, end)
            if self._text[offset] > " "
        }
        # The reference is the largest character, or of equal ones the closest to the line's baseline. A token
        # that is raised as a whole is compared with the word before it.
        candidates = list(metrics.values())
        if not is_first_token and len(set(candidates)) == 1:
            candidates.append(self._characters.get_metrics(len(self._text[:start].rstrip(" \0")) - 1))
        size, baseline, _ = max(candidates, key=lambda metric: (metric[0], -abs(metric[1] - line_baseline)))
        scripts = {}
        for offset, (character_size, character_baseline, _) in metrics.items():
            shift = (character_baseline - baseline) / size
            if (_MIN_SCRIPT_SHIFT_EM if character_size < size else 0.25) < abs(shift) < 1:
                scripts[offset] = TextStyle.SUPERSCRIPT if shift > 0 else TextStyle.SUBSCRIPT
        unshifted_text = "".join(self._text[offset] for offset in metrics if offset not in scripts)
        # The number that starts a footnote needs a mark only if a figure follows it.
        if not (is_first_token and start in scripts) or unshifted_text[:1].isdigit():
            yield from scripts.items()
