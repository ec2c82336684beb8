"""Schemas for the result of a completed run."""

from datetime import date, datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt

from app.schemas.base import OMIT_IF_EMPTY, BaseSchema
from app.schemas.collections import UnreadPart
from app.schemas.search import RetrievalMode
from app.schemas.status import Kind, Outcome, Usage

Check = Literal["verbatim", "citations", "facts", "model_support", "recomputed", "judgement"]

_SITE_NAMES = {
    "news.ycombinator.com": "Hacker News",
    "reddit.com": "Reddit",
    "x.com": "X",
    "crunchbase.com": "Crunchbase",
}


class Source(BaseSchema):
    id: str
    title: str
    url: str | None = None
    document_id: str | None = None
    filename: str | None = None
    content_hash: str
    """SHA-256 of the stored text in UTF-8."""
    retrieved_at: datetime
    published_at: date | None = None
    pages: int | None = None
    ocr_pages: Annotated[list[int], OMIT_IF_EMPTY] = Field(default_factory=list)
    """The pages whose text comes, wholly or partly, from OCR."""
    unread: Annotated[list[UnreadPart], OMIT_IF_EMPTY] = Field(default_factory=list)
    """The parts of the file that the stored text lacks."""

    def is_ocr_page(self, page: int | None) -> bool:
        return (page or 1) in self.ocr_pages

    @property
    def site(self) -> str | None:
        return urlsplit(self.url).hostname if self.url else None

    @property
    def metadata_text(self) -> str:
        """The site name, host name and publication date, which a claim that cites this source may also
        state.
        """
        site = self.site or ""
        return f"{_SITE_NAMES.get(site.removeprefix('www.'), '')} {site} {self.published_at or ''}".strip()


class CitedSource(Source):
    number: int
    """The `n` of `[n]` in the report."""


class SourceText(Source):
    number: int | None
    """Null where the report does not cite this source."""
    text: str


class Citation(BaseSchema):
    """`text[start:end]` of the source equals `quote`, counted in code points."""

    source_id: str
    quote: str
    start: int
    end: int
    section: str | None
    page: int | None
    ocr: Annotated[bool, OMIT_IF_EMPTY] = False
    """Whether the page was read by OCR, so that `quote` may differ from the file. Omitted if false."""


class Computation(BaseSchema):
    """A value that code computed from the cited numbers in `inputs`.

    `sum` adds them, and `ratio` divides the first by the sum of the others. `expression` evaluates `formula`,
    whose literals are the numbers as the sources display them; `inputs` and `value` include their scales, and
    a percentage is a fraction. `query` runs the SQL in `formula` over all rows of a table, and has no
    `value`.
    """

    operation: Literal["sum", "ratio", "expression", "query"]
    inputs: list[float]
    value: float | None
    formula: str
    citation_index: NonNegativeInt | None = Field(None, exclude_if=lambda index: index is None)
    """For a query: the index of the claim's citation that quotes the first row of the table."""
    rows: str | None = Field(None, exclude_if=lambda rows: rows is None)
    """For a query: its result, one row per line."""


class Claim(BaseSchema):
    text: str
    citations: list[Citation]
    checks: list[Check]
    """The checks passed. `verbatim`: it is the source's own wording. `citations`: the cited passages exist.
    `facts`: its numbers, dates, names and quoted words occur in them. `model_support`: a model judged that
    they support it. `recomputed`: code computed it from the cited numbers. `judgement` marks a model's
    opinion, of which only the facts that it states were checked."""
    computation: Computation | None = Field(None, exclude_if=lambda computation: not computation)
    further_computations: list[Computation] = Field([], exclude_if=lambda computations: not computations)
    """The computations after the first, if the claim states several computed values."""
    basis: list[NonNegativeInt] = Field([], exclude_if=lambda indexes: not indexes)
    """For a judgement in a research report: the indexes in `claims` of the claims that it rests on."""

    @property
    def computations(self) -> list[Computation]:
        return [self.computation, *self.further_computations] if self.computation else []


class RejectedClaim(BaseSchema):
    text: str
    reason: str


class Finding(BaseSchema):
    content: str
    citations: list[Citation]


class Gap(BaseSchema):
    description: str


class Conflict(BaseSchema):
    claims: list[Claim]


class Coverage(BaseSchema):
    question: str
    state: Literal["found", "disputed", "nothing_found", "source_failed", "not_reached"]
    level: Literal["answer", "closest", "nothing"] | None = None
    """How far the quotes answer it. With `closest`, `state` is `nothing_found`. Null with an LLM."""


class Unread(BaseSchema):
    """A page or file that could not be read, wholly or in part."""

    url: str
    """The page's URL or, if `collection` or `document_id` is set, the file's name."""
    reason: str
    collection: Annotated[str | None, OMIT_IF_EMPTY] = None
    document_id: Annotated[str | None, OMIT_IF_EMPTY] = None
    """Set if the rest of the file is stored as this document."""


class Result(BaseSchema):
    id: str
    kind: Kind
    outcome: Outcome
    author: str
    """`extractive`, or the model's name."""
    report: str
    """Markdown, citing `sources` as `[n]`."""
    run_config: dict[str, Any]
    """The request with its defaults filled in, and the model and sources that it ran with."""
    usage: Usage
    retrieval: Annotated[RetrievalMode | None, OMIT_IF_EMPTY] = None
    """`hybrid` matched meaning and words, `lexical` only words. Omitted if no collection was searched."""
    claims: list[Claim]
    rejected_claims: list[RejectedClaim]
    findings: list[Finding]
    gaps: list[Gap]
    conflicts: list[Conflict]
    coverage: list[Coverage]
    sources: list[CitedSource]
    """The cited ones, best first."""
    unread: list[Unread]

    @property
    def unverified_claims(self) -> list[dict[str, str]]:
        """The `text` and `reason` of each claim that failed a check when a version 1 bundle was imported."""
        return list(self.run_config.get("unverified_claims", []))
