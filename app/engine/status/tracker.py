"""One run's in-memory status, and the throttle on its writes to the database."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from hashlib import blake2b
from typing import Any

from app.engine.durability.audit import AuditLevel
from app.engine.durability.journal import Journal
from app.metrics import STATUS_WRITES
from app.schemas.base import get_utc_now
from app.schemas.report_tree import RunOutput
from app.schemas.status import TERMINAL_STATES, RunState, Status
from app.store import runs
from app.store.database import Database
from app.store.journal import RunLost, Step

logger = logging.getLogger(__name__)


def count_status_write(run_id: str, cause: str) -> None:
    STATUS_WRITES.labels(cause).inc()
    logger.debug("status write: run=%s cause=%s", run_id, cause)


class StatusTracker:
    """Holds a run's current status and saves progress and polls at most once per `throttle_seconds`.

    If `journal` is set, this process has claimed the run and writes its state. Otherwise the tracker writes
    only poll counts.
    """

    def __init__(
        self, database: Database, throttle_seconds: float, owner: str, stored_status: Status
    ) -> None:
        self.owner = owner
        self.journal: Journal | None = None
        self.refreshed_at = self._saved_at = time.monotonic()
        self._database = database
        self._throttle_seconds = throttle_seconds
        self._poll_count = self._unsaved_poll_count = 0
        self._last_poll_at: datetime | None = None
        self._has_unsaved_progress = False
        self._save_lock = asyncio.Lock()
        self._save_timer: asyncio.Task[None] | None = None
        self._change_event = asyncio.Event()
        self.etag = ""
        self.apply_stored_status(stored_status)

    def apply_stored_status(self, stored_status: Status) -> None:
        """Replace the state with `stored_status`, keeping the polls that are not saved yet."""
        self.refreshed_at = time.monotonic()
        self._poll_count = max(self._poll_count, stored_status.status_check_count + self._unsaved_poll_count)
        self._last_poll_at = max(
            filter(None, (self._last_poll_at, stored_status.last_status_check_at)), default=None
        )
        self._publish_state(
            RunState(**{name: getattr(stored_status, name) for name in RunState.model_fields})
        )

    async def refresh_status(self) -> bool:
        """Reload the status, which another process may have written. Return False if the run is deleted."""
        async with self._save_lock:
            owner_and_status = await self._database.execute_read(runs.get_owner_and_status, self.state.id)
            if owner_and_status and not self.journal:
                self.apply_stored_status(owner_and_status[1])
        return owner_and_status is not None

    def _publish_state(self, state: RunState) -> None:
        self.state = state
        body = state.model_dump_json().encode()
        etag = f'W/"{blake2b(body, digest_size=8).hexdigest()}"'
        if etag != self.etag:
            self.etag, self._json_prefix = etag, body[:-1]
            self.notify_waiters()

    def to_json(self, state_json: bytes | None = None) -> bytes:
        """Return the status response body, for `state_json` if given and otherwise for the current state.

        All but the poll fields are serialized in advance, which keeps polls cheap.
        """
        last_poll_json = f'"{self._last_poll_at.isoformat()[:-6]}Z"' if self._last_poll_at else "null"
        poll_fields = f',"status_check_count":{self._poll_count},"last_status_check_at":{last_poll_json}}}'
        return (state_json[:-1] if state_json else self._json_prefix) + poll_fields.encode()

    def to_status(self) -> Status:
        return Status(
            **dict(self.state), status_check_count=self._poll_count, last_status_check_at=self._last_poll_at
        )

    def notify_waiters(self) -> None:
        self._change_event.set()
        self._change_event = asyncio.Event()

    async def wait_for_change(self, timeout_seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self._change_event.wait()

    async def count_poll(self) -> None:
        self._poll_count += 1
        self._unsaved_poll_count += 1
        self._last_poll_at = get_utc_now()
        with suppress(RunLost):
            await self._schedule_save("poll")

    async def update_progress(self, **fields: Any) -> None:
        """Publish the changed `fields` immediately, and save them once the throttle interval has elapsed."""
        if any(getattr(self.state, name) != value for name, value in fields.items()):
            self._publish_state(self.state.model_copy(update=fields | {"updated_at": get_utc_now()}))
            self._has_unsaved_progress = True
            await self._schedule_save("progress")

    async def commit_transition(
        self,
        event_type: str,
        event_data: dict[str, Any],
        level: AuditLevel = "info",
        *,
        steps: dict[str, Step] | None = None,
        output: RunOutput | None = None,
        **fields: Any,
    ) -> None:
        """Change the status, phase or iteration in `fields`, bypassing the throttle.

        The new state is committed with its audit event, `steps`, `output` and all staged entries before it is
        published.
        """
        assert self.journal
        journal = self.journal

        async def save_and_publish() -> None:
            async with self._save_lock:
                fields["updated_at"] = get_utc_now()
                is_terminal = fields.get("status", self.state.status) in TERMINAL_STATES
                fields["finished_at"] = fields["updated_at"] if is_terminal else None
                state = self.state.model_copy(update=fields)
                journal.stage_steps(steps or {})
                if output:
                    report = output.result.report
                    journal.stage_event("report_written", {"report": report, "report_length": len(report)})
                    journal.stage_output(output)
                journal.stage_event(event_type, event_data, level, state)
                await self._save_state("terminal" if is_terminal else "transition", state)
                self._publish_state(self.state.model_copy(update=fields))

        await _run_to_completion(save_and_publish)

    async def flush_pending_writes(self, cause: str = "flush") -> None:
        async with self._save_lock:
            if self._unsaved_poll_count or self._has_unsaved_progress:
                with suppress(RunLost):
                    await self._save_state(cause, self.state)

    def discard_pending_writes(self) -> None:
        self._unsaved_poll_count, self._has_unsaved_progress = 0, False
        self._cancel_timer()

    async def _schedule_save(self, cause: str) -> None:
        if not self._throttle_seconds:
            async with self._save_lock:
                await self._save_state(cause, self.state)
        elif not self._save_timer:
            self._save_timer = asyncio.create_task(self._save_after_interval())

    async def _save_after_interval(self) -> None:
        while (delay_seconds := self._saved_at + self._throttle_seconds - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(delay_seconds)
        self._save_timer = None
        try:
            await self.flush_pending_writes("progress" if self._has_unsaved_progress else "poll")
        except Exception:
            logger.exception("The status of run %s could not be saved.", self.state.id)

    def _cancel_timer(self) -> None:
        if self._save_timer:
            self._save_timer.cancel()
            self._save_timer = None

    async def _save_state(self, cause: str, state: RunState) -> None:
        poll_count = self._unsaved_poll_count
        self.discard_pending_writes()
        self._saved_at = time.monotonic()
        try:
            if self.journal:
                self.journal.stage_state(state, poll_count, self._last_poll_at)
                await self.journal.commit_staged()
            else:
                await self._database.execute_write(
                    runs.increment_poll_count, state.id, poll_count, self._last_poll_at
                )
        except Exception:
            self._unsaved_poll_count += poll_count
            raise
        count_status_write(state.id, cause)


async def _run_to_completion(operation: Callable[[], Any]) -> None:
    """Finish `operation` even if the caller is cancelled, so that memory and the database stay consistent."""
    task = asyncio.ensure_future(operation())
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        task.exception()
        raise
