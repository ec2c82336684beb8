"""Queries on the passage vectors of collections.

A vector set has one collection's vectors for one model and one index format, because a vector is addressed
by its passage's position in its source. A row of `vector_sources` is the job of embedding one source, in
order of position. Rows of `vectors` beyond its `embedded_count` were copied from a replaced document.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from hashlib import blake2b
from typing import NamedTuple

from sqlalchemy import Connection, Executable, and_, bindparam, delete, exists, func, or_, select, update

from app.store.tables import collections, documents, vector_sets, vector_sources, vectors
from app.store.texts import iter_batches
from app.store.upserts import insert_if_new

NEVER_SYNCED = -1
_LOOKUP_BATCH_SIZE = 32


class VectorFormat(NamedTuple):
    """What makes vectors comparable and their positions valid."""

    model: str
    index_version: int


class VectorSet(NamedTuple):
    """The state of a collection's vector set. The counts are as of the collection's `synced_revision`."""

    id: int
    collection_id: str
    owner: str
    name: str
    revision: int
    synced_revision: int
    passage_count: int
    embedded_count: int

    @property
    def is_synced(self) -> bool:
        return self.synced_revision == self.revision

    @property
    def pending_count(self) -> int:
        return self.passage_count - self.embedded_count

    @property
    def is_complete(self) -> bool:
        return self.is_synced and not self.pending_count


class VectorSource(NamedTuple):
    id: int
    source_id: str
    passage_count: int
    embedded_count: int = 0


class VectorRow(NamedTuple):
    vector_source_id: int
    position: int
    text_hash: bytes
    vector: bytes


def compute_row_id(*parts: object) -> int:
    """Return a 63-bit ID that every process derives alike, which makes inserts idempotent."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


def list_vector_sets(
    connection: Connection,
    vector_format: VectorFormat,
    *,
    collection_id: str | None = None,
    owner: str | None = None,
    only_incomplete: bool = False,
) -> list[VectorSet]:
    """Return the state of each matching collection's set, even if it has no row yet."""
    synced_revision = func.coalesce(vector_sets.c.revision, NEVER_SYNCED)
    counts = func.coalesce(vector_sets.c.passage_count, 0), func.coalesce(vector_sets.c.embedded_count, 0)
    has_format = and_(
        vector_sets.c.collection_id == collections.c.id,
        vector_sets.c.model == vector_format.model,
        vector_sets.c.index_version == vector_format.index_version,
    )
    query = select(
        *collections.c["id", "owner", "name", "revision"], synced_revision, *counts
    ).outerjoin_from(collections, vector_sets, has_format)
    if collection_id:
        query = query.where(collections.c.id == collection_id)
    if owner:
        query = query.where(collections.c.owner == owner)
    if only_incomplete:
        query = query.where(or_(synced_revision != collections.c.revision, counts[0] != counts[1]))
    return [
        VectorSet._make((compute_row_id(row.id, *vector_format), *row)) for row in connection.execute(query)
    ]


def list_unregistered_source_ids(connection: Connection, vector_set: VectorSet) -> list[str]:
    """Return the source IDs of the collection that have no row in `vector_sources`."""
    is_registered = exists().where(
        vector_sources.c.set_id == vector_set.id, vector_sources.c.source_id == documents.c.source_id
    )
    query = select(documents.c.source_id).where(
        documents.c.collection_id == vector_set.collection_id, ~is_registered
    )
    return list(connection.scalars(query))


def register_sources(
    connection: Connection,
    vector_set: VectorSet,
    vector_format: VectorFormat,
    sources: Sequence[VectorSource],
) -> None:
    """Create the set and the jobs for `sources`, unless the collection has been deleted."""
    if not connection.scalar(select(exists().where(collections.c.id == vector_set.collection_id))):
        return
    set_row = {"id": vector_set.id, "collection_id": vector_set.collection_id, "revision": NEVER_SYNCED}
    insert_if_new(
        connection,
        vector_sets,
        [set_row | vector_format._asdict() | {"passage_count": 0, "embedded_count": 0}],
    )
    rows = [
        source._asdict() | {"set_id": vector_set.id, "is_pending": source.passage_count > 0}
        for source in sources
    ]
    insert_if_new(connection, vector_sources, rows)


def mark_synced(connection: Connection, vector_set: VectorSet) -> None:
    """Record that the jobs match `vector_set.revision`, and recompute the counts."""
    query = select(func.sum(vector_sources.c.passage_count), func.sum(vector_sources.c.embedded_count))
    passage_count, embedded_count = connection.execute(
        query.where(vector_sources.c.set_id == vector_set.id)
    ).one()
    connection.execute(
        update(vector_sets)
        .where(vector_sets.c.id == vector_set.id)
        .values(
            revision=vector_set.revision, passage_count=passage_count or 0, embedded_count=embedded_count or 0
        )
    )


def list_orphan_ids(connection: Connection, collection_id: str | None = None) -> list[int]:
    """Return the IDs of the `vector_sources`, of any model, whose document was deleted or replaced."""
    has_document = exists().where(
        documents.c.source_id == vector_sources.c.source_id,
        # The concatenation keeps SQLite from scanning the collection's documents for each source.
        documents.c.collection_id.concat("") == vector_sets.c.collection_id,
    )
    stale_set_ids = (
        select(vector_sets.c.id).join(collections).where(vector_sets.c.revision != collections.c.revision)
    )
    if collection_id:
        stale_set_ids = stale_set_ids.where(collections.c.id == collection_id)
    query = select(vector_sources.c.id).join(vector_sets)
    return list(
        connection.scalars(
            query.where(vector_sources.c.set_id.in_(stale_set_ids.correlate(None)), ~has_document)
        )
    )


def delete_sources(connection: Connection, vector_source_ids: Collection[int]) -> None:
    """Delete the jobs and their vectors, and mark their sets as needing a sync."""
    is_selected = vector_sources.c.id.in_(vector_source_ids)
    set_ids = select(vector_sources.c.set_id).where(is_selected)
    connection.execute(update(vector_sets).where(vector_sets.c.id.in_(set_ids)).values(revision=NEVER_SYNCED))
    connection.execute(delete(vector_sources).where(is_selected))


def delete_older_sets(connection: Connection, collection_id: str, vector_format: VectorFormat) -> None:
    """Delete the model's sets of earlier index formats, once their vectors are no longer reusable."""
    connection.execute(
        delete(vector_sets).where(
            vector_sets.c.collection_id == collection_id,
            vector_sets.c.model == vector_format.model,
            vector_sets.c.index_version < vector_format.index_version,
        )
    )


def list_sources(connection: Connection, set_id: int, max_pending: int | None = None) -> list[VectorSource]:
    """Return all sources of the set or, with `max_pending`, at most that many unfinished ones."""
    query = select(*vector_sources.c[VectorSource._fields]).where(vector_sources.c.set_id == set_id)
    if max_pending:
        query = query.where(vector_sources.c.is_pending).limit(max_pending)
    return [VectorSource(*row) for row in connection.execute(query)]


def find_vectors(connection: Connection, text_hashes: Iterable[bytes]) -> dict[bytes, bytes]:
    """Return the stored vector of each of `text_hashes` that has one."""
    # One subquery for each hash, because boilerplate text may have any number of rows.
    found_vectors: dict[bytes, bytes] = {}
    for batch in iter_batches(text_hashes, _LOOKUP_BATCH_SIZE):
        padded_batch = (*batch, *[b""] * (_LOOKUP_BATCH_SIZE - len(batch)))
        parameters = {f"hash{index}": text_hash for index, text_hash in enumerate(padded_batch)}
        row = connection.execute(_build_lookup_query(), parameters).one()
        found_vectors |= {text_hash: vector for text_hash, vector in zip(batch, row, strict=False) if vector}
    return found_vectors


@cache
def _build_lookup_query() -> Executable:
    return select(
        *(
            select(vectors.c.vector)
            .where(vectors.c.text_hash == bindparam(f"hash{index}"))
            .limit(1)
            .scalar_subquery()
            for index in range(_LOOKUP_BATCH_SIZE)
        )
    )


def save_vectors(
    connection: Connection, set_id: int, rows: Sequence[VectorRow], embedded_counts: Mapping[int, int]
) -> None:
    """Store `rows`, and advance each job in `embedded_counts`. Rows of deleted jobs are discarded."""
    query = select(*vector_sources.c[VectorSource._fields])
    sources = {
        source.id: source
        for source in connection.execute(
            query.where(vector_sources.c.id.in_({row.vector_source_id for row in rows}))
        )
    }
    insert_if_new(connection, vectors, [row._asdict() for row in rows if row.vector_source_id in sources])
    advances = [
        {"row_id": row_id, "embedded_count": count, "is_pending": count < sources[row_id].passage_count}
        for row_id, count in embedded_counts.items()
        if row_id in sources and count > sources[row_id].embedded_count
    ]
    if advances:
        connection.execute(update(vector_sources).where(vector_sources.c.id == bindparam("row_id")), advances)
        added_count = sum(row["embedded_count"] - sources[row["row_id"]].embedded_count for row in advances)
        connection.execute(
            update(vector_sets)
            .where(vector_sets.c.id == set_id)
            .values(embedded_count=vector_sets.c.embedded_count + added_count)
        )


def load_vectors(
    connection: Connection, vector_source_ids: Collection[int], positions: range
) -> Sequence[tuple[int, int, bytes]]:
    """Return `(vector source ID, position, vector)` for the passages at `positions` of each source."""
    query = select(*vectors.c["vector_source_id", "position", "vector"]).where(
        vectors.c.vector_source_id.in_(vector_source_ids),
        vectors.c.position.between(positions.start, positions.stop - 1),
    )
    return connection.execute(query).all()
