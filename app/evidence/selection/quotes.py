"""Selects the passages that an extractive report quotes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from app.evidence.passage import Passage
from app.evidence.retrieval.answer_types import AnswerType
from app.evidence.retrieval.near_duplicates import TextFingerprint
from app.evidence.retrieval.pipeline import RankedPassage, Ranking
from app.evidence.retrieval.query_analysis import extract_content_words, extract_keywords
from app.evidence.selection.trimming import count_displayed_words, trim_passage, truncate_passage
from app.evidence.text.languages import detect_stemming_language
from app.evidence.text.quote_formatter import format_quote_blocks
from app.evidence.text.sentences import find_sentence_spans
from app.evidence.text.stopwords import CONTRAST_PATTERN
from app.evidence.text.tokenizer import (
    build_marked_token_strings,
    build_token_string,
    count_words,
    tokenize_text,
)

_MIN_SCORE_RATIO = 0.55
_MIN_SUBQUERY_SCORE_RATIO = 0.8
_MIN_MID_SOURCE_SCORE_RATIO = 0.65
_MAX_QUOTES_PER_QUESTION = 8
_MAX_QUOTES_PER_SUBQUERY = 3
_MIN_MID_SOURCE_QUOTES = 5
_WORDS_PER_MID_SOURCE_QUOTE = 240
_WORDS_PER_EXTRA_QUOTE = 150
_MIN_RESERVED_QUOTES = 2
_MIN_TIED_SCORE = 0.72
_WORDS_PER_TIED_QUOTE = 50
_MAX_UNCOVERED_FRACTION = 0.3
_MIN_QUOTE_WORDS = 8
_MAX_EXPANSION_FRACTION = 0.5


@dataclass(frozen=True)
class SelectedQuote:
    """A passage to quote, and the question or subquery under which the report lists it."""

    question: str
    passage: Passage


class _QuoteCandidate(NamedTuple):
    question: str
    hit: RankedPassage
    weights: dict[str, float]


def select_quotes(rankings: Mapping[str, Ranking], max_words: int, max_sources: int) -> list[SelectedQuote]:
    """Return quotes in reading order: for the main question (the first key of `rankings`), then for each
    subquery.

    Their displayed text and labels total at most `max_words`. The limit is exceeded only if it is too small
    for the labels and a few words, since a relevant ranking always yields a quote.
    """
    candidates = _deduplicate_candidates(_iter_candidates(rankings, max_words), max_sources)
    answer_types = {question: AnswerType(question, extract_content_words(question)) for question in rankings}
    quotes: list[SelectedQuote] = []
    # An answer often spans two passages, and any tied passage may contain it, so reserve words for each of
    # them.
    tied_count = sum(
        candidate.hit.score >= _MIN_TIED_SCORE
        for candidate in candidates[: max_words // _WORDS_PER_TIED_QUOTE]
    )
    reserved_count = min(len(candidates), max(_MIN_RESERVED_QUOTES, len(rankings), tied_count))
    remaining_words = max_words
    for index, (question, hit, weights) in enumerate(candidates):
        pending_count = reserved_count - index
        word_budget = (
            remaining_words
            if pending_count <= 1
            else max(
                remaining_words // pending_count,
                remaining_words - _count_candidate_words(candidates[index + 1 : index + pending_count]),
            )
        )
        weights = _add_inflected_forms(weights, question, hit.passage)
        # The best hit may match by meaning alone, and then nothing shows which of its sentences to keep.
        if not index and weights.keys().isdisjoint(tokenize_text(hit.passage.text)):
            word_budget = remaining_words
        label_words = _count_label_words(hit.passage)
        answer_type = answer_types[question]
        passage = trim_passage(hit, weights, answer_type, word_budget - label_words) or trim_passage(
            hit, weights, answer_type, remaining_words - label_words
        )
        if not passage and not quotes:
            passage = truncate_passage(hit, weights, max(1, remaining_words - label_words))
        if passage:
            quotes.append(SelectedQuote(question, passage))
            remaining_words -= label_words + count_displayed_words(passage.text)
        if remaining_words < _MIN_QUOTE_WORDS:
            break
    return [quote for question in rankings for quote in _sort_in_reading_order(quotes, question)]


def _add_inflected_forms(weights: dict[str, float], question: str, passage: Passage) -> dict[str, float]:
    """Return `weights` with the terms of `passage` that match a query term only in the passage's language."""
    if not (language := detect_stemming_language(passage.text)):
        return weights
    question_terms, passage_terms = (
        list(zip(tokenize_text(text, language), tokenize_text(text), strict=True))
        for text in (question, passage.text)
    )
    weights_by_stem = {stem: weights[term] for stem, term in question_terms if term in weights}
    return {term: weights_by_stem[stem] for stem, term in passage_terms if stem in weights_by_stem} | weights


def _sort_in_reading_order(quotes: list[SelectedQuote], question: str) -> list[SelectedQuote]:
    """Return the quotes for `question`: the best one first, then the rest grouped by section in source
    order.
    """
    question_quotes = [quote for quote in quotes if quote.question == question]
    sections = [(quote.passage.source_id, quote.passage.section) for quote in question_quotes]

    def get_sort_key(quote: SelectedQuote) -> tuple[int, int]:
        return sections.index((quote.passage.source_id, quote.passage.section)), quote.passage.start

    return question_quotes[:1] + sorted(question_quotes[1:], key=get_sort_key)


def _iter_candidates(rankings: Mapping[str, Ranking], max_words: int) -> Iterator[_QuoteCandidate]:
    """Yield candidates in round-robin order: each question's best hit, then each one's second, and so on."""
    queues = []
    questions = list(rankings)
    # A passage that is the top hit of two subqueries is listed under the main question.
    top_passage_counts = Counter(
        hit.passage for subquery in questions[1:] for hit in rankings[subquery].hits[:1]
    )
    for index, (question, ranking) in enumerate(rankings.items()):
        min_score_ratio, max_hits = (
            (_MIN_SUBQUERY_SCORE_RATIO, _MAX_QUOTES_PER_SUBQUERY)
            if index
            else (_MIN_SCORE_RATIO, _MAX_QUOTES_PER_QUESTION)
        )
        max_hits = max(max_hits, max_words // _WORDS_PER_EXTRA_QUOTE // len(rankings))
        hits = [
            hit
            for hit in ranking.hits[:max_hits]
            if ranking.is_relevant and hit.score >= min_score_ratio * ranking.hits[0].score
        ]
        if not index and _is_covered_by_subqueries(ranking, list(rankings.values())[1:]):
            compared_items = questions[1:] if CONTRAST_PATTERN.search(question) else []
            hits = [
                hit
                for hit in hits
                if (_is_comparison_passage(hit, compared_items) if compared_items else hit.linked_entities)
            ][:_MAX_QUOTES_PER_SUBQUERY]
        elif index and CONTRAST_PATTERN.search(questions[0]):
            # Keep the passages about the compared item, and not those about other entities that they mention.
            hits = hits[:1] + [
                hit for hit in hits[1:] if _contains_query_term(hit.passage, ranking.term_weights)
            ]
        hits = _limit_mid_source_hits(
            hits, max_words, _MIN_SCORE_RATIO if ranking.unmatched_words else _MIN_MID_SOURCE_SCORE_RATIO
        )
        headings = [questions[0] if top_passage_counts[hit.passage] > 1 else question for hit in hits]
        expanded_passage = hits[0].expanded_passage if hits else None
        if expanded_passage and count_words(
            expanded_passage.text
        ) <= _MAX_EXPANSION_FRACTION * max_words / len(rankings):
            hits[0] = replace(hits[0], passage=expanded_passage)
        queues.append(
            [
                _QuoteCandidate(*heading_and_hit, ranking.term_weights)
                for heading_and_hit in zip(headings, hits, strict=True)
            ]
        )
    for rank in range(max(map(len, queues), default=0)):
        yield from (queue[rank] for queue in queues if rank < len(queue))


def _limit_mid_source_hits(
    hits: list[RankedPassage], max_words: int, min_score_ratio: float
) -> list[RankedPassage]:
    """Limit the hits from the middle of a source, where many passages contain the query terms by chance."""
    mid_source_hits = [
        hit for hit in hits if (hit.passage.start or hits[0].passage.start) and not hit.linked_entities
    ]
    max_hits = max(_MIN_MID_SOURCE_QUOTES, max_words // _WORDS_PER_MID_SOURCE_QUOTE)
    retained_hits = [
        hit for hit in mid_source_hits[:max_hits] if hit.score >= min_score_ratio * hits[0].score
    ]
    return [hit for hit in hits if hit in retained_hits or hit not in mid_source_hits]


def _contains_query_term(passage: Passage, query_weights: Mapping[str, float]) -> bool:
    return any(
        term in query_weights
        for term in tokenize_text(f"{passage.title} {passage.section or ''} {passage.text}")
    )


def _is_covered_by_subqueries(question_ranking: Ranking, subquery_rankings: list[Ranking]) -> bool:
    """Return whether every subquery is answered and together they cover the terms of the main question."""
    if not subquery_rankings or not all(
        ranking.is_relevant and ranking.hits for ranking in subquery_rankings
    ):
        return False
    uncovered_weights = [
        weight
        for term, weight in question_ranking.term_weights.items()
        if not any(term in ranking.term_weights for ranking in subquery_rankings)
    ]
    return sum(uncovered_weights) < _MAX_UNCOVERED_FRACTION * sum(question_ranking.term_weights.values())


def _is_comparison_passage(hit: RankedPassage, compared_items: list[str]) -> bool:
    """Return whether `hit` mentions all `compared_items` and contrasts them in its heading or a sentence."""
    item_phrases = sorted(
        (build_token_string(" ".join(extract_keywords(item))) for item in compared_items),
        key=len,
        reverse=True,
    )
    section = hit.passage.section or ""
    prose = [block.text for block in format_quote_blocks(hit.passage.text) if block.kind != "code"]
    # Match and remove longer phrases first, since "VACUUM FULL" is not a mention of "VACUUM".
    remaining_tokens = build_token_string(" ".join(prose))
    for phrase in item_phrases:
        if phrase not in remaining_tokens:
            return False
        remaining_tokens = remaining_tokens.replace(phrase, " ")
    discriminative_terms = {
        term
        for phrase in item_phrases
        for term in phrase.split()
        if not all(f" {term} " in other for other in item_phrases)
    }
    sentences = [text[start:end] for text in prose for start, end in find_sentence_spans(text)]
    # The items may be mentioned in the sentence before the one that contrasts them.
    statements = [("", section), *pairwise(["", *sentences])]
    return any(
        CONTRAST_PATTERN.search(sentence)
        and discriminative_terms <= {*tokenize_text(previous_sentence), *tokenize_text(sentence)}
        for previous_sentence, sentence in statements
    )


def _deduplicate_candidates(candidates: Iterator[_QuoteCandidate], max_sources: int) -> list[_QuoteCandidate]:
    """Drop overlapping and duplicate candidates, and those from sources beyond the first `max_sources`."""
    unique_candidates: list[_QuoteCandidate] = []
    fingerprints: list[TextFingerprint] = []
    source_ids: set[str] = set()
    for candidate in candidates:
        passage = candidate.hit.passage
        if source_ids and passage.source_id not in source_ids and len(source_ids) >= max_sources:
            continue
        if any(_has_overlap(passage, other.hit.passage) for other in unique_candidates):
            continue
        # Copies in different formats match only after their markup is removed.
        text = "\n".join(block.text for block in format_quote_blocks(passage.text))
        fingerprint = TextFingerprint(build_marked_token_strings([text])[0], text)
        if not any(
            fingerprint.is_duplicate_of(seen, candidate.weights)
            or (fingerprint.has_shared_sentences(seen) and not fingerprint.is_variant_of(seen))
            for seen in fingerprints
        ):
            unique_candidates.append(candidate)
            fingerprints.append(fingerprint)
            source_ids.add(passage.source_id)
    return unique_candidates


def _has_overlap(first: Passage, second: Passage) -> bool:
    return first.source_id == second.source_id and first.start < second.end and second.start < first.end


def _count_candidate_words(candidates: list[_QuoteCandidate]) -> int:
    return sum(
        _count_label_words(candidate.hit.passage) + count_words(candidate.hit.passage.text)
        for candidate in candidates
    )


def _count_label_words(passage: Passage) -> int:
    return count_words(passage.title) + count_words(passage.section or "")
