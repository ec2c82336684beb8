"""Parses uploaded files and JSON documents into documents that are ready to store."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from io import SEEK_END
from pathlib import PurePosixPath
from typing import IO, Any

from app.errors import UnreadableFile
from app.providers.document import Document
from app.providers.parsers import read_file
from app.providers.parsers.containers import ExtractedFile, extract_files
from app.providers.parsers.context import OcrOptions
from app.providers.parsers.limits import MAX_FILE_BYTES, check_limit
from app.providers.parsers.subprocess_runner import MAX_SMALL_TEXT_BYTES, is_small_text_file
from app.schemas.base import get_utc_now
from app.schemas.collections import (
    Container,
    NewDocument,
    Rejected,
    StoredDocument,
    UnreadPart,
    UploadProgress,
)
from app.services.uploads.original_writer import Original
from app.store.texts import StoredText

MAX_NAME_CHARACTERS = 500
# Compressed files contain far more text and bytes than their size suggests.
MAX_UPLOAD_CHARACTERS = 256_000_000
MAX_UPLOAD_UNPACKED_BYTES = 1_000_000_000


@dataclass(frozen=True, slots=True)
class UploadedFile:
    """An unparsed file from a multipart request. `id` is its `Content-ID` header."""

    name: str
    media_type: str | None
    content: IO[bytes]
    id: str | None = None

    @property
    def display_name(self) -> str:
        return truncate_name(self.name.replace("\0", "")) or "unnamed"


@dataclass(frozen=True, slots=True)
class ParsedDocument:
    """A document ready to store. `member_path` is its path in its container, and empty for any other."""

    document: StoredDocument
    text: StoredText
    original: Original | None = None
    media_type: str | None = None
    member_path: str = ""


@dataclass(frozen=True, slots=True)
class ParsedUpload:
    """The documents and rejections of one uploaded file or JSON document.

    `name` is None for a JSON document. Without `explicit_id`, IDs are derived from the content.
    """

    name: str | None
    explicit_id: str | None
    documents: list[ParsedDocument] = field(default_factory=list)
    rejections: list[Rejected] = field(default_factory=list)
    container: Container | None = None


class ProgressReporter:
    """Holds the progress of one request, and passes each new value to `on_change`."""

    def __init__(self, on_change: Callable[[UploadProgress], None] | None = None) -> None:
        self.progress = UploadProgress()
        self._on_change = on_change

    def update_progress(self, **fields: Any) -> None:
        if self._on_change:
            self.progress = self.progress.model_copy(update=fields)
            self._on_change(self.progress)

    def start_file(self, filename: str) -> None:
        self.update_progress(stage="parsing", filename=filename, pages_done=0, page_count=0)

    def report_pages(self, pages_done: int, page_count: int) -> None:
        self.update_progress(pages_done=pages_done, page_count=page_count)


def hash_values(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]


def truncate_name(name: str) -> str:
    return name[-MAX_NAME_CHARACTERS:]


def parse_json_document(new_document: NewDocument) -> ParsedUpload:
    document_id, url = new_document.id, new_document.url
    title = " ".join(new_document.title.replace("\0", "").split()) or document_id or "Untitled"
    text = (
        new_document.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    )
    if not text.strip():
        rejection = Rejected(name=document_id or title, reason="The text is empty.")
        return ParsedUpload(None, document_id, rejections=[rejection])
    stored_text = StoredText.from_text(text)
    document = StoredDocument(
        id=document_id or f"doc_{hash_values((title, url, stored_text.hash))}",
        title=title,
        url=url,
        filename=None,
        file_hash=None,
        content_hash=stored_text.hash,
        pages=None,
        pages_without_text=[],
        published_at=None,
        added_at=get_utc_now(),
    )
    return ParsedUpload(None, document_id, [ParsedDocument(document, stored_text)])


class FileParser:
    """Parses the files of one request, within the limits on their total text and unpacked size.

    The members of containers are written to `spool`, so that only one container is in memory at a time.
    """

    def __init__(self, ocr_options: OcrOptions, reporter: ProgressReporter, spool: IO[bytes]) -> None:
        self._ocr_options = ocr_options
        self._reporter = reporter
        self._spool = spool
        self._character_count = 0
        self._unpacked_byte_count = 0

    async def parse_files(self, files: Sequence[UploadedFile]) -> list[ParsedUpload]:
        """Return one result for each of `files`, in order."""
        files_done = self._reporter.progress.files_done
        small_file_uploads = await asyncio.to_thread(lambda: list(map(self._parse_small_text_file, files)))
        uploads: list[ParsedUpload] = []
        for file, upload in zip(files, small_file_uploads, strict=True):
            if not upload:
                self._reporter.update_progress(files_done=files_done + len(uploads))
                try:
                    upload = await self._parse_in_subprocess(file)
                except UnreadableFile as error:
                    upload = _build_rejected_upload(file, error)
            uploads.append(upload)
        self._reporter.update_progress(
            files_done=files_done + len(files), filename=None, pages_done=0, page_count=0
        )
        return uploads

    def _parse_small_text_file(self, file: UploadedFile) -> ParsedUpload | None:
        """Validate `file` and parse it in this process if it is small plain text. Return None if it needs the
        parser subprocess.
        """
        if file.id and ("\0" in file.id or len(file.id) > MAX_NAME_CHARACTERS):
            reason = f"A Content-ID has at most {MAX_NAME_CHARACTERS} characters, and no NUL."
            return ParsedUpload(
                file.display_name, None, [], [Rejected(name=file.display_name, reason=reason)]
            )
        name, size = file.display_name, file.content.seek(0, SEEK_END)
        file.content.seek(0)
        try:
            check_limit(size, MAX_FILE_BYTES, "bytes")
            if size <= MAX_SMALL_TEXT_BYTES:
                data = file.content.read()
                file.content.seek(0)
                if is_small_text_file(data, name, file.media_type):
                    document = read_file(data, name, file.media_type)
                    return self._build_upload(file, data, [ExtractedFile(name, data, document)])
        except UnreadableFile as error:
            return _build_rejected_upload(file, error)
        return None

    async def _parse_in_subprocess(self, file: UploadedFile) -> ParsedUpload:
        self._check_totals()
        self._reporter.start_file(file.display_name)
        data = await asyncio.to_thread(file.content.read)
        extracted_files = await extract_files(
            data,
            file.display_name,
            file.media_type,
            ocr_options=self._ocr_options,
            on_progress=self._reporter.report_pages,
            on_member=self._reporter.start_file,
        )
        for extracted_file in extracted_files:
            if extracted_file.document:
                self._character_count += len(extracted_file.document.text)
                if extracted_file.path != file.display_name:
                    self._unpacked_byte_count += len(extracted_file.data)
        self._check_totals()
        return await asyncio.to_thread(self._build_upload, file, data, extracted_files)

    def _check_totals(self) -> None:
        for count, limit, unit in (
            (self._character_count, MAX_UPLOAD_CHARACTERS, "characters of text"),
            (self._unpacked_byte_count, MAX_UPLOAD_UNPACKED_BYTES, "bytes unpacked"),
        ):
            if count > limit:
                raise UnreadableFile(
                    f"The upload is past the limit of {limit:,} {unit}; send this file in another."
                )

    def _build_upload(
        self, file: UploadedFile, data: bytes, extracted_files: list[ExtractedFile]
    ) -> ParsedUpload:
        name, file_hash = file.display_name, sha256(data).hexdigest()
        file_id = file.id or f"doc_{hash_values(file_hash)}"
        documents = []
        for extracted_file in extracted_files:
            if not extracted_file.document:
                continue
            if member_path := extracted_file.path.removeprefix(name).removeprefix("/"):
                content, media_type = extracted_file.data, extracted_file.media_type
                original = Original(
                    sha256(content).hexdigest(), len(content), self._spool, self._spool.tell()
                )
                self._spool.write(content)
            else:
                original, media_type = Original(file_hash, len(data), file.content), file.media_type
            text = StoredText.from_text(extracted_file.document.text)
            document = _build_document(file_id, extracted_file.path, extracted_file.document, text, original)
            media_type = media_type and media_type.replace("\0", "")
            documents.append(ParsedDocument(document, text, original, media_type, member_path))
        container = None
        if [extracted_file.path for extracted_file in extracted_files] != [name]:
            container = Container(
                id=file_id, filename=name, file_hash=file_hash, document_count=len(documents)
            )
        return ParsedUpload(name, file.id, documents, _list_rejected_members(extracted_files), container)


def _build_rejected_upload(file: UploadedFile, error: UnreadableFile) -> ParsedUpload:
    return ParsedUpload(
        file.display_name, file.id, [], [Rejected(name=file.display_name, reason=error.message)]
    )


def _list_rejected_members(extracted_files: list[ExtractedFile]) -> list[Rejected]:
    """Return the unreadable files, except attachments that the `unread` of their email already names."""
    email_prefixes = tuple(
        f"{file.path}/" for file in extracted_files if file.document and file.document.unread
    )
    return [
        Rejected(name=truncate_name(file.path), reason=file.error)
        for file in extracted_files
        if file.error and not file.path.startswith(email_prefixes)
    ]


def _build_document(
    document_id: str, path: str, document: Document, text: StoredText, original: Original
) -> StoredDocument:
    return StoredDocument(
        id=document_id,
        title=(document.title or PurePosixPath(path).name)[:MAX_NAME_CHARACTERS],
        url=None,
        filename=truncate_name(path),
        file_hash=original.file_hash,
        content_hash=text.hash,
        pages=document.pages,
        pages_without_text=list(document.pages_without_text),
        published_at=document.published_at,
        added_at=get_utc_now(),
        original_size=original.size,
        ocr_pages=list(document.ocr_pages),
        blank_pages=list(document.blank_pages),
        unread=[UnreadPart(name=part.name, reason=part.reason) for part in document.unread],
        notices=list(document.notices),
    )
