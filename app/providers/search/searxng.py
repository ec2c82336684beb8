"""SearXNG provider."""

import re

from app.errors import CallFailed
from app.providers.http.client import HttpResponse
from app.providers.search.base import ApiResponse, BaseSearchProvider
from app.providers.search.hit_normalization import parse_date
from app.providers.search.query_builder import sanitize_query
from app.providers.search_types import Query, SearchHit, normalize_domains

MAX_QUERY_CHARACTERS = 400
MAX_SITE_OPERATORS = 5

# At the start of a word, these characters select an engine, a redirect, a language or a timeout.
_COMMAND_PREFIX_PATTERN = re.compile(r"(?<!\S)[!:<]+")


class _Result(ApiResponse):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    publishedDate: str | None = None


class _SearchResponse(ApiResponse):
    results: list[_Result]
    unresponsive_engines: list[object] = []  # noqa: RUF012 - pydantic copies defaults


class SearxngProvider(BaseSearchProvider):
    """Searches the web through a SearXNG instance that the operator hosts."""

    name = "searxng"
    display_name = "SearXNG"
    is_general_web = True

    async def fetch_raw_hits(self, query: Query) -> list[SearchHit]:
        text = _COMMAND_PREFIX_PATTERN.sub("", sanitize_query(query.text, MAX_QUERY_CHARACTERS)).strip()
        if not text:
            return []
        # SearXNG has no domain filter, but passes `site:` operators to its engines.
        sites = normalize_domains(query.filters.include_domains)
        if 0 < len(sites) <= MAX_SITE_OPERATORS:
            text += " " + " OR ".join(f"site:{site}" for site in sites)
        params = {"q": text, "format": "json", "categories": "news" if query.news else "general"}
        response = self.parse_response(_SearchResponse, await self.call_api("/search", params))
        if not response.results and response.unresponsive_engines:
            problem = (
                "had no results while some of its engines were not answering. Check the instance's engines."
            )
            raise self.build_error("source_error", problem, retryable=True)
        return [
            SearchHit(
                result.url,
                result.title or "",
                result.content or "",
                published_at=parse_date(result.publishedDate),
            )
            for result in response.results
            if result.url
        ]

    def map_error_response(self, response: HttpResponse) -> CallFailed:
        if response.status == 403:
            problem = "refused access (HTTP 403). Add json to search.formats in the instance's settings.yml."
            return self.build_error("source_unauthorized", problem)
        if response.status == 429:
            error = self.build_rate_limit_error(response, "Exempt this machine from the instance's limiter.")
            # SearXNG's own limiter sends no Retry-After, and counts JSON requests per hour.
            error.retryable = error.retry_after is not None
            return error
        return super().map_error_response(response)
