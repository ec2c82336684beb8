"""Queries on the run queue: which worker has claimed which run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, case, func, select, update

from app.schemas.status import ACTIVE_STATES, State, Status
from app.store import journal
from app.store.runs import Run, get_owner_and_status, get_run, update_run
from app.store.tables import run_states, runs

_ACTIVE_RUNS = runs.join(
    run_states, (run_states.c.run_id == runs.c.id) & run_states.c.status.in_(ACTIVE_STATES)
)


def get_active_claims(connection: Connection, worker_id: str) -> tuple[set[str | None], set[str]]:
    """Return the IDs of the other workers with active runs, and the IDs of the active runs of `worker_id`.

    The first set contains None if any active run is unclaimed.
    """
    own_run_id = case((runs.c.worker_id == worker_id, runs.c.id))
    rows = connection.execute(select(runs.c.worker_id, own_run_id).select_from(_ACTIVE_RUNS).distinct()).all()
    return {row_worker_id for row_worker_id, _ in rows if row_worker_id != worker_id}, {
        run_id for _, run_id in rows if run_id
    }


def is_claim_lost(connection: Connection, run_id: str, worker_id: str) -> bool:
    return bool(connection.scalar(select(runs.c.worker_id).where(runs.c.id == run_id)) != worker_id)


def list_claimable_runs(
    connection: Connection, dead_worker_ids: Sequence[str], abandoned_run_ids: Sequence[str], limit: int
) -> list[tuple[str, str | None]]:
    """Return the run ID and last worker ID of the oldest active runs that no worker is executing."""
    is_claimable = (
        runs.c.worker_id.is_(None) | runs.c.worker_id.in_(dead_worker_ids) | runs.c.id.in_(abandoned_run_ids)
    )
    query = select(runs.c.id, runs.c.worker_id).select_from(_ACTIVE_RUNS).where(is_claimable)
    return [
        (run_id, worker_id)
        for run_id, worker_id in connection.execute(query.order_by(runs.c.id).limit(limit))
    ]


def count_queued_runs(connection: Connection, owner: str | None = None) -> int:
    query = select(func.count()).select_from(_ACTIVE_RUNS).where(run_states.c.status == "queued")
    return connection.scalar(query.where(runs.c.owner == owner) if owner else query) or 0


def claim_run(
    connection: Connection,
    run_id: str,
    worker_id: str,
    expected_states: Sequence[State],
    expected_workers: Sequence[str | None],
    column_values: Mapping[str, Any],
) -> tuple[Run, Status, journal.RunHistory] | None:
    """Claim a run for `worker_id`, write `column_values`, and return the run, its status and its history.

    Return None if the run is not in one of `expected_states`, or if `expected_workers` is not empty and the
    run's worker is neither one of them nor `worker_id`. Claiming a failed or cancelled run deletes its failed
    steps.
    """
    run, owner_and_status = get_run(connection, run_id), get_owner_and_status(connection, run_id)
    if (
        not run
        or not owner_and_status
        or owner_and_status[1].status not in expected_states
        or (expected_workers and run.worker_id not in (*expected_workers, worker_id))
    ):
        return None
    if owner_and_status[1].status in ("failed", "cancelled"):
        journal.delete_failed_steps(connection, run_id)
    update_run(connection, run_id, worker_id=worker_id, **column_values)
    return (
        replace(run, worker_id=worker_id, **column_values),
        owner_and_status[1],
        journal.load_history(connection, run_id),
    )


def release_run(connection: Connection, run_id: str, worker_id: str) -> None:
    """Return the run to the queue and reset `stalled_starts`, if `worker_id` still has the claim."""
    statement = update(runs).where(runs.c.id == run_id, runs.c.worker_id == worker_id)
    connection.execute(statement.values(worker_id=None, stalled_starts=0))
