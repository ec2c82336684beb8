"""A full-text index of passages. It is derived from stored text and can always be rebuilt."""

import json
import sqlite3
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from app.evidence.indexing.fts_schema import FORMAT_VERSION, POSITION_BITS, SCHEMA
from app.evidence.indexing.fts_writer import FtsWriter, SourceText
from app.evidence.passage import Passage

_BUSY_TIMEOUT_SECONDS = 120


class IndexedPassage(NamedTuple):
    """A passage with the token strings of its title and headings, its text, and its source's title entities.

    `gap` is the whitespace after the previous passage, or None if anything else or a page break separates
    them. `stems` has the heading and body tokens in the source's language, or is empty (see `fts_schema`).
    """

    key: int
    passage: Passage
    heading_terms: str
    body_terms: str
    title_entities: list[str]
    starts_section: bool
    gap: str | None
    stems: str

    @property
    def slot(self) -> int:
        return self.key >> POSITION_BITS

    @property
    def position(self) -> int:
        return self.key - (self.slot << POSITION_BITS)

    @property
    def starts_source(self) -> bool:
        return not self.position


class IndexedSource(NamedTuple):
    slot: int
    passage_count: int


class FtsIndex:
    """A thread-safe index of one collection's passages, in the file `path` or in memory."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._lock = threading.Lock()
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._open_connection()
        try:
            self._ensure_schema()
        except sqlite3.DatabaseError as error:
            if not _is_corruption_error(error):
                raise
            self._reset_database()

    def add_sources(self, texts: Iterable[SourceText]) -> None:
        """Index `texts` atomically. Each replaces an indexed source with the same `source_id`."""
        texts_by_id = {text.source_id: text for text in texts}

        if texts_by_id:
            self._run_write_transaction(lambda writer: writer.replace_sources(texts_by_id))

    def remove_sources(self, source_ids: Iterable[str]) -> None:
        """Delete the sources `source_ids`, leaving none of their terms in the file."""
        deleted_ids = list(source_ids)
        self._run_write_transaction(lambda writer: writer.delete_sources(deleted_ids))

    def get_source_ids(self) -> set[str]:
        return {source_id for (source_id,) in self._fetch_rows("SELECT source_id FROM sources")}

    def find_sources(self, source_ids: Sequence[str]) -> dict[str, IndexedSource]:
        """Return the indexed sources among `source_ids`, by source ID."""
        rows = self._fetch_rows(
            "SELECT source_id, slot, passages FROM json_each(?) CROSS JOIN sources ON source_id = value",
            json.dumps(source_ids),
        )
        return {source_id: IndexedSource(slot, passage_count) for source_id, slot, passage_count in rows}

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def get_size(self) -> tuple[int, int]:
        """Return the number of passages and the total length of their body terms."""
        ((passage_count, length),) = self._fetch_rows("SELECT total(passages), total(length) FROM volumes")
        return int(passage_count), int(length)

    def get_languages(self) -> set[str]:
        """Return the languages in which sources are stemmed, besides the default ones."""
        rows = self._fetch_rows("SELECT DISTINCT language FROM sources WHERE language IS NOT NULL")
        return {language for (language,) in rows}

    def get_term_frequencies(self, term: str) -> Counter[int]:
        """Return the number of occurrences of `term` in each passage's heading and body terms, by passage
        key.
        """
        return Counter(
            self._query_shards("SELECT json_group_array(doc) FROM occurrences{} WHERE term = ?", term)
        )

    def get_postings(self, phrase: str, *, in_heading: bool = False) -> list[int]:
        """Return the sorted keys of the passages that contain the token string `phrase`.

        With `in_heading`, match the passages whose heading terms include every term of `phrase`.
        """
        # Terms contain no quotes, so they cannot be parsed as FTS5 syntax.
        query = " ".join(f'head : "{term}"' for term in phrase.split()) if in_heading else f'"{phrase}"'
        return sorted(self._query_shards("SELECT json_group_array(rowid) FROM search{}(?)", query))

    def find_sources_by_entity(self, entities: Sequence[str]) -> list[tuple[str, int]]:
        """Return `(entity, key of the first passage)` for each source whose title entity is in `entities`."""
        return self._fetch_rows(
            f"SELECT name, slot << {POSITION_BITS} FROM json_each(?) CROSS JOIN subjects ON name = value",
            json.dumps(entities),
        )

    def get_passages(self, keys: Sequence[int]) -> list[IndexedPassage]:
        rows = self._fetch_rows(
            "SELECT p.key, source_id, start, text, title, section, page, head, body, subjects,"
            " opens_section, gap, stems FROM json_each(?) ids CROSS JOIN passages p ON p.key = ids.value"
            f" CROSS JOIN sources ON slot = p.key >> {POSITION_BITS}",
            json.dumps(keys),
        )
        return [
            IndexedPassage(
                key,
                Passage(source_id, start, start + len(text), text, title, section, page),
                heading_terms,
                body_terms,
                entities.splitlines(),
                bool(starts_section),
                gap,
                stems,
            )
            for (
                key,
                source_id,
                start,
                text,
                title,
                section,
                page,
                heading_terms,
                body_terms,
                entities,
                starts_section,
                gap,
                stems,
            ) in rows
        ]

    def _open_connection(self) -> None:
        self._db = sqlite3.connect(
            self._path or ":memory:",
            timeout=_BUSY_TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        # A connection has a reference cycle, and would keep its memory until a full garbage collection.
        weakref.finalize(self, self._db.close).atexit = False

    def _ensure_schema(self) -> None:
        """Recreate all tables unless the file already has `FORMAT_VERSION`."""
        # The default rollback journal is deleted at each commit; a write-ahead log would retain old pages.
        self._db.execute("PRAGMA secure_delete = ON")
        if self._get_format_version() == FORMAT_VERSION:
            return
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if self._get_format_version() == FORMAT_VERSION:  # Another process created the schema.
                return
            # Virtual tables have no root page, so they are dropped first, together with their shadow tables.
            tables_query = (
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
                " ORDER BY rootpage"
            )
            for (name,) in self._db.execute(tables_query).fetchall():
                self._db.execute(f'DROP TABLE IF EXISTS "{name}"')
            for statement in SCHEMA:
                self._db.execute(statement)
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _get_format_version(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def _reset_database(self) -> None:
        """Truncate a corrupt file in place, so that other processes that have it open see the same empty
        index.
        """
        self._db.close()
        if self._path:
            self._path.write_bytes(b"")
        self._open_connection()
        self._ensure_schema()

    def _run_locked[T](self, operation: Callable[[], T]) -> T:
        """Call `operation` under the lock.

        On corruption, reset the database and re-raise, so that the failure is not mistaken for an empty
        result.
        """
        with self._lock:
            try:
                return operation()
            except sqlite3.DatabaseError as error:
                if _is_corruption_error(error):
                    self._reset_database()
                raise

    def _fetch_rows(self, query: str, *parameters: str) -> list[Any]:
        return self._run_locked(lambda: self._db.execute(query, parameters).fetchall())

    def _query_shards(self, query: str, parameter: str) -> list[int]:
        """Return the keys that `query` selects from all shards, in one snapshot of the index."""

        def run_transaction() -> list[int]:
            keys = []
            with self._db:
                self._db.execute("BEGIN")
                for (shard,) in self._db.execute("SELECT volume FROM volumes WHERE passages"):
                    keys += from_json(self._db.execute(query.format(shard), [parameter]).fetchone()[0])
            return keys

        return self._run_locked(run_transaction)

    def _run_write_transaction(self, operation: Callable[[FtsWriter], None]) -> None:
        def run_transaction() -> None:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                operation(FtsWriter(self._db))

        self._run_locked(run_transaction)


def _is_corruption_error(error: sqlite3.DatabaseError) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
