"""Routes for a run's result, report, sources and audit log."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from app.api.dependencies import get_owner, get_services
from app.api.error_handlers import describe_errors
from app.schemas.debate import DebateResult
from app.schemas.results import Result, SourceText

router = APIRouter(prefix="/v1/runs/{run_id}", tags=["Results"], responses=describe_errors(404, 409, 422))

HTML_MEDIA_TYPE = "text/html"
DOCX_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
NOSNIFF_HEADERS = {"X-Content-Type-Options": "nosniff"}


def build_download_response(content: bytes, media_type: str, run_id: str, suffix: str) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="citewell-{run_id}.{suffix}"'}
    return Response(content, media_type=media_type, headers=NOSNIFF_HEADERS | disposition)


class MarkdownResponse(Response):
    media_type = "text/markdown"


class JsonLinesResponse(Response):
    media_type = "application/x-ndjson"


@router.get("/result", response_model=DebateResult | Result)
async def get_result(request: Request, run_id: str) -> Response:
    """Returns 409 if the run has no result: `run_not_finished`, `run_failed` or `run_cancelled`."""
    return Response(
        await get_services(request).results.get_result_json(get_owner(request), run_id),
        media_type="application/json",
    )


@router.get(
    "/report",
    response_class=MarkdownResponse,
    responses={200: {"content": {HTML_MEDIA_TYPE: {}, DOCX_MEDIA_TYPE: {}}}},
)
async def get_report(request: Request, run_id: str, format: Literal["md", "html", "docx"] = "md") -> Response:
    """`html` and `docx` are downloads, with the cited passages in an appendix."""
    result_service = get_services(request).results
    if format == "md":
        return MarkdownResponse(
            await result_service.get_markdown(get_owner(request), run_id), headers=NOSNIFF_HEADERS
        )
    content = await result_service.export_document(get_owner(request), run_id, format)
    return build_download_response(
        content, HTML_MEDIA_TYPE if format == "html" else DOCX_MEDIA_TYPE, run_id, format
    )


@router.get("/sources/{source_id}")
async def get_source(request: Request, run_id: str, source_id: str) -> SourceText:
    """A source as it was stored. A citation's `quote` is `text[start:end]`."""
    return await get_services(request).results.get_source(get_owner(request), run_id, source_id)


@router.get("/audit", response_class=JsonLinesResponse)
async def get_audit(request: Request, run_id: str) -> Response:
    """Every phase, model call, search and error, one JSON object per line."""
    return JsonLinesResponse(await get_services(request).results.get_audit_log(get_owner(request), run_id))
