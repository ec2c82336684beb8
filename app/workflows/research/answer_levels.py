"""Decides how far an extractive report answers a question and its parts, and words that for the reader."""

from collections.abc import Mapping

from app.evidence.retrieval.pipeline import AnswerLevel, Ranking
from app.evidence.text.stopwords import CONTRAST_PATTERN

MAX_MISSING_WORDS = 8


def compute_levels(rankings: Mapping[str, Ranking]) -> dict[str, AnswerLevel]:
    """Return the level of the question, which is the first key of `rankings`, and of each of its parts.

    A question with parts is answered only if every part is.
    """
    question, *parts = rankings
    levels: dict[str, AnswerLevel] = {
        key: ranking.level if ranking.hits else "nothing" for key, ranking in rankings.items()
    }
    for part in parts:
        # One side of a comparison is a topic and not a question, so a passage on that topic answers it.
        if levels[part] == "closest" and CONTRAST_PATTERN.search(question) and part[-1] not in "?？":
            levels[part] = "answer"
    if parts and all(levels[part] == "answer" for part in parts):
        levels[question] = "answer"
    elif parts and set(levels.values()) != {"nothing"}:
        levels[question] = "closest"
    return levels


def describe_missing_words(ranking: Ranking) -> str:
    """Return a sentence that names what the sources or the closest passage lack, or an empty string."""
    if ranking.missing_words:
        return f"No source mentions: {', '.join(ranking.missing_words[:MAX_MISSING_WORDS])}."
    if ranking.unmatched_words and ranking.is_relevant:
        return (
            f"The closest passage does not mention: {', '.join(ranking.unmatched_words[:MAX_MISSING_WORDS])}."
        )
    return ""


def describe_level(rankings: Mapping[str, Ranking]) -> str:
    """Return the first line of a report that quotes `rankings`, whose first key is the question."""
    levels = compute_levels(rankings)
    question, *parts = levels
    if levels[question] == "answer":
        return "An answer was found, and is quoted verbatim."
    unanswered_parts = [part for part in parts if levels[part] != "answer"]
    reasons = dict.fromkeys(describe_missing_words(rankings[key]) for key in unanswered_parts or [question])
    if len(unanswered_parts) < len(parts):
        statement = f"No answer was found to {len(unanswered_parts)} of the question's {len(parts)} parts."
    else:
        statement = "No answer was found, only the closest passages."
    return " ".join(filter(None, [statement, *reasons]))
