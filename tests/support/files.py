"""Builders of fictional files to upload."""

import random
from base64 import b64encode
from email.message import EmailMessage
from io import BytesIO
from zipfile import ZipFile

from fpdf import FPDF
from PIL import Image, ImageDraw, ImageFont

BROKEN_PDF = b"%PDF-1.7\nno more"


def build_pdf(*pages):
    """Return a PDF with one page per string in `pages`. An empty string gives a page without text."""
    document = FPDF()
    document.set_font("Helvetica")
    for text in pages:
        document.add_page()
        document.multi_cell(0, text=text) if text else document.rect(10, 10, 50, 50)
    return bytes(document.output())


def build_scanned_pdf(*pages):
    """Return a PDF with one image of text for each string in `pages`."""
    images = [Image.new("L", (1700, 2200), 255) for _ in pages]
    for image, text in zip(images, pages, strict=True):
        ImageDraw.Draw(image).text((150, 200), text, font=ImageFont.load_default(40))
    images[0].save(output := BytesIO(), "PDF", resolution=200, save_all=True, append_images=images[1:])
    return output.getvalue()


def build_large_html(text, byte_count, comment=""):
    """Return a page that shows `text`, with `comment` and `byte_count` random bytes in an HTML comment."""
    padding = b64encode(random.Random(byte_count).randbytes(byte_count)).decode()
    return f"<html><body><p>{text}</p><!-- {comment} {padding} --></body></html>".encode()


def build_zip(members):
    with ZipFile(output := BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def build_email(body, attachments):
    message = EmailMessage()
    message["From"], message["Subject"] = "ada@example.org", "Timetable"
    message.set_content(body)
    for name, content in attachments.items():
        message.add_attachment(content, "application", "octet-stream", filename=name)
    return bytes(message)
