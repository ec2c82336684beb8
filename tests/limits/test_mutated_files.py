"""Seeded mutation of valid files, and regression tests for the parser failures that it found."""

import random
import re
from io import BytesIO
from zipfile import ZipFile, is_zipfile

import docx
import pytest

from app.errors import UnreadableFile
from app.providers.parsers import read_file
from tests.limits.helpers import parse_upload_result, upload_files
from tests.providers.parsers.samples import SAMPLE_BUILDERS, build_workbook, save_to_bytes

SHEET_MEMBER, BODY_MEMBER = "xl/worksheets/sheet1.xml", "word/document.xml"
CONTENT_MEMBER_PATTERN = re.compile(
    r"(?:document|content)\.xml$|\.xhtml|/slide1|sheet1|Strings|xl/styles|workbook|presentation"
)


def replace_in_member(file, member, old, new):
    """Return a copy of the ZIP archive `file` with `old` replaced by `new` in `member`."""
    buffer = BytesIO()
    with ZipFile(BytesIO(file)) as source, ZipFile(buffer, "w") as target:
        assert old in source.read(member)
        for name in source.namelist():
            target.writestr(
                name, source.read(name).replace(old, new) if name == member else source.read(name)
            )
    return buffer.getvalue()


def mutate_file(data, rng):
    """Return `data` with one to four random edits.

    In a ZIP archive, one member is mutated instead, because an invalid checksum would mask all other errors.
    """
    if is_zipfile(BytesIO(data)):
        with ZipFile(BytesIO(data)) as archive:
            member = rng.choice([name for name in archive.namelist() if CONTENT_MEMBER_PATTERN.search(name)])
            return replace_in_member(
                data, member, archive.read(member), mutate_file(archive.read(member), rng)
            )
    for _ in range(rng.randint(1, 4)):
        offset, length = rng.randrange(len(data) + 1), rng.randrange(12)
        insertion = rng.choice(
            [b"", b"99999999", b"-1", rng.randbytes(length), data[offset : offset + 40] * 50]
        )
        data = data[:offset] + insertion + data[offset + length * rng.randrange(2) :]
    return data


@pytest.mark.optional
@pytest.mark.parametrize("name", SAMPLE_BUILDERS)
def test_a_mutated_file_is_read_or_rejected_with_a_reason(start_limited_process, name):
    service, rng, sample = start_limited_process(), random.Random(name), SAMPLE_BUILDERS[name]()
    for _ in range(10):
        files = {f"{number}{name}": mutate_file(sample, rng) for number in range(50)}

        added_count, rejections = parse_upload_result(upload_files(service, files))

        assert added_count + len(rejections) == len(files) and all(rejections.values())
    assert "Traceback" not in "".join(service.log)


def build_margin_workbook():
    def fill_workbook(book):
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Plan", "Margin"])
        sheet.write(1, 0, "Pro")
        sheet.write(1, 1, 0.25, book.add_format({"num_format": "0.00%"}))

    return build_workbook(fill_workbook)


@pytest.mark.parametrize(("value", "expected_text"), [(b"NaN", "NaN"), (b"INF", "Infinity")])
def test_non_finite_formatted_cell_does_not_fail_the_workbook(value, expected_text):
    text = read_file(replace_in_member(build_margin_workbook(), SHEET_MEMBER, b"0.25", value), "a.xlsx").text

    assert "Pro" in text and expected_text in text


@pytest.mark.optional
def test_isolated_cell_in_the_last_row_is_parsed_within_resource_limits(start_limited_process):
    file = replace_in_member(build_margin_workbook(), SHEET_MEMBER, b'r="B2"', b'r="D1048576"')

    assert parse_upload_result(upload_files(start_limited_process(), {"a.xlsx": file})) == (1, {})


@pytest.mark.parametrize(
    ("old", "new"), [(b'gridSpan w:val="2"', b'gridSpan w:val="0.1"'), (b"w:body", b"w:b")]
)
def test_docx_with_invalid_structure_is_reported_as_damaged(old, new):
    document = docx.Document()
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Kilns"

    with pytest.raises(UnreadableFile, match="damaged"):
        read_file(replace_in_member(save_to_bytes(document), BODY_MEMBER, old, new), "a.docx")
