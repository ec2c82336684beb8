"""Invalid requests, cross-origin requests, run listing and the docs page."""

import re

import pytest

from tests.support.fake_services import PAGES, QUESTION


@pytest.mark.parametrize(
    ("body", "status", "code", "cause"),
    [
        ({"question": "  "}, 422, "invalid_request", "question: must not be empty."),
        ({}, 422, "invalid_request", "question: Field required."),
        (
            {"question": "Why?", "colections": ["a"]},
            422,
            "invalid_request",
            "colections: there is no such field.",
        ),
        ({"question": "Why?", "depth": "bottomless"}, 422, "invalid_request", "depth"),
        ({"question": "Why?", "urls": ["file:///etc/hostname"]}, 422, "invalid_request", "urls.0"),
        (
            {"question": "Why?", "include_domains": ["https://a.example/"]},
            422,
            "invalid_request",
            "host name",
        ),
        ({"question": "Why?", "collections": ["my notes"]}, 422, "invalid_request", "letters, digits"),
        ({"question": "Why?", "budget": {"usd": -1}}, 422, "invalid_request", "budget.usd"),
        (
            {"question": "Why?", "published_after": "2026-02-01", "published_before": "2026-01-01"},
            422,
            "invalid_request",
            "later than",
        ),
        ({"question": "Why?", "collections": ["absent"]}, 404, "collection_not_found", "absent"),
        ({"question": "Why?"}, 422, "no_sources", "CITEWELL_SEARCH_PROVIDERS"),
        ({"question": "Why?", "web": False}, 422, "no_sources", "collections or urls"),
    ],
)
def test_invalid_request_reports_its_cause_and_starts_no_run(offline_service, body, status, code, cause):
    response = offline_service.http.post("/v1/research", json=body)

    assert (response.status_code, response.json()["code"]) == (status, code)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert cause in response.json()["detail"]
    assert offline_service.get_json("/v1/runs")["items"] == []


def test_error_response_names_the_next_action(offline_service):
    offline_service.add_documents("notes", PAGES)
    run = offline_service.start_research(QUESTION, collections=["notes"], approve_plan=True)
    offline_service.wait_for_run(run)

    assert "/input" in offline_service.http.get(f"{run}/result").json()["detail"]
    assert "is awaiting_input" in offline_service.http.post(f"{run}/resume").json()["detail"]
    assert "next_cursor" in offline_service.http.get("/v1/runs?cursor=2").json()["detail"]


def test_invalid_json_body_gets_a_specific_error(offline_service):
    def get_error_detail(content, media_type="application/json"):
        response = offline_service.http.post(
            "/v1/research", content=content, headers={"Content-Type": media_type}
        )
        assert response.status_code in (400, 422)
        return response.json()["detail"]

    assert "Content-Type" in get_error_detail('{"question": "Why?"}', "application/x-www-form-urlencoded")
    assert "not valid JSON" in get_error_detail('{"question": ')
    assert "question" in get_error_detail('{"question": "half a pair \\ud800"}')


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "rebound.example"}, "foreign_host"),
        ({"Host": "localhost.rebound.example:8000"}, "foreign_host"),
        ({"Origin": "https://other.example"}, "foreign_origin"),
        ({"Origin": "http://localhost:1"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
    ],
)
def test_foreign_host_or_origin_cannot_start_or_read_runs(offline_service, headers, code):
    assert offline_service.http.get("/v1/runs", headers=headers).json()["code"] == code
    assert (
        offline_service.http.post("/v1/research", json={"question": "Why?"}, headers=headers).status_code
        == 403
    )
    assert offline_service.http.get("/v1/runs", headers={"Origin": offline_service.url}).status_code == 200


def test_runs_are_listed_newest_first_filtered_and_paginated(offline_service):
    offline_service.add_documents("notes", PAGES)
    run_ids = [offline_service.run_research(QUESTION, collections=["notes"])["id"] for _ in range(5)][::-1]

    first_page = offline_service.get_json(
        "/v1/runs", params={"limit": 3, "kind": "research", "status": "completed"}
    )
    second_page = offline_service.get_json(
        "/v1/runs", params={"limit": 3, "cursor": first_page["next_cursor"]}
    )

    assert [run["id"] for run in first_page["items"] + second_page["items"]] == run_ids
    assert second_page["next_cursor"] is None
    assert offline_service.get_json("/v1/runs", params={"status": "failed"})["items"] == []


def test_the_docs_page_needs_no_internet_and_its_examples_run(offline_service):
    assets = re.findall(r'(?:src|href)="([^"]+)"', offline_service.http.get("/docs").text)
    assert assets
    assert all(
        asset.startswith(("/", offline_service.url)) and offline_service.http.get(asset).is_success
        for asset in assets
    )

    schemas = offline_service.get_json("/openapi.json")["components"]["schemas"]
    offline_service.http.post(
        "/v1/collections/examples/documents", json=schemas["NewDocuments"]["examples"][0]
    ).raise_for_status()
    assert "40 minutes" in offline_service.run_research(**schemas["ResearchRequest"]["examples"][0])["report"]
    assert offline_service.get_json("/healthz") == offline_service.get_json("/readyz") == {"status": "ok"}
