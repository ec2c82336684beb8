"""Selects the main points of a document, for a summary that is not guided by a query."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from app.evidence.chunking.passage_size import replace_line_breaks
from app.evidence.passage import Passage
from app.evidence.selection.trimming import count_displayed_words, slice_passage
from app.evidence.text.block_parser import is_sentence_end, parse_blocks
from app.evidence.text.sentences import find_sentence_spans
from app.evidence.text.stopwords import FUNCTION_WORDS
from app.evidence.text.tokenizer import count_words, tokenize_text

_MAX_CANDIDATES = 400
_MAX_LEAD_WORDS = 45
_MIN_LEAD_WORDS = 8
_FRAGMENT_FACTOR = 0.2
_SECTION_START_FACTOR = 1.5
_SUMMARY_SECTION_FACTOR = 3.0
_COVERED_TERM_FACTOR = 0.5
_COVERED_SECTION_FACTOR = 0.5
_MARKUP_WORDS = 3
_FUNCTION_TERMS = frozenset(tokenize_text(" ".join(FUNCTION_WORDS)))
_SUMMARY_HEADING_PATTERN = re.compile(
    r"abstract|summary|overview|conclusion|finding|recommendation|decision|highlight", re.IGNORECASE
)


class _Candidate(NamedTuple):
    passage: Passage
    terms: frozenset[str]
    prior: float


def select_main_points(passages: Sequence[Passage], max_words: int) -> list[Passage]:
    """Return all `passages` of one document if they fit in `max_words`, or else their best opening sentences.

    A sentence scores by how often the document uses its terms. Terms and sections that are already covered
    are discounted, as in SumBasic. The result is in reading order.
    """
    if len(passages) <= _MAX_CANDIDATES and sum(map(_count_quote_words, passages)) <= max_words:
        return list(passages)
    term_sets = [frozenset(tokenize_text(passage.text)) - _FUNCTION_TERMS for passage in passages]
    # A term in most passages, such as another language's function word, is no topic.
    weights = {
        term: math.log(1 + count) * math.log(1 + len(passages) / count)
        for term, count in Counter(term for terms in term_sets for term in terms).items()
    }
    section_counts: Counter[str | None] = Counter()

    def score_candidate(candidate: _Candidate) -> float:
        term_score = math.fsum(weights.get(term, 0) for term in candidate.terms) / (len(candidate.terms) + 5)
        section_factor = _COVERED_SECTION_FACTOR ** section_counts[candidate.passage.section]
        return candidate.prior * term_score * section_factor

    candidates = [
        _Candidate(passage, terms, _compute_prior(passages, index))
        for index, (passage, terms) in enumerate(zip(passages, term_sets, strict=True))
    ]
    candidates = list(map(_trim_to_lead, heapq.nlargest(_MAX_CANDIDATES, candidates, key=score_candidate)))
    main_points: list[Passage] = []
    while candidates and max_words >= _MIN_LEAD_WORDS:
        best = max(candidates, key=score_candidate)
        candidates.remove(best)
        word_count = _count_quote_words(best.passage)
        if word_count <= max_words and all(point.text != best.passage.text for point in main_points):
            main_points.append(best.passage)
            max_words -= word_count
            section_counts[best.passage.section] += bool(best.passage.section)
            weights |= {term: weights.get(term, 0) * _COVERED_TERM_FACTOR for term in best.terms}
    return sorted(main_points, key=lambda passage: passage.start)


def _compute_prior(passages: Sequence[Passage], index: int) -> float:
    """Return the multiplier for the position of `passages[index]` in its document and section."""
    section = passages[index].section
    prior = 1 + 1 / (1 + index)
    if not index or section != passages[index - 1].section:
        prior *= _SECTION_START_FACTOR
    return prior * (_SUMMARY_SECTION_FACTOR if _SUMMARY_HEADING_PATTERN.search(section or "") else 1)


def _trim_to_lead(candidate: _Candidate) -> _Candidate:
    """Trim `candidate` to the opening sentences of its first block, and penalize one that is no sentence."""
    passage = candidate.passage
    blocks = parse_blocks(passage.text)
    block = next((block for block in blocks if block.kind == "prose"), blocks[0])
    end = block.end
    if block.kind == "prose":
        text = replace_line_breaks(passage.text[block.start : block.end])
        ends = [end for _, end in find_sentence_spans(text)] or [len(text)]
        end = block.start + max([ends[0], *(e for e in ends if count_words(text[:e]) <= _MAX_LEAD_WORDS)])
    lead = slice_passage(passage, block.start, end)
    is_sentence = is_sentence_end(passage.text, end) and count_words(lead.text) >= _MIN_LEAD_WORDS
    return _Candidate(
        lead,
        frozenset(tokenize_text(lead.text)) - _FUNCTION_TERMS,
        candidate.prior * (1 if is_sentence else _FRAGMENT_FACTOR),
    )


def _count_quote_words(passage: Passage) -> int:
    """Count the words of `passage` as a labelled quote."""
    label = f"{passage.title} {passage.section or ''}"
    return count_displayed_words(passage.text) + count_words(label) + _MARKUP_WORDS
