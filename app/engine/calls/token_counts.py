"""Token counts of passages, cached in memory and in the `token_counts` table."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from typing import Literal

from cachetools import LRUCache

from app.engine.durability.journal import Journal
from app.evidence.passage import Passage
from app.metrics import TOKEN_COUNT_HITS, TOKEN_ESTIMATIONS
from app.providers.llm.client import LlmClients
from app.providers.llm.tokenizer import Tokenizer, estimate_tokens
from app.schemas.results import Source
from app.store import token_counts
from app.store.database import Database

logger = logging.getLogger(__name__)

TokenCountMethod = Literal["tiktoken", "estimate"]
MAX_MEMORY_CACHE_ENTRIES = 50_000


class TokenCountCache:
    """The tokenizers and the in-memory LRU cache that all runs of a process share."""

    def __init__(self, database: Database, llm_clients: LlmClients) -> None:
        self.database = database
        self.llm_clients = llm_clients.list_distinct()
        self._tokenizers = [
            Tokenizer(client.model_id, allow_download=client.is_hosted) for client in self.llm_clients
        ]
        self.memory_cache: LRUCache[str, int] = LRUCache(MAX_MEMORY_CACHE_ENTRIES)

    async def select_count_method(self) -> TokenCountMethod:
        availability = [await tokenizer.is_available() for tokenizer in self._tokenizers]
        return "tiktoken" if all(availability) else "estimate"

    def count_tokens(self, text: str) -> int:
        """Return the higher of the LLMs' counts, because a passage may be sent to both."""
        main, fast = self._tokenizers[0], self._tokenizers[-1]
        token_count = main.count_tokens(text)
        return token_count if fast.is_equivalent_to(main) else max(token_count, fast.count_tokens(text))


class RunTokenCounter:
    """Counts passage tokens for one run with a fixed `method`, and stages the counts in its journal."""

    def __init__(
        self,
        shared_cache: TokenCountCache,
        method: TokenCountMethod,
        journal: Journal,
        sources: Mapping[str, Source],
    ) -> None:
        self._shared_cache = shared_cache
        self._journal = journal
        self._sources = sources
        self._count_text_tokens = estimate_tokens if method == "estimate" else shared_cache.count_tokens
        self._key_suffix = "+".join(
            f"{'estimate' if method == 'estimate' else client.provider}:{client.model_id}"
            for client in shared_cache.llm_clients
        )
        self._stored_counts: dict[token_counts.TokenCountKey, int] = {}
        self._loaded_hashes: set[str] = set()
        self._used_keys: defaultdict[str, set[str]] = defaultdict(set)

    async def load_counter(self, passages: Sequence[Passage]) -> Callable[[Passage], int]:
        """Load the stored counts of `passages` and return a function that counts the tokens of any of them.

        A passage is tokenized only when that function is called on it.
        """
        missing_hashes = {
            self._get_content_hash(passage)
            for passage in passages
            if self._build_cache_key(passage.text) not in self._shared_cache.memory_cache
        } - self._loaded_hashes
        if missing_hashes:
            self._stored_counts |= await self._shared_cache.database.execute_read(
                token_counts.load_token_counts, missing_hashes
            )
            self._loaded_hashes |= missing_hashes
        return self._count_tokens

    def _get_content_hash(self, passage: Passage) -> str:
        return self._sources[passage.source_id].content_hash

    def _build_cache_key(self, text: str) -> str:
        return f"{sha256(text.encode()).hexdigest()[:32]}:{len(text)}:{self._key_suffix}"

    def _count_tokens(self, passage: Passage) -> int:
        content_hash, key = self._get_content_hash(passage), self._build_cache_key(passage.text)
        used_keys = self._used_keys[content_hash]
        if key not in used_keys and len(used_keys) >= token_counts.MAX_ROWS_PER_SOURCE:
            # Storing more would evict this run's own counts, so use an upper bound based on the length.
            return estimate_tokens(passage.text)
        token_count = self._get_cached_count(content_hash, key)
        if token_count is None:
            token_count = self._count_text_tokens(passage.text)
            TOKEN_ESTIMATIONS.inc()
            logger.debug("token estimation: miss, %d characters", len(passage.text))
        self._shared_cache.memory_cache[key] = token_count
        if key not in used_keys:
            # Cache hits are stored again too, or this run's misses could evict them.
            used_keys.add(key)
            self._journal.stage_token_count((content_hash, key), token_count)
        return token_count

    def _get_cached_count(self, content_hash: str, key: str) -> int | None:
        for layer, token_count in (
            ("memory", self._shared_cache.memory_cache.get(key)),
            ("table", self._stored_counts.get((content_hash, key))),
        ):
            if token_count is not None:
                TOKEN_COUNT_HITS.labels(layer).inc()
                logger.debug("token estimation: hit in %s", layer)
                return token_count
        return None
