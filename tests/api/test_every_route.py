"""Invariants of every route in the OpenAPI document."""

import re
from pathlib import Path

import pytest

from tests.fakes import llm as scripts
from tests.fakes.search import TAVILY_KEY
from tests.support.fake_services import PAGES, QUESTION

SECRET, OTHER_SECRET = "secret-of-the-first-team", "secret-of-the-second-team"
API_KEYS = f"ownerbravo:{SECRET},ownerdelta:{OTHER_SECRET}"
PUBLIC_PATHS = {"/healthz", "/readyz"}


@pytest.fixture
def service_and_routes(start_service, fake_services):
    """A service with API keys, one owner's documents and a run that failed once, and its routes.

    Each route is `(method, path template, URL)`, where the URL refers to that owner's resources.
    """
    service = start_service(**fake_services.settings, api_keys=API_KEYS)
    service.http.headers["Authorization"] = f"Bearer {SECRET}"
    service.add_documents("notes", PAGES)
    file_part = "power.txt", b"The island has a tidal plant.", "text/plain", {"Content-ID": "power"}
    service.http.post("/v1/collections/notes/files", files={"files": file_part}).raise_for_status()
    fake_services.llm.script["outline"] = lambda call: scripts.build_error_response(401)
    run = service.start_research(QUESTION, collections=["notes"], web=True)
    service.get_failure(run)
    fake_services.llm.script["outline"] = scripts.generate_outline
    service.http.post(f"{run}/resume")
    result = service.get_result(run)
    path_parameters = {
        "run_id": result["id"],
        "response_id": result["id"],
        "source_id": result["sources"][0]["id"],
        "name": "notes",
        "document_id": "power",
    }
    paths = service.get_json("/openapi.json")["paths"]
    routes = [
        (method.upper(), path, path.format(**path_parameters))
        for path, methods in paths.items()
        for method in methods
    ]
    routes.append(("POST", "/mcp", "/mcp"))
    return service, sorted(routes, key=lambda route: (route[0] == "DELETE", -len(route[1])))


def test_no_response_contains_an_internal_field(service_and_routes):
    service, routes = service_and_routes
    database_values = [
        *(
            key.split(":")[0]
            for (key,) in service.execute_sql("SELECT key FROM token_counts")
            if (key.split(":")[0],) not in service.execute_sql("SELECT substr(hash, 1, 32) FROM texts")
        ),
        *(key for (key,) in service.execute_sql("SELECT key FROM steps UNION SELECT key FROM token_counts")),
        *service.execute_sql("SELECT holder, request_hash FROM runs")[0],
        *service.execute_sql("SELECT id FROM collections")[0],
    ]
    internal_values = [
        *database_values,
        "ownerbravo",
        SECRET,
        TAVILY_KEY,
        str(service.data_dir),
        str(Path(__file__).parents[2]),
    ]

    for method, _, url in routes:
        response = service.http.request(method, url)

        assert response.status_code < 500
        assert method != "GET" or response.is_success, url
        assert [value for value in internal_values if value in response.text] == [], url
        assert not re.search('"(owner|holder|token_counts|stalled_starts)"', response.text), url


def test_every_route_requires_a_key_and_hides_other_owners_resources(service_and_routes):
    service, routes = service_and_routes
    del service.http.headers["Authorization"]
    other_owner_headers = {"Authorization": f"Bearer {OTHER_SECRET}"}

    for method, path, url in routes:
        for headers in {}, {"Authorization": "Bearer wrong"}:
            assert service.http.request(method, url, headers=headers).status_code == (
                200 if path in PUBLIC_PATHS else 401
            )
        if "{" in path and not (method == "POST" and "{name}" in path):
            body = {"option": 0} if path.endswith("/input") else None
            assert (
                service.http.request(method, url, headers=other_owner_headers, json=body).status_code == 404
            ), url

    assert (
        service.get_json("/v1/runs", headers=other_owner_headers)["items"]
        == service.get_json("/v1/collections", headers=other_owner_headers)["items"]
        == []
    )
    cross_owner_response = service.http.post(
        "/v1/research", json={"question": QUESTION, "collections": ["notes"]}, headers=other_owner_headers
    )
    assert cross_owner_response.status_code == 404
    assert len(service.get_json("/v1/runs", headers={"Authorization": f"Bearer {SECRET}"})["items"]) == 1
