"""Text from sources and users is rendered by a Markdown viewer as literal text, never as markup."""

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from app.reports import markdown
from app.reports.model import Block, Line, Report, Section

MARKDOWN_FRAGMENTS = [
    *"\\`*_[]()<>!#|~&-+=.:1a ",
    "&amp;",
    "http://x.example/",
    "www.x.example",
    "a@x.example",
    "{{",
    "```",
    "1. ",
    "\n",
]
text_strategy = (
    st.lists(st.sampled_from(MARKDOWN_FRAGMENTS), min_size=1, max_size=14).map("".join).filter(str.strip)
)
PARSER = MarkdownIt().enable(["table", "strikethrough"])


def extract_inline_texts(source):
    """Return the text of each inline token of `source`, asserting that it has only text and code children."""
    inline_runs = [token.children for token in PARSER.parse(source) if token.type == "inline"]
    assert {child.type for run in inline_runs for child in run} <= {"text", "code_inline"}
    return [strip_formatting("".join(child.content for child in run)) for run in inline_runs]


def strip_formatting(text):
    """Remove backticks and whitespace from `text`."""
    return "".join(text.replace("`", "").split())


@settings(derandomize=True, deadline=None, max_examples=400)
@given(text_strategy, text_strategy)
def test_text_is_escaped_in_every_block_type(first, second):
    blocks = [
        Block("paragraph", [Line(first), Line(second)]),
        Block("list", [Line(first)]),
        Block("quote", [Line(first), Line(second, style="item")]),
        Block("table", [Line("", cells=(second, first))], columns=(first, second)),
    ]

    source = markdown.render_body(Report(first, [Section(second, blocks)]))

    assert extract_inline_texts(source) == list(
        map(
            strip_formatting,
            [first, second, first + second, first, first, second, first, second, second, first],
        )
    )


@settings(derandomize=True, deadline=None)
@given(text_strategy)
def test_code_stays_inside_its_fence(code):
    source = markdown.render_body(
        Report("Title", [Section(None, [Block("quote", [Line(code, style="code")])])])
    )

    (fence,) = (token for token in PARSER.parse(source) if token.type == "fence")
    assert fence.content.split() == code.split()
