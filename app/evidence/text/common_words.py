"""Common words, used to tell named entities from other capitalized words and to detect the language."""

import re

from app.evidence.text.stopwords import FREQUENT_WORDS_BY_LANGUAGE, MULTILINGUAL_FUNCTION_WORDS
from app.evidence.text.tokenizer import CJK_RUN_PATTERN, build_word_set, normalize_text

# Common words that start sentences or occur in headings and job titles, and that have no distinctive suffix.
_COMMON_WORDS = build_word_set(
    """access account age air annual answer area author average board budget burn business capital care case
    cash chair chairman change chief churn city claim client climate code company competitor content context
    control cost country coverage credit current customer data date deal death debt default demand design
    detail director disk doctor dr early employee energy equity error evidence example executive expert
    failure feature file finance financial focus food founder free fuel full fund further future general
    given global good government gross group growth half head headcount health heat high income industry
    input interest internal key land large law lead length level life likely limit little local long loss
    low main major manager margin market media memory method metric minister model modern money mr mrs ms
    name national net new news note number officer oil old open order output owner part partner pay people
    plan police policy power president press price prior private problem process prof professor product
    profit project public quality range rate raw reach real recent record report research result retail
    return revenue review risk round run runway safety sales scale score search see seed senior series
    service set share short similar sir size small social software solar source speed spend staff stage start
    state step stock storage strong study success summary supply support system table target tax team tech
    technology test text time top total trade traffic trust turnover type uptake usage use user value verdict
    version vice volume water weak weight wind work year internet web"""
)
_COMMON_SUFFIX_PATTERN = re.compile(
    r".{3}(?:ing|ed|ly|tion|sion|ment|ness|ity|ance|ence|ncy|ship|ism|ure|ive|ous|ful|able|ical|ogy|um|ware|put|[^su]s)$"
)
_WORD_PATTERN = re.compile(r"[^\W\d_]+")
_LATIN_LETTER_PATTERN = re.compile("[a-z]")


def is_common_word(normalized_word: str) -> bool:
    """Return whether `normalized_word` is in a list of words that are not named entities."""
    return (
        normalized_word in MULTILINGUAL_FUNCTION_WORDS
        or normalized_word in _COMMON_WORDS
        or normalized_word.removesuffix("s") in _COMMON_WORDS
    )


def is_likely_common_word(normalized_word: str) -> bool:
    """Return whether `normalized_word` is a listed common word or has the suffix of one."""
    return is_common_word(normalized_word) or bool(_COMMON_SUFFIX_PATTERN.search(normalized_word))


def detect_language(text: str) -> str:
    """Guess the language from the start of `text`: "en", "de", "romance", or "other" (non-Latin script)."""
    prefix = normalize_text(text[:600])
    words = _WORD_PATTERN.findall(prefix)
    if not prefix.isascii():
        cjk_character_count = sum(map(len, CJK_RUN_PATTERN.findall(prefix)))
        if (
            cjk_character_count + sum(not _LATIN_LETTER_PATTERN.match(word) for word in words)
            > len(words) / 2
        ):
            return "other"
    function_words = MULTILINGUAL_FUNCTION_WORDS.intersection(words)
    return max(
        FREQUENT_WORDS_BY_LANGUAGE,
        key=lambda language: len(FREQUENT_WORDS_BY_LANGUAGE[language] & function_words),
    )
