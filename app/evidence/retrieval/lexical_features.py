"""The lexical features that separate answering passages from those that only contain the query terms."""

import math
import re
from collections.abc import Iterable
from itertools import pairwise

from app.evidence.passage import Passage
from app.evidence.retrieval.bm25 import Bm25Match, Bm25Scorer, compute_exact_match_fraction
from app.evidence.retrieval.heading_features import (
    FUNCTION_TERMS,
    extract_heading_identifiers,
    extract_heading_terms,
    get_title_tokens,
    is_changelog_title,
)
from app.evidence.retrieval.ranking_model import Features
from app.evidence.text.tokenizer import SENTENCE_MARKER

_WINDOW_PASSAGES = 3
_POSITION_DECAY_PASSAGES = 40
_LENGTH_OFFSET_TERMS, _MAX_LENGTH_TERMS = 5, 120
_MAX_BIGRAMS = 24

_CHANGE_QUESTION_PATTERN = re.compile(
    r"\b(?:new in|changed|changes in|added|version|release)|\d\.\d|版本", re.IGNORECASE
)


class LexicalFeatureExtractor:
    """Computes the features of one question's matches, each roughly between 0 and 1.

    A coverage is a fraction of the total weight of the indexed query terms. Matched heading terms count
    toward the first-sentence and answer-sentence coverages.
    """

    def __init__(self, scorer: Bm25Scorer) -> None:
        self._scorer = scorer
        self._total_weight = sum(scorer.term_weights.values()) or 1.0
        self._normalized_weights = {
            term: weight / self._total_weight for term, weight in scorer.term_weights.items()
        }
        self._bigrams = [f" {first} {second} " for first, second in pairwise(scorer.query_tokens.split())][
            :_MAX_BIGRAMS
        ]
        self._words = [word for word in scorer.words if word.is_topical]
        self._identifiers = {word.text for word in self._words if word.is_identifier}
        self._is_change_question = bool(_CHANGE_QUESTION_PATTERN.search(scorer.question))

    def extract_features(self, match: Bm25Match) -> Features:
        scorer, answer_type = self._scorer, self._scorer.answer_type
        entry = scorer.replace_synonyms(match.entry)
        passage, body_terms = entry.passage, entry.body_terms
        matched_terms = [term for term in self._normalized_weights if term in match.term_scores]
        padded_terms = [(f" {term} ", self._normalized_weights[term]) for term in matched_terms]
        heading_coverage = sum([weight for term, weight in padded_terms if term in entry.heading_terms])
        non_heading_terms = [
            (term, weight) for term, weight in padded_terms if term not in entry.heading_terms
        ]

        def compute_sentence_coverage(sentence: str) -> float:
            return heading_coverage + sum([weight for term, weight in non_heading_terms if term in sentence])

        sentences = body_terms.split(SENTENCE_MARKER)
        answer_type_score = answer_type.score_passage(entry, matched_terms)
        heading_overlap = self._compute_heading_overlap(passage)
        # A source usually stays on a topic for several passages.
        following_scores = [
            scorer.approximate_scores.get(key, 0)
            for key in range(entry.key + 1, entry.key + 1 + _WINDOW_PASSAGES)
        ]
        has_title_match = any(entity in scorer.title_confidences for entity in entry.title_entities)
        has_identifier_heading = not self._identifiers.isdisjoint(
            extract_heading_identifiers(passage.section or "")
        )
        coverage = self._compute_coverage(matched_terms)
        return {
            "focused_coverage": self._compute_focused_coverage(sentences, padded_terms),
            # A definition may end with the term that it defines.
            "first_sentence_coverage": 1
            if answer_type_score and answer_type.defined_term
            else compute_sentence_coverage(sentences[0]),
            "window_coverage": sum(following_scores) / _WINDOW_PASSAGES / self._total_weight * coverage,
            "title_coverage": self._compute_coverage(
                term for term in matched_terms if f" {term} " in get_title_tokens(passage.title)
            ),
            "answer_sentence_coverage": max(
                map(compute_sentence_coverage, filter(answer_type.contains_expected_value, sentences)),
                default=0,
            ),
            "exact_match_fraction": compute_exact_match_fraction(self._words, passage, passage.title),
            "bigram_overlap": sum([bigram in body_terms for bigram in self._bigrams])
            / max(1, len(self._bigrams)),
            "title_entity_match": has_title_match,
            "heading_overlap": heading_overlap,
            "identifier_heading": has_identifier_heading,
            "identifier_and_title_match": has_identifier_heading and has_title_match,
            "starts_matched_section": heading_overlap * entry.starts_section * bool(answer_type.defined_term),
            "starts_with_defined_term": answer_type.starts_with_defined_term(entry),
            "starts_section": entry.starts_section,
            "early_in_source": _POSITION_DECAY_PASSAGES / (_POSITION_DECAY_PASSAGES + entry.position),
            "length": math.log(
                _LENGTH_OFFSET_TERMS + min(_MAX_LENGTH_TERMS, body_terms.count(" ")),
                _LENGTH_OFFSET_TERMS + _MAX_LENGTH_TERMS,
            ),
            "answer_type_score": answer_type_score,
            "has_steps": answer_type.contains_steps(entry),
            "is_changelog": not self._is_change_question and is_changelog_title(passage.title),
        }

    def _compute_coverage(self, matched_terms: Iterable[str]) -> float:
        return sum([self._normalized_weights.get(term, 0) for term in matched_terms])

    def _compute_focused_coverage(self, sentences: list[str], padded_terms: list[tuple[str, float]]) -> float:
        """Return the best sentence's coverage, discounted by the number of content terms in that sentence."""
        best_score = 0.0
        for sentence in sentences:
            if (weight := sum([weight for term, weight in padded_terms if term in sentence])) > best_score:
                content_term_count = len([term for term in sentence.split() if term not in FUNCTION_TERMS])
                best_score = max(
                    best_score, weight * min(1, 2 * len(self._normalized_weights) / (1 + content_term_count))
                )
        return best_score

    def _compute_heading_overlap(self, passage: Passage) -> float:
        """Return the matched fraction of the heading times its query coverage."""
        best_score = 0.0
        for heading_terms in extract_heading_terms(passage.section, passage.title):
            canonical_terms = list(map(self._scorer.synonyms.get, heading_terms, heading_terms, strict=True))
            if matched_terms := [term for term in canonical_terms if term in self._normalized_weights]:
                best_score = max(
                    best_score,
                    len(matched_terms) / len(heading_terms) * self._compute_coverage(matched_terms),
                )
        return best_score
