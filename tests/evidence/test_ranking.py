"""Tests of the ranking pipeline. The people, companies and locations are fictional."""

import os
import random
import subprocess
import sys
from pydoc_data.topics import topics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_writer import SourceText
from app.evidence.retrieval.pipeline import Ranking, rank_passages

ARTICLES = {
    "Harbour Lights": "Harbour Lights is a 1961 drama film directed by Ines Valdorra and starring Tom Keel.",
    "Ines Valdorra": "Ines Maria Valdorra (1920-1999) grew up in Port Ansel and studied painting.",
    "Port Ansel": "Port Ansel is a fishing town at the mouth of the river Ouzel.",
    "Tom Keel": "Tom Keel was a stage actor and a keen sailor.",
    **{
        f"Film {n}": f"Film {n} is a drama film whose director grew up by a river in town {n}."
        for n in range(30)
    },
}
PRESS_RELEASE = (
    "Brightwell Tools said on Monday that it will open a plant in Ouzel Valley and employ 400 people there, "
    "its largest investment since the firm was founded."
)


def build_index(texts):
    index = FtsIndex()
    index.add_sources(texts)
    return index


def search_source_ids(question, *indexes):
    return [hit.passage.source_id for hit in rank_passages(question, indexes, 10).hits]


@pytest.fixture(scope="module")
def reference_index():
    return build_index(SourceText(name, name, text) for name, text in topics.items())


def test_ranking_is_relevant_sorted_unique_and_serializable(reference_index):
    ranking = rank_passages(
        "What happens if a finally clause executes a return statement?", [reference_index], 10
    )
    assert ranking.is_relevant
    assert "finally" in ranking.hits[0].passage.section
    assert [hit.score for hit in ranking.hits] == sorted((hit.score for hit in ranking.hits), reverse=True)
    assert len({hit.passage.text for hit in ranking.hits}) == 10
    adapter = TypeAdapter(Ranking)
    assert adapter.validate_json(adapter.dump_json(ranking)) == ranking


def test_identifier_query_finds_start_of_its_definition(reference_index):
    top_passage = rank_passages("What is __getattribute__?", [reference_index], 3).hits[0].passage
    assert top_passage.text.startswith("Called unconditionally")


@pytest.mark.parametrize("has_titles", [True, False])
def test_multi_hop_reaches_passages_with_low_term_overlap(has_titles):
    index = build_index(
        SourceText(title, title if has_titles else "file.txt", text) for title, text in ARTICLES.items()
    )
    source_ids = search_source_ids(
        "Which river flows through the town where the director of Harbour Lights grew up?", index
    )
    assert source_ids[:2] == ["Harbour Lights", "Ines Valdorra"]
    assert "Port Ansel" in source_ids[:4]


def test_only_best_multi_hop_pair_gets_high_scores():
    index = build_index(SourceText(title, title, text) for title, text in ARTICLES.items())
    hits = rank_passages("Where did the director of Harbour Lights grow up?", [index], 10).hits
    assert {hit.passage.title for hit in hits if hit.score > 0.85} == {"Harbour Lights", "Ines Valdorra"}


def test_misspelled_entity_is_answered_and_reported_missing():
    index = build_index(SourceText(title, title, text) for title, text in ARTICLES.items())
    ranking = rank_passages("Which subject did Ines Valdora graduate in?", [index], 5)
    assert ranking.is_relevant
    assert "Ines Valdorra" in [hit.passage.title for hit in ranking.hits[:2]]
    assert "Valdora" in ranking.missing_words


def test_dateline_is_not_a_multi_hop_target():
    market = SourceText("market", "", "OUZEL VALLEY (Wire) - Grain prices fell sharply after a dry summer.")
    assert search_source_ids(
        "How many will Brightwell employ?", build_index([SourceText("news", "", PRESS_RELEASE), market])
    ) == ["news"]


def test_each_subquery_gets_a_hit(reference_index):
    hits = rank_passages(
        "When are default parameter values evaluated in a definition? What is nonlocal?", [reference_index], 4
    ).hits
    assert any("nonlocal" in hit.passage.text for hit in hits)
    assert any("parameter" in hit.passage.text for hit in hits)


def test_near_duplicates_collapse_to_copy_with_least_markup():
    copies_with_markup = [
        SourceText(f"copy{n}", "News", PRESS_RELEASE.replace("plant", "**plant**").replace(" in ", "\nin "))
        for n in range(4)
    ]
    conflicting_text = SourceText("other", "News", PRESS_RELEASE.replace("400", "250"))
    index = build_index([*copies_with_markup, SourceText("clean", "News", PRESS_RELEASE), conflicting_text])
    assert sorted(search_source_ids("How many people will the Brightwell plant employ?", index)) == [
        "clean",
        "other",
    ]


def test_ranking_is_independent_of_insertion_order_and_partitioning():
    texts = [SourceText(title, title, text) for title, text in ARTICLES.items()]
    question = "Which drama film has a director who grew up by a river?"
    expected = rank_passages(question, [build_index(texts)], 10)
    random.Random(1).shuffle(texts)
    incremental_index = build_index([SourceText("gone", "Film", "A drama film by a river.")])
    for text in texts:
        incremental_index.add_sources([text])
    incremental_index.remove_sources(["gone"])
    assert rank_passages(question, [incremental_index], 10) == expected
    assert rank_passages(question, [build_index(texts[:9]), build_index(texts[9:])], 10) == expected


def test_ranking_is_independent_of_hash_seed():
    program = (
        "from pydoc_data.topics import topics\n"
        "from app.evidence.indexing.fts_index import FtsIndex\n"
        "from app.evidence.indexing.fts_writer import SourceText\n"
        "from app.evidence.retrieval.pipeline import rank_passages\n"
        "index = FtsIndex()\n"
        "index.add_sources(SourceText(name, name, text) for name, text in topics.items())\n"
        "questions = 'with statement vs try', 'Which values are False in Python?'\n"
        "print(ascii([rank_passages(question, [index], 20) for question in questions]))"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize(
    "question",
    ["How do I bake sourdough bread?", "Who won the World Cup in 2018?", "如何做红烧肉？", "", "?!"],
)
def test_off_topic_question_is_not_relevant(reference_index, question):
    assert not rank_passages(question, [reference_index], 5).is_relevant


@pytest.mark.parametrize(
    ("question", "expected_relevant", "expected_missing"),
    [
        ("How many people will Brightwell hire?", True, ["hire"]),
        ("Where is the new plant?", True, ["new"]),
        ("How many people live in Buenos Aires?", False, ["live", "Buenos", "Aires"]),
    ],
)
def test_answerability_is_classified_for_single_short_document(question, expected_relevant, expected_missing):
    ranking = rank_passages(question, [build_index([SourceText("a", "News", PRESS_RELEASE)])], 5)
    assert (ranking.is_relevant, ranking.missing_words) == (expected_relevant, expected_missing)


def test_chinese_query_finds_relevant_passage():
    index = build_index(
        [
            SourceText("zone", "手册", "系统的时区可以用命令重新设置。"),
            SourceText("disk", "手册", "磁盘空间不足时请清理缓存。"),
        ]
    )
    assert search_source_ids("怎样设置时区？", index) == ["zone"]
    assert rank_passages("怎样设置时区？", [index], 5).is_relevant


def test_empty_index_list_returns_no_hits():
    assert rank_passages("pumps", [], 5) == Ranking([], ["pumps"], "nothing")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.text()
    | st.lists(st.sampled_from(['"', "*", "NEAR(", "head:", "AND", "-", "^", "\0", "class", "Python"])).map(
        " ".join
    )
)
def test_question_is_never_parsed_as_fts_syntax(reference_index, question):
    for hit in rank_passages(question, [reference_index], 3).hits:
        passage = hit.passage
        assert topics[passage.source_id][passage.start : passage.end] == passage.text


def test_question_that_mostly_names_articles_is_on_topic():
    index = build_index(SourceText(title, title, text) for title, text in ARTICLES.items())
    assert rank_passages("Are Port Ansel and Tom Keel taxed abroad?", [index], 5).is_relevant
