"""The interface through which workflows use the engine.

A workflow must be a pure function of its request and of what `Context` returns, because a run is resumed by
executing its workflow again. No clock, random value or completion order may affect a prompt or a report.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from app.engine.calls.budget import BudgetTracker
from app.engine.calls.catalog import CatalogReader
from app.engine.calls.llm import LlmCaller
from app.engine.calls.retrieval import Retriever
from app.engine.calls.token_counts import RunTokenCounter
from app.engine.calls.web import RunSources, WebCaller
from app.engine.dependencies import EngineDependencies, RunConfig
from app.engine.durability.steps import StepRecorder, build_step_key
from app.engine.durability.stored_formats import MARKER_VALUE
from app.engine.status.tracker import StatusTracker
from app.providers.registry import ProviderRegistry
from app.schemas.report_tree import RunOutput
from app.schemas.requests import RunRequest
from app.schemas.status import InputRequest
from app.store.journal import RunHistory, Step
from app.store.runs import Run

INPUT_STEP_KEY = "input"


class InputRequired(Exception):
    """Suspends the workflow until the user answers `request`. The replay then finds the input recorded."""

    def __init__(self, request: InputRequest) -> None:
        self.request = request


class Context:
    """A workflow's access to the LLM, the web, retrieval, the budget and the run's status.

    `llm` is None if no LLM is configured.
    """

    def __init__(
        self,
        dependencies: EngineDependencies,
        run: Run,
        request: RunRequest,
        tracker: StatusTracker,
        history: RunHistory,
    ) -> None:
        assert tracker.journal
        config = RunConfig.model_validate(run.config)
        self._run, self._tracker, self._journal = run, tracker, tracker.journal
        self.budget = budget = BudgetTracker(request, self._journal, history.charges, config.price_known)
        run_sources = RunSources({}, {})

        async def publish_progress() -> None:
            progress = tracker.state.progress
            # A replay collects the sources again from zero, so the count must not decrease.
            source_count = max(progress.sources, len(run_sources.sources))
            await tracker.update_progress(
                usage=budget.get_usage(), progress=progress.model_copy(update={"sources": source_count})
            )

        self._steps = StepRecorder(self._journal, history.steps, publish_progress)
        self.run_id, self.created_at = run.id, run.created_at
        self.sources = run_sources.sources
        self.search_providers = config.search_providers
        self.web = WebCaller(
            dependencies.providers,
            dependencies.cache,
            self._steps,
            self.budget,
            self._journal,
            run_sources,
            config.fresh_searches,
        )
        self.retriever = Retriever(
            dependencies.database,
            dependencies.indexes,
            dependencies.ranker,
            run,
            self._steps,
            self._journal,
            run_sources,
        )
        self.catalog = CatalogReader(dependencies.database, run, self._steps, run_sources)
        self.llm: LlmCaller | None = None
        if dependencies.llm_clients and dependencies.token_count_cache:
            token_counter = RunTokenCounter(
                dependencies.token_count_cache, config.token_method, self._journal, self.sources
            )
            self.llm = LlmCaller(
                dependencies.llm_clients,
                token_counter,
                self._steps,
                self.budget,
                self._journal,
                run.request.get("depth"),
            )

    async def start_phase(self, name: str, iteration: int) -> None:
        """Commit the transition to phase `name`, unless it is already recorded for `iteration`."""
        marker_step = {f"phase:{name}:{iteration}": Step(MARKER_VALUE)}
        if not marker_step.keys() <= self._steps.recorded_steps.keys():
            await self._tracker.commit_transition(
                "phase_started", {}, steps=marker_step, phase=name, iteration=iteration
            )
            self._steps.recorded_steps |= marker_step

    async def update_progress(self, **counts: int) -> None:
        await self._tracker.update_progress(progress=self._tracker.state.progress.model_copy(update=counts))

    def record_event(self, event_type: str, data: dict[str, Any], deduplication_key: object) -> None:
        """Stage an audit event once per `event_type` and `deduplication_key`, across all replays."""
        if self._steps.record_once(build_step_key("note", [event_type, deduplication_key])):
            self._journal.stage_event(event_type, data)

    def require_input(self, request: InputRequest) -> InputRequest:
        """Return `request` with only the options that the user chose, or raise `InputRequired`."""
        if step := self._steps.recorded_steps.get(INPUT_STEP_KEY):
            return InputRequest.model_validate_json(step.value)
        raise InputRequired(request)

    def build_result_metadata(self) -> dict[str, Any]:
        """Return the fields of a result that the engine provides."""
        settings = {"model": self._run.config["model"], "search_providers": self.search_providers}
        if fast_model := self._run.config.get("fast_model"):
            settings["fast_model"] = fast_model
        return {
            "id": self._run.id,
            "kind": self._run.kind,
            "run_config": self._run.request | settings,
            "usage": self.budget.get_usage(),
            "retrieval": self.retriever.retrieval_mode,
        }


@dataclass(frozen=True, slots=True)
class Workflow:
    """The definition of a run kind. `select_providers` returns the names of the search providers it uses."""

    request_type: type[RunRequest]
    run: Callable[[Context, Any], Awaitable[RunOutput]]
    prompts_version: str
    select_providers: Callable[[ProviderRegistry], list[str]]
