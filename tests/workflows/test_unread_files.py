"""Runs name what could not be read, and mark text from OCR."""

import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from zipfile import ZipFile

import pytest
from fpdf import FPDF

from tests.api.test_collections import FERRY_QUESTION, FERRY_TEXT, upload_files
from tests.support.files import BROKEN_PDF, build_email, build_pdf, build_scanned_pdf

FERRY_FILE = "crossing.txt", FERRY_TEXT


def research_ferry(service):
    return service.run_research(FERRY_QUESTION, collections=["notes"])


def list_unread_names(result):
    return [entry["url"] for entry in result["unread"]]


@pytest.mark.parametrize(("name", "outcome"), [("ferry_times.pdf", "partial"), ("the menu.pdf", "complete")])
def test_rejected_file_is_named_until_it_is_added(offline_service, name, outcome):
    assert upload_files(offline_service, (name, BROKEN_PDF)).status_code == 422
    upload_files(offline_service, FERRY_FILE)

    result = research_ferry(offline_service)

    assert (result["outcome"], list_unread_names(result)) == (outcome, [name])
    assert f"Not read: {name} (" in result["report"].replace("\\", "")

    upload_files(offline_service, (name, build_pdf("Rye bread.")))
    result = research_ferry(offline_service)
    assert (result["outcome"], result["unread"]) == ("complete", [])


@pytest.mark.parametrize(
    ("name", "content", "part"),
    [
        ("guide.pdf", build_pdf(FERRY_TEXT.decode(), "", ""), "Pages 2–3: "),
        ("mail.eml", build_email(FERRY_TEXT.decode(), {"a.pdf": BROKEN_PDF}), "Attachment a.pdf: "),
    ],
    ids=["pdf", "email"],
)
def test_cited_document_with_unread_parts_makes_the_run_partial(offline_service, name, content, part):
    upload_files(offline_service, (name, content))

    result = research_ferry(offline_service)

    assert (result["outcome"], list_unread_names(result)) == ("partial", [name])
    assert result["unread"][0]["reason"].startswith(part)


def test_blank_page_does_not_make_the_run_partial(offline_service):
    pdf = FPDF()
    pdf.set_font("Helvetica")
    pdf.add_page()
    pdf.multi_cell(0, text=FERRY_TEXT.decode())
    pdf.add_page()
    (document,) = upload_files(offline_service, ("guide.pdf", bytes(pdf.output()))).json()["added"]

    result = research_ferry(offline_service)

    assert (document["pages_without_text"], document["blank_pages"]) == ([2], [2])
    assert (result["outcome"], result["unread"]) == ("complete", [])


def test_run_without_evidence_says_that_content_was_unread(offline_service):
    upload_files(offline_service, ("guide.pdf", build_pdf("Rye bread needs a long rise.", "")))

    result = research_ferry(offline_service)

    assert (result["outcome"], list_unread_names(result)) == ("no_evidence", ["guide.pdf"])
    assert "could not be read, and may contain the answer" in result["report"]


def test_many_rejections_are_summarized_after_the_relevant_ones(offline_service):
    empty_files = [(f"{number}.txt", b"") for number in range(1500)]
    upload_files(offline_service, FERRY_FILE, *empty_files, ("zz ferry.txt", b""))

    result = research_ferry(offline_service)

    names = list_unread_names(result)
    assert (names[0], names[-1], len(names)) == ("zz ferry.txt", "1401 more files", 101)
    assert result["report"].count("Not read: ") == 10
    assert "1491 more were not read." in result["report"]

    offline_service.http.delete("/v1/collections/notes/rejections").raise_for_status()
    assert research_ferry(offline_service)["unread"] == []


def test_deleting_a_collection_erases_its_rejections(offline_service):
    upload_files(offline_service, FERRY_FILE, ("zzyzxq.txt", b""))
    assert offline_service.contains_text("zzyzxq")

    offline_service.http.delete("/v1/collections/notes").raise_for_status()

    assert not offline_service.contains_text("zzyzxq")


def test_debate_is_partial_if_a_file_was_rejected(offline_service):
    product_file = "about.txt", b"Frostwick makes a product that monitors fridges for pharmacy customers."
    upload_files(offline_service, product_file, ("deck.pdf", BROKEN_PDF))

    result = offline_service.run_debate(collections=["notes"], web=False)

    assert (result["outcome"], list_unread_names(result)) == ("partial", ["deck.pdf"])
    assert "Not read: deck.pdf" in result["report"]


def test_fetched_document_with_unread_pages_makes_the_run_partial(start_service, tmp_path):
    (tmp_path / "guide.pdf").write_bytes(build_pdf(FERRY_TEXT.decode(), ""))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/guide.pdf"
        result = start_service(fetch_allow_hosts="127.0.0.1").run_research(FERRY_QUESTION, urls=[url])
        server.shutdown()

    assert result["outcome"] == "partial"
    assert result["unread"] == [{"url": url, "reason": "Page 2: No text could be read."}]


@pytest.mark.skipif(not shutil.which("tesseract"), reason="tesseract is not installed")
def test_text_from_ocr_is_marked_in_every_format(offline_service):
    upload_files(offline_service, ("scan.pdf", build_scanned_pdf(FERRY_TEXT.decode())))
    run = offline_service.start_research(FERRY_QUESTION, collections=["notes"])

    result = offline_service.get_result(run)

    assert result["claims"][0]["citations"][0]["ocr"] is result["findings"][0]["citations"][0]["ocr"] is True
    assert result["sources"][0]["ocr_pages"] == [1]
    docx = ZipFile(BytesIO(offline_service.http.get(f"{run}/report?format=docx").content))
    html = offline_service.http.get(f"{run}/report?format=html").text
    for report in result["report"], html, docx.read("word/document.xml").decode():
        assert "page 1 (OCR)" in report
        assert "text from OCR on page 1" in report
    response = offline_service.http.post("/v1/runs/import", json=offline_service.get_json(f"{run}/bundle"))
    imported_result = offline_service.get_result(response.raise_for_status().headers["Location"])
    assert imported_result["claims"] == result["claims"]
