"""A full disk, produced by a small tmpfs in the server's mount namespace or by a file size limit."""

import random
import resource
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.limits.helpers import FERRY_TEXT, QUESTION, build_pdf, parse_problem, upload_files
from tests.support.service import CITEWELL_EXECUTABLE

DISK_FULL_ERROR = 507, "disk_full"


def generate_random_text(seed, size):
    return random.Random(seed).randbytes(size // 2).hex(" ", 4).encode()


def test_full_disk_rejects_writes_and_loses_no_data(start_process, tmp_path):
    disk = tmp_path / "disk"
    mount_command = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"',
        str(disk),
    ]
    disk.mkdir()
    if (
        not shutil.which("unshare")
        or subprocess.run([*mount_command, "true"], capture_output=True).returncode
    ):
        pytest.skip("this system lets no user mount a file system of their own")
    service = start_process(
        "disk", command=[*mount_command, CITEWELL_EXECUTABLE], cwd=tmp_path, env={"TMPDIR": str(disk)}
    )
    service.add_documents("notes", {"Ferry": FERRY_TEXT})
    run = service.start_research(QUESTION, collections=["notes"])
    report = service.get_result(run)["report"]
    filler = Path(f"/proc/{service.process.pid}/root{disk}/filler")
    with suppress(OSError):
        filler.write_bytes(bytes(9_000_000))
    research_body = {"question": QUESTION, "collections": ["notes"]}

    for files in (
        {"a.txt": b"Short."},
        {"a.pdf": build_pdf(1)},
        {"spooled.txt": generate_random_text(0, 2_000_000)},
    ):
        assert parse_problem(upload_files(service, files)) == DISK_FULL_ERROR
    documents = {"documents": [{"id": "Ferry", "title": "Ferry", "text": "It no longer runs."}]}
    assert (
        parse_problem(service.http.post("/v1/collections/notes/documents", json=documents)) == DISK_FULL_ERROR
    )
    assert parse_problem(service.http.post("/v1/research", json=research_body)) == DISK_FULL_ERROR
    assert service.get_result(run)["report"] == report
    assert (
        len(service.get_json("/v1/runs")["items"])
        == service.get_json("/v1/collections/notes")["documents"]
        == 1
    )

    filler.unlink()

    assert upload_files(service, {"a.txt": b"Short."}).is_success
    assert FERRY_TEXT in service.run_research(QUESTION, collections=["notes"])["report"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_writes_acknowledged_while_the_disk_fills_survive_a_kill(start_process):
    service = start_process()
    service.add_documents("notes", {"Ferry": FERRY_TEXT})
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))
    texts, runs, errors = {}, [], set()

    for number in range(40):
        text = generate_random_text(number, 60_000)
        upload_response = upload_files(service, {f"{number}.txt": text})
        research_response = service.http.post(
            "/v1/research", json={"question": QUESTION, "collections": ["notes"]}
        )
        if upload_response.is_success:
            texts[upload_response.json()["added"][0]["id"]] = text.decode()
        if research_response.is_success:
            runs.append(research_response.headers["Location"])
        errors |= {
            (response.url.path, parse_problem(response))
            for response in (upload_response, research_response)
            if response.is_error
        }
    service.kill()
    service = start_process()

    assert errors == {("/v1/collections/notes/files", DISK_FULL_ERROR), ("/v1/research", DISK_FULL_ERROR)}
    assert texts and runs
    assert {id_: service.get_json(f"/v1/collections/notes/documents/{id_}")["text"] for id_ in texts} == texts
    for run in runs:
        if service.wait_for_run(run)["status"] == "failed":
            service.http.post(f"{run}/resume").raise_for_status()
        assert FERRY_TEXT in service.get_result(run)["report"]
