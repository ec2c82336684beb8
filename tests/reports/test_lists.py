"""A report that quotes an arbitrary list from a source can be parsed, exported and verified."""

from datetime import UTC, datetime

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from app.evidence.passage import Passage
from app.evidence.text.quote_formatter import format_quote_blocks
from app.reports.conversion import convert_report
from app.reports.model import Report, Section
from app.reports.statements import iter_statements, normalize_for_comparison
from app.schemas.results import Source
from app.workflows.common.report_sections import build_quote_block
from tests.reports.drafts import build_output, dump_result

INDENTS = ["", "", "  ", "    ", "\t"]
LIST_MARKERS = ["- ", "- ", "* ", "1. ", "(2) ", "(a) ", "", "\n", "| ", "> "]
ITEM_TEXTS = [
    "Tern",
    "two seats:",
    "- x",
    "1.",
    "---",
    "___",
    "***",
    "[1]",
    "![](a.png)",
    "\x07",
    "`",
    "```",
    "# y",
]
line_strategy = st.tuples(*map(st.sampled_from, [INDENTS, LIST_MARKERS, ITEM_TEXTS])).map("".join)
list_strategy = st.lists(line_strategy, min_size=1, max_size=8).map(lambda rows: "\n".join(rows).strip())
SOURCE = Source(id="s", title="Boats", url=None, content_hash="", retrieved_at=datetime.now(UTC))


@settings(derandomize=True, deadline=None, max_examples=300)
@example("- Tern\n- Skua\n  - \x07\n- \x07\n  - cargo")
@given(list_strategy)
def test_quoted_list_round_trips_with_its_claim_text(text):
    assume(format_quote_blocks(text))
    block = build_quote_block(Passage("s", 0, len(text), text), "")
    assume(normalize_for_comparison(block.lines[-1].claim.text))

    output = build_output(Report("Boats", [Section(None, [block])]), [SOURCE])

    for tree in output.report_tree, convert_report(dump_result(output)):
        (statement,) = iter_statements(tree, [[1]])
        assert normalize_for_comparison(statement.text) == normalize_for_comparison(
            block.lines[-1].claim.text
        )
