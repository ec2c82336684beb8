"""The service for run status: polls, long polls and event streams. It never loads a report or a source."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from app.engine.status.registry import STATUS_TTL_SECONDS, StatusRegistry
from app.engine.status.tracker import StatusTracker
from app.errors import NotFound, ServerShuttingDown, TooManyRequests
from app.schemas.status import ACTIVE_STATES, TERMINAL_STATES, RunState
from app.store import runs
from app.store.database import Database

MAX_WAIT_SECONDS = 60
MAX_WATCHERS = 5_000
RETRY_AFTER_SECONDS = 5


def build_run_not_found_error() -> NotFound:
    return NotFound("run_not_found", "There is no such run.")


def matches_etag(etag: str, if_none_match: str | None) -> bool:
    """Return whether the `If-None-Match` header matches the weak `etag`."""
    return if_none_match is not None and (etag[2:] in if_none_match or if_none_match == "*")


class StatusService:
    """Reads the status of runs, waits for changes and limits the number of watchers per owner."""

    def __init__(self, database: Database, registry: StatusRegistry) -> None:
        self._database = database
        self._registry = registry
        self._watcher_counts: Counter[str] = Counter()

    @contextmanager
    def reserve_watcher_slot(self, owner: str) -> Iterator[None]:
        """Reserve a slot for an event stream or long poll, or raise `Busy` at `MAX_WATCHERS` per owner."""
        if self._watcher_counts[owner] >= MAX_WATCHERS:
            message = f"{MAX_WATCHERS:,} event streams and long polls are open. Close one, or omit `wait`."
            raise TooManyRequests("too_many_watchers", message, RETRY_AFTER_SECONDS)
        self._watcher_counts[owner] += 1
        try:
            yield
        finally:
            self._watcher_counts[owner] -= 1

    async def get_tracker(self, owner: str, run_id: str) -> StatusTracker:
        """Return the run's status tracker, or raise `NotFound` if `owner` has no such run."""
        tracker = await self._registry.get_tracker(run_id)
        if not tracker or tracker.owner != owner:
            raise build_run_not_found_error()
        return tracker

    async def poll_status(
        self, owner: str, run_id: str, wait_seconds: float, if_none_match: str | None
    ) -> StatusTracker:
        """Count a poll and return the tracker, after waiting up to `wait_seconds` while the run is active.

        With `if_none_match`, the wait also ends when the ETag no longer matches.
        """
        tracker = await self.get_tracker(owner, run_id)
        await tracker.count_poll()
        deadline = time.monotonic() + min(wait_seconds, MAX_WAIT_SECONDS)
        while (
            (remaining_seconds := deadline - time.monotonic()) > 0
            and tracker.state.status in ACTIVE_STATES
            and (if_none_match is None or matches_etag(tracker.etag, if_none_match))
            and not self._registry.is_shutting_down
        ):
            with self.reserve_watcher_slot(owner):
                await _wait_for_change(tracker, remaining_seconds)
                tracker = await self.get_tracker(owner, run_id)
        return tracker

    async def stream_status(
        self, run_id: str, after_event_id: int
    ) -> AsyncIterator[tuple[int | None, bytes]]:
        """Yield `(event_id, status_json)` for each change of status, phase or iteration after
        `after_event_id`.

        Progress updates between those changes have an `event_id` of None.
        """
        sent_stage, sent_etag = None, None
        while (tracker := await self._registry.get_tracker(run_id)) and not self._registry.is_shutting_down:
            state, etag = tracker.state, tracker.etag
            stage = state.status, state.phase, state.iteration
            events = (
                await self._database.execute_read(runs.list_status_events, run_id, after_event_id)
                if stage != sent_stage
                else []
            )
            for event_id, state_json in events:
                yield event_id, tracker.to_json(state_json.encode())
                after_event_id = event_id
            if state.status in TERMINAL_STATES:
                return
            if not events and etag != sent_etag and sent_stage in (None, stage):
                yield None, tracker.to_json()
            sent_stage, sent_etag = stage, etag
            if tracker.etag == etag:
                await _wait_for_change(tracker, MAX_WAIT_SECONDS)

    async def watch_state(
        self, owner: str, run_id: str, max_interval_seconds: float
    ) -> AsyncIterator[RunState]:
        """Yield the run's state now, on each change and at least every `max_interval_seconds`.

        The terminal state is the last item. Raise `Stopping` if the server shuts down first.
        """
        while not self._registry.is_shutting_down:
            tracker = await self.get_tracker(owner, run_id)
            state, etag = tracker.state, tracker.etag
            yield state
            if state.status in TERMINAL_STATES:
                return
            if tracker.etag == etag and not self._registry.is_shutting_down:
                await _wait_for_change(tracker, max_interval_seconds)
        raise ServerShuttingDown

    def release_watchers(self) -> None:
        """End all open long polls and event streams, for shutdown."""
        self._registry.begin_shutdown()


async def _wait_for_change(tracker: StatusTracker, timeout_seconds: float) -> None:
    # Changes made by another process are not signalled, so they are polled for.
    await tracker.wait_for_change(
        timeout_seconds if tracker.journal else min(timeout_seconds, STATUS_TTL_SECONDS)
    )
