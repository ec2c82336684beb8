"""Queries on pending webhook deliveries. `journal.append_entries` queues them."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, select, update

from app.store.tables import deliveries, events, runs


@dataclass(frozen=True, slots=True)
class Delivery:
    """A pending webhook event. `is_response` means that the run was created through the Responses API."""

    run_id: str
    event_id: int
    attempt_count: int
    status_json: str
    is_response: bool


def get_owners_with_due_deliveries(connection: Connection, now: datetime) -> set[str]:
    query = select(runs.c.owner).join(deliveries).where(deliveries.c.due_at <= now).distinct()
    return set(connection.scalars(query))


def list_due_deliveries(connection: Connection, owner: str, now: datetime, limit: int) -> list[Delivery]:
    join_condition = (events.c.run_id == deliveries.c.run_id) & (events.c.number == deliveries.c.number)
    query = (
        select(
            deliveries.c.run_id,
            deliveries.c.number,
            deliveries.c.attempts,
            events.c.status,
            runs.c.response_options.is_not(None),
        )
        .select_from(deliveries.join(runs).join(events, join_condition))
        .where(runs.c.owner == owner, deliveries.c.due_at <= now)
        .order_by(deliveries.c.due_at)
        .limit(limit)
    )
    return [Delivery(*row) for row in connection.execute(query)]


def claim_delivery(connection: Connection, delivery: Delivery, due_at: datetime) -> bool:
    """Count an attempt and postpone the delivery to `due_at`. Only one competing process gets True."""
    statement = update(deliveries).where(
        _build_delivery_filter(delivery), deliveries.c.attempts == delivery.attempt_count
    )
    return bool(
        connection.execute(statement.values(attempts=delivery.attempt_count + 1, due_at=due_at)).rowcount
    )


def reschedule_delivery(connection: Connection, delivery: Delivery, due_at: datetime) -> None:
    connection.execute(update(deliveries).where(_build_delivery_filter(delivery)).values(due_at=due_at))


def delete_delivery(connection: Connection, delivery: Delivery) -> None:
    connection.execute(delete(deliveries).where(_build_delivery_filter(delivery)))


def _build_delivery_filter(delivery: Delivery) -> ColumnElement[bool]:
    return (deliveries.c.run_id == delivery.run_id) & (deliveries.c.number == delivery.event_id)
