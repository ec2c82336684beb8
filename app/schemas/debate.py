"""Schemas for the result of a completed debate."""

from datetime import date
from typing import Any, Literal

from pydantic import Field

from app.schemas.base import BaseSchema
from app.schemas.results import Citation, Claim, Result

Vote = Literal["GO", "NOGO"]
DeckState = Literal["corroborated", "contradicted", "self_reported", "unknown"]


class Score(BaseSchema):
    """From 0 to 10, or null where the evidence does not allow one. A composite has a `formula`."""

    value: float | None = None
    reason: str | None = None
    citations: list[Citation] = Field(default_factory=list)
    formula: str | None = None


class FounderProfile(BaseSchema):
    name: str
    background: list[Claim]
    relevance: Score
    commitment: Score


class Competitor(BaseSchema):
    name: str
    claim: Claim


class SearchAnalysis(BaseSchema):
    founder_profiles: list[FounderProfile]
    complementarity_score: Score
    founder_quality_score: Score
    product_description: list[Claim]
    competitors: list[Competitor]
    market: list[Claim]
    bandwagon_risk_score: Score
    defensibility_score: Score
    market_gap_score: Score


class Channel(BaseSchema):
    mentions: int | None
    """Among the results that one search gives. Null where the channel was not available."""
    first: date | None = None
    last: date | None = None


class Theme(BaseSchema):
    tone: Literal["positive", "negative", "mixed"]
    claim: Claim


class SentimentAnalysis(BaseSchema):
    channels: dict[str, Channel]
    themes: list[Theme]
    sentiment_score: Score


class ValuationAnalysis(BaseSchema):
    rounds: list[Claim]
    investors: list[Claim]
    comparables: list[Claim]
    traction: list[Claim]
    computed: list[Claim]
    traction_score: Score


class Argument(BaseSchema):
    """An agent's judgement, with the passages behind the facts that it rests on."""

    text: str
    citations: list[Citation]
    rebuts: str | None = None
    """The id of the message that it answers."""


class Position(BaseSchema):
    vote: Vote | None
    """Null is an abstention: the agent gave no clear vote."""
    arguments: list[Argument]
    would_change: str
    changed_because: list[Citation] = Field(default_factory=list)
    ignored_change: bool = False
    """The agent tried to change its vote without citing evidence, so its earlier vote stands."""


class Message(BaseSchema):
    id: str
    agent_name: str
    role: Literal["analyst", "debater", "judge"]
    round: int
    """0 for the analyses and the blind first votes."""
    content: Position | SearchAnalysis | SentimentAnalysis | ValuationAnalysis


class Dissent(BaseSchema):
    agent_name: str
    vote: Vote
    arguments: list[Argument]


class DeckCheck(BaseSchema):
    text: str
    citations: list[Citation]
    """The deck's own passage, and then any that confirm or contradict it."""
    state: DeckState


class DebateResult(Result):
    website: str | None
    """The site that the company was identified by."""
    verdict: Vote | None
    no_verdict_reason: str | None
    firmness: Literal["firm", "moderate", "tentative"] | None
    self_reported_only: bool
    """No source but the company itself says anything about it."""
    verify_first: list[str]
    rounds: int
    consensus_reached: bool
    messages: list[Message]
    first_votes: dict[str, Vote | None]
    final_votes: dict[str, Vote | None]
    dissent: list[Dissent]
    scores: dict[str, Score]
    open_questions: list[str]
    deck_checks: list[DeckCheck]
    unavailable_sources: list[str]
    interim: dict[str, Any] | None = Field(None, exclude_if=lambda interim: interim is None)
    """Only with `debug`."""
