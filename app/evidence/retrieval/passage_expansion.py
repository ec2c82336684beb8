"""Expands the top passage with the neighboring passages that give it context."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from app.evidence.chunking.block_grouping import FOOTNOTE_MARKERS
from app.evidence.indexing.fts_index import IndexedPassage
from app.evidence.indexing.title_entities import extract_title_entities
from app.evidence.passage import Passage
from app.evidence.retrieval.bm25 import Bm25Match, Bm25Scorer
from app.evidence.text.block_parser import is_sentence_end, parse_blocks
from app.evidence.text.tokenizer import count_words

_MAX_FOLLOWING_PASSAGES = 3
_TARGET_WORDS = 90
_MAX_WORDS = 180
_MAX_TAGLINE_WORDS = 20
# The previous passage delays the answer, so it must score nearly as high. Following ones need only be on
# topic.
_MIN_PREVIOUS_SCORE_RATIO = 0.75
_MIN_FOLLOWING_SCORE_RATIO = 0.3


def expand_passage(
    scorer: Bm25Scorer, best_entry: IndexedPassage, scores: Mapping[int, float]
) -> Passage | None:
    """Return the passage of `best_entry` joined with its relevant neighbors, or None if none qualifies.

    An answer often starts one paragraph before the best match, or follows its lead-in. `scores` are the
    candidates' scores, by passage key.
    """
    keys = range(best_entry.key - bool(best_entry.position), best_entry.key + 1 + _MAX_FOLLOWING_PASSAGES)
    neighbors = {entry.key: entry for entry in scorer.index.get_passages(keys)}
    passage = best_entry.passage
    previous_entry = neighbors.get(best_entry.key - 1)
    if (
        previous_entry
        and scores.get(previous_entry.key, 0) >= _MIN_PREVIOUS_SCORE_RATIO * scores[best_entry.key]
    ):
        passage = _join_passages(previous_entry.passage, best_entry.gap, passage) or passage
    min_score = _MIN_FOLLOWING_SCORE_RATIO * scorer.approximate_scores.get(best_entry.key, 0)
    for key in range(best_entry.key + 1, keys.stop):
        next_entry = neighbors.get(key)
        if (
            not next_entry
            or scorer.approximate_scores.get(key, 0) < min_score
            or count_words(passage.text) > _TARGET_WORDS
        ):
            break
        if not (joined_passage := _join_passages(passage, next_entry.gap, next_entry.passage)):
            break
        passage = joined_passage
    return None if passage is best_entry.passage else passage


def find_prose_after_tagline(scorer: Bm25Scorer, best_entry: IndexedPassage) -> Bm25Match | None:
    """If `best_entry` is a tagline, such as a man page's summary line, return the first matching prose after
    it.
    """
    text = best_entry.passage.text
    if (
        not best_entry.starts_source
        or count_words(text) > _MAX_TAGLINE_WORDS
        or "|" in text
        or _has_sentence(text)
    ):
        return None
    following_matches = scorer.score_passages(
        range(best_entry.key + 1, best_entry.key + 1 + _MAX_FOLLOWING_PASSAGES)
    )
    return next(
        (match for match in following_matches if match.score and _has_sentence(match.entry.passage.text)),
        None,
    )


def find_summarized_sources(scorer: Bm25Scorer, entries: Iterable[IndexedPassage]) -> dict[int, Bm25Match]:
    """Map the key of each entry that summarizes another source to the match for that source's first passage.

    Such an entry has the source's title entity as its heading and repeats the source's tagline.
    """
    entities_by_key = {
        entry.key: (entry, entity)
        for entry in entries
        if entry.starts_section
        and entry.passage.section
        and entry.body_terms.count(" ") <= _MAX_TAGLINE_WORDS
        for entity in extract_title_entities(entry.passage.section, "")[:1]
    }
    title_matches = (
        scorer.index.find_sources_by_entity([entity for _, entity in entities_by_key.values()])
        if entities_by_key
        else []
    )
    return {
        key: first_match
        for first_match in scorer.score_passages(key for _, key in title_matches)
        for key, (entry, entity) in entities_by_key.items()
        if entity in first_match.entry.title_entities
        and entry.body_terms.rstrip(" .") in first_match.entry.body_terms
    }


def _has_sentence(text: str) -> bool:
    return any(block.kind == "prose" and is_sentence_end(text, block.end) for block in parse_blocks(text))


def _join_passages(first: Passage, gap: str | None, second: Passage) -> Passage | None:
    """Return the two passages joined by `gap`, or None if they are not adjacent, are too long, or only one
    is a footnote.
    """
    if gap is None or count_words(first.text) + count_words(second.text) > _MAX_WORDS:
        return None
    if (first.text[0] in FOOTNOTE_MARKERS) != (second.text[0] in FOOTNOTE_MARKERS):
        return None
    return replace(first, end=second.end, text=first.text + gap + second.text)
