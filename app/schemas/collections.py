"""Schemas for collections and their documents."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, RootModel, StringConstraints

from app.schemas.base import NO_NUL_PATTERN, OMIT_IF_EMPTY, STRIP_NUL, BaseSchema, HttpUrlStr, Problem

DocumentId = Annotated[str, StringConstraints(min_length=1, max_length=500, pattern=NO_NUL_PATTERN)]


class NewDocument(BaseSchema):
    id: DocumentId | None = None
    """If a document with this ID exists, it is replaced."""
    title: str = Field(max_length=1000)
    text: str = Field(max_length=50_000_000)
    url: HttpUrlStr | None = None


class NewDocuments(BaseSchema):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "documents": [
                        {
                            "id": "ferry",
                            "title": "The Aldermoor ferry (fictional)",
                            "text": "The Aldermoor ferry takes 40 minutes to cross the sound.",
                        }
                    ]
                }
            ]
        }
    )

    documents: list[NewDocument] = Field(min_length=1, max_length=100_000)


class UnreadPart(BaseSchema):
    """Content of a file that its stored text lacks."""

    name: str
    """Its location, such as `page 3` or `attachment scan.dwg`."""
    reason: str


class ParseDetails(BaseSchema):
    """What a parser reports besides the text. Empty fields are omitted."""

    ocr_pages: Annotated[list[int], OMIT_IF_EMPTY] = Field(default_factory=list)
    """The pages whose text comes, wholly or partly, from OCR."""
    blank_pages: Annotated[list[int], OMIT_IF_EMPTY] = Field(default_factory=list)
    """Those of `pages_without_text` that show nothing, and so have no unread content."""
    unread: Annotated[list[UnreadPart], OMIT_IF_EMPTY] = Field(default_factory=list)
    """What could not be read, other than `pages_without_text`."""
    notices: Annotated[list[str], OMIT_IF_EMPTY] = Field(default_factory=list)
    """What was omitted on purpose, such as hidden columns."""


class Container(BaseSchema):
    """The uploaded archive or email that a document was extracted from."""

    id: str
    filename: str
    file_hash: str
    document_count: int
    """The number of documents that were stored from it."""


class Added(ParseDetails):
    id: str
    title: str
    change: Literal["new", "unchanged", "replaced"]
    pages_without_text: list[int]
    filename: Annotated[str | None, OMIT_IF_EMPTY] = None
    """The path of a file in an archive or email, such as `room.zip/a.pdf`. Omitted for other documents."""
    container_id: Annotated[str | None, OMIT_IF_EMPTY] = None
    """The ID of that archive or email."""


class Rejected(BaseSchema):
    name: str
    reason: str


class UploadReply(BaseSchema):
    added: list[Added]
    rejected: list[Rejected]


class UploadProgress(BaseSchema):
    """Sent on each change, and repeated at least every 10 seconds."""

    type: Literal["progress"] = "progress"
    stage: Literal["parsing", "storing", "indexing"] = "parsing"
    files_done: int = 0
    file_count: int = 0
    filename: str | None = None
    pages_done: int = 0
    page_count: int = 0
    """The pages of `filename`, or 0 if they are not known."""


class FileResult(UploadReply):
    """The outcome of the file at `index` in the request."""

    type: Literal["file"] = "file"
    index: int


class UploadResult(UploadReply):
    """The last event of a successful request."""

    type: Literal["result"] = "result"


class UploadFailure(BaseSchema):
    """The last event of a failed request."""

    type: Literal["error"] = "error"
    error: Problem


class UploadEvent(RootModel[UploadProgress | FileResult | UploadResult | UploadFailure]):
    """One line of a streamed upload response."""


class NewRejection(BaseSchema):
    name: Annotated[str, Field(min_length=1, max_length=500), STRIP_NUL]
    reason: Annotated[str, Field(min_length=1, max_length=1000), STRIP_NUL]
    file_id: DocumentId | None = None
    """The `Content-ID` that the file would have been sent with."""


class NewRejections(BaseSchema):
    rejections: list[NewRejection] = Field(min_length=1, max_length=1000)


class StoredRejection(Rejected):
    id: str
    file_id: str
    """The ID of the uploaded file: this file, or the archive that contains it."""
    rejected_at: datetime


class RejectionPage(BaseSchema):
    items: list[StoredRejection]
    next_cursor: str | None


class IndexProgress(BaseSchema):
    index_status: Literal["indexing", "ready"] = "ready"
    """`indexing` while passages wait for embeddings. Until they have them, retrieval is lexical."""
    index_detail: Literal["downloading_model", "model_unavailable"] | None = None
    """Why `indexing` is not advancing. An unavailable model is retried."""
    passages: int | None = None
    """Null if no embedding model is configured."""
    embedded_passages: int | None = None


class Collection(IndexProgress):
    name: str
    documents: int
    created_at: datetime


class CollectionList(BaseSchema):
    items: list[Collection]


class StoredDocument(ParseDetails):
    id: str
    title: str
    url: str | None
    filename: str | None
    file_hash: str | None
    """SHA-256 of the uploaded file."""
    content_hash: str
    """SHA-256 of the stored text in UTF-8."""
    pages: int | None
    pages_without_text: list[int]
    published_at: date | None
    added_at: datetime
    original_size: Annotated[int | None, OMIT_IF_EMPTY] = None
    """The size of the stored original in bytes. Omitted if there is none."""
    container: Annotated[Container | None, OMIT_IF_EMPTY] = None


class DocumentText(StoredDocument):
    text: str


class DocumentPage(BaseSchema):
    items: list[StoredDocument]
    next_cursor: str | None
