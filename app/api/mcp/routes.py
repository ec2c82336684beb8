"""MCP over streamable HTTP. Importing the SDK takes a second, so it is deferred to the first request."""

import asyncio

from fastapi import APIRouter, Request, Response

lazy from app.api.mcp.server import McpResponse

router = APIRouter(include_in_schema=False)


# The SDK rejects every method except POST.
@router.api_route("/mcp", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
async def handle_mcp_request(request: Request) -> Response:
    body = await request.body()  # Read here, so that body limit errors are the same as on other routes.
    # The lazy import must not block the event loop.
    return await asyncio.to_thread(lambda: McpResponse(body))
