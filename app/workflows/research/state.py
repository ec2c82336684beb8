"""The state of a research run, and the protocol that both strategies implement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from app.evidence.passage import Passage
from app.evidence.retrieval.pipeline import Ranking
from app.reports.model import Section
from app.schemas.results import Conflict, RejectedClaim
from app.workflows.common.claims import UnverifiedClaim


@dataclass(frozen=True, slots=True)
class SubQuestion:
    """One part of the research question, with its search query."""

    question: str
    query: str
    heading: str = ""
    source_ids: tuple[str, ...] = ()
    """The documents that the planner chose for it, each of which gets its own share of the reading."""
    reads_whole: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    """A brief of the research, and the sub-questions to investigate."""

    brief: str
    sub_questions: list[SubQuestion]
    is_simple: bool = False
    public_plan: Plan | None = None
    """The plan for external searches, if this one was made with sight of private text."""


@dataclass(frozen=True, slots=True)
class ResearchFinding:
    """A finding, with its supporting passages and the sub-question that it answers."""

    text: str
    passages: Sequence[Passage]
    sub_question: str
    expressions: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class ResearchGap:
    """Missing information, with a search query that might find it."""

    description: str
    query: str | None = None
    sub_question: str | None = None
    """The sub-question whose researcher reported it, or None if one researcher had them all."""
    is_essential: bool = False
    """Whether the user asked for this, so that the outcome is `partial` without it."""


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Passages that answer a question only together: a document's main points, or all matching rows or items.

    `limitation` states what the passages do not cover, and makes the outcome `partial`.
    """

    kind: Literal["summary", "rows", "items"]
    passages: list[Passage]
    limitation: str | None = None


@dataclass(slots=True)
class ResearchState:
    """The queries, rankings, findings and gaps accumulated for one set of sources."""

    queries: list[str]
    rankings: Mapping[str, Ranking] = field(default_factory=dict)
    excerpts: dict[str, Excerpt] = field(default_factory=dict)
    """By question. The ranking of such a question has the excerpt's passages as its hits."""
    remarks: dict[str, str] = field(default_factory=dict)
    """By question, a sentence that explains the order of its hits."""
    analysed_passages: set[Passage] = field(default_factory=set)
    findings: list[ResearchFinding] = field(default_factory=list)
    gaps: list[ResearchGap] = field(default_factory=list)
    unverified_conflicts: list[list[UnverifiedClaim]] = field(default_factory=list)
    rejected: list[RejectedClaim] = field(default_factory=list)
    is_public_copy: bool = False
    """Whether this state exists only to write external queries, and so must never see private text."""
    allows_actions: bool = False
    """Whether another round can follow the current one."""
    requested_queries: dict[str, list[str]] = field(default_factory=dict)
    """By sub-question, the searches in the run's own sources that its researcher has requested."""
    requested_passages: dict[str, list[Passage]] = field(default_factory=dict)
    """By sub-question, the unread results of its researcher's actions."""
    unconfirmed_passages: dict[str, list[Passage]] = field(default_factory=dict)
    """By sub-question, the passages of findings that could not be repaired."""
    repaired_count: int = 0


@dataclass(slots=True)
class ReportBody:
    """The sections that a strategy wrote. `author` is the LLM's name, or "extractive"."""

    author: str
    sections: list[Section]
    method: str
    conflicts: list[Conflict] = field(default_factory=list)
    rejected: list[RejectedClaim] = field(default_factory=list)
    bases: dict[str, Sequence[str]] = field(default_factory=dict)
    """By the text of a judgement, the texts of the claims that it rests on."""


class ResearchStrategy(Protocol):
    """Plans the research, analyses retrieved passages and writes the report body."""

    partial_reasons: list[str]
    """Reasons why the result is incomplete. Any entry makes the outcome `partial`."""

    async def create_plan(self, max_sub_questions: int) -> Plan: ...

    def get_retrieval_queries(self, plan: Plan, state: ResearchState) -> list[str]:
        """Return the queries to run against the available sources, in addition to the full question."""
        ...

    async def analyse_passages(self, plan: Plan, state: ResearchState) -> None:
        """Update `state.findings` and `state.gaps` from `state.rankings`."""
        ...

    async def write_report(
        self, plan: Plan, state: ResearchState, max_words: int, iteration: int
    ) -> ReportBody: ...
