"""Builders of files in each format and of any size. The data is fictional."""

import csv
import random
from datetime import date, timedelta
from functools import cache, partial
from html import escape
from io import StringIO
from itertools import batched, pairwise

import docx
import pptx
from fpdf import FPDF
from pptx.util import Cm

from benchmarks.wide.inputs import sample_paragraphs
from tests.providers.parsers import libreoffice
from tests.providers.parsers.compound_files import build_compound_file, build_msg_storage
from tests.providers.parsers.samples import (
    build_archive,
    build_epub,
    build_workbook,
    create_email,
    save_to_bytes,
)

COLUMNS = "Order", "Day", "Town", "Product", "Units", "Amount"
TOWNS = "Aldermoor", "Keel", "Varn", "Upper Sallow", "Port Ansel"
PRODUCTS = "Fridge sensor", "Spare battery", "Door switch", "Yearly service"


def _generate_orders(count):
    rng = random.Random(count)
    for number in range(count):
        day, units = date(2020, 1, 1) + timedelta(rng.randrange(2000)), rng.randint(1, 90)
        yield f"A{number}", day, rng.choice(TOWNS), rng.choice(PRODUCTS), units, units * 49.5


def _generate_tables(count, row_count):
    for orders in batched(_generate_orders(count * row_count), row_count, strict=True):
        yield [COLUMNS, *([str(cell) for cell in order] for order in orders)]


def _generate_sections(count, paragraph_count):
    """Return `count` sections, each with a heading, `paragraph_count` paragraphs and a five-row table."""
    texts = batched(sample_paragraphs(count * paragraph_count), paragraph_count, strict=True)
    return zip((f"Part {number}" for number in range(count)), texts, _generate_tables(count, 5), strict=True)


def _fill_table(table, rows):
    for row, texts in zip(table.rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text


@cache
def build_xlsx(row_count):
    def fill_workbook(workbook):
        sheet = workbook.add_worksheet()
        sheet.set_column("B:B", None, workbook.add_format({"num_format": "yyyy-mm-dd"}))
        sheet.set_column("F:F", None, workbook.add_format({"num_format": "$#,##0.00"}))
        for row_index, row in enumerate([COLUMNS, *_generate_orders(row_count)]):
            sheet.write_row(row_index, 0, row)

    return build_workbook(fill_workbook)


@cache
def build_csv(row_count):
    csv.writer(buffer := StringIO()).writerows([COLUMNS, *_generate_orders(row_count)])
    return buffer.getvalue().encode()


@cache
def build_docx(paragraph_count):
    document = docx.Document()
    for heading, texts, rows in _generate_sections(paragraph_count // 20, 20):
        document.add_heading(heading)
        for text in texts:
            document.add_paragraph(text)
        _fill_table(document.add_table(len(rows), len(COLUMNS)), rows)
    return save_to_bytes(document)


@cache
def build_pptx(slide_count):
    deck = pptx.Presentation()
    for heading, texts, rows in _generate_sections(slide_count, 2):
        shapes = deck.slides.add_slide(deck.slide_layouts[1]).shapes
        shapes.title.text, shapes.placeholders[1].text = heading, "\n".join(texts)
        _fill_table(shapes.add_table(len(rows), len(COLUMNS), Cm(1), Cm(13), Cm(23), Cm(5)).table, rows)
    return save_to_bytes(deck)


@cache
def build_html(paragraph_count):
    parts = ["<!doctype html><title>Notes</title><main>"]
    for heading, texts, rows in _generate_sections(paragraph_count // 20, 20):
        parts += [f"<h2>{heading}</h2>", *(f"<p>{escape(text)}</p>" for text in texts)]
        parts += ["<table>", *("<tr><td>" + "<td>".join(row) for row in rows), "</table>"]
    return "".join(parts).encode()


@cache
def build_ruled_pdf(page_count):
    pdf = FPDF()
    pdf.set_font("Helvetica", size=10)
    for rows in _generate_tables(page_count, 40):
        pdf.add_page()
        for row_index, row in enumerate(rows):
            for (left, right), text in zip(pairwise(range(15, 196, 30)), row, strict=True):
                pdf.rect(left, top := 25 + 6 * row_index, right - left, 6)
                pdf.text(left + 1, top + 4, text)
    return bytes(pdf.output())


def _generate_attachments(count):
    texts = batched(sample_paragraphs(count * 20), 20, strict=True)
    return {f"note-{index}.html": "<p>".join(map(escape, text)).encode() for index, text in enumerate(texts)}


@cache
def build_eml(attachment_count):
    return create_email(attachments=_generate_attachments(attachment_count).items()).as_bytes()


@cache
def build_msg(attachment_count):
    attachments = {
        f"__attach_version1.0_#{index:08X}": build_msg_storage({0x3707: name, 0x3701: data}, 8)
        for index, (name, data) in enumerate(_generate_attachments(attachment_count).items())
    }
    return build_compound_file(build_msg_storage({0x0037: "Notes", 0x1000: "See attached."}, **attachments))


@cache
def build_zip(file_count):
    return build_archive(_generate_attachments(file_count))


@cache
def build_book(chapter_count):
    return build_epub({name: data.decode() for name, data in _generate_attachments(chapter_count).items()})


@cache
def build_converted_file(build_source, source_suffix, target_suffix, size):
    return libreoffice.convert_file(build_source(size), source_suffix, target_suffix)


# (label, file name, builder, size of the small input)
FILE_CASES = (
    ("an XLSX of 5,000 or 50,000 rows", "orders.xlsx", build_xlsx, 5000),
    ("a CSV of 5,000 or 50,000 rows", "orders.csv", build_csv, 5000),
    ("a DOCX of 500 or 5,000 paragraphs", "notes.docx", build_docx, 500),
    ("a PPTX of 50 or 500 slides", "notes.pptx", build_pptx, 50),
    ("an HTML page of 500 or 5,000 paragraphs", "notes.html", build_html, 500),
    ("a PDF of 30 or 300 pages of ruled tables", "orders.pdf", build_ruled_pdf, 30),
    ("an EPUB of 25 or 250 chapters", "notes.epub", build_book, 25),
    ("an EML with 5 or 50 attachments", "notes.eml", build_eml, 5),
    ("an MSG with 5 or 50 attachments", "notes.msg", build_msg, 5),
    ("a ZIP of 50 or 500 files", "notes.zip", build_zip, 50),
    *(
        (
            f"{suffix[1:].upper()} of {size:,} or {10 * size:,} {unit}",
            f"converted{suffix}",
            partial(build_converted_file, build_source, source_suffix, suffix),
            size,
        )
        for build_source, source_suffix, suffixes, size, unit in (
            (build_xlsx, ".xlsx", (".xls", ".ods"), 5000, "rows"),
            (build_docx, ".docx", (".doc", ".odt", ".rtf"), 500, "paragraphs"),
            (build_pptx, ".pptx", (".ppt", ".odp"), 50, "slides"),
        )
        for suffix in suffixes
        if libreoffice.IS_INSTALLED
    ),
)
