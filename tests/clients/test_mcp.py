"""The MCP server, tested through the official client."""

import json
import subprocess
import sys
from contextlib import asynccontextmanager
from unittest.mock import Mock

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from app.api.mcp import tools
from app.store import runs
from tests.support.fake_debate_services import DATA_ROOM
from tests.support.fake_services import PAGES, QUESTION
from tests.support.service import CITEWELL_EXECUTABLE, build_environment

pytestmark = pytest.mark.anyio

LIST_TOOLS_REQUEST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def connect_over_http(service, key="ignored", mode="auto"):
    headers = {"Authorization": f"Bearer {key}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{service.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


def connect_over_stdio(data_dir, mode="auto", **settings):
    env = build_environment(data_dir, **settings)
    return Client(
        StdioServerParameters(command=CITEWELL_EXECUTABLE, args=["mcp"], env=env, cwd=data_dir), mode=mode
    )


async def call_tool(client, name, **arguments):
    """Call the tool `name`, assert that it succeeds, and return its structured content."""
    result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    assert len(result.content[0].text) < 15_000
    return result.structured_content


async def get_tool_error(client, name, **arguments):
    """Call the tool `name`, assert that it fails, and return the error text."""
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


async def run_full_workflow(client):
    """Start research, read its report, a citation and a source, check error cases, and return the run ID."""
    assert {tool.name for tool in (await client.list_tools()).tools} == set(tools.TOOLS)
    assert {"name": "notes", "documents": 5} in (await call_tool(client, "list_collections"))["collections"]
    run_args = {
        "run_id": (await call_tool(client, "start_research", question=QUESTION, collections=["notes"]))[
            "run_id"
        ]
    }
    assert (await call_tool(client, "get_run", **run_args))["status"] == "completed"
    report = await call_tool(client, "read_report", **run_args)
    citation = await call_tool(client, "open_citation", **run_args, number=1)
    passage = citation["passages"][0]
    assert f"{passage['quote'].splitlines()[-1]} [1]" in report["report"]
    assert PAGES[citation["title"]][passage["start"] : passage["end"]] == passage["quote"]
    assert (await call_tool(client, "read_source", **run_args, number=1))["text"] == PAGES[citation["title"]]
    assert (await get_tool_error(client, "open_citation", **run_args, number=99)).startswith(
        "source_not_found"
    )
    assert "depth: Input should be" in await get_tool_error(
        client, "start_research", question="Why?", depth="vast"
    )
    with pytest.raises(MCPError, match="Unknown tool"):
        await client.call_tool("guess", {})
    return run_args["run_id"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_full_workflow_over_http(shared_service, mode):
    async with connect_over_http(shared_service, mode=mode) as client:
        await run_full_workflow(client)


@pytest.mark.sqlite
async def test_stdio_uses_the_server_that_locks_the_data_directory(start_service):
    service = start_service(api_keys="one:first")
    service.http.headers["Authorization"] = "Bearer first"
    service.add_documents("notes", PAGES)
    initial_run_count = service.get_metric("citewell_runs_total")

    async with connect_over_stdio(service.data_dir, "legacy", api_keys="one:first") as client:
        run_id = await run_full_workflow(client)
        assert service.get_metric("citewell_runs_total") == initial_run_count + 1
        service.stop()
        assert (await get_tool_error(client, "get_run", run_id=run_id)).startswith("server_unreachable")


@pytest.mark.sqlite
async def test_stdio_without_server_executes_only_its_own_and_requested_runs(start_service, fake_services):
    with start_service(max_running=0) as service:
        service.add_documents("notes", PAGES)
        requested_run_id, other_run_id = (
            service.start_research(QUESTION, collections=["notes"]).rpartition("/")[2] for _ in range(2)
        )
    fake_services.set_page_response("Slow", lambda request: fake_services.shutdown_event.wait(60) and "")

    async with connect_over_stdio(service.data_dir, fetch_allow_hosts="127.0.0.1") as client:
        slow_run = await call_tool(
            client, "start_research", question=QUESTION, urls=[fake_services.get_page_url("Slow")]
        )
        await run_full_workflow(client)
        assert (await call_tool(client, "get_run", run_id=requested_run_id))["status"] == "completed"
        assert (await call_tool(client, "cancel_run", run_id=slow_run["run_id"]))["status"] == "cancelled"

    assert service.execute_sql("SELECT run_id FROM run_states WHERE status = 'queued'") == [(other_run_id,)]


async def test_agent_cancels_resumes_and_answers_a_run_and_starts_a_debate(shared_service):
    shared_service.add_documents("room", DATA_ROOM)
    async with connect_over_http(shared_service) as client:
        new_run = await call_tool(
            client, "start_research", question=QUESTION, collections=["notes"], approve_plan=True
        )
        run_args = {"run_id": new_run["run_id"]}
        assert (await call_tool(client, "get_run", **run_args))["input_request"]["kind"] == "approve_plan"
        assert (await get_tool_error(client, "read_report", **run_args)).startswith("run_not_finished")
        assert (await call_tool(client, "cancel_run", **run_args))["status"] == "cancelled"
        await call_tool(client, "resume_run", **run_args)
        assert (await call_tool(client, "get_run", **run_args))["status"] == "awaiting_input"
        await call_tool(client, "answer_run", **run_args, plan=[{"question": "Who cleans the turbines?"}])
        assert (await call_tool(client, "get_run", **run_args))["outcome"] == "complete"

        debate = await call_tool(client, "start_debate", company="Frostwick", collections=["room"], web=False)
        assert (await call_tool(client, "get_run", run_id=debate["run_id"]))["status"] == "completed"
        dossier = await call_tool(client, "read_report", run_id=debate["run_id"])
        assert dossier["verdict"] is None and dossier["no_verdict_reason"]
        assert (await call_tool(client, "open_citation", run_id=debate["run_id"], number=1))["passages"]
        assert (await call_tool(client, "list_runs"))["runs"][0]["subject"] == "Frostwick"


async def test_pages_of_a_long_text_concatenate_to_the_full_text(shared_service, monkeypatch):
    text = "\n\n".join(
        f"## Pier {n}\n\nThe Skarn ferry calls at pier {n} at {n} o'clock." for n in range(900)
    )
    shared_service.add_documents("long", {"Timetable": text})
    result = shared_service.run_research("Where does the Skarn ferry call?", collections=["long"])

    async def read_all_pages(name, field, **arguments):
        responses = [await call_tool(client, name, run_id=result["id"], **arguments)]
        while offset := responses[-1]["next_offset"]:
            responses.append(await call_tool(client, name, run_id=result["id"], offset=offset, **arguments))
        assert len(responses) > 1
        return [response[field] for response in responses]

    async with connect_over_http(shared_service) as client:
        assert "".join(await read_all_pages("read_source", "text", number=1)) == text
        monkeypatch.setattr(tools, "MAX_PAGE_CHARACTERS", 100)
        assert "".join(await read_all_pages("read_report", "report")) == result["report"]
        assert "offset: must be" in await get_tool_error(
            client, "read_report", run_id=result["id"], offset=10**6
        )


async def test_pagination_loads_a_source_once_and_fails_after_run_deletion(shared_service, monkeypatch):
    run_id = shared_service.run_research(QUESTION, collections=["notes"])["id"]
    monkeypatch.setattr(tools, "MAX_PAGE_CHARACTERS", 10)
    monkeypatch.setattr(runs, "get_source_with_text", source_mock := Mock(wraps=runs.get_source_with_text))

    async with connect_over_http(shared_service) as client:
        for number in 1, 2:
            for offset in 0, 10, 20:
                page = await call_tool(client, "read_source", run_id=run_id, number=number, offset=offset)
                assert page["text"] == PAGES[page["title"]][offset : offset + 10]
        assert source_mock.call_count == 2
        shared_service.http.delete(f"/v1/runs/{run_id}").raise_for_status()
        assert (await get_tool_error(client, "read_source", run_id=run_id, number=2)).startswith(
            "run_not_found"
        )


async def test_authentication_and_ownership_match_the_rest_routes(start_service):
    service = start_service(api_keys="one:first,two:second")
    service.http.headers["Authorization"] = "Bearer first"
    service.add_documents("notes", PAGES)
    run_args = {"run_id": service.run_research(QUESTION, collections=["notes"])["id"]}

    assert (
        service.http.post("/mcp", json=LIST_TOOLS_REQUEST, headers={"Authorization": "Bearer no"}).status_code
        == 401
    )
    async with (
        connect_over_http(service, "first") as owner,
        connect_over_http(service, "second") as other_owner,
    ):
        assert (await call_tool(owner, "get_run", **run_args))["status"] == "completed"
        await call_tool(owner, "read_source", **run_args, number=1)
        for name, tool in tools.TOOLS.items():
            if "run_id" in tool.arguments_type.model_fields:
                extra_args = {"number": 1} if "number" in tool.arguments_type.model_fields else {}
                assert (await get_tool_error(other_owner, name, **run_args, **extra_args)).startswith(
                    "run_not_found"
                )
        assert (await call_tool(other_owner, "list_runs"))["runs"] == []
        assert (await call_tool(other_owner, "list_collections"))["collections"] == []
        error = await get_tool_error(other_owner, "start_research", question=QUESTION, collections=["notes"])
        assert error.startswith("collection_not_found")


def test_auth_middleware_and_body_limits_apply(shared_service):
    def get_error_code(**options):
        return shared_service.http.post("/mcp", **{"json": LIST_TOOLS_REQUEST} | options).json()["code"]

    nested_json = json.loads("[" * 40 + "]" * 40)
    assert get_error_code(headers={"Origin": "http://other.example"}) == "foreign_origin"
    assert get_error_code(headers={"Host": "other.example"}) == "foreign_host"
    assert get_error_code(json=LIST_TOOLS_REQUEST | {"params": {"padding": "x" * 2_000_000}}) == "too_large"
    assert get_error_code(json=LIST_TOOLS_REQUEST | {"params": nested_json}) == "too_deep"
    assert shared_service.http.get("/mcp").headers["Allow"] == "POST"


def test_the_service_starts_without_loading_the_sdks(tmp_path):
    script = "import sys, app.cli.server, app.main; app.main.create_app(); "
    script += "sys.exit(bool({'mcp', 'pydantic_ai'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", script], env=build_environment(tmp_path), cwd=tmp_path, check=True)
