"""Renders a report tree as Markdown. All text is escaped, so a tree cannot inject markup."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import assert_never

from app.reports.citations import SOURCES_TITLE, list_source_fields
from app.reports.claim_notes import (
    CALCULATIONS_INTRO,
    CALCULATIONS_TITLE,
    JUDGEMENT_MARK,
    QUERY_LABEL,
    Calculation,
    ClaimNotes,
    SourceReference,
    build_claim_notes,
)
from app.reports.escaping import encode_url, escape_cell, escape_heading, escape_inline, format_code_block
from app.reports.model import Report
from app.schemas.report_tree import QuoteBlock, ReportBlock, ReportLine, ReportTree, TableBlock
from app.schemas.results import CitedSource, Claim

SOURCES_HEADING = f"## {SOURCES_TITLE}"
_BULLETS = {"item": "- ", "subitem": "  - "}
_EMPHASIS_DELIMITERS = {"paragraph": "", "uncited": "*", "label": "**"}
# Stands for a citation marker until its offsets are known. Escaping removes NUL from text.
_MARKER_PLACEHOLDER = "\0"


@dataclass(frozen=True, slots=True)
class CitationMarker:
    """`text[start:end]` of the rendered Markdown is `[source_number]`."""

    source_number: int
    start: int
    end: int
    pages: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class RenderedMarkdown:
    text: str
    markers: list[CitationMarker]


def render_markdown(
    tree: ReportTree, claims: Sequence[Claim], sources: Sequence[CitedSource]
) -> RenderedMarkdown:
    notes = build_claim_notes(tree, claims, {source.id: source.number for source in sources})
    renderer = _BlockRenderer(notes)
    parts = [
        renderer.render_body(tree),
        SOURCES_HEADING,
        "\n".join(_render_source_entry(source, tree.flag_undated) for source in sources),
        notes.format_legend(),
        *_render_calculations(notes),
        *map(renderer.render_block, tree.method),
    ]
    return renderer.insert_markers("\n\n".join(filter(None, parts)) + "\n")


def render_body(report: Report) -> str:
    """Return the Markdown of the draft `report` up to its source list, for counting words."""
    tree = report.build_tree()
    renderer = _BlockRenderer(
        build_claim_notes(tree, list(report.iter_claims()), report.assign_source_numbers())
    )
    return renderer.insert_markers(renderer.render_body(tree)).text


def _render_calculations(notes: ClaimNotes) -> Iterator[str]:
    if notes.calculations_by_mark:
        yield from (f"## {CALCULATIONS_TITLE}", CALCULATIONS_INTRO)
        yield "\n".join(
            f"- {mark}: " + "\n\n".join(map(_render_calculation, calculations)).replace("\n", "\n  ")
            for mark, calculations in notes.calculations_by_mark.items()
        ).replace("\n  \n", "\n\n")


def _render_calculation(calculation: Calculation) -> str:
    if calculation.is_query:
        query, result = map(format_code_block, (calculation.formula, calculation.result))
        return f"{QUERY_LABEL}\n{query}\n{result}"
    return escape_inline(calculation.to_equation())


def _render_source_entry(source: CitedSource, flag_undated: bool) -> str:
    fields = (
        f"<{encode_url(text)}>" if is_url else escape_inline(text)
        for text, is_url in list_source_fields(source, flag_undated)
    )
    return f"- [{source.number}] {', '.join(fields)}"


class _BlockRenderer:
    """Renders blocks with placeholders for their citation markers. Blocks must be rendered in order."""

    def __init__(self, notes: ClaimNotes) -> None:
        self._notes = notes
        self._references: list[SourceReference] = []

    def insert_markers(self, text: str) -> RenderedMarkdown:
        """Replace the placeholders in `text`, which contains all rendered blocks."""
        first_piece, *pieces = text.split(_MARKER_PLACEHOLDER)
        parts, markers, offset = [first_piece], [], len(first_piece)
        for reference, piece in zip(self._references, pieces, strict=True):
            marker = f"[{reference.number}]"
            markers.append(CitationMarker(reference.number, offset, offset + len(marker), reference.pages))
            parts += [marker, piece]
            offset += len(marker) + len(piece)
        return RenderedMarkdown("".join(parts), markers)

    def render_body(self, tree: ReportTree) -> str:
        return "\n\n".join([f"# {escape_heading(tree.title)}", *map(self.render_block, tree.body)])

    def render_block(self, block: ReportBlock) -> str:
        match block.kind:
            case "heading":
                return "## " + " ".join(
                    escape_heading(line.text) + self._render_markers(line.claim_id) for line in block.lines
                )
            case "paragraph" | "uncited" | "label":
                delimiter = _EMPHASIS_DELIMITERS[block.kind]
                return delimiter + " ".join(map(self._render_line, block.lines)) + delimiter
            case "list":
                return "\n".join(f"- {self._render_line(line)}" for line in block.lines)
            case "numbered_list":
                return "\n".join(
                    f"{n}. {self._render_line(line)}" for n, line in enumerate(block.lines, block.offset + 1)
                )
            case "code":
                return "\n\n".join(map(self._render_code, block.lines))
            case "table":
                return self._render_table(block)
            case "quote":
                return self._render_quote(block)
            case _:
                assert_never(block)

    def _render_markers(self, claim_id: int | None) -> str:
        if claim_id is None:
            return ""
        note = self._notes.by_claim_id[claim_id]
        self._references += note.references
        # The space before a page label keeps `[n](…)` from becoming a link.
        markers = "".join(
            _MARKER_PLACEHOLDER + (f" ({reference.page_label}) " if reference.pages else "")
            for reference in note.references
        )
        text = "".join(f" {part}" for part in (markers.rstrip(), note.calculation_mark) if part)
        return text + (JUDGEMENT_MARK if note.is_judgement else "")

    def _render_line(self, line: ReportLine) -> str:
        return escape_inline(line.text) + self._render_markers(line.claim_id)

    def _render_code(self, line: ReportLine) -> str:
        markers = self._render_markers(line.claim_id)
        return format_code_block(line.text) + (markers and f"\n\n{markers.strip()}")

    def _render_table(self, table: TableBlock) -> str:
        rows = [
            " | ".join(map(escape_cell, table.columns)),
            " | ".join("---" for _ in table.columns),
            *(" | ".join(map(escape_cell, r.cells)) + self._render_markers(r.claim_id) for r in table.lines),
        ]
        return "\n".join(f"| {row} |" for row in rows)

    def _render_quote(self, quote: QuoteBlock) -> str:
        text = ""
        for previous_line, line in zip([None, *quote.lines], quote.lines, strict=False):
            if previous_line:
                text += "\n" if previous_line.style in _BULLETS and line.style in _BULLETS else "\n\n"
            if line.style == "code":
                text += self._render_code(line)
            else:
                text += _BULLETS.get(line.style, "") + self._render_line(line)
        return "\n".join(f"> {row}".rstrip() for row in text.split("\n"))
