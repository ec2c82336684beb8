"""The service that reads and deletes collections, their documents, originals and rejected files."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from app.engine.indexes.collections import CollectionIndexes
from app.engine.indexes.embeddings import CollectionEmbeddings
from app.errors import NotFound
from app.schemas.collections import (
    Collection,
    CollectionList,
    DocumentPage,
    DocumentText,
    NewRejection,
    RejectionPage,
)
from app.services.uploads.merging import build_rejection
from app.store import collections, originals, rejections, texts
from app.store.collections import CollectionChange, CollectionVersion, DocumentEntry
from app.store.database import Database


@dataclass(frozen=True, slots=True)
class OriginalFile:
    """A stored original. `chunks` loads its content as it is iterated."""

    filename: str
    file_hash: str
    size: int
    chunks: AsyncIterator[bytes]


def build_collection_not_found_error(name: str) -> NotFound:
    return NotFound(
        "collection_not_found", f"There is no collection named {name}. Add a document to create it."
    )


class CollectionService:
    """Reads and deletes an owner's documents, and keeps the collection indexes up to date."""

    def __init__(
        self, database: Database, indexes: CollectionIndexes, embeddings: CollectionEmbeddings
    ) -> None:
        self._database = database
        self._indexes = indexes
        self._embeddings = embeddings

    async def list_collections(self, owner: str) -> CollectionList:
        items = await self._database.execute_read(collections.list_collections, owner)
        progress = await self._embeddings.list_progress(owner)
        return CollectionList(
            items=[item.model_copy(update=dict(progress.get(item.name, {}))) for item in items]
        )

    async def get_collection(self, owner: str, name: str) -> Collection:
        version = await self._database.execute_read(require_collection, owner, name)
        progress = await self._embeddings.get_progress(version.id)
        if matches := await self._database.execute_read(collections.list_collections, owner, name):
            return matches[0].model_copy(update=dict(progress))
        raise build_collection_not_found_error(name)

    async def list_documents(self, owner: str, name: str, cursor: str | None, limit: int) -> DocumentPage:
        collection = await self._database.execute_read(require_collection, owner, name)
        items = await self._database.execute_read(
            collections.list_documents, collection.id, cursor, limit + 1
        )
        return DocumentPage(
            items=items[:limit], next_cursor=items[limit - 1].id if len(items) > limit else None
        )

    async def get_document(self, owner: str, name: str, document_id: str) -> DocumentText:
        def read_document(connection: Connection) -> DocumentText:
            document = _require_entry(connection, owner, name, document_id).document
            text = texts.load_texts(connection, [document.content_hash])[document.content_hash].to_text()
            return DocumentText(**dict(document), text=text)

        return await self._database.execute_read(read_document)

    async def get_original(self, owner: str, name: str, document_id: str) -> OriginalFile:
        document = (await self._database.execute_read(_require_entry, owner, name, document_id)).document
        if not (document.filename and document.file_hash and document.original_size):
            raise NotFound(
                "original_not_found",
                "The document has no stored original: it was added as JSON, or by version 0.1.0.",
            )
        chunks = originals.iter_original(self._database, owner, document.file_hash, document.original_size)
        return OriginalFile(document.filename, document.file_hash, document.original_size, chunks)

    async def delete_document(self, owner: str, name: str, document_id: str) -> None:
        """Delete the document `document_id`, or all files of the archive or email with that ID."""

        def delete_entries(connection: Connection) -> tuple[CollectionVersion, CollectionChange]:
            collection = require_collection(connection, owner, name)
            entries = collections.find_document_entries(
                connection, collection.id, "container_id", [document_id]
            )
            change = CollectionChange(
                removed=entries or [_require_entry(connection, owner, name, document_id)]
            )
            rejections.delete_rejections(connection, owner, name, "file_id", [document_id])
            return collections.apply_change(connection, owner, collection, change), change

        version, change = await self._database.execute_write(delete_entries)
        await self._indexes.get_index(version, change)
        await self._embeddings.apply_change(version, change)
        await self._erase_deleted_data()

    async def delete_collection(self, owner: str, name: str) -> None:
        def delete_rows(connection: Connection) -> CollectionVersion | None:
            rejections.delete_all_rejections(connection, owner, name)
            if collection := collections.find_collection(connection, owner, name):
                collections.delete_collection(connection, owner, collection.id)
            return collection

        if collection := await self._database.execute_write(delete_rows):
            await self._indexes.delete_index(collection.id)
            await self._embeddings.evict_collection(collection.id)
        await self._erase_deleted_data()
        if not collection:
            raise build_collection_not_found_error(name)

    async def list_rejections(self, owner: str, name: str, cursor: str | None, limit: int) -> RejectionPage:
        items = await self._database.execute_read(rejections.list_rejections, owner, name, cursor, limit + 1)
        if not items:
            await self._database.execute_read(require_collection, owner, name)
        return RejectionPage(
            items=items[:limit], next_cursor=items[limit - 1].id if len(items) > limit else None
        )

    async def add_rejections(self, owner: str, name: str, new_rejections: Sequence[NewRejection]) -> None:
        rows = [build_rejection(item.file_id, item.name, item.reason) for item in new_rejections]
        await self._database.execute_write(rejections.save_rejections, owner, name, rows)

    async def dismiss_rejections(
        self, owner: str, name: str, filename: str | None, file_id: str | None
    ) -> None:
        """Delete the rejections named `filename` and those of `file_id`, or all if neither is given."""

        def delete_rows(connection: Connection) -> None:
            if filename is None and file_id is None:
                row_count = rejections.delete_all_rejections(connection, owner, name)
            else:
                row_count = sum(
                    rejections.delete_rejections(connection, owner, name, column, [value])
                    for column, value in (("name", filename), ("file_id", file_id))
                    if value
                )
            if not row_count:
                require_collection(connection, owner, name)

        await self._database.execute_write(delete_rows)
        await self._database.truncate_wal()

    async def _erase_deleted_data(self) -> None:
        await originals.delete_scheduled_originals(self._database)
        await self._database.truncate_wal()


def require_collection(connection: Connection, owner: str, name: str) -> CollectionVersion:
    if collection := collections.find_collection(connection, owner, name):
        return collection
    raise build_collection_not_found_error(name)


def _require_entry(connection: Connection, owner: str, name: str, document_id: str) -> DocumentEntry:
    collection = require_collection(connection, owner, name)
    if entries := collections.find_document_entries(connection, collection.id, "id", [document_id]):
        return entries[0]
    raise NotFound("document_not_found", "The collection has no such document.")
