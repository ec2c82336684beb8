"""Content-addressed storage of compressed texts. Documents, runs and cache entries refer to them by hash."""

from collections.abc import Collection, Iterable, Iterator
from compression import zstd
from dataclasses import dataclass
from hashlib import sha256
from itertools import batched
from typing import Self

from sqlalchemy import Connection, LargeBinary, delete, exists, func, select

from app.store.tables import cache_texts, documents, run_sources, texts
from app.store.upserts import insert_if_new

_MAX_FIRST_BLOCK_BYTES = 132_000  # A zstd frame's header, and a block of at most 128 KiB.


@dataclass(frozen=True, slots=True)
class StoredText:
    """A zstd-compressed text and the SHA-256 hash of its UTF-8 encoding."""

    hash: str
    body: bytes

    @classmethod
    def from_text(cls, text: str) -> Self:
        utf8_bytes = text.encode()
        return cls(sha256(utf8_bytes).hexdigest(), zstd.compress(utf8_bytes, 1))

    def to_text(self) -> str:
        return zstd.decompress(self.body).decode()


def iter_batches[T](values: Iterable[T], size: int = 500) -> Iterator[tuple[T, ...]]:
    """Split `values` into batches of `size`, to stay within a statement's limit on bound parameters."""
    return batched(values, size, strict=False)


def save_texts(connection: Connection, new_texts: Collection[StoredText]) -> None:
    # Insert in hash order, so that two processes cannot deadlock on each other's rows.
    sorted_texts = sorted(new_texts, key=lambda text: text.hash)
    insert_if_new(connection, texts, [{"hash": text.hash, "body": text.body} for text in sorted_texts])


def load_texts(connection: Connection, hashes: Iterable[str]) -> dict[str, StoredText]:
    return {
        row.hash: StoredText(row.hash, row.body)
        for batch in iter_batches(hashes)
        for row in connection.execute(select(texts).where(texts.c.hash.in_(batch)))
    }


def load_openings(
    connection: Connection, hashes: Iterable[str], max_bytes: int
) -> dict[str, tuple[int, str]]:
    """Return the size in bytes and the first `max_bytes` of each text, without loading it whole."""
    query = select(texts.c.hash, func.substr(texts.c.body, 1, _MAX_FIRST_BLOCK_BYTES, type_=LargeBinary))
    return {
        text_hash: (
            zstd.get_frame_info(prefix).decompressed_size or 0,
            zstd.ZstdDecompressor().decompress(prefix, max_bytes).decode(errors="ignore"),
        )
        for batch in iter_batches(hashes)
        for text_hash, prefix in connection.execute(query.where(texts.c.hash.in_(batch)))
    }


def delete_unreferenced_texts(connection: Connection, hashes: Iterable[str]) -> None:
    """Delete the texts among `hashes` that no row refers to, together with their token counts."""
    conditions = [
        ~exists().where(table.c.content_hash == texts.c.hash)
        for table in (documents, run_sources, cache_texts)
    ]
    for batch in iter_batches(hashes):
        connection.execute(delete(texts).where(texts.c.hash.in_(batch), *conditions))
