"""Reading by depth, researchers' actions, and the three kinds of claim, end to end. All data is fictional."""

import json
import re

import pytest

from tests.fakes import llm as scripts
from tests.fakes.llm import build_section
from tests.support.fake_services import PAGES, QUESTION
from tests.support.service import wait_until

COMPANIES = {"Kelpline": ("56,517", "26,895"), "Skerry": ("18,120", "10,417")}
FILLER = "\n\n".join(
    f"## Depot {n}\n\nDepot {n} reported calm operations and steady revenue. "
    + "Crews worked as planned. " * 20
    for n in range(400)
)
ORDERS = "Order,Region,Amount\n" + "".join(
    f"A{n},{'North' if n % 3 else 'South'},{n}\n" for n in range(1, 3001)
)
SQL = "SELECT Region, sum(Amount) AS total FROM data GROUP BY Region"


def build_filing(revenue, income):
    rows = {"Revenue": revenue, "Staff costs": "7,001", "Operating income": income, "Tax": "3,002"}
    lines = "\n".join(f"| Item: {label} | 2026: ${value} |" for label, value in rows.items())
    return f"## Income\n\n(In millions)\n\n{lines}"


def list_nothing(call):
    return {"findings": [], "conflicts": [], "gaps": []}


def count_evidence_tokens(llm):
    return sum(len(passage.text) for call in llm.get_calls("analysis") for passage in call.passages) // 4


def import_bundle(service, bundle):
    return service.http.post("/v1/runs/import", json=bundle)


@pytest.fixture
def llm(fake_services):
    fake_services.llm.script |= {"plan": scripts.generate_plan, "analysis": scripts.generate_analysis}
    return fake_services.llm


@pytest.mark.parametrize("context_tokens", [8000, 128_000])
def test_depth_sets_how_much_is_read_whatever_the_window(start_service, fake_services, llm, context_tokens):
    service = start_service(**fake_services.settings | {"model_context_tokens": context_tokens})
    service.add_documents("docs", {"Report": FILLER})
    llm.script["analysis"] = list_nothing
    token_counts = {}

    for depth in "quick", "standard":
        llm.calls.clear()
        service.run_research("How did the depots operate?", collections=["docs"], depth=depth)
        token_counts[depth] = count_evidence_tokens(llm)
        assert all(
            (len(call.system) + len(call.user)) / 4 + call.request.json["max_tokens"] <= context_tokens
            for call in llm.calls
        )

    assert 7000 < token_counts["quick"] <= 12_000
    assert 35_000 < token_counts["standard"] <= 60_000


def test_documents_that_fit_are_read_whole_even_without_a_shared_word(llm_service, llm):
    llm_service.add_documents("docs", PAGES)

    llm_service.run_research("What stands out?", collections=["docs"])

    assert "hot oven" in llm.get_calls("analysis")[0].user


def test_planner_sees_the_catalog_and_each_chosen_document_is_read(llm_service, llm):
    llm_service.add_documents(
        "docs", {name: f"{FILLER}\n\n{build_filing(*values)}" for name, values in COMPANIES.items()}
    )
    angle = {"question": "What was operating income?", "query": "operating income", "documents": [1, 2, 99]}
    llm.script |= {"plan": lambda call: {"brief": "Income", "angles": [angle]}, "analysis": list_nothing}

    llm_service.run_research("Who earns more?", collections=["docs"], depth="quick", instructions="Be brief.")

    assert re.search(r'1\. "Kelpline".*2\. "Skerry".*Be brief', llm.get_calls("plan")[0].user, re.S)
    prompts = " ".join(call.user for call in llm.get_calls("analysis"))
    assert "26,895" in prompts and "10,417" in prompts


@pytest.fixture
def margin_run(llm_service, llm):
    """A run whose section computes two margins, and whose answer concludes from the checked section."""
    llm_service.add_documents("docs", {name: build_filing(*values) for name, values in COMPANIES.items()})

    def list_margins(call):
        return [
            {
                "angle": 1,
                "text": f"{name} had an operating margin of {margin}.",
                "cites": call.find_citation(revenue),
                "calculations": [f"{income} / {revenue}"],
            }
            for (name, (revenue, income)), margin in zip(COMPANIES.items(), ["47.6%", "57.5%"], strict=True)
        ]

    def write_section(call):
        if not call.is_answer:
            wrong = list_margins(call)[0] | {"text": "Kelpline had an operating margin of 74.6%."}
            return build_section(*list_margins(call), wrong)
        cites = call.find_citation("47.6%") + call.find_citation("57.5%")
        return build_section(
            {"text": "Skerry is the more profitable, at 57.5%.", "cites": cites, "judgement": True}
        )

    llm.script["analysis"] = lambda call: {"findings": list_margins(call), "conflicts": [], "gaps": []}
    llm.script["outline"] = lambda call: {
        "answer": [1],
        "sections": [{"heading": "Margins", "findings": [1, 2], "table": False}],
    }
    llm.script["section"] = write_section
    return llm_service.start_research("Which is more profitable, Kelpline or Skerry?", collections=["docs"])


def test_answer_is_a_judgement_written_last_from_checked_computations(llm_service, llm, margin_run):
    result = llm_service.get_result(margin_run)

    answer, first_margin, _ = result["claims"]
    assert answer["text"] == "Skerry is the more profitable, at 57.5%."
    assert "judgement" in answer["checks"] and answer["basis"] == [1, 2]
    assert first_margin["computation"] == {
        "operation": "expression",
        "inputs": [26_895e6, 56_517e6],
        "value": pytest.approx(0.47587, abs=1e-5),
        "formula": "26,895 / 56,517",
    }
    assert [citation["quote"] for citation in first_margin["citations"]] == [
        "| Item: Revenue | 2026: $56,517 |",
        "| Item: Operating income | 2026: $26,895 |",
    ]
    assert "74.6%" in result["rejected_claims"][0]["text"]
    assert "74.6%" not in llm.get_calls("section")[-1].user
    assert "Operating income, 2026" in llm.get_calls("support")[0].user


def test_bundle_recomputes_expressions(llm_service, margin_run):
    llm_service.get_result(margin_run)
    bundle = llm_service.get_json(f"{margin_run}/bundle")

    assert import_bundle(llm_service, bundle).status_code == 201
    forged_bundle = json.loads(json.dumps(bundle).replace("47.6%", "67.6%"))
    assert "does not state" in import_bundle(llm_service, forged_bundle).text


@pytest.mark.parametrize("requester", ["plan", "analysis"])
def test_total_comes_from_a_recorded_query_over_all_rows(llm_service, llm, requester):
    llm_service.http.post(
        "/v1/collections/docs/files", files={"files": ("orders.csv", ORDERS)}
    ).raise_for_status()
    sentence = "Orders in the South total 1,501,500."

    def find_table(call):
        return re.search(r"^(t_\w+): .*3,000 rows", call.user, re.M)[1]

    def plan(call):
        queries = [{"table": find_table(call), "sql": SQL}] if requester == "plan" else []
        return {
            "brief": "Totals",
            "angles": [{"question": "Totals?", "query": "orders", "table_queries": queries}],
        }

    def analyze(call):
        if "1,501,500" in call.user:
            return list_nothing(call) | {
                "findings": [{"angle": 1, "text": sentence, "cites": call.find_citation("1,501,500")}]
            }
        if requester == "plan" or "Tables:" not in call.user:
            return list_nothing(call)
        invalid_actions = [
            {"action": "fetch", "target": "http://a.example"},
            {"action": "query_table", "target": "t_0", "text": SQL},
        ]
        return list_nothing(call) | {
            "actions": [*invalid_actions, {"action": "query_table", "target": find_table(call), "text": SQL}]
        }

    llm.script |= {"plan": plan, "analysis": analyze}
    llm.script["section"] = lambda call: build_section(
        {"text": sentence, "cites": call.find_citation("1,501,500")}
    )

    run = llm_service.start_research(
        "What is the total by region?",
        collections=["docs"],
        depth="quick" if requester == "plan" else "standard",
    )

    result = llm_service.get_result(run)
    assert (result["outcome"], result["claims"][0]["computation"]["formula"]) == ("complete", SQL)
    assert llm_service.get_audit_events(run, "table_query")[0]["data"]["table_rows"] == 3000
    bundle = llm_service.get_json(f"{run}/bundle")
    assert import_bundle(llm_service, bundle).status_code == 201
    forged_bundle = json.loads(json.dumps(bundle).replace("1,501,500", "1,901,500"))
    assert "other rows" in import_bundle(llm_service, forged_bundle).text


@pytest.mark.parametrize("action", ["read_section", "read_document", "search"])
def test_action_brings_unread_text_into_the_next_round(llm_service, llm, action):
    appendix = "## Mooring\n\nBoats tie up at the jetty.\n\n## Appendix\n\nThe lantern burns whale oil."
    llm_service.add_documents(
        "docs", {"Report": FILLER, "Harbor": f"{appendix}\n\n{FILLER.replace('Depot', 'Quay')}"}
    )
    llm.script["plan"] = lambda call: scripts.generate_plan(call) | {"simple": True}

    def analyze(call):
        targets = [passage.id for passage in call.passages if "jetty" in passage.text]
        return list_nothing(call) | {
            "actions": [{"action": action, "target": t, "text": "lantern"} for t in targets]
        }

    llm.script["analysis"] = analyze

    llm_service.run_research("Where do boats tie up, and how do depots operate?", collections=["docs"])

    first_call, *later_calls = llm.get_calls("analysis")
    assert "whale oil" not in first_call.user
    assert any("whale oil" in call.user for call in later_calls)


def test_rejected_finding_is_repaired_and_counted(llm_service, llm):
    llm_service.add_documents("docs", PAGES)

    def build_finding(call, count):
        return {
            "angle": 1,
            "number": 1,
            "text": f"The plant has {count} turbines.",
            "cites": call.find_citation("12 turbines"),
        }

    llm.script["analysis"] = lambda call: list_nothing(call) | {"findings": [build_finding(call, 21)]}
    llm.script["repair"] = lambda call: {"repairs": [build_finding(call, 12)]}

    result = llm_service.run_research(QUESTION, collections=["docs"])

    assert [finding["content"] for finding in result["findings"]] == ["The plant has 12 turbines."]
    assert "Sentences repaired: 1. Sentences rejected: 0." in result["report"]


@pytest.mark.parametrize(("closed_gaps", "outcome"), [([], "partial"), ([1], "complete")])
def test_gap_is_searched_for_before_it_makes_the_run_partial(llm_service, llm, closed_gaps, outcome):
    llm_service.add_documents("docs", PAGES)
    gap = {"description": "No source says how bread rises.", "query": "rye bread rise"}
    llm.script["analysis"] = lambda call: {
        "findings": [
            {"angle": 1, "text": "The plant has 12 turbines.", "cites": call.find_citation("12 turbines")}
        ],
        "conflicts": [],
        "gaps": [gap],
    }
    llm.script["section"] = lambda call: scripts.generate_section(call) | {"closed_gaps": closed_gaps}

    result = llm_service.run_research(QUESTION, collections=["docs"], depth="quick")

    assert "hot oven" in llm.get_calls("section")[0].user
    assert (result["outcome"], bool(result["gaps"])) == (outcome, not closed_gaps)


def test_steps_are_numbered_and_only_copied_code_is_kept(llm_service, llm):
    command = "tidectl drain --gate 2\ntidectl stop"
    llm_service.add_documents(
        "docs", {"Manual": f"To stop the plant, close the gates and run:\n\n```\n{command}\n```"}
    )

    def write_section(call):
        def build_paragraph(style, *texts):
            return {
                "style": style,
                "sentences": [{"text": text, "cites": [call.passages[0].id]} for text in texts],
            }

        steps = build_paragraph("steps", "1. Close the gates.", "2. Run the command.")
        return {
            "paragraphs": [steps, build_paragraph("code", command), build_paragraph("code", "rm -rf /")],
            "table": None,
        }

    llm.script["section"] = write_section

    run = llm_service.start_research("How do I stop the plant?", collections=["docs"])

    report = llm_service.get_result(run)["report"]
    assert "1. Close the gates. [1]\n2. Run the command. [1]" in report
    assert command in report and "rm -rf" not in report
    assert import_bundle(llm_service, llm_service.get_json(f"{run}/bundle")).status_code == 201


def test_quick_run_makes_at_most_five_calls_in_a_row(llm_service, fake_services):
    llm = fake_services.llm
    llm.script["section"] = lambda call: build_section(
        call.passages[0].sentence, {"text": "It has 99 gates.", "cites": [call.passages[0].id]}
    )
    llm.script["repair"] = lambda call: {
        "repairs": [{"number": 1, "text": "It has gates.", "cites": [call.passages[0].id]}]
    }
    release = llm.block_task("support")
    run = llm_service.start_research(QUESTION, depth="quick")

    wait_until(lambda: llm.get_calls("repair") and llm.get_calls("support"))
    release.set()

    llm_service.get_result(run)
    tasks = [call.task for call in llm.calls]
    assert (tasks[:3], sorted(tasks[3:5]), tasks[5:]) == (
        ["plan", "analysis", "section"],
        ["repair", "support"],
        ["support"],
    )


def test_word_limit_shortens_the_middle_and_keeps_the_conclusion(llm_service, llm):
    llm_service.add_documents("docs", PAGES)
    sections = [{"heading": name, "findings": [1, 2], "table": False} for name in ("Details", "Conclusion")]
    llm.script["outline"] = lambda call: {"answer": [1], "sections": sections}

    def write_section(call):
        part = "answer" if call.is_answer else call.get_json_value("Your part").lower()
        words = (
            [first + second for first in "abcdefgh" for second in "abcdefghij"]
            if part == "details"
            else ["x", "y"]
        )
        sentences = [
            {"text": f"The {part} note {word} is about the plant.", "cites": [call.passages[0].id]}
            for word in words
        ]
        return {"paragraphs": [{"sentences": sentences[:1]}, {"sentences": sentences[1:]}], "table": None}

    llm.script["section"] = write_section

    report = llm_service.run_research(QUESTION, collections=["docs"], max_words=600)["report"]

    assert "conclusion note y" in report and "details note hj" not in report
    assert len(report.partition("## Sources")[0].split()) <= 600


@pytest.mark.parametrize(
    ("names", "dates"),
    [
        (("Report 2026 Q1", "Report 2026 Q2"), ("", "")),
        (("Report 1", "Report 2"), (" as of May 1, 2026", " as of May 2, 2026")),
    ],
)
def test_reports_on_consecutive_periods_do_not_conflict(offline_service, names, dates):
    texts = [
        f"Demand for ferries has grown over the last {count} quarters{date}."
        for count, date in zip((2, 2 if dates[0] else 3), dates, strict=True)
    ]
    offline_service.add_documents("docs", dict(zip(names, texts, strict=True)))

    result = offline_service.run_research("How has demand for ferries grown?", collections=["docs"])

    assert result["claims"] and not result["conflicts"]
