"""Locates the tables among a text's blocks, and finds the title and the statement of units of each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.evidence.numeric.unit_statements import find_scales, parse_unit_statement
from app.evidence.text.block_parser import TextBlock, is_sentence_end
from app.evidence.text.markup import format_label, strip_markup

LABEL_SEPARATOR = " — "

_ROW_LABEL_PREFIX = "Row of "
_MAX_CAPTION_BLOCKS = 4
_MAX_CAPTION_CHARACTERS = 200
_MAX_CURRENCY_NOTE_CHARACTERS = 50
_MAX_LEAD_IN_CHARACTERS = 600
_PARENTHESES_PATTERN = re.compile(r"[(（](?:[^()（）]|\([^()]*\)){1,180}[)）]")
_SCALE_OF_NOUN_PATTERN = re.compile(r"(?:thousands|illions) of .*\.$")
# Its units also apply to the tables that follow with only a heading between them.
_SHARED_LEAD_IN_PATTERN = re.compile(r"\b(?:following tables|tables below)\b", re.IGNORECASE)
_SENTENCE_BREAK_PATTERN = re.compile(r"(?<=[a-z)][.!?])\s+(?=[A-Z])|(?<=。)")


@dataclass(frozen=True, slots=True)
class TableLocation:
    """The rows of one table, with the text outside them that a reader needs in order to interpret them."""

    rows: Sequence[TextBlock]
    header_row: TextBlock | None
    """The header of a Markdown table. Other tables repeat their headers in each row."""
    title: str | None
    units: str | None
    """The statement of scale and currency as written, such as "(In millions, except per share data)"."""

    @property
    def start(self) -> int:
        return (self.header_row or self.rows[0]).start

    @property
    def end(self) -> int:
        return self.rows[-1].end


def locate_tables(text: str, blocks: Sequence[TextBlock]) -> list[TableLocation]:
    """Return the tables among `blocks`, the parsed blocks of `text`, in order."""
    tables: list[TableLocation] = []
    previous_stop, shared_units = 0, None
    for first, stop in _iter_row_runs(text, blocks):
        has_body = any(block.kind == "row" for block in blocks[first + 2 : stop])
        has_header = has_body and blocks[first + 1].kind == "markup"
        rows = [block for block in blocks[first + has_header : stop] if block.kind == "row"]
        blocks_above = blocks[max(previous_stop, first - _MAX_CAPTION_BLOCKS) : first]
        title, units = _read_caption(text, blocks_above)
        if tables and first == previous_stop:  # a continuation, as after a page break
            title, units = tables[-1].title, tables[-1].units
        elif not units and first == previous_stop + 1 and blocks_above[0].kind == "heading":
            units = shared_units
        else:
            is_shared = any(_SHARED_LEAD_IN_PATTERN.search(text, b.start, b.end) for b in blocks_above)
            shared_units = units if is_shared else None
        units = units or _read_note_below(text, blocks[stop : stop + 2])
        tables.append(TableLocation(rows, blocks[first] if has_header else None, title, units))
        previous_stop = stop
    return tables


def _iter_row_runs(text: str, blocks: Sequence[TextBlock]) -> Iterator[tuple[int, int]]:
    """Yield the index range of each run of rows on consecutive lines, including Markdown's separator row."""
    first = None
    for index, block in enumerate(blocks):
        is_row = block.kind == "row" or (block.kind == "markup" and text[block.start] == "|")
        if first is not None and not (is_row and text.count("\n", blocks[index - 1].end, block.start) == 1):
            yield first, index
            first = None
        if first is None and block.kind == "row":
            first = index
    if first is not None:
        yield first, len(blocks)


def _read_caption(text: str, blocks_above: Sequence[TextBlock]) -> tuple[str | None, str | None]:
    """Return the title and the statement of units in the blocks directly above a table."""
    title_lines: list[str] = []
    units = None
    for index, block in reversed(list(enumerate(blocks_above))):
        if block.kind in ("code", "item", "markup"):
            break
        block_text = text[max(block.start, block.end - _MAX_LEAD_IN_CHARACTERS) : block.end]
        is_short = len(block_text) <= _MAX_CAPTION_CHARACTERS
        is_title = block.kind == "heading" or (is_short and not is_sentence_end(text, block.end))
        line = _SENTENCE_BREAK_PATTERN.split(strip_markup(block_text.lstrip("# ")))[-1]
        if statement := _extract_unit_statement(line):
            units, line = units or statement, line.replace(statement, "")
        if (line := line.strip(" :：")) and (is_title or block_text[-1] in ":：") and len(title_lines) < 2:
            title_lines.insert(0, format_label(line))
        if not (is_title or (statement and not line)):
            break
        # A heading below a statement of units, such as "(Unaudited)", is only the last line of a caption.
        if (
            block.kind == "heading"
            and line
            and not (index and _ends_with_units(text, blocks_above[index - 1]))
        ):
            break
    return ", ".join(title_lines) or None, units


def _ends_with_units(text: str, block: TextBlock) -> bool:
    """Return whether `block` is a parenthesis that states units, or ends with one and a colon."""
    line = strip_markup(text[max(block.start, block.end - _MAX_CAPTION_CHARACTERS) : block.end].lstrip("# "))
    statement = _extract_unit_statement(line) if "(" in line else None
    return bool(statement) and (line == statement or line.endswith(f"{statement}:"))


def _extract_unit_statement(line: str) -> str | None:
    """Return the part of `line` that states a scale or a currency: a parenthesis, or the whole short line."""
    statements = [text for text in _PARENTHESES_PATTERN.findall(line) if any(parse_unit_statement(text))]
    if statements:
        return str(statements[-1])
    if find_scales(line):
        # "In millions of homes" is prose.
        is_prose = _SCALE_OF_NOUN_PATTERN.search(line) and not parse_unit_statement(line).currency
        return line if len(line) <= _MAX_CAPTION_CHARACTERS and not is_prose else None
    return (
        line if len(line) <= _MAX_CURRENCY_NOTE_CHARACTERS and parse_unit_statement(line).currency else None
    )


def _read_note_below(text: str, blocks_below: Sequence[TextBlock]) -> str | None:
    """Return a short note under a table that states its scale, unless it is the next table's caption."""
    if not blocks_below or blocks_below[0].kind != "prose" or blocks_below[-1].kind == "row":
        return None
    note = text[blocks_below[0].start : blocks_below[0].end]
    is_note = len(note) <= _MAX_CAPTION_CHARACTERS // 2 and note[-1] not in ":：" and find_scales(note)
    return strip_markup(note) if is_note else None


def add_row_label(label: str | None, row_text: str) -> str:
    """Return `label` extended with the first cell of `row_text`, for a quote that lacks that cell."""
    first_cell = row_text[:_MAX_CAPTION_CHARACTERS].strip("| ").partition(" | ")[0]
    return LABEL_SEPARATOR.join(filter(None, [label, f"{_ROW_LABEL_PREFIX}{first_cell}"]))


def has_row_label(label: str | None) -> bool:
    return (label or "").rpartition(LABEL_SEPARATOR)[2].startswith(_ROW_LABEL_PREFIX)


def format_table_label(text: str, table: TableLocation, section: str | None) -> str | None:
    """Return `section` extended with the title, units and Markdown header of `table`."""
    header_row = table.header_row
    header = strip_markup(text[header_row.start : header_row.end]).strip("| ") if header_row else ""
    parts = [section, table.title, header[:_MAX_CAPTION_CHARACTERS], table.units]
    labels = list(dict.fromkeys(filter(None, parts)))
    distinct_labels = [
        label for label in labels if not any(label is not other and label in other for other in labels)
    ]
    return LABEL_SEPARATOR.join(distinct_labels) or None
