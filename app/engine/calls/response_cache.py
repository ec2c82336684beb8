"""Cache of provider responses, shared by all runs. Failures and users' documents are never cached."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from weakref import WeakValueDictionary

from app.config import Settings
from app.engine.coordination.cluster import Cluster
from app.errors import CallFailed
from app.metrics import CACHE_LOOKUPS
from app.providers.search_types import SearchProvider
from app.schemas.base import get_utc_now
from app.store import cache as store
from app.store.cache import CachedResponse
from app.store.database import Database


@dataclass
class _InFlightRequests:
    """State shared by this process's concurrent requests for one cache key."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_failure: CallFailed | None = None


class ResponseCache:
    """A database cache with a TTL and a size limit, which coalesces concurrent identical requests."""

    def __init__(self, database: Database, settings: Settings, cluster: Cluster | None) -> None:
        self._database = database
        self._ttl_seconds = settings.cache_ttl_seconds
        self._max_bytes = int(settings.cache_max_megabytes * 1e6)
        self._in_flight: WeakValueDictionary[str, _InFlightRequests] = WeakValueDictionary()
        self._cluster = cluster

    async def get_or_fetch_response(
        self,
        key: str,
        provider: SearchProvider,
        fetch_response: Callable[[], Awaitable[CachedResponse]],
        *,
        bypass_cache: bool,
    ) -> CachedResponse:
        """Return the cached response for `key`, or await `fetch_response` and cache its result.

        Requests for one key are serialized by a lock, so only the first calls the provider. If it fails,
        those that waited in this process fail with the same error. `bypass_cache` skips the cache read, but
        the new response is still stored.
        """
        ttl_seconds = min(self._ttl_seconds, provider.max_cache_seconds or self._ttl_seconds)
        if not ttl_seconds:
            return await fetch_response()
        in_flight = self._in_flight.setdefault(key, _InFlightRequests())
        previous_failure = in_flight.last_failure
        async with in_flight.lock, self._cluster.acquire_lock(key) if self._cluster else nullcontext():
            if not bypass_cache and (
                cached_response := await self._database.execute_read(store.get_response, key)
            ):
                CACHE_LOOKUPS.labels("hit").inc()
                return cached_response
            if (shared_failure := in_flight.last_failure) and shared_failure is not previous_failure:
                raise CallFailed(
                    shared_failure.code, shared_failure.message, retryable=shared_failure.retryable
                )
            CACHE_LOOKUPS.labels("miss").inc()
            try:
                response = await fetch_response()
            except CallFailed as failure:
                in_flight.last_failure = failure
                raise
            await self._database.execute_write(
                store.save_response,
                key,
                provider.name,
                response,
                get_utc_now() + timedelta(seconds=ttl_seconds),
                self._max_bytes,
            )
            return response
