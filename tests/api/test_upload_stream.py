"""The NDJSON response of an upload."""

import json
from itertools import pairwise

from app.api import upload_stream
from tests.api.test_collections import FERRY_TEXT
from tests.support.files import BROKEN_PDF, build_zip


def stream_upload(service, *files):
    response = service.http.post(
        "/v1/collections/notes/files",
        files=[("files", file) for file in files],
        headers={"Accept": "application/x-ndjson"},
    )
    assert (response.status_code, response.headers["Content-Type"]) == (200, "application/x-ndjson")
    return list(map(json.loads, response.text.splitlines()))


def test_stream_has_progress_heartbeats_and_one_outcome_for_each_file(offline_service, monkeypatch):
    monkeypatch.setattr(upload_stream, "HEARTBEAT_SECONDS", 0.001)
    archive = build_zip({"a.txt": FERRY_TEXT, "bad.pdf": BROKEN_PDF})

    *progress, first, second, result = stream_upload(
        offline_service, ("r.zip", archive), ("a\u2028.txt", b"A.")
    )

    assert "r.zip/bad.pdf" in [event["filename"] for event in progress]
    assert any(previous == event for previous, event in pairwise(progress))
    assert progress[-1]["files_done"] == progress[-1]["file_count"] == 2
    assert [(event["index"], len(event["rejected"])) for event in (first, second)] == [(0, 1), (1, 0)]
    assert result == {
        "type": "result",
        "added": first["added"] + second["added"],
        "rejected": first["rejected"],
    }


def test_stream_ends_with_an_error_if_nothing_was_added(offline_service):
    *_, last_event = stream_upload(offline_service, ("empty.txt", b""))

    assert (last_event["type"], last_event["error"]["code"]) == ("error", "nothing_added")
