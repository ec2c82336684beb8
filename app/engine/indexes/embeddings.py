"""The embeddings of collections: their progress, their erasure, and access to them for a search."""

import asyncio
import time

from app.engine.coordination.cluster import Cluster
from app.engine.indexes.collections import CollectionIndexes
from app.engine.indexes.embedding_worker import EmbeddingWorker
from app.engine.indexes.vector_cache import VectorBlock, VectorCache
from app.engine.indexes.vector_store import VectorStore, erase_orphaned_vectors
from app.providers.retrieval_models.registry import RetrievalModels
from app.schemas.collections import IndexProgress
from app.store.collections import CollectionChange, CollectionVersion
from app.store.database import Database
from app.store.vectors import VectorSet

# A search waits for pending embeddings only if there are at most this many, which take a few seconds.
MAX_AWAITED_PASSAGES = 300
WAIT_POLL_INTERVAL_SECONDS = 0.05


class CollectionEmbeddings:
    """The interface of the vector store, cache and worker. With no embedding model, it only erases."""

    def __init__(
        self,
        database: Database,
        indexes: CollectionIndexes,
        models: RetrievalModels,
        cluster: Cluster | None,
        is_server: bool,
    ) -> None:
        self._database = database
        self._indexes = indexes
        self._cache = VectorCache(database)
        self._store = VectorStore(database, indexes, models.embedder) if models.embedder else None
        self.worker = self._store and EmbeddingWorker(self._store, models.reranker, cluster, is_server)

    async def apply_change(self, version: CollectionVersion, change: CollectionChange) -> None:
        """Erase the vectors of the documents that `change` removed, and schedule those that it added."""
        if change.removed:
            if self._store:
                await self._store.sync_vector_set(version.id)
            else:
                await erase_orphaned_vectors(self._database, version.id)
            await self._cache.remove_deleted_sources(version.id)
        if change.added and self.worker:
            self.worker.request_embedding(version.id)

    async def evict_collection(self, collection_id: str) -> None:
        """Drop a deleted collection's vectors from memory. Its rows were deleted with it."""
        await self._cache.remove_deleted_sources(collection_id)

    async def clean_up_vectors(self) -> None:
        """Erase the vectors of documents that were deleted by another process, or just before a crash."""
        await erase_orphaned_vectors(self._database)
        await self._cache.remove_remotely_deleted_sources()

    async def get_progress(self, collection_id: str) -> IndexProgress:
        vector_set = await self._sync_vector_set(collection_id)
        return self._build_progress(vector_set) if vector_set else IndexProgress()

    async def list_progress(self, owner: str) -> dict[str, IndexProgress]:
        """Return the progress by collection name. No index is opened, so the counts may lag an upload."""
        vector_sets = await self._store.list_vector_sets(owner=owner) if self._store else []
        return {vector_set.name: self._build_progress(vector_set) for vector_set in vector_sets}

    async def load_vectors(self, version: CollectionVersion, deadline: float) -> list[VectorBlock] | None:
        """Return the collection's vectors, or None if some are pending.

        If few are, wait for them until `deadline`, a value of `time.monotonic`.
        """
        if (blocks := self._cache.get_blocks(version)) is not None:
            return blocks
        while (vector_set := await self._sync_vector_set(version.id)) and self.worker:
            if vector_set.is_complete:
                index = await self._indexes.get_index(CollectionVersion(version.id, vector_set.revision))
                return await self._cache.load_blocks(vector_set, index)
            is_blocked = self.worker.is_model_unavailable or self.worker.is_downloading
            if is_blocked or vector_set.pending_count > MAX_AWAITED_PASSAGES or time.monotonic() >= deadline:
                break
            await asyncio.sleep(WAIT_POLL_INTERVAL_SECONDS)
        return None

    async def _sync_vector_set(self, collection_id: str) -> VectorSet | None:
        # Shielded: a client that disconnects must not interrupt an index update.
        vector_set = await asyncio.shield(self._store.sync_vector_set(collection_id)) if self._store else None
        if vector_set and not vector_set.is_complete and self.worker:
            self.worker.request_embedding(collection_id)
        return vector_set

    def _build_progress(self, vector_set: VectorSet) -> IndexProgress:
        counts = {"passages": vector_set.passage_count, "embedded_passages": vector_set.embedded_count}
        if vector_set.is_complete or not self.worker:
            return IndexProgress(**counts)
        return IndexProgress(
            index_status="indexing",
            index_detail="model_unavailable"
            if self.worker.is_model_unavailable
            else "downloading_model"
            if self.worker.is_downloading
            else None,
            **counts,
        )
