"""Parsers that convert files and fetched pages to the text that is stored and cited."""

from dataclasses import replace

from app.errors import UnreadableFile
from app.providers.document import Document
from app.providers.parsers.formats import SUPPORTED_SUFFIXES, Format, detect_format, translate_parser_errors
from app.providers.parsers.limits import MAX_CHARACTERS, MAX_FILE_BYTES, check_limit
from app.providers.parsers.text import decode_text, read_text
lazy from app.providers.parsers.docx.reader import read_docx
lazy from app.providers.parsers.epub import read_epub
lazy from app.providers.parsers.html.reader import read_html
lazy from app.providers.parsers.legacy_office import read_doc, read_ppt
lazy from app.providers.parsers.mail.message import parse_eml, read_message
lazy from app.providers.parsers.mail.outlook import parse_msg
lazy from app.providers.parsers.ocr.images import read_image
lazy from app.providers.parsers.opendocument.documents import read_odp, read_odt
lazy from app.providers.parsers.pdf.reader import read_pdf
lazy from app.providers.parsers.pptx import read_pptx
lazy from app.providers.parsers.rtf import read_rtf
lazy from app.providers.parsers.spreadsheet.csv import read_csv
lazy from app.providers.parsers.spreadsheet.ods import read_ods
lazy from app.providers.parsers.spreadsheet.xls import read_xls
lazy from app.providers.parsers.spreadsheet.xlsx import read_xlsx

__all__ = ["SUPPORTED_SUFFIXES", "read_file"]


def read_file(data: bytes, name: str, media_type: str | None = None) -> Document:
    """Parse `data` into a `Document`, or raise `UnreadableFile`. Thread-safe.

    `name` is a file name or a URL path. `media_type` is a complete Content-Type value, which may be wrong.
    """
    if not data:
        raise UnreadableFile("The file is empty.")
    check_limit(len(data), MAX_FILE_BYTES, "bytes")
    file_format = detect_format(data, name, media_type)
    with translate_parser_errors(file_format):
        document = _parse_format(file_format, data, media_type)
    check_limit(len(document.text), MAX_CHARACTERS, "characters of text")
    text = _remove_unstorable_characters(document.text)
    if not text.strip():
        raise UnreadableFile("The file is empty: it holds no text.")
    title = " ".join(_remove_unstorable_characters(document.title or "").split())
    return replace(document, text=text, title=title or None)


def _remove_unstorable_characters(text: str) -> str:
    """Return `text` without NUL characters and lone surrogates."""
    return text.encode(errors="ignore").decode().replace("\0", "")


def _parse_format(file_format: Format, data: bytes, media_type: str | None) -> Document:
    match file_format:
        case Format.HTML:
            return read_html(decode_text(data, media_type))
        case Format.PDF:
            return read_pdf(data)
        case Format.IMAGE:
            return read_image(data)
        case Format.DOCX:
            return read_docx(data)
        case Format.PPTX:
            return read_pptx(data)
        case Format.XLSX:
            return read_xlsx(data)
        case Format.DOC:
            return read_doc(data)
        case Format.PPT:
            return read_ppt(data)
        case Format.XLS:
            return read_xls(data)
        case Format.ODT:
            return read_odt(data)
        case Format.ODP:
            return read_odp(data)
        case Format.ODS:
            return read_ods(data)
        case Format.RTF:
            return read_rtf(data)
        case Format.EPUB:
            return read_epub(data)
        case Format.EML:
            return read_message(parse_eml(data))
        case Format.MSG:
            return read_message(parse_msg(data))
        case Format.ZIP:
            raise UnreadableFile("The file is a ZIP archive, not one document; upload it to a collection.")
        case Format.CSV:
            return read_csv(decode_text(data, media_type))
        case _:
            return read_text(decode_text(data, media_type), markdown=file_format is Format.MARKDOWN)
