"""Parses and caches robots.txt rules (RFC 9309), and enforces a crawl delay for each host."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from cachetools import LRUCache, TTLCache
lazy import protego
lazy from protego import Protego

from app.providers.http.url import Url

PRODUCT_TOKEN = "Citewell"
RULES_TTL_SECONDS = 3600.0
MAX_CACHED_SITES = 256
MIN_HOST_INTERVAL_SECONDS = 1.0


class RobotsRules:
    """The rules of one robots.txt. Empty text allows all URLs."""

    def __init__(self, text: str) -> None:
        self._parser: Protego | None = None
        if text:
            self._parser = protego.Protego.parse(text)

    def allows_url(self, url: Url) -> bool:
        return self._parser is None or self._parser.can_fetch(url.href, PRODUCT_TOKEN)

    @property
    def interval_seconds(self) -> float:
        """The minimum time between two requests to the host."""
        return max(MIN_HOST_INTERVAL_SECONDS, (self._parser and self._parser.crawl_delay(PRODUCT_TOKEN)) or 0)


class RobotsCache:
    """Caches the rules of each origin. Concurrent callers share one fetch, and a failure is not cached."""

    def __init__(self, fetch: Callable[[Url], Coroutine[Any, Any, str]]) -> None:
        self._fetch = fetch
        self._rules: TTLCache[str, RobotsRules] = TTLCache(MAX_CACHED_SITES, RULES_TTL_SECONDS)
        self._load_tasks: dict[str, asyncio.Task[RobotsRules]] = {}

    async def get_rules(self, url: Url) -> RobotsRules:
        origin = url.origin
        if rules := self._rules.get(origin):
            return rules
        if origin not in self._load_tasks:
            task = self._load_tasks[origin] = asyncio.create_task(self._load_rules(origin))
            # Retrieve the exception, since all waiters may be cancelled before the task fails.
            task.add_done_callback(
                lambda finished_task: finished_task.cancelled() or finished_task.exception()
            )
        return await asyncio.shield(self._load_tasks[origin])

    async def aclose(self) -> None:
        tasks = list(self._load_tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _load_rules(self, origin: str) -> RobotsRules:
        try:
            text = await self._fetch(Url.from_string(f"{origin}/robots.txt"))
            rules = await asyncio.to_thread(RobotsRules, text) if text else RobotsRules("")
            self._rules[origin] = rules
            return rules
        finally:
            del self._load_tasks[origin]


class CrawlDelay:
    """Allocates rate-limit slots for each host."""

    def __init__(self) -> None:
        self._next_slot_times: LRUCache[str, float] = LRUCache(MAX_CACHED_SITES)

    def reserve_slot(self, host: str, interval_seconds: float, now: float, deadline: float) -> float | None:
        """Reserve the next free slot of `host` and return its time, or None if it is after `deadline`."""
        slot_time = max(now, self._next_slot_times.get(host, now))
        if slot_time > max(now, deadline):
            return None
        self._next_slot_times[host] = slot_time + min(interval_seconds, RULES_TTL_SECONDS)
        return slot_time
