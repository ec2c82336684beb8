"""Fixtures of the provider tests: fake DNS, fake servers and provider registries."""

import os
import socket
from contextlib import ExitStack

import pytest

from app.config import Settings
from app.providers.registry import ProviderRegistry
from tests.fakes.server import FakeServer


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def loopback_only_dns():
    """Disable the root fixture of this name. `dns_queries` replaces it and keeps the app's resolver."""


@pytest.fixture(autouse=True)
def dns_queries(monkeypatch):
    """The queried host names. Fakes DNS so that `localhost` and `*.test` resolve to 127.0.0.1."""
    hosts = []

    def fake_getaddrinfo(host, port, *_, **__):
        hosts.append(host)
        if host in ("localhost", "127.0.0.1") or host.endswith(".test"):
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", fake_getaddrinfo)
    for name in list(os.environ):
        if name.startswith("CITEWELL_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    return hosts


@pytest.fixture
def start_server():
    with ExitStack() as stack:
        yield lambda routes=None: stack.enter_context(FakeServer(routes))


@pytest.fixture
def closed_port_url():
    """The URL of a port that is bound, so that no other process can use it, but is not listening."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound_socket.getsockname()[1]}"


@pytest.fixture
async def create_registry():
    registries = []

    def build_registry(**settings):
        registries.append(
            ProviderRegistry(Settings(_env_file=None, **{"search_providers": "none"} | settings))
        )
        return registries[-1]

    yield build_registry
    for registry in registries:
        await registry.aclose()
