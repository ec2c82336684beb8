"""The sheet model of all workbook formats, and its conversion to a document."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from app.errors import UnreadableFile
from app.providers.document import Document
from app.providers.parsers.inline_format import TextStyle, mark_text, resolve_marks
from app.providers.parsers.limits import MAX_CELLS, check_limit
from app.providers.parsers.spreadsheet.rows import SheetRow, create_row
from app.providers.parsers.spreadsheet.table_detection import format_sheet
from app.providers.parsers.symbol_fonts import decode_symbols
from app.providers.parsers.text_format import clean_title, collapse_whitespace, format_heading, join_blocks

type Position = tuple[int, int]  # Zero-based (row, column).


class CellStyle(NamedTuple):
    """The properties of a cell, or of a run of rich text, that affect the stored text."""

    format_code: str | None = None
    is_bold: bool = False
    is_struck: bool = False
    script: TextStyle | None = None
    font: str | None = None
    indent: int = 0

    def mark_text(self, text: str) -> str:
        """Return `text` with its symbols decoded, and marked for `resolve_marks`."""
        text = decode_symbols(text, self.font)
        if self.script:
            text = mark_text(text, self.script)
        return mark_text(text, TextStyle.STRUCK) if self.is_struck else text

    def format_text(self, text: str) -> str:
        """Return the text of a cell that has only this style, in the stored format."""
        return resolve_marks(self.mark_text(text)) if self.is_struck or self.font else text


DEFAULT_STYLE = CellStyle()


@dataclass(slots=True)
class Sheet:
    """A visible sheet. `rows` has the displayed text of a rectangular range that starts at `origin`."""

    name: str
    rows: list[list[str]] = field(default_factory=list)
    origin: Position = (0, 0)
    styles: dict[Position, CellStyle] = field(default_factory=dict)
    merged_ranges: list[tuple[Position, Position]] = field(default_factory=list)  # Both corners inclusive.
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    comments: dict[Position, str] = field(default_factory=dict)
    text_boxes: list[str] = field(default_factory=list)
    picture_count: int = 0


def check_cell_count(cell_count: int) -> None:
    check_limit(cell_count, MAX_CELLS, "cells, counting empty ones between those in use")


def format_workbook(sheets: Iterable[Sheet], hidden_sheet_count: int, title: str | None) -> Document:
    """Return a document with a section for each of `sheets` that has content."""
    sections: list[str] = []
    picture_count = 0
    hidden_counts = {"sheet": hidden_sheet_count, "row": 0, "column": 0}
    for sheet in sheets:
        top, left = sheet.origin
        hidden_counts["row"] += sum(
            any(row) for index, row in enumerate(sheet.rows, top) if index in sheet.hidden_rows
        )
        hidden_counts["column"] += sum(
            any(row[column - left] for row in sheet.rows)
            for column in sheet.hidden_columns.intersection(_get_column_range(sheet))
        )
        comments = list(_iter_comments(sheet))
        if text := join_blocks([format_sheet(_iter_visible_rows(sheet)), *sheet.text_boxes, *comments]):
            sections += format_heading(1, sheet.name), text
        picture_count += sheet.picture_count
    if not sections and any(hidden_counts.values()):
        raise UnreadableFile("The workbook has no visible values; unhide its sheets, rows or columns.")
    omitted_counts = {f"hidden {noun}": count for noun, count in hidden_counts.items()} | {
        "picture": picture_count
    }
    notices = tuple(
        f"{count:,} {noun}{' was' if count == 1 else 's were'} omitted."
        for noun, count in omitted_counts.items()
        if count
    )
    return Document(join_blocks(sections), clean_title(title), notices=notices)


def _get_column_range(sheet: Sheet) -> range:
    return range(sheet.origin[1], sheet.origin[1] + (len(sheet.rows[0]) if sheet.rows else 0))


def _iter_visible_rows(sheet: Sheet) -> Iterator[SheetRow]:
    top, left = sheet.origin
    columns = [column for column in _get_column_range(sheet) if column not in sheet.hidden_columns]
    merge_origins = _apply_merges(sheet, {column: index for index, column in enumerate(columns)})
    for row_index, all_cells in enumerate(sheet.rows, top):
        if row_index in sheet.hidden_rows:
            continue
        cells = [all_cells[column - left] for column in columns] if sheet.hidden_columns else all_cells
        row = create_row(cells, merge_origins.get(row_index))
        if sheet.styles and row.value_count:
            used_columns = row.used_columns
            first_style = sheet.styles.get((row_index, columns[used_columns[0]]), DEFAULT_STYLE)
            row.indent += first_style.indent
            row.is_bold = (
                first_style.is_bold
                and sheet.styles.get((row_index, columns[used_columns[-1]]), DEFAULT_STYLE).is_bold
            )
        yield row


def _apply_merges(sheet: Sheet, index_by_column: dict[int, int]) -> dict[int, dict[int, int]]:
    """Copy each merged value to the rows that it spans, and return the `merge_origins` of each row.

    `index_by_column` maps each visible column to its index in a `SheetRow`.
    """
    top, left = sheet.origin
    all_columns = _get_column_range(sheet)
    merge_origins: dict[int, dict[int, int]] = {}
    merged_cell_count = 0
    for (first_row, first_column), (last_row, last_column) in sheet.merged_ranges:
        row_indexes = range(first_row, min(last_row + 1, top + len(sheet.rows)))
        if first_row < top or not row_indexes or first_column not in all_columns:
            continue
        spanned_columns = range(first_column, min(last_column + 1, all_columns.stop))
        check_cell_count(merged_cell_count := merged_cell_count + len(row_indexes) * len(spanned_columns))
        columns = [column for column in spanned_columns if column in index_by_column]
        text = sheet.rows[first_row - top][first_column - left]
        visible_rows = [index for index in row_indexes if index not in sheet.hidden_rows]
        for row_index in row_indexes:  # A covered cell can have a value that is not displayed.
            for column in spanned_columns:
                sheet.rows[row_index - top][column - left] = ""
        if not columns or not text:
            continue
        # A block that spans both rows and columns is a title or a note, and is not repeated.
        for row_index in visible_rows[: 1 if len(columns) > 1 else None]:
            sheet.rows[row_index - top][columns[0] - left] = text
            sheet.styles[row_index, columns[0]] = sheet.styles.get((first_row, first_column), DEFAULT_STYLE)
            for column in columns[1:]:
                merge_origins.setdefault(row_index, {})[index_by_column[column]] = index_by_column[columns[0]]
    return merge_origins


def _iter_comments(sheet: Sheet) -> Iterator[str]:
    """Yield each comment on a visible cell, with the cell's reference and the label of its row."""
    top, left = sheet.origin
    for (row, column), text in sorted(sheet.comments.items()):
        if row in sheet.hidden_rows or column in sheet.hidden_columns or not text.strip():
            continue
        cells = sheet.rows[row - top] if 0 <= row - top < len(sheet.rows) else []
        labels = (
            cell for index, cell in enumerate(cells, left) if cell and index not in sheet.hidden_columns
        )
        location = f"{_format_column_name(column)}{row + 1}"
        if label := next(labels, ""):
            location += f" ({label.strip()[:80]})"
        yield collapse_whitespace(f"Comment on {location}: {resolve_marks(text)}")


def _format_column_name(column: int) -> str:
    """Return the letters of the zero-based `column`, such as "AA" for 26."""
    quotient, remainder = divmod(column, 26)
    return (_format_column_name(quotient - 1) if quotient else "") + chr(ord("A") + remainder)
