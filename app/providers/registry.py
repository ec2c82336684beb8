"""The registry of the enabled search providers and the page fetcher."""

from collections.abc import Callable

from app import __version__
from app.config import ENV_PREFIX, Settings
from app.errors import InvalidInput
from app.providers.crunchbase.client import CrunchbaseProvider
from app.providers.document import Document
from app.providers.fetch.page_fetcher import PageFetcher
from app.providers.fetch.robots import PRODUCT_TOKEN
from app.providers.http.client import HttpClient
from app.providers.search.arxiv import ArxivProvider
from app.providers.search.base import BaseSearchProvider, RateLimiter
from app.providers.search.openalex import OpenAlexProvider
from app.providers.search.searxng import SearxngProvider
from app.providers.search.tavily import TavilyProvider
from app.providers.search.wikipedia import WikipediaProvider
from app.providers.search_types import NO_FILTERS, Filters, SearchProvider
from app.providers.social.hackernews import HackerNewsProvider
from app.providers.social.reddit import RedditProvider
from app.providers.social.x import XProvider

RESEARCH_PROVIDERS: tuple[type[BaseSearchProvider], ...] = (
    TavilyProvider,
    SearxngProvider,
    WikipediaProvider,
    OpenAlexProvider,
    ArxivProvider,
)
COMPANY_PROVIDERS: tuple[type[BaseSearchProvider], ...] = (
    CrunchbaseProvider,
    HackerNewsProvider,
    RedditProvider,
    XProvider,
)
ALL_PROVIDERS = RESEARCH_PROVIDERS + COMPANY_PROVIDERS


class ProviderRegistry:
    """Owns the providers and their HTTP clients. Bound to one event loop; connects on the first request."""

    def __init__(self, settings: Settings) -> None:
        contact = f" ({settings.contact})" if settings.contact else ""
        user_agent = f"{PRODUCT_TOKEN}/{__version__}{contact}"
        self._client = HttpClient(user_agent)
        self._page_fetcher = PageFetcher(user_agent, settings.fetch_allow_hosts, settings.ocr_languages)
        self.ssrf_safe_client = self._page_fetcher.client
        self.providers: dict[str, SearchProvider] = {
            provider_class.name: provider_class(settings, self._client, self._page_fetcher)
            for provider_class in _select_provider_classes(settings)
        }
        self.research_providers = self._filter_providers(RESEARCH_PROVIDERS)
        self.company_providers = self._filter_providers(COMPANY_PROVIDERS)

    def share_rate_limits(self, create_limiter: Callable[[str, int, float], RateLimiter]) -> None:
        """Enforce the providers' rate limits across processes.

        `create_limiter(name, request_count, period_seconds)` returns the limiter for one provider.
        """
        for provider in self.providers.values():
            if isinstance(provider, BaseSearchProvider) and provider.rate_limit:
                provider.rate_limiter = create_limiter(provider.name, *provider.rate_limit)

    async def fetch_page(self, url: str, filters: Filters = NO_FILTERS, with_links: bool = False) -> Document:
        return await self._page_fetcher.fetch_page(url, filters, with_links)

    async def aclose(self) -> None:
        await self._page_fetcher.aclose()
        await self._client.aclose()

    def _filter_providers(
        self, provider_classes: tuple[type[BaseSearchProvider], ...]
    ) -> dict[str, SearchProvider]:
        return {
            name: provider
            for name, provider in self.providers.items()
            if isinstance(provider, provider_classes)
        }


def _select_provider_classes(settings: Settings) -> list[type[BaseSearchProvider]]:
    """Return the providers listed in `settings.search_providers` or, if it is None, the configured ones."""
    if settings.search_providers is None:
        return [provider_class for provider_class in ALL_PROVIDERS if provider_class.is_configured(settings)]
    requested_names = {name.lower() for name in settings.search_providers}
    valid_names = [provider_class.name for provider_class in ALL_PROVIDERS]
    if requested_names != {"none"} and not (requested_names and requested_names.issubset(valid_names)):
        message = (
            f"{ENV_PREFIX}SEARCH_PROVIDERS must be one or more of {', '.join(valid_names)}, "
            "or none on its own."
        )
        raise InvalidInput("invalid_setting", message)
    return [provider_class for provider_class in ALL_PROVIDERS if provider_class.name in requested_names]
