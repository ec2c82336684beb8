"""Splits a pitch deck into statements: sentences, list items, table rows, titles with a number, and tiles.

A tile is a standalone number with a short label on the line above or below it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from app.evidence.conflicts.metric_terms import KNOWN_METRICS, extract_metric_terms
from app.evidence.conflicts.numeric_statements import iter_statement_spans
from app.evidence.conflicts.periods import is_amount
from app.evidence.numeric import parse_numbers
from app.evidence.passage import Passage
from app.evidence.text.block_parser import parse_blocks
from app.evidence.text.markup import format_label, strip_markup
from app.evidence.text.tokenizer import count_words
from app.schemas.results import Source

MAX_LABEL_WORDS = 6
_NUMBER_DECORATION_PATTERN = re.compile(r"[\s~≈+<>x×]*")


@dataclass(frozen=True, slots=True)
class _DeckLine:
    passage: Passage
    text: str
    is_heading: bool
    role: Literal["figure", "label", "other"]
    """The role in a tile: a standalone number, a short label with no amount, or a row of either."""

    @property
    def has_metric_term(self) -> bool:
        return not KNOWN_METRICS.isdisjoint(extract_metric_terms(self.text))


def extract_statements(source: Source, text: str) -> Iterator[tuple[Passage, str]]:
    """Yield each statement of `text` as a passage with its exact span, and as one line of plain text."""
    for _, page_lines in groupby(_iter_lines(source, text), key=lambda line: line.passage.page):
        for group in _group_alternating_lines(list(page_lines)):
            # If a group ends with a number, its labels precede the numbers, unless the first label is only
            # the slide's title.
            labels_first = group[-1].role == "figure" and (
                not group[0].is_heading or group[0].has_metric_term
            )
            first_role = "label" if labels_first else "figure"
            index = 0
            while index < len(group):
                line = group[index]
                index += 1
                if line.role == first_role and index < len(group):
                    start, end = line.passage.start, group[index].passage.end
                    yield (
                        replace(line.passage, end=end, text=text[start:end]),
                        _format_tile(line, group[index]),
                    )
                    index += 1
                elif _has_amount(line.text) or (not line.is_heading and any(map(str.isalpha, line.text))):
                    yield line.passage, line.text


def _iter_lines(source: Source, text: str) -> Iterator[_DeckLine]:
    section, page, counted_offset = None, 1, 0
    for text_block in parse_blocks(text):
        kind, start, end = text_block.kind, text_block.start, text_block.end
        if kind in ("code", "markup"):
            continue
        raw_text = text[start:end]
        if kind == "heading":
            section = format_label(raw_text) or None
        for span_start, span_end in iter_statement_spans(raw_text):
            page += text.count("\f", counted_offset, start + span_start)
            counted_offset = start + span_start
            block_passage = Passage(
                source.id, start, end, raw_text, source.title, section, page if source.pages else None
            )
            plain_text = strip_markup(raw_text[span_start:span_end])
            yield _DeckLine(
                block_passage.slice_text(span_start, span_end),
                plain_text,
                kind == "heading",
                _classify_line(plain_text),
            )


def _classify_line(text: str) -> Literal["figure", "label", "other"]:
    cells = _split_cells(text)
    if not cells or any(count_words(cell) > MAX_LABEL_WORDS for cell in cells):
        return "other"
    if all(map(_is_standalone_number, cells)):
        return "figure"
    is_label = any(map(str.isalpha, text)) and not text.endswith((".", "!", "?", "。"))
    return "label" if is_label and not _has_amount(text) else "other"


def _split_cells(text: str) -> list[str]:
    return [cell.strip() for cell in text.strip("|").split("|")] if text.startswith("|") else [text]


def _is_standalone_number(text: str) -> bool:
    return any(
        not (number.is_year or number.is_ambiguous)
        and _NUMBER_DECORATION_PATTERN.fullmatch(text[: number.start] + text[number.end :])
        for number in parse_numbers(text)
    )


def _has_amount(text: str) -> bool:
    return any(is_amount(text, number) for number in parse_numbers(text))


def _group_alternating_lines(lines: list[_DeckLine]) -> list[list[_DeckLine]]:
    """Group consecutive lines that alternate between number and label. Any other line is its own group."""
    groups: list[list[_DeckLine]] = []
    for line in lines:
        previous_line = groups[-1][-1] if groups else None
        if (
            previous_line
            and {previous_line.role, line.role} == {"figure", "label"}
            and len(_split_cells(previous_line.text)) == len(_split_cells(line.text))
            and not (line.role == "label" and line.is_heading and not line.has_metric_term)
        ):
            groups[-1].append(line)
        else:
            groups.append([line])
    return groups


def _format_tile(upper: _DeckLine, lower: _DeckLine) -> str:
    """Join each cell of `upper` with the corresponding cell of `lower`, on one line."""
    separator = ": " if upper.role == "label" else " "
    pairs = zip(_split_cells(upper.text), _split_cells(lower.text), strict=True)
    return "; ".join(upper_cell.rstrip(":") + separator + lower_cell for upper_cell, lower_cell in pairs)
