"""Multi-hop retrieval: follows entity links from the top passages to those that complete the answer."""

from collections.abc import Iterator
from typing import NamedTuple

from app.evidence.retrieval.bm25 import Bm25Match, Bm25Scorer
from app.evidence.retrieval.entity_links import EntityLink, find_entity_links

# The number of chains that are extended at each hop, and the number of resulting chains that are kept.
_BEAM_WIDTHS = (5, 3, 2)
_MAX_CHAINS_PER_HOP = 20
_MIN_SEED_SCORE_RATIO = 0.5
_MIN_RARE_ENTITY_IDF = 0.5

# In units of match score, where a term that occurs in one passage contributes about 1.
_HOP_COST = 0.45
_EXTRA_HOP_COST = 0.3
_LINK_GAIN = 1.0
_MID_SOURCE_LINK_GAIN = 0.3
_LINK_GAIN_PER_SCORE = 0.1

_QUESTION_LINK_STRENGTH = 0.4
_BASE_CONFIDENCE = 0.5
_REPEATED_TERM_FACTOR = 0.08
_LINK_WEIGHT_DECAY = 0.6


class PassageChain(NamedTuple):
    """Passages that together cover more of the question than the first alone, and the entities that link
    them.

    `link_weights` scales each passage's outgoing links, and decays with each hop from the question's
    entities.
    """

    score: float
    matches: tuple[Bm25Match, ...]
    link_weights: tuple[float, ...]
    entities: tuple[str, ...]
    term_scores: dict[str, float]


class _Hop(NamedTuple):
    score: float
    chain: PassageChain
    link: EntityLink
    link_weight: float


def find_chains(scorer: Bm25Scorer, top_matches: list[Bm25Match]) -> list[PassageChain]:
    """Return chains of two to four passages, found by beam search from `top_matches`."""
    seeds = [
        match
        for match in top_matches[: _BEAM_WIDTHS[0]]
        if match.score >= _MIN_SEED_SCORE_RATIO * top_matches[0].score
    ]
    # A rare entity identifies the topic better than common terms do, whatever their total score.
    for postings in map(scorer.index.get_postings, scorer.rare_entities):
        if not any(seed.entry.key in postings for seed in seeds):
            seeds += [match for match in top_matches if match.entry.key in postings][:1]
    beam = [PassageChain(seed.score, (seed,), (1.0,), (), seed.term_scores) for seed in seeds]
    # The question itself links the sources whose title entities it mentions.
    question_links = [
        EntityLink(match, _QUESTION_LINK_STRENGTH, "") for match in top_matches if match.title_confidence == 1
    ]
    links: dict[int, list[EntityLink]] = {
        seed.entry.key: [] for seed in seeds if not _should_follow_links(scorer, seed)
    }
    chains: list[PassageChain] = []
    for width in (len(seeds), *_BEAM_WIDTHS[1:]):
        hops: dict[frozenset[int], _Hop] = {}
        for chain in beam[:width]:
            weighted_links = [(link, 1.0) for link in question_links]
            for match, link_weight in zip(chain.matches, chain.link_weights, strict=True):
                if match.entry.key not in links:
                    links[match.entry.key] = find_entity_links(scorer, match.entry)
                weighted_links += [(link, link_weight) for link in links[match.entry.key]]
            for member_keys, hop in _iter_hops(chain, weighted_links):
                if member_keys not in hops or hop.score > hops[member_keys].score:
                    hops[member_keys] = hop
        beam = [
            _extend_chain(hop)
            for hop in sorted(hops.values(), key=lambda hop: -hop.score)[:_MAX_CHAINS_PER_HOP]
        ]
        chains += beam
    return chains


def _should_follow_links(scorer: Bm25Scorer, match: Bm25Match) -> bool:
    """Return whether `match` is the first passage of its source or contains a rare entity of the question."""
    return match.entry.starts_source or any(
        match.entry.key in postings and scorer.index.compute_idf(len(postings)) >= _MIN_RARE_ENTITY_IDF
        for postings in map(scorer.index.get_postings, scorer.entities)
    )


def _iter_hops(
    chain: PassageChain, weighted_links: list[tuple[EntityLink, float]]
) -> Iterator[tuple[frozenset[int], _Hop]]:
    """Yield each hop that raises the score of `chain`, with the passage keys of the extended chain."""
    keys = frozenset(match.entry.key for match in chain.matches)
    cost = _HOP_COST + (_EXTRA_HOP_COST if chain.entities else 0)
    for link, link_weight in weighted_links:
        is_new = link.target.entry.key not in keys and not (link.entity and link.entity in chain.entities)
        if is_new and (gain := _compute_hop_gain(chain, link, link_weight) - cost) > 0:
            yield keys | {link.target.entry.key}, _Hop(chain.score + gain, chain, link, link_weight)


def _compute_hop_gain(chain: PassageChain, link: EntityLink, link_weight: float) -> float:
    target = link.target
    added_score = sum(
        max(0.0, term_score - chain.term_scores.get(term, 0.0))
        for term, term_score in target.term_scores.items()
    )
    if not link.entity and added_score < target.score / 3:
        return 0.0
    if not target.entry.starts_source:
        # Inside a long text entities recur by chance, so only query terms can justify a hop.
        return link.strength * (added_score + link_weight * _MID_SOURCE_LINK_GAIN * min(1.0, added_score))
    term_gain = min(1.0, _BASE_CONFIDENCE + link.strength) * (
        added_score + _REPEATED_TERM_FACTOR * (target.score - added_score)
    )
    return term_gain + link_weight * link.strength * (
        _LINK_GAIN + _LINK_GAIN_PER_SCORE * chain.matches[0].score
    )


def _extend_chain(hop: _Hop) -> PassageChain:
    chain, target = hop.chain, hop.link.target
    term_scores = chain.term_scores | {
        term: max(term_score, chain.term_scores.get(term, 0.0))
        for term, term_score in target.term_scores.items()
    }
    link_weight = 1.0 if target.title_confidence == 1 else hop.link_weight * _LINK_WEIGHT_DECAY
    return PassageChain(
        hop.score,
        (*chain.matches, target),
        (*chain.link_weights, link_weight),
        (*chain.entities, hop.link.entity),
        term_scores,
    )
