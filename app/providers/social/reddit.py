"""Reddit provider."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache

from pydantic import Field
lazy from markdown_it import MarkdownIt

from app import __version__
from app.config import ENV_PREFIX, URL_DESCRIPTION, Settings
from app.errors import CallFailed, InvalidInput
from app.providers.fetch.page_fetcher import PageFetcher
from app.providers.http.client import HttpClient, HttpResponse
from app.providers.http.url import Url
from app.providers.search.base import ApiResponse, HttpStatusError
from app.providers.search_types import Query
from app.providers.social.base import Post, SocialProvider, extract_text_and_links

TOKEN_URL = "https://www.reddit.com/api/v1/access_token"
TOKEN_URL_SETTING = f"{ENV_PREFIX}REDDIT_TOKEN_URL"
MAX_RESULTS = 100
TOKEN_REFRESH_MARGIN_SECONDS = 60
_DELETED_MARKERS = ("[deleted]", "[removed]")


class _Token(ApiResponse):
    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float


class _Submission(ApiResponse):
    permalink: str = Field(pattern=r"^/")
    title: str
    selftext: str | None = None
    url: str | None = None
    created_utc: float | None = Field(None, ge=0, lt=1e11)


class _Child(ApiResponse):
    data: _Submission


class _Listing(ApiResponse):
    children: list[_Child]


class _SearchResponse(ApiResponse):
    data: _Listing


class RedditProvider(SocialProvider):
    """Searches posts with the OAuth token of an app that Reddit has approved."""

    name = "reddit"
    display_name = "Reddit"
    site_url = "https://www.reddit.com"
    internal_domains = ("reddit.com", "redd.it")
    default_base_url = "https://oauth.reddit.com"
    requires_api_key = True
    requires_opt_in = True
    max_cache_seconds = 3600
    rate_limit = (25, 20)  # a burst of 25, then 75 a minute: within the limit of 100

    def __init__(self, settings: Settings, client: HttpClient, page_fetcher: PageFetcher) -> None:
        super().__init__(settings, client, page_fetcher)
        if not settings.reddit_username:
            message = f"{ENV_PREFIX}REDDIT_USERNAME must be your Reddit user name to use reddit."
            raise InvalidInput("invalid_setting", message)
        try:
            self._token_url = Url.from_string(settings.reddit_token_url or TOKEN_URL)
        except ValueError:
            raise InvalidInput("invalid_setting", f"{TOKEN_URL_SETTING} must be {URL_DESCRIPTION}.") from None
        username = settings.reddit_username.rpartition("/")[2]
        self._user_agent_header = {"User-Agent": f"server:citewell:{__version__} (by /u/{username})"}
        self._token: _Token | None = None
        self._refresh_at = 0.0
        self._token_lock = asyncio.Lock()

    async def fetch_posts(self, phrase: str, query: Query) -> Iterator[Post]:
        # Request twice the limit, because posts that do not contain the name are discarded.
        limit = min(2 * query.limit, MAX_RESULTS)
        params = {"q": phrase, "limit": limit, "sort": "relevance", "t": "all", "type": "link", "raw_json": 1}
        token = await self._get_token()
        try:
            listing = await self._fetch_listing(params, token)
        except HttpStatusError as error:
            if error.status != 401:
                raise
            listing = await self._fetch_listing(params, await self._get_token(rejected_token=token))
        return (
            self._build_post(child.data)
            for child in listing.children
            if child.data.selftext not in _DELETED_MARKERS
        )

    def map_error_response(self, response: HttpResponse) -> CallFailed:
        if response.status == 403:
            problem = "refused access (HTTP 403). Its API is open only to apps that it has approved."
            return self.build_error("source_unauthorized", problem)
        error = super().map_error_response(response)
        reset_seconds = response.headers.get("x-ratelimit-reset", "").partition(".")[0]
        if response.status == 429 and reset_seconds.isdecimal():
            error.retry_after = error.retry_after or float(reset_seconds[:9])
        return error

    async def _fetch_listing(self, params: Mapping[str, object], token: _Token) -> _Listing:
        headers = self._user_agent_header | {"Authorization": f"Bearer {token.access_token}"}
        return self.parse_response(
            _SearchResponse, await self.call_api("/search", params, headers=headers)
        ).data

    async def _get_token(self, rejected_token: _Token | None = None) -> _Token:
        """Return the cached token, refreshing it if it is about to expire or is `rejected_token`.

        Concurrent searches that were rejected with the same token cause only one refresh.
        """
        async with self._token_lock:
            if self._token is None or self._token is rejected_token or time.monotonic() >= self._refresh_at:
                self._token = await self._request_token()
                self._refresh_at = time.monotonic() + self._token.expires_in - TOKEN_REFRESH_MARGIN_SECONDS
            return self._token

    async def _request_token(self) -> _Token:
        headers = self._user_agent_header | {
            "Authorization": f"Basic {b64encode(str(self.api_key).encode()).decode()}",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        try:
            data = await self.send_request(self._token_url, headers, b"grant_type=client_credentials")
            return self.parse_response(_Token, data)
        except CallFailed as error:
            message = error.message.replace(self.base_url_setting, TOKEN_URL_SETTING)
            raise CallFailed(
                error.code, message, retryable=error.retryable, retry_after=error.retry_after
            ) from None

    def _build_post(self, submission: _Submission) -> Post:
        body, links = extract_text_and_links(_get_markdown_parser().render(submission.selftext or ""))
        published_at = (
            datetime.fromtimestamp(submission.created_utc, UTC).date() if submission.created_utc else None
        )
        return Post(
            self.site_url + submission.permalink,
            published_at,
            body,
            [submission.url or "", *links],
            headline=submission.title,
        )


@cache
def _get_markdown_parser() -> MarkdownIt:
    return MarkdownIt("js-default")  # escapes HTML in a post, as Reddit does
