"""Verifies LLM-written sentences with deterministic checks and an LLM support check.

A sentence that fails gets one repair attempt, and is rejected if it fails again.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from app.concurrency import run_cpu_bound
from app.engine.calls.budget import BUDGET_SPENT, BudgetStage
from app.engine.calls.llm import PROMPT_TOO_LARGE, LlmTask
from app.engine.calls.llm_output import InvalidLlmOutput
from app.engine.durability.steps import gather_or_raise
from app.errors import CallFailed
from app.evidence.passage import Passage
from app.evidence.text.tokenizer import tokenize_text
from app.providers.llm.tokenizer import estimate_tokens
from app.schemas.results import Claim, RejectedClaim
from app.workflows.common.claims import UnverifiedClaim, clean_uncited_text, parse_claim
from app.workflows.common.prompt_builder import (
    SHARED_PROMPTS_DIRECTORY,
    PromptBuilder,
    PromptPassages,
    quote_value,
    read_prompt,
)


class Verdict(BaseModel):
    number: int
    problem: str | None
    supported: bool


class Support(BaseModel):
    verdicts: list[Verdict]


class Repair(BaseModel):
    number: int
    text: str | None
    cites: list[str]

    def list_expressions(self) -> list[str]:
        return []


class Repairs(BaseModel):
    repairs: Sequence[Repair]


SUPPORT_TASK = LlmTask(
    "support",
    read_prompt(SHARED_PROMPTS_DIRECTORY / "support.md"),
    Support,
    BudgetStage.VERIFY,
    1200,
    role="check",
)
REPAIR_TASK = LlmTask(
    "repair",
    read_prompt(SHARED_PROMPTS_DIRECTORY / "repair.md"),
    Repairs,
    BudgetStage.VERIFY,
    1500,
    role="check",
)
TOKENS_PER_VERDICT = 35
TOKENS_PER_REPAIR = 110
LINE_OVERHEAD_TOKENS = 60  # a sentence's number, labels and rejection reason
TOKENS_PER_CALCULATION = 110  # its expression, value and cell locations
MAX_EXTRA_PASSAGES = 2
LLM_CHECK_SKIPPED_MESSAGE = "Some sentences were checked by code only: the model's check was out of reach."


@dataclass(slots=True)
class VerificationResult:
    """The result of verification. `accepted` is keyed by each claim's index in the input sequence."""

    accepted: dict[int, tuple[UnverifiedClaim, Claim]] = field(default_factory=dict)
    rejected: list[RejectedClaim] = field(default_factory=list)
    partial_reasons: list[str] = field(default_factory=list)
    repaired_count: int = 0


class ClaimVerifier:
    """Checks and repairs unverified claims.

    `user_input` is the user's own text, whose names and numbers need not occur in a cited passage.
    `prompt_header` precedes the sentences in each prompt.
    """

    def __init__(
        self,
        prompt_builder: PromptBuilder,
        user_input: str,
        stage: BudgetStage = BudgetStage.VERIFY,
        support_task: LlmTask[Support] = SUPPORT_TASK,
        repair_task: LlmTask[Any] = REPAIR_TASK,
        prompt_header: Sequence[str] = (),
    ) -> None:
        self._prompt_builder = prompt_builder
        self._user_input = user_input
        self._prompt_header = prompt_header
        self._support_task = replace(support_task, stage=stage)
        self._repair_task: LlmTask[Repairs] = replace(repair_task, stage=stage)

    async def verify_claims(
        self, claims: Sequence[UnverifiedClaim], is_quick: bool = False
    ) -> VerificationResult:
        """Check `claims`, repair each failing one once, and reject those that still fail.

        `is_quick` shortens the chain from three LLM calls to two: claims that code rejects are repaired while
        the LLM checks the others, and those that the LLM rejects are not repaired.
        """
        result, claims_by_index = VerificationResult(), dict(enumerate(claims))
        reasons = await self.find_rejection_reasons(claims_by_index)
        valid_claims = {index: claim for index, claim in claims_by_index.items() if index not in reasons}
        support_check = self._check_support(valid_claims, result, accept_unjudged=True)
        if is_quick:
            steps: list[Awaitable[Any]] = [support_check, self.repair_claims(claims_by_index, dict(reasons))]
            support_reasons, repaired_claims = await gather_or_raise(steps)
            reasons |= support_reasons
        else:
            reasons |= await support_check
            repaired_claims = await self.repair_claims(claims_by_index, reasons)
        await self._check_support(repaired_claims, result, accept_unjudged=False)
        result.repaired_count = len(repaired_claims.keys() & result.accepted.keys())
        result.rejected = [
            RejectedClaim(text=claims[index].statement, reason=reason)
            for index, reason in sorted(reasons.items())
            if index not in result.accepted
        ]
        return result

    async def find_rejection_reasons(self, claims: Mapping[int, UnverifiedClaim]) -> dict[int, str]:
        """Return, by index, why each of `claims` that fails the deterministic checks does so."""

        def run_checks() -> dict[int, str]:
            reasons = (
                (index, claim.find_rejection_reason(self._user_input)) for index, claim in claims.items()
            )
            return {index: reason for index, reason in reasons if reason}

        return await run_cpu_bound(run_checks) if claims else {}

    async def repair_claims(
        self, claims: Mapping[int, UnverifiedClaim], reasons: Mapping[int, str]
    ) -> dict[int, UnverifiedClaim]:
        """Return the LLM's rewrites of the claims in `reasons` that differ and pass the code checks."""
        failed_claims = {index: claims[index] for index in sorted(reasons) if not claims[index].is_code}
        rewrites = await self._rewrite_claims(failed_claims, reasons)
        rewrites = {
            index: claim for index, claim in rewrites.items() if not claim.is_unchanged_from(claims[index])
        }
        remaining_reasons = await self.find_rejection_reasons(rewrites)
        return {index: claim for index, claim in rewrites.items() if index not in remaining_reasons}

    async def _check_support(
        self, claims: Mapping[int, UnverifiedClaim], result: VerificationResult, accept_unjudged: bool
    ) -> dict[int, str]:
        """Add the claims that the LLM finds supported to `result`, and return the others' reasons by index.

        `accept_unjudged` also accepts a claim that gets no verdict.
        """
        verdicts = await self._run_in_batches(
            self._support_task, claims, TOKENS_PER_VERDICT, self._judge_support
        )
        reasons = {}
        for index, claim in claims.items():
            verdict = verdicts.get(index)
            if verdict and not verdict.supported:
                explanation = clean_uncited_text(verdict.problem or "")
                reasons[index] = (
                    f"A model judged that the cited passages do not support it. {explanation}".strip()
                )
            elif verdict:
                result.accepted[index] = claim, claim.to_claim(self._user_input, "model_support")
            elif accept_unjudged:
                result.accepted[index] = claim, claim.to_claim(self._user_input)
                result.partial_reasons[:] = [LLM_CHECK_SKIPPED_MESSAGE]
        return reasons

    def _describe_derivation(self, claim: UnverifiedClaim) -> dict[str, Sequence[str]]:
        calculations = claim.run_checks(self._user_input).calculations if claim.expressions else ()
        fields = {"calculations": [item.describe_result() for item in calculations], "basis": claim.basis}
        return {name: values for name, values in fields.items() if values}

    async def _judge_support(
        self, batch: Mapping[int, UnverifiedClaim], prompt_passages: PromptPassages
    ) -> dict[int, Verdict]:
        """Return the LLM's verdict on whether each claim's passages support it, keyed like `batch`."""
        index_by_number = dict(enumerate(batch, 1))
        lines = [
            quote_value(
                {
                    "number": number,
                    "text": batch[index].statement,
                    "cites": prompt_passages.get_labels(batch[index].passages),
                }
                | (
                    {"judgement": True, "computed": batch[index].computed_facts}
                    if batch[index].is_judgement
                    else {}
                )
                | self._describe_derivation(batch[index])
            )
            for number, index in index_by_number.items()
        ]

        def validate_verdicts(output: Support) -> None:
            if sorted(verdict.number for verdict in output.verdicts) != list(index_by_number):
                raise InvalidLlmOutput(
                    f"give exactly one verdict for each sentence, numbered 1 to {len(index_by_number)}"
                )

        output = await self._prompt_builder.call_llm(
            self._support_task,
            "\n".join([*self._prompt_header, "Sentences:", *lines]),
            prompt_passages,
            validate_verdicts,
        )
        return {index_by_number[verdict.number]: verdict for verdict in output.verdicts}

    async def _rewrite_claims(
        self, failed_claims: Mapping[int, UnverifiedClaim], reasons: Mapping[int, str]
    ) -> dict[int, UnverifiedClaim]:
        """Return the LLM's rewrites of `failed_claims` by index, omitting claims that it did not rewrite."""

        async def repair_batch(
            batch: Mapping[int, UnverifiedClaim], prompt_passages: PromptPassages
        ) -> dict[int, UnverifiedClaim]:
            index_by_number = dict(enumerate(batch, 1))
            lines = [
                quote_value(
                    {
                        "number": number,
                        "text": batch[index].text,
                        "cites": prompt_passages.get_labels(failed_claims[index].passages),
                    }
                    | ({"columns": batch[index].columns} if batch[index].columns else {})
                    | ({"calculations": batch[index].expressions} if batch[index].expressions else {})
                    | {"problem": reasons[index]}
                )
                for number, index in index_by_number.items()
            ]
            output = await self._prompt_builder.call_llm(
                self._repair_task, "\n".join([*self._prompt_header, "Sentences:", *lines]), prompt_passages
            )
            return {
                index: batch[index].apply_repair(
                    replace(
                        parse_claim(repair.text, repair.cites, prompt_passages),
                        expressions=repair.list_expressions(),
                    )
                )
                for repair in output.repairs
                if repair.text and (index := index_by_number.get(repair.number)) is not None
            }

        expanded_claims = {
            index: replace(claim, passages=_add_similar_passages(claim))
            for index, claim in failed_claims.items()
        }
        return await self._run_in_batches(
            self._repair_task,
            {
                index: claim
                for index, claim in expanded_claims.items()
                if claim.passages and clean_uncited_text(claim.text)
            },
            TOKENS_PER_REPAIR,
            repair_batch,
        )

    async def _run_in_batches[T: BaseModel, V](
        self,
        task: LlmTask[T],
        claims: Mapping[int, UnverifiedClaim],
        output_tokens_per_claim: int,
        process_batch: Callable[[Mapping[int, UnverifiedClaim], PromptPassages], Awaitable[dict[int, V]]],
    ) -> dict[int, V]:
        """Call `process_batch` on batches of `claims` that fit the token limits, and merge the results.

        A batch that is refused as too large is split in half. A claim has no entry in the result if the run's
        budget is exhausted or its prompt is too large on its own.
        """
        count_tokens = await self._prompt_builder.build_token_counter(
            [p for claim in claims.values() for p in claim.passages]
        )
        passage_tokens = {
            p: count_tokens(p) for p in dict.fromkeys(p for claim in claims.values() for p in claim.passages)
        }
        line_tokens = {
            index: estimate_tokens(" ".join([claim.statement, *claim.basis]))
            + LINE_OVERHEAD_TOKENS
            + TOKENS_PER_CALCULATION * len(claim.expressions)
            for index, claim in claims.items()
        }
        token_budget = self._prompt_builder.llm.get_evidence_token_budget(
            task, "\n".join(self._prompt_header)
        )
        max_batch_size = max(
            1, self._prompt_builder.llm.get_output_token_limit(task) // output_tokens_per_claim
        )

        def get_cited_passages(indexes: list[int]) -> list[Passage]:
            return list(dict.fromkeys(passage for index in indexes for passage in claims[index].passages))

        def count_batch_tokens(indexes: list[int]) -> int:
            return sum(line_tokens[index] for index in indexes) + sum(
                passage_tokens[passage] for passage in get_cited_passages(indexes)
            )

        async def run_batch(batch: list[int]) -> dict[int, V]:
            results: dict[int, V] = {}
            pending_batches = [batch]
            while pending_batches:
                indexes = pending_batches.pop()
                try:
                    prompt_passages = self._prompt_builder.label_passages(
                        get_cited_passages(indexes), passage_tokens.__getitem__
                    )
                    results |= await process_batch({p: claims[p] for p in indexes}, prompt_passages)
                except CallFailed as failure:
                    if failure.code == PROMPT_TOO_LARGE and len(indexes) > 1:
                        pending_batches += indexes[len(indexes) // 2 :], indexes[: len(indexes) // 2]
                    elif failure.code not in (BUDGET_SPENT, PROMPT_TOO_LARGE):
                        raise
            return results

        batches: list[list[int]] = []
        for index in claims:
            if (
                batches
                and len(batches[-1]) < max_batch_size
                and count_batch_tokens([*batches[-1], index]) <= token_budget
            ):
                batches[-1].append(index)
            else:
                batches.append([index])
        return {
            index: value
            for results in await gather_or_raise(map(run_batch, batches))
            for index, value in results.items()
        }


def _add_similar_passages(claim: UnverifiedClaim) -> list[Passage]:
    """Return the passages that `claim` cites, plus the uncited ones that share the most terms with it.

    A true sentence often cites the wrong passage.
    """
    claim_terms = set(tokenize_text(claim.text))
    uncited_passages = [passage for passage in claim.available_passages if passage not in claim.passages]
    uncited_passages.sort(key=lambda passage: -len(claim_terms.intersection(tokenize_text(passage.text))))
    return [*claim.passages, *uncited_passages[:MAX_EXTRA_PASSAGES]]
