"""Builders of small sample files about fictional companies."""

from email.message import EmailMessage
from io import BytesIO
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import pptx
import xlsxwriter
from fpdf import FPDF


def save_to_bytes(document):
    buffer = BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def create_pdf():
    pdf = FPDF()
    pdf.set_font("helvetica", size=10)
    pdf.add_page()
    return pdf


def build_workbook(fill_workbook):
    """Return the bytes of an XLSX file that `fill_workbook(workbook)` populates."""
    buffer = BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        fill_workbook(workbook)
    return buffer.getvalue()


def build_archive(members):
    """Return a ZIP archive of `members`, a mapping from path to content."""
    buffer = BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for path, content in members.items():
            archive.writestr(path, content)
    return buffer.getvalue()


def build_epub(chapters, extra_members=None):
    """Return an EPUB book of `chapters`, a mapping from file name to the markup of its body."""
    items = "".join(f'<item id="c{index}" href="{quote(name)}"/>' for index, name in enumerate(chapters))
    references = "".join(f'<itemref idref="c{index}"/>' for index in range(len(chapters)))
    members = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfile full-path="book/package.opf"/></container>',
        "book/package.opf": "<package><metadata><title>Kiln guide</title><date>2024-03-09</date></metadata>"
        f"<manifest>{items}</manifest><spine>{references}</spine></package>",
    }
    for name, body in chapters.items():
        members[f"book/{name}"] = f"<html><head><title/></head><body>{body}</body></html>"
    return build_archive(members | (extra_members or {}))


def build_opendocument(kind, body, extra_members=None):
    """Return an OpenDocument file. `kind` is "text" or "spreadsheet"."""
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    members = {
        "mimetype": f"application/vnd.oasis.opendocument.{kind}",
        "content.xml": f"<office:document-content {namespaces}><office:body><office:{kind}>{body}"
        f"</office:{kind}></office:body></office:document-content>",
    }
    return build_archive(members | (extra_members or {}))


def create_email(body="The kilns ship in May.", attachments=()):
    """Return a message with `attachments`, a sequence of (file name, bytes)."""
    message = EmailMessage()
    message["From"], message["To"] = "Zoë Lane <zoe@borealis.example>", "bo@delta.example"
    message["Date"], message["Subject"] = "Tue, 06 May 2025 23:30:00 -0700", "Kiln order"
    message.set_content(body)
    for name, data in attachments:
        message.add_attachment(data, "application", "octet-stream", filename=name)
    return message


def _build_pdf():
    pdf = create_pdf()
    pdf.multi_cell(0, 5, "Borealis sells kilns. " * 30)
    return bytes(pdf.output())


def _build_docx():
    document = docx.Document()
    document.add_paragraph("Borealis sells kilns.")
    return save_to_bytes(document)


def _build_pptx():
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Borealis"
    return save_to_bytes(deck)


SAMPLE_BUILDERS = {
    "a.md": lambda: b"# Borealis\n\nIt sells kilns.\n",
    "a.html": lambda: b"<h1>Borealis</h1><ul><li>Kilns</ul><table><tr><th>A<th>B<tr><td>1<td>2</table>",
    "a.csv": lambda: b'name,staff\n"Borealis, Inc.",12\n',
    "a.eml": lambda: create_email().as_bytes(),
    "a.rtf": lambda: rb"{\rtf1\ansi Borealis sells {\strike old} kilns.\par}",
    "a.epub": lambda: build_epub({"a.xhtml": "<p>Borealis sells kilns.</p>"}),
    "a.odt": lambda: build_opendocument("text", "<text:p>Borealis sells kilns.</text:p>"),
    "a.pdf": _build_pdf,
    "a.docx": _build_docx,
    "a.pptx": _build_pptx,
    "a.xlsx": lambda: build_workbook(lambda book: book.add_worksheet().write_row(0, 0, ["Borealis", 12])),
}
