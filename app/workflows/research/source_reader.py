"""Reads a run's sources for an LLM: as blocks in order of relevance, and as tables that SQL can query."""

from collections.abc import Iterable, Sequence
from hashlib import sha256

from app.concurrency import run_cpu_bound
from app.engine.context import Context
from app.evidence.passage import Passage
from app.evidence.selection.reading_order import SourceBlocks, order_blocks
from app.evidence.tables.queries import InvalidQuery, QueryResult, SqlTable, list_sql_tables
from app.workflows.common.prompt_builder import quote_value

MAX_SOURCES_PER_TOPIC = 16
# A longer source is read only where retrieval finds passages in it.
MAX_SPLIT_CHARACTERS = 3_000_000
MAX_LISTED_TABLES = 8
MAX_SCHEMA_CHARACTERS = 2500
MIN_SHEET_ROWS = 4
# A shorter table in a paged document is read whole, and needs no SQL.
MIN_PAGED_TABLE_ROWS = 50


class SourceReader:
    """Everything here is derived from stored text, so a resumed run gets the same results."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._whole_texts: dict[str, Passage] = {}
        self._blocks: dict[str, SourceBlocks] = {}
        self._tables_by_source: dict[str, dict[str, SqlTable]] = {}

    async def rank_blocks(
        self, queries: Sequence[str], hits: Sequence[Passage], source_ids: Sequence[str], is_selected: bool
    ) -> list[Passage]:
        """Return the blocks of `source_ids` and of the sources of the best `hits`, most relevant first.

        With `is_selected`, the blocks of `source_ids` alone precede the other hits.
        """
        hit_source_ids = list(dict.fromkeys(hit.source_id for hit in hits))[:MAX_SOURCES_PER_TOPIC]
        sources = await self.load_blocks(source_ids if is_selected else [*hit_source_ids, *source_ids])
        own_hits = [hit for hit in hits if not is_selected or hit.source_id in source_ids]
        blocks = await run_cpu_bound(order_blocks, queries, own_hits, sources, is_selected)
        return blocks + [hit for hit in hits if is_selected and hit.source_id not in source_ids]

    def expand_to_blocks(self, hits: Sequence[Passage]) -> list[Passage]:
        """Replace each of `hits` with the block that contains it, if its source has already been split."""
        blocks = (self._blocks[h.source_id].find_block(h) if h.source_id in self._blocks else h for h in hits)
        return list(dict.fromkeys(blocks))

    async def load_blocks(self, source_ids: Iterable[str]) -> dict[str, SourceBlocks]:
        """Return the blocks of each source that still exists and is not too long to split."""
        whole_texts = await self._load_whole_texts(source_ids)
        for whole_text in whole_texts:
            if whole_text.source_id not in self._blocks and whole_text.end <= MAX_SPLIT_CHARACTERS:
                filename = self._context.sources[whole_text.source_id].filename
                self._blocks[whole_text.source_id] = await run_cpu_bound(SourceBlocks, whole_text, filename)
        return {
            text.source_id: self._blocks[text.source_id]
            for text in whole_texts
            if text.source_id in self._blocks
        }

    async def describe_tables(self, source_ids: Iterable[str], passages: Sequence[Passage] = ()) -> list[str]:
        """Return a prompt line for each large table of `source_ids`, or for those that `passages` overlap."""
        lines: list[str] = []
        for source in await self._load_whole_texts(source_ids):
            if source.source_id not in self._tables_by_source:
                tables = await run_cpu_bound(list_sql_tables, source)
                self._tables_by_source[source.source_id] = {
                    f"t_{sha256(f'{source.source_id}:{table.start}'.encode()).hexdigest()[:6]}": table
                    for table in tables
                    if len(table.rows) >= (MIN_PAGED_TABLE_ROWS if source.page else MIN_SHEET_ROWS)
                }
            spans = [(p.start, p.end) for p in passages if p.source_id == source.source_id] or [
                (0, source.end)
            ]
            for label, table in self._tables_by_source[source.source_id].items():
                if len(lines) < MAX_LISTED_TABLES and any(
                    a < table.end and table.start < b for a, b in spans
                ):
                    schema = (await run_cpu_bound(table.describe_schema))[:MAX_SCHEMA_CHARACTERS]
                    name = ", ".join(filter(None, (source.title, table.title)))
                    lines.append(f"{label}: {quote_value(name)}, {quote_value(schema)}")
        return lines

    async def run_query(self, label: str, sql: str) -> QueryResult:
        """Run `sql` on the table that `describe_tables` listed as `label`, and record it in the audit log."""
        table = next((tables[label] for tables in self._tables_by_source.values() if label in tables), None)
        if not table:
            raise InvalidQuery("there is no such table")
        result = await run_cpu_bound(table.run_query, sql)
        event = {
            "source_id": result.source_id,
            "table_rows": len(table.rows),
            "result_rows": result.text.count("|\n") + result.text.endswith("|"),
        }
        self._context.record_event("table_query", event, [label, sql])
        return result

    async def _load_whole_texts(self, source_ids: Iterable[str]) -> list[Passage]:
        known_ids = [id_ for id_ in dict.fromkeys(source_ids) if id_ in self._context.sources]
        sources = [self._context.sources[id_] for id_ in known_ids if id_ not in self._whole_texts]
        for source, text in zip(sources, await self._context.retriever.load_texts(sources), strict=True):
            page = None if source.pages is None else 1
            self._whole_texts[source.id] = Passage(source.id, 0, len(text), text, source.title, None, page)
        return [self._whole_texts[id_] for id_ in known_ids]
