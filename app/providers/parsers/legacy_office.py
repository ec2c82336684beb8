"""Parsers for DOC and PPT files (Office 97-2003), on the intermediate representation of office-oxide."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal

import anydoc
import office_oxide

from app.errors import UnreadableFile
from app.providers.document import Document, UnreadPart
from app.providers.parsers.anydoc_blocks import iter_labeled_items, parse_document
from app.providers.parsers.cell_grid import EMPTY_CELL, Cell, format_cell_grid
from app.providers.parsers.doc_symbols import decode_doc_symbols
from app.providers.parsers.formats import ENCRYPTED_FILE_MESSAGE
from app.providers.parsers.inline_format import TextStyle, mark_text, resolve_marks
from app.providers.parsers.limits import MAX_CELLS, MAX_PAGES, check_limit
from app.providers.parsers.slides import SPEAKER_NOTES_PREFIX, build_deck
from app.providers.parsers.symbol_fonts import decode_symbols
from app.providers.parsers.text_format import (
    clean_title,
    collapse_whitespace,
    find_leading_heading,
    format_heading,
    format_list_item,
    join_blocks,
)

type Node = dict[str, Any]
type LabelsByText = defaultdict[str, deque[str | None]]

_SCRIPT_BY_ALIGNMENT = {"superscript": TextStyle.SUPERSCRIPT, "subscript": TextStyle.SUBSCRIPT}
_LABEL_KEY_CHARACTERS = 30


def read_doc(data: bytes) -> Document:
    data, lost_symbol_count = decode_doc_symbols(data)
    root = _parse_file(data, "doc")
    # office-oxide has superscripts and omits hidden text, but only anydoc computes list and heading numbers.
    labels: LabelsByText = defaultdict(deque)
    headings: deque[str] = deque()
    _collect_numbers(parse_document(data, "doc").blocks, labels, headings)
    formatter = _ElementFormatter(labels, headings)
    text = join_blocks(
        block for section in root["sections"] for block in formatter.iter_blocks(section["elements"])
    )
    title = clean_title(root["metadata"].get("title")) or find_leading_heading(text)
    if lost_symbol_count:
        reason = (
            f'Characters in a symbol font ({lost_symbol_count}) are stored as "?"; save the file as DOCX.'
        )
        formatter.unread.append(UnreadPart("symbols", reason))
    return Document(text, title, unread=tuple(formatter.unread))


def read_ppt(data: bytes) -> Document:
    root = _parse_file(data, "ppt")
    check_limit(len(root["sections"]), MAX_PAGES, "slides")
    formatter = _ElementFormatter(defaultdict(deque), deque())
    slides = []
    for section in root["sections"]:
        notes = join_blocks(formatter.iter_blocks(section.get("speaker_notes") or ()))
        slides.append(
            join_blocks([*formatter.iter_blocks(section["elements"]), notes and SPEAKER_NOTES_PREFIX + notes])
        )
    return build_deck(slides, None, tuple(formatter.unread))


def _parse_file(data: bytes, file_format: Literal["doc", "ppt"]) -> Node:
    try:
        return office_oxide.Document.from_bytes(data, file_format).to_ir()
    except office_oxide.OfficeOxideError as error:
        if "encrypt" in str(error).lower() or "password" in str(error).lower():
            raise UnreadableFile(ENCRYPTED_FILE_MESSAGE) from error
        raise


def _collect_numbers(blocks: Iterable[anydoc.Block], labels: LabelsByText, headings: deque[str]) -> None:
    """Add the label of each list item in `blocks` to `labels`, and each numbered heading to `headings`."""
    for block in blocks:
        if block.list:
            for label, item_blocks in iter_labeled_items(block.list):
                if item_blocks:
                    labels[_build_label_key(_join_inlines(item_blocks[0].content))].append(label)
                _collect_numbers(item_blocks[1:], labels, headings)
        elif block.table:
            cells = (slot.cell for row in block.table.grid for slot in row if slot.cell)
            _collect_numbers((child for cell in cells for child in cell.blocks), labels, headings)
        elif block.level:
            headings.append(collapse_whitespace(_join_inlines(block.content)))
        elif block.blocks:
            _collect_numbers(block.blocks, labels, headings)


def _join_inlines(inlines: list[anydoc.Inline] | None) -> str:
    return "".join(inline.text or _join_inlines(inline.content) for inline in inlines or ())


def _build_label_key(text: str) -> str:
    return "".join(text.split())[:_LABEL_KEY_CHARACTERS]


class _ElementFormatter:
    """Formats elements in document order, consuming the matching entries of `labels` and `headings`."""

    def __init__(self, labels: LabelsByText, headings: deque[str]) -> None:
        self._labels, self._headings = labels, headings
        self._cell_count = 0
        self.unread: list[UnreadPart] = []

    def iter_blocks(self, elements: Iterable[Node], list_depth: int | None = None) -> Iterator[str]:
        for element in elements:
            match element["type"]:
                case "heading" | "paragraph":
                    yield self._format_paragraph(element, list_depth)
                case "list":
                    yield from self._iter_list_blocks(element, 0)
                case "table":
                    yield from self._iter_table_blocks(element["rows"])
                case "image" if (description := element.get("alt_text") or "").startswith("Embedded "):
                    reason = f"Embedded objects are not read ({description}); upload the object as a file."
                    self.unread.append(UnreadPart(f"embedded object {len(self.unread) + 1}", reason))
                case "code_block":
                    yield element["content"]
                case "footnote" | "endnote" if element.get("marker") != "comment":
                    yield f"{element['type'].capitalize()}: {self._format_on_one_line(element['content'])}"
                case "text_box":
                    yield from self.iter_blocks(element["content"])

    def _iter_list_blocks(self, items: Node, depth: int) -> Iterator[str]:
        for item in items["items"]:
            yield from self.iter_blocks(item["content"], depth)
            if item.get("nested"):
                yield from self._iter_list_blocks(item["nested"], depth + 1)

    def _format_paragraph(self, element: Node, list_depth: int | None) -> str:
        text = collapse_whitespace(resolve_marks("".join(map(_mark_inline, element["content"]))))
        if not text:
            return ""
        plain_text = collapse_whitespace("".join(inline.get("text", "") for inline in element["content"]))
        if element["type"] == "heading":
            return format_heading(element["level"], self._pop_heading_number(plain_text) + text)
        if labels := self._labels.get(_build_label_key(plain_text)) if list_depth is not None else None:
            return format_list_item(text, labels.popleft(), list_depth or 0)
        return text if list_depth is None else format_list_item(text, None, list_depth)

    def _pop_heading_number(self, text: str) -> str:
        for index, heading in enumerate(list(islice(self._headings, 5))):
            if heading.endswith(text):
                for _ in range(index + 1):
                    self._headings.popleft()
                return heading.removesuffix(text)
        return ""

    def _format_on_one_line(self, elements: Iterable[Node]) -> str:
        return collapse_whitespace(
            " ".join(
                block.lstrip("#") if block.startswith(("# ", "##")) else block
                for block in self.iter_blocks(elements)
            )
        )

    def _iter_table_blocks(self, rows: list[Node]) -> Iterator[str]:
        if all(len(row["cells"]) < 2 for row in rows):
            yield from self.iter_blocks(
                element for row in rows for cell in row["cells"] for element in cell["content"]
            )
            return
        grid: list[dict[int, Cell]] = [{} for _ in rows]
        for row_index, row in enumerate(rows):
            column = 0
            for source in row["cells"]:
                while column in grid[row_index]:
                    column += 1
                self._cell_count += source["col_span"] * source["row_span"]
                check_limit(self._cell_count, MAX_CELLS, "cells")
                cell = Cell(self._format_on_one_line(source["content"]))
                for spanned_row in grid[row_index : row_index + source["row_span"]]:
                    spanned_row.update(dict.fromkeys(range(column, column + source["col_span"]), cell))
        yield from format_cell_grid(
            [[row.get(column, EMPTY_CELL) for column in range(max(row, default=0) + 1)] for row in grid]
        )


def _mark_inline(inline: Node) -> str:
    # office-oxide reports no font for DOC, in which the private-use codes are nearly always Symbol's.
    font = inline.get("font_name")
    text = decode_symbols(inline.get("text", " "), font or "Symbol", private_use_only=font is None)
    if script := _SCRIPT_BY_ALIGNMENT.get(inline.get("vertical_align", "")):
        text = mark_text(text, script)
    return mark_text(text, TextStyle.STRUCK) if inline.get("strikethrough") else text
