"""Stored data and public names of each release must keep working."""

import json
import socket
import sqlite3
from compression import zstd
from contextlib import closing
from pathlib import Path

import pytest

from app.providers.http import network_backend
from tests.releases.public_names import list_public_names
from tests.releases.unfinished_runs import PAGE_HOST, ReleaseServices, hash_prompt

RELEASE_DIRECTORIES = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.fixture(params=RELEASE_DIRECTORIES, ids=lambda path: path.name)
def release_directory(request):
    return request.param


def load_recording(path):
    return json.loads(zstd.decompress(path.read_bytes()))


def restore_database(recording, data_directory):
    data_directory.mkdir()
    with closing(sqlite3.connect(data_directory / "citewell.db")) as database:
        database.executescript(recording["database"])


@pytest.mark.sqlite
def test_database_returns_same_responses_and_accepts_new_runs(release_directory, start_service, tmp_path):
    recording = load_recording(release_directory / "completed_runs.json.zst")
    restore_database(recording, tmp_path / "data")
    service = start_service()

    assert {run["id"] for run in service.get_json("/v1/runs")["items"]} == recording["runs"].keys()
    for run_id, responses in recording["runs"].items():
        run = f"/v1/runs/{run_id}"
        assert service.get_result(run) == responses["result"]
        assert service.get_audit_events(run) == responses["audit"]
        for export in ("report?format=html", "report?format=docx", "bundle"):
            assert service.http.get(f"{run}/{export}").status_code == 200
    result = service.run_research("Which boats serve the island?", collections=["marked"])
    assert "twelve seats" in result["report"]


@pytest.mark.sqlite
def test_unchanged_document_keeps_its_source_id(release_directory, start_service, tmp_path):
    restore_database(load_recording(release_directory / "completed_runs.json.zst"), tmp_path / "data")
    service, route = start_service(), "/v1/collections/marked/documents"
    source_ids = service.execute_sql("SELECT source_id FROM documents ORDER BY source_id")
    documents = [service.get_json(f"{route}/{item['id']}") for item in service.get_json(route)["items"]]
    body = [{name: document[name] for name in ("id", "title", "text", "url")} for document in documents]

    added = service.http.post(route, json={"documents": body}).json()["added"]

    assert {document["change"] for document in added} == {"unchanged"}
    assert service.execute_sql("SELECT source_id FROM documents ORDER BY source_id") == source_ids


def test_bundles_verify_and_import(release_directory, offline_service):
    for responses in load_recording(release_directory / "completed_runs.json.zst")["runs"].values():
        response = offline_service.http.post("/v1/runs/import", json=responses["bundle"])
        assert response.status_code == 201, response.text
        imported = offline_service.get_result(response.headers["Location"])
        assert imported["report"] == responses["result"]["report"]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("status", "action", "body", "expected_text"),
    [
        ("cancelled", "resume", None, "Harbour Trust"),
        ("failed", "resume", None, "Harbour Trust"),
        ("awaiting_input", "input", {"option": 0}, "Fridge sensors for pharmacies"),
    ],
)
def test_unfinished_run_completes_without_repeating_a_call(
    release_directory, start_service, tmp_path, monkeypatch, status, action, body, expected_text
):
    recording = load_recording(release_directory / "unfinished_runs.json.zst")
    restore_database(recording, tmp_path / "data")
    run, resolved_hosts = recording["runs"][status], []
    resolve_host = network_backend._resolve_host

    async def reject_page_host(host, port):
        resolved_hosts.append(host)
        if host == PAGE_HOST:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return await resolve_host(host, port)

    monkeypatch.setattr(network_backend, "_resolve_host", reject_page_host)
    with ReleaseServices() as services:
        services.inline = True  # new search results need no fetch
        service = start_service(**services.settings)
        assert service.get_json(run["path"])["status"] == status

        service.http.post(f"{run['path']}/{action}", json=body).raise_for_status()

        assert expected_text in json.dumps(service.get_result(run["path"]))
    assert PAGE_HOST not in resolved_hosts
    assert set(services.list_provider_requests()).isdisjoint(run["provider_requests"])
    assert set(map(hash_prompt, services.llm.calls)).isdisjoint(run["prompts"])


def test_no_public_name_is_removed(release_directory, offline_service):
    released_names = (release_directory / "public_names.txt").read_text().splitlines()

    assert set(released_names) - set(list_public_names(offline_service)) == set()
