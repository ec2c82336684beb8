"""Describes the documents of a run's collections, and adds chosen ones to its sources, as recorded steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection

from app.engine.calls.web import RunSources
from app.engine.durability.steps import StepRecorder, build_step_key
from app.engine.durability.stored_formats import StoredCatalog, StoredFormat, StoredSource
from app.errors import CallFailed
from app.schemas.results import Source
from app.store import collections, texts
from app.store.database import Database
from app.store.runs import Run

_SAMPLE_BYTES = 4000
_OPENING_CHARACTERS = 160


@dataclass(frozen=True, slots=True)
class CatalogEntry:
    """A document's metadata. `opening` is the start of its text, which also shows its language."""

    source_id: str
    title: str
    filename: str | None
    published_at: date | None
    pages: int | None
    byte_count: int
    opening: str
    is_tabular: bool


@dataclass(frozen=True, slots=True)
class Catalog:
    entries: list[CatalogEntry]
    is_complete: bool


CATALOG_FORMAT = StoredFormat(Catalog, StoredCatalog)
SOURCE_LIST_FORMAT = StoredFormat(list[Source], list[StoredSource])


class CatalogReader:
    """Listing a document does not make it a source of the run, so the run does not retain its text."""

    def __init__(self, database: Database, run: Run, steps: StepRecorder, run_sources: RunSources) -> None:
        self._database = database
        self._run = run
        self._steps = steps
        self._run_sources = run_sources

    async def load_catalog(self, collection_names: Sequence[str], limit: int) -> Catalog:
        """Describe at most `limit` documents of the collections."""

        def read_catalog(connection: Connection) -> Catalog:
            collection_ids = self._find_collection_ids(connection, collection_names)
            source_ids = collections.find_source_ids(connection, collection_ids, limit + 1)
            entries = [
                entry
                for collection_id in collection_ids
                for entry in collections.find_document_entries(
                    connection, collection_id, "source_id", source_ids[:limit]
                )
            ]
            openings = texts.load_openings(
                connection, {e.document.content_hash for e in entries}, _SAMPLE_BYTES
            )
            items = [
                _describe_document(entry, *openings[entry.document.content_hash])
                for entry in entries
                if entry.document.content_hash in openings
            ]
            items.sort(key=lambda item: (item.filename or item.title, item.source_id))
            return Catalog(items, len(source_ids) <= limit)

        key = build_step_key("lookup", ["catalog", collection_names, limit])
        return await self._steps.run_step(
            key, CATALOG_FORMAT, lambda: self._database.execute_read(read_catalog)
        )

    async def add_documents(self, collection_names: Sequence[str], source_ids: Sequence[str]) -> None:
        """Add the documents with `source_ids` to the run's sources, except those deleted in the meantime."""

        def pin_documents(connection: Connection) -> list[Source]:
            collection_ids = self._find_collection_ids(connection, collection_names)
            return collections.pin_documents(connection, self._run.id, collection_ids, new_ids)

        if new_ids := sorted(set(source_ids) - self._run_sources.sources.keys()):
            key = build_step_key("lookup", ["pin", collection_names, new_ids])
            sources = await self._steps.run_step(
                key, SOURCE_LIST_FORMAT, lambda: self._database.execute_write(pin_documents)
            )
            self._run_sources.sources |= {source.id: source for source in sources}

    def _find_collection_ids(self, connection: Connection, names: Sequence[str]) -> list[str]:
        collection_ids = []
        for name in dict.fromkeys(names):
            if not (version := collections.find_collection(connection, self._run.owner, name)):
                raise CallFailed("collection_not_found", f"The collection {name} was deleted during the run.")
            collection_ids.append(version.id)
        return collection_ids


def _describe_document(entry: collections.DocumentEntry, byte_count: int, sample: str) -> CatalogEntry:
    document = entry.document
    row_characters = sum(len(line) for line in sample.splitlines() if line.startswith("|"))
    return CatalogEntry(
        entry.source_id,
        document.title,
        document.filename,
        document.published_at,
        document.pages,
        byte_count,
        " ".join(sample.split())[:_OPENING_CHARACTERS],
        is_tabular=2 * row_characters > len(sample),
    )
