"""Parser for plain text and Markdown, which are stored unchanged."""

import re
from typing import Any

lazy import chardet
lazy from chardet.registry import lookup_encoding

from app.errors import UnreadableFile
from app.providers.document import Document
from app.providers.parsers.limits import MAX_CHARACTERS, check_limit

_CHARSET_PATTERN = re.compile(r"charset\s*=\s*[\"']?([\w.:-]+)", re.I | re.ASCII)
_META_CHARSET_PATTERN = re.compile(rf"<meta\b[^<>]*?{_CHARSET_PATTERN.pattern}", re.I | re.ASCII)
_WESTERN_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "iso2022_jp_2", "iso2022_kr", "hz"),
)
# A non-ASCII byte inside a word, other than the quotation marks, dashes and space of Windows-1252.
_LETTER_BYTE_PATTERN = re.compile(
    rb"[\x80-\x90\x98-\x9f\xa1-\xff](?:(?<=[A-Za-z\x80-\xff].)|(?=[A-Za-z\x80-\xff]{3}))"
)
_MIN_DISTINCT_LETTER_BYTES = 3
_FRONT_MATTER_PATTERN = re.compile(r"---\n(.*?)\n---\n", re.S)
_TITLE_FIELD_PATTERN = re.compile(r"^title: *([\"']?)(\w.*?)\1 *$", re.M)
_ATX_TITLE_PATTERN = re.compile(r"\s*# +(.+)")
# An underlined Markdown or reStructuredText title, or AsciiDoc's "= Title".
_UNDERLINED_TITLE_PATTERN = re.compile(r"\s*(?:= +(\w.*)|(?:[=*#]{3,}\n *)?(\S.*)\n[=*#]{3,} *$)", re.M)
# reStructuredText labels, comments and fields, which may precede the title.
_RST_DIRECTIVES_PATTERN = re.compile(r"\A(?:\s*+(?:\.\. |:[\w-]+:(?!`)).*+)++")
_RST_ROLE_PATTERN = re.compile(r":[a-z]{1,12}:`([^`]+)`")


def decode_text(data: bytes, media_type: str | None) -> str:
    """Decode `data` to text with LF line endings, using the charset in `media_type` as a hint."""
    options: dict[str, Any] = {"max_bytes": len(data)} | _get_detection_options(data, media_type)
    encoding = chardet.detect(data, prefer_superset=True, compat_names=False, **options)["encoding"]
    if encoding is None:
        raise UnreadableFile("The file is binary data of an unsupported type, not text.")
    text = data.decode(encoding, "replace")
    check_limit(len(text), MAX_CHARACTERS, "characters of text")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _get_detection_options(data: bytes, media_type: str | None) -> dict[str, Any]:
    """Return the options that restrict chardet to the plausible encodings for the declared charset."""
    charset_match = _CHARSET_PATTERN.search(media_type or "") or _META_CHARSET_PATTERN.search(
        data[:1024].decode("latin-1")
    )
    declared_encoding = lookup_encoding(charset_match[1]) if charset_match else None
    if declared_encoding not in (None, "utf-8", "ascii"):
        # UTF-8 remains a candidate: servers often mislabel it.
        return {"include_encodings": [declared_encoding, "utf-8", "utf-8-sig", "cp1252"]}
    # chardet rejects UTF-8 for one invalid byte. Any valid multi-byte character confirms the declaration.
    if declared_encoding == "utf-8" and not data.decode(errors="ignore").isascii():
        # A prefix is sufficient to recognize a byte order mark or binary data.
        encodings = ["utf-8", "utf-8-sig", "utf-16"]
        return {"include_encodings": encodings, "no_match_encoding": "utf-8", "max_bytes": 256}
    # chardet tells code pages apart by their letters. Without enough of them, it turns "€" into "א".
    letter_bytes = set()
    for match in () if data.isascii() else _LETTER_BYTE_PATTERN.finditer(data):
        letter_bytes.add(match[0])
        if len(letter_bytes) == _MIN_DISTINCT_LETTER_BYTES:
            return {}
    return {"include_encodings": _WESTERN_ENCODINGS}


def read_text(text: str, *, markdown: bool) -> Document:
    """Return `text` as a `Document`, with the title from its front matter or leading heading, if any."""
    prefix = text[:4000]
    if front_matter := _FRONT_MATTER_PATTERN.match(prefix):
        if title_field := _TITLE_FIELD_PATTERN.search(front_matter[1]):
            return Document(text, title_field[2])
        prefix = prefix[front_matter.end() :]
    if markdown and (heading := _ATX_TITLE_PATTERN.match(prefix)):
        return Document(text, heading[1].strip().removesuffix(" #"))
    title_match = _UNDERLINED_TITLE_PATTERN.match(_RST_DIRECTIVES_PATTERN.sub("", prefix, count=1))
    return Document(
        text, _RST_ROLE_PATTERN.sub(r"\1", title_match[1] or title_match[2]) if title_match else None
    )
