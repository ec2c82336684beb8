"""Resolves a follow-up question against its parent's subject, without an LLM."""

from collections.abc import Sequence
from functools import reduce

from app.engine.context import Context
from app.engine.indexes.pages import RetrievalScope
from app.evidence.passage import Passage
from app.evidence.retrieval.query_analysis import extract_keywords, refers_to_context, rewrite_follow_up
from app.evidence.text.synonyms import SYNONYMS
from app.evidence.text.tokenizer import tokenize_text

MAX_CHECKED_HITS = 5


def merge_subjects(subjects: Sequence[str]) -> str:
    """Rewrite the last of a chain of follow-up `subjects`, oldest first, as a standalone question."""
    return reduce(
        lambda previous, question: (
            rewrite_follow_up(question, previous) if refers_to_context(question) else question
        ),
        subjects,
    )


async def resolve_follow_up(
    context: Context, question: str, parent_subject: str, scope: RetrievalScope
) -> str:
    """Return `question`, with `parent_subject` appended unless the question has a subject of its own.

    "What is the price?" and "Where can I park?" look alike, so the sources in `scope` decide: the question
    continues the subject if one passage is about both.
    """
    rewritten_question = rewrite_follow_up(question, parent_subject)
    if rewritten_question == question or refers_to_context(question):
        return rewritten_question
    rankings = await context.retriever.retrieve_passages(
        [question, rewritten_question], [scope], MAX_CHECKED_HITS
    )
    own_keywords, subject_keywords = (
        extract_keywords(question),
        extract_keywords(rewritten_question[len(question) :]),
    )
    if any(
        _mentions_most(hit.passage, own_keywords) and _mentions_most(hit.passage, subject_keywords)
        for hit in rankings[rewritten_question].hits
    ):
        return rewritten_question
    # A web search for "What is the price?" needs the subject.
    return rewritten_question if context.search_providers and not rankings[question].is_relevant else question


def _mentions_most(passage: Passage, keywords: Sequence[str]) -> bool:
    """Return whether `passage` has at least half of the terms of `keywords`, or their synonyms."""
    passage_terms = set(tokenize_text(f"{passage.title} {passage.section or ''} {passage.text}"))
    terms = tokenize_text(" ".join(keywords))
    return 2 * sum(not passage_terms.isdisjoint(SYNONYMS.get(term, [term])) for term in terms) >= len(terms)
