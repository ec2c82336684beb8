"""Tests of fetched responses that are not the requested content, or that reach it indirectly."""

import gzip

import pytest

from app.errors import CallFailed
from tests.fakes.server import FakeResponse
from tests.providers.parsers.samples import SAMPLE_BUILDERS

pytestmark = pytest.mark.anyio

PAGE = b"<p>Terns fly far.</p>"
NOINDEX = "<meta name=robots content='noindex,nofollow'>"


def build_page(body, **headers):
    return FakeResponse(
        body,
        headers={"Content-Type": "text/html"}
        | {name.replace("_", "-"): value for name, value in headers.items()},
    )


def build_refresh(target, delay=0):
    return build_page(f"<meta http-equiv=Refresh content=\"{delay}; URL='{target}'\"><p>Moved.")


@pytest.fixture
def fetch_routes(create_registry, start_server):
    async def fetch(routes, **options):
        server = start_server(routes)
        url = f"http://localhost:{server.server_port}{next(iter(routes))}"
        return await create_registry(fetch_allow_hosts="localhost").fetch_page(url, **options)

    return fetch


@pytest.mark.parametrize(
    ("markup", "cause"),
    [
        (f"{NOINDEX}<p>Please enable JavaScript to continue.<script src=/a.js></script>", "bot challenge"),
        (f"{NOINDEX}<p>Einen Moment bitte.<script src=/challenge/v1.js></script>", "bot challenge"),
        ("<p>Confirm that you are human.<form><div data-sitekey=k></div></form>", "bot challenge"),
        ("<title>404 | Aldwick Post</title><p>Diese Seite gibt es nicht.", "soft 404"),
        ("<h1>Page not found</h1><p>Try the search.", "soft 404"),
        ("<h1>Oops</h1><p>We couldn’t find the page that you asked for.", "soft 404"),
    ],
)
async def test_interstitial_is_unreadable(fetch_routes, markup, cause):
    with pytest.raises(CallFailed, match=cause) as exc_info:
        await fetch_routes({"/study": build_page(markup)})
    assert exc_info.value.code == "page_unreadable"


@pytest.mark.parametrize(
    "markup",
    [
        f"{NOINDEX}<h1>Canteen</h1><p>Open from 9.<script src=/a.js></script>",
        "<h1>Contact</h1><p>Call Ada.<form><div data-sitekey=k></div></form>",
        "<h1>Fleet grows to 404 trams</h1><p>The driver was not found.",
        "<h1>404 Not Found</h1><p>" + "This status means that the server has no such resource. " * 20,
    ],
)
async def test_ordinary_page_with_one_signal_is_read(fetch_routes, markup):
    assert (await fetch_routes({"/page": build_page(markup)})).text.startswith("# ")


async def test_deep_link_that_redirects_to_the_home_page_is_unreadable(fetch_routes):
    with pytest.raises(CallFailed, match="home page"):
        await fetch_routes(
            {"/news/terns": FakeResponse(status=301, headers={"Location": "/"}), "/": build_page(PAGE)}
        )


@pytest.mark.parametrize(
    "response",
    [
        build_page(PAGE, Content_Encoding="none"),
        build_page(gzip.compress(PAGE) + b"\n<!-- cached -->", Content_Encoding="gzip"),
        build_page(gzip.compress(PAGE[:9]) + gzip.compress(PAGE[9:]), Content_Encoding="gzip"),
        build_refresh("new"),
        build_page(b"<meta http-equiv=refresh content='900; url=/logout'>" + PAGE),
        build_page(b"<noscript><meta http-equiv=refresh content='0; url=/no-js'></noscript>" + PAGE),
        build_page(b"<meta http-equiv=refresh content='5; url=/old'>" + PAGE),
    ],
)
async def test_response_yields_the_page_that_a_browser_shows(fetch_routes, response):
    assert (await fetch_routes({"/old": response, "/new": build_page(PAGE)})).text == "Terns fly far."


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("/private", "page_disallowed"),
        ("mailto:ada@example.org", "page_bad_address"),
        ("/loop", "page_redirects"),
    ],
)
async def test_meta_refresh_has_the_checks_of_a_redirect(fetch_routes, target, code):
    routes = {
        "/old": build_refresh(target),
        "/loop": build_refresh("/old"),
        "/robots.txt": "User-agent: *\nDisallow: /private",
    }
    with pytest.raises(CallFailed) as exc_info:
        await fetch_routes(routes)
    assert exc_info.value.code == code


async def test_meta_refresh_to_a_private_address_is_refused(fetch_routes, start_server):
    private_server = start_server({"/": build_page(PAGE)})
    with pytest.raises(CallFailed) as exc_info:
        await fetch_routes({"/old": build_refresh(f"http://127.0.0.1:{private_server.server_port}/")})
    assert (exc_info.value.code, private_server.requests) == ("page_private", [])


async def test_download_is_read_only_if_it_is_a_pdf(fetch_routes):
    headers = {"Content-Type": "application/force-download"}
    assert (
        await fetch_routes({"/get": FakeResponse(SAMPLE_BUILDERS["a.pdf"](), headers=headers)})
    ).pages == 1
    with pytest.raises(CallFailed, match="not HTML"):
        await fetch_routes({"/get": FakeResponse(b"MZ binary", headers=headers)})
