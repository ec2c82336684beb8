"""Finds the words of a question that the sources, or the best passage, lack."""

from app.evidence.passage import Passage
from app.evidence.retrieval.bm25 import Bm25Match, Bm25Scorer
from app.evidence.text.tokenizer import CJK_RUN_PATTERN, tokenize_text

_MAX_UNMATCHED_FRACTION = 1 / 3


def find_missing_words(scorer: Bm25Scorer) -> list[str]:
    """Return the question's topical words, as written, of whose terms at most half occur in the sources."""
    missing_words: dict[str, str] = {}
    for word in scorer.words:
        indexed_flags = [bool(scorer.term_frequencies[term]) for term in tokenize_text(word.text)]
        if (
            word.is_topical
            and 2 * sum(indexed_flags) <= len(indexed_flags)
            and not indexed_flags[-1]
            and not (CJK_RUN_PATTERN.match(word.text) and any(indexed_flags))
        ):
            missing_words.setdefault(word.text.casefold(), word.text)
    return list(missing_words.values())


def find_unmatched_words(scorer: Bm25Scorer, best_match: Bm25Match, quoted_passage: Passage) -> list[str]:
    """Return the query words that occur in other passages but not in `best_match` or `quoted_passage`.

    Only words of entities are returned, unless the unmatched weight exceeds `_MAX_UNMATCHED_FRACTION`.
    """
    matched_terms = {*best_match.term_scores, *tokenize_text(quoted_passage.text)}
    unmatched_weights: dict[str, float] = {}
    for word in scorer.words:
        word_terms = scorer.get_word_terms(word) if word.is_topical else []
        weights = {term: scorer.term_weights[term] for term in word_terms if term in scorer.term_weights}
        if CJK_RUN_PATTERN.match(word.text):
            unmatched_weights |= {
                term: weight for term, weight in weights.items() if term not in matched_terms
            }
        elif weights and matched_terms.isdisjoint(word_terms):
            unmatched_weights[word.text] = sum(weights.values())
    entity_terms = set("".join(scorer.entities).split())
    exceeds_threshold = sum(unmatched_weights.values()) > _MAX_UNMATCHED_FRACTION * sum(
        scorer.term_weights.values()
    )
    return [
        word
        for word in unmatched_weights
        if exceeds_threshold or not entity_terms.isdisjoint(tokenize_text(word))
    ]
