"""The base class of the social media providers, which search for posts that mention a company name."""

import asyncio
import re
import unicodedata
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import ClassVar

from app.providers.document import Document
from app.providers.http.url import Url
from app.providers.search.base import BaseSearchProvider
from app.providers.search.hit_normalization import clean_text
from app.providers.search.query_builder import sanitize_query
from app.providers.search_types import NO_FILTERS, Filters, Query, SearchHit
lazy from app.providers.parsers.html.reader import extract_fragment_text, extract_links

MAX_NAME_CHARACTERS = 200
MAX_TITLE_CHARACTERS = 100

_PHRASE_DELIMITER_PATTERN = re.compile(r'["“”„‟«»\\]')
_WORD_PATTERN = re.compile(r"(\w+[+#]*)")
# Chinese, Japanese and Korean text has no spaces around a name, so their characters are word boundaries.
_LETTER_REGEX = r"[^\W\u2e80-\ud7ff]"
_HANDLE_PATTERN = re.compile(rf"(?<!{_LETTER_REGEX})(?:(@)([A-Za-z0-9_]+)|(u/)([A-Za-z0-9_-]+))")


@dataclass(frozen=True, slots=True)
class Post:
    """A social media post.

    `headline` is the post's own title. `fallback_title` labels a post without one, and is not part of its
    text.
    """

    url: str
    published_at: date | None
    body: str
    links: Sequence[str] = ()
    headline: str = ""
    fallback_title: str = ""


class SocialProvider(BaseSearchProvider):
    """Searches for posts that contain the query text as whole words, and masks user handles in them."""

    site_url: ClassVar[str]
    internal_domains: ClassVar[tuple[str, ...]]

    @abstractmethod
    async def fetch_posts(self, phrase: str, query: Query) -> Iterator[Post]:
        """Return the posts for the quoted `phrase`. The iterator is consumed lazily in a worker thread."""

    async def fetch_raw_hits(self, query: Query) -> list[SearchHit]:
        text = _PHRASE_DELIMITER_PATTERN.sub(" ", unicodedata.normalize("NFKC", query.text))
        name = sanitize_query(text, MAX_NAME_CHARACTERS)
        if not _WORD_PATTERN.search(name) or not query.filters.allows_url(self.site_url):
            return []
        posts = await self.fetch_posts(f'"{name}"', query)
        hits = self._iter_matching_hits(
            name, (post for post in posts if query.filters.allows_date(post.published_at))
        )
        return await asyncio.to_thread(lambda: list(islice(hits, query.limit)))

    async def fetch_document(self, hit: SearchHit, filters: Filters = NO_FILTERS) -> Document:
        """Return the text already in `hit`. The post's page has other users' posts and is never fetched."""
        if not hit.text:
            raise self.build_error("page_unreadable", "gives a post's text only with a search.")
        return Document(hit.text, hit.title, hit.published_at)

    def _iter_matching_hits(self, name: str, posts: Iterable[Post]) -> Iterator[SearchHit]:
        name_pattern = _compile_name_pattern(name)
        for post in posts:
            text = _mask_handles(f"{post.headline}\n\n{post.body}".strip(), name)
            hosts = self._get_external_hosts(post.links)
            if text and name_pattern.search(_normalize_text("\n".join([text, *hosts]))):
                title = _mask_handles(post.headline or post.fallback_title, name) or text
                links = f"\n\nLinks to {', '.join(hosts)}." if hosts else ""
                yield SearchHit(
                    post.url, sanitize_query(title, MAX_TITLE_CHARACTERS), "", text + links, post.published_at
                )

    def _get_external_hosts(self, links: Iterable[str]) -> list[str]:
        external_filter = Filters(exclude_domains=self.internal_domains)
        hosts = (Url.from_string(link).host for link in links if external_filter.allows_url(link))
        return list(dict.fromkeys(hosts))


def extract_text_and_links(markup: str) -> tuple[str, list[str]]:
    markup = clean_text(markup)
    return extract_fragment_text(markup), [target for target, _ in extract_links(markup)]


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _compile_name_pattern(name: str) -> re.Pattern[str]:
    """Return a pattern that matches `name` as whole words in normalized text.

    Punctuation in `name` matches any punctuation, but a space does not match a sentence boundary.
    """
    parts = _WORD_PATTERN.split(_normalize_text(name))[1:-1]
    pattern = "".join(
        re.escape(part) if index % 2 == 0 else r"[\s-]+" if part == " " else r"\W{1,3}"
        for index, part in enumerate(parts)
    )
    return re.compile(rf"(?<!{_LETTER_REGEX}){pattern}(?!{_LETTER_REGEX})")


def _mask_handles(text: str, name: str) -> str:
    """Mask the user handles in `text`, with which replies begin, except that of the company `name`."""
    company_handle = re.sub(r"[\W_]", "", _normalize_text(name))

    def mask_handle(match: re.Match[str]) -> str:
        prefix, handle = filter(None, match.groups())
        return match[0] if re.sub(r"[_-]", "", handle.lower()) == company_handle else f"{prefix}…"

    return _HANDLE_PATTERN.sub(mask_handle, text)
