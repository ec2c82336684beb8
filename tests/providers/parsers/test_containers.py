"""Tests for the extraction of archive members and email attachments."""

import asyncio

import pytest

from app.errors import UnreadableFile
from app.providers.parsers.containers import extract_files
from app.providers.parsers.limits import MAX_CONTAINER_DEPTH, MAX_CONTAINER_FILES, MAX_UNPACKED_BYTES
from tests.providers.parsers.samples import SAMPLE_BUILDERS, build_archive, create_email

BINARY_DATA = bytes(range(256)) * 4


def extract_by_path(data, name):
    return {file.path: file for file in asyncio.run(extract_files(data, name, None))}


def patch_directory_entry(archive, offset, value):
    """Return `archive` with `value` written at `offset` in its first central directory entry."""
    start = archive.index(b"PK\x01\x02") + offset
    return archive[:start] + value + archive[start + len(value) :]


@pytest.mark.parametrize("name", ["a.md", "a.docx"])
def test_file_that_is_no_container_yields_itself(name):
    data = SAMPLE_BUILDERS[name]()
    (file,) = extract_by_path(data, name).values()
    assert (file.path, file.data) == (name, data) and "Borealis" in file.document.text


def test_archive_yields_each_member_with_its_original_and_pages():
    members = {f"contracts/{name}": build() for name, build in SAMPLE_BUILDERS.items()}
    system_files = ["__MACOSX/contracts/._a.pdf", ".DS_Store", "Thumbs.db", "contracts/~$a.docx", "empty/"]

    files = extract_by_path(build_archive(members | dict.fromkeys(system_files, b"")), "room.zip")

    assert {path: file.data for path, file in files.items()} == {
        f"room.zip/{path}": data for path, data in members.items()
    }
    assert all(file.document and not file.error for file in files.values())
    assert files["room.zip/contracts/a.pdf"].document.pages == 1


def test_email_lists_only_its_unreadable_attachments_as_unread():
    archive = build_archive({"terms.txt": "Net 30.", "plan.dwg": BINARY_DATA})
    attachments = [("a.txt", b"First."), ("a.txt", b"Second."), ("more.zip", archive)]
    email = create_email(attachments=attachments)
    email.add_attachment(create_email("Forwarded text.", [("b.txt", b"Inner.")]))

    files = extract_by_path(email.as_bytes(), "mail.eml")

    assert [path.removeprefix("mail.eml") for path in files] == [
        *("", "/a.txt", "/a (2).txt", "/more.zip/terms.txt", "/more.zip/plan.dwg"),
        *("/Kiln order.eml", "/Kiln order.eml/b.txt"),
    ]
    (unread,) = files["mail.eml"].document.unread
    assert unread.name == "attachment more.zip/plan.dwg" and "unsupported type" in unread.reason
    assert files["mail.eml/a (2).txt"].document.text == "Second."
    assert files["mail.eml/Kiln order.eml"].document.text.endswith("Forwarded text.")


@pytest.mark.parametrize(
    ("offset", "value", "cause"),
    [(8, b"\x01", "encrypted"), (10, b"\x09", "compression method 9"), (16, b"\0\0\0\0", "damaged")],
)
def test_unreadable_member_is_named_and_the_others_are_read(offset, value, cause):
    archive = patch_directory_entry(build_archive({"a.txt": "One.", "b.txt": "Two."}), offset, value)
    first, second = extract_by_path(archive, "room.zip").values()
    assert first.path == "room.zip/a.txt" and first.document is None and cause in first.error
    assert second.document.text == "Two."


def test_member_paths_stay_under_the_archive_name():
    archive = build_archive(
        {"../../a.txt": "A.", "/etc/b.txt": "B.", "word\\c.xml": "C.", "Zürich.txt": "D."}
    )
    assert list(extract_by_path(archive, "r.zip")) == [
        *("r.zip/a.txt", "r.zip/etc/b.txt", "r.zip/word/c.xml", "r.zip/Zürich.txt")
    ]


def test_container_past_the_depth_limit_is_named():
    archive = build_archive({"a.txt": "Text."})
    for _ in range(MAX_CONTAINER_DEPTH):
        archive = build_archive({"a.txt": "Text.", "inner.zip": archive})
    *readable_files, deepest_file = extract_by_path(archive, "room.zip").values()
    assert [file.document.text for file in readable_files] == ["Text."] * MAX_CONTAINER_DEPTH
    assert "levels of nested" in deepest_file.error


def test_file_count_limit_applies_across_nested_archives():
    inner_archive = build_archive({f"{index}.txt": "Text." for index in range(MAX_CONTAINER_FILES // 2)})
    with pytest.raises(UnreadableFile, match="contained files"):
        extract_by_path(build_archive({"a.zip": inner_archive, "b.zip": inner_archive}), "room.zip")


def test_declared_size_past_the_limit_is_rejected_before_unpacking():
    size = (MAX_UNPACKED_BYTES + 1).to_bytes(4, "little")
    with pytest.raises(UnreadableFile, match="bytes unpacked"):
        extract_by_path(patch_directory_entry(build_archive({"a.txt": "Text."}), 24, size), "room.zip")


def test_archive_with_only_system_files_is_rejected():
    with pytest.raises(UnreadableFile, match="empty"):
        extract_by_path(build_archive({".DS_Store": "x"}), "room.zip")
