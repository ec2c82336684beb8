"""The lexical stage: scores BM25 matches by their features, and adds the passages that they link to."""

import math
from collections import defaultdict
from operator import mul
from typing import NamedTuple

from app.evidence.retrieval.bm25 import Bm25Match, Bm25Scorer
from app.evidence.retrieval.lexical_features import LexicalFeatureExtractor
from app.evidence.retrieval.multi_hop import PassageChain, find_chains
from app.evidence.retrieval.ranking_model import Candidate, Features, compute_output, sort_candidates

_MIN_CANDIDATES = 40
_LARGE_CORPUS_PASSAGES = 15_000
_TOP_MATCH_COUNT = 10
_LINKED_MATCH_COUNT = 3
_CHAIN_LENGTH_WEIGHTS = (0.15, 0.6, 1.0, 0.5)
_BEST_PAIR_GAIN = 0.2
_BEST_CHAIN_GAIN = 0.05
_TITLE_MATCH_GAIN = 0.1
_ENCYCLOPEDIC_ANSWER_TYPE_WEIGHT = 0.25


class LexicalRanking(NamedTuple):
    """Candidates, best first.

    `is_multi_hop` is True if they are short articles, and the question or a link names one of the first.
    """

    candidates: list[Candidate]
    is_multi_hop: bool


def rank_lexically(scorer: Bm25Scorer, limit: int) -> LexicalRanking:
    """Return enough candidates to select `limit` distinct passages from."""
    # The larger the corpus, the more passages contain the query terms by chance.
    top_matches = scorer.find_top_matches(
        max(_MIN_CANDIDATES, 2 * limit, math.isqrt(min(scorer.index.passage_count, _LARGE_CORPUS_PASSAGES)))
    )
    if not top_matches:
        return LexicalRanking([], is_multi_hop=False)
    is_encyclopedic = _is_encyclopedic_query(scorer, top_matches)
    candidates = _score_candidates(scorer, top_matches, is_encyclopedic)
    is_found_by_entity = any(
        candidate.links or candidate.match.title_confidence == 1
        for candidate in candidates[:_LINKED_MATCH_COUNT]
    )
    return LexicalRanking(candidates, is_encyclopedic and is_found_by_entity)


def _is_encyclopedic_query(scorer: Bm25Scorer, top_matches: list[Bm25Match]) -> bool:
    """Return whether the question has entities and most top matches are the first passage of their source.

    This indicates short articles on named entities, where entities and their links are the main signal.
    """
    first_matches = top_matches[:_TOP_MATCH_COUNT]
    return bool(scorer.entities) and 2 * sum(match.entry.starts_source for match in first_matches) > len(
        first_matches
    )


def _score_candidates(
    scorer: Bm25Scorer, top_matches: list[Bm25Match], is_encyclopedic: bool
) -> list[Candidate]:
    """Return candidates, best first, scored by a weighted sum of their own score and their best chain of
    each length.
    """
    matches = {match.entry.key: match for match in top_matches}
    features: dict[int, Features] = {}
    if is_encyclopedic:
        score_passage = scorer.answer_type.score_passage
        boosts = {
            key: math.exp(_ENCYCLOPEDIC_ANSWER_TYPE_WEIGHT * score_passage(match.entry, match.term_scores))
            for key, match in matches.items()
        }
    else:
        extractor = LexicalFeatureExtractor(scorer)
        features = {key: extractor.extract_features(match) for key, match in matches.items()}
        boosts = {key: math.exp(compute_output("lexical ranking", features[key])) for key in matches}
    top_matches = sorted(top_matches, key=lambda match: -match.score * boosts[match.entry.key])
    scores_by_length = {
        key: [match.score * boosts[key]] * len(_CHAIN_LENGTH_WEIGHTS) for key, match in matches.items()
    }
    links: dict[int, tuple[str, ...]] = {}
    chains = find_chains(scorer, top_matches)
    for chain in chains:
        boost = boosts[chain.matches[0].entry.key]
        for match in chain.matches:
            key, length = match.entry.key, len(chain.matches)
            matches[key] = match
            scores = scores_by_length.setdefault(key, [boost * match.score] * len(_CHAIN_LENGTH_WEIGHTS))
            # A passage reached by a later hop has no two-passage chain, so use the score of the chain's first
            # match.
            scores[1] = max(scores[1], boost * chain.matches[0].score)
            if boost * chain.score > scores[-1]:
                links.setdefault(key, tuple(filter(None, chain.entities)))
            scores[length - 1 :] = [max(score, boost * chain.score) for score in scores[length - 1 :]]
    combined_scores = {
        key: sum(map(mul, _CHAIN_LENGTH_WEIGHTS, scores_by_length[key], strict=False)) for key in matches
    }
    gains = _compute_chain_gains(chains, top_matches) if is_encyclopedic else {}
    # Gains only order the passages after the top one, which may answer without any hop.
    gains[max(combined_scores, key=combined_scores.__getitem__)] = max(gains.values(), default=0)
    return sort_candidates(
        [
            Candidate(
                match,
                combined_scores[key] * (1 + gains.get(key, 0)),
                features.get(key, {}),
                links.get(key, ()),
            )
            for key, match in matches.items()
        ]
    )


def _compute_chain_gains(chains: list[PassageChain], top_matches: list[Bm25Match]) -> dict[int, float]:
    """Return relative score gains, by passage key, for title matches and the members of the best chains.

    Any passage appended to a good chain shares its score, so the best chains' members need a further gain.
    """
    gains = defaultdict(
        float, {match.entry.key: _TITLE_MATCH_GAIN * match.title_confidence for match in top_matches}
    )
    pair_chains = [chain for chain in chains if len(chain.matches) == 2]
    for chain_group, gain in ((pair_chains, _BEST_PAIR_GAIN), (chains, _BEST_CHAIN_GAIN)):
        for match in max(chain_group, key=lambda chain: chain.score).matches if chain_group else ():
            gains[match.entry.key] += gain if match.score else 0
    return gains
