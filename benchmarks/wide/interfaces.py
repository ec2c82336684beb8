"""Clients for each interface of the server: HTTP, CLI, MCP and the Responses API."""

import json
import subprocess
from contextlib import contextmanager

from tests.support.service import CITEWELL_EXECUTABLE, ProcessService, build_environment


def run_citewell(directory, *arguments, **settings):
    """Run `citewell` with `arguments` in `directory`, assert that it succeeds, and return its stdout."""
    env = build_environment(directory / "own", **settings)
    completed_process = subprocess.run(
        [CITEWELL_EXECUTABLE, *arguments], env=env, cwd=directory, capture_output=True
    )
    assert not completed_process.returncode, completed_process.stderr
    return completed_process.stdout


def _build_rpc_request(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def _get_tool_result(response):
    assert not response["result"].get("isError"), response
    return response["result"]["structuredContent"]


@contextmanager
def start_stdio_mcp(directory, **settings):
    """Start `citewell mcp` on a stopped server's data directory, and yield a function that calls a tool."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = build_environment(directory / "data", **settings)
    with subprocess.Popen([CITEWELL_EXECUTABLE, "mcp"], env=env, cwd=directory, **pipes) as process:

        def send_message(message):
            print(json.dumps(message), file=process.stdin, flush=True)

        def call_method(method, **params):
            send_message(_build_rpc_request(method, **params))
            return json.loads(process.stdout.readline())

        client_info = {"name": "benchmark", "version": "1"}
        call_method("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client_info)
        send_message({"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield lambda name, **arguments: _get_tool_result(
            call_method("tools/call", name=name, arguments=arguments)
        )


class Server(ProcessService):
    """A server process with a client method for each interface."""

    def __init__(self, directory, **settings):
        super().__init__(directory / "data", **settings)
        self.directory = directory
        self.http.timeout = 600

    def send_request(self, method, path, **options):
        return self.http.request(method, path, **options).raise_for_status()

    def run_cli(self, *arguments):
        return run_citewell(self.directory, *arguments, "--server", self.url)

    def call_tool(self, name, **arguments):
        message = _build_rpc_request("tools/call", name=name, arguments=arguments)
        accept = {"Accept": "application/json, text/event-stream"}
        return _get_tool_result(self.send_request("POST", "/mcp", json=message, headers=accept).json())

    def create_response(self, question, collection, **options):
        tools = [{"type": "file_search", "vector_store_ids": [collection]}]
        body = {"model": "citewell", "input": question, "tools": tools, **options}
        assert b'"completed"' in self.send_request("POST", "/v1/responses", json=body).content

    def wait_for_success(self, run):
        while (status := self.wait_for_run(run))["status"] in ("queued", "running"):
            pass
        assert status["outcome"] in ("complete", "partial"), status
        return run
