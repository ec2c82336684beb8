"""A provider failure raises instead of returning no hits, and its error leaks neither key nor query."""

import asyncio
import base64
import logging
import traceback

import pytest

from app.errors import CallFailed
from app.providers.search import base as search_base
from app.providers.search_types import Query
from tests.fakes import search as fakes
from tests.fakes.server import FakeResponse

pytestmark = pytest.mark.anyio

SEARCH_PATHS = {
    "tavily": "/search",
    "searxng": "/search",
    "wikipedia": "/w/api.php",
    "openalex": "/works",
    "arxiv": "/api/query",
}
API_KEY, QUERY_TEXT = "secret-key", "privateword"
BODY_WITH_SECRETS = f"{API_KEY} {QUERY_TEXT}"


@pytest.fixture
def create_provider(create_registry):
    def build_provider(name, url):
        settings = {f"{name}_base_url": url, "tavily_api_key": API_KEY, "openalex_api_key": API_KEY}
        return create_registry(search_providers=name, **settings).research_providers[name]

    return build_provider


@pytest.fixture
def get_search_error(create_provider, caplog):
    async def run_failing_search(name, url):
        caplog.set_level(logging.INFO)
        with pytest.raises(CallFailed) as exc_info:
            await create_provider(name, url).run_search(Query(QUERY_TEXT))
        error_text = "".join(traceback.format_exception(exc_info.value)) + caplog.text
        assert API_KEY not in error_text
        assert QUERY_TEXT not in error_text
        assert exc_info.value.message.lower().startswith(name)
        return exc_info.value

    return run_failing_search


@pytest.mark.parametrize("name", SEARCH_PATHS)
@pytest.mark.parametrize(
    ("response", "code", "retryable"),
    [
        (FakeResponse(BODY_WITH_SECRETS, 400), "source_error", False),
        (FakeResponse(BODY_WITH_SECRETS, 401), "source_unauthorized", False),
        (FakeResponse(BODY_WITH_SECRETS, 429, {"Retry-After": "7"}), "source_rate_limited", True),
        (FakeResponse(BODY_WITH_SECRETS, 503), "source_error", True),
        (FakeResponse(BODY_WITH_SECRETS, 302, {"Location": "/elsewhere"}), "source_error", False),
        (FakeResponse(f"<html>{BODY_WITH_SECRETS}</html>"), "source_bad_reply", False),
        (FakeResponse({}), "source_bad_reply", False),
        (
            FakeResponse({"results": [BODY_WITH_SECRETS], "query": {"search": [BODY_WITH_SECRETS]}}),
            "source_bad_reply",
            False,
        ),
        (FakeResponse(b"{", headers={"Content-Length": 99, "Connection": "close"}), "source_error", True),
    ],
)
async def test_common_error_responses_map_to_error_codes(
    start_server, get_search_error, name, response, code, retryable
):
    server = start_server({SEARCH_PATHS[name]: response})
    error = await get_search_error(name, server.url)
    assert (error.code, error.retryable) == (code, retryable)
    assert error.retry_after == (7 if response.status == 429 else None)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("name", "response", "code", "retryable"),
    [
        ("tavily", FakeResponse(BODY_WITH_SECRETS, 432), "source_quota", False),
        ("tavily", FakeResponse(BODY_WITH_SECRETS, 433), "source_quota", False),
        ("tavily", FakeResponse(BODY_WITH_SECRETS, 434), "source_rate_limited", True),
        ("wikipedia", {"error": {"code": "badvalue", "info": BODY_WITH_SECRETS}}, "source_error", False),
        ("wikipedia", {"error": {"code": "cirrussearch-too-busy-error"}}, "source_error", True),
        ("wikipedia", {"error": {"code": "ratelimited"}}, "source_rate_limited", True),
        ("openalex", FakeResponse(BODY_WITH_SECRETS, 403), "source_rate_limited", True),
        ("openalex", FakeResponse(BODY_WITH_SECRETS, 429, {"Retry-After": "40000"}), "source_quota", False),
        ("searxng", FakeResponse(BODY_WITH_SECRETS, 429), "source_rate_limited", False),
        ("arxiv", FakeResponse(status=406), "source_rate_limited", True),
        ("arxiv", FakeResponse("Rate exceeded."), "source_rate_limited", True),
        ("arxiv", fakes.build_arxiv_feed([{"id": "http://a.test/api/errors#x"}]), "source_error", False),
    ],
)
async def test_provider_specific_errors_map_to_error_codes(
    start_server, get_search_error, name, response, code, retryable
):
    error = await get_search_error(name, start_server({SEARCH_PATHS[name]: response}).url)
    assert (error.code, error.retryable) == (code, retryable)


async def test_retry_after_applies_to_next_search(start_server, create_provider):
    server = start_server({"/search": FakeResponse("", 429, {"Retry-After": "50"})})
    tavily = create_provider("tavily", server.url)
    for query_text in "mills", "tides":
        with pytest.raises(CallFailed) as exc_info:
            await tavily.run_search(Query(query_text))
        assert (exc_info.value.code, exc_info.value.retryable) == ("source_rate_limited", True)
        assert 0 < exc_info.value.retry_after <= 50
    assert len(server.requests) == 1


async def test_invalid_key_error_names_setting(start_server, get_search_error):
    error = await get_search_error("tavily", start_server(fakes.build_tavily_routes(lambda _: [])).url)
    assert "CITEWELL_TAVILY_API_KEY" in error.message


async def test_network_error_is_retryable_and_names_cause(get_search_error, closed_port_url):
    for url, cause in [(closed_port_url, "no connection"), ("http://unknown.invalid", "looked up")]:
        error = await get_search_error("openalex", url)
        assert (error.code, error.retryable) == ("source_unreachable", True)
        assert cause in error.message


async def test_unresponsive_server_times_out(start_server, get_search_error, monkeypatch):
    monkeypatch.setattr(search_base, "REQUEST_TIMEOUT_SECONDS", 0.1)
    server = start_server({"/search": lambda _: server.shutdown_event.wait() and ""})
    error = await get_search_error("tavily", server.url)
    assert (error.code, error.retryable) == ("source_timeout", True)


async def test_queue_timeout_raises_rate_limit_error(start_server, create_provider, monkeypatch):
    monkeypatch.setattr(search_base, "QUEUE_TIMEOUT_SECONDS", 0.05)
    arxiv = create_provider("arxiv", start_server(fakes.build_arxiv_routes([])).url)
    first, second = await asyncio.gather(
        *(arxiv.run_search(Query("mills")) for _ in "12"), return_exceptions=True
    )
    assert (first, second.code) == ([], "source_rate_limited")


async def test_searches_use_proxy_environment_variables(start_server, create_provider, monkeypatch):
    proxy, origin_server = (
        start_server(fakes.build_searxng_routes(lambda _: [])),
        start_server(fakes.build_searxng_routes(lambda _: [])),
    )
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:p%40ss@"))
    monkeypatch.setenv("NO_PROXY", "localhost")
    await create_provider("searxng", origin_server.url).run_search(Query("mills"))
    await create_provider("searxng", origin_server.url.replace("127.0.0.1", "localhost")).run_search(
        Query("mills")
    )
    assert (len(proxy.requests), len(origin_server.requests)) == (1, 1)
    assert (
        proxy.requests[0].headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    )
