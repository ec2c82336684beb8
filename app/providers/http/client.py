"""An HTTP client that limits the size of response bodies.

It uses httpcore directly, because httpx's client logs each URL (including the query and any API key in it),
stores cookies and decompresses responses without a size limit.
"""

import io
import socket
import ssl
import zlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Literal
from urllib.parse import unquote, urlsplit
lazy from urllib.request import getproxies, proxy_bypass

lazy import httpcore

from app.concurrency import yield_to_event_loop
from app.providers.http.url import Url
lazy from app.providers.http.network_backend import ValidatingBackend, get_tls_context

CONNECT_TIMEOUT_SECONDS = 3.0
MAX_IDLE_CONNECTIONS = 16
KEEPALIVE_SECONDS = 15.0

_UNSUPPORTED_ENCODINGS = ("br", "zstd", "deflate", "compress", "x-compress")
_MAX_GZIP_MEMBERS = 1000  # Each member copies the remaining data.


class TransportError(Exception):
    """No complete response was received.

    `cause` is a clause for an error message, and contains no request or response data.
    """

    def __init__(self, kind: Literal["unreachable", "insecure", "broken", "garbled"], cause: str) -> None:
        super().__init__(cause)
        self.kind = kind
        self.cause = cause


class HttpResponse:
    """A response whose body has not been read yet. Header names are in lower case."""

    def __init__(self, raw: httpcore.Response) -> None:
        self._raw = raw
        self.status = raw.status
        self.headers = {name.decode().lower(): value.decode(errors="replace") for name, value in raw.headers}

    @property
    def retry_after(self) -> float | None:
        """The Retry-After header in seconds, or None if it is missing or invalid."""
        value = self.headers.get("retry-after", "")
        if value.isdecimal():
            return float(value[:9])
        with suppress(ValueError, TypeError, OverflowError):
            return max((parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds(), 0)
        return None

    async def read_body(self, max_bytes: int) -> bytes:
        """Return the decoded body. Reading stops soon after `max_bytes`, so a longer result is truncated."""
        encoding = self.headers.get("content-encoding", "").lower()
        # Like browsers, ignore a value that names no compression, such as "none" or "utf-8".
        if encoding in _UNSUPPORTED_ENCODINGS:
            raise TransportError("garbled", f"Content-Encoding is {encoding}, but only gzip was requested")
        body = io.BytesIO()
        async for chunk in self._raw.aiter_stream():
            body.write(chunk)
            if body.tell() > max_bytes:
                break
        return _decompress_gzip(body.getvalue(), max_bytes) if "gzip" in encoding else body.getvalue()


def _decompress_gzip(data: bytes, max_bytes: int) -> bytes:
    """Return at most `max_bytes + 1` bytes of the gzip members in `data`, ignoring any bytes after them."""
    output = bytearray()
    for _ in range(_MAX_GZIP_MEMBERS):
        decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)
        try:
            output += decompressor.decompress(data, max_bytes + 1 - len(output))
        except zlib.error:
            break
        data = decompressor.unused_data
        if len(output) > max_bytes or (decompressor.eof and not data.startswith(b"\x1f\x8b")):
            return bytes(output)
        if not decompressor.eof:
            break
    raise TransportError("garbled", "the gzip data of the response is corrupt or truncated")


class HttpClient:
    """An HTTP client that sends no cookies and follows no redirects.

    If `check_ip_addresses` is set (see `ValidatingBackend`), it ignores the proxy environment variables,
    because a proxy would resolve the host again without the check.
    """

    def __init__(self, user_agent: str, check_ip_addresses: Callable[[str, list[str]], None] | None = None):
        self._headers = {"User-Agent": user_agent, "Accept-Encoding": "gzip"}
        self._check_ip_addresses = check_ip_addresses
        # One connection per pool, because the per-request cost of a shared pool grows with its size.
        self._idle_pools: list[tuple[str, httpcore.AsyncConnectionPool]] = []

    @asynccontextmanager
    async def send_request(
        self, url: Url, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[HttpResponse]:
        """Send a GET, or a POST of `body`, and yield the response.

        Only the connection attempt has a timeout here. The caller sets the total timeout.
        """
        await yield_to_event_loop()
        pool = self._pop_idle_pool(url.origin) or self._create_pool(url)
        try:
            async with pool.stream(
                "GET" if body is None else "POST",
                httpcore.URL(scheme=url.scheme, host=url.host, port=url.port, target=url.target),
                headers=[("Host", url.authority), *{**self._headers, **headers}.items()],
                content=body,
                extensions={"timeout": {"connect": CONNECT_TIMEOUT_SECONDS}},
            ) as raw:
                yield HttpResponse(raw)
        except BaseException as error:
            await pool.aclose()
            if isinstance(error, httpcore.ConnectError | httpcore.ConnectTimeout | httpcore.ProxyError):
                raise _map_connect_error(error) from None
            if isinstance(error, httpcore.NetworkError | httpcore.ProtocolError | ssl.SSLError):
                raise TransportError("broken", "the connection broke before the reply was whole") from None
            raise
        if pool.connections:
            self._idle_pools.append((url.origin, pool))
            if len(self._idle_pools) > MAX_IDLE_CONNECTIONS:
                await self._idle_pools.pop(0)[1].aclose()

    async def aclose(self) -> None:
        while self._idle_pools:
            await self._idle_pools.pop()[1].aclose()

    def _pop_idle_pool(self, origin: str) -> httpcore.AsyncConnectionPool | None:
        for index in reversed(range(len(self._idle_pools))):
            if self._idle_pools[index][0] == origin:
                return self._idle_pools.pop(index)[1]
        return None

    def _create_pool(self, url: Url) -> httpcore.AsyncConnectionPool:
        return httpcore.AsyncConnectionPool(
            ssl_context=get_tls_context() if url.scheme == "https" else None,
            proxy=None if self._check_ip_addresses else _get_proxy(url),
            keepalive_expiry=KEEPALIVE_SECONDS,
            network_backend=ValidatingBackend(self._check_ip_addresses),
        )


def _get_proxy(url: Url) -> httpcore.Proxy | None:
    proxy_url = getproxies().get(url.scheme)
    if not proxy_url or proxy_bypass(url.authority):
        return None
    proxy_url = proxy_url if "://" in proxy_url else f"http://{proxy_url}"
    try:
        origin, parts = Url.from_string(proxy_url).origin, urlsplit(proxy_url)
    except ValueError:
        raise TransportError("unreachable", "the proxy variable is not an http or https address") from None
    credentials = (
        (unquote(parts.username).encode(), unquote(parts.password or "").encode()) if parts.username else None
    )
    return httpcore.Proxy(origin, auth=credentials)


def _map_connect_error(error: Exception) -> TransportError:
    match error.args:
        case [ssl.SSLCertVerificationError()]:
            return TransportError("insecure", "its TLS certificate could not be verified")
        case [socket.gaierror()]:
            return TransportError("unreachable", "its host name could not be looked up")
    return TransportError("unreachable", "no connection could be made")
