"""Access to the XML parts, styles and metadata of an OpenDocument package."""

import re
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from app.errors import UnreadableFile
from app.providers.parsers.formats import ENCRYPTED_FILE_MESSAGE
from app.providers.parsers.inline_format import TextStyle
from app.providers.parsers.text_format import clean_title

DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
FO = "{urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0}"
OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
PRESENTATION = "{urn:oasis:names:tc:opendocument:xmlns:presentation:1.0}"
STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
XLINK = "{http://www.w3.org/1999/xlink}"


def check_not_encrypted(archive: ZipFile) -> None:
    if b"encryption-data" in read_part(archive, "META-INF/manifest.xml"):
        raise UnreadableFile(ENCRYPTED_FILE_MESSAGE)


def read_part(archive: ZipFile, path: str) -> bytes:
    """Return the content of the optional part `path`, or b"" if it is missing."""
    return archive.read(path) if path in archive.NameToInfo else b""


def parse_part(archive: ZipFile, path: str) -> Element:
    """Return the root of the optional part `path`, or an empty element if it is missing."""
    return fromstring(read_part(archive, path) or b"<missing/>")


def read_title(archive: ZipFile) -> str | None:
    return clean_title(parse_part(archive, "meta.xml").findtext(".//{*}title"))


def parse_script(text_position: str) -> TextStyle | None:
    """Return the style for a `style:text-position` value such as "super 58%" or "-33% 58%"."""
    offset = text_position.partition(" ")[0]
    if offset == "sub" or offset.startswith("-"):
        return TextStyle.SUBSCRIPT
    return TextStyle.SUPERSCRIPT if offset.strip("0.%") else None


def get_font_name(properties: dict[str, str]) -> str | None:
    """Return the font in the attributes of `style:text-properties`, without the suffix of "Symbol1"."""
    name = properties.get(f"{STYLE}font-name") or properties.get(f"{FO}font-family")
    return re.sub(r"^Symbol\d+$", "Symbol", name.strip("'")) if name else None


def get_line_through(properties: dict[str, str]) -> str | None:
    """Return the strikethrough of `style:text-properties`. LibreOffice sometimes writes only its type."""
    return properties.get(f"{STYLE}text-line-through-style") or properties.get(
        f"{STYLE}text-line-through-type"
    )
