"""Converts LLM-written sentences and source passages to claims with exact citation spans."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel

from app.evidence.numeric import parse_numbers
from app.evidence.passage import Passage
from app.evidence.tables.queries import QueryResult
from app.evidence.text.quote_formatter import format_quote_blocks
from app.evidence.verification.written_claims import URL_PATTERN, CheckResult, WrittenClaim
from app.schemas.results import Check, Citation, Claim, Computation
from app.workflows.common.prompt_builder import LABEL_PATTERN, PromptPassages

CELL_SEPARATOR = " | "
MAX_UNCITED_CHARACTERS = 400

_LABEL_GROUP_PATTERN = re.compile(
    rf"\s?[\[(]?{LABEL_PATTERN.pattern}(?:[,; ]+{LABEL_PATTERN.pattern})*[\])]?"
)
_BULLET_PATTERN = re.compile(r"^(?:[-*•]|\d{1,2}[.)])(?= (?!\w+ \d{4})[^\W\d]| `) |^[-*•] ")
_CITATION_MARKER_PATTERN = re.compile(r"(?:\s|(?<=[.\]]))\[\d{1,3}(?:, ?\d{1,3})*\]")


class Sentence(BaseModel):
    text: str
    cites: list[str]


@dataclass(frozen=True, slots=True)
class UnverifiedClaim:
    """A sentence that has not been verified yet.

    If `columns` is set, it is a table row and `text` holds its cells joined by `CELL_SEPARATOR`.
    """

    text: str
    passages: Sequence[Passage]
    has_unknown_citation: bool = False
    available_passages: Sequence[Passage] = ()
    columns: tuple[str, ...] = ()
    is_judgement: bool = False
    computed_facts: Sequence[str] = ()
    """Facts that code computed from the passages. The sentence may use them as evidence too."""
    source_metadata: Sequence[str] = ()
    expressions: Sequence[str] = ()
    """Arithmetic on the cited numbers, each of whose results the sentence states."""
    basis: Sequence[str] = ()
    """The statements of the claims that this one was drawn from."""
    is_code: bool = False

    @property
    def cells(self) -> tuple[str, ...]:
        return tuple(self.text.split(CELL_SEPARATOR)) if self.columns else ()

    @property
    def statement(self) -> str:
        """The text, with each cell of a table row prefixed by its column name."""
        if len(self.cells) != len(self.columns) or not self.columns:
            return self.text
        return "; ".join(f"{column}: {cell}" for column, cell in zip(self.columns, self.cells, strict=True))

    def apply_repair(self, repair: UnverifiedClaim) -> UnverifiedClaim:
        """Return a copy with the text and citations of `repair`."""
        return replace(
            self,
            text=repair.text,
            passages=repair.passages,
            has_unknown_citation=repair.has_unknown_citation,
            source_metadata=repair.source_metadata,
            expressions=repair.expressions,
        )

    def is_unchanged_from(self, original: UnverifiedClaim) -> bool:
        """Return whether the text and the citations are the same as those of `original`."""
        same_citations = set(self.passages) == set(original.passages) and not original.has_unknown_citation
        return (self.text, list(self.expressions)) == (
            original.text,
            list(original.expressions),
        ) and same_citations

    def run_checks(self, user_input: str) -> CheckResult:
        """Run the deterministic checks. `user_input` is the user's own text."""
        if self.has_unknown_citation:
            return CheckResult("It cites a passage that does not exist.")
        if self.passages and len(self.cells) != len(self.columns) and any(map(str.isalnum, self.text)):
            return CheckResult(f"The row does not have {len(self.columns)} cells.")
        if self.is_code and not _is_copied_code(self.text, self.passages):
            return CheckResult("Each line of a code block must be copied from the cited passages.")
        return self._to_written_claim().run_checks(user_input)

    def find_rejection_reason(self, user_input: str) -> str | None:
        return self.run_checks(user_input).reason

    def to_claim(self, user_input: str, *checks: Check) -> Claim:
        """Convert to a verified `Claim` that lists `checks` after the deterministic ones."""
        written_claim = self._to_written_claim()
        if not self.is_judgement:
            written_claim = written_claim.narrow_to_rows(user_input)
        passages = written_claim.passages
        computations = [
            calculation.to_computation() for calculation in written_claim.find_calculations(user_input)
        ]
        computations += [
            Computation(
                operation="query", inputs=[], value=None, formula=p.sql, citation_index=index, rows=p.text
            )
            for index, p in enumerate(passages)
            if isinstance(p, QueryResult)
        ]
        checks = ("recomputed", *checks) if computations else checks
        checks += ("judgement",) if self.is_judgement else ()
        return Claim(
            text=self.statement,
            citations=build_citations(passages),
            checks=["citations", "facts", *checks],
            computation=computations[0] if computations else None,
            further_computations=computations[1:],
        )

    def _to_written_claim(self) -> WrittenClaim:
        return WrittenClaim(
            self.statement,
            self.cells,
            self.passages,
            self.source_metadata,
            self.expressions,
            self.computed_facts,
        )


def _is_copied_code(code: str, passages: Sequence[Passage]) -> bool:
    cited_text = " ".join(word for passage in passages for word in passage.text.split())
    return all(" ".join(line.split()) in cited_text for line in code.splitlines())


def parse_claim(
    text: str, labels: Iterable[str], prompt_passages: PromptPassages, columns: tuple[str, ...] = ()
) -> UnverifiedClaim:
    """Build an unverified claim from an LLM-written sentence and the passage `labels` that it cites.

    Labels inside `text` count as citations and are removed from it. Numeric markers such as `[1]` are removed
    unless a cited passage contains them, because only the renderer numbers citations.
    """
    text = _BULLET_PATTERN.sub("", " ".join(text.split()))
    inline_labels = LABEL_PATTERN.findall(text)
    passages, has_unknown_citation = prompt_passages.resolve_labels([*labels, *inline_labels])
    if inline_labels:
        text = _LABEL_GROUP_PATTERN.sub("", text)
    if "[" in text:
        text = _CITATION_MARKER_PATTERN.sub(
            lambda marker: marker[0] if any(marker[0] in p.text for p in passages) else "", text
        )
    source_metadata = [
        metadata for p in passages if (metadata := prompt_passages.sources[p.source_id].metadata_text)
    ]
    return UnverifiedClaim(
        text.strip(),
        passages,
        has_unknown_citation,
        prompt_passages.passages,
        columns,
        source_metadata=source_metadata,
    )


def clean_uncited_text(text: str, keep_urls: bool = False) -> str:
    """Clean up LLM text that has no citations, such as a heading, a gap or a question.

    Removes labels, citation markers and, unless `keep_urls` is set, URLs, and truncates the result. Returns
    an empty string if no letter remains.
    """
    text = _CITATION_MARKER_PATTERN.sub("", _LABEL_GROUP_PATTERN.sub("", text[: 4 * MAX_UNCITED_CHARACTERS]))
    text = " ".join((text if keep_urls else URL_PATTERN.sub("", text)).split())
    if not any(map(str.isalpha, text)):
        return ""
    return text if len(text) <= MAX_UNCITED_CHARACTERS else text[:MAX_UNCITED_CHARACTERS] + "…"


def has_unsupported_numbers(text: str, reference_texts: Iterable[str]) -> bool:
    """Return whether the uncited `text` contains an amount that occurs in none of `reference_texts`.

    Years are ignored, because they only identify a period.
    """
    amounts = [
        number
        for number in parse_numbers(text)
        if not (number.is_year or number.is_ambiguous or number.is_label)
    ]
    reference_numbers = (
        [number for reference_text in reference_texts for number in parse_numbers(reference_text)]
        if amounts
        else []
    )
    return not all(any(amount.matches_value(number) for number in reference_numbers) for amount in amounts)


def build_citations(passages: Iterable[Passage]) -> list[Citation]:
    spans = (passage.first_row if isinstance(passage, QueryResult) else passage for passage in passages)
    return [
        Citation(
            source_id=p.source_id, quote=p.text, start=p.start, end=p.end, section=p.section, page=p.page
        )
        for p in spans
    ]


def build_verbatim_claim(passage: Passage) -> Claim:
    """Return a claim that quotes `passage` and cites it."""
    text = "\n".join(block.text for block in format_quote_blocks(passage.text))
    return Claim(text=text, citations=build_citations([passage]), checks=["verbatim"])
