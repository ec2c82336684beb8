"""Detects sources that give different values for the same metric, subject and period.

A false positive does more harm than a false negative, so no conflict is reported when it is uncertain that
two statements are comparable.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from app.evidence.conflicts.company_metrics import (
    CompanyMetric,
    extract_company_metric,
    is_third_party_or_historical,
)
from app.evidence.conflicts.metric_terms import extract_metric_terms
from app.evidence.conflicts.numeric_statements import NumericStatement, iter_numeric_statements
from app.evidence.conflicts.periods import PERIOD_FIELDS
from app.evidence.conflicts.table_rows import convert_row_to_sentences
from app.evidence.numeric.units import get_conversion_factor
from app.evidence.passage import Passage
from app.evidence.text.named_entities import split_entity_name
from app.evidence.text.strikethrough import mask_struck_text

# Bounds the pairwise comparisons for one metric, and therefore the time spent on a long table.
_MAX_STATEMENTS_PER_METRIC = 40
_MIN_SELF_CONTAINED_TERMS = 5
_QUALIFIED_TITLE_PATTERN = re.compile(r"([^,(]+)(?:, | \()(?!Inc|Ltd)([\w ]+)")

_SHORTHAND_REPLACEMENTS = (
    (re.compile(r"\(([^()]{1,40})\)(?=:| [$€£\d])"), r"\1"),  # ARR (Q3 2026): $2.4M
    (re.compile(r"^([A-Za-z ]{3,40}s): (\d[\d,]*\+?)$"), r"\2 \1"),  # Pharmacies: 900
    (re.compile(r"(?<![\w$€£.,])(\d[\d,]*)\+(?= \w)"), r"over \1"),  # 900+ pharmacies
    (re.compile(r"^([^\d|]{1,40}?)([$€£]?\d[\w.,]*) ?(?:→|->) ?"), r"\1grew from \2 to "),
)

type _MetricStatements = list[tuple[NumericStatement, CompanyMetric | None]]


@dataclass(frozen=True, slots=True)
class Conflict:
    """Contradictory statements. Each side is one sentence, list item or table row, with a distinct source
    and value.
    """

    sides: tuple[Passage, ...]


def find_conflicts(passages: Sequence[Passage]) -> list[Conflict]:
    """Return the conflicts in the order of `passages`. Of agreeing sources, only the first is kept."""
    statements_by_metric: dict[tuple[str, frozenset[str]], list[NumericStatement]] = defaultdict(list)
    for passage in passages:
        for statement in iter_numeric_statements(passage):
            statements_by_metric[statement.dimension, statement.metric_terms].append(statement)
    conflicts = []
    for statements in statements_by_metric.values():
        for group in _group_comparable_statements(statements[:_MAX_STATEMENTS_PER_METRIC]):
            if len(sides := _select_conflicting_statements(group)) > 1:
                conflicts.append(Conflict(tuple(side.sentence for side in sides)))
    return list(dict.fromkeys(conflicts))


def extract_metric_statements(passage: Passage, subject: str) -> _MetricStatements:
    """Return the numeric statements in `passage`, each with its metric of the company `subject`, or None.

    Statements about third parties or the company's past are omitted.
    """
    company_words, company_terms = frozenset(split_entity_name(subject)), extract_metric_terms(subject)
    metric_statements = []
    for statement in _iter_cell_statements(passage):
        if is_third_party_or_historical(statement):
            continue
        # A name without capitals, such as a Chinese one, was parsed as part of the metric.
        if company_terms and company_terms < statement.metric_terms and not statement.has_explicit_subject:
            metric_terms = statement.metric_terms - company_terms
            statement = replace(
                statement, metric_terms=metric_terms, subject=company_words, has_explicit_subject=True
            )
        elif statement.subject and statement.subject <= company_words:
            statement = replace(statement, subject=company_words)
        metric = extract_company_metric(statement, subject, passage.text)
        metric_statements.append((metric.statement if metric else statement, metric))
    return metric_statements


def compare_numbers(
    claim: Passage,
    passages: Sequence[Passage],
    subject: str,
    year: int,
    extract_statements: Callable[[Passage, str], _MetricStatements] = extract_metric_statements,
) -> tuple[Literal["agrees", "differs"], Passage] | None:
    """Return whether `passages` agree with or contradict a value in the one-sentence `claim`, or None.

    All passages must be about the company `subject`, so matching is more lenient than in `find_conflicts`.
    `year` is when the claim was made. One contradicted value outweighs others that agree. The returned
    passage is a single sentence or row: the most recent one, if several contradict the claim. To compare many
    claims, pass a cached `extract_statements`.
    """
    agreeing_sentence = None
    company_words = frozenset(split_entity_name(subject))
    claim_statements = extract_statements(replace(claim, text=_expand_shorthand(claim.text)), subject)[
        :_MAX_STATEMENTS_PER_METRIC
    ]
    source_statements = (
        [pair for passage in passages for pair in extract_statements(passage, subject)]
        if claim_statements
        else []
    )
    for claim_statement, claim_metric in claim_statements:
        if company_words and not claim_statement.has_explicit_subject:
            claim_statement = replace(claim_statement, subject=company_words, has_explicit_subject=True)
        matches, contradictions = [], []
        for source_statement, source_metric in source_statements:
            if source_statement.dimension != claim_statement.dimension:
                continue
            if claim_metric and source_metric:
                is_comparable = source_metric.is_same_metric(claim_metric)
                can_refute = is_comparable and source_metric.can_refute(claim_metric, year)
            else:
                is_comparable = (
                    source_statement.metric_terms == claim_statement.metric_terms
                    and _is_comparable(claim_statement, source_statement, strict=False)
                )
                can_refute = is_comparable and _is_comparable(claim_statement, source_statement)
            if is_comparable and _is_same_value(claim_statement, source_statement):
                matches.append(source_statement)
            elif (
                can_refute
                and not _are_values_compatible(claim_statement, source_statement)
                and not _is_in_series(claim_statement, claim_statements)
            ):
                contradictions.append(source_statement)
        if matches:
            agreeing_sentence = agreeing_sentence or matches[0].sentence
        elif contradictions:
            return "differs", max(
                contradictions, key=lambda source_statement: source_statement.period.sort_key
            ).sentence
    return ("agrees", agreeing_sentence) if agreeing_sentence else None


def _expand_shorthand(text: str) -> str:
    """Rewrite the shorthand of a slide ("900+", "→") in words."""
    for pattern, replacement in _SHORTHAND_REPLACEMENTS:
        text = pattern.sub(replacement, text)
    return text


def _iter_cell_statements(passage: Passage) -> Iterator[NumericStatement]:
    """Yield the statements in `passage`. A time-series row is parsed cell by cell, but cited whole."""
    for row, statements in groupby(iter_numeric_statements(passage), lambda statement: statement.sentence):
        if not (sentences := convert_row_to_sentences(mask_struck_text(row.text))):
            yield from statements
        for text in sentences:
            yield from (
                replace(statement, sentence=row)
                for statement in iter_numeric_statements(replace(row, text=text))
            )


def _is_in_series(statement: NumericStatement, claim_statements: _MetricStatements) -> bool:
    """Return whether `statement` is one of several values for its metric in a table row.

    It is then unknown which of the row's periods another source refers to.
    """
    series_length = sum(
        (other.dimension, other.metric_terms) == (statement.dimension, statement.metric_terms)
        for other, _ in claim_statements
    )
    return series_length > 1 and statement.masked_text.startswith("|")


def _group_comparable_statements(statements: list[NumericStatement]) -> list[list[NumericStatement]]:
    """Partition `statements` into groups whose members are pairwise comparable."""
    groups: list[list[NumericStatement]] = []
    for statement in statements:
        for group in groups:
            if all(_is_comparable(statement, member) for member in group):
                group.append(statement)
                break
        else:
            groups.append([statement])
    return groups


def _select_conflicting_statements(group: list[NumericStatement]) -> list[NumericStatement]:
    """Return mutually incompatible statements from `group`, at most one per source."""
    # Skip a source that gives incompatible values itself: it makes a distinction that was not detected.
    first_by_source: dict[str, NumericStatement] = {}
    ambiguous_source_ids = set()
    for statement in group:
        if not _are_values_compatible(
            first_by_source.setdefault(statement.sentence.source_id, statement), statement
        ):
            ambiguous_source_ids.add(statement.sentence.source_id)
    sides: list[NumericStatement] = []
    for source_id, statement in first_by_source.items():
        if source_id not in ambiguous_source_ids and not any(
            _are_values_compatible(statement, side) for side in sides
        ):
            sides.append(statement)
    return sides


def _is_comparable(first: NumericStatement, second: NumericStatement, strict: bool = True) -> bool:
    """Return whether two statements of the same metric have the same subject and period.

    If `strict`, a period, round or version that only one of them specifies also makes them incomparable.
    """
    if (
        not first.is_known_metric
        and first.other_terms - second.other_terms
        and second.other_terms - first.other_terms
    ):
        return False
    return _is_same_subject(first, second) and _is_same_period(first, second, strict)


def _is_same_period(first: NumericStatement, second: NumericStatement, strict: bool) -> bool:
    first_fields, second_fields = first.period.effective_fields, second.period.effective_fields
    if first.period.is_forecast != second.period.is_forecast:
        return False
    if any(first_fields[kind] != second_fields[kind] for kind in first_fields.keys() & second_fields.keys()):
        return False
    return not (strict and (_has_narrower_period(first, second) or _has_narrower_period(second, first)))


def _has_narrower_period(first: NumericStatement, second: NumericStatement) -> bool:
    """Return whether `first` states a period, round or version that `second` does not specify."""
    extra_fields = first.period.explicit_fields.keys() - second.period.effective_fields.keys()
    if first.is_known_metric and first.period.is_present:  # The date only says when the value was current.
        extra_fields -= set(PERIOD_FIELDS)
    if first.metric_terms.isdisjoint(("funding", "valuation")):
        extra_fields -= {"round"}
    return bool(extra_fields)


def _is_same_subject(first: NumericStatement, second: NumericStatement) -> bool:
    if _are_same_name_entities(first.sentence.title, second.sentence.title):
        return False
    if first.has_explicit_subject and second.has_explicit_subject:
        shorter, longer = sorted((first, second), key=lambda statement: len(statement.subject))
        # "Acme" matches "Acme Robotics" only if its page title has the full name.
        return shorter.subject <= longer.subject <= shorter.subject | _get_title_words(shorter)
    if first.has_explicit_subject or second.has_explicit_subject:
        with_subject, without_subject = (first, second) if first.has_explicit_subject else (second, first)
        return with_subject.is_known_metric and with_subject.subject <= (
            without_subject.subject or _get_title_words(without_subject)
        )
    if first.subject and second.subject:
        is_same_topic = first.subject == second.subject and first.sentence.title == second.sentence.title
        return is_same_topic and (first.is_known_metric or len(first.metric_terms) > 2)
    if first.sentence.title == second.sentence.title and first.sentence.section == second.sentence.section:
        return (first.is_known_metric or len(first.metric_terms) > 1) and first.subject == second.subject
    # With no subject to compare, the metric must have many terms, or share a term with both titles.
    if len(first.metric_terms) >= _MIN_SELF_CONTAINED_TERMS and not (first.subject or second.subject):
        return True
    return len(first.metric_terms) > (1 if first.is_known_metric else 2) and all(
        not statement.sentence.title
        or statement.metric_terms & extract_metric_terms(statement.sentence.title)
        for statement in (first, second)
    )


def _are_same_name_entities(title: str, other_title: str) -> bool:
    """Return whether the titles differ in their qualifier only, as in "Marlow, Ohio" and "Marlow (Iowa)"."""
    first, second = _QUALIFIED_TITLE_PATTERN.match(title), _QUALIFIED_TITLE_PATTERN.match(other_title)
    return bool(first and second and first[1] == second[1] and first[2] != second[2])


def _get_title_words(statement: NumericStatement) -> set[str]:
    return set(split_entity_name(statement.sentence.title))


def _is_same_value(first: NumericStatement, second: NumericStatement) -> bool:
    if first.number.in_range != second.number.in_range or first.number.value * second.number.value < 0:
        return False
    return first.number.matches_value(second.number) or second.number.matches_value(first.number)


def _are_values_compatible(first: NumericStatement, second: NumericStatement) -> bool:
    """Return whether the values are equal up to rounding, or their ranges or bounds overlap."""
    ratio = get_conversion_factor(second.number.unit or "", first.number.unit or "") or 1.0
    (low, high), (other_low, other_high) = first.bounds, second.bounds
    return _is_same_value(first, second) or (low <= other_high * ratio and other_low * ratio <= high)
