"""Adding, replacing, listing and deleting documents."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.files import build_pdf

FERRY_TEXT = b"The Aldermoor ferry takes 40 minutes to cross the sound."
UPDATED_FERRY_TEXT = b"The Aldermoor ferry now takes 25 minutes to cross the sound."
FERRY_QUESTION = "How long does the Aldermoor ferry take?"


def upload_files(service, *files, **params):
    return service.http.post(
        "/v1/collections/notes/files", files=[("files", file) for file in files], params=params
    )


def get_changes(response):
    return [document["change"] for document in response.json()["added"]]


def list_documents(service):
    return service.get_json("/v1/collections/notes/documents")["items"]


def test_readable_files_are_stored_when_others_are_rejected(offline_service):
    response = upload_files(
        offline_service,
        ("scan.pdf", build_pdf("")),
        ("ferry.txt", FERRY_TEXT),
        ("broken.docx", b"PK\x03\x04 no"),
    )

    assert get_changes(response) == ["new"]
    assert [rejection["name"] for rejection in response.json()["rejected"]] == ["scan.pdf", "broken.docx"]
    assert (
        offline_service.run_research(FERRY_QUESTION, collections=["notes"])["sources"][0]["filename"]
        == "ferry.txt"
    )


def test_upload_without_readable_files_is_rejected_and_creates_no_collection(offline_service):
    response = upload_files(offline_service, ("empty.txt", b""))

    assert (response.status_code, response.json()["code"]) == (422, "nothing_added")
    assert response.json()["rejected"][0]["name"] == "empty.txt"
    assert offline_service.get_json("/v1/collections")["items"] == []


def test_citation_has_page_number_and_blank_pages_are_reported(offline_service):
    upload_files(
        offline_service,
        ("guide.pdf", build_pdf("Rye bread needs a long, cool rise.", "", FERRY_TEXT.decode())),
    )

    result = offline_service.run_research(FERRY_QUESTION, collections=["notes"])

    assert result["claims"][0]["citations"][0]["page"] == 3
    assert "page 3" in result["report"]
    assert [
        (document["pages"], document["pages_without_text"]) for document in list_documents(offline_service)
    ] == [(3, [2])]


def test_files_are_deduplicated_by_content_not_by_name(offline_service):
    assert get_changes(
        upload_files(offline_service, ("ferry.txt", FERRY_TEXT), ("copy.txt", FERRY_TEXT))
    ) == ["new", "unchanged"]
    assert get_changes(
        upload_files(offline_service, ("ferry.txt", FERRY_TEXT), ("ferry.txt", UPDATED_FERRY_TEXT))
    ) == ["unchanged", "new"]
    assert len(list_documents(offline_service)) == 2


def test_replacing_keeps_the_id_and_old_reports_keep_their_text(offline_service):
    (first,) = upload_files(offline_service, ("ferry.txt", FERRY_TEXT)).json()["added"]
    old_run = offline_service.start_research(FERRY_QUESTION, collections=["notes"])
    offline_service.wait_for_run(old_run)

    (second,) = upload_files(offline_service, ("ferry.txt", UPDATED_FERRY_TEXT), replace=True).json()["added"]

    assert (second["id"], second["change"]) == (first["id"], "replaced")
    assert [
        claim["text"]
        for claim in offline_service.run_research(FERRY_QUESTION, collections=["notes"])["claims"]
    ] == [UPDATED_FERRY_TEXT.decode()]
    assert "40 minutes" in offline_service.get_result(old_run)["report"]
    assert get_changes(upload_files(offline_service, ("ferry.txt", UPDATED_FERRY_TEXT), replace=True)) == [
        "unchanged"
    ]
    assert get_changes(upload_files(offline_service, ("old-ferry.txt", FERRY_TEXT))) == ["new"]
    assert len(list_documents(offline_service)) == 2


def test_posting_an_existing_id_replaces_the_document(offline_service):
    def post_documents(*texts):
        documents = [{"id": "a/b", "title": "Ferry", "text": text} for text in texts]
        return offline_service.http.post("/v1/collections/notes/documents", json={"documents": documents})

    assert get_changes(post_documents("One.", "One.", "Two.")) == ["new", "unchanged", "replaced"]
    assert post_documents("Three.", " ").json()["rejected"] == [
        {"name": "a/b", "reason": "The text is empty."}
    ]
    assert offline_service.get_json("/v1/collections/notes/documents/a/b")["text"] == "Three."
    assert offline_service.get_json("/v1/collections/notes")["documents"] == 1


def test_spans_count_code_points(offline_service):
    offline_service.add_documents("notes", {"Ferry": "🛳️ 渡轮 Größe.\r\n\r\n" + FERRY_TEXT.decode()})

    assert (
        "40 minutes"
        in offline_service.run_research(FERRY_QUESTION, collections=["notes"])["claims"][0]["citations"][0][
            "quote"
        ]
    )


def test_a_deleted_document_is_no_longer_found(offline_service):
    offline_service.add_documents(
        "notes", {"Ferry": FERRY_TEXT.decode(), "Bread": "Rye bread needs a long, cool rise."}
    )

    assert offline_service.http.delete("/v1/collections/notes/documents/Ferry").status_code == 204

    assert offline_service.run_research(FERRY_QUESTION, collections=["notes"])["outcome"] == "no_evidence"
    assert (
        offline_service.http.delete("/v1/collections/notes/documents/Ferry").json()["code"]
        == "document_not_found"
    )


def test_concurrent_deletes_remove_all_documents_from_the_index(offline_service):
    documents_to_delete = {f"Note{number}": f"Zzyzxq{number} is the secret word." for number in range(20)}
    offline_service.add_documents("notes", documents_to_delete | {"Ferry": FERRY_TEXT.decode()})
    assert offline_service.contains_text("zzyzxq")

    with ThreadPoolExecutor(20) as pool:
        responses = pool.map(
            offline_service.http.delete,
            [f"/v1/collections/notes/documents/{id_}" for id_ in documents_to_delete],
        )

    assert {response.status_code for response in responses} == {204}
    assert not offline_service.contains_text("zzyzxq")
    assert offline_service.run_research(FERRY_QUESTION, collections=["notes"])["outcome"] == "complete"


def test_documents_are_paginated(offline_service):
    offline_service.add_documents("notes", {f"Note {number}": f"Text {number}." for number in range(3)})

    first_page = offline_service.get_json("/v1/collections/notes/documents", params={"limit": 2})
    second_page = offline_service.get_json(
        "/v1/collections/notes/documents", params={"cursor": first_page["next_cursor"]}
    )

    assert [document["id"] for document in first_page["items"] + second_page["items"]] == [
        "Note 0",
        "Note 1",
        "Note 2",
    ]
