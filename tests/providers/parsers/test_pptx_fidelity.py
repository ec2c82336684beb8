"""Tests that the text stored for a deck is what PowerPoint displays."""

from io import BytesIO

import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Cm

from app.providers.parsers import read_file
from tests.providers.parsers.samples import save_to_bytes


def build_run(text, attributes="", children=""):
    return f"<a:r><a:rPr {attributes}>{children}</a:rPr><a:t>{text}</a:t></a:r>"


def build_deck(*paragraphs):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    shape = slide.shapes.add_textbox(0, 0, Cm(9), Cm(3))
    shape.element.txBody.extend(
        parse_xml(f"<a:p {nsdecls('a', 'm')}>{content}</a:p>") for content in paragraphs
    )
    return deck, slide, shape


def parse_deck(deck):
    return read_file(save_to_bytes(deck), "a.pptx")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (build_run("500") + build_run("1", 'baseline="30000"'), "500^1"),
        (build_run("10") + build_run("-6", 'baseline="30%"'), "10^-6"),
        (build_run("1,2") + build_run("50", 'baseline="2000"'), "1,250"),
        (build_run("CO") + build_run("2", 'baseline="-25000"'), "CO2"),
        (build_run("$99", 'strike="sngStrike"') + build_run(" $49", 'strike="noStrike"'), "~~$99~~ $49"),
        (build_run("50 \uf06dg", children='<a:sym typeface="Symbol"/>'), "50 µg"),
        (build_run("ü", children='<a:latin typeface="Wingdings"/>') + build_run(" SSO"), "✓ SSO"),
    ],
)
def test_inline_content_is_stored_as_displayed(content, expected):
    assert parse_deck(build_deck(content)[0]).text == expected


def test_shape_with_an_equation_is_read():
    fraction = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
    namespace = "http://schemas.microsoft.com/office/drawing/2010/main"
    deck, _, shape = build_deck(
        f'{build_run("Dose: ")}<m xmlns="{namespace}"><m:oMath>{fraction}</m:oMath></m>'
    )
    wrapper = parse_xml(
        '<AlternateContent xmlns="http://schemas.openxmlformats.org/markup-compatibility/2006"><Choice/></AlternateContent>'
    )
    shape.element.addprevious(wrapper)
    wrapper[0].append(shape.element)
    assert parse_deck(deck).text == "Dose: 1/2"


def test_automatic_numbers_follow_their_scheme_and_level():
    outer = '<a:pPr><a:buAutoNum type="arabicPeriod" startAt="3"/></a:pPr>' + build_run("x")
    inner = '<a:pPr lvl="1"><a:buAutoNum type="alphaLcParenBoth"/></a:pPr>' + build_run("y")
    deck, _, _ = build_deck(outer, inner, inner, outer, inner)
    assert parse_deck(deck).text == "3. x\n  (a) y\n  (b) y\n4. x\n  (a) y"


def test_hidden_shape_is_omitted_and_embedded_object_is_unread():
    deck, slide, shape = build_deck(build_run("Old price"))
    shape.element.xpath(".//p:cNvPr")[0].set("hidden", "1")
    slide.shapes.add_textbox(0, 0, Cm(9), Cm(3)).text = "New price"
    slide.shapes.add_ole_object(BytesIO(b"cells"), "Excel.Sheet.12", 0, 0, Cm(3), Cm(3))
    document = parse_deck(deck)
    assert (document.text, [part.name for part in document.unread]) == (
        "New price",
        ["embedded object on slide 1"],
    )


def test_chart_keeps_its_axis_title_and_outer_categories():
    deck, slide, _ = build_deck()
    chart_data = CategoryChartData()
    year = chart_data.add_category("FY24")
    year.add_sub_category("Q1")
    year.add_sub_category("Q2")
    chart_data.add_series("Sales", [4, 5])
    chart = slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, Cm(9), Cm(9), chart_data).chart
    chart.value_axis.axis_title.text_frame.text = "USD millions"
    assert parse_deck(deck).text == "USD millions\n\n| FY24 Q1 | Sales: 4 |\n| FY24 Q2 | Sales: 5 |"
