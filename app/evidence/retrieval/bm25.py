"""BM25 scoring of passages, with bonuses for phrases, headings and title entities."""

import heapq
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from app.evidence.indexing.fts_index import IndexedPassage
from app.evidence.indexing.multi_index import MultiIndex
from app.evidence.indexing.title_entities import MAX_ENTITY_TERMS, extract_mentions
from app.evidence.passage import Passage
from app.evidence.retrieval.answer_types import AnswerType
from app.evidence.retrieval.query_analysis import QueryWord, extract_content_words, select_word_bigrams
from app.evidence.text.stemming import HANGUL_CHARACTERS, strip_korean_particles
from app.evidence.text.synonyms import SYNONYMS
from app.evidence.text.tokenizer import CJK_RUN_PATTERN, SENTENCE_MARKER, build_token_string, tokenize_text

_MAX_TERMS = 48
_MAX_PHRASES = 16
_MAX_TITLE_CANDIDATES = 30
_MAX_SUBQUERY_CANDIDATES = 8
_MAX_ENTITY_DOCUMENT_FREQUENCY = 5

# Lengths are clamped to `_MIN_RELATIVE_LENGTH` times the mean, so a very short passage gets no further gain.
BM25_K1 = 0.6
BM25_B = 0.5
_MIN_RELATIVE_LENGTH = 0.7
_HEADING_FREQUENCY_BOOST = 2.0
_SYNONYM_FREQUENCY = 0.5

# Fractions of a term's IDF: for low-information terms, for phrases, and as bonuses for a term's location.
_FILLER_WEIGHT = 0.3
_BOUNDARY_BIGRAM_WEIGHT = 0.25
_PHRASE_WEIGHT = 0.2
_SENTENCE_WEIGHT = 0.4
_TITLE_ENTITY_WEIGHT = 0.6
_EXACT_TITLE_WEIGHT = 0.85

_LATER_PASSAGE_FACTOR = 0.35
_LOWERCASE_CONFIDENCE = 0.5

_LETTER_PATTERN = re.compile("[a-z]")
_HANGUL_PATTERN = re.compile(f"[{HANGUL_CHARACTERS}]")
_CONNECTOR_TERMS = frozenset({"of", "a", "an", "the"})


@dataclass(frozen=True, slots=True)
class Bm25Match:
    """A scored passage. `term_scores` has the contribution of each query term and phrase to `score`.

    `title_confidence` is 1 for the first passage of a source whose title entity is certainly in the question.
    """

    entry: IndexedPassage
    term_scores: dict[str, float]
    score: float
    title_confidence: float


class Bm25Scorer:
    """Scores the passages of `index` against the IDF-weighted terms and phrases of `question`."""

    def __init__(self, question: str, index: MultiIndex) -> None:
        self.index = index
        self.question = question
        self.query_tokens = build_token_string(question)
        self.words = extract_content_words(question)
        self.entities = [mention.entity for mention in extract_mentions(question) if mention.is_complete][
            :_MAX_PHRASES
        ]
        if not any(word.islower() for word in question.split()):  # Title case does not mark entities.
            self.entities = []
        self.answer_type = AnswerType(question, self.words)
        self.term_frequencies: dict[str, dict[int, float]] = {}
        self.weights: dict[str, float] = {}
        self.synonyms: dict[str, str] = {}
        # Maps a query word's stem in each of the sources' languages to its default term. The question's own
        # language is irrelevant, and too uncertain to detect.
        self._terms_by_stem = {
            stem: term
            for language in index.languages
            for word in self.words
            for stem, term in zip(tokenize_text(word.text, language), tokenize_text(word.text), strict=True)
        }
        self._compute_term_weights()
        self.term_weights = dict(self.weights)
        self._compute_phrase_weights()
        self._title_matches = self._find_title_matches()
        self.title_confidences = {
            entity: self._compute_entity_confidence(entity) for entity, _ in self._title_matches
        }
        self.approximate_scores = self._compute_approximate_scores(self.weights)
        self.rare_entities = [
            entity
            for entity in self.entities
            if 0 < len(index.get_postings(entity)) <= _MAX_ENTITY_DOCUMENT_FREQUENCY
        ]
        self._match_cache: dict[int, Bm25Match] = {}
        self._replaced_entries: dict[int, IndexedPassage] = {}

    def find_top_matches(self, candidate_count: int) -> list[Bm25Match]:
        """Return the matches with a nonzero score, best first.

        The candidates are the top `candidate_count` passages by approximate score, and those that match a
        title entity, a rare entity or a requested definition.
        """
        candidates = heapq.nlargest(
            candidate_count, zip(self.approximate_scores.values(), self.approximate_scores, strict=True)
        )
        title_matches = sorted(
            self._title_matches, key=lambda title_match: -self.approximate_scores.get(title_match[1], 0)
        )[:_MAX_TITLE_CANDIDATES]
        for postings in map(self.index.get_postings, self.rare_entities):
            candidates += [(0, key) for key in postings]
        if self.answer_type.defined_term:
            for keys in (
                self.index.get_postings(f"{self.answer_type.defined_term}is"),
                self.index.get_heading_postings(self.answer_type.defined_term),
            ):
                candidates += heapq.nlargest(
                    candidate_count, ((self.approximate_scores.get(key, 0), key) for key in keys)
                )
        matches = self.score_passages(key for _, key in [*candidates, *title_matches])
        return sorted((match for match in matches if match.score), key=lambda match: -match.score)

    def find_subquery_match(self, subquery: str) -> Bm25Match | None:
        """Return the best match for `subquery`, or None if no passage has its terms."""
        query_terms = [term for term in dict.fromkeys(tokenize_text(subquery)) if term in self.weights]
        scores = self._compute_approximate_scores(query_terms)
        candidates = heapq.nlargest(_MAX_SUBQUERY_CANDIDATES, zip(scores.values(), scores, strict=True))
        matches = self.score_passages(key for _, key in candidates)
        return max(
            matches,
            key=lambda match: sum(match.term_scores.get(term, 0) for term in query_terms),
            default=None,
        )

    def score_passages(self, keys: Iterable[int]) -> list[Bm25Match]:
        """Return the match for each passage in `keys`, sorted by key."""
        entries = self.index.get_passages(keys)
        for entry in entries:
            if entry.key not in self._match_cache:
                self._match_cache[entry.key] = self._score_passage(entry)
        return [self._match_cache[entry.key] for entry in entries]

    def replace_synonyms(self, entry: IndexedPassage) -> IndexedPassage:
        """Return `entry` with each synonym or inflected form in its token strings replaced by the query
        term.
        """
        if entry.key in self._replaced_entries:
            return self._replaced_entries[entry.key]
        if inflected_forms := self.find_inflected_forms(entry):
            entry = entry._replace(
                heading_terms=_replace_tokens(entry.heading_terms, inflected_forms),
                body_terms=_replace_tokens(entry.body_terms, inflected_forms),
            )
        for synonym, term in self.synonyms.items():
            padded_synonym, padded_term = f" {synonym} ", f" {term} "
            if padded_synonym in entry.body_terms or padded_synonym in entry.heading_terms:
                entry = entry._replace(
                    heading_terms=entry.heading_terms.replace(padded_synonym, padded_term),
                    body_terms=entry.body_terms.replace(padded_synonym, padded_term),
                )
        self._replaced_entries[entry.key] = entry
        return entry

    def find_inflected_forms(self, entry: IndexedPassage) -> dict[str, str]:
        """Map each term of `entry` that equals a query term only in the source's language to that term."""
        if not any(f" {stem} " in entry.stems for stem in self._terms_by_stem):
            return {}
        tokens = zip(entry.stems.split(), (entry.heading_terms + entry.body_terms).split(), strict=True)
        return {
            term: self._terms_by_stem[stem]
            for stem, term in tokens
            if stem in self._terms_by_stem and term not in self.term_frequencies
        }

    @cached_property
    def topical_idfs(self) -> dict[str, float]:
        """The IDF of each term of the topical words. Unlike `term_weights`, it includes unindexed terms."""
        return {
            term: self.index.compute_idf(len(self.term_frequencies[term]))
            for word in self.words
            if word.is_topical
            for term in self.get_word_terms(word)
        }

    def compute_query_coverage(self, terms: Collection[str]) -> float:
        """Return the fraction of `topical_idfs` that `terms` contain."""
        idfs = self.topical_idfs
        return sum([idf for term, idf in idfs.items() if term in terms]) / (sum(idfs.values()) or 1.0)

    def get_word_terms(self, word: QueryWord) -> list[str]:
        """Return the terms of `word`, without bigrams that cross a word boundary or include a particle."""
        terms = tokenize_text(word.text)
        if _HANGUL_PATTERN.match(word.text[-1]):
            noun = strip_korean_particles(word.text)
            # The last syllable of a noun such as 휴가 looks like a particle, but precedes particles itself.
            is_whole_noun = noun != word.text and any(
                self.index.get_postings(f"{terms[-1]} {word.text[-1]}{particle}")
                for particle in "는은를을의에"
            )
            noun_terms = tokenize_text(noun)
            return [term for term in terms if (len(term) > 1 if is_whole_noun else term in noun_terms)]
        if not CJK_RUN_PATTERN.match(word.text):
            return terms
        return [
            terms[position]
            for position in sorted(select_word_bigrams([len(self.term_frequencies[term]) for term in terms]))
        ]

    def _compute_term_weights(self) -> None:
        query_frequencies = {
            term: self.index.get_term_frequencies(term)
            for word in self.words
            for term in tokenize_text(word.text)
        }
        for stem, term in self._terms_by_stem.items():
            query_frequencies[term] |= self.index.get_term_frequencies(stem)
        for term, frequencies in query_frequencies.items():
            self.term_frequencies[term] = self._count_synonyms(term, query_frequencies) | frequencies
        self._count_compounds()
        factors = dict.fromkeys(query_frequencies, _BOUNDARY_BIGRAM_WEIGHT)
        for word in sorted(self.words, key=lambda word: word.is_topical):
            factors |= dict.fromkeys(self.get_word_terms(word), 1 if word.is_topical else _FILLER_WEIGHT)
        weights = {
            # A passage that contains only a synonym adds half to the term's document frequency.
            term: factor
            * self.index.compute_idf((len(query_frequencies[term]) + len(self.term_frequencies[term])) // 2)
            for term, factor in factors.items()
            if self.term_frequencies[term]
        }
        self.weights = dict(sorted(weights.items(), key=lambda item: -item[1])[:_MAX_TERMS])

    def _count_compounds(self) -> None:
        """Count a compound such as "timezone" or "shutdown" for both words if the question writes them
        separately.
        """
        words = [word.text for word in self.words[:_MAX_PHRASES]]
        for first, second in pairwise(words):
            if (first + second).isascii() and (first + second).islower() and (first + second).isalpha():
                phrase, compound = (
                    build_token_string(f"{first} {second}"),
                    build_token_string(first + second).strip(),
                )
                if (
                    phrase in self.query_tokens
                    and compound not in self.term_frequencies
                    and (frequencies := self.index.get_term_frequencies(compound))
                ):
                    self.synonyms[compound] = phrase.strip()
                    for term in phrase.split():
                        self.term_frequencies[term] = frequencies | self.term_frequencies[term]

    def _count_synonyms(self, term: str, query_terms: Collection[str]) -> dict[int, float]:
        """Register the synonyms of `term` and return their discounted frequencies, by passage key."""
        frequencies: dict[int, float] = {}
        for synonym in SYNONYMS.get(term, ()):
            if synonym not in query_terms and synonym not in self.synonyms:
                self.synonyms[synonym] = term
                frequencies |= dict.fromkeys(self.index.get_term_frequencies(synonym), _SYNONYM_FREQUENCY)
        return frequencies

    def _compute_phrase_weights(self) -> None:
        """Add weights for adjacent query terms, and for those joined by one connector, as in "number of
        columns".
        """
        tokens = self.query_tokens.split()
        positions = [position for position, term in enumerate(tokens) if term in self.weights]
        phrases = [
            " ".join(tokens[first : last + 1])
            for first, last in pairwise(positions)
            if last == first + 1 or (last == first + 2 and tokens[first + 1] in _CONNECTOR_TERMS)
        ]
        for phrase in list(dict.fromkeys(phrases))[:_MAX_PHRASES]:
            if postings := self.index.get_postings(phrase):
                self.term_frequencies[phrase] = dict.fromkeys(postings, 2)
                self.weights[phrase] = _PHRASE_WEIGHT * self.index.compute_idf(len(postings))
        # The components of WC-2137-B also occur in other codes, so the whole code counts as one more term.
        for code in [word for word in self.words if word.is_code][:_MAX_PHRASES]:
            phrase = build_token_string(code.text).strip()
            if " " in phrase and (postings := self.index.get_postings(phrase)):
                self.term_frequencies[phrase] = dict.fromkeys(postings, 2)
                self.weights[phrase] = self.index.compute_idf(len(postings))

    def _find_title_matches(self) -> list[tuple[str, int]]:
        """Return `(entity, first passage key)` for each title entity in the question, unless only inside a
        longer one.
        """
        tokens = self.query_tokens.split()
        ngrams = [
            f" {' '.join(tokens[first:last])} "
            for first in range(len(tokens))
            for last in range(first + 1, min(len(tokens), first + MAX_ENTITY_TERMS) + 1)
        ]
        title_matches = self.index.find_sources_by_entity(list(dict.fromkeys(ngrams)))
        entities = {entity for entity, _ in title_matches}
        return [
            (entity, key)
            for entity, key in title_matches
            if all(
                entity not in longer_entity
                or self.query_tokens.count(entity) > self.query_tokens.count(longer_entity)
                for longer_entity in entities - {entity}
            )
        ]

    def _compute_entity_confidence(self, entity: str) -> float:
        """Return the confidence that the question refers to `entity`.

        A lowercase entity may be common words, unless the question only requests its definition.
        """
        capitalized_terms = tokenize_text(
            " ".join(word for word in self.question.split() if not word.islower())
        )
        is_certain = entity[1:] == self.answer_type.defined_term or not set(entity.split()).isdisjoint(
            capitalized_terms
        )
        return 1.0 if is_certain else _LOWERCASE_CONFIDENCE

    def _compute_approximate_scores(self, query_terms: Iterable[str]) -> dict[int, float]:
        """Return BM25 scores without length normalization or bonuses, by passage key."""
        scores: dict[int, float] = {}
        get_score = scores.get
        for term in query_terms:
            weight = self.weights[term]
            for key, count in self.term_frequencies[term].items():
                scores[key] = get_score(key, 0.0) + weight * count / (count + BM25_K1)
        return scores

    def _score_passage(self, original_entry: IndexedPassage) -> Bm25Match:
        entry = self.replace_synonyms(original_entry)
        relative_length = max(_MIN_RELATIVE_LENGTH, len(entry.body_terms) / self.index.mean_length)
        normalized_k1 = BM25_K1 * (1 + BM25_B * (relative_length - 1))
        term_scores = {}
        body_matches = []
        heading_matches = []
        for term, weight in self.weights.items():
            if frequency := self.term_frequencies[term].get(entry.key, 0.0):
                if f" {term} " in entry.heading_terms:
                    frequency += _HEADING_FREQUENCY_BOOST
                    heading_matches.append(term)
                else:
                    body_matches.append(term)
                term_scores[term] = weight * frequency / (frequency + normalized_k1)
        for term in heading_matches + self._find_cooccurring_terms(entry, body_matches):
            term_scores[term] += _SENTENCE_WEIGHT * self.weights[term]
        title_confidence = self._add_title_bonus(entry, term_scores)
        return Bm25Match(original_entry, term_scores, sum(term_scores.values()), title_confidence)

    def _find_cooccurring_terms(self, entry: IndexedPassage, matched_terms: list[str]) -> list[str]:
        """Return the highest-weighted subset of `matched_terms` that occurs in one sentence of `entry`."""
        if len(matched_terms) < 2:
            return matched_terms
        padded_terms = [(term, f" {term} ") for term in matched_terms]
        term_groups = [
            [term for term, padded_term in padded_terms if padded_term in sentence]
            for sentence in entry.body_terms.split(SENTENCE_MARKER)
        ]
        return max(term_groups, key=lambda term_group: sum(map(self.weights.__getitem__, term_group)))

    def _add_title_bonus(self, entry: IndexedPassage, term_scores: dict[str, float]) -> float:
        """Add the title entity bonus to `term_scores` in place, and return the title confidence."""
        entity = max(
            (entity for entity in entry.title_entities if entity in self.title_confidences),
            key=len,
            default=None,
        )
        if not entity:
            return 0.0
        confidence = self.title_confidences[entity] * (1 if entry.starts_source else _LATER_PASSAGE_FACTOR)
        bonus = _EXACT_TITLE_WEIGHT if entry.heading_terms == entity else _TITLE_ENTITY_WEIGHT
        for term in dict.fromkeys(entity.split()):
            if term in term_scores:
                term_scores[term] += bonus * confidence * self.weights[term]
        return confidence


def _replace_tokens(token_string: str, replacements: dict[str, str]) -> str:
    return " ".join([replacements.get(token, token) for token in token_string.split(" ")])


def compute_exact_match_fraction(words: Sequence[QueryWord], passage: Passage, title: str = "") -> float:
    """Return the fraction of `words` that occur unstemmed: "generator" and "generate" share a stem."""
    text = f"{title} {passage.section or ''} {passage.text}".lower()
    match_flags = [_contains_word(word.text.lower(), text) for word in words[:_MAX_PHRASES]]
    return sum(match_flags) / max(1, len(match_flags))


def _contains_word(word: str, text: str) -> bool:
    """Return whether `text` contains `word`, its plural or its -ing form as a whole word."""
    if word[-1].isdigit():  # 12 does not occur in 120, 12.5, 1.12 or 1996-12-01.
        return word in text and bool(re.search(rf"(?<!\d)(?<!\d[.-]){re.escape(word)}(?!\.?\d)", text))
    return word in text and any(
        not _LETTER_PATTERN.match(before[-1:])
        and not _LETTER_PATTERN.match(after[:4].removeprefix("s").removeprefix("ing"))
        for before, after in pairwise(text.split(word))
    )
