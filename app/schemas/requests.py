"""Request schemas that start a run."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from app.schemas.base import DOMAIN_PATTERN, NO_NUL_PATTERN, STRIP_NUL, BaseSchema, CollectionName, HttpUrlStr

DEFAULT_TOKEN_LIMIT, DEEP_TOKEN_LIMIT = 500_000, 1_500_000


def _require_alphanumeric(text: str) -> str:
    if not any(character.isalnum() for character in text):
        raise ValueError("must not be empty")
    return text


NonEmptyText = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=4000),
    STRIP_NUL,
    AfterValidator(_require_alphanumeric),
]
Domain = Annotated[
    str,
    StringConstraints(strip_whitespace=True, to_lower=True, max_length=253, pattern=DOMAIN_PATTERN),
]


class Budget(BaseSchema):
    """Limits enforced across parallel calls. Part of each is reserved for writing the report."""

    usd: float | None = Field(None, gt=0)
    tokens: int | None = Field(None, gt=0, le=10**9)
    seconds: float | None = Field(None, gt=0, le=10**6)
    """Running time. Time spent queued or stopped does not count."""
    searches: int | None = Field(None, gt=0, le=10**6)
    """External searches, including failures and cache hits."""


class RunRequest(BaseSchema):
    """The fields that research and debate requests share."""

    collections: list[CollectionName] = Field([], max_length=20)
    urls: list[HttpUrlStr] = Field([], max_length=500)
    """Pages to read, whether or not `web` is on."""
    web: bool = True
    budget: Budget | None = None

    @property
    def default_token_limit(self) -> int:
        """The limit on tokens if `budget` sets neither `tokens` nor `usd`."""
        return DEFAULT_TOKEN_LIMIT

    def has_explicit_sources(self) -> bool:
        """Return whether the request specifies sources, so that it can run without web search."""
        return bool(self.collections or self.urls)


def _is_deep(fields: dict[str, Any]) -> bool:
    return fields.get("depth") == "deep"


class ResearchRequest(RunRequest):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"question": "How long does the Aldermoor ferry take?", "collections": ["examples"]}]
        }
    )

    question: NonEmptyText
    web: bool = Field(default_factory=lambda fields: not (fields.get("collections") or fields.get("urls")))
    """Search external providers. False by default when `collections` or `urls` is given, otherwise true."""
    depth: Literal["quick", "standard", "deep"] = "standard"
    """At most 1, 2 or 4 rounds of searching. An LLM reads about 12,000, 60,000 or 250,000 tokens of evidence.
    """
    max_sources: int = Field(default_factory=lambda fields: 60 if _is_deep(fields) else 20, ge=1, le=500)
    """The maximum number of sources that the report cites. By default 20, or 60 for `deep`."""
    max_words: int = Field(
        default_factory=lambda fields: 3500 if _is_deep(fields) else 1200, ge=50, le=10_000
    )
    """The report's maximum length, without its source list. By default 1,200, or 3,500 for `deep`."""
    include_domains: list[Domain] = Field([], max_length=100)
    exclude_domains: list[Domain] = Field([], max_length=100)
    published_after: date | None = None
    published_before: date | None = None
    instructions: Annotated[NonEmptyText, StringConstraints(max_length=1000)] | None = None
    """The report's audience and format. Needs a model."""
    approve_plan: bool = False
    """Wait in `awaiting_input` until the plan is approved or edited."""
    follow_up_of: str | None = Field(None, max_length=100, pattern=NO_NUL_PATTERN)
    """The id of a completed run whose sources this one starts from."""

    @property
    def default_token_limit(self) -> int:
        return DEEP_TOKEN_LIMIT if self.depth == "deep" else DEFAULT_TOKEN_LIMIT

    @property
    def user_input(self) -> str:
        """The user's own text, whose names and numbers a claim may use as premises."""
        return "\n".join(filter(None, (self.question, self.instructions)))

    def has_explicit_sources(self) -> bool:
        return bool(self.follow_up_of) or super().has_explicit_sources()

    @model_validator(mode="after")
    def _validate_date_range(self) -> Self:
        if self.published_after and self.published_before and self.published_after > self.published_before:
            raise ValueError("published_after must not be later than published_before")
        return self


def _add_default_scheme(value: object) -> object:
    return f"https://{value.strip()}" if isinstance(value, str) and "://" not in value else value


ShortText = Annotated[NonEmptyText, StringConstraints(max_length=100)]
RiskTolerance = Literal["risk_neutral", "risk_averse"]


class DebateRequest(RunRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"company": "Aldermoor", "collections": ["examples"], "web": False}]}
    )

    company: ShortText
    website: Annotated[HttpUrlStr, BeforeValidator(_add_default_scheme)] | None = None
    """Disambiguates companies with the same name. It is fetched even if `web` is false."""
    sector: ShortText | None = None
    thesis: NonEmptyText | None = None
    """What the fund invests in, and what it avoids."""
    risk_tolerance: RiskTolerance = "risk_neutral"
    mode: Literal["debate", "judge"] = "debate"
    """`judge` rules on the three analyses with no debate."""
    max_rounds: int = Field(3, ge=1, le=10)
    """Rounds of debate after the blind first votes."""
    interactive: bool = False
    """Wait for a choice where the name is ambiguous, instead of failing."""
    debug: bool = False
    """Return the analysts' interim values."""

    def has_explicit_sources(self) -> bool:
        return bool(self.website) or super().has_explicit_sources()
