"""Converts the document model of anydoc, which reads RTF and OpenDocument, to the stored text format.

anydoc resolves bold, italic and strikethrough, but not superscripts or fonts. Bold and italic are not stored,
so callers rewrite the file to reuse them: italic means superscript, and bold means the Symbol font.
Only `anydoc.to_document` is called, which never uses the network.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

import anydoc

from app.errors import UnreadableFile
from app.providers.parsers.cell_grid import EMPTY_CELL, Cell, format_cell_grid
from app.providers.parsers.formats import ENCRYPTED_FILE_MESSAGE
from app.providers.parsers.inline_format import TextStyle, format_fraction, mark_text, resolve_marks
from app.providers.parsers.limits import MAX_CELLS, check_limit
from app.providers.parsers.list_numbers import format_list_number
from app.providers.parsers.symbol_fonts import decode_symbols
from app.providers.parsers.text_format import (
    collapse_whitespace,
    format_code_block,
    format_heading,
    format_list_item,
)

_NUMERAL_BY_MARKER = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
_LATEX_FRACTION_PATTERN = re.compile(r"\\frac\{([^{}]*)\}\{([^{}]*)\}")


def parse_document(data: bytes, file_format: Literal["doc", "odt", "odp", "rtf"]) -> anydoc.Document:
    try:
        return anydoc.to_document(data, file_format)
    except anydoc.EncryptedError as error:
        raise UnreadableFile(ENCRYPTED_FILE_MESSAGE) from error
    except anydoc.ResourceLimitError as error:
        raise UnreadableFile(
            f"The file is past the parser's limit {error.limit}; split it into smaller files."
        ) from error


def iter_labeled_items(items: anydoc.List) -> Iterator[tuple[str | None, list[anydoc.Block]]]:
    """Yield the label, or None for a bullet, and the blocks of each list item."""
    for number, item in enumerate(items.items, items.start):
        label = None
        if items.marker != "bullet":
            label = (
                item.marker_label
                or f"{format_list_number(number, _NUMERAL_BY_MARKER.get(items.marker, '1'))}."
            )
        yield label, item.blocks


class BlockFormatter:
    """Formats the blocks of one document, and numbers its footnotes."""

    def __init__(self, document: anydoc.Document) -> None:
        self._document = document
        self._note_numbers = {note.id: number for number, note in enumerate(document.notes, 1)}
        self._cell_count = 0

    def format_document(self) -> list[str]:
        notes = [
            f"[{number}] {self._format_on_one_line(note.blocks)}"
            for number, note in enumerate(self._document.notes, 1)
        ]
        return [*filter(None, self._iter_blocks(self._document.blocks)), *notes]

    def _iter_blocks(self, blocks: Iterable[anydoc.Block], depth: int = 0) -> Iterator[str]:
        for block in blocks:
            if block.list:
                yield from self._iter_list_blocks(block.list, depth)
            elif block.table:
                yield from self._iter_table_blocks(block.table)
            elif block.blocks:
                yield from self._iter_blocks(block.blocks, depth)
            elif block.text:
                yield _format_math(block.text) if block.kind == "math" else format_code_block(block.text)
            elif text := self._format_paragraph(block):
                yield format_heading(block.level, text) if block.level else text

    def _iter_list_blocks(self, items: anydoc.List, depth: int) -> Iterator[str]:
        for label, blocks in iter_labeled_items(items):
            is_heading = False
            if blocks and (text := self._format_paragraph(blocks[0])):
                if level := blocks[0].level:
                    is_heading = True
                    yield format_heading(level, f"{label or ''} {text}")
                else:
                    yield format_list_item(text, label, depth)
                blocks = blocks[1:]
            yield from self._iter_blocks(blocks, 0 if is_heading else depth + 1)

    def _iter_table_blocks(self, table: anydoc.Table) -> Iterator[str]:
        slots_by_row = table.grid
        self._cell_count += sum(map(len, slots_by_row))
        check_limit(self._cell_count, MAX_CELLS, "cells")
        if table.kind == "layout" or all(len(slots) < 2 for slots in slots_by_row):
            for slots in slots_by_row:
                yield from self._iter_blocks(
                    block for slot in slots if slot.cell for block in slot.cell.blocks
                )
            return
        grid: list[list[Cell]] = []
        for slots in slots_by_row:
            grid.append(row := [])
            for slot in slots:
                if slot.cell:
                    row.append(Cell(self._format_on_one_line(slot.cell.blocks)))
                elif slot.origin_row is not None and slot.origin_col is not None:
                    row.append(grid[slot.origin_row][slot.origin_col])
                else:
                    row.append(EMPTY_CELL)
        # anydoc's `header_rows` is partly a guess, so headers are inferred as in the other formats.
        yield from format_cell_grid(grid)

    def _format_on_one_line(self, blocks: Iterable[anydoc.Block]) -> str:
        return collapse_whitespace(" ".join(re.sub(r"^#+ ", "", text) for text in self._iter_blocks(blocks)))

    def _format_paragraph(self, block: anydoc.Block) -> str:
        return collapse_whitespace(resolve_marks("".join(map(self._mark_inline, block.content or ()))))

    def _mark_inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "text" if (style := inline.style) is not None:
                text = decode_symbols(inline.text or "", "Symbol", private_use_only=not style.bold)
                text = mark_text(text, TextStyle.SUPERSCRIPT) if style.italic else text
                return mark_text(text, TextStyle.STRUCK) if style.strike else text
            case "link":
                return "".join(map(self._mark_inline, inline.content or ()))
            case "note_ref" if inline.note_id in self._note_numbers:
                return f"[{self._note_numbers[inline.note_id]}]"
            case "math":
                return _format_math(inline.text or "")
            case "checkbox":
                return "☒" if inline.checked else "☐"
            case "line_break":
                return " "
        return ""


def _format_math(latex: str) -> str:
    return _LATEX_FRACTION_PATTERN.sub(lambda match: format_fraction(match[1], match[2]), latex)
