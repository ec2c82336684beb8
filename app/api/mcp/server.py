"""The MCP server. It is stateless, so any process can handle any request."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Request, Response
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.types import Message, Receive, Scope, Send

from app import __version__
from app.api.dependencies import get_owner, get_services
from app.api.error_handlers import format_validation_errors
from app.api.mcp.tools import INSTRUCTIONS, TOOLS, ToolContext
from app.errors import CitewellError

logger = logging.getLogger(__name__)

RequestContext = ServerRequestContext[Any]
CallToolHandler = Callable[[RequestContext, types.CallToolRequestParams], Awaitable[types.CallToolResult]]

_TOOL_DEFINITIONS = {
    name: types.Tool(
        name=name,
        description=tool.description,
        input_schema=tool.arguments_type.model_json_schema(),
        annotations=types.ToolAnnotations(
            read_only_hint=tool.effect == "reads",
            destructive_hint=False,
            open_world_hint=tool.effect == "spends",
        ),
    )
    for name, tool in TOOLS.items()
}


def create_server(call_tool: CallToolHandler) -> Server[Any]:
    """Return an MCP server that lists `TOOLS` and delegates tool calls to `call_tool`."""

    async def list_tools(_: RequestContext, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(_TOOL_DEFINITIONS.values()))

    return Server(
        "citewell",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def build_error_result(code: str, message: str) -> types.CallToolResult:
    """Return an error as a tool result, not a protocol error, so that the agent can correct its call."""
    return types.CallToolResult(content=[types.TextContent(text=f"{code}: {message}")], is_error=True)


async def _call_tool(context: RequestContext, params: types.CallToolRequestParams) -> types.CallToolResult:
    if not (tool := TOOLS.get(params.name)):
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool. Available tools: {', '.join(TOOLS)}.")
    try:
        arguments = tool.arguments_type.model_validate(params.arguments or {})
    except ValidationError as error:
        validation_errors = [{**detail, "loc": ("arguments", *detail["loc"])} for detail in error.errors()]
        return build_error_result("invalid_request", format_validation_errors(validation_errors))
    assert isinstance(context.request, Request)
    try:
        result = await tool.handler(
            ToolContext(get_services(context.request), get_owner(context.request)), arguments
        )
    except CitewellError as error:
        return build_error_result(error.code, error.message)
    except Exception:
        logger.exception("Tool %s failed with an internal error.", params.name)
        return build_error_result(
            "internal_error", "The tool call failed with an internal error. See the server log."
        )
    return types.CallToolResult(
        content=[types.TextContent(text=to_json(result).decode())], structured_content=result
    )


_SERVER = create_server(_call_tool)


class McpResponse(Response):
    """Passes the request to the MCP SDK, which sends the response.

    `body` is the request body. `AuthMiddleware` has already checked the origin and the API key.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pending_messages: list[Message] = [{"type": "http.request", "body": self.body}]

        async def replay_body() -> Message:
            return pending_messages.pop() if pending_messages else await receive()

        manager = StreamableHTTPSessionManager(_SERVER, json_response=True, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, replay_body, send)
