"""Queries that append to a run's journal, and load its history for a replay."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, select, update

from app.schemas.report_tree import RunOutput
from app.schemas.results import Source
from app.schemas.status import RunState
from app.store import texts, token_counts
from app.store.tables import (
    charges,
    deliveries,
    events,
    report_trees,
    results,
    run_sources,
    run_states,
    runs,
    steps,
)
from app.store.texts import StoredText
from app.store.token_counts import TokenCountKey
from app.store.upserts import insert_if_new, upsert


class RunLost(Exception):
    """The run was deleted or claimed by another process, so this process may no longer write to it."""


@dataclass(frozen=True, slots=True)
class Step:
    """A step's result as JSON, or its error if `failed`."""

    value: bytes
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Charge:
    """The usage of one call, or its reservation if not `settled`. The fields are columns of `charges`."""

    model_calls: int = 0
    searches: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    settled: bool = True


@dataclass(slots=True)
class JournalEntries:
    """Everything that one commit adds to a run."""

    steps: dict[str, Step] = field(default_factory=dict)
    charges: dict[int, Charge] = field(default_factory=dict)
    events: list[tuple[int, bytes, str | None]] = field(default_factory=list)
    webhook_events: dict[int, datetime] = field(default_factory=dict)  # Due time by event ID.
    texts: list[StoredText] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    token_counts: dict[TokenCountKey, int] = field(default_factory=dict)
    state: RunState | None = None
    poll_count: int = 0
    last_poll_at: datetime | None = None
    output: RunOutput | None = None


@dataclass(frozen=True, slots=True)
class RunHistory:
    """The stored steps, charges and last event ID from which a run is replayed."""

    steps: dict[str, Step] = field(default_factory=dict)
    charges: dict[int, Charge] = field(default_factory=dict)
    last_event_id: int = 0


_UPDATE_ELAPSED_TIME = (
    update(runs)
    .where(runs.c.id == bindparam("run"), runs.c.worker_id == bindparam("worker"))
    .values(elapsed_seconds=bindparam("seconds"))
)
_UPDATE_AFTER_STEP = _UPDATE_ELAPSED_TIME.values(stalled_starts=0)


def append_entries(
    connection: Connection, run_id: str, worker_id: str, elapsed_seconds: float, entries: JournalEntries
) -> None:
    """Write `entries` to the run. Raise `RunLost` if `worker_id` no longer has the claim."""
    statement = _UPDATE_AFTER_STEP if entries.steps else _UPDATE_ELAPSED_TIME
    if not connection.execute(
        statement, {"run": run_id, "worker": worker_id, "seconds": elapsed_seconds}
    ).rowcount:
        raise RunLost
    run_key = {"run_id": run_id}
    texts.save_texts(connection, entries.texts)
    save_sources(connection, run_id, entries.sources)
    upsert(
        connection,
        steps,
        [
            {**run_key, "key": key, "value": step.value, "failed": step.failed}
            for key, step in entries.steps.items()
        ],
    )
    upsert(
        connection,
        charges,
        [{**run_key, "number": number, **asdict(charge)} for number, charge in entries.charges.items()],
    )
    insert_if_new(
        connection,
        events,
        [
            {**run_key, "number": event_id, "line": line, "status": status}
            for event_id, line, status in entries.events
        ],
    )
    if entries.webhook_events:
        delivery_rows = [
            {**run_key, "number": event_id, "attempts": 0, "due_at": due_at}
            for event_id, due_at in entries.webhook_events.items()
        ]
        insert_if_new(connection, deliveries, delivery_rows)
    if entries.token_counts:
        token_counts.save_token_counts(connection, entries.token_counts)
    if output := entries.output:
        tree_json = output.report_tree.model_dump_json(exclude_defaults=True)
        insert_if_new(connection, results, [{**run_key, "body": output.result.model_dump_json().encode()}])
        insert_if_new(connection, report_trees, [{**run_key, "body": tree_json.encode()}])
    if entries.state:
        save_state(connection, entries.state, entries.poll_count, entries.last_poll_at)


def save_state(
    connection: Connection, state: RunState, poll_count: int = 0, last_poll_at: datetime | None = None
) -> None:
    row = state.model_dump(exclude={"id", "kind", "created_at"})
    row |= {"run_id": state.id, "status_check_count": poll_count, "last_status_check_at": last_poll_at}
    upsert(connection, run_states, [row], _merge_poll_counts)


def _merge_poll_counts(excluded: Any) -> dict[str, Any]:
    """Return upsert values that add to the poll count, because any process may serve polls."""
    return {
        "status_check_count": run_states.c.status_check_count + excluded.status_check_count,
        "last_status_check_at": func.coalesce(
            excluded.last_status_check_at, run_states.c.last_status_check_at
        ),
    }


def save_sources(connection: Connection, run_id: str, sources: list[Source]) -> None:
    rows = [
        {
            "run_id": run_id,
            "id": source.id,
            "content_hash": source.content_hash,
            "details": source.model_dump_json(),
        }
        for source in sources
    ]
    insert_if_new(connection, run_sources, rows)


def load_history(connection: Connection, run_id: str) -> RunHistory:
    step_rows = connection.execute(select(steps).where(steps.c.run_id == run_id))
    charge_rows = connection.execute(select(charges).where(charges.c.run_id == run_id))
    return RunHistory(
        steps={row.key: Step(row.value, row.failed) for row in step_rows},
        charges={
            row.number: Charge(
                row.model_calls, row.searches, row.input_tokens, row.output_tokens, row.usd, row.settled
            )
            for row in charge_rows
        },
        last_event_id=connection.scalar(select(func.max(events.c.number)).where(events.c.run_id == run_id))
        or 0,
    )


def delete_failed_steps(connection: Connection, run_id: str) -> None:
    connection.execute(delete(steps).where(steps.c.run_id == run_id, steps.c.failed))
