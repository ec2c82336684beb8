"""NUL and lone surrogates are rejected or removed in every input, and never reach an SQL query."""

import json
import re
import socket

import pytest
from sqlalchemy import Engine, event

from tests.limits.helpers import FERRY_TEXT, JSON_HEADERS, QUESTION, parse_problem, parse_upload_result


@pytest.fixture
def service(offline_service):
    """A service with one document. The test fails if an SQL parameter contains NUL."""
    offline_service.add_documents("notes", {"Ferry": FERRY_TEXT})
    nul_values = []

    def record_nul_values(_connection, _cursor, _statement, parameters, _context, executemany):
        for row in parameters if executemany else [parameters]:
            values = row.values() if isinstance(row, dict) else row
            nul_values.extend(
                value for value in values if isinstance(value, str) and re.search("\0|\\\\u0000", value)
            )

    event.listen(Engine, "before_cursor_execute", record_nul_values)
    yield offline_service
    event.remove(Engine, "before_cursor_execute", record_nul_values)
    assert nul_values == []


@pytest.mark.parametrize("invalid_char", ["%00", "%ED%A0%80"])
def test_invalid_character_in_path_or_query(service, invalid_char):
    run = service.run_research(QUESTION, collections=["notes"])["id"]
    valid_parameters = {
        "run_id": run,
        "name": "notes",
        "document_id": "Ferry",
        "source_id": "src",
        "response_id": run,
    }

    for path, methods in service.get_json("/openapi.json")["paths"].items():
        for method, operation in methods.items():
            for parameter in operation.get("parameters", []):
                name = parameter["name"]
                if parameter["in"] == "path":
                    response = service.http.request(
                        method, path.format(**valid_parameters | {name: f"a{invalid_char}"})
                    )
                    assert response.status_code in (400, 404, 422), (method, path)
                elif parameter["in"] == "query":
                    response = service.http.request(
                        method, f"{path.format(**valid_parameters)}?{name}=a{invalid_char}"
                    )
                    assert response.status_code < 500, (method, path)
    assert service.http.get(f"/static/{invalid_char}").is_client_error


@pytest.mark.parametrize("invalid_char", ["\0", "\ud800"])
def test_invalid_character_in_json_body(service, invalid_char):
    def post_json(path, body):
        return service.http.post(path, content=json.dumps(body), headers=JSON_HEADERS)

    research_body = {"question": QUESTION, "collections": ["notes"]}
    debate_body = {"company": "Skarn", "collections": ["notes"], "web": False}
    for path, body, fields in [
        ("/v1/research", research_body, ["question", "instructions", "follow_up_of", "depth", invalid_char]),
        ("/v1/debates", debate_body, ["company", "sector", "thesis"]),
        ("/v1/cache/warm", {}, ["sector"]),
    ]:
        for field in fields:
            response = post_json(path, body | {field: f"Skarn{invalid_char}"})
            if response.is_success:
                assert service.wait_for_run(response.headers["Location"])["status"] == "completed"
            else:
                assert parse_problem(response)[0] == 422
    for field in "collections", "include_domains":
        assert (
            parse_problem(post_json("/v1/research", research_body | {field: [f"notes{invalid_char}"]}))[0]
            == 422
        )

    run = service.start_research(QUESTION, collections=["notes"], approve_plan=True)
    service.wait_for_run(run)
    assert parse_problem(post_json(f"{run}/input", {"option": invalid_char}))[0] == 422
    assert (
        post_json(
            f"{run}/input", {"plan": [{"question": QUESTION + invalid_char, "query": f"a{invalid_char}"}]}
        ).status_code
        < 500
    )
    service.wait_for_run(run)

    document = {"id": "Ferry", "title": "Ferry", "text": FERRY_TEXT, "url": "https://skarn.example/"}
    for field, value in document.items():
        response = post_json(
            "/v1/collections/notes/documents", {"documents": [document | {field: value + invalid_char}]}
        )
        assert response.status_code == (200 if invalid_char == "\0" and field != "id" else 422), field


@pytest.mark.parametrize("invalid_char", [b"\0", b"\xed\xa0\x80"])
def test_invalid_character_in_multipart_headers(service, invalid_char):
    def build_part(name, header):
        disposition = b'Content-Disposition: form-data; name="files"; filename="%s"' % name
        return b"--cut\r\n%s\r\n%s\r\n\r\n%s\r\n" % (
            disposition,
            header,
            FERRY_TEXT.encode() + name.hex().encode(),
        )

    body = (
        build_part(b"a%s.txt" % invalid_char, b"Content-Type: text/plain")
        + build_part(b"b.txt", b"Content-Type: text/plain; charset=a" + invalid_char)
        + build_part(b"c.txt", b"Content-ID: Ferry" + invalid_char)
        + b"--cut--\r\n"
    )
    headers = {"Content-Type": "multipart/form-data; boundary=cut"}

    added_count, rejections = parse_upload_result(
        service.http.post("/v1/collections/notes/files", content=body, headers=headers)
    )

    assert (added_count, list(rejections)) == ((2, ["c.txt"]) if invalid_char == b"\0" else (3, []))
    assert service.get_json("/v1/collections/notes/documents/Ferry")["text"] == FERRY_TEXT


@pytest.mark.parametrize(("invalid_char", "status"), [(b"\0", b"400"), (b"\xed\xa0\x80", b"202")])
def test_invalid_character_in_idempotency_key(service, invalid_char, status):
    body = json.dumps({"question": QUESTION, "collections": ["notes"]}).encode()
    request_head = b"POST /v1/research HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"

    with socket.create_connection(("127.0.0.1", service.http.base_url.port), timeout=30) as connection:
        connection.sendall(
            request_head
            + b"Idempotency-Key: a%s\r\nContent-Length: %d\r\n\r\n%s" % (invalid_char, len(body), body)
        )

        assert connection.recv(12) == b"HTTP/1.1 " + status
