"""Routes for a run's status: polling, long polling and server-sent events."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from app.api.dependencies import get_owner, get_services
from app.api.error_handlers import describe_errors
from app.schemas.status import Status
from app.services.status import matches_etag

router = APIRouter(prefix="/v1/runs/{run_id}", tags=["Status"], responses=describe_errors(404, 422, 429))


@router.get("", response_model=Status, responses={304: {"description": "The status has not changed."}})
async def get_status(
    request: Request,
    run_id: str,
    wait: Annotated[float, Query(ge=0, allow_inf_nan=False)] = 0,
    if_none_match: Annotated[str | None, Header()] = None,
) -> Response:
    """`wait` long-polls for that many seconds, 60 at most, until the run ends or awaits input.

    Given `If-None-Match` with the last `ETag`, it waits only until the status changes.
    """
    return await build_status_response(request, run_id, wait, if_none_match)


async def build_status_response(
    request: Request, run_id: str, wait: float, if_none_match: str | None
) -> Response:
    status = await get_services(request).status.poll_status(get_owner(request), run_id, wait, if_none_match)
    headers = {"ETag": status.etag, "Cache-Control": "no-cache"}
    if matches_etag(status.etag, if_none_match):
        return Response(status_code=304, headers=headers)
    return Response(status.to_json(), headers=headers, media_type="application/json")


async def _reserve_stream_slot(request: Request, run_id: str) -> AsyncIterator[None]:
    """Check the run and reserve a watcher slot before streaming, while an error status can still be sent."""
    status_service = get_services(request).status
    await status_service.get_tracker(get_owner(request), run_id)
    with status_service.reserve_watcher_slot(get_owner(request)):
        yield


@router.get("/events", response_class=EventSourceResponse, dependencies=[Depends(_reserve_stream_slot)])
async def stream_status(
    request: Request, run_id: str, last_event_id: Annotated[int, Header(ge=0, lt=2**31)] = 0
) -> AsyncIterator[ServerSentEvent]:
    """Each event's data is a status. Changes of status, phase or iteration have an id; progress has none."""
    async for event_id, status_json in get_services(request).status.stream_status(run_id, last_event_id):
        yield ServerSentEvent(raw_data=status_json.decode(), id=str(event_id) if event_id else None)
