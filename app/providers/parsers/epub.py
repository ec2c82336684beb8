"""Parser for EPUB books: the XHTML files of the spine, in reading order."""

import posixpath
import re
from contextlib import suppress
from datetime import date
from io import BytesIO
from urllib.parse import unquote
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from app.errors import UnreadableFile
from app.providers.document import Document, UnreadPart
from app.providers.parsers.html.reader import extract_fragment_text
from app.providers.parsers.limits import MAX_XML_BYTES, check_limit
from app.providers.parsers.text import decode_text
from app.providers.parsers.text_format import clean_title, join_blocks

# An HTML parser would read XHTML's <title/> or <script/> as a start tag that swallows the chapter.
_SELF_CLOSING_TAG_PATTERN = re.compile(r"<(?!br\b)([a-z][\w:]*+)([^<>]*)/>")
_STYLE_SHEET_LINK_PATTERN = re.compile(r"""<link\b[^<>]*\bhref=["']([^"'<>]+\.css)["'][^<>]*>""")
_MAX_STYLE_SHEET_BYTES = 500_000


def read_epub(data: bytes) -> Document:
    with ZipFile(BytesIO(data)) as archive:
        container = fromstring(archive.read("META-INF/container.xml"))
        package_path = container.findall(".//{*}rootfile")[0].attrib["full-path"]
        package = fromstring(archive.read(package_path))
        path_by_id = {
            item.get("id"): _resolve_path(package_path, item.attrib["href"])
            for item in package.iterfind("{*}manifest/{*}item")
        }
        paths = dict.fromkeys(
            path_by_id.get(item.get("idref"), "") for item in package.iterfind("{*}spine/{*}itemref")
        )
        if _list_encrypted_paths(archive).intersection(paths):
            raise UnreadableFile("The book is encrypted with DRM; upload a copy without DRM.")
        entries = [archive.NameToInfo[path] for path in paths if path in archive.NameToInfo]
        check_limit(sum(entry.file_size for entry in entries), MAX_XML_BYTES, "bytes of unpacked XML")
        text = join_blocks(_read_chapter(archive, entry.filename) for entry in entries if entry.file_size)
        unread = tuple(
            UnreadPart(f"chapter {path}", "The book lists this file but does not contain it.")
            for path in paths
            if path not in archive.NameToInfo
        )
    published_at = None
    with suppress(ValueError):
        published_at = date.fromisoformat(package.findtext(".//{*}date", "").strip()[:10])
    return Document(text, clean_title(package.findtext(".//{*}title")), published_at, unread=unread)


def _list_encrypted_paths(archive: ZipFile) -> set[str]:
    """Return the paths in encryption.xml, which also lists the obfuscated fonts of books without DRM."""
    if "META-INF/encryption.xml" not in archive.NameToInfo:
        return set()
    references = fromstring(archive.read("META-INF/encryption.xml")).iterfind(".//{*}CipherReference")
    return {unquote(reference.get("URI", "")) for reference in references}


def _read_chapter(archive: ZipFile, path: str) -> str:
    def inline_style_sheet(link: re.Match[str]) -> str:
        entry = archive.NameToInfo.get(_resolve_path(path, link[1]))
        if entry is None or entry.file_size > _MAX_STYLE_SHEET_BYTES:
            return ""
        return f"<style>{archive.read(entry).decode(errors='ignore')}</style>"

    markup = _STYLE_SHEET_LINK_PATTERN.sub(
        inline_style_sheet, decode_text(archive.read(path), None), count=10
    )
    return extract_fragment_text(_SELF_CLOSING_TAG_PATTERN.sub(r"<\1\2></\1>", markup))


def _resolve_path(base_path: str, href: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(base_path), unquote(href)))
