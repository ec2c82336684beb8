"""Tests that the text stored for a Word document is what Word displays."""

from io import BytesIO
from zipfile import ZipFile

import docx
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, nsmap
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from app.errors import UnreadableFile
from app.providers.parsers import read_file
from tests.providers.parsers.samples import SAMPLE_BUILDERS, save_to_bytes

NAMESPACES = nsdecls("w", "m", "r") + ' xmlns:o="urn:schemas-microsoft-com:office:office"'
RAISED, LOWERED = '<w:vertAlign w:val="superscript"/>', '<w:vertAlign w:val="subscript"/>'


def build_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def build_field(code, result=None, form_data=""):
    result_xml = (
        "" if result is None else '<w:r><w:fldChar w:fldCharType="separate"/></w:r>' + build_run(result)
    )
    return (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{form_data}</w:ffData></w:fldChar></w:r>'
        f'<w:r><w:instrText>{code}</w:instrText></w:r>{result_xml}<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


def build_math(tag, **arguments):
    children = "".join(
        f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>" for name, text in arguments.items()
    )
    return f"<m:oMath><m:{tag}>{children}</m:{tag}></m:oMath>"


def build_item(text, depth=0, list_id=1, properties=""):
    numbering = f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>'
    return f"<w:p><w:pPr>{properties}{numbering}</w:pPr>{build_run(text)}</w:p>"


def append_xml(parent, xml):
    parent.extend(list(parse_xml(f"<w:body {NAMESPACES}>{xml}</w:body>")))


def build_document(body):
    document = docx.Document()
    section = document.element.body[-1]
    append_xml(document.element.body, body)
    document.element.body.append(section)
    append_xml(
        document.styles.element,
        '<w:style w:type="character" w:styleId="Void"><w:rPr><w:strike/></w:rPr></w:style>'
        '<w:style w:type="paragraph" w:styleId="Old"><w:rPr><w:dstrike/></w:rPr></w:style>'
        '<w:style w:type="paragraph" w:styleId="Older"><w:basedOn w:val="Old"/></w:style>',
    )
    levels = [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)"), ("upperRoman", "Part %4")]
    numbering = document.part.numbering_part.element
    numbering.clear()
    append_xml(
        numbering,
        '<w:abstractNum w:abstractNumId="0">'
        + "".join(
            f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{number_format}"/>'
            f'<w:lvlText w:val="{template}"/></w:lvl>'
            for depth, (number_format, template) in enumerate(levels)
        )
        + "</w:abstractNum>"
        + "".join(f'<w:num w:numId="{list_id}"><w:abstractNumId w:val="0"/></w:num>' for list_id in (1, 2))
        + '<w:num w:numId="3"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride></w:num>',
    )
    return document


def parse_body(body):
    return read_file(save_to_bytes(build_document(body)), "a.docx")


INLINE_CASES = [
    (build_run("500") + build_run("1", RAISED) + build_run(" users"), "500^1 users"),
    (build_run("10") + build_run("−", RAISED) + build_run("6", RAISED), "10^-6"),
    (build_run("1", RAISED) + build_run("2023 only"), "^1 2023 only"),
    (build_run("40 m") + build_run("2", RAISED) + build_run(", 3") + build_run("rd", RAISED), "40 m², 3rd"),
    (build_run("CO") + build_run("2", LOWERED) + build_run(" 101") + build_run("2", LOWERED), "CO2 101_2"),
    (build_run("2") + build_run("1", RAISED) + build_run("/") + build_run("4", LOWERED), "2 1/4"),
    (build_run("50 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + build_run("g"), "50 µg"),
    (build_run("³ -", '<w:rFonts w:ascii="Symbol"/>') + build_run("20"), "≥ −20"),
    ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>' + build_run(" Insured"), "☑ Insured"),
    (build_run("Take 1") + build_math("f", num="1", den="2") + build_run(" tablets"), "Take 1 1/2 tablets"),
    (build_math("f", num="a+b", den="2"), "(a+b)/2"),
    (build_math("sSup", e="10", sup="-6"), "10^-6"),
    (build_math("rad", deg="", e="16"), "√(16)"),
    (
        build_run("may ")
        + build_run("no", "<w:strike/>")
        + build_run("t ", "<w:strike/>")
        + build_run("sublet"),
        "may ~~not~~ sublet",
    ),
    (build_run("$99", '<w:rStyle w:val="Void"/>') + build_run("$49"), "~~$99~~ $49"),
    (
        '<w:pPr><w:pStyle w:val="Older"/></w:pPr><w:r><w:t>a</w:t><w:br/><w:t>b</w:t></w:r>'
        + build_run(" c", '<w:dstrike w:val="0"/>'),
        "~~a~~\n~~b~~ c",
    ),
    (
        build_run("Brenn\xadofen ") + "<w:r><w:noBreakHyphen/><w:softHyphen/></w:r>" + build_run("5"),
        "Brennofen -5",
    ),
    (build_run("Clause ") + build_field("REF _Ref1", "3.2"), "Clause 3.2"),
    (
        build_field("IF 1", "yes").replace(
            "<w:r><w:instrText>", build_field("REF a", "99") + "<w:r><w:instrText>"
        ),
        "yes",
    ),
    (build_run("5") + build_field(r'SYMBOL 177 \f "Symbol"') + build_run("2"), "5±2"),
    (
        build_field("FORMCHECKBOX", form_data="<w:checkBox><w:checked/></w:checkBox>") + build_run(" Yes"),
        "☒ Yes",
    ),
    (
        build_field("FORMCHECKBOX", form_data='<w:checkBox><w:default w:val="0"/></w:checkBox>')
        + build_run(" No"),
        "☐ No",
    ),
    (
        build_field(
            "FORMDROPDOWN",
            form_data='<w:ddList><w:result w:val="1"/>'
            '<w:listEntry w:val="EUR"/><w:listEntry w:val="USD"/></w:ddList>',
        ),
        "USD",
    ),
]


@pytest.mark.parametrize(
    ("content", "expected"), INLINE_CASES, ids=[expected for _, expected in INLINE_CASES]
)
def test_inline_content_is_stored_as_displayed(content, expected):
    assert parse_body(f"<w:p>{content}</w:p>").text == expected


CLAUSES = [
    (build_item("Term", properties='<w:pStyle w:val="Heading1"/>'), "# 1. Term"),
    (build_item("a", 1), "1.1 a"),
    (build_item("b", 2), "(a) b"),
    (build_item("c", 2), "(b) c"),
    (build_item("d", 3), "Part I d"),
    (build_item("e", 1, list_id=2), "1.2 e"),
    (build_item("", 1) + build_item("f", 1), "1.4 f"),
    (build_item("", 1).replace("</w:pPr>", "<w:rPr><w:del/></w:rPr></w:pPr>") + build_item("g", 1), "1.5 g"),
    (build_item("h", 2), "(a) h"),
    (
        build_item("The Buyer may end it at once.", properties='<w:pStyle w:val="Heading2"/>'),
        "2. The Buyer may end it at once.",
    ),
    (build_item("i", list_id=3), "7. i"),
    (build_item("j", 1, list_id=3), "7.1 j"),
    (build_item("k", list_id=0), "k"),
]


def test_clauses_have_the_numbers_that_word_displays():
    text = parse_body("".join(xml for xml, _ in CLAUSES)).text
    assert [block.strip() for block in text.split("\n\n")] == [expected for _, expected in CLAUSES]


def test_displayed_headers_and_footers_are_stored_once_without_page_numbers():
    document = build_document(f"<w:p>{build_run('Body')}</w:p>")
    section = document.sections[0]
    section.header.paragraphs[0].text = "Amounts in EUR thousands"
    section.first_page_header.paragraphs[0].text = "Not displayed"
    page_number = (
        build_run("Page ") + build_field("PAGE", "1") + build_run(" of ") + build_field("NUMPAGES", "9")
    )
    append_xml(
        section.footer._element, f"<w:p>{page_number}</w:p><w:p>{build_run('Unaudited ')}{page_number}</w:p>"
    )
    assert (
        read_file(save_to_bytes(document), "a.docx").text == "Amounts in EUR thousands\n\nBody\n\nUnaudited"
    )


def test_footnote_of_a_cell_follows_the_table():
    reference = '<w:r><w:footnoteReference w:id="2"/></w:r>'
    rows = [(build_run("Plan"), build_run("Users")), (build_run("Pro"), build_run("500") + reference)]
    table = "".join(
        f"<w:tr><w:tc><w:p>{label}</w:p></w:tc><w:tc><w:p>{value}</w:p></w:tc></w:tr>"
        for label, value in rows
    )
    document = build_document(f"<w:tbl>{table}</w:tbl>")
    note = f'<w:footnote w:id="2"><w:p>{build_run("In 2023.")}</w:p></w:footnote>'
    notes = f"<w:footnotes {NAMESPACES}>{note}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes, document.part.package)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    assert read_file(save_to_bytes(document), "a.docx").text == "| Plan: Pro | Users: 500^1 |\n\n^1 In 2023."


def test_unreadable_and_omitted_content_is_reported():
    document = parse_body(
        build_item("Costs", properties='<w:pStyle w:val="Heading1"/>')
        + '<w:p><w:r><w:object><o:OLEObject ProgID="Excel.Sheet.12"/></w:object></w:r></w:p><w:altChunk/>'
        + f"<w:p><w:ins>{build_run('New')}</w:ins>{build_run('Secret', '<w:vanish/>')}</w:p>"
    )
    assert [part.name for part in document.unread] == [
        'embedded object under "1. Costs"',
        'imported content under "1. Costs"',
    ]
    assert "Excel.Sheet.12" in document.unread[0].reason
    assert document.notices == ("Tracked changes are read as accepted.", "Hidden text is omitted.")


def test_document_with_only_imported_content_is_rejected_with_the_cause():
    with pytest.raises(UnreadableFile, match="altChunk"):
        parse_body("<w:altChunk/>")


@pytest.mark.parametrize("name", ["a.docx", "a.pptx"])
def test_strict_package_equals_transitional_package(name):
    data, strict_package = SAMPLE_BUILDERS[name](), BytesIO()
    with ZipFile(BytesIO(data)) as source, ZipFile(strict_package, "w") as target:
        for member in source.namelist():
            content = source.read(member)
            for family in (b"officeDocument", b"wordprocessingml", b"presentationml", b"drawingml"):
                content = content.replace(
                    b"schemas.openxmlformats.org/%b/2006/" % family, b"purl.oclc.org/ooxml/%b/" % family
                )
            target.writestr(member, content)
    assert read_file(strict_package.getvalue(), name) == read_file(data, name)


def test_chart_data_is_stored():
    chart_data = CategoryChartData()
    chart_data.categories = ["North"]
    chart_data.add_series("Sales", [4])
    document = docx.Document()
    chart_xml = chart_data.xml_bytes(XL_CHART_TYPE.LINE)
    part = Part(PackURI("/word/charts/chart1.xml"), CONTENT_TYPE.DML_CHART, chart_xml, document.part.package)
    relationship_id = document.part.relate_to(part, RELATIONSHIP_TYPE.CHART)
    append_xml(
        document.add_paragraph().add_run().element,
        f'<w:drawing {nsdecls("a", "c")}><a:graphicData uri="{nsmap["c"]}">'
        f'<c:chart r:id="{relationship_id}"/></a:graphicData></w:drawing>',
    )
    assert read_file(save_to_bytes(document), "a.docx").text == "| North | Sales: 4 |"
