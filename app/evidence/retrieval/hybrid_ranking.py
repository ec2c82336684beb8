"""The model stages: adds dense candidates to the lexical ones, and reranks the best with a pair scorer."""

import math
from dataclasses import replace

lazy import numpy as np

from app.evidence.chunking.passage_size import measure_size, replace_line_breaks
from app.evidence.passage import Passage
from app.evidence.retrieval.bm25 import Bm25Scorer
from app.evidence.retrieval.lexical_features import LexicalFeatureExtractor
from app.evidence.retrieval.ranking_model import Candidate, compute_output, sort_candidates
from app.evidence.retrieval.stages import PairScorer, Similarities, build_embedding_text
from app.evidence.text.sentences import find_sentence_spans
from app.evidence.text.tokenizer import tokenize_text

_DENSE_CANDIDATE_COUNT = 40
_LEXICAL_RATIO_OFFSET = 0.05
_MIN_COSINE_DEVIATION = 1e-3

# The pair scorer's cost grows with the size of its input, in the units of `measure_size`.
_RERANK_SIZE_BUDGET = 3600
_MAX_RERANKED_CANDIDATES = 12
_MIN_RERANKED_SCORE_RATIO = 0.2
_MAX_EXCERPT_SIZE = 450
_MIN_EXCERPT_COVERAGE = 0.3


def add_dense_candidates(
    scorer: Bm25Scorer, lexical_candidates: list[Candidate], similarities: Similarities
) -> list[Candidate]:
    """Return the union of `lexical_candidates` and the most similar passages, rescored and best first."""
    keys, cosines = similarities
    if not len(keys):
        return lexical_candidates
    top_indexes = np.argpartition(-cosines, min(_DENSE_CANDIDATE_COUNT, len(keys)) - 1)
    by_key = {candidate.key: candidate for candidate in lexical_candidates}
    for match in scorer.score_passages(keys[top_indexes[:_DENSE_CANDIDATE_COUNT]].tolist()):
        by_key.setdefault(match.entry.key, Candidate(match, 0.0))
    is_candidate = np.isin(keys, list(by_key))
    cosines_by_key = dict(zip(keys[is_candidate].tolist(), cosines[is_candidate].tolist(), strict=True))
    sorted_cosines = sorted(cosines_by_key.values(), reverse=True)
    if not sorted_cosines:  # The embedded passages were deleted in the meantime.
        return lexical_candidates
    # Standard scores make the features independent of the embedding model's range of cosines.
    mean, deviation = float(cosines.mean()), max(float(cosines.std()), _MIN_COSINE_DEVIATION)
    top_lexical_score = lexical_candidates[0].score if lexical_candidates else 1.0
    best_coverage = max(
        scorer.compute_query_coverage(candidate.match.term_scores) for candidate in by_key.values()
    )
    extractor, candidates = LexicalFeatureExtractor(scorer), []
    for rank, candidate in enumerate(by_key.values()):
        # A fetched page has no embedding, and gets the cosine whose rank equals its lexical rank.
        cosine = cosines_by_key.get(candidate.key, sorted_cosines[min(rank, len(sorted_cosines) - 1)])
        cosine_gap = (cosine - sorted_cosines[0]) / deviation
        lexical_ratio = candidate.score / top_lexical_score
        features = {
            "lexical_boost": compute_output(
                "lexical ranking", candidate.features or extractor.extract_features(candidate.match)
            ),
            "log_lexical_ratio": math.log(lexical_ratio + _LEXICAL_RATIO_OFFSET),
            "cosine_gap": cosine_gap,
            # Words matter more, and the cosine less, if some passage has most of the question's words.
            "covered_lexical_ratio": lexical_ratio * best_coverage,
            "uncovered_cosine_gap": cosine_gap * (1 - best_coverage),
        }
        if candidate.key in cosines_by_key:
            features |= {"cosine": cosine, "cosine_standard_score": (cosine - mean) / deviation}
        score = math.exp(compute_output("dense ranking", features))
        candidates.append(replace(candidate, score=score, features=features))
    return sort_candidates(candidates)


def rerank_candidates(
    scorer: Bm25Scorer, candidates: list[Candidate], pair_scorer: PairScorer
) -> list[Candidate]:
    """Return `candidates`, best first, after rescoring as many of the first as the size budget allows."""
    top_score = candidates[0].score
    texts: list[str] = []
    remaining_size = _RERANK_SIZE_BUDGET
    for candidate in candidates[:_MAX_RERANKED_CANDIDATES]:
        text = build_embedding_text(_select_excerpt(scorer, candidate.match.entry.passage))
        remaining_size -= measure_size(scorer.question) + measure_size(text)
        if texts and (remaining_size < 0 or candidate.score < _MIN_RERANKED_SCORE_RATIO * top_score):
            break
        texts.append(text)
    logits = pair_scorer.score_pairs(scorer.question, texts)
    reranked_candidates = []
    for index, candidate in enumerate(candidates):
        # A candidate that was not scored gets the lowest logit, so it stays below those that were.
        logit = logits[index] if index < len(logits) else min(logits)
        features = candidate.features | {
            "log_previous_ratio": math.log(candidate.score / top_score),
            "logit_gap": logit - max(logits),
        }
        if index < len(logits):
            features["logit"] = logit
        score = math.exp(compute_output("reranker ranking", features))
        reranked_candidates.append(replace(candidate, score=score, features=features))
    return sort_candidates(reranked_candidates)


def _select_excerpt(scorer: Bm25Scorer, passage: Passage) -> Passage:
    """Return the sentences of a long `passage` around the one that best matches the question's terms.

    If no sentence matches well, any may be the answer, so return the whole passage.
    """
    text = passage.text
    if measure_size(text) <= _MAX_EXCERPT_SIZE or not (
        spans := find_sentence_spans(replace_line_breaks(text))
    ):
        return passage
    coverages = [scorer.compute_query_coverage(tokenize_text(text[start:end])) for start, end in spans]
    if max(coverages) < _MIN_EXCERPT_COVERAGE:
        return passage
    best_index = coverages.index(max(coverages))
    start, end = spans[best_index]
    for index in sorted(range(len(spans)), key=lambda index: (abs(index - best_index), -index)):
        wider_start, wider_end = min(start, spans[index][0]), max(end, spans[index][1])
        if measure_size(text[wider_start:wider_end]) <= _MAX_EXCERPT_SIZE:
            start, end = wider_start, wider_end
    return passage.slice_text(start, end)
