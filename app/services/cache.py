"""The service for the search cache that all runs share."""

from functools import partial

from app.engine.calls.search_results import SEARCH_RESULTS_FORMAT, build_search_key, search_provider
from app.engine.dependencies import EngineDependencies
from app.engine.durability.retries import call_with_retries
from app.engine.durability.steps import gather_or_raise
from app.errors import InvalidInput
from app.providers.search_types import Query, SearchProvider
from app.schemas.base import get_utc_now
from app.schemas.cache import CacheShare, CacheTotals, Warmed
from app.store import cache
from app.workflows.debate.company.queries import build_sector_queries


class CacheService:
    """Reports cache totals, and clears and warms the cache."""

    def __init__(self, dependencies: EngineDependencies) -> None:
        self._dependencies = dependencies

    async def get_totals(self) -> CacheTotals:
        provider_totals = {
            provider: CacheShare(entries=entries, bytes=size)
            for provider, (entries, size) in (
                await self._dependencies.database.execute_read(cache.get_totals_by_kind)
            ).items()
        }
        return CacheTotals(
            entries=sum(totals.entries for totals in provider_totals.values()),
            bytes=sum(totals.bytes for totals in provider_totals.values()),
            providers=provider_totals,
        )

    async def clear_cache(self) -> None:
        await self._dependencies.database.execute_write(cache.clear_cache)
        await self._dependencies.database.truncate_wal()

    async def warm_cache(self, sector: str) -> Warmed:
        """Run and cache the searches that every debate in `sector` makes."""
        providers = [
            provider
            for provider in self._dependencies.providers.research_providers.values()
            if provider.is_general_web
        ]
        if not providers:
            raise InvalidInput(
                "no_sources", "Cache warming requires a web search provider: configure tavily or searxng."
            )

        async def cache_search(provider: SearchProvider, query: Query) -> int:
            """Search through the cache, and return the result count."""
            fetch_response = partial(call_with_retries, lambda: search_provider(provider, query))
            response = await self._dependencies.cache.get_or_fetch_response(
                build_search_key(provider.name, query), provider, fetch_response, bypass_cache=False
            )
            return len(SEARCH_RESULTS_FORMAT.parse_value(response.value))

        result_counts = [
            sum(await gather_or_raise(cache_search(provider, query) for provider in providers))
            for query in build_sector_queries(sector, get_utc_now().year)
        ]
        return Warmed(sector=sector, competitors=result_counts[0], trends=result_counts[1])
