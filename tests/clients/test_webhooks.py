"""Webhook deliveries, verified by the `standardwebhooks` package."""

import socket
import threading
import time

import pytest
from standardwebhooks import WebhookVerificationError

from app.config import load_settings
from app.engine.status import webhook_sender
from app.errors import InvalidInput
from tests.fakes import llm as scripts
from tests.fakes.server import FakeResponse
from tests.fakes.webhook_receiver import OTHER_SECRET, SECRET, FakeWebhookReceiver, build_webhook_settings
from tests.support.fake_services import PAGES, QUESTION
from tests.support.service import wait_until


def complete_run(service):
    """Run research to completion, and return the run's path."""
    service.add_documents("notes", PAGES)
    run = service.start_research(QUESTION, collections=["notes"])
    assert service.wait_for_run(run)["status"] == "completed"
    return run


def list_pending_deliveries(service):
    return service.execute_sql("SELECT attempts FROM deliveries")


def test_webhook_is_sent_for_every_inactive_status(start_service, fake_services, receiver):
    service = start_service(**fake_services.settings | receiver.settings)
    fake_services.llm.script["outline"] = lambda call: scripts.build_error_response(401)
    run = service.start_research(QUESTION, approve_plan=True)
    assert receiver.wait_for_events(1)[0]["data"]["input_request"]["kind"] == "approve_plan"
    service.http.post(f"{run}/cancel")
    receiver.wait_for_events(2)
    service.http.post(f"{run}/resume")
    receiver.wait_for_events(3)
    service.http.post(f"{run}/input", json={"approve": True})
    assert receiver.wait_for_events(4)[3]["data"]["error"] == service.get_failure(run)
    fake_services.llm.script["outline"] = scripts.generate_outline
    service.http.post(f"{run}/resume")

    events = receiver.wait_for_events(5)

    wait_until(lambda: not list_pending_deliveries(service))
    statuses = "awaiting_input", "cancelled", "awaiting_input", "failed", "completed"
    assert [event["type"] for event in receiver.get_verified_events()] == [
        f"run.{status}" for status in statuses
    ]
    assert events[-1]["data"].items() <= service.get_json(run).items()
    assert len({event["id"] for event in events}) == 5
    assert [event["id"] for event in events] == [
        request.headers["webhook-id"] for request in receiver.requests
    ]
    with pytest.raises(WebhookVerificationError):
        receiver.get_verified_events(secret=OTHER_SECRET)


def test_a_receiver_that_is_down_while_the_service_restarts_gets_the_event(start_process):
    with socket.socket() as reserved_socket:  # A bound socket that does not listen refuses connections.
        reserved_socket.bind(("127.0.0.1", 0))
        port = reserved_socket.getsockname()[1]
        settings = build_webhook_settings(f"http://127.0.0.1:{port}")
        first_process = start_process(**settings, log_level="DEBUG")
        run = complete_run(first_process)
        wait_until(lambda: "Retrying in" in "".join(first_process.log))
        first_process.kill()
        second_process = start_process(**settings)

    with FakeWebhookReceiver(port) as receiver:
        [event] = receiver.wait_for_events(1)

    assert (event["type"], f"/v1/runs/{event['data']['id']}") == ("run.completed", run)
    key = SECRET.removeprefix("whsec_")
    assert key not in "".join(first_process.log + second_process.log)
    assert not second_process.contains_text(key)


def test_final_status_is_not_stored_if_its_event_cannot_be_queued(start_service, receiver, caplog):
    service = start_service(**receiver.settings)
    service.add_documents("notes", PAGES)
    service.execute_sql("ALTER TABLE deliveries RENAME COLUMN attempts TO broken")

    service.start_research(QUESTION, collections=["notes"])

    wait_until(lambda: "could not be saved" in caplog.text)
    assert service.execute_sql("SELECT status FROM run_states") == [("running",)]
    assert service.execute_sql("SELECT count(*) FROM results") == [(0,)]


def test_only_success_ends_the_retries_and_no_redirect_is_followed(start_service, receiver):
    responses = [
        FakeResponse(status=500),
        FakeResponse(status=307, headers={"Location": "/other"}),
        FakeResponse(status=200),
    ]
    receiver.routes["/hook"] = lambda request: responses.pop(0)
    service = start_service(**receiver.settings)
    complete_run(service)

    events = receiver.wait_for_events(3)

    wait_until(lambda: not list_pending_deliveries(service))
    assert events == [events[0]] * 3
    assert len(receiver.requests) == 3


@pytest.mark.parametrize(("status", "attempts"), [(410, 1), (503, 3)])
def test_delivery_is_abandoned_after_410_or_max_attempts(
    start_service, receiver, monkeypatch, caplog, status, attempts
):
    monkeypatch.setattr(webhook_sender, "MAX_ATTEMPTS", 3)
    receiver.routes["/hook"] = FakeResponse(status=status)
    service = start_service(**receiver.settings)
    complete_run(service)

    wait_until(lambda: not list_pending_deliveries(service))

    assert len(receiver.requests) == attempts
    assert f"HTTP {status}. The event is dropped." in caplog.text


def test_retry_after_is_honored_and_pending_event_is_deleted_with_its_run(start_service, receiver, caplog):
    receiver.routes["/hook"] = FakeResponse(status=429, headers={"Retry-After": "600"})
    service = start_service(**receiver.settings)
    run = complete_run(service)
    wait_until(lambda: "Retrying in 6" in caplog.text)
    assert list_pending_deliveries(service) == [(1,)]

    service.http.delete(run)

    assert list_pending_deliveries(service) == []


def test_private_ip_address_is_blocked_unless_allowed(start_service, receiver, caplog):
    service = start_service(webhooks=receiver.settings["webhooks"])
    complete_run(service)

    wait_until(lambda: "not in CITEWELL_FETCH_ALLOW_HOSTS" in caplog.text)

    assert receiver.requests == []
    assert "/hook" not in caplog.text


def test_each_owner_receives_only_its_own_events_and_is_not_blocked_by_others(start_service, receiver):
    release = threading.Event()
    receiver.routes["/other"] = lambda request: release.wait(30) and FakeResponse(status=204)
    webhooks = f"one:{SECRET}:{receiver.url}/hook,two:{OTHER_SECRET}:{receiver.url}/other"
    service = start_service(**receiver.settings | {"webhooks": webhooks}, api_keys="one:k1,two:k2,three:k3")
    runs = {}
    for key in "k3", "k2", "k1":
        service.http.headers["Authorization"] = f"Bearer {key}"
        runs[key] = complete_run(service).rpartition("/")[2]

    receiver.wait_for_events(1)
    assert len(list_pending_deliveries(service)) >= 1
    release.set()

    wait_until(lambda: not list_pending_deliveries(service))
    assert [event["data"]["id"] for event in receiver.get_verified_events()] == [runs["k1"]]
    assert [event["data"]["id"] for event in receiver.get_verified_events("/other", OTHER_SECRET)] == [
        runs["k2"]
    ]


def test_processes_that_share_a_database_send_each_event_once(start_service, receiver, postgres_server):
    cluster_settings = {"database_url": postgres_server.create_database()}
    receiver.routes["/hook"] = lambda request: time.sleep(0.1) or FakeResponse(status=204)
    senders = [
        start_service(name, **cluster_settings, **receiver.settings, max_running=0)
        for name in ("one", "two", "three")
    ]
    senders[0].add_documents("notes", PAGES)
    runs = [senders[n % 3].start_research(QUESTION, collections=["notes"]) for n in range(12)]

    start_service("worker without the setting", **cluster_settings)

    receiver.wait_for_events(12)
    wait_until(lambda: not list_pending_deliveries(senders[0]))
    assert sorted(f"/v1/runs/{event['data']['id']}" for event in receiver.get_verified_events()) == sorted(
        runs
    )


@pytest.mark.parametrize(
    "entries",
    [
        "http://127.0.0.1/hook",
        "local:whsec_c2hvcnQ=:http://127.0.0.1/hook",
        f"local:{SECRET[6:]}:http://127.0.0.1/hook",
        f"local:{SECRET}:ftp://127.0.0.1/hook",
        f"local:{SECRET}:http://me:word@127.0.0.1/hook",
        f"nobody:{SECRET}:http://127.0.0.1/hook",
        f"local:{SECRET}:http://127.0.0.1/hook,local:{SECRET}:http://127.0.0.1/other",
    ],
)
def test_invalid_setting_error_has_its_name_but_not_the_secret(entries, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CITEWELL_WEBHOOKS", entries)

    with pytest.raises(InvalidInput, match=r"^CITEWELL_WEBHOOKS must") as exc_info:
        load_settings()

    assert SECRET[6:] not in exc_info.value.message
