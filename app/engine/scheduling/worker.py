"""Claims and executes runs. The `runs` table is the queue: an active run with no live worker is claimable."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Protocol

from app.engine.context import Workflow
from app.engine.coordination.keyed_locks import KeyedLocks
from app.engine.dependencies import EngineDependencies
from app.engine.durability.journal import Journal
from app.engine.scheduling.executor import ClaimedRun, execute_run
from app.engine.status.registry import StatusRegistry
from app.logging_config import CURRENT_RUN_ID
from app.metrics import RUNS_RUNNING
from app.schemas.status import ACTIVE_STATES, Kind, State, Status
from app.store import journal, queue, runs

logger = logging.getLogger(__name__)

MIN_STALLED_STARTS_TO_ISOLATE = 2
MAX_CLAIMS_PER_POLL = 8  # Lets idle workers share a burst of runs.
DRAIN_TIMEOUT_SECONDS = 20


class LivenessCheck(Protocol):
    """Provides this process's worker ID and detects whether other workers are alive."""

    worker_id: str

    async def is_alive(self, worker_id: str) -> bool: ...


class Worker:
    """Executes up to `capacity` runs concurrently, each in its own task."""

    def __init__(
        self,
        dependencies: EngineDependencies,
        status_registry: StatusRegistry,
        liveness_check: LivenessCheck,
        workflows: Mapping[Kind, Workflow],
        capacity: int,
    ) -> None:
        self.workflows = workflows
        self.worker_id = liveness_check.worker_id
        self.run_locks = KeyedLocks()
        self._dependencies = dependencies
        self._database = dependencies.database
        self._status_registry = status_registry
        self._liveness_check = liveness_check
        self._capacity = capacity
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._isolation_lock = asyncio.Lock()
        self._poll_requested = asyncio.Event()
        self._polls_queue = False

    def get_free_capacity(self) -> int:
        return self._capacity - len(self._tasks)

    def request_poll(self) -> None:
        """Wake the poll loop before its interval has elapsed."""
        self._poll_requested.set()

    async def run_poll_loop(self, poll_interval_seconds: float) -> None:
        """Claim queued runs and runs of dead workers, until cancelled."""
        self._polls_queue = True
        while True:
            self._poll_requested.clear()
            try:
                await self._poll_queue()
            except Exception:
                logger.exception("The queue of runs could not be read.")
            with suppress(TimeoutError):
                async with asyncio.timeout(poll_interval_seconds):
                    await self._poll_requested.wait()

    async def recover_orphaned_run(self, run_id: str) -> None:
        """Claim and start the run if no live worker has claimed it.

        This serves CLI commands, which do not poll the queue. It does nothing in a process that does.
        """
        if self._polls_queue or not (run := await self._database.execute_read(runs.get_run, run_id)):
            return
        if run.worker_id in (None, self.worker_id) or not await self._liveness_check.is_alive(
            str(run.worker_id)
        ):
            await self._claim_and_start_run(run_id, run.worker_id)

    async def _poll_queue(self) -> None:
        """Stop the runs whose claim was lost, then claim as many runs as there is capacity for."""
        running_ids = set(self._tasks)
        worker_ids, own_run_ids = await self._database.execute_read(queue.get_active_claims, self.worker_id)
        for run_id in running_ids - own_run_ids:
            tracker = self._status_registry.peek_tracker(run_id)
            # Unless the run has just ended here, another process has cancelled, deleted or claimed it.
            if (
                tracker
                and tracker.state.status in ACTIVE_STATES
                and await self._database.execute_read(queue.is_claim_lost, run_id, self.worker_id)
            ):
                async with self.lock_and_stop_run(run_id):
                    pass
        dead_worker_ids = [
            worker_id
            for worker_id in worker_ids
            if worker_id and not await self._liveness_check.is_alive(worker_id)
        ]
        abandoned_run_ids = sorted(own_run_ids - self._tasks.keys() - running_ids)
        claim_limit = min(self.get_free_capacity(), MAX_CLAIMS_PER_POLL)
        if claim_limit > 0 and (dead_worker_ids or abandoned_run_ids or None in worker_ids):
            claimable_runs = await self._database.execute_read(
                queue.list_claimable_runs, dead_worker_ids, abandoned_run_ids, claim_limit
            )
            await asyncio.gather(
                *(self._claim_and_start_run(run_id, worker_id) for run_id, worker_id in claimable_runs)
            )
            if len(claimable_runs) == claim_limit:
                self.request_poll()

    async def _claim_and_start_run(self, run_id: str, previous_worker_id: str | None) -> None:
        async with self.run_locks[run_id]:
            if run_id not in self._tasks and (
                claimed_run := await self.claim_run(
                    run_id, ACTIVE_STATES, expected_workers=[previous_worker_id]
                )
            ):
                if previous_worker_id:
                    logger.info("Resuming run %s.", run_id)
                self.start_run(claimed_run, recovered=previous_worker_id is not None)

    async def claim_run(
        self,
        run_id: str,
        expected_states: Sequence[State],
        expected_workers: Sequence[str | None] = (),
        **column_values: Any,
    ) -> ClaimedRun | None:
        """Claim the run and return it, or return None if it is not in one of `expected_states`.

        If `expected_workers` is not empty, the run's worker ID must be one of them or this worker's own.
        `column_values` are written to the run's row. The caller must hold the run's lock.
        """
        if task := self._tasks.get(run_id):
            if (
                tracker := self._status_registry.peek_tracker(run_id)
            ) and tracker.state.status not in expected_states:
                return None
            await asyncio.wait([task])  # The run has ended, and its task is only cleaning up.
        claim = await self._database.execute_write(
            queue.claim_run, run_id, self.worker_id, expected_states, expected_workers, column_values
        )
        return self.register_run(*claim) if claim else None

    def register_run(self, run: runs.Run, stored_status: Status, history: journal.RunHistory) -> ClaimedRun:
        """Create the journal of a claimed run and attach it to the run's status tracker."""
        run_journal = Journal(self._database, self._dependencies.audit, run, stored_status, history)
        return ClaimedRun(
            run, self._status_registry.attach_journal(run.owner, stored_status, run_journal), history
        )

    def start_run(self, claimed_run: ClaimedRun, recovered: bool = False) -> None:
        def remove_task(_: object) -> None:
            if not self.get_free_capacity():
                self.request_poll()
            del self._tasks[claimed_run.run.id]
            RUNS_RUNNING.dec()

        self._tasks[claimed_run.run.id] = asyncio.create_task(self._execute_run(claimed_run, recovered))
        self._tasks[claimed_run.run.id].add_done_callback(remove_task)
        RUNS_RUNNING.inc()

    @asynccontextmanager
    async def lock_and_stop_run(self, run_id: str) -> AsyncIterator[None]:
        """Hold the run's lock, after cancelling and awaiting the run's task if this process has one."""
        async with self.run_locks[run_id]:
            if task := self._tasks.get(run_id):
                task.cancel()
                await asyncio.wait([task])
                self._status_registry.detach_journal(run_id)
            yield

    async def stop_all_runs(self) -> None:
        """Block new calls, give in-flight calls time to be recorded, and return the runs to the queue."""
        self._capacity = 0

        async def drain_and_release_run(run_id: str) -> None:
            if (tracker := self._status_registry.peek_tracker(run_id)) and tracker.journal:
                await tracker.journal.drain_calls(DRAIN_TIMEOUT_SECONDS)
            async with self.lock_and_stop_run(run_id):
                await self._database.execute_write(queue.release_run, run_id, self.worker_id)

        await asyncio.gather(*map(drain_and_release_run, list(self._tasks)))

    async def _execute_run(self, claimed_run: ClaimedRun, recovered: bool) -> None:
        CURRENT_RUN_ID.set(claimed_run.run.id)
        run_journal = claimed_run.tracker.journal
        assert run_journal
        try:
            async with AsyncExitStack() as stack:
                if claimed_run.run.stalled_starts >= MIN_STALLED_STARTS_TO_ISOLATE:
                    # One run may be crashing the process. Executing such runs one at a time makes the crash
                    # count against that run only.
                    await stack.enter_async_context(self._isolation_lock)
                await execute_run(
                    self._dependencies, self.workflows[claimed_run.run.kind], claimed_run, recovered
                )
        except journal.RunLost:
            logger.info("Run %s was cancelled, deleted or claimed by another process.", claimed_run.run.id)
        except asyncio.CancelledError:
            await claimed_run.tracker.flush_pending_writes()
            with suppress(journal.RunLost):
                await run_journal.commit_staged()
            raise
        except Exception:
            logger.exception("Run %s could not be saved. It will be recovered.", claimed_run.run.id)
        finally:
            self._status_registry.detach_journal(claimed_run.run.id)
