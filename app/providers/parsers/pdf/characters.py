"""Gives the text of a PDF page, and the position and font of the character at any offset in it."""

import ctypes
import math
import re
from collections.abc import Iterator
from unicodedata import normalize

import pypdfium2
import pypdfium2.raw as pdfium

# PDFium emits this character for a hyphen at the end of a line, and omits the line break.
HYPHENATION_MARKER = "\ufffe"
_SPECIAL_CHARACTER_PATTERN = re.compile("[\0-\x1f\xa0\xadﬀ-ﬄ\ufb1d-\ufdff\ufe70-\ufefc]")
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


class PageCharacters:
    """The characters of one page. Each query is a call to PDFium, so callers sample instead of scanning."""

    def __init__(self, text_page: pypdfium2.PdfTextPage) -> None:
        self._handle = text_page.raw
        self._double_buffers = [ctypes.c_double() for _ in range(4)]
        self._box = pdfium.FS_RECTF()
        self._matrix = pdfium.FS_MATRIX()
        # ctypes converts a reference that already exists faster than it creates one for each call.
        self._origin_references = ctypes.byref(self._double_buffers[0]), ctypes.byref(self._double_buffers[1])
        self._box_reference, self._matrix_reference = ctypes.byref(self._box), ctypes.byref(self._matrix)
        self._metrics_by_offset: dict[int, tuple[float, float, bool]] = {}
        self._x_ranges_by_offset: dict[int, tuple[float, float]] = {}
        self._font_name = ctypes.create_string_buffer(256)
        # Store one character per UTF-16 code unit, because PDFium's offsets count code units.
        text: str = text_page.get_text_range(errors="surrogatepass")
        has_surrogate_pairs = len(text.encode("utf-16-le", "surrogatepass")) != 2 * len(text)
        self.text = "".join(map(_to_utf16_units, text)) if has_surrogate_pairs else text
        self._are_offsets_indexes = len(self.text) == text_page.count_chars()

    def get_metrics(self, offset: int) -> tuple[float, float, bool]:
        """Return the font size and baseline of a character, and whether it is horizontal.

        The baseline of rotated text is measured relative to its own direction.
        """
        if metrics := self._metrics_by_offset.get(offset):
            return metrics
        x, y, _, _ = self._double_buffers
        matrix, char_index = self._matrix, self._get_char_index(offset)
        pdfium.FPDFText_GetMatrix(self._handle, char_index, self._matrix_reference)
        pdfium.FPDFText_GetCharOrigin(self._handle, char_index, *self._origin_references)
        font_size = pdfium.FPDFText_GetFontSize(self._handle, char_index) * math.hypot(matrix.c, matrix.d)
        is_horizontal = abs(matrix.a) >= abs(matrix.b)
        baseline = y.value if is_horizontal else -math.copysign(x.value, matrix.b)
        metrics = max(round(abs(font_size) * 2) / 2, 1), baseline, is_horizontal
        self._metrics_by_offset[offset] = metrics
        return metrics

    def get_baseline(self, offset: int) -> float:
        """Return the baseline of a horizontal character, at a third of the cost of `get_metrics`."""
        pdfium.FPDFText_GetCharOrigin(self._handle, self._get_char_index(offset), *self._origin_references)
        return self._double_buffers[1].value

    def get_font_name(self, offset: int) -> bytes:
        self._font_name.value = b""
        pdfium.FPDFText_GetFontInfo(
            self._handle, self._get_char_index(offset), self._font_name, len(self._font_name), None
        )
        return self._font_name.value

    def get_x_range(self, offset: int) -> tuple[float, float]:
        if not (x_range := self._x_ranges_by_offset.get(offset)):
            pdfium.FPDFText_GetLooseCharBox(self._handle, self._get_char_index(offset), self._box_reference)
            x_range = self._x_ranges_by_offset[offset] = self._box.left, self._box.right
        return x_range

    def iter_gap_ends(self, start: int, end: int, min_gap: float) -> Iterator[float]:
        """Yield the left edge of each text rectangle in the span that follows a gap wider than `min_gap`."""
        first_index = self._get_char_index(start)
        rect_count = pdfium.FPDFText_CountRects(
            self._handle, first_index, self._get_char_index(end - 1) - first_index + 1
        )
        left, top, right, bottom = self._double_buffers
        previous_right = math.inf
        for index in range(rect_count if rect_count > 1 else 0):
            pdfium.FPDFText_GetRect(self._handle, index, left, top, right, bottom)
            if left.value - previous_right > min_gap:
                yield left.value
            previous_right = right.value

    def _get_char_index(self, offset: int) -> int:
        if self._are_offsets_indexes:
            return offset
        return int(pdfium.FPDFText_GetCharIndexFromTextIndex(self._handle, offset))


def normalize_characters(text: str) -> str:
    """Return `text` stripped, with ligatures and presentation forms expanded and no control characters."""
    if _SURROGATE_PATTERN.search(text):
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "ignore")
    return _SPECIAL_CHARACTER_PATTERN.sub(_replace_special_character, text).strip()


def _replace_special_character(match: re.Match[str]) -> str:
    character = match[0]
    if character < " ":
        return " " if character == "\t" else ""
    # A soft hyphen in a PDF is a drawn glyph: some fonts map their hyphen and minus sign to it.
    return "-" if character == "\xad" else normalize("NFKC", character)


def _to_utf16_units(character: str) -> str:
    offset = ord(character) - 0x10000
    return character if offset < 0 else chr(0xD800 + (offset >> 10)) + chr(0xDC00 + (offset & 0x3FF))
