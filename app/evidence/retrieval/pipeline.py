"""The retrieval pipeline: ranks the passages of a set of indexes for a question."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.multi_index import MultiIndex
from app.evidence.passage import Passage
from app.evidence.retrieval.answerability import AnswerLevel as AnswerLevel
from app.evidence.retrieval.answerability import classify_answer_level
from app.evidence.retrieval.bm25 import Bm25Match, Bm25Scorer
from app.evidence.retrieval.hybrid_ranking import add_dense_candidates, rerank_candidates
from app.evidence.retrieval.lexical_ranking import rank_lexically
from app.evidence.retrieval.missing_words import find_missing_words, find_unmatched_words
from app.evidence.retrieval.near_duplicates import (
    FingerprintList,
    TextFingerprint,
    count_markup,
    is_requested_version,
)
from app.evidence.retrieval.passage_expansion import (
    expand_passage,
    find_prose_after_tagline,
    find_summarized_sources,
)
from app.evidence.retrieval.query_analysis import split_query
from app.evidence.retrieval.ranking_model import Candidate
from app.evidence.retrieval.stages import DenseRetriever, PairScorer

_CHAIN_CANDIDATE_COUNT = 8
_NON_CHAIN_SCORE_RATIO = 0.5
_SUBQUERY_SCORE_RATIO = 0.85
_MIN_DUPLICATE_SCORE_RATIO = 0.85


@dataclass(frozen=True)
class RankedPassage:
    """A passage with its `score`, normalized to 1 for the top hit.

    `linked_entities` are the token strings of the entities that link it to other hits. The top hit may have
    an `expanded_passage`, which includes its neighbors.
    """

    passage: Passage
    score: float
    linked_entities: list[str] = field(default_factory=list)
    expanded_passage: Passage | None = None


@dataclass(frozen=True)
class Ranking:
    """The result of one retrieval.

    `missing_words` are the query words that occur in no source, and `term_weights` are the weights of the
    indexed query terms. `level` is "answer" if the top hits probably answer the question, "closest" if they
    are only on its topic, and "nothing" if the sources do not cover the topic, even if they share words with
    it. `unmatched_words` are the significant query words that occur in other passages but not in the top hit.
    """

    hits: list[RankedPassage]
    missing_words: list[str]
    level: AnswerLevel
    term_weights: dict[str, float] = field(default_factory=dict)
    unmatched_words: list[str] = field(default_factory=list)

    @property
    def is_relevant(self) -> bool:
        return self.level != "nothing"


def rank_passages(
    question: str,
    indexes: Sequence[FtsIndex],
    limit: int,
    dense: DenseRetriever | None = None,
    pair_scorer: PairScorer | None = None,
) -> Ranking:
    """Return up to `limit` deduplicated passages for `question`, with corpus statistics from exactly
    `indexes`.
    """
    scorer = Bm25Scorer(question, MultiIndex(indexes))
    candidates, level = _run_stages(scorer, limit, dense, pair_scorer)
    if not candidates:
        return Ranking([], find_missing_words(scorer), "nothing")
    ranked_candidates = _promote_subquery_matches(scorer, candidates)
    ranked_candidates = _resolve_summary_entries(scorer, ranked_candidates)
    if prose_match := find_prose_after_tagline(scorer, ranked_candidates[0].match.entry):
        ranked_candidates.insert(1, Candidate(prose_match, ranked_candidates[0].score))
    selected_candidates = _deduplicate_candidates(scorer, ranked_candidates, limit)
    hits = [
        RankedPassage(
            candidate.match.entry.passage,
            round(candidate.score / selected_candidates[0].score, 6),
            list(candidate.links),
        )
        for candidate in selected_candidates
    ]
    scores = {candidate.key: candidate.score for candidate in candidates}
    scores[selected_candidates[0].key] = selected_candidates[0].score
    hits[0] = replace(
        hits[0], expanded_passage=expand_passage(scorer, selected_candidates[0].match.entry, scores)
    )
    # In a multi-hop result, no single passage is expected to match the whole question.
    unmatched_words = (
        []
        if hits[0].linked_entities
        else find_unmatched_words(
            scorer, selected_candidates[0].match, hits[0].expanded_passage or hits[0].passage
        )
    )
    return Ranking(hits, find_missing_words(scorer), level, scorer.term_weights, unmatched_words)


def _run_stages(
    scorer: Bm25Scorer, limit: int, dense: DenseRetriever | None, pair_scorer: PairScorer | None
) -> tuple[list[Candidate], AnswerLevel]:
    """Run the stages that are available, and return their candidates, best first, and the answer level."""
    lexical_candidates, is_multi_hop = rank_lexically(scorer, limit)
    candidates = lexical_candidates
    if dense:
        candidates = add_dense_candidates(scorer, candidates, dense.compute_similarities(scorer.question))
    if pair_scorer and candidates:
        candidates = rerank_candidates(scorer, candidates, pair_scorer)
    level = classify_answer_level(scorer, candidates, dense.model_name if dense else None)
    if not is_multi_hop or candidates is lexical_candidates:
        return candidates, level
    lexical_level = classify_answer_level(scorer, lexical_candidates)
    if lexical_level == "nothing":
        return candidates, level
    # The models score one passage at a time, so they would demote the later passages of a chain.
    candidates = _restore_chains(lexical_candidates, candidates, keep_first=level == "answer")
    is_chain_answer = lexical_level == "answer" and bool(lexical_candidates[0].links)
    return candidates, "answer" if level == "answer" or is_chain_answer else "closest"


def _restore_chains(
    lexical_candidates: list[Candidate], model_candidates: list[Candidate], keep_first: bool
) -> list[Candidate]:
    """Return the first `lexical_candidates`, followed by the other `model_candidates`.

    With `keep_first`, the first of `model_candidates` precedes both.
    """
    leaders = lexical_candidates[:_CHAIN_CANDIDATE_COUNT]
    scale = _NON_CHAIN_SCORE_RATIO * leaders[-1].score / model_candidates[0].score
    if keep_first:
        best = replace(model_candidates[0], score=leaders[0].score)
        leaders = [best, *(candidate for candidate in leaders if candidate.key != best.key)]
    leader_keys = {candidate.key for candidate in leaders}
    return leaders + [
        replace(candidate, score=scale * candidate.score)
        for candidate in model_candidates
        if candidate.key not in leader_keys
    ]


def _promote_subquery_matches(scorer: Bm25Scorer, candidates: list[Candidate]) -> list[Candidate]:
    """Promote each subquery's best passage, so that the subquery with the rarest terms does not fill the
    ranking.
    """
    candidates_by_key = {candidate.key: candidate for candidate in candidates}
    promoted_score = _SUBQUERY_SCORE_RATIO * candidates[0].score
    for match in filter(None, map(scorer.find_subquery_match, split_query(scorer.question))):
        current_candidate = candidates_by_key.get(match.entry.key, Candidate(match, 0))
        candidates_by_key[match.entry.key] = replace(
            current_candidate, score=max(current_candidate.score, promoted_score)
        )
    return sorted(candidates_by_key.values(), key=lambda candidate: -candidate.score)


def _resolve_summary_entries(scorer: Bm25Scorer, candidates: list[Candidate]) -> list[Candidate]:
    """Replace each candidate that is an entry in a list of sources with the source that it summarizes."""
    first_matches = find_summarized_sources(scorer, [candidate.match.entry for candidate in candidates])
    return [
        replace(candidate, match=first_matches.get(candidate.key, candidate.match))
        for candidate in candidates
    ]


def _deduplicate_candidates(scorer: Bm25Scorer, candidates: list[Candidate], limit: int) -> list[Candidate]:
    """Return the first `limit` distinct candidates."""
    selected_candidates: list[Candidate] = []
    fingerprints = FingerprintList()
    query_weights = scorer.term_weights
    for candidate in candidates:
        if len(selected_candidates) >= limit:
            break
        passage = candidate.match.entry.passage
        fingerprint = TextFingerprint(candidate.match.entry.body_terms, passage.text)
        duplicate_index = fingerprints.find_duplicate_index(fingerprint, query_weights)
        if duplicate_index is None or is_requested_version(
            scorer.question, passage, selected_candidates[duplicate_index].match.entry.passage
        ):
            selected_candidates.append(candidate)
            fingerprints.append(fingerprint)
            continue
        kept_match, dropped_match = selected_candidates[duplicate_index].match, candidate.match
        if fingerprints[duplicate_index].is_duplicate_of(fingerprint, query_weights) and _is_cleaner_copy(
            dropped_match, kept_match
        ):
            selected_candidates[duplicate_index] = replace(
                selected_candidates[duplicate_index], match=dropped_match
            )
    return selected_candidates


def _is_cleaner_copy(copy: Bm25Match, original: Bm25Match) -> bool:
    """Return whether `copy` has less markup than `original` and a similar score.

    A copy with a much lower score lacks the headings of `original`, which the reader needs.
    """
    has_less_markup = count_markup(copy.entry.passage.text) < count_markup(original.entry.passage.text)
    return has_less_markup and copy.score >= _MIN_DUPLICATE_SCORE_RATIO * original.score
