"""The research strategy that uses an LLM."""

from collections.abc import Sequence
from dataclasses import replace

from app.engine.calls.budget import BUDGET_SPENT, BudgetStage
from app.engine.calls.llm import LlmCaller
from app.engine.context import Context
from app.engine.indexes.pages import RetrievalScope
from app.errors import CallFailed
from app.evidence.passage import Passage
from app.schemas.requests import ResearchRequest
from app.workflows.common.claim_verifier import ClaimVerifier
from app.workflows.common.prompt_builder import PromptBuilder
from app.workflows.research.assignments import AssignmentPlanner
from app.workflows.research.extractive_strategy import ExtractiveStrategy
from app.workflows.research.llm_tasks import REPAIR_TASK, SUPPORT_TASK, Action
from app.workflows.research.planner import Planner
from app.workflows.research.prompt_lines import format_request
from app.workflows.research.report_writer import ReportWriter
from app.workflows.research.researchers import MAX_ACTIONS_PER_CALL, Researchers
from app.workflows.research.source_reader import SourceReader
from app.workflows.research.state import Plan, ReportBody, ResearchState

HITS_PER_WRITER_QUERY = 10


class LlmStrategy:
    """A `ResearchStrategy` that falls back to `ExtractiveStrategy` for steps that exceed the budget.

    `scopes` are all the sources of the run, which the writers may search.
    """

    def __init__(
        self,
        context: Context,
        llm: LlmCaller,
        request: ResearchRequest,
        scopes: Sequence[RetrievalScope],
        parent_subject: str | None,
    ) -> None:
        self.partial_reasons: list[str] = []
        self._context = context
        self._request = request
        self._scopes = scopes
        self._prompt_builder = prompt_builder = PromptBuilder(llm, context.sources, compacts_tables=True)
        self._reader = reader = SourceReader(context)
        self._planner = Planner(context, llm, request, reader, parent_subject)
        self._assignment_planner = AssignmentPlanner(context, request, prompt_builder, reader)
        self._researchers = Researchers(
            request, prompt_builder, reader, self._build_verifier(BudgetStage.RESEARCH)
        )
        self._extractive_strategy = ExtractiveStrategy(context, request)

    async def create_plan(self, max_sub_questions: int) -> Plan:
        try:
            return await self._planner.create_plan(max_sub_questions)
        except CallFailed as failure:
            self._record_budget_failure(failure, "It was planned without the model.")
            return await self._extractive_strategy.create_plan(max_sub_questions)

    def get_retrieval_queries(self, plan: Plan, state: ResearchState) -> list[str]:
        requested_queries = [query for queries in state.requested_queries.values() for query in queries]
        planned_queries = [query for item in plan.sub_questions for query in (item.question, item.query)]
        return [*planned_queries, *state.queries, *requested_queries]

    async def analyse_passages(self, plan: Plan, state: ResearchState) -> None:
        if not (state.analysed_passages or state.is_public_copy):
            for item in plan.sub_questions:
                for query in self._planner.table_queries.pop(item.question, [])[:MAX_ACTIONS_PER_CALL]:
                    action = Action(action="query_table", target=query.table, text=query.sql)
                    await self._researchers.run_action(action, item.question, None, state)
        assignments = await self._assignment_planner.assign_passages(plan, state, self._planner.catalog)
        if failures := await self._researchers.run_round(assignments, plan, state):
            for failure in failures:
                self._record_budget_failure(
                    failure, "The model did not read all the passages that were found."
                )
            if not state.findings:
                await self._extractive_strategy.analyse_passages(plan, state)

    async def write_report(
        self, plan: Plan, state: ResearchState, max_words: int, iteration: int
    ) -> ReportBody:
        writer = ReportWriter(
            self._context,
            self._request,
            self._prompt_builder,
            self._build_verifier(BudgetStage.VERIFY),
            state,
            self.partial_reasons,
            self._search_passages,
        )
        body = await writer.write_report(plan, max_words, iteration)
        if body.sections or not (state.findings or state.rejected or self.partial_reasons):
            return body
        # Use only the user's question as a heading: the LLM's retrieval queries are unverified text.
        question = self._request.question
        fallback_body = self._extractive_strategy.quote_best_passages(
            ResearchState([], {question: state.rankings[question]}), max_words
        )
        if not fallback_body.sections:
            if self.partial_reasons:
                raise CallFailed(BUDGET_SPENT, self.partial_reasons[0])
            message = f"Nothing that the model {self._prompt_builder.llm.model_name} wrote passed the checks."
            raise CallFailed("nothing_verified", message)
        if body.rejected or not self.partial_reasons:
            self.partial_reasons.append(
                "Nothing that the model wrote passed the checks, so passages are quoted instead."
            )
        return replace(fallback_body, rejected=body.rejected)

    def _build_verifier(self, stage: BudgetStage) -> ClaimVerifier:
        request = self._request
        return ClaimVerifier(
            self._prompt_builder,
            request.user_input,
            stage,
            SUPPORT_TASK,
            REPAIR_TASK,
            format_request(request),
        )

    async def _search_passages(self, queries: Sequence[str]) -> dict[str, list[Passage]]:
        if not queries:
            return {}
        rankings = await self._context.retriever.retrieve_passages(
            queries, self._scopes, HITS_PER_WRITER_QUERY
        )
        return {
            query: self._reader.expand_to_blocks([hit.passage for hit in ranking.hits])
            for query, ranking in rankings.items()
        }

    def _record_budget_failure(self, failure: CallFailed, consequence: str) -> None:
        """Record a budget `failure` and its `consequence` as a partial-result reason. Raise any other."""
        if failure.code != BUDGET_SPENT:
            raise failure
        self.partial_reasons.append(f"{failure.message} {consequence}")
