"""Links a passage to other passages through the named entities that it mentions."""

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from app.evidence.indexing.fts_index import IndexedPassage
from app.evidence.indexing.multi_index import MultiIndex
from app.evidence.indexing.title_entities import EntityMention, extract_mentions
from app.evidence.retrieval.bm25 import Bm25Match, Bm25Scorer
from app.evidence.text.tokenizer import tokenize_text

_MAX_SHARED_ENTITIES = 14
_MAX_DOCUMENT_FREQUENCY = 40
_MAX_TARGETS_PER_ENTITY = 3
_CUE_WINDOW_CHARACTERS = 40
_CUE_WINDOW_TERMS = 3
_CUE_PREFIX_LENGTH = 5

# Link strengths. A rare entity that is the title entity of the target source has strength 1.
_PARTIAL_MENTION_STRENGTH = 0.65
_BACKLINK_STRENGTH = 0.8
_SHARED_ENTITY_STRENGTH = 0.5
# Multipliers that apply to any link strength.
_SINGLE_WORD_FACTOR = 0.8
_IN_QUESTION_FACTOR = 0.5
_EXACT_TITLE_FACTOR = 1.15
_CUE_FACTOR = 1.5
# Exponents that reduce the penalty for a title entity that many passages mention or several sources share.
_IDF_EXPONENT = 0.35
_AMBIGUITY_EXPONENT = 0.2


class EntityLink(NamedTuple):
    """A link to the passage `target` through the token string `entity`."""

    target: Bm25Match
    strength: float
    entity: str


def find_entity_links(scorer: Bm25Scorer, entry: IndexedPassage) -> list[EntityLink]:
    """Return the strongest link to each passage that is about an entity in `entry` or shares a rare one with
    it.
    """
    mentions = {
        mention.entity: mention
        for mention in extract_mentions(entry.passage.text.partition("```")[0])  # Skip code blocks.
        if not any(mention.entity in title_entity for title_entity in entry.title_entities)
    }
    strongest_links: dict[int, tuple[float, str]] = {}
    for key, strength, entity in (
        *_iter_title_links(scorer.index, mentions),
        *_iter_mention_links(scorer, entry, mentions),
    ):
        if entity.count(" ") == 2:
            strength *= _SINGLE_WORD_FACTOR
        if entity in scorer.query_tokens:
            strength *= _IN_QUESTION_FACTOR
        elif entity in mentions and _has_query_cue(scorer, entry, mentions[entity]):
            strength *= _CUE_FACTOR
        strongest_links[key] = max(strongest_links.get(key, (0.0, "")), (strength, entity))
    links = []
    for match in scorer.score_passages(strongest_links):
        strength, entity = strongest_links[match.entry.key]
        # A single capitalized word may only start a sentence or be a command, so it needs further evidence.
        if (
            not match.score
            and entity.count(" ") == 2
            and not (entry.starts_source and _is_complete_mention(entity, mentions))
        ):
            continue
        # A shared title does not link two sources.
        if entity not in entry.title_entities or entity not in match.entry.title_entities:
            links.append(
                EntityLink(
                    match,
                    strength * (_EXACT_TITLE_FACTOR if entity == match.entry.heading_terms else 1),
                    entity,
                )
            )
    return links


def _is_complete_mention(entity: str, mentions: dict[str, EntityMention]) -> bool:
    return entity in mentions and mentions[entity].is_complete


def _iter_title_links(
    index: MultiIndex, mentions: dict[str, EntityMention]
) -> Iterator[tuple[int, float, str]]:
    """Yield `(key, strength, entity)` for the first passage of each source whose title entity is in
    `mentions`.
    """
    title_matches = index.find_sources_by_entity(list(mentions))
    source_counts = Counter(entity for entity, _ in title_matches)
    for entity, key in title_matches:
        idf = index.compute_idf(len(index.get_postings(entity)) - 1) ** _IDF_EXPONENT
        strength = idf / source_counts[entity] ** _AMBIGUITY_EXPONENT
        yield key, strength * (1 if mentions[entity].is_complete else _PARTIAL_MENTION_STRENGTH), entity


def _iter_mention_links(
    scorer: Bm25Scorer, entry: IndexedPassage, mentions: dict[str, EntityMention]
) -> Iterator[tuple[int, float, str]]:
    """Yield `(key, strength, entity)` for the top-scoring passages that share a rare entity with `entry`."""
    scores = scorer.approximate_scores
    title_entities = entry.title_entities if entry.starts_source else []
    shared_entities = [
        entity
        for entity, mention in mentions.items()
        if mention.is_complete and entity not in scorer.query_tokens
    ]
    shared_entities.sort(key=lambda entity: entity.count(" ") == 2)
    for entity in title_entities + shared_entities[:_MAX_SHARED_ENTITIES]:
        postings = scorer.index.get_postings(entity)
        if len(postings) <= _MAX_DOCUMENT_FREQUENCY:
            strength = scorer.index.compute_idf(len(postings) - 1) * (
                _BACKLINK_STRENGTH if entity in title_entities else _SHARED_ENTITY_STRENGTH
            )
            scored_keys = [(scores[key], key) for key in postings if key in scores and key != entry.key]
            yield from (
                (key, strength, entity) for _, key in heapq.nlargest(_MAX_TARGETS_PER_ENTITY, scored_keys)
            )


def _has_query_cue(scorer: Bm25Scorer, entry: IndexedPassage, mention: EntityMention) -> bool:
    """Return whether a query term precedes `mention`, as "directed by" does for the term "director"."""
    preceding_text = entry.passage.text[max(0, mention.start - _CUE_WINDOW_CHARACTERS) : mention.start]
    title_tokens = "".join(entry.title_entities)
    cues = {
        term[:_CUE_PREFIX_LENGTH]
        for term in scorer.term_frequencies
        if f" {term} " not in title_tokens and " " not in term
    }
    return any(
        term[:_CUE_PREFIX_LENGTH] in cues for term in tokenize_text(preceding_text)[-_CUE_WINDOW_TERMS:]
    )
