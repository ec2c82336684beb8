"""Provider-independent search types: queries, filters, hits and the provider protocol."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from typing import Protocol

from app.providers.document import Document
from app.providers.http.url import Url

_TRACKING_PARAM_PATTERN = re.compile(
    r"(?:utm_\w+|gclid|gbraid|wbraid|dclid|fbclid|msclkid|yclid|igshid|srsltid|mc_[ce]id|_ga|_gl|_hs(?:enc|mi))(?:=|$)",
    re.IGNORECASE,
)
# The standard reciprocal rank fusion constant: agreement between rankings outweighs a small difference in
# rank within one.
_RRF_K = 60


@lru_cache(maxsize=256)
def normalize_domains(domains: tuple[str, ...]) -> tuple[str, ...]:
    """Return the host names in `domains`, which may include wildcards (`*.example.org`) and URLs.

    Entries without a valid host are omitted.
    """
    hosts = []
    for domain in domains:
        with suppress(ValueError):
            text = domain.strip().lstrip("*.")
            hosts.append(Url.from_string(text if "://" in text else f"http://{text}").host)
    return tuple(hosts)


@dataclass(frozen=True, slots=True)
class Filters:
    """Domain and publication date restrictions on search hits and fetched pages."""

    include_domains: tuple[str, ...] = ()
    exclude_domains: tuple[str, ...] = ()
    published_after: date | None = None
    published_before: date | None = None

    def allows_url(self, url: str) -> bool:
        """Return whether `url` passes the domain filters.

        A domain matches itself and its subdomains, and exclusion takes precedence. A malformed URL never
        passes.
        """
        try:
            host = "." + Url.from_string(url).host
        except ValueError:
            return False

        def matches_domains(domains: tuple[str, ...]) -> bool:
            return any(host.endswith("." + name) for name in normalize_domains(domains))

        return not matches_domains(self.exclude_domains) and (
            not self.include_domains or matches_domains(self.include_domains)
        )

    def allows_date(self, day: date | None) -> bool:
        """Return whether `day` is within the inclusive date bounds. None (an undated page) passes."""
        return day is None or (self.published_after or date.min) <= day <= (self.published_before or date.max)


NO_FILTERS = Filters()


@dataclass(frozen=True, slots=True)
class Query:
    """A search request. `limit` is the maximum number of hits, and `news` requests news results."""

    text: str
    limit: int = 5
    filters: Filters = NO_FILTERS
    news: bool = False


@dataclass(frozen=True, slots=True)
class SearchHit:
    """A search result. `text` is the page text if the provider sent it; `ref` is the provider's page ID."""

    url: str
    title: str
    snippet: str = ""
    text: str | None = None
    published_at: date | None = None
    ref: str | None = None


class SearchProvider(Protocol):
    """A search API. Each call is a single attempt with a timeout, and raises `CallFailed` on failure."""

    name: str
    is_general_web: bool
    max_cache_seconds: float | None  # the longest cache TTL that the provider's terms allow, if limited

    async def run_search(self, query: Query) -> list[SearchHit]: ...

    async def fetch_document(self, hit: SearchHit, filters: Filters = NO_FILTERS) -> Document:
        """Fetch the text of a `hit` that has none. Redirect targets must pass `filters`."""
        ...

    def get_document_cache_key(self, hit: SearchHit) -> str | None:
        """Return the cache key for `fetch_document(hit)`, or None if the result must not be cached."""
        ...


def canonicalize_url(url: str) -> str:
    """Return a deduplication key that is equal for equivalent forms of `url`."""
    try:
        parsed_url = Url.from_string(url)
    except ValueError:
        return url
    path, _, query = parsed_url.target.partition("?")
    filtered_query = "&".join(
        part for part in query.split("&") if part and not _TRACKING_PARAM_PATTERN.match(part)
    )
    target = f"{path}?{filtered_query}" if filtered_query else path
    return parsed_url.origin + re.sub(r"%[0-9a-fA-F]{2}", lambda escape: escape[0].upper(), target)


def merge_by_rank(rankings: Sequence[Sequence[SearchHit]]) -> list[SearchHit]:
    """Merge `rankings` by reciprocal rank fusion, removing duplicates. The earlier ranking wins ties.

    The first hit of each page is kept, and its missing text and date are filled in from its duplicates.
    """
    merged: dict[str, SearchHit] = {}
    scores: dict[str, float] = {}
    for hits in rankings:
        ranks: dict[str, int] = {}
        for rank, hit in enumerate(hits):
            key = canonicalize_url(hit.url)
            ranks.setdefault(key, rank)
            first_hit = merged.setdefault(key, hit)
            if first_hit is not hit:
                merged[key] = replace(
                    first_hit,
                    text=first_hit.text or hit.text,
                    published_at=first_hit.published_at or hit.published_at,
                )
        for key, rank in ranks.items():
            scores[key] = scores.get(key, 0) + 1 / (_RRF_K + rank)
    return [merged[key] for key in sorted(merged, key=lambda key: -scores[key])]
