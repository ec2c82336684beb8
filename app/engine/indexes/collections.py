"""Search indexes of collections: one file each, synchronized with the database and rebuilt on demand."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cachetools import LRUCache
from filelock import FileLock

from app.engine.coordination.keyed_locks import KeyedLocks
from app.engine.indexes.pages import PageIndexCache
from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_writer import SourceText
from app.store import collections, texts
from app.store.collections import CollectionChange, CollectionVersion, DocumentEntry
from app.store.database import Database
from app.store.texts import StoredText

MAX_OPEN_INDEXES = 64


@dataclass(slots=True)
class _OpenIndex:
    index: FtsIndex
    revision: int | None = None


class CollectionIndexes:
    """Opens and updates collection indexes, keeping the `MAX_OPEN_INDEXES` most recently used open."""

    def __init__(self, database: Database, directory: Path) -> None:
        self.page_cache = PageIndexCache()
        self._database = database
        self._directory = directory
        # An evicted index closes when no run refers to it any more.
        self._open_indexes: LRUCache[str, _OpenIndex] = LRUCache(MAX_OPEN_INDEXES)
        self._locks = KeyedLocks()
        self._synced_revisions: dict[str, int | None] = {}
        self._latest_revisions: dict[str, int] = {}

    async def get_index(
        self, collection: CollectionVersion, change: CollectionChange | None = None
    ) -> FtsIndex:
        """Return the collection's index, updated to at least `collection.revision`.

        `change` is the difference from the previous revision, which allows an incremental update.
        """
        self._latest_revisions[collection.id] = max(
            collection.revision, self._latest_revisions.get(collection.id, 0)
        )
        async with self._locks[collection.id]:
            latest_revision = max(collection.revision, self._latest_revisions.get(collection.id, 0))
            if change and change.removed and latest_revision > collection.revision:
                # A deletion rewrites a shard of the index, so apply all pending changes at once.
                collection, change = CollectionVersion(collection.id, latest_revision), None
            open_index = self._open_indexes.pop(collection.id, None) or _OpenIndex(
                await asyncio.to_thread(FtsIndex, self._get_index_path(collection.id))
            )
            if open_index.revision is None or open_index.revision < collection.revision:
                # CLI commands that run without a server share the index file.
                lock = FileLock(self._get_index_path(collection.id).with_suffix(".lock"), thread_local=False)
                await asyncio.to_thread(lock.acquire)
                try:
                    if change and open_index.revision == collection.revision - 1:
                        removed_ids = {entry.source_id for entry in change.removed}
                        await asyncio.to_thread(_update_index, open_index.index, removed_ids, change.added)
                    else:
                        await self._sync_index(open_index.index, collection.id)
                finally:
                    lock.release()
                open_index.revision = collection.revision
            self._open_indexes[collection.id] = open_index
            return open_index.index

    async def _sync_index(self, index: FtsIndex, collection_id: str) -> None:
        """Add and remove documents until `index` has the same source IDs as the database."""
        stored_ids = await self._database.execute_read(collections.get_source_ids, collection_id)
        indexed_ids = await asyncio.to_thread(index.get_source_ids)
        await asyncio.to_thread(_update_index, index, indexed_ids - stored_ids, [])
        for batch in texts.iter_batches(sorted(stored_ids - indexed_ids), 2000):
            entries = await self._database.execute_read(
                collections.find_document_entries, collection_id, "source_id", batch
            )
            texts_by_hash = await self._database.execute_read(
                texts.load_texts, {entry.document.content_hash for entry in entries}
            )
            new_documents = [
                (entry, texts_by_hash[entry.document.content_hash])
                for entry in entries
                if entry.document.content_hash in texts_by_hash
            ]
            await asyncio.to_thread(_update_index, index, set(), new_documents)

    def invalidate_index(self, collection_id: str) -> None:
        """Make the next `get_index` call compare the index with the database."""
        self._open_indexes.pop(collection_id, None)

    async def delete_index(self, collection_id: str) -> None:
        async with self._locks[collection_id]:
            self.invalidate_index(collection_id)
            self._latest_revisions.pop(collection_id, None)
            for file in self._directory.glob(f"{collection_id}.*"):
                file.unlink(missing_ok=True)

    async def clean_up_indexes(self, sync_remote_changes: bool) -> None:
        """Delete the indexes of collections that were deleted on another machine or just before a crash.

        With `sync_remote_changes`, also update the other indexes on disk, which removes the documents that
        other machines have deleted.
        """
        ids_on_disk = {file.name.partition(".")[0] for file in self._directory.glob("*.index")}
        revisions = await self._database.execute_read(collections.get_revisions)
        for collection_id in ids_on_disk:
            if collection_id not in revisions:
                await self.delete_index(collection_id)
            elif (
                sync_remote_changes and self._synced_revisions.get(collection_id) != revisions[collection_id]
            ):
                await self.get_index(CollectionVersion(collection_id, revisions[collection_id]))
        self._synced_revisions = {
            collection_id: revisions.get(collection_id) for collection_id in ids_on_disk
        }

    def _get_index_path(self, collection_id: str) -> Path:
        return self._directory / f"{collection_id}.index"


def _update_index(
    index: FtsIndex, removed_ids: set[str], new_documents: Iterable[tuple[DocumentEntry, StoredText]]
) -> None:
    if removed_ids:
        index.remove_sources(removed_ids)
    index.add_sources(
        SourceText(
            entry.source_id,
            entry.document.title,
            text.to_text(),
            entry.document.pages is not None,
            entry.document.filename,
        )
        for entry, text in new_documents
    )
