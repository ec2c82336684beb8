"""Renders a report as a Word document with native headings, lists, tables, charts and links."""

from collections.abc import Sequence
from datetime import datetime, time
from io import BytesIO
from typing import Any

from docx import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph

from app.reports.chart_docx import add_chart
from app.reports.claim_notes import CALCULATION_MARK, CALCULATIONS_INTRO, CALCULATIONS_TITLE, QUERY_LABEL
from app.reports.export import (
    APPENDIX_HEADING,
    APPENDIX_INTRO,
    IMPORT_NOTICE,
    ReportExport,
    format_location,
    format_provenance,
    strip_unprintable,
)
from app.reports.layout import (
    CodeElement,
    Element,
    ListElement,
    ListItem,
    QuoteElement,
    Span,
    Spans,
    TableElement,
    to_plain_text,
)

TEXT_COLOR, MUTED_COLOR, ACCENT_COLOR, BORDER_COLOR, SHADING_COLOR = (
    "1B2430",
    "5B6675",
    "14506E",
    "D5DBE2",
    "F3F6F8",
)
MARK_COLOR = "8A5A0B"
SERIF_FONT, SANS_FONT, MONO_FONT, EAST_ASIAN_FONT = "Georgia", "Arial", "Consolas", "Microsoft YaHei"
TEXT_WIDTH_MM = 166
# Font, size in points, color, bold, and spacing before and after in points.
_STYLES = {
    "Normal": (SERIF_FONT, 10.5, TEXT_COLOR, False, 0, 7),
    "Title": (SERIF_FONT, 22, TEXT_COLOR, True, 2, 6),
    "Heading 1": (SANS_FONT, 13, ACCENT_COLOR, True, 18, 6),
    "Heading 2": (SANS_FONT, 10.5, TEXT_COLOR, True, 14, 2),
    "List Bullet": (SERIF_FONT, 10.5, TEXT_COLOR, False, 0, 6),
    "List Bullet 2": (SERIF_FONT, 10.5, TEXT_COLOR, False, 0, 6),
    "List Bullet 3": (SERIF_FONT, 10.5, TEXT_COLOR, False, 0, 6),
    "List Number": (SERIF_FONT, 10.5, TEXT_COLOR, False, 0, 6),
    "Quote": (SERIF_FONT, 10.5, TEXT_COLOR, False, 0, 7),
    "Footer": (SANS_FONT, 8, MUTED_COLOR, False, 0, 0),
    "Kind": (SANS_FONT, 8.5, ACCENT_COLOR, True, 0, 2),
    "Label": (SANS_FONT, 9, TEXT_COLOR, True, 8, 3),
    "Remark": (SERIF_FONT, 10, MUTED_COLOR, False, 0, 7),
    "Note": (SANS_FONT, 8.5, MUTED_COLOR, False, 3, 3),
    "Source": (SANS_FONT, 9, TEXT_COLOR, False, 0, 4),
    "Cell": (SANS_FONT, 9, TEXT_COLOR, False, 3, 3),
    "Column": (SANS_FONT, 9, ACCENT_COLOR, True, 3, 3),
    "Code": (MONO_FONT, 9, TEXT_COLOR, False, 0, 7),
}
_STYLE_BY_BLOCK_KIND = {"heading": "Heading 1", "label": "Label", "uncited": "Remark", "code": "Code"}


def _create_element(tag: str, *children: Any, **attributes: object) -> Any:
    element = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): str(value) for name, value in attributes.items()})
    element.extend(children)
    return element


def _create_border(side: str, color: str, width_eighth_points: int, space: int = 0) -> Any:
    return _create_element(side, val="single", sz=width_eighth_points, space=space, color=color)


def _get_bookmark_name(calculation_mark: str) -> str:
    return calculation_mark.replace(CALCULATION_MARK, "calculation_")


def render_docx(export: ReportExport) -> bytes:
    return _DocxWriter(export).write_document()


class _DocxWriter:
    def __init__(self, export: ReportExport) -> None:
        self._export = export
        self._document = Document()
        self._bookmark_count = 0
        # Styles are applied by ID, because python-docx scans all styles on each lookup by name.
        self._style_ids = {name: self._define_style(name).style_id for name in _STYLES}

    def write_document(self) -> bytes:
        export, report = self._export, self._export.layout
        self._configure_pages()
        self._add_text("Kind", f"CITEWELL · {export.kind.upper()}")
        self._add_paragraph("Title", report.title)
        header_lines = filter(None, (export.format_byline(), report.notes.format_legend()))
        self._add_text("Note", "\n".join(header_lines)).paragraph_format.space_after = Pt(14)
        if export.is_imported:
            self._add_text("Remark", IMPORT_NOTICE)
        for block in report.body:
            self._add_block(block)
        if report.sources:
            self._add_text("Heading 1", "Sources")
        for number, entry in enumerate(report.sources, 1):
            paragraph = self._add_paragraph(
                "Source", [Span("text", f"[{number}]\t"), *entry, Span("text", "  ")]
            )
            self._add_link(paragraph, "Passages", _create_element("hyperlink", anchor=f"passages_{number}"))
            self._add_bookmark(paragraph, f"source_{number}")
        if report.notes.calculations_by_mark:
            self._add_calculations()
        for block in report.method:
            self._add_block(block, "Note")
        if report.sources:
            self._add_appendix()
        self._document.save(content := BytesIO())
        return content.getvalue()

    def _define_style(self, name: str) -> Any:
        styles = self._document.styles
        style: Any = styles[name] if name in styles else styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        font_name, size, color, bold, space_before, space_after = _STYLES[name]
        # The template's theme fonts would override the fonts set here.
        style.element._remove_rPr()
        style.font.name, style.font.size, style.font.bold = font_name, Pt(size), bold
        style.font.color.rgb, style.font.italic = RGBColor.from_string(color), name == "Remark"
        style.element.rPr.rFonts.set(qn("w:eastAsia"), EAST_ASIAN_FONT)
        properties = style.element.get_or_add_pPr()
        if name == "Quote":
            properties.append(_create_element("pBdr", _create_border("left", BORDER_COLOR, 18, space=8)))
        if name == "Code":
            properties.append(_create_element("shd", val="clear", fill=SHADING_COLOR))
        paragraph_format = style.paragraph_format
        paragraph_format.space_before, paragraph_format.space_after, paragraph_format.line_spacing = (
            Pt(space_before),
            Pt(space_after),
            1.12,
        )
        if name in ("Quote", "Code"):
            paragraph_format.left_indent = Mm(4)
        if name == "Source":
            paragraph_format.left_indent, paragraph_format.first_line_indent = Mm(10), Mm(-10)
        if name == "Label":
            paragraph_format.keep_with_next = True
        return style

    def _configure_pages(self) -> None:
        section = self._document.sections[0]
        section.page_width, section.page_height = Mm(210), Mm(297)
        section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = Mm(22)
        footer = section.footer.paragraphs[0]
        footer.add_run("Citewell  ·  ")
        footer._p.append(_create_element("fldSimple", _create_element("r"), instr="PAGE"))
        properties = self._document.core_properties
        properties.title = strip_unprintable(to_plain_text(self._export.layout.title))[:255]
        properties.author, properties.comments = "Citewell", ""
        properties.created = properties.modified = datetime.combine(self._export.report_date, time())

    def _add_text(self, style: str, text: str) -> Paragraph:
        return self._add_paragraph(style, [Span("text", text)])

    def _add_paragraph(self, style: str, spans: Spans) -> Paragraph:
        return self._fill_paragraph(self._document.add_paragraph(), style, spans)

    def _fill_paragraph(self, paragraph: Paragraph, style: str, spans: Spans) -> Paragraph:
        paragraph._p.style = self._style_ids[style]
        for span in spans:
            if span.kind == "citation":
                self._add_link(
                    paragraph, f"[{span.text}]", _create_element("hyperlink", anchor=f"source_{span.text}")
                )
            elif span.kind in ("page", "calculation", "judgement"):
                self._add_note(paragraph, span)
            elif span.kind == "link":
                target = self._document.part.relate_to(span.text, RELATIONSHIP_TYPE.HYPERLINK, True)
                self._add_link(paragraph, span.text, OxmlElement("w:hyperlink", {qn("r:id"): target}))
            elif span.kind == "code":
                paragraph.add_run(strip_unprintable(span.text)).font.name = MONO_FONT
            else:
                paragraph.add_run(strip_unprintable(span.text))
        return paragraph

    def _add_note(self, paragraph: Paragraph, span: Span) -> None:
        """Add a page label or a superscript mark. The mark of a calculation links to its formula."""
        is_page = span.kind == "page"
        run = paragraph.add_run(f" {span.text}".replace(" ", "\xa0", 2) + "\u2009" if is_page else span.text)
        run.font.name, run.font.size, run.font.superscript = SANS_FONT, Pt(8 if is_page else 12), not is_page
        run.font.color.rgb = RGBColor.from_string(MUTED_COLOR if is_page else MARK_COLOR)
        if span.kind == "calculation":
            paragraph._p.append(_create_element("hyperlink", run._r, anchor=_get_bookmark_name(span.text)))

    def _add_link(self, paragraph: Paragraph, label: str, hyperlink: Any) -> None:
        run = paragraph.add_run(label)
        run.font.name, run.font.size, run.font.color.rgb = (
            SANS_FONT,
            Pt(9),
            RGBColor.from_string(ACCENT_COLOR),
        )
        hyperlink.append(run._r)
        paragraph._p.append(hyperlink)

    def _add_bookmark(self, paragraph: Paragraph, name: str) -> None:
        self._bookmark_count += 1
        paragraph._p.insert(1, _create_element("bookmarkStart", id=self._bookmark_count, name=name))
        paragraph._p.append(_create_element("bookmarkEnd", id=self._bookmark_count))

    def _add_block(self, block: Element, style: str = "Normal") -> None:
        if isinstance(block, QuoteElement):
            for child in block.children:
                self._add_block(child, "Quote")
        elif isinstance(block, CodeElement):
            code_format = self._add_text("Code", block.text).paragraph_format
            code_format.space_after, code_format.keep_with_next = Pt(0), True
            self._add_paragraph("Note", block.markers).alignment = WD_ALIGN_PARAGRAPH.RIGHT
        elif isinstance(block, ListElement) and block.first_number:
            self._add_numbered_list(block.items, block.first_number)
        elif isinstance(block, ListElement):
            for item in block.items:
                self._add_paragraph("List Bullet 2" if style == "Quote" else "List Bullet", item.spans)
                for subitem in item.subitems:
                    self._add_paragraph("List Bullet 3", subitem)
        elif isinstance(block, TableElement):
            self._add_table(block)
        else:
            self._add_paragraph(_STYLE_BY_BLOCK_KIND.get(block.kind, style), block.spans)

    def _add_numbered_list(self, items: Sequence[ListItem], first_number: int) -> None:
        """Add `items` with their own numbering instance, because Word otherwise continues the last list."""
        numbering = self._document.part.numbering_part.element
        style_numbering_id = self._document.styles["List Number"].element.pPr.numPr.numId.val
        instance = numbering.add_num(numbering.num_having_numId(style_numbering_id).abstractNumId.val)
        instance.add_lvlOverride(0).add_startOverride(first_number)
        for item in items:
            properties: Any = self._add_paragraph("List Number", item.spans)._p.get_or_add_pPr()
            properties.get_or_add_numPr().get_or_add_numId().val = instance.numId

    def _add_calculations(self) -> None:
        self._add_text("Heading 1", CALCULATIONS_TITLE)
        self._add_text("Note", CALCULATIONS_INTRO).paragraph_format.keep_with_next = True
        for mark, calculations in self._export.layout.notes.calculations_by_mark.items():
            for index, calculation in enumerate(calculations):
                text = QUERY_LABEL if calculation.is_query else calculation.to_equation()
                paragraph = self._add_text("Source", f"{'' if index else mark}\t{text}")
                if not index:
                    self._add_bookmark(paragraph, _get_bookmark_name(mark))
                if calculation.is_query:
                    code = self._add_text("Code", f"{calculation.formula}\n\n{calculation.result}")
                    code.paragraph_format.left_indent = Mm(10)

    def _add_table(self, block: TableElement) -> None:
        rows = [block.columns, *block.rows]
        table = self._document.add_table(0, len(block.columns))
        table.autofit = False
        borders = _create_element(
            "tblBorders",
            _create_border("bottom", BORDER_COLOR, 4),
            _create_border("insideH", BORDER_COLOR, 4),
        )
        table._tbl.tblPr.insert_element_before(borders, "w:tblLayout")
        lengths = [
            min(60, 6 + max(map(len, map(to_plain_text, column)))) for column in zip(*rows, strict=True)
        ]
        for column, length in zip(table.columns, lengths, strict=True):
            column.width = Mm(TEXT_WIDTH_MM * length / sum(lengths))
        for row_index, cells in enumerate(rows):
            row: Any = table.add_row()
            row._tr.get_or_add_trPr().append(_create_element("cantSplit" if row_index else "tblHeader"))
            for cell, spans in zip(row.cells, cells, strict=True):
                paragraph = self._fill_paragraph(cell.paragraphs[0], "Cell" if row_index else "Column", spans)
                if not row_index:
                    paragraph.paragraph_format.keep_with_next = True
                    cell._tc.get_or_add_tcPr().append(_create_element("shd", val="clear", fill=SHADING_COLOR))
        self._add_paragraph("Footer", [])  # Without a spacer paragraph, Word merges adjacent tables.
        if block.chart:
            add_chart(self._add_paragraph("Normal", []), block.chart, Mm(TEXT_WIDTH_MM))

    def _add_appendix(self) -> None:
        self._add_text("Heading 1", APPENDIX_HEADING).paragraph_format.page_break_before = True
        self._add_text("Remark", APPENDIX_INTRO)
        for source, citations in self._export.iter_cited_passages():
            heading = self._add_text("Heading 2", f"[{source.number}] {source.title}")
            self._add_bookmark(heading, f"passages_{source.number}")
            self._add_text("Note", format_provenance(source)).paragraph_format.keep_with_next = True
            for citation in citations:
                self._add_text("Note", format_location(citation)).paragraph_format.keep_with_next = True
                self._add_text("Quote", citation.quote)
