"""Checks that a sentence's numbers, dates, quotations and named entities occur in the passages it cites."""

import re
from collections.abc import Sequence

from app.evidence.numeric import Date, NumericValue, parse_numbers_and_dates
from app.evidence.passage import Passage
from app.evidence.text.common_words import detect_language
from app.evidence.text.strikethrough import mask_struck_text
from app.evidence.text.tokenizer import CJK_CHARACTERS, CJK_RUN_PATTERN, normalize_text
from app.evidence.verification.entities import find_unsupported_entity
from app.evidence.verification.numbers import NumberVerifier

MAX_SENTENCE_LENGTH = 2000
_MAX_DISPLAYED_QUOTATION_LENGTH = 80
_MAX_CJK_TERM_LENGTH = 10
# No number, named entity or quotation can match across this separator.
_PASSAGE_SEPARATOR = "\n|¶|\n"
_QUOTATION_PATTERN = re.compile(
    r"""(?<!\d)"([^"]+)"|„([^“”"]+)[“”"]|“([^“”]+)”|«([^«»]+)»|»([^«»]+)«|「([^「」]+)」|『([^『』]+)』"""
    r"""|(?<![\w'’])['‘](?=[^\W\d])((?:[^'‘’]|(?<=\w)['’](?=\w))+)['’](?!\w)"""
)
_OMISSION_PATTERN = re.compile(r"\[[^\[\]]*\]|…|\.\s?\.\s?\.")
_QUOTED_WORD_PATTERN = re.compile(rf"[{CJK_CHARACTERS}¶]|[^\W_{CJK_CHARACTERS}]+")
_INLINE_CODE_PATTERN = re.compile(r"`[^`]+`")
_LIST_NUMBER_PATTERN = re.compile(r"\s*(\d{1,2})[.)] +(?=[^\W\d]|`)")


def check_claim(text: str, passages: Sequence[Passage], user_input: str = "") -> str | None:
    """Return None if `passages` support the sentence `text`, otherwise a short rejection reason.

    The reason is shown to the user or sent to the LLM for repair. `text` must not contain citation markers.
    Named entities that occur in `user_input` need not occur in `passages`.
    """
    if len(text) > MAX_SENTENCE_LENGTH:
        return f"The sentence is too long to check: over {MAX_SENTENCE_LENGTH} characters."
    text = _strip_list_number(text)
    headings = dict.fromkeys(
        part for passage in passages for part in (passage.title, passage.section) if part
    )
    cited_text = mask_struck_text(
        _PASSAGE_SEPARATOR.join([*(passage.text for passage in passages), *headings])
    )
    if quotation := _find_unsupported_quotation(_INLINE_CODE_PATTERN.sub(" ", text), cited_text, user_input):
        return f"The quoted words “{_truncate_quotation(quotation)}” are not in the cited passages."
    numbers, dates = parse_numbers_and_dates(text)
    if (dates or not all(number.is_ambiguous for number in numbers)) and (
        reason := NumberVerifier(cited_text).find_rejection_reason(text, numbers, dates)
    ):
        return reason
    return find_unsupported_entity(_lowercase_non_entities(text, [*numbers, *dates]), cited_text, user_input)


def _strip_list_number(text: str) -> str:
    """Remove a leading "3." or "3)", unless it is a day or a German ordinal, as in "3. Quartal"."""
    if not (match := _LIST_NUMBER_PATTERN.match(text)) or detect_language(text) == "de":
        return text
    is_day = any(date.start == match.start(1) for date in parse_numbers_and_dates(text)[1])
    return text if is_day else text[match.end() :]


def _truncate_quotation(quotation: str) -> str:
    return (
        quotation
        if len(quotation) <= _MAX_DISPLAYED_QUOTATION_LENGTH
        else quotation[:_MAX_DISPLAYED_QUOTATION_LENGTH] + "…"
    )


def _lowercase_non_entities(text: str, spans: list[NumericValue | Date]) -> str:
    """Lowercase inline code and the numbers and dates in `spans`, so that no month, scale or unit is
    extracted from `text` as a named entity.
    """
    for span in spans:
        span_text = text[span.start : span.end]
        if not (isinstance(span, NumericValue) and span.is_ambiguous) and len(span_text.lower()) == len(
            span_text
        ):
            text = text[: span.start] + span_text.lower() + text[span.end :]
    return _INLINE_CODE_PATTERN.sub(lambda code: code[0].lower(), text)


def _build_token_string(text: str) -> str:
    """Return the normalized, unstemmed words of `text`, with a space before and after each."""
    normalized_text = normalize_text(text).replace("&", " and ")
    return f" {' '.join(_QUOTED_WORD_PATTERN.findall(normalized_text))} "


def _find_unsupported_quotation(text: str, cited_text: str, user_input: str) -> str | None:
    """Return the first quotation in `text` that does not occur verbatim in `cited_text`, or None.

    Case, punctuation and marked omissions are ignored. Word order is not.
    """
    source_tokens = None
    for match in _QUOTATION_PATTERN.finditer(text):
        quotation = match[match.lastindex or 0].strip()
        source_tokens = source_tokens or _build_token_string(cited_text)
        if _occurs_in_source(quotation, source_tokens):
            continue
        # Chinese and Japanese put quotation marks around terms, including translated ones.
        is_term = len(quotation) <= _MAX_CJK_TERM_LENGTH and CJK_RUN_PATTERN.fullmatch(quotation)
        if not (
            (is_term and not CJK_RUN_PATTERN.search(cited_text))
            or _is_known_title(quotation, source_tokens + _build_token_string(user_input))
        ):
            return quotation
    return None


def _is_known_title(quotation: str, source_tokens: str) -> bool:
    """Return whether `quotation` is a title whose parts all occur in `source_tokens`.

    A title is treated as a named entity: it may come from the user's input, and its parts may occur
    separately or without "The".
    """
    if not quotation[:1].isupper() or re.search(r"(?<![\w'’])[a-z]{5}", quotation):
        return False
    parts = [_build_token_string(part.removeprefix("The ")) for part in re.split(r": | [-–—] ", quotation)]
    return all(part in source_tokens or f" {part.replace(' ', '')} " in source_tokens for part in parts)


def _occurs_in_source(quotation: str, source_tokens: str) -> bool:
    """Return whether the fragments between the omissions of `quotation` occur in order in `source_tokens`."""
    position = 0
    for fragment in _OMISSION_PATTERN.split(re.sub(r"\[(\w)\](?=\w)", r"\1", quotation)):
        if (fragment_tokens := _build_token_string(fragment)).strip():
            if (index := source_tokens.find(fragment_tokens, position)) < 0:
                return False
            position = index + len(fragment_tokens) - 1
    return True
