"""Several processes that share one PostgreSQL database, each with its own data directory."""

import random
import signal
import time
from collections import Counter

import pytest

from app.engine.scheduling import dispatcher, maintenance
from app.providers.search.wikipedia import WikipediaProvider
from tests.fakes.search import build_wikipedia_routes
from tests.support import postgres
from tests.support.fake_services import PAGES, QUESTION, FakeServices
from tests.support.service import serialize_stable_fields, wait_until


@pytest.fixture
def cluster_settings(postgres_server):
    return {"database_url": postgres_server.create_database(), "worker_timeout_seconds": 4}


def test_any_process_serves_any_run(start_service, fake_services, cluster_settings):
    api_node = start_service("front", **fake_services.settings, **cluster_settings, max_running=0)
    api_node.add_documents("notes", PAGES)
    run = api_node.start_research(QUESTION, collections=["notes"])
    assert api_node.get_json(run, params={"wait": 0.6})["status"] == "queued"
    assert api_node.get_metric("citewell_runs_queued") == 1

    release = fake_services.llm.block_task("outline")
    worker_node = start_service("back", **fake_services.settings, **cluster_settings)
    wait_until(lambda: fake_services.llm.get_calls("outline"))
    assert api_node.http.post(f"{run}/cancel").json()["status"] == "cancelled"
    wait_until(lambda: worker_node.get_json(run)["status"] == "cancelled")
    release.set()
    assert fake_services.llm.get_calls("section") == []

    api_node.http.post(f"{run}/resume").raise_for_status()
    assert '"status":"completed"' in api_node.http.get(f"{run}/events").text.strip().splitlines()[-2]
    assert api_node.get_result(run) == worker_node.get_result(run)
    assert len(fake_services.llm.get_calls("plan")) == 1
    assert not api_node.contains_text(postgres.PASSWORD)

    api_node.http.delete(run)
    wait_until(lambda: worker_node.http.get(run).status_code == 404)


def test_changes_to_a_collection_reach_every_process(start_service, cluster_settings, monkeypatch):
    monkeypatch.setattr(maintenance, "INTERVAL_SECONDS", 0.1)
    api_node, worker_node = (
        start_service("front", **cluster_settings, max_running=0),
        start_service("back", **cluster_settings),
    )
    for minutes in 40, 25:
        api_node.add_documents(
            "notes",
            {"Ferry": f"The Aldermoor ferry takes {minutes} minutes.", "Bread": "Pumpernickel is dark."},
        )
        claims = api_node.run_research("How long does the Aldermoor ferry take?", collections=["notes"])[
            "claims"
        ]
        assert [claim["text"] for claim in claims] == [f"The Aldermoor ferry takes {minutes} minutes."]
    assert worker_node.contains_text("pumpernickel")

    api_node.http.delete("/v1/collections/notes/documents/Bread")

    wait_until(lambda: not worker_node.contains_text("pumpernickel"))


def test_identical_searches_are_deduplicated_across_processes(start_service, fake_services, cluster_settings):
    fake_services.search = lambda query: time.sleep(0.6) or fake_services.search_pages(query)
    services = [
        start_service(name, **fake_services.web_settings, **cluster_settings, max_running=1)
        for name in ("one", "two")
    ]

    for run in [service.start_research("What turns the turbines?") for service in services]:
        services[0].get_result(run)

    assert len(fake_services.queries) == len(set(fake_services.queries))


def test_provider_rate_limit_is_shared_across_processes(
    start_service, fake_services, cluster_settings, monkeypatch
):
    monkeypatch.setattr(WikipediaProvider, "rate_limit", (1, 0.3))
    ((path, handler),) = build_wikipedia_routes(PAGES).items()
    arrival_times = []
    fake_services.routes[path] = lambda request: arrival_times.append(time.monotonic()) or handler(request)
    settings = {"search_providers": "wikipedia", "wikipedia_base_url": fake_services.url, "max_running": 1}
    services = [start_service(name, **settings, **cluster_settings) for name in ("one", "two")]

    for run in [
        service.start_research(question)
        for service, question in zip(services, ["Divers?", "Rye bread?"], strict=True)
    ]:
        services[0].get_result(run)

    assert len(arrival_times) == 4
    # Per-process limits would need only one interval of 0.3 seconds.
    assert arrival_times[-1] - arrival_times[0] > 0.75


def test_run_is_rejected_when_the_queue_is_full(start_service, cluster_settings, monkeypatch):
    monkeypatch.setattr(dispatcher, "MAX_QUEUED_RUNS", 2)
    service = start_service(**cluster_settings, max_running=0)
    service.add_documents("notes", PAGES)
    runs = [service.start_research(QUESTION, collections=["notes"]) for _ in range(2)]

    response = service.http.post("/v1/research", json={"question": QUESTION, "collections": ["notes"]})

    assert (response.status_code, response.json()["code"], response.headers["Retry-After"]) == (
        429,
        "too_many_runs",
        "30",
    )
    service.http.post(f"{runs[0]}/cancel")
    service.start_research(QUESTION, collections=["notes"])


@pytest.mark.parametrize(
    ("run_count", "fault_count"), [(18, 1), pytest.param(200, 4, marks=pytest.mark.optional)]
)
def test_runs_survive_killed_and_suspended_workers_and_a_database_crash(
    start_process, postgres_server, cluster_settings, run_count, fault_count
):
    rng, max_running = random.Random(run_count), 3
    with FakeServices(inline=True) as fake_services:
        fake_services.llm.delay = 0.15
        # Each run has a unique case marker, so a repeated prompt means a repeated call.
        default_plan = fake_services.llm.script["plan"]
        fake_services.llm.script["plan"] = lambda call: (
            default_plan(call) | {"brief": call.get_json_value("Question")}
        )
        settings = fake_services.settings | cluster_settings | {"max_running": max_running}
        api_node = start_process("front", **settings | {"max_running": 0})
        workers = [start_process(f"worker-{number}", worker=True, **settings) for number in range(3)]
        expected_result = serialize_stable_fields(
            api_node.run_research(f"{QUESTION} (case0x)", depth="quick")
        )
        calls_per_run = len(fake_services.llm.calls)
        runs = [
            api_node.start_research(f"{QUESTION} (case{number}x)", depth="quick")
            for number in range(1, run_count + 1)
        ]

        def wait_for_progress(fraction):
            wait_until(lambda: len(fake_services.llm.calls) > fraction * run_count * calls_per_run, 120)

        for fault_index in range(fault_count):
            wait_for_progress((fault_index + 0.2) / fault_count * 0.8)
            killed_index, suspended_index = rng.sample(range(3), 2)
            workers[killed_index].kill()
            workers[suspended_index].process.send_signal(signal.SIGSTOP)
            workers[killed_index] = start_process(f"worker-{killed_index}", worker=True, **settings)
            time.sleep(cluster_settings["worker_timeout_seconds"] + 1)
            workers[suspended_index].process.send_signal(signal.SIGCONT)
            if fault_index == fault_count // 2:
                postgres_server.crash_and_restart()

        for number, run in enumerate(runs, 1):
            assert (
                serialize_stable_fields(api_node.get_result(run)).replace(f"(case{number}x)", "(case0x)")
                == expected_result
            )
            assert [event["event_type"] for event in api_node.get_audit_events(run)].count(
                "run_completed"
            ) == 1
        # The support check is the only prompt without the case marker.
        prompt_counts = Counter(
            (call.system, call.user) for call in fake_services.llm.calls if call.task != "support"
        )
        repeated_call_count = len(fake_services.llm.calls) - (run_count + 1) * calls_per_run
        recovered_runs = [run for run in runs if len(api_node.get_audit_events(run, "run_started")) > 1]
        assert recovered_runs
        assert len(fake_services.queries) == 2
        for number, run in enumerate(runs, 1):
            repeated_prompts = {
                prompt
                for (_, prompt), count in prompt_counts.items()
                if count > 1 and f"(case{number}x)" in prompt
            }
            takeover_count = len(api_node.get_audit_events(run, "run_started")) - 1
            assert (
                len({call.task for call in fake_services.llm.calls if call.user in repeated_prompts})
                <= takeover_count
            )
        for service in [*workers, api_node]:
            service.stop()
            assert postgres.PASSWORD not in "".join(service.log)
        print(
            f"{run_count} runs, {len(recovered_runs)} taken over; "
            f"{repeated_call_count} of {run_count * calls_per_run} model calls repeated"
        )
