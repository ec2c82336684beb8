"""Web searches and page fetches as recorded steps."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from app.engine.calls.budget import BudgetStage, BudgetTracker, build_budget_error
from app.engine.calls.response_cache import ResponseCache
from app.engine.calls.search_results import (
    SEARCH_RESULTS_FORMAT,
    SearchResult,
    build_search_key,
    build_web_source,
    search_provider,
)
from app.engine.durability.journal import Journal
from app.engine.durability.steps import StepRecorder, build_step_key, get_elapsed_ms
from app.engine.durability.stored_formats import FiltersKey, StoredFormat, StoredPage
from app.providers.document import Document
from app.providers.registry import ProviderRegistry
from app.providers.search_types import NO_FILTERS, Filters, Query, SearchHit
from app.schemas.collections import UnreadPart
from app.schemas.page_ranges import list_unread_parts
from app.schemas.results import Source
from app.store.cache import CachedResponse
from app.store.journal import Charge
from app.store.texts import StoredText

MAX_CONCURRENT_FETCHES = 20


@dataclass(frozen=True, slots=True)
class FetchedPage:
    """A fetched page's source and links."""

    source: Source
    links: tuple[tuple[str, str], ...]


PAGE_FORMAT = StoredFormat(FetchedPage, StoredPage)


@dataclass(slots=True)
class RunSources:
    """A run's sources by ID, and by content hash the texts that it has loaded since it last started."""

    sources: dict[str, Source]
    texts: dict[str, StoredText]


class WebCaller:
    """Makes the searches and page fetches of one run."""

    def __init__(
        self,
        providers: ProviderRegistry,
        cache: ResponseCache,
        steps: StepRecorder,
        budget: BudgetTracker,
        journal: Journal,
        run_sources: RunSources,
        bypass_cache: bool,
    ) -> None:
        self._providers = providers
        self._cache = cache
        self._steps = steps
        self._budget = budget
        self._journal = journal
        self._run_sources = run_sources
        self._bypass_cache = bypass_cache
        self._search_indexes: dict[str, int] = {}
        self._fetch_semaphore = asyncio.Semaphore(MAX_CONCURRENT_FETCHES)

    def is_general_web(self, provider_name: str) -> bool:
        return self._providers.providers[provider_name].is_general_web

    async def run_search(self, provider_name: str, query: Query) -> list[SearchResult]:
        """Return the provider's results for `query`, from the recorded step, the cache or the provider."""
        key, provider = build_search_key(provider_name, query), self._providers.providers[provider_name]
        search_index = self._search_indexes.setdefault(key, len(self._search_indexes))

        async def execute_step() -> list[SearchResult]:
            if search_index >= self._budget.max_searches:
                raise build_budget_error("searches")
            start_time, provider_called = time.monotonic(), False

            async def call_provider() -> CachedResponse:
                nonlocal provider_called
                response = await self._steps.retry_call("search", lambda: search_provider(provider, query))
                self._budget.add_charge(Charge(searches=1))
                provider_called = True
                return response

            async with self._budget.enforce_deadline(BudgetStage.RESEARCH):
                response = await self._cache.get_or_fetch_response(
                    key, provider, call_provider, bypass_cache=self._bypass_cache
                )
            results = SEARCH_RESULTS_FORMAT.parse_value(response.value)
            added_count = self._stage_new_sources(
                [result.source for result in results if result.source], response.texts
            )
            self._journal.stage_event(
                "search",
                {
                    "provider_id": provider_name,
                    "query": query.text,
                    "results": len(results),
                    "urls": [result.hit.url for result in results],
                    "sources_added": added_count,
                    "cached": not provider_called,
                    "duration_ms": get_elapsed_ms(start_time),
                },
            )
            return results

        results = await self._steps.run_step(key, SEARCH_RESULTS_FORMAT, execute_step)
        for source in (result.source for result in results if result.source):
            self._run_sources.sources.setdefault(source.id, source)
        return results

    async def fetch_source(self, result: SearchResult, filters: Filters = NO_FILTERS) -> Source:
        """Return the source of `result`, fetching the page unless the provider already sent its text."""
        if result.source:
            return result.source
        hit, provider = result.hit, self._providers.providers[result.provider]

        async def download_page() -> CachedResponse:
            return await self._download_page(hit, lambda: provider.fetch_document(hit, filters))

        async def download_with_cache() -> CachedResponse:
            key = build_step_key("record", [provider.name, provider.get_document_cache_key(hit)])
            return await self._cache.get_or_fetch_response(
                key, provider, download_page, bypass_cache=self._bypass_cache
            )

        fetch_response = download_with_cache if provider.get_document_cache_key(hit) else download_page
        return (
            await self._run_fetch_step(hit.url, FiltersKey.model_validate(filters), fetch_response)
        ).source

    async def fetch_url(self, url: str, with_links: bool = False) -> FetchedPage:
        def download_page() -> Awaitable[CachedResponse]:
            return self._download_page(
                SearchHit(url, ""), lambda: self._providers.fetch_page(url, with_links=with_links)
            )

        return await self._run_fetch_step(url, with_links, download_page)

    async def _download_page(
        self, hit: SearchHit, read_document: Callable[[], Awaitable[Document]]
    ) -> CachedResponse:
        document = await self._steps.retry_call("fetch", read_document)
        text = StoredText.from_text(document.text)
        title, published_at = hit.title or document.title or "", document.published_at or hit.published_at
        unread_parts = (UnreadPart(name=part.name, reason=part.reason) for part in document.unread)
        source = build_web_source(hit.url, title, text, published_at, document.pages).model_copy(
            update={
                "ocr_pages": list(document.ocr_pages),
                "unread": list_unread_parts(document.pages_without_text, document.blank_pages, unread_parts),
            }
        )
        return CachedResponse(PAGE_FORMAT.serialize_value(FetchedPage(source, document.links)), [text])

    async def _run_fetch_step(
        self, url: str, options: FiltersKey | bool, fetch_response: Callable[[], Awaitable[CachedResponse]]
    ) -> FetchedPage:
        """Fetch a page as a recorded step, whose key is derived from `url` and `options`."""

        async def execute_step() -> FetchedPage:
            async with self._fetch_semaphore, self._budget.enforce_deadline(BudgetStage.RESEARCH):
                start_time = time.monotonic()
                response = await fetch_response()
            page = PAGE_FORMAT.parse_value(response.value)
            added_count = self._stage_new_sources([page.source], response.texts)
            self._journal.stage_event(
                "fetch", {"url": url, "sources_added": added_count, "duration_ms": get_elapsed_ms(start_time)}
            )
            return page

        page = await self._steps.run_step(build_step_key("fetch", [url, options]), PAGE_FORMAT, execute_step)
        self._run_sources.sources[page.source.id] = page.source
        return page

    def _stage_new_sources(self, sources: list[Source], texts: Iterable[StoredText]) -> int:
        """Stage the sources that are new to this run, with their texts, and return their count."""
        new_sources = {source.id: source for source in sources if source.id not in self._run_sources.sources}
        required_hashes = {source.content_hash for source in new_sources.values()}
        new_texts = {text.hash: text for text in texts if text.hash in required_hashes}
        self._journal.stage_sources(new_sources.values(), new_texts.values())
        self._run_sources.texts |= new_texts
        self._run_sources.sources |= new_sources
        return len(new_sources)
