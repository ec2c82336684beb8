"""Executes one claimed run from its recorded history to a terminal state or an input request."""

import logging
from dataclasses import dataclass
from typing import Any

from app.engine.context import Context, InputRequired, Workflow
from app.engine.dependencies import EngineDependencies, RunConfig, is_config_compatible
from app.engine.status.tracker import StatusTracker
from app.errors import CitewellError, InvalidInput
from app.metrics import RUNS_ENDED
from app.schemas.status import RunError
from app.store import runs
from app.store.journal import RunHistory, RunLost

logger = logging.getLogger(__name__)

MAX_STALLED_STARTS = 5


@dataclass(frozen=True, slots=True)
class ClaimedRun:
    """A run that this process has claimed and may write to."""

    run: runs.Run
    tracker: StatusTracker
    history: RunHistory


async def resolve_run_config(
    dependencies: EngineDependencies, workflow: Workflow, run: runs.Run
) -> RunConfig:
    """Return the run's stored config if it is still compatible, else the config that a new run would get."""
    stored_config = RunConfig.model_validate(run.config)
    request = workflow.request_type.model_validate(run.request)
    current_config = await dependencies.build_run_config(
        request,
        workflow.prompts_version,
        workflow.select_providers(dependencies.providers),
        stored_config.fresh_searches,
    )
    return stored_config if is_config_compatible(stored_config, current_config) else current_config


async def execute_run(
    dependencies: EngineDependencies, workflow: Workflow, claimed_run: ClaimedRun, recovered: bool
) -> None:
    """Run `workflow` and commit the resulting status: completed, failed or awaiting input.

    `recovered` means that the run was taken over from a process that stopped without releasing it. Raise
    `RunLost` if this process loses its claim.
    """
    run, tracker = claimed_run.run, claimed_run.tracker
    assert tracker.journal
    context = Context(
        dependencies, run, workflow.request_type.model_validate(run.request), tracker, claimed_run.history
    )

    async def fail_run(error: RunError, cause: Exception | None) -> None:
        event_data: dict[str, Any] = {"code": error.code, "error": error.message, "traceback": cause}
        RUNS_ENDED.labels(run.kind, "failed").inc()
        await tracker.commit_transition(
            "run_failed", event_data, "error", status="failed", error=error, usage=context.budget.get_usage()
        )

    try:
        await _check_config(dependencies, workflow, run)
        if recovered:
            await _record_recovery_attempt(dependencies, run)
        tracker.journal.start_clock()
        await tracker.commit_transition(
            "run_started", {"recovered": recovered}, status="running", usage=context.budget.get_usage()
        )
        output = await workflow.run(context, workflow.request_type.model_validate(run.request))
    except RunLost:
        raise
    except InputRequired as interrupt:
        await tracker.commit_transition(
            "input_requested", {}, status="awaiting_input", input_request=interrupt.request
        )
    except CitewellError as error:
        error_fields = {"code": error.code, "message": error.message, "retryable": error.retryable}
        await fail_run(RunError.model_validate(error_fields | error.extra_fields), error)
    except Exception as error:
        logger.exception("Run %s failed with an internal error.", run.id)
        message = "The run failed with an internal error. See the server log."
        await fail_run(RunError(code="internal_error", message=message, retryable=True), error)
    else:
        result = output.result
        RUNS_ENDED.labels(run.kind, result.outcome).inc()
        await tracker.commit_transition(
            "run_completed",
            {"outcome": result.outcome},
            output=output,
            status="completed",
            outcome=result.outcome,
            usage=result.usage,
        )


async def _check_config(dependencies: EngineDependencies, workflow: Workflow, run: runs.Run) -> None:
    """Raise `config_changed` if this process cannot execute `run` with its stored config."""
    try:
        is_compatible = await resolve_run_config(dependencies, workflow, run) == RunConfig.model_validate(
            run.config
        )
    except InvalidInput:
        is_compatible = False
    if not is_compatible:
        message = "The model, prompts or sources changed since this run began. Resume it to use the new ones."
        raise CitewellError("config_changed", message, retryable=True)


async def _record_recovery_attempt(dependencies: EngineDependencies, run: runs.Run) -> None:
    """Increment `stalled_starts`, or raise `run_crashed` once it has reached `MAX_STALLED_STARTS`."""
    if run.stalled_starts >= MAX_STALLED_STARTS:
        message = f"The process stopped {run.stalled_starts} times in a row at the same point of this run."
        raise CitewellError("run_crashed", message)
    for client in dependencies.llm_clients or ():
        # Load the client first: a crash while it loads must not count against the run.
        await client.get_sdk_client()
    await dependencies.database.execute_write(runs.update_run, run.id, stalled_starts=run.stalled_starts + 1)
