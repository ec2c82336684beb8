"""LLM calls as recorded steps, with budget reservations, retries and repair of invalid output."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from operator import attrgetter
from typing import Any, Literal

from pydantic import BaseModel

from app.engine.calls.budget import BudgetStage, BudgetTracker
from app.engine.calls.llm_output import InvalidLlmOutput, parse_llm_output
from app.engine.calls.token_counts import RunTokenCounter
from app.engine.durability.journal import Journal
from app.engine.durability.steps import StepRecorder, build_step_key, get_elapsed_ms
from app.engine.durability.stored_formats import StoredFormat, StoredRejectedOutput
from app.errors import CallFailed, PossiblyBilledFailure
from app.metrics import record_llm_call
from app.providers.llm.client import CacheUsage, Completion, LlmClient, LlmClients, Prompt, ThinkingEffort
from app.providers.llm.tokenizer import estimate_tokens
from app.store.journal import Charge, Step

MAX_REPAIRS = 2
PROMPT_TOO_LARGE = "prompt_too_large"
BAD_OUTPUT = "model_bad_output"
PROMPT_OVERHEAD_TOKENS = 150  # The chat template and the repair instruction.
MAX_OUTPUT_TOKENS = 16_000
MAX_PROMPT_BUDGET_FRACTION = 1 / 8
# Ollama keeps about half of its context window, which is at least 2,048 tokens.
MIN_TRUNCATED_PROMPT_TOKENS = 1000
# The output tokens allowed for reasoning, from the highest effort to the lowest.
REASONING_TOKENS: dict[ThinkingEffort, int] = {"high": 24_000, "medium": 12_000, "low": 6000}

type LlmRole = Literal["plan", "read", "write", "check"]

# Every other combination has low effort.
_EFFORTS_BY_DEPTH: dict[str | None, dict[LlmRole, ThinkingEffort]] = {
    "standard": {"plan": "medium", "write": "medium"},
    "deep": {"plan": "high", "write": "high", "check": "medium"},
}


@dataclass(frozen=True, slots=True)
class RejectedOutput:
    """Why a completion was rejected."""

    reason: str
    truncated: bool = False
    refused: bool = False


REJECTED_OUTPUT_FORMAT = StoredFormat(RejectedOutput, StoredRejectedOutput)


@dataclass(frozen=True, slots=True)
class LlmTask[T: BaseModel]:
    """The definition of one kind of LLM call. `name` is part of its step keys."""

    name: str
    system_prompt: str
    output_type: type[T]
    stage: BudgetStage
    output_tokens: int
    optional: bool = False
    """Whether the run continues without valid output. If so, a resume does not repeat the call."""
    role: LlmRole = "write"
    """Selects the model and the thinking effort. `read` and `check` use the fast model."""


@cache
def _get_format_and_schema[T: BaseModel](output_type: type[T]) -> tuple[StoredFormat[T], dict[str, Any]]:
    return StoredFormat(output_type), output_type.model_json_schema()


class LlmCaller:
    """Makes the LLM calls of one run. `depth` is that of a research request, and None for other runs."""

    def __init__(
        self,
        clients: LlmClients,
        token_counter: RunTokenCounter,
        steps: StepRecorder,
        budget: BudgetTracker,
        journal: Journal,
        depth: str | None,
    ) -> None:
        self.model_name = clients.main.name
        self.token_counter = token_counter
        self._clients = clients
        self._steps = steps
        self._budget = budget
        self._journal = journal
        self._efforts = _EFFORTS_BY_DEPTH.get(depth, {})
        # Derived from the limits only, never from the amount spent, so that a replay builds the same prompts.
        affordable_tokens = {client: _count_affordable_tokens(client, budget) for client in clients}
        self.affordable_tokens = min(affordable_tokens.values())
        self._prompt_token_budgets = {
            client: int(min(token_count * MAX_PROMPT_BUDGET_FRACTION, client.context_tokens))
            for client, token_count in affordable_tokens.items()
        }

    def _select_client(self, task: LlmTask[Any]) -> LlmClient:
        return self._clients.fast if task.role in ("read", "check") else self._clients.main

    def get_output_token_limit(self, task: LlmTask[Any]) -> int:
        """Return `task.output_tokens`, capped by its LLM's context window and the run's budget."""
        client = self._select_client(task)
        context_limit = min(MAX_OUTPUT_TOKENS, client.context_tokens // 3)
        return min(task.output_tokens, context_limit, max(self._prompt_token_budgets[client], 300))

    def get_evidence_token_budget(self, task: LlmTask[Any], prompt_suffix: str) -> int:
        """Return the tokens left for evidence after the system prompt, `prompt_suffix` and the output."""
        client = self._select_client(task)
        reserved_tokens = (
            estimate_tokens(task.system_prompt)
            + estimate_tokens(prompt_suffix)
            + self.get_output_token_limit(task)
            + PROMPT_OVERHEAD_TOKENS
        )
        return min(client.context_tokens - reserved_tokens, max(self._prompt_token_budgets[client], 700))

    def build_prompt_too_large_error(self, task: LlmTask[Any] | None = None) -> CallFailed:
        """Return the error for the LLM of `task`, by default for the one with the smaller context window."""
        client = self._select_client(task) if task else min(self._clients, key=attrgetter("context_tokens"))
        message = (
            f"The prompt does not fit the model's context of {client.context_tokens:,} tokens. "
            f"Check {client.variable}_CONTEXT_TOKENS."
        )
        return CallFailed(PROMPT_TOO_LARGE, message)

    async def _select_effort(self, task: LlmTask[Any], free_tokens: int) -> ThinkingEffort:
        """Return the effort for `task`, lowered until its reasoning fits in `free_tokens` and the budget."""
        client = self._select_client(task)
        if not await client.supports_effort():
            return "low"
        preferred_tokens = REASONING_TOKENS[self._efforts.get(task.role, "low")]
        max_tokens = min(preferred_tokens, free_tokens, self._prompt_token_budgets[client])
        efforts = (effort for effort, token_count in REASONING_TOKENS.items() if token_count <= max_tokens)
        return next(efforts, "low")

    async def generate_output[T: BaseModel](
        self,
        task: LlmTask[T],
        user_prompt: str,
        validator: Callable[[T], None] | None = None,
        user_prompt_tokens: int | None = None,
    ) -> T:
        """Return the LLM's validated output for `user_prompt`, or replay it if it is already recorded.

        `validator` may raise `InvalidLlmOutput` to request a repair, of which there are at most
        `MAX_REPAIRS`. Pass `user_prompt_tokens` if the prompt's tokens are already counted.
        """
        client = self._select_client(task)
        key = build_step_key(task.name, [task.system_prompt, user_prompt])
        stored_format, schema = _get_format_and_schema(task.output_type)
        message = f"The model {client.name} returned no valid {task.name} in {1 + MAX_REPAIRS} attempts."
        exhausted_key, bad_output_error = f"{key}:given-up", CallFailed(BAD_OUTPUT, message, retryable=True)

        async def generate_with_repairs() -> T:
            input_tokens = (
                estimate_tokens(task.system_prompt)
                + (user_prompt_tokens or estimate_tokens(user_prompt))
                + PROMPT_OVERHEAD_TOKENS
            )
            free_tokens = client.context_tokens - input_tokens
            output_tokens = self.get_output_token_limit(task)
            if free_tokens < output_tokens:
                raise self.build_prompt_too_large_error(task)
            effort = await self._select_effort(task, free_tokens - output_tokens)
            attempt_prompt, limit_multiplier, last_rejection = user_prompt, 1, RejectedOutput("")
            for attempt in range(1 + MAX_REPAIRS):
                # Checked on every attempt, because a completion may be the first evidence that this is a
                # reasoning model.
                reasoning_tokens = (
                    min(REASONING_TOKENS[effort], self._prompt_token_budgets[client])
                    if effort != "low" or await client.uses_reasoning()
                    else 0
                )
                max_tokens = min(
                    free_tokens, MAX_OUTPUT_TOKENS + (0 if effort == "low" else reasoning_tokens)
                )
                prompt = Prompt(
                    task.system_prompt,
                    attempt_prompt,
                    schema,
                    min((output_tokens + reasoning_tokens) * limit_multiplier, max_tokens),
                    effort,
                )
                outcome = await self._run_attempt(task, f"{key}:{attempt}", prompt, input_tokens, validator)
                if not isinstance(outcome, RejectedOutput):
                    return outcome
                last_rejection = outcome
                if last_rejection.refused:
                    break
                attempt_prompt = (
                    f"{user_prompt}\n\nReply {attempt + 1} could not be used: {outcome.reason[:300]}. "
                    "Answer again, with only the JSON object."
                )
                if outcome.truncated:
                    effort, limit_multiplier = "low", 2 * limit_multiplier
            if task.optional:
                self._steps.record_once(exhausted_key)
            elif last_rejection.refused:
                raise CallFailed(
                    "model_refused", f"The model {client.name} declined to write the {task.name}."
                )
            elif last_rejection.truncated and await client.uses_reasoning():
                advice = (
                    "Reasoning used all of max_tokens before the output was complete. Disable reasoning, or "
                    f"raise {client.variable}_CONTEXT_TOKENS or the run's budget."
                )
                raise CallFailed(BAD_OUTPUT, f"{message} {advice}", retryable=True)
            raise bad_output_error

        if exhausted_key in self._steps.recorded_steps:
            raise bad_output_error
        return await self._steps.run_step(key, stored_format, generate_with_repairs)

    async def _run_attempt[T: BaseModel](
        self,
        task: LlmTask[T],
        key: str,
        prompt: Prompt,
        input_tokens: int,
        validator: Callable[[T], None] | None,
    ) -> T | RejectedOutput:
        """Request and validate one completion, or replay the rejection that is recorded under `key`."""
        if recorded_step := self._steps.recorded_steps.get(key):
            return REJECTED_OUTPUT_FORMAT.parse_value(recorded_step.value)
        client, start_time = self._select_client(task), time.monotonic()
        async with self._budget.enforce_deadline(task.stage):
            completion = await self._steps.retry_call(
                task.name, lambda: self._call_with_reservation(client, prompt, input_tokens, task.stage)
            )
        outcome = _parse_completion(completion, task.output_type, validator)
        self._journal.stage_event(
            "model_call",
            {
                "step": task.name,
                "provider_id": client.provider,
                "model_used": completion.model_used,
                "tokens_used": completion.input_tokens + completion.output_tokens,
                "duration_ms": get_elapsed_ms(start_time),
                "parse_success": not isinstance(outcome, RejectedOutput),
                "system_prompt": prompt.system,
                "user_prompt": prompt.user,
                "raw_response": completion.text,
            },
        )
        if _is_context_overflow(prompt, completion):
            raise self.build_prompt_too_large_error(task)
        if isinstance(outcome, RejectedOutput):
            # The call was billed, so it is recorded and not repeated after a crash. It is marked as failed,
            # so a resume calls the LLM again.
            self._steps.stage_step(key, Step(REJECTED_OUTPUT_FORMAT.serialize_value(outcome), failed=True))
        return outcome

    async def _call_with_reservation(
        self, client: LlmClient, prompt: Prompt, input_tokens: int, stage: BudgetStage
    ) -> Completion:
        """Reserve and commit the worst-case cost, call the LLM, then settle the actual cost."""
        max_charge = _build_charge(
            client, input_tokens, prompt.max_output_tokens, CacheUsage(write_tokens=input_tokens)
        )
        reservation_id = await self._budget.reserve_charge(max_charge, stage)
        actual_charge = None
        try:
            await self._journal.commit_staged()
            completion = await client.complete_prompt(prompt)
            # Some servers report no usage. Use estimates, so that the budget is enforced for them too.
            output_tokens = completion.output_tokens or (
                prompt.max_output_tokens if completion.truncated else estimate_tokens(completion.text)
            )
            actual_charge = _build_charge(
                client, completion.input_tokens or input_tokens, output_tokens, completion.cache_usage
            )
            record_llm_call(
                client.provider,
                actual_charge.input_tokens,
                actual_charge.output_tokens,
                actual_charge.usd,
            )
            return replace(
                completion, input_tokens=actual_charge.input_tokens, output_tokens=actual_charge.output_tokens
            )
        except CallFailed as failure:
            if not isinstance(failure, PossiblyBilledFailure):
                actual_charge = Charge()
            raise
        finally:
            self._budget.close_reservation(reservation_id, actual_charge)


def _build_charge(
    client: LlmClient, input_tokens: int, output_tokens: int, cache_usage: CacheUsage
) -> Charge:
    cost_usd = client.compute_cost(input_tokens, output_tokens, cache_usage) or 0
    return Charge(model_calls=1, input_tokens=input_tokens, output_tokens=output_tokens, usd=cost_usd)


def _count_affordable_tokens(client: LlmClient, budget: BudgetTracker) -> float:
    """Return the tokens that `budget` allows at the price of `client`, if a quarter are output."""
    usd_per_token = (client.compute_cost(750, 250) or 0) / 1000
    return min(budget.max_tokens, budget.max_usd / usd_per_token) if usd_per_token else budget.max_tokens


def _is_context_overflow(prompt: Prompt, completion: Completion) -> bool:
    """Return whether the server's context window overflowed without the server reporting an error."""
    if completion.truncated and completion.output_tokens < prompt.max_output_tokens // 2:
        # The window filled before the output limit.
        return completion.input_tokens > prompt.max_output_tokens
    # A word is at least one token, so a lower count means that the server truncated the prompt.
    return MIN_TRUNCATED_PROMPT_TOKENS <= completion.input_tokens < len(prompt.user.split())


def _parse_completion[T: BaseModel](
    completion: Completion, output_type: type[T], validator: Callable[[T], None] | None
) -> T | RejectedOutput:
    if completion.refused:
        return RejectedOutput("the model declined", refused=True)
    if completion.truncated:
        return RejectedOutput("it was cut off at the output limit, so be briefer", truncated=True)
    try:
        output = parse_llm_output(completion.text, output_type)
        if validator:
            validator(output)
    except InvalidLlmOutput as error:
        return RejectedOutput(str(error))
    return output
