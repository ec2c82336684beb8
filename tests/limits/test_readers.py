"""A file that makes its parser hang, crash or exhaust memory is the only file that fails."""

import os
import signal
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from app.providers.parsers import limits, subprocess_runner
from app.services.uploads import parsing
from tests.fakes.server import FakeResponse, FakeServer
from tests.limits.helpers import (
    FERRY_TEXT,
    QUESTION,
    build_pdf,
    list_child_pids,
    parse_upload_result,
    upload_files,
)
from tests.providers.parsers.samples import SAMPLE_BUILDERS
from tests.support.service import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="children are found through /proc")


def build_drawing_pdf(commands):
    """Return a one-page PDF whose compressed content stream is `commands`."""
    stream = zlib.compress(commands, 1)
    return (
        b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R>>endobj\n"
        + b"4 0 obj<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream endobj\n" % (len(stream), stream)
        + b"trailer<</Root 1 0 R>>"
    )


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def suspend_parser(service, pid):
    """Start and suspend a parser subprocess of the server `pid`, so that its next file hangs. Return its
    PID.
    """
    existing_pids = set(list_child_pids(pid))
    upload_files(service, {"first.pdf": build_pdf(1)}).raise_for_status()
    [parser_pid] = set(list_child_pids(pid)) - existing_pids
    os.kill(parser_pid, signal.SIGSTOP)
    return parser_pid


def test_parser_hang_rejects_only_that_file(offline_service, monkeypatch):
    parser_pid = suspend_parser(offline_service, os.getpid())
    monkeypatch.setattr(subprocess_runner, "READ_TIMEOUT_SECONDS", 6)

    with ThreadPoolExecutor() as executor:
        future = executor.submit(
            upload_files,
            offline_service,
            {"hangs.pdf": build_pdf(2), "next.pdf": build_pdf(3), "a.txt": b"Hi."},
        )
        assert offline_service.run_research(QUESTION, collections=["notes"])["claims"]
        added_count, rejections = parse_upload_result(future.result())

    assert (added_count, list(rejections)) == (2, ["hangs.pdf"])
    assert "more than 6 seconds" in rejections["hangs.pdf"]
    assert not is_running(parser_pid)


def test_parser_hang_on_a_fetched_pdf_skips_only_that_page(start_service, monkeypatch):
    service = start_service(fetch_allow_hosts="127.0.0.1")
    suspend_parser(service, os.getpid())
    monkeypatch.setattr(subprocess_runner, "READ_TIMEOUT_SECONDS", 1)
    routes = {
        "/a.pdf": FakeResponse(build_pdf(1), headers={"Content-Type": "application/pdf"}),
        "/b": f"<p>{FERRY_TEXT}",
    }

    with FakeServer(routes) as site:
        result = service.run_research(QUESTION, urls=[site.url + path for path in routes])

    [unread_page] = result["unread"]
    assert unread_page["url"].endswith("a.pdf") and "seconds to read" in unread_page["reason"]
    assert FERRY_TEXT in result["report"]


def test_memory_exhaustion_rejects_only_that_file(offline_service, monkeypatch):
    monkeypatch.setattr(subprocess_runner, "MAX_MEMORY_BYTES", 500_000_000)
    memory_bomb = build_drawing_pdf(b"0 0 1 1 re f\n" * 4_000_000)

    added_count, rejections = parse_upload_result(
        upload_files(
            offline_service, {"a.pdf": build_pdf(1), "swells.pdf": memory_bomb, "b.pdf": build_pdf(2)}
        )
    )

    assert (added_count, list(rejections)) == (2, ["swells.pdf"])
    assert "crashed its reader or needs more than 0.5 GB" in rejections["swells.pdf"]


def test_subprocess_starts_lazily_is_reused_and_exits_with_a_killed_server(start_process):
    service = start_process()
    pid = service.process.pid
    upload_files(service, {"a.md": FERRY_TEXT.encode()}).raise_for_status()
    assert list_child_pids(pid) == []
    assert parse_upload_result(
        upload_files(service, {name: build_file() for name, build_file in SAMPLE_BUILDERS.items()})
    ) == (len(SAMPLE_BUILDERS), {})
    [parser_pid] = list_child_pids(pid)
    upload_files(service, {"b.pdf": build_pdf(1)}).raise_for_status()
    assert list_child_pids(pid) == [parser_pid]
    os.kill(parser_pid, signal.SIGSTOP)  # Like a process stuck in a parser, it cannot detect its closed pipe.

    service.kill()

    wait_until(lambda: not is_running(parser_pid))


def test_subprocess_imports_nothing_from_the_working_directory(start_process, tmp_path):
    (tmp_path / "room" / "app").mkdir(parents=True)
    for name in "app/__init__.py", "anyio.py", "pickle.py", "random.py":
        (tmp_path / "room" / name).write_text("raise SystemExit")

    assert parse_upload_result(
        upload_files(start_process(cwd=tmp_path / "room"), {"a.pdf": build_pdf(1)})
    ) == (1, {})


def test_files_over_the_upload_character_limit_are_rejected_and_the_others_stored(
    offline_service, monkeypatch
):
    monkeypatch.setattr(parsing, "MAX_UPLOAD_CHARACTERS", 2 * len(FERRY_TEXT))
    files = {f"{number}.html": f"<p id={number}>{FERRY_TEXT}".encode() for number in range(3)}

    added_count, rejections = parse_upload_result(upload_files(offline_service, files))

    assert (added_count, list(rejections)) == (2, ["2.html"])
    assert "send this file in another" in rejections["2.html"]


def build_text(character_count):
    return ((FERRY_TEXT + "\n\n") * (character_count // len(FERRY_TEXT)))[:character_count].encode()


def build_csv(cell_count):
    """Return a CSV file with one full row of 1,000 cells, and one non-empty cell in each further row."""
    return b",".join([b"1"] * 1000) + b"\n" + (b"," * 999 + b"1\n") * (cell_count // 1000 - 1)


def build_padded_pdf(size):
    pdf = build_pdf(1)
    return pdf[: pdf.rindex(b"startxref")].ljust(size - 30) + pdf[pdf.rindex(b"startxref") :].ljust(30)


def build_padded_docx(member, total_bytes, suffixes):
    """Return a DOCX file whose members ending in `suffixes` unpack to `total_bytes`, padded by `member`."""
    buffer = BytesIO(SAMPLE_BUILDERS["a.docx"]())
    with ZipFile(buffer, "a", ZIP_DEFLATED, compresslevel=1) as archive:
        existing_bytes = sum(
            part.file_size for part in archive.infolist() if part.filename.endswith(suffixes)
        )
        archive.writestr(member, bytes(total_bytes - existing_bytes))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "build_file", "limit", "step"),
    [
        ("pages.pdf", build_pdf, limits.MAX_PAGES, 1),
        ("size.pdf", build_padded_pdf, limits.MAX_FILE_BYTES, 1),
        ("text.txt", build_text, limits.MAX_CHARACTERS, 1),
        ("cells.csv", build_csv, limits.MAX_CELLS, 1000),
        ("unpacked.docx", lambda size: build_padded_docx("a.bin", size, ""), limits.MAX_UNPACKED_BYTES, 1),
        (
            "xml.docx",
            lambda size: build_padded_docx("a.xml", size, (".xml", ".rels")),
            limits.MAX_XML_BYTES,
            1,
        ),
    ],
)
@pytest.mark.optional
def test_file_at_and_above_each_limit(start_limited_process, name, build_file, limit, step):
    service = start_limited_process()
    service.http.timeout = 300

    assert parse_upload_result(upload_files(service, {name: build_file(limit)})) == (1, {})
    added_count, rejections = parse_upload_result(
        upload_files(service, {name: build_file(limit + step), "a.txt": FERRY_TEXT.encode()})
    )

    assert added_count == 1
    assert f"limit of {limit:,}" in rejections[name]
