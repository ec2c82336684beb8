"""Detects near-duplicate passages, regardless of their format."""

import re
from collections.abc import Collection, Set
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise

from app.evidence.passage import Passage
from app.evidence.retrieval.question_forms import LATEST_PATTERN
from app.evidence.text.stopwords import NEGATIONS
from app.evidence.text.tokenizer import SENTENCE_MARKER
from app.evidence.versions import DocumentName, compare_names

_MIN_BIGRAM_OVERLAP = 0.8
_MIN_SENTENCE_OVERLAP = 0.3
_MIN_BIGRAMS = 8
_MAX_SUBSTITUTED_TERMS = 4
# Currency, percent and minus signs, which the tokenizer drops.
_NUMBER_SIGN_PATTERN = re.compile(r"[¢-¥₠-₿]|\$(?= ?\d)|(?<=\d) ?[$%]|(?<=\s)[-−](?=\d)")
_MARKUP_PATTERN = re.compile(r"[`*\\]|::|\]\(|\n[^\n]")


class TextFingerprint:
    """The sentences and term bigrams of `token_string`, the tokens of `text` with sentence markers."""

    def __init__(self, token_string: str, text: str) -> None:
        self._text = text
        self._token_string = token_string
        self._tokens = token_string.replace(f" {SENTENCE_MARKER}", "").split()
        self.bigrams = frozenset(pairwise(self._tokens))

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(self._tokens)

    @cached_property
    def _sentences(self) -> frozenset[str]:
        return frozenset(
            sentence
            for sentence in self._token_string.split(SENTENCE_MARKER)
            if sentence.count(" ") > _MIN_BIGRAMS
        )

    def is_duplicate_of(self, other: TextFingerprint, query_terms: Collection[str] = ()) -> bool:
        """Return whether `other` covers this text. An additional number, negation or query term makes it
        distinct, and so does a substitution.
        """
        if len(self.bigrams) < _MIN_BIGRAMS:
            return self.terms == other.terms and not self.is_variant_of(other)
        if not self.is_contained_in(other.bigrams):
            return False
        return not self.is_variant_of(other) and not any(
            term in query_terms or term in NEGATIONS or term[0].isdigit() for term in self.terms - other.terms
        )

    def is_variant_of(self, other: TextFingerprint) -> bool:
        """Return whether `other` has this text with a few words or a number's sign replaced, or a negation
        added or removed. Copies in other formats differ only by insertions of markup.
        """
        if self._tokens == other._tokens:
            return _extract_number_signs(self._text) != _extract_number_signs(other._text)
        opcodes = SequenceMatcher(None, self._tokens, other._tokens, autojunk=False).get_opcodes()
        for tag, start, end, other_start, other_end in opcodes:
            changed_terms = self._tokens[start:end] + other._tokens[other_start:other_end]
            if tag == "replace" and max(end - start, other_end - other_start) <= _MAX_SUBSTITUTED_TERMS:
                # A word that is hyphenated at a line break is the same word.
                if "".join(self._tokens[start:end]) != "".join(other._tokens[other_start:other_end]):
                    return True
            elif tag != "equal" and NEGATIONS.issuperset(changed_terms):
                return True
        signs, other_signs = _extract_number_signs(self._text), _extract_number_signs(other._text)
        return len(signs) == len(other_signs) and signs != other_signs

    def is_contained_in(self, bigrams: Set[tuple[str, str]]) -> bool:
        """Return whether at least `_MIN_BIGRAM_OVERLAP` of this text's bigrams are in `bigrams`."""
        return len(self.bigrams & bigrams) >= _MIN_BIGRAM_OVERLAP * len(self.bigrams)

    def has_shared_sentences(self, other: TextFingerprint) -> bool:
        """Return whether a noticeable fraction of either text occurs verbatim in the other."""
        shorter, longer = sorted((self.bigrams, other.bigrams), key=len)
        if len(shorter) > 2 and shorter <= longer:
            return True
        shared_length = sum(map(len, self._sentences & other._sentences))
        return shared_length > _MIN_SENTENCE_OVERLAP * min(len(self._token_string), len(other._token_string))


class FingerprintList(list[TextFingerprint]):
    """Fingerprints with the union of their bigrams, which rules out most non-duplicates in one comparison."""

    def __init__(self) -> None:
        self._bigrams: set[tuple[str, str]] = set()

    def append(self, fingerprint: TextFingerprint) -> None:
        super().append(fingerprint)
        self._bigrams |= fingerprint.bigrams

    def find_duplicate_index(self, fingerprint: TextFingerprint, query_terms: Collection[str]) -> int | None:
        """Return the index of the first fingerprint that `fingerprint` duplicates, or None."""
        if len(fingerprint.bigrams) >= _MIN_BIGRAMS and not fingerprint.is_contained_in(self._bigrams):
            return None
        return next(
            (index for index, seen in enumerate(self) if fingerprint.is_duplicate_of(seen, query_terms)), None
        )


def is_requested_version(question: str, copy: Passage, original: Passage) -> bool:
    """Return whether `question` asks for the latest version, and the passages are from two versions."""
    return (
        copy.source_id != original.source_id
        and bool(LATEST_PATTERN.search(question))
        and compare_names(DocumentName(copy.title, None), DocumentName(original.title, None)) == "same"
    )


def _extract_number_signs(text: str) -> list[str]:
    return [sign.strip().replace("−", "-") for sign in _NUMBER_SIGN_PATTERN.findall(text)]


def count_markup(text: str) -> int:
    """Count the markup sequences and hard line wraps in `text`."""
    return len(_MARKUP_PATTERN.findall(text))
