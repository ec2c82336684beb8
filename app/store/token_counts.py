"""Queries on persisted token counts. A source is identified by the hash of its text."""

import time
from collections.abc import Collection, Mapping
from operator import itemgetter

from sqlalchemy import Connection, bindparam, delete, func, select, tuple_

from app.store.tables import token_counts
from app.store.upserts import upsert

SCHEMA_VERSION = 1
MAX_ROWS_PER_SOURCE = 50

TokenCountKey = tuple[str, str]

_SOURCE_FILTER = token_counts.c.source.in_(bindparam("sources", expanding=True))
_SELECT_COUNTS = select(token_counts.c.source, token_counts.c.key, token_counts.c.tokens).where(
    _SOURCE_FILTER, token_counts.c.schema_version == SCHEMA_VERSION
)
_RECENCY_RANK = func.row_number().over(
    partition_by=token_counts.c.source, order_by=token_counts.c.stored_order.desc()
)
_RANKED_ROWS = (
    select(token_counts.c.source, token_counts.c.key, _RECENCY_RANK.label("age"))
    .where(_SOURCE_FILTER)
    .subquery()
)
_DELETE_OLDEST = delete(token_counts).where(
    tuple_(token_counts.c.source, token_counts.c.key).in_(
        select(_RANKED_ROWS.c.source, _RANKED_ROWS.c.key).where(_RANKED_ROWS.c.age > MAX_ROWS_PER_SOURCE)
    )
)


def load_token_counts(connection: Connection, content_hashes: Collection[str]) -> dict[TokenCountKey, int]:
    rows = connection.execute(_SELECT_COUNTS, {"sources": list(content_hashes)})
    return {(source, key): tokens for source, key, tokens in rows}


def save_token_counts(connection: Connection, counts: Mapping[TokenCountKey, int]) -> None:
    """Store `counts` as the newest of their sources, and evict the oldest beyond `MAX_ROWS_PER_SOURCE`."""
    rows = [
        {
            "source": source,
            "key": key,
            "schema_version": SCHEMA_VERSION,
            "tokens": tokens,
            "stored_order": order,
        }
        for order, ((source, key), tokens) in enumerate(counts.items(), time.time_ns())
    ]
    upsert(connection, token_counts, sorted(rows, key=itemgetter("source", "key")))
    connection.execute(_DELETE_OLDEST, {"sources": list({source for source, _ in counts})})
