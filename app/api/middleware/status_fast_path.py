"""Middleware that serves plain status polls without routing."""

from contextlib import suppress

from fastapi import Request
from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.routes.status import build_status_response, router
from app.errors import NotFound

_STATUS_PATH_PATTERN, *_ = compile_path(router.prefix)


class StatusFastPathMiddleware:
    """Serves a status poll with no query string before FastAPI's routing, which costs twice as much as
    building the response.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self._app
        if (
            scope.get("method") == "GET"
            and not scope["query_string"]
            and (path_match := _STATUS_PATH_PATTERN.match(scope["path"]))
        ):
            request = Request(scope)
            with suppress(NotFound):  # Fall through to the route, which builds the 404 response.
                handler = await build_status_response(
                    request, path_match["run_id"], 0, request.headers.get("if-none-match")
                )
        await handler(scope, receive, send)
