"""Orders the content of whole sources by relevance, so that an LLM reads whole tables and sections."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from operator import attrgetter

from app.evidence.chunking.splitter import split_passages
from app.evidence.passage import Passage
from app.evidence.retrieval.bm25 import BM25_B, BM25_K1
from app.evidence.retrieval.query_analysis import extract_keywords
from app.evidence.text.tokenizer import build_token_string, tokenize_text

_MAX_PROSE_CHARACTERS = 1200
_MAX_TABLE_CHARACTERS = 5000
# Fractions of a block's score that its section and its page pass on to the other blocks in them.
_SECTION_WEIGHT, _PAGE_WEIGHT = 0.25, 0.25
_RANK_FUSION_OFFSET = 10
# The unmatched blocks of a relevant source rank like weak matches in other sources.
_BASE_SCORE_FRACTION = 0.15
# A source is about a name that occurs in this fraction of its blocks, counting at least this many blocks.
_MIN_SUBJECT_FRACTION, _MIN_SUBJECT_BLOCKS = 0.1, 40
_MIN_SOURCE_WEIGHT = 0.15
_OTHER_PERIOD_FACTOR = 0.75
_PERIOD_CODE_PATTERN = re.compile(r"(?<!\d)(?:\d{4}|[qhv]\d+)(?!\d)")


class SourceBlocks:
    """A source, split into blocks: consecutive passages of one section and page, joined up to a size limit.

    `source` is a passage that spans the whole stored text.
    """

    def __init__(self, source: Passage, filename: str | None = None) -> None:
        self.source = source
        self.name = f"{source.title} {filename or ''}"
        self.blocks: list[Passage] = []
        for passage in split_passages(source.source_id, source.text, source.title, source.page is not None):
            if self.blocks and self._can_join(previous := self.blocks[-1], passage):
                end = max(previous.end, passage.end)
                self.blocks[-1] = replace(previous, end=end, text=source.text[previous.start : end])
            else:
                self.blocks.append(passage)

    def _can_join(self, previous: Passage, passage: Passage) -> bool:
        limit = _MAX_TABLE_CHARACTERS if passage.text.startswith("|") else _MAX_PROSE_CHARACTERS
        is_same_location = (previous.section, previous.page) == (passage.section, passage.page)
        return is_same_location and passage.end - previous.start <= limit

    def find_block(self, passage: Passage) -> Passage:
        """Return the block that contains `passage`, or else `passage` itself."""
        index = bisect_right(self.blocks, passage.start, key=attrgetter("start")) - 1
        return self.blocks[index] if index >= 0 and self.blocks[index].end >= passage.end else passage

    def list_surrounding_blocks(self, passage: Passage) -> list[Passage]:
        """Return all blocks by distance from `passage`, preferring those that follow it."""
        return sorted(
            self.blocks, key=lambda block: max(block.start - passage.end, 3 * (passage.start - block.end))
        )

    @cached_property
    def token_strings(self) -> list[str]:
        return [build_token_string(f"{block.section or ''} {block.text}") for block in self.blocks]

    def count_term(self, term: str) -> list[int]:
        """Return the occurrences of `term` in each block."""
        return [tokens.count(f" {term} ") for tokens in self.token_strings]

    def spread_scores(self, scores: Sequence[float]) -> list[float]:
        """Add to each block's score a fraction of the best in its section and on its page."""
        best_scores: dict[object, float] = {}
        for block, score in zip(self.blocks, scores, strict=True):
            for key in filter(None, (block.section, block.page)):
                best_scores[key] = max(best_scores.get(key, 0), score)
        return [
            score
            + _SECTION_WEIGHT * best_scores.get(block.section, 0)
            + _PAGE_WEIGHT * best_scores.get(block.page, 0)
            for block, score in zip(self.blocks, scores, strict=True)
        ]


def order_blocks(
    queries: Sequence[str], hits: Sequence[Passage], sources: Mapping[str, SourceBlocks], is_selected: bool
) -> list[Passage]:
    """Return the blocks of `sources` and the other `hits`, most relevant to `queries` first.

    The sources about an entity that the queries name come first, and the best blocks of each of them rank
    equally, so that every entity and period of a comparison is covered. With `is_selected`, all sources do.
    """
    keywords = [extract_keywords(query) for query in queries]
    names = {
        term
        for words in keywords
        for word in words
        if not word.islower()
        for term in tokenize_text(word)
        if term.isalpha() and len(term) > 1
    }
    weights_by_name = {name: weights for name in sorted(names) if (weights := _weigh_sources(name, sources))}
    term_lists = [
        [t for t in tokenize_text(" ".join(words)) if t not in weights_by_name] for words in keywords
    ]
    phrases = [" ".join(pair) for terms in term_lists for pair in pairwise(terms)]
    scores = _score_blocks(
        dict.fromkeys([*(term for terms in term_lists for term in terms), *phrases]), sources
    )
    weights = {
        source_id: 1
        if is_selected
        else max((item[source_id] for item in weights_by_name.values()), default=1)
        for source_id in sources
    }
    if not is_selected:
        weights = _favor_named_periods(weights, " ".join(queries), sources)
    block_scores = {}
    for source_id, source in sources.items():
        best_score = max(scores[source_id], default=0) or 1
        factor = weights[source_id] / (best_score if is_selected or weights_by_name else 1)
        for block, score in zip(source.blocks, scores[source_id], strict=True):
            block_scores[block] = factor * (score + _BASE_SCORE_FRACTION * best_score)
    ranking = sorted(block_scores, key=lambda block: -block_scores[block])
    priorities = {block: 1 / (_RANK_FUSION_OFFSET + rank) for rank, block in enumerate(ranking)}
    hit_blocks = [sources[hit.source_id].find_block(hit) if hit.source_id in sources else hit for hit in hits]
    for rank, block in enumerate(dict.fromkeys(hit_blocks)):
        priorities[block] = priorities.get(block, 0) + weights.get(block.source_id, 1) / (
            _RANK_FUSION_OFFSET + rank
        )
    return sorted(priorities, key=lambda block: -priorities[block])


def _favor_named_periods(
    weights: Mapping[str, float], query: str, sources: Mapping[str, SourceBlocks]
) -> dict[str, float]:
    """Lower the `weights` of the sources whose names have fewer of the query's years and period codes."""
    codes = set(_PERIOD_CODE_PATTERN.findall(query.lower()))
    counts = {
        id_: len(codes.intersection(_PERIOD_CODE_PATTERN.findall(source.name.lower())))
        for id_, source in sources.items()
    }
    best_count = max(counts.values(), default=0)
    return {
        id_: weight * _OTHER_PERIOD_FACTOR ** (best_count - counts[id_]) for id_, weight in weights.items()
    }


def _score_blocks(terms: Iterable[str], sources: Mapping[str, SourceBlocks]) -> dict[str, list[float]]:
    """Return the BM25 score of each block for `terms`, by source ID."""
    lengths = [len(tokens) for source in sources.values() for tokens in source.token_strings]
    average_length = sum(lengths) / max(1, len(lengths))
    scores = {source_id: [0.0] * len(source.blocks) for source_id, source in sources.items()}
    for term in terms:
        counts = {source_id: source.count_term(term) for source_id, source in sources.items()}
        frequency = sum(len(values) - values.count(0) for values in counts.values())
        idf = math.log(1 + (len(lengths) - frequency + 0.5) / (frequency + 0.5))
        for source_id, source in sources.items():
            for index, count in enumerate(counts[source_id]):
                if count:
                    length_factor = 1 - BM25_B + BM25_B * len(source.token_strings[index]) / average_length
                    scores[source_id][index] += idf * count / (count + BM25_K1 * length_factor)
    return {source_id: source.spread_scores(scores[source_id]) for source_id, source in sources.items()}


def _weigh_sources(name: str, sources: Mapping[str, SourceBlocks]) -> dict[str, float] | None:
    """Return how far each source is about `name`, from 0 to 1, or None if it does not tell sources apart.

    A company's name recurs throughout its own filings, and is rare in all others.
    """
    block_counts = {
        source_id: sum(map(bool, source.count_term(name))) for source_id, source in sources.items()
    }
    fractions = {
        source_id: block_counts[source_id] / max(len(source.blocks), _MIN_SUBJECT_BLOCKS)
        for source_id, source in sources.items()
    }
    best_fraction = max(fractions.values(), default=0)
    if best_fraction < _MIN_SUBJECT_FRACTION:
        return None
    weights = {
        id_: max(_MIN_SOURCE_WEIGHT, min(1, 3 * fraction / best_fraction))
        for id_, fraction in fractions.items()
    }
    return weights if min(weights.values()) == _MIN_SOURCE_WEIGHT else None
