"""The audit sink, and that throttling, caching and audit verbosity do not change a result."""

import pytest

from tests.fakes import llm as llm_scripts
from tests.fakes.search import TAVILY_KEY
from tests.support.fake_services import PAGES, QUESTION, plan_two_sub_questions
from tests.support.service import serialize_stable_fields

CLEARED_FIELDS = ["system_prompt", "user_prompt", "raw_response", "report", "error", "traceback"]
RETAINED_FIELDS = [
    "provider_id",
    "model_used",
    "tokens_used",
    "duration_ms",
    "sources_added",
    "report_length",
    "parse_success",
]


def extract_key_structure(value):
    """Return the nested keys of `value`, without the leaf values."""
    if isinstance(value, dict):
        return sorted((name, extract_key_structure(item)) for name, item in value.items())
    return [extract_key_structure(item) for item in value] if isinstance(value, list) else []


def get_field_values(events, name):
    return [event["data"][name] for event in events if name in event["data"]]


def collect_resumed_run_audit(service, fake_services):
    """Return the audit events of a run that fails, is resumed and completes."""
    fake_services.llm.script["outline"] = lambda call: llm_scripts.build_error_response(500)
    run_url = service.start_research(QUESTION)
    service.get_failure(run_url)
    fake_services.llm.script["outline"] = llm_scripts.generate_outline
    service.http.post(f"{run_url}/resume")
    service.get_result(run_url)
    return service.get_audit_events(run_url)


def test_minimal_verbosity_keeps_events_and_keys_and_nulls_large_fields(start_service, fake_services):
    full_events = collect_resumed_run_audit(start_service("full", **fake_services.settings), fake_services)
    minimal_events = collect_resumed_run_audit(
        start_service("minimal", **fake_services.settings, audit_verbosity="minimal"), fake_services
    )

    def summarize_events(events):
        return sorted((event["event_type"], event["level"], extract_key_structure(event)) for event in events)

    assert summarize_events(minimal_events) == summarize_events(full_events)
    assert list(full_events[0]) == [
        "timestamp",
        "event_id",
        "event_type",
        "level",
        "run_id",
        "phase",
        "iteration",
        "data",
    ]
    assert [event["event_id"] for event in full_events] == list(range(1, len(full_events) + 1))
    for name in CLEARED_FIELDS:
        assert any(get_field_values(full_events, name))
        assert set(get_field_values(minimal_events, name)) == {None}
    for name in RETAINED_FIELDS:
        assert get_field_values(minimal_events, name)
        assert None not in get_field_values(minimal_events, name)
    for name, field in ("findings", "content"), ("gaps", "description"):
        assert all(item[field] for items in get_field_values(full_events, name) for item in items)
        assert {item[field] for items in get_field_values(minimal_events, name) for item in items} == {None}
    assert all(item["source_ids"] for items in get_field_values(minimal_events, "findings") for item in items)
    assert all(
        line.startswith("app/") for line in get_field_values(full_events, "traceback")[-1].splitlines()[:-1]
    )


def test_every_llm_call_and_search_has_an_audit_event(llm_service, fake_services):
    run_url = llm_service.start_research(QUESTION)
    llm_service.get_result(run_url)

    assert sorted(
        get_field_values(llm_service.get_audit_events(run_url, "model_call"), "user_prompt")
    ) == sorted(call.user for call in fake_services.llm.calls)
    assert sorted(get_field_values(llm_service.get_audit_events(run_url, "search"), "query")) == sorted(
        fake_services.queries
    )


@pytest.mark.parametrize("with_llm", [True, False])
def test_report_written_event_contains_the_report(start_service, fake_services, with_llm):
    service = start_service(**fake_services.llm_settings if with_llm else {})
    service.add_documents("notes", PAGES)
    run_url = service.start_research(QUESTION, collections=["notes"])
    report = service.get_result(run_url)["report"]

    assert [event["data"] for event in service.get_audit_events(run_url, "report_written")] == [
        {"report": report, "report_length": len(report)}
    ]


def test_secrets_are_redacted_from_audit_events_and_errors(start_service, fake_services):
    key = "model-key-0123456789"
    service = start_service(**fake_services.settings, model_api_key=key)
    fake_services.llm.script["plan"] = lambda call: (
        plan_two_sub_questions(call) | {"aside": f"{key} {TAVILY_KEY}"}
    )
    fake_services.llm.script["outline"] = lambda call: llm_scripts.build_error_response(
        400, f"Bad header: {key}"
    )
    run_url = service.start_research(QUESTION)

    assert "Bad header: [secret]" in service.get_failure(run_url)["message"]
    assert not service.contains_text(key)
    assert not service.contains_text(TAVILY_KEY)


def test_results_are_byte_identical_across_throttles_count_caches_and_audit_modes(
    start_service, fake_services
):
    results = []
    for index, settings in enumerate(
        [{}, {"status_persistence_throttle_seconds": 0}, {"audit_verbosity": "minimal"}]
    ):
        service = start_service(f"data-{index}", **fake_services.settings, **settings)
        service.add_documents(
            "notes", {"Minutes": "The council paid for the Aldermoor tidal plant with a loan."}
        )
        for _ in "cold", "warm":
            results.append(
                serialize_stable_fields(service.run_research(QUESTION, collections=["notes"], web=True))
            )

    assert len(set(results)) == 1
    assert "with a loan" in results[0]
