"""Tests that the text stored for HTML and plain text is what a browser displays."""

from datetime import date

import pytest

from app.evidence.numeric import parse_numbers
from app.providers.parsers import read_file

MARKUP_CASES = [
    ("ARR of $5m<sup>2</sup> on 5m<sup>2</sup>", "ARR of $5m^2 on 5m²"),
    (
        "<style>.terms ol{list-style:lower-roman}</style><div class=terms><ol><li>x<li>y</ol></div>",
        "i. x\nii. y",
    ),
    ("500<sup>1</sup> users, $7<sup>(2)</sup>, sales<sup>3, 4</sup>", "500^1 users, $7^(2), sales^3,4"),
    ("10<sup>&minus;6</sup> per m<sup>3</sup>, Kiln<sup>®</sup>", "10^-6 per m³, Kiln®"),
    ("500<span style='vertical-align: super'>1</span>", "500^1"),
    ("500<span style='font-size:6pt;position:relative;top:-3pt'>1</span>", "500^1"),
    ("<style>.c3{vertical-align:super}</style><span>500</span><span class=c3>1</span>", "500^1"),
    ("may <span style='TEXT-DECORATION: underline line-through'>not</span> sublet", "may ~~not~~ sublet"),
    (
        "<style>/* a */ @media all { .old b, a:hover { text-decoration-line: line-through } }</style>"
        "<p class=old><b>$99</b> <a>$49</a>",
        "~~$99~~ $49",
    ),
    (
        "<style>p::x{text-decoration:line-through} i{text-decoration:line-through}</style>"
        "<i style='text-decoration:none'>$49</i>",
        "$49",
    ),
    ("<b class='text-sm line-through'>$99</b> <b class='hover:line-through'>$49</b>", "~~$99~~ $49"),
    (
        "<del><h2>Old</h2><p>a <s>b</s><br>c</p><ul><li>d</ul></del>",
        "## ~~Old~~\n\n~~a b~~\n~~c~~\n\n- ~~d~~",
    ),
    (
        "<table><tr><th>Plan<th>Fee<tr style='text-decoration:line-through'><td>Pro<td>$9</table>",
        "| Plan: ~~Pro~~ | Fee: ~~$9~~ |",
    ),
    ("50 <font face=Symbol>m</font>g <span style='font-family:Wingdings'>ü</span>", "50 µg ✓"),
    ("Take 1<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> tablets", "Take 1 1/2 tablets"),
    (
        "<span class=katex-mathml><math><msup><mn>10</mn><mn>3</mn></msup></math></span>"
        "<span class=katex-html>103</span>",
        "10^3",
    ),
    ("<input type=checkbox checked>Yes <input type=checkbox>No <input hidden value=x>", "☒ Yes ☐ No"),
    ("Fee: <input value=40><select><option>EUR<option selected>USD</select>", "Fee: 40 USD"),
    ("<ol type=a start=2><li>x<li value=5>y<li>z</ol>", "b. x\ne. y\nf. z"),
    ("<ol reversed style='list-style-type:upper-roman'><li>x<li>y</ol>", "II. x\nI. y"),
    ("<ol start=0><li>x</ol><ol style='list-style:none'><li>(a) y</ol>", "0. x\n\n- (a) y"),
    ("<span style='font-size:9pt'>1,2</span><span style='font-size:9pt'>50</span>", "1,250"),
]


@pytest.mark.parametrize(("markup", "expected"), MARKUP_CASES, ids=[expected for _, expected in MARKUP_CASES])
def test_markup_is_stored_as_displayed(markup, expected):
    assert read_file(markup.encode(), "a.html").text == expected


@pytest.mark.parametrize(
    ("text", "expected_values"),
    [
        ("500^1 users", [500]),
        ("500¹ users", [500]),
        ("$5m^2 and $10^3", [5e6, 10]),
        ("sales^3,4 were $7^(2)", [7]),
        ("10^2 seats and 10¹ desks", [10, 10]),
        ("from 10^2 to 10^5 cells", [100, 1e5]),
        ("3 × 10² or 10^12", [300, 1e12]),
        ("10^-6 mol", [1e-6]),
        ("10⁻⁶ mol", [1e-6]),
        ("10^6 and 2.5 × 10⁻³", [1e6, 0.0025]),
    ],
)
def test_superscript_is_an_exponent_or_no_value(text, expected_values):
    assert [number.value for number in parse_numbers(text)] == expected_values


def test_embedded_document_is_unread():
    markup = b"<p>Accounts<iframe src='/files/2024.pdf#page=2'></iframe><iframe src='/ads'></iframe>"
    assert [part.name for part in read_file(markup, "a.html").unread] == ["embedded document 2024.pdf"]


@pytest.mark.parametrize(
    ("name", "content", "expected_date"),
    [
        ("date", "Tue, 06 May 2025 09:00:00 GMT", date(2025, 5, 6)),
        ("parsely-pub-date", "May 6, 2025", date(2025, 5, 6)),
        ("pubdate", "20250506", date(2025, 5, 6)),
        ("DC.date", "6. Mai 2025", date(2025, 5, 6)),
        ("date", "05/06/2025", None),
        ("last-updated", "2025-05-06", None),
    ],
)
def test_publication_date_formats(name, content, expected_date):
    assert (
        read_file(f"<meta name={name} content='{content}'><p>Text".encode(), "a.html").published_at
        == expected_date
    )


@pytest.mark.parametrize(
    "text",
    [
        "The fee is €1,200 a year.\n",
        "Take ½ tablet. Store at 4°C. Dose 50 µg.\n",
        "Fee: £5 ± 2 – 3 m²",
        "Price £1,200",
    ],
)
def test_short_windows_1252_text_keeps_its_symbols(text):
    assert read_file(text.encode("cp1252"), "a.txt").text == text


@pytest.mark.parametrize(
    ("head", "media_type"), [(b"", "text/html; charset=utf-8"), (b"<meta charset='UTF-8'>", None)]
)
def test_truncated_character_does_not_affect_the_rest_of_a_utf8_page(head, media_type):
    data = head + "<p>Müller paid €5 ".encode() + "€".encode()[:2] + b"... more"
    assert read_file(data, "a.html", media_type).text == "Müller paid €5 \ufffd... more"
