"""The Responses API, tested through the `openai` package with strict validation of responses and events."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from app.api.responses import streaming
from app.engine.scheduling import dispatcher
from app.services import status as status_service
from tests.fakes import llm as scripts
from tests.fakes.webhook_receiver import SECRET
from tests.support.fake_services import PAGES, QUESTION
from tests.support.service import wait_until

MODEL = "o3-deep-research"
WEB_SEARCH_TOOL = {"type": "web_search"}
FILE_SEARCH_TOOL = {"type": "file_search", "vector_store_ids": ["notes"]}


def create_client(service, key="ignored", **options):
    return openai.OpenAI(
        base_url=f"{service.url}/v1",
        api_key=key,
        http_client=openai.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
        **options,
    )


def create_response(client, **options):
    return client.responses.create(
        **{"model": MODEL, "input": QUESTION, "tools": [FILE_SEARCH_TOOL]} | options
    )


def wait_for_response(client, response):
    wait_until(lambda: client.responses.retrieve(response.id).status not in ("queued", "in_progress"))
    return client.responses.retrieve(response.id)


def read_events_until(stream, event_type):
    """Return the events of `stream` up to and including the first of `event_type`."""
    events = []
    for event in stream:
        events.append(event)
        if event.type == event_type:
            return events
    raise AssertionError(f"no {event_type} came")


def get_output_items(response, item_type):
    return [item for item in response.output if item.type == item_type]


def count_runs(service):
    return len(service.get_json("/v1/runs")["items"])


def test_create_poll_stream_resume_and_cancel_against_a_process(start_process, fake_services):
    service = start_process(**fake_services.settings)
    client = create_client(service)
    options = {
        "tools": [WEB_SEARCH_TOOL],
        "background": True,
        "reasoning": {"summary": "auto"},
        "metadata": {"case": "7"},
    }

    initial_response = create_response(client, **options, include=["web_search_call.action.sources"])
    assert (initial_response.status, initial_response.output, initial_response.usage) in [
        (status, [], None) for status in ("queued", "in_progress")
    ]
    final_response = wait_for_response(client, initial_response)
    result = service.get_result(f"/v1/runs/{final_response.id}")
    assert (final_response.status, final_response.model, final_response.metadata) == (
        "completed",
        "openai:scripted",
        {"case": "7"},
    )
    assert final_response.output_text == result["report"]
    assert final_response.usage.input_tokens == sum(
        (len(call.system) + len(call.user)) // 4 for call in fake_services.llm.calls
    )
    assert (
        final_response.usage.total_tokens - final_response.usage.input_tokens
        == result["usage"]["output_tokens"]
        > 0
    )
    searches = [item.action for item in get_output_items(final_response, "web_search_call")]
    assert sorted(action.query for action in searches) == sorted(fake_services.queries)
    assert fake_services.get_page_url("Island power") in [
        source.url for action in searches for source in action.sources
    ]
    urls = {f"[{source['number']}]": source["url"] for source in result["sources"]}
    cited_urls = {
        final_response.output_text[annotation.start_index : annotation.end_index]: annotation.url
        for annotation in final_response.output[-1].content[0].annotations
    }
    assert cited_urls == urls != {}

    # The stream ends when the server stops, and resumes on the next server with the same sequence numbers.
    release = fake_services.llm.block_task("outline")
    outline_call_count = len(fake_services.llm.get_calls("outline"))
    stream = create_response(client, **options, stream=True)
    events_before = read_events_until(stream, "response.web_search_call.completed")
    wait_until(lambda: len(fake_services.llm.get_calls("outline")) > outline_call_count)
    service.process.send_signal(signal.SIGTERM)
    with pytest.raises(openai.APIError, match="The server is stopping"):
        for event in stream:
            events_before.append(event)
    release.set()
    service.process.wait(30)
    client = create_client(start_process(**fake_services.settings))
    response_id, cursor = events_before[0].response.id, events_before[-1].sequence_number
    events_after = list(client.responses.retrieve(response_id, stream=True, starting_after=cursor))
    events = events_before + events_after
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events == list(client.responses.retrieve(response_id, stream=True))
    assert (events[0].type, events[-1].type) == ("response.created", "response.completed")
    assert events[-1].response == client.responses.retrieve(response_id)
    assert [event.item for event in events if event.type == "response.output_item.done"] == events[
        -1
    ].response.output
    assert (
        "".join(event.delta for event in events if event.type == "response.output_text.delta")
        == final_response.output_text
    )
    with client.responses.stream(response_id=response_id, starting_after=cursor) as sdk_stream:
        assert [event.sequence_number for event in sdk_stream] == [
            event.sequence_number for event in events_after
        ]
        assert sdk_stream.get_final_response().output_text == final_response.output_text

    release = fake_services.llm.block_task("plan")
    stream = create_response(client, **options, stream=True)
    response_id = read_events_until(stream, "response.in_progress")[0].response.id
    assert (
        client.responses.cancel(response_id).status
        == client.responses.cancel(response_id).status
        == "cancelled"
    )
    assert list(stream)[-1].response.status == "cancelled"
    assert client.responses.cancel(final_response.id).status == "completed"
    release.set()


def test_annotations_cover_only_citations_and_link_to_stored_documents(shared_service):
    shared_service.add_documents(
        "odd", {"Tides 🌊": "The Skarn sluice 🌕, says note [1], opens its gates at 潮汐 high tide."}
    )
    tools = [{"type": "file_search", "vector_store_ids": ["odd"]}]
    question = "When does the Skarn sluice 🌊 open [1] its `gates[1]`?"

    response = create_response(
        create_client(shared_service), input=question, tools=tools, include=["file_search_call.results"]
    )

    text, annotations = response.output_text, response.output[-1].content[0].annotations
    assert "`gates[1]`" in text and "🌕, says note \\[1\\], opens" in text
    result = shared_service.get_json(f"/v1/runs/{response.id}/result")
    sources = [shared_service.get_json(annotation.url) for annotation in annotations]
    assert [source["id"] for source in sources] == [
        claim["citations"][0]["source_id"] for claim in result["claims"]
    ]
    for annotation, source in zip(annotations, sources, strict=True):
        assert text[annotation.start_index : annotation.end_index] == f"[{source['number']}]"
        assert (text[annotation.start_index - 1], annotation.title) == (" ", source["title"])
    [search] = get_output_items(response, "file_search_call")
    assert [hit.text for hit in search.results] == [
        claim["citations"][0]["quote"] for claim in result["claims"]
    ]
    assert (response.model, response.usage.total_tokens) == ("extractive", 0)


def test_options_reach_the_run(llm_service, fake_services):
    llm_service.add_documents("notes", PAGES)
    client = create_client(llm_service)
    filters = {"allowed_domains": ["127.0.0.1"], "blocked_domains": ["spam.example"]}

    response = create_response(
        client,
        model="scripted",
        input=[
            {"role": "developer", "content": [{"type": "input_text", "text": "Write for engineers."}]},
            {"role": "user", "content": QUESTION},
        ],
        tools=[WEB_SEARCH_TOOL | {"filters": filters}, FILE_SEARCH_TOOL],
        reasoning={"effort": "high"},
        text={"verbosity": "low"},
        max_tool_calls=1,
        temperature=None,
    )

    expected = {
        "question": QUESTION,
        "instructions": "Write for engineers.",
        "collections": ["notes"],
        "web": True,
        "include_domains": ["127.0.0.1"],
        "exclude_domains": ["spam.example"],
        "depth": "deep",
        "max_words": 400,
    }
    assert expected.items() <= llm_service.get_json(f"/v1/runs/{response.id}/request").items()
    assert len(fake_services.queries) == len(get_output_items(response, "web_search_call")) == 1
    assert (response.outcome, response.tools[1].vector_store_ids) == ("partial", ["notes"])
    assert get_output_items(response, "reasoning") == []


def test_follow_up_inherits_the_sources_of_the_previous_response(shared_service):
    client = create_client(shared_service)
    first = create_response(client)

    second = client.responses.create(
        model=MODEL, input="Who cleans the turbines?", previous_response_id=first.id
    )

    assert "Divers clean the turbines" in second.output_text
    assert (
        second.previous_response_id
        == shared_service.get_json(f"/v1/runs/{second.id}/request")["follow_up_of"]
        == first.id
    )
    client.responses.delete(first.id)
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve(first.id)


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"temperature": 0.2}, "temperature"),
        ({"max_output_tokens": 100}, "max_output_tokens"),
        ({"store": False}, "store"),
        ({"tool_choice": "none"}, "tool_choice"),
        ({"prompt_cache_key": "a"}, "prompt_cache_key"),
        ({"model": "gpt-4o"}, "model"),
        ({"instructions": "Be brief."}, "instructions"),
        ({"input": " "}, "input"),
        ({"input": "word " * 1000}, "input"),
        ({"input": [{"role": "assistant", "content": "Hello."}]}, "input.0.role"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input.0.content.0.type"),
        ({"text": {"format": {"type": "json_object"}}}, "text.format.type"),
        ({"include": ["message.output_text.logprobs"]}, "include.0"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"tools": []}, "tools"),
        ({"tools": [FILE_SEARCH_TOOL, FILE_SEARCH_TOOL]}, "tools"),
        ({"tools": [FILE_SEARCH_TOOL, {"type": "code_interpreter"}]}, "tools.1"),
        ({"tools": [FILE_SEARCH_TOOL | {"vector_store_ids": ["vs_1"]}]}, "tools"),
        ({"tools": [FILE_SEARCH_TOOL | {"max_num_results": 3}]}, "tools.0.file_search.max_num_results"),
        (
            {"tools": [WEB_SEARCH_TOOL | {"user_location": {"city": "Skarn"}}]},
            "tools.0.web_search.user_location.city",
        ),
    ],
)
def test_unsupported_option_is_rejected_with_its_parameter_name(shared_service, options, parameter):
    initial_run_count = count_runs(shared_service)

    with pytest.raises(openai.BadRequestError) as exc_info:
        create_response(create_client(shared_service), **options)

    assert (exc_info.value.param, exc_info.value.type) == (parameter, "invalid_request_error")
    assert re.match(rf"{parameter}: \w", exc_info.value.body["message"])
    assert count_runs(shared_service) == initial_run_count


def test_errors_from_every_layer_use_the_openai_schema(start_service, monkeypatch):
    service = start_service(api_keys="one:first,two:second", max_running=0)
    service.http.headers["Authorization"] = "Bearer first"
    service.add_documents("notes", PAGES)
    client = create_client(service, "first", max_retries=0)
    queued_response = create_response(client, background=True)
    monkeypatch.setattr(dispatcher, "MAX_QUEUED_RUNS", 1)

    def get_error(function, *arguments, **options):
        with pytest.raises(openai.APIStatusError) as exc_info:
            function(*arguments, **options)
        assert exc_info.value.body.keys() == {"message", "type", "param", "code"}
        return exc_info.value.status_code, exc_info.value.code

    assert get_error(create_response, create_client(service, "wrong")) == (401, "unauthorized")
    assert get_error(create_response, client, extra_headers={"Origin": "http://other.example"}) == (
        403,
        "foreign_origin",
    )
    assert get_error(
        create_client(service, "second").responses.retrieve, queued_response.id, stream=True
    ) == (
        404,
        "run_not_found",
    )
    assert get_error(client.responses.input_items.list, queued_response.id) == (404, "not_found")
    assert get_error(create_response, client, input="x" * 2_000_001) == (413, "too_large")
    assert get_error(create_response, client, background=True) == (429, "too_many_runs")
    monkeypatch.setattr(status_service, "MAX_WATCHERS", 0)
    assert get_error(create_response, client, stream=True) == (429, "too_many_watchers")
    assert count_runs(service) == 1


def test_sdk_retry_reuses_the_run_of_the_first_attempt(llm_service, fake_services):
    release, attempts = fake_services.llm.block_task("plan"), []
    client = create_client(llm_service, timeout=0.3, max_retries=30)
    client._client.event_hooks["request"] = [attempts.append]

    with ThreadPoolExecutor() as pool:
        future = pool.submit(create_response, client, tools=[WEB_SEARCH_TOOL])
        wait_until(lambda: len(attempts) > 1)
        release.set()
        response = future.result()

    assert response.status == "completed"
    assert count_runs(llm_service) == len(fake_services.llm.get_calls("plan")) == 1
    assert (
        create_response(create_client(llm_service), tools=[WEB_SEARCH_TOOL], background=True).id
        != response.id
    )


def test_only_identical_requests_of_one_owner_are_deduplicated(start_service):
    service = start_service(api_keys="one:first,two:second", max_running=0)
    for key in "first", "second":
        service.http.headers["Authorization"] = f"Bearer {key}"
        service.add_documents("notes", PAGES)
    retry_options = {"background": True, "extra_headers": {"x-stainless-retry-count": "1"}}
    idempotent_options = {"background": True, "extra_headers": {"Idempotency-Key": "a"}}
    first_client, second_client = create_client(service, "first"), create_client(service, "second")

    with ThreadPoolExecutor() as pool:
        ids = set(pool.map(lambda _: create_response(first_client, **retry_options).id, range(4)))

    assert len(ids) == 1
    assert (
        len(
            ids
            | {
                create_response(second_client, **retry_options).id,
                create_response(first_client, **retry_options, metadata={"a": "b"}).id,
            }
        )
        == 3
    )
    assert (
        create_response(first_client, **idempotent_options).id
        == create_response(first_client, **idempotent_options).id
        not in ids
    )
    with pytest.raises(openai.ConflictError) as conflict:
        create_response(first_client, **idempotent_options, input="Who paid?")
    assert conflict.value.request.headers["x-stainless-retry-count"] == "0"


def test_a_failure_is_an_error_that_is_not_retried_and_a_resume_continues_its_stream(
    llm_service, fake_services
):
    fake_services.llm.script["outline"] = lambda call: scripts.build_error_response(401)
    client = create_client(llm_service)

    with pytest.raises(openai.InternalServerError) as failure:
        create_response(client, tools=[WEB_SEARCH_TOOL])

    assert failure.value.request.headers["x-stainless-retry-count"] == "0"
    [response_id] = re.findall(r"run_\w+", failure.value.body["message"])
    last_event = list(client.responses.retrieve(response_id, stream=True))[-1]
    assert (last_event.type, last_event.response.output_text) == ("response.failed", "")
    assert failure.value.code in last_event.response.error.message
    fake_services.llm.script["outline"] = scripts.generate_outline
    llm_service.http.post(f"/v1/runs/{response_id}/resume")
    later_events = list(
        client.responses.retrieve(response_id, stream=True, starting_after=last_event.sequence_number)
    )
    assert (later_events[0].type, later_events[-1].type) == ("response.in_progress", "response.completed")


def test_idle_stream_is_kept_alive_and_fails_when_its_run_is_deleted(start_service, monkeypatch):
    monkeypatch.setattr(streaming, "KEEPALIVE_SECONDS", 0.01)
    service = start_service(max_running=0)
    service.add_documents("notes", PAGES)
    response_id = create_response(create_client(service), background=True).id
    stream = create_client(service).responses.retrieve(response_id, stream=True)

    with service.http.stream("GET", f"/v1/responses/{response_id}?stream=true") as raw_response:
        assert ": ping" in raw_response.iter_lines()
    service.http.delete(f"/v1/runs/{response_id}")

    with pytest.raises(openai.APIError, match="no such run"):
        list(stream)


def test_the_sdk_unwraps_a_responses_webhook(start_service, receiver):
    service = start_service(**receiver.settings)
    service.add_documents("notes", PAGES)
    client = create_client(service, webhook_secret=SECRET)
    create_response(client, background=True)

    [request] = wait_until(lambda: receiver.requests)

    event = client.webhooks.unwrap(request.body, dict(request.headers))
    assert isinstance(event, openai.types.webhooks.ResponseCompletedWebhookEvent)
    assert "12 turbines" in client.responses.retrieve(event.data.id).output_text
