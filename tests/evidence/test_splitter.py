"""Tests of splitting text into passages, and of formatting a passage as blocks."""

from pydoc_data.topics import topics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evidence.chunking.splitter import split_passages
from app.evidence.text.quote_formatter import QuoteBlock, format_quote_blocks
from app.evidence.text.tokenizer import count_words

PUMP_TEXT = (
    "The pump moves water from the lower basin to the upper basin during the night, " * 2
    + "when power is cheap."
)
TURBINE_TEXT = (
    "A turbine turns the stored water back into power during the day, " * 2 + "when demand is at its peak."
)
FRAGMENTS = [
    *[
        "\n",
        "\n\n",
        "\f",
        "  ",
        "\t",
        "# ",
        "- ",
        "1. ",
        "| a: b |",
        "```",
        "----",
        "====",
        "+",
        "::",
        ":",
        "\r",
    ],
    *[
        ".. note::",
        ".. function:: f()",
        ">>> x",
        "This ",
        "See ",
        "word ",
        "End. ",
        "句子。",
        "\xa0",
        PUMP_TEXT,
        "x" * 900,
    ],
]


def split_text(text, paged=False):
    return split_passages("s", text, "Title", paged)


def get_passage_texts(text):
    return [passage.text for passage in split_text(text)]


@pytest.mark.parametrize(
    "heading", ["## Storage\n\n", "Storage\n=======\n\n", "=======\nStorage\n=======\n\n", "== Storage\n\n"]
)
def test_heading_is_section_of_following_paragraphs(heading):
    passages = split_text(f"{heading}{PUMP_TEXT}\n\n{TURBINE_TEXT}\n")
    assert [(passage.section, passage.text) for passage in passages] == [
        ("Storage", PUMP_TEXT),
        ("Storage", TURBINE_TEXT),
    ]


@pytest.mark.parametrize(
    "definition",
    ["pump(rate)\n  {}", "pump(rate)\n\n   {}", "pump(rate)::\n\t{}", ".. function:: pump(rate)\n\n   {}"],
)
def test_a_defined_term_is_the_section_of_its_definition_only(definition):
    passages = split_text(f"# Parts\n\n{definition.format(PUMP_TEXT)}\n\n{TURBINE_TEXT}")
    assert [(passage.section, passage.text) for passage in passages] == [
        ("pump(rate)", PUMP_TEXT),
        ("Parts", TURBINE_TEXT),
    ]


def test_an_asciidoc_continuation_stays_with_its_term():
    passages = split_text(f"-f::\n--force::\n\t{PUMP_TEXT}\n+\n{TURBINE_TEXT}\n")
    assert [passage.section for passage in passages] == ["-f, --force"] * 2


@pytest.mark.parametrize(
    "block",
    [
        "- one valve\n- two pipes",
        "```\n# not a heading\n\nstart()\n```",
        "   start(pump)\n\n   stop(pump)",
        "------\n$ start pump\n------",
        "| Part: valve | Count: 2 |",
    ],
)
def test_lead_in_with_colon_is_merged_with_following_block(block):
    lead_in = PUMP_TEXT[:-1] + ":"
    assert get_passage_texts(f"{lead_in}\n\n{block}\n\n{TURBINE_TEXT}") == [
        f"{lead_in}\n\n{block}",
        TURBINE_TEXT,
    ]


def test_paragraph_with_back_reference_is_merged_with_previous():
    back_reference = "This " + TURBINE_TEXT[2:]
    assert get_passage_texts(f"{TURBINE_TEXT}\n\n{PUMP_TEXT}\n\n{back_reference}") == [
        TURBINE_TEXT,
        f"{PUMP_TEXT}\n\n{back_reference}",
    ]


@pytest.mark.parametrize(
    "noise",
    [
        "See the chapter on pumps.",
        '   pump ::= "pump" rate',
        "1.1 Pumps . . . . . . . . 3\n1.2 Turbines . . . . . . . 9",
        "\n".join(f"- Entry {letter}{other}" for letter in "abcdefg" for other in "abcdefg"),
        ".. index::\n   single: pump",
    ],
)
def test_cross_references_grammar_and_menus_are_not_passages(noise):
    assert get_passage_texts(f"# One\n\n{noise}\n\n# Two\n\n{PUMP_TEXT}") == [PUMP_TEXT]


def test_a_navigation_heading_drops_its_menu_but_not_prose():
    assert get_passage_texts(f"# Contents\n\n- Pumps\n- Turbines\n\n# Related work\n\n{PUMP_TEXT}") == [
        PUMP_TEXT
    ]


@pytest.mark.parametrize("short_text", ["door code", "Revenue: 5 million", "```\nstart(pump)\n```"])
def test_short_text_without_prose_is_kept(short_text):
    assert get_passage_texts(short_text) == [short_text]


def test_unclosed_code_fence_loses_no_text():
    assert TURBINE_TEXT in get_passage_texts(f"{PUMP_TEXT}\n\n```\n\n{PUMP_TEXT}\n\n{TURBINE_TEXT}")[-1]


@pytest.mark.parametrize(
    "fragment", [PUMP_TEXT + " ", "| Part: valve | Count: 2 |\n", "水泵在夜间把水抽到上面的水库。"]
)
def test_oversized_block_is_split_at_sentences_or_rows_without_loss(fragment):
    passage_texts = get_passage_texts(fragment * 300)
    assert max(map(count_words, passage_texts)) <= 260
    assert sum(text.count(fragment.strip()) for text in passage_texts) == 300


def test_form_feeds_set_page_numbers_without_splitting_sentences():
    passages = split_text(
        f"\f{PUMP_TEXT} The dam was\fbuilt in 1963. {TURBINE_TEXT}\f\f{PUMP_TEXT}", paged=True
    )
    assert [(passage.page, passage.text[-14:]) for passage in passages] == [
        (2, "built in 1963."),
        (3, TURBINE_TEXT[-14:]),
        (5, PUMP_TEXT[-14:]),
    ]
    assert split_text(PUMP_TEXT)[0].page is None


def assert_exact_spans(text):
    passages = split_text(text, paged=True)
    assert [passage.start for passage in passages] == sorted(passage.start for passage in passages)
    for passage in passages:
        assert passage.text == text[passage.start : passage.end] == passage.text.strip() != ""
        assert passage.page == text.count("\f", 0, passage.start) + 1
        assert len(passage.text) <= 3000
        assert all(block.text for block in format_quote_blocks(passage.text))


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=60).map("".join))
def test_passages_of_any_text_are_exact_spans(text):
    assert_exact_spans(text)


def test_passages_of_the_language_reference_are_exact_spans():
    for text in topics.values():
        assert_exact_spans(text)


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("Wrapped over\n   two lines.", "Wrapped over two lines."),
        ("中文在\n这里换行。", "中文在这里换行。"),
        ("Call :func:`~os.stat` with ``*args``, see :pep:`8`::", "Call os.stat with *args, see PEP 8:"),
        ("A **bold** and *slanted* [link](https://example.org/a_(b)).", "A bold and slanted link."),
        ("See linkgit:git-push[1] and <<URLS,GIT URLS>>.", "See git-push(1) and GIT URLS."),
        ("Keep __getattr__, f(*args, **kwargs), 2*3*4, a[0](x) and <commit>.", None),
    ],
)
def test_paragraphs_are_unwrapped_and_stripped_of_markup(markup, expected):
    assert format_quote_blocks(markup) == [QuoteBlock("paragraph", expected or markup)]


def test_items_rows_and_code_keep_their_structure():
    text = "Steps:\n\n- open\n  it\n2. shut\n\n| A: 1 | B: 2 |\n\n  ```py\n  if *a*:\n      b\n  ```"
    assert format_quote_blocks(text) == [
        QuoteBlock("paragraph", "Steps:"),
        QuoteBlock("item", "open it"),
        QuoteBlock("paragraph", "2. shut"),
        QuoteBlock("item", "A: 1; B: 2"),
        QuoteBlock("code", "if *a*:\n    b"),
    ]


def test_an_indented_definition_keeps_its_paragraphs_and_its_code():
    assert format_quote_blocks(
        "It opens\n   the valve:\n\n      if a:\n          b\n\n      c()\n\n   Then it stops."
    ) == [
        QuoteBlock("paragraph", "It opens the valve:"),
        QuoteBlock("code", "if a:\n    b\n\nc()"),
        QuoteBlock("paragraph", "Then it stops."),
    ]


@pytest.mark.parametrize(
    "caption",
    ["```\n--flow=<litres> [default: 9]\n```", "start_turbine ( speed integer )", "5. Sale of Power."],
)
def test_caption_is_merged_with_next_paragraph(caption):
    assert get_passage_texts(f"{PUMP_TEXT}\n\n{caption}\n\n{TURBINE_TEXT}") == [
        PUMP_TEXT,
        f"{caption}\n\n{TURBINE_TEXT}",
    ]


def test_reference_link_is_rendered_as_its_text():
    assert format_quote_blocks("Call [`start()`][] on rows[0][1].") == [
        QuoteBlock("paragraph", "Call start() on rows[0][1].")
    ]


HANGING_INDENT_CLAUSE = (
    "(b) The tenant shall keep the pump and all of the\n    pipes that feed it in good repair."
)


def test_lettered_clause_with_hanging_indent_is_not_a_heading():
    text = f"The tenant agrees to this:\n\n(a) The rent is due monthly.\n\n{HANGING_INDENT_CLAUSE}"
    assert [(passage.section, passage.text) for passage in split_text(text)] == [(None, text)]


def test_wrapped_numbered_clause_is_not_a_heading():
    clause = "8.1. This lease and the rights that it grants will end\nif the tenant fails to pay the rent."
    assert [(passage.section, passage.text) for passage in split_text(f"{clause}\n\n{PUMP_TEXT}")] == [
        (None, f"{clause}\n\n{PUMP_TEXT}")
    ]


def test_a_numbered_heading_ends_at_the_clause_with_the_next_number():
    passages = split_text(
        f"3.4. Pumps\n\n{PUMP_TEXT}\n\n2.5 Litres go a second.\n\n3.5. Turbines. {TURBINE_TEXT}"
    )
    assert [passage.section for passage in passages] == ["3.4. Pumps", None]


def test_chapters_and_appendices_of_a_plain_text_are_headings():
    text = (
        f"1.1. Pumps\n\n{PUMP_TEXT}\n\n2. Turbines\n\n{TURBINE_TEXT}\n\n2.1. Blades\n\n{PUMP_TEXT}\n\n"
        f"A.1. Spare parts\n\n{TURBINE_TEXT}"
    )
    assert [(passage.section, passage.text) for passage in split_text(text)] == [
        ("1.1. Pumps", PUMP_TEXT),
        ("2. Turbines", TURBINE_TEXT),
        ("2.1. Blades", PUMP_TEXT),
        ("A.1. Spare parts", TURBINE_TEXT),
    ]


def test_last_list_item_is_not_a_chapter_heading():
    steps = "Do this:\n\n1. Open the valve\n\n2. Start the pump"
    assert get_passage_texts(f"1.1. Pumps\n\n{steps}\n\n2.1. Blades\n\n{PUMP_TEXT}") == [steps, PUMP_TEXT]


def test_table_of_contents_is_dropped_and_list_of_amounts_is_kept():
    contents = "\n\n".join(f"* {n}. Pumps\n\n  * {n}.1. Valves\n\n  * {n}.2. Pipes" for n in (1, 2, 3))
    amounts = "Mix:\n\n" + "\n".join(f"* {n}.5 litres of oil" for n in range(8))
    assert get_passage_texts(f"{PUMP_TEXT}\n\n{contents}\n\n{amounts}") == [PUMP_TEXT, amounts]


def test_numeric_term_is_prefixed_with_heading_but_footnote_is_not():
    footnotes = f"1\n  {PUMP_TEXT}\n\n2\n  {TURBINE_TEXT}\n\n  spare\n    {PUMP_TEXT}"
    passages = split_text(
        f"# Fault codes\n\n10-19:\n  {PUMP_TEXT}\n\n# Care\n\n{TURBINE_TEXT}\n\n{footnotes}"
    )
    assert [passage.section for passage in passages] == ["Fault codes: 10-19", "Care", "1", "2", "spare"]


def test_an_item_stays_with_its_own_paragraphs():
    items = [
        f"{number}. We keep it running.\n\n   {PUMP_TEXT} {TURBINE_TEXT} {PUMP_TEXT}"
        for number in range(1, 7)
    ]
    passage_texts = get_passage_texts("\n\n".join(items))
    assert all(any(item in text for text in passage_texts) for item in items)


def test_item_continuation_is_not_merged_with_next_item():
    text = f"1. {PUMP_TEXT}\n\n   {TURBINE_TEXT}\n\n   {PUMP_TEXT}\n\n2. {TURBINE_TEXT}"
    assert get_passage_texts(text)[-2:] == [PUMP_TEXT, f"2. {TURBINE_TEXT}"]


def test_footnote_is_not_merged_with_lead_in_or_code():
    footnote = "⁴The old pump was sold."
    assert footnote in get_passage_texts(f"{PUMP_TEXT} Start it so:\n\n{footnote}\n\n```\nstart()\n```")


def test_clause_title_is_merged_with_following_definition():
    definition = f'"Power" means this. {TURBINE_TEXT}'
    assert get_passage_texts(f"{PUMP_TEXT}\n\n7. Other Terms.\n\n{definition}") == [
        PUMP_TEXT,
        f"7. Other Terms.\n\n{definition}",
    ]


def test_table_with_only_separator_rows_after_its_header_is_split():
    text = "The syntax is shown below.\n\n| a | b |\n|---|---|\n|---|---|\n\nEach column is optional here."
    assert "optional" in split_passages("s", text, "Syntax", False)[-1].text
