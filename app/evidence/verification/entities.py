"""Checks that the cited text supports the named entities of a sentence."""

import re
from functools import cached_property, lru_cache

from app.evidence.text.common_words import detect_language, is_common_word, is_likely_common_word
from app.evidence.text.legal_suffixes import LEGAL_SUFFIXES
from app.evidence.text.named_entities import (
    AFTER_SUBJECT_PATTERN,
    ALPHABETIC_WORD_PATTERN,
    NamedEntity,
    extract_entities,
)
from app.evidence.text.stopwords import MULTILINGUAL_FUNCTION_WORDS
from app.evidence.text.tokenizer import build_token_string, build_word_set, normalize_text, tokenize_text
from app.evidence.verification.countries import get_country_aliases

_ARTICLE_PATTERN = re.compile(r"\b(?:the |l[aeo]s? |el |del |du |des |aux? |il |l['’])$", re.IGNORECASE)
_APPOSITION_PATTERN = re.compile(r", (?:an?|the|which|who) [^,.]{1,80},")
_NUMBER_TERM_PATTERN = re.compile(r"(?<= )\d\w*")
_SENTENCE_END_PATTERN = re.compile(r"(?<=[a-z\d)]{2}[.!?])\s+|\n[\n|-]")
_GENERIC_ENTITY_WORDS = LEGAL_SUFFIXES | build_word_set(
    "university institute college school bank ventures labs systems holdings foundation association"
    " department ministry committee council street river lake county north south east west united"
)
# A claim may use these acronyms even if the source does not.
_COMMON_ACRONYMS = build_word_set(
    "ai ml llm api cli ui os cpu gpu ram it id url http html pdf sql ceo cto cfo coo cpo vp hr phd mba"
    " arr mrr saas gdp ipo vc kpi roi tam yoy b2b b2c tv dvd ev ok go nogo fy ad bc usd eur gbp am pm"
)
# The aliases that `get_country_aliases` lacks.
_LOCATION_ALIASES = [
    build_word_set(entities)
    for entities in (
        "us usa america american americans states",
        "uk britain british kingdom",
        "england english",
        "eu europe european",
    )
]
# Pairs of (adjective suffix, noun suffix): Libyan and Libya, Italian and Italy.
_DEMONYM_SUFFIXES = (
    *((ending, "") for ending in ("n", "an", "ian", "i", "ese", "s", "sm", "ism")),
    *(("ian", "y"), ("ian", "a"), ("an", "o"), ("ese", "a")),
)
_MIN_TERM_OVERLAP = 0.35
_AUXILIARIES = frozenset(
    tokenize_text("a an the has have had is are was were been now also s its hat ist wurde")
)
_SPELLING_VARIATION_PATTERN = re.compile(r"(.)(?=\1)|(?<=[aou])e(?=[a-z])")


class _TextVocabulary:
    """Lazily computed words, terms and entities of a text, for looking up the words of a named entity."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def language(self) -> str:
        return detect_language(self.text)

    @cached_property
    def token_string(self) -> str:
        return build_token_string(self.text)

    @cached_property
    def sentences(self) -> list[tuple[str, str]]:
        """Each sentence, paired with its token string without articles and auxiliaries."""
        return [
            (part, f" {' '.join(_extract_content_terms(part))} ")
            for part in _SENTENCE_END_PATTERN.split(self.text)
        ]

    @cached_property
    def _words(self) -> list[str]:
        return ALPHABETIC_WORD_PATTERN.findall(normalize_text(self.text))

    @cached_property
    def _word_set(self) -> set[str]:
        dotted_acronyms = re.findall(r"(?:[A-Z]\.){1,5}[A-Z]\b", self.text)
        return {*self._words, *(normalize_text(acronym).replace(".", "") for acronym in dotted_acronyms)}

    @cached_property
    def _word_string(self) -> str:
        return f" {' '.join(self._words)} "

    @cached_property
    def _normalized_spellings(self) -> str:
        return _SPELLING_VARIATION_PATTERN.sub("", self._word_string)

    @cached_property
    def entities(self) -> list[NamedEntity]:
        return extract_entities(self.text, self.language == "de")

    @cached_property
    def _initials(self) -> str:
        return " ".join("".join(word[0] for word in entity.words) for entity in self.entities)

    def contains_word(self, word: str) -> bool:
        """Return whether the text contains `word`, or a location alias, demonym or spelling variant of it."""
        if word not in ("us", "it", "who") and build_token_string(word) in self.token_string:
            return True
        known_words = self._word_set if re.search(r"\bU\.?S", self.text) else self._word_set - {"us"}
        forms = {word}.union(*(aliases for aliases in _LOCATION_ALIASES if word in aliases))
        for adjective_suffix, noun_suffix in _DEMONYM_SUFFIXES if len(word) > 3 else ():
            forms.add(word.removesuffix(noun_suffix) + adjective_suffix)
            forms.add(
                word.removesuffix(adjective_suffix) + noun_suffix if word.endswith(adjective_suffix) else word
            )
        if not forms.isdisjoint(known_words):
            return True
        if any(f" {alias} " in self._word_string for alias in get_country_aliases(word)):
            return True
        return (
            len(word) > 5 and f" {_SPELLING_VARIATION_PATTERN.sub('', word)} " in self._normalized_spellings
        )

    def contains_abbreviation(self, entity: NamedEntity) -> bool:
        """Return whether the text contains the initials of `entity`, or its words concatenated."""
        initials = "".join(word[0] for word in entity.words).upper()
        initials_match = re.search(r"\b" + r"\.?".join(map(re.escape, initials)) + r"\b", self.text)
        return len(initials) > 1 and bool(initials_match or "".join(entity.words) in self._word_set)

    def contains_expansion(self, acronym: str) -> bool:
        """Return whether the text contains consecutive words whose initials are `acronym`."""
        if acronym in self._initials:
            return True
        initials = "".join(word[0] for word in self._words if word not in ("of", "and", "the", "for"))
        return len(acronym) > 2 and acronym in initials


# Adjacent sentences often cite the same passages.
_get_cached_vocabulary = lru_cache(maxsize=16)(_TextVocabulary)


def find_unsupported_entity(text: str, cited_text: str, user_input: str) -> str | None:
    """Return the rejection reason for the first unsupported named entity in the sentence `text`, or None.

    An entity may come from `user_input` instead of `cited_text`, unless it replaces another entity there.
    """
    source, user_vocabulary, claim = (
        _get_cached_vocabulary(cited_text),
        _get_cached_vocabulary(user_input),
        _TextVocabulary(text),
    )
    entities = extract_entities(text, claim.language == "de", expects_subject=True)
    for entity in {entity.words: entity for entity in entities}.values():
        if all(is_common_word(word) or word in _COMMON_ACRONYMS for word in entity.words):
            continue
        entity_text = " ".join(text[entity.start : entity.end].split())
        missing_words = [word for word in entity.words if not _is_supported_word(word, entity_text, source)]
        if missing_words and "." in entity_text and entity_text in cited_text:
            continue
        if missing_words and source.contains_abbreviation(entity):
            continue
        if missing_words and not all(map(user_vocabulary.contains_word, missing_words)):
            if _is_unsupported_entity(entity, missing_words, claim, source):
                return f"The name {entity_text} is not in the cited passages."
        elif _is_spliced_name(entity, entity_text, source) or _is_substituted_entity(
            entity, claim, source, bool(missing_words)
        ):
            return f"The cited passages say this of another name than {entity_text}."
    return None


def _is_unsupported_entity(
    entity: NamedEntity, missing_words: list[str], claim: _TextVocabulary, source: _TextVocabulary
) -> bool:
    """Return whether `entity`, whose `missing_words` are not in `source`, is unsupported.

    A longer or translated form of an entity in `source` is supported.
    """
    entity_text = claim.text[entity.start : entity.end]
    if (claim.language != source.language or not entity.is_certain) and _is_different_person(
        entity, claim, source
    ):
        return True
    if claim.language != source.language:
        if _is_translation_invariant(entity, entity_text, claim.language, source.language):
            return True
        return claim.language != "de" and _compare_entity_variants(entity, missing_words, claim, source)[1]
    if not entity.is_certain:
        return _is_substituted_entity(entity, claim, source, True) or _is_substituted_subject(
            entity, claim, source
        )
    for part in entity_text.split(" of "):
        discriminative_words = [word for word in normalize_text(part).split() if not is_common_word(word)]
        if discriminative_words and set(discriminative_words) <= set(missing_words):
            return True
    has_shorter_form, has_conflicting_form = _compare_entity_variants(entity, missing_words, claim, source)
    return has_conflicting_form or not has_shorter_form


def _is_supported_word(word: str, entity_text: str, source: _TextVocabulary) -> bool:
    if word in _COMMON_ACRONYMS or source.contains_word(word):
        return True
    return word.upper() in entity_text.replace(".", "") and source.contains_expansion(word)


def _is_different_person(entity: NamedEntity, claim: _TextVocabulary, source: _TextVocabulary) -> bool:
    """Return whether `entity` is two unknown words with no article, while `source` has a two-word entity
    that `claim` lacks.
    """
    if len(entity.words) != 2 or source.language == "other" or any(map(source.contains_word, entity.words)):
        return False
    if _ARTICLE_PATTERN.search(claim.text, max(0, entity.start - 5), entity.start) or entity.words[
        0
    ].endswith(("e", "en")):
        return False
    return any(
        len(_find_unmatched_words(claim, other)) == len(other.words) == 2
        and _GENERIC_ENTITY_WORDS.isdisjoint(other.words)
        for other in source.entities
    )


def _is_translation_invariant(
    entity: NamedEntity, entity_text: str, language: str, source_language: str
) -> bool:
    """Return whether `entity` would be spelled the same in `language` and `source_language`.

    Locations, institutions and acronyms get translated. A mixed-case name such as "OpenAI" does not, nor does
    a Latin-script word in Chinese text.
    """
    if source_language == "other" or entity_text.isupper():
        return False
    if language == "other":
        return entity_text.isascii()
    return len(entity.words) == 1 and bool(re.search("[a-z][A-Z]", entity_text))


def _find_unmatched_words(claim: _TextVocabulary, entity: NamedEntity) -> list[str]:
    """Return the words of the source's `entity` that are not common words and do not occur in `claim`."""
    return [word for word in entity.words if not is_common_word(word) and not claim.contains_word(word)]


def _compare_entity_variants(
    entity: NamedEntity, missing_words: list[str], claim: _TextVocabulary, source: _TextVocabulary
) -> tuple[bool, bool]:
    """Return whether `source` has a shorter form of `entity` ("Smith"), and whether it has a conflicting
    form ("John Smith").
    """
    matched_words = {
        word
        for word in entity.words
        if not (word in missing_words or word in _GENERIC_ENTITY_WORDS or is_common_word(word))
    }
    if not matched_words:
        return False, False
    overlaps = [(len(matched_words.intersection(other.words)), other) for other in source.entities]
    max_overlap = max((count for count, _ in overlaps), default=0)
    closest_entities = [other for count, other in overlaps if count == max_overlap > 0]
    adds_only_titles = all(map(is_common_word, missing_words))
    return bool(closest_entities), not adds_only_titles and any(
        _find_unmatched_words(claim, other) for other in closest_entities
    )


def _is_spliced_name(entity: NamedEntity, entity_text: str, source: _TextVocabulary) -> bool:
    """Return whether `entity` mixes two names, as "John Doe" does if `source` has only John Smith and Jane
    Doe.
    """
    if (
        len(entity.words) != 2
        or entity_text.count(" ") != 1
        or not entity.is_certain
        or any(map(is_common_word, entity.words))
    ):
        return False
    first_name, last_name = entity.words
    if build_token_string(f"{first_name} {last_name}") in source.token_string:
        return False
    first_name_matches = [other.words for other in source.entities if first_name in other.words]
    last_name_matches = [other.words for other in source.entities if last_name in other.words]
    return (
        bool(first_name_matches and last_name_matches)
        and all(
            len(words) == 2 and words[0] == first_name and words[1] != last_name
            for words in first_name_matches
        )
        and any(len(words) == 2 and words[1] == last_name for words in last_name_matches)
    )


def _extract_content_terms(text: str) -> list[str]:
    return [term for term in tokenize_text(text) if term not in _AUXILIARIES]


def _is_substituted_entity(
    entity: NamedEntity, claim: _TextVocabulary, source: _TextVocabulary, is_absent: bool
) -> bool:
    """Return whether the words adjacent to `entity` occur in `source` only adjacent to another entity.

    `is_absent` is False if `entity` occurs elsewhere in `source`. The context window is then longer, and only
    a following verb and the words after it are compared.
    """
    window_size = 2 if is_absent else 3

    def mask_numbers(token_string: str) -> str:
        return _NUMBER_TERM_PATTERN.sub("0", token_string) if is_absent else token_string

    before, after = map(mask_numbers, _get_entity_context(claim.text, entity, window_size))
    if not is_absent:
        before, after = "", "" if MULTILINGUAL_FUNCTION_WORDS.intersection(after.split()[:1]) else after
    entity_terms = [build_token_string(word) for word in entity.words if word not in _GENERIC_ENTITY_WORDS]
    if not any(
        side and all(f" {term} " in source.token_string for term in side.split() if term != "0")
        for side in (before, after)
    ):
        return False
    is_substituted = False
    for sentence, token_string in source.sentences:
        if not any(side and side in mask_numbers(token_string) for side in (before, after)):
            continue
        if any(word in token_string for word in entity_terms):
            return False
        other_contexts = [
            _get_entity_context(sentence, other, window_size)
            for other in extract_entities(sentence, source.language == "de")
            if len(_find_unmatched_words(claim, other)) == len(other.words)
        ]
        is_substituted = any(
            (before and before == mask_numbers(other_before))
            or (after and after == mask_numbers(other_after))
            for other_before, other_after in other_contexts
        )
        if not is_substituted:
            return False
    return is_substituted


def _get_entity_context(text: str, entity: NamedEntity, window_size: int) -> tuple[str, str]:
    """Return the `window_size` terms before and after `entity`, as two token strings.

    A side is empty if it is too short, has only function words, or continues a list.
    """
    end = apposition.end() if (apposition := _APPOSITION_PATTERN.match(text, entity.end)) else entity.end
    before = _extract_content_terms(text[max(0, entity.start - 80) : entity.start])[-window_size:]
    after = _extract_content_terms(text[end : end + 80])[:window_size]
    is_in_list = after[:1] in (["and"], ["or"])
    return _build_context_phrase(before, window_size), "" if is_in_list else _build_context_phrase(
        after, window_size
    )


def _build_context_phrase(words: list[str], window_size: int) -> str:
    return (
        f" {' '.join(words)} "
        if len(words) == window_size and not MULTILINGUAL_FUNCTION_WORDS.issuperset(words)
        else ""
    )


def _is_substituted_subject(entity: NamedEntity, claim: _TextVocabulary, source: _TextVocabulary) -> bool:
    """Return whether `entity` is an unknown first word whose predicate `source` states of another entity."""
    if (
        entity.start > 4
        or is_likely_common_word(entity.words[0])
        or not AFTER_SUBJECT_PATTERN.match(claim.text, entity.end)
    ):
        return False
    predicate_terms = set(_extract_content_terms(claim.text[entity.end :])) - MULTILINGUAL_FUNCTION_WORDS
    if sum(
        f" {term} " in source.token_string or term[0].isdigit() for term in predicate_terms
    ) < _MIN_TERM_OVERLAP * len(predicate_terms):
        return False
    return any(
        _find_unmatched_words(claim, other)
        and (other.is_certain or AFTER_SUBJECT_PATTERN.match(source.text, other.end))
        for other in source.entities
    )
