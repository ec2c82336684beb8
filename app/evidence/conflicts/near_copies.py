"""Detects versions of one statement that differ only in a figure, a currency, a name or a negation."""

import operator
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, takewhile

from app.evidence.conflicts.detection import Conflict
from app.evidence.conflicts.numeric_statements import iter_statement_spans
from app.evidence.numeric import parse_numbers_and_dates
from app.evidence.passage import Passage
from app.evidence.text.stopwords import NEGATIONS
from app.evidence.text.strikethrough import mask_struck_text
from app.evidence.text.tokenizer import CJK_CHARACTERS
from app.evidence.versions import DocumentName, compare_names

_TOKEN_PATTERN = re.compile(rf"[{CJK_CHARACTERS}]|\d+(?:[.,]\d+)*|[^\W\d_{CJK_CHARACTERS}]+|[^\s*_`]")
_PERIOD_NAME_PATTERN = re.compile(
    r"(?<![a-z])(?:q[1-4]|h[12]|fy ?\d+|10-?[qk]|annual.report)(?![a-z\d])", re.IGNORECASE
)
# A date after "as of" or "ended", or in a column header.
_REPORTING_DATE_PATTERN = re.compile(r"(?:[Aa]s (?:of|at)|[Ee]nded) [^|.]{0,14}\d{4}|\| [^|:]*\d{4}: ")
_MAX_DIFFERENT_TOKENS = 4
_MIN_SHARED_TOKENS = 5
# Documents with unrelated names are versions only if they share this many tokens around the difference.
_MIN_SHARED_TOKENS_OF_UNRELATED = 20
_MAX_SENTENCES_PER_GROUP = 40


def find_near_copy_conflicts(
    passages: Sequence[Passage], names: Mapping[str, DocumentName]
) -> list[Conflict]:
    """Return the sentences of `passages` that another version of their source states differently.

    `names` are keyed by source ID. Documents on parallel subjects, such as two customers' contracts, and
    sections with different headings do not conflict.
    """
    # A sentence with one difference keeps its first or its last tokens.
    groups: dict[tuple[str | None, ...], list[Passage]] = defaultdict(list)
    for passage in passages:
        for start, end in iter_statement_spans(passage.text):
            sentence = passage.slice_text(start, end)
            if len(tokens := _tokenize_sentence(sentence)) > _MIN_SHARED_TOKENS:
                heading = "".join(filter(str.isalpha, passage.section or "")).casefold()
                is_title = passage.section == passage.title
                for key in (tokens[:2], tokens[-3:]):
                    groups["" if is_title else heading, *key].append(sentence)
    sides_by_sentence: dict[Passage, list[Passage]] = {}
    for sentences in groups.values():
        for first, second in combinations(sentences[:_MAX_SENTENCES_PER_GROUP], 2):
            if _is_contradiction(first, second, names) and not _is_enumerated(first, second, sentences):
                sides = sides_by_sentence.setdefault(first, sides_by_sentence.get(second, [first]))
                sides_by_sentence.setdefault(second, sides)
                sides += [s for s in (first, second) if all(s.text != side.text for side in sides)]
    return list(dict.fromkeys(Conflict(tuple(sides)) for sides in sides_by_sentence.values()))


def _tokenize_sentence(sentence: Passage) -> list[str]:
    return _TOKEN_PATTERN.findall(mask_struck_text(sentence.text))


def _count_common_prefix(tokens: list[str], other_tokens: list[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, tokens, other_tokens, strict=False)))


def _is_enumerated(first: Passage, second: Passage, sentences: list[Passage]) -> bool:
    """Return whether one source has both sentences, as a table has rows that differ in one cell."""
    texts = {(sentence.source_id, sentence.text) for sentence in sentences}
    return (first.source_id, second.text) in texts or (second.source_id, first.text) in texts


def _is_contradiction(first: Passage, second: Passage, names: Mapping[str, DocumentName]) -> bool:
    if first.source_id == second.source_id or _are_about_different_periods(first, second, names):
        return False
    tokens, other_tokens = _tokenize_sentence(first), _tokenize_sentence(second)
    start = _count_common_prefix(tokens, other_tokens)
    suffix_length = _count_common_prefix(tokens[start:][::-1], other_tokens[start:][::-1])
    value, other_value = (side[start : len(side) - suffix_length] for side in (tokens, other_tokens))
    if not start or not 0 < max(len(value), len(other_value)) <= _MAX_DIFFERENT_TOKENS:
        return False
    relation = compare_names(names[first.source_id], names[second.source_id])
    min_shared_count = _MIN_SHARED_TOKENS if relation == "same" else _MIN_SHARED_TOKENS_OF_UNRELATED
    # The first cell of a row is its subject.
    is_row_label = tokens[0] == "|" and "|" not in tokens[1:start]
    if relation == "parallel" or is_row_label or start + suffix_length < min_shared_count:
        return False
    if not (value and other_value):
        return NEGATIONS.issuperset(value + other_value)
    # Inside a clause, a name or a year identifies the subject: "The office in Rome opens at nine."
    ends_clause = not suffix_length or not tokens[-suffix_length].isalnum()
    amounts, other_amounts = _extract_amounts(first), _extract_amounts(second)
    if amounts != other_amounts:
        return True
    is_name = all(side[0][0].isupper() and side[-1][0].isupper() for side in (value, other_value))
    is_year_or_date = _extract_dates(first) != _extract_dates(second)
    is_title_word = value[0] in first.title or other_value[0] in second.title
    return ends_clause and not is_title_word and (is_name or is_year_or_date)


def _are_about_different_periods(first: Passage, second: Passage, names: Mapping[str, DocumentName]) -> bool:
    """Return whether the sentences report on different periods, as those of consecutive filings do."""
    texts = [
        f"{names[side.source_id].title} {names[side.source_id].filename or ''}" for side in (first, second)
    ]
    if texts[0] != texts[1] and all(map(_PERIOD_NAME_PATTERN.search, texts)):
        return True
    periods = [_REPORTING_DATE_PATTERN.findall(side.text) for side in (first, second)]
    return all(periods) and periods[0] != periods[1]


def _extract_amounts(sentence: Passage) -> list[tuple[float, str | None]]:
    numbers, _ = parse_numbers_and_dates(mask_struck_text(sentence.text))
    return [(number.value, number.unit) for number in numbers if not (number.is_year or number.is_label)]


def _extract_dates(sentence: Passage) -> list[tuple[float | None, ...]]:
    numbers, dates = parse_numbers_and_dates(mask_struck_text(sentence.text))
    return [*((n.value,) for n in numbers if n.is_year), *((d.year, d.month, d.day) for d in dates)]
