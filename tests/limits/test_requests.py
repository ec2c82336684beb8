"""Each request limit, tested at and just above its value, on a server with resource limits."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from app.api.middleware.body_limits import (
    MAX_BODY_BYTES,
    MAX_FILES,
    MAX_JSON_DELIMITERS,
    MAX_JSON_DEPTH,
    MAX_LARGE_BODY_BYTES,
)
from tests.limits.helpers import (
    FERRY_TEXT,
    JSON_HEADERS,
    QUESTION,
    parse_problem,
    parse_upload_result,
    upload_files,
)

DOCUMENTS_PATH = "/v1/collections/notes/documents"
DOCUMENT_BODY = {"documents": [{"title": "Ferry", "text": FERRY_TEXT}]}
RESEARCH_BODY = {"question": QUESTION, "collections": ["notes"]}


@pytest.fixture
def service(start_limited_process):
    service = start_limited_process()
    service.add_documents("notes", {"Ferry": FERRY_TEXT})
    return service


def iter_chunks(body):
    return (body[start : start + 500_000] for start in range(0, len(body), 500_000))


def build_multipart_body(size):
    """Return a multipart body of exactly `size` bytes: one readable file, and one file of padding."""

    def build_part(name, content):
        return b'--cut\r\nContent-Disposition: form-data; name="files"; filename="%s"\r\n\r\n%s\r\n' % (
            name,
            content,
        )

    head, tail = build_part(b"ferry.txt", FERRY_TEXT.encode()), b"--cut--\r\n"
    return head + build_part(b"a.bin", bytes(size - len(head + build_part(b"a.bin", b"") + tail))) + tail


@pytest.mark.parametrize(
    ("path", "body", "limit"),
    [
        ("/v1/research", RESEARCH_BODY, MAX_BODY_BYTES),
        pytest.param(DOCUMENTS_PATH, DOCUMENT_BODY, MAX_LARGE_BODY_BYTES, marks=pytest.mark.optional),
        pytest.param("/v1/collections/notes/files", None, MAX_LARGE_BODY_BYTES, marks=pytest.mark.optional),
    ],
)
def test_body_size_limit_with_and_without_content_length(service, path, body, limit):
    def post_body(size, encode_body):
        content = json.dumps(body).encode().ljust(size) if body else build_multipart_body(size)
        headers = JSON_HEADERS if body else {"Content-Type": "multipart/form-data; boundary=cut"}
        return service.http.post(path, content=encode_body(content), headers=headers)

    for encode_body in bytes, iter_chunks:
        assert post_body(limit, encode_body).is_success
        response = post_body(limit + 1, encode_body)
        assert parse_problem(response) == (413, "too_large")
        assert f"{limit:,}" in response.json()["detail"]


def test_documents_and_files_may_be_larger_than_other_bodies(service):
    padded_body = json.dumps(DOCUMENT_BODY).ljust(MAX_BODY_BYTES + 1)

    assert service.http.post(DOCUMENTS_PATH, content=padded_body, headers=JSON_HEADERS).is_success
    assert (
        parse_upload_result(
            upload_files(service, {"a.txt": FERRY_TEXT.encode(), "b.bin": bytes(MAX_BODY_BYTES)})
        )[0]
        == 1
    )


def test_content_length_over_the_limit_is_rejected_before_the_body_is_sent(service):
    with closing(HTTPConnection(service.url.removeprefix("http://"), timeout=30)) as connection:
        connection.request(
            "POST", DOCUMENTS_PATH, headers=JSON_HEADERS | {"Content-Length": MAX_LARGE_BODY_BYTES + 1}
        )

        assert json.load(connection.getresponse())["code"] == "too_large"


def test_file_count_limit(service):
    files = {f"{number}.txt": b"Pier %d." % number for number in range(MAX_FILES)}

    assert parse_problem(upload_files(service, files | {"more.txt": b"One more."})) == (422, "too_many_files")
    assert service.get_json("/v1/collections/notes")["documents"] == 1
    assert parse_upload_result(upload_files(service, files)) == (MAX_FILES, {})


def test_json_depth_and_value_count_limits(service):
    def get_error_code(body, path="/v1/research"):
        status, error_code = parse_problem(service.http.post(path, content=body, headers=JSON_HEADERS))
        assert status == 422
        return error_code

    # No route accepts such a body, so within a limit it fails schema validation instead.
    assert get_error_code("[" * MAX_JSON_DEPTH + "]" * MAX_JSON_DEPTH) == "invalid_request"
    assert get_error_code("[" * (MAX_JSON_DEPTH + 1) + "]" * (MAX_JSON_DEPTH + 1)) == "too_deep"
    assert get_error_code('{"a":' * 100_000) == "too_deep"
    assert get_error_code(f"[{'0,' * (MAX_JSON_DELIMITERS - 2)}0]", DOCUMENTS_PATH) == "invalid_request"
    assert get_error_code(f"[{'0,' * (MAX_JSON_DELIMITERS - 1)}0]", DOCUMENTS_PATH) == "too_many_values"


def test_brackets_in_strings_do_not_count_as_nesting(service):
    texts = {"Path": "C:\\", "Code": '"' + "[{" * 100 + '\\"' + "[" * 100}

    service.add_documents("notes", texts)

    assert {name: service.get_json(f"{DOCUMENTS_PATH}/{name}")["text"] for name in texts} == texts


def test_question_length_limit(service):
    question = (QUESTION * 200)[:4000]

    response = service.http.post("/v1/research", json=RESEARCH_BODY | {"question": question + "s"})

    assert parse_problem(response) == (422, "invalid_request")
    assert "4000" in response.json()["detail"]
    assert (
        service.wait_for_run(service.start_research(question, collections=["notes"]))["status"] == "completed"
    )


@pytest.mark.optional
def test_document_count_limit(service):
    documents = [{"title": "Pier", "text": f"Pier {number}."} for number in range(100_001)]

    assert parse_problem(service.http.post(DOCUMENTS_PATH, json={"documents": documents})) == (
        422,
        "invalid_request",
    )
    assert parse_upload_result(service.http.post(DOCUMENTS_PATH, json={"documents": documents[1:]})) == (
        100_000,
        {},
    )


def test_empty_idempotency_key_is_rejected(offline_service):
    offline_service.add_documents("notes", {"Ferry": FERRY_TEXT})

    response = offline_service.http.post("/v1/research", json=RESEARCH_BODY, headers={"Idempotency-Key": ""})

    assert parse_problem(response) == (422, "invalid_request")
