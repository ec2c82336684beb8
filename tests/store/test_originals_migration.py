"""Migration 0003 keeps the documents that were stored without an original."""

from tests.api.test_collections import FERRY_QUESTION, FERRY_TEXT, get_changes, list_documents, upload_files
from tests.store.test_report_migration import revert_to_first_schema
from tests.support.files import build_pdf


def test_document_without_an_original_works_and_is_parsed_anew_on_upload(start_service):
    service, guide = start_service(), build_pdf(FERRY_TEXT.decode(), "")
    guide_id = upload_files(service, ("guide.pdf", guide), ("rye.txt", b"Rye.")).json()["added"][0]["id"]
    # Simulate an older parser, which stored another text for rye.txt.
    service.execute_sql(
        "UPDATE documents SET source_id = 'src_old', content_hash = "
        "(SELECT content_hash FROM documents WHERE filename = 'guide.pdf') WHERE filename = 'rye.txt'"
    )
    revert_to_first_schema(service)
    service.stop()
    service, original_path = start_service(), f"/v1/collections/notes/documents/{guide_id}/original"

    assert service.http.get(original_path).json()["code"] == "original_not_found"
    result = service.run_research(FERRY_QUESTION, collections=["notes"])
    assert "40 minutes" in result["report"]
    assert [entry["url"] for entry in result["unread"]] == ["guide.pdf"]

    response = upload_files(service, ("copy.pdf", guide), ("rye.txt", b"Rye."))

    assert get_changes(response) == ["unchanged", "replaced"]
    assert service.http.get(original_path).content == guide
    assert sorted(document["filename"] for document in list_documents(service)) == ["guide.pdf", "rye.txt"]
