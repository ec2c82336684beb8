"""Classifies whether the best candidates answer a question, are only on its topic, or neither."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import PurePath
from statistics import fmean
from typing import Literal

from app.evidence.retrieval.bm25 import Bm25Match, Bm25Scorer, compute_exact_match_fraction
from app.evidence.retrieval.query_analysis import QueryWord
from app.evidence.retrieval.ranking_model import Candidate, Features, compute_output, load_weights
from app.evidence.retrieval.stages import DEFAULT_EMBEDDING_MODEL
from app.evidence.text.sentences import find_sentence_spans

type AnswerLevel = Literal["answer", "closest", "nothing"]

_SMALL_CORPUS_PASSAGES, _LARGE_CORPUS_PASSAGES = 30, 3000
_TOP_MATCH_COUNT = 3
_MAX_SENTENCES = 12
_MIN_SENTENCE_WORDS = 2
_MAX_TITLE_ENTITY_WEIGHT = 1.5
_MAX_SHORT_QUESTION_WORDS = 3
_MIN_ENTITY_DOCUMENT_FREQUENCY = 3
_MIN_TITLE_COVERAGE = 0.5
_MIN_ENTITY_SIMILARITY = 0.93


def classify_answer_level(
    scorer: Bm25Scorer, candidates: list[Candidate], embedding_model: str | None = None
) -> AnswerLevel:
    """Return the level of `candidates`, which are sorted best first."""
    if not candidates:
        return "nothing"
    features = extract_answer_features(scorer, candidates)
    # Unlike a reranker's logit, a cosine has a meaning only for the model that the weights were fitted on.
    is_calibrated = PurePath(embedding_model or "").name == PurePath(DEFAULT_EMBEDDING_MODEL).name
    stages = "lexical+dense" if is_calibrated and "cosine" in features else "lexical"
    if "logit" in features:
        stages += "+reranker"
    if _exceeds_threshold(f"{stages} answer", features):
        return "answer"
    is_on_topic = (
        _exceeds_threshold(f"{stages} topic", features)
        # Without a calibrated score, a passage that was found by meaning cannot be judged to be off topic.
        or (stages == "lexical" and "cosine" in features)
        or features.get("has_all_terms")
        or _has_title_subject(scorer)
        or _has_recurring_entities(scorer)
        or _has_misspelled_entity(scorer, candidates)
        or _has_answered_sentence(scorer, candidates)
    )
    return "closest" if is_on_topic else "nothing"


def extract_answer_features(scorer: Bm25Scorer, candidates: list[Candidate]) -> Features:
    """Return the features of the answerability outputs. Those of a stage that did not run are absent."""
    words = [word for word in scorer.words if word.is_topical]
    features = _extract_word_features(scorer, words, [candidate.match for candidate in candidates])
    top_features = [candidate.features for candidate in candidates[:_TOP_MATCH_COUNT]]
    for name in ("cosine", "cosine_standard_score", "logit"):
        if name in top_features[0]:
            features[name] = max(other[name] for other in top_features if name in other)
    return features


def _exceeds_threshold(output_name: str, features: Features) -> bool:
    return compute_output(output_name, features) > load_weights()["thresholds"][output_name]


def _has_title_subject(scorer: Bm25Scorer) -> bool:
    """Return whether the title entities of sources make up most of the question."""
    titles = [entity for entity, confidence in scorer.title_confidences.items() if confidence == 1]
    return scorer.compute_query_coverage("".join(titles).split()) > _MIN_TITLE_COVERAGE


def _has_recurring_entities(scorer: Bm25Scorer) -> bool:
    """Return whether the question is short, and each of its entities occurs in several passages."""
    frequencies = [len(scorer.index.get_postings(entity)) for entity in scorer.entities]
    return (
        sum(word.is_topical for word in scorer.words) <= _MAX_SHORT_QUESTION_WORDS
        and min(frequencies, default=0) >= _MIN_ENTITY_DOCUMENT_FREQUENCY
    )


def _has_misspelled_entity(scorer: Bm25Scorer, candidates: list[Candidate]) -> bool:
    """Return whether a multi-word entity with an unindexed term nearly equals a top source's title entity."""
    titles = [title for item in candidates[:_TOP_MATCH_COUNT] for title in item.match.entry.title_entities]
    return any(
        get_close_matches(entity, titles, cutoff=_MIN_ENTITY_SIMILARITY)
        for entity in scorer.entities
        if entity.count(" ") > 2
        and any(term.isalpha() and scorer.term_frequencies.get(term) == {} for term in entity.split())
    )


def _has_answered_sentence(scorer: Bm25Scorer, candidates: list[Candidate]) -> bool:
    """Return whether one sentence of a longer question would be answered if it were asked alone."""
    words = [word for word in scorer.words if word.is_topical]
    matches = [candidate.match for candidate in candidates]
    for start, end in find_sentence_spans(scorer.question)[:_MAX_SENTENCES]:
        sentence_words = [word for word in words if start <= word.start < end]
        if (_MIN_SENTENCE_WORDS if start else 1) <= len(sentence_words) < len(words) and _exceeds_threshold(
            "lexical answer", _extract_word_features(scorer, sentence_words, matches)
        ):
            return True
    return False


def _extract_word_features(scorer: Bm25Scorer, words: list[QueryWord], matches: list[Bm25Match]) -> Features:
    """Return the lexical features for the query `words`. Fractions are relative to their total IDF."""
    index, top_matches = scorer.index, matches[:_TOP_MATCH_COUNT]
    term_idfs = {term: scorer.topical_idfs[term] for word in words for term in scorer.get_word_terms(word)}
    if not term_idfs:
        return {"bias": 1.0, "missing_fraction": 1.0}
    total_weight = sum(term_idfs.values())

    def sum_term_scores(match: Bm25Match) -> float:
        return sum(score for term, score in match.term_scores.items() if term.partition(" ")[0] in term_idfs)

    def compute_fraction(token_strings: Iterable[str]) -> float:
        terms = dict.fromkeys(" ".join(token_strings).split())
        return sum(term_idfs.get(term, 0.0) for term in terms) / total_weight

    top_keys = {match.entry.key for match in top_matches}
    unmatched_entities = [
        entity for entity in scorer.entities if top_keys.isdisjoint(index.get_postings(entity))
    ]
    title_entity_weights = [
        compute_fraction([entity]) * total_weight * confidence
        for entity, confidence in scorer.title_confidences.items()
    ]
    log_frequencies = [
        math.log(1 + len(scorer.term_frequencies[term]), index.passage_count + 2) for term in term_idfs
    ]
    return {
        "bias": 1.0,
        "normalized_score": max(map(sum_term_scores, matches)) / total_weight,
        "top_coverage": compute_fraction(matches[0].term_scores),
        "top_two_coverage": compute_fraction([term for match in matches[:2] for term in match.term_scores]),
        "has_all_terms": any(match.term_scores.keys() >= term_idfs.keys() for match in top_matches),
        "missing_fraction": compute_fraction(term for term in term_idfs if not scorer.term_frequencies[term]),
        "title_entity_weight": min(max(title_entity_weights, default=0.0), _MAX_TITLE_ENTITY_WEIGHT),
        "entity_fraction": compute_fraction(scorer.entities),
        "unmatched_entity_fraction": compute_fraction(unmatched_entities),
        # The larger the corpus, the more query terms some passage contains by chance.
        "corpus_size": min(
            1.0, math.log(max(index.passage_count, _SMALL_CORPUS_PASSAGES), _LARGE_CORPUS_PASSAGES)
        ),
        # A paraphrased question still uses the vocabulary of its domain.
        "mean_log_frequency": fmean(log_frequencies),
        # Terms that are all frequent co-occur by chance.
        "min_log_frequency": min(log_frequencies),
        "exact_match_fraction": max(
            compute_exact_match_fraction(words, match.entry.passage) for match in top_matches
        ),
    }
