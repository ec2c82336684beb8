"""Research without an LLM, over HTTP. The companies and locations in these tests are fictional."""

from itertools import pairwise
from pydoc_data.topics import topics

import pytest

from app.evidence.text.tokenizer import count_words
from tests.support.fake_services import PAGES
from tests.support.service import ThreadService

GERMAN_DOCUMENTS = {
    "Fähre": (
        "Die Fähre nach Möwenholm wurde am 3. März 1998 in Dienst gestellt und fährt seitdem ca. achtmal "
        "am Tag. " + "An Bord gibt es einen Kiosk, der im Sommer auch warme Speisen und Eis verkauft. " * 6
    ),
    "Leuchtturm": "Der Leuchtturm von Möwenholm ist 31 Meter hoch und steht auf der Düne.",
}
CHINESE_DOCUMENTS = {
    "青岚水库": "岸边的步道全年开放，游客可以沿着坝顶散步。" * 8
    + "青岚水库的大坝于1987年建成。2003年又加高了三米。"
    + "附近的村庄以种茶为生，每到春天都很忙碌。" * 8,
    "白鹭渡口": "白鹭渡口每天有六班渡船。",
    "档案": "每份档案都带有两种时间戳。\n\n表 1. 一览\n\n"
    "| 名称: mtime | 含义: 修改 |\n| 名称: atime | 含义: 读取 |",
}
KETTLE_MANUAL = """# Kettle manual

## Descaling

Limescale builds up in the kettle where water is hard, and descaling the kettle is then often needed.

To descale the kettle, boil vinegar in it and rinse it twice.

### Warning

Never hold the base under water.

Vinegar leaves a smell that fades after a day.

## Filter

Remove the filter by pressing its clip.
"""


@pytest.fixture(scope="module")
def run_research(tmp_path_factory):
    """Return a function that researches a question in the named collection of a module-scoped service."""
    collections = {
        "python": topics,
        "de": GERMAN_DOCUMENTS,
        "zh": CHINESE_DOCUMENTS,
        "plant": PAGES,
        "manual": {"Kettle": KETTLE_MANUAL},
    }
    with ThreadService(tmp_path_factory.mktemp("data")) as service:
        for name, documents in collections.items():
            service.add_documents(name, documents)
        yield lambda name, question, **fields: service.run_research(question, collections=[name], **fields)


def get_first_citation(result):
    return result["claims"][0]["citations"][0]


def get_report_body(result):
    return result["report"].partition("## Sources")[0]


def test_language_reference_answer_comes_first_without_duplicates(run_research):
    result = run_research("python", "What happens if a finally clause executes a return statement?")

    assert (result["outcome"], result["author"]) == ("complete", "extractive")
    assert '"finally"' in get_first_citation(result)["quote"]
    assert '"return"' in get_first_citation(result)["quote"]
    claim_texts = [claim["text"] for claim in result["claims"]]
    assert len(claim_texts) == len(set(claim_texts)) > 1
    labels = [line for line in get_report_body(result).splitlines() if line.startswith(("**", "##"))]
    assert all(previous != current for previous, current in pairwise(labels))


def test_a_count_comes_before_other_passages_on_the_subject(run_research):
    result = run_research("plant", "How many turbines does the Aldermoor tidal plant have?")

    assert "12 turbines" in get_first_citation(result)["quote"]


def test_instruction_ranks_above_background_text(run_research):
    assert (
        "boil vinegar" in get_first_citation(run_research("manual", "How do I descale the kettle?"))["quote"]
    )


def test_section_continues_after_a_warning_box(run_research):
    assert get_first_citation(run_research("manual", "Does the smell fade?"))["section"] == "Descaling"


def test_german_dates_and_abbreviations_end_no_sentence(run_research):
    result = run_research("de", "Wann wurde die Fähre nach Möwenholm in Dienst gestellt?", max_words=70)

    assert get_first_citation(result)["quote"].startswith(GERMAN_DOCUMENTS["Fähre"].partition(" An Bord")[0])
    assert all(claim["text"].endswith(("Tag.", "verkauft.", "Düne.")) for claim in result["claims"])


@pytest.mark.parametrize("max_words", [60, 120])
def test_chinese_report_respects_max_words_with_whole_sentences(run_research, max_words):
    result = run_research("zh", "青岚水库的大坝是哪一年建成的？", max_words=max_words)

    assert "青岚水库的大坝于1987年建成。" in get_first_citation(result)["quote"]
    assert get_first_citation(result)["quote"].endswith("。")
    assert count_words(get_report_body(result)) <= max_words < count_words(CHINESE_DOCUMENTS["青岚水库"])


def test_each_part_of_a_question_has_its_section(run_research):
    result = run_research(
        "python", "What does the nonlocal statement do? When are default parameter values evaluated?"
    )

    _, nonlocal_part, defaults_part = get_report_body(result).split("\n## Wh")
    assert "enclosing" in nonlocal_part or "previously bound" in nonlocal_part
    assert "when the function definition is executed" in defaults_part
    assert [part["state"] for part in result["coverage"]] == ["found"] * 3


@pytest.mark.parametrize(
    ("collection", "question"),
    [
        ("python", "How do I bake sourdough bread?"),
        ("zh", "如何做红烧肉？"),
        ("de", "Wer erfand das Telefon?"),
    ],
)
def test_unrelated_question_gets_no_evidence(run_research, collection, question):
    result = run_research(collection, question)

    assert (result["outcome"], result["claims"], result["sources"]) == ("no_evidence", [], [])


@pytest.mark.parametrize("question", ["What is NaN?", "How do I erase a name?"])
def test_short_paraphrased_question_is_answered(run_research, question):
    assert run_research("python", question)["outcome"] == "complete"


def test_short_question_on_a_recurring_entity_gets_the_closest_passages(run_research):
    assert run_research("python", "Why bother with Unicode?")["outcome"] == "partial"


def test_a_table_stays_with_the_sentence_that_introduces_it(run_research):
    assert "mtime" in get_first_citation(run_research("zh", "时间戳有哪几种？"))["quote"]


def test_a_clause_with_a_hanging_indent_is_quoted_in_one_piece(start_service):
    service = start_service()
    clause = "(b) The tenant shall keep the pump and all of the\n    pipes that feed it in good repair."
    service.add_documents(
        "lease", {"Lease": f"The tenant agrees to this:\n\n(a) The rent is due monthly.\n\n{clause}"}
    )
    run = service.start_research("Who keeps the pump in repair?", collections=["lease"])
    assert f"> {' '.join(clause.split())} [1]" in service.get_result(run)["report"]
    bundle = service.http.get(f"{run}/bundle").json()
    assert service.http.post("/v1/runs/import", json=bundle).status_code == 201
