"""The background task that embeds the passages of collections."""

import asyncio
import logging
import time
from contextlib import nullcontext, suppress

from app.engine.coordination.cluster import Cluster
from app.engine.indexes.vector_store import VectorStore
from app.errors import ModelUnavailable
from app.providers.local_models.encoders import LocalReranker
from app.providers.retrieval_models.backoff import Backoff
from app.providers.retrieval_models.local import LocalEmbeddingModel, LocalModel
from app.store.vectors import VectorSet

logger = logging.getLogger(__name__)

# Other processes cannot signal this one, and a failed download is retried without a signal.
POLL_INTERVAL_SECONDS = 5
# The child process outlives a batch by this long, so that a series of uploads loads the model once.
IDLE_TIMEOUT_SECONDS = 30
RERANKER_DOWNLOAD_WAIT_SECONDS = 60
# After a batch, the worker sleeps for this multiple of the CPU time that the event loop used meanwhile.
SLEEP_FACTOR, MAX_SLEEP_SECONDS = 3, 0.1


class EmbeddingWorker:
    """Embeds one batch at a time, from the collection that has the fewest pending passages.

    A server embeds every collection. A CLI command embeds only those passed to `request_embedding`.
    """

    def __init__(
        self,
        store: VectorStore,
        reranker: LocalModel[LocalReranker] | None,
        cluster: Cluster | None,
        is_server: bool,
    ) -> None:
        self._store = store
        self._reranker = reranker
        self._cluster = cluster
        self._requested_ids: set[str] | None = None if is_server else set()
        self._wake_event = asyncio.Event()
        self._backoff = Backoff(0.5, 30)
        self._has_waited_for_reranker = False

    @property
    def is_model_unavailable(self) -> bool:
        model = self._store.model
        return bool(self._backoff.error or (isinstance(model, LocalEmbeddingModel) and model.download_error))

    @property
    def is_downloading(self) -> bool:
        model = self._store.model
        return isinstance(model, LocalEmbeddingModel) and not (model.is_cached or model.download_error)

    def request_embedding(self, collection_id: str) -> None:
        if self._requested_ids is not None:
            self._requested_ids.add(collection_id)
        self._wake_event.set()

    async def run_embedding_loop(self) -> None:
        last_batch_time = 0.0
        while True:
            self._wake_event.clear()
            start_cpu_seconds = time.thread_time()
            try:
                if await self._embed_next_batch():
                    last_batch_time = time.monotonic()
                    cpu_seconds = time.thread_time() - start_cpu_seconds
                    await asyncio.sleep(min(SLEEP_FACTOR * cpu_seconds, MAX_SLEEP_SECONDS))
                    continue
            except ModelUnavailable:
                await asyncio.sleep(self._backoff.remaining_seconds)
                continue
            except Exception:
                logger.exception("Embedding failed and will be retried.")
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
            if time.monotonic() - last_batch_time > IDLE_TIMEOUT_SECONDS:
                await self._store.model.release_resources()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake_event.wait(), POLL_INTERVAL_SECONDS)

    async def _embed_next_batch(self) -> bool:
        """Return whether a batch was embedded."""
        if self._requested_ids == set():
            return False
        vector_sets = [
            vector_set
            for vector_set in await self._store.list_vector_sets(only_incomplete=True)
            if self._requested_ids is None or vector_set.collection_id in self._requested_ids
        ]
        if not (vector_sets and await self._download_models()):
            return False
        for vector_set in sorted(vector_sets, key=lambda vector_set: vector_set.pending_count):
            if await self._try_embed_batch(vector_set):
                return True
        return False

    async def _try_embed_batch(self, vector_set: VectorSet) -> bool:
        # One process at a time embeds for an owner, so that none of the owner's texts is embedded twice.
        lock_name = f"embedding:{vector_set.owner}"
        lock = self._cluster.acquire_lock(lock_name, blocking=False) if self._cluster else nullcontext(True)
        async with lock as is_locked:
            synced_set = await self._store.sync_vector_set(vector_set.collection_id) if is_locked else None
            if not (synced_set and synced_set.pending_count):
                return False
            with self._backoff.guard_attempt():
                return await self._store.embed_next_batch(synced_set)

    async def _download_models(self) -> bool:
        """Download the local models, and return whether the embedding model can be used.

        The first batch also waits for the reranker, so that a collection that is ready ranks consistently.
        """
        model = self._store.model
        if self._reranker and not self._has_waited_for_reranker:
            self._reranker.start_download()
        if isinstance(model, LocalEmbeddingModel):
            await model.wait_for_download(None)
            if not model.is_cached:
                return False
        if self._reranker and not self._has_waited_for_reranker:
            await self._reranker.wait_for_download(RERANKER_DOWNLOAD_WAIT_SECONDS)
            self._has_waited_for_reranker = True
        return True
