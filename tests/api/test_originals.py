"""Storing, serving, erasing and reparsing the originals of uploaded files."""

import errno
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from app.services.uploads import parsing
from app.services.uploads import service as upload_service
from tests.api.test_collections import FERRY_QUESTION, FERRY_TEXT, get_changes, list_documents, upload_files
from tests.support.files import build_large_html
from tests.support.service import wait_until

DOCUMENTS = "/v1/collections/notes/documents"


def upload_with_id(service, document_id, name, content, collection="notes", **options):
    part = name, content, "application/octet-stream", {"Content-ID": document_id}
    return service.http.post(f"/v1/collections/{collection}/files", files={"files": part}, **options)


def count_rows(service, table):
    return service.execute_sql(f"SELECT count(*) FROM {table}")[0][0]


def test_original_is_served_as_an_inert_attachment(offline_service):
    content = b"<html><body><p>Fares.</p><script>alert(1)</script></body></html>"
    upload_with_id(offline_service, "a/b", 'dir/tarifs "été";.html', content)

    response = offline_service.http.get(f"{DOCUMENTS}/a/b/original")

    assert response.content == content
    assert response.headers["Content-Type"] == "application/octet-stream"
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert response.headers["Content-Disposition"] == (
        "attachment; filename=\"tarifs __t___.html\"; filename*=UTF-8''tarifs%20%22%C3%A9t%C3%A9%22%3B.html"
    )


def test_document_id_may_end_in_original(offline_service):
    upload_with_id(offline_service, "a/original", "ferry.txt", FERRY_TEXT)
    offline_service.add_documents("notes", {"a": "Added as JSON.", "b": "Also added as JSON."})

    assert offline_service.get_json(f"{DOCUMENTS}/a/original")["text"] == FERRY_TEXT.decode()
    assert offline_service.http.get(f"{DOCUMENTS}/a/original/original").content == FERRY_TEXT
    assert offline_service.http.get(f"{DOCUMENTS}/b/original").json()["code"] == "original_not_found"
    assert offline_service.http.delete(f"{DOCUMENTS}/a/original").status_code == 204
    assert [document["id"] for document in list_documents(offline_service)] == ["a", "b"]


@pytest.mark.parametrize("byte_count", [100, 9_000_000])
@pytest.mark.parametrize("removal", ["delete document", "delete collection", "replace"])
def test_original_is_stored_once_and_erased_with_its_last_document(offline_service, byte_count, removal):
    content = build_large_html("Fares.", byte_count, comment="zzyzxq")
    collections = "notes", "copies"
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda name: upload_with_id(offline_service, "a", "a.html", content, name), collections)
        )
    assert count_rows(offline_service, "original_chunks") == len(content) // 1_000_000 + 1

    for name in collections:
        assert offline_service.http.get(f"/v1/collections/{name}/documents/a/original").content == content
        if removal == "replace":
            upload_with_id(offline_service, "a", "a.txt", FERRY_TEXT, name)
        else:
            suffix = "/documents/a" if removal == "delete document" else ""
            offline_service.http.delete(f"/v1/collections/{name}{suffix}").raise_for_status()

    assert not offline_service.contains_text("zzyzxq")
    assert count_rows(offline_service, "original_leases") == 0


def test_owners_do_not_share_an_original(start_service):
    service = start_service(api_keys="one:secret-of-the-first-team,two:secret-of-the-second-team")
    first, second = ({"Authorization": f"Bearer secret-of-the-{name}-team"} for name in ("first", "second"))
    for headers in first, second:
        upload_with_id(service, "a", "a.txt", FERRY_TEXT, headers=headers)

    service.http.delete(f"{DOCUMENTS}/a", headers=first).raise_for_status()

    assert service.execute_sql("SELECT owner FROM original_chunks") == [("two",)]
    assert service.http.get(f"{DOCUMENTS}/a/original", headers=second).content == FERRY_TEXT


def test_failed_upload_ends_its_stream_with_an_error_and_its_chunks_are_erased(start_service, monkeypatch):
    def fail_to_store(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    service = start_service()
    monkeypatch.setattr(upload_service, "store_uploads", fail_to_store)
    content = build_large_html("Fares.", 5_000_000)

    response = upload_with_id(service, "a", "a.html", content, headers={"Accept": "application/x-ndjson"})

    assert json.loads(response.text.splitlines()[-1])["error"]["code"] == "disk_full"
    service.stop()
    restarted_service = start_service()
    wait_until(lambda: count_rows(restarted_service, "original_chunks") == 0)


def test_reparse_replaces_changed_text_and_old_reports_keep_theirs(offline_service, monkeypatch):
    upload_files(offline_service, ("ferry.txt", FERRY_TEXT), ("bread.txt", b"Rye bread rises slowly."))
    offline_service.add_documents("notes", {"Note": "Added as JSON."})
    old_run = offline_service.start_research(FERRY_QUESTION, collections=["notes"])
    old_result, old_ids = (
        offline_service.get_result(old_run),
        [d["id"] for d in list_documents(offline_service)],
    )
    read_file = parsing.read_file

    def read_with_newer_parser(*arguments):
        document = read_file(*arguments)
        return replace(document, text=document.text.replace("40", "45"))

    monkeypatch.setattr(parsing, "read_file", read_with_newer_parser)

    response = offline_service.http.post("/v1/collections/notes/reparse")

    assert sorted(get_changes(response)) == ["replaced", "unchanged"]
    assert [document["id"] for document in list_documents(offline_service)] == old_ids
    assert offline_service.get_result(old_run) == old_result
    assert "45 minutes" in offline_service.run_research(FERRY_QUESTION, collections=["notes"])["report"]
    assert count_rows(offline_service, "original_chunks") == 2


def test_reparse_uses_the_declared_encoding(offline_service):
    upload_files(offline_service, ("price.txt", "Цена 5.".encode("koi8-r"), "text/plain; charset=koi8-r"))

    assert get_changes(offline_service.http.post("/v1/collections/notes/reparse")) == ["unchanged"]
