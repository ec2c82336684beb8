"""Liveness, distributed locks and rate limits for the processes that share a PostgreSQL database."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

from sqlalchemy import Connection

from app.store import leases as store
from app.store.database import Database

logger = logging.getLogger(__name__)

HEARTBEATS_PER_TIMEOUT = 5
LOCK_LEASE_SECONDS = 300
LOCK_POLL_INTERVAL_SECONDS = 0.1


class Cluster:
    """This process's cluster membership. A worker is alive while it renews a lease named after its ID."""

    def __init__(self, database: Database, timeout_seconds: float) -> None:
        self.worker_id = uuid4().hex
        self._database = database
        self._timeout_seconds = timeout_seconds
        self._connected_since = self._last_heartbeat = time.monotonic()

    @asynccontextmanager
    async def join_cluster(self) -> AsyncIterator[None]:
        """Send heartbeats for the duration of the block, then release this worker's lease."""
        await self._send_heartbeat()
        heartbeat_task = asyncio.create_task(self._run_heartbeat_loop())
        try:
            yield
        finally:
            heartbeat_task.cancel()
            await self._database.enqueue_append(
                partial(store.release_lease, name=self.worker_id, worker_id=self.worker_id)
            )

    async def is_alive(self, worker_id: str) -> bool:
        # After a database outage all leases have expired, and live workers need time to renew theirs.
        now = time.monotonic()
        is_connection_stable = (
            now - self._last_heartbeat < self._timeout_seconds / 2 < now - self._connected_since
        )
        return (
            not is_connection_stable
            or await self._database.execute_read(store.get_lease_holder, worker_id) is not None
        )

    @asynccontextmanager
    async def acquire_lock(self, name: str, blocking: bool = True) -> AsyncIterator[bool]:
        """Hold the cluster-wide lock `name`. It is freed if its worker dies or its lease expires.

        Yield whether it was acquired, which is always so with `blocking`.
        """

        def try_acquire_lock(connection: Connection) -> bool:
            if (other_id := store.get_lease_holder(connection, name)) and not store.get_lease_holder(
                connection, other_id
            ):
                store.release_lease(connection, name, other_id)
            return store.acquire_lease(connection, name, self.worker_id, LOCK_LEASE_SECONDS)

        try:
            while True:
                is_acquired = await asyncio.shield(self._database.enqueue_append(try_acquire_lock))
                if is_acquired or not blocking:
                    break
                await asyncio.sleep(LOCK_POLL_INTERVAL_SECONDS)
            yield is_acquired
        finally:
            await asyncio.shield(
                self._database.enqueue_append(
                    partial(store.release_lease, name=name, worker_id=self.worker_id)
                )
            )

    def create_rate_limiter(self, name: str, max_requests: int, period_seconds: float) -> SharedRateLimiter:
        return SharedRateLimiter(self._database, f"rate:{name}", max_requests, period_seconds)

    async def delete_expired_leases(self) -> None:
        await self._database.execute_write(store.delete_expired_leases)

    async def _send_heartbeat(self) -> None:
        renew_lease = partial(
            store.acquire_lease,
            name=self.worker_id,
            worker_id=self.worker_id,
            ttl_seconds=self._timeout_seconds,
        )
        await asyncio.shield(self._database.enqueue_append(renew_lease))
        if time.monotonic() - self._last_heartbeat > self._timeout_seconds / 2:
            self._connected_since = time.monotonic()
        self._last_heartbeat = time.monotonic()

    async def _run_heartbeat_loop(self) -> None:
        while True:
            await asyncio.sleep(self._timeout_seconds / HEARTBEATS_PER_TIMEOUT)
            try:
                await self._send_heartbeat()
            except Exception:
                logger.exception("Failed to write this process's heartbeat.")


@dataclass(frozen=True, slots=True)
class SharedRateLimiter:
    """A cluster-wide limit of `max_requests` per `period_seconds`."""

    database: Database
    name: str
    max_requests: int
    period_seconds: float

    async def acquire(self) -> None:
        reserve_slot = partial(
            store.reserve_rate_limit_slot,
            name=self.name,
            max_requests=self.max_requests,
            period_seconds=self.period_seconds,
        )
        while delay_seconds := await asyncio.shield(self.database.enqueue_append(reserve_slot)):  # noqa: ASYNC110
            await asyncio.sleep(delay_seconds)
