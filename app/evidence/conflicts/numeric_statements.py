"""Extracts the subject, metric and reporting period of each numeric value in a passage."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from app.evidence.conflicts.metric_terms import KNOWN_METRICS, extract_metric_terms, is_metric_name
from app.evidence.conflicts.periods import (
    FUNDING_ROUND_PATTERN,
    QUARTER_PATTERN,
    ReportingPeriod,
    is_amount,
    is_founding_year,
)
from app.evidence.numeric import Date, NumericValue, parse_numbers_and_dates
from app.evidence.numeric.number_words import NUMBER_WORDS
from app.evidence.numeric.units import CURRENCIES, get_dimension
from app.evidence.passage import Passage
from app.evidence.text.common_words import detect_language
from app.evidence.text.named_entities import NamedEntity, extract_entities
from app.evidence.text.sentences import find_sentence_spans
from app.evidence.text.strikethrough import mask_struck_text
from app.evidence.text.tokenizer import CJK_CHARACTERS, build_word_set, normalize_text

_MAX_SENTENCE_LENGTH = 600
_MAX_CONTEXT_SENTENCES = 4
_APPROXIMATION_TOLERANCE = 0.1
_DIGIT_OR_CJK_PATTERN = re.compile(rf"\d|[{CJK_CHARACTERS}]")
# A newline ends a block, unless it only wraps a line of prose.
_BLOCK_END_PATTERN = re.compile(
    r"[\f。！？]|\n(?:\s*\n|(?=[ \t]*(?:[-*•|#]|\d{1,2}[.)] |[A-Z][^\n:.,]{0,30}: ))|(?<=\|\n)"
    r"|(?P<if_short>(?![ \t]*[a-z(])))"
)
_MIN_WRAPPED_LINE_LENGTH = 50
_ITEM_MARKER_PATTERN = re.compile(r"\s*(?:(?:[-*•]|#+|\d{1,2}[.)])\s+)?")
_ABBREVIATIONS = ("Mio.", "Mrd.", "Tsd.", " ca.", "approx.")
_CODE_OR_QUESTION_PATTERN = re.compile(r"```|>>>|::|`\d|<\w|[={}\\?]|\((?<=\w\()|://")
# Conditions, examples and negations assert no value, and the referent of "his" or "her" is unknown.
_NON_ASSERTION_WORDS = build_word_set(
    "if unless when whenever suppose e.g. example would could might should not never wenn falls nicht his her"
)
_CLAUSE_END_PATTERN = re.compile(
    r"[;；，、•·]|,(?!\d)|\s[-–—|]\s|[(—)]|\s(?:and|but|und|with(?= (?:an? |about |over )?0)|which|who|while"
    r"|after|according to|led by|including|across|in(?= 0{1,3} (?:countries|markets|cities))"
    r"|using|to (?!date\b|about\b|over\b)(?=[a-z]))\b"
)
_CELL_END_PATTERN = re.compile(r"\|")
_LEAD_IN_PATTERNS = (
    re.compile(
        r".*\b(?:said|says|reported|reports|announced|confirmed|estimates?|told .{1,40}) that ", re.DOTALL
    ),
    re.compile(r".*\b(?:start-?up|company|firm|maker|provider|\w+-based|said|says) (?=[A-Z])", re.DOTALL),
)
_SCOPE_PATTERN = re.compile(
    r"(?:In|For|At|Among|Across|Within|Outside|Excluding|On|With|Under|Without) [^,]+,"
)
_INVESTORS_PATTERN = re.compile(r"\s(?:from|by|von)\s.*", re.DOTALL)
_BACK_REFERENCE_PATTERN = re.compile(
    r"(?:It|Its|We|Our|They|Their|(?:The|This) (?:company|start-?up|firm))\b"
)
_NOUN_PATTERN = re.compile(rf" [^\W\d_]{{4}}|[{CJK_CHARACTERS}]")
_LINK_TARGET_PATTERN = re.compile(r"\]\([^()\s]{1,300}\)")
_ACRONYM_PATTERN = re.compile(r"\([A-Z]{2,5}\)")


@dataclass(slots=True)
class NumericStatement:
    """One numeric value in a sentence, with its metric, subject and reporting period."""

    sentence: Passage
    number: NumericValue
    bounds: tuple[float, float]
    """The interval that `number` allows, given its range or its hedge ("about", "over" or "under")."""
    dimension: str
    """The dimension of the unit: a currency code, "length", "count" and so on."""
    metric_terms: frozenset[str]
    """The terms that identify the metric."""
    is_known_metric: bool
    subject: frozenset[str]
    """The words of the entity that the value is about. Empty if no sentence up to this one names one."""
    has_explicit_subject: bool
    """True if the sentence names the subject or refers to it, as with "it"."""
    other_terms: frozenset[str]
    """The terms of the sentence that are not in `metric_terms`."""
    period: ReportingPeriod
    masked_text: str
    """The sentence with its numbers, dates and funding rounds replaced by zeros."""
    clause_span: tuple[int, int]
    """The offsets, within the sentence, of the clause or table cell that contains `number`."""


def iter_numeric_statements(passage: Passage) -> Iterator[NumericStatement]:
    heading = f"{passage.title} | {passage.section or ''}"
    previous_sentences: list[str] = []
    current_text = mask_struck_text(passage.text)
    for start, end in iter_statement_spans(passage.text):
        text = _LINK_TARGET_PATTERN.sub(lambda link: " " * len(link[0]), current_text[start:end])
        if _may_assert_number(text):
            numbers, dates = parse_numbers_and_dates(text)
            if amounts := [number for number in numbers if is_amount(text, number)]:
                parser = _SentenceParser(passage.slice_text(start, end), text, numbers, dates)
                yield from parser.iter_statements(
                    amounts, previous_sentences, ReportingPeriod(text, [heading, *previous_sentences])
                )
        previous_sentences = [*previous_sentences, text[:_MAX_SENTENCE_LENGTH]][-_MAX_CONTEXT_SENTENCES:]


def _may_assert_number(text: str) -> bool:
    words = text.lower().replace(",", " ").rstrip(".").split()
    if len(text) > _MAX_SENTENCE_LENGTH or not _NON_ASSERTION_WORDS.isdisjoint(words):
        return False
    return bool(
        not NUMBER_WORDS.isdisjoint(words) or _DIGIT_OR_CJK_PATTERN.search(text)
    ) and not _CODE_OR_QUESTION_PATTERN.search(text)


def iter_statement_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the `(start, end)` offsets of each sentence, list item, table row and slide line in `text`."""
    start = 0
    for boundary in [*_BLOCK_END_PATTERN.finditer(text), None]:
        end = boundary.end() if boundary else len(text)
        follows_long_line = (
            end > _MIN_WRAPPED_LINE_LENGTH and text.find("\n", end - _MIN_WRAPPED_LINE_LENGTH, end - 1) < 0
        )
        if boundary and boundary["if_short"] is not None and follows_long_line:
            continue
        marker = _ITEM_MARKER_PATTERN.match(text, start, end)
        start = marker.end() if marker else start
        block = text[start:end].rstrip()
        pending_start = None
        for sentence_start, sentence_end in (
            [(0, len(block))] if block.startswith("|") else find_sentence_spans(block)
        ):
            pending_start = sentence_start if pending_start is None else pending_start
            if sentence_end == len(block) or not block.endswith(_ABBREVIATIONS, 0, sentence_end):
                yield start + pending_start, start + sentence_end
                pending_start = None
        start = end


class _SentenceParser:
    """Extracts the numeric statements of one sentence or table row."""

    def __init__(self, passage: Passage, text: str, numbers: list[NumericValue], dates: list[Date]) -> None:
        self._passage = passage
        self._is_german = detect_language(passage.text) == "de"
        # Mask numbers, dates, rounds, quarters and acronyms, so that the remaining terms describe the metric.
        parsed_values: list[NumericValue | Date] = [
            *(number for number in numbers if not number.is_ambiguous),
            *dates,
        ]
        spans = [(value.start, value.end) for value in parsed_values]
        spans += [
            match.span()
            for pattern in (FUNDING_ROUND_PATTERN, QUARTER_PATTERN, _ACRONYM_PATTERN)
            for match in pattern.finditer(text)
        ]
        for start, end in spans:
            text = text[:start] + "0" * (end - start) + text[end:]
        self._masked_text = text
        self._terms = extract_metric_terms(text)
        entities = extract_entities(
            text, self._is_german, expects_subject=not KNOWN_METRICS.isdisjoint(self._terms)
        )
        self._entities = [
            entity for entity in entities if not is_metric_name(text[entity.start : entity.end])
        ]

    def iter_statements(
        self, amounts: list[NumericValue], previous_sentences: list[str], period: ReportingPeriod
    ) -> Iterator[NumericStatement]:
        is_row = self._masked_text.startswith("|")
        boundaries = list((_CELL_END_PATTERN if is_row else _CLAUSE_END_PATTERN).finditer(self._masked_text))
        for number in amounts:
            start = max((end.end() for end in boundaries if end.end() <= number.start), default=0)
            end = min(
                (end.start() for end in boundaries if end.start() >= number.end),
                default=len(self._masked_text),
            )
            other_numbers = [other for other in amounts if start <= other.start < end and other is not number]
            if any(
                _get_number_dimension(other) == _get_number_dimension(number) and not other.in_range
                for other in other_numbers
            ):
                continue
            entity = self._find_row_subject() if is_row else self._find_subject(start, number)
            metric_terms = self._extract_metric(start, end, number, entity, is_row)
            is_known_metric = not metric_terms.isdisjoint(KNOWN_METRICS)
            # A number with neither a unit nor a noun is as likely to be a reference as an amount.
            if is_known_metric or (
                metric_terms and (number.unit or _NOUN_PATTERN.match(self._masked_text, number.end))
            ):
                subject = entity or self._find_previous_subject(previous_sentences)
                yield NumericStatement(
                    self._passage,
                    number,
                    compute_bounds(number, other_numbers),
                    _get_number_dimension(number),
                    metric_terms,
                    is_known_metric,
                    frozenset(subject.words if subject else ()),
                    bool(entity or (subject and _BACK_REFERENCE_PATTERN.match(self._masked_text))),
                    frozenset() if is_row else self._terms - metric_terms,
                    ReportingPeriod("", []) if "founded" in metric_terms else period,
                    self._masked_text,
                    (start, end),
                )

    def _find_subject(self, start: int, number: NumericValue) -> NamedEntity | None:
        """Return the entity that the clause of `number` starts with or is about, else that of the sentence.

        `start` is the offset of the clause.
        """
        preceding_entities = [entity for entity in self._entities if entity.end <= number.start]
        if self._masked_text[:start].rstrip().endswith(("which", "who")) and preceding_entities:
            return [
                entity
                for entity in preceding_entities
                if entity.end <= start or entity is preceding_entities[0]
            ][-1]
        if not preceding_entities and is_founding_year(
            self._passage.text, number
        ):  # "Founded in 2021, Acme ..."
            return next((entity for entity in self._entities if entity.start == number.end + 2), None)
        start = self._skip_lead_in(start, number)
        subjects = [
            entity for entity in preceding_entities if not _follows_preposition(self._masked_text, entity)
        ]
        subjects = subjects or [
            entity for entity in preceding_entities if entity.start >= start
        ]  # "The rate in Spain"
        return next(
            (entity for entity in subjects if entity.start >= start), subjects[0] if subjects else None
        )

    def _find_row_subject(self) -> NamedEntity | None:
        return next(
            (entity for entity in self._entities if self._masked_text.endswith(": ", 0, entity.start)), None
        )

    def _find_previous_subject(self, previous_sentences: list[str]) -> NamedEntity | None:
        for text in reversed(previous_sentences):
            for entity in extract_entities(text, self._is_german)[:1]:
                if not _follows_preposition(text, entity) and not _BACK_REFERENCE_PATTERN.match(text):
                    return entity
        return None

    def _extract_metric(
        self, start: int, end: int, number: NumericValue, entity: NamedEntity | None, is_row: bool
    ) -> frozenset[str]:
        """Return the metric terms of the clause or cell at `start:end`, without the subject `entity`."""
        text = self._masked_text
        if entity:
            text = text[: entity.start] + " " * (entity.end - entity.start) + text[entity.end :]
        if is_row:
            values = [cell.partition(": ")[2] or cell for cell in text.split("|") if "0" not in cell]
            return extract_metric_terms(" | ".join([*values, text[start:end]]))
        scope = _SCOPE_PATTERN.match(text, 0, start)
        prefix = f"{scope[0] if scope else ''} {text[self._skip_lead_in(start, number) : number.end]}"
        metric_terms = extract_metric_terms(prefix + text[number.end : end])
        if (
            not metric_terms
            and number.unit in CURRENCIES
            and FUNDING_ROUND_PATTERN.search(self._passage.text, start, end)
        ):
            return frozenset({"funding"})
        return (
            extract_metric_terms(prefix + _INVESTORS_PATTERN.sub("", text[number.end : end]))
            if "funding" in metric_terms
            else metric_terms
        )

    def _skip_lead_in(self, start: int, number: NumericValue) -> int:
        """Return the offset after a lead-in such as "The Courier reports that" or "Robotics startup"."""
        for pattern in _LEAD_IN_PATTERNS:
            if lead_in := pattern.match(self._masked_text, start, number.start):
                start = lead_in.end()
        return start


def _follows_preposition(text: str, entity: NamedEntity) -> bool:
    preceding_words = normalize_text(text[max(0, entity.start - 12) : entity.start]).split()[-2:]
    return not {"in", "at", "by", "to", "from", "unlike", "like", "for", "with", "on", "laut"}.isdisjoint(
        preceding_words if preceding_words[-1:] == ["the"] else preceding_words[-1:]
    )


def compute_bounds(number: NumericValue, other_numbers: list[NumericValue]) -> tuple[float, float]:
    """Return the interval that `number` allows. The other end of its range, if any, is in `other_numbers`."""
    values = [number.value, *(other.value for other in other_numbers if other.in_range and number.in_range)]
    tolerance = (
        _APPROXIMATION_TOLERANCE * abs(number.value) if number.hedge == "about" and not number.is_year else 0
    )
    return (
        -inf if number.hedge == "under" else min(values) - tolerance,
        inf if number.hedge == "over" else max(values) + tolerance,
    )


def _get_number_dimension(number: NumericValue) -> str:
    return get_dimension(number.unit) if number.unit else "count"
