"""Tests for the RTF, EPUB and OpenDocument parsers, on markup that LibreOffice does not write."""

from datetime import date

import pytest

from app.errors import UnreadableFile
from app.providers.parsers import read_file
from tests.providers.parsers.samples import build_epub, build_opendocument


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (r"10\super 6\nosupersub  and {\i x}{\up6 2}", "10^6 and x^2"),
        (r"5 {\f1 m}l and {\b m}", "5 µl and m"),
        (r'50 {\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 12}{\fldrslt\f1}}g', "50 µg"),
        (r"Do {\deleted not }pay\v  more\v0 .", "Do pay."),
        (r"C:\\b\\i and \bullet", "C:\\b\\i and •"),
        (r"500{\super\chftn}{\footnote With trials.} users", "500[1] users\n\n[1] With trials."),
    ],
)
def test_rtf_is_stored_as_displayed(markup, expected):
    data = r"{\rtf1\ansi{\fonttbl{\f0 Arial;}{\f1\froman\fcharset2 Symbol;}}" + markup + r"\par}"
    assert read_file(data.encode(), "a.doc").text == expected


def test_epub_chapters_follow_the_spine():
    chapters = {
        "z one.xhtml": "<h1>Kilns</h1><p>Up to 10<sup>3</sup> K.</p>",
        "a.xhtml": '<link href="a.css"/><p><i class="old">Free</i>.</p>',
    }
    document = read_file(
        build_epub(chapters, {"book/a.css": ".old { text-decoration: line-through }"}), "a.epub"
    )
    assert document.text == "# Kilns\n\nUp to 10^3 K.\n\n~~Free~~."
    assert (document.title, document.published_at) == ("Kiln guide", date(2024, 3, 9))


def test_ods_repeated_cells_are_expanded_within_the_cell_limit():
    def build_ods(row_count):
        row = (
            f'<table:table-row table:number-rows-repeated="{row_count}">'
            '<table:table-cell table:number-columns-repeated="2" office:value="7"/>'
            '<table:table-cell table:number-columns-repeated="16000"/></table:table-row>'
        )
        return build_opendocument("spreadsheet", f'<table:table table:name="A">{row}</table:table>')

    assert read_file(build_ods(2), "a.ods").text == "# A\n\n| 7 | 7 |\n| 7 | 7 |"
    with pytest.raises(UnreadableFile, match="limit"):
        read_file(build_ods(10**9), "a.ods")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.odt", build_opendocument("text", "", {"META-INF/manifest.xml": "<encryption-data/>"})),
        (
            "a.epub",
            build_epub(
                {"a.xhtml": "x"}, {"META-INF/encryption.xml": '<e><CipherReference URI="book/a.xhtml"/></e>'}
            ),
        ),
    ],
    ids=["odt", "epub"],
)
def test_encrypted_package_is_rejected(name, data):
    with pytest.raises(UnreadableFile, match="encrypted"):
        read_file(data, name)


@pytest.mark.parametrize(
    "content", ["Plan\tSeats\nPro\t5\n", "<table><tr><th>Plan<th>Seats<tr><td>Pro<td>5</table>"]
)
def test_text_export_with_an_xls_suffix_is_read(content):
    assert read_file(content.encode(), "export.xls").text == "| Plan: Pro | Seats: 5 |"
