"""Fetches pages from untrusted URLs, with a timeout, a size limit and an SSRF check."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from urllib.parse import unquote, urljoin

from app.concurrency import run_cpu_bound
from app.config import ENV_PREFIX
from app.errors import CallFailed, InvalidInput, UnreadableFile
from app.providers.document import Document
from app.providers.fetch.robots import CrawlDelay, RobotsCache
from app.providers.http.client import HttpClient, HttpResponse, TransportError
from app.providers.http.url import Url, is_public_ip, normalize_host
from app.providers.search_types import Filters
lazy from app.providers.parsers.html.interstitials import (
    MAX_INTERSTITIAL_CHARACTERS,
    detect_interstitial,
    find_refresh_target,
)
lazy from app.providers.parsers.html.reader import extract_links
lazy from app.providers.parsers.subprocess_runner import read_fetched_page
lazy from app.providers.parsers.text import decode_text

PAGE_TIMEOUT_SECONDS = 30.0
ROBOTS_TIMEOUT_SECONDS = 10.0
# Only a failure within this time is retryable, so that a slow page is never awaited twice.
RETRY_WINDOW_SECONDS = 2.0
# Shared by all runs. More fetches would exhaust memory, and time out while queued for parsing.
MAX_CONCURRENT_FETCHES = 200
MAX_REDIRECTS = 5
MAX_LINKS = 500
MAX_PAGE_BYTES = 5 * 2**20
MAX_PDF_BYTES = 20 * 2**20
MAX_ROBOTS_BYTES = 500 * 2**10

_ACCEPT_HEADER = {"Accept": "text/html, application/xhtml+xml, application/pdf, text/*;q=0.9, */*;q=0.1"}
_TEXT_TYPES = {
    "text/html",
    "application/xhtml+xml",
    "text/plain",
    "text/markdown",
    "text/x-markdown",
    "text/csv",
}
_UNDECLARED_TYPES = {"", "application/octet-stream", "binary/octet-stream"}
_MEDIA_TYPE_PREFIXES = ("image/", "audio/", "video/", "font/")
_META_REFRESH_PATTERN = re.compile(rb"""=\s*["']?refresh\b""", re.I)


class PageFetcher:
    """Downloads and parses pages. Its `CallFailed` messages state the cause and can be shown in a report."""

    def __init__(self, user_agent: str, allowed_hosts: Iterable[str], ocr_languages: tuple[str, ...]) -> None:
        try:
            self._allowed_hosts = {normalize_host(host) for host in allowed_hosts}
        except ValueError:
            message = (
                f"{ENV_PREFIX}FETCH_ALLOW_HOSTS must be host names or IP addresses, with no scheme or port."
            )
            raise InvalidInput("invalid_setting", message) from None
        self._ocr_languages = ocr_languages
        self.client = HttpClient(user_agent, self._check_ip_addresses)
        self._robots = RobotsCache(self._fetch_robots_txt)
        self._crawl_delay = CrawlDelay()
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_FETCHES)

    async def fetch_page(self, url: str, filters: Filters, with_links: bool = False) -> Document:
        """Return the page at `url` as a document, with its same-origin links if `with_links` is true.

        `url` and each redirect target must pass `filters` and the site's robots.txt.
        """
        async with self._semaphore:
            return await self._fetch_with_timeout(url, filters, with_links)

    async def _fetch_with_timeout(self, url: str, filters: Filters, with_links: bool) -> Document:
        clock = asyncio.get_running_loop().time
        start_time = clock()
        try:
            async with asyncio.timeout_at(start_time + PAGE_TIMEOUT_SECONDS):
                return await self._download_and_parse(
                    url, filters, start_time + PAGE_TIMEOUT_SECONDS, with_links
                )
        except TimeoutError:
            raise CallFailed(
                "page_timeout", f"The page took more than {PAGE_TIMEOUT_SECONDS:g} seconds."
            ) from None
        except CallFailed as error:
            retryable = (
                error.retryable and clock() - start_time + (error.retry_after or 0) < RETRY_WINDOW_SECONDS
            )
            raise CallFailed(
                error.code, error.message, retryable=retryable, retry_after=error.retry_after
            ) from None

    async def aclose(self) -> None:
        await self._robots.aclose()
        await self.client.aclose()

    async def _download_and_parse(
        self, url: str, filters: Filters, deadline: float, with_links: bool
    ) -> Document:
        requested_url = _parse_url(url)
        final_url, data, media_type = await self._download_page(requested_url, filters, deadline)
        if _is_redirect_to_home_page(requested_url, final_url):
            raise CallFailed("page_unreadable", "The page redirects to the site's home page (a soft 404).")
        name = unquote(final_url.target.partition("?")[0])
        try:
            document = await read_fetched_page(data, name, media_type, self._ocr_languages)
        except UnreadableFile as error:
            raise CallFailed("page_unreadable", error.message) from None
        if len(document.text) <= MAX_INTERSTITIAL_CHARACTERS and _is_html(media_type):
            markup = await _decode_page(data, media_type)
            if reason := await run_cpu_bound(detect_interstitial, markup, document.text):
                raise CallFailed("page_unreadable", reason)
        if with_links and _is_html(media_type):
            return replace(
                document,
                links=await asyncio.to_thread(_extract_same_origin_links, data, media_type, final_url),
            )
        return document

    async def _download_page(
        self, url: Url, filters: Filters, deadline: float
    ) -> tuple[Url, bytes, str | None]:
        """Return the final URL, body and Content-Type of `url`, after HTTP and meta refresh redirects."""
        authorize = partial(self._authorize_request, filters, deadline)
        attempts = iter(range(MAX_REDIRECTS + 1))  # Both kinds of redirect count toward one limit.
        while True:
            async with self._follow_redirects(url, attempts, authorize) as (final_url, response):
                if response.status not in (200, 203):
                    raise _build_status_error("The site", response)
                data = await _read_page_body(response)
            media_type = response.headers.get("content-type")
            target = None
            if _is_html(media_type) and _META_REFRESH_PATTERN.search(data):
                target = await run_cpu_bound(find_refresh_target, await _decode_page(data, media_type))
            if target is None or (url := _parse_url(target, final_url.href)) == final_url:
                return final_url, data, media_type

    @asynccontextmanager
    async def _follow_redirects(
        self, url: Url, attempts: Iterable[int], authorize: Callable[[Url], Awaitable[None]] | None = None
    ) -> AsyncIterator[tuple[Url, HttpResponse]]:
        """Yield the final URL and its response, awaiting `authorize` for each URL before it is requested.

        Each request consumes one item of `attempts`.
        """
        try:
            for _ in attempts:
                if authorize:
                    await authorize(url)
                async with self.client.send_request(url, _ACCEPT_HEADER) as response:
                    location = response.headers.get("location")
                    if response.status not in (301, 302, 303, 307, 308) or not location:
                        yield url, response
                        return
                url = _parse_url(location, url.href)
        except TransportError as error:
            if error.kind in ("unreachable", "insecure"):
                raise CallFailed(
                    "source_unreachable", f"The site could not be reached: {error.cause}."
                ) from None
            message = f"The site failed: {error.cause}."
            raise CallFailed("page_error", message, retryable=error.kind == "broken") from None
        raise CallFailed("page_redirects", f"The page redirects more than {MAX_REDIRECTS} times.")

    async def _authorize_request(self, filters: Filters, deadline: float, url: Url) -> None:
        """Check `url` against `filters` and robots.txt, then wait for the host's next rate-limit slot."""
        if not filters.allows_url(url.href):
            raise CallFailed("page_filtered", f"The page is on {url.host}, outside the domain filters.")
        rules = await self._robots.get_rules(url)
        if not rules.allows_url(url):
            raise CallFailed("page_disallowed", "The site's robots.txt does not allow reading this page.")
        if url.host not in self._allowed_hosts:
            now = asyncio.get_running_loop().time()
            # The slot must leave time to download the page before `deadline`.
            slot_time = self._crawl_delay.reserve_slot(
                url.host, rules.interval_seconds, now, deadline - PAGE_TIMEOUT_SECONDS / 6
            )
            if slot_time is None:
                raise CallFailed("page_paced", "The site allows too few requests to read this page in time.")
            await asyncio.sleep(slot_time - now)

    def _check_ip_addresses(self, host: str, ip_addresses: list[str]) -> None:
        """Raise `CallFailed` if `host` resolves to a private IP address and is not in the allowlist."""
        if host not in self._allowed_hosts and not all(map(is_public_ip, ip_addresses)):
            message = f"{host} is a private IP address. To read it, add it to {ENV_PREFIX}FETCH_ALLOW_HOSTS."
            raise CallFailed("page_private", message)

    async def _fetch_robots_txt(self, url: Url) -> str:
        """Return the text of the robots.txt at `url`.

        As RFC 9309 specifies, a missing file allows all pages (the result is ""), and a server error allows
        none (`CallFailed` is raised).
        """
        try:
            async with (
                asyncio.timeout(ROBOTS_TIMEOUT_SECONDS),
                self._follow_redirects(url, range(MAX_REDIRECTS + 1)) as (_, response),
            ):
                if response.status >= 500 or response.status == 429:
                    raise _build_status_error("The site's robots.txt", response)
                data = await response.read_body(MAX_ROBOTS_BYTES) if response.status < 300 else b""
        except TimeoutError:
            message = f"The site's robots.txt took more than {ROBOTS_TIMEOUT_SECONDS:g} seconds."
            raise CallFailed("page_timeout", message) from None
        except CallFailed as error:
            if error.code == "page_redirects":
                return ""
            raise
        if len(data) > MAX_ROBOTS_BYTES:
            data = data[:MAX_ROBOTS_BYTES].rpartition(b"\n")[0]
        return data.decode("utf-8-sig", errors="replace")


def _is_html(media_type: str | None) -> bool:
    return "html" in (media_type or "").lower()


async def _decode_page(data: bytes, media_type: str | None) -> str:
    """Return the markup of an HTML response, or "" if its body is binary despite `media_type`."""
    try:
        return await run_cpu_bound(decode_text, data, media_type)
    except UnreadableFile:
        return ""


def _is_redirect_to_home_page(requested_url: Url, final_url: Url) -> bool:
    """Return whether a deep link ended at the root of its site, where many sites send removed pages."""
    segments = requested_url.target.partition("?")[0].strip("/").split("/")
    is_deep_link = len(segments) > 1 and not segments[-1].lower().startswith(("index", "home", "default"))
    is_same_site = requested_url.host.removeprefix("www.") == final_url.host.removeprefix("www.")
    return is_deep_link and is_same_site and final_url.target == "/"


def _extract_same_origin_links(
    data: bytes, media_type: str | None, page_url: Url
) -> tuple[tuple[str, str], ...]:
    links: dict[str, str] = {}
    for target, label in extract_links(decode_text(data, media_type))[:MAX_LINKS]:
        with suppress(CallFailed):
            if (link_url := _parse_url(target, page_url.href)).origin == page_url.origin:
                links.setdefault(link_url.href, label[:100])
    return tuple(links.items())


def _parse_url(url: str, base_url: str | None = None) -> Url:
    try:
        return Url.from_string(urljoin(base_url, url) if base_url else url)
    except ValueError:
        subject = "The page redirects to something that" if base_url else "This"
        raise CallFailed("page_bad_address", f"{subject} is not an http or https URL.") from None


def _build_status_error(subject: str, response: HttpResponse) -> CallFailed:
    return CallFailed(
        "page_error",
        f"{subject} answered HTTP {response.status}.",
        retryable=response.status in (429, 502, 503, 504),
        retry_after=response.retry_after,
    )


async def _read_page_body(response: HttpResponse) -> bytes:
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    unsupported_type_error = CallFailed("page_unreadable", "The page is not HTML, text or PDF.")
    if media_type.startswith(_MEDIA_TYPE_PREFIXES):
        raise unsupported_type_error
    max_bytes = MAX_PAGE_BYTES if media_type in _TEXT_TYPES else MAX_PDF_BYTES
    content_length = response.headers.get("content-length", "")
    if not (content_length.isdecimal() and int(content_length) > max_bytes):
        data = await response.read_body(max_bytes)
        # Servers send a PDF download under many types, such as application/force-download.
        if media_type not in _TEXT_TYPES and b"%PDF-" not in data[:1024]:
            if media_type not in _UNDECLARED_TYPES and "pdf" not in media_type:
                raise unsupported_type_error
            max_bytes = MAX_PAGE_BYTES
        if len(data) <= max_bytes:
            return data
    raise CallFailed("page_too_large", f"The page is larger than {max_bytes / 2**20:g} MB.")
