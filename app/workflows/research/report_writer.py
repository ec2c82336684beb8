"""Writes a report with an LLM: the sections, their checks, and then the answer from what passed."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from app.concurrency import run_cpu_bound
from app.engine.calls.budget import BUDGET_SPENT, BudgetStage
from app.engine.calls.llm import PROMPT_TOO_LARGE, LlmTask
from app.engine.context import Context
from app.engine.durability.steps import gather_settled
from app.errors import CallFailed
from app.evidence.passage import Passage
from app.evidence.selection.context_packing import interleave_rankings
from app.reports.model import Section
from app.schemas.requests import ResearchRequest
from app.schemas.results import Conflict, RejectedClaim
from app.workflows.common.claim_verifier import ClaimVerifier
from app.workflows.common.claims import UnverifiedClaim
from app.workflows.common.prompt_builder import PromptBuilder, PromptPassages, quote_value
from app.workflows.common.report_sections import truncate_words
from app.workflows.research import outline as outlines
from app.workflows.research.depth import DEPTH_LIMITS
from app.workflows.research.llm_tasks import ANSWER_TASK, SECTION_TASK, WrittenSection
from app.workflows.research.outline import MAX_FINDING_WORDS, ReportOutline, SectionPlan
from app.workflows.research.prompt_lines import format_request, take_lines
from app.workflows.research.section_drafts import BlockDraft, parse_section
from app.workflows.research.sentences import MAX_BASIS_CLAIMS, add_evidence, link_claims
from app.workflows.research.state import Plan, ReportBody, ResearchFinding, ResearchState

OUTPUT_TOKENS_PER_WORD = 5
PROSE_FRACTION = 0.82  # headings, citation markers and page numbers also count as words
MAX_WORDS_PER_CALL = 2500
PASSAGES_PER_QUERY = 3
ANSWER_BUDGET_TOKENS = 16_000

type PassageSearch = Callable[[Sequence[str]], Awaitable[Mapping[str, list[Passage]]]]


@dataclass(frozen=True, slots=True)
class WritingCall:
    """The prompt for `section`. `checked_claims` maps the passages that represent checked claims."""

    section: SectionPlan
    task: LlmTask[WrittenSection]
    prompt_suffix: str
    prompt_passages: PromptPassages
    checked_claims: Mapping[Passage, UnverifiedClaim]


class ReportWriter:
    """Writes and verifies one report body, appending partial-result reasons to `partial_reasons`.

    `search_passages` returns the best passages of the run's sources for each of some queries.
    """

    def __init__(
        self,
        context: Context,
        request: ResearchRequest,
        prompt_builder: PromptBuilder,
        verifier: ClaimVerifier,
        state: ResearchState,
        partial_reasons: list[str],
        search_passages: PassageSearch,
    ) -> None:
        self._context = context
        self._request = request
        self._prompt_builder = prompt_builder
        self._llm = prompt_builder.llm
        self._verifier = verifier
        self._state = state
        self._partial_reasons = partial_reasons
        self._search_passages = search_passages
        self._is_quick = request.depth == "quick"
        self._rejected: list[RejectedClaim] = []
        self._repaired_count = state.repaired_count
        self._has_llm_checks = True

    async def write_report(self, plan: Plan, max_words: int, iteration: int) -> ReportBody:
        max_words = int(max_words * PROSE_FRACTION)
        findings = _limit_sources(self._state.findings, self._request.max_sources)
        if not findings and not any(self._state.unconfirmed_passages.values()):
            await self._context.start_phase("verify", iteration)
            return ReportBody(self._llm.model_name, [], "")
        outline = await self._create_outline(plan, findings, max_words)
        gap_queries = [gap.query or gap.description for gap in self._state.gaps]
        search_results = await self._search_passages(
            [*gap_queries, *(q for s in outline.sections for q in s.queries)]
        )
        answer_plan = replace(outline.answer, queries=gap_queries)

        async def prepare_call(
            section: SectionPlan, drafts: Sequence[Sequence[BlockDraft]] = ()
        ) -> WritingCall:
            passages = interleave_rankings(
                search_results[query][:PASSAGES_PER_QUERY] for query in section.queries
            )
            return await self._prepare_call(section, outline, plan, max_words, passages, drafts)

        # A quick run writes its answer from the findings, beside the sections, to shorten the chain of calls.
        is_answer_last = bool(outline.sections) and not self._is_quick
        first_plans = outline.sections if is_answer_last else [answer_plan, *outline.sections]
        drafts = await self._write_sections([await prepare_call(section) for section in first_plans])
        await self._context.start_phase("verify", iteration)
        conflict_drafts = [BlockDraft("list", sides) for sides in self._state.unverified_conflicts]
        await self._verify_drafts([*(block for blocks in drafts for block in blocks), *conflict_drafts])
        if is_answer_last:
            drafts = [*await self._write_sections([await prepare_call(answer_plan, drafts)]), *drafts]
            await self._verify_drafts(drafts[0])
        return self._build_body(
            [None, *(section.heading for section in outline.sections)], drafts, conflict_drafts
        )

    async def _create_outline(
        self, plan: Plan, findings: list[ResearchFinding], max_words: int
    ) -> ReportOutline:
        max_sections = outlines.get_max_sections(findings, max_words)
        if self._is_quick or max_sections < 1:
            return outlines.build_planned_outline(self._request, plan, findings, max_sections)
        try:
            return await outlines.generate_outline(self._llm, self._request, plan, findings, max_sections)
        except CallFailed as failure:
            if failure.code not in (BUDGET_SPENT, PROMPT_TOO_LARGE):
                raise
            self._partial_reasons.append(f"{failure.message} The report has only its answer.")
            return ReportOutline(SectionPlan(None, findings))

    async def _prepare_call(
        self,
        section: SectionPlan,
        outline: ReportOutline,
        plan: Plan,
        max_words: int,
        searched_passages: list[Passage],
        checked_drafts: Sequence[Sequence[BlockDraft]],
    ) -> WritingCall:
        word_limit = min(MAX_WORDS_PER_CALL, outline.allocate_words(section, max_words))
        task = replace(
            SECTION_TASK if section.heading else ANSWER_TASK,
            output_tokens=OUTPUT_TOKENS_PER_WORD * word_limit + 600,
        )
        if checked_drafts:  # The checks of the sections may have used up the budget for writing.
            task = replace(task, stage=BudgetStage.VERIFY)
        word_limit = min(word_limit, self._llm.get_output_token_limit(task) // OUTPUT_TOKENS_PER_WORD)
        checked_claims = {
            Passage(p.source_id, p.start, p.end, claim.statement, p.title, checked_section.heading): claim
            for checked_section, blocks in zip(outline.sections, checked_drafts, strict=False)
            for block in blocks
            for claim, _ in block.accepted
            for p in claim.passages[:1]
        }
        sub_questions = (
            {f.sub_question for f in section.findings}
            if section.findings
            else self._state.unconfirmed_passages.keys()
        )
        unconfirmed_passages = [
            passage
            for question, passages in self._state.unconfirmed_passages.items()
            if question in sub_questions
            for passage in passages
        ]
        finding_passages = interleave_rankings(finding.passages for finding in section.findings)
        if checked_claims:
            passages = interleave_rankings([list(checked_claims), finding_passages + searched_passages])
        else:
            passages = finding_passages + interleave_rankings([searched_passages, unconfirmed_passages])
        prompt_suffix = self._build_suffix(section, outline, plan, task, word_limit)
        max_tokens = DEPTH_LIMITS[self._request.depth].section_tokens
        prompt_passages = await self._prompt_builder.pack_passages(
            task,
            prompt_suffix,
            passages,
            max_tokens if section.heading else max(max_tokens, ANSWER_BUDGET_TOKENS),
        )
        return WritingCall(section, task, prompt_suffix, prompt_passages, checked_claims)

    def _build_suffix(
        self,
        section: SectionPlan,
        outline: ReportOutline,
        plan: Plan,
        task: LlmTask[WrittenSection],
        max_words: int,
    ) -> str:
        lines = [*format_request(self._request), f"Brief: {quote_value(plan.brief)}"]
        lines.append(f"Your part: {quote_value(section.heading) if section.heading else 'the answer'}")
        guidance = [f"Its purpose: {quote_value(section.purpose)}"] if section.purpose else []
        if not section.heading:
            guidance += [
                f"Gap {n}: {quote_value(gap.description)}" for n, gap in enumerate(self._state.gaps, 1)
            ]
        if outline.thesis:
            guidance.append(f"The working thesis, not yet checked: {quote_value(outline.thesis)}")
        for other in outline.sections:
            if other is not section:
                description = [other.heading, other.purpose] if section.heading else other.heading
                guidance.append(f"Another part: {quote_value(description)}")
        guidance += [
            "Points:",
            *(f"- {quote_value(truncate_words(f.text, MAX_FINDING_WORDS))}" for f in section.findings),
        ]
        lines += take_lines(guidance, self._llm.get_evidence_token_budget(task, "\n".join(lines)) // 3)
        return "\n".join(
            [*lines, f"Write at most {max_words} words{', with a table' if section.has_table else ''}."]
        )

    async def _write_sections(self, calls: Sequence[WritingCall]) -> list[list[BlockDraft]]:
        """Make `calls` in parallel, and return the blocks of each."""
        outcomes = await gather_settled(
            self._prompt_builder.call_llm_with_truncation(call.task, call.prompt_suffix, call.prompt_passages)
            for call in calls
        )
        drafts: list[list[BlockDraft]] = []
        for call, outcome in zip(calls, outcomes, strict=True):
            if isinstance(outcome, CallFailed):
                if outcome.code != BUDGET_SPENT:
                    raise outcome
                self._partial_reasons.append(
                    f"{outcome.message} Not written: {call.section.heading or 'the answer'}."
                )
                drafts.append([])
                continue
            drafts.append(await run_cpu_bound(self._parse_output, call, *outcome))
            if not call.section.heading:
                closed_numbers = outcome[0].closed_gaps
                self._state.gaps = [
                    gap for n, gap in enumerate(self._state.gaps, 1) if n not in closed_numbers
                ]
        return drafts

    def _parse_output(
        self, call: WritingCall, output: WrittenSection, prompt_passages: PromptPassages
    ) -> list[BlockDraft]:
        blocks = parse_section(output, prompt_passages, self._request)
        claims = [
            _resolve_checked_claims(claim, call.checked_claims) for block in blocks for claim in block.claims
        ]
        earlier_claims = [
            *call.checked_claims.values(),
            *(UnverifiedClaim(f.text, f.passages, expressions=f.expressions) for f in call.section.findings),
        ]
        linked_claims = iter(link_claims(claims, earlier_claims, self._request.user_input))
        return [replace(block, claims=[next(linked_claims) for _ in block.claims]) for block in blocks]

    async def _verify_drafts(self, blocks: Sequence[BlockDraft]) -> None:
        """Verify the claims of `blocks`, and fill in each one's `accepted`."""
        pairs = [(block, claim) for block in blocks for claim in block.claims]
        result = await self._verifier.verify_claims([claim for _, claim in pairs], self._is_quick)
        for index, accepted_claim in sorted(result.accepted.items()):
            pairs[index][0].accepted.append(accepted_claim)
        self._partial_reasons += result.partial_reasons
        self._has_llm_checks &= not result.partial_reasons
        self._rejected += result.rejected
        self._repaired_count += result.repaired_count

    def _build_body(
        self,
        headings: Sequence[str | None],
        drafts: Sequence[Sequence[BlockDraft]],
        conflict_drafts: Sequence[BlockDraft],
    ) -> ReportBody:
        seen_texts: set[str] = set()
        sections = [
            Section(heading, [block.build_block(seen_texts) for block in blocks])
            for heading, blocks in zip(headings, drafts, strict=True)
        ]
        sections = [section for section in sections if any(block.lines for block in section.blocks)]
        if sections and sections[0].heading:
            self._partial_reasons.append("No summary answer passed the checks.")
        conflicts = [
            Conflict(claims=[claim for _, claim in draft.accepted])
            for draft in conflict_drafts
            if len({claim.citations[0].source_id for _, claim in draft.accepted}) > 1
        ]
        bases = {
            claim.text: unverified_claim.basis
            for blocks in drafts
            for block in blocks
            for unverified_claim, claim in block.accepted
            if unverified_claim.is_judgement
        }
        name = self._llm.model_name
        method = (
            f"Written by {name}. Code checked each sentence's citations, figures, calculations, dates, "
            "names and "
            f"quoted words{', and the model checked its support' if self._has_llm_checks else ''}. "
            f"Sentences repaired: {self._repaired_count}. "
            f"Sentences rejected: {len(self._state.rejected) + len(self._rejected)}."
        )
        return ReportBody(name, sections, method, conflicts, self._rejected, bases=bases)


def _resolve_checked_claims(
    claim: UnverifiedClaim, checked_claims: Mapping[Passage, UnverifiedClaim]
) -> UnverifiedClaim:
    """Replace each citation of a checked claim with that claim's own passages."""
    if not checked_claims:
        return claim
    donors = [checked_claims[passage] for passage in claim.passages if passage in checked_claims]
    available_passages = [
        source_passage
        for passage in claim.available_passages
        for source_passage in (checked_claims[passage].passages if passage in checked_claims else [passage])
    ]
    claim = replace(
        claim,
        passages=[passage for passage in claim.passages if passage not in checked_claims],
        available_passages=list(dict.fromkeys(available_passages)),
        basis=[donor.statement for donor in donors[:MAX_BASIS_CLAIMS]],
        # Restating a judgement does not make it a fact.
        is_judgement=claim.is_judgement or any(donor.is_judgement for donor in donors),
    )
    return add_evidence(claim, donors)


def _limit_sources(findings: list[ResearchFinding], max_sources: int) -> list[ResearchFinding]:
    """Restrict `findings` to the first `max_sources` sources, dropping those left without a passage."""
    allowed_source_ids = set(
        list(dict.fromkeys(p.source_id for finding in findings for p in finding.passages))[:max_sources]
    )
    filtered_findings = (
        replace(finding, passages=[p for p in finding.passages if p.source_id in allowed_source_ids])
        for finding in findings
    )
    return [finding for finding in filtered_findings if finding.passages]
