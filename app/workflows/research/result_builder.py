"""Builds the result of a research run: the report within its limits, the coverage and the outcome."""

from collections.abc import Iterable, Mapping, Sequence

from app.concurrency import run_cpu_bound
from app.engine.calls.budget import BUDGET_SPENT
from app.engine.context import Context
from app.evidence.passage import Passage
from app.evidence.text.tokenizer import count_words
from app.reports import markdown
from app.reports.model import Block, Line, Report, Section, build_list_section
from app.schemas.report_tree import RunOutput
from app.schemas.requests import ResearchRequest
from app.schemas.results import Claim, Conflict, Coverage, Finding, Gap, Result
from app.workflows.common import report_sections
from app.workflows.common.claims import build_citations
from app.workflows.common.ocr_citations import mark_ocr_citations
from app.workflows.common.source_fetcher import SourceFetcher
from app.workflows.common.unread_files import UnreadFiles
from app.workflows.research.answer_levels import compute_levels, describe_missing_words
from app.workflows.research.conflicts import find_retrieved_conflicts
from app.workflows.research.extractive_strategy import STRATEGY_NAME
from app.workflows.research.state import Plan, ResearchState, ResearchStrategy, SubQuestion

MAX_TITLE_WORDS = 40
# Fraction of `max_words` allowed for the title, and again for the gaps. Conflicts get twice as much.
AUXILIARY_WORD_FRACTION = 0.2
NOTHING_FOUND_MESSAGE = "Nothing that answers this question was found in the sources."
UNREAD_CONTENT_MESSAGE = "Some files or pages could not be read, and may contain the answer."


class ResearchResultBuilder:
    """Assembles a `Result` from the final `ResearchState`."""

    def __init__(
        self,
        context: Context,
        request: ResearchRequest,
        plan: Plan,
        state: ResearchState,
        fetcher: SourceFetcher,
        unread_files: UnreadFiles,
    ) -> None:
        self._context = context
        self._request = request
        self._plan = plan
        self._state = state
        self._fetcher = fetcher
        self._max_auxiliary_words = int(request.max_words * AUXILIARY_WORD_FRACTION)
        self._unread_files = unread_files
        self._levels = {} if context.llm else compute_levels(state.rankings)
        states = {
            self._compute_coverage(sub_question, [], False).state for sub_question in plan.sub_questions
        }
        self._unread_gaps = unread_files.describe_gaps(has_open_question=states != {"found"})

    async def build_result(self, strategy: ResearchStrategy, iteration: int, stop_summary: str) -> RunOutput:
        """Write the report body with `strategy`, and add the conflicts, gaps and method.

        `stop_summary` is the sentence that states when and why the research stopped.
        """
        context, request, state = self._context, self._request, self._state
        if not state.findings and not state.rejected:
            self._fetcher.raise_if_sources_failed(request.urls)
        conflicts = await run_cpu_bound(find_retrieved_conflicts, state, context.sources)
        title = report_sections.truncate_words(
            request.question, min(MAX_TITLE_WORDS, self._max_auxiliary_words)
        )
        overhead_words = count_words(
            markdown.render_body(
                Report(
                    title,
                    self._build_closing_sections(
                        conflicts, self._describe_cut_excerpts(None) + self._list_gaps(strategy)
                    ),
                )
            )
        )
        body = await strategy.write_report(self._plan, state, request.max_words - overhead_words, iteration)

        conflicts = report_sections.deduplicate_conflicts([*conflicts, *body.conflicts])
        report_sections.enforce_source_limit(body.sections, request.max_sources)
        cut_statements = self._describe_cut_excerpts(Report(title, body.sections))
        gaps = cut_statements + self._list_gaps(strategy)
        closing_sections = self._build_closing_sections(conflicts, gaps)
        empty_messages = [
            self._describe_nothing_found(),
            *([UNREAD_CONTENT_MESSAGE] if self._unread_files.entries else []),
        ]
        body_sections = body.sections or [
            Section(None, [Block("paragraph", list(map(Line, empty_messages)))])
        ]
        fetched_urls = [url for url in request.urls if url not in self._fetcher.failed_fetches]
        search_summary, *unread_messages = self._fetcher.describe_searches(
            request.collections, len(fetched_urls), self._unread_files, bool(request.follow_up_of)
        )
        method = [
            f"{search_summary} {stop_summary}",
            *unread_messages,
            *([body.method] if body.sections else []),
        ]
        report = Report(
            title,
            body_sections + closing_sections,
            method,
            bool(request.published_after or request.published_before),
            # The label of a quote already has its page.
            marks_claim_kinds=body.author != STRATEGY_NAME,
            cites_pages=body.author != STRATEGY_NAME,
        )
        report_sections.enforce_source_limit(report.sections, request.max_sources)
        if body.author != STRATEGY_NAME:  # The answer and the conclusion are the last to be cut.
            report_sections.shorten_longest_sections(report, body.sections[1:-1], request.max_words)
        report_sections.enforce_word_limit(report, body.sections, request.max_words)
        report_sections.enforce_word_limit(report, closing_sections, request.max_words)

        gaps = list(dict.fromkeys(gaps + (cut_statements := self._describe_cut_excerpts(report))))
        is_partial = (
            strategy.partial_reasons
            or self._fetcher.describe_failures(request.urls)
            or cut_statements
            or any(level != "answer" for level in self._levels.values())
            or self._unread_gaps
            or any(gap.is_essential for gap in state.gaps)
        )
        await context.update_progress(gaps=len(gaps))
        tree, claims = report.build_tree(), _resolve_bases(list(report.iter_claims()), body.bases)
        sources = report_sections.list_cited_sources(report, context.sources)
        result = Result(
            **context.build_result_metadata(),
            outcome="no_evidence" if not body.sections else "partial" if is_partial else "complete",
            author=body.author,
            report=markdown.render_markdown(tree, claims, sources).text,
            claims=claims,
            rejected_claims=state.rejected + body.rejected,
            findings=[
                Finding(content=finding.text, citations=build_citations(finding.passages))
                for finding in state.findings
            ],
            gaps=[Gap(description=gap) for gap in gaps],
            conflicts=conflicts,
            coverage=[
                self._compute_coverage(sub_question, conflicts, bool(strategy.partial_reasons))
                for sub_question in self._plan.sub_questions
            ],
            sources=sources,
            unread=self._fetcher.list_unread_pages() + self._unread_files.list_result_entries(),
        )
        return RunOutput(mark_ocr_citations(result, context.sources), tree)

    def _list_gaps(self, strategy: ResearchStrategy) -> list[str]:
        open_gaps = [gap.description for gap in self._state.gaps]
        return list(
            dict.fromkeys(
                [
                    *strategy.partial_reasons,
                    *self._fetcher.describe_failures(self._request.urls),
                    *self._unread_gaps,
                    *open_gaps,
                ]
            )
        )

    def _build_closing_sections(self, conflicts: list[Conflict], gaps: list[str]) -> list[Section]:
        included_conflicts = _take_within_word_limit(
            self._max_auxiliary_words * 2,
            conflicts,
            (" ".join(c.text for c in conflict.claims) for conflict in conflicts),
        )
        included_gaps = _take_within_word_limit(self._max_auxiliary_words, gaps, gaps) or [
            report_sections.truncate_words(gap, self._max_auxiliary_words) for gap in gaps[:1]
        ]
        return report_sections.build_conflict_section(
            included_conflicts, self._context.sources
        ) + build_list_section("Gaps", included_gaps)

    def _describe_nothing_found(self) -> str:
        ranking = self._state.rankings[self._request.question]
        reason = "" if ranking.is_relevant else describe_missing_words(ranking)
        return report_sections.truncate_words(
            f"{NOTHING_FOUND_MESSAGE} {reason}", max(11, 2 * self._max_auxiliary_words)
        )

    def _describe_cut_excerpts(self, report: Report | None) -> list[str]:
        """Return the excerpts' limitations, and a statement per list that `report` does not cite whole."""
        statements = [excerpt.limitation for excerpt in self._state.excerpts.values() if excerpt.limitation]
        claims = list(report.iter_claims()) if report else []
        if any(item.operation == "query" for claim in claims for item in claim.computations):
            return []  # SQL has filtered all the rows, so the excerpts are not the answer.
        citations = [citation for claim in claims for citation in claim.citations]

        def is_cited(passage: Passage) -> bool:
            return any(
                c.source_id == passage.source_id and c.start <= passage.start < c.end for c in citations
            )

        return statements + [
            f"The list is cut: {len(excerpt.passages)} {excerpt.kind} match, and the report shows only some."
            for excerpt in self._state.excerpts.values()
            if excerpt.kind != "summary" and not all(map(is_cited, excerpt.passages))
        ]

    def _compute_coverage(
        self, sub_question: SubQuestion, conflicts: list[Conflict], is_partial: bool
    ) -> Coverage:
        findings, level = self._state.findings, self._levels.get(sub_question.question)
        passages = [
            p
            for finding in findings
            if sub_question.question in (finding.sub_question, self._request.question)
            for p in finding.passages
        ]
        failure_codes = {
            s.failure.code for s in self._fetcher.failed_searches if s.query == sub_question.query
        }
        # Without an LLM, a passage can answer two sub-questions but be assigned to only one.
        if level == "answer" or (passages and level is None):
            is_disputed = any(report_sections.overlaps_spans(conflict, passages) for conflict in conflicts)
            return Coverage(
                question=sub_question.question, state="disputed" if is_disputed else "found", level=level
            )
        if failure_codes - {BUDGET_SPENT} or self._unread_files.relevant_entries:
            return Coverage(question=sub_question.question, state="source_failed", level=level)
        return Coverage(
            question=sub_question.question,
            state="not_reached" if failure_codes or is_partial else "nothing_found",
            level=level,
        )


def _resolve_bases(claims: Sequence[Claim], bases: Mapping[str, Sequence[str]]) -> list[Claim]:
    """Return `claims`, each judgement with the indexes of those of its `bases` that are in the report."""
    indexes = {claim.text: index for index, claim in enumerate(claims)}

    def find_basis(claim: Claim) -> list[int]:
        return sorted({indexes[text] for text in bases[claim.text] if text in indexes and text != claim.text})

    return [
        claim.model_copy(update={"basis": find_basis(claim)}) if claim.text in bases else claim
        for claim in claims
    ]


def _take_within_word_limit[T](word_budget: int, items: list[T], texts: Iterable[str]) -> list[T]:
    """Return the longest prefix of `items` whose corresponding `texts` fit in `word_budget`."""
    selected_items = []
    for item, text in zip(items, texts, strict=True):
        if (word_budget := word_budget - count_words(text) - 1) < 0:
            break
        selected_items.append(item)
    return selected_items
