"""Budgets are enforced across parallel calls and crashes, and leave enough to write a report."""

import pytest

from app.engine.calls import budget
from app.schemas import requests
from tests.fakes import llm as llm_scripts
from tests.fakes.server import FakeResponse
from tests.support.fake_services import QUESTION
from tests.support.service import wait_until


def bill_max_output_tokens(fake_services):
    """Make the fake LLM report `max_tokens` as the output tokens of every completion."""
    chat_handler = fake_services.routes["/v1/chat/completions"]

    def handle_request(request):
        response = chat_handler(request)
        if not isinstance(response, FakeResponse):
            response["usage"]["completion_tokens"] = request.json["max_tokens"]
        return response

    fake_services.routes["/v1/chat/completions"] = handle_request


def sum_tokens(usage):
    return usage["input_tokens"] + usage["output_tokens"]


def test_token_budget_is_enforced_and_a_report_is_still_written(llm_service, fake_services):
    bill_max_output_tokens(fake_services)
    outcomes = set()
    for limit in 300, 4000, 6000, 9000, 12_000, 16_000, 60_000:
        result = llm_service.run_research(QUESTION, budget={"tokens": limit})

        assert sum_tokens(result["usage"]) <= limit
        assert result["claims"]
        assert (result["outcome"] == "partial") == (
            "budget" in result["report"] or "code only" in result["report"]
        )
        outcomes.add((result["outcome"], result["author"]))
    assert outcomes == {
        ("partial", "extractive"),
        ("partial", "openai:scripted"),
        ("complete", "openai:scripted"),
    }


def test_dollar_budget_is_enforced_at_the_configured_price(start_service, fake_services):
    bill_max_output_tokens(fake_services)
    service = start_service(**fake_services.settings, model_price="2,10")

    for limit in 0.01, 0.04, 1:
        usage = service.run_research(QUESTION, budget={"usd": limit})["usage"]

        assert usage["cost_usd"] == pytest.approx(
            (2 * usage["input_tokens"] + 10 * usage["output_tokens"]) / 1e6
        )
        assert usage["cost_usd"] <= limit
    assert usage["cost_usd"] > 0.04


def test_unknown_price_rejects_dollar_budget_and_reports_null_cost(llm_service, fake_services):
    response = llm_service.http.post("/v1/research", json={"question": QUESTION, "budget": {"usd": 1}})

    assert (response.status_code, response.json()["code"]) == (422, "price_unknown")
    assert fake_services.llm.calls == []
    assert (
        llm_service.http.post("/v1/research", json={"question": QUESTION}).json()["usage"]["cost_usd"] is None
    )
    assert llm_service.run_research(QUESTION)["usage"]["cost_usd"] is None


@pytest.mark.parametrize(("limit_name", "limit"), [("DEFAULT_TOKEN_LIMIT", 6000), ("MAX_LLM_CALLS", 4)])
def test_run_without_a_budget_has_default_limits(llm_service, fake_services, monkeypatch, limit_name, limit):
    monkeypatch.setattr(budget if limit_name == "MAX_LLM_CALLS" else requests, limit_name, limit)
    bill_max_output_tokens(fake_services)

    result = llm_service.run_research(QUESTION)

    assert result["outcome"] == "partial"
    assert (
        sum_tokens(result["usage"]) if limit_name == "DEFAULT_TOKEN_LIMIT" else len(fake_services.llm.calls)
    ) <= limit


def test_a_server_that_reports_no_usage_is_still_charged(llm_service, fake_services):
    chat_handler = fake_services.routes["/v1/chat/completions"]
    fake_services.routes["/v1/chat/completions"] = lambda request: chat_handler(request) | {"usage": None}

    assert (
        sum_tokens(llm_service.run_research(QUESTION)["usage"])
        >= sum(len(call.user) for call in fake_services.llm.calls) // 4
    )


def test_call_with_unknown_outcome_counts_as_spent(llm_service, fake_services, monkeypatch):
    monkeypatch.setattr(budget, "MAX_LLM_CALLS", 8)  # The planning stage may use two calls.
    release_event = fake_services.llm.block_task("plan")
    run_url = llm_service.start_research(QUESTION)
    for call_count in 1, 2:
        wait_until(lambda call_count=call_count: len(fake_services.llm.calls) == call_count)
        llm_service.http.post(f"{run_url}/cancel").raise_for_status()
        llm_service.http.post(f"{run_url}/resume").raise_for_status()

    assert "planned without the model" in llm_service.get_result(run_url)["report"]
    assert len(fake_services.llm.get_calls("plan")) == 2
    release_event.set()


def test_one_failed_section_does_not_waste_its_parallel_calls(llm_service, fake_services):
    fake_services.llm.script["section"] = lambda call: (
        llm_scripts.build_error_response(401) if call.is_answer else llm_scripts.generate_section(call)
    )
    run_url = llm_service.start_research(QUESTION)
    llm_service.get_failure(run_url)
    fake_services.llm.script["section"] = llm_scripts.generate_section

    llm_service.http.post(f"{run_url}/resume")
    llm_service.get_result(run_url)

    other_prompts = [call.user for call in fake_services.llm.get_calls("section") if not call.is_answer]
    assert len(other_prompts) == len(set(other_prompts)) > 1
