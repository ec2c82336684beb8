"""HTML and DOCX exports of reports."""

import subprocess
import sys
from io import BytesIO

import pytest
from docx import Document
from docx.oxml.ns import qn
from lxml import html

from tests.reports.samples import CHINESE_TEXT, CODE, MARKUP, SAMPLE_NAMES


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_html_is_self_contained_with_citation_links_and_every_cited_passage(samples, name):
    response, result = (
        samples.fetch_route(name, "report", format="html"),
        samples.fetch_route(name, "result").json(),
    )
    page = html.fromstring(response.text)

    assert response.headers["Content-Disposition"] == f'attachment; filename="citewell-{result["id"]}.html"'
    assert page.xpath("//meta[@http-equiv='Content-Security-Policy']/@content")[0].startswith(
        "default-src 'none'"
    )
    assert page.xpath("//script | //img | //link | //*[@src]") == []
    links = set(page.xpath("//@href"))
    assert links == {f"#{id_}" for id_ in page.xpath("//@id")} | {
        source["url"] for source in result["sources"] if source["url"]
    }
    assert len(page.xpath("//ol/li")) == len(result["sources"])
    quotes = {citation["quote"] for claim in result["claims"] for citation in claim["citations"]}
    displayed_quotes = {quote.text for quote in page.xpath("//figure/blockquote")}
    assert displayed_quotes <= quotes and all(
        any(quote in text for text in displayed_quotes) for quote in quotes
    )


def test_html_preserves_text_code_and_tables(samples):
    source = samples.fetch_route("extracts", "report", format="html").text
    page = html.fromstring(source)
    assert page.find(".//h1").text_content().endswith(MARKUP)
    assert "{{" not in source
    assert page.find(".//pre").text_content() == CODE
    assert CHINESE_TEXT in page.text_content()
    [paragraph] = page.xpath("//blockquote/p[contains(., 'says note [1]')]")
    assert len(paragraph.findall("a")) == 1

    page = html.fromstring(samples.fetch_route("written", "report", format="html").text)
    assert page.xpath("//th/text()")[:2] == ["Measure", "Stated Value"]
    assert page.xpath("//tr[td='Turbines']/td/a[@class='cite']")
    assert "gates[2]" in page.xpath("//code/text()")


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_docx_has_native_headings_tables_and_links(samples, name):
    response, result = (
        samples.fetch_route(name, "report", format="docx"),
        samples.fetch_route(name, "result").json(),
    )
    document = Document(BytesIO(response.content))
    body = document.element.body

    assert response.headers["Content-Disposition"].endswith('.docx"')
    assert len(document.tables) == result["report"].count("\n| --- ")
    headings = [p.text for p in document.paragraphs if p.style.name == "Heading 1"]
    assert len(headings) == result["report"].count("\n## ") + (1 if result["sources"] else -1)
    anchors = {link.get(qn("w:anchor")) for link in body.iter(qn("w:hyperlink"))} - {None}
    assert anchors == {bookmark.get(qn("w:name")) for bookmark in body.iter(qn("w:bookmarkStart"))}
    assert len(anchors) == 2 * len(result["sources"])
    external_urls = {relation.target_ref for relation in document.part.rels.values() if relation.is_external}
    assert external_urls == {source["url"] for source in result["sources"]} - {None}


def test_docx_preserves_text_and_code(samples):
    paragraphs = Document(
        BytesIO(samples.fetch_route("extracts", "report", format="docx").content)
    ).paragraphs
    text_by_style = {paragraph.style.name: paragraph.text for paragraph in paragraphs}
    assert text_by_style["Title"].endswith(MARKUP)
    assert text_by_style["Code"] == CODE
    assert CHINESE_TEXT in [paragraph.text for paragraph in paragraphs]


def test_export_libraries_are_imported_lazily():
    script = "import sys, app.main; print({'docx', 'markdown_it'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_quoted_list_keeps_its_levels_in_every_export(start_service):
    service = start_service()
    service.add_documents(
        "notes", {"Boats": "Two boats serve the island:\n\n- Tern\n  - twelve seats\n- Skua\n  - cargo"}
    )
    run = service.start_research("Which boats serve the island?", collections=["notes"])
    assert "> - Tern\n>   - twelve seats\n> - Skua\n>   - cargo [1]" in service.get_result(run)["report"]

    page = html.fromstring(service.http.get(f"{run}/report?format=html").text)
    assert [item.text.strip() for item in page.xpath("//li/ul/li")] == ["twelve seats", "cargo"]
    document = Document(BytesIO(service.http.get(f"{run}/report?format=docx").content))
    styles = {paragraph.text: paragraph.style.name for paragraph in document.paragraphs}
    assert (styles["Tern"], styles["twelve seats"]) == ("List Bullet 2", "List Bullet 3")
    bundle = service.http.get(f"{run}/bundle").raise_for_status().json()
    assert service.http.post("/v1/runs/import", json=bundle).status_code == 201
