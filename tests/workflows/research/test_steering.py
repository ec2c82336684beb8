"""Plan approval, follow-up runs and instructions."""

import pytest

from tests.fakes import llm as scripts
from tests.support.fake_services import FOLLOW_UP_QUERY, PAGES, QUESTION


def get_fetched_paths(fake_services):
    return [request.path for request in fake_services.requests if request.path.startswith("/pages/")]


def test_a_plan_waits_for_approval_even_across_a_restart(start_service, fake_services):
    service = start_service(**fake_services.settings)
    run = service.start_research(QUESTION, approve_plan=True, depth="quick")
    status = service.wait_for_run(run)
    assert (status["status"], status["input_request"]["kind"]) == ("awaiting_input", "approve_plan")
    assert fake_services.queries == []
    service.stop()

    service = start_service(**fake_services.settings)
    assert service.http.post(f"{run}/input", json={"option": 0}).status_code == 422
    assert service.http.post(f"{run}/input", json={"approve": True}).status_code == 202

    service.get_result(run)
    assert sorted(fake_services.queries) == sorted(
        option["query"] for option in status["input_request"]["options"]
    )
    assert len(fake_services.llm.get_calls("plan")) == 1
    assert service.http.post(f"{run}/input", json={"approve": True}).json()["code"] == "no_input_awaited"


@pytest.mark.parametrize("with_llm", [True, False])
def test_edited_plan_is_executed(start_service, fake_services, with_llm):
    service = start_service(**fake_services.settings if with_llm else fake_services.web_settings)
    run = service.start_research(QUESTION, approve_plan=True, depth="quick")
    service.wait_for_run(run)
    question = "What did the Harbour Trust grant?"

    service.http.post(f"{run}/input", json={"plan": [{"question": question, "query": FOLLOW_UP_QUERY}]})

    level = None if with_llm else "answer"
    assert service.get_result(run)["coverage"] == [{"question": question, "state": "found", "level": level}]
    assert fake_services.queries == [FOLLOW_UP_QUERY]


def test_a_run_that_awaits_input_can_be_cancelled(llm_service):
    run = llm_service.start_research(QUESTION, approve_plan=True)
    llm_service.wait_for_run(run)

    status = llm_service.http.post(f"{run}/cancel").json()

    assert (status["status"], status["input_request"]) == ("cancelled", None)


def test_a_follow_up_that_the_evidence_answers_searches_nothing(llm_service, fake_services):
    parent_result = llm_service.run_research(QUESTION)
    fake_services.llm.script |= {"plan": scripts.generate_plan, "analysis": scripts.generate_analysis}
    initial_counts = len(fake_services.queries), len(get_fetched_paths(fake_services))

    follow_up_run = llm_service.start_research("Who cleans its turbines?", follow_up_of=parent_result["id"])

    assert "Divers clean" in llm_service.get_result(follow_up_run)["report"]
    assert (len(fake_services.queries), len(get_fetched_paths(fake_services))) == initial_counts
    assert QUESTION in fake_services.llm.get_calls("plan")[-1].user
    llm_service.http.delete(f"/v1/runs/{parent_result['id']}")
    assert llm_service.get_result(follow_up_run)["claims"]


def test_follow_up_with_a_gap_fetches_only_new_pages(start_service, fake_services):
    service = start_service(**fake_services.web_settings)
    first = service.run_research("How many turbines does the Aldermoor tidal plant turn?")
    fetched_paths = get_fetched_paths(fake_services)

    second = service.run_research(
        "Does rye bread need a long rise, and is Aldermoor profitable?", follow_up_of=first["id"]
    )

    assert "Rye bread" in second["report"]
    assert get_fetched_paths(fake_services) == [*fetched_paths, "/pages/bread-recipes"]


def test_follow_up_uses_the_documents_of_its_parent_run(start_service, fake_services):
    service = start_service(**fake_services.web_settings)
    service.add_documents("notes", PAGES)
    first = service.run_research(QUESTION, collections=["notes"])

    assert "hot oven" in service.run_research("What does rye bread need?", follow_up_of=first["id"])["report"]
    assert fake_services.queries == []
    assert (
        service.http.post("/v1/research", json={"question": "And?", "follow_up_of": "run_x"}).status_code
        == 404
    )


def test_without_llm_a_follow_up_takes_its_subject_from_previous_questions(offline_service):
    documents = {
        "Sheds": "Anyone may rent a shed, and then must rent its key. The warden cleans it.",
        "Bothies": "A bothy is a hut.\n\nRent a bothy at the post office.\n\nWalkers clean each bothy.",
    }
    offline_service.add_documents("notes", documents)
    result = offline_service.run_research("What is a bothy?", collections=["notes"])

    for question, answer in ("How do I rent one?", "post office"), ("Who cleans it?", "Walkers clean"):
        result = offline_service.run_research(question, follow_up_of=result["id"])

        assert answer in result["claims"][0]["text"]
        assert result["run_config"]["question"] == question


def test_instructions_reach_the_writer_and_require_an_llm(llm_service, fake_services, start_service):
    instructions = "For a school class, in short sentences."

    llm_service.run_research(QUESTION, instructions=instructions)

    assert {call.task for call in fake_services.llm.calls if instructions in call.user} >= {
        "plan",
        "outline",
        "section",
    }
    response = start_service("other", **fake_services.web_settings).http.post(
        "/v1/research", json={"question": "Why?", "instructions": instructions}
    )
    assert response.json()["code"] == "needs_model"
