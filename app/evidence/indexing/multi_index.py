"""Reads several indexes as one, for the duration of one ranking."""

import math
from collections.abc import Iterable, Sequence

from app.evidence.indexing.fts_index import FtsIndex, IndexedPassage

# In a very small corpus every term looks common. Adding virtual passages that lack it keeps IDF values apart.
_IDF_SMOOTHING_PASSAGES = 20


class MultiIndex:
    """A caching, read-only view of several indexes with combined corpus statistics."""

    def __init__(self, indexes: Sequence[FtsIndex]) -> None:
        self._indexes = indexes
        sizes = [index.get_size() for index in indexes]
        self.passage_count = sum(passage_count for passage_count, _ in sizes)
        self.mean_length = max(1.0, sum(length for _, length in sizes) / max(1, self.passage_count))
        self.languages = sorted({language for index in indexes for language in index.get_languages()})
        self._passage_cache: dict[int, IndexedPassage] = {}
        self._postings_cache: dict[str, list[int]] = {}

    def compute_idf(self, document_frequency: int) -> float:
        """Return the inverse document frequency, scaled to 1 for a term that occurs in one passage."""
        total = self.passage_count + _IDF_SMOOTHING_PASSAGES
        return math.log((total + 1) / (max(1, document_frequency) + 0.5)) / math.log((total + 1) / 1.5)

    def get_term_frequencies(self, term: str) -> dict[int, int]:
        """Return the number of occurrences of `term` in each passage, by passage key."""
        counts: dict[int, int] = {}
        for index in self._indexes:
            counts.update(index.get_term_frequencies(term))
        return counts

    def get_postings(self, phrase: str) -> list[int]:
        """Return the keys of the passages that contain the token string `phrase`."""
        if phrase not in self._postings_cache:
            self._postings_cache[phrase] = [
                key for index in self._indexes for key in index.get_postings(phrase)
            ]
        return self._postings_cache[phrase]

    def get_heading_postings(self, phrase: str) -> list[int]:
        """Return the keys of the passages whose heading terms include every term of `phrase`."""
        return [key for index in self._indexes for key in index.get_postings(phrase, in_heading=True)]

    def find_sources_by_entity(self, entities: Sequence[str]) -> list[tuple[str, int]]:
        """Return `(entity, key of the first passage)` for each source whose title entity is in `entities`."""
        return sorted(row for index in self._indexes for row in index.find_sources_by_entity(entities))

    def get_passages(self, keys: Iterable[int]) -> list[IndexedPassage]:
        """Return the passages for `keys`, sorted by key. A passage that was deleted in the meantime is
        omitted.
        """
        requested_keys = sorted(set(keys))
        for index in self._indexes:
            if uncached_keys := [key for key in requested_keys if key not in self._passage_cache]:
                self._passage_cache.update((entry.key, entry) for entry in index.get_passages(uncached_keys))
        return [self._passage_cache[key] for key in requested_keys if key in self._passage_cache]
