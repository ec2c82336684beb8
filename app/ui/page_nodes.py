"""Renders a report as JSON nodes for the browser, with a reference to the claim at each citation."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

from app.reports.chart_svg import MarkupNode, draw_chart
from app.reports.claim_notes import (
    CALCULATIONS_INTRO,
    CALCULATIONS_TITLE,
    QUERY_LABEL,
    Calculation,
    ClaimNotes,
)
from app.reports.layout import (
    CodeElement,
    Element,
    ListElement,
    ListItem,
    QuoteElement,
    Span,
    Spans,
    TableElement,
    build_layout,
    to_plain_text,
)
from app.schemas.report_tree import RunOutput

Node = str | dict[str, Any]
_MARKER_KINDS = ("citation", "page", "calculation", "judgement")


def _build_element(tag: str, *children: Node, **attributes: str) -> Node:
    return {"tag": tag, "children": children} | ({"attributes": attributes} if attributes else {})


def _convert_markup(node: MarkupNode | str) -> Node:
    if isinstance(node, str):
        return node
    return _build_element(node.tag, *map(_convert_markup, node.children), **node.attributes)


def build_page_nodes(output: RunOutput) -> list[Node]:
    """Return the nodes of the report in `output`, without the title, which the page renders itself."""
    layout = build_layout(output)
    entries = [
        _build_element("li", {"source": source.id}, " ", *_build_inline_nodes(entry))
        for source, entry in zip(output.result.sources, layout.sources, strict=True)
    ]
    source_list = [_build_element("h2", "Sources"), _build_element("ul", *entries)] if entries else []
    footer = _build_element(
        "footer", *source_list, *_iter_note_nodes(layout.notes), *map(_build_block, layout.method)
    )
    return [*map(_build_block, layout.body), footer]


def _iter_note_nodes(notes: ClaimNotes) -> Iterator[Node]:
    """Yield the legend and the list of calculations, whose entries the source pane also shows."""
    if legend := notes.format_legend():
        yield _build_element("p", legend)
    if notes.calculations_by_mark:
        yield from (_build_element("h2", CALCULATIONS_TITLE), _build_element("p", CALCULATIONS_INTRO))
        yield _build_element(
            "ul",
            *(
                {"calculation": mark, "children": list(map(_build_calculation, calculations))}
                for mark, calculations in notes.calculations_by_mark.items()
            ),
        )


def _build_calculation(calculation: Calculation) -> Node:
    if calculation.is_query:
        return _build_element(
            "div", QUERY_LABEL, _build_element("pre", f"{calculation.formula}\n\n{calculation.result}")
        )
    return _build_element("div", calculation.to_equation())


def _build_block(block: Element) -> Node:
    if isinstance(block, CodeElement):
        markers = _build_element("figcaption", *_build_inline_nodes(block.markers))
        return _build_element("figure", _build_element("pre", block.text), markers)
    if isinstance(block, ListElement) and block.first_number:
        return _build_element("ol", *map(_build_list_item, block.items), start=str(block.first_number))
    if isinstance(block, QuoteElement):
        return _build_element("blockquote", *map(_build_block, block.children))
    if isinstance(block, ListElement):
        return _build_element("ul", *map(_build_list_item, block.items))
    if isinstance(block, TableElement):
        header_row = _build_element(
            "tr", *(_build_element("th", to_plain_text(column)) for column in block.columns)
        )
        rows = [
            _build_element("tr", *(_build_element("td", *_build_inline_nodes(cell)) for cell in row))
            for row in block.rows
        ]
        table = _build_element("table", _build_element("thead", header_row), _build_element("tbody", *rows))
        return (
            _build_element("div", table, _convert_markup(draw_chart(block.chart))) if block.chart else table
        )
    children = _build_inline_nodes(block.spans)
    if block.kind in ("label", "uncited"):
        return _build_element("p", _build_element("strong" if block.kind == "label" else "em", *children))
    return _build_element({"heading": "h2", "paragraph": "p", "code": "pre"}[block.kind], *children)


def _build_list_item(item: ListItem) -> Node:
    children = _build_inline_nodes(item.spans)
    subitem_nodes = [_build_element("li", *_build_inline_nodes(subitem)) for subitem in item.subitems]
    return _build_element("li", *children, *([_build_element("ul", *subitem_nodes)] if subitem_nodes else []))


def _build_inline_nodes(spans: Spans) -> list[Node]:
    def get_group_key(span: Span) -> tuple[str, int | None]:
        kind = "markers" if span.kind in _MARKER_KINDS else "text" if span.kind == "escaped" else span.kind
        return kind, span.claim_id

    nodes: list[Node] = []
    for (kind, _), group in groupby(spans, get_group_key):
        if kind == "markers":
            if nodes and isinstance(nodes[-1], str):
                nodes[-1] = nodes[-1].rstrip()
            nodes.append(_build_marker_node(list(group)))
        else:
            text = "".join(span.text for span in group)
            nodes.append({"text": text, "code": _build_element("code", text), "link": {"url": text}}[kind])
    return nodes


def _build_marker_node(spans: Sequence[Span]) -> Node:
    """Return the node of one claim's markers, with its page labels by source number, and its marks."""
    pages = {citation.text: span.text for citation, span in pairwise(spans) if span.kind == "page"}
    marks = {span.kind: span.text for span in spans if span.kind in ("calculation", "judgement")}
    return (
        {"claim": spans[0].claim_id}
        | ({"pages": pages} if pages else {})
        | ({"marks": marks} if marks else {})
    )
