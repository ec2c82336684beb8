"""No call is billed twice across crashes, restarts, cancellation, resumption and retried requests."""

import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pytest

from app.engine.scheduling.executor import MAX_STALLED_STARTS
from tests.fakes.llm import LlmCall
from tests.support.fake_services import PAGES, QUESTION
from tests.support.service import serialize_stable_fields, wait_until


def list_external_requests(fake_services):
    return [request for request in fake_services.requests if request.path != "/robots.txt"]


def get_request_key(request):
    return request.path, request.body


def get_batch_name(request):
    """Return the name of the batch of concurrent calls that `request` belongs to.

    The next batch starts only when every call of the previous one is recorded.
    """
    if request.path == "/v1/chat/completions":
        return LlmCall(request.json["messages"][0]["content"], "", request).task
    return request.path.split("/")[1]


@pytest.mark.parametrize("kill_count", [3, pytest.param(100, marks=pytest.mark.optional)])
def test_killed_run_has_the_same_result_and_repeats_only_in_flight_calls(
    start_process, fake_services, kill_count
):
    rng = random.Random(kill_count)
    fake_services.llm.delay = 0.01
    service = start_process(**fake_services.settings)
    service.add_documents("notes", {"Minutes": "The council paid for the Aldermoor tidal plant with a loan."})
    request = {"question": QUESTION, "collections": ["notes"], "web": True}
    service.run_research(**request)
    service.http.delete("/v1/cache")
    fake_services.requests.clear()
    start_time = time.monotonic()
    expected_result = serialize_stable_fields(service.run_research(**request))
    duration, expected_requests = (
        time.monotonic() - start_time,
        set(map(get_request_key, list_external_requests(fake_services))),
    )
    phase_counts, repeat_count = Counter(), 0

    for _ in range(kill_count):
        service.http.delete("/v1/cache")
        fake_services.requests.clear()
        run_url = service.start_research(**request)
        time.sleep(rng.uniform(0, 0.8 * duration))
        service.kill()
        run_id = run_url.rpartition("/")[2]
        phase_counts.update(
            service.execute_sql("SELECT status, phase FROM run_states WHERE run_id = ?", run_id)
        )
        count_query = (
            "SELECT count(*) FROM steps WHERE run_id = ? AND key NOT LIKE 'phase:%' AND key NOT LIKE "
            "'lookup:%'"
        )
        ((recorded_count,),) = service.execute_sql(count_query + " AND key NOT LIKE 'note:%'", run_id)
        time.sleep(0.05)  # Let requests that are still in the socket buffer arrive.
        requests_before_kill = list_external_requests(fake_services)
        service = start_process(**fake_services.settings)

        assert serialize_stable_fields(service.get_result(run_url)) == expected_result
        request_counts = Counter(map(get_request_key, list_external_requests(fake_services)))
        last_batch = [list(calls) for _, calls in groupby(requests_before_kill, get_batch_name)][-1:] or [[]]
        repeated_requests = {call for call, count in request_counts.items() if count > 1}
        assert request_counts.keys() == expected_requests
        assert max(request_counts.values()) <= 2
        assert repeated_requests <= set(map(get_request_key, last_batch[0]))
        assert len(repeated_requests) <= len(requests_before_kill) - recorded_count
        assert len(service.get_audit_events(run_url, "phase_started")) == 7
        repeat_count += len(repeated_requests)
    print(
        f"{kill_count} kills, at {dict(phase_counts)}; {repeat_count} of "
        f"{kill_count * len(expected_requests)} calls were in flight and repeated"
    )


def test_completed_result_is_intact_after_sigkill_during_polls(start_process):
    service = start_process(status_persistence_throttle_seconds=0)
    service.add_documents("notes", PAGES)
    run_url = service.start_research(QUESTION, collections=["notes"])
    result = service.get_result(run_url)

    with ThreadPoolExecutor(4) as pool:
        polls = [pool.submit(service.http.get, run_url) for _ in range(200)]
        polls[20].result()
        service.kill()

    assert start_process().get_result(run_url) == result


def test_crash_looping_run_fails_without_affecting_other_runs(start_process, fake_services):
    release_event = fake_services.llm.block_task("plan")
    service = start_process(**fake_services.settings)
    crashing_run_url, other_run_url = (
        service.start_research("What kills the process?"),
        service.start_research(QUESTION),
    )

    def count_crashing_run_calls():
        return sum("kills the process" in call.user for call in fake_services.llm.calls)

    wait_until(lambda: len(fake_services.llm.calls) == 2)
    service.kill()
    # Simulate further stalled starts by setting the counter, instead of restarting for each.
    service.execute_sql("UPDATE runs SET stalled_starts = ?", MAX_STALLED_STARTS - 1)
    service = start_process(**fake_services.settings)
    wait_until(lambda: count_crashing_run_calls() == 2)
    service.kill()
    release_event.set()
    service = start_process(**fake_services.settings)

    assert service.get_failure(crashing_run_url)["code"] == "run_crashed"
    assert count_crashing_run_calls() == 2
    assert service.get_result(other_run_url)["outcome"] == "complete"


def test_run_whose_llm_changed_makes_no_calls_until_resumed(start_service, fake_services):
    service = start_service(**fake_services.settings)
    release_event = fake_services.llm.block_task("outline")
    run_url = service.start_research(QUESTION)
    wait_until(lambda: fake_services.llm.get_calls("outline"))
    release_event.set()
    service.http.post(f"{run_url}/cancel")
    service.stop()
    service.execute_sql("UPDATE run_states SET status = 'running'")
    request_count = len(fake_services.requests)

    service = start_service(**fake_services.settings | {"model": "openai:another"})
    assert service.get_failure(run_url)["code"] == "config_changed"
    assert len(fake_services.requests) == request_count

    service.http.post(f"{run_url}/resume")
    assert service.get_result(run_url)["author"] == "openai:another"
    assert len(fake_services.queries) == 3


def test_cancellation_during_parallel_calls_starts_no_new_call_and_survives_restart(
    start_service, fake_services
):
    service = start_service(**fake_services.settings)
    release_event = fake_services.llm.block_task("section")
    run_url = service.start_research(QUESTION, max_words=900)
    wait_until(lambda: len(fake_services.llm.get_calls("section")) == 3)

    assert service.http.post(f"{run_url}/cancel").json()["status"] == "cancelled"
    request_count = len(fake_services.requests)
    release_event.set()
    time.sleep(0.2)
    assert service.get_json(run_url)["status"] == "cancelled"
    service.stop()
    service = start_service(**fake_services.settings)
    time.sleep(0.2)

    assert (
        service.get_json(run_url)["status"]
        == service.http.post(f"{run_url}/cancel").json()["status"]
        == "cancelled"
    )
    assert service.http.get(f"{run_url}/result").json()["code"] == "run_cancelled"
    assert len(fake_services.requests) == request_count

    service.http.post(f"{run_url}/resume")
    assert service.get_result(run_url)["outcome"] == "complete"
    assert len(fake_services.llm.get_calls("analysis")) == 2
    assert service.http.post(f"{run_url}/cancel").json()["code"] == "run_finished"
    assert service.http.post(f"{run_url}/resume").json()["code"] == "run_not_resumable"


def test_repeated_idempotency_key_creates_one_run(llm_service, fake_services):
    def post_question(question):
        return llm_service.http.post(
            "/v1/research", json={"question": question}, headers={"Idempotency-Key": "once"}
        )

    with ThreadPoolExecutor(6) as pool:
        (run_url,) = {response.headers["Location"] for response in pool.map(post_question, [QUESTION] * 6)}
    llm_service.get_result(run_url)

    assert (post_question(QUESTION).status_code, post_question(QUESTION).headers["Location"]) == (
        202,
        run_url,
    )
    assert (post_question("Another?").status_code, post_question("Another?").json()["code"]) == (
        409,
        "idempotency_conflict",
    )
    assert len(fake_services.llm.get_calls("plan")) == 1


@pytest.mark.sqlite
def test_second_server_on_the_same_data_directory_is_rejected(offline_service, start_process):
    with pytest.raises(AssertionError, match="Another Citewell server is using this data directory"):
        start_process()


def test_corrupt_or_missing_index_is_rebuilt_from_the_database(start_service):
    service = start_service()
    service.add_documents("notes", PAGES)
    expected_result = serialize_stable_fields(service.run_research(QUESTION, collections=["notes"]))
    (index_path,) = service.data_dir.glob("indexes/*.index")

    index_path.write_bytes(b"not a database" * 1000)
    assert serialize_stable_fields(service.run_research(QUESTION, collections=["notes"])) == expected_result
    service.stop()
    index_path.unlink()
    assert (
        serialize_stable_fields(start_service().run_research(QUESTION, collections=["notes"]))
        == expected_result
    )


def test_sigterm_waits_for_a_call_in_flight_and_starts_no_other(start_process, fake_services):
    service = start_process(
        **fake_services.settings,
        log_format="json",
        log_level="DEBUG",
        status_persistence_throttle_seconds=3600,
    )
    release_event = fake_services.llm.block_task("outline")
    run_url = service.start_research(QUESTION)
    wait_until(lambda: fake_services.llm.get_calls("outline"))

    with service.http.stream("GET", f"{run_url}/events") as stream:
        service.get_json(run_url)
        service.process.terminate()
        stream.read()  # An open stream ends, and does not delay the shutdown.
    wait_until(lambda: any("Stopping" in line for line in service.log))
    time.sleep(0.2)
    release_event.set()

    assert service.process.wait(30) == 0
    assert fake_services.llm.calls[-1].task == "outline"
    assert service.execute_sql("SELECT status_check_count FROM run_states") == [(1,)]
    assert run_url.rpartition("/")[2] in {json.loads(line)["run_id"] for line in service.log}
    start_process(**fake_services.settings).get_result(run_url)
    assert len(fake_services.llm.get_calls("outline")) == 1
