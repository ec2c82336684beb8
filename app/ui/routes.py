"""Serves the browser application. Its files are public; its data comes from the authenticated `/v1` API."""

import asyncio
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from starlette.staticfiles import StaticFiles

from app.services.container import Services
lazy from app.ui.page_nodes import build_page_nodes

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # File names are not versioned, so browsers must revalidate their cached copies.
    "Cache-Control": "no-cache",
}
_STATIC_FILES = StaticFiles(directory=Path(__file__).with_name("static"))

router = APIRouter(include_in_schema=False)


@router.get("/")
@router.get("/runs")
@router.get("/runs/{run_id}")
@router.get("/compare")
async def get_index_page(request: Request) -> Response:
    return await get_static_file(request, "index.html")


@router.get("/static/{path:path}")
async def get_static_file(request: Request, path: str) -> Response:
    response = await _STATIC_FILES.get_response(path, request.scope)
    response.headers.update(_HEADERS)
    return response


@router.get("/v1/runs/{run_id}/page")
async def get_page_nodes(request: Request, run_id: str) -> Response:
    """Return the report as a node tree, so that the browser does not parse Markdown."""
    services: Services = request.app.state.services
    output = await services.results.get_output(request.scope["owner"], run_id)
    return JSONResponse(await asyncio.to_thread(build_page_nodes, output))
