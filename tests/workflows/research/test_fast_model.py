"""The fast LLM and thinking effort, through each provider's real client."""

import json

import pytest

from app.config import Settings
from app.engine.dependencies import RunConfig, is_config_compatible
from app.errors import InvalidInput
from app.providers.llm.client import create_llm_clients
from tests.fakes.llm import TruncatedOutput, build_error_response
from tests.support.fake_services import QUESTION, FakeServices

EFFORT_GETTERS = {
    "openai:gpt-6-luna": lambda body: body["reasoning_effort"],
    "ollama:gpt-oss:20b": lambda body: body["reasoning_effort"],
    "anthropic:claude-sonnet-5-5": lambda body: body["output_config"]["effort"],
    "google:gemini-3.5-flash": lambda body: body["generationConfig"]["thinkingConfig"][
        "thinking_level"
    ].lower(),
}


@pytest.fixture
def fast_server():
    with FakeServices() as server:
        yield server


def get_base_url(server, llm_name):
    return server.url + ("/v1" if llm_name.startswith(("openai", "ollama")) else "")


def list_tasks(server):
    return {call.task for call in server.llm.calls}


def dump_headers(server):
    return json.dumps([dict(call.request.headers) for call in server.llm.calls])


@pytest.mark.parametrize("fast_model", EFFORT_GETTERS)
def test_checks_go_to_the_fast_llm_with_its_own_key_and_price(
    start_service, fake_services, fast_server, fast_model
):
    service = start_service(
        **fake_services.settings,
        model_api_key="main-secret",
        model_price="100,100",
        fast_model=fast_model,
        fast_model_base_url=get_base_url(fast_server, fast_model),
        fast_model_api_key="fast-secret",
        fast_model_price="1,1",
    )

    run = service.start_research(QUESTION)
    result = service.get_result(run)

    assert "support" in list_tasks(fast_server) - list_tasks(fake_services)
    assert {"plan", "section"} <= list_tasks(fake_services) - list_tasks(fast_server)
    assert "fast-secret" in dump_headers(fast_server) and "main-secret" not in dump_headers(fast_server)
    assert "main-secret" in dump_headers(fake_services) and "fast-secret" not in dump_headers(fake_services)
    assert (result["author"], result["run_config"]["fast_model"]) == ("openai:scripted", fast_model)
    calls = [event["data"] for event in service.get_audit_events(run, "model_call")]
    providers = {call["provider_id"] for call in calls if call["step"] == "support"}
    assert providers == {fast_model.partition(":")[0]}
    expected_cost = sum(
        call["tokens_used"] * (100 if call["model_used"] == "scripted" else 1) for call in calls
    )
    assert result["usage"]["cost_usd"] == pytest.approx(expected_cost / 1e6)


def test_fast_llm_of_the_same_provider_shares_the_server_and_key(start_service, fake_services):
    service = start_service(**fake_services.settings, model_api_key="main-secret", fast_model="openai:small")

    assert service.run_research(QUESTION)["outcome"] == "complete"
    request = fake_services.llm.get_calls("support")[0].request
    assert (request.json["model"], request.headers["Authorization"]) == ("small", "Bearer main-secret")


def test_main_key_is_not_sent_to_another_server(start_service, fake_services, fast_server):
    start_service(
        **fake_services.settings,
        model_api_key="main-secret",
        fast_model="openai:small",
        fast_model_base_url=f"{fast_server.url}/v1",
    ).run_research(QUESTION)

    assert fast_server.llm.calls and "main-secret" not in dump_headers(fast_server)


def test_fast_llm_of_another_provider_needs_that_providers_key(fake_services):
    settings = Settings(
        _env_file=None,
        **fake_services.llm_settings,
        model_api_key="main-secret",
        fast_model="anthropic:small",
    )

    with pytest.raises(InvalidInput, match="ANTHROPIC_API_KEY must be set for CITEWELL_FAST_MODEL"):
        create_llm_clients(settings)


def test_fast_llm_requires_a_main_llm():
    with pytest.raises(InvalidInput, match="CITEWELL_FAST_MODEL requires CITEWELL_MODEL"):
        Settings(_env_file=None, fast_model="openai:small")


def test_output_limits_follow_each_llms_context_window(start_service, fake_services):
    service = start_service(
        **fake_services.settings, fast_model="openai:small", fast_model_context_tokens=3000
    )

    assert service.run_research(QUESTION)["claims"]
    limits = {
        task: max(call.request.json["max_tokens"] for call in fake_services.llm.get_calls(task))
        for task in ("support", "section")
    }
    assert limits["support"] == 1000 < limits["section"]


def test_dollar_budget_needs_the_price_of_the_fast_llm(start_service, fake_services):
    service = start_service(**fake_services.settings, model_price="1,1", fast_model="openai:small")

    response = service.http.post("/v1/research", json={"question": QUESTION, "budget": {"usd": 1}})

    assert response.status_code == 422 and "CITEWELL_FAST_MODEL_PRICE" in response.text
    assert service.run_research(QUESTION)["usage"]["cost_usd"] is None


def test_changed_fast_llm_fails_the_run_until_it_is_resumed(start_service, fake_services):
    service = start_service(**fake_services.settings, fast_model="openai:missing")
    generate_verdicts = fake_services.llm.script["support"]
    fake_services.llm.script["support"] = lambda call: build_error_response(404)
    run = service.start_research(QUESTION)
    assert "CITEWELL_FAST_MODEL_BASE_URL" in service.get_failure(run)["message"]
    service.stop()
    service.execute_sql("UPDATE run_states SET status = 'running'")
    fake_services.llm.script["support"] = generate_verdicts

    service = start_service(**fake_services.settings, fast_model="openai:small")

    assert service.get_failure(run)["code"] == "config_changed"
    service.http.post(f"{run}/resume")
    assert service.get_result(run)["run_config"]["fast_model"] == "openai:small"
    assert len(fake_services.llm.get_calls("plan")) == 1


def test_config_stored_without_fast_fields_is_compatible_only_without_a_fast_llm():
    fields = {"model": "openai:scripted", "context_tokens": 32000, "prompts": "1"}
    stored_config = RunConfig.model_validate(fields)

    assert is_config_compatible(stored_config, RunConfig(**fields, fast_model=None))
    assert not is_config_compatible(stored_config, RunConfig(**fields, fast_model="openai:small"))


@pytest.mark.parametrize("llm_name", EFFORT_GETTERS)
def test_effort_follows_the_role_and_the_depth(start_service, fake_services, llm_name):
    settings = {"model": llm_name, "model_base_url": get_base_url(fake_services, llm_name)}
    service = start_service(**fake_services.web_settings, **settings, model_context_tokens=128_000)
    efforts = {}

    for depth in "quick", "standard", "deep":
        service.run_research(QUESTION, depth=depth)
        efforts[depth] = [
            EFFORT_GETTERS[llm_name](fake_services.llm.get_calls(task)[-1].request.json)
            for task in ("section", "support")
        ]

    assert efforts == {"quick": ["low", "low"], "standard": ["medium", "low"], "deep": ["high", "medium"]}


def test_effort_is_lowered_for_a_small_budget_and_after_truncation(start_service, fake_services):
    service = start_service(**fake_services.settings | {"model": "openai:gpt-6-luna"})
    generate_plan = fake_services.llm.script["plan"]
    truncated_output = TruncatedOutput("")
    truncated_output.output_tokens = 13_000
    outputs = [truncated_output]
    fake_services.llm.script["plan"] = lambda call: outputs.pop() if outputs else generate_plan(call)

    service.run_research(QUESTION)
    service.run_research(QUESTION, budget={"tokens": 80_000})

    efforts = [call.request.json["reasoning_effort"] for call in fake_services.llm.get_calls("plan")]
    assert efforts == ["medium", "low", "low"]
