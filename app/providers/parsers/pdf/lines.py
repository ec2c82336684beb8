"""The lines and cells of a page, from its text layer or from OCR."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from app.providers.parsers.pdf.characters import HYPHENATION_MARKER
from app.providers.parsers.pdf.graphics import Rectangle
from app.providers.parsers.pdf.right_to_left import RIGHT_TO_LEFT_PATTERN, is_right_to_left
from app.providers.parsers.pdf.table import Table

CJK_PATTERN = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")
_STRIKE_BREAK_PATTERN = re.compile(f"~~({HYPHENATION_MARKER}? )~~")
_MARGIN_FRACTION = 0.12  # The fraction of the page height, at top and bottom, for headers and footers.


@dataclass(frozen=True, slots=True)
class Cell:
    """A segment of a line, delimited by wide gaps or ruling lines."""

    text: str
    left: float
    right: float
    starts_bold: bool = False  # Set only on pages that have a grid.
    span: tuple[int, int] | None = None  # The start and end offset in the page's text. None after OCR.


@dataclass(frozen=True, slots=True)
class Line:
    """A line of text with its position and font, or a whole table if `is_table` is set."""

    cells: tuple[Cell, ...]
    text: str
    left: float
    right: float
    baseline: float  # The y axis points up.
    font_size: float
    is_bold: bool
    is_monospaced: bool
    in_margin: bool
    is_table: bool = False  # If true, `text` contains all the formatted rows.
    table: Table | None = None  # The cells of a table that may continue, or be continued by, another.
    is_entry: bool = False  # A label with its value, after a dot leader or in a form field.


def build_line(cells: list[Cell], baseline: float, font_size: float) -> Line:
    """Return a line of body text from `cells`, which are ordered from left to right."""
    text = join_cells(cells)
    return Line(tuple(cells), text, cells[0].left, cells[-1].right, baseline, font_size, False, False, False)


def is_in_margin(baseline: float, bounds: Rectangle) -> bool:
    relative_y = (baseline - bounds.bottom) / (bounds.top - bounds.bottom or 1)
    return not _MARGIN_FRACTION < relative_y < 1 - _MARGIN_FRACTION


def create_table_line(table: Table, line: Line, baseline: float) -> Line:
    """Return the line that stands for `table` at `baseline`, with the font of `line`."""
    text, left, right = table.format_text(), table.columns[0].left, table.columns[-1].right
    cells = (Cell(text, left, right),)
    table_line = replace(line, cells=cells, text=text, left=left, right=right, baseline=baseline)
    return replace(table_line, in_margin=False, is_table=True, table=table)


def join_lines(texts: list[str]) -> str:
    """Join the lines of a paragraph or cell, with no space after a hyphen or between CJK characters."""
    parts = texts[:1]
    for previous_text, text in pairwise(texts):
        is_cjk = CJK_PATTERN.match(previous_text[-1]) and CJK_PATTERN.match(text)
        parts.append(text if is_cjk or previous_text.endswith("-") else " " + text)
    text = "".join(parts)
    return _STRIKE_BREAK_PATTERN.sub(r"\1", text) if "~~" in text else text


def join_cells(cells: list[Cell]) -> str:
    """Return the text of `cells`, which are ordered from left to right, in reading order."""
    text = " ".join(cell.text for cell in cells)
    if len(cells) > 1 and RIGHT_TO_LEFT_PATTERN.search(text) and is_right_to_left(text):
        return " ".join(cell.text for cell in reversed(cells))
    return text
