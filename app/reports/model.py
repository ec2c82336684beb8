"""The mutable draft of a report, which a workflow fills and trims before it builds the stored tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from app.reports.escaping import escape_inline
from app.schemas import report_tree as tree
from app.schemas.results import Claim


@dataclass(frozen=True, slots=True)
class Line:
    """A sentence, list item or table row. If it has a `claim`, citation markers are rendered after it."""

    text: str
    claim: Claim | None = None
    cells: tuple[str, ...] = ()
    style: tree.QuoteLineStyle = "paragraph"


@dataclass(slots=True)
class Block:
    """A group of lines. A quote is kept or dropped whole; other blocks can be truncated at a line."""

    kind: Literal["paragraph", "list", "numbered_list", "code", "table", "quote", "uncited"]
    lines: list[Line]
    label: str = ""
    columns: tuple[str, ...] = ()
    chart: tree.ChartKind | None = None
    """For a table: the kind of chart to draw from its cells."""


@dataclass(slots=True)
class Section:
    """Blocks under an optional heading."""

    heading: str | None
    blocks: list[Block]


@dataclass(slots=True)
class Report:
    """A draft report. `flag_undated` marks undated web sources in the source list."""

    title: str
    sections: list[Section]
    method: list[str] = field(default_factory=list)
    """Paragraphs that describe how the sources were found, rendered after the source list."""
    flag_undated: bool = False
    marks_claim_kinds: bool = False
    """Whether to mark computations and judgements, and to list the calculations after the sources."""
    cites_pages: bool = False
    """Whether to show the cited pages of a paged document after its citation marker."""

    def iter_claims(self) -> Iterator[Claim]:
        for section in self.sections:
            for block in section.blocks:
                yield from (line.claim for line in block.lines if line.claim)

    def assign_source_numbers(self) -> dict[str, int]:
        """Map source IDs to numbers in order of first citation, so that the answer's sources come first."""
        source_ids = dict.fromkeys(
            citation.source_id for claim in self.iter_claims() for citation in claim.citations
        )
        return {source_id: number for number, source_id in enumerate(source_ids, 1)}

    def build_tree(self) -> tree.ReportTree:
        """Return the tree of the non-empty blocks. Its claim IDs follow the order of `iter_claims`."""
        claim_ids = count()
        body: list[tree.ReportBlock] = []
        for section in self.sections:
            blocks = [block for block in section.blocks if block.lines]
            if blocks and section.heading:
                body.append(_build_text_block("heading", section.heading))
            item_count = 0
            for block in blocks:
                # Numbering continues across the code blocks that belong to its items.
                if block.label.strip() or block.kind not in ("numbered_list", "code"):
                    item_count = 0
                if block.label.strip():
                    body.append(_build_text_block("label", block.label))
                body.append(_build_tree_block(block, claim_ids, item_count))
                item_count += len(block.lines) if block.kind == "numbered_list" else 0
        method: list[tree.ReportBlock] = [
            _build_text_block("paragraph", text) for text in self.method if text
        ]
        return tree.ReportTree(
            version=1,
            title=self.title,
            body=body,
            method=method,
            flag_undated=self.flag_undated,
            marks_claim_kinds=self.marks_claim_kinds,
            cites_pages=self.cites_pages,
        )


def build_list_section(heading: str, items: list[str]) -> list[Section]:
    """Return a list with one section that shows `items` as bullets, or an empty list if there are none."""
    return [Section(heading, [Block("list", [Line(item) for item in items])])] if items else []


def _build_text_block(kind: Literal["heading", "label", "paragraph"], text: str) -> tree.TextBlock:
    return tree.TextBlock(kind=kind, lines=[tree.ReportLine(text=text)])


def _build_tree_block(block: Block, claim_ids: Iterator[int], list_offset: int) -> tree.ReportBlock:
    numbered_lines = [(line, next(claim_ids) if line.claim else None) for line in block.lines]
    if block.kind == "table":
        rows = [tree.TableRow(cells=list(line.cells), claim_id=claim_id) for line, claim_id in numbered_lines]
        return tree.TableBlock(kind="table", columns=list(block.columns), lines=rows, chart=block.chart)
    if block.kind == "quote":
        quote_lines = [
            tree.QuoteLine(text=line.text, claim_id=claim_id, style=line.style)
            for line, claim_id in numbered_lines
            # Markdown viewers parse an empty bullet as text of the previous item.
            if line.claim or line.style not in ("item", "subitem") or escape_inline(line.text)
        ]
        return tree.QuoteBlock(kind="quote", lines=quote_lines)
    lines = [tree.ReportLine(text=line.text, claim_id=claim_id) for line, claim_id in numbered_lines]
    if block.kind in ("list", "numbered_list"):
        return tree.ListBlock(kind=block.kind, lines=lines, offset=list_offset)
    if block.kind == "code":
        return tree.CodeBlock(kind="code", lines=lines)
    return tree.TextBlock(kind=block.kind, lines=lines)
