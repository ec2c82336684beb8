"""Runs one round of researchers in parallel, and records their findings, gaps and actions in order."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from app.engine.calls.llm import PROMPT_TOO_LARGE
from app.engine.durability.steps import gather_settled
from app.errors import CallFailed
from app.evidence.passage import Passage
from app.evidence.tables.queries import InvalidQuery, QueryResult
from app.schemas.requests import ResearchRequest
from app.schemas.results import RejectedClaim
from app.workflows.common.claim_verifier import ClaimVerifier
from app.workflows.common.claims import UnverifiedClaim, clean_uncited_text, has_unsupported_numbers
from app.workflows.common.prompt_builder import PromptBuilder, PromptPassages, quote_value
from app.workflows.research.assignments import Assignment
from app.workflows.research.depth import DEPTH_LIMITS
from app.workflows.research.llm_tasks import ANALYSIS_TASK, Action, Analysis
from app.workflows.research.prompt_lines import format_request, normalize_query, take_lines
from app.workflows.research.sentences import parse_sentence
from app.workflows.research.source_reader import SourceReader
from app.workflows.research.state import Plan, ResearchFinding, ResearchGap, ResearchState

# A longer prompt is read less closely, and yields no more findings.
MAX_TOKENS_PER_CALL = 36_000
MAX_PARALLEL_CALLS = 8
MAX_FINDINGS_PER_CALL = 30
TOKENS_PER_FINDING = 120
MAX_GAPS = 6
MAX_ACTIONS_PER_CALL = 4
MAX_KNOWN_FINDING_TOKENS = 3000
SECTION_BLOCKS = 8


@dataclass(frozen=True, slots=True)
class ReadingCall:
    """One prompt of a researcher. Only the first, which has the best passages, may report gaps."""

    assignment: Assignment
    is_first: bool
    prompt_suffix: str
    prompt_passages: PromptPassages


class Researchers:
    """Researchers work in rounds, so that no prompt depends on which of them finishes first."""

    def __init__(
        self,
        request: ResearchRequest,
        prompt_builder: PromptBuilder,
        reader: SourceReader,
        verifier: ClaimVerifier,
    ) -> None:
        self._request = request
        self._prompt_builder = prompt_builder
        self._llm = prompt_builder.llm
        self._reader = reader
        self._verifier = verifier
        self._query_errors: list[str] = []
        self._max_findings = min(
            MAX_FINDINGS_PER_CALL,
            max(2, self._llm.get_output_token_limit(ANALYSIS_TASK) // TOKENS_PER_FINDING - 2),
        )

    async def run_round(
        self, assignments: Sequence[Assignment], plan: Plan, state: ResearchState
    ) -> list[CallFailed]:
        """Read `assignments`, update `state`, and return the failures of the calls that gave no output."""
        call_lists = [await self._prepare_calls(item, plan, state) for item in assignments]
        calls = [call for tier in zip_longest(*call_lists) for call in tier if call]
        calls = calls[: DEPTH_LIMITS[self._request.depth].max_reading_calls]
        semaphore = asyncio.Semaphore(MAX_PARALLEL_CALLS)
        outcomes = await gather_settled(self._run_call(call, semaphore) for call in calls)
        results = [outcome for outcome in outcomes if not isinstance(outcome, CallFailed)]
        await self._record_findings(results, plan, state)
        self._record_gaps([(call, output) for call, output in results if call.is_first], state)
        for call, output in results if state.allows_actions else ():
            for action in output.actions[:MAX_ACTIONS_PER_CALL]:
                await self.run_action(
                    action, call.assignment.sub_questions[0].question, call.prompt_passages, state
                )
        return [outcome for outcome in outcomes if isinstance(outcome, CallFailed)]

    async def run_action(
        self, action: Action, sub_question: str, prompt_passages: PromptPassages | None, state: ResearchState
    ) -> None:
        """Queue the result of `action` for the next round of `sub_question`. An invalid action is skipped."""
        targets = prompt_passages.resolve_labels([action.target or ""])[0] if prompt_passages else []
        passages: list[Passage] = []
        if action.action == "search" and (query := normalize_query(action.text or "")):
            state.requested_queries.setdefault(sub_question, []).append(query)
        elif action.action == "query_table" and action.target and action.text:
            try:
                passages.append(await self._reader.run_query(action.target, action.text))
            except InvalidQuery as error:
                self._query_errors.append(
                    f"A query failed: {quote_value([action.text[:300], str(error)[:200]])}"
                )
        elif action.action in ("read_section", "read_document") and targets:
            for source in (await self._reader.load_blocks([targets[0].source_id])).values():
                is_section = action.action == "read_section"
                passages = (
                    source.list_surrounding_blocks(targets[0])[:SECTION_BLOCKS]
                    if is_section
                    else source.blocks
                )
        if unread_passages := [passage for passage in passages if passage not in state.analysed_passages]:
            state.requested_passages.setdefault(sub_question, []).extend(unread_passages)

    async def _prepare_calls(
        self, assignment: Assignment, plan: Plan, state: ResearchState
    ) -> list[ReadingCall]:
        """Split `assignment` into prompts that fit the context window."""
        lines = await self._build_suffix_lines(assignment, plan, state)
        later_line = "Other passages are read separately, so give no gaps."
        max_tokens = min(
            MAX_TOKENS_PER_CALL,
            self._llm.get_evidence_token_budget(ANALYSIS_TASK, "\n".join([*lines, later_line])),
        )
        count_tokens = await self._prompt_builder.build_token_counter(assignment.passages)
        token_counts = {passage: count_tokens(passage) for passage in assignment.passages}
        batches: list[list[Passage]] = []
        remaining_tokens = 0
        for passage, token_count in token_counts.items():
            if token_count > max_tokens:
                continue
            if token_count > remaining_tokens:
                batches.append([])
                remaining_tokens = max_tokens
            batches[-1].append(passage)
            remaining_tokens -= token_count
        if not batches:
            raise self._llm.build_prompt_too_large_error(ANALYSIS_TASK)
        return [
            ReadingCall(
                assignment,
                not index,
                "\n".join([*lines, later_line] if index else lines),
                self._prompt_builder.label_passages(batch, token_counts.__getitem__),
            )
            for index, batch in enumerate(batches)
        ]

    async def _build_suffix_lines(
        self, assignment: Assignment, plan: Plan, state: ResearchState
    ) -> list[str]:
        request_lines = format_request(self._request)
        numbers = [plan.sub_questions.index(item) + 1 for item in assignment.sub_questions]
        lines = [
            *(request_lines[:1] if state.is_public_copy else request_lines),
            f"Brief: {quote_value(plan.brief)}",
            "Angles:",
            *(f"{number}. {quote_value(item.question)}" for number, item in enumerate(plan.sub_questions, 1)),
            f"Your angles: {numbers}",
            f"Searches so far: {quote_value(state.queries)}",
        ]
        # In a small context window, these lists must leave enough tokens for the passages.
        max_tokens = min(
            MAX_KNOWN_FINDING_TOKENS,
            self._llm.get_evidence_token_budget(ANALYSIS_TASK, "\n".join(lines)) // 4,
        )
        questions = {item.question for item in assignment.sub_questions}
        findings = sorted(state.findings, key=lambda finding: finding.sub_question not in questions)
        if finding_lines := take_lines(
            (f"- {quote_value(finding.text)}" for finding in findings), max_tokens
        ):
            lines += ["Already found:", *finding_lines]
        if state.allows_actions:
            tables = [p for p in assignment.passages if "\n|" in p.text and not isinstance(p, QueryResult)]
            table_lines = await self._reader.describe_tables(
                [passage.source_id for passage in tables], tables
            )
            errors = [] if state.is_public_copy else self._query_errors
            if table_lines := take_lines([*table_lines, *errors], max_tokens):
                lines += ["Tables:", *table_lines]
        actions_line = "You may request actions." if state.allows_actions else "No actions are available."
        return [*lines, f"Give at most {self._max_findings} findings. {actions_line}"]

    async def _run_call(
        self, call: ReadingCall, semaphore: asyncio.Semaphore
    ) -> tuple[ReadingCall, Analysis]:
        """Return `call` with the passages that were sent, and its output. A refused prompt is halved."""
        items = call.prompt_passages.labeled_passages
        async with semaphore:
            while True:
                source_ids = list(dict.fromkeys(item.passage.source_id for item in items))
                in_text_order = sorted(
                    items, key=lambda item: (source_ids.index(item.passage.source_id), item.passage.start)
                )
                call = replace(
                    call, prompt_passages=replace(call.prompt_passages, labeled_passages=in_text_order)
                )
                try:
                    return call, await self._prompt_builder.call_llm(
                        ANALYSIS_TASK, call.prompt_suffix, call.prompt_passages
                    )
                except CallFailed as failure:
                    if failure.code != PROMPT_TOO_LARGE or len(items) <= 1:
                        raise
                    items = items[: len(items) // 2]

    async def _record_findings(
        self, results: Sequence[tuple[ReadingCall, Analysis]], plan: Plan, state: ResearchState
    ) -> None:
        """Check the findings, repair those that fail, and add them with each call's best ones first."""
        pair_lists: list[list[tuple[UnverifiedClaim, str]]] = []
        for call, output in results:
            state.analysed_passages.update(call.prompt_passages.passages)
            state.unverified_conflicts += [
                [parse_sentence(side, call.prompt_passages) for side in item.sides]
                for item in output.conflicts
            ]
            by_number, default = dict(enumerate(plan.sub_questions, 1)), call.assignment.sub_questions[0]
            pair_lists.append(
                [
                    (
                        parse_sentence(finding, call.prompt_passages),
                        by_number.get(finding.angle, default).question,
                    )
                    for finding in output.findings[: self._max_findings]
                ]
            )
        pairs = [pair for tier in zip_longest(*pair_lists) for pair in tier if pair]
        claims = dict(enumerate(claim for claim, _ in pairs))
        reasons = await self._verifier.find_rejection_reasons(claims)
        # A quick run has no call to spare. Its writer still gets the passages.
        can_repair = self._request.depth != "quick" and not state.is_public_copy
        repairs = await self._verifier.repair_claims(claims, reasons) if can_repair else {}
        state.repaired_count += len(repairs)
        known_texts = {finding.text for finding in state.findings}
        for index, (claim, sub_question) in enumerate(pairs):
            if index in reasons and index not in repairs:
                state.rejected.append(RejectedClaim(text=claim.text, reason=reasons[index]))
                state.unconfirmed_passages.setdefault(sub_question, []).extend(claim.passages)
            elif (claim := repairs.get(index, claim)).text not in known_texts:
                known_texts.add(claim.text)
                state.findings.append(
                    ResearchFinding(claim.text, claim.passages, sub_question, claim.expressions)
                )

    def _record_gaps(self, results: Sequence[tuple[ReadingCall, Analysis]], state: ResearchState) -> None:
        """Replace the gaps of the researchers in `results` with those that they now report."""
        reference_texts = [self._request.user_input, *(passage.text for passage in state.analysed_passages)]
        gap_lists = []
        for call, output in results:
            sub_questions = call.assignment.sub_questions
            owner = sub_questions[0].question if len(sub_questions) == 1 else None
            state.gaps = [gap for gap in state.gaps if owner and gap.sub_question not in (owner, None)]
            gap_lists.append(
                [
                    ResearchGap(description, normalize_query(gap.query or ""), owner, gap.essential)
                    for gap in output.gaps
                    if (description := clean_uncited_text(gap.description))
                    and not has_unsupported_numbers(description, reference_texts)
                ]
            )
        gaps = [*state.gaps, *(gap for tier in zip_longest(*gap_lists) for gap in tier if gap)]
        state.gaps = sorted(gaps, key=lambda gap: not gap.is_essential)[:MAX_GAPS]
