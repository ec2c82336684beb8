"""Fixtures that start Citewell, its database and the fake external services."""

import os
import re
import socket
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from app.api.middleware.auth import is_loopback
from app.engine.scheduling import worker
from app.providers.http import network_backend
from tests.fakes.embeddings import FakeEmbeddingServer
from tests.support import postgres
from tests.support.fake_services import FakeServices
from tests.support.service import ProcessService, ThreadService

TIKTOKEN_DIRECTORY = Path(__file__).parents[2] / "shared" / "tiktoken"

for name in [name for name in os.environ if re.match(r"CITEWELL_|\w+_API_KEY$", name)]:
    del os.environ[name]
if TIKTOKEN_DIRECTORY.is_dir():
    os.environ["TIKTOKEN_CACHE_DIR"] = str(TIKTOKEN_DIRECTORY)


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="Run the service on PostgreSQL, not SQLite.")


@pytest.fixture(autouse=True)
def loopback_only_dns(monkeypatch):
    """Fail the DNS lookup of any host but loopback, so that fictional sites never reach the network."""
    resolve = network_backend._resolve_host

    async def resolve_loopback_only(host, port):
        if not is_loopback(host):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return await resolve(host, port)

    monkeypatch.setattr(network_backend, "_resolve_host", resolve_loopback_only)


@pytest.fixture
def tiktoken_vocabularies():
    if not TIKTOKEN_DIRECTORY.is_dir():
        pytest.skip("tiktoken's vocabularies are not in ../shared/tiktoken")


@pytest.fixture
def fake_services():
    with FakeServices() as services:
        yield services


@pytest.fixture
def embedding_server():
    with FakeEmbeddingServer() as server:
        yield server


@pytest.fixture(autouse=True)
def short_drain_timeout(monkeypatch):
    """Shorten the shutdown drain, because many tests end while a fake server is still blocking a call."""
    monkeypatch.setattr(worker, "DRAIN_TIMEOUT_SECONDS", 0.05)


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.find_bin_directory():
        pytest.skip("PostgreSQL is not installed")
    with postgres.PostgresServer() as server:
        yield server


@pytest.fixture
def get_database_settings(request):
    """Return a function from a data directory to its database settings: none, or a new database with
    --postgres.
    """
    if not request.config.getoption("--postgres"):
        return lambda directory: {}
    if request.node.get_closest_marker("sqlite"):
        pytest.skip("tests what is particular to SQLite")
    server = request.getfixturevalue("postgres_server")
    return cache(lambda directory: {"database_url": server.create_database(), "worker_timeout_seconds": 3})


def _yield_service_factory(service_class, tmp_path, database_for):
    with ExitStack() as stack:
        yield lambda directory="data", **settings: stack.enter_context(
            service_class(tmp_path / directory, **database_for(directory) | settings)
        )


@pytest.fixture
def start_service(tmp_path, get_database_settings):
    """Return a function that starts Citewell in a thread with the given settings."""
    yield from _yield_service_factory(ThreadService, tmp_path, get_database_settings)


@pytest.fixture
def start_process(tmp_path, get_database_settings):
    """Return a function that starts `citewell serve` as a subprocess with the given settings."""
    yield from _yield_service_factory(ProcessService, tmp_path, get_database_settings)


@pytest.fixture
def offline_service(start_service):
    """Citewell with no LLM and no search provider."""
    return start_service()


@pytest.fixture
def llm_service(start_service, fake_services):
    """Citewell with the fake LLM and the fake search provider."""
    return start_service(**fake_services.settings)
