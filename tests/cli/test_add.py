"""The `citewell add` command."""

import json
import os
import re
import shutil

import pytest

from app.providers.parsers.limits import MAX_FILE_BYTES
from tests.cli.shell import FERRY_QUESTION, FERRY_TEXT
from tests.support.files import BROKEN_PDF, build_pdf, build_scanned_pdf, build_zip


def list_documents(service):
    """Return the sorted `(filename, text)` pairs of the collection `notes`."""
    route = "/v1/collections/notes/documents"
    items = service.get_json(route)["items"]
    return sorted(
        (item["filename"], service.get_json(f"{route}/{item['id']}")["text"].strip()) for item in items
    )


def test_directory_is_walked_and_only_changed_files_are_uploaded_again(shell, offline_service):
    shell.write_files(
        {
            "docs/ferry.md": FERRY_TEXT,
            "docs/a/notes.txt": "First.",
            "docs/b/notes.txt": "Second.",
            "docs/b/same.txt": "Second.",
            "docs/.git/config.txt": "Hidden.",
            "docs/~$open.docx": "A lock file.",
            "docs/video.mp4": b"\0\0",
        }
    )
    first = shell.run_command("add", "notes", "docs", "docs", "./docs/ferry.md")
    assert first.get_output() == "notes: 3 new, 0 replaced, 1 unchanged, 0 rejected\n"
    assert ".mp4 (1)" in first.stderr
    assert "\x1b" not in first.stderr

    shell.write_files({"docs/b/notes.txt": "Changed."})
    second = shell.run_on_terminal("add", "notes", str(shell.directory / "docs"))
    assert second.get_output() == "notes: 1 new, 1 replaced, 2 unchanged, 0 rejected\n"
    assert "Reading files" in second.stderr
    assert list_documents(offline_service) == [
        ("a/notes.txt", "First."),
        ("b/notes.txt", "Changed."),
        ("b/same.txt", "Second."),
        ("ferry.md", FERRY_TEXT),
    ]


def test_unreadable_files_are_reported_and_the_others_are_stored(shell, offline_service):
    shell.write_files(
        {"docs/broken.pdf": b"%PDF-1.7\nno more", "docs/ferry.md": FERRY_TEXT, "docs/huge.txt": ""}
    )
    shell.write_files({"docs/empty.txt": "", "docs/empty too.txt": "", "elsewhere/far.md": "Far."})
    docs = shell.directory / "docs"
    os.truncate(docs / "huge.txt", MAX_FILE_BYTES + 1)
    os.mkfifo(docs / "pipe.md")
    (docs / "dangling.md").symlink_to("nowhere")
    (docs / "linked").symlink_to("../elsewhere")

    result = shell.run_command("add", "notes", "docs")

    assert result.get_output() == "notes: 1 new, 0 replaced, 0 unchanged, 6 rejected\n"
    for name in "broken.pdf", "empty.txt", "empty too.txt", "huge.txt", "pipe.md", "dangling.md":
        assert f"skipped {name}: " in result.stderr
    assert "linked is a link to a directory" in result.stderr
    assert list_documents(offline_service) == [("ferry.md", FERRY_TEXT)]


def test_add_fails_when_no_file_is_readable(shell, offline_service):
    shell.write_files({"docs/a.txt": "", "docs/b.txt": ""})
    result = shell.run_command("add", "notes", "docs")
    assert (result.returncode, result.stdout) == (2, "")
    assert "error: No readable file was found" in result.stderr
    assert offline_service.get_json("/v1/collections")["items"] == []


def test_special_filenames_are_preserved_and_cannot_inject_escape_sequences(shell, offline_service):
    names = ["résumé 日本語.md", "it's $HOME; 100%20 #1?.TXT", "[bold]-x.md", "back\\slash.md"]
    texts = {name: f"Text {number}." for number, name in enumerate(names)}
    shell.write_files({f"docs/{name}": text for name, text in texts.items()})
    # Multipart encoding escapes these characters as %22 and %0A.
    shell.write_files({'docs/"two"\nlines.md': "Two lines.", "docs/\x1b[2Jdangling.txt": ""})

    result = shell.run_command("add", "notes", "docs")

    assert result.get_output() == "notes: 5 new, 0 replaced, 0 unchanged, 1 rejected\n"
    assert "\x1b" not in result.stderr
    assert set(list_documents(offline_service)) == {*texts.items(), ('"two"%0Alines.md', "Two lines.")}


def test_archive_is_synchronized_by_its_members(shell, offline_service):
    shell.write_files({"docs/room.zip": build_zip({"a.txt": "First.", "b.txt": "Second."})})
    assert "2 new" in shell.run_command("add", "notes", "docs").get_output()
    assert "2 unchanged" in shell.run_command("add", "notes", "docs").get_output()

    route = "/v1/collections/notes/documents"
    offline_service.http.delete(f"{route}/{offline_service.get_json(route)['items'][0]['id']}")
    assert "1 new, 0 replaced, 1 unchanged" in shell.run_command("add", "notes", "docs").get_output()

    members = {"a.txt": "Edited.", "bad.pdf": BROKEN_PDF, "guide.pdf": build_pdf("Guide.", "")}
    shell.write_files({"docs/room.zip": build_zip(members)})
    result = shell.run_command("add", "notes", "docs")

    assert result.get_output() == "notes: 1 new, 1 replaced, 0 unchanged, 1 rejected\n"
    assert "skipped room.zip/bad.pdf: " in result.stderr
    assert "note: room.zip/guide.pdf: no text on page 2." in result.stderr
    assert list_documents(offline_service) == [
        ("room.zip/a.txt", "Edited."),
        ("room.zip/guide.pdf", "Guide."),
    ]


def test_rejected_files_are_recorded_until_they_are_added_or_dismissed(shell, offline_service):
    def list_rejected_names():
        return sorted(
            item["name"] for item in offline_service.get_json("/v1/collections/notes/rejections")["items"]
        )

    shell.write_files({"docs/a.pdf": BROKEN_PDF, "docs/ferry.md": FERRY_TEXT, "docs/huge.txt": ""})
    os.truncate(shell.directory / "docs/huge.txt", MAX_FILE_BYTES + 1)
    shell.run_command("add", "notes", "docs").get_output()
    assert list_rejected_names() == ["a.pdf", "huge.txt"]

    shell.write_files({"docs/a.pdf": build_pdf("Repaired.")})
    shell.run_command("add", "notes", "docs").get_output()
    assert list_rejected_names() == ["huge.txt"]

    shell.run_command("dismiss", "notes", "huge.txt").get_output()
    assert list_rejected_names() == []


@pytest.mark.parametrize("first_upload", ["cli", "http"])
def test_add_stores_the_missing_original_of_an_unchanged_file(shell, offline_service, first_upload):
    shell.write_files({"ferry.md": FERRY_TEXT})
    if first_upload == "cli":
        shell.run_command("add", "notes", "ferry.md").get_output()
    else:
        offline_service.http.post("/v1/collections/notes/files", files={"files": ("old.md", FERRY_TEXT)})
    offline_service.execute_sql("UPDATE documents SET original_size = NULL")
    offline_service.execute_sql("DELETE FROM original_chunks")
    assert "skipped" in shell.run_command("reparse", "notes").stderr

    assert "0 new, 0 replaced, 1 unchanged" in shell.run_command("add", "notes", "ferry.md").get_output()

    assert (
        shell.run_command("reparse", "notes").get_output()
        == "notes: 0 new, 0 replaced, 1 unchanged, 0 rejected\n"
    )


@pytest.mark.skipif(not shutil.which("tesseract"), reason="tesseract is not installed")
def test_progress_shows_pages_without_a_server(shell):
    shell.write_files({"scan.pdf": build_scanned_pdf(*[FERRY_TEXT] * 6)})

    result = shell.run_on_terminal("add", "notes", "scan.pdf")

    assert re.search(r"scan\.pdf, page [1-5] of 6", result.stderr)
    assert "note: scan.pdf: text from OCR on pages 1–6." in result.stderr


def test_docs_option_lists_a_file_as_unread_while_it_is_unreadable(shell, offline_service):
    def list_unread_names():
        output = shell.run_command("research", FERRY_QUESTION, "--docs", "docs", "--json").get_output()
        return [entry["url"] for entry in json.loads(output)["unread"]]

    archive = build_zip({"a.txt": "First.", "bad.pdf": BROKEN_PDF})
    shell.write_files({"docs/ferry.md": FERRY_TEXT, "docs/a.pdf": build_pdf("Rye."), "docs/r.zip": archive})
    assert list_unread_names() == ["r.zip/bad.pdf"]

    shell.write_files({"docs/a.pdf": BROKEN_PDF})
    assert list_unread_names() == ["a.pdf", "r.zip/bad.pdf"]

    for name in "a.pdf", "r.zip":
        (shell.directory / "docs" / name).unlink()
    assert list_unread_names() == []
    assert offline_service.get_json("/v1/collections")["items"][0]["documents"] == 1
