"""Languages, codes, near-copies, lists, summaries and versions, over HTTP. All data is fictional."""

from itertools import count

import pytest

from tests.support.service import ThreadService

HANDBOOK = """# Staff handbook

## Leave

Parental leave lasts 22 weeks at full pay. Annual leave is 28 days.

## Parking

Employees park in the garage on Mill Lane.

## Pro plan

The Pro plan includes a laptop. Its price is 40 euros a month.

## Holidays

The company holidays are:

""" + "\n".join(
    f"- Day {number} of the harvest festival, when every office is closed" for number in range(1, 46)
)
LEAVE_SENTENCE = (
    "Parental leave for employees lasts {} weeks at full pay, and it may be taken at any time "
    "in the first year after the birth or adoption of a child."
)
DEPOSIT_SENTENCE = "The tenant must pay a deposit of {}2,000 to the landlord before the keys are handed over."
LAW_SENTENCE = "This agreement and any dispute that arises from it is governed by the laws of {}."
REFUND_SENTENCE = "The booking fee is {}refundable when a guest cancels in writing a week before the stay."
STATUSES = ["Approved", "Escalated", "Rejected", "Approved", "Partly paid", "Paid"]
CLAIMS_CSV = "Claim,Product,Status,Amount\n" + "\n".join(
    f"WC-{2000 + number}-{'ABC'[number % 3]},"
    f"{['Toaster', 'Kettle'][number % 4 // 2]},{STATUSES[number % 6]},{number}"
    for number in range(240)
)
FLOOD_REVIEW = """# Tarnwick flood review

## Findings

The flood of October damaged 212 homes. The north embankment failed because its drains were blocked.

## Costs

Repairs are estimated at 9.4 million pounds, of which insurers cover about half.
"""
_collection_numbers = count()


def upload_files(service, files):
    """Upload `files`, a mapping of file name to text, to a new collection and return its name."""
    name = f"docs{next(_collection_numbers)}"
    parts = [("files", (filename, text.encode())) for filename, text in files.items()]
    service.http.post(f"/v1/collections/{name}/files", files=parts).raise_for_status()
    return name


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with ThreadService(tmp_path_factory.mktemp("data")) as service:
        yield service


@pytest.fixture
def research_files(service):
    return lambda files, question, **fields: service.run_research(
        question, collections=[upload_files(service, files)], **fields
    )


def get_quotes(result):
    return [claim["citations"][0]["quote"] for claim in result["claims"]]


def get_first_line(result):
    return result["report"].split("\n\n")[1]


def test_answer_has_no_notes_on_missing_words(research_files):
    result = research_files({"handbook.md": HANDBOOK}, "Kindly, how many weeks does parental leave last?")

    assert (result["outcome"], result["gaps"]) == ("complete", [])
    assert "An answer was found" in get_first_line(result)
    assert [(part["state"], part["level"]) for part in result["coverage"]] == [("found", "answer")]


@pytest.mark.parametrize(
    ("question", "missing_word"),
    [("Does the bakery offer a sabbatical?", "sabbatical"), ("Where is the Lisbon warehouse?", "Lisbon")],
)
def test_unanswered_question_names_what_the_sources_lack(research_files, question, missing_word):
    result = research_files({"handbook.md": HANDBOOK}, question)

    assert result["outcome"] in ("partial", "no_evidence")
    assert missing_word in get_first_line(result)
    assert result["coverage"][0]["state"] == "nothing_found"


def test_unanswered_part_makes_the_outcome_partial(research_files):
    result = research_files({"handbook.md": HANDBOOK}, "How long is parental leave? Who audits the bakery?")

    assert result["outcome"] == "partial"
    assert "No answer was found to 1 of the question's 2 parts" in get_first_line(result)
    assert [part["level"] for part in result["coverage"]] == ["closest", "answer", "nothing"]


def test_prose_on_another_version_is_only_the_closest_passage(research_files):
    files = {"notes.txt": "The Wren router firmware 4.1 supports mesh networking on both radio bands."}
    result = research_files(files, "Does the Wren router firmware 4.2 support mesh networking?")

    assert (result["outcome"], result["coverage"][0]["level"]) == ("partial", "closest")
    assert "only the closest passages. No source mentions: 4.2" in get_first_line(result)


@pytest.mark.parametrize(
    ("question", "expected_text"),
    [
        ("Сколько стоит парковка?", "2500"),
        ("연차가 며칠인가요?", "15일"),
        ("차가 어디에 있나요?", "뒤편"),
        ("Häusern Dächer", "Schiefer"),
        ("¿Qué reciben las trabajadoras?", "uniforme"),
        ("Where do employees park?", "Mill Lane"),
    ],
)
def test_word_forms_match_in_every_language_of_a_collection(research_files, question, expected_text):
    files = {
        "ru.md": "Обеды оплачивает работодатель.\n\n## 2\n\nСтоимость парковки составляет 2500 рублей.",
        "ko.md": "## 1\n\n연차는 입사 첫해에 15일이 주어집니다.\n\n## 2\n\n차는 건물 뒤편에 있습니다.",
        "de.md": "Das Dach ist bei jedem Haus aus Schiefer, und es wird im Herbst geprüft.",
        "es.md": "Cada trabajador recibe un uniforme el primer día, y lo devuelve cuando se va.",
        "handbook.md": HANDBOOK,
    }
    assert expected_text in get_quotes(research_files(files, question))[0]


def test_code_matches_only_whole(research_files):
    found = research_files({"claims.csv": CLAIMS_CSV}, "What is the status of claim WC-2137-C?")
    missing = research_files({"claims.csv": CLAIMS_CSV}, "What is the status of claim WC-2137-B?")

    assert get_quotes(found)[0].startswith("| Claim: WC-2137-C |")
    assert (missing["outcome"], missing["claims"]) == ("no_evidence", [])
    assert "WC-2137-B" in get_first_line(missing)


@pytest.mark.parametrize(("version", "expected_name"), [("12", "Heron"), ("1.2", "Crane"), ("2.1", "Egret")])
def test_version_matches_neither_other_versions_nor_dates(research_files, version, expected_name):
    rows = "Version,Name,Released\n1.2,Crane,1996-12-12\n1.12,Stork,1997-12-02\n"
    rows += "2.1,Egret,1999-01-02\n12,Heron,2023-06-10"
    quote = get_quotes(research_files({"wren.csv": rows}, f"When was Wren {version} released?"))[0]

    assert expected_name in quote
    assert "\n" not in quote


def test_file_name_is_searched_and_shown(research_files):
    files = {
        f"{name}.md": f"# Service agreement\n\n## Notice\n\nThe notice period is {days} days."
        for name, days in [("halcyon-contract", 30), ("OspreyContract", 120), ("marlow-contract", 60)]
    }
    result = research_files(files, "What is the notice period in the Osprey contract?")

    assert "120 days" in get_quotes(result)[0]
    assert "**Service agreement (OspreyContract.md): Notice**" in result["report"]
    assert result["conflicts"] == []


NEAR_COPIES = [
    (LEAVE_SENTENCE, "twelve", "sixteen", "How long does parental leave last?"),
    (DEPOSIT_SENTENCE, "£", "$", "What deposit must the tenant pay?"),
    (LAW_SENTENCE, "Delaware", "Singapore", "Which laws govern the agreement?"),
    (REFUND_SENTENCE, "not ", "", "Is the booking fee refundable?"),
]


@pytest.mark.parametrize(("sentence", "first", "second", "question"), NEAR_COPIES)
@pytest.mark.parametrize(
    ("names", "is_conflict"), [(("terms_2023", "terms_2026"), True), (("terms_acme", "terms_globex"), False)]
)
def test_near_copies_are_both_kept(research_files, sentence, first, second, question, names, is_conflict):
    texts = [sentence.format(first), sentence.format(second)]
    result = research_files({f"{name}.txt": text for name, text in zip(names, texts, strict=True)}, question)

    assert set(get_quotes(result)) == set(texts)
    assert [len(conflict["claims"]) for conflict in result["conflicts"]] == [2] * is_conflict


def test_differing_paragraph_of_a_copied_section_is_kept(research_files):
    shared = (
        "Parental leave is requested in writing, and parental leave is approved by the manager of the team. "
        * 3
    )
    files = {
        f"leave_{year}.md": f"# Policy\n\n## Leave\n\n{shared}\n\n{LEAVE_SENTENCE.format(weeks)}"
        + " Pay is monthly." * 12
        for year, weeks in [(2023, "twelve"), (2026, "sixteen")]
    }
    result = research_files(files, "How is parental leave requested and approved?")

    assert ["sixteen" in str(conflict) and "twelve" in str(conflict) for conflict in result["conflicts"]] == [
        True
    ]


def test_conflict_on_the_second_part_is_found_although_one_side_is_quoted(research_files):
    files = {
        "history.txt": "The Aldermoor plant opened in 2019 after a long dispute.",
        "gazette.txt": "Visitors come all year. The Aldermoor plant has 12 turbines.",
        "courier.txt": "The bay is windy, and boats avoid it in winter. The Aldermoor plant has 14 turbines.",
    }
    question = "When did the Aldermoor plant open, and how many turbines does the Aldermoor plant have?"
    result = research_files(files, question, max_words=70)

    assert sorted(claim["text"][-12:] for claim in result["conflicts"][0]["claims"]) == [
        "12 turbines.",
        "14 turbines.",
    ]
    assert result["coverage"][-1]["state"] == "disputed"


@pytest.mark.parametrize(
    ("question", "predicate"),
    [
        ("List all escalated claims.", lambda n: n % 6 == 1),
        ("Which claims are escalated?", lambda n: n % 6 == 1),
        ("List all paid claims.", lambda n: n % 6 == 5),
        ("Show all rejected or escalated claims for kettles", lambda n: n % 6 in (1, 2) and n % 4 > 1),
        ("List the claims with an amount over 200 that are not approved.", lambda n: n > 200 and n % 3),
        ("How many claims have an amount of at least 230?", lambda n: n >= 230),
    ],
)
def test_list_has_exactly_the_matching_rows(research_files, question, predicate):
    result = research_files({"claims.csv": CLAIMS_CSV}, question)

    expected_numbers = list(filter(predicate, range(240)))
    assert [int(quote.split()[-2]) for quote in get_quotes(result)] == expected_numbers
    assert (result["outcome"], get_first_line(result)) == (
        "complete",
        f"*Matching rows found: {len(expected_numbers)}.*",
    )


def test_list_spans_the_files_that_have_the_same_table(research_files):
    files = {"north.csv": CLAIMS_CSV, "south.csv": CLAIMS_CSV.replace("WC-2", "WC-7")}
    assert len(research_files(files, "List all escalated claims.", max_words=2000)["claims"]) == 80


@pytest.mark.parametrize(
    ("files", "question", "expected_statement"),
    [
        ({"claims.csv": CLAIMS_CSV}, "List all escalated claims.", "The list is cut: 40 rows match"),
        ({"handbook.md": HANDBOOK}, "List the company holidays.", "The list is cut: 45 items match"),
    ],
)
def test_cut_list_states_the_count(research_files, files, question, expected_statement):
    result = research_files(files, question, max_words=200)

    assert result["outcome"] == "partial"
    assert expected_statement in result["report"]


def test_list_that_no_row_matches_has_no_evidence(research_files):
    result = research_files({"claims.csv": CLAIMS_CSV}, "List all escalated claims with an amount over 900.")

    assert (result["outcome"], result["claims"]) == ("no_evidence", [])


def test_list_items_are_filtered_by_the_question(research_files):
    text = "# Offices\n\nOur offices are:\n\n- Lyon, France\n- Graz, Austria\n- Nantes, France"
    result = research_files({"offices.md": text}, "List all offices in France")

    assert (result["outcome"], get_quotes(result)) == ("complete", ["- Lyon, France", "- Nantes, France"])


def test_condition_that_was_not_applied_is_stated(research_files):
    result = research_files({"claims.csv": CLAIMS_CSV}, "List all escalated claims from Norway.")

    assert result["outcome"] == "partial"
    assert "not filtered by: Norway" in get_first_line(result)


@pytest.mark.parametrize("column", [3, 88, 149])
@pytest.mark.parametrize("max_words", [80, 1200])
def test_wide_row_keeps_the_requested_column_and_names_its_row(research_files, column, max_words):
    header = ",".join(["Company", *(f"Metric {number} value" for number in range(150))])
    rows = [
        ",".join([name, *(str(base + number) for number in range(150))])
        for name, base in [("Acme", 1000), ("Globex", 3000), ("Initech", 5000)]
    ]
    question = f"What is the Metric {column} value of Globex?"
    result = research_files({"wide.csv": "\n".join([header, *rows])}, question, max_words=max_words)

    citation = result["claims"][0]["citations"][0]
    assert citation["quote"].strip("| ") == f"Metric {column} value: {3000 + column}"
    assert "Globex" in citation["section"]


@pytest.mark.parametrize(
    "question",
    [
        "Summarise this document.",
        "What are the main points?",
        "What is this report about?",
        "TL;DR",
        "Give me a short summary of this memo.",
        "总结这份文档",
    ],
)
def test_summary_gives_the_main_points(research_files, question):
    result = research_files({"review.md": FLOOD_REVIEW}, question)

    assert result["outcome"] == "complete"
    assert "212 homes" in get_quotes(result)[0]
    assert "9.4 million" in get_quotes(result)[1]


def test_summary_of_a_named_long_document_covers_its_sections(research_files):
    filler = "".join(
        f"## Street {number}\n\n"
        + f"Resident {number} described that evening to the panel at some length. " * 9
        + "\n\n"
        for number in range(60)
    )
    review = f"{FLOOD_REVIEW}\n{filler}## Recommendations\n\n"
    review += "The panel recommends rebuilding the embankment and its drains."
    result = research_files(
        {"review.md": review, "handbook.md": HANDBOOK}, "Summarize the flood review", max_words=200
    )

    assert [source["filename"] for source in result["sources"]] == ["review.md"]
    assert "212 homes" in get_quotes(result)[0]
    assert "recommends rebuilding" in get_quotes(result)[-1]


def test_summary_of_too_many_documents_is_partial(research_files):
    files = {f"{number}.txt": f"Meeting {number} agreed to repaint the hall." for number in range(5)}
    result = research_files(files, "Summarise these documents", max_sources=3)

    assert (result["outcome"], len(result["sources"])) == ("partial", 3)


@pytest.mark.parametrize(
    ("files", "question", "expected_texts"),
    [
        ({"review.md": FLOOD_REVIEW}, "Summarise this document.", ["212 homes", "9.4 million"]),
        (
            {"a_2023.txt": LEAVE_SENTENCE.format("twelve"), "a_2026.txt": LEAVE_SENTENCE.format("sixteen")},
            "How long is parental leave?",
            ["twelve", "sixteen"],
        ),
        ({"handbook.md": HANDBOOK}, "How long is sabbatical leave?", ["22 weeks", 'file="handbook.md"']),
    ],
)
def test_passages_reach_the_llm(llm_service, files, question, expected_texts):
    run = llm_service.start_research(question, collections=[upload_files(llm_service, files)])
    llm_service.wait_for_run(run)

    prompts = " ".join(
        event["data"]["user_prompt"] for event in llm_service.get_audit_events(run, "model_call")
    )
    assert [text for text in expected_texts if text not in prompts] == []


@pytest.mark.parametrize("amounts", [(35, 42, 55), (35, 55, 55)])
def test_newest_version_leads_with_its_date(research_files, amounts):
    files = {
        f"expenses-{name}.md": f"# Expenses policy\n\nEffective 1 March {year}.\n\n"
        f"## Meals\n\nThe daily meal allowance is {amount} euros."
        for name, year, amount in zip(("old", "v2", "final"), (2022, 2024, 2026), amounts, strict=True)
    }
    result = research_files(files, "What is the daily meal allowance in the latest expenses policy?")

    assert (result["sources"][0]["filename"], get_quotes(result)[0][-9:]) == (
        "expenses-final.md",
        "55 euros.",
    )
    assert "2026-03-01" in get_first_line(result)
    assert "Effective 1 March 2026." in get_quotes(result)


@pytest.mark.parametrize(
    ("parent_question", "question", "expected_text", "is_rewritten"),
    [
        ("How long is parental leave?", "Where can I park?", "Mill Lane", False),
        ("How long is parental leave?", "Is it possible to park?", "Mill Lane", False),
        ("How long is parental leave?", "Where can I smoke?", "Nothing that answers", False),
        ("What does the Pro plan include?", "What is the price?", "40 euros", True),
    ],
)
def test_follow_up_is_rewritten_only_on_the_same_subject(
    service, research_files, parent_question, question, expected_text, is_rewritten
):
    parent = research_files({"handbook.md": HANDBOOK}, parent_question)
    report = service.run_research(question, follow_up_of=parent["id"])["report"]

    assert expected_text in report
    assert report.startswith(f"# {question}\n") != is_rewritten
