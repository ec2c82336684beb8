"""The three analysts, the scores, and the pitch deck checks."""

import threading
from statistics import fmean

import pytest

from tests.fakes import debate_llm
from tests.fakes.server import FakeResponse
from tests.support.fake_debate_services import DECK, SECTOR

ANALYST_TASKS = "founders", "product", "themes", "figures"


def get_check_states(result):
    """Return a mapping from the text of each deck claim to its check state."""
    return {check["text"]: check["state"] for check in result["deck_checks"]}


def test_founder_and_product_analyses_run_concurrently(debate_service, fake_services):
    barrier = threading.Barrier(2, timeout=20)
    for task in "founders", "product":
        fake_services.llm.script[task] = lambda call: (
            barrier.wait() is None or debate_llm.SCRIPT[call.task](call)
        )

    assert debate_service.run_debate(collections=["room"])["verdict"]
    assert not barrier.broken


def test_composite_scores_can_be_recomputed_from_interim(debate_service):
    result = debate_service.run_debate(collections=["room"], debug=True)

    search_output, interim = result["interim"]["search_agent"], result["interim"]
    relevance, commitment = (
        fmean(search_output[name].values()) for name in ("relevance_scores", "commitment_levels")
    )
    founder_score = 0.5 * relevance + 0.3 * commitment + 0.2 * search_output["complementarity_score"]
    market_score = (
        0.5 * (10 - search_output["bandwagon_risk_score"]) + 0.5 * search_output["defensibility_score"]
    )
    remaining_score = (
        0.25 * interim["valuation_agent"]["traction_score"]
        + 0.1 * interim["sentiment_agent"]["sentiment_score"]
    )
    assert [search_output["founder_quality_score"], search_output["market_gap_score"]] == pytest.approx(
        [founder_score, market_score], abs=0.0501
    )
    assert result["scores"]["overall"]["value"] == pytest.approx(
        0.35 * search_output["founder_quality_score"]
        + 0.3 * search_output["market_gap_score"]
        + remaining_score,
        abs=0.0501,
    )
    assert (
        search_output["company_data"]["founders"]
        == list(search_output["founder_profiles"])
        == ["Ines Halvorsen", "Tomas Okoro"]
    )
    assert all(score["citations"] or score["formula"] for score in result["scores"].values())
    assert "interim" not in debate_service.run_debate(collections=["room"])


def test_a_sole_founder_has_no_complementarity_and_an_uncited_score_is_null(debate_service, fake_services):
    def extract_sole_founder(call):
        completion = debate_llm.generate_founders(call)
        completion["founders"][0]["commitment"]["cites"] = []
        return completion | {
            "founders": [completion["founders"][0], completion["founders"][1] | {"name": "Nobody Real"}]
        }

    fake_services.llm.script["founders"] = extract_sole_founder
    scores = debate_service.run_debate(collections=["room"])["scores"]

    assert scores["complementarity"]["value"] is scores["commitment: Ines Halvorsen"]["value"] is None
    assert scores["founder_quality"]["value"] == scores["relevance: Ines Halvorsen"]["value"] == 8
    assert "Nobody Real" not in str(scores)


def test_composite_needs_half_of_its_weight_and_a_gap_is_attributed_to_the_analysts(
    debate_service, fake_services
):
    fake_services.llm.script["founders"] = lambda call: {"founders": [], "complementarity": None}
    fake_services.llm.script["product"] = lambda call: (
        debate_llm.generate_product(call)
        | {
            "product": [
                {"text": f"- {sentence['text']}", "cites": sentence["cites"]}
                for sentence in debate_llm.find_sentences(call, "makes")
            ],
            "bandwagon_risk": None,
            "defensibility": None,
        }
    )

    result = debate_service.run_debate(collections=["room"])

    assert (result["scores"]["traction"]["value"], result["scores"]["overall"]["value"]) == (6, None)
    assert "The analysts established nothing on: Who are the founders" in result["report"]
    assert "\\- " not in result["report"]


def test_risk_tolerance_reaches_every_analyst_and_the_thesis_every_vote(debate_service, fake_services):
    thesis = "We back software for clinics, and never hardware."
    for tolerance in "risk_averse", "risk_neutral":
        debate_service.run_debate(collections=["room"], risk_tolerance=tolerance, thesis=thesis)

    for task in ANALYST_TASKS:
        risk_averse_call, risk_neutral_call = fake_services.llm.get_calls(task)
        assert "risk_averse. A loss weighs more" in risk_averse_call.user
        assert "risk_neutral. Weigh upside and downside alike" in risk_neutral_call.user
    assert all(
        thesis in call.user and "risk_" in call.user for call in fake_services.llm.get_calls("arguments")
    )


def test_financial_metrics_are_computed_from_cited_numbers(debate_service, fake_services):
    def extract_wrong_amount(call):
        completion = debate_llm.generate_metrics(call)
        completion["figures"] = [
            item | {"amount": "$6,000"} if item["kind"] == "monthly_burn" else item
            for item in completion["figures"]
        ]
        return completion

    computed_claims = {
        c["text"]: c
        for c in debate_service.run_debate(collections=["room"], web=False)["claims"]
        if "computation" in c
    }
    runway = computed_claims["At this burn, the cash lasts 7.0 months ($420,000 ÷ $60,000)."]
    assert (runway["computation"]["inputs"], runway["computation"]["value"]) == ([420_000, 60_000], 7)
    assert "$60,000" in runway["citations"][-1]["quote"]
    assert "The round would buy 20.0% of the company ($3M ÷ $15M)." in computed_claims
    assert sum("times annual revenue" in text for text in computed_claims) == 2

    fake_services.llm.script["figures"] = extract_wrong_amount
    assert "cash lasts" not in debate_service.run_debate(collections=["room"], web=False)["report"]


def test_deck_and_llm_give_a_verdict_marked_as_self_reported(start_debate_service, fake_services):
    result = start_debate_service(**fake_services.llm_settings).run_debate(collections=["deck"])

    assert (result["verdict"], result["outcome"], result["firmness"]) == ("NOGO", "complete", "tentative")
    assert result["self_reported_only"]
    assert "rests on self-reported evidence" in result["report"].split("\n\n")[1]
    assert "Frostwick has annual recurring revenue of $1.2M." in result["verify_first"]
    assert set(get_check_states(result).values()) == {"self_reported", "unknown"}
    assert result["scores"]["sentiment"]["value"] is None
    assert "unknown, not negative" in result["report"]
    assert "Not available: web search, Crunchbase, Hacker News, Reddit, X." in result["report"]


@pytest.mark.parametrize("with_llm", [True, False])
@pytest.mark.parametrize(
    ("collection", "web", "actual_value"), [("deck", True, "$500,000"), ("room", False, "$480,000")]
)
def test_inflated_number_is_reported_with_both_passages(
    start_debate_service, fake_services, with_llm, collection, web, actual_value
):
    service = start_debate_service(**fake_services.settings if with_llm else fake_services.web_settings)

    result = service.run_debate(collections=[collection], web=web)

    (check,) = (check for check in result["deck_checks"] if check["state"] == "contradicted")
    assert ["$1.2M" in c["quote"] or actual_value in c["quote"] for c in check["citations"]] == [True, True]
    table = result["report"].partition("## Where sources disagree")[2].partition("\n## ")[0]
    assert "$1.2M" in table
    assert actual_value in table
    assert get_check_states(result)["Frostwick has 410 paying customers."] == (
        "corroborated" if web else "self_reported"
    )


def test_first_party_site_is_fetched_and_never_corroborates(debate_service, fake_services):
    price = "The subscription price is $49 per fridge per month."
    fake_services.llm.script["checks"] = lambda call: {
        "checks": [
            {"number": n, "state": "corroborated", "cites": call.find_citation("$49")} for n in range(1, 20)
        ]
    }

    result = debate_service.run_debate(collections=["deck"], website=fake_services.website)

    assert all(fake_services.get_requests(path) for path in ("/", "/who-we-are", "/pricing"))
    assert fake_services.get_requests("/blog") == result["unread"] == []
    assert get_check_states(result)[price] == "self_reported"


def test_llm_can_contradict_a_claim_without_numbers(debate_service, fake_services):
    fake_services.press["https://chemist.example/staff"] = (
        "Frostwick's CTO Tomas Okoro left the company in May."
    )

    def contradict_claim(call):
        number = next(line for line in call.prompt_suffix.splitlines() if "He has worked" in line).partition(
            "."
        )[0]
        return {
            "checks": [
                {
                    "number": int(number),
                    "state": "contradicted",
                    "cites": call.find_citation("left the company"),
                }
            ]
        }

    fake_services.llm.script["checks"] = contradict_claim

    assert (
        get_check_states(debate_service.run_debate(collections=["deck"]))[
            "He has worked full-time on Frostwick since 2025."
        ]
        == "contradicted"
    )


def test_failed_site_or_provider_is_reported_and_the_run_continues(debate_service, fake_services):
    fake_services.routes["/"] = FakeResponse("Down", 500)
    fake_services.routes["/hackernews/search"] = FakeResponse({}, 403)

    result = debate_service.run_debate(collections=["deck"], website=fake_services.website, sector=SECTOR)

    assert (result["verdict"], result["outcome"]) == ("NOGO", "partial")
    assert [page["url"] for page in result["unread"]] == [fake_services.website]
    assert result["unavailable_sources"] == ["crunchbase", "hackernews", "reddit", "x"]
    assert result["messages"][1]["content"]["channels"]["hackernews"]["mentions"] is None


def test_without_llm_the_result_is_a_dossier_without_verdict(start_debate_service, fake_services):
    result = start_debate_service(**fake_services.web_settings).run_debate(
        collections=["deck"], sector=SECTOR
    )

    assert (result["verdict"], result["scores"], result["messages"], result["rounds"]) == (None, {}, [], 0)
    assert "A verdict needs a model" in result["no_verdict_reason"]
    sections = {part.partition("\n")[0]: part for part in result["report"].split("\n## ")}
    expected = {
        "Team": "Okoro",
        "Product": "wireless",
        "Market": "ChillGuard",
        "Funding and traction": "Northgate",
        "Sentiment": "false alarm",
        "Open questions": "$1.2M",
    }
    assert [
        heading for heading, expected_text in expected.items() if expected_text not in sections[heading]
    ] == []
    assert all(claim["checks"] == ["verbatim"] for claim in result["claims"])


def test_deck_without_team_information_still_gets_a_verdict(debate_service):
    debate_service.add_documents("thin", {"deck.md": DECK["deck.md"].partition("## Team")[0]})

    result = debate_service.run_debate(collections=["thin"], web=False)

    assert (result["verdict"], result["scores"]["founder_quality"]["value"]) == ("NOGO", None)
    assert result["coverage"][0]["state"] == "nothing_found"
