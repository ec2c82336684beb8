"""Opens sockets. Resolves a host once and connects only to the IP addresses that were validated."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from ipaddress import ip_address

import httpcore

MAX_CONNECT_ATTEMPTS = 3


@cache
def get_tls_context() -> ssl.SSLContext:
    """Return the shared TLS context. Loading the certificates costs as much as dozens of requests."""
    return httpcore.default_ssl_context()


async def _resolve_host(host: str, port: int) -> list[str]:
    with suppress(ValueError):
        return [str(ip_address(host))]
    address_info = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    # IPv4 first: many machines have an IPv6 address but no IPv6 route.
    return sorted(
        dict.fromkeys(str(entry[4][0]) for entry in address_info), key=lambda address: ":" in address
    )


class ValidatingBackend(httpcore.AsyncNetworkBackend):
    """Calls `check_ip_addresses(host, ip_addresses)` before connecting. It raises to reject the host."""

    def __init__(self, check_ip_addresses: Callable[[str, list[str]], None] | None) -> None:
        self._check_ip_addresses = check_ip_addresses
        self._backend = httpcore.AnyIOBackend()

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,  # noqa: ASYNC109 - httpcore's signature
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        try:
            async with asyncio.timeout(timeout):
                ip_addresses = await _resolve_host(host, port)
        except OSError as error:
            raise httpcore.ConnectError(error) from None
        if self._check_ip_addresses:
            self._check_ip_addresses(host, ip_addresses)
        *leading_addresses, last_address = ip_addresses[:MAX_CONNECT_ATTEMPTS]
        for address in leading_addresses:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return await self._backend.connect_tcp(address, port, timeout and timeout / 2)
        return await self._backend.connect_tcp(last_address, port, timeout)
