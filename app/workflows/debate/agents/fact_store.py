"""The verified facts of all analysts, shared so that every agent can cite any of them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from app.evidence.passage import Passage
from app.providers.llm.tokenizer import estimate_tokens
from app.schemas.results import Citation, Claim
from app.workflows.common.claims import UnverifiedClaim, build_verbatim_claim, clean_uncited_text
from app.workflows.common.prompt_builder import quote_value
from app.workflows.common.report_sections import truncate_words
from app.workflows.debate.company.evidence import CompanyEvidence
from app.workflows.debate.llm_tasks import Judgement
from app.workflows.debate.pitch_deck.claim_review import DeckClaim

MAX_QUOTED_WORDS = 60
_FACT_IDS_PATTERN = re.compile(r" ?[\[(][fm]\d+(?:, ?[fm]\d+)*[\])]")


@dataclass(frozen=True, slots=True)
class Fact:
    """A citable fact. `claims` is a single claim, or the sides of a contradiction."""

    id: str
    text: str
    provenance: str
    claims: Sequence[Claim]
    passages: Sequence[Passage]

    @property
    def prompt_line(self) -> str:
        return f"{self.id} ({self.provenance}): {quote_value(self.text)}"


@dataclass(frozen=True, slots=True)
class GroundedJudgement:
    """A judgement with the facts that support it."""

    text: str
    facts: Sequence[Fact]
    rebuts: str | None = None

    @property
    def passages(self) -> list[Passage]:
        return list(dict.fromkeys(passage for fact in self.facts for passage in fact.passages))

    def to_unverified_claim(self) -> UnverifiedClaim:
        computed_facts = [fact.text for fact in self.facts if fact.provenance == "computed"]
        return UnverifiedClaim(self.text, self.passages, is_judgement=True, computed_facts=computed_facts)


class FactStore:
    """Assigns IDs (`f1`, `f2`, ...) to the deck's contradictions and then to the analysts' claims."""

    def __init__(
        self,
        evidence: CompanyEvidence,
        deck_claims: Sequence[DeckClaim],
        claims_by_analyst: Iterable[Sequence[Claim]],
    ) -> None:
        self.facts: dict[str, Fact] = {}
        self._titles = {
            passage.source_id: passage.title for passage in [*evidence.passages, *evidence.market_passages]
        }
        self._titles |= {source.id: source.title for source, _ in evidence.deck_texts}
        for claim in deck_claims:
            if claim.state == "contradicted":
                sides = [
                    build_verbatim_claim(passage) for passage in (claim.passage, *claim.evidence_passages)
                ]
                other_labels = [
                    "An independent source" if evidence.is_independent(p) else "Another company document"
                    for p in claim.evidence_passages
                ]
                versions = zip(["The deck", *other_labels], sides, strict=True)
                text = " ".join(
                    f"{label} says “{truncate_words(side.text, MAX_QUOTED_WORDS)}”"
                    for label, side in versions
                )
                self._add_fact(text, "contradiction", sides)
        # Interleave the analysts' claims, so that a truncated prompt keeps some from each.
        claims = {
            claim.text: claim
            for claim_group in zip_longest(*claims_by_analyst)
            for claim in claim_group
            if claim
        }
        for analyst_claim in claims.values():
            is_independent = any(
                citation.source_id not in evidence.self_reported_ids for citation in analyst_claim.citations
            )
            self._add_fact(
                analyst_claim.text,
                "computed"
                if analyst_claim.computation
                else "independent"
                if is_independent
                else "self-reported",
                [analyst_claim],
            )

    def _add_fact(self, text: str, provenance: str, claims: Sequence[Claim]) -> None:
        fact_id = f"f{len(self.facts) + 1}"
        passages = [self._build_passage(citation) for claim in claims for citation in claim.citations]
        self.facts[fact_id] = Fact(fact_id, text, provenance, claims, passages)

    def _build_passage(self, citation: Citation) -> Passage:
        return Passage(
            citation.source_id,
            citation.start,
            citation.end,
            citation.quote,
            self._titles[citation.source_id],
            citation.section,
            citation.page,
        )

    def format_prompt_lines(self, token_budget: int) -> list[str]:
        """Return the prompt lines of the leading facts that fit in `token_budget`."""
        lines = []
        for fact in self.facts.values():
            if (token_budget := token_budget - estimate_tokens(fact.prompt_line) - 1) < 0:
                break
            lines.append(fact.prompt_line)
        return lines

    def get_facts(self, ids: Iterable[str]) -> list[Fact]:
        """Return the facts with the given `ids`, ignoring unknown and repeated IDs."""
        return [
            self.facts[id_] for id_ in dict.fromkeys(id_.strip().lower() for id_ in ids) if id_ in self.facts
        ]

    def ground_judgement(self, judgement: Judgement, user_input: str) -> tuple[GroundedJudgement, str | None]:
        """Return `judgement` with its facts resolved, and its rejection reason, or None if it is valid."""
        grounded_judgement = GroundedJudgement(
            clean_uncited_text(_FACT_IDS_PATTERN.sub("", judgement.text), keep_urls=True),
            self.get_facts(judgement.facts),
        )
        return grounded_judgement, grounded_judgement.to_unverified_claim().find_rejection_reason(user_input)
