"""Searches external providers, fetches the resulting pages and records what failed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from app.engine.calls.budget import BUDGET_SPENT
from app.engine.calls.search_results import SearchResult
from app.engine.calls.web import FetchedPage
from app.engine.context import Context
from app.engine.durability.steps import gather_settled
from app.errors import CallFailed
from app.providers.search_types import NO_FILTERS, Filters, Query, canonicalize_url, merge_by_rank
from app.schemas.results import Source, Unread
from app.schemas.search import LEXICAL_NOTICES
from app.workflows.common.unread_files import UnreadFiles

MAX_UNREAD_IN_REPORT = 10


@dataclass(frozen=True, slots=True)
class FailedSearch:
    provider: str
    query: str
    failure: CallFailed


@dataclass(slots=True)
class SourceFetcher:
    """Runs the searches and page fetches of one run, skipping duplicate URLs and tracking failures."""

    context: Context
    search_count: int = 0
    successful_providers: set[str] = field(default_factory=set)
    failed_searches: list[FailedSearch] = field(default_factory=list)
    failed_fetches: dict[str, CallFailed] = field(default_factory=dict)
    _seen_urls: set[str] = field(default_factory=set)

    async def run_searches(
        self, providers_by_query: Mapping[Query, Sequence[str]]
    ) -> list[list[SearchResult]]:
        """Send each query to its providers, and return one list of results per query, merged by rank."""
        pairs = [
            (provider, query) for query, providers in providers_by_query.items() for provider in providers
        ]
        outcomes = await gather_settled(
            self.context.web.run_search(provider, query) for provider, query in pairs
        )
        results_by_query: dict[Query, list[list[SearchResult]]] = {query: [] for query in providers_by_query}
        for (provider, query), outcome in zip(pairs, outcomes, strict=True):
            if isinstance(outcome, CallFailed):
                self.failed_searches.append(FailedSearch(provider, query.text, outcome))
            else:
                self.search_count += 1
                self.successful_providers.add(provider)
                results_by_query[query].append(outcome)
        return [_merge_results(result_lists) for result_lists in results_by_query.values()]

    async def fetch_results(
        self, results: Sequence[SearchResult], filters: Filters = NO_FILTERS
    ) -> list[Source]:
        """Fetch the pages of `results`, skipping URLs that this run has already seen."""
        # If a page could not be fetched earlier, accept the provider's copy of its text instead.
        self._seen_urls -= {
            canonicalize_url(result.hit.url)
            for result in results
            if result.source and result.hit.url in self.failed_fetches
        }
        new_results = [result for result in results if self._register_url(result.hit.url)]
        outcomes = await gather_settled(
            self.context.web.fetch_source(result, filters) for result in new_results
        )
        pages = self._record_failures([result.hit.url for result in new_results], outcomes)
        return [page for page in pages if filters.allows_date(page.published_at)]

    async def fetch_urls(
        self, urls: Sequence[str], with_links: bool = False, *, guessed_urls: Sequence[str] = ()
    ) -> list[FetchedPage]:
        """Fetch the `urls` and `guessed_urls` that are new to this run, and return the pages read.

        A guessed URL may not exist, so its failure is not reported.
        """
        new_urls = [url for url in (*urls, *guessed_urls) if self._register_url(url)]
        pages = self._record_failures(
            new_urls, await gather_settled(self.context.web.fetch_url(url, with_links) for url in new_urls)
        )
        for url in guessed_urls:
            self.failed_fetches.pop(url, None)
        return pages

    def describe_failures(self, requested_urls: Sequence[str]) -> list[str]:
        """Return a message for each failure that makes the result partial.

        These are failed searches, failed fetches of `requested_urls` and an exhausted budget. Other failures
        of pages that a search returned are tolerated.
        """
        queries_by_error: dict[str, list[str]] = {}
        for search in self.failed_searches:
            queries_by_error.setdefault(search.failure.message, []).append(f"“{search.query}”")
        messages = [
            f"The search for {', '.join(queries)} failed. {message}"
            for message, queries in queries_by_error.items()
        ]
        messages += [f"{url} could not be read." for url in requested_urls if url in self.failed_fetches]
        if any(failure.code == BUDGET_SPENT for failure in self.failed_fetches.values()):
            messages.append("The budget ran out before all pages were read.")
        return messages

    def raise_if_sources_failed(self, requested_urls: Sequence[str]) -> None:
        """Raise `CallFailed` if failed searches or fetches may explain the lack of evidence.

        Call this when there is no evidence, which is a valid result only if the providers responded.
        """
        fetched_page_count = sum(source.document_id is None for source in self.context.sources.values())
        # Nearly every web search returns one or two pages that cannot be fetched.
        if self.describe_failures(requested_urls) or len(self.failed_fetches) >= max(fetched_page_count, 1):
            failure = self.list_failures()[0]
            message = f"No evidence was found, because a source failed. {failure.message}"
            if failure.code == "source_unreachable":
                message += " With no network, use local documents: add them to a collection, or use --docs."
            raise CallFailed(failure.code, message, retryable=failure.retryable)

    def list_unread_pages(self) -> list[Unread]:
        return [Unread(url=url, reason=failure.message) for url, failure in self.failed_fetches.items()]

    def list_failures(self) -> list[CallFailed]:
        return [search.failure for search in self.failed_searches] + list(self.failed_fetches.values())

    def is_budget_exhausted(self) -> bool:
        return any(failure.code == BUDGET_SPENT for failure in self.list_failures())

    def describe_searches(
        self,
        collections: Sequence[str],
        requested_page_count: int,
        unread_files: UnreadFiles,
        is_follow_up: bool = False,
    ) -> list[str]:
        """Return sentences for the report that list what was searched and what was not read."""
        searched_locations = [f"the collection {name}" for name in collections]
        if is_follow_up:
            searched_locations.append("the earlier run's sources")
        if requested_page_count:
            searched_locations.append(
                f"{requested_page_count} given page{'s' if requested_page_count > 1 else ''}"
            )
        providers = [
            provider for provider in self.context.search_providers if provider in self.successful_providers
        ]
        sentence = f"Searched: {', '.join(searched_locations + providers) or 'nothing'}."
        if not any(map(self.context.web.is_general_web, providers)):
            sentence += " This included no general web search."
        unread = [*unread_files.entries, *self.list_unread_pages()]
        if lexical_notice := LEXICAL_NOTICES.get(self.context.retriever.lexical_reason):
            sentence += f" {lexical_notice}"
        unread_messages = [
            f"Not read: {entry.url} ({entry.reason.rstrip('.')})." for entry in unread[:MAX_UNREAD_IN_REPORT]
        ]
        if omitted_count := len(unread) + unread_files.omitted_count - len(unread_messages):
            unread_messages.append(f"{omitted_count} more were not read.")
        return [sentence, *unread_messages]

    def mark_as_fetched(self, pages: Iterable[Source]) -> None:
        self._seen_urls.update(canonicalize_url(page.url) for page in pages if page.url)

    def _register_url(self, url: str) -> bool:
        """Mark `url` as seen, and return whether it was new."""
        previous_count = len(self._seen_urls)
        self._seen_urls.add(canonicalize_url(url))
        return len(self._seen_urls) > previous_count

    def _record_failures[T](self, urls: Sequence[str], outcomes: Sequence[T | CallFailed]) -> list[T]:
        """Add the failed `outcomes` to `failed_fetches`, and return the successful ones."""
        self.failed_fetches |= {
            url: outcome
            for url, outcome in zip(urls, outcomes, strict=True)
            if isinstance(outcome, CallFailed)
        }
        return [outcome for outcome in outcomes if not isinstance(outcome, CallFailed)]


def _merge_results(result_lists: list[list[SearchResult]]) -> list[SearchResult]:
    """Merge `result_lists` by rank. Among duplicates of a URL, prefer a result that has a source."""
    results_by_url: dict[str, SearchResult] = {}
    for result in sorted(
        (result for results in result_lists for result in results), key=lambda result: not result.source
    ):
        results_by_url.setdefault(canonicalize_url(result.hit.url), result)
    return [
        results_by_url[canonicalize_url(hit.url)]
        for hit in merge_by_rank([[result.hit for result in results] for results in result_lists])
    ]
