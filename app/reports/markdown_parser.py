"""Parses the Markdown reports of Citewell 0.1.0, for migration 0002 and version 1 bundles only.

It accepts only the Markdown that 0.1.0 wrote, so an imported report cannot inject markup into any export,
including the Markdown one. New block kinds are never added here.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode

from app.reports.citations import UNDATED_LABEL
from app.reports.escaping import (
    BLOCK_START_PATTERN,
    CONTROL_CHARACTER_PATTERN,
    LITERAL_PATTERN,
    MARKUP_PATTERN,
)
from app.reports.markdown import SOURCES_HEADING
from app.schemas.report_tree import (
    ListBlock,
    QuoteBlock,
    QuoteLine,
    QuoteLineStyle,
    ReportBlock,
    ReportLine,
    ReportTree,
    TableBlock,
    TableRow,
    TextBlock,
)

# A marker must be followed by a space, `[` or the end. Anything else could start or define a link.
_CITATION_PATTERN = re.compile(r"\[([1-9]\d{0,3})\](?=[ \[]|$)")
_HTTP_URL_PATTERN = re.compile(r"https?://", re.IGNORECASE)
_EMPHASIS_PATTERN = re.compile(r"(\*\*?)([^*].*)\1")


class UnsupportedMarkupError(ValueError):
    """The report contains Markdown that Citewell does not generate."""

    def __init__(self, excerpt: str) -> None:
        super().__init__(f"The report contains unsupported markup in “{excerpt[:120]}”.")


@dataclass(frozen=True, slots=True)
class _Span:
    """An inline element. `text` is the source number for a citation and the URL for a link."""

    kind: Literal["text", "code", "citation", "link"]
    text: str


@dataclass(frozen=True, slots=True)
class SourceEntry:
    """An entry of the source list, without its number."""

    text: str
    urls: list[str]


@dataclass(frozen=True, slots=True)
class ParsedReport:
    """Each `claim_id` in `tree` is still an index into `marker_groups`, which holds the source numbers."""

    tree: ReportTree
    marker_groups: list[list[int]]
    sources: list[SourceEntry]


def parse_report(report: str) -> ParsedReport:
    """Parse the Markdown `report`, or raise `UnsupportedMarkupError`."""
    body, heading, footer = report.rpartition(f"\n\n{SOURCES_HEADING}\n")
    if control_match := CONTROL_CHARACTER_PATTERN.search(report):
        raise UnsupportedMarkupError(ascii(control_match[0]))
    # Parse the whole report at once, or an unclosed code fence could hide the source list undetected.
    nodes = SyntaxTreeNode(_get_parser().parse(report)).children
    lines, heading_line = report.split("\n"), body.count("\n") + 2
    heading_index = next(
        (index for index, node in enumerate(nodes) if node.map and node.map[0] == heading_line), 0
    )
    if not (heading and heading_index and lines[0].startswith("# ") and nodes[heading_index].tag == "h2"):
        raise UnsupportedMarkupError(lines[0])
    footer_nodes = nodes[heading_index + 1 :]
    entries = footer_nodes.pop(0).children if footer.startswith("\n- ") else []
    sources = [
        _parse_source_entry(number, _get_item_content(entry, lines))
        for number, entry in enumerate(entries, 1)
    ]
    title_spans = _parse_spans(_get_inline_content(nodes[0]))
    if any(span.kind == "citation" for span in title_spans):
        raise UnsupportedMarkupError(lines[0])
    block_parser = _BlockParser(lines)
    tree = ReportTree(
        version=1,
        title=_join_spans(title_spans),
        body=list(map(block_parser.parse_block, nodes[1:heading_index])),
        method=list(map(block_parser.parse_block, footer_nodes)),
        flag_undated=any(entry.text.endswith(f", {UNDATED_LABEL}") for entry in sources),
        is_converted=True,
    )
    return ParsedReport(tree, block_parser.marker_groups, sources)


@cache
def _get_parser() -> MarkdownIt:
    """Return a parser whose core rules parse only blocks. Indented code and thematic breaks are enabled only
    so that they can be rejected.
    """
    parser = MarkdownIt("zero").enable(["heading", "list", "blockquote", "fence", "table", "code", "hr"])
    parser.enable(["escape", "backticks", "autolink"]).inline.ruler.push("citation", _tokenize_citation)
    parser.core.ruler.enableOnly(["normalize", "block"])
    parser.normalizeLink = str  # type: ignore[method-assign, assignment]
    return parser


def _tokenize_citation(state: StateInline, silent: bool) -> bool:
    """Emit a `citation` token for `[n]`. This is a markdown-it inline rule."""
    if not (match := _CITATION_PATTERN.match(state.src, state.pos)):
        return False
    if not silent:
        state.push("citation", "", 0).content = match[1]
    state.pos = match.end()
    return True


def _build_markup_error(node: SyntaxTreeNode, lines: list[str]) -> UnsupportedMarkupError:
    return UnsupportedMarkupError(lines[node.map[0] if node.map else 0])


def _get_inline_content(node: SyntaxTreeNode) -> str:
    return node.children[0].content if node.children else ""


class _BlockParser:
    def __init__(self, source_lines: list[str]) -> None:
        self._source_lines = source_lines
        self.marker_groups: list[list[int]] = []

    def parse_block(self, node: SyntaxTreeNode) -> ReportBlock:
        if node.tag == "h2":
            return TextBlock(kind="heading", lines=self._parse_lines(_get_inline_content(node)))
        if node.type == "blockquote":
            lines = [line for child in node.children for line in self._iter_quote_lines(child)]
            return QuoteBlock(kind="quote", lines=_attach_code_markers(lines))
        if node.type == "table":
            return self._parse_table(node)
        if node.type == "bullet_list":
            contents = (_get_item_content(item, self._source_lines) for item in node.children)
            return ListBlock(
                kind="list", lines=[line for text in contents for line in self._parse_lines(text)]
            )
        if node.type == "paragraph" and (emphasis := _EMPHASIS_PATTERN.fullmatch(_get_inline_content(node))):
            kind: Literal["label", "uncited"] = "label" if emphasis[1] == "**" else "uncited"
            return TextBlock(kind=kind, lines=self._parse_lines(emphasis[2]))
        return TextBlock(kind="paragraph", lines=self._parse_lines(self._get_paragraph_content(node)))

    def _get_paragraph_content(self, node: SyntaxTreeNode) -> str:
        if node.type != "paragraph" or BLOCK_START_PATTERN.match(_get_inline_content(node)):
            raise _build_markup_error(node, self._source_lines)
        return _get_inline_content(node)

    def _iter_quote_lines(self, node: SyntaxTreeNode) -> Iterator[QuoteLine]:
        if node.type == "bullet_list":
            for item in node.children:
                if [child.type for child in item.children] == ["paragraph", "bullet_list"]:
                    paragraph, sublist = item.children
                    yield from self._parse_quote_lines(_get_inline_content(paragraph), "item")
                    for subitem in sublist.children:
                        content = _get_item_content(subitem, self._source_lines)
                        yield from self._parse_quote_lines(content, "subitem")
                else:
                    yield from self._parse_quote_lines(_get_item_content(item, self._source_lines), "item")
        elif self._is_quoted_fence(node):
            yield QuoteLine(text=node.content.removesuffix("\n"), style="code")
        else:
            yield from self._parse_quote_lines(self._get_paragraph_content(node), "paragraph")

    def _is_quoted_fence(self, node: SyntaxTreeNode) -> bool:
        """Fences are accepted only inside a quote, where every viewer ends them at the same line."""
        if node.type != "fence" or node.info or node.markup[0] != "`" or not node.map:
            return False
        raw_lines = self._source_lines[slice(*node.map)]
        return len(raw_lines) > 1 and raw_lines[0] == raw_lines[-1] == f"> {node.markup}"

    def _parse_quote_lines(self, markdown: str, style: QuoteLineStyle) -> list[QuoteLine]:
        return [QuoteLine(**dict(line), style=style) for line in self._parse_lines(markdown)]

    def _parse_table(self, node: SyntaxTreeNode) -> TableBlock:
        rows = []
        for row in (row for group in node.children for row in group.children):
            cells = list(map(_get_inline_content, row.children))
            # The parser drops surplus cells, which another viewer might display.
            expected_line = "|".join(["", *(cell.replace("|", r"\|") for cell in cells), ""])
            if not row.map or expected_line.replace(" ", "") != self._source_lines[row.map[0]].replace(
                " ", ""
            ):
                raise _build_markup_error(row, self._source_lines)
            rows.append(list(map(_parse_spans, cells)))
        lines = [
            TableRow(
                cells=list(map(_join_spans, row)),
                claim_id=self._add_marker_group([span for cell in row for span in cell]),
            )
            for row in rows[1:]
        ]
        return TableBlock(kind="table", columns=list(map(_join_spans, rows[0])), lines=lines)

    def _parse_lines(self, markdown: str) -> list[ReportLine]:
        """Split `markdown` into lines after each group of citation markers."""
        lines = []
        text_spans: list[_Span] = []
        for is_citation, group in groupby(_parse_spans(markdown), lambda span: span.kind == "citation"):
            if is_citation:
                claim_id = self._add_marker_group(list(group))
                lines.append(ReportLine(text=_join_spans(text_spans), claim_id=claim_id))
                text_spans = []
            else:
                text_spans = list(group)
        if text_spans or not lines:
            lines.append(ReportLine(text=_join_spans(text_spans)))
        return lines

    def _add_marker_group(self, spans: Sequence[_Span]) -> int | None:
        """Record the source numbers in `spans` and return the group's index, or None if there are none."""
        if not (numbers := sorted({int(span.text) for span in spans if span.kind == "citation"})):
            return None
        self.marker_groups.append(numbers)
        return len(self.marker_groups) - 1


def _attach_code_markers(lines: list[QuoteLine]) -> list[QuoteLine]:
    """Merge each paragraph that has only citation markers into the code line before it."""
    merged_lines: list[QuoteLine] = []
    for line in lines:
        follows_code = merged_lines and merged_lines[-1].style == "code" and merged_lines[-1].claim_id is None
        if follows_code and line.style == "paragraph" and not line.text:
            merged_lines[-1] = merged_lines[-1].model_copy(update={"claim_id": line.claim_id})
        else:
            merged_lines.append(line)
    return merged_lines


def _join_spans(spans: Sequence[_Span]) -> str:
    """Return the text of `spans` without citation markers, with code in backticks."""
    return "".join(
        f"`{span.text}`" if span.kind == "code" else span.text for span in spans if span.kind != "citation"
    ).strip()


def _get_item_content(item: SyntaxTreeNode, lines: list[str]) -> str:
    if [child.type for child in item.children] not in ([], ["paragraph"]):
        raise _build_markup_error(item, lines)
    return _get_inline_content(item.children[0]) if item.children else ""


def _parse_source_entry(number: int, entry: str) -> SourceEntry:
    marker = f"[{number}] "
    spans = _parse_spans(entry.removeprefix(marker), allow_links=True)
    if not entry.startswith(marker) or any(span.kind == "citation" for span in spans):
        raise UnsupportedMarkupError(entry)
    return SourceEntry(_join_spans(spans), [span.text for span in spans if span.kind == "link"])


def _parse_spans(markdown: str, allow_links: bool = False) -> list[_Span]:
    spans: list[_Span] = []
    tokens = iter(_get_parser().inline.parse(markdown, _get_parser(), {}, []))
    for token in tokens:
        if token.type == "citation":
            spans.append(_Span("citation", token.content))
        elif token.type == "code_inline" and token.markup == "`":
            spans.append(_Span("code", token.content))
        elif (
            token.type == "link_open"
            and allow_links
            and _HTTP_URL_PATTERN.match(url := str(token.attrs["href"]))
        ):
            spans.append(_Span("link", url))
            next(tokens), next(tokens)  # Skip the link's text and closing tokens.
        elif token.type == "text_special" or (
            token.type == "text" and not MARKUP_PATTERN.search(token.content)
        ):
            spans.append(_Span("text", token.content))
        else:
            raise UnsupportedMarkupError(markdown)
    # Some viewers autolink any URL or email address outside a code span.
    prose = "".join(span.text if span.kind == "text" else " " for span in spans).replace("`", " ")
    if "\n" in markdown or LITERAL_PATTERN.search(prose):
        raise UnsupportedMarkupError(markdown)
    return spans
