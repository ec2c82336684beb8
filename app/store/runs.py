"""Queries that create, read, update and delete runs."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, select, update

from app.schemas.results import Source
from app.schemas.status import TERMINAL_STATES, Kind, RunState, RunSummary, State, Status
from app.store import journal, texts
from app.store.tables import events, report_trees, results, run_sources, run_states, runs
from app.store.upserts import insert_if_new


@dataclass(frozen=True, slots=True)
class Run:
    """A row of the `runs` table. The field names are its column keys."""

    id: str
    owner: str
    kind: Kind
    request: dict[str, Any]
    config: dict[str, Any]
    idempotency_key: str | None
    request_hash: str
    worker_id: str | None
    created_at: datetime
    stalled_starts: int = 0
    elapsed_seconds: float = 0.0
    webhook_enabled: bool = False
    response_options: dict[str, Any] | None = None


_SELECT_STATUSES = select(
    runs.c.owner, runs.c.id, runs.c.kind, runs.c.created_at, *(c for c in run_states.c if c.name != "run_id")
).join(run_states)
_SELECT_STATUS_BY_ID = _SELECT_STATUSES.where(runs.c.id == bindparam("id"))


def generate_run_id() -> str:
    """Return a unique run ID. IDs sort by creation time, which run listings rely on."""
    return _build_run_id_prefix(time.time_ns() // 1000) + secrets.token_hex(8)


def _build_run_id_prefix(unix_microseconds: int) -> str:
    return f"run_{unix_microseconds:014x}"


def _parse_run_row(row: Row[Any]) -> Run:
    return Run(**dict(zip(runs.c.keys(), row, strict=True)))


def _parse_status_row(row: Row[Any]) -> Status:
    return Status.model_validate(row, from_attributes=True)


def create_run(connection: Connection, run: Run, state: RunState) -> Run:
    """Store `run`, or return the existing run that has its idempotency key."""
    if run.idempotency_key and (
        existing_run := find_run_by_idempotency_key(connection, run.owner, run.idempotency_key)
    ):
        return existing_run
    if insert_if_new(connection, runs, [asdict(run)]):
        journal.save_state(connection, state)
    return run


def find_run_by_idempotency_key(connection: Connection, owner: str, key: str) -> Run | None:
    row = connection.execute(select(runs).where(runs.c.owner == owner, runs.c.idempotency_key == key)).first()
    return _parse_run_row(row) if row else None


def find_latest_run_by_request_hash(
    connection: Connection, owner: str, request_hash: str, since: datetime
) -> Run | None:
    earliest_id = _build_run_id_prefix(int(since.timestamp() * 1e6))
    conditions = runs.c.owner == owner, runs.c.id > earliest_id, runs.c.request_hash == request_hash
    row = connection.execute(select(runs).where(*conditions).order_by(runs.c.id.desc()).limit(1)).first()
    return _parse_run_row(row) if row else None


def get_run(connection: Connection, run_id: str) -> Run | None:
    row = connection.execute(select(runs).where(runs.c.id == run_id)).first()
    return _parse_run_row(row) if row else None


def list_follow_up_subjects(connection: Connection, run_id: str | None) -> list[str]:
    """Return the question or company of each run in the follow-up chain ending at `run_id`, oldest first."""
    subjects = []
    while run_id and (run := get_run(connection, run_id)):
        subjects.append(run.request.get("question") or run.request["company"])
        # An imported run may name another owner's run as its parent, so the chain stops there.
        run_id = None if run.config.get("imported") else run.request.get("follow_up_of")
    return subjects[::-1]


def get_owner_and_status(connection: Connection, run_id: str) -> tuple[str, Status] | None:
    row = connection.execute(_SELECT_STATUS_BY_ID, {"id": run_id}).first()
    return (row.owner, _parse_status_row(row)) if row else None


def list_runs(
    connection: Connection,
    owner: str,
    kind: Kind | None,
    status: State | None,
    before_id: str | None,
    limit: int,
) -> list[RunSummary]:
    """Return up to `limit` runs of `owner` with IDs below `before_id`, newest (highest ID) first."""
    # The values are equal, but only `run_states.run_id` is in the index on status.
    id_column = run_states.c.run_id if status else runs.c.id
    query = (
        _SELECT_STATUSES.add_columns(runs.c.request, runs.c.config)
        .where(runs.c.owner == owner)
        .order_by(id_column.desc())
        .limit(limit)
    )
    if kind:
        query = query.where(runs.c.kind == kind)
    if status:
        query = query.where(run_states.c.status == status)
    if before_id:
        query = query.where(id_column < before_id)
    return [
        RunSummary(
            **dict(_parse_status_row(row)),
            subject=row.request.get("question") or row.request["company"],
            imported=row.config.get("imported", False),
        )
        for row in connection.execute(query)
    ]


def list_run_ids_ended_before(connection: Connection, cutoff: datetime) -> Sequence[str]:
    conditions = run_states.c.status.in_(TERMINAL_STATES), run_states.c.finished_at < cutoff
    return connection.scalars(select(run_states.c.run_id).where(*conditions)).all()


def update_run(connection: Connection, /, run_id: str, **values: Any) -> None:
    connection.execute(update(runs).where(runs.c.id == run_id).values(values))


def increment_poll_count(
    connection: Connection, run_id: str, poll_count: int, last_poll_at: datetime | None
) -> None:
    total_count = run_states.c.status_check_count + poll_count
    statement = update(run_states).where(run_states.c.run_id == run_id)
    connection.execute(statement.values(status_check_count=total_count, last_status_check_at=last_poll_at))


def get_result_json(connection: Connection, run_id: str) -> bytes | None:
    body: bytes | None = connection.scalar(select(results.c.body).where(results.c.run_id == run_id))
    return body


def get_report_tree_json(connection: Connection, run_id: str) -> bytes | None:
    body: bytes | None = connection.scalar(select(report_trees.c.body).where(report_trees.c.run_id == run_id))
    return body


def get_source_with_text(connection: Connection, run_id: str, source_id: str) -> tuple[Source, str] | None:
    query = select(run_sources.c.details).where(run_sources.c.run_id == run_id, run_sources.c.id == source_id)
    if not (details := connection.scalar(query)):
        return None
    source = Source.model_validate_json(details)
    stored_text = texts.load_texts(connection, [source.content_hash]).get(source.content_hash)
    return (source, stored_text.to_text()) if stored_text else None


def list_audit_lines(connection: Connection, run_id: str, after_event_id: int = 0) -> Sequence[bytes]:
    query = select(events.c.line).where(events.c.run_id == run_id, events.c.number > after_event_id)
    return connection.scalars(query.order_by(events.c.number)).all()


def list_status_events(connection: Connection, run_id: str, after_event_id: int) -> list[tuple[int, str]]:
    """Return the event ID and state JSON of each status change after `after_event_id`."""
    query = select(events.c.number, events.c.status).where(
        events.c.run_id == run_id, events.c.number > after_event_id, events.c.status.is_not(None)
    )
    return [(event_id, status) for event_id, status in connection.execute(query.order_by(events.c.number))]


def delete_run(connection: Connection, run_id: str) -> None:
    hashes = connection.scalars(
        select(run_sources.c.content_hash).where(run_sources.c.run_id == run_id)
    ).all()
    connection.execute(delete(runs).where(runs.c.id == run_id))
    texts.delete_unreferenced_texts(connection, hashes)


def copy_sources(connection: Connection, from_run_id: str, to_run_id: str) -> list[Source]:
    """Copy and return the sources of a run. The texts are shared until both runs are deleted."""
    if not get_run(connection, to_run_id):
        raise journal.RunLost
    query = (
        select(run_sources.c.details).where(run_sources.c.run_id == from_run_id).order_by(run_sources.c.id)
    )
    sources = list(map(Source.model_validate_json, connection.scalars(query)))
    journal.save_sources(connection, to_run_id, sources)
    return sources
