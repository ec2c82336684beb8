"""Provider-specific behavior of LLM servers: reasoning, refusals, truncation and billing."""

import pytest

from app.config import Settings
from app.engine.calls import budget
from app.providers.llm.client import create_llm_clients
from tests.fakes.llm import TASKS_BY_FIRST_FIELD, build_error_response, is_strict_schema
from tests.fakes.server import FakeResponse
from tests.support.fake_services import PAGES, QUESTION

OPENAI_PATH, ANTHROPIC_PATH = "/v1/chat/completions", "/v1/messages"
GEMINI_PATH = "/v1beta/models/gemini-3.5-flash:generateContent"
LLM_BY_PATH = {
    OPENAI_PATH: "openai:gpt-6-luna",
    ANTHROPIC_PATH: "anthropic:claude-sonnet-5-5",
    GEMINI_PATH: "google:gemini-3.5-flash",
}


@pytest.fixture
def start_llm_service(start_service, fake_services):
    def start_with_llm(llm_name, **settings):
        base_url = fake_services.url + ("/v1" if llm_name.startswith(("openai", "ollama")) else "")
        return start_service(
            **fake_services.web_settings, model=llm_name, model_base_url=base_url, **settings
        )

    return start_with_llm


def intercept_route(fake_services, path, transform):
    """Pass each response of the route `path` through `transform`.

    `transform` receives the request body and the original response, and returns a replacement, or None to
    keep it.
    """
    original_handler = fake_services.routes[path]

    def handle_request(request):
        response = original_handler(request)
        return transform(request.json, response) or response

    fake_services.routes[path] = handle_request


def simulate_reasoning(token_count, field="reasoning"):
    """Return a transform that adds `token_count` reasoning tokens and truncates at `max_tokens`."""

    def add_reasoning(body, response):
        (choice,) = response["choices"]
        if body.get("reasoning_effort") != "none":
            choice["message"][field] = "Let me see."
            response["usage"]["completion_tokens"] += token_count
            if response["usage"]["completion_tokens"] > body["max_tokens"]:
                choice["message"]["content"], choice["finish_reason"] = None, "length"
                response["usage"]["completion_tokens"] = body["max_tokens"]

    return add_reasoning


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_unknown_reasoning_llm_gets_a_reasoning_budget_from_its_second_call(
    llm_service, fake_services, field
):
    intercept_route(fake_services, OPENAI_PATH, simulate_reasoning(4000, field))

    run = llm_service.start_research(QUESTION)

    assert llm_service.get_result(run)["outcome"] == "complete"
    first_value, *later_values = (
        event["data"]["parse_success"] for event in llm_service.get_audit_events(run, "model_call")
    )
    assert (first_value, all(later_values)) == (False, True)


def test_reasoning_that_fills_the_context_window_is_reported(start_llm_service, fake_services):
    intercept_route(fake_services, OPENAI_PATH, simulate_reasoning(4000))
    service = start_llm_service("openai:scripted")

    assert (
        "Reasoning used all of max_tokens" in service.get_failure(service.start_research(QUESTION))["message"]
    )


def test_reasoning_is_disabled_for_ollama(start_llm_service, fake_services):
    intercept_route(fake_services, OPENAI_PATH, simulate_reasoning(4000))

    assert start_llm_service("ollama:qwen3:8b").run_research(QUESTION)["outcome"] == "complete"


@pytest.mark.parametrize(
    ("path", "get_effort"),
    [
        (OPENAI_PATH, lambda body: body["reasoning_effort"]),
        (ANTHROPIC_PATH, lambda body: body["output_config"]["effort"]),
        (GEMINI_PATH, lambda body: body["generationConfig"]["thinkingConfig"]["thinking_level"].lower()),
    ],
)
def test_known_reasoning_llm_gets_low_effort_and_its_refusal_is_not_retried(
    start_llm_service, fake_services, path, get_effort
):
    def refuse_completion(body, response):
        if path == OPENAI_PATH:
            response["choices"][0]["message"] |= {"content": None, "refusal": "No."}
        elif path == ANTHROPIC_PATH:
            response |= {"content": [], "stop_reason": "refusal"}
        else:
            response["candidates"] = [{"finishReason": "SAFETY"}]

    intercept_route(fake_services, path, refuse_completion)
    service = start_llm_service(LLM_BY_PATH[path])

    failure = service.get_failure(service.start_research(QUESTION, depth="quick"))

    assert (failure["code"], failure["retryable"]) == ("model_refused", False)
    (call,) = fake_services.llm.calls
    assert get_effort(call.request.json) == "low"


def test_completion_stopped_for_recitation_is_retried(start_llm_service, fake_services):
    def stop_first_completion(body, response):
        if len(fake_services.llm.calls) == 1:
            response["candidates"] = [{"finishReason": "RECITATION"}]

    intercept_route(fake_services, GEMINI_PATH, stop_first_completion)

    assert start_llm_service(LLM_BY_PATH[GEMINI_PATH]).run_research(QUESTION)["outcome"] == "complete"


def test_invalid_google_key_maps_to_unauthorized(start_llm_service, fake_services):
    reason = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
    fake_services.routes[GEMINI_PATH] = build_error_response(400, code=400, details=[reason])
    fake_services.routes[GEMINI_PATH].body["error"]["status"] = "INVALID_ARGUMENT"
    service = start_llm_service(LLM_BY_PATH[GEMINI_PATH])

    assert service.get_failure(service.start_research(QUESTION))["code"] == "model_unauthorized"


def test_schema_that_is_too_complex_is_omitted(start_llm_service, fake_services):
    error_response = build_error_response(
        400, "Schema is too complex for compilation.", type="invalid_request_error"
    )
    intercept_route(
        fake_services,
        ANTHROPIC_PATH,
        lambda body, response: "format" in body["output_config"] and error_response,
    )

    assert start_llm_service(LLM_BY_PATH[ANTHROPIC_PATH]).run_research(QUESTION)["outcome"] == "complete"


def test_each_task_is_sent_its_own_schema_in_every_run(start_llm_service, fake_services):
    service = start_llm_service(LLM_BY_PATH[OPENAI_PATH])
    for _ in range(2):
        service.run_research(QUESTION)

    for call in fake_services.llm.calls:
        schema = call.request.json["response_format"]["json_schema"]["schema"]
        assert TASKS_BY_FIRST_FIELD[next(iter(schema["properties"]))] == call.task
        assert is_strict_schema(schema)


def test_server_that_rejects_max_tokens_gets_max_completion_tokens(llm_service, fake_services):
    error_response = build_error_response(
        400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    )
    intercept_route(
        fake_services, OPENAI_PATH, lambda body, response: "max_tokens" in body and error_response
    )

    assert llm_service.run_research(QUESTION)["outcome"] == "complete"
    first_value, *later_values = (
        "max_completion_tokens" in call.request.json for call in fake_services.llm.calls
    )
    assert (first_value, all(later_values)) == (False, True)


def test_completion_of_a_silently_truncated_prompt_is_discarded(start_llm_service, fake_services):
    for number, (title, text) in enumerate(PAGES.items()):
        paragraphs = (
            f"Note {number}.{n}: the tidal plant turbines of the island turn on tide {n}." for n in range(90)
        )
        fake_services.publish_page(title, "\n\n".join([text, *paragraphs]))

    def truncate_prompt(body, response):
        if response["usage"]["prompt_tokens"] > 2048:
            response["usage"]["prompt_tokens"] = 1024
            response["choices"][0]["message"]["content"] = "The instructions were cut off."

    intercept_route(fake_services, OPENAI_PATH, truncate_prompt)

    result = start_llm_service("ollama:llama3.2", model_context_tokens=32_000).run_research(QUESTION)

    assert result["author"] == "ollama:llama3.2"
    first_call, second_call, *_ = fake_services.llm.get_calls("analysis")
    assert len(second_call.passages) == len(first_call.passages) // 2


@pytest.mark.parametrize(
    ("kind", "is_more_expensive"), [("cached_tokens", False), ("cache_write_tokens", True)]
)
def test_cached_input_has_its_own_price(start_llm_service, fake_services, kind, is_more_expensive):
    def report_cached_tokens(body, response):
        response["usage"]["prompt_tokens_details"] = {kind: response["usage"]["prompt_tokens"]}

    intercept_route(fake_services, OPENAI_PATH, report_cached_tokens)

    usage = start_llm_service(LLM_BY_PATH[OPENAI_PATH]).run_research(QUESTION)["usage"]

    settings = Settings(_env_file=None, model=LLM_BY_PATH[OPENAI_PATH], model_base_url=fake_services.url)
    base_cost = create_llm_clients(settings).main.compute_cost(usage["input_tokens"], usage["output_tokens"])
    assert usage["cost_usd"] > base_cost * 1.05 if is_more_expensive else usage["cost_usd"] < base_cost * 0.95


def test_gemini_reasoning_tokens_count_as_output(start_llm_service, fake_services):
    intercept_route(
        fake_services,
        GEMINI_PATH,
        lambda body, response: response["usageMetadata"].update(thoughtsTokenCount=1000),
    )

    assert start_llm_service(LLM_BY_PATH[GEMINI_PATH]).run_research(QUESTION)["usage"][
        "output_tokens"
    ] > 1000 * len(fake_services.llm.calls)


def test_malformed_response_counts_against_the_budget(llm_service, fake_services, monkeypatch):
    monkeypatch.setattr(budget, "MAX_LLM_CALLS", 4)  # Planning may use one of these calls.
    fake_services.llm.script["plan"] = lambda call: FakeResponse({"choices": []})

    assert "planned without the model" in llm_service.run_research(QUESTION)["report"]
    assert len(fake_services.llm.get_calls("plan")) == 1


@pytest.mark.parametrize("name", ["openai:not-yet-listed", "google:gemini-3.1-pro-preview"])
def test_hosted_llm_without_a_listed_context_window_gets_a_large_default(name):
    clients = create_llm_clients(Settings(_env_file=None, model=name, model_api_key="unused"))
    assert clients.main.context_tokens >= 128_000
