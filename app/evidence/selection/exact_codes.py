"""Keeps a similar reference number or version from passing as the one that a question names."""

import re
from collections.abc import Mapping
from dataclasses import replace

from app.evidence.retrieval.pipeline import RankedPassage, Ranking
from app.evidence.retrieval.query_analysis import extract_content_words
from app.evidence.text.tokenizer import build_token_string

_MIN_REFERENCE_DIGITS = 3
_CHARACTER_RUN_PATTERN = re.compile(r"\d+|[A-Za-z]+|.")


def enforce_exact_codes(question: str, ranking: Ranking, filenames: Mapping[str, str]) -> Ranking:
    """Return `ranking` led by the first hit that has the question's codes, or with a lower level if none has.

    A code that no hit has is added to `missing_words`. `filenames` are keyed by source ID.
    """
    codes = [word.text for word in extract_content_words(question) if word.is_code]
    if not (codes and ranking.hits):
        return ranking

    def contains_code(hit: RankedPassage, code: str) -> bool:
        passage = hit.passage
        text = f"{filenames[passage.source_id]} {passage.title} {passage.section or ''} {passage.text}"
        return build_token_string(code) in build_token_string(text)

    best = ranking.hits[0]
    # A code that the best hit lacks may be a name with other spellings, such as COVID-19 or Q3.
    confusable_codes = [
        code for code in codes if not contains_code(best, code) and _has_similar_code(code, best.passage.text)
    ]
    for hit in ranking.hits if confusable_codes else ():
        if all(contains_code(hit, code) for code in codes):
            other_hits = [replace(other, expanded_passage=None) for other in ranking.hits if other is not hit]
            return replace(ranking, hits=[replace(hit, score=best.score), *other_hits])
    missing_codes = [
        code
        for code in codes
        if (code in confusable_codes or (_is_reference_number(code) and "-" in code))
        and not any(contains_code(hit, code) for hit in ranking.hits)
    ]
    if not missing_codes:
        return ranking
    # Prose on another version may still help, whereas the row of another record does not.
    is_unrelated = "\n|" in f"\n{best.passage.text}" or not ranking.is_relevant
    return replace(
        ranking,
        level="nothing" if is_unrelated else "closest",
        missing_words=list(dict.fromkeys([*missing_codes, *ranking.missing_words])),
    )


def _is_reference_number(code: str) -> bool:
    return sum(map(str.isdigit, code)) >= _MIN_REFERENCE_DIGITS and any(map(str.isalpha, code))


def _has_similar_code(code: str, text: str) -> bool:
    """Return whether `text` has a code with the same sequence of letters, digits and separators as `code`."""
    if code.isalnum() and not _is_reference_number(code):
        return False
    shape = "".join(
        r"\d+" if run.isdigit() else "[A-Za-z]+" if run.isalpha() else re.escape(run)
        for run in _CHARACTER_RUN_PATTERN.findall(code)
    )
    return bool(re.search(rf"\b{shape}\b", text))
