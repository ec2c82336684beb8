"""Detects a file's format from its leading bytes, its name and its Content-Type."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from io import BytesIO
from pathlib import PurePosixPath
from zipfile import BadZipFile, ZipFile

lazy from olefile import OleFileIO

from app.errors import UnreadableFile
from app.providers.parsers.limits import MAX_UNPACKED_BYTES, MAX_XML_BYTES, check_limit


class Format(Enum):
    """A supported file format. The value is its name in error messages."""

    TEXT = "text"
    MARKDOWN = "Markdown"
    HTML = "HTML"
    CSV = "CSV"
    PDF = "PDF"
    DOCX = "DOCX"
    PPTX = "PPTX"
    XLSX = "XLSX"
    DOC = "DOC"
    PPT = "PPT"
    XLS = "XLS"
    ODT = "ODT"
    ODP = "ODP"
    ODS = "ODS"
    RTF = "RTF"
    EPUB = "EPUB"
    EML = "EML"
    MSG = "MSG"
    ZIP = "ZIP"
    IMAGE = "image"


_FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".txt", ".text", ".rst", ".adoc", ".asciidoc"), Format.TEXT),
    **dict.fromkeys((".md", ".markdown", ".mdx"), Format.MARKDOWN),
    **dict.fromkeys((".html", ".htm", ".xhtml"), Format.HTML),
    **dict.fromkeys((".csv", ".tsv"), Format.CSV),
    **dict.fromkeys((".xlsx", ".xlsm"), Format.XLSX),
    **dict.fromkeys(
        (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".gif", ".bmp", ".avif", ".jp2"), Format.IMAGE
    ),
    ".pdf": Format.PDF,
    ".docx": Format.DOCX,
    ".pptx": Format.PPTX,
    ".doc": Format.DOC,
    ".ppt": Format.PPT,
    ".xls": Format.XLS,
    ".odt": Format.ODT,
    ".odp": Format.ODP,
    ".ods": Format.ODS,
    ".rtf": Format.RTF,
    ".epub": Format.EPUB,
    ".eml": Format.EML,
    ".msg": Format.MSG,
    ".zip": Format.ZIP,
}
SUPPORTED_SUFFIXES = frozenset(_FORMAT_BY_SUFFIX)

_FORMAT_BY_MEDIA_TYPE = {
    "text/html": Format.HTML,
    "application/xhtml+xml": Format.HTML,
    "text/markdown": Format.MARKDOWN,
    "text/csv": Format.CSV,
    "text/tab-separated-values": Format.CSV,
    "application/pdf": Format.PDF,
    "message/rfc822": Format.EML,
}
_FORMAT_BY_ZIP_DIRECTORY = {"word": Format.DOCX, "ppt": Format.PPTX, "xl": Format.XLSX}
# OpenDocument and EPUB files declare their type in a member named "mimetype".
_FORMAT_BY_PACKAGE_TYPE = {
    b"application/vnd.oasis.opendocument.text": Format.ODT,
    b"application/vnd.oasis.opendocument.presentation": Format.ODP,
    b"application/vnd.oasis.opendocument.spreadsheet": Format.ODS,
    b"application/epub+zip": Format.EPUB,
}
_FORMAT_BY_OLE_STREAM = {
    "__properties_version1.0": Format.MSG,
    "worddocument": Format.DOC,
    "powerpoint document": Format.PPT,
    "workbook": Format.XLS,
    "book": Format.XLS,
}
_BINARY_FORMATS = (
    Format.PDF,
    Format.RTF,
    Format.ZIP,
    Format.IMAGE,
    *_FORMAT_BY_PACKAGE_TYPE.values(),
    *_FORMAT_BY_ZIP_DIRECTORY.values(),
    *_FORMAT_BY_OLE_STREAM.values(),
)
ZIP_SIGNATURE = b"PK\x03\x04"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
IMAGE_SIGNATURE_PATTERN = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|II[*+]\0|MM\0[*+]|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}.{4}[\x0c-\x7c]\0"
    rb"|.{4}ftypavif|\0\0\0\x0cjP  ",
    re.S,
)
RTF_SIGNATURE = b"{\\rtf"
# Text-based formats that contain drawing or formatting commands rather than prose.
_UNSUPPORTED_TEXT_SUFFIXES = {".svg", ".ps", ".eps", ".mht", ".mhtml"}
_HTML_START_PATTERN = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype\s+html|html[\s>])", re.I
)
_HTML_EXPORT_PATTERN = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|head|meta|style|body|div|table)\b", re.I
)
_TSV_EXPORT_PATTERN = re.compile(rb"(?:\xff\xfe|(?![^\t]*\0))[^<\t]*\t")
ENCRYPTED_FILE_MESSAGE = "The file is encrypted; save a copy without the password."
_UNSUPPORTED_TYPE_MESSAGE = (
    f"The file is of an unsupported type; save it as one of: {', '.join(item.value for item in Format)}."
)


def is_declared_email(name: str, media_type: str | None) -> bool:
    """Return whether `name` or `media_type` declares an EML file, a format that has no signature."""
    return name.lower().endswith(".eml") or (media_type or "").lower().startswith("message/rfc822")


def detect_format(data: bytes, name: str, media_type: str | None) -> Format:
    """Return the format of `data`, or raise `UnreadableFile` if it is unsupported.

    The content takes precedence where it is conclusive, because `name` and `media_type` are often wrong.
    """
    suffix = PurePosixPath(name).suffix.lower()
    suffix_format = _FORMAT_BY_SUFFIX.get(suffix)
    mime_type = (media_type or "").partition(";")[0].strip().lower()
    declared_format = _FORMAT_BY_MEDIA_TYPE.get(mime_type)
    prefix = data[:1024]
    if prefix.startswith(b"%PDF-") or (Format.PDF in (suffix_format, declared_format) and b"%PDF-" in prefix):
        return Format.PDF
    if IMAGE_SIGNATURE_PATTERN.match(prefix):
        return Format.IMAGE
    if prefix.startswith(ZIP_SIGNATURE):
        return _detect_zip_format(data, suffix)
    if prefix.startswith(OLE_SIGNATURE):
        return _detect_ole_format(data)
    if prefix.startswith(RTF_SIGNATURE):
        return Format.RTF
    # Many web applications export HTML or tab-separated text under an Office suffix.
    if suffix_format in (Format.DOC, Format.XLS) and _HTML_EXPORT_PATTERN.match(prefix):
        return Format.HTML
    if suffix_format is Format.XLS and _TSV_EXPORT_PATTERN.match(prefix):
        return Format.CSV
    if declared_format is Format.HTML and (
        suffix_format is None or suffix_format is Format.HTML or _HTML_START_PATTERN.match(prefix)
    ):
        return Format.HTML
    if suffix in _UNSUPPORTED_TEXT_SUFFIXES or mime_type == "image/svg+xml":
        raise UnreadableFile(_UNSUPPORTED_TYPE_MESSAGE)
    file_format = suffix_format or declared_format
    if file_format is None:
        return Format.HTML if _HTML_START_PATTERN.match(prefix) else Format.TEXT
    if file_format in _BINARY_FORMATS:
        raise UnreadableFile(
            f"The file is damaged, or is not the {file_format.value} file that it is said to be."
        )
    return file_format


@contextmanager
def translate_parser_errors(file_format: Format) -> Iterator[None]:
    """Raise `UnreadableFile` in place of any exception from the parser of `file_format`."""
    try:
        yield
    except UnreadableFile, ImportError, KeyboardInterrupt, SystemExit:
        raise
    # Each parser raises its own exception types for a corrupt file, and a Rust panic is not an `Exception`.
    except BaseException as error:
        raise UnreadableFile(f"The file is damaged and cannot be read as {file_format.value}.") from error


def _detect_ole_format(data: bytes) -> Format:
    """Return the format of the OLE compound file `data`, from the names of its top-level streams."""
    try:
        with OleFileIO(BytesIO(data)) as compound_file:
            stream_names = {entry.name.lower() for entry in compound_file.root.kids}
    except Exception as error:  # olefile raises many exception types for a corrupt file.
        raise UnreadableFile("The file is damaged: its OLE container cannot be opened.") from error
    if stream_names & {"encryptedpackage", "encryptedsummary"}:
        raise UnreadableFile(ENCRYPTED_FILE_MESSAGE)
    for stream_name, file_format in _FORMAT_BY_OLE_STREAM.items():
        if stream_name in stream_names:
            return file_format
    raise UnreadableFile(_UNSUPPORTED_TYPE_MESSAGE)


def _detect_zip_format(data: bytes, suffix: str) -> Format:
    """Return the format of the ZIP-based file `data`, and check the limits on its unpacked size."""
    try:
        with ZipFile(BytesIO(data)) as archive:
            members = archive.infolist()
            package_type = _read_package_type(archive)
    except (BadZipFile, ValueError, RuntimeError, EOFError, OSError, zlib.error) as error:
        raise UnreadableFile("The file is damaged: its ZIP container cannot be opened.") from error
    xml_parts = [member for member in members if member.filename.endswith((".xml", ".rels"))]
    part_formats = (_FORMAT_BY_ZIP_DIRECTORY.get(part.filename.partition("/")[0]) for part in xml_parts)
    file_format = _FORMAT_BY_PACKAGE_TYPE.get(package_type) or next(filter(None, part_formats), None)
    is_package = package_type in _FORMAT_BY_PACKAGE_TYPE or any(
        part.filename == "[Content_Types].xml" for part in xml_parts
    )
    if suffix == ".zip" and not (file_format and is_package):
        return Format.ZIP
    if file_format is None:
        # Another suffix marks an application's own ZIP-based format, such as .pages or .jar.
        if not suffix:
            return Format.ZIP
        raise UnreadableFile(_UNSUPPORTED_TYPE_MESSAGE)
    # zipfile never extracts more than a member's declared size, so these sums are reliable.
    check_limit(sum(member.file_size for member in members), MAX_UNPACKED_BYTES, "bytes unpacked")
    check_limit(sum(part.file_size for part in xml_parts), MAX_XML_BYTES, "bytes of unpacked XML")
    return file_format


def _read_package_type(archive: ZipFile) -> bytes:
    if "mimetype" not in archive.NameToInfo:
        return b""
    with archive.open("mimetype") as content:
        return content.read(100).strip().removesuffix(b"-template")
