"""Fake search APIs. Each builder returns `FakeServer` routes that reject what the real API rejects.

A `search` callback takes the query and returns the results, or a `FakeResponse` to send instead.
"""

import re
from datetime import date
from xml.sax.saxutils import escape

from tests.fakes.server import FakeResponse

TAVILY_KEY = "tvly-fake-key"
OPENALEX_KEY = "openalex-fake-key"


def build_tavily_routes(search):
    """Return Tavily routes, which ignore filters.

    Results are {"url", "title", "content", "raw_content"?, "published_date"?}.
    """

    def build_error(status, error):
        return FakeResponse({"detail": {"error": error}}, status)

    def handle_request(request):
        if request.headers.get("Authorization") != f"Bearer {TAVILY_KEY}":
            return build_error(401, "Unauthorized: missing or invalid API key.")
        if request.method != "POST" or request.headers.get("Content-Type") != "application/json":
            return build_error(400, "Send a JSON POST.")
        body = request.json
        limit = body.get("max_results", 5)
        if not (
            2 <= len(body.get("query", "")) <= 400
            and body.get("start_date", "0") < body.get("end_date", "A")
            and 0 <= limit <= 20
            and body.get("search_depth", "basic") in ("basic", "advanced", "fast", "ultra-fast")
            and body.get("topic", "general") in ("general", "news", "finance")
            and body.get("include_raw_content", False) in (False, True, "markdown", "text")
            and len(body.get("include_domains", [])) <= 300
            and len(body.get("exclude_domains", [])) <= 150
            and all(
                re.fullmatch(r"\d{4}-\d\d-\d\d", body[k]) for k in ("start_date", "end_date") if k in body
            )
        ):
            return build_error(400, "A parameter is out of range.")
        matches = search(body["query"])
        if isinstance(matches, FakeResponse):
            return matches
        overrides = {} if body.get("include_raw_content") else {"raw_content": None}
        results = [
            {"score": 1 / (rank + 1), "raw_content": None} | result | overrides
            for rank, result in enumerate(matches[:limit])
        ]
        return {"query": body["query"], "results": results, "response_time": 0.1, "request_id": "fake"}

    return {"/search": handle_request}


def build_searxng_routes(search, *, json_enabled=True, unresponsive=()):
    """Return SearXNG routes. Results are {"url"?, "title", "content", "publishedDate"?}."""

    def handle_request(request):
        if request.query.get("format") != "json":
            return "<html><body>Results</body></html>"
        if not json_enabled:
            return FakeResponse("Forbidden", 403)
        if not request.query.get("q"):
            return FakeResponse({"error": "No query"}, 400)
        words = request.query["q"].split()
        if any(word.startswith("!!") for word in words):
            return FakeResponse(status=302, headers={"Location": "/another-engine"})
        matches = search(" ".join(word for word in words if word[0] not in "!:<"))
        if isinstance(matches, FakeResponse):
            return matches
        results = [{"engines": ["fake"], "score": 1.0} | result for result in matches]
        return {"results": results, "unresponsive_engines": [[name, "timeout"] for name in unresponsive]}

    return {"/search": handle_request}


def _matches_query(query, text):
    """Return whether `text` contains all terms of `query`, or any of them if they are joined by OR."""
    text_words = set(re.findall(r"\w+", text.lower()))
    terms = [re.findall(r"\w+", term.lower()) for term in query.split() if term not in ("AND", "OR")]
    return (any if " OR " in query else all)(text_words.issuperset(term) for term in terms)


def build_wikipedia_routes(articles):
    """Return Wikipedia routes. `articles` maps a title to its extract, and page IDs start at 1."""
    pages = dict(enumerate(articles.items(), 1))

    def build_error(code):
        return {"error": {"code": code, "info": "The request was refused."}}

    def handle_request(request):
        params = request.query
        if not request.headers.get("User-Agent"):
            return FakeResponse("Please set a user agent.", 403)
        if (params.get("action"), params.get("format"), params.get("formatversion")) != (
            "query",
            "json",
            "2",
        ):
            return build_error("badvalue")
        if params.get("list") == "search":
            if not 0 < len(params.get("srsearch", "")) <= 300:
                return build_error("cirrussearch-query-too-long" if "srsearch" in params else "missingparam")
            matches = [
                {
                    "pageid": page_id,
                    "title": title,
                    "snippet": f'<span class="searchmatch">{escape(text[:80])}</span>',
                }
                for page_id, (title, text) in pages.items()
                if _matches_query(params["srsearch"], f"{title} {text}")
            ]
            return {"query": {"search": matches[: int(params.get("srlimit", 10))]}}
        if params.get("prop") != "extracts" or "explaintext" not in params or not params["pageids"].isdigit():
            return build_error("badvalue")
        page_id = int(params["pageids"])
        page = (
            dict(zip(("title", "extract"), pages[page_id], strict=True))
            if page_id in pages
            else {"missing": True}
        )
        return {"query": {"pages": [{"pageid": page_id} | page]}}

    return {"/w/api.php": handle_request}


def build_openalex_routes(works):
    """Return OpenAlex routes. `works` are OpenAlex records whose "abstract" is sent as an inverted index."""

    def build_record(work):
        index = {}
        for position, word in enumerate(work.get("abstract", "").split()):
            index.setdefault(word, []).append(position)
        return {k: v for k, v in work.items() if k != "abstract"} | {"abstract_inverted_index": index or None}

    def handle_request(request):
        terms, limit = request.query.get("search", ""), int(request.query.get("per_page", 25))
        if request.query.get("api_key", OPENALEX_KEY) != OPENALEX_KEY:
            return FakeResponse(
                {"error": "Unauthorized", "message": f"Bad key {request.query['api_key']}"}, 401
            )
        if "?" in terms or "*" in terms or not 1 <= limit <= 100:
            return FakeResponse({"error": "Invalid query parameters error.", "message": terms}, 400)
        bounds = dict(part.split(":") for part in request.query.get("filter", "").split(",") if part)
        start_date, end_date = (
            bounds.get("from_publication_date", "0"),
            bounds.get("to_publication_date", "9"),
        )
        matches = [
            build_record(work)
            for work in works
            if _matches_query(terms, f"{work.get('title')} {work.get('abstract', '')}")
            and start_date <= work.get("publication_date", start_date) <= end_date
        ]
        return {"meta": {"count": len(matches)}, "results": matches[:limit]}

    return {"/works": handle_request}


def build_arxiv_feed(papers):
    entries = "".join(
        "<entry>" + "".join(f"<{name}>{escape(value)}</{name}>" for name, value in paper.items()) + "</entry>"
        for paper in papers
    )
    feed = f'<?xml version="1.0" encoding="UTF-8"?><feed xmlns="http://www.w3.org/2005/Atom">{entries}</feed>'
    return FakeResponse(feed, headers={"Content-Type": "application/atom+xml"})


def build_arxiv_routes(papers):
    """Return arXiv routes. Each paper is {"id", "title", "summary", "published"}."""
    term_regex = r'all:(?:\w+|"[^"]+")'

    def handle_request(request):
        terms, start_date, end_date = request.query.get("search_query", ""), date.min, date.max
        if date_match := re.fullmatch(r"\((.+)\) AND submittedDate:\[(\d{8})\d{4} TO (\d{8})\d{4}\]", terms):
            terms, start_date, end_date = (
                date_match[1],
                date.fromisoformat(date_match[2]),
                date.fromisoformat(date_match[3]),
            )
        if not re.fullmatch(rf"{term_regex}(?: (?:AND|OR) {term_regex})*", terms):
            return build_arxiv_feed([{"id": "http://arxiv.org/api/errors#bad_query", "title": "Error"}])
        matches = [
            paper
            for paper in papers
            if _matches_query(terms.replace("all:", ""), f"{paper['title']} {paper['summary']}")
            and start_date <= date.fromisoformat(paper["published"][:10]) <= end_date
        ]
        return build_arxiv_feed(matches[: int(request.query.get("max_results", 10))])

    return {"/api/query": handle_request}
