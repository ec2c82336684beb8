"""Tests for the legacy Office, OpenDocument and RTF parsers, on files that LibreOffice writes."""

from datetime import date

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from app.providers.parsers import read_file
from tests.providers.parsers import libreoffice
from tests.providers.parsers.samples import build_workbook, save_to_bytes

pytestmark = [
    pytest.mark.optional,
    pytest.mark.skipif(not libreoffice.IS_INSTALLED, reason="LibreOffice is not installed"),
]


def convert_and_parse(data, source_suffix, target_suffix):
    # The name has no suffix, so the format must be detected from the content.
    return read_file(libreoffice.convert_file(data, source_suffix, target_suffix), "download")


@pytest.mark.parametrize("suffix", [".doc", ".odt", ".rtf"])
def test_text_document_keeps_styles_numbers_and_tables(suffix):
    source = docx.Document()
    source.add_heading("Terms", 1)
    paragraph = source.add_paragraph()
    runs = [
        ("Do ", "bold"),
        ("not ", "strike"),
        ("exceed 10", "italic"),
        ("6", "superscript"),
        (" secret", "hidden"),
    ]
    for text, style in runs:
        setattr(paragraph.add_run(text).font, style, True)
    source.add_comment(paragraph.runs[0], "A private remark.")
    source.add_paragraph("Use 50 ").add_run("\uf06d").font.name = "Symbol"
    dose = source.add_paragraph("Add 5 ")
    dose.add_run("m").font.name = "Symbol"
    dose.add_run("l ")
    dose.add_run()._r.append(parse_xml(f'<w:sym {nsdecls("w")} w:font="Symbol" w:char="F0B1"/>'))
    dose.add_run(" 1 ml")
    source.add_paragraph("Pay.", "List Number")
    source.add_paragraph("Ship.", "List Number")
    table = source.add_table(3, 3)
    for row, texts in zip(
        table.rows, [["Plan", "2024", ""], ["", "H1", "H2"], ["Pro", "", "(49)"]], strict=True
    ):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    table.cell(0, 1).merge(table.cell(0, 2))
    table.cell(0, 0).merge(table.cell(1, 0))

    document = convert_and_parse(save_to_bytes(source), ".docx", suffix)

    *blocks, table_text = document.text.split("\n\n")
    assert blocks == [
        "# Terms",
        "Do ~~not~~ exceed 10^6",
        "Use 50 µ",
        "Add 5 µl ± 1 ml",
        "1. Pay.",
        "2. Ship.",
    ]
    assert table_text.endswith("| Plan: Pro | 2024 H2: (49) |")
    assert document.title == "Terms"


@pytest.mark.parametrize("suffix", [".ppt", ".odp"])
def test_each_slide_is_a_page(suffix):
    deck = pptx.Presentation()
    first, _, last = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (5, 6, 5))
    first.shapes.title.text, last.shapes.title.text = "Traction", "Team"
    paragraph = first.shapes.add_textbox(0, 3_000_000, 5_000_000, 500_000).text_frame.paragraphs[0]
    paragraph.text = "Users: 500"
    marker = paragraph.add_run()
    marker.text = "1"
    marker.font._element.set("baseline", "30000")
    first.notes_slide.notes_text_frame.text = "Includes trials."

    document = convert_and_parse(save_to_bytes(deck), ".pptx", suffix)

    assert [page.strip() for page in document.text.split("\f")] == [
        *("# Traction\n\nUsers: 500^1\n\nSpeaker notes: Includes trials.", "", "# Team")
    ]
    assert (document.title, document.pages, document.pages_without_text) == ("Traction", 3, (2,))


@pytest.mark.parametrize("suffix", [".xls", ".ods"])
def test_workbook_is_stored_like_its_xlsx_source(suffix):
    def fill_workbook(book):
        sheet, add_format = book.add_worksheet("Plan"), book.add_format
        sheet.merge_range("C2:E2", "2024")
        sheet.write_row("B3", ["Item", "Value", "Salary", "Due"])
        sheet.write_row("B4", ["Loan", None, 91000])
        sheet.write("C4", -250, add_format({"num_format": '0 "Dr";0 "Cr"'}))
        sheet.write("E4", date(2024, 3, 9), add_format({"num_format": "dd/mm/yyyy"}))
        sheet.write_row("B5", ["Former loan", 1])
        struck, raised = add_format({"font_strikeout": True}), add_format({"font_script": 1})
        sheet.write_rich_string("B6", "10", raised, "6", " is ", struck, "not", " due")
        sheet.write("C6", 0.125, add_format({"num_format": "0.0%", "font_strikeout": True}))
        sheet.write("E6", date(2024, 4, 1), add_format({"num_format": "mmm yy"}))
        sheet.write_comment("C4", "Unaudited")
        sheet.set_row(4, options={"hidden": True})
        sheet.set_column("D:D", options={"hidden": True})
        book.add_worksheet("Scratch").hide()

    source = build_workbook(fill_workbook)
    document = convert_and_parse(source, ".xlsx", suffix)

    assert document == read_file(source, "a.xlsx")
    assert document.text == (
        "# Plan\n\n| Item: Loan | 2024 Value: 250 Cr | 2024 Due: 2024-03-09 |\n"
        "| Item: 10^6 is ~~not~~ due | 2024 Value: ~~12.5%~~ | 2024 Due: 2024-04 |\n\n"
        "Comment on C4 (Loan): Unaudited"
    )
    assert len(document.notices) == 3


def test_odp_chart_is_stored_as_a_table():
    deck, data = pptx.Presentation(), CategoryChartData()
    data.categories = ["North", "South"]
    data.add_series("Sales", [40, 55])
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, 0, 0, 5_000_000, 4_000_000, data)

    document = convert_and_parse(save_to_bytes(deck), ".pptx", ".odp")

    assert document.text.endswith("| North | Sales: 40 |\n| South | Sales: 55 |")
    assert document.unread == ()
