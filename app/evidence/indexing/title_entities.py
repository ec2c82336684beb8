"""Extracts a source's title entities and a passage's entity mentions, which multi-hop retrieval links."""

import re
from typing import NamedTuple

from app.evidence.text.stopwords import ENTITY_CONNECTOR_REGEX, FUNCTION_WORDS, MONTH_REGEX
from app.evidence.text.tokenizer import build_token_string

MAX_ENTITY_TERMS = 10
_UPPERCASE_LETTERS = "A-ZÀ-ÖØ-ÞĀĆČĎĐİŁŌŘŚŞŠŻŽΑ-ΩА-Я"
_WORD_REGEX = rf"(?:[{_UPPERCASE_LETTERS}]\.|(?:St|Mr|Mrs|Dr|Jr)\.|[{_UPPERCASE_LETTERS}][\w'’/-]*+)"
_ENTITY_PATTERN = re.compile(
    rf"(?<![\w'’]){_WORD_REGEX}(?:\s?(?:(?:{ENTITY_CONNECTOR_REGEX})\s){{0,2}}{_WORD_REGEX}|\s\d{{1,4}}\b){{0,9}}"
)
_CONNECTOR_PATTERN = re.compile(rf"\s(?:(?:{ENTITY_CONNECTOR_REGEX})\s)+|['’]s\b")
_POSSESSIVE_PATTERN = re.compile(r"['’]s\Z")
_DATE_PATTERN = re.compile(rf"(?:(?:In|On|By) )?(?:{MONTH_REGEX})(?: \d+)*")
_QUOTED_TITLE_PATTERN = re.compile(r"[“《「]([^“”《》「」]{2,80})[”》」]|(?<!\w)\"([^\"]{2,80})\"")
_TITLE_QUALIFIER_PATTERN = re.compile(r" ?\(.*| [-–—|] .*|\.[a-z]{2,4}\Z")
_COPULA_REGEX = r"\s(?:is|was|are|were|ist|war|est|es|refers)\b|是|とは|は"
# An entity that the sentence then defines or dates, unlike "Paris" in "Paris (Agency) - Prices fell".
_DEFINED_ENTITY_PATTERN = re.compile(
    r"([^\n()（,;:]{2,80}?)"
    rf"(?: ?[(（][^()（）]*\d|(?: ?[(（].{{0,250}}?[)）])?(?:,[^\n:–—]{{0,160}}?)? ?(?:{_COPULA_REGEX}))"
)
_HONORIFIC_OR_NICKNAME_PATTERN = re.compile(
    r"\A(?:Sir|Dame|Dr\.?|Prof\.?) |(?: (?:[JS]r\.?|[CKDOMG]BE|FRS\w?|[KQ]C))+\Z"
    r"|(?<=\w) ?[\"“][^\"”]{1,30}[\"”](?= ?[A-Z])"
)


class EntityMention(NamedTuple):
    """An entity's token string, its offset in the text, and whether it is the complete name there."""

    entity: str
    start: int
    is_complete: bool


def extract_title_entities(title: str, first_passage_text: str) -> list[str]:
    """Return the token strings of the entities that a source is about.

    They come from `title` and from the entity that `first_passage_text` starts by defining.
    """
    bare_title = _TITLE_QUALIFIER_PATTERN.sub("", title)
    names = [bare_title, bare_title.partition(",")[0]]
    if (definition := _DEFINED_ENTITY_PATTERN.match(first_passage_text)) and not definition[1][0].islower():
        name = _HONORIFIC_OR_NICKNAME_PATTERN.sub("", definition[1])
        words = name.split()
        if 2 * sum(word[0].islower() for word in words) <= len(words):
            names.append(name)
            if len(words) > 2 and words[0] == "The":
                names.append(name[4:])
            elif 2 < len(words) < 6 and all(
                word[0].isupper() for word in words
            ):  # People are usually mentioned without a middle name.
                names += [f"{words[0]} {words[-1]}", f"{words[-2]} {words[-1]}"]
    token_strings = [build_token_string(name) for name in names if not _is_stopword_or_date(name)]
    return list(
        dict.fromkeys(tokens for tokens in token_strings if 1 < tokens.count(" ") <= MAX_ENTITY_TERMS + 1)
    )


def extract_mentions(text: str) -> list[EntityMention]:
    """Return the quoted titles and runs of capitalized words in `text`, and the shorter names inside each
    run.
    """
    titles = [(match[1] or match[2], match.start()) for match in _QUOTED_TITLE_PATTERN.finditer(text)]
    candidates = [(title, start, True) for title, start in titles if not title.islower()]
    for run in _ENTITY_PATTERN.finditer(text):
        words = _POSSESSIVE_PATTERN.sub("", run[0]).split()
        starts_sentence = text[max(0, run.start() - 3) : run.start()].rstrip()[-1:] in ("", ".", ":", "-")
        candidates.append((run[0], run.start(), len(words) > 1 or not starts_sentence))
        if len(words) > 1 or _CONNECTOR_PATTERN.search(run[0]):
            candidates += [(part, run.start(), True) for part in _CONNECTOR_PATTERN.split(run[0])]
            candidates += [
                (
                    " ".join(words[first:last]),
                    run.start(),
                    first == 1 and _is_stopword_or_date(words[0]) and last == len(words),
                )
                for first in range(len(words))
                for last in range(first + 1, len(words) + 1)
                if not words[first].islower() and not words[last - 1].islower()
            ]
    mentions_by_entity: dict[str, EntityMention] = {}
    for raw_name, start, is_complete in candidates:
        if not _is_stopword_or_date(raw_name) and (entity := build_token_string(raw_name)).strip():
            previous_mention = mentions_by_entity.get(entity)
            if not previous_mention or is_complete > previous_mention.is_complete:
                mentions_by_entity[entity] = EntityMention(entity, start, is_complete)
    return list(mentions_by_entity.values())


def _is_stopword_or_date(name: str) -> bool:
    return name.strip().lower() in FUNCTION_WORDS or bool(_DATE_PATTERN.fullmatch(name))
