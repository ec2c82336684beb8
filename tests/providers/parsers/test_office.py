"""Tests for the DOCX and PPTX parsers."""

import docx
import pptx
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Cm

from app.errors import UnreadableFile
from app.providers.parsers import read_file
from tests.providers.parsers.samples import save_to_bytes

PLANS = [["Plan", "Seats", "Price"], ["Pro", "5", "$49"], ["", "9", "$79"]]
PLANS_TEXT = "| Plan: Pro | Seats: 5 | Price: $49 |\n| Plan: Pro | Seats: 9 | Price: $79 |"


def fill_plans_table(table):
    for row, texts in enumerate(PLANS):
        for column, text in enumerate(texts):
            table.cell(row, column).text = text
    table.cell(1, 0).merge(table.cell(2, 0))


def test_a_word_document_keeps_its_structure():
    document = docx.Document()
    document.add_heading("Borealis", 0)
    document.add_heading("Plans", 2)
    fill_plans_table(document.add_table(3, 3))
    document.add_paragraph("Kilns", "List Bullet")
    document.add_paragraph("Order", "List Number")
    document.add_paragraph("Fire", "List Number")
    parsed_document = read_file(save_to_bytes(document), "a.docx")
    assert parsed_document.text.split("\n\n") == [
        "# Borealis",
        "## Plans",
        PLANS_TEXT,
        "- Kilns",
        "1. Order",
        "2. Fire",
    ]
    assert (parsed_document.title, parsed_document.pages) == ("Borealis", None)


def test_word_tracked_changes_are_parsed_as_accepted():
    document = docx.Document()
    footnotes_xml = f"""<w:footnotes {nsdecls("w")}><w:footnote w:id="2">
        <w:p><w:r><w:t>Unaudited.</w:t></w:r></w:p></w:footnote></w:footnotes>"""
    part = Part(
        PackURI("/word/footnotes.xml"),
        CONTENT_TYPE.WML_FOOTNOTES,
        footnotes_xml.encode(),
        document.part.package,
    )
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    content_control = f"""<w:sdt {nsdecls("w")}><w:sdtContent><w:p>
        <w:hyperlink><w:r><w:t xml:space="preserve">Sales were </w:t></w:r></w:hyperlink>
        <w:del><w:r><w:delText>$1M</w:delText></w:r></w:del><w:ins><w:r><w:t>$2M.</w:t></w:r></w:ins>
        <w:r><w:rPr><w:vanish/></w:rPr><w:t>Hidden</w:t></w:r><w:r><w:footnoteReference w:id="2"/></w:r>
        <w:r><w:pict><w:txbxContent><w:p><w:r><w:t>In a box.</w:t></w:r></w:p></w:txbxContent></w:pict></w:r>
        </w:p></w:sdtContent></w:sdt>"""
    document.element.body.insert(0, parse_xml(content_control))
    parsed_document = read_file(save_to_bytes(document), "a.docx")
    assert (parsed_document.text, parsed_document.title) == (
        "Sales were $2M.\n\nUnaudited.\n\nIn a box.",
        None,
    )


def test_a_deck_has_a_page_for_each_slide():
    deck = pptx.Presentation()
    title_slide = deck.slides.add_slide(deck.slide_layouts[1])
    title_slide.shapes.title.text = "Borealis"
    title_slide.placeholders[1].text = "Kilns\nLeases"
    title_slide.notes_slide.notes_text_frame.text = "Mention the pilot."
    _, plans, team, growth = (deck.slides.add_slide(deck.slide_layouts[6]) for _ in range(4))
    fill_plans_table(plans.shapes.add_table(3, 3, 0, 0, Cm(9), Cm(3)).table)
    group = team.shapes.add_group_shape()
    for text, left, top in [("CTO", 8, 3), ("Ada", 1, 2), ("Bo", 8, 2), ("CEO", 1, 3)]:
        group.shapes.add_textbox(Cm(left), Cm(top), Cm(5), Cm(1)).text = text
    chart_data = CategoryChartData(number_format="0%")
    chart_data.categories = ["2023", "2024"]
    chart_data.add_series("Margin", [0.2, 0.35])
    growth.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, Cm(9), Cm(9), chart_data)

    parsed_document = read_file(save_to_bytes(deck), "deck.pptx")

    assert [page.strip() for page in parsed_document.text.split("\f")] == [
        "# Borealis\n\n- Kilns\n- Leases\n\nSpeaker notes: Mention the pilot.",
        "",
        PLANS_TEXT,
        "Ada\n\nCEO\n\nBo\n\nCTO",
        "| 2023 | Margin: 20% |\n| 2024 | Margin: 35% |",
    ]
    assert (parsed_document.title, parsed_document.pages, parsed_document.pages_without_text) == (
        "Borealis",
        5,
        (2,),
    )


def test_deck_without_text_is_rejected():
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[1])
    with pytest.raises(UnreadableFile, match="image-only"):
        read_file(save_to_bytes(deck), "deck.pptx")
