"""Finds all the table rows or list items that a question asks for, including those that retrieval omits."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

from app.evidence.numeric import NumericValue, parse_numbers
from app.evidence.passage import Passage
from app.evidence.retrieval.query_analysis import QueryWord, extract_content_words, extract_keywords
from app.evidence.retrieval.question_forms import LIST_QUESTION_PATTERN
from app.evidence.tables.cells import Row, Table, parse_tables, parse_untyped_tables
from app.evidence.text.block_parser import parse_blocks
from app.evidence.text.strikethrough import mask_struck_text
from app.evidence.text.tokenizer import build_token_string, tokenize_text

_MAX_LEAD_IN_CHARACTERS = 300
_NEGATION_PATTERN = re.compile(
    r"(?:\b(?:not|non|no|never|except|excluding|without|other than|outside)|n['’]t)"
    r"(?:[ -](?:yet|been|be|in|from|for|the|an?))*[ -]\Z",
    re.IGNORECASE,
)
_UNSUPPORTED_CONDITION_PATTERN = re.compile(
    r"\b(?:before|after|since|until|between|than|above|below|over|under|most|least|not|no|without|except)\b",
    re.IGNORECASE,
)
_BOUND_WORDS_PATTERN = re.compile(
    r"\b(?:(?:not? )?\w+ than|at \w+|up to|over|under|above|below|exceed\w*) \Z", re.IGNORECASE
)
_INCLUSIVE_BOUND_PATTERN = re.compile(r"at least|at most|up to|not? (?:more|less)", re.IGNORECASE)
_FRAME_TOKENS = build_token_string("list enumerate show give find name get all every row entry record item")
_FALSE_VALUES = frozenset({"no", "false", "n"})
_TRUE_VALUES = frozenset({"yes", "true", "y"})


@dataclass(frozen=True, slots=True)
class Listing:
    """Rows or items in reading order. `ignored_words` are the question's conditions that were not applied."""

    entries: list[Passage]
    is_filtered: bool
    ignored_words: list[str]


def find_list_items(question: str, passage: Passage, text: str) -> Listing | None:
    """Return the matching items of the first list that `passage` overlaps in its source's `text`, or None.

    Words of `question` that the title, heading or lead-in has name the list. The others select items.
    """
    for is_list, group in groupby(parse_blocks(text), lambda block: block.kind == "item"):
        items = list(group)
        if is_list and len(items) > 1 and items[0].start < passage.end and passage.start < items[-1].end:
            break
    else:
        return None
    lead_in = text[max(0, items[0].start - _MAX_LEAD_IN_CHARACTERS) : items[0].start]
    name_tokens = build_token_string(f"{passage.title} {passage.section or ''} {lead_in}") + _FRAME_TOKENS
    entries = [_slice_source(passage, text, item.start, item.end) for item in items]
    ignored_words = _UNSUPPORTED_CONDITION_PATTERN.findall(question)
    can_filter = not ignored_words
    for word in extract_keywords(LIST_QUESTION_PATTERN.sub(" ", question), allow_empty=True):
        if (tokens := build_token_string(word)) not in name_tokens:
            matches = [entry for entry in entries if can_filter and tokens in build_token_string(entry.text)]
            entries = matches or entries
            ignored_words += [] if matches else [word]
    return Listing(entries, len(entries) < len(items), ignored_words)


def may_select_several_rows(question: str, passages: Sequence[Passage]) -> bool:
    """Return whether `question` has a bound or negation, or several rows of `passages` match it equally.

    This spares a question on one record from reading its whole table.
    """
    query_terms = set(tokenize_text(" ".join(extract_keywords(question))))
    rows = [line for passage in passages for line in passage.text.splitlines() if line.startswith("|")]
    match_counts = [len(query_terms.intersection(tokenize_text(row))) for row in rows]
    has_negation = bool(_UNSUPPORTED_CONDITION_PATTERN.search(question))
    return has_negation or _has_bound(question) or match_counts.count(max(match_counts, default=0)) > 1


def _has_bound(question: str) -> bool:
    return any(number.hedge in ("over", "under") for number in parse_numbers(question))


def find_matching_rows(
    question: str, passages: Sequence[Passage], texts: Mapping[str, str], source_name: str
) -> Listing | None:
    """Return the rows that meet the conditions in `question`, or None if the first passage is in no table.

    The rows come from that table and from all others with its headers in the sources of `passages`, whose
    `texts` are keyed by source ID. Words of `source_name` name the table and are no conditions.
    """
    best = passages[0]
    read_tables = parse_tables if _has_bound(question) else parse_untyped_tables
    own_tables = read_tables(texts[best.source_id])
    best_table = next((t for t in own_tables if t.start < best.end and best.start < t.end), None)
    if not best_table or not (headers := _get_headers(best_table)):
        return None
    rows: list[tuple[Passage, Row]] = []
    for source_id, text in texts.items():
        source_passages = [passage for passage in passages if passage.source_id == source_id]
        if not all(header in text for header in headers):
            continue
        for table in own_tables if source_id == best.source_id else read_tables(text):
            if _get_headers(table) == headers:
                own_passage = next(
                    (p for p in source_passages if table.start < p.end and p.start < table.end), None
                )
                template = own_passage or replace(source_passages[0], section=table.title)
                rows += [(template, row) for row in table.rows]
    row_filter = _RowFilter([row for _, row in rows], f"{source_name} {best.section or ''}")
    ignored_words = row_filter.apply_question(question)
    entries = [
        _slice_source(template, texts[template.source_id], row.start, row.end)
        for index, (template, row) in enumerate(rows)
        if index in row_filter.selected
    ]
    return Listing(entries, len(entries) < len(rows), ignored_words)


def _get_headers(table: Table) -> set[str]:
    return {cell.header for row in table.rows for cell in row.cells if cell.header}


def _slice_source(template: Passage, text: str, start: int, end: int) -> Passage:
    page = template.page and 1 + text.count("\f", 0, start)
    return replace(template, start=start, end=end, text=text[start:end], page=page)


class _RowFilter:
    """Narrows `selected`, the indexes of `rows`, by the values and numeric bounds that a question names."""

    def __init__(self, rows: Sequence[Row], table_name: str) -> None:
        self.selected = set(range(len(rows)))
        self._name_tokens = build_token_string(table_name) + _FRAME_TOKENS
        self._rows_by_value: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        self._numbers: dict[str, dict[int, float]] = defaultdict(dict)
        get_tokens = cache(lambda text: build_token_string(mask_struck_text(text)))
        for index, row in enumerate(rows):
            for cell in row.cells:
                header = get_tokens(cell.header or "")
                self._rows_by_value[header][get_tokens(cell.text)].add(index)
                if isinstance(cell.value, float):
                    self._numbers[header][index] = cell.value * cell.scale

    def apply_question(self, question: str) -> list[str]:
        """Apply the conditions in `question`, and return its words that name no value, column or table."""
        for number in parse_numbers(question):
            if number.hedge in ("over", "under") and self._apply_bound(question, number):
                prefix = _BOUND_WORDS_PATTERN.sub("", question[: number.start])
                question = prefix.ljust(number.end) + question[number.end :]
        question = LIST_QUESTION_PATTERN.sub(" ", question)
        ignored_words = []
        matches_by_header: dict[str, list[set[int]]] = defaultdict(list)
        for word in extract_content_words(question, allow_empty=True):
            negation = _NEGATION_PATTERN.search(question, 0, word.start)
            if match := self._match_word(word, question, bool(negation)):
                if negation:
                    self.selected -= match[1]
                    question = question[: negation.start()] + " " * len(negation[0]) + question[word.start :]
                else:
                    matches_by_header[match[0]].append(match[1])
            elif word.is_topical and not self._is_label(build_token_string(word.text)):
                ignored_words.append(word.text)
        for matches in matches_by_header.values():
            # Words of one column are parts of one value ("New York") or alternatives ("open or escalated").
            self.selected &= set.intersection(*matches) or set.union(*matches)
        return ignored_words + _UNSUPPORTED_CONDITION_PATTERN.findall(question)

    def _is_label(self, tokens: str) -> bool:
        return any(tokens in label for label in [self._name_tokens, *self._rows_by_value])

    def _match_word(self, word: QueryWord, question: str, is_negated: bool) -> tuple[str, set[int]] | None:
        """Return the header of the column that `word` selects rows by, and those rows' indexes."""
        tokens, question_tokens = build_token_string(word.text), build_token_string(question)
        matches = []
        for header, rows_by_value in self._rows_by_value.items():
            if (
                tokens in header
                and {value.strip() for value in rows_by_value} <= _TRUE_VALUES | _FALSE_VALUES
            ):
                values = [value for value in rows_by_value if value.strip() in _TRUE_VALUES]
                return header, set().union(*map(rows_by_value.__getitem__, values))
            values = [value for value in rows_by_value if tokens in value]
            # "Paid" selects the value "Paid" but not "Partly paid", unless the question has the longer value.
            whole_values = [value for value in values if value in question_tokens]
            if whole_values or (values and word.is_topical and not self._is_label(tokens)):
                longest_values = [max(whole_values, key=len)] if whole_values else values
                indexes = set().union(*map(rows_by_value.__getitem__, longest_values))
                matches.append(
                    ((bool(whole_values), header in question_tokens, len(indexes)), header, indexes)
                )
        if matches:
            return max(matches, key=operator.itemgetter(0))[1:]
        # "Without a serial number" excludes the rows that have a value in that column.
        headers = [header for header in self._rows_by_value if is_negated and tokens in header]
        return (headers[0], set().union(*self._rows_by_value[headers[0]].values())) if headers else None

    def _apply_bound(self, question: str, number: NumericValue) -> bool:
        """Apply `number` to the numeric column named before it, or the only one. Return whether it did."""
        prefix_tokens = build_token_string(question[: number.end + 20])
        named_headers = [header for header in self._numbers if header in prefix_tokens]
        headers = sorted(named_headers, key=build_token_string(question[: number.start]).rfind)[-1:]
        if len(headers := headers or list(self._numbers)) != 1:
            return False
        is_inclusive = bool(_INCLUSIVE_BOUND_PATTERN.search(question, max(0, number.start - 15), number.end))
        compare: Callable[[float, float], bool] = {
            "over": (operator.gt, operator.ge),
            "under": (operator.lt, operator.le),
        }[number.hedge or ""][is_inclusive]
        self.selected &= {
            index for index, value in self._numbers[headers[0]].items() if compare(value, number.value)
        }
        return True
