"""Extracts named entities from text by capitalization."""

import re
from dataclasses import dataclass

from app.evidence.text.common_words import is_common_word, is_likely_common_word
from app.evidence.text.legal_suffixes import LEGAL_SUFFIXES
from app.evidence.text.stopwords import MULTILINGUAL_FUNCTION_WORDS
from app.evidence.text.tokenizer import normalize_text

_UPPERCASE_LETTERS = "A-ZÀ-ÖØ-ÞĆČĐİŁŐŘŚŞŠŹŻŽА-ЯΑ-Ω"
_LETTERS = "A-Za-zÀ-ÖØ-öø-ɏ\u0300-\u036fΆ-ώЀ-ӿḀ-ῼ"
_WORD_REGEX = (
    rf"(?:(?:[A-Z]\.){{2,5}}|[A-Z]\.(?= [A-Z])|"
    rf"[a-z]?[{_UPPERCASE_LETTERS}][{_LETTERS}]*(?:['’][A-Z][{_LETTERS}]+)?)"
)
_CONNECTOR_REGEX = r"(?: (?:(?:of(?: the)?|de|van|der|da|bin|&) )?|[-&])"
_CAPITALIZED_RUN_PATTERN = re.compile(
    rf"(?<![{_LETTERS}\d_]){_WORD_REGEX}(?:{_CONNECTOR_REGEX}{_WORD_REGEX}){{0,11}}"
)
_CAPITALIZED_WORD_PATTERN = re.compile(_WORD_REGEX)
ALPHABETIC_WORD_PATTERN = re.compile(rf"[{_LETTERS}]+")
_SENTENCE_START_PATTERN = re.compile(r"""(?:^|[.!?:;|\n•。：(\["“„«]|\s[-–—])[\s*_#>"“'‘-]*$""")
AFTER_SUBJECT_PATTERN = re.compile(
    r"['’]s\b|, (?:an?|the|which|who) | (?:(?:\w+ly|now|also) )?(?:is|was|has|had|\w+ed)\b"
    r"| \w+s (?:an? |the |[\d$€£])"
)
_BEFORE_GERMAN_NOUN_PATTERN = re.compile(
    r"(?:\b(?:d(?:er|ie|as|en|em|es)|[a-zäöüß]+(?:e[nmrs]?)|ein|im|am|zu[mr])|\d\.?) $", re.I
)

_PLURAL_NOUN_SUFFIXES = ("ers", "ors", "ists", "ysts", "ants", "ents", "ians", "ials", "ies", "ings", "ions")


@dataclass(frozen=True, slots=True)
class NamedEntity:
    """The capitalized words at `text[start:end]`. `words` are normalized."""

    start: int
    end: int
    words: tuple[str, ...]
    is_certain: bool
    """False if grammar alone may explain the capitalization."""


def extract_entities(text: str, is_german: bool = False, expects_subject: bool = False) -> list[NamedEntity]:
    """Return the named entities in `text`.

    With `expects_subject`, a sentence-initial word such as "Helios" or "Notion" that precedes a verb is an
    entity even though it has the suffix of a common word.
    """
    entities = []
    for run in _CAPITALIZED_RUN_PATTERN.finditer(text):
        parts = [(part.start(), part[0]) for part in _CAPITALIZED_WORD_PATTERN.finditer(text, *run.span())]
        words = [normalize_text(raw_word).replace(".", "") for _, raw_word in parts]
        starts_sentence = bool(_SENTENCE_START_PATTERN.search(text[max(0, run.start() - 6) : run.start()]))
        is_noun = is_german and bool(
            _BEFORE_GERMAN_NOUN_PATTERN.search(text, max(0, run.start() - 20), run.start())
        )
        if (
            parts
            and not _has_inner_capital(parts[0][1])
            and (is_noun or words[0] in MULTILINGUAL_FUNCTION_WORDS)
        ):
            skip_count = 2 if is_german and starts_sentence else 1
            parts, words, starts_sentence = parts[skip_count:], words[skip_count:], False
        elif (
            starts_sentence
            and len(parts) > 1
            and is_likely_common_word(words[0])
            and not _has_inner_capital(parts[0][1])
        ):
            is_entity = AFTER_SUBJECT_PATTERN.match(text, run.end()) and not is_common_word(words[0])
            parts, words = (parts, words) if is_entity else (parts[1:], words[1:])
        entity_words = tuple(word for word in words if len(word) > 1 and word not in LEGAL_SUFFIXES)
        if not entity_words:
            continue
        has_inner_capital = any(_has_inner_capital(raw_word) for _, raw_word in parts)
        is_certain = has_inner_capital or not (
            is_german or (starts_sentence and parts[0][0] == run.start() and len(parts) == 1)
        )
        if is_certain or not (
            starts_sentence and _is_common_first_word(entity_words[0], text, run.end(), expects_subject)
        ):
            entities.append(NamedEntity(parts[0][0], run.end(), entity_words, is_certain))
    return entities


def split_entity_name(name: str) -> list[str]:
    """Return the normalized words of `name`, without legal suffixes such as "Inc."."""
    return [
        word
        for word in ALPHABETIC_WORD_PATTERN.findall(normalize_text(name))
        if len(word) > 1 and word not in LEGAL_SUFFIXES
    ]


def _has_inner_capital(raw_word: str) -> bool:
    return len(raw_word) > 1 and not raw_word[1:].islower()


def _is_common_first_word(word: str, text: str, end: int, expects_subject: bool) -> bool:
    if expects_subject and AFTER_SUBJECT_PATTERN.match(text, end):
        return is_common_word(word) or word.endswith(_PLURAL_NOUN_SUFFIXES)
    # A plural noun takes no singular verb, so "Siemens" in "Siemens has" is an entity.
    has_singular_verb = word.endswith("s") and text.startswith((" has ", " is ", " was "), end)
    return is_common_word(word) if has_singular_verb else is_likely_common_word(word)
