"""Converts an LLM's section to blocks of unverified claims, and the verified claims to report blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from app.reports.model import Block, Line
from app.schemas.requests import ResearchRequest
from app.schemas.results import Claim
from app.workflows.common.claims import CELL_SEPARATOR, UnverifiedClaim
from app.workflows.common.prompt_builder import PromptPassages
from app.workflows.research.llm_tasks import Sentence, Table, WrittenSection
from app.workflows.research.outline import clean_heading
from app.workflows.research.sentences import parse_sentence

type BlockKind = Literal["paragraph", "list", "numbered_list", "code", "table"]

_KINDS_BY_STYLE: dict[str, BlockKind] = {"bullets": "list", "steps": "numbered_list", "code": "code"}
_CHART_KINDS: dict[str | None, Literal["bar", "line"]] = {"bar": "bar", "line": "line"}


@dataclass(slots=True)
class BlockDraft:
    """A block's `claims` as written, and those `accepted` after verification, as repaired and as final."""

    kind: BlockKind
    claims: list[UnverifiedClaim]
    chart: Literal["bar", "line"] | None = None
    accepted: list[tuple[UnverifiedClaim, Claim]] = field(default_factory=list)

    def build_block(self, seen_texts: set[str]) -> Block:
        """Return a block of the accepted claims that are not in `seen_texts`, and add them to that set.

        Sections are written independently, so they can repeat a sentence. Rows, steps and code are kept.
        """
        lines = {
            claim.text: Line(unverified_claim.text, claim, unverified_claim.cells)
            for unverified_claim, claim in self.accepted
            if claim.text not in seen_texts or self.kind not in ("paragraph", "list")
        }
        seen_texts.update(lines)
        # Renumbering would hide that a step is missing.
        is_incomplete = self.kind == "numbered_list" and len(lines) < len(self.claims)
        columns = self.claims[0].columns if self.claims else ()
        return Block(
            "list" if is_incomplete else self.kind, list(lines.values()), columns=columns, chart=self.chart
        )


def parse_section(
    output: WrittenSection, prompt_passages: PromptPassages, request: ResearchRequest
) -> list[BlockDraft]:
    """Return the blocks of `output`. Its table follows the first paragraph."""
    drafts = []
    for paragraph in output.paragraphs:
        kind = _KINDS_BY_STYLE.get(paragraph.style, "paragraph")
        if kind == "code":
            drafts.append(BlockDraft(kind, [_parse_code(paragraph.sentences, prompt_passages)]))
        else:
            drafts.append(
                BlockDraft(kind, [parse_sentence(item, prompt_passages) for item in paragraph.sentences])
            )
    if output.table and len(output.table.columns) > 1:
        drafts.insert(1, _parse_table(output.table, prompt_passages, request))
    return drafts


def _parse_code(sentences: Sequence[Sentence], prompt_passages: PromptPassages) -> UnverifiedClaim:
    lines = [
        line for sentence in sentences for line in sentence.text.splitlines() if not line.startswith("```")
    ]
    labels = [label for sentence in sentences for label in sentence.cites]
    claim = parse_sentence(Sentence(text="", cites=labels), prompt_passages)
    return replace(claim, text="\n".join(lines).strip("\n"), is_code=True)


def _parse_table(table: Table, prompt_passages: PromptPassages, request: ResearchRequest) -> BlockDraft:
    columns = tuple(
        clean_heading(column, request, prompt_passages.passages) or "–" for column in table.columns
    )
    sentences = (
        Sentence(
            text=CELL_SEPARATOR.join(cell.replace("|", "¦").strip() or "–" for cell in row.cells),
            cites=row.cites,
            calculations=row.calculations,
            judgement=row.judgement,
        )
        for row in table.rows
    )
    claims = [parse_sentence(sentence, prompt_passages, columns) for sentence in sentences]
    return BlockDraft("table", claims, _CHART_KINDS.get(table.chart))
