"""Buffers a run's steps, charges and audit events, and commits them in one transaction."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from app.concurrency import yield_to_event_loop
from app.engine.durability.audit import AuditLevel, AuditSink
from app.schemas.report_tree import RunOutput
from app.schemas.results import Source
from app.schemas.status import ACTIVE_STATES, RunState
from app.store import journal as store
from app.store.database import Database
from app.store.runs import Run
from app.store.texts import StoredText
from app.store.token_counts import TokenCountKey


class Journal:
    """The write buffer of a claimed run. All staged entries are committed atomically."""

    def __init__(
        self, database: Database, audit: AuditSink, run: Run, state: RunState, history: store.RunHistory
    ) -> None:
        assert run.worker_id
        self._staged = store.JournalEntries()
        self._database = database
        self._audit = audit
        self._run_id, self._worker_id = run.id, run.worker_id
        self._webhook_enabled = run.webhook_enabled
        self._state = state
        self._last_event_id = history.last_event_id
        self._pending_commit: asyncio.Future[None] | None = None
        self._previous_seconds = run.elapsed_seconds
        self._start_time: float | None = None
        self._is_draining = False
        self._active_call_count = 0
        self._idle_event = asyncio.Event()

    def start_clock(self) -> None:
        self._start_time = time.monotonic()

    def get_elapsed_seconds(self) -> float:
        """Return the run's execution time, including that of its previous starts."""
        return self._previous_seconds + (time.monotonic() - self._start_time if self._start_time else 0)

    def stage_steps(self, steps: Mapping[str, store.Step]) -> None:
        self._staged.steps.update(steps)

    def stage_charge(self, charge_id: int, charge: store.Charge) -> None:
        self._staged.charges[charge_id] = charge

    def stage_sources(self, sources: Iterable[Source], texts: Iterable[StoredText]) -> None:
        self._staged.sources += sources
        self._staged.texts += texts

    def stage_token_count(self, key: TokenCountKey, token_count: int) -> None:
        self._staged.token_counts[key] = token_count

    def stage_output(self, output: RunOutput) -> None:
        self._staged.output = output

    def stage_state(self, state: RunState, new_poll_count: int, last_poll_at: datetime | None) -> None:
        """Stage `state` in place of any staged state, and add `new_poll_count` to the staged polls."""
        self._staged.state = state
        self._staged.poll_count += new_poll_count
        self._staged.last_poll_at = last_poll_at

    def stage_event(
        self, event_type: str, data: dict[str, Any], level: AuditLevel = "info", state: RunState | None = None
    ) -> None:
        """Stage an audit event. Pass the new `state` if the status changed, for the event stream."""
        self._state = state or self._state
        self._last_event_id += 1
        line = self._audit.serialize_event(self._state, self._last_event_id, event_type, level, data)
        self._staged.events.append((self._last_event_id, line, state.model_dump_json() if state else None))
        if self._webhook_enabled and state and state.status not in ACTIVE_STATES:
            self._staged.webhook_events[self._last_event_id] = state.updated_at

    @asynccontextmanager
    async def track_call(self) -> AsyncIterator[None]:
        """Count an external call as in flight. While draining, a new call blocks until it is cancelled."""
        if self._is_draining:
            await asyncio.Event().wait()
        self._active_call_count += 1
        try:
            yield
        finally:
            self._active_call_count -= 1
            if not self._active_call_count:
                self._idle_event.set()

    async def drain_calls(self, timeout_seconds: float) -> None:
        """Block new external calls, and wait up to `timeout_seconds` for those in flight."""
        self._is_draining = True
        self._idle_event.clear()
        if self._active_call_count:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._idle_event.wait(), timeout_seconds)

    async def commit_staged(self) -> None:
        """Return once all staged entries are durable. Concurrent callers share one write."""
        if self._pending_commit is None:
            entries = self._staged

            def write_entries(connection: Connection) -> None:
                if self._staged is entries:
                    self._staged, self._pending_commit = store.JournalEntries(), None
                store.append_entries(
                    connection, self._run_id, self._worker_id, self.get_elapsed_seconds(), entries
                )

            self._pending_commit = self._database.enqueue_append(write_entries)
            self._pending_commit.add_done_callback(self._clear_pending_commit)
        await asyncio.shield(self._pending_commit)
        await yield_to_event_loop()

    def _clear_pending_commit(self, future: asyncio.Future[None]) -> None:
        future.exception()  # Mark the exception as retrieved: all waiters may have been cancelled.
        if self._pending_commit is future:  # The commit failed before it took the staged entries.
            self._pending_commit = None
