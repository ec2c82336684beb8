"""Merges parsed uploads into a collection, and classifies each document as new, unchanged or replaced."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

from sqlalchemy import Connection

from app.schemas.base import get_utc_now
from app.schemas.collections import Added, Container, StoredDocument, StoredRejection, UploadReply
from app.services.uploads.parsing import ParsedDocument, ParsedUpload, hash_values, truncate_name
from app.store import collections, rejections
from app.store.collections import CollectionChange, CollectionVersion, DocumentEntry
from app.store.texts import StoredText

# Stored source IDs are hashes of exactly these fields.
_SOURCE_ID_FIELDS = {
    *("id", "title", "url", "filename", "file_hash", "content_hash"),
    *("pages", "pages_without_text", "published_at"),
}


@dataclass(frozen=True, slots=True)
class MergeResult:
    """One reply for each upload, and the change to index. `version` is None if no document was written."""

    replies: list[UploadReply]
    version: CollectionVersion | None
    change: CollectionChange


@dataclass(frozen=True, slots=True)
class _FileIdentity:
    """The ID, name and hash of an uploaded file, which is one document or a container of several."""

    id: str
    filename: str | None
    file_hash: str | None


def store_uploads(
    connection: Connection,
    owner: str,
    collection_name: str,
    uploads: Sequence[ParsedUpload],
    replace_by_filename: bool,
) -> MergeResult:
    """Merge `uploads` into the collection, creating it if any has a document, and record their rejections.

    With `replace_by_filename`, a file replaces the stored files that have its name and different content.
    """
    valid_uploads = [upload for upload in uploads if upload.documents]
    version, change, merged_files = None, CollectionChange(), []
    if valid_uploads:
        collection = collections.find_or_create_collection(connection, owner, collection_name)
        merge = _FileMerge(connection, collection, collection_name, valid_uploads, replace_by_filename)
        merged_files = list(map(merge.add_upload, valid_uploads))
        version, change = merge.documents.commit_changes(connection, owner, collection)
        rejections.delete_rejections(connection, owner, collection_name, "file_id", merge.replaced_file_ids)
    outcomes = iter(merged_files)
    replies, file_ids = [], []
    for upload in uploads:
        file_id, added = next(outcomes) if upload.documents else (upload.explicit_id, [])
        replies.append(UploadReply(added=added, rejected=upload.rejections))
        file_ids.append(file_id)
    _update_rejections(connection, owner, collection_name, uploads, file_ids)
    return MergeResult(replies, version, change)


def build_rejection(file_id: str | None, name: str, reason: str) -> StoredRejection:
    file_id = file_id or _derive_file_id(name)
    rejection_id = f"rej_{hash_values(file_id, name)}"
    return StoredRejection(
        id=rejection_id, file_id=file_id, name=name, reason=reason, rejected_at=get_utc_now()
    )


def _derive_file_id(name: str) -> str:
    """Return the file ID of a rejected file that has no `Content-ID`."""
    return f"name_{hash_values(name)}"


def _update_rejections(
    connection: Connection,
    owner: str,
    collection_name: str,
    uploads: Sequence[ParsedUpload],
    file_ids: Sequence[str | None],
) -> None:
    """Replace the earlier rejections of `uploads` with their current ones.

    A file is identified by its `Content-ID` if both attempts have one, and otherwise by its name.
    """
    outdated_file_ids, outdated_names, new_rejections = set(filter(None, file_ids)), set(), []
    for upload, file_id in zip(uploads, file_ids, strict=True):
        if not upload.name:
            continue
        outdated_file_ids.add(_derive_file_id(upload.name))
        if not upload.explicit_id:
            outdated_names |= {parsed.document.filename or "" for parsed in upload.documents}
            outdated_names |= {upload.name, *(rejection.name for rejection in upload.rejections)}
        new_rejections += [
            build_rejection(file_id or _derive_file_id(upload.name), rejection.name, rejection.reason)
            for rejection in upload.rejections
        ]
    rejections.delete_rejections(connection, owner, collection_name, "file_id", outdated_file_ids)
    rejections.delete_rejections(connection, owner, collection_name, "name", outdated_names)
    rejections.save_rejections(connection, owner, collection_name, new_rejections)


def assign_container(parsed: ParsedDocument, container: Container, member_path: str) -> ParsedDocument:
    """Return `parsed` with the ID and file name of `member_path` in `container`.

    An empty `member_path` is the email that is the container itself.
    """
    fields = {"id": container.id, "filename": container.filename, "container": container}
    if member_path:
        fields["id"] = f"doc_{hash_values(container.id, member_path)}"
        fields["filename"] = truncate_name(f"{container.filename}/{member_path}")
    return replace(parsed, document=parsed.document.model_copy(update=fields))


class DocumentMerge:
    """Tracks the documents that one transaction affects, before and after its changes."""

    def __init__(self, collection_name: str, stored_entries: Iterable[DocumentEntry]) -> None:
        self._collection_name = collection_name
        self._old_entries = {entry.document.id: entry for entry in stored_entries}
        self._texts: dict[str, StoredText] = {}
        self.entries = dict(self._old_entries)

    def put_document(self, parsed: ParsedDocument) -> Added:
        document = parsed.document
        hashed_fields = document.model_dump_json(include=_SOURCE_ID_FIELDS)
        source_id = f"src_{hash_values(self._collection_name, hashed_fields)}"
        existing_entry = self.entries.get(document.id)
        change: Literal["new", "unchanged", "replaced"] = "replaced" if existing_entry else "new"
        if existing_entry and existing_entry.source_id == source_id:
            change = "unchanged"
            document = document.model_copy(update={"added_at": existing_entry.document.added_at})
        self.entries[document.id] = DocumentEntry(source_id, document, parsed.media_type)
        self._texts[document.id] = parsed.text
        return describe_document(document, change)

    def commit_changes(
        self, connection: Connection, owner: str, collection: CollectionVersion
    ) -> tuple[CollectionVersion, CollectionChange]:
        """Write the changes, and return the collection's version and the change to index."""
        retained_ids = {
            document_id
            for document_id, old_entry in self._old_entries.items()
            if (entry := self.entries.get(document_id)) and entry.source_id == old_entry.source_id
        }
        change = CollectionChange(
            added=[
                (entry, self._texts[id_]) for id_, entry in self.entries.items() if id_ not in retained_ids
            ],
            removed=[entry for id_, entry in self._old_entries.items() if id_ not in retained_ids],
        )
        # Fields outside the source ID, such as `original_size`, change without affecting the index.
        updated_entries = (
            self.entries[id_] for id_ in retained_ids if self.entries[id_] != self._old_entries[id_]
        )
        collections.save_entries(connection, collection.id, updated_entries)
        return collections.apply_change(connection, owner, collection, change), change


def describe_document(document: StoredDocument, change: Literal["new", "unchanged", "replaced"]) -> Added:
    return Added(
        id=document.id,
        title=document.title,
        change=change,
        pages_without_text=document.pages_without_text,
        filename=document.filename if document.container else None,
        container_id=document.container.id if document.container else None,
        ocr_pages=document.ocr_pages,
        blank_pages=document.blank_pages,
        unread=document.unread,
        notices=document.notices,
    )


def _get_identity(file: StoredDocument | Container) -> _FileIdentity:
    if isinstance(file, StoredDocument) and file.container:
        file = file.container
    return _FileIdentity(file.id, file.filename, file.file_hash)


def _get_upload_identity(upload: ParsedUpload) -> _FileIdentity:
    return _get_identity(upload.container or upload.documents[0].document)


class _FileMerge:
    """Matches each uploaded file with the stored files that it duplicates or replaces."""

    def __init__(
        self,
        connection: Connection,
        collection: CollectionVersion,
        collection_name: str,
        uploads: Sequence[ParsedUpload],
        replace_by_filename: bool,
    ) -> None:
        def find_entries(column: str, values: Iterable[str]) -> list[DocumentEntry]:
            return collections.find_document_entries(connection, collection.id, column, values)

        def find_files(field_name: str, candidates: Iterable[ParsedUpload]) -> list[_FileIdentity]:
            values = {
                value for upload in candidates if (value := getattr(_get_upload_identity(upload), field_name))
            }
            documents = (entry.document for entry in find_entries(field_name, values))
            return [
                *(_get_identity(document) for document in documents if not document.container),
                *map(
                    _get_identity, collections.find_containers(connection, collection.id, field_name, values)
                ),
            ]

        uploaded_files = list(map(_get_upload_identity, uploads))
        uploaded_hashes = {file.file_hash for file in uploaded_files}
        self._outdated_ids_by_filename: dict[str | None, list[str]] = defaultdict(list)
        for file in find_files("filename", uploads if replace_by_filename else []):
            if file.file_hash not in uploaded_hashes:
                self._outdated_ids_by_filename[file.filename].append(file.id)
        self._files_by_hash = {
            file.file_hash: file
            for file in find_files("file_hash", (upload for upload in uploads if not upload.explicit_id))
        }
        file_ids = {file.id for file in (*uploaded_files, *self._files_by_hash.values())}
        file_ids.update(*self._outdated_ids_by_filename.values())
        self.documents = DocumentMerge(
            collection_name, [*find_entries("id", file_ids), *find_entries("container_id", file_ids)]
        )
        self._document_ids_by_file_id: dict[str, set[str]] = defaultdict(set)
        for document_id, entry in self.documents.entries.items():
            self._document_ids_by_file_id[_get_identity(entry.document).id].add(document_id)
        self.replaced_file_ids: list[str] = []

    def add_upload(self, upload: ParsedUpload) -> tuple[str, list[Added]]:
        """Merge `upload`, and return its file ID and the outcome of each of its documents."""
        file = _get_upload_identity(upload)
        replaced_ids = self._outdated_ids_by_filename.pop(file.filename, [])
        self.replaced_file_ids += replaced_ids
        if file.file_hash and not upload.explicit_id:
            file = self._files_by_hash.setdefault(
                file.file_hash, self._assign_available_id(file, replaced_ids)
            )
        if upload.container:
            container = upload.container.model_copy(update={"id": file.id, "filename": file.filename})
            documents = [
                assign_container(parsed, container, parsed.member_path) for parsed in upload.documents
            ]
            added = list(map(self.documents.put_document, documents))
        else:
            added = [self._put_single_document(upload.documents[0], file)]
            if replaced_ids:
                added = [added[0].model_copy(update={"change": "replaced"})]
        current_ids = {document.id for document in added}
        for file_id in file.id, *replaced_ids:
            for document_id in self._document_ids_by_file_id.pop(file_id, set()) - current_ids:
                self.documents.entries.pop(document_id, None)
        self._document_ids_by_file_id[file.id] = current_ids
        return file.id, added

    def _put_single_document(self, parsed: ParsedDocument, file: _FileIdentity) -> Added:
        """Store `parsed` as `file`. A copy under another name keeps the name of the stored file."""
        document = parsed.document
        fields = {"id": file.id, "filename": file.filename}
        if document.filename != file.filename and (entry := self.documents.entries.get(file.id)):
            if entry.document.original_size:
                return describe_document(entry.document, "unchanged")
            if document.title == PurePosixPath(document.filename or "").name:
                fields["title"] = entry.document.title
        return self.documents.put_document(replace(parsed, document=document.model_copy(update=fields)))

    def _assign_available_id(self, file: _FileIdentity, replaced_ids: list[str]) -> _FileIdentity:
        """Return `file` with the first of `replaced_ids`, or with a random ID if its own is in use.

        A replacement keeps the replaced file's ID, so an ID derived from content may belong to another file.
        """
        if replaced_ids or file.id in self._document_ids_by_file_id:
            return replace(file, id=replaced_ids[0] if replaced_ids else f"doc_{secrets.token_hex(8)}")
        return file
