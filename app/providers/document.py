"""The result type of all file parsers and page fetchers."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True, slots=True)
class UnreadPart:
    """Content that a reader of the file sees, but that the stored text lacks.

    `name` locates it, as in "page 3" or "attachment scan.dwg". `reason` is a complete sentence.
    """

    name: str
    reason: str


@dataclass(frozen=True, slots=True)
class Document:
    r"""A file or page, converted to the text that is stored and cited.

    Plain text and Markdown are unchanged, apart from `\n` line endings. Other formats become blocks separated
    by a blank line: `#` headings, `- ` or `1. ` list items, fenced code, table rows as `| Header: value |
    Header: value |` lines, and a defined term on its own line with its definition directly below, indented by
    two spaces. If `pages` is set, a form feed separates pages or slides.
    Struck-out text is enclosed in `~~`, on each line separately.
    """

    text: str
    title: str | None = None
    published_at: date | None = None
    pages: int | None = None
    pages_without_text: tuple[int, ...] = ()
    blank_pages: tuple[int, ...] = ()
    """Those of `pages_without_text` that show nothing, and so have no unread content."""
    links: tuple[tuple[str, str], ...] = ()
    """The URL and label of each same-origin link, if links were requested."""
    ocr_pages: tuple[int, ...] = ()
    """The pages whose text comes, wholly or partly, from OCR."""
    unread: tuple[UnreadPart, ...] = ()
    """What could not be read, other than `pages_without_text`."""
    notices: tuple[str, ...] = ()
    """One sentence for each kind of content that was omitted on purpose, such as hidden columns."""
