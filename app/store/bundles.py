"""Queries that export a run's sources to a bundle and store an imported run."""

from sqlalchemy import Connection, select

from app.schemas.results import Source
from app.schemas.status import RunState
from app.store import journal, runs, texts
from app.store.tables import run_sources
from app.store.texts import StoredText

IMPORT_WORKER_ID = "importer"


def load_run_sources(
    connection: Connection, run_id: str, source_ids: list[str]
) -> list[tuple[Source, StoredText]]:
    """Return the run's sources with their texts, in the order of `source_ids`, skipping missing ones."""
    rows = connection.execute(select(run_sources).where(run_sources.c.run_id == run_id))
    details_by_id = {row.id: row.details for row in rows}
    sources = [
        Source.model_validate_json(details_by_id[source_id])
        for source_id in source_ids
        if source_id in details_by_id
    ]
    texts_by_hash = texts.load_texts(connection, {source.content_hash for source in sources})
    return [
        (source, texts_by_hash[source.content_hash])
        for source in sources
        if source.content_hash in texts_by_hash
    ]


def create_imported_run(
    connection: Connection, run: runs.Run, state: RunState, entries: journal.JournalEntries
) -> runs.Run:
    """Store `run` with all its `entries`, or return the existing run that has its idempotency key."""
    if (stored_run := runs.create_run(connection, run, state)) is run:
        journal.append_entries(connection, run.id, IMPORT_WORKER_ID, 0, entries)
    return stored_run
