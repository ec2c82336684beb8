"""Lists the tables of a stored document as typed cells."""

import asyncio
from bisect import bisect_left
from dataclasses import asdict

from app.evidence.tables.captions import locate_tables
from app.evidence.tables.cells import parse_table
from app.evidence.text.block_parser import parse_blocks
from app.schemas.collections import DocumentText
from app.schemas.tables import DocumentTable, TablePage


async def list_tables(document: DocumentText, cursor: int, limit: int) -> TablePage:
    """Return at most `limit` rows, starting with the first at or after the text offset `cursor`."""
    return await asyncio.to_thread(_build_page, document, cursor, limit)


def _build_page(document: DocumentText, cursor: int, limit: int) -> TablePage:
    text, items = document.text, list[DocumentTable]()
    page, counted_offset = 1, 0
    for location in locate_tables(text, parse_blocks(text)):
        first = bisect_left(location.rows, cursor, key=lambda row: row.start)
        stop = min(len(location.rows), first + limit)
        if first < stop:
            page += text.count("\f", counted_offset, location.start)
            counted_offset = location.start
            table = parse_table(text, location, slice(first, stop))
            items.append(DocumentTable(page=page if document.pages else None, **asdict(table)))
            limit -= stop - first
        if stop < len(location.rows):
            return TablePage(items=items, next_cursor=location.rows[stop].start)
    return TablePage(items=items, next_cursor=None)
