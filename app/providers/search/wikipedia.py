"""Wikipedia provider."""

import html
import re
from urllib.parse import quote

from app.config import ENV_PREFIX
from app.errors import CallFailed
from app.providers.document import Document
from app.providers.http.client import HttpResponse
from app.providers.search.base import ApiResponse, BaseSearchProvider
from app.providers.search.hit_normalization import clean_text
from app.providers.search.query_builder import extract_search_terms, search_with_or_fallback
from app.providers.search_types import NO_FILTERS, Filters, Query, SearchHit

API_PATH = "/w/api.php"
MAX_QUERY_CHARACTERS = 300
MAX_RESULTS = 50

_HEADING_PATTERN = re.compile(r"(={2,6}) (.+) \1")
# A formula is a run of indented lines: one for each symbol, then one with its TeX source.
_FORMULA_PATTERN = re.compile(
    r"\n  \n(?:    (?!\{\\).*+\n)*+    \{\\(?:displaystyle|textstyle|scriptstyle) (.*)\}\n  (?:\n(?!=))?"
)
_HTML_TAG_PATTERN = re.compile(r"<[^<>]*>")
_TRANSIENT_ERROR_PREFIXES = (
    "maxlag",
    "readonly",
    "internal_api_error",
    "cirrussearch-too-busy",
    "cirrussearch-backend",
)


class _SearchItem(ApiResponse):
    pageid: int
    title: str
    snippet: str = ""


class _SearchResult(ApiResponse):
    search: list[_SearchItem]


class _Page(ApiResponse):
    extract: str | None = None


class _PagesResult(ApiResponse):
    pages: list[_Page]


class _Error(ApiResponse):
    code: str


class _QueryResponse(ApiResponse):
    error: _Error | None = None
    query: _SearchResult | _PagesResult | None = None


class WikipediaProvider(BaseSearchProvider):
    """Runs full-text searches, and fetches articles as plain text through the extracts API."""

    name = "wikipedia"
    display_name = "Wikipedia"
    default_base_url = "https://en.wikipedia.org"
    enabled_by_default = True
    rate_limit = (50, 20)  # a burst of 50, then 150 a minute: within the limit of 200
    max_connections = 3

    async def fetch_raw_hits(self, query: Query) -> list[SearchHit]:
        site_url = self.base_url.removesuffix(API_PATH)
        if not query.filters.allows_url(site_url):
            return []

        async def search_terms(terms: str) -> list[SearchHit]:
            limit = min(query.limit, MAX_RESULTS)
            result = await self._query_api(
                _SearchResult, list="search", srsearch=terms, srlimit=limit, srprop="snippet"
            )
            return [
                SearchHit(
                    f"{site_url}/wiki/{quote(page.title.replace(' ', '_'), safe='/:,()', errors='replace')}",
                    page.title,
                    html.unescape(_HTML_TAG_PATTERN.sub("", page.snippet)),
                    ref=str(page.pageid),
                )
                for page in result.search
            ]

        return await search_with_or_fallback(
            extract_search_terms(query.text, MAX_QUERY_CHARACTERS), search_terms
        )

    async def fetch_document(self, hit: SearchHit, filters: Filters = NO_FILTERS) -> Document:
        if hit.ref is None:
            return await super().fetch_document(hit, filters)
        result = await self._query_api(_PagesResult, prop="extracts", explaintext=1, pageids=hit.ref)
        if not result.pages or not (text := _format_extract(result.pages[0].extract or "")):
            raise self.build_error("page_unreadable", "has no text for this article.")
        return Document(text, hit.title)

    def map_error_response(self, response: HttpResponse) -> CallFailed:
        if response.status == 429:
            return self.build_rate_limit_error(response, f"It allows more once {ENV_PREFIX}CONTACT is set.")
        if response.status == 403:
            problem = f"refused access (HTTP 403). Set {ENV_PREFIX}CONTACT to your email address or URL."
            return self.build_error("source_unauthorized", problem)
        return super().map_error_response(response)

    async def _query_api[Result: (_SearchResult, _PagesResult)](
        self, schema: type[Result], **params: object
    ) -> Result:
        data = await self.call_api(
            API_PATH, {"action": "query", "format": "json", "formatversion": 2, **params}
        )
        response = self.parse_response(_QueryResponse, data)
        if response.error:
            code = response.error.code
            if code == "ratelimited":
                raise self.build_error(
                    "source_rate_limited", "is limiting requests. Try again later.", retryable=True
                )
            code_suffix = f" ({code})" if re.fullmatch(r"[\w-]{1,60}", code, re.ASCII) else ""
            problem = f"reported an error{code_suffix}. Try again later."
            raise self.build_error(
                "source_error", problem, retryable=code.startswith(_TRANSIENT_ERROR_PREFIXES)
            )
        if not isinstance(response.query, schema):
            raise self.build_invalid_response_error()
        return response.query


def _format_extract(extract: str) -> str:
    """Convert `extract`, which has one paragraph per line and `== Title ==` headings, to Markdown."""
    blocks = []
    for line in clean_text(_FORMULA_PATTERN.sub(lambda match: f" ${match[1].strip()}$", extract)).split("\n"):
        if line := re.sub(" {2,}", " ", line.strip()):
            heading = _HEADING_PATTERN.fullmatch(line)
            blocks.append(f"{'#' * len(heading[1])} {heading[2]}" if heading else line)
    return "\n\n".join(blocks)
