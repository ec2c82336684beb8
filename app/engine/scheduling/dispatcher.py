"""Submits, cancels, resumes and deletes runs, whichever process has claimed them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from app.engine.context import INPUT_STEP_KEY
from app.engine.dependencies import EngineDependencies
from app.engine.scheduling.executor import resolve_run_config
from app.engine.scheduling.worker import Worker
from app.engine.status.registry import StatusRegistry
from app.engine.status.tracker import count_status_write
from app.errors import TooManyRequests
from app.schemas.base import get_utc_now
from app.schemas.requests import RunRequest
from app.schemas.status import ACTIVE_STATES, InputRequest, Kind, State, Status, Usage
from app.store import journal, queue, runs

MAX_QUEUED_RUNS = 10_000


class Dispatcher:
    """Entry point for the operations that change a run's lifecycle.

    With `shared_queue`, new runs are queued for any process to claim. Otherwise this process starts them
    directly while it has free capacity.
    """

    def __init__(
        self,
        dependencies: EngineDependencies,
        status_registry: StatusRegistry,
        worker: Worker,
        shared_queue: bool,
    ) -> None:
        self.workflows = worker.workflows
        self._dependencies = dependencies
        self._database = dependencies.database
        self._status_registry = status_registry
        self._worker = worker
        self._shared_queue = shared_queue
        self._starting_count = 0

    async def submit_run(
        self,
        owner: str,
        kind: Kind,
        request: RunRequest,
        idempotency_key: str | None,
        request_hash: str,
        fresh_searches: bool,
        response_options: dict[str, Any] | None = None,
    ) -> runs.Run:
        """Create a run, or return the existing run of `owner` that has the same `idempotency_key`."""
        workflow = self.workflows[kind]
        provider_names = workflow.select_providers(self._dependencies.providers)
        config = await self._dependencies.build_run_config(
            request, workflow.prompts_version, provider_names, fresh_searches
        )
        start_locally = self._should_start_locally()
        run = runs.Run(
            id=runs.generate_run_id(),
            owner=owner,
            kind=kind,
            request=request.model_dump(mode="json"),
            config=config.model_dump(),
            idempotency_key=idempotency_key,
            request_hash=request_hash,
            worker_id=self._worker.worker_id if start_locally else None,
            created_at=get_utc_now(),
            webhook_enabled=owner in self._dependencies.webhook_receivers,
            response_options=response_options,
        )
        usage = Usage(cost_usd=0 if config.price_known else None)
        status = Status(
            id=run.id, kind=kind, usage=usage, created_at=run.created_at, updated_at=run.created_at
        )

        def insert_run(connection: Connection) -> runs.Run:
            if not start_locally and queue.count_queued_runs(connection, owner) >= MAX_QUEUED_RUNS:
                raise TooManyRequests(
                    "too_many_runs", f"{MAX_QUEUED_RUNS:,} of your runs are already queued.", retry_after=30
                )
            return runs.create_run(connection, run, status)

        self._starting_count += start_locally
        try:
            async with self._worker.run_locks[run.id]:
                stored_run = await self._database.execute_write(insert_run)
                if stored_run.id == run.id:
                    count_status_write(run.id, "created")
                    if start_locally:
                        self._worker.start_run(self._worker.register_run(run, status, journal.RunHistory()))
        finally:
            self._starting_count -= start_locally
        self._notify_worker(start_locally)
        return stored_run

    async def cancel_run(self, run_id: str) -> None:
        """Cancel an active run or one that is awaiting input.

        If another process had claimed the run, its further writes are rejected and it stops the run soon
        after.
        """
        async with self._worker.lock_and_stop_run(run_id):
            if claimed_run := await self._worker.claim_run(run_id, (*ACTIVE_STATES, "awaiting_input")):
                try:
                    with suppress(journal.RunLost):  # Lost to a concurrent cancellation or deletion.
                        await claimed_run.tracker.commit_transition(
                            "run_cancelled", {}, status="cancelled", input_request=None
                        )
                finally:
                    self._status_registry.detach_journal(run_id)

    async def resume_run(self, run: runs.Run) -> bool:
        """Requeue a failed or cancelled run, so that its failed steps are retried.

        Return False if the run is in neither state.
        """
        config = await resolve_run_config(self._dependencies, self.workflows[run.kind], run)
        changes = {"config": config.model_dump(), "stalled_starts": 0}
        return await self._requeue_run(run.id, ("failed", "cancelled"), "run_resumed", {}, {}, changes)

    async def submit_input(self, run_id: str, user_input: InputRequest) -> bool:
        """Record `user_input` as a step and requeue the run. Return False if it is not awaiting input."""
        input_steps = {INPUT_STEP_KEY: journal.Step(user_input.model_dump_json().encode())}
        return await self._requeue_run(
            run_id, ("awaiting_input",), "input_given", {"kind": user_input.kind}, input_steps, {}
        )

    async def recover_orphaned_run(self, run_id: str) -> None:
        await self._worker.recover_orphaned_run(run_id)

    async def delete_run(self, run_id: str) -> None:
        async with self._worker.lock_and_stop_run(run_id):
            await self._database.execute_write(runs.delete_run, run_id)
            self._status_registry.remove_tracker(run_id)

    async def _requeue_run(
        self,
        run_id: str,
        expected_states: Sequence[State],
        event_type: str,
        event_data: dict[str, Any],
        steps: dict[str, journal.Step],
        column_values: dict[str, Any],
    ) -> bool:
        """Claim the run, commit `steps` with the transition to `queued`, and start or release it.

        `column_values` are written to the run's row. Return False if the run is not in one of
        `expected_states` or another process claims it first.
        """
        async with self._worker.run_locks[run_id]:
            if not (claimed_run := await self._worker.claim_run(run_id, expected_states, **column_values)):
                return False
            start_locally = False
            try:
                await claimed_run.tracker.commit_transition(
                    event_type, event_data, steps=steps, status="queued", error=None, input_request=None
                )
                claimed_run.history.steps.update(steps)
                start_locally = self._should_start_locally()
            except journal.RunLost:  # Another process handled the same request.
                return False
            finally:
                if start_locally:
                    self._worker.start_run(claimed_run)
                else:
                    self._status_registry.detach_journal(run_id)
                    await self._database.execute_write(queue.release_run, run_id, self._worker.worker_id)
        self._notify_worker(start_locally)
        return True

    def _should_start_locally(self) -> bool:
        return not self._shared_queue and self._worker.get_free_capacity() > self._starting_count

    def _notify_worker(self, started_locally: bool) -> None:
        # With a shared queue, every process finds the run at its next poll, so that none is favored.
        if not (started_locally or self._shared_queue):
            self._worker.request_poll()
