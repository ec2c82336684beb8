"""Keeps the stored vectors of collections consistent with their documents."""

import asyncio
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from app.engine.coordination.keyed_locks import KeyedLocks
from app.engine.indexes.collections import CollectionIndexes
from app.engine.indexes.vector_cache import quantize_vectors
from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_schema import FORMAT_VERSION, POSITION_BITS
from app.evidence.retrieval.stages import build_embedding_text
from app.providers.retrieval_models.registry import EmbeddingModel
from app.store import vectors
from app.store.collections import CollectionVersion
from app.store.database import Database
from app.store.texts import iter_batches
from app.store.vectors import VectorFormat, VectorRow, VectorSet, VectorSource

# The default limit of Hugging Face's embedding server. It is also the most that a crash can repeat.
BATCH_SIZE = 32


class _PendingPassage(NamedTuple):
    vector_source_id: int
    position: int
    text_hash: bytes
    text: str


async def erase_orphaned_vectors(database: Database, collection_id: str | None = None) -> None:
    """Erase the vectors of deleted and replaced documents, of one collection or of all."""
    orphan_ids = await database.execute_read(vectors.list_orphan_ids, collection_id)
    for batch in iter_batches(orphan_ids):
        await database.execute_write(vectors.delete_sources, batch)
    if orphan_ids:
        await database.truncate_wal()


class VectorStore:
    """Creates an embedding job for each document, and executes the jobs in batches."""

    def __init__(self, database: Database, indexes: CollectionIndexes, model: EmbeddingModel) -> None:
        self.model = model
        self._database = database
        self._indexes = indexes
        self._format = VectorFormat(model.identity, FORMAT_VERSION)
        self._locks = KeyedLocks()

    async def list_vector_sets(
        self, *, owner: str | None = None, only_incomplete: bool = False
    ) -> list[VectorSet]:
        return await self._database.execute_read(
            vectors.list_vector_sets, self._format, owner=owner, only_incomplete=only_incomplete
        )

    async def sync_vector_set(self, collection_id: str) -> VectorSet | None:
        """Create and erase jobs to match the documents. Return the set, or None for a deleted collection."""
        async with self._locks[collection_id]:
            vector_set = await self._find_vector_set(collection_id)
            if not vector_set or vector_set.is_synced:
                return vector_set
            source_ids = await self._database.execute_read(vectors.list_unregistered_source_ids, vector_set)
            index = await self._get_index(vector_set)
            try:
                indexed_sources = await asyncio.to_thread(index.find_sources, source_ids)
            except sqlite3.DatabaseError:  # A corrupt index has reset itself.
                indexed_sources = {}
            sources = await asyncio.to_thread(
                lambda: [
                    VectorSource(vectors.compute_row_id(vector_set.id, source_id), source_id, passage_count)
                    for source_id, (_, passage_count) in indexed_sources.items()
                ]
            )
            for batch in list(iter_batches(sources, 2000)) or [()]:
                await self._database.execute_write(vectors.register_sources, vector_set, self._format, batch)
            if await self._database.execute_read(vectors.list_orphan_ids, collection_id):
                await self._copy_reusable_vectors(vector_set, index, sources)
                await erase_orphaned_vectors(self._database, collection_id)
            if len(sources) == len(source_ids):
                await self._database.execute_write(vectors.mark_synced, vector_set)
            latest_set = await self._find_vector_set(collection_id)
            if latest_set and not latest_set.is_synced and latest_set.revision == vector_set.revision:
                self._indexes.invalidate_index(collection_id)  # It lacks documents, so it has been reset.
            return latest_set

    async def embed_next_batch(self, vector_set: VectorSet) -> bool:
        """Store vectors for up to `BATCH_SIZE` pending passages, and return whether there were any.

        Only texts for which the owner has no vector are sent to the model. Raises `ModelUnavailable`.
        """
        sources = await self._database.execute_read(vectors.list_sources, vector_set.id, BATCH_SIZE)
        index = await self._get_index(vector_set)
        try:
            passages = await asyncio.to_thread(
                lambda: next(self._iter_passage_batches(vector_set, index, sources, BATCH_SIZE), [])
            )
        except sqlite3.DatabaseError:  # A corrupt index has reset itself.
            passages = []
        if not passages:
            self._indexes.invalidate_index(vector_set.collection_id)
            return False
        texts = {passage.text_hash: passage.text for passage in passages}
        vectors_by_hash = await self._database.execute_read(vectors.find_vectors, texts)
        if new_hashes := [text_hash for text_hash in texts if text_hash not in vectors_by_hash]:
            new_vectors = await self.model.embed_passages([texts[text_hash] for text_hash in new_hashes])
            vectors_by_hash |= zip(new_hashes, quantize_vectors(new_vectors), strict=True)
        embedded_counts = {passage.vector_source_id: passage.position + 1 for passage in passages}
        await self._database.execute_write(
            vectors.save_vectors, vector_set.id, _build_rows(passages, vectors_by_hash), embedded_counts
        )
        if len(passages) >= vector_set.pending_count:
            await self._database.execute_write(
                vectors.delete_older_sets, vector_set.collection_id, self._format
            )
        return True

    async def _find_vector_set(self, collection_id: str) -> VectorSet | None:
        matches = await self._database.execute_read(
            vectors.list_vector_sets, self._format, collection_id=collection_id
        )
        return matches[0] if matches else None

    async def _get_index(self, vector_set: VectorSet) -> FtsIndex:
        return await self._indexes.get_index(CollectionVersion(vector_set.collection_id, vector_set.revision))

    async def _copy_reusable_vectors(
        self, vector_set: VectorSet, index: FtsIndex, sources: Sequence[VectorSource]
    ) -> None:
        """Give the new `sources` the vectors of their unchanged passages, before those are erased."""
        batches = self._iter_passage_batches(vector_set, index, sources, 512)
        while passages := await asyncio.to_thread(lambda: next(batches, [])):
            vectors_by_hash = await self._database.execute_read(
                vectors.find_vectors, {passage.text_hash for passage in passages}
            )
            if rows := _build_rows(passages, vectors_by_hash):
                await self._database.execute_write(vectors.save_vectors, vector_set.id, rows, {})

    def _iter_passage_batches(
        self, vector_set: VectorSet, index: FtsIndex, sources: Sequence[VectorSource], batch_size: int
    ) -> Iterator[list[_PendingPassage]]:
        """Yield the passages of `sources` from each one's `embedded_count` on, in order of position."""
        indexed_sources = index.find_sources([source.source_id for source in sources])
        sources_by_slot = {
            indexed_sources[s.source_id].slot: s for s in sources if s.source_id in indexed_sources
        }
        keys = (
            (slot << POSITION_BITS) + position
            for slot, source in sources_by_slot.items()
            for position in range(source.embedded_count, source.passage_count)
        )
        # With the owner in the hash, no lookup can reveal or reuse another owner's text.
        prefix = f"{vector_set.owner}\0{self._format.model}\0"
        while batch := list(islice(keys, batch_size)):
            passages = []
            for entry in index.get_passages(batch):
                text = build_embedding_text(entry.passage)
                text_hash = blake2b((prefix + text).encode(), digest_size=16).digest()
                passages.append(
                    _PendingPassage(sources_by_slot[entry.slot].id, entry.position, text_hash, text)
                )
            yield passages


def _build_rows(passages: Iterable[_PendingPassage], vectors_by_hash: dict[bytes, bytes]) -> list[VectorRow]:
    return [
        VectorRow(passage.vector_source_id, passage.position, passage.text_hash, vector)
        for passage in passages
        if (vector := vectors_by_hash.get(passage.text_hash))
    ]
