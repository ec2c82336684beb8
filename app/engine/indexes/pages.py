"""Retrieval scopes, and the in-memory indexes of the pages that a run has fetched."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from app.concurrency import run_cpu_bound
from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_writer import SourceText
from app.schemas.results import Source
from app.store.texts import StoredText, iter_batches

INDEXING_BATCH_SIZE = 25  # Small, so that a run with many sources does not block other runs.
MAX_CONCURRENT_BUILDS = 4
MAX_CACHED_INDEXES = 20


@dataclass(eq=False)
class RetrievalScope:
    """Sources that are searched together: fetched pages by source ID, and whole collections by name."""

    collections: Sequence[str] = ()
    pages: dict[str, Source] = field(default_factory=dict)
    indexing_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def add_pages(self, pages: Iterable[Source]) -> None:
        self.pages |= {page.id: page for page in pages}

    def __bool__(self) -> bool:
        return bool(self.collections or self.pages)


class PageIndexCache:
    """An LRU cache of in-memory page indexes, one per retrieval scope.

    An index takes several times the memory of its text, and is idle for most of a run. Only the most recent
    are kept, and an evicted index is rebuilt if its run retrieves again.
    """

    def __init__(self) -> None:
        self._cache: WeakKeyDictionary[RetrievalScope, tuple[FtsIndex, set[str]]] = WeakKeyDictionary()
        self._build_semaphore = asyncio.Semaphore(MAX_CONCURRENT_BUILDS)

    async def get_index(
        self, scope: RetrievalScope, load_texts: Callable[[Sequence[Source]], Awaitable[list[StoredText]]]
    ) -> FtsIndex:
        """Return the index of `scope.pages`, first adding the pages that are not indexed yet."""
        async with scope.indexing_lock, self._build_semaphore:
            index, indexed_ids = self._cache.pop(scope) if scope in self._cache else (FtsIndex(), set())
            new_pages = [page for page in scope.pages.values() if page.id not in indexed_ids]
            for batch in iter_batches(new_pages, INDEXING_BATCH_SIZE):
                await run_cpu_bound(_index_pages, index, batch, await load_texts(batch))
            self._cache[scope] = index, indexed_ids | {page.id for page in new_pages}
            for evicted_scope in list(self._cache)[::-1][MAX_CACHED_INDEXES:]:
                del self._cache[evicted_scope]
        return index


def _index_pages(index: FtsIndex, pages: Sequence[Source], stored_texts: list[StoredText]) -> None:
    index.add_sources(
        SourceText(page.id, page.title, text.to_text(), page.pages is not None, page.filename)
        for page, text in zip(pages, stored_texts, strict=True)
    )
