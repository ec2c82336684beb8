"""Uploading archives and emails, whose files become documents."""

import pytest

from app.services.uploads import parsing
from tests.api.test_collections import FERRY_TEXT, get_changes, list_documents, upload_files
from tests.api.test_originals import DOCUMENTS, count_rows, upload_with_id
from tests.support.files import BROKEN_PDF, build_email, build_zip


def get_originals(service):
    return {
        document["filename"]: service.http.get(f"{DOCUMENTS}/{document['id']}/original").content
        for document in list_documents(service)
    }


def list_rejected_names(service):
    return sorted(item["name"] for item in service.get_json("/v1/collections/notes/rejections")["items"])


def test_each_member_and_attachment_is_a_document_with_its_original(offline_service):
    email = build_email("See attached.", {"ferry.txt": FERRY_TEXT, "scan.pdf": BROKEN_PDF})
    archive = build_zip({"a/notes.txt": b"Notes.", "mail.eml": email, "bad.pdf": BROKEN_PDF})

    reply = upload_files(offline_service, ("room.zip", archive)).json()

    assert get_originals(offline_service) == {
        "room.zip/a/notes.txt": b"Notes.",
        "room.zip/mail.eml": email,
        "room.zip/mail.eml/ferry.txt": FERRY_TEXT,
    }
    assert [rejection["name"] for rejection in reply["rejected"]] == ["room.zip/bad.pdf"]
    assert [part["name"] for part in reply["added"][1]["unread"]] == ["attachment scan.pdf"]
    assert get_changes(upload_files(offline_service, ("copy.zip", archive))) == ["unchanged"] * 3
    assert get_changes(offline_service.http.post("/v1/collections/notes/reparse")) == ["unchanged"] * 3


@pytest.mark.parametrize("match_by", ["Content-ID", "replace"])
def test_changed_archive_replaces_its_members_and_removes_missing_ones(offline_service, match_by):
    def upload_archive(members):
        if match_by == "replace":
            return upload_files(offline_service, ("room.zip", build_zip(members)), replace=True)
        return upload_with_id(offline_service, "room", "room.zip", build_zip(members))

    upload_archive(
        {"same.txt": b"Same.", "edited.txt": b"Old.", "gone.txt": b"Zzyzxq.", "bad.pdf": BROKEN_PDF}
    )
    upload_files(offline_service, ("same.txt", b"Same."))
    assert list_rejected_names(offline_service) == ["room.zip/bad.pdf"]

    response = upload_archive({"same.txt": b"Same.", "edited.txt": b"New.", "new.txt": b"Added."})

    assert get_changes(response) == ["unchanged", "replaced", "new"]
    assert sorted(get_originals(offline_service).values()) == [b"Added.", b"New.", b"Same.", b"Same."]
    assert list_rejected_names(offline_service) == []
    assert not offline_service.contains_text("zzyzxq")

    assert upload_archive({"bad.pdf": BROKEN_PDF}).json()["code"] == "nothing_added"
    assert len(list_documents(offline_service)) == 4

    offline_service.http.delete(
        f"{DOCUMENTS}/{response.json()['added'][0]['container_id']}"
    ).raise_for_status()
    assert get_originals(offline_service) == {"same.txt": b"Same."}


def test_reparse_does_not_restore_a_deleted_attachment_and_deleting_an_email_erases_the_rest(offline_service):
    email = build_email("See attached.", {"a.txt": b"First.", "b.txt": b"Second."})
    added = upload_with_id(offline_service, "mail", "mail.eml", email).json()["added"]
    offline_service.http.delete(f"{DOCUMENTS}/{added[1]['id']}").raise_for_status()

    offline_service.http.post("/v1/collections/notes/reparse").raise_for_status()

    assert sorted(get_originals(offline_service)) == ["mail.eml", "mail.eml/b.txt"]
    offline_service.http.delete(f"{DOCUMENTS}/mail").raise_for_status()
    assert count_rows(offline_service, "documents") == count_rows(offline_service, "original_chunks") == 0


def test_upload_over_the_unpacked_size_limit_rejects_the_later_archives(offline_service, monkeypatch):
    monkeypatch.setattr(parsing, "MAX_UPLOAD_UNPACKED_BYTES", len(FERRY_TEXT))
    archives = [(f"{name}.zip", build_zip({f"{name}.txt": FERRY_TEXT})) for name in "ab"]

    (rejection,) = upload_files(offline_service, *archives).json()["rejected"]

    assert rejection["name"] == "b.zip"
    assert "bytes unpacked" in rejection["reason"]
