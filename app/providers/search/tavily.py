"""Tavily provider."""

from datetime import date, timedelta

from app.errors import CallFailed
from app.providers.http.client import HttpResponse
from app.providers.search.base import ApiResponse, BaseSearchProvider
from app.providers.search.hit_normalization import parse_date
from app.providers.search.query_builder import sanitize_query
from app.providers.search_types import Query, SearchHit, normalize_domains

MIN_QUERY_CHARACTERS = 2
MAX_QUERY_CHARACTERS = 399
MAX_RESULTS = 20
MAX_INCLUDED_DOMAINS = 300
MAX_EXCLUDED_DOMAINS = 150


class _Result(ApiResponse):
    url: str
    title: str | None = None
    content: str | None = None
    raw_content: str | None = None
    published_date: str | None = None


class _SearchResponse(ApiResponse):
    results: list[_Result]


class TavilyProvider(BaseSearchProvider):
    """Searches the web through Tavily, whose hits include the page text."""

    name = "tavily"
    display_name = "Tavily"
    is_general_web = True
    default_base_url = "https://api.tavily.com"
    requires_api_key = True

    async def fetch_raw_hits(self, query: Query) -> list[SearchHit]:
        text = sanitize_query(query.text, MAX_QUERY_CHARACTERS)
        if len(text) < MIN_QUERY_CHARACTERS:
            return []
        filters = query.filters
        included_domains = normalize_domains(filters.include_domains)
        # Tavily's `end_date` is exclusive, and is rejected if it equals `start_date`.
        last_date = filters.published_before or date.max
        body = {
            "query": text,
            "max_results": min(query.limit, MAX_RESULTS),
            "search_depth": "basic",
            "topic": "news" if query.news else "general",
            "include_raw_content": "markdown",
            # A truncated list would exclude the other domains. Hits are always filtered client-side too.
            "include_domains": included_domains if len(included_domains) <= MAX_INCLUDED_DOMAINS else None,
            "exclude_domains": normalize_domains(filters.exclude_domains)[:MAX_EXCLUDED_DOMAINS],
            "start_date": filters.published_after and filters.published_after.isoformat(),
            "end_date": last_date < date.max and (last_date + timedelta(days=1)).isoformat(),
        }
        data = await self.call_api(
            "/search",
            body={name: value for name, value in body.items() if value},
            headers={"Authorization": f"Bearer {self.api_key}"},
        )
        return [
            SearchHit(
                result.url,
                result.title or "",
                result.content or "",
                result.raw_content,
                parse_date(result.published_date),
            )
            for result in self.parse_response(_SearchResponse, data).results
        ]

    def map_error_response(self, response: HttpResponse) -> CallFailed:
        if response.status in (432, 433):
            problem = f"has reached the account's usage limit (HTTP {response.status}). Raise it at Tavily."
            return self.build_error("source_quota", problem)
        if response.status == 434:
            return self.build_rate_limit_error(response)
        return super().map_error_response(response)
