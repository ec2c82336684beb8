"""Renders a report as one self-contained HTML file with no scripts or external requests."""

import html
from base64 import b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from importlib.resources import files

from app.reports.chart_svg import MarkupNode, draw_chart
from app.reports.claim_notes import (
    CALCULATIONS_INTRO,
    CALCULATIONS_TITLE,
    QUERY_LABEL,
    Calculation,
    ClaimNotes,
)
from app.reports.export import (
    APPENDIX_HEADING,
    APPENDIX_INTRO,
    IMPORT_NOTICE,
    ReportExport,
    format_location,
    format_provenance,
    strip_unprintable,
)
from app.reports.layout import (
    CodeElement,
    Element,
    ListElement,
    QuoteElement,
    Span,
    Spans,
    TableElement,
    to_plain_text,
)

STYLESHEET = files("app.reports").joinpath("report.css").read_text(encoding="utf-8")
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{b64encode(sha256(STYLESHEET.encode()).digest()).decode()}'; "
    "base-uri 'none'; form-action 'none'"
)
_CSS_CLASSES = {"paragraph": "paragraph", "label": "label", "uncited": "remark"}


def render_html(export: ReportExport) -> bytes:
    report = export.layout
    entries = (
        f'<li id="source-{number}"><span class="number">[{number}]</span> '
        f'<span>{_render_spans(entry)} <a class="more" href="#passages-{number}">Passages</a></span></li>'
        for number, entry in enumerate(report.sources, 1)
    )
    legend = report.notes.format_legend()
    lines = [
        '<!doctype html>\n<html>\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta name="referrer" content="no-referrer">',
        '<meta http-equiv="x-dns-prefetch-control" content="off">',
        f"<title>{_escape_text(to_plain_text(report.title))}</title>\n<style>{STYLESHEET}</style>\n</head>\n<body>",
        f'<header><p class="kind">Citewell · {export.kind}</p>\n<h1>{_render_spans(report.title)}</h1>',
        f'<p class="byline">{_escape_text(export.format_byline())}</p>'
        + (legend and f'<p class="byline">{legend}</p>')
        + "</header>\n<main>",
        *([f'<p class="notice">{IMPORT_NOTICE}</p>'] if export.is_imported else []),
        *map(_render_block, report.body),
        *(['<h2>Sources</h2>\n<ol class="sources">', *entries, "</ol>"] if report.sources else []),
        *_render_calculations(report.notes),
        '<div class="method">',
        *map(_render_block, report.method),
        "</div>",
        *(_render_appendix(export) if report.sources else []),
        "</main>\n</body>\n</html>\n",
    ]
    return "\n".join(lines).encode()


def _escape_text(text: str) -> str:
    """Escape `text` for HTML. `{` is escaped too, in case a template engine processes the file."""
    return html.escape(strip_unprintable(text)).replace("{", "&#123;")


def _render_span(span: Span) -> str:
    text = _escape_text(span.text)
    if span.kind == "citation":
        return f'<a class="cite" href="#source-{text}">[{text}]</a>'
    if span.kind == "page":
        return f'<span class="page">&nbsp;{text.replace(" ", "&nbsp;", 1)}</span>'
    if span.kind == "calculation":
        return f'<a class="mark" href="#{text}" title="Calculation">{text}</a>'
    if span.kind == "judgement":
        return f'<span class="mark" title="Judgement">{text}</span>'
    if span.kind == "link":
        return f'<a href="{text}" rel="noopener noreferrer">{text}</a>'
    return f"<code>{text}</code>" if span.kind == "code" else text


def _render_spans(spans: Spans) -> str:
    # A non-breaking space keeps a citation marker from wrapping to the start of a line.
    text = "".join(map(_render_span, spans)).replace(' <a class="cite"', '&nbsp;<a class="cite"')
    return text.replace('</span><a class="cite"', '</span><wbr><a class="cite"')


def _render_markup(node: MarkupNode | str) -> str:
    if isinstance(node, str):
        return _escape_text(node)
    attributes = "".join(f' {name}="{_escape_text(value)}"' for name, value in node.attributes.items())
    return f"<{node.tag}{attributes}>{''.join(map(_render_markup, node.children))}</{node.tag}>"


def _render_code(code: str) -> str:
    return f"<pre><code>{_escape_text(code)}</code></pre>"


def _render_calculations(notes: ClaimNotes) -> Iterator[str]:
    if not notes.calculations_by_mark:
        return
    yield f'<h2>{CALCULATIONS_TITLE}</h2>\n<p class="place">{CALCULATIONS_INTRO}</p>\n<ul class="sources">'
    for mark, calculations in notes.calculations_by_mark.items():
        content = "".join(map(_render_calculation, calculations))
        yield f'<li id="{mark}"><span class="number">{mark}</span> <div>{content}</div></li>'
    yield "</ul>"


def _render_calculation(calculation: Calculation) -> str:
    if calculation.is_query:
        return (
            f"<div>{QUERY_LABEL}</div>{_render_code(calculation.formula)}{_render_code(calculation.result)}"
        )
    return f"<div>{_escape_text(calculation.to_equation())}</div>"


def _render_list(items: Iterable[str], first_number: int | None = None) -> str:
    entries = "".join(f"<li>{item}</li>" for item in items)
    if first_number:
        return f'<ol start="{first_number}">{entries}</ol>'
    return entries and f"<ul>{entries}</ul>"


def _render_block(block: Element) -> str:
    if isinstance(block, QuoteElement):
        return f"<blockquote>{''.join(map(_render_block, block.children))}</blockquote>"
    if isinstance(block, ListElement):
        items = (
            _render_spans(item.spans) + _render_list(map(_render_spans, item.subitems))
            for item in block.items
        )
        return _render_list(items, block.first_number)
    if isinstance(block, CodeElement):
        return f'<div class="code">{_render_code(block.text)}<p>{_render_spans(block.markers)}</p></div>'
    if isinstance(block, TableElement):
        header = "".join(f'<th scope="col">{_render_spans(column)}</th>' for column in block.columns)
        rows = "\n".join(
            f"<tr>{''.join(f'<td>{_render_spans(cell)}</td>' for cell in row)}</tr>" for row in block.rows
        )
        return (
            f'<div class="table"><table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table></div>'
        ) + (_render_markup(draw_chart(block.chart)) if block.chart else "")
    text = _render_spans(block.spans)
    if block.kind == "code":
        return f"<pre><code>{text}</code></pre>"
    return (
        f"<h2>{text}</h2>" if block.kind == "heading" else f'<p class="{_CSS_CLASSES[block.kind]}">{text}</p>'
    )


def _render_appendix(export: ReportExport) -> Iterator[str]:
    yield '<section class="appendix">'
    yield f'<h2>{APPENDIX_HEADING}</h2>\n<p class="remark">{APPENDIX_INTRO}</p>'
    for source, citations in export.iter_cited_passages():
        marker = _render_span(Span("citation", str(source.number)))
        yield f'<h3 id="passages-{source.number}">{marker} {_escape_text(source.title)}</h3>'
        yield f'<p class="place">{_escape_text(format_provenance(source))}</p>'
        for citation in citations:
            yield f'<figure><figcaption class="place">{_escape_text(format_location(citation))}</figcaption>'
            yield f"<blockquote>{_escape_text(citation.quote)}</blockquote></figure>"
    yield "</section>"
