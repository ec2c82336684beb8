"""A table's units stay with its rows, and struck-out text is never evidence. All data is fictional."""

from tests.fakes.llm import build_section

UNITS = "(In millions, except per share data)"
DEPOT_ROWS = [f"| Depot: Quay {number} | Fuel costs: ${number + 10},100 |" for number in range(60)]
ACCOUNTS = (
    "# Accounts\n\n## Condensed consolidated statements of the operations of all depots and offices\n\n"
    f"{UNITS}\n\n" + "\n".join([*DEPOT_ROWS, "| Depot: Skerry | Fuel costs: $56,517 |"])
)
LEASE = (
    "## Subletting\n\n~~The tenant may sublet the office without consent.~~\n\n"
    "## Rent\n\nThe monthly rent for the office is ~~$900~~ $950."
)


def research_with_sentences(service, fake_services, question, sentences):
    """Run research in which the LLM writes `sentences`, each citing the first passage of its prompt."""
    fake_services.llm.script["analysis"] = lambda call: {
        "findings": [{"angle": 1, "text": sentences[0], "cites": [call.passages[0].id]}],
        "conflicts": [],
        "gaps": [],
    }
    fake_services.llm.script["section"] = lambda call: build_section(
        *({"text": text, "cites": [call.passages[0].id]} for text in sentences)
    )
    return service.run_research(question, collections=["docs"], depth="quick")


def test_row_far_below_its_caption_is_quoted_with_its_units(offline_service):
    offline_service.add_documents("docs", {"Accounts": ACCOUNTS})

    result = offline_service.run_research("What are the fuel costs of Skerry?", collections=["docs"])

    (citation,) = result["claims"][0]["citations"]
    assert citation["quote"] == "| Depot: Skerry | Fuel costs: $56,517 |"
    assert UNITS in citation["section"]
    assert UNITS in result["report"]


def test_prompt_and_claim_check_see_the_scale_of_a_row(llm_service, fake_services):
    llm_service.add_documents("docs", {"Accounts": ACCOUNTS})
    fake_services.llm.script["plan"] = lambda call: {
        "brief": "Costs",
        "angles": [{"question": "Skerry", "query": "Skerry"}],
    }
    correct, incorrect = (
        "Fuel costs at Skerry were $56,517 million.",
        "Fuel costs at Skerry were $56,517 billion.",
    )

    result = research_with_sentences(llm_service, fake_services, "Skerry", [correct, incorrect])

    assert UNITS in fake_services.llm.get_calls("analysis")[0].passages[0].attributes
    assert [claim["text"] for claim in result["claims"]] == [correct]


def test_struck_out_clause_is_not_quoted(offline_service):
    offline_service.add_documents("docs", {"Lease": LEASE})

    result = offline_service.run_research("May the tenant sublet the office?", collections=["docs"])

    assert "without consent" not in result["report"]


def test_struck_out_number_is_labeled_in_prompts_and_supports_no_claim(llm_service, fake_services):
    llm_service.add_documents("docs", {"Lease": LEASE})
    current, outdated = "The monthly rent is $950.", "The monthly rent is $900."

    result = research_with_sentences(
        llm_service, fake_services, "What is the monthly rent?", [current, outdated]
    )

    assert "[struck out: $900] $950" in fake_services.llm.get_calls("analysis")[0].user
    assert [claim["text"] for claim in result["claims"]] == [current]
