"""Lays out a report tree as nested elements of inline spans, for the HTML, DOCX and page renderers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, assert_never

from app.reports.chart_data import Chart, build_chart
from app.reports.citations import list_source_fields
from app.reports.claim_notes import JUDGEMENT_MARK, ClaimNotes, build_claim_notes
from app.reports.escaping import CONTROL_CHARACTER_PATTERN, encode_url, escape_heading, escape_inline
from app.schemas.report_tree import QuoteLine, ReportBlock, ReportLine, RunOutput, TableRow
from app.schemas.results import Source

# Spans are split from escaped text, so that every format shows the same words and the same code as Markdown.
_ESCAPED_TEXT_PATTERN = re.compile(r"\\(?P<escaped>.)|`(?P<code>[^`]+)`|[^\\`]+")


@dataclass(frozen=True, slots=True)
class Span:
    """An inline element. `text` is the source number for a citation and the URL for a link.

    `escaped` is one character that Markdown must escape, and other formats treat as text. A `page` follows
    its citation, and the `calculation` and `judgement` marks follow all citations of their claim.
    """

    kind: Literal["text", "escaped", "code", "citation", "page", "calculation", "judgement", "link"]
    text: str
    claim_id: int | None = None


type Spans = Sequence[Span]


@dataclass(frozen=True, slots=True)
class TextElement:
    kind: Literal["heading", "paragraph", "label", "uncited", "code"]
    spans: Spans


@dataclass(frozen=True, slots=True)
class ListItem:
    spans: Spans
    subitems: list[Spans] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ListElement:
    items: Sequence[ListItem]
    first_number: int | None = None
    """None for a bulleted list."""


@dataclass(frozen=True, slots=True)
class TableElement:
    columns: Sequence[Spans]
    rows: Sequence[Sequence[Spans]]
    chart: Chart | None


@dataclass(frozen=True, slots=True)
class CodeElement:
    """A verbatim listing, and the citation markers of its claim."""

    text: str
    markers: Spans


@dataclass(frozen=True, slots=True)
class QuoteElement:
    children: Sequence[TextElement | ListElement]


type Element = TextElement | ListElement | TableElement | CodeElement | QuoteElement


@dataclass(frozen=True, slots=True)
class ReportLayout:
    title: Spans
    body: Sequence[Element]
    sources: Sequence[Spans]
    """The source list's entries, numbered from 1, without their numbers."""
    method: Sequence[Element]
    notes: ClaimNotes


def build_layout(output: RunOutput) -> ReportLayout:
    result, tree = output.result, output.report_tree
    notes = build_claim_notes(tree, result.claims, {source.id: source.number for source in result.sources})
    builder = _ElementBuilder(notes)
    warnings = [
        TextElement("label", [Span("text", f"Not verified: “{claim['text']}” {claim['reason']}")])
        for claim in result.unverified_claims
    ]
    return ReportLayout(
        title=_split_spans(escape_heading(tree.title)),
        body=[*warnings, *builder.iter_elements(tree.body)],
        sources=[_build_source_entry(source, tree.flag_undated) for source in result.sources],
        method=list(builder.iter_elements(tree.method)),
        notes=notes,
    )


def to_plain_text(spans: Spans) -> str:
    return "".join(f"[{span.text}]" if span.kind == "citation" else span.text for span in spans)


def _split_spans(escaped_text: str) -> list[Span]:
    spans = []
    for match in _ESCAPED_TEXT_PATTERN.finditer(escaped_text):
        if code := match["code"]:
            # CommonMark strips one space from each end of a padded code span.
            is_padded = code[0] == code[-1] == " " and code.strip()
            spans.append(Span("code", code[1:-1] if is_padded else code))
        else:
            spans.append(Span("escaped", match["escaped"]) if match["escaped"] else Span("text", match[0]))
    return spans


def _join_spans(parts: Iterable[Spans], separator: str) -> list[Span]:
    """Concatenate the non-empty `parts` with `separator`, merging adjacent text spans."""
    spans: list[Span] = []
    separated_spans = [span for part in parts if part for span in (Span("text", separator), *part)][1:]
    for is_text, group in groupby(separated_spans, lambda span: span.kind == "text"):
        adjacent_spans = list(group)
        spans += [Span("text", to_plain_text(adjacent_spans))] if is_text else adjacent_spans
    return spans


def _build_source_entry(source: Source, flag_undated: bool) -> Spans:
    fields = (
        [Span("link", encode_url(text))] if is_url else _split_spans(escape_inline(text))
        for text, is_url in list_source_fields(source, flag_undated)
    )
    return _join_spans(fields, ", ")


class _ElementBuilder:
    def __init__(self, notes: ClaimNotes) -> None:
        self._notes = notes

    def iter_elements(self, blocks: Iterable[ReportBlock]) -> Iterator[Element]:
        for block in blocks:
            match block.kind:
                case "heading" | "paragraph" | "label" | "uncited":
                    escape = escape_heading if block.kind == "heading" else escape_inline
                    lines = (self._build_spans(escape(line.text), line.claim_id) for line in block.lines)
                    yield TextElement(block.kind, _join_spans(lines, " "))
                case "list" | "numbered_list":
                    items = [ListItem(self._build_line(line)) for line in block.lines]
                    yield ListElement(items, block.offset + 1 if block.kind == "numbered_list" else None)
                case "code":
                    for line in block.lines:
                        code = CONTROL_CHARACTER_PATTERN.sub("", line.text)
                        yield CodeElement(code, self._build_spans("", line.claim_id))
                case "table":
                    columns = [_split_spans(escape_inline(column)) for column in block.columns]
                    yield TableElement(columns, list(map(self._build_row, block.lines)), build_chart(block))
                case "quote":
                    yield QuoteElement(list(self._iter_quote_children(block.lines)))
                case _:
                    assert_never(block)

    def _build_spans(self, escaped_text: str, claim_id: int | None) -> Spans:
        markers = [] if claim_id is None else list(self._iter_markers(claim_id))
        return _join_spans([_split_spans(escaped_text), markers], " ")

    def _iter_markers(self, claim_id: int) -> Iterator[Span]:
        note = self._notes.by_claim_id[claim_id]
        for reference in note.references:
            yield Span("citation", str(reference.number), claim_id)
            if reference.pages:
                yield Span("page", reference.page_label, claim_id)
        if note.calculation_mark:
            yield Span("calculation", note.calculation_mark, claim_id)
        if note.is_judgement:
            yield Span("judgement", JUDGEMENT_MARK, claim_id)

    def _build_line(self, line: ReportLine) -> Spans:
        return self._build_spans(escape_inline(line.text), line.claim_id)

    def _build_row(self, row: TableRow) -> list[Spans]:
        *leading_cells, last_cell = map(escape_inline, row.cells)
        return [*map(_split_spans, leading_cells), self._build_spans(last_cell, row.claim_id)]

    def _iter_quote_children(self, lines: Sequence[QuoteLine]) -> Iterator[TextElement | ListElement]:
        for is_list, group in groupby(lines, lambda line: line.style in ("item", "subitem")):
            if is_list:
                yield self._build_nested_list(group)
                continue
            for line in group:
                if line.style == "code":
                    rows = CONTROL_CHARACTER_PATTERN.sub("", line.text).split("\n")
                    yield TextElement("code", [Span("text", "\n".join(map(str.rstrip, rows)))])
                spans = (
                    self._build_spans("", line.claim_id) if line.style == "code" else self._build_line(line)
                )
                if spans:
                    yield TextElement("paragraph", spans)

    def _build_nested_list(self, lines: Iterable[QuoteLine]) -> ListElement:
        """Nest each subitem under the preceding item. A subitem without one becomes an item."""
        items: list[ListItem] = []
        parent = None
        for line in lines:
            if line.style == "subitem" and parent:
                parent.subitems.append(self._build_line(line))
            else:
                items.append(ListItem(self._build_line(line)))
                parent = items[-1] if line.style == "item" else None
        return ListElement(items)
