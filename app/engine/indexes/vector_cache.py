"""The in-memory copies of collections' vectors, and exact cosine search over them."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache
lazy import numpy as np
lazy from numpy.typing import NDArray

from app.engine.coordination.keyed_locks import KeyedLocks
from app.engine.indexes.collections import MAX_OPEN_INDEXES
from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_schema import POSITION_BITS
from app.evidence.retrieval.stages import FloatArray, KeyArray, Similarities
from app.store import collections, vectors
from app.store.collections import CollectionVersion
from app.store.database import Database
from app.store.vectors import VectorSource

# A block is loaded by one query, and copied when one of its sources is deleted.
BLOCK_SIZE = 2048

type QuantizedMatrix = NDArray[np.int8]


@dataclass(frozen=True, slots=True)
class VectorBlock:
    """Immutable parallel arrays: passage keys, their quantized vectors, and the vectors' inverse norms."""

    keys: KeyArray
    vectors: QuantizedMatrix
    inverse_norms: FloatArray

    def select_rows(self, mask: NDArray[np.bool]) -> VectorBlock:
        return VectorBlock(self.keys[mask], self.vectors[mask], self.inverse_norms[mask])

    def append_rows(self, other: VectorBlock) -> VectorBlock:
        return VectorBlock(
            np.concatenate([self.keys, other.keys]),
            np.concatenate([self.vectors, other.vectors]),
            np.concatenate([self.inverse_norms, other.inverse_norms]),
        )


class DimensionMismatch(Exception):
    """The model has returned vectors of different lengths under one name."""


def quantize_vectors(float_vectors: NDArray[np.float32]) -> list[bytes]:
    """Return each row scaled to int8. A cosine does not depend on the scale, so none is stored."""
    scales = 127 / np.abs(float_vectors).max(axis=1, keepdims=True).clip(1e-12)
    return [row.tobytes() for row in np.rint(float_vectors * scales).astype(np.int8)]


def build_block(keys: Sequence[int], quantized_vectors: Sequence[bytes]) -> VectorBlock:
    if len(set(map(len, quantized_vectors))) > 1:
        raise DimensionMismatch
    matrix = np.frombuffer(b"".join(quantized_vectors), np.int8).reshape(len(keys), -1)
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float32))
    return VectorBlock(np.array(keys, np.int64), matrix, 1 / norms.clip(1))


def compute_similarities(
    blocks: Sequence[VectorBlock], query_vector: NDArray[np.float32], slots: Collection[int] | None = None
) -> Similarities:
    """Return the cosines with the unit vector `query_vector`, of all passages or of those in `slots`."""
    if any(block.vectors.shape[1] != len(query_vector) for block in blocks):
        raise DimensionMismatch
    keys = np.concatenate([np.empty(0, np.int64), *(block.keys for block in blocks)])
    # Unlike `@`, einsum neither copies the matrix as float32 nor starts BLAS threads.
    products = (np.einsum("ij,j->i", block.vectors, query_vector) * block.inverse_norms for block in blocks)
    cosines = np.concatenate([np.empty(0, np.float32), *products])
    if slots is None:
        return Similarities(keys, cosines)
    is_selected = np.isin(keys >> POSITION_BITS, list(slots))
    return Similarities(keys[is_selected], cosines[is_selected])


@dataclass(slots=True)
class _CachedVectors:
    """`revision` is the one that was loaded whole, if any. `slots` has the loaded sources by source ID."""

    revision: int = vectors.NEVER_SYNCED
    slots: dict[str, int] = field(default_factory=dict)
    blocks: list[VectorBlock] = field(default_factory=list)


class VectorCache:
    """Loads a collection's vectors on its first search, and after that only those of new documents."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._entries: LRUCache[str, _CachedVectors] = LRUCache(MAX_OPEN_INDEXES)
        self._locks = KeyedLocks()

    def get_blocks(self, version: CollectionVersion) -> list[VectorBlock] | None:
        """Return the vectors if they are loaded for at least `version.revision`."""
        entry = self._entries.get(version.id)
        return entry.blocks if entry and entry.revision >= version.revision else None

    async def load_blocks(self, vector_set: vectors.VectorSet, index: FtsIndex) -> list[VectorBlock]:
        """Return the vectors of the complete `vector_set`, with the passage keys of `index`."""
        async with self._locks[vector_set.collection_id]:
            entry = self._entries.get(vector_set.collection_id) or _CachedVectors()
            if entry.revision >= vector_set.revision:
                return entry.blocks
            all_sources = await self._database.execute_read(vectors.list_sources, vector_set.id)
            await asyncio.to_thread(_retain_sources, entry, {source.source_id for source in all_sources})
            sources = [
                source
                for source in all_sources
                if source.source_id not in entry.slots and source.embedded_count == source.passage_count
            ]
            indexed_sources = await asyncio.to_thread(index.find_sources, [s.source_id for s in sources])
            sources = [source for source in sources if source.source_id in indexed_sources]
            slots = {source.id: indexed_sources[source.source_id].slot for source in sources}
            blocks = list(entry.blocks)  # Searches may be reading the current list.
            for source_ids, positions in _iter_block_ranges(sources):
                if rows := await self._database.execute_read(vectors.load_vectors, source_ids, positions):
                    await asyncio.to_thread(_append_block, blocks, rows, slots)
            entry.slots |= {source.source_id: slots[source.id] for source in sources}
            entry.revision, entry.blocks = vector_set.revision, blocks
            self._entries[vector_set.collection_id] = entry
            return blocks

    async def remove_deleted_sources(self, collection_id: str) -> None:
        """Drop the vectors of the documents that are no longer in the database."""
        async with self._locks[collection_id]:
            if entry := self._entries.get(collection_id):
                source_ids = await self._database.execute_read(collections.get_source_ids, collection_id)
                await asyncio.to_thread(_retain_sources, entry, source_ids)
                if not source_ids:
                    self._entries.pop(collection_id, None)

    async def remove_remotely_deleted_sources(self) -> None:
        """Drop the vectors of the documents and collections that other processes have deleted."""
        if self._entries:
            revisions = await self._database.execute_read(collections.get_revisions)
            for collection_id, entry in list(self._entries.items()):
                if entry.revision != revisions.get(collection_id):
                    await self.remove_deleted_sources(collection_id)


def _iter_block_ranges(sources: Sequence[VectorSource]) -> Iterator[tuple[list[int], range]]:
    """Yield source row IDs and a range of positions, which together have under two blocks of passages."""
    row_ids: list[int] = []
    passage_count = 0
    for source in sources:
        for start in range(BLOCK_SIZE, source.passage_count, BLOCK_SIZE):
            yield [source.id], range(start, start + BLOCK_SIZE)
        row_ids.append(source.id)
        passage_count += max(1, min(BLOCK_SIZE, source.passage_count))
        if passage_count >= BLOCK_SIZE or source is sources[-1]:
            yield row_ids, range(BLOCK_SIZE)
            row_ids, passage_count = [], 0


def _append_block(
    blocks: list[VectorBlock], rows: Sequence[tuple[int, int, bytes]], slots: dict[int, int]
) -> None:
    """Append `rows` to `blocks`, merging them into the last block if that is small."""
    keys = [(slots[row_id] << POSITION_BITS) + position for row_id, position, _ in rows]
    block = build_block(keys, [vector for _, _, vector in rows])
    if blocks and blocks[0].vectors.shape[1] != block.vectors.shape[1]:
        raise DimensionMismatch
    if blocks and len(blocks[-1].keys) + len(keys) <= BLOCK_SIZE:
        block = blocks.pop().append_rows(block)
    blocks.append(block)


def _retain_sources(entry: _CachedVectors, source_ids: set[str]) -> None:
    if not (removed_slots := [entry.slots.pop(source_id) for source_id in entry.slots.keys() - source_ids]):
        return
    slot_array, blocks = np.array(removed_slots), []
    for block in entry.blocks:
        is_retained = ~np.isin(block.keys >> POSITION_BITS, slot_array)
        if is_retained.any():
            blocks.append(block if is_retained.all() else block.select_rows(is_retained))
    entry.blocks = blocks
