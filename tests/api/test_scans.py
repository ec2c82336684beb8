"""Scans and picture slides give cited answers, and OCR stays within its time limits."""

import asyncio
import os
import sys
import time

import pytest

from app.errors import UnreadableFile
from app.providers.parsers import subprocess_runner
from app.providers.parsers.context import OcrOptions
from tests.fakes.server import FakeResponse, FakeServer
from tests.limits.helpers import upload_files
from tests.providers.parsers.samples import create_pdf
from tests.providers.parsers.scans import (
    FEE_CLAUSE,
    build_picture_deck,
    build_scanned_pdf,
    render_slide,
    requires_tesseract,
    scan_text,
)

pytestmark = requires_tesseract
FEE_QUESTION = "What is the termination fee?"


def get_first_citation(result):
    citation = result["claims"][0]["citations"][0]
    return citation["quote"], citation["page"]


def test_scanned_contract_gives_a_cited_answer_with_its_page(offline_service):
    pages = ["This agreement is made between Borealis and Keel Clay.", FEE_CLAUSE]
    upload_files(
        offline_service, {"contract.pdf": build_scanned_pdf(map(scan_text, pages))}
    ).raise_for_status()

    assert get_first_citation(offline_service.run_research(FEE_QUESTION, collections=["notes"])) == (
        FEE_CLAUSE,
        2,
    )


def test_image_only_deck_gives_a_cited_answer_with_its_slide(offline_service):
    traction = "Borealis has 340 paying customers in six countries."
    slides = [
        render_slide("Problem", "Gas kilns waste most of their heat."),
        render_slide("Traction", traction),
    ]
    upload_files(offline_service, {"deck.pptx": build_picture_deck(slides)}).raise_for_status()

    result = offline_service.run_research(
        "How many paying customers does Borealis have?", collections=["notes"]
    )

    assert get_first_citation(result) == (traction, 2)


def test_fetched_scan_is_read_only_up_to_the_page_limit(start_service, monkeypatch):
    monkeypatch.setattr(subprocess_runner, "MAX_FETCHED_OCR_PAGES", 1)
    monkeypatch.setattr(subprocess_runner, "MAX_FETCHED_OCR_SECONDS", 25)
    service = start_service(fetch_allow_hosts="127.0.0.1")
    scan = build_scanned_pdf([scan_text(FEE_CLAUSE), scan_text("The termination fee doubles in winter.")])

    with FakeServer({"/a.pdf": FakeResponse(scan, headers={"Content-Type": "application/pdf"})}) as site:
        result = service.run_research(FEE_QUESTION, urls=[f"{site.url}/a.pdf"])

    assert get_first_citation(result) == (FEE_CLAUSE, 1)
    assert "winter" not in result["report"]


def test_unknown_ocr_language_is_named():
    data, options = build_scanned_pdf([scan_text(FEE_CLAUSE)]), OcrOptions(("xyz",))

    with pytest.raises(UnreadableFile, match="tesseract-ocr-xyz"):
        asyncio.run(subprocess_runner.read_file_in_subprocess(data, "a.pdf", None, ocr_options=options))


def install_slow_tesseract(delay_seconds, monkeypatch, directory):
    program = directory / "tesseract"
    program.write_text(
        f'#!/bin/sh\n[ "$1" = --list-langs ] && printf "List\\neng\\n" && exit\n'
        f'cat >/dev/null; sleep {delay_seconds} >/dev/null 2>&1; echo "<html/>"\n'
    )
    program.chmod(0o700)
    monkeypatch.setenv("PATH", f"{directory}{os.pathsep}{os.environ['PATH']}")


def build_partly_scanned_pdf(page_count):
    """Return a PDF with a text page and `page_count` distinct scans."""
    pdf = create_pdf()
    pdf.text(20, 100, FEE_CLAUSE)
    image = scan_text(FEE_CLAUSE).reduce(2)
    for index in range(page_count):
        pdf.add_page(format=(80 + index, 80))
        pdf.image(image, 0, -20, 210)
    return bytes(pdf.output())


def parse_with_slow_tesseract(page_count, delay_seconds, monkeypatch, directory, **options):
    install_slow_tesseract(delay_seconds, monkeypatch, directory)
    data = build_partly_scanned_pdf(page_count)
    return asyncio.run(subprocess_runner.read_file_in_subprocess(data, "a.pdf", None, **options))


@pytest.mark.skipif(sys.platform == "win32", reason="the fake tesseract is a shell script")
@pytest.mark.optional
def test_long_scans_leave_a_process_for_other_files(monkeypatch, tmp_path):
    limits = {"MAX_READER_PROCESSES": 2, "MAX_LONG_SCAN_PROCESSES": 1, "MIN_LONG_SCAN_PAGES": 3}
    for name, value in limits.items():
        monkeypatch.setattr(subprocess_runner, name, value)
    install_slow_tesseract(0.2, monkeypatch, tmp_path)
    scan, page_counts = build_partly_scanned_pdf(14), []

    async def parse_file(data, name):
        page_counts.append((await subprocess_runner.read_file_in_subprocess(data, name, None)).pages)

    async def parse_files():
        await asyncio.gather(
            parse_file(scan, "a.pdf"), parse_file(scan, "b.pdf"), parse_file(b"a,1", "c.csv")
        )

    asyncio.run(parse_files())

    assert page_counts == [None, 15, 15]


@pytest.mark.skipif(sys.platform == "win32", reason="the fake tesseract is a shell script")
@pytest.mark.optional
def test_timeout_restarts_after_each_page_and_progress_is_reported(monkeypatch, tmp_path):
    monkeypatch.setattr(subprocess_runner, "READ_TIMEOUT_SECONDS", 6)
    reports, start_time = [], time.monotonic()

    document = parse_with_slow_tesseract(
        7, 1, monkeypatch, tmp_path, on_progress=lambda *report: reports.append(report)
    )

    assert (document.pages, time.monotonic() - start_time > 6) == (8, True)
    assert reports == sorted(reports) and {(2, 8), (7, 8)} <= set(reports)


@pytest.mark.skipif(sys.platform == "win32", reason="the fake tesseract is a shell script")
def test_hung_tesseract_fails_only_its_page(monkeypatch, tmp_path):
    document = parse_with_slow_tesseract(1, 5, monkeypatch, tmp_path, ocr_options=OcrOptions(max_seconds=1))

    assert (document.text.strip(), document.pages_without_text) == (FEE_CLAUSE, (2,))
    assert "timeout" in document.notices[0]
