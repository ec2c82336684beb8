"""Numbered lists, code blocks, claim marks and page labels in each format."""

import json
import re
from datetime import date
from io import BytesIO

import pytest
from docx import Document
from lxml import html
from markdown_it import MarkdownIt

from app.api.responses.response_mapping import ResponseMapper
from app.reports.docx import render_docx
from app.reports.export import prepare_export
from app.reports.html import render_html
from app.reports.markdown import render_body
from app.reports.model import Block, Report, Section
from app.schemas.bundle import BundledSource
from app.schemas.responses import ResponseOptions
from app.services.bundles.serialization import serialize_bundle
from app.services.bundles.verifier import verify_bundle
from tests.reports import analysis
from tests.reports.analysis import CODE, REVENUE, SQL, build_complete_output, build_line, build_marked_output
from tests.reports.test_bundles import get_verification_errors, serialize_with_rendered_report


@pytest.fixture
def export():
    return prepare_export(build_marked_output(), date(2026, 1, 1))


def test_markdown_keeps_markers_intact_and_adds_pages_and_marks(export):
    report = export.result.report
    page = html.fromstring(MarkdownIt().render(report))

    assert "stronger business. [1] (p. 2) [2]† Its operating margin was 47.6%. [1] (pp. 2–3) ƒ1 " in report
    assert "before tax. [1] (pp. 2–3) ƒ1\n" in report
    assert "- ƒ1: 26.9 ÷ 56.5 = 47.61%\n- ƒ2: 81.8 − 56.5 = 25.3 billion\n" in report
    assert report.index("## Sources") < report.index("† marks a judgement") < report.index("## Calculations")
    assert page.xpath("//a | //b") == []
    assert [(len(items), items.get("start")) for items in page.iter("ol")] == [(2, None), (1, "3"), (1, None)]
    assert page.xpath("//pre/code/text()") == [
        f"{CODE}\n",
        f"{SQL}\n",
        "Region: North; total: 120\nRegion: South; total: 80\n",
    ]


def test_word_count_sees_the_body_as_rendered():
    report = analysis.build_analysis_report(marks_claim_kinds=True, cites_pages=True)

    assert build_complete_output(report).result.report.startswith(f"{render_body(report)}\n\n## Sources")


def test_marks_and_pages_are_off_by_default():
    output = build_complete_output(analysis.build_analysis_report())

    assert not re.search(r"[ƒ†]|\(pp?\. |Calculations", output.result.report)
    assert not {"marks_claim_kinds", "cites_pages"} & output.report_tree.model_dump().keys()


def test_html_links_each_calculation_and_keeps_code_verbatim(export):
    page = html.fromstring(render_html(export).decode())

    assert page.xpath("//a[@class='mark']/@href") == ["#ƒ1", "#ƒ2", "#ƒ3", "#ƒ1"]
    assert "= 25.3 billion" in page.get_element_by_id("ƒ2").text_content()
    assert SQL in page.get_element_by_id("ƒ3").text_content()
    assert "business. [1] p. 2[2]†" in page.text_content().replace("\xa0", " ")
    assert page.xpath("//ol/@start") == ["1", "3", "1"]
    assert page.xpath("//div[@class='code'][p/a='[2]']/pre/code/text()") == [CODE]


def test_docx_has_native_numbering_and_linked_calculations(export):
    document = Document(BytesIO(render_docx(export)))
    body, numbering = document.element.body, document.part.numbering_part.element
    texts = [paragraph.text for paragraph in document.paragraphs]

    list_ids = body.xpath("//w:numId/@w:val")
    starts = [numbering.xpath(f"w:num[@w:numId={id_}]//w:startOverride/@w:val") for id_ in list_ids]
    assert starts == [["1"], ["1"], ["3"], ["1"]] and len(set(list_ids)) == 3
    assert set(body.xpath("//w:hyperlink/@w:anchor")) == set(body.xpath("//w:bookmarkStart/@w:name"))
    assert CODE in texts and "ƒ1\t26.9 ÷ 56.5 = 47.61%" in texts
    assert "47.6%. [1] pp. 2–3 ƒ1" in " ".join(" ".join(texts).split())


def test_annotations_cover_only_the_marker_and_list_its_pages():
    mapper = ResponseMapper("run_1", 0, "openai:scripted", ResponseOptions(), "http://localhost/")

    (message,) = mapper.iter_result_items(build_marked_output())

    content = message.model_dump()["content"][0]
    markers = [
        (content["text"][item["start_index"] : item["end_index"]], item.get("pages"))
        for item in content["annotations"]
    ]
    assert markers[:3] == [("[1]", [2]), ("[2]", None), ("[1]", [2, 3])]
    assert {text for text, _ in markers} == {"[1]", "[2]"}


@pytest.fixture
def bundle():
    blocks = [
        Block("numbered_list", [build_line(REVENUE.quote, REVENUE)]),
        Block("code", [build_line(CODE, analysis.cite_text(CODE))]),
    ]
    output = build_complete_output(Report("Steps", [Section(None, blocks)], cites_pages=True))
    sources = [BundledSource(**dict(source), text=analysis.TEXTS[source.id]) for source in analysis.SOURCES]
    data = serialize_bundle({"question": "Which steps?"}, output.result, output.report_tree, sources)
    verify_bundle(data)
    return json.loads(data)


def test_bundle_with_a_wrong_page_fails(bundle):
    bundle["result"]["claims"][0]["citations"][0]["page"] = 3

    assert "on page 2, not on page 3" in get_verification_errors(serialize_with_rendered_report(bundle))


def test_bundle_with_reindented_code_fails(bundle):
    bundle["report_tree"]["body"][1]["lines"][0]["text"] = CODE.replace("        open", "open")

    assert "not its claim's text" in get_verification_errors(serialize_with_rendered_report(bundle))
