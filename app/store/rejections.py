"""Queries on the files that were rejected for a collection."""

from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import Connection, delete, exists, select

from app.schemas.base import get_utc_now
from app.schemas.collections import StoredRejection
from app.store.tables import collections, rejections
from app.store.texts import iter_batches
from app.store.upserts import upsert

ORPHAN_RETENTION = timedelta(days=7)


def save_rejections(
    connection: Connection, owner: str, collection_name: str, new_rejections: Iterable[StoredRejection]
) -> None:
    key = {"owner": owner, "collection_name": collection_name}
    rows = {rejection.id: rejection.model_dump() | key for rejection in new_rejections}
    upsert(connection, rejections, list(rows.values()))


def list_rejections(
    connection: Connection,
    owner: str,
    collection_name: str,
    after_id: str | None = None,
    limit: int | None = None,
) -> list[StoredRejection]:
    query = select(rejections).filter_by(owner=owner, collection_name=collection_name)
    rows = connection.execute(
        query.where(rejections.c.id > (after_id or "")).order_by(rejections.c.id).limit(limit)
    )
    return [StoredRejection.model_validate(row, from_attributes=True) for row in rows]


def delete_rejections(
    connection: Connection, owner: str, collection_name: str, column: str, values: Iterable[str]
) -> int:
    """Delete the collection's rejections whose `column` has one of `values`, and return their count."""
    statement = delete(rejections).filter_by(owner=owner, collection_name=collection_name)
    return sum(
        connection.execute(statement.where(rejections.c[column].in_(batch))).rowcount
        for batch in iter_batches(values)
    )


def delete_all_rejections(connection: Connection, owner: str, collection_name: str) -> int:
    statement = delete(rejections).filter_by(owner=owner, collection_name=collection_name)
    return connection.execute(statement).rowcount


def delete_orphaned_rejections(connection: Connection) -> int:
    """Delete the rejections older than `ORPHAN_RETENTION` whose collection was never created."""
    has_collection = exists().where(
        collections.c.owner == rejections.c.owner, collections.c.name == rejections.c.collection_name
    )
    is_expired = rejections.c.rejected_at < get_utc_now() - ORPHAN_RETENTION
    return connection.execute(delete(rejections).where(is_expired, ~has_collection)).rowcount
