"""Timeouts, provider failures and invalid LLM output are never reported as a complete result."""

import gzip
import json
import socket
from itertools import count

import pytest

from app.providers.fetch import page_fetcher
from tests.fakes import llm as scripts
from tests.fakes.llm import TruncatedOutput, build_error_response
from tests.fakes.server import FakeResponse
from tests.support.fake_services import QUESTION, plan_two_sub_questions


def test_research_stops_when_the_llm_only_rewords_its_query(llm_service, fake_services):
    rewordings = (f"tidal plant turbines {word}" for word in ("report", "details", "facts", "news", "data"))
    fake_services.llm.script["analysis"] = lambda call: (
        scripts.generate_analysis(call)
        | {"gaps": [{"description": "More is needed.", "query": next(rewordings)}]}
    )

    result = llm_service.run_research(QUESTION, depth="deep")

    assert len(fake_services.queries) == 2
    assert "Research stopped after 1 round: no new search was left to try." in result["report"]


def test_research_stops_when_searches_return_no_new_evidence(llm_service, fake_services):
    numbers = count()
    fake_services.llm.script["analysis"] = lambda call: (
        scripts.generate_analysis(call)
        | {"gaps": [{"description": "More is needed.", "query": f"unheard{next(numbers)}"}]}
    )

    assert (
        "after 2 rounds: nothing new turned up." in llm_service.run_research(QUESTION, depth="deep")["report"]
    )


def test_unresponsive_llm_times_out_with_audited_retries(start_service, fake_services):
    fake_services.llm.script["plan"] = lambda call: fake_services.shutdown_event.wait() and FakeResponse()
    service = start_service(**fake_services.settings, model_timeout_seconds=0.2)

    run = service.start_research(QUESTION)

    assert service.get_failure(run)["code"] == "model_timeout"
    assert [event["data"]["code"] for event in service.get_audit_events(run, "retry")] == [
        "model_timeout"
    ] * 4


def test_unresponsive_llm_cannot_exceed_the_time_budget(llm_service, fake_services):
    llm_service.run_research(QUESTION)  # Load the LLM client before the timed run.
    for task in fake_services.llm.script:
        fake_services.llm.script[task] = lambda call: fake_services.shutdown_event.wait() and FakeResponse()

    result = llm_service.run_research(
        "How many turbines does the Aldermoor tidal plant turn?", budget={"seconds": 4}
    )

    assert (result["outcome"], result["author"]) == ("partial", "extractive")
    assert "budget of 4 seconds" in result["report"]


def test_slow_endless_and_gzip_bomb_pages_are_listed_as_unread(llm_service, fake_services, monkeypatch):
    monkeypatch.setattr(page_fetcher, "PAGE_TIMEOUT_SECONDS", 1.5)

    def stream_slowly():
        while not fake_services.shutdown_event.wait(0.1):
            yield b"x"

    def stream_endlessly():
        while not fake_services.shutdown_event.is_set():
            yield b"<p>more</p>" * 10_000

    html_headers = {"Content-Type": "text/html"}
    gzip_bomb = gzip.compress(b" " * 50_000_000, 1)
    fake_services.set_page_response(
        "Turbine upkeep", lambda request: FakeResponse(stream_slowly(), headers=html_headers)
    )
    fake_services.set_page_response(
        "Island power", lambda request: FakeResponse(stream_endlessly(), headers=html_headers)
    )
    fake_services.set_page_response(
        "Harbour Trust accounts", FakeResponse(gzip_bomb, headers=html_headers | {"Content-Encoding": "gzip"})
    )

    result = llm_service.run_research(QUESTION)

    failing_urls = {
        fake_services.get_page_url(title)
        for title in ("Turbine upkeep", "Island power", "Harbour Trust accounts")
    }
    assert {page["url"] for page in result["unread"]} == failing_urls
    assert [source["title"] for source in result["sources"]] == ["Aldermoor tidal plant"]
    assert len(fake_services.get_requests("/pages/turbine-upkeep")) == 1


@pytest.mark.parametrize(
    "error_fields", [{"code": "context_length_exceeded"}, {"code": 400, "type": "exceed_context_size_error"}]
)
def test_section_prompt_shrinks_after_a_context_length_error(llm_service, fake_services, error_fields):
    fake_services.llm.script["section"] = lambda call: (
        build_error_response(400, **error_fields)
        if len(call.passages) > 2
        else scripts.generate_section(call)
    )

    result = llm_service.run_research(QUESTION, max_words=250)

    passage_counts = [len(call.passages) for call in fake_services.llm.get_calls("section")]
    assert passage_counts == sorted(set(passage_counts), reverse=True)
    assert len(passage_counts) > 1
    assert result["claims"]
    assert len(fake_services.queries) == len(set(fake_services.queries))


@pytest.mark.parametrize("with_llm", [True, False])
def test_empty_searches_give_no_evidence(start_service, fake_services, with_llm):
    fake_services.search = lambda query: []
    service = start_service(**fake_services.settings if with_llm else fake_services.web_settings)

    result = service.run_research(QUESTION)

    assert (result["outcome"], result["claims"], result["sources"]) == ("no_evidence", [], [])
    assert {entry["state"] for entry in result["coverage"]} == {"nothing_found"}
    assert fake_services.llm.get_calls("section") == []


def test_an_expired_search_key_fails_the_run_and_is_not_cached(llm_service, fake_services):
    fake_services.search = lambda query: FakeResponse({"detail": {"error": "Expired."}}, 401)
    run = llm_service.start_research(QUESTION)

    failure = llm_service.get_failure(run)
    assert (failure["code"], failure["retryable"]) == ("source_unauthorized", False)
    assert "Tavily" in failure["message"]
    assert len(fake_services.queries) == 2

    fake_services.search = fake_services.search_pages
    assert llm_service.run_research(QUESTION)["outcome"] == "complete"


def test_pages_that_mostly_fail_are_not_an_empty_search(start_service, fake_services):
    fake_services.search = lambda query: [fake_services.build_hit(title) for title in fake_services.pages]
    for title in fake_services.pages.keys() - {"Bread recipes"}:
        fake_services.set_page_response(title, FakeResponse("Gone", 410))
    service = start_service(**fake_services.web_settings)

    assert service.get_failure(service.start_research(QUESTION))["code"] == "page_error"


def test_with_no_network_the_run_fails_and_suggests_local_documents(start_service, fake_services):
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        service = start_service(
            search_providers="wikipedia",
            wikipedia_base_url=f"http://127.0.0.1:{reserved_socket.getsockname()[1]}",
        )
        run = service.start_research(QUESTION)
        failure = service.get_failure(run)

    assert failure["code"] == "source_unreachable"
    assert "local documents" in failure["message"]
    assert len(service.get_audit_events(run, "retry")) <= len(service.get_audit_events(run, "error"))


def test_failed_sub_question_is_reported_and_does_not_affect_the_others(llm_service, fake_services):
    third_sub_question = {"question": "Who objected to the plant?", "query": "objections lawsuit"}
    fake_services.llm.script["plan"] = lambda call: {
        "brief": "",
        "angles": [*plan_two_sub_questions(call)["angles"], third_sub_question],
    }
    fake_services.llm.script["analysis"] = lambda call: (
        scripts.generate_analysis(call)
        | {
            "findings": [
                {"angle": 2 if "island" in passage.text else 1, **passage.sentence}
                for passage in call.passages
            ]
        }
    )
    fake_services.search = lambda query: (
        FakeResponse({}, 500, {"Retry-After": "0"})
        if "lawsuit" in query
        else fake_services.search_pages(query)
    )

    result = llm_service.run_research(QUESTION)

    assert result["outcome"] == "partial"
    assert [entry["state"] for entry in result["coverage"]] == ["found", "found", "source_failed"]
    assert "objections lawsuit" in result["gaps"][0]["description"]
    assert "objections lawsuit" in result["report"]
    assert fake_services.queries.count("objections lawsuit") == 5


@pytest.mark.parametrize(
    ("response", "code", "attempt_count"),
    [
        (build_error_response(500), "model_error", 5),
        (build_error_response(429, code="rate_limit_exceeded"), "model_rate_limited", 5),
        (build_error_response(429, type="insufficient_quota"), "model_quota", 1),
        (build_error_response(429, code="billing_not_active"), "model_quota", 1),
        (build_error_response(401), "model_unauthorized", 1),
    ],
)
def test_persistent_llm_error_fails_the_run_which_can_be_resumed(
    llm_service, fake_services, response, code, attempt_count
):
    fake_services.llm.script["outline"] = lambda call: response
    run = llm_service.start_research(QUESTION)

    assert llm_service.get_failure(run)["code"] == code
    assert len(fake_services.llm.get_calls("outline")) == attempt_count
    assert llm_service.http.get(f"{run}/report").json()["code"] == "run_failed"

    fake_services.llm.script["outline"] = scripts.generate_outline
    initial_counts = len(fake_services.llm.calls), len(fake_services.queries)
    assert llm_service.http.post(f"{run}/resume").status_code == 202
    assert llm_service.get_result(run)["outcome"] == "complete"
    assert {call.task for call in fake_services.llm.calls[initial_counts[0] :]} == {
        "outline",
        "section",
        "support",
    }
    assert len(fake_services.queries) == initial_counts[1]


def test_truncated_completion_is_retried_with_higher_max_tokens(llm_service, fake_services):
    def truncate_first_completion(call):
        completion = scripts.generate_section(call)
        return completion if "cut off" in call.user else TruncatedOutput(json.dumps(completion)[:70])

    fake_services.llm.script["section"] = truncate_first_completion
    result = llm_service.run_research(QUESTION, max_words=250)

    first_max_tokens, second_max_tokens = (
        call.request.json["max_tokens"] for call in fake_services.llm.get_calls("section")
    )
    assert second_max_tokens > first_max_tokens
    assert all(claim["text"].endswith(".") for claim in result["claims"])


@pytest.mark.parametrize(
    "template",
    ["```json\n%s\n```", '<think>Perhaps {"brief": 1}?</think>%s', "Let me see {this}.\n%s\nDone."],
)
def test_json_inside_fences_or_after_reasoning_needs_no_repair(llm_service, fake_services, template):
    fake_services.llm.script["plan"] = lambda call: template % json.dumps(plan_two_sub_questions(call))

    assert llm_service.run_research(QUESTION)["outcome"] == "complete"
    assert len(fake_services.llm.get_calls("plan")) == 1


@pytest.mark.parametrize(
    "completion",
    ["{}", "", "I cannot.", '{"brief": "x", "angles": [{"question": "y"', '{"brief": "x", "angles": []}'],
)
def test_invalid_output_gets_two_repairs_and_then_an_error_code(llm_service, fake_services, completion):
    fake_services.llm.script["plan"] = lambda call: completion
    run = llm_service.start_research(QUESTION)

    assert llm_service.get_failure(run)["code"] == "model_bad_output"
    assert [event["data"]["parse_success"] for event in llm_service.get_audit_events(run, "model_call")] == [
        False
    ] * 3

    fake_services.llm.script["plan"] = plan_two_sub_questions
    llm_service.http.post(f"{run}/resume")
    assert llm_service.get_result(run)["usage"]["model_calls"] == len(fake_services.llm.calls)
