"""Routes for collections and their documents."""

import re
from contextlib import suppress
from functools import partial
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Request, Response, UploadFile
from fastapi.responses import StreamingResponse

from app.api.dependencies import get_owner, get_services
from app.api.error_handlers import describe_errors
from app.api.middleware.body_limits import MAX_FILES, MAX_LARGE_BODY_BYTES
from app.api.upload_stream import STREAM_RESPONSE, run_upload
from app.errors import NotFound
from app.schemas.base import COLLECTION_NAME_PATTERN
from app.schemas.collections import (
    Collection,
    CollectionList,
    DocumentPage,
    DocumentText,
    NewDocuments,
    NewRejections,
    RejectionPage,
    UploadReply,
)
from app.schemas.search import SearchRequest, SearchResults
from app.schemas.tables import TablePage
from app.services import tables
from app.services.uploads.parsing import UploadedFile
from app.services.uploads.service import build_upload_reply, concatenate_replies

_ORIGINAL_MEDIA_TYPE = "application/octet-stream"

router = APIRouter(
    prefix="/v1/collections",
    tags=["Collections"],
    responses=describe_errors(422),
    form_limits={"max_files": MAX_FILES},
)

CollectionNameParam = Annotated[
    str, Path(pattern=COLLECTION_NAME_PATTERN, openapi_examples={"examples": {"value": "examples"}})
]


@router.post("/{name}/documents", max_body_size=MAX_LARGE_BODY_BYTES, responses=describe_errors(413, 507))
async def add_documents(request: Request, name: CollectionNameParam, body: NewDocuments) -> UploadReply:
    """Creates the collection if it does not exist. The documents are searchable once this returns."""
    return await get_services(request).uploads.add_documents(get_owner(request), name, body.documents)


@router.post(
    "/{name}/files",
    max_body_size=MAX_LARGE_BODY_BYTES,
    response_model=UploadReply,
    responses=describe_errors(413, 507) | STREAM_RESPONSE,
)
async def add_files(
    request: Request, name: CollectionNameParam, files: list[UploadFile], replace: bool = False
) -> UploadReply | Response:
    """Documents, sheets, images, emails or ZIP archives. Unreadable files are named; the rest are kept.
    Each attachment and archive member becomes a document.

    Two different files of one name are both kept, unless `replace` is set. A part's `Content-ID` header gives
    its document that id, replacing the document that has it.
    """
    uploaded_files = [
        UploadedFile(
            (file.filename or "unnamed").replace("%22", '"'),
            file.content_type,
            file.file,
            file.headers.get("Content-ID"),
        )
        for file in files
    ]
    operation = partial(
        get_services(request).uploads.add_files, get_owner(request), name, uploaded_files, replace
    )
    return await run_upload(request, operation, build_upload_reply)


@router.post(
    "/{name}/reparse", response_model=UploadReply, responses=describe_errors(404, 507) | STREAM_RESPONSE
)
async def reparse_collection(request: Request, name: CollectionNameParam) -> UploadReply | Response:
    """Parse the stored originals again. Existing runs keep their text. A rejected document is kept."""
    operation = partial(get_services(request).uploads.reparse_collection, get_owner(request), name)
    return await run_upload(request, operation, concatenate_replies)


@router.get("/{name}/rejections", responses=describe_errors(404))
async def list_rejections(
    request: Request,
    name: CollectionNameParam,
    cursor: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> RejectionPage:
    """The rejected files that runs list as `unread`. Pass `next_cursor` as `cursor` for the next page."""
    return await get_services(request).collections.list_rejections(get_owner(request), name, cursor, limit)


@router.post("/{name}/rejections", status_code=204, responses=describe_errors(507))
async def add_rejections(request: Request, name: CollectionNameParam, body: NewRejections) -> None:
    """Record files that the client could not send, such as those over the size limit."""
    await get_services(request).collections.add_rejections(get_owner(request), name, body.rejections)


@router.delete("/{name}/rejections", status_code=204, responses=describe_errors(404, 507))
async def dismiss_rejections(
    request: Request, name: CollectionNameParam, filename: str | None = None, file_id: str | None = None
) -> None:
    """Dismiss the rejected files that match `filename` or `file_id`, or all of them if neither is given."""
    await get_services(request).collections.dismiss_rejections(get_owner(request), name, filename, file_id)


@router.get("")
async def list_collections(request: Request) -> CollectionList:
    """Your collections, each with its count of documents."""
    return await get_services(request).collections.list_collections(get_owner(request))


@router.get("/{name}", responses=describe_errors(404))
async def get_collection(request: Request, name: CollectionNameParam) -> Collection:
    """The collection's document count, creation time and embedding progress."""
    return await get_services(request).collections.get_collection(get_owner(request), name)


@router.post("/{name}/search", responses=describe_errors(404, 413))
async def search_collection(
    request: Request, name: CollectionNameParam, body: SearchRequest
) -> SearchResults:
    """The passages that best match `query`, at once, with no run and no LLM."""
    return await get_services(request).search.search_collection(get_owner(request), name, body)


@router.get("/{name}/documents", responses=describe_errors(404))
async def list_documents(
    request: Request,
    name: CollectionNameParam,
    cursor: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> DocumentPage:
    """Without their text. Pass `next_cursor` as `cursor` for the next page."""
    return await get_services(request).collections.list_documents(get_owner(request), name, cursor, limit)


@router.get(
    "/{name}/documents/{document_id:path}/original",
    response_class=Response,
    response_model=None,
    responses=describe_errors(404) | {200: {"content": {_ORIGINAL_MEDIA_TYPE: {}, "application/json": {}}}},
)
async def get_original(request: Request, name: CollectionNameParam, document_id: str) -> Response:
    """The uploaded bytes, as an attachment. A document whose own ID ends in `/original` takes precedence,
    and is returned as JSON.
    """
    service, owner = get_services(request).collections, get_owner(request)
    with suppress(NotFound):
        document = await service.get_document(owner, name, f"{document_id}/original")
        return Response(document.model_dump_json(), media_type="application/json")
    original = await service.get_original(owner, name, document_id)
    filename = original.filename.replace("\\", "/").rpartition("/")[2]
    ascii_filename = re.sub(r"[^\w .()-]", "_", filename, flags=re.ASCII)
    utf8_filename = f"UTF-8''{quote(filename)}"
    headers = {
        "Content-Disposition": f'attachment; filename="{ascii_filename}"; filename*={utf8_filename}',
        "Content-Length": str(original.size),
        "ETag": f'"{original.file_hash}"',
        # The content is untrusted, so a browser must neither render nor execute it.
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return StreamingResponse(original.chunks, headers=headers, media_type=_ORIGINAL_MEDIA_TYPE)


@router.get("/{name}/documents/{document_id:path}", responses=describe_errors(404))
async def get_document(request: Request, name: CollectionNameParam, document_id: str) -> DocumentText:
    """A document with the text that was read from it."""
    return await get_services(request).collections.get_document(get_owner(request), name, document_id)


@router.get("/{name}/tables/{document_id:path}", responses=describe_errors(404))
async def list_tables(
    request: Request,
    name: CollectionNameParam,
    document_id: str,
    cursor: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000, description="The maximum number of rows.")] = 1000,
) -> TablePage:
    """One document's tables as typed cells. Pass `next_cursor` as `cursor` for the next page."""
    document = await get_services(request).collections.get_document(get_owner(request), name, document_id)
    return await tables.list_tables(document, cursor, limit)


@router.delete("/{name}/documents/{document_id:path}", status_code=204, responses=describe_errors(404, 507))
async def delete_document(request: Request, name: CollectionNameParam, document_id: str) -> None:
    """Erases the original too. The ID of an archive or email deletes all of its files. Runs that used a
    document keep its text until they are deleted too.
    """
    await get_services(request).collections.delete_document(get_owner(request), name, document_id)


@router.delete("/{name}", status_code=204, responses=describe_errors(404, 507))
async def delete_collection(request: Request, name: CollectionNameParam) -> None:
    """Delete the collection and its documents. A run that used them keeps their text until it is deleted."""
    await get_services(request).collections.delete_collection(get_owner(request), name)
