"""The limits of each research depth."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class DepthLimits:
    """`max_searches` and `max_reading_calls` apply to each round.

    `evidence_tokens` is how much an LLM reads in a run, and `section_tokens` how much to write one section.
    """

    max_rounds: int
    max_searches: int
    pages_per_search: int
    evidence_tokens: int
    max_reading_calls: int
    section_tokens: int


DEPTH_LIMITS = {
    "quick": DepthLimits(1, 4, 5, 12_000, 4, 4000),
    "standard": DepthLimits(2, 4, 5, 60_000, 16, 8000),
    "deep": DepthLimits(4, 6, 8, 250_000, 64, 16_000),
}
