"""The context that analyst agents share: company evidence, LLM access and output verification."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from pydantic import BaseModel

from app.engine.calls.budget import BUDGET_SPENT, BudgetStage
from app.engine.calls.llm import LlmTask
from app.errors import CallFailed
from app.evidence.passage import Passage
from app.schemas.debate import Message, Score
from app.schemas.requests import RiskTolerance
from app.schemas.results import Claim, RejectedClaim
from app.workflows.common.claim_verifier import ClaimVerifier
from app.workflows.common.claims import Sentence, parse_claim
from app.workflows.common.prompt_builder import PromptBuilder, PromptPassages, quote_value
from app.workflows.debate.company.evidence import CompanyEvidence
from app.workflows.debate.llm_tasks import Scored

MAX_EVIDENCE_TOKENS = 4500
RISK_INSTRUCTIONS = {
    "risk_neutral": (
        "Weigh upside and downside alike. An unconfirmed but plausible claim counts for something, and a "
        "large possible outcome can make up for a real chance of failure."
    ),
    "risk_averse": (
        "A loss weighs more than a missed gain. Give little credit for what only the company says, take the "
        "worse of two conflicting figures, and treat a serious open risk as decisive."
    ),
}


def format_risk_instructions(risk_tolerance: RiskTolerance) -> str:
    return f"The fund's stance is {risk_tolerance}. {RISK_INSTRUCTIONS[risk_tolerance]}"


@dataclass(slots=True)
class VerifiedSentences:
    """The verification result of one LLM output. `accepted` is keyed by the `id()` of each sentence."""

    accepted: dict[int, Claim] = field(default_factory=dict)
    rejected: list[RejectedClaim] = field(default_factory=list)
    partial_reasons: list[str] = field(default_factory=list)

    def get_claim(self, sentence: Sentence | None) -> Claim | None:
        """Return the verified claim for `sentence`, or None if it is missing or was rejected."""
        return self.accepted.get(id(sentence))

    def get_claims(self, sentences: Iterable[Sentence]) -> list[Claim]:
        return list(filter(None, map(self.get_claim, sentences)))

    def get_score(self, sentence: Scored | None) -> Score:
        """Return the score of `sentence`, or an unknown score unless its reason passed verification."""
        if sentence and (reason := self.get_claim(sentence)):
            return Score(value=sentence.score, reason=reason.text, citations=reason.citations)
        return Score()


@dataclass(frozen=True, slots=True)
class AnalystOutput:
    """The result of one analyst agent. `interim` is returned only if the request sets `debug`."""

    message: Message
    interim: dict[str, Any]
    verifications: Sequence[VerifiedSentences]


@dataclass(frozen=True, slots=True)
class AnalystContext:
    """The inputs that the analyst agents share and never modify."""

    evidence: CompanyEvidence
    prompt_builder: PromptBuilder
    today: date

    def format_subject(self) -> str:
        """Return the prompt lines that state the date and the company."""
        company_fields = {
            "name": self.evidence.name,
            "website": self.evidence.website,
            "sector": self.evidence.sector,
        }
        return (
            f"Today is {self.today}.\nCompany: "
            f"{quote_value({name: value for name, value in company_fields.items() if value})}"
        )

    async def generate_verified_output[T: BaseModel](
        self, task: LlmTask[T], passages: Sequence[Passage], risk_tolerance: RiskTolerance, empty_output: T
    ) -> tuple[T, VerifiedSentences]:
        """Run `task` on `passages`, and return its output with the verification of its sentences.

        If there are no passages or the budget is exhausted, the output is `empty_output`.
        """
        if not passages:
            return empty_output, VerifiedSentences()
        prompt_suffix = f"{self.format_subject()}\n{format_risk_instructions(risk_tolerance)}"
        prompt_passages = await self.prompt_builder.pack_passages(
            task, prompt_suffix, passages, MAX_EVIDENCE_TOKENS
        )
        try:
            output, prompt_passages = await self.prompt_builder.call_llm_with_truncation(
                task, prompt_suffix, prompt_passages
            )
        except CallFailed as failure:
            if failure.code != BUDGET_SPENT:
                raise
            return empty_output, VerifiedSentences(
                partial_reasons=[f"{failure.message} Not analysed: {task.name.replace('_', ' ')}."]
            )
        return output, await self._verify_sentences(list(_iter_sentences(output)), prompt_passages)

    async def _verify_sentences(
        self, sentences: list[Sentence], prompt_passages: PromptPassages
    ) -> VerifiedSentences:
        claims = [parse_claim(sentence.text, sentence.cites, prompt_passages) for sentence in sentences]
        verification = await ClaimVerifier(
            self.prompt_builder, self.evidence.name, BudgetStage.DEBATE
        ).verify_claims(claims)
        accepted_claims = {
            id(sentences[index]): claim for index, (_, claim) in sorted(verification.accepted.items())
        }
        return VerifiedSentences(accepted_claims, verification.rejected, verification.partial_reasons)


def _iter_sentences(value: object) -> Iterable[Sentence]:
    """Yield each `Sentence` nested in the model or list `value`."""
    if isinstance(value, Sentence):
        yield value
    elif isinstance(value, BaseModel | list):
        for item in value if isinstance(value, list) else dict(value).values():
            yield from _iter_sentences(item)
