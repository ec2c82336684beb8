"""Tests of numeric conflict detection. All companies, people and numbers are fictional."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evidence.conflicts.detection import compare_numbers, find_conflicts
from app.evidence.passage import Passage

HOTPOTQA_PATH = Path(__file__).resolve().parents[3] / "shared" / "data" / "hotpotqa" / "corpus.jsonl"


def build_passage(source_id, text, title=""):
    return Passage(source_id, 100, 100 + len(text), text, title)


def find_conflict_texts(*texts):
    passages = [
        build_passage(f"s{n}", *(text if isinstance(text, tuple) else [text])) for n, text in enumerate(texts)
    ]
    return [[side.text for side in conflict.sides] for conflict in find_conflicts(passages)]


CONFLICTING_PAIRS = [
    ("Acme raised $4M.", "Acme has raised $6 million."),
    ("The company raised $4M.", "The company has raised $6 million."),
    ("Acme raised $4M from Northwind Ventures.", "Berlin-based Acme has raised $6 million to date."),
    ("Acme raised $4M in a seed round led by Northwind.", "Acme has raised $6 million in seed funding."),
    (
        "Acme raised $4 million to build warehouse robots.",
        "Robotics startup Acme secured $6M, the Courier says.",
    ),
    ("Acme Robotics raised $4M in March 2024.", "In March 2024, Acme Robotics Inc. raised $6 million."),
    ("Acme, a maker of robots, has raised $4M.", "Acme said it has raised a total of $6 million."),
    ("Helios raised $4M.", "Helios has raised $6 million."),
    ("Acme closed a $4M seed round.", "Acme's seed round was $6M."),
    ("Acme raised **$4M**.", "[Acme](https://acme.example) has raised $6 million."),
    ("The jobless rate in Vell was 12% in 2023.", "Vell's jobless rate was 15% in 2023."),
    ("Acme employs 40 people.", "Acme has 65 employees."),
    ("Acme has a team of twelve.", "Acme has 65 employees and 3 offices."),
    ("Acme was founded in 2019.", "Founded in 2021, Acme makes robots."),
    ("Acme's revenue was $3M in 2023.", "In 2023 Acme reported revenue of $5.5 million."),
    ("The Karst Tower is 330 metres tall.", "The Karst Tower stands 290 m high."),
    ("The Vell bridge is 2 km long.", "The Vell bridge has a length of 1,400 metres."),
    ("The population of Marlow Bay is 12,000.", "Marlow Bay has 15,500 inhabitants."),
    (
        "The global heat pump market was worth $60B in 2023.",
        "In 2023, the global heat pump market size was $88 billion.",
    ),
    ("The default timeout is 30 seconds.", "The default timeout is 2 minutes."),
    ("The Zeta battery lasts 10 hours.", "The Zeta battery lasts 14 hours."),
    ("Acme has over 500 customers.", "Acme has 60 customers."),
    ("Acme has 10-20 employees.", "Acme has 65 employees."),
    ("| Company: Acme | Employees: 40 | Revenue: $3M |", "Acme has 65 employees."),
    ("Acme hat 4 Mio. Euro eingesammelt.", "Acme hat insgesamt 6 Millionen Euro eingesammelt."),
    ("星河科技已融资400万美元。", "星河科技融资600万美元。"),
]


@pytest.mark.parametrize(("first", "second"), CONFLICTING_PAIRS)
def test_different_values_for_same_metric_are_one_conflict(first, second):
    assert find_conflict_texts(first, second) == [[first, second]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Acme raised $4M.", "Acme has raised 4,000,000 dollars."),
        ("Acme raised $1,203,400.", "Acme raised about $1.2 million."),
        ("Acme raised $4M.", "Acme raised €3.6M."),
        ("Acme raised $4M.", "Globex raised $6M."),
        ("Acme Robotics raised $4M.", "Acme Foods raised $6M."),
        ("Acme has 40 employees.", "Acme Cloud has 12 employees."),
        ("Acme raised $4M in 2021.", "Acme raised $6M in 2023."),
        ("Acme raised $4M in 2021.", "Acme has raised $6M."),
        ("Acme raised a $4M seed round.", "Acme raised a $6M Series A."),
        ("Acme raised a $4M seed round.", "Acme has raised $6M in total."),
        ("Acme raised $4M.", "Acme raised another $6M."),
        ("Acme raised $4M.", "Acme plans to raise $6M."),
        ("Acme raised $4M.", "Acme is raising $6M."),
        ("Acme raised $4M.", "Acme is valued at $20M."),
        ("Acme raised $4M.", "Acme's rival Globex raised $6M."),
        ("Acme raised $4M.", "Unlike Acme, Globex raised $6M."),
        ("Acme raised $4M.", "Acme competes with Globex, which raised $6M."),
        ("Acme makes robots. It raised $4M.", "Globex makes drones. It raised $6M."),
        (("The company raised $4M.", "Acme"), ("The company raised $6M.", "Globex")),
        (("Acme's revenue was $3M.", "Report 2022"), ("Acme's revenue was $5M.", "Report 2023")),
        ("Acme's revenue was $3M in Q1 2023.", "Acme's revenue was $5M in the second quarter of 2023."),
        ("Acme's revenue was $3M in Q1 2023.", "Acme's revenue was $15M in 2023."),
        (("Marlow has 900 residents.", "Marlow, Ohio"), ("Marlow has 400 residents.", "Marlow, Iowa")),
        ("Contributed by Ann Lee in ticket 3473.", "Contributed by Ann Lee in ticket 5982."),
        ("Acme has ARR of $1.2M.", "Acme has MRR of $100k."),
        ("Acme has 40 employees.", "Acme has 12 employees in Berlin."),
        ("Acme has 40 employees.", "In Berlin, Acme has 12 employees."),
        ("Acme has 40 employees.", "Acme laid off 12 employees."),
        ("Acme has 140 customers.", "Acme has 12 enterprise customers."),
        ("Acme has over 100 customers.", "Acme has 140 customers."),
        ("Acme has about 60 customers.", "Acme has 64 customers."),
        ("Acme has 11-50 employees.", "Acme has 40 employees."),
        ("The Zeta 2 battery lasts 10 hours.", "The Zeta 3 battery lasts 14 hours."),
        ("Zeta Pro costs $20.", "Zeta Basic costs $10."),
        ("The Vell bridge is 2 km long.", "The Vell bridge is 2,000 metres long."),
        (
            "For uploads, the default timeout is 30 seconds.",
            "For searches, the default timeout is 5 seconds.",
        ),
        ("| Plan: Team | Price: $20 |", "| Plan: Business | Price: $50 |"),
        ("星河科技融资400万美元。", "蓝海科技融资600万美元。"),
    ],
)
def test_incomparable_or_compatible_values_do_not_conflict(first, second):
    assert find_conflict_texts(first, second) == []


def test_agreeing_sources_form_one_side():
    conflicts = find_conflict_texts(
        *["Acme raised $4M."] * 5, "Acme has raised $6 million.", "Acme raised 4 million dollars."
    )
    assert conflicts == [["Acme raised $4M.", "Acme has raised $6 million."]]


def test_one_source_does_not_conflict_with_itself():
    assert (
        find_conflicts([build_passage("a", "Acme raised $4M."), build_passage("a", "Acme raised $6M.")]) == []
    )


def test_sides_are_exact_spans_and_pronouns_are_resolved():
    first = build_passage(
        "a", "Acme makes warehouse robots. The company has raised $4M. It is hiring.", "Acme"
    )
    second = build_passage(
        "b", "Facts about the firm:\n- Acme has raised $6 million\n- Acme has 40 employees", "News"
    )
    [conflict] = find_conflicts([first, second])
    assert [side.text for side in conflict.sides] == [
        "The company has raised $4M.",
        "Acme has raised $6 million",
    ]
    for side, passage in zip(conflict.sides, (first, second), strict=True):
        assert passage.text[side.start - passage.start : side.end - passage.start] == side.text


@pytest.mark.parametrize(
    ("claim", "news", "expected"),
    [
        ("ARR: $2.4M", "Acme has annual recurring revenue of $900,000.", "differs"),
        ("$2.4M ARR", "Acme's ARR is $2.4 million.", "agrees"),
        ("ARR: $2.4M", "The Courier reports that Acme has reached $900k in ARR.", "differs"),
        ("ARR: $2.4M", "As of March 2026, Acme has ARR of $900,000, up from $400,000.", "differs"),
        ("ARR: $2.4M", "Acme's annual recurring revenue (ARR) is about $900,000.", "differs"),
        (
            "Our ARR reached $2.4M in 2025.",
            "Acme ended 2025 with $900,000 in annual recurring revenue.",
            "differs",
        ),
        ("We serve 140 paying customers", "Acme now has about 60 customers.", "differs"),
        ("We serve 140 paying customers", "Acme makes robots. It has 140 customers across Europe.", "agrees"),
        ("Customers: 140", "Acme, founded in 2021, has 60 customers and 12 employees.", "differs"),
        ("Paying Customers 140", "Acme has 60 customers.", "differs"),
        ("We have 2000 customers.", "Acme has 600 customers.", "differs"),
        ("| Metric: ARR | Value: $2.4M |", "Acme Robotics has ARR of $900,000.", "differs"),
        ("Team: 12 employees; ARR: $2.4M", "Acme has 12 employees and ARR of $900,000.", "differs"),
        ("Annual Recurring Revenue: $2.4M", "Founder Maria Keller said Acme has ARR of $900k.", "differs"),
        ("Traction: 140 paying customers in 12 countries", "Acme works with 60 customers.", "differs"),
        ("Gross margin: 80%", "Acme's gross margin is 55 percent.", "differs"),
        ("We raised $4M.", "Acme raised $4 million in a seed round in 2024.", "agrees"),
        ("ARR: $2.4M", "Globex has annual recurring revenue of $900,000.", None),
        ("ARR: $2.4M", "Acme Foods has annual recurring revenue of $900,000.", None),
        ("ARR: $2.4M", "The company has annual recurring revenue of $900,000.", "differs"),
        ("ARR: $2.4M", "In 2021 Acme's ARR was $100,000.", None),
        ("ARR: $2.4M", "Acme raised $2.4M.", None),
        ("Target ARR: $10M", "Acme has ARR of $900,000.", None),
        ("We are raising $3M.", "Acme has raised $1M.", None),
        ("Globex has 500 customers.", "Acme has 60 customers.", None),
        ("We serve 140 paying customers", "Acme has more than 50 customers.", None),
    ],
)
def test_deck_claim_is_compared_with_news(claim, news, expected):
    result = compare_numbers(
        build_passage("deck", claim, "Pitch deck"),
        [build_passage("news", news, "The Courier")],
        "Acme Robotics",
        2026,
    )
    assert (result and result[0]) == expected
    if result:
        assert news.endswith(result[1].text)


@pytest.mark.parametrize(
    ("company", "claim", "news"),
    [
        ("Notion Loom Inc.", "140 customers", "Notion Loom has 60 customers."),
        ("Scale", "140 customers", "Scale has 60 customers."),
        ("quarry", "140 customers", "quarry has 60 customers."),
        ("星河科技", "客户：140家", "星河科技目前有60家客户。"),
    ],
)
def test_common_word_lowercase_and_chinese_company_names_are_matched(company, claim, news):
    assert (
        compare_numbers(build_passage("deck", claim), [build_passage("news", news)], company, 2026)[0]
        == "differs"
    )


def test_a_page_about_the_company_need_not_name_it_in_every_passage():
    news = build_passage(
        "news", "The startup now has about 60 customers.", "Acme grows more slowly than planned"
    )
    assert compare_numbers(build_passage("deck", "140 customers"), [news], "Acme", 2026) == ("differs", news)


def test_unrelated_encyclopedia_passages_have_no_conflicts():
    if not HOTPOTQA_PATH.exists():
        pytest.skip("../shared/data/hotpotqa is absent")
    rows = [json.loads(line) for line in HOTPOTQA_PATH.read_text(encoding="utf-8").splitlines()[:1200]]
    passages = [build_passage(row["id"], row["text"], row["title"]) for row in rows]
    assert [
        conflict for start in range(0, 1200, 60) for conflict in find_conflicts(passages[start : start + 60])
    ] == []


FRAGMENTS = [
    *(text for pair in CONFLICTING_PAIRS for text in pair),
    "\n",
    "\n\n",
    "- ",
    "|",
    " ",
    "\f",
    "İ",
    "#",
]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join), max_size=6))
def test_sides_are_always_exact_spans_of_different_sources(texts):
    for conflict in find_conflicts([Passage(str(n), 0, len(text), text) for n, text in enumerate(texts)]):
        assert len({side.source_id for side in conflict.sides}) == len(conflict.sides) > 1
        for side in conflict.sides:
            assert texts[int(side.source_id)][side.start : side.end] == side.text
