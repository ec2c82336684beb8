"""Trims a passage to the whole sentences, list items or table rows that are most relevant to a question."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from app.evidence.chunking.block_classification import BACK_REFERENCE_PATTERN
from app.evidence.chunking.passage_size import replace_line_breaks
from app.evidence.chunking.splitter import ADMONITION_REGEX
from app.evidence.passage import Passage
from app.evidence.retrieval.answer_types import AnswerType
from app.evidence.retrieval.pipeline import RankedPassage
from app.evidence.selection.wide_rows import trim_wide_row
from app.evidence.text.block_parser import parse_blocks
from app.evidence.text.quote_formatter import format_quote_blocks
from app.evidence.text.sentences import find_sentence_spans
from app.evidence.text.tokenizer import build_token_string, count_words

_LINK_WEIGHT = 0.7
_EXPECTED_VALUE_WEIGHT = 0.8
_SOURCE_START_BONUS = 1.0
_PASSAGE_START_BONUS = 0.1
_DEPENDENT_START_FACTOR = 0.5
_HEADING_TERM_FACTOR = 0.3
_MIN_ROW_SCORE_RATIO = 0.8
_MAX_WINDOWS_PER_START = 4
_SCORE_PER_WORD = 0.003
_EXPECTED_VALUE_TERM = "?"  # Pseudo-term for a value of the expected type, such as a duration.
_LEAD_IN_PATTERN = re.compile(
    rf"(?:#+ )?(?:{ADMONITION_REGEX}|See also|.{{1,60}}[:：]"
    r"|(?:Table|Figure|Example|Tabelle|Abbildung|[表图図]) ?\d[\d.]*[:.]\s[^\n.\d]{1,80})"
)
_LABELED_CELL_PATTERN = re.compile(r": [^|]")
_ITEM_NUMBER_PATTERN = re.compile(r"\A(\d{1,2})\.")  # Its period does not end a sentence.


class _Segment(NamedTuple):
    start: int
    end: int
    kind: str
    word_count: int
    matched_terms: frozenset[str]


def count_displayed_words(text: str) -> int:
    return sum(count_words(block.text) for block in format_quote_blocks(text))


def trim_passage(
    hit: RankedPassage, weights: Mapping[str, float], answer_type: AnswerType, max_words: int
) -> Passage | None:
    """Return the passage of `hit` trimmed to `max_words`, or None if no whole relevant sentence fits."""
    passage = _strip_trailing_lead_in(hit.passage)
    if "\n|" in passage.text:
        passage = _trim_to_matching_rows(replace(hit, passage=passage), weights)
    passage = trim_wide_row(passage, weights)
    if count_displayed_words(passage.text) <= max_words:
        return passage
    hit = replace(hit, passage=passage)
    segments, term_weights = _split_segments(hit, weights, answer_type)
    cumulative_words = [0, *accumulate(segment.word_count for segment in segments)]
    # A source's first sentence states its topic. Elsewhere, keeping the start only improves readability.
    start_bonus = _SOURCE_START_BONUS if passage.start == 0 else _PASSAGE_START_BONUS
    windows = []
    for first in range(len(segments)):
        stop_index = bisect_right(cumulative_words, cumulative_words[first] + max_words) - 1
        windows += [
            (_score_window(passage.text, segments, first, last, term_weights, start_bonus), -first, last)
            for last in range(max(first, stop_index - _MAX_WINDOWS_PER_START), stop_index)
        ]
    for score, negated_first, last in sorted(windows, reverse=True):
        trimmed_passage = slice_passage(passage, segments[-negated_first].start, segments[last].end)
        if score > 0 and count_displayed_words(trimmed_passage.text) <= max_words:
            return trimmed_passage
    return None


def truncate_passage(hit: RankedPassage, weights: Mapping[str, float], max_words: int) -> Passage:
    """Return the best sentence of `hit` truncated to `max_words`, for a limit that no whole sentence fits."""
    segments, term_weights = _split_segments(hit, weights)
    if not segments:
        return hit.passage
    best_segment = max(
        segments, key=lambda segment: sum(term_weights[term] for term in sorted(segment.matched_terms))
    )
    text = hit.passage.text[best_segment.start : best_segment.end]
    while len(text) > 1 and count_displayed_words(text) > max_words:
        text = text.rsplit(maxsplit=1)[0] if len(text.split()) > 1 else text[:-1]
    return slice_passage(hit.passage, best_segment.start, best_segment.start + len(text))


def _strip_trailing_lead_in(passage: Passage) -> Passage:
    """Remove trailing captions and lead-ins, which introduce content that the quote does not include."""
    blocks = parse_blocks(passage.text)
    while len(blocks) > 1 and blocks[-1].kind in ("prose", "heading"):
        if not _LEAD_IN_PATTERN.fullmatch(passage.text, blocks[-1].start, blocks[-1].end):
            break
        blocks.pop()
        passage = passage.slice_text(0, blocks[-1].end)
    return passage


def _split_segments(
    hit: RankedPassage, weights: Mapping[str, float], answer_type: AnswerType | None = None
) -> tuple[list[_Segment], dict[str, float]]:
    """Return the passage's segments (sentences or whole blocks), and the weight of each query term and link
    entity.
    """
    text = hit.passage.text
    heading_terms = build_token_string(f"{hit.passage.title} {hit.passage.section or ''}")
    term_weights = {
        f" {term} ": weight * (_HEADING_TERM_FACTOR if f" {term} " in heading_terms else 1)
        for term, weight in weights.items()
    }
    term_weights |= {term: _LINK_WEIGHT for term in hit.linked_entities if term not in heading_terms}
    term_weights[_EXPECTED_VALUE_TERM] = _EXPECTED_VALUE_WEIGHT
    segments = []
    for block in parse_blocks(text):
        kind, start, end = block.kind, block.start, block.end
        spans = [(0, end - start)]
        if kind in ("prose", "item"):
            spans = find_sentence_spans(
                _ITEM_NUMBER_PATTERN.sub(r"\1)", replace_line_breaks(text[start:end]))
            )
        for first, last in spans:
            segment_text = text[start + first : start + last]
            tokens = build_token_string(segment_text)
            matched_terms = frozenset(term for term in term_weights if term in tokens)
            if answer_type and answer_type.contains_expected_value(tokens):
                matched_terms |= {_EXPECTED_VALUE_TERM}
            segments.append(
                _Segment(start + first, start + last, kind, count_words(segment_text), matched_terms)
            )
    return segments, term_weights


def _score_window(
    text: str,
    segments: list[_Segment],
    first: int,
    last: int,
    term_weights: dict[str, float],
    start_bonus: float,
) -> float:
    """Score the segments from `first` to `last` inclusive as a quote. Return 0 if they are not quotable."""
    window = segments[first : last + 1]
    if all(segment.kind in ("code", "markup", "heading", "term") for segment in window):
        return 0
    if text[window[-1].end - 1] in ":：" or (first and window[0].kind == "code"):
        return 0
    matched_weight = sum(
        weight
        for term, weight in term_weights.items()
        if any(term in segment.matched_terms for segment in window)
    )
    # A passage that was found by its meaning may have no matching segment at all.
    if first and not matched_weight and any(segment.matched_terms for segment in segments):
        return 0
    best_segment_weight = max(
        sum(weight for term, weight in term_weights.items() if term in segment.matched_terms)
        for segment in window
    )
    score = (
        matched_weight
        + best_segment_weight / 2
        + _SCORE_PER_WORD * sum(segment.word_count for segment in window)
    )
    if not first:
        return score + start_bonus
    is_dependent = window[0].kind == "item" or BACK_REFERENCE_PATTERN.match(text, window[0].start)
    return score * _DEPENDENT_START_FACTOR if is_dependent else score


def _trim_to_matching_rows(hit: RankedPassage, weights: Mapping[str, float]) -> Passage:
    """Trim the passage to its best-matching segments if all are table rows that include their column
    headers.
    """
    segments, term_weights = _split_segments(hit, weights)
    text = hit.passage.text
    scores = [
        sum(weight for term, weight in term_weights.items() if term in segment.matched_terms)
        for segment in segments
    ]
    min_score = _MIN_ROW_SCORE_RATIO * max(scores, default=0)
    best_segments = [segment for segment, score in zip(segments, scores, strict=True) if score >= min_score]
    if not best_segments or any(
        segment.kind != "row" or not _LABELED_CELL_PATTERN.search(text, segment.start, segment.end)
        for segment in best_segments
    ):
        return hit.passage
    return slice_passage(hit.passage, best_segments[0].start, best_segments[-1].end)


def slice_passage(passage: Passage, start: int, end: int) -> Passage:
    """Return the part of `passage` from `start` to `end`, with its page number adjusted for page breaks."""
    trimmed_passage = passage.slice_text(start, end)
    if passage.page is None:
        return trimmed_passage
    return replace(trimmed_passage, page=passage.page + passage.text.count("\f", 0, start))
