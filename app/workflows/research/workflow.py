"""The research workflow: plan, gather, analyse, refine, write, verify."""

from dataclasses import replace

from app.engine.context import Context, Workflow
from app.engine.indexes.pages import RetrievalScope
from app.evidence.text.tokenizer import tokenize_text
from app.providers.search_types import Filters, Query
from app.schemas.report_tree import RunOutput
from app.schemas.requests import ResearchRequest
from app.schemas.status import InputRequest, PlannedSearch
from app.workflows.common.prompt_builder import (
    SHARED_PROMPTS_DIRECTORY,
    compute_prompts_version,
)
from app.workflows.common.source_fetcher import SourceFetcher
from app.workflows.common.unread_files import collect_unread_files
from app.workflows.research.depth import DEPTH_LIMITS
from app.workflows.research.extractive_strategy import ExtractiveStrategy
from app.workflows.research.follow_ups import merge_subjects, resolve_follow_up
from app.workflows.research.llm_strategy import LlmStrategy
from app.workflows.research.llm_tasks import PROMPTS_DIRECTORY
from app.workflows.research.result_builder import ResearchResultBuilder
from app.workflows.research.retrieval import MAX_HITS, EvidenceRetriever
from app.workflows.research.state import Plan, ResearchState, ResearchStrategy, SubQuestion

MIN_HITS, WORDS_PER_HIT = 20, 30
MIN_LLM_HITS = 40
DUPLICATE_QUERY_SIMILARITY = 0.75


class ResearchWorkflow:
    """Executes one research run."""

    def __init__(self, context: Context, request: ResearchRequest) -> None:
        self._context = context
        self._request = request
        self._limits = DEPTH_LIMITS[request.depth]
        self._filters = Filters(
            tuple(request.include_domains),
            tuple(request.exclude_domains),
            request.published_after,
            request.published_before,
        )
        self._fetcher = SourceFetcher(context)
        self._public_scope, self._private_scope = RetrievalScope(), RetrievalScope(request.collections)
        self._max_rounds = self._limits.max_rounds + bool(request.follow_up_of)

    async def run_research(self) -> RunOutput:
        context, request = self._context, self._request
        await context.start_phase("plan", 0)
        parent_subject = (
            await self._load_parent_sources(request.follow_up_of) if request.follow_up_of else None
        )
        if parent_subject and not context.llm:
            question = await resolve_follow_up(context, request.question, parent_subject, self._private_scope)
            request = self._request = request.model_copy(update={"question": question})
        strategy: ResearchStrategy = ExtractiveStrategy(context, request)
        if context.llm:
            scopes = [self._public_scope, self._private_scope]
            strategy = LlmStrategy(context, context.llm, request, scopes, parent_subject)
        plan = self._request_plan_approval(await strategy.create_plan(self._limits.max_searches))
        state = ResearchState(
            _filter_new_queries([sub_question.query for sub_question in plan.sub_questions], [])
        )

        await context.start_phase("gather", 1)
        self._private_scope.add_pages(page.source for page in await self._fetcher.fetch_urls(request.urls))
        iteration, stop_reason = await self._run_rounds(strategy, plan, state)

        await context.start_phase("write", iteration)
        stop_summary = (
            f"Research stopped after {iteration} round{'s' if iteration > 1 else ''}: {stop_reason}."
        )
        used_source_ids = {passage.source_id for finding in state.findings for passage in finding.passages}
        unread_files = await collect_unread_files(
            context, request.collections, request.question, used_source_ids, request.urls
        )
        builder = ResearchResultBuilder(context, request, plan, state, self._fetcher, unread_files)
        return await builder.build_result(strategy, iteration, stop_summary)

    async def _load_parent_sources(self, run_id: str) -> str:
        """Add the sources of the parent run `run_id` to the private scope, and return that run's subject.

        If the request has collections, the parent's documents are omitted and retrieved again from those.
        """
        parent_run = await self._context.retriever.load_parent_run(run_id, merge_subjects)
        pages = [source for source in parent_run.sources if not source.document_id]
        documents = (
            []
            if self._request.collections
            else [source for source in parent_run.sources if source.document_id]
        )
        allowed_pages = [
            p
            for p in pages
            if self._filters.allows_url(p.url or "") and self._filters.allows_date(p.published_at)
        ]
        self._private_scope.add_pages(documents + allowed_pages)
        self._fetcher.mark_as_fetched(pages)
        return parent_run.subject

    def _request_plan_approval(self, plan: Plan) -> Plan:
        """Return `plan` as approved or edited by the user, or unchanged if no approval was requested."""
        if not self._request.approve_plan:
            return plan
        proposed_searches = [PlannedSearch(question=a.question, query=a.query) for a in plan.sub_questions]
        approved_options = self._context.require_input(
            InputRequest(kind="approve_plan", options=proposed_searches)
        ).options
        searches = {
            option.question: option.query for option in approved_options if isinstance(option, PlannedSearch)
        }
        planned_items = {item.question: item for item in plan.sub_questions}
        sub_questions = [
            replace(planned_items.get(question, SubQuestion(question, "")), query=query or question)
            for question, query in searches.items()
        ]
        return replace(plan, sub_questions=sub_questions)

    async def _run_rounds(
        self, strategy: ResearchStrategy, plan: Plan, state: ResearchState
    ) -> tuple[int, str]:
        """Search and analyse in rounds, and return the number of rounds and the reason for stopping."""
        # External search queries must never be derived from the user's documents or instructions. So a run
        # with both keeps a second plan and state, built from the question and the public pages only.
        public_plan, public_state = plan.public_plan or plan, state
        if self._context.search_providers and (self._private_scope or self._request.instructions):
            public_queries = _filter_new_queries([item.query for item in public_plan.sub_questions], [])
            public_state = ResearchState(public_queries, is_public_copy=True)
        # A follow-up run searches only if the existing evidence leaves a gap.
        queries, deferred_queries = (
            ([], list(public_state.queries))
            if self._request.follow_up_of
            else (list(public_state.queries), [])
        )
        iteration = 1
        while True:
            await self._search_and_fetch(queries)
            await self._context.start_phase("analyse", iteration)
            previous_finding_count = len(state.findings)
            state.allows_actions = iteration < self._max_rounds
            await self._retrieve_and_analyse(strategy, plan, state, [self._public_scope, self._private_scope])
            if (
                public_state is not state
                and state.gaps
                and self._public_scope
                and iteration < self._max_rounds
            ):
                await self._retrieve_and_analyse(strategy, public_plan, public_state, [self._public_scope])
            await self._report_progress(state, iteration)
            external_queries, retrieval_queries = (
                self._get_follow_up_queries(public_state),
                self._get_follow_up_queries(state),
            )
            queries, deferred_queries = (
                (deferred_queries + external_queries if self._context.search_providers else []),
                [],
            )
            if strategy.partial_reasons or self._fetcher.is_budget_exhausted():
                return iteration, "the budget was spent"
            has_actions = bool(state.requested_passages or state.requested_queries)
            has_searches = bool(retrieval_queries or queries)
            if not has_actions and (
                stop_reason := self._get_stop_reason(iteration, state, previous_finding_count, has_searches)
            ):
                return iteration, stop_reason
            iteration += 1
            await self._context.start_phase("refine", iteration)
            state.queries += retrieval_queries
            if public_state is not state:
                public_state.queries += external_queries

    async def _search_and_fetch(self, queries: list[str]) -> None:
        limit = self._limits.pages_per_search
        providers_by_query = {
            Query(query, limit, self._filters): self._context.search_providers for query in queries
        }
        results = await self._fetcher.run_searches(providers_by_query)
        self._public_scope.add_pages(
            await self._fetcher.fetch_results(
                [result for hits in results for result in hits[:limit]], self._filters
            )
        )
        await self._context.update_progress(
            searches=self._fetcher.search_count, sources=len(self._context.sources)
        )

    async def _retrieve_and_analyse(
        self, strategy: ResearchStrategy, plan: Plan, state: ResearchState, scopes: list[RetrievalScope]
    ) -> None:
        min_hits = MIN_LLM_HITS if self._context.llm else MIN_HITS
        limit = min(max(min_hits, self._request.max_words // WORDS_PER_HIT), MAX_HITS)
        await EvidenceRetriever(self._context, self._request, self._private_scope).update_state(
            state, strategy.get_retrieval_queries(plan, state), scopes, limit
        )
        await strategy.analyse_passages(plan, state)

    async def _report_progress(self, state: ResearchState, iteration: int) -> None:
        findings = [
            {"content": p.text, "source_ids": [s.source_id for s in p.passages]} for p in state.findings
        ]
        gaps = [{"description": gap.description, "followed_up": bool(gap.query)} for gap in state.gaps]
        self._context.record_event(
            "analysis", {"findings": findings, "gaps": gaps}, [iteration, len(findings), len(gaps)]
        )
        await self._context.update_progress(
            sources=len(self._context.sources), findings=len(findings), gaps=len(gaps)
        )

    def _get_follow_up_queries(self, state: ResearchState) -> list[str]:
        # Without an LLM or a search provider, another round would retrieve the same passages.
        if not (self._context.llm or self._context.search_providers):
            return []
        return _filter_new_queries([gap.query for gap in state.gaps if gap.query], state.queries)[
            : self._limits.max_searches
        ]

    def _get_stop_reason(
        self, iteration: int, state: ResearchState, previous_finding_count: int, has_searches: bool
    ) -> str | None:
        if self._fetcher.failed_searches and not self._fetcher.successful_providers:
            return "the searches failed"
        if state.findings and not state.gaps:
            return "no gaps were left"
        if iteration > 1 and len(state.findings) <= previous_finding_count:
            return "nothing new turned up"
        if not has_searches:
            return "no new search was left to try"
        return f"that is the limit of {self._request.depth} depth" if iteration == self._max_rounds else None


def _filter_new_queries(queries: list[str], previous_queries: list[str]) -> list[str]:
    """Return the `queries` that are not near-duplicates of `previous_queries` or of each other."""
    seen_term_sets, new_queries = [set(tokenize_text(query)) for query in previous_queries], []
    for query in queries:
        query_terms = set(tokenize_text(query))
        if all(
            len(query_terms & seen_terms) < DUPLICATE_QUERY_SIMILARITY * len(query_terms | seen_terms)
            for seen_terms in seen_term_sets
        ):
            seen_term_sets.append(query_terms)
            new_queries.append(query)
    return new_queries


RESEARCH_WORKFLOW = Workflow(
    ResearchRequest,
    lambda context, request: ResearchWorkflow(context, request).run_research(),
    compute_prompts_version(SHARED_PROMPTS_DIRECTORY, PROMPTS_DIRECTORY),
    lambda web: list(web.research_providers),
)
