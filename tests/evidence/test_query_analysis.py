"""Tests of query splitting and keyword extraction."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evidence.retrieval.query_analysis import extract_keywords, split_query


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What happens if a finally clause executes a return statement?", []),
        ("Who founded Marks and Spencer?", []),
        ("Which is older? The dam or the bridge?", []),
        ("git merge versus git rebase", ["git merge", "git rebase"]),
        ("What is the difference between a list and a tuple in Python?", ["list", "tuple"]),
        ("How does C++ differ from C#?", ["C++", "C#"]),
        ("Compare PostgreSQL, MySQL and SQLite for analytics", ["PostgreSQL", "MySQL", "SQLite"]),
        ("git reset --soft vs --hard", ["git reset --soft", "git reset --hard"]),
        ("Was ist der Unterschied zwischen Umsatz und Gewinn?", ["Umsatz", "Gewinn"]),
        ("硬链接和软链接有什么区别？", ["硬链接", "软链接"]),
        (
            "What is a submodule? How do I update it?",
            ["What is a submodule?", "How do I update it? (submodule)"],
        ),
        ("What is a lease? What is rent?", ["What is a lease?", "What is rent?"]),
        ("What is a lease? What is the price?", ["What is a lease?", "What is the price? (lease)"]),
        ("What is RAG and how does it work?", ["What is RAG?", "How does it work? (RAG)"]),
    ],
)
def test_question_is_split_into_subqueries(question, expected):
    assert split_query(question) == expected


def test_subqueries_are_limited_to_six():
    assert len(split_query(" ".join(f"What does valve {number} control?" for number in range(10)))) == 6


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What does --force-with-lease do in Git?", ["--force-with-lease", "Git"]),
        ("How does the with statement work?", ["with", "statement"]),
        ("Is os.path slower than OS.PATH?", ["os.path", "slower"]),
        ("Who are The Who?", ["The", "Who"]),
        ("Wie hoch war der Umsatz?", ["Umsatz"]),
        ("Сколько стоит парковка?", ["стоит", "парковка"]),
        ("Did he die in the war?", ["die", "war"]),
        ("如何设置系统的时区？", ["设置系统", "时区"]),
        ("???", []),
    ],
)
def test_keywords_are_extracted_from_question(question, expected):
    assert extract_keywords(question) == expected


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.text()
    | st.lists(st.sampled_from(["a", "What is", "x", "vs", "and", "?", "？", "；", "\n", "和"])).map(" ".join)
)
def test_keywords_are_verbatim_and_subqueries_are_single_lines(question):
    assert all(word in question for word in extract_keywords(question))
    subqueries = split_query(question)
    assert len(subqueries) != 1
    assert all(subquery.strip() and "\n" not in subquery for subquery in subqueries)
