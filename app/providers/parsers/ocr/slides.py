"""Adds the text of pictures to the slides that consist of them."""

from collections.abc import Iterator
from typing import Any

from app.errors import UnreadableFile
from app.providers.document import Document
from app.providers.parsers.context import get_parse_context
from app.providers.parsers.ocr.session import MAX_CAPTION_CHARACTERS, MIN_PICTURE_FRACTION, OcrSession
from app.providers.parsers.pdf.blocks import format_pages
from app.providers.parsers.text_format import join_blocks
lazy from app.providers.parsers.ocr.images import open_image, recognize_lines

_NOTES_PREFIX = "Speaker notes: "


def build_deck_document(deck: Any, pages: list[str], title: str | None) -> Document:
    """Return the document of the python-pptx `deck`, whose slides have the texts `pages` without OCR."""
    ocr, texts = OcrSession("slide"), []
    for number, (slide, page) in enumerate(zip(deck.slides, pages, strict=True), 1):
        text, notes_prefix, notes = page.partition(_NOTES_PREFIX)
        pictures = list(_iter_large_pictures(slide, (deck.slide_width or 1) * (deck.slide_height or 1)))
        if pictures and len(text) > MAX_CAPTION_CHARACTERS:
            ocr.skipped_picture_pages.add(number)
        elif pictures:
            picture_texts = [_read_picture(picture, number, ocr) for picture in pictures]
            page = join_blocks([text.rstrip(), *picture_texts, notes_prefix + notes])
        texts.append(page)
        get_parse_context().report_progress(number, len(pages))
    return ocr.build_document(texts, title, "The deck is image-only or empty.")


def _iter_large_pictures(slide: Any, slide_area: int) -> Iterator[bytes]:
    """Yield the files of the slide's background, pictures and picture fills, except icons and logos."""
    for blip in slide.element.xpath(".//a:blip[@r:embed]"):
        # The background has no extent, nor has a picture that inherits the size of its placeholder.
        extent = blip.xpath(
            "(ancestor::*[local-name()='pic' or local-name()='sp'])[last()]//*[local-name()='ext'][@cx]"
        )
        if (
            not extent
            or int(extent[0].get("cx")) * int(extent[0].get("cy")) >= MIN_PICTURE_FRACTION * slide_area
        ):
            relationship = slide.part.rels.get(blip.rEmbed)
            if relationship and not relationship.is_external:
                yield relationship.target_part.blob


def _read_picture(data: bytes, slide_number: int, ocr: OcrSession) -> str:
    try:
        with open_image(data) as image:
            return format_pages([recognize_lines(image, slide_number, ocr)])[0]
    except OSError, UnreadableFile:
        ocr.record_failure(
            slide_number, "A picture is damaged, too large, or in a vector format such as EMF."
        )
        return ""
