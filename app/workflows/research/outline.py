"""Arranges findings into the sections of a report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from app.engine.calls.llm import LlmCaller
from app.evidence.passage import Passage
from app.schemas.requests import ResearchRequest
from app.workflows.common.claims import clean_uncited_text, has_unsupported_numbers
from app.workflows.common.prompt_builder import quote_value
from app.workflows.common.report_sections import truncate_words
from app.workflows.research.llm_tasks import OUTLINE_TASK
from app.workflows.research.prompt_lines import format_request, normalize_query, take_lines
from app.workflows.research.state import Plan, ResearchFinding

MIN_ANSWER_WORDS, MAX_ANSWER_WORDS, ANSWER_FRACTION = 110, 350, 0.17
MIN_SECTION_WORDS = 170
MAX_SECTIONS = 12
MAX_ANSWER_FINDINGS = 8
MAX_FINDING_WORDS = 80
MAX_HEADING_WORDS = 10
MAX_GUIDANCE_WORDS = 120
MAX_QUERIES_PER_SECTION = 2


@dataclass(frozen=True, slots=True)
class SectionPlan:
    """What one writer is asked for. The section without a heading is the answer."""

    heading: str | None
    findings: list[ResearchFinding]
    purpose: str = ""
    has_table: bool = False
    queries: Sequence[str] = ()
    """Searches in the run's sources for the evidence that it lacks."""


@dataclass(frozen=True, slots=True)
class ReportOutline:
    """`thesis` is unverified, so it guides the writers and never appears in the report."""

    answer: SectionPlan
    sections: list[SectionPlan] = field(default_factory=list)
    thesis: str = ""

    def allocate_words(self, section: SectionPlan, max_words: int) -> int:
        """Return the word limit of `section`, which grows with the root of its number of findings."""
        if not section.heading:
            return max(20, get_answer_words(max_words) if self.sections else max_words)
        total_weight = sum(math.sqrt(len(other.findings)) for other in self.sections)
        return max(
            40,
            int((max_words - get_answer_words(max_words)) * math.sqrt(len(section.findings)) / total_weight),
        )


def get_answer_words(max_words: int) -> int:
    return min(max(MIN_ANSWER_WORDS, int(max_words * ANSWER_FRACTION)), MAX_ANSWER_WORDS, max_words)


def get_max_sections(findings: Sequence[ResearchFinding], max_words: int) -> int:
    return min(
        MAX_SECTIONS, (max_words - get_answer_words(max_words)) // MIN_SECTION_WORDS, len(findings) - 1
    )


def build_planned_outline(
    request: ResearchRequest, plan: Plan, findings: list[ResearchFinding], max_sections: int
) -> ReportOutline:
    """Return a section for each sub-question that has findings, without calling an LLM."""
    sections = []
    for item in plan.sub_questions:
        if own_findings := [finding for finding in findings if finding.sub_question == item.question]:
            heading = clean_heading(item.heading or item.question, request, _list_passages(own_findings))
            sections.append(SectionPlan(heading or "Details", own_findings, item.question))
    if not 1 < len(sections) <= max_sections or plan.is_simple:
        return ReportOutline(SectionPlan(None, findings))
    return ReportOutline(SectionPlan(None, findings), sections)


async def generate_outline(
    llm: LlmCaller, request: ResearchRequest, plan: Plan, findings: list[ResearchFinding], max_sections: int
) -> ReportOutline:
    """Have the LLM revise the planned outline in the light of `findings`."""
    header = [
        *format_request(request),
        f"Brief: {quote_value(plan.brief)}",
        f"Planned sections: {quote_value([item.heading or item.question for item in plan.sub_questions])}",
        f"Use at most {max_sections} sections.",
        "Findings:",
    ]
    lines = take_lines(
        (f"{n}. {quote_value(truncate_words(f.text, MAX_FINDING_WORDS))}" for n, f in enumerate(findings, 1)),
        llm.get_evidence_token_budget(OUTLINE_TASK, "\n".join(header)),
    )
    output = await llm.generate_output(OUTLINE_TASK, "\n".join([*header, *lines]))

    def select_findings(numbers: list[int]) -> list[ResearchFinding]:
        return [findings[number - 1] for number in dict.fromkeys(numbers) if 0 < number <= len(findings)]

    sections = [
        SectionPlan(
            clean_heading(section.heading, request, _list_passages(own_findings)) or "Details",
            own_findings,
            truncate_words(section.purpose, MAX_GUIDANCE_WORDS),
            section.table,
            list(filter(None, map(normalize_query, section.queries)))[:MAX_QUERIES_PER_SECTION],
        )
        for section in output.sections
        if (own_findings := select_findings(section.findings))
    ][:max_sections]
    answer = SectionPlan(None, (select_findings(output.answer) or findings)[:MAX_ANSWER_FINDINGS])
    if not sections:
        answer = replace(answer, findings=list({id(f): f for f in [*answer.findings, *findings]}.values()))
    return ReportOutline(answer, sections, truncate_words(output.thesis, MAX_GUIDANCE_WORDS))


def clean_heading(text: str, request: ResearchRequest, passages: Sequence[Passage]) -> str:
    """Return `text` as a heading, or an empty string if it has an amount that nothing supports.

    A heading has no citations, so its amounts must occur in the request or in `passages`.
    """
    heading = truncate_words(clean_uncited_text(text), MAX_HEADING_WORDS)
    reference_texts = [request.user_input, *(f"{p.section or ''} {p.text}" for p in passages)]
    return "" if has_unsupported_numbers(heading, reference_texts) else heading


def _list_passages(findings: Sequence[ResearchFinding]) -> list[Passage]:
    return [passage for finding in findings for passage in finding.passages]
