"""Routes for liveness, readiness and metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from app.api.dependencies import get_services
from app.api.error_handlers import build_problem_response, describe_errors

router = APIRouter(tags=["Operations"])


@router.get("/healthz", name="health")
async def check_liveness() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", name="readiness", response_model=dict[str, str], responses=describe_errors(503))
async def check_readiness(request: Request) -> Response:
    """The database is available."""
    if await get_services(request).health.is_ready():
        return JSONResponse({"status": "ok"})
    return build_problem_response(503, "not_ready", "The database is unavailable.")


@router.get("/metrics", name="metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request) -> Response:
    """Counters in Prometheus' format."""
    return Response(await get_services(request).health.render_metrics(), media_type=CONTENT_TYPE_LATEST)
