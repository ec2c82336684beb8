"""Parser for image files, with one page for each frame of a TIFF."""

from functools import partial
from io import BytesIO

from PIL import Image

from app.errors import UnreadableFile
from app.providers.document import Document
from app.providers.parsers.context import get_parse_context
from app.providers.parsers.limits import MAX_PAGES, check_limit
from app.providers.parsers.ocr.preprocessing import convert_to_grayscale
from app.providers.parsers.ocr.session import OcrSession
from app.providers.parsers.pdf.blocks import format_pages
from app.providers.parsers.pdf.grids import find_grids
from app.providers.parsers.pdf.lines import Line
from app.providers.parsers.pdf.reading_order import sort_in_reading_order
from app.providers.parsers.pdf.ruled_tables import merge_ruled_tables
from app.providers.parsers.pdf.unruled_tables import merge_unruled_tables

MAX_IMAGE_PIXELS = 150_000_000
# Pillow also opens formats that it passes to other programs, such as EPS. Those are excluded.
_PILLOW_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "JPEG2000")
_SHORT_SIDE_POINTS = 612  # An image has no reliable physical size, so it is laid out as a letter page.


def read_image(data: bytes) -> Document:
    ocr = OcrSession("page")
    with open_image(data) as image:
        # The frames of other formats are an animation or a preview.
        page_count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        check_limit(page_count, MAX_PAGES, "pages")
        pages = []
        for index in range(page_count):
            image.seek(index)
            pages.append(recognize_lines(image, index + 1, ocr))
            get_parse_context().report_progress(index + 1, page_count)
    return ocr.build_document(format_pages(pages), None, "No text could be read from the image.")


def open_image(data: bytes) -> Image.Image:
    try:
        return Image.open(BytesIO(data), formats=_PILLOW_FORMATS)
    except Image.DecompressionBombError as error:
        raise UnreadableFile(
            f"The image is past the limit of {MAX_IMAGE_PIXELS:,} pixels; scale it down."
        ) from error


def recognize_lines(image: Image.Image, page_number: int, ocr: OcrSession) -> list[Line]:
    """Return the lines and tables of `image` in reading order."""
    check_limit(image.width * image.height, MAX_IMAGE_PIXELS, "pixels")
    long_side_points = _SHORT_SIDE_POINTS * min(max(image.size) / min(image.size), 4)
    page = ocr.recognize_page(page_number, partial(convert_to_grayscale, image), long_side_points)
    if page.lines:
        ocr.ocr_pages.add(page_number)
    lines = merge_ruled_tables(page.lines, find_grids(page.rules))
    return sort_in_reading_order(merge_unruled_tables(lines, page.rules, None))
