"""The trained ranking model: linear functions of named features.

`python -m benchmarks.ranking.train` writes `ranking_weights.json`.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from app.evidence.retrieval.bm25 import Bm25Match

WEIGHTS_PATH = Path(__file__).with_name("ranking_weights.json")

type Features = dict[str, float]


@dataclass(frozen=True, slots=True)
class Candidate:
    """A passage with a positive `score`, and the `features` from which the stages so far computed it.

    `links` are the entities that link it to other candidates.
    """

    match: Bm25Match
    score: float
    features: Features = field(default_factory=dict)
    links: tuple[str, ...] = ()

    @property
    def key(self) -> int:
        return self.match.entry.key


@cache
def load_weights() -> dict[str, Features]:
    """Return the feature weights of each output of the model."""
    weights: dict[str, Features] = json.loads(WEIGHTS_PATH.read_bytes())
    return weights


def compute_output(output_name: str, features: Mapping[str, float]) -> float:
    """Return the weighted sum of `features`. An absent feature is 0.

    A ranking output is the logarithm of a score. All stages share one scale, in which the lexical stage
    gives the logarithm of the BM25 score a weight of 1. An answerability output is a log-odds value.
    """
    return math.sumprod(
        (weights := load_weights()[output_name]).values(), [features.get(name, 0.0) for name in weights]
    )


def sort_candidates(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: (-candidate.score, candidate.key))
