"""The table rows inside a passage: as typed cells, as narrower passages, and compacted for prompts."""

from collections.abc import Iterable
from dataclasses import replace

from app.evidence.numeric.unit_statements import parse_unit_statement
from app.evidence.passage import Passage
from app.evidence.tables.captions import LABEL_SEPARATOR, locate_tables
from app.evidence.tables.cells import Row, iter_text_cells, parse_table
from app.evidence.text.block_parser import parse_blocks

_MIN_COMPACT_ROWS = 3


def parse_passage_rows(passage: Passage) -> list[Row]:
    """Return the table rows of `passage`, with offsets into `passage.text`.

    If the table's caption is outside the passage, its units come from `passage.section`.
    """
    if "|" not in passage.text:
        return []
    last_label = (passage.section or "").rpartition(LABEL_SEPARATOR)[2]
    units = last_label if any(parse_unit_statement(last_label)) else None
    return [
        row
        for table in locate_tables(passage.text, parse_blocks(passage.text))
        for row in parse_table(passage.text, replace(table, units=table.units or units)).rows
    ]


def slice_rows(passage: Passage, rows: Iterable[Row]) -> list[Passage]:
    """Return one passage for each run of consecutive `rows` of `passage`."""
    spans: list[tuple[int, int]] = []
    for start, end in sorted({(row.start, row.end) for row in rows}):
        if spans and start == spans[-1][1] + 1:
            start = spans.pop()[0]
        spans.append((start, end))
    return [passage.slice_text(start, end) for start, end in spans]


def compact_tables(text: str) -> str:
    """Return `text` with each table's headers written once above its rows, which halves its tokens."""
    pieces, position = [], 0
    for table in locate_tables(text, parse_blocks(text)) if "\n|" in text else []:
        rows = [list(iter_text_cells(text, row, None)) for row in table.rows]
        headers = [[cell.header or "" for cell in row] for row in rows]
        columns = list(
            dict.fromkeys(header for row in sorted(headers, key=len, reverse=True) for header in row)
        )
        # A cell's column is unknown if its row repeats a header, or has several cells without one.
        if (
            table.header_row
            or len(rows) < _MIN_COMPACT_ROWS
            or any(len(set(row)) < len(row) for row in headers)
        ):
            continue
        values = [{cell.header or "": cell.text for cell in row} for row in rows]
        lines = [columns, *([row.get(column, "") for column in columns] for row in values)]
        pieces += [text[position : table.start], "\n".join(f"|{'|'.join(line)}|" for line in lines)]
        position = table.end
    return "".join([*pieces, text[position:]])
