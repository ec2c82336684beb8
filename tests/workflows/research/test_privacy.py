"""Users' documents never reach searches or fetches, are isolated by collection, and are fully deleted."""

import pytest

from tests.fakes import llm as scripts
from tests.support.fake_services import PAGES, QUESTION
from tests.support.service import wait_until

MARKER, SECRET_AMOUNT = "zebracrossing", "7,731,904"
SECRET_DOCUMENTS = {
    "Board minutes": f"The Aldermoor tidal plant project {MARKER} "
    f"was paid for with ${SECRET_AMOUNT} in secret."
}


def echo_prompt_as_queries(call):
    """Return an analysis that copies the prompt's passages and suffix into its search queries."""
    queries = [passage.text[:190] for passage in call.passages] + [call.prompt_suffix[-190:]]
    return scripts.generate_analysis(call) | {
        "gaps": [{"description": query, "query": query} for query in queries]
    }


@pytest.mark.parametrize("with_llm", [True, False])
def test_an_upload_never_reaches_a_search_a_fetch_or_the_cache(start_service, fake_services, with_llm):
    fake_services.llm.script["analysis"] = echo_prompt_as_queries
    service = start_service(**fake_services.settings if with_llm else fake_services.web_settings)
    service.add_documents("private", SECRET_DOCUMENTS)

    run = service.start_research(QUESTION, collections=["private"], web=True, depth="deep")

    assert MARKER in service.get_result(run)["report"]
    assert len(fake_services.queries) > (2 if with_llm else 0)
    external_requests = [request for request in fake_services.requests if not request.path.startswith("/v1/")]
    request_text = " ".join(f"{request.path} {request.query} {request.body}" for request in external_requests)
    assert MARKER not in request_text
    assert SECRET_AMOUNT not in request_text

    service.http.delete(run).raise_for_status()
    service.http.delete("/v1/collections/private").raise_for_status()
    assert service.execute_sql("SELECT count(*) FROM cache_entries") != [(0,)]
    assert not service.contains_text(MARKER)


def test_catalog_instructions_and_actions_never_reach_a_search_or_a_fetch(llm_service, fake_services):
    def echo_prompt_as_plan(call):
        lines = call.user.splitlines()
        return {"brief": "Echo", "angles": [{"question": line[:150], "query": line[-150:]} for line in lines]}

    def echo_prompt_as_actions(call):
        urls = [f"{fake_services.url}/pages/{passage.text[-60:]}" for passage in call.passages]
        names = "search", "read_document", "read_section", "fetch"
        actions = [{"action": name, "target": url, "text": url} for url in urls[:1] for name in names]
        return echo_prompt_as_queries(call) | {"actions": actions}

    fake_services.llm.script |= {"plan": echo_prompt_as_plan, "analysis": echo_prompt_as_actions}
    llm_service.add_documents("private", {f"Minutes of {MARKER}": SECRET_DOCUMENTS["Board minutes"]})

    llm_service.run_research(QUESTION, collections=["private"], web=True, instructions=f"For {MARKER}.")
    llm_service.run_research(QUESTION, instructions=f"For {MARKER}.")

    assert sum(MARKER in call.user for call in fake_services.llm.get_calls("plan")) == 2
    assert fake_services.queries
    external_requests = [request for request in fake_services.requests if not request.path.startswith("/v1/")]
    assert MARKER not in " ".join(f"{request.path} {request.body}" for request in external_requests)


def test_deleting_an_active_run_and_its_collection_removes_all_data(llm_service, fake_services):
    release = fake_services.llm.block_task("section")
    llm_service.add_documents("private", SECRET_DOCUMENTS)
    run = llm_service.start_research(f"What paid for project {MARKER}?", collections=["private"])
    wait_until(lambda: fake_services.llm.get_calls("section"))
    assert llm_service.contains_text(MARKER)

    assert llm_service.http.delete(run).status_code == 204
    assert llm_service.http.delete("/v1/collections/private").status_code == 204
    release.set()

    assert llm_service.http.get(run).status_code == 404
    assert not llm_service.contains_text(MARKER)
    llm_service.stop()
    assert not llm_service.contains_text(MARKER)
    for table in "steps", "events", "token_counts", "texts", "run_states", "charges":
        assert llm_service.execute_sql(f"SELECT count(*) FROM {table}") == [(0,)]


def test_deleting_a_run_after_its_collection_deletes_the_text(offline_service):
    offline_service.add_documents("private", SECRET_DOCUMENTS)
    run = offline_service.start_research(QUESTION, collections=["private"])
    offline_service.wait_for_run(run)
    offline_service.http.delete("/v1/collections/private").raise_for_status()
    assert MARKER in offline_service.get_result(run)["report"]

    offline_service.http.delete(run).raise_for_status()

    assert not offline_service.contains_text(MARKER)


def test_deleting_a_document_removes_its_terms_from_the_index(offline_service):
    offline_service.add_documents("notes", PAGES | SECRET_DOCUMENTS)

    offline_service.http.delete("/v1/collections/notes/documents/Board minutes").raise_for_status()

    assert not offline_service.contains_text(MARKER[:9])
    assert offline_service.contains_text("rye bread")


def test_another_collections_upload_changes_no_result(offline_service):
    offline_service.add_documents("notes", PAGES)
    before = offline_service.run_research(QUESTION, collections=["notes"])

    offline_service.add_documents(
        "other", {f"Note {n}": f"Turbines, turbines and more tidal turbines, number {n}." for n in range(50)}
    )
    after = offline_service.run_research(QUESTION, collections=["notes"])

    assert before | {"id": None} == after | {"id": None}
