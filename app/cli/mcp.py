"""`citewell mcp`: an MCP server on standard input and output that forwards each tool call to `/mcp`."""

from mcp import types
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from app.api.mcp.server import RequestContext, build_error_result, create_server
from app.cli.client import open_client
from app.config import Settings
from app.errors import CitewellError

_HEADERS = {"Accept": "application/json, text/event-stream"}


async def serve_stdio(settings: Settings, server_url: str | None) -> None:
    async with open_client(settings, server_url) as client:

        async def forward_tool_call(
            _: RequestContext, params: types.CallToolRequestParams
        ) -> types.CallToolResult:
            call = {"name": params.name, "arguments": params.arguments or {}}
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
            try:
                response = (await client.send_request("POST", "/mcp", json=message, headers=_HEADERS)).json()
            except CitewellError as error:
                return build_error_result(error.code, error.message)
            if "error" in response:
                raise MCPError(response["error"]["code"], response["error"]["message"])
            return types.CallToolResult.model_validate(response["result"])

        mcp_server = create_server(forward_tool_call)
        async with stdio_server() as (read_stream, write_stream):
            await mcp_server.run(read_stream, write_stream, mcp_server.create_initialization_options())
