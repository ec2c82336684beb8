"""Writes the originals of one upload in transactions of bounded size."""

import asyncio
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from compression import zstd
from dataclasses import dataclass
from typing import IO
from uuid import uuid4

from sqlalchemy import Connection

from app.store import originals
from app.store.database import Database
from app.store.originals import CHUNK_BYTES, MAX_TRANSACTION_BYTES, Chunk


@dataclass(frozen=True, slots=True)
class Original:
    """A file's content: `size` bytes of `content`, starting at `offset`."""

    file_hash: str
    size: int
    content: IO[bytes]
    offset: int = 0


async def write_with_originals[T](
    database: Database, owner: str, new_originals: Iterable[Original], operation: Callable[[Connection], T]
) -> T:
    """Store `new_originals`, then commit `operation`, which writes the documents that refer to them.

    The originals are then scheduled for deletion, which affects only those that no document refers to.
    """
    unique_originals = {original.file_hash: original for original in new_originals}
    if sum(original.size for original in unique_originals.values()) > MAX_TRANSACTION_BYTES:
        return await _write_in_batches(database, owner, unique_originals.values(), operation)
    chunks = await asyncio.to_thread(list, _iter_chunks(unique_originals.values(), ()))

    def write_all(connection: Connection) -> T:
        originals.save_chunks(connection, owner, chunks)
        originals.schedule_deletion(connection, owner, unique_originals)
        return operation(connection)

    return await database.execute_write(write_all)


async def _write_in_batches[T](
    database: Database, owner: str, new_originals: Collection[Original], operation: Callable[[Connection], T]
) -> T:
    upload_id, file_hashes = uuid4().hex, [original.file_hash for original in new_originals]
    try:
        stored_keys = await database.execute_write(originals.acquire_leases, owner, upload_id, file_hashes)
        chunks = _iter_chunks(new_originals, stored_keys)
        while batch := await asyncio.to_thread(_take_batch, chunks):
            await database.execute_write(originals.save_chunks, owner, batch)
        return await database.execute_write(operation)
    finally:
        await database.execute_write(originals.release_leases, owner, upload_id)


def _iter_chunks(
    new_originals: Iterable[Original], stored_keys: Container[tuple[str, int]]
) -> Iterator[Chunk]:
    """Yield the chunks of `new_originals` whose file hash and number are not in `stored_keys`."""
    for original in new_originals:
        for number, start in enumerate(range(0, original.size, CHUNK_BYTES)):
            if (original.file_hash, number) not in stored_keys:
                original.content.seek(original.offset + start)
                data = original.content.read(min(CHUNK_BYTES, original.size - start))
                yield Chunk(original.file_hash, number, zstd.compress(data, 1))


def _take_batch(chunks: Iterator[Chunk]) -> list[Chunk]:
    batch, byte_count = [], 0
    for chunk in chunks:
        batch.append(chunk)
        if (byte_count := byte_count + len(chunk.body)) > MAX_TRANSACTION_BYTES - CHUNK_BYTES:
            break
    return batch
