"""Tests for the EML and MSG parsers."""

from datetime import date

import compressed_rtf
import pytest

from app.errors import UnreadableFile
from app.providers.parsers import read_file
from app.providers.parsers.unpacking import unpack_container
from tests.providers.parsers.compound_files import build_compound_file, build_msg_storage
from tests.providers.parsers.samples import create_email

HEADER_TEXT = (
    "From: Zoë Lane <zoe@borealis.example>\n\nTo: bo@delta.example\n\n"
    "Date: 2025-05-06 23:30-07:00\n\nSubject: Kiln order\n\n"
)
SUBJECT, BODY, RTF_BODY, HTML_BODY = 0x0037, 0x1000, 0x1009, 0x1013


def build_msg(properties, **children):
    headers = {
        SUBJECT: "Kiln order",
        0x0C1A: "Zoë Lane",
        0x5D01: "zoe@borealis.example",
        0x007D: "Date: Tue, 06 May 2025 23:30:00 -0700\r\n",
    }
    children["__recip_version1.0_#00000000"] = build_msg_storage({0x0C15: 1, 0x3003: "bo@delta.example"}, 8)
    return build_compound_file(build_msg_storage(headers | properties, **children))


@pytest.mark.parametrize(
    "data", [create_email("Ships in May.").as_bytes(), build_msg({BODY: "Ships in May."})], ids=["eml", "msg"]
)
def test_headers_and_body_are_stored(data):
    document = read_file(data, "a.eml")
    assert document.text == HEADER_TEXT + "Ships in May."
    assert (document.title, document.published_at) == ("Kiln order", date(2025, 5, 6))


def test_html_alternative_is_preferred_and_logos_are_skipped():
    email = create_email("The price is $99 $49.")
    email.add_alternative("<p>The price is <s>$99</s> $49.</p>", subtype="html")
    email.get_body().add_related(b"GIF89a", "image", "gif", cid="<logo>")
    document = read_file(email.as_bytes(), "a.eml")
    assert (document.text, document.unread) == (HEADER_TEXT + "The price is ~~$99~~ $49.", ())


def test_flowed_text_in_a_legacy_charset_is_joined():
    data = b"Subject: A\nContent-Type: text/plain; charset=cp1252; format=flowed\n\nIt costs \r\n\x805."
    assert read_file(data, "a.eml").text == "Subject: A\n\nIt costs €5."


def test_attachments_of_a_single_document_are_unread():
    document = read_file(
        create_email(attachments=[("a.pdf", b"%PDF-")]).as_bytes(), "/mail", "message/rfc822"
    )
    assert [part.name for part in document.unread] == ["attachment a.pdf"]


def test_encrypted_body_is_named():
    data = b"Subject: A\nContent-Type: application/pkcs7-mime; name=smime.p7m\n\nMIAGCSqGSIb3"
    _, body = unpack_container(data, "a.eml", None)
    assert body.path == "a.eml/smime.p7m" and "decrypted" in body.error


def test_text_without_headers_is_rejected():
    with pytest.raises(UnreadableFile, match="no message headers"):
        read_file(b"Only a sentence.", "a.eml")


@pytest.mark.parametrize(
    "properties",
    [
        {HTML_BODY: "<p>Now <s>€99</s> €49</p>".encode("cp1252"), 0x3FDE: 1252},
        {RTF_BODY: compressed_rtf.compress(rb"{\rtf1\ansi\ansicpg1252 Now {\strike \'8099} \'8049\par}")},
        {
            RTF_BODY: compressed_rtf.compress(
                rb"{\rtf1\ansi\ansicpg1252\fromhtml1{\fonttbl{\f0 Arial;}}{\*\htmltag64 <p>}"
                rb"\htmlrtf {\b x\htmlrtf0 Now {\*\htmltag84 <s>}\'8099{\*\htmltag92 </s>} "
                rb"\u8364?49\htmlrtf }\htmlrtf0 {\*\htmltag72 </p>}}"
            )
        },
    ],
    ids=["html", "rtf", "html in rtf"],
)
def test_msg_rich_body_is_preferred(properties):
    data = build_msg({BODY: "Now €99 €49"} | properties)
    assert read_file(data, "a.msg").text == HEADER_TEXT + "Now ~~€99~~ €49"


def test_msg_attachments_and_embedded_messages_are_unpacked():
    embedded_message = build_msg_storage({SUBJECT: "Quote", BODY: "Net 30."}, 24)
    children = {
        "__attach_version1.0_#00000000": build_msg_storage({0x3707: "Prés.txt", 0x3701: b"Terms."}, 8),
        "__attach_version1.0_#00000001": build_msg_storage(
            {}, 8, **{"__substg1.0_3701000D": embedded_message}
        ),
    }
    _, attachment, message = unpack_container(build_msg({BODY: "See both."}, **children), "a.msg", None)
    assert (attachment.path, attachment.data) == ("a.msg/Prés.txt", b"Terms.")
    assert read_file(message.data, message.path).text == "Subject: Quote\n\nNet 30."
