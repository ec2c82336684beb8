"""Tests of the Hacker News, Reddit and X providers against fake APIs."""

import asyncio
import time
from datetime import date

import pytest

from app.errors import CallFailed
from app.providers.search_types import Filters, Query, SearchHit
from tests.fakes import company as fakes
from tests.fakes.server import FakeResponse

pytestmark = pytest.mark.anyio

POST_URLS = {
    "hackernews": "https://news.ycombinator.com/item?id=1",
    "reddit": "https://www.reddit.com/r/fictional/comments/1/post/",
    "x": "https://x.com/i/web/status/1",
}
parametrize_providers = pytest.mark.parametrize("name", POST_URLS)
# Fictional data.
POST = {"text": "Tidemill's R&D is <good>.\n\nWe bought 2.", "date": "2026-05-31"}
TIDEMILL_QUERY = Query("Tidemill")


@pytest.fixture
def create_provider(create_registry, start_server):
    def build_provider(name, posts, **options):
        server = start_server(getattr(fakes, f"build_{name}_routes")(posts, **options))
        registry = create_registry(search_providers=name, **fakes.build_settings(server.url, name))
        return registry.company_providers[name], server

    return build_provider


@parametrize_providers
async def test_post_is_converted_to_hit(create_provider, name):
    provider, server = create_provider(name, [POST])
    [hit] = await provider.run_search(TIDEMILL_QUERY)
    assert (hit.url, hit.published_at) == (POST_URLS[name], date(2026, 5, 31))
    assert hit.text.removeprefix("A fictional thread\n\n") == POST["text"]
    assert 0 < len(hit.title) <= 100
    assert fakes.USERNAME not in repr(hit)
    assert provider.max_cache_seconds == (None if name == "hackernews" else 3600)
    assert provider.get_document_cache_key(hit) is None
    assert await provider.run_search(Query("Unknown")) == []

    server.requests.clear()
    assert (await provider.fetch_document(hit)).text == hit.text
    with pytest.raises(CallFailed, match="only with a search"):
        await provider.fetch_document(SearchHit(server.url, ""))
    assert server.requests == []


@parametrize_providers
@pytest.mark.parametrize(
    ("company", "matching_text", "other_text"),
    [
        ("Tide", "I like TIDE.", "I like Tidemill."),
        ("Tide Mill", "The tide-mill works.", "High tide. Mill closed."),
        ("Tide, Inc.", "Tide Inc hires.", "Tide income grew."),
        ("Tide++", "Tide++ is out.", "Tide is out."),
        ("潮車", "潮車の水車", "潮"),
        ("poster", "A poster.", "Only its author has the name."),
    ],
)
async def test_company_name_matches_whole_words(create_provider, name, company, matching_text, other_text):
    provider, _ = create_provider(name, [{"text": other_text}, {"text": matching_text}])
    assert [hit.text.split("\n")[-1] for hit in await provider.run_search(Query(company))] == [matching_text]


@parametrize_providers
async def test_company_name_cannot_inject_operators(create_provider, name):
    provider, server = create_provider(name, [POST])
    assert await provider.run_search(Query('Tidemill" OR from:ada\n-“x” ＂\\')) == []
    params = server.requests[-1].query
    assert params.get("q", params.get("query")).removesuffix(" -is:retweet") == '"Tidemill OR from:ada - x"'
    assert await provider.run_search(Query("long " * 500)) == []


@parametrize_providers
async def test_empty_name_or_filtered_site_sends_no_request(create_provider, name):
    provider, server = create_provider(name, [POST])
    assert await provider.run_search(Query('"" -')) == []
    assert await provider.run_search(Query("Tidemill", filters=Filters(include_domains=("news.test",)))) == []
    assert server.requests == []


@parametrize_providers
async def test_limit_and_date_filters_are_applied(create_provider, name):
    days = ["2026-04-30", "2026-05-01", "2026-05-31", "2026-06-01"]
    provider, _ = create_provider(name, [POST | {"date": day} for day in days] + [{"text": "Tidemill"}] * 120)
    assert len(await provider.run_search(Query("Tidemill", limit=3))) == 3
    assert len(await provider.run_search(Query("Tidemill", limit=5000))) == (
        124 if name == "hackernews" else 100
    )
    may_filters = Filters(published_after=date(2026, 5, 1), published_before=date(2026, 5, 31))
    assert [
        str(hit.published_at) for hit in await provider.run_search(Query("Tidemill", filters=may_filters))
    ] == days[1:3]


@parametrize_providers
async def test_external_link_host_is_appended_to_text(create_provider, name):
    story = {"title": "Launch", "text": "Tidemill is out."}
    links = ["https://www.tidemill.test/a?b", POST_URLS[name]]
    provider, _ = create_provider(name, [story | {"link": link} for link in links])
    external_hit, internal_hit = await provider.run_search(TIDEMILL_QUERY)
    assert internal_hit.text.endswith("Tidemill is out.")
    assert external_hit.text == internal_hit.text + "\n\nLinks to www.tidemill.test."


@parametrize_providers
async def test_user_handles_are_masked(create_provider, name):
    provider, _ = create_provider(name, [{"text": "@ada_q ask u/bo-reed or @TideMill at hi@tidemill.test"}])
    [hit] = await provider.run_search(TIDEMILL_QUERY)
    assert hit.text.endswith("@… ask u/… or @TideMill at hi@tidemill.test")
    assert "ada_q" not in repr(hit)


@pytest.mark.parametrize(
    ("name", "post"),
    [
        (
            "hackernews",
            {"html": '<i>Tidemill</i> isn&#x27;t bad\ud800.<p>See <a href="http://t.test/a">it</a>.'},
        ),
        ("reddit", {"text": "**Tidemill** isn't bad\ud800.\n\nSee [it](http://t.test/a)."}),
    ],
)
async def test_markup_is_converted_to_text(create_provider, name, post):
    [hit] = await create_provider(name, [post])[0].run_search(TIDEMILL_QUERY)
    assert hit.text.endswith("Tidemill isn't bad.\n\nSee it.\n\nLinks to t.test.")


async def test_reddit_omits_removed_posts(create_provider):
    reddit, _ = create_provider("reddit", [{"title": "Tidemill", "text": text} for text in ("[removed]", "")])
    assert [hit.text for hit in await reddit.run_search(TIDEMILL_QUERY)] == ["Tidemill"]


async def test_reddit_shares_token_and_refreshes_it_once(create_provider):
    tokens = set()
    reddit, server = create_provider("reddit", [POST], valid_tokens=tokens)
    for expected_count in (1, 2):
        assert all(await asyncio.gather(*(reddit.run_search(TIDEMILL_QUERY) for _ in range(4))))
        assert len(server.get_requests(fakes.REDDIT_TOKEN_PATH)) == expected_count
        tokens.clear()

    server.requests.clear()
    server.routes[fakes.REDDIT_SEARCH_PATH] = FakeResponse({}, 401)
    with pytest.raises(CallFailed, match="CITEWELL_REDDIT_API_KEY"):
        await reddit.run_search(TIDEMILL_QUERY)
    assert len(server.get_requests(fakes.REDDIT_TOKEN_PATH)) == 1


async def test_reddit_refreshes_expired_token(create_provider):
    reddit, server = create_provider("reddit", [POST], expires_in=1)
    assert await reddit.run_search(TIDEMILL_QUERY) == await reddit.run_search(TIDEMILL_QUERY)
    assert [request.path for request in server.requests] == [
        fakes.REDDIT_TOKEN_PATH,
        fakes.REDDIT_SEARCH_PATH,
    ] * 2


async def test_reddit_token_url_error_names_setting(create_provider):
    reddit, server = create_provider("reddit", [POST])
    del server.routes[fakes.REDDIT_TOKEN_PATH]
    with pytest.raises(CallFailed, match="CITEWELL_REDDIT_TOKEN_URL"):
        await reddit.run_search(TIDEMILL_QUERY)


@pytest.mark.parametrize(("fields_name", "request_count"), [("tweet.fields", 2), ("post.fields", 3)])
async def test_x_requests_minimum_with_either_field_prefix(create_provider, fields_name, request_count):
    provider, server = create_provider("x", [POST], fields_name=fields_name)
    for _ in range(2):
        assert (await provider.run_search(TIDEMILL_QUERY))[0].published_at == date(2026, 5, 31)
    assert len(server.requests) == request_count
    assert server.requests[-1].query["max_results"] == "10"
    assert "expansions" not in server.requests[-1].query


@pytest.mark.parametrize("fields_name", ["tweet.fields", "post.fields"])
async def test_x_long_post_is_not_truncated(create_provider, fields_name):
    text = "Tidemill looked good" + ", and good" * 30 + " until it broke."
    provider, _ = create_provider("x", [POST | {"text": text}], fields_name=fields_name)
    assert [hit.text for hit in await provider.run_search(TIDEMILL_QUERY)] == [text]


async def test_retry_after_follows_rate_limit_reset_header(create_provider):
    for name, path, header in [
        ("reddit", fakes.REDDIT_SEARCH_PATH, {"X-Ratelimit-Reset": 600}),
        ("x", fakes.X_SEARCH_PATH, {"x-rate-limit-reset": int(time.time()) + 600}),
    ]:
        provider, server = create_provider(name, [])
        server.routes[path] = FakeResponse({"type": "about:blank"}, 429, header)
        with pytest.raises(CallFailed) as exc_info:
            await provider.run_search(TIDEMILL_QUERY)
        assert (exc_info.value.retryable, exc_info.value.retry_after) == (True, pytest.approx(600, abs=60))


@pytest.mark.parametrize(
    ("response", "code"),
    [
        (FakeResponse({"type": "https://x.test/2/problems/usage-capped"}, 429), "source_quota"),
        (FakeResponse({}, 402), "source_quota"),
        (FakeResponse({"errors": [{"title": "Failed"}], "meta": {"result_count": 0}}), "source_error"),
    ],
)
async def test_x_permanent_errors_are_not_retryable(create_provider, response, code):
    provider, server = create_provider("x", [])
    server.routes[fakes.X_SEARCH_PATH] = response
    with pytest.raises(CallFailed) as exc_info:
        await provider.run_search(TIDEMILL_QUERY)
    assert (exc_info.value.code, exc_info.value.retryable) == (code, False)
