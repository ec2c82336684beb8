"""The `debate`, `runs`, `show`, `export`, `verify`, `import` and `doctor` commands."""

import json
import socket

import pytest

from tests.cli.shell import FERRY_QUESTION, FERRY_TEXT, wait_for_exit
from tests.fakes.llm import build_error_response
from tests.support.fake_debate_services import DECK, FakeDebateServices
from tests.support.service import wait_until
from tests.workflows.debate.test_entity_resolution import COMPANY_URL, OTHER_COMPANY_URL, SAME_NAME_PAGES

SECRET = "long-secret"


@pytest.fixture
def fake_debate_services():
    with FakeDebateServices() as services:
        yield services


def run_concurrently(shell, *commands, **options):
    """Run `commands` concurrently, because each process takes a second to start."""
    return [
        wait_for_exit(process)
        for process in [shell.start_command(*command, **options) for command in commands]
    ]


def test_debate_applies_options_and_lists_candidates_for_an_ambiguous_name(
    shell, start_service, fake_debate_services
):
    start_service(**fake_debate_services.settings)
    fake_debate_services.press = dict(SAME_NAME_PAGES)
    shell.write_files(DECK)
    options = "--sector Fridges --thesis Hardware --risk-tolerance risk_averse --mode judge --no-web --json"

    ambiguous_result, judge_result = run_concurrently(
        shell, ["debate", "Frostwick"], ["debate", "Frostwick", "--docs", "deck.md", *options.split()]
    )

    assert (ambiguous_result.returncode, ambiguous_result.stdout) == (1, "")
    assert (
        f"--website {COMPANY_URL}" in ambiguous_result.stderr
        and f"--website {OTHER_COMPANY_URL}" in ambiguous_result.stderr
    )
    result = json.loads(judge_result.get_output())
    config_values = [
        result["run_config"][name] for name in ("sector", "thesis", "risk_tolerance", "mode", "web")
    ]
    assert config_values == ["Fridges", "Hardware", "risk_averse", "judge", False]
    assert result["verdict"] in ("GO", "NOGO")


def test_runs_on_a_remote_server_are_listed_shown_exported_and_verified(shell, start_service):
    service = start_service("remote", api_keys=f"team:{SECRET}")
    service.http.headers["Authorization"] = f"Bearer {SECRET}"
    service.add_documents("notes", {"Ferry": FERRY_TEXT})
    result = service.run_research(FERRY_QUESTION, collections=["notes"])
    run_id, server_args = result["id"], ("--server", service.url)
    shell.write_files({"kept.html": "mine"})

    list_result, show_result, export_result, overwrite_result, follow_up_result = run_concurrently(
        shell,
        ["runs", *server_args],
        ["show", run_id, *server_args],
        ["export", run_id, "-o", "ferry.json", *server_args],
        ["export", run_id, "-o", "kept.html", *server_args],
        ["research", "Which pier?", "--follow-up-of", run_id, "--json", *server_args],
        env={"CITEWELL_SERVER_KEY": SECRET},
    )

    assert any(
        line.startswith(run_id) and line.endswith(FERRY_QUESTION)
        for line in list_result.get_output().splitlines()
    )
    assert (show_result.get_output(), show_result.stderr, export_result.get_output()) == (
        result["report"],
        "",
        "ferry.json\n",
    )
    assert (
        "--force" in overwrite_result.get_error_line()
        and (shell.directory / "kept.html").read_text() == "mine"
    )
    assert FERRY_TEXT in json.loads(follow_up_result.get_output())["report"]

    bundle = (shell.directory / "ferry.json").read_text()
    shell.write_files({"forged.json": bundle.replace("nine every morning. [1]", "ten every morning. [1]")})
    valid_result, tampered_result = run_concurrently(
        shell, ["verify", "ferry.json"], ["verify", "forged.json", "--json"], model="not even a setting"
    )
    assert valid_result.get_output().startswith("Verified. Claims: 1. Sources: 1.")
    assert (tampered_result.returncode, json.loads(tampered_result.stdout)["verified"]) == (1, False)
    assert "at ten every morning" in tampered_result.stderr
    assert not (shell.directory / "data").exists()

    imported_run_id = shell.run_command(
        "import", "ferry.json", *server_args, env={"CITEWELL_SERVER_KEY": SECRET}
    ).get_output()
    assert service.get_json(f"/v1/runs/{imported_run_id.strip()}/result")["run_config"]["imported"]


def test_exit_codes_distinguish_missing_key_missing_server_and_unfinished_run(
    shell, start_service, fake_services
):
    service = start_service(**fake_services.web_settings, api_keys=f"team:{SECRET}")
    service.http.headers["Authorization"] = f"Bearer {SECRET}"
    run = service.start_research(FERRY_QUESTION, approve_plan=True)
    wait_until(lambda: service.get_json(run)["status"] == "awaiting_input")
    fake_services.routes["/healthz"] = "<h1>Please sign in</h1>"

    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        awaiting_input_result, no_key_result, wrong_server_result, unreachable_result = run_concurrently(
            shell,
            ["show", run.rpartition("/")[2], "--json"],
            ["runs", "--server", service.url],
            ["runs", "--server", fake_services.url],
            ["runs", "--server", f"http://127.0.0.1:{reserved_socket.getsockname()[1]}"],
            api_keys=f"team:{SECRET}",
        )

    assert (awaiting_input_result.returncode, json.loads(awaiting_input_result.stdout)["status"]) == (
        4,
        "awaiting_input",
    )
    assert "CITEWELL_SERVER_KEY" in no_key_result.get_error_line()
    assert "not a Citewell server" in wrong_server_result.get_error_line(3)
    assert "could not be reached" in unreachable_result.get_error_line(3)


def test_doctor_reports_a_missing_ocr_language(shell):
    result = shell.run_command("doctor", ocr_languages="eng,xyz")

    assert result.stdout.splitlines()[-1].split()[:2] == ["FAILED", "ocr"]
    assert ("install" in result.stdout, result.returncode) == (True, 1)


def test_doctor_checks_the_fast_llm(shell, fake_services):
    fake_services.llm.script["ready"] = lambda call: {"ready": True}

    result = shell.run_command(
        "doctor", **fake_services.settings, fast_model="openai:small", fast_model_context_tokens=8000
    )

    assert "ok      fast_model  openai:small responded. Context window: 8,000 tokens." in result.stdout
    assert {call.request.json["model"] for call in fake_services.llm.calls} == {"scripted", "small"}


def test_doctor_calls_each_provider_once_and_reports_failures(shell, fake_debate_services):
    fake_debate_services.llm.script["ready"] = lambda call: {"ready": True}
    fake_debate_services.routes["/search"] = build_error_response(401)

    result = shell.run_command("doctor", **fake_debate_services.settings)

    assert [line.split()[:2] for line in result.stdout.splitlines()] == [
        ["ok", "model"],
        ["FAILED", "tavily"],
        ["ok", "hackernews"],
        ["ok", "embeddings"],
        ["ok", "reranker"],
        ["ok", "ocr"],
    ]
    assert "CITEWELL_TAVILY_API_KEY" in result.stdout
    assert (result.returncode, result.stderr, len(fake_debate_services.requests)) == (
        1,
        "error: Not working: tavily.\n",
        3,
    )
