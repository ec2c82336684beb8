"""Queries on the leases that coordinate processes on PostgreSQL. All use the database's clock."""

from sqlalchemy import Connection, Float, cast, delete, extract, func, select
from sqlalchemy.dialects.postgresql import insert

from app.store.tables import leases

_NOW = cast(extract("epoch", func.clock_timestamp()), Float)


def acquire_lease(connection: Connection, name: str, worker_id: str, ttl_seconds: float) -> bool:
    """Acquire a free or expired lease, or renew one that `worker_id` holds. Return whether it succeeded."""
    insert_statement = insert(leases).values(name=name, worker_id=worker_id, expires_at=_NOW + ttl_seconds)
    statement = insert_statement.on_conflict_do_update(
        index_elements=[leases.c.name],
        set_={"worker_id": worker_id, "expires_at": insert_statement.excluded.expires_at},
        where=(leases.c.worker_id == worker_id) | (leases.c.expires_at < _NOW),
    )
    return connection.scalar(statement.returning(leases.c.name)) is not None


def release_lease(connection: Connection, name: str, worker_id: str) -> None:
    connection.execute(delete(leases).where(leases.c.name == name, leases.c.worker_id == worker_id))


def get_lease_holder(connection: Connection, name: str) -> str | None:
    """Return the ID of the worker that holds the lease `name`, or None if it is free or expired."""
    worker_id: str | None = connection.scalar(
        select(leases.c.worker_id).where(leases.c.name == name, leases.c.expires_at > _NOW)
    )
    return worker_id


def delete_expired_leases(connection: Connection) -> None:
    connection.execute(delete(leases).where(leases.c.expires_at < _NOW))


def reserve_rate_limit_slot(
    connection: Connection, name: str, max_requests: int, period_seconds: float
) -> float:
    """Reserve one request under the rate limit `name` and return 0, or return the seconds to wait."""
    interval_seconds = period_seconds / max_requests
    insert_statement = insert(leases).values(name=name, worker_id="", expires_at=_NOW + interval_seconds)
    reserved_until = func.greatest(leases.c.expires_at, _NOW) + interval_seconds
    statement = insert_statement.on_conflict_do_update(
        index_elements=[leases.c.name],
        set_={"expires_at": reserved_until},
        where=reserved_until <= _NOW + period_seconds + 0.001,
    )
    if connection.scalar(statement.returning(leases.c.name)):
        return 0
    delay_seconds = connection.scalar(
        select(leases.c.expires_at + interval_seconds - period_seconds - _NOW).where(leases.c.name == name)
    )
    return max(delay_seconds or 0, 0.01)
