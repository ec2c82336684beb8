"""The base class of search providers: settings, rate limiting, request timeouts and error mapping."""

import asyncio
import json
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import ClassVar, Protocol
from urllib.parse import urlencode

from aiolimiter import AsyncLimiter
from pydantic import BaseModel, ConfigDict, SecretStr

from app.concurrency import yield_to_event_loop
from app.config import ENV_PREFIX, URL_DESCRIPTION, Settings
from app.errors import CallFailed, InvalidInput
from app.providers.document import Document
from app.providers.fetch.page_fetcher import PageFetcher
from app.providers.http.client import HttpClient, HttpResponse, TransportError
from app.providers.http.url import Url
from app.providers.search.hit_normalization import normalize_hits
from app.providers.search_types import NO_FILTERS, Filters, Query, SearchHit

REQUEST_TIMEOUT_SECONDS = 30.0
QUEUE_TIMEOUT_SECONDS = 60.0
MAX_BACKOFF_SLEEP_SECONDS = 5.0
MAX_BACKOFF_SECONDS = 900.0
MAX_RESPONSE_BYTES = 32 * 2**20


class ApiResponse(BaseModel):
    """Base schema for the fields of an API response that a provider uses."""

    model_config = ConfigDict(defer_build=True)


class HttpStatusError(CallFailed):
    """A `CallFailed` with the HTTP `status`, so that a provider can retry with different parameters."""

    def __init__(self, status: int, error: CallFailed) -> None:
        super().__init__(error.code, error.message, retryable=error.retryable, retry_after=error.retry_after)
        self.status = status


class RateLimiter(Protocol):
    """A rate limiter. `acquire` waits until a request is allowed."""

    async def acquire(self) -> None: ...


class BaseSearchProvider(ABC):
    """A search API, configured by the settings `<NAME>_BASE_URL` and `<NAME>_API_KEY`."""

    name: str
    is_general_web = False
    max_cache_seconds: float | None = None
    display_name: ClassVar[str]
    default_base_url: ClassVar[str | None] = None
    requires_api_key: ClassVar[bool] = False
    enabled_by_default: ClassVar[bool] = False
    requires_opt_in: ClassVar[bool] = False
    # (request count, period in seconds). None if the limit depends on the account and is signaled by 429.
    rate_limit: ClassVar[tuple[int, float] | None] = None
    max_connections: ClassVar[int] = 100

    def __init__(self, settings: Settings, client: HttpClient, page_fetcher: PageFetcher) -> None:
        api_key, base_url = self._get_key_and_base_url(settings)
        base_url = base_url or self.default_base_url
        if self.requires_api_key and not api_key:
            raise InvalidInput("invalid_setting", f"{self.api_key_setting} must be a key to use {self.name}.")
        try:
            self.base_url = Url.from_string(base_url or "").href.rstrip("/")
        except ValueError:
            message = f"{self.base_url_setting} must be {URL_DESCRIPTION} to use {self.name}."
            raise InvalidInput("invalid_setting", message) from None
        self.api_key = api_key.get_secret_value() if api_key else None
        self._client = client
        self._page_fetcher = page_fetcher
        self.rate_limiter: RateLimiter | None = AsyncLimiter(*self.rate_limit) if self.rate_limit else None
        self._connection_semaphore = asyncio.Semaphore(self.max_connections)
        self._backoff_until = 0.0

    @classmethod
    def is_configured(cls, settings: Settings) -> bool:
        """Return whether the provider is enabled when `settings.search_providers` is not set."""
        return not cls.requires_opt_in and (
            cls.enabled_by_default or any(cls._get_key_and_base_url(settings))
        )

    @classmethod
    def _get_key_and_base_url(cls, settings: Settings) -> tuple[SecretStr | None, str | None]:
        return getattr(settings, f"{cls.name}_api_key", None), getattr(settings, f"{cls.name}_base_url")

    @property
    def api_key_setting(self) -> str:
        return f"{ENV_PREFIX}{self.name.upper()}_API_KEY"

    @property
    def base_url_setting(self) -> str:
        return f"{ENV_PREFIX}{self.name.upper()}_BASE_URL"

    @abstractmethod
    async def fetch_raw_hits(self, query: Query) -> Iterable[SearchHit]:
        """Return the provider's hits for `query`, best first, before filtering and normalization."""

    async def run_search(self, query: Query) -> list[SearchHit]:
        return normalize_hits(await self.fetch_raw_hits(query), query)

    async def fetch_document(self, hit: SearchHit, filters: Filters = NO_FILTERS) -> Document:
        return await self._page_fetcher.fetch_page(hit.url, filters)

    def get_document_cache_key(self, hit: SearchHit) -> str | None:
        return None

    async def call_api(
        self,
        path: str,
        params: Mapping[str, object] | None = None,
        *,
        body: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> bytes:
        """Send a GET to `path`, or a POST of `body` as JSON, and return the body of the 200 response."""
        # The base URL may already end with the endpoint's path.
        url = self.base_url.removesuffix(path) + path + (f"?{urlencode(params)}" if params else "")
        headers = {**(headers or {}), **({"Content-Type": "application/json"} if body else {})}
        return await self.send_request(
            Url.from_string(url), headers, json.dumps(body).encode() if body else None
        )

    async def send_request(self, url: Url, headers: Mapping[str, str], content: bytes | None) -> bytes:
        """Send one rate-limited request and return its body. Raises `HttpStatusError` unless it is a 200."""
        try:
            async with (
                self._acquire_slot(),
                asyncio.timeout(REQUEST_TIMEOUT_SECONDS),
                self._client.send_request(url, headers, content) as response,
            ):
                if response.status != 200:
                    status_error = await self.read_error_response(response)
                    if status_error.code == "source_rate_limited" and status_error.retry_after:
                        backoff_seconds = min(status_error.retry_after, MAX_BACKOFF_SECONDS)
                        self._backoff_until = max(self._backoff_until, time.monotonic() + backoff_seconds)
                    raise HttpStatusError(response.status, status_error)
                data = await response.read_body(MAX_RESPONSE_BYTES)
        except TimeoutError:
            problem = f"did not respond within {REQUEST_TIMEOUT_SECONDS:g} seconds. Try again later."
            raise self.build_error("source_timeout", problem, retryable=True) from None
        except TransportError as error:
            raise self._map_transport_error(error) from None
        if len(data) > MAX_RESPONSE_BYTES:
            raise self.build_invalid_response_error()
        await yield_to_event_loop()
        return data

    def parse_response[S: ApiResponse](self, schema: type[S], data: bytes) -> S:
        try:
            # Use `json.loads`: pydantic's JSON parser rejects a whole response for one lone surrogate.
            return schema.model_validate(json.loads(data))
        except ValueError, RecursionError:
            raise self.build_invalid_response_error() from None

    async def read_error_response(self, response: HttpResponse) -> CallFailed:
        """Return the error for `response`. Override this if the status alone does not identify the error."""
        return self.map_error_response(response)

    def map_error_response(self, response: HttpResponse) -> CallFailed:
        """Return the error for a status other than 200.

        The message never includes the response body, which may echo the query or the API key.
        """
        status = response.status
        if status == 429:
            return self.build_rate_limit_error(response)
        if status in (401, 403):
            setting = self.api_key_setting if self.api_key else self.base_url_setting
            return self.build_error(
                "source_unauthorized", f"refused access (HTTP {status}). Check {setting}."
            )
        if status >= 500 or status == 408:
            problem = f"failed (HTTP {status}). Try again later."
            return self.build_error("source_error", problem, retryable=True, retry_after=response.retry_after)
        problem = f"rejected the request (HTTP {status}). Check {self.base_url_setting}."
        return self.build_error("source_error", problem)

    def build_rate_limit_error(self, response: HttpResponse, advice: str = "Try again later.") -> CallFailed:
        problem = f"is limiting requests (HTTP {response.status}). {advice}"
        return self.build_error(
            "source_rate_limited", problem, retryable=True, retry_after=response.retry_after
        )

    def build_invalid_response_error(self) -> CallFailed:
        problem = f"sent a response with an unexpected schema. Check {self.base_url_setting}."
        return self.build_error("source_bad_reply", problem)

    def build_error(
        self, code: str, problem: str, *, retryable: bool = False, retry_after: float | None = None
    ) -> CallFailed:
        """Return a `CallFailed` whose message is the provider's display name followed by `problem`."""
        return CallFailed(
            code, f"{self.display_name} {problem}", retryable=retryable, retry_after=retry_after
        )

    def _map_transport_error(self, error: TransportError) -> CallFailed:
        if error.kind in ("broken", "garbled"):
            return self.build_error(
                "source_error", f"failed: {error.cause}. Try again later.", retryable=True
            )
        problem = f"could not be reached: {error.cause}. Check the network and {self.base_url_setting}."
        return self.build_error("source_unreachable", problem, retryable=error.kind == "unreachable")

    async def _wait_for_backoff(self) -> None:
        """Wait for the provider's last Retry-After period, which applies to all requests.

        If more than `MAX_BACKOFF_SLEEP_SECONDS` remain, raise a retryable error so that the caller waits.
        """
        remaining_seconds = self._backoff_until - time.monotonic()
        if remaining_seconds > MAX_BACKOFF_SLEEP_SECONDS:
            problem = f"is rate-limited for another {remaining_seconds:.0f} seconds. Try again later."
            raise self.build_error(
                "source_rate_limited", problem, retryable=True, retry_after=remaining_seconds
            )
        if remaining_seconds > 0:
            await asyncio.sleep(remaining_seconds)

    @asynccontextmanager
    async def _acquire_slot(self) -> AsyncIterator[None]:
        """Hold a connection slot and a rate-limit slot. Only the wait for them has a timeout."""
        try:
            async with asyncio.timeout(QUEUE_TIMEOUT_SECONDS) as queue_timeout, self._connection_semaphore:
                await self._wait_for_backoff()
                if self.rate_limiter:
                    await self.rate_limiter.acquire()
                queue_timeout.reschedule(None)
                yield
        except TimeoutError:
            if not queue_timeout.expired():
                raise
            problem = "has more requests waiting than its rate limit allows. Try again later."
            raise self.build_error("source_rate_limited", problem, retryable=True, retry_after=0) from None
