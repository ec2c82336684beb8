"""Queries on collections and their documents."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, Row, delete, func, insert, or_, select, true, update

from app.schemas import collections as schemas
from app.schemas.base import get_utc_now
from app.schemas.collections import StoredDocument
from app.schemas.page_ranges import describe_unread_parts, list_unread_parts
from app.schemas.results import Source, Unread
from app.store import journal, originals, rejections, texts
from app.store.tables import collections, documents, runs
from app.store.upserts import upsert

_DETAIL_FIELDS = frozenset({*schemas.ParseDetails.model_fields, "container"})


@dataclass(frozen=True, slots=True)
class CollectionVersion:
    """A collection's ID and one of its revisions."""

    id: str
    revision: int


@dataclass(frozen=True, slots=True)
class DocumentEntry:
    """A document, the source ID of its current version, and the Content-Type of its original."""

    source_id: str
    document: StoredDocument
    media_type: str | None = None


@dataclass(slots=True)
class CollectionChange:
    """The documents that one revision adds and removes."""

    added: list[tuple[DocumentEntry, texts.StoredText]] = field(default_factory=list)
    removed: list[DocumentEntry] = field(default_factory=list)


def _parse_document_row(row: Row[Any]) -> DocumentEntry:
    document = StoredDocument.model_validate(row._asdict() | (row.details or {}), extra="ignore")
    return DocumentEntry(row.source_id, document, row.media_type)


def _list_unread_parts(document: schemas.StoredDocument) -> list[schemas.UnreadPart]:
    return list_unread_parts(document.pages_without_text, document.blank_pages, document.unread)


def _build_document_row(collection_id: str, entry: DocumentEntry) -> dict[str, Any]:
    document = entry.document
    row = document.model_dump()
    details = {name: row.pop(name) for name in row.keys() & _DETAIL_FIELDS}
    return row | {
        "collection_id": collection_id,
        "source_id": entry.source_id,
        "original_size": document.original_size,
        "media_type": entry.media_type,
        "details": details or None,
        "container_id": document.container.id if document.container else None,
        "has_unread_parts": bool(_list_unread_parts(document)),
    }


def find_collection(connection: Connection, owner: str, name: str) -> CollectionVersion | None:
    conditions = collections.c.owner == owner, collections.c.name == name
    row = connection.execute(select(collections.c.id, collections.c.revision).where(*conditions)).first()
    return CollectionVersion(*row) if row else None


def find_or_create_collection(connection: Connection, owner: str, name: str) -> CollectionVersion:
    if existing_version := find_collection(connection, owner, name):
        return existing_version
    new_version = CollectionVersion(uuid4().hex, 0)
    connection.execute(
        insert(collections).values(
            id=new_version.id, owner=owner, name=name, revision=0, created_at=get_utc_now()
        )
    )
    return new_version


def get_revisions(connection: Connection) -> dict[str, int]:
    return {row.id: row.revision for row in connection.execute(select(collections))}


def list_collections(connection: Connection, owner: str, name: str | None = None) -> list[schemas.Collection]:
    document_count = (
        select(func.count()).where(documents.c.collection_id == collections.c.id).scalar_subquery()
    )
    query = select(collections.c.name, collections.c.created_at, document_count.label("documents"))
    if name:
        query = query.where(collections.c.name == name)
    rows = connection.execute(query.where(collections.c.owner == owner).order_by(collections.c.name))
    return [schemas.Collection(**row._asdict()) for row in rows]


def list_documents(
    connection: Connection, collection_id: str, after_id: str | None, limit: int
) -> list[StoredDocument]:
    query = select(documents).where(
        documents.c.collection_id == collection_id, documents.c.id > (after_id or "")
    )
    return [
        _parse_document_row(row).document
        for row in connection.execute(query.order_by(documents.c.id).limit(limit))
    ]


def find_document_entries(
    connection: Connection, collection_id: str, column: str, values: Iterable[str]
) -> list[DocumentEntry]:
    """Return the collection's documents whose `column` has one of `values`."""
    query = select(documents).where(documents.c.collection_id == collection_id)
    return [
        _parse_document_row(row)
        for batch in texts.iter_batches(values)
        for row in connection.execute(query.where(documents.c[column].in_(batch)))
    ]


def find_containers(
    connection: Connection, collection_id: str, field_name: str, values: Iterable[str]
) -> list[schemas.Container]:
    """Return the collection's containers whose field `field_name` has one of `values`."""
    query = select(documents.c.details).where(
        documents.c.collection_id == collection_id, documents.c.container_id > ""
    )
    field_value = documents.c.details["container", field_name].as_string()
    containers = {
        details["container"]["id"]: details["container"]
        for batch in texts.iter_batches(values)
        for details in connection.scalars(query.where(field_value.in_(batch)))
    }
    return [schemas.Container(**containers[container_id]) for container_id in sorted(containers)]


def list_unread_files(connection: Connection, owner: str, name: str) -> list[Unread]:
    """Return the collection's rejected files and its documents that have unread parts."""
    query = (
        select(documents)
        .join(collections)
        .where(
            collections.c.owner == owner, collections.c.name == name, documents.c.has_unread_parts == true()
        )
    )
    partly_read_documents = (_parse_document_row(row).document for row in connection.execute(query))
    return [
        Unread(url=rejection.name, reason=rejection.reason, collection=name)
        for rejection in rejections.list_rejections(connection, owner, name)
    ] + [
        Unread(
            url=document.filename or document.title,
            reason=describe_unread_parts(_list_unread_parts(document)),
            collection=name,
            document_id=document.id,
        )
        for document in partly_read_documents
    ]


def list_file_document_ids(connection: Connection, collection_id: str) -> list[str]:
    """Return the IDs of the documents that were uploaded as files."""
    conditions = documents.c.collection_id == collection_id, documents.c.file_hash.is_not(None)
    return list(connection.scalars(select(documents.c.id).where(*conditions).order_by(documents.c.id)))


def get_source_ids(connection: Connection, collection_id: str) -> set[str]:
    return set(
        connection.scalars(select(documents.c.source_id).where(documents.c.collection_id == collection_id))
    )


def find_source_ids(
    connection: Connection, collection_ids: Sequence[str], limit: int, keywords: Sequence[str] = ()
) -> list[str]:
    """Return up to `limit` source IDs. With `keywords`, a document's title or file name must contain one."""
    query = select(documents.c.source_id).where(documents.c.collection_id.in_(collection_ids))
    if keywords:
        columns = documents.c.title, documents.c.filename
        query = query.where(or_(*(column.icontains(keyword) for column in columns for keyword in keywords)))
    return list(connection.scalars(query.order_by(documents.c.id).limit(limit)))


def save_entries(connection: Connection, collection_id: str, entries: Iterable[DocumentEntry]) -> None:
    """Write `entries`, whose texts must be stored. The revision is unchanged."""
    upsert(connection, documents, [_build_document_row(collection_id, entry) for entry in entries])


def apply_change(
    connection: Connection, owner: str, collection: CollectionVersion, change: CollectionChange
) -> CollectionVersion:
    """Apply `change` and return the new version. An empty change does not increment the revision.

    The originals of removed documents are scheduled for deletion.
    """
    if not (change.added or change.removed):
        return collection
    delete_statement = delete(documents).where(documents.c.collection_id == collection.id)
    for batch in texts.iter_batches(entry.document.id for entry in change.removed):
        connection.execute(delete_statement.where(documents.c.id.in_(batch)))
    if change.added:
        texts.save_texts(connection, [text for _, text in change.added])
        save_entries(connection, collection.id, (entry for entry, _ in change.added))
    originals.schedule_deletion(connection, owner, (entry.document.file_hash for entry in change.removed))
    texts.delete_unreferenced_texts(connection, [entry.document.content_hash for entry in change.removed])
    revision = collection.revision + 1
    connection.execute(update(collections).where(collections.c.id == collection.id).values(revision=revision))
    return CollectionVersion(collection.id, revision)


def delete_collection(connection: Connection, owner: str, collection_id: str) -> None:
    query = select(documents.c.content_hash, documents.c.file_hash)
    rows = connection.execute(query.where(documents.c.collection_id == collection_id)).all()
    connection.execute(delete(collections).where(collections.c.id == collection_id))
    texts.delete_unreferenced_texts(connection, (row.content_hash for row in rows))
    originals.schedule_deletion(connection, owner, (row.file_hash for row in rows))


def pin_documents(
    connection: Connection, run_id: str, collection_ids: Sequence[str], source_ids: Collection[str]
) -> list[Source]:
    """Add the documents to the run's sources, which retains their texts even if they are replaced later."""
    if not connection.scalar(select(runs.c.id).where(runs.c.id == run_id)):
        raise journal.RunLost
    sources = [
        Source(
            id=entry.source_id,
            document_id=entry.document.id,
            retrieved_at=entry.document.added_at,
            unread=_list_unread_parts(entry.document),
            **entry.document.model_dump(
                include={"title", "url", "filename", "content_hash", "published_at", "pages", "ocr_pages"}
            ),
        )
        for collection_id in collection_ids
        for entry in find_document_entries(connection, collection_id, "source_id", source_ids)
    ]
    journal.save_sources(connection, run_id, sources)
    return sources
