"""Tests of the web and scholarly search providers against fake APIs."""

import asyncio
import time
from datetime import date

import pytest

from app.errors import CallFailed, InvalidInput
from app.providers.search.arxiv import ArxivProvider
from app.providers.search_types import Filters, Query, SearchHit
from tests.fakes import search as fakes
from tests.fakes.server import FakeResponse

pytestmark = pytest.mark.anyio

MAY_FILTERS = Filters(published_after=date(2024, 5, 1), published_before=date(2024, 5, 31))
# Fictional data.
ARTICLES = {
    "Tidal mill (AC/DC?)": "A tidal mill stores seawater.\nIt grinds grain.\n\n\n== History ==\nIt is old.",
    "Windmill": "A windmill grinds grain & pumps water.",
}
WORKS = [
    {
        "id": "https://openalex.test/W1",
        "doi": "https://doi.test/10.1/a",
        "title": "Tidal mills",
        "publication_date": "2024-05-31",
        "primary_location": {"landing_page_url": "https://journal.test/a"},
        "abstract": "The tide turns the wheel.",
    },
    {"id": "https://openalex.test/W2", "title": "Tidal power", "publication_date": "2019-01-01"},
]
PAPERS = [
    {
        "id": f"http://arxiv.test/abs/{number}",
        "title": "Low-head tidal\n  mills",
        "summary": "  The tide turns\nthe wheel.",
        "published": f"{day}T23:30:00Z",
    }
    for number, day in enumerate(["2024-05-31", "2024-06-01"])
]


@pytest.fixture
def create_provider(create_registry, start_server):
    def build_provider(name, routes, **settings):
        server = start_server(routes)
        settings = {"tavily_api_key": fakes.TAVILY_KEY, f"{name}_base_url": server.url} | settings
        return create_registry(search_providers=name, **settings).research_providers[name], server

    return build_provider


@pytest.fixture
def no_arxiv_rate_limit(monkeypatch):
    monkeypatch.setattr(ArxivProvider, "rate_limit", None)


async def test_settings_select_research_providers(create_registry, closed_port_url):
    def list_provider_names(**settings):
        return list(create_registry(wikipedia_base_url=closed_port_url, **settings).research_providers)

    extra_settings = {
        "arxiv_base_url": closed_port_url,
        "tavily_base_url": closed_port_url,
        "tavily_api_key": "key",
    }
    assert list_provider_names(search_providers=None) == ["wikipedia"]
    assert list_provider_names(search_providers=None, **extra_settings) == ["tavily", "wikipedia", "arxiv"]
    assert list_provider_names(search_providers="arxiv, Tavily,arxiv", **extra_settings) == [
        "tavily",
        "arxiv",
    ]
    assert list_provider_names(search_providers="none", **extra_settings) == []


@pytest.mark.parametrize(
    ("settings", "setting_name"),
    [
        ({"search_providers": "wikipedia,hunter2"}, "SEARCH_PROVIDERS"),
        ({"search_providers": "none,wikipedia"}, "SEARCH_PROVIDERS"),
        ({"search_providers": ","}, "SEARCH_PROVIDERS"),
        ({"search_providers": "tavily"}, "TAVILY_API_KEY"),
        ({"search_providers": "searxng"}, "SEARXNG_BASE_URL"),
        ({"fetch_allow_hosts": "http://hunter2/"}, "FETCH_ALLOW_HOSTS"),
    ],
)
async def test_invalid_setting_error_has_name_but_not_value(create_registry, settings, setting_name):
    with pytest.raises(InvalidInput, match=f"^CITEWELL_{setting_name} must be") as exc_info:
        create_registry(**settings)
    assert exc_info.value.code == "invalid_setting"
    assert "hunter2" not in exc_info.value.message


async def test_tavily_hits_are_normalized(create_provider):
    results = [
        {
            "url": "https://a.test/x y",
            "title": "A\0 title\ud83d",
            "content": "Short",
            "raw_content": "![x](/x.png)One [link](/y).\r\nTwo\ud83d.",
            "published_date": "Thu, 02 May 2024 10:00:00 GMT",
        },
        {"url": "javascript:alert(1)", "title": "Script", "content": ""},
        {"url": "https://b.test/", "title": None, "content": None, "raw_content": " \n"},
    ]
    tavily, _ = create_provider("tavily", fakes.build_tavily_routes(lambda _: results))
    assert await tavily.run_search(Query("mills")) == [
        SearchHit("https://a.test/x%20y", "A title", "Short", "One link.\nTwo.", date(2024, 5, 2)),
        SearchHit("https://b.test/", "https://b.test/"),
    ]


async def test_tavily_filters_are_sent_and_applied_client_side(create_provider):
    results = [
        {"url": "https://other.test/", "title": "Elsewhere"},
        {"url": "https://ads.a.test/", "title": "Excluded"},
        {"url": "https://a.test/old", "title": "Old", "published_date": "2020-01-01"},
        {"url": "https://a.test/new", "title": "Undated"},
    ]
    tavily, server = create_provider("tavily", fakes.build_tavily_routes(lambda _: results))
    filters = Filters(("A.test",), ("ads.a.test",), MAY_FILTERS.published_after, MAY_FILTERS.published_before)
    assert [hit.title for hit in await tavily.run_search(Query("mills", 5, filters, news=True))] == [
        "Undated"
    ]
    request_body = server.requests[0].json
    assert (request_body["include_domains"], request_body["exclude_domains"]) == (["a.test"], ["ads.a.test"])
    assert (request_body["start_date"], request_body["end_date"], request_body["topic"]) == (
        "2024-05-01",
        "2024-06-01",
        "news",
    )


async def test_tavily_requests_stay_within_its_limits(create_provider):
    tavily, _ = create_provider(
        "tavily", fakes.build_tavily_routes(lambda _: [{"url": "https://in400.test/", "title": "Last"}])
    )
    filters = Filters(*(tuple(f"{prefix}{n}.test" for n in range(401)) for prefix in ("in", "out")))
    assert len(await tavily.run_search(Query("word " * 500, 99, filters))) == 1
    for day in date(2024, 5, 1), date.max:
        assert await tavily.run_search(Query("mills", 5, Filters(published_after=day, published_before=day)))
    assert await tavily.run_search(Query("x")) == []


async def test_hit_without_text_is_fetched_subject_to_filters(create_provider, start_server):
    site = start_server({"/a": "<p>The tide turns the wheel.</p>"})
    site.routes["/b"] = FakeResponse(
        status=302, headers={"Location": site.url.replace("127.0.0.1", "b.test")}
    )
    tavily, _ = create_provider("tavily", {}, fetch_allow_hosts="127.0.0.1,b.test")
    assert "The tide turns" in (await tavily.fetch_document(SearchHit(f"{site.url}/a", "A"))).text
    assert "Authorization" not in site.requests[-1].headers
    with pytest.raises(CallFailed, match="domain filters"):
        await tavily.fetch_document(SearchHit(f"{site.url}/b", "B"), Filters(exclude_domains=("b.test",)))


async def test_searxng_command_prefixes_are_stripped(create_provider):
    def echo_query(query):
        return [{"title": "No address"}] + [
            {"url": f"https://a.test/{n}", "title": query, "publishedDate": "2024-05-02T00:00:00"}
            for n in (1, 2)
        ]

    searxng, server = create_provider("searxng", fakes.build_searxng_routes(echo_query))
    hits = await searxng.run_search(Query("!!g css\n!important :de <3", 1, Filters(("a.test",)), news=True))
    assert hits == [
        SearchHit("https://a.test/1", "g css important de 3 site:a.test", published_at=date(2024, 5, 2))
    ]
    assert server.requests[0].query["categories"] == "news"


async def test_searxng_distinguishes_outage_from_empty_result(create_provider):
    empty_provider, _ = create_provider("searxng", fakes.build_searxng_routes(lambda _: []))
    assert await empty_provider.run_search(Query("mills")) == []
    failing_provider, _ = create_provider(
        "searxng", fakes.build_searxng_routes(lambda _: [], unresponsive=["engine"])
    )
    with pytest.raises(CallFailed, match="engines were not answering"):
        await failing_provider.run_search(Query("mills"))


async def test_searxng_error_explains_how_to_enable_json(create_provider):
    searxng, _ = create_provider("searxng", fakes.build_searxng_routes(lambda _: [], json_enabled=False))
    with pytest.raises(CallFailed, match=r"Add json to search\.formats"):
        await searxng.run_search(Query("mills"))


async def test_wikipedia_searches_and_fetches_article(create_provider):
    wikipedia, server = create_provider(
        "wikipedia", fakes.build_wikipedia_routes(ARTICLES), contact="me@example.org"
    )
    [hit] = await wikipedia.run_search(Query("What is a tidal mill?"))
    assert hit.url == f"{server.url}/wiki/Tidal_mill_(AC/DC%3F)"
    assert hit.snippet.startswith("A tidal mill stores")
    document = await wikipedia.fetch_document(hit)
    assert document.text == "A tidal mill stores seawater.\n\nIt grinds grain.\n\n## History\n\nIt is old."
    assert len(server.requests) == 2
    assert server.requests[0].headers["User-Agent"].endswith(" (me@example.org)")


async def test_wikipedia_formula_is_inlined(create_provider):
    def format_formula(symbols, tex):
        lines = "".join(f"        {symbol}\n" for symbol in symbols)
        return f"\n  \n    \n      \n{lines}      \n    \n    {{\\displaystyle {tex}}}\n  "

    extract = (
        f"A mill gives {format_formula('P=10', 'P=10^{3}')}\n watts "
        f"at a head of {format_formula('h', 'h')}, at most.\n"
        f"So:\n{format_formula('E', 'E')}\n\n\n== History ==\nIt is old."
    )
    wikipedia, _ = create_provider("wikipedia", fakes.build_wikipedia_routes({"Mill": extract}))
    document = await wikipedia.fetch_document(*await wikipedia.run_search(Query("mill")))
    assert document.text.split("\n\n") == [
        "A mill gives $P=10^{3}$ watts at a head of $h$, at most.",
        "So:",
        "$E$",
        "## History",
        "It is old.",
    ]


async def test_wikipedia_concurrency_is_limited_to_three(create_provider):
    active_requests, concurrency_samples = [], []

    def respond_slowly(request):
        active_requests.append(request)
        concurrency_samples.append(len(active_requests))
        time.sleep(0.05)
        active_requests.pop()
        return {"query": {"search": []}}

    wikipedia, _ = create_provider("wikipedia", {"/w/api.php": respond_slowly})
    await asyncio.gather(*(wikipedia.run_search(Query("mills")) for _ in range(8)))
    assert max(concurrency_samples) <= 3


async def test_wikipedia_falls_back_to_or_query(create_provider):
    wikipedia, _ = create_provider("wikipedia", fakes.build_wikipedia_routes(ARTICLES))
    [hit] = await wikipedia.run_search(
        Query("Who invented the windmill? " + " ".join(f"{n:x>40}" for n in range(20)))
    )
    assert hit.snippet == ARTICLES["Windmill"]
    assert await wikipedia.run_search(Query("quantum chromodynamics")) == []


async def test_wikipedia_is_not_queried_when_filtered_out(create_provider):
    wikipedia, server = create_provider("wikipedia", fakes.build_wikipedia_routes(ARTICLES))
    assert await wikipedia.run_search(Query("mill", filters=Filters(("a.test",)))) == []
    assert not server.requests


async def test_deleted_wikipedia_article_raises(create_provider):
    wikipedia, server = create_provider("wikipedia", fakes.build_wikipedia_routes(ARTICLES))
    with pytest.raises(CallFailed, match="no text"):
        await wikipedia.fetch_document(SearchHit(f"{server.url}/wiki/Gone", "Gone", ref="99"))


async def test_openalex_rebuilds_abstracts(create_provider):
    openalex, _ = create_provider(
        "openalex", fakes.build_openalex_routes(WORKS), openalex_api_key=fakes.OPENALEX_KEY
    )
    hits = await openalex.run_search(Query("What is tidal*?"))
    assert [(hit.url, hit.text) for hit in hits] == [
        ("https://doi.test/10.1/a", "The tide turns the wheel."),
        ("https://openalex.test/W2", None),
    ]


async def test_openalex_filters_by_date_and_publisher(create_provider):
    openalex, server = create_provider("openalex", fakes.build_openalex_routes(WORKS))
    assert [
        hit.title for hit in await openalex.run_search(Query("Who built tidal mills?", 5, MAY_FILTERS))
    ] == ["Tidal mills"]
    assert (
        server.requests[0].query["filter"]
        == "from_publication_date:2024-05-01,to_publication_date:2024-05-31"
    )
    [hit] = await openalex.run_search(Query("tidal", 5, Filters(("journal.test",))))
    assert hit.url == "https://journal.test/a"


async def test_arxiv_finds_abstracts_by_question_and_date(create_provider, no_arxiv_rate_limit):
    arxiv, server = create_provider("arxiv", fakes.build_arxiv_routes(PAPERS))
    [hit] = await arxiv.run_search(Query('How do "low-head" mills (ti:work) ANDNOT fail?', 5, MAY_FILTERS))
    assert (hit.title, hit.text) == ("Low-head tidal mills", "The tide turns the wheel.")
    assert "submittedDate:[202405010000 TO 202405312359]" in server.requests[0].query["search_query"]
    assert await arxiv.run_search(Query("chromodynamics")) == []


async def test_arxiv_requests_are_sequential_and_rate_limited(create_provider, monkeypatch):
    monkeypatch.setattr(ArxivProvider, "rate_limit", (1, 0.1))
    events = []

    def respond_slowly(_):
        events.append("in")
        time.sleep(0.15 if len(events) == 1 else 0)
        events.append("out")
        return fakes.build_arxiv_feed(PAPERS)

    arxiv, _ = create_provider("arxiv", {"/api/query": respond_slowly})
    start_time = time.monotonic()
    await asyncio.gather(*(arxiv.run_search(Query("mills")) for _ in range(4)))
    assert events == ["in", "out"] * 4
    assert time.monotonic() - start_time >= 0.34
