"""OpenAlex provider. A hit's text is the work's abstract."""

from app.errors import CallFailed
from app.providers.http.client import HttpResponse
from app.providers.search.base import ApiResponse, BaseSearchProvider
from app.providers.search.hit_normalization import parse_date
from app.providers.search.query_builder import extract_search_terms, search_with_or_fallback
from app.providers.search_types import Filters, Query, SearchHit

MAX_QUERY_CHARACTERS = 300
MAX_RESULTS = 100
# A 429 with a longer Retry-After than this means that the daily quota is exhausted.
MAX_RETRY_AFTER_SECONDS = 120


class _Location(ApiResponse):
    landing_page_url: str | None = None


class _Work(ApiResponse):
    id: str
    doi: str | None = None
    title: str | None = None
    publication_date: str | None = None
    primary_location: _Location | None = None
    abstract_inverted_index: dict[str, list[int]] | None = None


class _SearchResponse(ApiResponse):
    results: list[_Work]


class OpenAlexProvider(BaseSearchProvider):
    """Searches scholarly works through the OpenAlex API."""

    name = "openalex"
    display_name = "OpenAlex"
    default_base_url = "https://api.openalex.org"
    rate_limit = (50, 1)  # even with a full burst, within the limit of 100 a second

    async def fetch_raw_hits(self, query: Query) -> list[SearchHit]:
        filters = query.filters
        bounds = {"from": filters.published_after, "to": filters.published_before}
        # Domains can only be filtered client-side, and a search costs the same for any page size.
        has_domain_filter = filters.include_domains or filters.exclude_domains
        params = {
            "per_page": MAX_RESULTS if has_domain_filter else min(query.limit, MAX_RESULTS),
            "select": ",".join(_Work.model_fields),
            "filter": ",".join(f"{prefix}_publication_date:{day}" for prefix, day in bounds.items() if day),
            "api_key": self.api_key,
        }

        async def search_terms(terms: str) -> list[SearchHit]:
            data = await self.call_api("/works", {"search": terms} | {k: v for k, v in params.items() if v})
            return [_build_hit(work, filters) for work in self.parse_response(_SearchResponse, data).results]

        return await search_with_or_fallback(
            extract_search_terms(query.text, MAX_QUERY_CHARACTERS), search_terms
        )

    def map_error_response(self, response: HttpResponse) -> CallFailed:
        if response.status == 429 and (response.retry_after or 0) > MAX_RETRY_AFTER_SECONDS:
            problem = (
                f"has no quota left for today (HTTP 429). A key in {self.api_key_setting} has a larger one."
            )
            return self.build_error("source_quota", problem)
        if response.status in (403, 429):
            return self.build_rate_limit_error(response, "If this persists, the daily quota is exhausted.")
        return super().map_error_response(response)


def _build_hit(work: _Work, filters: Filters) -> SearchHit:
    # Domain filters apply to the publisher's landing page, if known. A DOI only redirects there.
    landing_page = work.primary_location and work.primary_location.landing_page_url
    has_domain_filter = filters.include_domains or filters.exclude_domains
    url = (landing_page or work.doi if has_domain_filter else work.doi or landing_page) or work.id
    positioned_words = sorted(
        (position, word)
        for word, positions in (work.abstract_inverted_index or {}).items()
        for position in positions
    )
    abstract = " ".join(word for _, word in positioned_words)
    return SearchHit(url, work.title or "", abstract, abstract, parse_date(work.publication_date))
