"""Builds query strings that a provider can match and does not interpret as operators."""

import re
import unicodedata
from collections.abc import Awaitable, Callable

from app.evidence.retrieval.query_analysis import extract_keywords
from app.providers.search_types import SearchHit

MAX_KEYWORDS = 12

# ASCII punctuation, except "," "." "-" "_", which occur inside words and numbers.
_OPERATOR_PATTERN = re.compile(r"[\s!-+/:-@\[-^`{-~]+")


def sanitize_query(text: str, max_length: int) -> str:
    """Return `text` as one line of at most `max_length` characters, truncated between words if possible."""
    line = " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text).split())
    if len(line) <= max_length:
        return line
    return line[: max_length + 1].rpartition(" ")[0] or line[:max_length]


def extract_search_terms(text: str, max_length: int) -> list[str]:
    """Return the keywords of `text` in lower case, without search operators.

    Joined by ` OR `, they fit in `max_length` characters.
    """
    words = (
        part.strip(".-").lower()[:max_length]
        for word in extract_keywords(text)
        for part in _OPERATOR_PATTERN.split(word)
    )
    terms = list(dict.fromkeys(filter(None, words)))[:MAX_KEYWORDS]
    while len(" OR ".join(terms)) > max_length:
        terms.pop()
    return terms


async def search_with_or_fallback(
    terms: list[str], search: Callable[[str], Awaitable[list[SearchHit]]], *, and_separator: str = " "
) -> list[SearchHit]:
    """Search for pages with all `terms` and, if there are no hits, for pages with any of them."""
    if not terms:
        return []
    hits = await search(and_separator.join(terms))
    return hits if hits or len(terms) == 1 else await search(" OR ".join(terms))
