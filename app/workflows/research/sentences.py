"""Converts an LLM's sentences to claims, and links each to the calculations and claims that it relies on."""

from collections.abc import Sequence
from dataclasses import replace

from app.evidence.numeric import parse_numbers
from app.workflows.common.claims import UnverifiedClaim, parse_claim
from app.workflows.common.prompt_builder import PromptPassages
from app.workflows.research.llm_tasks import ReportedFinding, Sentence

MAX_BASIS_CLAIMS = 8


def parse_sentence(
    sentence: Sentence | ReportedFinding, prompt_passages: PromptPassages, columns: tuple[str, ...] = ()
) -> UnverifiedClaim:
    return replace(
        parse_claim(sentence.text, sentence.cites, prompt_passages, columns),
        expressions=[expression for expression in dict.fromkeys(sentence.calculations) if expression.strip()],
        is_judgement=isinstance(sentence, Sentence) and sentence.judgement,
    )


def link_claims(
    claims: Sequence[UnverifiedClaim], earlier_claims: Sequence[UnverifiedClaim], user_input: str
) -> list[UnverifiedClaim]:
    """Return `claims`, with the evidence that each takes from the others or from `earlier_claims`.

    A claim that restates a computed value gets its expression and inputs. A judgement without a `basis` rests
    on the other `claims` that share its passages, or on all of them if it cites none.
    """
    calculations = [
        (calculation, claim)
        for claim in [*claims, *earlier_claims]
        if claim.expressions
        for calculation in claim.run_checks(user_input).calculations
    ]
    facts = [claim for claim in claims if not (claim.is_judgement or claim.is_code) and claim.passages]
    linked_claims = []
    for claim in claims:
        if claim.is_judgement and not claim.basis:
            basis = [fact for fact in facts if not claim.passages or set(fact.passages) & set(claim.passages)]
            basis = basis[:MAX_BASIS_CLAIMS]
            claim = add_evidence(claim, [] if claim.passages else basis)
            claim = replace(claim, basis=[fact.statement for fact in basis])
        if calculations and (result := claim.run_checks(user_input)).reason:
            cited_numbers = [number for passage in claim.passages for number in parse_numbers(passage.text)]
            # Where two calculations have the same result, the one from the same passages is meant.
            candidates = sorted(
                calculations, key=lambda pair: not set(pair[1].passages) <= set(claim.passages)
            )
            for number in parse_numbers(claim.statement):
                is_explained = any(item.is_stated_as(number) for item in result.calculations)
                if number.is_year or is_explained or any(map(number.matches_value, cited_numbers)):
                    continue
                for calculation, donor in [pair for pair in candidates if pair[0].is_stated_as(number)][:1]:
                    expressions = list(dict.fromkeys([*claim.expressions, calculation.expression]))
                    claim = replace(add_evidence(claim, [donor]), expressions=expressions)
        linked_claims.append(claim)
    return linked_claims


def add_evidence(claim: UnverifiedClaim, donors: Sequence[UnverifiedClaim]) -> UnverifiedClaim:
    """Return `claim` citing the passages of `donors` too."""
    return replace(
        claim,
        passages=list(dict.fromkeys(passage for item in (claim, *donors) for passage in item.passages)),
        source_metadata=list(
            dict.fromkeys(text for item in (claim, *donors) for text in item.source_metadata)
        ),
    )
