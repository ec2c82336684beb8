"""Classifies each claim of a pitch deck as corroborated, contradicted, self-reported or unknown."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from app.engine.calls.budget import BUDGET_SPENT
from app.errors import CallFailed
from app.evidence.conflicts.detection import compare_numbers, extract_metric_statements
from app.evidence.conflicts.metric_terms import KNOWN_METRICS, extract_metric_terms
from app.evidence.conflicts.numeric_statements import iter_numeric_statements
from app.evidence.numeric import parse_numbers
from app.evidence.passage import Passage
from app.evidence.selection.context_packing import interleave_rankings
from app.evidence.text.common_words import is_likely_common_word
from app.evidence.text.named_entities import extract_entities
from app.evidence.text.stopwords import MULTILINGUAL_FUNCTION_WORDS
from app.evidence.text.tokenizer import count_words, tokenize_text
from app.evidence.verification.claims import check_claim
from app.providers.llm.tokenizer import estimate_tokens
from app.schemas.debate import DeckCheck, DeckState
from app.workflows.common.claims import build_citations, build_verbatim_claim
from app.workflows.common.prompt_builder import quote_value
from app.workflows.debate.analyst_context import MAX_EVIDENCE_TOKENS, AnalystContext
from app.workflows.debate.company.domains import contains_name
from app.workflows.debate.company.evidence import CompanyEvidence
from app.workflows.debate.llm_tasks import DECK_REVIEW_TASK
from app.workflows.debate.pitch_deck.claim_extraction import extract_statements

MAX_CLAIMS = 150
MIN_CLAIM_WORDS = 4
MAX_EVIDENCE_PASSAGES = 2
# Fraction of a claim's content terms that the passages cited by the LLM must contain.
MIN_CORROBORATION_FRACTION = 1 / 2
MIN_CONTRADICTION_FRACTION = 1 / 3
_FUNCTION_TERMS = frozenset(tokenize_text(" ".join(MULTILINGUAL_FUNCTION_WORDS)))
_PRONOUN_PATTERN = re.compile(r"(?:He|She|They|His|Her|Their)\b")
_FIRST_PERSON_PATTERN = re.compile(r"\b(?:we|our)\b", re.IGNORECASE)
_NON_COMPANY_SLIDE_PATTERN = re.compile(
    r"(?:the |our )?(?:problem|opportunity|market(?: size| opportunity)?|competit\w+(?: landscape)?|roadmap"
    r"|(?:financial )?(?:forecast|projection)s?|goals|targets|use of funds)",
    re.IGNORECASE,
)
# The company has no first-hand knowledge of forecasts or market sizes.
_FORECAST_OR_MARKET_PATTERN = re.compile(
    r"\b(will|plans? to|expects?|projected|projections?|forecasts?|aims?|target(s|ing)|by 20\d\d|TAM|SAM|SOM|"
    r"(market|industry) (is|size|of|worth)|addressable)\b",
    re.IGNORECASE,
)


@dataclass(slots=True)
class DeckClaim:
    """A claim of the pitch deck, with its state and the passages that corroborate or contradict it."""

    passage: Passage
    text: str
    state: DeckState
    plain_text: str
    """The claim on one line, with each number of a tile next to its label."""
    year: int
    """The year in which the deck was published, or else stored."""
    antecedent: str
    """The preceding sentence, if the claim starts with a pronoun such as "he", "she" or "they"."""
    evidence_passages: list[Passage] = field(default_factory=list)

    def to_deck_check(self) -> DeckCheck:
        return DeckCheck(
            text=self.text,
            citations=build_citations([self.passage, *self.evidence_passages]),
            state=self.state,
        )


def check_deck_numbers(evidence: CompanyEvidence) -> list[DeckClaim]:
    """Extract the deck's claims, and classify them by comparing their numbers with other sources.

    Any other source can contradict a claim, but only an independent source can corroborate it.
    """
    # Group the tables of each source. Otherwise last January's row would contradict a claim that December's
    # row confirms.
    passage_groups: dict[object, list[Passage]] = defaultdict(list)
    for passage in evidence.passages:
        if sentences := [statement.sentence.text for statement in iter_numeric_statements(passage)]:
            passage_groups[passage.source_id if sentences[-1].startswith("|") else passage].append(passage)
    claims, read_numbers_cached = _extract_claims(evidence), cache(extract_metric_statements)
    for claim in claims:
        if not parse_numbers(claim.text) or _is_non_company_claim(claim, evidence):
            continue
        claim_passage = replace(claim.passage, text=claim.plain_text)
        other_groups = [
            group for group in passage_groups.values() if group[0].source_id != claim_passage.source_id
        ]
        outcomes = [
            comparison
            for p in other_groups
            if (
                comparison := compare_numbers(
                    claim_passage, p, evidence.name, claim.year, read_numbers_cached
                )
            )
        ]
        if contradicting_passages := [passage for outcome, passage in outcomes if outcome == "differs"]:
            claim.state = "contradicted"
            claim.evidence_passages = sorted(contradicting_passages, key=evidence.is_independent)[::-1][
                :MAX_EVIDENCE_PASSAGES
            ]
        elif supporting_passages := [
            p
            for _, p in outcomes
            if evidence.is_independent(p) and _has_supported_numbers(claim, [p], evidence)
        ]:
            claim.state, claim.evidence_passages = "corroborated", supporting_passages[:MAX_EVIDENCE_PASSAGES]
    return claims


def _is_non_company_claim(claim: DeckClaim, evidence: CompanyEvidence) -> bool:
    """Return whether `claim` is on a slide such as "Market" and does not refer to the company.

    For example, "20,000 pharmacies" on the market slide is not a metric of the company.
    """
    has_no_subject = not (
        _FIRST_PERSON_PATTERN.search(claim.text) or contains_name(claim.text, evidence.name)
    )
    return has_no_subject and bool(_NON_COMPANY_SLIDE_PATTERN.fullmatch(claim.passage.section or ""))


async def review_deck_claims(context: AnalystContext, claims: Sequence[DeckClaim]) -> list[str]:
    """Classify with the LLM the `claims` that the numeric check did not resolve, updating them in place.

    Returns a list of partial-result reasons, which is empty unless the budget is exhausted.
    """
    evidence = context.evidence
    deck_source_ids = {source.id for source, _ in evidence.deck_texts}
    other_passages = [
        passage
        for passage in interleave_rankings(evidence.passages_by_topic.values())
        if passage.source_id not in deck_source_ids
    ]
    remaining_tokens = (
        context.prompt_builder.llm.get_evidence_token_budget(DECK_REVIEW_TASK, context.format_subject()) // 2
    )
    claims_by_number: dict[int, DeckClaim] = {}
    for claim in claims:
        if (
            not claim.evidence_passages
            and (remaining_tokens := remaining_tokens - estimate_tokens(claim.text) - 5) > 0
        ):
            claims_by_number[len(claims_by_number) + 1] = claim
    if not (other_passages and claims_by_number):
        return []
    prompt_suffix = "\n".join(
        [
            context.format_subject(),
            "Claims:",
            *(f"{number}. {quote_value(claim.text)}" for number, claim in claims_by_number.items()),
        ]
    )
    prompt_passages = await context.prompt_builder.pack_passages(
        DECK_REVIEW_TASK, prompt_suffix, other_passages, MAX_EVIDENCE_TOKENS
    )
    try:
        output, prompt_passages = await context.prompt_builder.call_llm_with_truncation(
            DECK_REVIEW_TASK, prompt_suffix, prompt_passages
        )
    except CallFailed as failure:
        if failure.code != BUDGET_SPENT:
            raise
        return [f"{failure.message} The deck was checked by its figures only."]
    for check in output.checks:
        cited_passages, _ = prompt_passages.resolve_labels(check.cites)
        if (reviewed_claim := claims_by_number.get(check.number)) and (
            evidence_passages := _select_evidence(reviewed_claim, check.state, cited_passages, evidence)
        ):
            reviewed_claim.state, reviewed_claim.evidence_passages = check.state, evidence_passages
    return []


def _has_supported_numbers(claim: DeckClaim, passages: Sequence[Passage], evidence: CompanyEvidence) -> bool:
    """Return whether `passages` support every number in `claim`.

    Named entities are not checked, because capitalization on a slide does not identify them.
    """
    numbers_text = " and ".join(claim.text[number.start : number.end] for number in parse_numbers(claim.text))
    return not check_claim(numbers_text, passages, evidence.name)


def _select_evidence(
    claim: DeckClaim, state: DeckState, cited_passages: Sequence[Passage], evidence: CompanyEvidence
) -> list[Passage]:
    """Return the `cited_passages` that share enough content terms with `claim` to justify `state`."""
    company_terms = _extract_content_terms(evidence.name)
    content_terms = _extract_content_terms(claim.plain_text) - company_terms
    entity_terms = _extract_entity_terms(claim.plain_text) - company_terms
    passage_terms = {passage: _extract_content_terms(passage.text) for passage in cited_passages}
    if state == "contradicted":
        # A contradiction is worded differently from the claim, so it only needs the same entity or metric.
        key_terms = (
            entity_terms
            | (_extract_entity_terms(claim.antecedent) - company_terms)
            | (content_terms & KNOWN_METRICS)
        )
        min_matches = max(1, len(content_terms) * MIN_CONTRADICTION_FRACTION)
        return [
            p
            for p in passage_terms
            if key_terms & passage_terms[p] or len(content_terms & passage_terms[p]) >= min_matches
        ][:MAX_EVIDENCE_PASSAGES]
    relevant_passages = [
        p for p in passage_terms if evidence.is_independent(p) and content_terms & passage_terms[p]
    ]
    relevant_passages = sorted(
        relevant_passages, key=lambda passage: -len(content_terms & passage_terms[passage])
    )[:MAX_EVIDENCE_PASSAGES]
    evidence_terms = frozenset().union(*(passage_terms[passage] for passage in relevant_passages))
    is_covered = (
        entity_terms <= evidence_terms
        and len(content_terms & evidence_terms) >= len(content_terms) * MIN_CORROBORATION_FRACTION
    )
    return (
        relevant_passages if is_covered and _has_supported_numbers(claim, relevant_passages, evidence) else []
    )


def _extract_content_terms(text: str) -> frozenset[str]:
    return frozenset(term for term in extract_metric_terms(text) - _FUNCTION_TERMS if not term[0].isdigit())


def _extract_entity_terms(text: str) -> frozenset[str]:
    """Return the terms of the named entities in `text`, except common words, which slides also capitalize."""
    words = [word for entity in extract_entities(text) if entity.is_certain for word in entity.words]
    return _extract_content_terms(" ".join(word for word in words if not is_likely_common_word(word)))


def _extract_claims(evidence: CompanyEvidence) -> list[DeckClaim]:
    claims_by_text: dict[str, DeckClaim] = {}
    for source, deck_text in evidence.deck_texts:
        year, previous_text = (source.published_at or source.retrieved_at).year, ""
        for statement, plain_text in extract_statements(source, deck_text):
            text = " ".join(build_verbatim_claim(statement).text.split())
            is_assertion = count_words(text) >= MIN_CLAIM_WORDS or (
                parse_numbers(text) and count_words(text) > 1
            )
            if is_assertion and not text.endswith(("?", ":")):
                state: DeckState = "unknown" if _FORECAST_OR_MARKET_PATTERN.search(text) else "self_reported"
                antecedent = previous_text if _PRONOUN_PATTERN.match(text) else ""
                claims_by_text.setdefault(
                    text, DeckClaim(statement, text, state, plain_text, year, antecedent)
                )
            previous_text = previous_text if _PRONOUN_PATTERN.match(text) else text
    # If there are more than `MAX_CLAIMS` claims, prefer those with numbers.
    selected_texts = set(sorted(claims_by_text, key=lambda text: not parse_numbers(text))[:MAX_CLAIMS])
    return [claim for text, claim in claims_by_text.items() if text in selected_texts]
