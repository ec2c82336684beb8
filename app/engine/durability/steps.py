"""Recorded steps: each result is committed before the workflow sees it, so a replay skips the call."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from hashlib import sha256
from typing import Any

from pydantic_core import to_json

from app.engine.coordination.keyed_locks import KeyedLocks
from app.engine.durability.journal import Journal
from app.engine.durability.retries import call_with_retries
from app.engine.durability.stored_formats import FAILURE_FORMAT, MARKER_VALUE, StoredFormat
from app.errors import CallFailed
from app.metrics import CALL_FAILURES
from app.store.journal import Step


def build_step_key(step_name: str, step_input: object) -> str:
    """Return the key of a step: its name and a hash of `step_input` as JSON."""
    return f"{step_name}:{sha256(to_json(step_input)).hexdigest()[:32]}"


def get_elapsed_ms(start_time: float) -> int:
    """Return the milliseconds since `start_time`, a value of `time.monotonic()`."""
    return round((time.monotonic() - start_time) * 1000)


class StepRecorder:
    """Runs the steps of one run and replays those that are already recorded."""

    def __init__(
        self, journal: Journal, recorded_steps: dict[str, Step], after_step: Callable[[], Awaitable[None]]
    ) -> None:
        self.recorded_steps = dict(recorded_steps)
        self._journal = journal
        self._after_step = after_step
        self._step_locks = KeyedLocks()

    async def run_step[T](
        self, key: str, stored_format: StoredFormat[T], operation: Callable[[], Awaitable[T]]
    ) -> T:
        """Return the recorded result for `key`, or await `operation` and commit its result.

        Entries that `operation` stages just before it returns are committed with the result. A `CallFailed`
        is recorded too, and is raised again on replay.
        """
        async with self._step_locks[key]:
            if key not in self.recorded_steps:
                async with self._journal.track_call():
                    try:
                        self.stage_step(key, Step(stored_format.serialize_value(await operation())))
                    except CallFailed as failure:
                        self._report_failure("error", key.partition(":")[0], failure)
                        error = failure.code, failure.message, failure.retryable
                        self.stage_step(key, Step(FAILURE_FORMAT.serialize_value(error), failed=True))
                    await self._journal.commit_staged()
                await self._after_step()
        # Always deserialize the stored value, so that the first execution sees the same value as a replay.
        step = self.recorded_steps[key]
        if step.failed:
            code, message, retryable = FAILURE_FORMAT.parse_value(step.value)
            raise CallFailed(code, message, retryable=retryable)
        return stored_format.parse_value(step.value)

    def stage_step(self, key: str, step: Step) -> None:
        self.recorded_steps[key] = step
        self._journal.stage_steps({key: step})

    def record_once(self, key: str) -> bool:
        """Stage a marker step for `key`. Return True only the first time in the run, across all replays."""
        if key in self.recorded_steps:
            return False
        self.stage_step(key, Step(MARKER_VALUE))
        return True

    async def retry_call[T](self, step_name: str, operation: Callable[[], Awaitable[T]]) -> T:
        """Await `operation` with retries, committing an audit event before each retry."""

        async def report_retry(failure: CallFailed) -> None:
            self._report_failure("retry", step_name, failure)
            await self._journal.commit_staged()

        return await call_with_retries(operation, report_retry)

    def _report_failure(self, event_type: str, step_name: str, failure: CallFailed) -> None:
        data = {"step": step_name, "code": failure.code, "error": failure.message, "traceback": None}
        self._journal.stage_event(event_type, data, "warning")
        CALL_FAILURES.labels(failure.code).inc()


async def gather_settled[T](awaitables: Iterable[Awaitable[T]]) -> list[T | CallFailed]:
    """Await all of `awaitables` concurrently, and return each result or `CallFailed` in input order.

    Every call finishes, so that one failure does not waste the other paid calls. Any other exception is
    raised afterwards.
    """
    outcomes: list[Any] = await asyncio.gather(*awaitables, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException) and not isinstance(outcome, CallFailed):
            raise outcome
    return outcomes


async def gather_or_raise[T](awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Return the results of `gather_settled`, or raise the first `CallFailed` in input order."""
    values = []
    for outcome in await gather_settled(awaitables):
        if isinstance(outcome, CallFailed):
            raise outcome
        values.append(outcome)
    return values
