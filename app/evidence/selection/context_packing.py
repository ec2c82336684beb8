"""Selects the passages that fit in a prompt's token budget."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from app.evidence.passage import Passage


def interleave_rankings(rankings: Iterable[Sequence[Passage]]) -> list[Passage]:
    """Merge `rankings` in round-robin order, without duplicate passages."""
    return list(dict.fromkeys(passage for tier in zip_longest(*rankings) for passage in tier if passage))


def pack_passages(
    ranked_passages: Iterable[Passage], count_tokens: Callable[[Passage], int], token_budget: int
) -> list[Passage]:
    """Return the top passages that fit in `token_budget`. A passage larger than the budget is skipped."""
    packed_passages = []
    remaining_tokens = token_budget
    for passage in ranked_passages:
        token_count = count_tokens(passage)
        if token_count > token_budget:
            continue
        if token_count > remaining_tokens:
            break
        packed_passages.append(passage)
        remaining_tokens -= token_count
    return packed_passages
