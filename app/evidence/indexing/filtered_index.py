"""A view of a full-text index that has only some of its sources."""

import json
from collections.abc import Sequence
from typing import Any

from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_schema import POSITION_BITS


class FilteredIndex(FtsIndex):
    """A read-only view of the sources `source_ids` in `index`, with their own corpus statistics."""

    def __init__(self, index: FtsIndex, source_ids: Sequence[str]) -> None:
        self._index = index
        self.slots = {source.slot for source in index.find_sources(source_ids).values()}

    def get_size(self) -> tuple[int, int]:
        ((passage_count, length),) = self._fetch_rows(
            "SELECT total(passages), total(length) FROM json_each(?) CROSS JOIN sources ON slot = value",
            json.dumps(list(self.slots)),
        )
        return int(passage_count), int(length)

    def find_sources_by_entity(self, entities: Sequence[str]) -> list[tuple[str, int]]:
        matches = super().find_sources_by_entity(entities)
        return [(entity, key) for entity, key in matches if key >> POSITION_BITS in self.slots]

    def _fetch_rows(self, query: str, *parameters: str) -> list[Any]:
        return self._index._fetch_rows(query, *parameters)

    def _query_shards(self, query: str, parameter: str) -> list[int]:
        return [
            key for key in self._index._query_shards(query, parameter) if key >> POSITION_BITS in self.slots
        ]
