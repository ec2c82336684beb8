"""Measures the duration of an operation, and the server's peak memory and latency while it runs."""

import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

from benchmarks.speed.processes import get_peak_megabytes, reset_peak_memory

PING_INTERVAL_SECONDS = 0.02


class Measurement(NamedTuple):
    """The duration of an operation, with the peak memory and longest latency (seconds) of the server."""

    seconds: float
    peak_megabytes: float = 0
    max_latency: float = 0


@contextmanager
def _monitor_latency(url):
    """Poll /healthz at `url` in a thread, and yield the list that collects the latencies in seconds."""
    latencies, stop_event = [0], threading.Event()

    def poll_health():
        with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
            while not stop_event.wait(PING_INTERVAL_SECONDS):
                start_time = time.monotonic()
                connection.request("GET", "/healthz")
                connection.getresponse().read()
                latencies.append(time.monotonic() - start_time)

    thread = threading.Thread(target=poll_health)
    thread.start()
    try:
        yield latencies
    finally:
        stop_event.set()
        thread.join()


class Meter:
    """Collects a `Measurement` for each feature and interface."""

    def __init__(self):
        self.measurements = {}

    @contextmanager
    def __call__(self, feature, interface, server=None):
        """Time the `with` block. If `server` is given, also record its peak memory and latency."""
        if not server:
            start_time = time.monotonic()
            yield
            self.measurements[feature, interface] = Measurement(time.monotonic() - start_time)
            return
        reset_peak_memory(server.process.pid)
        with _monitor_latency(server.url) as latencies:
            start_time = time.monotonic()
            yield
            seconds = time.monotonic() - start_time
        self.measurements[feature, interface] = Measurement(
            seconds, get_peak_megabytes(server.process.pid), max(latencies)
        )
