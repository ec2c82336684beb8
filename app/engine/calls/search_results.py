"""Calls a search provider, and builds the key and the value that steps and the response cache share."""

import unicodedata
from dataclasses import dataclass, replace
from datetime import date
from hashlib import sha256

from app.engine.durability.steps import build_step_key
from app.engine.durability.stored_formats import QueryKey, StoredFormat, StoredSearchResult
from app.metrics import PROVIDER_CALLS
from app.providers.search_types import Query, SearchHit, SearchProvider
from app.schemas.base import get_utc_now
from app.schemas.results import Source
from app.store.cache import CachedResponse
from app.store.texts import StoredText

MAX_TITLE_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class SearchResult:
    """A search hit. If the provider sent the page text, `source` refers to it and `hit.text` is None."""

    provider: str
    hit: SearchHit
    source: Source | None


SEARCH_RESULTS_FORMAT = StoredFormat(list[SearchResult], list[StoredSearchResult])


def build_search_key(provider_name: str, query: Query) -> str:
    """Return the step and cache key of a search, ignoring case, whitespace and Unicode form in the text."""
    words = unicodedata.normalize("NFKC", query.text).casefold().split()
    query_key = QueryKey.model_validate(replace(query, text=" ".join(words)))
    return build_step_key("search", [provider_name, query_key])


def build_web_source(
    url: str, title: str, text: StoredText, published_at: date | None, page_count: int | None = None
) -> Source:
    """Return a `Source` whose ID is a hash of its URL, title, publication date and text."""
    title = " ".join(title.split())[:MAX_TITLE_CHARACTERS] or url
    digest = sha256(f"{url}\n{title}\n{published_at}\n{text.hash}".encode()).hexdigest()[:16]
    return Source(
        id=f"src_{digest}",
        title=title,
        url=url,
        content_hash=text.hash,
        retrieved_at=get_utc_now(),
        published_at=published_at,
        pages=page_count,
    )


async def search_provider(provider: SearchProvider, query: Query) -> CachedResponse:
    """Call `provider` once, without retries, and return its serialized results."""
    hits = await provider.run_search(query)
    PROVIDER_CALLS.labels(provider.name).inc()
    return _serialize_hits(provider.name, hits)


def _serialize_hits(provider_name: str, hits: list[SearchHit]) -> CachedResponse:
    results, texts = [], []
    for hit in hits:
        source = None
        if hit.text:
            texts.append(StoredText.from_text(hit.text))
            source = build_web_source(hit.url, hit.title, texts[-1], hit.published_at)
        results.append(SearchResult(provider_name, replace(hit, text=None), source))
    return CachedResponse(SEARCH_RESULTS_FORMAT.serialize_value(results), texts)
