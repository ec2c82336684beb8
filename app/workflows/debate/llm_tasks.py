"""The LLM tasks of the debate workflow and their output schemas."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from app.engine.calls.budget import BudgetStage
from app.engine.calls.llm import LlmTask
from app.schemas.debate import Vote
from app.workflows.common.claims import Sentence
from app.workflows.common.prompt_builder import read_prompt

PROMPTS_DIRECTORY = Path(__file__).with_name("prompts")

AmountKind = Literal[
    "round",
    "raising",
    "pre_money",
    "post_money",
    "annual_revenue",
    "monthly_revenue",
    "monthly_burn",
    "cash",
    "comparable_valuation",
    "comparable_revenue",
]


def _normalize_vote(vote: object) -> object:
    """Normalize spellings such as "no-go" to NOGO. "Pass" and "not a GO" remain invalid votes."""
    return re.sub(r"[\s_.-]", "", vote).upper() if isinstance(vote, str) else vote


NormalizedVote = Annotated[Vote, BeforeValidator(_normalize_vote)]


class Scored(Sentence):
    score: int = Field(ge=0, le=10)


class AssessedFounder(BaseModel):
    name: str
    background: list[Sentence]
    relevance: Scored | None
    commitment: Scored | None


class Founders(BaseModel):
    founders: list[AssessedFounder]
    complementarity: Scored | None


class NamedCompetitor(Sentence):
    name: str


class MarketGap(BaseModel):
    product: list[Sentence]
    competitors: list[NamedCompetitor]
    market: list[Sentence]
    bandwagon_risk: Scored | None
    defensibility: Scored | None


class HeardTheme(Sentence):
    tone: Literal["positive", "negative", "mixed"]


class Sentiment(BaseModel):
    themes: list[HeardTheme]
    sentiment: Scored | None


class MoneyFigure(Sentence):
    kind: AmountKind
    of: str | None
    amount: str


class Valuation(BaseModel):
    figures: list[MoneyFigure]
    investors: list[Sentence]
    traction: list[Sentence]
    traction_score: Scored | None


class CheckedClaim(BaseModel):
    number: int
    state: Literal["corroborated", "contradicted"]
    cites: list[str]


class DeckReview(BaseModel):
    checks: list[CheckedClaim]


class Judgement(BaseModel):
    text: str
    facts: list[str]


class DebateArgument(Judgement):
    rebuts: str | None


class Ballot(BaseModel):
    arguments: list[DebateArgument] = Field(min_length=1)
    vote: NormalizedVote
    changed_because: list[str]
    would_change: str


class Ruling(BaseModel):
    grounds: list[Judgement] = Field(min_length=1)
    vote: NormalizedVote
    would_change: str


class MemoText(BaseModel):
    reasons: list[Judgement]
    risks: list[Judgement]
    would_change: list[str]
    questions: list[str]


FOUNDERS_TASK = LlmTask(
    "founders",
    read_prompt(PROMPTS_DIRECTORY / "founders.md"),
    Founders,
    BudgetStage.RESEARCH,
    1600,
    role="read",
)
MARKET_GAP_TASK = LlmTask(
    "market_gap",
    read_prompt(PROMPTS_DIRECTORY / "market.md"),
    MarketGap,
    BudgetStage.RESEARCH,
    1600,
    role="read",
)
SENTIMENT_TASK = LlmTask(
    "sentiment",
    read_prompt(PROMPTS_DIRECTORY / "sentiment.md"),
    Sentiment,
    BudgetStage.RESEARCH,
    900,
    role="read",
)
VALUATION_TASK = LlmTask(
    "valuation",
    read_prompt(PROMPTS_DIRECTORY / "valuation.md"),
    Valuation,
    BudgetStage.RESEARCH,
    1800,
    role="read",
)
DECK_REVIEW_TASK = LlmTask(
    "deck_review",
    read_prompt(PROMPTS_DIRECTORY / "deck.md"),
    DeckReview,
    BudgetStage.RESEARCH,
    900,
    role="check",
)
FIRST_VOTE_TASK = LlmTask(
    "vote", read_prompt(PROMPTS_DIRECTORY / "vote.md"), Ballot, BudgetStage.WRITE, 600, optional=True
)
TURN_TASK = LlmTask("turn", FIRST_VOTE_TASK.system_prompt, Ballot, BudgetStage.DEBATE, 600, optional=True)
RULING_TASK = LlmTask("ruling", read_prompt(PROMPTS_DIRECTORY / "judge.md"), Ruling, BudgetStage.VERIFY, 700)
MEMO_TASK = LlmTask("memo", read_prompt(PROMPTS_DIRECTORY / "memo.md"), MemoText, BudgetStage.VERIFY, 1200)
