"""Tests of quote selection and trimming. The companies and locations are fictional."""

from itertools import combinations
from pydoc_data.topics import topics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_writer import SourceText
from app.evidence.passage import Passage
from app.evidence.retrieval.pipeline import RankedPassage, Ranking, rank_passages
from app.evidence.retrieval.query_analysis import split_query
from app.evidence.selection.quotes import select_quotes
from app.evidence.text.quote_formatter import format_quote_blocks
from app.evidence.text.tokenizer import count_words

QUESTIONS = [
    "What happens if a finally clause executes a return statement?",
    "What is the difference between __getattr__ and __getattribute__?",
    "What is a metaclass? How is it determined?",
    "format specification width and precision",
    "operator precedence",
]


def build_rankings(question, index):
    return {query: rank_passages(query, [index], 12) for query in [question, *split_query(question)]}


def select_quoted_passages(question, text, max_words, paged=False):
    index = FtsIndex()
    index.add_sources([SourceText("a", "Notes", text, paged)])
    return [quote.passage for quote in select_quotes(build_rankings(question, index), max_words, 20)]


@pytest.fixture(scope="module")
def rankings():
    index = FtsIndex()
    index.add_sources(SourceText(name, name, text) for name, text in topics.items())
    return {
        question: build_rankings(question, index)
        for question in [*QUESTIONS, "How do I bake sourdough bread?"]
    }


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.sampled_from(QUESTIONS), st.integers(20, 300) | st.integers(20, 2000), st.integers(1, 6))
def test_quotes_are_exact_disjoint_and_within_limits(rankings, question, max_words, max_sources):
    passages = [quote.passage for quote in select_quotes(rankings[question], max_words, max_sources)]
    block_texts = [block.text for passage in passages for block in format_quote_blocks(passage.text)]
    labels = [f"{passage.title} {passage.section or ''}" for passage in passages]
    assert 0 < sum(map(count_words, block_texts + labels)) <= max_words
    assert len({passage.source_id for passage in passages}) <= max_sources
    assert all(topics[passage.source_id][passage.start : passage.end] == passage.text for passage in passages)
    for first, second in combinations(passages, 2):
        assert first.text != second.text
        assert first.source_id != second.source_id or first.end <= second.start or second.end <= first.start


def test_selection_stops_when_relevance_drops(rankings):
    quotes = select_quotes(rankings[QUESTIONS[0]], 5000, 20)
    assert 0 < len(quotes) < len(rankings[QUESTIONS[0]][QUESTIONS[0]].hits)
    assert all("finally" in quote.passage.text for quote in quotes)


def test_first_quote_for_each_compared_term_is_its_definition(rankings):
    first_quotes = {}
    for quote in select_quotes(rankings[QUESTIONS[1]], 1200, 20):
        first_quotes.setdefault(quote.question, quote.passage.text)
    assert first_quotes["__getattr__"].startswith("Called when the default attribute access fails")
    assert first_quotes["__getattribute__"].startswith("Called unconditionally")


def test_off_topic_question_selects_no_quotes(rankings):
    assert select_quotes(rankings["How do I bake sourdough bread?"], 1200, 20) == []
    assert select_quotes({}, 1200, 20) == []


def test_low_word_limit_keeps_whole_answer_sentence():
    filler = "Visitors may walk along the crest on most days of the year. " * 6
    answer = "The Ouzel dam was\ncompleted in 1963."
    (passage,) = select_quoted_passages(
        "When was the Ouzel dam completed?", f"\f{filler}{answer} {filler}", 12, paged=True
    )
    assert (passage.text, passage.page) == (answer, 2)


def test_word_limit_below_sentence_length_gives_truncated_quote():
    (passage,) = select_quoted_passages("Ouzel dam", "The Ouzel dam " + "and the lake " * 30 + "are old.", 10)
    assert passage.text == "The Ouzel dam and the lake and the lake"


def test_only_the_matching_row_of_a_table_is_quoted():
    rows = [
        f"| Plant: {name} | Staff: {n} |" for n, name in enumerate(["Ansel", "Ouzel", "Keel", "Varn"], 40)
    ]
    assert [
        passage.text for passage in select_quoted_passages("How many staff has Keel?", "\n".join(rows), 200)
    ] == [rows[2]]


def test_compared_term_does_not_quote_passage_reached_only_by_entity_link():
    index = FtsIndex()
    index.add_sources(
        [
            SourceText("a", "Tern", "Tern is a ferry that was built at Varnholm and carries twelve people."),
            SourceText("b", "Skua", "Skua is a barge that carries sand."),
            SourceText("c", "Varnholm", "Varnholm is a town with a cathedral and a weekly market."),
        ]
    )
    quotes = select_quotes(build_rankings("What is the difference between Tern and Skua?", index), 300, 20)
    assert [quote.passage.title for quote in quotes if quote.question == "Tern"] == ["Tern"]


def test_top_passage_is_not_expanded_into_footnote():
    answer = "The ferry crosses the sound in forty minutes when the tide runs with it."
    text = f"{answer}\n\n⁴The old ferry was slow to cross the sound, and it was sold."
    assert (
        select_quoted_passages("How many minutes does the ferry take to cross the sound?", text, 300)[0].text
        == answer
    )


@pytest.mark.parametrize(
    ("quote", "expected_kinds"),
    [
        ("1. Moor.\n2. Pay.\n   - by card\n3. Leave.", "paragraph paragraph item paragraph"),
        ("1. Pay:\n      - by card\n      - in cash", "paragraph item item"),
        ("- Tern\n    - twelve seats\n  - Skua\n    - cargo", "item subitem item subitem"),
        ("Boats:\n\n    - Tern\n  - Skua", "paragraph item item"),
    ],
)
def test_items_keep_their_levels_and_a_numbered_one_gets_no_bullet(quote, expected_kinds):
    assert [block.kind for block in format_quote_blocks(quote)] == expected_kinds.split()


@pytest.mark.parametrize(("max_words", "expected_sentence_count"), [(60, 5), (30, 2)])
def test_passage_without_query_terms_is_quoted_in_whole_sentences(max_words, expected_sentence_count):
    texts = [
        " ".join(f"The {noun} of bay {n} stays locked overnight for safety." for n in range(5))
        for noun in ("gate", "shed")
    ]
    hits = [RankedPassage(Passage(f"s{n}", 9, 9 + len(text), text), 1.0) for n, text in enumerate(texts)]
    ranking = Ranking(hits, ["car"], "answer", {"leav": 1.0})

    first_quote, *_ = select_quotes({"Where can I leave my car?": ranking}, max_words, 20)

    assert first_quote.passage.text.endswith("safety.")
    assert first_quote.passage.text.count(".") >= expected_sentence_count
