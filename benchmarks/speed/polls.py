"""Sends polls over raw sockets, so that the client uses little CPU."""

import asyncio
import re
import time
from urllib.parse import urlsplit

import uvloop


class _Connection:
    @classmethod
    async def open_url(cls, url):
        self, url_parts = cls(), urlsplit(url)
        self._reader, self._writer = await asyncio.open_connection(url_parts.hostname, url_parts.port)
        self._used_at = time.monotonic()
        return self

    async def get_path(self, path):
        self._used_at = time.monotonic()
        self._writer.write(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        headers = await self._reader.readuntil(b"\r\n\r\n")
        assert headers.startswith(b"HTTP/1.1 200"), headers
        return await self._reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))

    def is_fresh(self):
        """The server closes a connection that has been idle for five seconds."""
        return time.monotonic() - self._used_at < 2

    def close(self):
        self._writer.close()


def poll_at_max_rate(url, path, count, connections=10):
    async def send_polls():
        connection = await _Connection.open_url(url)
        for _ in range(count // connections):
            await connection.get_path(path)
        connection.close()

    async def run_connections():
        await asyncio.gather(*(send_polls() for _ in range(connections)))

    uvloop.run(run_connections())


def poll_at_fixed_rate(url, paths, polls_per_second, is_done):
    """Poll `paths` round-robin until `is_done()`, and return each latency, measured from the poll's due
    time.
    """
    idle, latencies = [], []

    async def send_poll(path, due):
        while idle and not idle[-1].is_fresh():
            idle.pop().close()
        connection = idle.pop() if idle else await _Connection.open_url(url)
        await connection.get_path(path)
        latencies.append(time.monotonic() - due)
        idle.append(connection)

    async def schedule_polls():
        started, sent_count = time.monotonic(), 0
        async with asyncio.TaskGroup() as polls:
            while not is_done():
                due = started + sent_count / polls_per_second
                await asyncio.sleep(max(0, due - time.monotonic()))
                polls.create_task(send_poll(paths[sent_count % len(paths)], min(due, time.monotonic())))
                sent_count += 1
        for connection in idle:
            connection.close()

    uvloop.run(schedule_polls())
    return latencies
