"""Tests of page fetching: decoding, limits, the SSRF check and robots.txt."""

import asyncio
import gzip
import itertools
import shutil
import ssl
import subprocess
import time
import tracemalloc

import pytest
from fpdf import FPDF

from app.errors import CallFailed
from app.providers.fetch import page_fetcher, robots
from app.providers.http import client
from app.providers.search_types import NO_FILTERS, Filters
from tests.fakes.server import FakeResponse, FakeServer

pytestmark = pytest.mark.anyio

SENTENCE = "The tide turns the wheel of the café."
PAGE = f"<html><head><title>Mills</title></head><body><p>{SENTENCE}</p></body></html>"
HTML_HEADERS = {"Content-Type": "text/html"}
GZIP_HEADERS = HTML_HEADERS | {"Content-Encoding": "gzip"}


def build_url(server, path, host="localhost"):
    return f"http://{host}:{server.server_port}{path}"


def build_redirect(location):
    return FakeResponse(status=302, headers={"Location": location})


def get_request_paths(server):
    return [request.path for request in server.requests]


@pytest.fixture
def registry(create_registry):
    return create_registry(fetch_allow_hosts="LocalHost,own.test", contact="me@example.org")


@pytest.fixture
def get_fetch_error(registry):
    async def fetch_error(url, filters=NO_FILTERS):
        with pytest.raises(CallFailed) as exc_info:
            await registry.fetch_page(url, filters)
        return exc_info.value

    return fetch_error


@pytest.mark.parametrize(
    "response",
    [
        PAGE,
        FakeResponse(gzip.compress(PAGE.encode()), headers=GZIP_HEADERS),
        FakeResponse(PAGE.encode()),
        FakeResponse(iter([PAGE[:40].encode(), PAGE[40:].encode()]), headers=HTML_HEADERS),
        FakeResponse(SENTENCE.encode("cp1252"), headers={"Content-Type": "text/plain; charset=windows-1252"}),
    ],
)
async def test_response_encodings_yield_same_text(registry, start_server, response):
    server = start_server({"/caf%C3%A9%201": response})
    assert (await registry.fetch_page(build_url(server, "/café 1#part"))).text.strip() == SENTENCE
    assert server.requests[-1].headers["User-Agent"].endswith(" (me@example.org)")


@pytest.mark.parametrize("media_type", ["application/pdf", "application/octet-stream"])
async def test_pdf_has_text_and_page_count(registry, start_server, media_type):
    pdf = FPDF()
    pdf.set_font("helvetica")
    pdf.add_page()
    pdf.cell(text=SENTENCE)
    server = start_server({"/get": FakeResponse(bytes(pdf.output()), headers={"Content-Type": media_type})})
    document = await registry.fetch_page(build_url(server, "/get?id=1"))
    assert (document.text.strip(), document.pages) == (SENTENCE, 1)


@pytest.mark.parametrize(
    ("response", "code", "retryable"),
    [
        (FakeResponse(PAGE, 404), "page_error", False),
        (FakeResponse(PAGE, 206), "page_error", False),
        (FakeResponse(PAGE, 302), "page_error", False),
        (FakeResponse(PAGE, 503), "page_error", True),
        (FakeResponse(PAGE, 429, {"Retry-After": "3600"}), "page_error", False),
        (FakeResponse(PAGE, headers={"Content-Length": 999, "Connection": "close"}), "page_error", True),
        (FakeResponse(gzip.compress(PAGE.encode())[:-12], headers=GZIP_HEADERS), "page_error", False),
        (FakeResponse(PAGE, headers={"Content-Encoding": "br"}), "page_error", False),
        (FakeResponse(""), "page_unreadable", False),
        (FakeResponse(b"GIF89a", headers={"Content-Type": "image/gif"}), "page_unreadable", False),
        (FakeResponse(PAGE, headers={"Content-Length": 10**10}), "page_too_large", False),
        (
            FakeResponse(itertools.repeat(b"<p>More</p>" * 9999), headers=HTML_HEADERS),
            "page_too_large",
            False,
        ),
        (build_redirect("/page"), "page_redirects", False),
        (build_redirect("mailto:me@example.org"), "page_bad_address", False),
        (build_redirect("http://["), "page_bad_address", False),
    ],
)
async def test_invalid_responses_map_to_error_codes(start_server, get_fetch_error, response, code, retryable):
    error = await get_fetch_error(build_url(start_server({"/page": response}), "/page"))
    assert (error.code, error.retryable) == (code, retryable)


async def test_unreachable_site_is_not_retryable(get_fetch_error, closed_port_url):
    for url in (closed_port_url.replace("127.0.0.1", "localhost"), "http://unknown.invalid/"):
        error = await get_fetch_error(url)
        assert (error.code, error.retryable) == ("source_unreachable", False)


async def test_decompression_memory_is_bounded(start_server, get_fetch_error):
    server = start_server({"/page": FakeResponse(gzip.compress(bytes(50 * 2**20)), headers=GZIP_HEADERS)})
    await get_fetch_error(build_url(server, "/missing"))  # warm up, so that imports are not measured
    tracemalloc.start()
    error = await get_fetch_error(build_url(server, "/page"))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error.code == "page_too_large"
    assert peak_bytes < 4 * page_fetcher.MAX_PAGE_BYTES


@pytest.mark.parametrize("path", ["/drip", "/silent", "/slow-redirects"])
async def test_timeout_covers_entire_fetch(start_server, get_fetch_error, monkeypatch, path):
    monkeypatch.setattr(page_fetcher, "PAGE_TIMEOUT_SECONDS", 0.25)

    def stream_slowly():
        while not server.shutdown_event.wait(0.01):
            yield b"a"

    server = start_server(
        {
            "/drip": FakeResponse(stream_slowly(), headers=HTML_HEADERS),
            "/silent": lambda _: server.shutdown_event.wait() and "",
            "/slow-redirects": lambda _: time.sleep(0.1) or build_redirect("/slow-redirects"),
        }
    )
    error = await get_fetch_error(build_url(server, path))
    assert (error.code, error.retryable) == ("page_timeout", False)


async def test_failure_after_retry_window_is_not_retryable(start_server, get_fetch_error, monkeypatch):
    monkeypatch.setattr(page_fetcher, "RETRY_WINDOW_SECONDS", 0.05)
    server = start_server({"/page": lambda _: time.sleep(0.06) or FakeResponse("", 503)})
    assert not (await get_fetch_error(build_url(server, "/page"))).retryable


@pytest.mark.parametrize("host", ["127.0.0.1", "public-looking.test", "sub.own.test"])
async def test_private_ip_is_rejected_directly_and_by_redirect(start_server, get_fetch_error, host):
    private_server = start_server({"/page": PAGE})
    target = build_url(private_server, "/page", host)
    for url in (
        target,
        build_url(start_server({"/page": build_redirect(target)}), "/page"),
        build_url(start_server({"/robots.txt": build_redirect(target)}), "/page"),
    ):
        assert (await get_fetch_error(url)).code == "page_private"
    assert not private_server.requests


async def test_host_is_resolved_once_for_check_and_connection(registry, start_server, dns_queries):
    server = start_server({"/robots.txt": FakeResponse(b""), "/page": PAGE})
    await registry.fetch_page(build_url(server, "/page", "own.test"))
    assert dns_queries == ["own.test"]
    assert server.requests[-1].headers["Host"] == f"own.test:{server.server_port}"


async def test_redirect_target_must_pass_filters(registry, start_server, get_fetch_error):
    other_server = start_server({"/page": PAGE})
    url = build_url(
        start_server({"/page": build_redirect(build_url(other_server, "/page", "own.test"))}), "/page"
    )
    assert (await get_fetch_error(url, Filters(("localhost",)))).code == "page_filtered"
    assert not other_server.requests
    assert (await registry.fetch_page(url)).title == "Mills"


async def test_no_proxy_cookie_or_credential_is_used(registry, start_server, monkeypatch):
    proxy = start_server()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    server = start_server({"/a": FakeResponse(b"", 302, {"Location": "b", "Set-Cookie": "id=1"}), "/b": PAGE})
    await registry.fetch_page(build_url(server, "/a", "me:secret@localhost"))
    assert not proxy.requests
    header_names = {name for request in server.requests for name in request.headers}
    assert header_names == {"Host", "User-Agent", "Accept", "Accept-Encoding"}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_certificates_are_checked_against_the_host_name(
    registry, get_fetch_error, tmp_path, monkeypatch
):
    pem = tmp_path / "own.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=own.test"
    arguments = [*command.split(), "-addext", "subjectAltName=DNS:own.test", "-keyout", pem, "-out", pem]
    await asyncio.to_thread(subprocess.run, arguments, check=True, capture_output=True)
    monkeypatch.setattr(client, "get_tls_context", lambda: ssl.create_default_context(cafile=pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server = FakeServer({"/page": PAGE})
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        assert (await registry.fetch_page(f"https://own.test:{server.server_port}/page")).title == "Mills"
        assert (
            "certificate" in (await get_fetch_error(f"https://localhost:{server.server_port}/page")).message
        )


async def test_robots_txt_is_fetched_once_and_enforced(registry, start_server, get_fetch_error):
    rules = b"\xef\xbb\xbfUser-agent: citewell\nDisallow: /closed\n\nUser-agent: *\nDisallow: /\n"
    server = start_server(
        {"/robots.txt": FakeResponse(rules, 203), "/open": PAGE, "/via": build_redirect("/closed")}
    )
    await asyncio.gather(*(registry.fetch_page(build_url(server, "/open")) for _ in range(5)))
    for path in ("/closed", "/via"):
        assert (await get_fetch_error(build_url(server, path))).code == "page_disallowed"
    assert get_request_paths(server) == ["/robots.txt", *["/open"] * 5, "/via"]


async def test_robots_txt_server_error_blocks_site_and_is_not_cached(registry, start_server, get_fetch_error):
    server = start_server({"/robots.txt": FakeResponse("", 500), "/page": PAGE})
    assert "robots.txt answered HTTP 500" in (await get_fetch_error(build_url(server, "/page"))).message
    server.routes["/robots.txt"] = FakeResponse("", 403)
    assert (await registry.fetch_page(build_url(server, "/page"))).title == "Mills"


async def test_oversized_robots_txt_is_truncated_and_enforced(start_server, get_fetch_error):
    lines = itertools.chain([b"User-agent: *\nDisallow: /\n"], itertools.repeat(b"# more\n" * 9999))
    assert (
        await get_fetch_error(build_url(start_server({"/robots.txt": FakeResponse(lines)}), "/page"))
    ).code == "page_disallowed"


async def test_cancelled_fetch_does_not_cancel_shared_robots_txt_request(registry, start_server):
    server = start_server({"/robots.txt": lambda _: time.sleep(0.1) or "", "/page": PAGE})
    first, second = (asyncio.create_task(registry.fetch_page(build_url(server, "/page"))) for _ in "12")
    await asyncio.sleep(0.02)
    first.cancel()
    assert (await second).title == "Mills"


async def test_robots_cache_evicts_oldest_site(create_registry, start_server, monkeypatch):
    monkeypatch.setattr(robots, "MAX_CACHED_SITES", 1)
    registry = create_registry(fetch_allow_hosts="localhost")
    first_server, other_server = start_server({"/page": PAGE}), start_server({"/page": PAGE})
    for server in (first_server, first_server, other_server, first_server):
        await registry.fetch_page(build_url(server, "/page"))
    assert get_request_paths(first_server).count("/robots.txt") == 2


async def test_crawl_delay_applies_to_hosts_outside_allowlist(
    registry, start_server, get_fetch_error, monkeypatch
):
    monkeypatch.setattr(page_fetcher, "is_public_ip", lambda address: address == "127.0.0.1")
    monkeypatch.setattr(robots, "MIN_HOST_INTERVAL_SECONDS", 0.1)
    server = start_server({"/page": PAGE})
    start_time = time.monotonic()
    await asyncio.gather(*(registry.fetch_page(build_url(server, "/page", "busy.test")) for _ in range(4)))
    assert time.monotonic() - start_time >= 0.29

    slow_server = start_server(
        {"/robots.txt": FakeResponse(b"User-agent: *\nCrawl-delay: 600"), "/page": PAGE}
    )
    for host in ("slow.test", "own.test", "own.test"):
        await registry.fetch_page(build_url(slow_server, "/page", host))
    assert (await get_fetch_error(build_url(slow_server, "/page", "slow.test"))).code == "page_paced"
