"""Assembles the text of slides into a document with one page per slide."""

from app.errors import UnreadableFile
from app.providers.document import Document, UnreadPart
from app.providers.parsers.text_format import find_leading_heading

SPEAKER_NOTES_PREFIX = "Speaker notes: "


def build_deck(slides: list[str], metadata_title: str | None, unread: tuple[UnreadPart, ...]) -> Document:
    blank_pages = tuple(number for number, text in enumerate(slides, 1) if not text)
    if len(blank_pages) == len(slides):
        raise UnreadableFile("The deck is image-only or empty: no slide holds text. Save it as PDF for OCR.")
    # Prefer the first heading: the metadata title is often inherited from the deck's template.
    title = find_leading_heading(slides[0]) or metadata_title
    return Document(
        "\n\f\n".join(slides), title, pages=len(slides), pages_without_text=blank_pages, unread=unread
    )
