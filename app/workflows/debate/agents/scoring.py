"""Composite scores, computed deterministically from the components that are known."""

from collections.abc import Iterable, Mapping
from statistics import fmean

from app.schemas.debate import FounderProfile, Score

MIN_KNOWN_WEIGHT = 0.5  # otherwise one positive review could determine the overall score


def _compute_weighted_score(components: Mapping[str, tuple[float, float | None]]) -> Score:
    """Return the weighted mean of `components`, which maps each name to a weight and a value.

    A component whose value is None is excluded with its weight, so it does not affect the score. The score is
    unknown if the remaining weights sum to less than `MIN_KNOWN_WEIGHT`.
    """
    known_components = {
        name: (weight, value) for name, (weight, value) in components.items() if value is not None
    }
    total_weight = sum(weight for weight, _ in known_components.values())
    if total_weight < MIN_KNOWN_WEIGHT:
        return Score()
    formula = " + ".join(
        f"{weight:g} × {name} {round(value, 2):g}" for name, (weight, value) in known_components.items()
    )
    mean = sum(weight * value for weight, value in known_components.values()) / total_weight
    return Score(
        value=round(mean + 1e-9, 1),  # round half up despite floating-point error
        formula=formula if len(known_components) == len(components) else f"({formula}) ÷ {total_weight:g}",
    )


def _compute_mean(scores: Iterable[Score]) -> float | None:
    values = [score.value for score in scores if score.value is not None]
    return fmean(values) if values else None


def score_founder_quality(founders: list[FounderProfile], complementarity: Score) -> Score:
    return _compute_weighted_score(
        {
            "relevance": (0.5, _compute_mean(founder.relevance for founder in founders)),
            "commitment": (0.3, _compute_mean(founder.commitment for founder in founders)),
            "complementarity": (0.2, complementarity.value),
        }
    )


def score_market_gap(bandwagon_risk: Score, defensibility: Score) -> Score:
    openness = None if bandwagon_risk.value is None else 10 - bandwagon_risk.value
    return _compute_weighted_score({"openness": (0.5, openness), "defensibility": (0.5, defensibility.value)})


def compute_overall_score(founders: Score, market: Score, traction: Score, sentiment: Score) -> Score:
    return _compute_weighted_score(
        {
            "founder quality": (0.35, founders.value),
            "market gap": (0.3, market.value),
            "traction": (0.25, traction.value),
            "sentiment": (0.1, sentiment.value),
        }
    )
