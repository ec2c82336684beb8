"""Identifies the language of a document or a question by its stop words (the Stopwords ISO lists)."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import stopwordsiso

from app.evidence.text.stemming import LANGUAGES_BY_SCRIPT
from app.evidence.text.stopwords import FUNCTION_WORDS

_SAMPLE_COUNT = 4
_SAMPLE_CHARACTERS = 400
_MIN_DOCUMENT_STOP_WORDS = 2
_MIN_STOP_WORD_FRACTION = 0.05
_WORD_PATTERN = re.compile(r"[^\W\d_]+")
# Serbian and Croatian share their stop words and their stemmer.
_STOP_WORD_LIST_CODES = {"sr": "hr"}
_DEFAULT_LANGUAGES = frozenset(languages[0] for languages in LANGUAGES_BY_SCRIPT.values())


@cache
def _load_languages_by_stop_word() -> dict[str, list[str]]:
    languages_by_word = defaultdict(list, {word: ["en"] for word in FUNCTION_WORDS})
    for language in sorted({"ko"}.union(*LANGUAGES_BY_SCRIPT.values()) - {"en"}):
        for word in stopwordsiso.stopwords(_STOP_WORD_LIST_CODES.get(language, language)):
            if len(word) > 1 or not word.isascii():
                languages_by_word[word].append(language)
    return dict(languages_by_word)


def _identify_language(words: Iterable[str]) -> tuple[str, set[str]]:
    """Return the language with the most distinct stop words among the lowercase `words`, and those words.

    English wins a tie.
    """
    languages_by_word = _load_languages_by_stop_word()
    stop_words: defaultdict[str, set[str]] = defaultdict(set, en=set())
    for word in languages_by_word.keys() & words:
        for language in languages_by_word[word]:
            stop_words[language].add(word)
    return max(stop_words.items(), key=lambda item: (len(item[1]), item[0] in _DEFAULT_LANGUAGES, item[0]))


def detect_stemming_language(text: str) -> str | None:
    """Return the language of the document `text`, or None if the default stemmers apply to it."""
    step = max(_SAMPLE_CHARACTERS, len(text) // _SAMPLE_COUNT)
    sample = " ".join(text[start : start + _SAMPLE_CHARACTERS] for start in range(0, len(text), step))
    words = _WORD_PATTERN.findall(sample.lower())
    language, stop_words = _identify_language(words)
    has_stemmer = any(language in languages[1:] for languages in LANGUAGES_BY_SCRIPT.values())
    min_count = max(_MIN_DOCUMENT_STOP_WORDS, _MIN_STOP_WORD_FRACTION * len(set(words)))
    return language if has_stemmer and len(stop_words) >= min_count else None


def find_foreign_stop_words(words: Iterable[str]) -> set[str]:
    """Return the stop words among a question's lowercase `words`, or an empty set if it may be English.

    One ASCII stop word is not enough, because it can be an English content word ("die", "war").
    """
    language, stop_words = _identify_language(words)
    is_ambiguous = len(stop_words) == 1 and "".join(stop_words).isascii()
    return set() if language == "en" or is_ambiguous else stop_words
