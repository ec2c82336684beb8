"""Shared helpers of the limit tests."""

from pathlib import Path

from tests.providers.parsers.samples import create_pdf

FERRY_TEXT = "The Skarn ferry leaves the north pier at nine every morning."
QUESTION = "When does the Skarn ferry leave?"
JSON_HEADERS = {"Content-Type": "application/json"}


def parse_problem(response):
    """Assert that `response` is a problem document, and return its status and error code."""
    assert response.headers["Content-Type"] == "application/problem+json", response.text[:200]
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]


def upload_files(service, files):
    parts = [("files", (name, content)) for name, content in files.items()]
    return service.http.post("/v1/collections/notes/files", files=parts)


def parse_upload_result(response):
    """Return the number of added files, and a mapping from each rejected file's name to the reason."""
    body = response.json()
    return len(body["added"]), {file["name"]: file["reason"] for file in body["rejected"]}


def build_pdf(page_count):
    pdf = create_pdf()
    pdf.cell(text=FERRY_TEXT)
    for _ in range(page_count - 1):
        pdf.add_page()
    return bytes(pdf.output())


def list_child_pids(pid):
    paths = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in paths for child in path.read_text().split()]
