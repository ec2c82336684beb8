"""Decides which PDF pages need OCR, and merges its lines with those of the text layer."""

import math
import re
from contextlib import closing
from dataclasses import replace
from functools import partial

import pypdfium2
import pypdfium2.raw as pdfium
lazy from PIL import Image

from app.providers.parsers.ocr.layout import ScannedPage
from app.providers.parsers.ocr.session import MAX_CAPTION_CHARACTERS, MIN_PICTURE_FRACTION, OcrSession
from app.providers.parsers.pdf.graphics import PageGraphics, Rectangle
from app.providers.parsers.pdf.lines import Line
from app.providers.parsers.pdf.reading_order import insert_lines

_RENDER_DPI = 300
_MAX_RENDER_PIXELS = 10_000_000
_MIN_SCAN_FRACTION = 0.6
_MAX_STAMP_CHARACTERS = 700  # Court headers, Bates numbers and signature legends on a full-page scan.
_MIN_OUTLINE_PATH_COUNT = 100  # A page with this many paths and almost no text may draw its letters as paths.
_UNDECODED_PATTERN = re.compile("[\x80-\x9f\ue000-\uf8ff\ufffd]")
_WORD_PATTERN = re.compile(r"\w{2,}")
_LATIN_WORD_PATTERN = re.compile("[A-Za-z]{3,}")


def read_scanned_text(
    page: pypdfium2.PdfPage, number: int, lines: list[Line], graphics: PageGraphics, ocr: OcrSession
) -> ScannedPage | None:
    """Return the text layer's `lines` completed or replaced by OCR, or None if they stay as they are."""
    text = " ".join(line.text for line in lines)
    if _is_garbled(text):
        return _replace_garbled_text(page, number, lines, ocr)
    page_area = Rectangle(*page.get_bbox()).area or 1
    image_fraction = sum(image.area for image in graphics.images) / page_area
    is_scan = image_fraction >= _MIN_SCAN_FRACTION
    if is_scan and _has_ocr_layer(page):
        ocr.ocr_pages.add(number)
        return None
    if not (
        (not text and (graphics.images or graphics.paths))
        or (is_scan and len(text) <= _MAX_STAMP_CHARACTERS)
        or (image_fraction >= MIN_PICTURE_FRACTION and len(text) <= MAX_CAPTION_CHARACTERS)
        or (len(graphics.paths) >= _MIN_OUTLINE_PATH_COUNT and len(text) <= MAX_CAPTION_CHARACTERS / 4)
    ):
        if image_fraction >= MIN_PICTURE_FRACTION:
            ocr.skipped_picture_pages.add(number)
        return None
    for text_object in page.get_objects([pdfium.FPDF_PAGEOBJ_TEXT]):
        pdfium.FPDFPageObj_SetIsActive(text_object.raw, False)
    scan = ocr.recognize_page(number, partial(_render_page, page), max(page.get_size()))
    scanned_lines = [line for line in scan.lines if not _is_duplicate(line, lines)]
    if not scanned_lines:
        return None
    ocr.ocr_pages.add(number)
    return replace(scan, lines=insert_lines(scanned_lines, lines))


def _replace_garbled_text(
    page: pypdfium2.PdfPage, number: int, lines: list[Line], ocr: OcrSession
) -> ScannedPage | None:
    """Return the OCR of the rendered page, unless it confirms that the text layer is what the page shows."""
    text = " ".join(line.text for line in lines)
    scan = ocr.recognize_page(number, partial(_render_page, page), max(page.get_size()))
    if not scan.lines:
        ocr.record_failure(number, "The text layer appears to be garbled, and OCR could not replace it.")
        return scan if _is_undecoded(text) else None
    layer_words = set(_WORD_PATTERN.findall(text))
    words = _WORD_PATTERN.findall(" ".join(line.text for line in scan.lines))
    if 3 * sum(word in layer_words for word in words) >= len(words) and not _is_undecoded(text):
        ocr.discard_failure(number)
        return None
    ocr.ocr_pages.add(number)
    return scan


def _is_undecoded(text: str) -> bool:
    return len(_UNDECODED_PATTERN.findall(text)) > max(len(text) / 4, 10)


def _is_garbled(text: str) -> bool:
    """Return whether `text` looks like glyph codes, which a font without a Unicode mapping yields."""
    sample = text[:600].replace(" ", "")
    if len(sample) < 30:
        return False

    def count_characters(pattern: str) -> int:
        return len(sample) - len(re.sub(pattern, "", sample))

    letter_count = count_characters("[A-Za-z]+")
    # The single letters of a formula have few vowels too.
    is_mostly_words = len("".join(_LATIN_WORD_PATTERN.findall(text[:600]))) > 0.4 * len(sample)
    return (
        _is_undecoded(sample)
        or (is_mostly_words and count_characters("[AEIOUYaeiouy]+") < 0.2 * letter_count)
        or (count_characters(r"[!-#&'*+;<>?@]+") > 0.25 * len(sample) and len(set(sample)) > 15)
        or count_characters("[\xa1-\xff]+") > 0.6 * len(sample)
    )


def _has_ocr_layer(page: pypdfium2.PdfPage) -> bool:
    """Return whether a scanner has already put invisible text over the page's image."""
    return any(
        pdfium.FPDFTextObj_GetTextRenderMode(text_object.raw) == pdfium.FPDF_TEXTRENDERMODE_INVISIBLE
        for text_object in page.get_objects([pdfium.FPDF_PAGEOBJ_TEXT])
    )


def _is_duplicate(scanned_line: Line, lines: list[Line]) -> bool:
    words = _WORD_PATTERN.findall(scanned_line.text)
    nearby_text = " ".join(
        line.text for line in lines if abs(line.baseline - scanned_line.baseline) < line.font_size
    )
    return 2 * sum(word in nearby_text for word in words) > len(words)


def _render_page(page: pypdfium2.PdfPage) -> Image.Image:
    scale = min(_RENDER_DPI / 72, math.sqrt(_MAX_RENDER_PIXELS / math.prod(page.get_size())))
    with closing(page.render(scale, grayscale=True, draw_annots=False, may_draw_forms=False)) as bitmap:
        image: Image.Image = bitmap.to_pil().convert("L")
        return image
