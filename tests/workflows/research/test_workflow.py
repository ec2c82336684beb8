"""The research workflow, end to end, against a fake LLM, search provider and website."""

import pytest

from tests.fakes import llm as scripts
from tests.fakes.llm import build_section
from tests.fakes.search import TAVILY_KEY, build_wikipedia_routes
from tests.support.fake_services import FOLLOW_UP_QUERY, PAGES, QUESTION


def test_second_round_searches_for_the_gaps_of_the_first(llm_service, fake_services):
    run = llm_service.start_research(QUESTION)
    result = llm_service.get_result(run)

    assert sorted(fake_services.queries[:2]) == ["island demand supply", "tidal plant turbines"]
    assert fake_services.queries[2:] == [FOLLOW_UP_QUERY]
    phases = [
        (event["phase"], event["iteration"]) for event in llm_service.get_audit_events(run, "phase_started")
    ]
    assert phases == [
        ("plan", 0),
        ("gather", 1),
        ("analyse", 1),
        ("refine", 2),
        ("analyse", 2),
        ("write", 2),
        ("verify", 2),
    ]
    assert "granted $1.2M" in result["report"].replace("\\", "")
    assert (result["outcome"], result["author"], result["gaps"]) == ("complete", "openai:scripted", [])
    assert {tuple(claim["checks"]) for claim in result["claims"]} == {("citations", "facts", "model_support")}
    assert result["usage"]["model_calls"] == len(fake_services.llm.calls)
    assert result["usage"]["searches"] == 3
    assert "Searched: tavily." in result["report"]
    assert "no general web search" not in result["report"]


def test_each_page_is_fetched_once(llm_service, fake_services):
    llm_service.run_research(QUESTION)

    paths = [request.path for request in fake_services.requests if request.path.startswith("/pages/")]
    assert len(paths) == len(set(paths)) == 4


def test_the_answer_comes_first_and_sources_are_numbered_as_cited(llm_service, fake_services):
    fake_services.llm.script["section"] = lambda call: (
        build_section({"text": "The plant has 12 turbines.", "cites": call.find_citation("12 turbines")})
        if call.is_answer
        else scripts.generate_section(call)
    )
    fake_services.llm.script["outline"] = lambda call: (
        scripts.generate_outline(call) | {"answer": [1, 2, 3, 4, 5]}
    )

    result = llm_service.run_research(QUESTION)

    assert result["report"].split("\n\n")[1] == "The plant has 12 turbines. [1]"
    assert [source["number"] for source in result["sources"]] == list(range(1, len(result["sources"]) + 1))
    assert result["sources"][0]["url"] == fake_services.get_page_url("Aldermoor tidal plant")


def test_a_comparison_becomes_a_table_whose_rows_are_checked(llm_service, fake_services):
    def write_section_with_table(call):
        if not any("12 turbines" in passage.text for passage in call.passages):
            return scripts.generate_section(call)
        cites = call.find_citation("12 turbines")
        rows = [
            {"cells": ["Aldermoor", "12"], "cites": cites},
            {"cells": ["Aldermoor", "40"], "cites": cites},
        ]
        return build_section(table={"columns": ["Plant", "Turbines"], "rows": rows})

    fake_services.llm.script["section"] = write_section_with_table
    result = llm_service.run_research(QUESTION)

    assert "| Plant | Turbines |\n| --- | --- |\n| Aldermoor | 12 [" in result["report"]
    assert "Plant: Aldermoor; Turbines: 40" in [claim["text"] for claim in result["rejected_claims"]]


@pytest.mark.parametrize("with_llm", [True, False])
@pytest.mark.parametrize(("max_words", "max_sources"), [(50, 20), (90, 20), (1200, 1), (1200, 2)])
def test_max_words_and_max_sources_are_enforced(
    start_service, fake_services, with_llm, max_words, max_sources
):
    service = start_service(**fake_services.settings if with_llm else fake_services.web_settings)

    result = service.run_research(QUESTION, max_words=max_words, max_sources=max_sources)

    assert len(result["report"].partition("## Sources")[0].split()) <= max_words
    assert 1 <= len(result["sources"]) <= max_sources
    assert {c["source_id"] for claim in result["claims"] for c in claim["citations"]} == {
        source["id"] for source in result["sources"]
    }


def test_longest_report_fits_an_llm_with_a_large_context(start_service, fake_services):
    service = start_service(**fake_services.settings | {"model_context_tokens": 400_000})

    assert service.run_research(QUESTION, max_words=10_000)["outcome"] == "complete"


def test_quick_depth_takes_one_round_and_keeps_the_gap(llm_service, fake_services):
    result = llm_service.run_research(QUESTION, depth="quick")

    assert FOLLOW_UP_QUERY not in fake_services.queries
    assert result["gaps"] == [{"description": "No source says who paid for the plant."}]
    assert "## Gaps\n\n- No source says who paid for the plant." in result["report"]


def test_a_small_context_gets_the_best_passages_and_never_overflows(start_service, fake_services):
    service = start_service(**fake_services.settings | {"model_context_tokens": 4096})
    filler = {
        f"Log {n}": f"Entry {n}: the tidal plant log notes calm weather near buoy {n * 7}. " * 12
        for n in range(60)
    }
    service.add_documents("notes", filler | PAGES)

    result = service.run_research(
        "How many turbines does the Aldermoor tidal plant turn?", collections=["notes"]
    )

    assert "12 turbines" in fake_services.llm.get_calls("analysis")[0].user
    assert result["claims"]
    for call in fake_services.llm.calls:
        assert (len(call.system) + len(call.user)) / 3.5 + call.request.json["max_tokens"] <= 4096


def test_context_too_small_for_any_passage_fails_with_an_error_code(start_service, fake_services):
    service = start_service(**fake_services.settings | {"model_context_tokens": 1000})

    assert service.get_failure(service.start_research(QUESTION))["code"] == "prompt_too_large"


def test_without_llm_web_research_is_extractive(start_service, fake_services):
    service = start_service(**fake_services.web_settings)

    result = service.run_research("How many turbines does the Aldermoor tidal plant turn?")

    assert (result["author"], result["outcome"]) == ("extractive", "complete")
    assert "12 turbines" in result["claims"][0]["text"]
    assert result["claims"][0]["checks"] == ["verbatim"]
    assert result["usage"] == {
        "model_calls": 0,
        "searches": 1,
        "input_tokens": 0,
        "output_tokens": 0,
        "cost_usd": 0,
    }
    assert "Bread" not in result["report"]


def test_explicit_urls_disable_web_search(start_service, fake_services):
    service = start_service(**fake_services.web_settings)

    result = service.run_research(
        "Who cleans the turbines?", urls=[fake_services.get_page_url("Turbine upkeep")]
    )

    assert fake_services.queries == []
    assert result["run_config"]["web"] is False
    assert "Divers clean" in result["claims"][0]["text"]
    assert "Searched: 1 given page. This included no general web search." in result["report"]


def test_wikipedia_alone_is_reported_as_no_general_web_search(start_service, fake_services):
    fake_services.routes |= build_wikipedia_routes(PAGES)
    service = start_service(search_providers="wikipedia", wikipedia_base_url=fake_services.url)

    result = service.run_research("Who cleans the turbines of the Aldermoor tidal plant?")

    assert "Divers clean" in result["claims"][0]["text"]
    assert "Searched: wikipedia. This included no general web search." in result["report"]


@pytest.mark.parametrize(
    ("llm_name", "path", "key_header", "max_tokens_field"),
    [
        ("openai:gpt-4o-mini", "/v1", "Authorization", "max_completion_tokens"),
        ("ollama:llama3.2", "/v1", "Authorization", "max_tokens"),
        ("anthropic:claude-sonnet-5-5", "", "Authorization", "max_tokens"),
        ("google:gemini-3.5-flash", "", "x-goog-api-key", "generationConfig"),
    ],
)
def test_each_provider_works_through_its_real_client(
    start_service, fake_services, monkeypatch, llm_name, path, key_header, max_tokens_field
):
    for provider in "OPENAI", "ANTHROPIC", "GOOGLE", "OLLAMA":
        monkeypatch.setenv(f"{provider}_API_KEY", "the-providers-own-key")
    service = start_service(
        **fake_services.web_settings,
        model=llm_name,
        model_base_url=fake_services.url + path,
        model_api_key="for-this-server",
    )

    result = service.run_research(QUESTION)

    assert (result["author"], result["outcome"]) == (llm_name, "complete")
    assert result["usage"]["input_tokens"] == sum(
        (len(c.system) + len(c.user)) // 4 for c in fake_services.llm.calls
    )
    assert (result["usage"]["cost_usd"] is None) == llm_name.startswith("ollama")
    for call in fake_services.llm.calls:
        assert call.request.headers[key_header].endswith("for-this-server")
        assert max_tokens_field in call.request.json
        assert TAVILY_KEY not in call.user

    fake_services.llm.calls.clear()
    fake_services.llm.script["plan"] = lambda call: scripts.build_error_response(500)
    assert service.get_failure(service.start_research(QUESTION))["code"] == "model_error"
    assert len(fake_services.llm.calls) == 5  # The client adds no retries of its own.


def test_another_server_is_never_sent_the_providers_key(start_service, fake_services, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-providers-own-key")

    start_service(**fake_services.settings).run_research(QUESTION)

    assert not any("the-providers-own-key" in str(call.request.headers) for call in fake_services.llm.calls)


def test_server_without_response_format_support_still_works(llm_service, fake_services):
    original_handler = fake_services.routes["/v1/chat/completions"]
    fake_services.routes["/v1/chat/completions"] = lambda request: (
        scripts.build_error_response(400, "response_format is not supported")
        if "response_format" in request.json
        else original_handler(request)
    )

    assert llm_service.run_research(QUESTION)["outcome"] == "complete"
    assert len(fake_services.get_requests("/v1/chat/completions")) == len(fake_services.llm.calls) + 1
