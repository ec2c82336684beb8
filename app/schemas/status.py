"""Schemas for a run's status, as returned by a poll."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from app.schemas.base import STRIP_NUL, WORD_CHARACTER_PATTERN, BaseSchema

Kind = Literal["research", "debate"]
State = Literal["queued", "running", "awaiting_input", "completed", "failed", "cancelled"]
Outcome = Literal["complete", "partial", "no_evidence"]

TERMINAL_STATES: tuple[State, ...] = ("completed", "failed", "cancelled")
ACTIVE_STATES: tuple[State, ...] = ("queued", "running")


class Progress(BaseSchema):
    searches: int = 0
    sources: int = 0
    findings: int = 0
    gaps: int = 0


class Usage(BaseSchema):
    model_calls: int = 0
    searches: int = 0
    """Searches that a provider answered. Those answered from the cache are not counted."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """What the model calls cost. Null where the model's price is unknown."""


class Option(BaseSchema):
    name: str
    website: str
    description: str


SearchText = Annotated[str, StringConstraints(max_length=4000, pattern=WORD_CHARACTER_PATTERN), STRIP_NUL]


class PlannedSearch(BaseSchema):
    question: SearchText
    query: SearchText | None = None
    """The query sent to search providers. By default, the question."""


class InputRequest(BaseSchema):
    kind: Literal["choose_company", "approve_plan"]
    options: list[Option] | list[PlannedSearch]


class Input(BaseSchema):
    """Give exactly one field."""

    option: int | str | None = None
    """For `choose_company`: an option's zero-based index, or its `website`."""
    approve: Literal[True] | None = None
    """For `approve_plan`: continue with the plan unchanged."""
    plan: list[PlannedSearch] | None = Field(None, min_length=1, max_length=12)
    """For `approve_plan`: continue with this plan instead."""


class RunError(BaseSchema):
    code: str
    message: str
    retryable: bool
    """Whether `POST /v1/runs/{id}/resume` may succeed with nothing changed."""
    candidates: list[Option] = Field([], exclude_if=lambda candidates: not candidates)
    """With `ambiguous_company`: repeat the request with one of these as `website`."""


class RunState(BaseSchema):
    """A status without the two fields that polling itself changes."""

    id: str
    kind: Kind
    status: State = "queued"
    phase: str | None = None
    iteration: int = 0
    progress: Progress = Progress()
    usage: Usage = Usage()
    outcome: Outcome | None = None
    error: RunError | None = None
    input_request: InputRequest | None = None
    created_at: datetime
    updated_at: datetime
    finished_at: datetime | None = None


class Status(RunState):
    status_check_count: int = 0
    last_status_check_at: datetime | None = None


class RunSummary(Status):
    subject: str
    """The question or the company."""
    imported: bool


class RunPage(BaseSchema):
    items: list[RunSummary]
    next_cursor: str | None
