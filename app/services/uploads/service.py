"""The service that adds documents and files to collections, and parses stored originals again."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from io import BytesIO
from tempfile import SpooledTemporaryFile

from sqlalchemy import Connection

from app.engine.indexes.collections import CollectionIndexes
from app.engine.indexes.embeddings import CollectionEmbeddings
from app.errors import InvalidInput, NotFound
from app.providers.parsers.context import OcrOptions
from app.schemas.collections import NewDocument, Rejected, UploadReply
from app.services.collections import require_collection
from app.services.uploads.merging import DocumentMerge, MergeResult, assign_container, store_uploads
from app.services.uploads.original_writer import write_with_originals
from app.services.uploads.parsing import (
    FileParser,
    ParsedDocument,
    ParsedUpload,
    ProgressReporter,
    UploadedFile,
    parse_json_document,
)
from app.store import collections, originals
from app.store.collections import DocumentEntry
from app.store.database import Database
from app.store.texts import iter_batches

MAX_SPOOL_MEMORY_BYTES = 4_000_000
MAX_REPARSE_BATCH_BYTES = 8_000_000
_NO_ORIGINAL_REASON = "No original is stored for this document; upload the file again."


class NothingAddedError(InvalidInput):
    """Every document of an upload was rejected."""

    def __init__(self, rejections: list[Rejected]) -> None:
        suffix = f" {len(rejections) - 1} more were rejected." if len(rejections) > 1 else ""
        super().__init__("nothing_added", f"{rejections[0].name}: {rejections[0].reason}{suffix}")
        self.extra_fields = UploadReply(added=[], rejected=rejections).model_dump()


def concatenate_replies(replies: Sequence[UploadReply]) -> UploadReply:
    return UploadReply(
        added=[document for reply in replies for document in reply.added],
        rejected=[rejection for reply in replies for rejection in reply.rejected],
    )


def build_upload_reply(replies: Sequence[UploadReply]) -> UploadReply:
    """Concatenate `replies`, or raise `NothingAddedError` if they have no document."""
    reply = concatenate_replies(replies)
    if not reply.added:
        raise NothingAddedError(reply.rejected)
    return reply


class UploadService:
    """Parses and stores an owner's documents, and keeps the collection indexes up to date."""

    def __init__(
        self,
        database: Database,
        indexes: CollectionIndexes,
        embeddings: CollectionEmbeddings,
        ocr_options: OcrOptions,
    ) -> None:
        self._database = database
        self._indexes = indexes
        self._embeddings = embeddings
        self._ocr_options = ocr_options

    async def add_documents(self, owner: str, name: str, documents: Sequence[NewDocument]) -> UploadReply:
        uploads = await asyncio.to_thread(lambda: list(map(parse_json_document, documents)))
        return build_upload_reply(await self._store_uploads(owner, name, uploads, False, ProgressReporter()))

    async def add_files(
        self,
        owner: str,
        name: str,
        files: Sequence[UploadedFile],
        replace_by_filename: bool,
        reporter: ProgressReporter,
    ) -> list[UploadReply]:
        """Return one reply for each of `files`, in order."""
        reporter.update_progress(file_count=len(files))
        with SpooledTemporaryFile(MAX_SPOOL_MEMORY_BYTES) as spool:
            uploads = await FileParser(self._ocr_options, reporter, spool).parse_files(files)
            return await self._store_uploads(owner, name, uploads, replace_by_filename, reporter)

    async def reparse_collection(
        self, owner: str, name: str, reporter: ProgressReporter
    ) -> list[UploadReply]:
        """Parse each stored original again, committing in batches, and return the replies for the files.

        A document that has no original, or is no longer readable, is kept and reported as rejected.
        """
        collection = await self._database.execute_read(require_collection, owner, name)
        document_ids = await self._database.execute_read(collections.list_file_document_ids, collection.id)
        reporter.update_progress(file_count=len(document_ids))
        replies = []
        for id_batch in iter_batches(document_ids):
            entries = await self._database.execute_read(
                collections.find_document_entries, collection.id, "id", id_batch
            )
            for batch in _iter_entry_batches(entries):
                replies += await self._reparse_entries(owner, name, batch, reporter)
        return replies

    async def _reparse_entries(
        self, owner: str, name: str, entries: list[DocumentEntry], reporter: ProgressReporter
    ) -> list[UploadReply]:
        files, parsed_entries, replies = [], [], []
        for entry in entries:
            filename = entry.document.filename or entry.document.title
            if content := await self._load_original(owner, entry):
                files.append(UploadedFile(filename, entry.media_type, content))
                parsed_entries.append(entry)
            else:
                replies.append(
                    UploadReply(added=[], rejected=[Rejected(name=filename, reason=_NO_ORIGINAL_REASON)])
                )
        reporter.update_progress(files_done=reporter.progress.files_done + len(replies))
        with SpooledTemporaryFile(MAX_SPOOL_MEMORY_BYTES) as spool:
            uploads = await FileParser(self._ocr_options, reporter, spool).parse_files(files)
            documents = list(map(_select_reparsed_documents, parsed_entries, uploads, strict=True))
            store = partial(_store_reparsed_documents, owner, name, parsed_entries, uploads, documents)
            attachments = (parsed for group in documents for parsed in group if parsed.member_path)
            return replies + await self._commit_documents(owner, attachments, store, reporter)

    async def _load_original(self, owner: str, entry: DocumentEntry) -> BytesIO | None:
        file_hash, size, content = entry.document.file_hash, entry.document.original_size, BytesIO()
        if not (file_hash and size):
            return None
        try:
            async for chunk in originals.iter_original(self._database, owner, file_hash, size):
                content.write(chunk)
        except NotFound:
            return None
        return content

    async def _store_uploads(
        self,
        owner: str,
        name: str,
        uploads: list[ParsedUpload],
        replace_by_filename: bool,
        reporter: ProgressReporter,
    ) -> list[UploadReply]:
        return await self._commit_documents(
            owner,
            (parsed for upload in uploads for parsed in upload.documents),
            lambda connection: store_uploads(connection, owner, name, uploads, replace_by_filename),
            reporter,
        )

    async def _commit_documents(
        self,
        owner: str,
        documents: Iterable[ParsedDocument],
        store: Callable[[Connection], MergeResult],
        reporter: ProgressReporter,
    ) -> list[UploadReply]:
        """Store the originals of `documents`, commit `store`, update the index and erase replaced data."""
        reporter.update_progress(stage="storing")
        new_originals = [parsed.original for parsed in documents if parsed.original]
        result = await write_with_originals(self._database, owner, new_originals, store)
        reporter.update_progress(stage="indexing")
        # Shielded: a client that disconnects must not interrupt an index update or an erasure.
        await asyncio.shield(self._finish_change(result, bool(new_originals)))
        return result.replies

    async def _finish_change(self, result: MergeResult, has_originals: bool) -> None:
        if result.version:
            await self._indexes.get_index(result.version, result.change)
            await self._embeddings.apply_change(result.version, result.change)
        may_have_unused_originals = has_originals or result.change.removed
        if may_have_unused_originals and await originals.delete_scheduled_originals(self._database):
            await self._database.truncate_wal()


def _iter_entry_batches(entries: list[DocumentEntry]) -> Iterator[list[DocumentEntry]]:
    """Split `entries` into batches, each ending when its originals reach `MAX_REPARSE_BATCH_BYTES`."""
    start = byte_count = 0
    for end, entry in enumerate(entries, 1):
        byte_count += entry.document.original_size or 0
        if byte_count >= MAX_REPARSE_BATCH_BYTES or end == len(entries):
            yield entries[start:end]
            start, byte_count = end, 0


def _select_reparsed_documents(entry: DocumentEntry, upload: ParsedUpload) -> list[ParsedDocument]:
    """Return the new version of `entry`, and those of its attachments that were unread until now.

    Its other attachments are documents with their own originals, unless the user has deleted them.
    """
    stored, documents = entry.document, []
    unread_names = {part.name for part in stored.unread}
    for parsed in upload.documents:
        if not parsed.member_path:
            fields = {"id": stored.id, "container": stored.container}
            documents.append(replace(parsed, document=parsed.document.model_copy(update=fields)))
        elif stored.container and f"attachment {parsed.member_path}" in unread_names:
            member_path = (parsed.document.filename or "").removeprefix(f"{stored.container.filename}/")
            documents.append(assign_container(parsed, stored.container, member_path))
    return documents


def _store_reparsed_documents(
    owner: str,
    name: str,
    entries: list[DocumentEntry],
    uploads: list[ParsedUpload],
    documents: list[list[ParsedDocument]],
    connection: Connection,
) -> MergeResult:
    """Replace each of `entries` with its `documents`, unless it was deleted or replaced since it was read."""
    collection = require_collection(connection, owner, name)
    document_ids = {parsed.document.id for group in documents for parsed in group}
    merge = DocumentMerge(
        name, collections.find_document_entries(connection, collection.id, "id", document_ids)
    )
    replies = []
    for entry, upload, group in zip(entries, uploads, documents, strict=True):
        added = list(map(merge.put_document, group)) if merge.entries.get(entry.document.id) == entry else []
        replies.append(UploadReply(added=added, rejected=upload.rejections))
    return MergeResult(replies, *merge.commit_changes(connection, owner, collection))
