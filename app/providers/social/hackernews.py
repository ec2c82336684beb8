"""Hacker News provider."""

from calendar import timegm
from collections.abc import Iterator

from pydantic import Field

from app.providers.search.base import ApiResponse
from app.providers.search.hit_normalization import parse_date
from app.providers.search_types import Query
from app.providers.social.base import Post, SocialProvider, extract_text_and_links

MAX_RESULTS = 1000
SECONDS_PER_DAY = 86_400


class _Item(ApiResponse):
    id: int = Field(alias="objectID")
    created_at: str | None = None
    title: str | None = None
    url: str | None = None
    story_text: str | None = None
    comment_text: str | None = None
    story_title: str | None = None


class _SearchResponse(ApiResponse):
    hits: list[_Item]


class HackerNewsProvider(SocialProvider):
    """Searches stories and comments through Algolia's API."""

    name = "hackernews"
    display_name = "Hacker News"
    site_url = "https://news.ycombinator.com"
    internal_domains = ("news.ycombinator.com",)
    default_base_url = "https://hn.algolia.com/api/v1"
    enabled_by_default = True
    rate_limit = (100, 40)  # a burst of 100, then 9,000 an hour: within the limit of 10,000

    async def fetch_posts(self, phrase: str, query: Query) -> Iterator[Post]:
        # Request twice the limit, because matches on similar names and on user names are discarded.
        params = {
            "query": phrase,
            "tags": "(story,comment)",
            "hitsPerPage": min(2 * query.limit, MAX_RESULTS),
        }
        bounds = []
        if start_date := query.filters.published_after:
            bounds.append(f"created_at_i>{timegm(start_date.timetuple()) - 1}")
        if end_date := query.filters.published_before:
            bounds.append(f"created_at_i<{timegm(end_date.timetuple()) + SECONDS_PER_DAY}")
        if bounds:
            params["numericFilters"] = ",".join(bounds)
        return map(
            self._build_post,
            self.parse_response(_SearchResponse, await self.call_api("/search", params)).hits,
        )

    def _build_post(self, item: _Item) -> Post:
        body, links = extract_text_and_links(item.comment_text or item.story_text or "")
        return Post(
            f"{self.site_url}/item?id={item.id}",
            parse_date(item.created_at),
            body,
            [item.url or "", *links],
            headline=item.title or "",
            fallback_title=f"Comment on: {item.story_title}" if item.story_title else "",
        )
