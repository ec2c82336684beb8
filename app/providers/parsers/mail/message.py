"""Converts a MIME message to a document, and lists its attachments."""

import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from email import message_from_bytes, policy
from email.message import EmailMessage, MIMEPart
from typing import cast

from app.errors import UnreadableFile
from app.providers.document import Document, UnreadPart
from app.providers.parsers.text import decode_text
from app.providers.parsers.text_format import collapse_whitespace, join_blocks
lazy from app.providers.parsers.html.reader import extract_fragment_text

_MIN_INLINE_IMAGE_BYTES = 10_000  # Smaller inline images are logos, icons and tracking pixels.
_BODY_TYPES = ("text/plain", "text/html")
_SIGNATURE_SUBTYPES = ("pkcs7-signature", "x-pkcs7-signature", "pgp-signature", "pgp-encrypted")
_ENCRYPTED_TYPES = ("application/pkcs7-mime", "application/x-pkcs7-mime")
# A space at the end of a line is a soft line break in format=flowed text (RFC 3676), except after "--".
_SOFT_BREAK_PATTERN = re.compile(r"(?<!^--) \n(?:>+ ?)?(?=.)", re.M)


@dataclass(frozen=True, slots=True)
class Attachment:
    """An attached file. `error` is the reason why its content is unavailable."""

    name: str
    data: bytes
    media_type: str
    error: str | None = None


def parse_eml(data: bytes) -> EmailMessage:
    message = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=policy.default)
    if not any(name in message for name in ("From", "To", "Subject", "Date", "Content-Type")):
        raise UnreadableFile("The file is damaged, or is not an email: it has no message headers.")
    return message


def read_message(message: EmailMessage) -> Document:
    """Return the headers and body of `message`. Every attachment is listed in `unread`."""
    attachment_names = [attachment.name for attachment in iter_attachments(message)]
    sent_at: datetime | None = getattr(message["Date"], "datetime", None)
    fields = {
        **{name: _get_header(message, name) for name in ("From", "To", "Cc")},
        "Date": sent_at.isoformat(" ", "minutes") if sent_at else _get_header(message, "Date"),
        "Subject": _get_header(message, "Subject"),
        "Attachments": ", ".join(attachment_names),
    }
    header_blocks = [f"{name}: {value}" for name, value in fields.items() if value]
    body_blocks = [_format_body(part) for part in _iter_content_parts(message) if _is_body(part)]
    return Document(
        join_blocks([*header_blocks, *body_blocks]),
        fields["Subject"] or None,
        sent_at.date() if sent_at else None,
        unread=tuple(
            UnreadPart(f"attachment {name}", "Attachments are read only if the email is uploaded.")
            for name in attachment_names
        ),
    )


def iter_attachments(message: EmailMessage) -> Iterator[Attachment]:
    """Yield the attachments of `message`, except digital signatures and small inline images."""
    for part in _iter_content_parts(message):
        if _is_body(part) or part.get_content_subtype() in _SIGNATURE_SUBTYPES:
            continue
        media_type, name = part.get_content_type(), collapse_whitespace(part.get_filename() or "")
        if media_type == "message/rfc822" and part.is_multipart():
            attached_message = cast(list[EmailMessage], part.get_payload())[0]
            name = name or _get_header(attached_message, "Subject").replace("/", "-")[:100] or "message"
            data = attached_message.as_bytes(policy=policy.SMTPUTF8.clone(refold_source="none"))
            yield Attachment(f"{name.removesuffix('.eml')}.eml", data, media_type)
            continue
        data = _get_payload_bytes(part)
        is_inline_image = media_type.startswith("image/") and not part.is_attachment()
        if is_inline_image and len(data) < _MIN_INLINE_IMAGE_BYTES:
            continue
        error = None
        if media_type in _ENCRYPTED_TYPES or message.get_content_type() == "multipart/encrypted":
            error = "The content is in an S/MIME or PGP envelope; save the email decrypted."
        name = name or f"attachment{mimetypes.guess_extension(media_type) or ''}"
        yield Attachment(name, data, str(part.get("Content-Type", media_type)), error)


def _get_header(message: EmailMessage, name: str) -> str:
    return collapse_whitespace(", ".join(map(str, message.get_all(name, []))))


def _iter_content_parts(part: MIMEPart) -> Iterator[MIMEPart]:
    """Yield the leaf parts under `part`. Of alternative bodies, only the richest one is yielded."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    branches = [list(_iter_content_parts(child)) for child in part.iter_parts()]
    if part.get_content_subtype() == "alternative":
        # RFC 2046 orders alternatives from the plainest to the richest.
        bodies = [
            branch
            for branch in branches
            if any(_is_body(leaf) and _get_payload_bytes(leaf).strip() for leaf in branch)
        ]
        branches = bodies[-1:] or branches
    for branch in branches:
        yield from branch


def _is_body(part: MIMEPart) -> bool:
    # A multipart leaf has lost its boundary, so its whole content is the body.
    is_text = part.get_content_type() in _BODY_TYPES or part.get_content_maintype() == "multipart"
    return is_text and not part.is_attachment() and not part.get_filename()


def _get_payload_bytes(part: MIMEPart) -> bytes:
    if part.is_multipart():  # A message/* report, such as a delivery status.
        return b"\n".join(child.as_bytes() for child in cast(list[MIMEPart], part.get_payload()))
    return cast(bytes, part.get_payload(decode=True))


def _format_body(part: MIMEPart) -> str:
    data = _get_payload_bytes(part)
    if not data.strip():
        return ""
    text = decode_text(data, str(part.get("Content-Type", "")))
    if part.get_content_type() == "text/html":
        return extract_fragment_text(text)
    if str(part.get_param("format")).lower() == "flowed":
        text = _SOFT_BREAK_PATTERN.sub("" if str(part.get_param("delsp")).lower() == "yes" else " ", text)
    return text.strip()
