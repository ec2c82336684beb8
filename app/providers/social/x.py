"""X provider. Each returned post and user is billed, so user objects are never requested."""

import html
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from app.errors import CallFailed
from app.providers.http.client import HttpResponse
from app.providers.search.base import ApiResponse, HttpStatusError
from app.providers.search.hit_normalization import parse_date
from app.providers.search_types import Query
from app.providers.social.base import Post, SocialProvider

MIN_RESULTS = 10
MAX_RESULTS = 100
MAX_PROBLEM_BYTES = 2**16

_SHORT_LINK_PATTERN = re.compile(r" ?https?://t\.co/[A-Za-z0-9]+")


class _Link(ApiResponse):
    expanded_url: str | None = None


class _Entities(ApiResponse):
    urls: list[_Link] | None = None


class _Text(ApiResponse):
    text: str
    entities: _Entities | None = None


class _Post(_Text):
    """A post. `text` is truncated at 280 characters; the note field has the full text of a longer post."""

    id: int
    created_at: str | None = None
    note_tweet: _Text | None = None
    note_post: _Text | None = None


class _SearchResponse(ApiResponse):
    data: list[_Post] | None = None
    errors: list[object] | None = None
    meta: dict[str, object] | None = None


class _ProblemDetails(ApiResponse):
    type: str


class XProvider(SocialProvider):
    """Searches the posts of the last seven days."""

    name = "x"
    display_name = "X"
    site_url = "https://x.com"
    internal_domains = ("x.com", "twitter.com", "t.co")
    default_base_url = "https://api.x.com/2"
    requires_api_key = True
    requires_opt_in = True
    max_cache_seconds = 3600
    rate_limit = (40, 90)  # a burst of 40, then 400 in 15 minutes: within the limit of 450

    # X's guides use "tweet" in field names, and its specification "post". The last that worked is first.
    _field_prefixes = ("tweet", "post")

    async def fetch_posts(self, phrase: str, query: Query) -> Iterator[Post]:
        params = {
            "query": f"{phrase} -is:retweet",
            "max_results": min(max(query.limit, MIN_RESULTS), MAX_RESULTS),
            "sort_order": "relevancy",
        }
        preferred_prefix, fallback_prefix = self._field_prefixes
        try:
            response = await self._search_recent_posts(params, preferred_prefix)
        except HttpStatusError as error:
            if error.status != 400:
                raise
            response = await self._search_recent_posts(params, fallback_prefix)
            self._field_prefixes = (fallback_prefix, preferred_prefix)
        if not response.data and response.errors:
            raise self.build_error("source_error", "reported an error and sent no posts. Try again later.")
        if not response.data and response.meta is None:
            raise self.build_invalid_response_error()
        return map(self._build_post, response.data or ())

    async def read_error_response(self, response: HttpResponse) -> CallFailed:
        if response.status == 402 or (response.status == 429 and await self._is_usage_capped(response)):
            problem = f"has no credit or quota left for this account (HTTP {response.status}). Add some at X."
            return self.build_error("source_quota", problem)
        error = self.map_error_response(response)
        reset_timestamp = response.headers.get("x-rate-limit-reset", "")
        if response.status == 429 and reset_timestamp.isdecimal():
            error.retry_after = max(float(reset_timestamp[:12]) - time.time(), 0)
        return error

    async def _is_usage_capped(self, response: HttpResponse) -> bool:
        body = await response.read_body(MAX_PROBLEM_BYTES)
        with suppress(CallFailed):
            return self.parse_response(_ProblemDetails, body).type.endswith("usage-capped")
        return False

    async def _search_recent_posts(self, params: Mapping[str, object], field_prefix: str) -> _SearchResponse:
        data = await self.call_api(
            "/tweets/search/recent",
            {**params, f"{field_prefix}.fields": f"created_at,entities,note_{field_prefix}"},
            headers={"Authorization": f"Bearer {self.api_key}"},
        )
        return self.parse_response(_SearchResponse, data)

    def _build_post(self, post: _Post) -> Post:
        content = post.note_tweet or post.note_post or post
        links = [link.expanded_url or "" for link in (content.entities and content.entities.urls) or ()]
        body = html.unescape(_SHORT_LINK_PATTERN.sub("", content.text))
        return Post(f"{self.site_url}/i/web/status/{post.id}", parse_date(post.created_at), body, links)
