"""arXiv provider. A hit's text is the abstract, because arXiv's terms prohibit redistributing papers."""

from datetime import date
from xml.etree import ElementTree

from app.errors import CallFailed
from app.providers.http.client import HttpResponse
from app.providers.search.base import BaseSearchProvider
from app.providers.search.hit_normalization import parse_date
from app.providers.search.query_builder import extract_search_terms, search_with_or_fallback
from app.providers.search_types import Query, SearchHit

MAX_QUERY_CHARACTERS = 300
MAX_RESULTS = 100

_ATOM_NAMESPACE = "{http://www.w3.org/2005/Atom}"
_MIN_DATE, _MAX_DATE = date(1900, 1, 1), date(2999, 12, 31)


class ArxivProvider(BaseSearchProvider):
    """Searches preprints through arXiv's Atom API."""

    name = "arxiv"
    display_name = "arXiv"
    default_base_url = "https://export.arxiv.org"
    rate_limit = (1, 3)
    max_connections = 1

    async def fetch_raw_hits(self, query: Query) -> list[SearchHit]:
        if self.base_url == self.default_base_url and not query.filters.allows_url("https://arxiv.org"):
            return []
        after, before = query.filters.published_after, query.filters.published_before

        async def search_terms(terms: str) -> list[SearchHit]:
            if after or before:
                start_date, end_date = max(after or _MIN_DATE, _MIN_DATE), min(before or _MAX_DATE, _MAX_DATE)
                terms = f"({terms}) AND submittedDate:[{start_date:%Y%m%d}0000 TO {end_date:%Y%m%d}2359]"
            limit = min(query.limit, MAX_RESULTS)
            params = {"search_query": terms, "start": 0, "max_results": limit, "sortBy": "relevance"}
            return self._parse_feed(await self.call_api("/api/query", params))

        words = extract_search_terms(query.text, MAX_QUERY_CHARACTERS)
        terms = [f"all:{word}" if word.isalnum() else f'all:"{word}"' for word in words]
        return await search_with_or_fallback(terms, search_terms, and_separator=" AND ")

    def map_error_response(self, response: HttpResponse) -> CallFailed:
        # arXiv also signals rate limiting with HTTP 406, and with HTTP 200 and the body "Rate exceeded."
        return (
            self.build_rate_limit_error(response)
            if response.status == 406
            else super().map_error_response(response)
        )

    def _parse_feed(self, data: bytes) -> list[SearchHit]:
        if data.lstrip().startswith(b"Rate exceeded"):
            raise self.build_error(
                "source_rate_limited", "is limiting requests. Try again later.", retryable=True
            )
        try:
            feed = ElementTree.fromstring(data)
        except ElementTree.ParseError, ValueError, LookupError:
            raise self.build_invalid_response_error() from None
        if feed.tag != f"{_ATOM_NAMESPACE}feed":
            raise self.build_invalid_response_error()
        hits = []
        for entry in feed.iterfind(f"{_ATOM_NAMESPACE}entry"):
            url, title, abstract, published = (
                " ".join(entry.findtext(_ATOM_NAMESPACE + field, "").split())
                for field in ("id", "title", "summary", "published")
            )
            if "/api/errors" in url:
                raise self.build_error("source_error", "reported an error in the search. Try other words.")
            if not url:
                raise self.build_invalid_response_error()
            hits.append(SearchHit(url, title, abstract, abstract, parse_date(published)))
        return hits
