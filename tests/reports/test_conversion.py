"""Conversion accepts the Markdown that Citewell 0.1.0 rendered, and rejects all other Markdown."""

from datetime import UTC, datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from app.reports.conversion import convert_report
from app.reports.markdown import render_markdown
from app.reports.markdown_parser import UnsupportedMarkupError, parse_report
from app.reports.model import Block, Line, Report, Section
from app.reports.statements import iter_statements, normalize_for_comparison
from app.schemas.results import Citation, Claim, Source
from tests.reports.drafts import build_output, dump_result
from tests.reports.test_markdown import MARKDOWN_FRAGMENTS

fragment_strategy = st.sampled_from(
    [*MARKDOWN_FRAGMENTS, "[1]", "[2]", "“", "潮", "\t", "\xa0", "\x07", "%", "Sources"]
)
text_strategy = (
    st.lists(fragment_strategy, min_size=1, max_size=10).map("".join).filter(normalize_for_comparison)
)
CITATION = Citation(source_id="s", quote="q", start=0, end=1, section=None, page=None)
CLAIM = Claim(text="", citations=[CITATION], checks=[])


@settings(derandomize=True, deadline=None, max_examples=150)
@example("\x07 #", "\x07\n.<")
@given(text_strategy, text_strategy)
def test_rendered_report_round_trips_with_only_its_own_citations(first, second):
    blocks = [
        Block("paragraph", [Line(first, CLAIM), Line(second, CLAIM)]),
        Block("uncited", [Line(first)]),
        Block("list", [Line(first, CLAIM), Line(second)]),
        Block("quote", [Line(first, style="item"), Line(second, CLAIM, style="code")], label=second),
        Block("table", [Line("", CLAIM, (second, first))], columns=(first, second)),
    ]
    url = f"https://x.example/{second}"
    source = Source(id="s", title=first, url=url, content_hash="", retrieved_at=datetime.now(UTC))

    output = build_output(Report(first, [Section(second, blocks)], [second]), [source])
    tree = convert_report(dump_result(output))

    expected = [first, second, first, f"{first} {second}", f"{first}: {second}; {second}: {first}"]
    assert [
        normalize_for_comparison(statement.text) for statement in iter_statements(tree, [[1]] * 5)
    ] == list(map(normalize_for_comparison, expected))
    assert list(tree.iter_claim_ids()) == list(range(5))
    assert len(parse_report(output.result.report).sources[0].urls) == 1
    rendered = render_markdown(output.report_tree, output.result.claims, output.result.sources)
    assert [(m.source_number, rendered.text[m.start : m.end]) for m in rendered.markers] == [(1, "[1]")] * 5


@pytest.mark.parametrize(
    "markup",
    [
        "<img src=x>",
        "![a](//x.example/a.png)",
        "[1](//x.example)",
        "[1]: //x.example",
        "<https://x.example>",
        "See https://x.example/a",
        "See www.x.example",
        "&#104;ttps://x.example",
        "Some **bold** words",
        "{{secret}}",
        "### Deeper",
        "Title\n===",
        "---",
        "1. one",
        "- one\n  - two",
        "> > nested",
        "> ```mermaid\n> graph\n> ```",
        ">     ```\n> <img src=x>\n> ```",
        "```\nnever closed",
        "| a |\n| --- |\n| b | <img src=x> |",
        "a\x1b[2Jb",
    ],
)
def test_foreign_markup_is_rejected(markup):
    template = "# Title\n\n{}\n\n## Sources\n\n- [1] One, <https://x.example/>\n"
    assert parse_report(template.format("Plain. [1]")).sources
    with pytest.raises(UnsupportedMarkupError):
        parse_report(template.format(markup))


@pytest.mark.parametrize("entry", ["[1] One, <javascript:alert(1)>", "[1] One, <a@x.example>", "[2] Two"])
def test_the_source_list_is_numbered_and_links_only_to_the_web(entry):
    with pytest.raises(UnsupportedMarkupError):
        parse_report(f"# Title\n\n## Sources\n\n- {entry}\n")
