"""Tests for text decoding, format detection and the handling of unreadable files."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from app.errors import UnreadableFile
from app.providers.parsers import SUPPORTED_SUFFIXES, read_file
from app.providers.parsers.limits import MAX_XML_BYTES
from tests.providers.parsers.compound_files import build_compound_file
from tests.providers.parsers.samples import SAMPLE_BUILDERS

SAMPLE_TEXT = "Café Müller’s revenue rose to €1.2 million, said José.\n\nIt “expects” to double.\n"
RUSSIAN_TEXT = "Арендатор обязан вносить плату не позднее пятого числа. Споры решаются путём переговоров."
POLISH_TEXT = (
    "Najemca zobowiązuje się płacić czynsz do piątego dnia miesiąca. Właściciel może naliczyć odsetki."
)


def build_zip(name, content):
    buffer = BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_is_independent_of_encoding_and_line_endings(encoding, line_end):
    assert read_file(SAMPLE_TEXT.replace("\n", line_end).encode(encoding), "note.txt").text == SAMPLE_TEXT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("公司去年的收入增长了百分之二十，员工人数达到一百二十人。", "gbk"),
        ("当社の昨年の売上は二割増え、従業員は百二十人になりました。", "shift_jis"),
        ("Выручка компании за прошлый год выросла на двадцать процентов.", "cp1251"),
        *((RUSSIAN_TEXT, encoding) for encoding in ("koi8-r", "cp866", "iso8859-5", "mac-cyrillic")),
        *((POLISH_TEXT, encoding) for encoding in ("cp1250", "iso8859-2", "cp852")),
        ("Der Mieter überweist die Gebühr spätestens im März. Größere Schäden trägt er selbst.", "cp850"),
        *(
            (text, "cp1252")
            for text in ("Café costs £3.", "Add ½ cup at 20 °C.", "Dose 50 µg ± 2", "§ 4 © 2024")
        ),
    ],
)
def test_undeclared_legacy_encodings_are_detected(text, encoding):
    assert read_file(text.encode(encoding), "note.txt").text == text


def test_non_ascii_character_at_end_of_long_file_is_preserved():
    text = "A plain line of text.\n" * 20_000 + "Zürich\n"
    assert read_file(text.encode(), "long.txt").text == text


@pytest.mark.parametrize(
    ("text", "encoding", "declared_charset"),
    [
        ("Łódź", "iso-8859-2", "ISO-8859-2"),
        (SAMPLE_TEXT, "utf-8", "ISO-8859-1"),
        (SAMPLE_TEXT, "cp1252", "latin1"),
        (SAMPLE_TEXT, "cp1252", "utf-8"),
        (SAMPLE_TEXT, "utf-8", "nonsense"),
    ],
)
def test_declared_charset_is_only_a_hint(text, encoding, declared_charset):
    assert read_file(text.encode(encoding), "/page", f"text/plain; charset={declared_charset}").text == text


@pytest.mark.parametrize(
    ("name", "text", "expected_title"),
    [
        ("a.md", "\n# Using C#\n\nText.", "Using C#"),
        ("a.txt", ":mod:`gzip` files\n=================\n\nText.\n", "gzip files"),
        ("a.rst", ".. _notes:\n\n:tocdepth: 2\n\n*****\nNotes\n*****\n\nText.\n", "Notes"),
        ("a.md", '---\ntitle: "Field notes"\n---\n# Other\n', "Field notes"),
        ("a.rst", "=====\nGuide\n=====\n\nText.", "Guide"),
        ("a.adoc", "= Guide\n\nText.", "Guide"),
        ("a.md", "Text first.\n\n# Later\n", None),
        ("a.txt", "# a comment\nText.", None),
    ],
)
def test_title_is_extracted(name, text, expected_title):
    assert read_file(text.encode(), name).title == expected_title


@pytest.mark.parametrize(
    ("name", "media_type", "is_html"),
    [
        ("/team", "text/html; charset=utf-8", True),
        ("/blob/main/README.md", "text/html", True),
        ("/paper.pdf", "text/html", True),
        ("team.HTML", "application/octet-stream", True),
        ("/team", None, True),
        ("example.txt", "text/plain", False),
    ],
)
def test_format_is_detected_from_name_and_media_type(name, media_type, is_html):
    page = "<!DOCTYPE html><p>Hello there.</p>"
    assert read_file(page.encode(), name, media_type).text == ("Hello there." if is_html else page)


@pytest.mark.parametrize("name", ["a.pdf", "a.docx", "a.pptx", "a.xlsx"])
def test_content_overrides_wrong_name_and_media_type(name):
    data = SAMPLE_BUILDERS[name]()
    assert read_file(data, "download.txt", "text/html") == read_file(data, name)


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        (b"", "a.txt", "empty"),
        (b"\xef\xbb\xbf \r\n", "a.md", "empty"),
        (b",,\n,,\n", "a.csv", "empty"),
        (b"<html><script>app()</script><div id=root></div>", "a.html", "JavaScript"),
        (b"\x7fELF" + bytes(range(256)), "a.txt", "binary"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "a.txt", "damaged"),
        (b"<svg/>", "a.svg", "unsupported type.*PDF.*ODT.*EML"),
        (build_zip("notes.txt", "Hello"), "a.pages", "unsupported type"),
        (build_zip("notes.txt", "Hello"), "a.zip", "upload it"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "a.doc", "damaged"),
        (build_compound_file({"EncryptedPackage": b"secret"}), "a.xlsx", "encrypted"),
        (b"Not found", "a.pdf", "damaged"),
        (b"%PDF-1.7\nnothing more", "a.pdf", "damaged"),
        (build_zip("word/document.xml", "<"), "a.docx", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_error_states_cause(data, name, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read_file(data, name)


def test_archive_over_unpacked_size_limit_is_rejected():
    with pytest.raises(UnreadableFile, match="limit"):
        read_file(build_zip("word/document.xml", bytes(MAX_XML_BYTES + 1)), "a.docx")


@pytest.mark.parametrize("name", SAMPLE_BUILDERS)
def test_corrupted_file_returns_storable_text_or_raises_unreadable_file(name):
    original, rng = SAMPLE_BUILDERS[name](), random.Random(name)
    assert name[1:] in SUPPORTED_SUFFIXES
    for _ in range(30):
        data = bytearray(original)
        offset = rng.randrange(len(data))
        data[offset : offset + rng.choice([1, 20, len(data)])] = rng.randbytes(rng.randrange(4))
        try:
            text = read_file(bytes(data), name).text
        except UnreadableFile as error:
            assert error.message.endswith(".")
        else:
            assert text.strip() and b"\0" not in text.encode()


def test_concurrent_parsing_matches_sequential_parsing():
    files = [(build(), name) for name, build in SAMPLE_BUILDERS.items()] * 8
    with ThreadPoolExecutor(8) as executor:
        assert list(executor.map(lambda file: read_file(*file), files)) == [
            read_file(*file) for file in files
        ]


def test_importing_the_package_loads_no_parser():
    code = "import sys, app.providers.parsers; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    libraries = "anydoc chardet docx office_oxide olefile pptx pypdfium2 python_calamine selectolax xlrd"
    assert not set(libraries.split()) & set(modules)
