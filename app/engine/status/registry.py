"""The in-memory registry of status trackers."""

import asyncio
import time

from cachetools import LRUCache

from app.engine.durability.journal import Journal
from app.engine.status.tracker import StatusTracker
from app.schemas.status import Status
from app.store import runs
from app.store.database import Database

MAX_CACHED_STATUSES = 1024
STATUS_TTL_SECONDS = 1.0  # How long a cached row that another process may write is considered current.


class StatusRegistry:
    """Keeps the trackers of all runs that this process has claimed, and an LRU cache of other polled runs."""

    def __init__(self, database: Database, throttle_seconds: float) -> None:
        self.is_shutting_down = False
        self._database = database
        self._throttle_seconds = throttle_seconds
        self._claimed_trackers: dict[str, StatusTracker] = {}
        self._cached_trackers: LRUCache[str, StatusTracker] = LRUCache(MAX_CACHED_STATUSES)
        self._eviction_tasks: set[asyncio.Task[None]] = set()

    def peek_tracker(self, run_id: str) -> StatusTracker | None:
        """Return the run's tracker if it is in memory, without querying the database."""
        return self._claimed_trackers.get(run_id) or self._cached_trackers.get(run_id)

    async def get_tracker(self, run_id: str) -> StatusTracker | None:
        """Return the run's tracker, loading or refreshing it as needed, or None if the run does not exist."""
        if tracker := self._claimed_trackers.get(run_id):
            return tracker
        if tracker := self._cached_trackers.get(run_id):
            if (
                time.monotonic() - tracker.refreshed_at > STATUS_TTL_SECONDS
                and not await tracker.refresh_status()
            ):
                self.remove_tracker(run_id)
                return None
        elif owner_and_status := await self._database.execute_read(runs.get_owner_and_status, run_id):
            tracker = StatusTracker(self._database, self._throttle_seconds, *owner_and_status)
        else:
            return None
        # A concurrent request may have cached or evicted the tracker in the meantime.
        return self.peek_tracker(run_id) or self._cache_tracker(tracker)

    def attach_journal(self, owner: str, stored_status: Status, journal: Journal) -> StatusTracker:
        """Mark the run as claimed by this process, and return its tracker with `journal` attached."""
        tracker = self._cached_trackers.pop(stored_status.id, None) or StatusTracker(
            self._database, self._throttle_seconds, owner, stored_status
        )
        tracker.apply_stored_status(stored_status)
        tracker.journal = journal
        self._claimed_trackers[stored_status.id] = tracker
        return tracker

    def detach_journal(self, run_id: str) -> None:
        """Mark the run as no longer claimed by this process, and move its tracker to the LRU cache."""
        if tracker := self._claimed_trackers.pop(run_id, None):
            tracker.journal = None
            tracker.refreshed_at = 0 if tracker.state.status in ("queued", "running") else time.monotonic()
            tracker.notify_waiters()
            self._cache_tracker(tracker)

    def _cache_tracker(self, tracker: StatusTracker) -> StatusTracker:
        """Cache `tracker`. If the cache is full, evict another tracker and save its pending writes."""
        cache = self._cached_trackers
        if len(cache) >= cache.maxsize:
            _, evicted_tracker = cache.popitem()
            flush_task = asyncio.create_task(evicted_tracker.flush_pending_writes())
            self._eviction_tasks.add(flush_task)
            flush_task.add_done_callback(self._eviction_tasks.discard)
        cache[tracker.state.id] = tracker
        return tracker

    def remove_tracker(self, run_id: str) -> None:
        """Remove the tracker of a deleted run, discarding its unsaved changes."""
        if tracker := self._claimed_trackers.pop(run_id, None) or self._cached_trackers.pop(run_id, None):
            tracker.discard_pending_writes()
            tracker.notify_waiters()

    def begin_shutdown(self) -> None:
        """Wake all long polls and event streams so that they end and the server can stop."""
        self.is_shutting_down = True
        for tracker in [*self._claimed_trackers.values(), *self._cached_trackers.values()]:
            tracker.notify_waiters()

    async def flush_all_trackers(self) -> None:
        trackers = [*self._claimed_trackers.values(), *self._cached_trackers.values()]
        await asyncio.gather(*self._eviction_tasks, *(tracker.flush_pending_writes() for tracker in trackers))
