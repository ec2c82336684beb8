"""Per-key asyncio locks."""

import asyncio
from weakref import WeakValueDictionary


class KeyedLocks:
    """Maps each key to a lock that exists only while a task holds it or waits for it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def __getitem__(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())
