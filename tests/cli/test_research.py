"""The `citewell research` command."""

import json
import signal
import threading

import pytest

from tests.cli.shell import FERRY_QUESTION, FERRY_TEXT, wait_for_exit
from tests.fakes.llm import build_error_response
from tests.support.fake_services import QUESTION
from tests.support.service import wait_until


def block_searches(fake_services):
    """Block all searches until the returned event is set."""
    release = threading.Event()
    fake_services.search = lambda query: fake_services.search_pages(query) if release.wait(60) else []
    return release


def list_runs(service):
    return service.get_json("/v1/runs")["items"]


def test_without_server_only_the_report_is_printed_and_an_api_key_alone_calls_no_llm(shell, fake_services):
    shell.write_files(
        {"my docs/ferry.md": FERRY_TEXT, ".env": "OPENAI_API_KEY=sk-unused\nCITEWELL_MODLE=typo\n"}
    )
    result = shell.run_command(
        "research", FERRY_QUESTION, "--docs", "my docs", model_base_url=f"{fake_services.url}/v1"
    )

    assert result.get_output().startswith(f"# {FERRY_QUESTION}\n")
    assert f"{FERRY_TEXT} [1]" in result.stdout
    assert result.stderr.splitlines() == [
        "note: CITEWELL_MODLE is not a setting, and is ignored.",
        "note: the API key is unused. To use it, set CITEWELL_MODEL=openai:NAME",
    ]
    assert fake_services.requests == []


def test_running_server_executes_the_run_on_the_current_files(shell, start_service):
    service = start_service(api_keys="team:long-secret")
    service.http.headers["Authorization"] = "Bearer long-secret"
    shell.write_files(
        {"docs/old.md": FERRY_TEXT, "docs/spoilt.md": "The Skarn ferry leaves at noon on holidays."}
    )
    command = "research", FERRY_QUESTION, "--docs", "docs", "--json"
    assert "CITEWELL_API_KEYS" in shell.run_command(*command).stderr.splitlines()[-1]

    first = shell.run_command(*command, api_keys="team:long-secret")
    assert service.url in first.stderr
    assert FERRY_TEXT in json.loads(first.get_output())["report"]

    (shell.directory / "docs/old.md").unlink()
    shell.write_files({"docs/spoilt.md": "", "docs/new.md": "The Skarn ferry now leaves at ten."})
    result = json.loads(shell.run_command(*command, api_keys="team:long-secret").get_output())
    assert [source["filename"] for source in result["sources"]] == ["new.md"]
    assert service.get_result(f"/v1/runs/{result['id']}") == result
    assert len(service.get_json("/v1/collections")["items"]) == 1


def test_progress_shows_on_a_terminal_and_stays_out_of_the_report(shell, start_service, fake_services):
    start_service(**fake_services.web_settings)
    release = block_searches(fake_services)
    result = shell.run_on_terminal(
        "research", QUESTION, on_output=lambda terminal_output: "gather" in terminal_output and release.set()
    )
    assert "gather" in result.stderr
    assert "12 turbines" in result.get_output()
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize("has_server", [False, True])
def test_ctrl_c_cancels_the_run(shell, start_service, fake_services, has_server):
    release = block_searches(fake_services)
    service = has_server and start_service(**fake_services.web_settings)
    process = shell.start_command("research", QUESTION, **fake_services.web_settings)
    wait_until(lambda: fake_services.queries)

    process.send_signal(signal.SIGINT)
    result = wait_for_exit(process)

    assert (result.returncode, result.stdout, result.stderr.splitlines()[-1]) == (130, "", "Cancelled.")
    assert [run["status"] for run in list_runs(service or start_service())] == ["cancelled"]
    release.set()


def test_a_command_leaves_an_unfinished_run_for_the_next_server(shell, start_service, fake_services):
    release = block_searches(fake_services)
    with start_service(**fake_services.web_settings) as stopped_service:
        unfinished_run = stopped_service.start_research(QUESTION)
        wait_until(lambda: fake_services.queries)
    event_count = stopped_service.execute_sql(
        "SELECT count(*) FROM events WHERE run_id = ?", unfinished_run.rpartition("/")[2]
    )
    release.set()

    shell.write_files({"ferry.md": FERRY_TEXT})
    assert (
        FERRY_TEXT
        in shell.run_command(
            "research", FERRY_QUESTION, "--docs", "ferry.md", **fake_services.web_settings
        ).get_output()
    )

    assert (
        stopped_service.execute_sql(
            "SELECT count(*) FROM events WHERE run_id = ?", unfinished_run.rpartition("/")[2]
        )
        == event_count
    )
    assert "12 turbines" in start_service(**fake_services.web_settings).get_result(unfinished_run)["report"]


def test_failed_run_exits_with_1_and_prints_its_error_code(shell, start_service, fake_services):
    start_service(**fake_services.settings)
    fake_services.llm.script["plan"] = lambda call: build_error_response(401)
    result = shell.run_command("research", QUESTION)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.endswith("(model_unauthorized)\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["  "], "question: must not be empty"),
        ([FERRY_QUESTION, "--collection", "nowhere"], "no collection named nowhere"),
        ([b"caf\xe9"], "UTF-8"),
        ([FERRY_QUESTION, "--docs", "missing"], "'missing' does not exist"),
    ],
)
def test_invalid_input_exits_with_2_and_reports_its_cause(shell, offline_service, arguments, cause):
    result = shell.run_command("research", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert list_runs(offline_service) == []
