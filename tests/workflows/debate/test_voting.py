"""How the three agents reach a verdict."""

import re

import pytest

from tests.fakes import debate_llm
from tests.fakes.debate_llm import build_ballot, get_agent, get_message_ids, script_votes
from tests.support.service import serialize_stable_fields, wait_until

SEARCH_AGENT, SENTIMENT_AGENT, VALUATION_AGENT = "Search Agent", "Sentiment Agent", "Valuation Agent"


def run_debate(service, fake_services, arguments_script, **fields):
    fake_services.llm.script["arguments"] = arguments_script
    return service.run_debate(collections=["room"], **fields)


def get_debate_turns(result):
    return [message for message in result["messages"] if message["role"] == "debater" and message["round"]]


@pytest.mark.parametrize("vote", ["GO", "NOGO"])
def test_initial_consensus_needs_no_round(debate_service, fake_services, vote):
    result = run_debate(
        debate_service, fake_services, script_votes(search=vote, sentiment=vote, valuation=vote)
    )

    assert (result["verdict"], result["rounds"], result["consensus_reached"], result["dissent"]) == (
        vote,
        0,
        True,
        [],
    )
    assert [message["role"] for message in result["messages"]] == ["analyst"] * 3 + ["debater"] * 3
    assert not any("Messages:" in call.user for call in fake_services.llm.get_calls("arguments"))
    assert result["report"].startswith(f"# Frostwick: {vote}\n\nThe verdict is a ")
    headings = re.findall(r"^## (.+)", result["report"], re.M)
    assert headings[:4] == ["Reasons", "Scores", "Risks", "What would change the verdict"]
    assert "Questions for the founders" in headings


def test_every_agent_votes_on_the_same_facts(debate_service, fake_services):
    run_debate(debate_service, fake_services, script_votes(search="GO", sentiment="GO", valuation="GO"))

    (facts_prompt,) = {
        call.user.partition("Your angle")[0] for call in fake_services.llm.get_calls("arguments")
    }
    assert all(
        substring in facts_prompt
        for substring in ("Ines Halvorsen", "false alarm", "cash lasts", "(contradiction)")
    )


def test_consensus_after_a_vote_changed_on_evidence(debate_service, fake_services):
    result = run_debate(debate_service, fake_services, debate_llm.vote_with_one_change)

    assert result["first_votes"] == {SEARCH_AGENT: "GO", SENTIMENT_AGENT: "NOGO", VALUATION_AGENT: "NOGO"}
    assert set(result["final_votes"].values()) == {"NOGO"}
    assert (result["rounds"], result["consensus_reached"]) == (1, True)
    assert "revenue" in get_debate_turns(result)[0]["content"]["changed_because"][0]["quote"]


def test_with_no_consensus_the_majority_decides_and_the_dissent_is_kept(debate_service, fake_services):
    result = run_debate(
        debate_service, fake_services, script_votes(search="GO", sentiment="GO", valuation="NOGO")
    )

    assert (result["verdict"], result["rounds"], result["consensus_reached"]) == ("GO", 3, False)
    assert (result["no_verdict_reason"], result["firmness"]) == (None, "tentative")
    assert [(dissent["agent_name"], dissent["vote"]) for dissent in result["dissent"]] == [
        (VALUATION_AGENT, "NOGO")
    ]
    assert result["dissent"][0]["arguments"][0]["text"] in result["report"].partition("## Dissent")[2]
    assert [message["agent_name"] for message in get_debate_turns(result)[::3]] == [
        SEARCH_AGENT,
        SENTIMENT_AGENT,
        VALUATION_AGENT,
    ]
    assert not any("Agent" in call.user for call in fake_services.llm.get_calls("arguments"))
    assert fake_services.llm.get_calls("grounds") == []


@pytest.mark.parametrize("evidence_ids", [[], ["f999"], ["m1"]])
def test_copying_the_last_speaker_without_evidence_does_not_count(
    debate_service, fake_services, evidence_ids
):
    def copy_last_vote(call):
        initial_vote = "NOGO" if get_agent(call) == "valuation" else "GO"
        return build_ballot(call, "NOGO" if get_message_ids(call) else initial_vote, evidence_ids)

    result = run_debate(debate_service, fake_services, copy_last_vote, max_rounds=1)

    assert result["verdict"] == "GO"
    assert result["final_votes"] == result["first_votes"]
    assert [message["content"]["ignored_change"] for message in get_debate_turns(result)] == [
        True,
        True,
        False,
    ]


def test_a_rebuttal_needs_the_id_of_a_real_message(debate_service, fake_services):
    def rebut_message(call):
        vote = "GO" if get_agent(call) == "search" else "NOGO"
        return build_ballot(
            call, vote, rebuts=get_message_ids(call)[0] if get_message_ids(call) and vote == "NOGO" else "m77"
        )

    result = run_debate(debate_service, fake_services, rebut_message, max_rounds=1)

    message_ids = [message["id"] for message in result["messages"]]
    rebuttals = [
        (message["id"], argument["rebuts"])
        for message in result["messages"][3:]
        for argument in message["content"]["arguments"]
    ]
    assert len(rebuttals) == 2
    assert all(
        message_ids.index(rebutted_id) < message_ids.index(message_id)
        for message_id, rebutted_id in rebuttals
    )
    assert "nobody sent" in result["rejected_claims"][0]["reason"]


def test_argument_with_an_unsupported_number_is_rejected(debate_service, fake_services):
    def invent_number(call):
        return build_ballot(call, "GO") | {
            "arguments": [{"text": "Revenue of $9M is strong.", "facts": ["f1"], "rebuts": None}]
        }

    fake_services.llm.script["reasons"] = lambda call: (
        debate_llm.generate_reasons(call) | {"risks": invent_number(call)["arguments"]}
    )
    result = run_debate(debate_service, fake_services, invent_number)

    assert "$9M" not in result["report"] + str(result["messages"])
    assert "$9M" in result["rejected_claims"][0]["reason"]


@pytest.mark.parametrize(
    ("raw_vote", "expected_vote", "expected_call_count"),
    [("NO-GO", "NOGO", 1), ("Pass", None, 3), ("not a GO", None, 3)],
)
def test_invalid_vote_is_retried_and_then_counts_as_abstention(
    debate_service, fake_services, raw_vote, expected_vote, expected_call_count
):
    result = run_debate(
        debate_service,
        fake_services,
        script_votes(search=raw_vote, sentiment="NOGO", valuation="NOGO"),
        max_rounds=1,
    )

    first_vote_calls = [
        call
        for call in fake_services.llm.get_calls("arguments")
        if get_agent(call) == "search" and not get_message_ids(call)
    ]
    assert (result["first_votes"][SEARCH_AGENT], len(first_vote_calls)) == (
        expected_vote,
        expected_call_count,
    )
    assert (result["verdict"], result["consensus_reached"]) == ("NOGO", expected_vote is not None)


def test_a_judge_breaks_a_tie(debate_service, fake_services):
    result = run_debate(
        debate_service,
        fake_services,
        script_votes(search="GO", sentiment="Pass", valuation="NOGO"),
        max_rounds=1,
    )

    assert (result["verdict"], result["messages"][-1]["role"]) == ("NOGO", "judge")
    assert "a judge decided" in result["report"]
    assert [dissent["agent_name"] for dissent in result["dissent"]] == [SEARCH_AGENT]


def test_one_vote_among_abstentions_is_no_majority_and_resume_repeats_no_ballot(
    debate_service, fake_services
):
    fake_services.llm.script["arguments"] = script_votes(search="GO", sentiment="Pass", valuation="Pass")
    release = fake_services.llm.block_task("reasons")
    run = debate_service.start_debate(collections=["room"], max_rounds=1)
    wait_until(lambda: fake_services.llm.get_calls("reasons"))
    ballot_count = len(fake_services.llm.get_calls("arguments"))
    debate_service.http.post(f"{run}/cancel")
    release.set()
    debate_service.http.post(f"{run}/resume")

    result = debate_service.get_result(run)

    assert (result["verdict"], result["messages"][-1]["role"]) == ("NOGO", "judge")
    assert len(fake_services.llm.get_calls("arguments")) == ballot_count


def test_verdict_without_a_verified_reason_is_partial(debate_service, fake_services):
    def vote_without_facts(call):
        return build_ballot(call, "GO") | {
            "arguments": [{"text": "It is good.", "facts": [], "rebuts": None}]
        }

    fake_services.llm.script["reasons"] = lambda call: debate_llm.generate_reasons(call) | {"reasons": []}
    result = run_debate(debate_service, fake_services, vote_without_facts)

    assert (result["outcome"], result["firmness"]) == ("partial", "tentative")


def test_analysts_that_find_nothing_in_a_full_deck_give_a_partial_dossier(debate_service, fake_services):
    fake_services.llm.script["founders"] = lambda call: {"founders": [], "complementarity": None}
    fake_services.llm.script["product"] = lambda call: debate_llm.generate_product(call) | {"product": []}

    result = debate_service.run_debate(collections=["room"])

    assert (result["verdict"], result["outcome"]) == (None, "partial")
    assert "Nothing is known" not in result["report"]


def test_long_arguments_and_a_long_thesis_fit_a_small_context(start_debate_service, fake_services):
    def vote_with_long_arguments(call):
        completion = build_ballot(call, "GO" if get_agent(call) == "search" else "NOGO")
        return completion | {
            "arguments": [completion["arguments"][0] | {"text": "it is a long case " * 22}] * 4
        }

    service = start_debate_service(**fake_services.settings | {"model_context_tokens": 4096})
    result = run_debate(
        service, fake_services, vote_with_long_arguments, thesis="we back careful teams " * 68, max_rounds=1
    )

    assert (result["verdict"], result["outcome"]) == ("NOGO", "complete")


def test_llm_that_never_votes_fails_the_run(debate_service, fake_services):
    fake_services.llm.script |= {
        "arguments": lambda call: "{}",
        "grounds": debate_llm.script_ruling("Perhaps"),
    }

    assert (
        debate_service.get_failure(debate_service.start_debate(collections=["room"]))["code"]
        == "model_bad_output"
    )


def test_judge_mode_rules_on_the_analyses_with_no_debate(debate_service, fake_services):
    fake_services.llm.script["grounds"] = debate_llm.script_ruling("GO")

    result = debate_service.run_debate(collections=["room"], mode="judge")

    assert (result["verdict"], result["rounds"], result["first_votes"]) == ("GO", 0, {})
    assert [message["role"] for message in result["messages"]] == ["analyst"] * 3 + ["judge"]
    assert fake_services.llm.get_calls("arguments") == []


def test_token_budget_truncates_the_debate_and_is_not_exceeded(debate_service, fake_services):
    fake_services.llm.script["arguments"] = script_votes(search="GO", sentiment="GO", valuation="NOGO")

    truncated_result, dossier = (
        debate_service.run_debate(collections=["room"], max_rounds=10, budget={"tokens": max_tokens})
        for max_tokens in (30_000, 1000)
    )

    assert (truncated_result["verdict"], truncated_result["outcome"]) == ("GO", "partial")
    assert truncated_result["rounds"] < 10
    assert truncated_result["usage"]["input_tokens"] + truncated_result["usage"]["output_tokens"] <= 30_000
    assert (dossier["verdict"], dossier["outcome"]) == (None, "partial")
    assert "budget" in dossier["no_verdict_reason"]
    assert "Ines Halvorsen" in dossier["report"]


def test_a_debate_killed_in_round_two_resumes_with_no_call_repeated(start_process, fake_services):
    fixed_votes = script_votes(search="GO", sentiment="GO", valuation="NOGO")
    fake_services.llm.script["arguments"] = fixed_votes
    service = start_process(**fake_services.settings, cache_ttl_seconds=0)
    uninterrupted_result = service.run_debate(website=fake_services.website)
    fake_services.requests.clear()
    fake_services.llm.calls.clear()
    # It follows three independent votes, a round of three turns, and one turn of the second round.
    blocked_call_number = 8
    fake_services.llm.script["arguments"] = lambda call: (
        (
            fake_services.shutdown_event.wait()
            if len(fake_services.llm.get_calls("arguments")) == blocked_call_number
            else None
        )
        or fixed_votes(call)
    )
    run = service.start_debate(website=fake_services.website)
    wait_until(lambda: len(fake_services.llm.get_calls("arguments")) == blocked_call_number)
    assert service.get_json(run)["iteration"] == 2
    service.kill()

    result = start_process(**fake_services.settings, cache_ttl_seconds=0).get_result(run)

    assert serialize_stable_fields(result) == serialize_stable_fields(uninterrupted_result)
    assert result["messages"] == uninterrupted_result["messages"]
    calls = [(request.path, str(request.query), request.body) for request in fake_services.requests]
    assert [call[2] for call in set(calls) if calls.count(call) > 1] == [
        fake_services.llm.get_calls("arguments")[blocked_call_number].request.body
    ]
