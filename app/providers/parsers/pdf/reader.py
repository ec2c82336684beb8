"""Converts a PDF to text blocks, page by page."""

import math
import threading
from contextlib import closing
from dataclasses import replace
from statistics import mode

import pypdfium2
import pypdfium2.raw as pdfium

from app.errors import UnreadableFile
from app.providers.document import Document, UnreadPart
from app.providers.parsers.context import get_parse_context
from app.providers.parsers.limits import MAX_CHARACTERS, MAX_PAGES, check_limit
from app.providers.parsers.ocr.session import OcrSession
from app.providers.parsers.pdf.annotations import read_annotations
from app.providers.parsers.pdf.blocks import format_pages
from app.providers.parsers.pdf.characters import PageCharacters
from app.providers.parsers.pdf.contents import mark_contents_entries
from app.providers.parsers.pdf.form_fields import add_fields
from app.providers.parsers.pdf.graphics import Rectangle, read_graphics
from app.providers.parsers.pdf.grids import find_grids, find_rules
from app.providers.parsers.pdf.line_reader import read_lines
from app.providers.parsers.pdf.lines import Line
from app.providers.parsers.pdf.reading_order import join_fragments, sort_in_reading_order
from app.providers.parsers.pdf.ruled_tables import merge_ruled_tables
from app.providers.parsers.pdf.scans import read_scanned_text
from app.providers.parsers.pdf.unruled_tables import merge_unruled_tables
from app.providers.parsers.text_format import clean_title

# PDFium is not thread-safe, even across documents. Its objects must also be closed under this lock.
_PDFIUM_LOCK = threading.Lock()
_MIN_ROTATED_FRACTION = 0.7


def read_pdf(data: bytes) -> Document:
    ocr = OcrSession("page")
    with _PDFIUM_LOCK, closing(_open_pdf(data)) as pdf:
        check_limit(len(pdf), MAX_PAGES, "pages")
        title = clean_title(pdf.get_metadata_value("Title"))
        is_xfa_form = pdf.get_formtype() == pdfium.FORMTYPE_XFA_FULL
        pdf.init_forms()
        lines, comment_count = _read_lines_by_page(pdf, ocr)
    document = ocr.build_document(format_pages(lines), title, "The PDF is image-only or blank.")
    blank_pages = (number for number in document.pages_without_text if not ocr.has_unread_content(number))
    document = replace(document, blank_pages=tuple(blank_pages))
    if is_xfa_form:
        reason = "The PDF is a dynamic XFA form; print it to a new PDF to store its fields."
        document = replace(document, unread=(*document.unread, UnreadPart("form", reason)))
    if comment_count:
        document = replace(
            document, notices=(*document.notices, f"Pop-up comments ({comment_count}) were left out.")
        )
    return document


def _open_pdf(data: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise UnreadableFile("The PDF is encrypted; save a copy without the password.") from error
        raise


def _read_lines_by_page(pdf: pypdfium2.PdfDocument, ocr: OcrSession) -> tuple[list[list[Line]], int]:
    """Return the lines of each page in reading order, and the number of comments that were left out."""
    pages, character_count, comment_count = [], 0, 0
    for number, page in enumerate(pdf, 1):
        with closing(page):
            text_page, matrix = _load_upright_text(page)
            with closing(text_page):
                character_count += text_page.count_chars()
                check_limit(character_count, MAX_CHARACTERS, "characters of text")
                annotations = read_annotations(page, matrix)
                comment_count += annotations.comment_count
                characters, graphics = PageCharacters(text_page), read_graphics(page)
                rules = find_rules(graphics.paths)
                grids = find_grids(rules)
                strokes = graphics.find_horizontal_strokes() + annotations.strokes
                bounds = Rectangle(*page.get_bbox())
                lines = join_fragments(read_lines(characters, bounds, grids, strokes, annotations.fields))
                if struck_lines := [line for line in lines if "~~" in line.text]:
                    rules = find_rules(
                        [path for path in graphics.paths if not _is_strike(path.bounds, struck_lines)]
                    )
                    grids = find_grids(rules)
                if scan := read_scanned_text(page, number, lines, graphics, ocr):
                    lines, rules, grids = scan.lines, scan.rules, find_grids(scan.rules)
                lines = add_fields(mark_contents_entries(lines, len(pdf)), annotations.fields, grids)
                lines = merge_unruled_tables(merge_ruled_tables(lines, grids), rules, characters)
        pages.append(sort_in_reading_order(lines))
        get_parse_context().report_progress(number, len(pdf))
    return pages, comment_count


def _is_strike(bounds: Rectangle, struck_lines: list[Line]) -> bool:
    """Return whether the path at `bounds` runs through one of `struck_lines`, and so is no ruling line."""
    return any(
        line.baseline < bounds.bottom and bounds.top < line.baseline + 0.7 * line.font_size
        for line in struck_lines
    )


def _load_upright_text(page: pypdfium2.PdfPage) -> tuple[pypdfium2.PdfTextPage, pypdfium2.PdfMatrix]:
    """Return the text of `page` and the matrix that was applied to its content.

    The content is rotated if most of its text is rotated, as in a wide table.
    """
    if display_rotation := page.get_rotation():
        page.set_rotation(0)
    text_page = page.get_textpage()
    degrees = _detect_text_rotation(text_page)
    # Text with a negative font size is reported as rotated by 180 degrees, although it is upright.
    if not degrees or (degrees == 180 and not display_rotation):
        if display_rotation:
            page.set_rotation(display_rotation)
        return text_page, pypdfium2.PdfMatrix()
    text_page.close()
    matrix = pypdfium2.PdfMatrix().rotate(degrees, ccw=True)
    left, bottom, right, top = matrix.on_rect(*page.get_bbox())
    matrix = matrix.translate(-left, -bottom)
    for page_object in page.get_objects(max_depth=1):
        page_object.transform(matrix)
        pdfium.FPDFPageObj_TransformClipPath(page_object.raw, *matrix.get())
    page.set_mediabox(0, 0, right - left, top - bottom)
    page.set_cropbox(0, 0, right - left, top - bottom)
    return page.get_textpage(), matrix


def _detect_text_rotation(text_page: pypdfium2.PdfTextPage) -> int:
    """Return the clockwise rotation of most characters, in degrees.

    A small sample is checked first, because it is enough to recognize an unrotated page.
    """
    handle, character_count, degrees = text_page.raw, text_page.count_chars(), 0
    for sample_count in (4, 60):
        char_indexes = (character_count * step // (sample_count + 1) for step in range(1, sample_count + 1))
        angles = [
            round(math.degrees(pdfium.FPDFText_GetCharAngle(handle, char_index)) / 90) % 4 * 90
            for char_index in char_indexes
            if not pdfium.FPDFText_IsGenerated(handle, char_index)
        ]
        if not any(angles):
            return 0
        degrees = mode(angles)
    return degrees if angles.count(degrees) > _MIN_ROTATED_FRACTION * len(angles) else 0
