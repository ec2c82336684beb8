"""Tests for the HTML parser: text blocks, boilerplate removal, tables, titles and dates."""

from datetime import date
from pathlib import Path

import pytest

from app.providers.parsers import read_file

PROSE = "The fictional town of Aldwick opened its second kiln this spring, after two years of building work. "
ARTICLE = f"<p>{PROSE * 3}</p>" * 3


def parse_html(markup):
    return read_file(markup.encode(), "page.html")


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("Just <b>one</b>\n line &amp; no more", "Just one line & no more"),
        ("<h2>Use<a href='#use'>¶</a></h2><p>a<br>b<br><br>c", "## Use\n\na\nb\n\nc"),
        ("<ul><li>a<li>b</ul><ol start=3><li>c<li>d</ol>", "- a\n- b\n\n3. c\n4. d"),
        ("<ul><li>a<ul><li>b</ul></ul>", "- a\n\n  - b"),
        ("<pre>if a &lt; b:\n  <b>go</b>()<br>```</pre>", "``````\nif a < b:\n  go()\n```\n``````"),
        ("<dl><dt>-q<dt>--quiet<dd><p>Less.<p>Really.</dl>", "-q\n--quiet\n  Less.\n\n  Really."),
        ("<dl><div><dt>Staff<dd>12</div></dl>", "Staff\n  12"),
        ("<p>Opened on <time>3 May</time> by <a rel=author href=/a>Ada</a>.", "Opened on 3 May by Ada."),
        ("<p>10<sup>6</sup> of H<sub>2</sub>O, 1<sup>st</sup>", "10^6 of H2O, 1st"),
        ("<div><span>Ada</span><span>CTO</span></div>", "Ada CTO"),
        ("<p>Brenn&shy;ofen<p>&#8203;", "Brennofen"),
        ("<p><s>$99</s>$49", "~~$99~~ $49"),
        ("<p>Seen<p hidden>No<p style='display: none'>No<script>no()</script><!-- no -->", "Seen"),
        ("<table><tr><td><h1>Title</h1><td><p>Text</table>", "# Title\n\nText"),
        ("<table><tr><td>Founder<td>Ada<tr><td>City<td>Oslo</table>", "| Founder | Ada |\n| City | Oslo |"),
        ("<div>" * 3000 + "Deep", "Deep"),
        ("<ul><li>" * 1000 + "Deep", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_elements_are_converted_to_text_blocks(markup, expected):
    actual = parse_html(markup).text
    assert actual == expected if expected else actual.endswith("Deep")


def test_merged_table_cells_keep_their_headers():
    markup = """<table><caption>Prices</caption>
        <tr><th rowspan=2>Plan<th colspan=2>Price<th rowspan=2>SSO
        <tr><th>Monthly<th>Yearly
        <tr><td rowspan=2>Pro<td>$9<td>$90<td><img alt="Yes" src="tick.png">
        <tr><td>€8 | £7<td><td></table>"""
    assert parse_html(markup).text == (
        "Prices\n\n| Plan: Pro | Price Monthly: $9 | Price Yearly: $90 | SSO: Yes |\n"
        "| Plan: Pro | Price Monthly: €8 \\| £7 |"
    )


@pytest.mark.parametrize("article", ["", ARTICLE])
def test_company_page_content_is_preserved(article):
    text = parse_html(f"""<nav><a href=/>Home</a></nav><section><h1>About us</h1>{article}</section>
        <section class=team><a href=/ada><h3>Ada Quill</h3><p>Chief executive</p></a>
        <a href=/bo><h3>Bo Lund</h3><p>Chief engineer</p></a></section>
        <ul><li>Seed round of $2M<li><a href="mailto:hi@borealis.example">hi@borealis.example</a></ul>
        <div class="plan featured"><h3>Pro</h3><p>$49 a month</p></div>
        <h3><button aria-expanded=false>Can I cancel?</button></h3><div role=region hidden>Any time.</div>
        <div class=cookie-banner>We use cookies</div><footer>Imprint</footer>""").text
    expected_parts = [
        "# About us",
        "Ada Quill\n\nChief executive",
        "Bo Lund\n\nChief engineer",
        "- Seed round of $2M",
    ]
    expected_parts += ["hi@borealis.example", "$49 a month", "Can I cancel?\n\nAny time."]
    assert [part for part in expected_parts if part not in text] == []
    assert [part for part in ("Home", "cookies", "Imprint") if part in text] == []


def test_boilerplate_is_removed_from_article():
    text = parse_html(f"""<div><a href=/a>World</a> <a href=/b>Sport</a></div>
        <div class="page has-sidebar"><h1>Second kiln</h1>{ARTICLE}<div class=shareBar>Share this</div></div>
        <div><h3><a href=/c>Another story that you may like</a></h3>
        <p>With a line about it that runs on and on.</div>
        <aside>Weather</aside><div id=comments>{ARTICLE.replace("kiln", "opinion") * 2}</div>""").text
    assert text == "# Second kiln" + f"\n\n{(PROSE * 3).strip()}" * 3


def test_every_post_of_a_forum_is_kept():
    text = parse_html(
        "".join(f"<div class=comment>{ARTICLE}<p>Post {number}</div>" for number in range(4))
    ).text
    assert all(f"Post {number}" in text for number in range(4))


def test_manual_section_with_boilerplate_id_is_preserved():
    section = "<section id=comments><h2>Comments</h2><dl><dt id=nav>nav()<dd>Moves.</dl></section>"
    assert parse_html(f"<div>{ARTICLE}</div>{section}").text.endswith("## Comments\n\nnav()\n  Moves.")


@pytest.mark.parametrize(
    ("markup", "expected_date"),
    [
        ('<meta property="article:published_time" content="2024-03-09T23:00:00Z">', date(2024, 3, 9)),
        ('<meta name="DC.date" content="2024/3/9">', date(2024, 3, 9)),
        ('<script type="application/ld+json">{"datePublished": "2024-03-09"}</script>', date(2024, 3, 9)),
        ('<article><header><time datetime="2024-03-09">9 March</time></header></article>', date(2024, 3, 9)),
        ('<p>We meet on <time datetime="2031-01-01">New Year’s Day</time>.</p>', None),
        ('<meta name="date" content="2024-13-45">', None),
    ],
)
def test_publication_date_is_extracted(markup, expected_date):
    assert parse_html(markup + "<p>Text").published_at == expected_date


@pytest.mark.parametrize(
    ("markup", "expected_title"),
    [
        ("<title>Second kiln | Aldwick Post</title><h1>Second kiln</h1>", "Second kiln"),
        ("<title>Team – Borealis</title><h1>Meet us</h1>", "Team – Borealis"),
        ("<title>Untitled Document</title><h1>Meet us</h1>", "Meet us"),
        ("<p>Text", None),
    ],
)
def test_title_is_extracted(markup, expected_title):
    assert parse_html(markup).title == expected_title


@pytest.mark.parametrize(
    ("path", "included_text", "excluded_text"),
    [
        ("git-doc/git-stash.html", "## NAME\n\ngit-stash - Stash the changes", "Last updated"),
        ("python3.11/html/library/functools.html", "@functools.cache(user_function)\n  Simple", "¶"),
        ("python3.11/html/library/http.cookies.html", "## Cookie Objects", "Previous topic"),
        ("postgresql-doc-15/html/datatype-numeric.html", "| Name: smallint | Storage Size: 2 bytes", "Prev"),
    ],
)
def test_main_content_is_extracted_from_debian_manuals(path, included_text, excluded_text):
    file = Path("/usr/share/doc", path)
    if not file.exists():
        pytest.skip(f"Debian's {path} is not installed")
    text = read_file(file.read_bytes(), file.name).text
    assert included_text in text
    assert excluded_text not in text


def test_short_page_keeps_link_list_and_content_outside_main():
    links = "".join(f"<li><a href=//{name}.example>{name}</a>" for name in ("Alder", "Birch", "Cedar"))
    text = parse_html(
        f"<header><h1>Borealis</h1></header><main><h2>Investors</h2><ul>{links}</ul></main>"
    ).text
    assert text == "# Borealis\n\n## Investors\n\n- Alder\n- Birch\n- Cedar"


def test_a_sentence_made_mostly_of_links_is_kept():
    sentence = "<p>It uses <a href=/a>induction heating</a> and <a href=/b>refractory ceramics</a>.</p>"
    assert parse_html(ARTICLE + sentence).text.endswith("It uses induction heating and refractory ceramics.")


def test_table_subheading_prefixes_row_labels():
    rows = (
        "<tr><th>Dealer<th>Kilns<tr><th colspan=2>North<tr><td>Keel<td>12"
        "<tr><td colspan=2>South<tr><td>Moor<td>30"
    )
    assert read_file(f"<table>{rows}</table>".encode(), "sales.html").text.split("\n") == [
        "| Dealer: North > Keel | Kilns: 12 |",
        "| Dealer: South > Moor | Kilns: 30 |",
    ]
