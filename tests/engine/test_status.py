"""The status write throttle, ETags, long polls and the event stream."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.engine.status import registry
from app.schemas.status import Status
from tests.fakes.llm import build_error_response
from tests.support.fake_services import PAGES, QUESTION
from tests.support.service import wait_until

WRITES_METRIC = "citewell_status_writes_total"
LONG_THROTTLE_SECONDS = 3600


def read_state_row(service, run_url, columns):
    return service.execute_sql(
        f"SELECT {columns} FROM run_states WHERE run_id = ?", run_url.rpartition("/")[2]
    )[0]


def start_blocked_run(service, fake_services, task):
    """Start a run that blocks in the LLM call for `task`. Return its URL and the event that unblocks it."""
    release_event, previous_call_count = (
        fake_services.llm.block_task(task),
        len(fake_services.llm.get_calls(task)),
    )
    run_url = service.start_research(QUESTION)
    wait_until(lambda: len(fake_services.llm.get_calls(task)) > previous_call_count)
    return run_url, release_event


def read_event_stream(service, run_url, **headers):
    """Return the ID and status of each server-sent event of the run."""
    events = []
    with service.http.stream("GET", f"{run_url}/events", headers=headers) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        for message in "".join(response.iter_text()).split("\n\n"):
            fields = dict(line.split(": ", 1) for line in message.splitlines())
            if "data" in fields:
                events.append((fields.get("id"), json.loads(fields["data"])))
    return events


def test_polls_within_throttle_interval_are_reported_but_not_written(start_service, fake_services):
    service = start_service(
        **fake_services.settings, status_persistence_throttle_seconds=LONG_THROTTLE_SECONDS
    )
    run_url, release_event = start_blocked_run(service, fake_services, "plan")
    initial_writes = service.get_metric(WRITES_METRIC)

    polls = [service.get_json(run_url) for _ in range(5)]

    assert [poll["status_check_count"] for poll in polls] == [1, 2, 3, 4, 5]
    assert len({poll["updated_at"] for poll in polls}) == 1
    assert read_state_row(service, run_url, "status_check_count, last_status_check_at") == (0, None)
    assert service.get_metric(WRITES_METRIC) == initial_writes
    release_event.set()


def test_phase_change_within_throttle_interval_is_written_before_it_is_reported(start_service, fake_services):
    service = start_service(
        **fake_services.settings, status_persistence_throttle_seconds=LONG_THROTTLE_SECONDS
    )
    run_url, release_event = start_blocked_run(service, fake_services, "outline")

    assert (service.get_json(run_url)["phase"], service.get_json(run_url)["iteration"]) == ("write", 2)
    assert read_state_row(service, run_url, "status, phase, iteration") == ("running", "write", 2)
    release_event.set()


@pytest.mark.parametrize("terminal_status", ["completed", "failed", "cancelled"])
def test_terminal_state_within_throttle_interval_flushes_pending_writes(
    start_service, fake_services, terminal_status
):
    service = start_service(
        **fake_services.settings, status_persistence_throttle_seconds=LONG_THROTTLE_SECONDS
    )
    if terminal_status == "failed":
        fake_services.llm.script["support"] = lambda call: build_error_response(401)
    run_url, release_event = start_blocked_run(service, fake_services, "support")
    for _ in range(3):
        reported_status = service.get_json(run_url)

    service.http.post(f"{run_url}/cancel") if terminal_status == "cancelled" else release_event.set()

    wait_until(lambda: read_state_row(service, run_url, "status") == (terminal_status,))
    count, progress = read_state_row(service, run_url, "status_check_count, progress")
    assert (count, json.loads(progress)) == (3, reported_status["progress"])
    assert service.execute_sql("SELECT count(*) FROM token_counts") != [(0,)]
    release_event.set()


def test_progress_writes_are_throttled(start_service, fake_services):
    service = start_service(
        **fake_services.settings, status_persistence_throttle_seconds=LONG_THROTTLE_SECONDS
    )
    run_url, release_event = start_blocked_run(service, fake_services, "section")

    assert (
        service.get_json(run_url)["usage"]["model_calls"]
        == json.loads(read_state_row(service, run_url, "usage")[0])["model_calls"] + 1
    )
    release_event.set()


def test_throttle_zero_writes_on_every_update_and_poll(start_service, fake_services, caplog):
    service = start_service(**fake_services.settings, status_persistence_throttle_seconds=0)
    run_url, release_event = start_blocked_run(service, fake_services, "section")
    initial_writes = service.get_metric(WRITES_METRIC + '{cause="poll"}')
    caplog.set_level("DEBUG", "app")

    for count in range(1, 5):
        reported_status = service.get_json(run_url)
        assert read_state_row(service, run_url, "status_check_count") == (count,)

    assert json.loads(read_state_row(service, run_url, "usage")[0]) == reported_status["usage"]
    assert service.get_metric(WRITES_METRIC + '{cause="poll"}') == initial_writes + 4
    assert sum("status write" in message and "cause=poll" in message for message in caplog.messages) == 4
    release_event.set()


def test_polls_of_a_finished_run_are_written_at_the_interval_and_at_shutdown(start_service):
    service = start_service(status_persistence_throttle_seconds=0.3)
    service.add_documents("notes", PAGES)
    run_url = service.start_research(QUESTION, collections=["notes"])
    service.wait_for_run(run_url)
    service.get_json(run_url)
    wait_until(lambda: read_state_row(service, run_url, "status_check_count") == (2,))
    service.stop()

    service = start_service(status_persistence_throttle_seconds=LONG_THROTTLE_SECONDS)
    assert [service.get_json(run_url)["status_check_count"] for _ in range(3)] == [3, 4, 5]
    assert read_state_row(service, run_url, "status_check_count") == (2,)
    service.stop()
    assert read_state_row(service, run_url, "status_check_count") == (5,)


@pytest.mark.parametrize("seed", range(3))
def test_no_poll_is_lost_or_counted_twice_whatever_the_timing(
    start_service, fake_services, monkeypatch, seed
):
    monkeypatch.setattr(registry, "MAX_CACHED_STATUSES", 2)
    monkeypatch.setattr(registry, "STATUS_TTL_SECONDS", 0.01)
    rng = random.Random(seed)
    fake_services.llm.delay = 0.02
    service = start_service(
        **fake_services.settings, status_persistence_throttle_seconds=[0, 0.02, LONG_THROTTLE_SECONDS][seed]
    )
    run_urls = [service.start_research(QUESTION) for _ in range(5)]
    polls = [(rng.choice(run_urls), rng.random() / 50) for _ in range(200)]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda poll: time.sleep(poll[1]) or service.get_json(poll[0]), polls))
    for run_url in run_urls:
        service.wait_for_run(run_url)
    service.stop()

    for run_url in run_urls:
        assert read_state_row(service, run_url, "status, status_check_count") == (
            "completed",
            1 + sum(run_url == polled_url for polled_url, _ in polls),
        )


def test_memory_for_finished_runs_is_bounded(start_service, monkeypatch):
    monkeypatch.setattr(registry, "MAX_CACHED_STATUSES", 2)
    service = start_service(status_persistence_throttle_seconds=LONG_THROTTLE_SECONDS)
    service.add_documents("notes", PAGES)
    run_urls = [service.start_research(QUESTION, collections=["notes"]) for _ in range(4)]
    wait_until(
        lambda: service.execute_sql("SELECT count(*) FROM run_states WHERE status = 'completed'") == [(4,)]
    )

    for run_url in run_urls:
        service.get_json(run_url)

    # The trackers that were evicted from memory were flushed on eviction.
    wait_until(
        lambda: (
            [read_state_row(service, run_url, "status_check_count") for run_url in run_urls]
            == [(1,), (1,), (0,), (0,)]
        )
    )


def test_etag_ignores_polls_and_long_poll_returns_on_change(llm_service, fake_services):
    run_url, release_event = start_blocked_run(llm_service, fake_services, "plan")
    etag = llm_service.http.get(run_url).headers["ETag"]
    not_modified_response = llm_service.http.get(
        run_url, params={"wait": 0.1}, headers={"If-None-Match": etag}
    )
    assert (etag[:2], not_modified_response.status_code, not_modified_response.content) == ("W/", 304, b"")
    assert llm_service.get_json(run_url, params={"wait": 0.1})["status"] == "running"

    outline_release_event = fake_services.llm.block_task("outline")
    with ThreadPoolExecutor() as pool:
        change_future = pool.submit(
            llm_service.get_json, run_url, params={"wait": 60}, headers={"If-None-Match": etag}
        )
        completion_future = pool.submit(llm_service.wait_for_run, run_url)
        release_event.set()
        assert change_future.result()["status"] == "running"
        assert not completion_future.done()
        outline_release_event.set()
        assert completion_future.result()["status"] == "completed"
    assert llm_service.get_json(run_url)["status_check_count"] == 6


def test_the_event_stream_carries_statuses_and_resumes(llm_service, fake_services):
    fake_services.llm.delay = 0.02
    run_url = llm_service.start_research(QUESTION)

    live_events = read_event_stream(llm_service, run_url)

    assert all(status.keys() == Status.model_fields.keys() for _, status in live_events)
    transitions = [
        (event_id, status["status"], status["phase"]) for event_id, status in live_events if event_id
    ]
    assert [phase for *_, phase in transitions] == [
        None,
        "plan",
        "gather",
        "analyse",
        "refine",
        "analyse",
        "write",
        "verify",
        "verify",
    ]
    assert transitions[-1][1] == live_events[-1][1]["status"] == "completed"
    resumed_events = read_event_stream(llm_service, run_url, **{"Last-Event-ID": transitions[5][0]})
    assert [event_id for event_id, _ in resumed_events] == [event_id for event_id, *_ in transitions[6:]]


def test_running_failed_and_unknown_runs_have_distinct_responses(llm_service, fake_services):
    running_url, release_event = start_blocked_run(llm_service, fake_services, "outline")
    fake_services.llm.script["plan"] = lambda call: build_error_response(401)
    failed_url = llm_service.start_research(QUESTION)
    llm_service.wait_for_run(failed_url)
    run_urls = running_url, failed_url, "/v1/runs/run_unknown"

    assert [llm_service.http.get(run_url).json()["status"] for run_url in run_urls] == [
        "running",
        "failed",
        404,
    ]
    assert [llm_service.http.get(f"{run_url}/result").json()["code"] for run_url in run_urls] == [
        "run_not_finished",
        "run_failed",
        "run_not_found",
    ]
    assert llm_service.http.get(f"{run_urls[2]}/events").status_code == 404
    release_event.set()
