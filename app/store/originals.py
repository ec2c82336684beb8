"""Storage of uploaded files as compressed chunks, once for each owner and file hash.

No transaction writes or deletes more than `MAX_TRANSACTION_BYTES` of chunks, so a large file does not block
other writers. A lease retains a file's chunks until a document refers to them, and records a pending deletion
so that it survives a crash.
"""

import math
from collections.abc import AsyncIterator, Iterable, Sequence
from compression import zstd
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, delete, exists, func, select, update

from app.errors import NotFound
from app.schemas.base import get_utc_now
from app.store.database import Database
from app.store.tables import collections, documents, original_chunks, original_leases
from app.store.texts import iter_batches
from app.store.upserts import insert_if_new

CHUNK_BYTES = 1_000_000  # Part of the stored format: a chunk's number determines its offset.
MAX_TRANSACTION_BYTES = 4_000_000
LEASE_DURATION = timedelta(hours=1)
_DELETION_BATCH_SIZE = 500


@dataclass(frozen=True, slots=True)
class Chunk:
    """`body` is the zstd-compressed part of a file that starts at `number * CHUNK_BYTES`."""

    file_hash: str
    number: int
    body: bytes


def acquire_leases(
    connection: Connection, owner: str, upload_id: str, file_hashes: Sequence[str]
) -> set[tuple[str, int]]:
    """Retain the originals with `file_hashes`, and return the hash and number of their stored chunks."""
    _insert_leases(connection, owner, upload_id, file_hashes, get_utc_now() + LEASE_DURATION)
    query = select(original_chunks.c.file_hash, original_chunks.c.number).where(
        original_chunks.c.owner == owner
    )
    return {
        (row.file_hash, row.number)
        for batch in iter_batches(file_hashes)
        for row in connection.execute(query.where(original_chunks.c.file_hash.in_(batch)))
    }


def release_leases(connection: Connection, owner: str, upload_id: str) -> None:
    """Expire the upload's leases, which schedules the deletion of the originals that it did not use."""
    statement = update(original_leases).filter_by(owner=owner, upload_id=upload_id)
    connection.execute(statement.values(expires_at=get_utc_now() - LEASE_DURATION))


def schedule_deletion(connection: Connection, owner: str, file_hashes: Iterable[str | None]) -> None:
    """Make `delete_scheduled_originals` delete those of the originals that nothing refers to."""
    _insert_leases(connection, owner, "", set(filter(None, file_hashes)), get_utc_now() - LEASE_DURATION)


def _insert_leases(
    connection: Connection, owner: str, upload_id: str, file_hashes: Iterable[str], expires_at: datetime
) -> None:
    row = {"owner": owner, "upload_id": upload_id, "expires_at": expires_at}
    insert_if_new(connection, original_leases, [row | {"file_hash": file_hash} for file_hash in file_hashes])


def save_chunks(connection: Connection, owner: str, chunks: Sequence[Chunk]) -> None:
    insert_if_new(connection, original_chunks, [{"owner": owner, **asdict(chunk)} for chunk in chunks])


async def iter_original(database: Database, owner: str, file_hash: str, size: int) -> AsyncIterator[bytes]:
    """Yield the content of an original, one chunk at a time. Raise `NotFound` if it is deleted meanwhile."""
    for number in range(math.ceil(size / CHUNK_BYTES)):
        body = await database.execute_read(_load_chunk, owner, file_hash, number)
        if body is None:
            raise NotFound("original_not_found", "The original was deleted while it was being read.")
        yield zstd.decompress(body)


def _load_chunk(connection: Connection, owner: str, file_hash: str, number: int) -> bytes | None:
    query = select(original_chunks.c.body).filter_by(owner=owner, file_hash=file_hash, number=number)
    body: bytes | None = connection.scalar(query)
    return body


async def delete_scheduled_originals(database: Database) -> bool:
    """Delete the originals whose leases have expired and that no document refers to.

    Return whether any chunk was deleted.
    """
    chunk_count = 0
    while await database.execute_read(_list_expired_leases):
        chunk_count += await database.execute_write(_delete_chunk_batch)
    return chunk_count > 0


def _list_expired_leases(connection: Connection) -> list[tuple[str, str]]:
    query = select(original_leases.c.owner, original_leases.c.file_hash)
    rows = connection.execute(
        query.where(original_leases.c.expires_at <= get_utc_now()).limit(_DELETION_BATCH_SIZE)
    )
    return [(row.owner, row.file_hash) for row in rows]


def _delete_chunk_batch(connection: Connection) -> int:
    """Delete up to `MAX_TRANSACTION_BYTES` of unreferenced chunks and return their count.

    Expired leases are deleted once their originals have no unreferenced chunk.
    """
    now, expired_leases = get_utc_now(), _list_expired_leases(connection)
    if not expired_leases:
        return 0
    owner, chunks, leases = expired_leases[0][0], original_chunks.c, original_leases.c
    file_hashes = [file_hash for lease_owner, file_hash in expired_leases if lease_owner == owner]
    is_referenced = exists().where(
        documents.c.file_hash == chunks.file_hash,
        documents.c.original_size.is_not(None),
        select(collections.c.owner).where(collections.c.id == documents.c.collection_id).scalar_subquery()
        == owner,
    )
    is_leased = exists().where(
        leases.owner == owner, leases.file_hash == chunks.file_hash, leases.expires_at > now
    )
    query = select(chunks.file_hash, chunks.number, func.length(chunks.body).label("size")).where(
        chunks.owner == owner, chunks.file_hash.in_(file_hashes), ~is_referenced, ~is_leased
    )
    keys, byte_count = [], 0
    rows = connection.execute(query.limit(_DELETION_BATCH_SIZE)).all()
    for row in rows:
        if (byte_count := byte_count + row.size) > MAX_TRANSACTION_BYTES:
            break
        keys.append({"hash": row.file_hash, "index": row.number})
    if keys:
        key_conditions = chunks.file_hash == bindparam("hash"), chunks.number == bindparam("index")
        connection.execute(delete(original_chunks).where(chunks.owner == owner, *key_conditions), keys)
    if len(keys) == len(rows) < _DELETION_BATCH_SIZE:
        connection.execute(
            delete(original_leases).where(
                leases.owner == owner, leases.file_hash.in_(file_hashes), leases.expires_at <= now
            )
        )
    return len(keys)
