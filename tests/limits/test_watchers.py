"""The per-owner limit on open event streams and long polls."""

import resource
import socket
from contextlib import ExitStack

import pytest

from app.services import status as status_service
from tests.fakes.server import FakeServer
from tests.limits.helpers import FERRY_TEXT, QUESTION, parse_problem
from tests.support.service import wait_until

API_KEYS = "ann:ann-has-a-long-secret,bob:bob-has-a-long-secret"
ANN_HEADERS, BOB_HEADERS = ({"Authorization": f"Bearer {name}-has-a-long-secret"} for name in ("ann", "bob"))


def assert_watcher_limit(start_server, limit):
    """Open `limit` watchers for one owner, and assert that only that owner's next watcher is rejected."""
    with FakeServer() as llm_server, ExitStack() as connections:
        llm_server.routes["/chat/completions"] = lambda _: llm_server.shutdown_event.wait() and ""
        service = start_server(api_keys=API_KEYS, model="openai:silent", model_base_url=llm_server.url)
        runs = []
        for headers in BOB_HEADERS, ANN_HEADERS:
            service.http.headers.update(headers)
            service.add_documents("notes", {"Ferry": FERRY_TEXT})
            runs.append(service.start_research(QUESTION, collections=["notes"]))
        bob_run, run = runs

        def open_request(path):
            connection = socket.create_connection(("127.0.0.1", service.http.base_url.port), timeout=60)
            request_head = (
                f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {ANN_HEADERS['Authorization']}"
            )
            connection.sendall(f"{request_head}\r\n\r\n".encode())
            return connections.enter_context(connection)

        def poll_status(run, headers=ANN_HEADERS):
            return service.http.get(run, params={"wait": 0.01}, headers=headers)

        for _ in range(limit - 2):
            assert open_request(f"{run}/events").recv(12) == b"HTTP/1.1 200"
        long_poll = open_request(f"{run}?wait=60")
        wait_until(lambda: service.get_json("/v1/runs")["items"][0]["status_check_count"])
        assert poll_status(run).status_code == 200
        last_stream = open_request(f"{run}/events")
        assert last_stream.recv(12) == b"HTTP/1.1 200"

        for response in poll_status(run), service.http.get(f"{run}/events"):
            assert parse_problem(response) == (429, "too_many_watchers")
            assert response.headers["Retry-After"] == "5"
        assert service.http.get(run).status_code == poll_status(bob_run, BOB_HEADERS).status_code == 200

        last_stream.close()
        wait_until(lambda: poll_status(run).status_code == 200)
        service.http.post(f"{run}/cancel")
        assert long_poll.recv(12) == b"HTTP/1.1 200"


def test_watcher_limit_applies_per_owner(start_service, monkeypatch):
    monkeypatch.setattr(status_service, "MAX_WATCHERS", 5)
    assert_watcher_limit(start_service, 5)


@pytest.mark.optional
def test_default_watcher_limit(start_limited_process):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 2 * status_service.MAX_WATCHERS:
        pytest.skip("too few files may be open: raise `ulimit -n`")
    assert_watcher_limit(start_limited_process, status_service.MAX_WATCHERS)
