"""Routes of OpenAI's Responses API, backed by the same runs as the REST routes."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse

from app.api.dependencies import IdempotencyKey, get_owner, get_services
from app.api.error_handlers import RESPONSES_PATH, build_problem_response, describe_errors
from app.api.responses.request_mapping import map_service_error, to_research_request
from app.api.responses.response_mapping import ResponseMapper
from app.api.responses.streaming import KEEPALIVE_SECONDS, stream_events
from app.errors import CitewellError, Conflict
from app.schemas.responses import (
    DeletedResponse,
    Include,
    ResponseObject,
    ResponseOptions,
    ResponseRequest,
)
from app.schemas.status import TERMINAL_STATES, RunState

router = APIRouter(
    prefix=RESPONSES_PATH, tags=["OpenAI"], responses=describe_errors(400, 401, 403, 404, openai=True)
)

SDK_TIMEOUT_SECONDS, SDK_BACKOFF_SECONDS = 600, 60
JSON_OR_EVENT_STREAM: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The response or, with `stream`, its events.",
        "content": {"text/event-stream": {}},
    }
}


async def _open_exit_stack() -> AsyncIterator[ExitStack]:
    """Provide an `ExitStack` that closes after the response has been sent."""
    with ExitStack() as stack:
        yield stack


async def _compute_retry_window(
    x_stainless_retry_count: Annotated[int, Header(ge=0, le=1000, include_in_schema=False)] = 0,
    x_stainless_read_timeout: Annotated[str, Header(include_in_schema=False)] = "",
) -> float:
    """Return the maximum age in seconds of this request's first attempt, or 0 if it is not a retry.

    The OpenAI SDKs send no idempotency key, but they send their retry count and read timeout.
    """
    timeout: float = SDK_TIMEOUT_SECONDS
    with suppress(ValueError):
        timeout = max(0, min(86_400, float(x_stainless_read_timeout)))
    return x_stainless_retry_count * (timeout + SDK_BACKOFF_SECONDS)


RequestExitStack = Annotated[ExitStack, Depends(_open_exit_stack)]


@router.post(
    "",
    response_model=ResponseObject,
    responses=JSON_OR_EVENT_STREAM | describe_errors(409, 413, 429, 502, 503, 507, openai=True),
)
async def create_response(
    request: Request,
    body: ResponseRequest,
    exit_stack: RequestExitStack,
    retry_window_seconds: Annotated[float, Depends(_compute_retry_window)],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Research `input`. Without `background` or `stream`, the request blocks until the run ends."""
    run_service, status_service = get_services(request).runs, get_services(request).status
    research_request = to_research_request(body, run_service.author_name)
    if body.stream or not body.background:  # Check the watcher limit before the run starts.
        exit_stack.enter_context(status_service.reserve_watcher_slot(get_owner(request)))
    options = body.model_dump(mode="json", include=set(ResponseOptions.model_fields))
    try:
        run = await run_service.start_response_run(
            get_owner(request), research_request, options, idempotency_key, retry_window_seconds
        )
    except CitewellError as error:
        raise map_service_error(error) from None
    mapper = await _create_mapper(request, run.id)
    if body.stream:
        return _build_stream_response(request, mapper, -1)
    return await (
        _build_json_response(request, mapper, run) if body.background else _wait_for_response(request, mapper)
    )


@router.get(
    "/{response_id}",
    response_model=ResponseObject,
    responses=JSON_OR_EVENT_STREAM | describe_errors(429, openai=True),
)
async def get_response(
    request: Request,
    response_id: str,
    exit_stack: RequestExitStack,
    include: Annotated[list[Include] | None, Query(alias="include[]")] = None,
    as_stream: Annotated[bool, Query(alias="stream")] = False,
    starting_after: Annotated[int, Query(ge=-1)] = -1,
    include_obfuscation: Annotated[bool, Query(include_in_schema=False)] = False,
) -> Response:
    """With `stream`, its events from the first, or from after the `sequence_number` in `starting_after`."""
    if include_obfuscation:
        detail = "include_obfuscation: Citewell does not support this option."
        return build_problem_response(400, "invalid_request", detail, param="include_obfuscation")
    status_service = get_services(request).status
    status = await status_service.poll_status(get_owner(request), response_id, 0, None)
    mapper = await _create_mapper(request, response_id, include)
    if not as_stream:
        return await _build_json_response(request, mapper, status.state)
    exit_stack.enter_context(status_service.reserve_watcher_slot(get_owner(request)))
    return _build_stream_response(request, mapper, starting_after)


@router.post("/{response_id}/cancel", response_model=ResponseObject)
async def cancel_response(request: Request, response_id: str) -> Response:
    """A response that has already ended is returned as it is."""
    with suppress(Conflict):
        await get_services(request).runs.cancel_run(get_owner(request), response_id)
    status = await get_services(request).status.get_tracker(get_owner(request), response_id)
    return await _build_json_response(request, await _create_mapper(request, response_id), status.state)


@router.delete("/{response_id}")
async def delete_response(request: Request, response_id: str) -> DeletedResponse:
    """Cancel the run and delete it."""
    await get_services(request).runs.delete_run(get_owner(request), response_id)
    return DeletedResponse(id=response_id)


async def _create_mapper(
    request: Request, run_id: str, include: list[Include] | None = None
) -> ResponseMapper:
    run = await get_services(request).runs.get_run(get_owner(request), run_id)
    options = ResponseOptions.model_validate(
        (run.response_options or {}) | ({"include": include} if include else {})
    )
    author = run.config["model"] or "extractive"
    return ResponseMapper(run_id, int(run.created_at.timestamp()), author, options, str(request.base_url))


async def _wait_for_response(request: Request, mapper: ResponseMapper) -> Response:
    """Wait for the run to end and return its response.

    The run continues if the client disconnects, so that a retry can attach to it.
    """
    async for state in get_services(request).status.watch_state(
        get_owner(request), mapper.run_id, KEEPALIVE_SECONDS
    ):
        if state.error:  # Return an error, or the client would take the empty `output_text` for a report.
            return build_problem_response(
                502, state.error.code, f"The response {state.id} failed: {state.error.message}"
            )
        if await request.is_disconnected():
            break
    return await _build_json_response(request, mapper, state)


async def _build_json_response(request: Request, mapper: ResponseMapper, state: RunState) -> Response:
    result_service = get_services(request).results
    audit_events = (
        await result_service.list_audit_events(get_owner(request), state.id, 0)
        if state.status in TERMINAL_STATES
        else []
    )
    output = [item for event in audit_events if (item := mapper.map_audit_event(event))]
    run_output = (
        await result_service.get_output(get_owner(request), state.id) if state.status == "completed" else None
    )
    response = mapper.build_response(state, [*output, *mapper.iter_result_items(run_output)], run_output)
    return Response(response.model_dump_json(), media_type="application/json")


def _build_stream_response(request: Request, mapper: ResponseMapper, starting_after: int) -> Response:
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return EventSourceResponse(
        stream_events(get_services(request), get_owner(request), mapper, starting_after), headers=headers
    )
