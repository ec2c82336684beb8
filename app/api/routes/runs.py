"""Routes that start, list, control and delete runs."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from app.api.dependencies import IdempotencyKey, get_owner, get_services
from app.api.error_handlers import describe_errors
from app.schemas.base import RUN_CURSOR_PATTERN
from app.schemas.requests import DebateRequest, ResearchRequest
from app.schemas.status import Input, Kind, RunPage, State, Status

router = APIRouter(prefix="/v1", tags=["Runs"], responses=describe_errors(422))

START_ERRORS = describe_errors(404, 409, 413, 429, 507)
CONTROL_ERRORS = describe_errors(404, 409, 413, 507)


def build_accepted_response(status: Status) -> Response:
    return Response(status.model_dump_json(), 202, {"Location": f"/v1/runs/{status.id}"}, "application/json")


@router.post("/research", status_code=202, response_model=Status, responses=START_ERRORS)
async def start_research(
    request: Request, body: ResearchRequest, idempotency_key: IdempotencyKey = None
) -> Response:
    """Start a run, then poll its `Location`. The example needs the example document, added above."""
    return build_accepted_response(
        await get_services(request).runs.start_run(get_owner(request), "research", body, idempotency_key)
    )


@router.post("/debates", status_code=202, response_model=Status, responses=START_ERRORS)
async def start_debate(
    request: Request, body: DebateRequest, idempotency_key: IdempotencyKey = None
) -> Response:
    """Three agents debate a startup to a GO or NOGO memo. With no model, the result is a cited dossier."""
    return build_accepted_response(
        await get_services(request).runs.start_run(get_owner(request), "debate", body, idempotency_key)
    )


@router.get("/runs")
async def list_runs(
    request: Request,
    kind: Kind | None = None,
    status: State | None = None,
    cursor: Annotated[str | None, Query(pattern=RUN_CURSOR_PATTERN)] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> RunPage:
    """Newest first. Pass `next_cursor` as `cursor` for the next page."""
    return await get_services(request).runs.list_runs(get_owner(request), kind, status, cursor, limit)


@router.get("/runs/{run_id}/request", responses=describe_errors(404))
async def get_request(request: Request, run_id: str) -> dict[str, Any]:
    """The run's request, with its defaults filled in."""
    return await get_services(request).runs.get_request(get_owner(request), run_id)


@router.post(
    "/runs/{run_id}/input",
    name="give_input",
    status_code=202,
    response_model=Status,
    responses=CONTROL_ERRORS,
)
async def submit_input(request: Request, run_id: str, body: Input) -> Response:
    """Answer the status's `input_request`, and resume the run."""
    return build_accepted_response(
        await get_services(request).runs.submit_input(get_owner(request), run_id, body)
    )


@router.post("/runs/{run_id}/cancel", responses=CONTROL_ERRORS)
async def cancel_run(request: Request, run_id: str) -> Status:
    """Cancel the run immediately. The results of completed calls are kept for a resume."""
    return await get_services(request).runs.cancel_run(get_owner(request), run_id)


@router.post("/runs/{run_id}/resume", status_code=202, response_model=Status, responses=CONTROL_ERRORS)
async def resume_run(request: Request, run_id: str) -> Response:
    """Resume a failed or cancelled run. Completed calls are not repeated."""
    return build_accepted_response(await get_services(request).runs.resume_run(get_owner(request), run_id))


@router.post(
    "/runs/{run_id}/rerun", name="rerun", status_code=202, response_model=Status, responses=START_ERRORS
)
async def repeat_run(request: Request, run_id: str, idempotency_key: IdempotencyKey = None) -> Response:
    """Start a new run with the same request and fresh searches."""
    return build_accepted_response(
        await get_services(request).runs.repeat_run(get_owner(request), run_id, idempotency_key)
    )


@router.delete("/runs/{run_id}", status_code=204, responses=describe_errors(404, 507))
async def delete_run(request: Request, run_id: str) -> None:
    """Cancel the run and delete it, with all text that nothing else refers to."""
    await get_services(request).runs.delete_run(get_owner(request), run_id)
