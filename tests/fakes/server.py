"""A loopback HTTP server that fakes external services and records every request."""

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class RecordedRequest:
    """A request that a `FakeServer` received."""

    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class FakeResponse:
    """A response. A dict or list `body` is sent as JSON, a string as HTML, and an iterator is streamed."""

    body: dict | list | str | bytes | Iterable[bytes] = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:  # the client disconnected while sending
            self.close_connection = True
            return
        request = RecordedRequest(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        self.server.requests.append(request)
        route = self.server.routes.get(request.path, FakeResponse("Not found", 404))
        response = route(request) if callable(route) else route
        self.write_response(response if isinstance(response, FakeResponse) else FakeResponse(response))

    do_HEAD = do_POST = do_GET

    def write_response(self, response):
        body, headers = response.body, {}
        if isinstance(body, dict | list):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
        elif isinstance(body, str):
            body, headers = body.encode(), {"Content-Type": "text/html; charset=utf-8"}
        if isinstance(body, bytes):
            headers["Content-Length"], body = len(body), [body]
        else:
            headers["Connection"] = "close"
        self.send_response(response.status)
        for name, value in (headers | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in () if self.command == "HEAD" else body:
            self.wfile.write(chunk)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class FakeServer(ThreadingHTTPServer):
    """Serves `routes`, which maps a path to a response or to a function of a `RecordedRequest`."""

    request_queue_size = 512
    block_on_close = False

    def __init__(self, routes=None, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.routes = dict(routes or {})
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.shutdown_event = threading.Event()  # a route that simulates a hang waits on this event

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown_event.set()
        self.shutdown()
        self.server_close()

    def get_requests(self, path):
        return [request for request in self.requests if request.path == path]
