"""Local models that download in the background and load on first use."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing, suppress
from pathlib import Path

lazy import numpy as np
lazy from numpy.typing import NDArray

from app.errors import ModelUnavailable
from app.providers.local_models.encoders import LocalEmbedder
from app.providers.local_models.model_cache import get_model_directory, is_model_cached
from app.providers.retrieval_models.backoff import Backoff
from app.providers.retrieval_models.child_process import ModelProcess

logger = logging.getLogger(__name__)

MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 10, 600


class LocalModel[T]:
    """The download state of a model, and the instance that this process uses for queries."""

    def __init__(self, model_class: Callable[[str, Path], T], name: str, cache_directory: Path) -> None:
        self._model_class = model_class
        self.name = name
        self._cache_directory = cache_directory
        self._instance: T | None = None
        self._load_lock = asyncio.Lock()
        self._load_backoff = Backoff(MIN_RETRY_SECONDS, MAX_RETRY_SECONDS)
        self._download_backoff = Backoff(MIN_RETRY_SECONDS, MAX_RETRY_SECONDS)
        self._download_task: asyncio.Task[None] | None = None

    @property
    def is_cached(self) -> bool:
        return is_model_cached(self.name, self._cache_directory)

    @property
    def download_error(self) -> ModelUnavailable | None:
        return None if self.is_cached else self._download_backoff.error

    def start_download(self) -> None:
        """Start a download, unless the model is cached, one is running, or a retry is not due yet."""
        if not (self._download_task or self._download_backoff.remaining_seconds or self.is_cached):
            self._download_task = asyncio.create_task(self._download_model())

    async def wait_for_download(self, timeout_seconds: float | None) -> None:
        self.start_download()
        if self._download_task:
            await asyncio.wait([self._download_task], timeout=timeout_seconds)

    async def load_model(self) -> T:
        """Return the model. If it is not cached, start its download and raise `ModelUnavailable`."""
        async with self._load_lock:
            if self._instance is None:
                if not self.is_cached:
                    self.start_download()
                    raise ModelUnavailable(self.name, "It has not been downloaded yet.")
                with self._load_backoff.guard_attempt():
                    self._instance = await asyncio.to_thread(
                        self._model_class, self.name, self._cache_directory
                    )
            return self._instance

    async def aclose(self) -> None:
        if task := self._download_task:
            task.cancel()
            await asyncio.wait([task])

    async def _download_model(self) -> None:
        logger.info("Downloading the model %s to %s.", self.name, self._cache_directory)
        try:
            async with aclosing(ModelProcess(self.name, self._cache_directory)) as process:
                with suppress(ModelUnavailable), self._download_backoff.guard_attempt():
                    await process.download_model()
                    logger.info("The model %s is ready.", self.name)
        finally:
            self._download_task = None


class LocalEmbeddingModel(LocalModel[LocalEmbedder]):
    """Embeds queries in this process, and passages in a low-priority child process."""

    def __init__(self, name: str, cache_directory: Path) -> None:
        super().__init__(LocalEmbedder, name, cache_directory)
        self.identity = get_model_directory(name, cache_directory).name
        self._process = ModelProcess(name, cache_directory)

    async def embed_query(self, query: str) -> NDArray[np.float32]:
        return await asyncio.to_thread((await self.load_model()).embed_query, query)

    async def embed_passages(self, texts: list[str]) -> NDArray[np.float32]:
        if not self.is_cached:  # It was deleted; the child process would download it with no backoff.
            raise ModelUnavailable(self.name, "It has not been downloaded yet.")
        return await self._process.embed_passages(texts)

    async def release_resources(self) -> None:
        """End the child process, which frees its copy of the model."""
        await self._process.aclose()

    async def aclose(self) -> None:
        await super().aclose()
        await self.release_resources()
