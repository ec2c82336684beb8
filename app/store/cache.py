"""Queries on the cache of provider responses that all runs share."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, true

from app.schemas.base import get_utc_now
from app.store import texts
from app.store.tables import cache_entries, cache_texts
from app.store.texts import StoredText
from app.store.upserts import insert_if_new


@dataclass(frozen=True, slots=True)
class CachedResponse:
    """A serialized provider response and the texts that it refers to."""

    value: bytes
    texts: list[StoredText]


_SELECT_VALUE = select(cache_entries.c.value).where(
    cache_entries.c.key == bindparam("key"), cache_entries.c.expires_at > bindparam("now")
)
_SELECT_TOTAL_BYTES = select(func.sum(cache_entries.c.size))
_SELECT_TEXT_HASHES = select(cache_texts.c.content_hash).where(cache_texts.c.key == bindparam("key"))


def get_response(connection: Connection, key: str) -> CachedResponse | None:
    if (value := connection.scalar(_SELECT_VALUE, {"key": key, "now": get_utc_now()})) is None:
        return None
    hashes = connection.scalars(_SELECT_TEXT_HASHES, {"key": key}).all()
    return CachedResponse(value, list(texts.load_texts(connection, hashes).values()))


def save_response(
    connection: Connection,
    key: str,
    kind: str,
    response: CachedResponse,
    expires_at: datetime,
    max_bytes: int,
) -> None:
    """Insert or replace the entry for `key`, then evict entries until the cache fits in `max_bytes`."""
    size = len(response.value) + sum(len(text.body) for text in response.texts)
    entry = {"key": key, "kind": kind, "value": response.value, "size": size, "expires_at": expires_at}
    if not insert_if_new(connection, cache_entries, [entry]):
        _delete_entries(connection, cache_entries.c.key == key)
        insert_if_new(connection, cache_entries, [entry])
    if response.texts:
        texts.save_texts(connection, response.texts)
        hashes = {text.hash for text in response.texts}
        insert_if_new(
            connection, cache_texts, [{"key": key, "content_hash": content_hash} for content_hash in hashes]
        )
    if (connection.scalar(_SELECT_TOTAL_BYTES) or 0) > max_bytes:
        # Keep the entries that expire last, as many as fit.
        cumulative_size = (
            func.sum(cache_entries.c.size)
            .over(order_by=cache_entries.c.expires_at.desc())
            .label("cumulative_size")
        )
        running_totals = select(cache_entries.c.key, cumulative_size).subquery()
        _delete_entries(
            connection,
            cache_entries.c.key.in_(
                select(running_totals.c.key).where(running_totals.c.cumulative_size > max_bytes)
            ),
        )


def get_totals_by_kind(connection: Connection) -> dict[str, tuple[int, int]]:
    """Return the count and total bytes of the unexpired entries of each kind."""
    query = select(cache_entries.c.kind, func.count(), func.sum(cache_entries.c.size))
    rows = connection.execute(
        query.where(cache_entries.c.expires_at > get_utc_now()).group_by(cache_entries.c.kind)
    )
    return {kind: (entry_count, size) for kind, entry_count, size in rows}


def delete_expired_entries(connection: Connection) -> int:
    return _delete_entries(connection, cache_entries.c.expires_at <= get_utc_now())


def clear_cache(connection: Connection) -> None:
    _delete_entries(connection, true())


def _delete_entries(connection: Connection, condition: ColumnElement[bool]) -> int:
    hashes = connection.scalars(select(cache_texts.c.content_hash).join(cache_entries).where(condition)).all()
    deleted_count = connection.execute(delete(cache_entries).where(condition)).rowcount
    texts.delete_unreferenced_texts(connection, hashes)
    return deleted_count
