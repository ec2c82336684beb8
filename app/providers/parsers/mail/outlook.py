"""Converts an Outlook MSG file ([MS-OXMSG]) to a MIME message."""

import struct
from datetime import UTC, datetime, timedelta
from email import policy
from email.message import EmailMessage
from email.parser import HeaderParser
from email.utils import format_datetime
from enum import IntEnum
from io import BytesIO

from olefile.olefile import OleDirectoryEntry, OleFileIO
lazy import compressed_rtf

from app.providers.parsers.text import decode_text
from app.providers.parsers.text_format import collapse_whitespace
lazy from app.providers.parsers.rtf import extract_encapsulated_html, read_rtf

_FILETIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)
_HEADER_BY_RECIPIENT_TYPE = {1: "To", 2: "Cc"}
# The size of the header of the property stream depends on the kind of object that has it.
_MESSAGE_HEADER_BYTES, _EMBEDDED_MESSAGE_HEADER_BYTES, _CHILD_HEADER_BYTES = 32, 24, 8
_EMBEDDED_MESSAGE_STORAGE = "__substg1.0_3701000D"


class _Property(IntEnum):
    """MAPI property IDs, from [MS-OXPROPS]."""

    SUBJECT = 0x0037
    SUBMIT_TIME = 0x0039
    TRANSPORT_HEADERS = 0x007D
    RECIPIENT_TYPE = 0x0C15
    SENDER_NAME = 0x0C1A
    SENDER_ADDRESS = 0x0C1F
    DELIVERY_TIME = 0x0E06
    BODY = 0x1000
    RTF_BODY = 0x1009
    HTML_BODY = 0x1013
    DISPLAY_NAME = 0x3001
    ADDRESS = 0x3003
    ATTACHMENT_DATA = 0x3701
    ATTACHMENT_SHORT_NAME = 0x3704
    ATTACHMENT_NAME = 0x3707
    ATTACHMENT_MEDIA_TYPE = 0x370E
    ATTACHMENT_CONTENT_ID = 0x3712
    SMTP_ADDRESS = 0x39FE
    INTERNET_CODE_PAGE = 0x3FDE
    MESSAGE_CODE_PAGE = 0x3FFD
    SENDER_SMTP_ADDRESS = 0x5D01


class _Storage:
    """The properties of a message, a recipient or an attachment."""

    def __init__(
        self,
        file: OleFileIO,
        entry: OleDirectoryEntry,
        path: list[str],
        header_bytes: int,
        code_page: int = 0,
    ) -> None:
        self._file, self._path = file, path
        self._entries = {child.name: child for child in entry.kids}
        records = self._read_stream("__properties_version1.0")[header_bytes:]
        self._fixed_values: dict[int, int] = {
            property_id: value & 0xFFFFFFFF if property_type == 3 else value
            for property_type, property_id, value in struct.iter_unpack(
                "<HH4xQ", records[: len(records) // 16 * 16]
            )
        }
        self._code_page = (
            self.get_integer(_Property.MESSAGE_CODE_PAGE)
            or self.get_integer(_Property.INTERNET_CODE_PAGE)
            or code_page
        )

    def get_integer(self, property_id: _Property) -> int:
        return self._fixed_values.get(property_id, 0)

    def get_bytes(self, property_id: _Property) -> bytes:
        return self._read_stream(f"__substg1.0_{property_id:04X}0102")

    def get_text(self, *property_ids: _Property) -> str:
        """Return the first non-empty string among `property_ids`, or ""."""
        for property_id in property_ids:
            if data := self._read_stream(f"__substg1.0_{property_id:04X}001F"):
                return data.decode("utf-16-le", "ignore").rstrip("\0")
            if data := self._read_stream(f"__substg1.0_{property_id:04X}001E").rstrip(b"\0"):
                return decode_text(data, f"text/plain; charset=cp{self._code_page}")
        return ""

    def list_children(self, name_prefix: str, header_bytes: int = _CHILD_HEADER_BYTES) -> list[_Storage]:
        return [
            _Storage(self._file, entry, [*self._path, name], header_bytes, self._code_page)
            for name, entry in sorted(self._entries.items())
            if name.startswith(name_prefix)
        ]

    def _read_stream(self, name: str) -> bytes:
        return self._file.openstream([*self._path, name]).read() if name in self._entries else b""


def parse_msg(data: bytes) -> EmailMessage:
    with OleFileIO(BytesIO(data)) as file:
        return _build_message(_Storage(file, file.root, [], _MESSAGE_HEADER_BYTES))


def _build_message(storage: _Storage) -> EmailMessage:
    message = EmailMessage()
    for name, value in _read_headers(storage).items():
        if value:
            message[name] = collapse_whitespace(value)
    _set_body(message, storage)
    for attachment in storage.list_children("__attach_version1.0_"):
        _add_attachment(message, attachment)
    return message


def _read_headers(storage: _Storage) -> dict[str, str]:
    recipients: dict[str, list[str]] = {"To": [], "Cc": []}
    for recipient in storage.list_children("__recip_version1.0_"):
        if header := _HEADER_BY_RECIPIENT_TYPE.get(recipient.get_integer(_Property.RECIPIENT_TYPE)):
            address = recipient.get_text(_Property.SMTP_ADDRESS, _Property.ADDRESS)
            recipients[header].append(_format_address(recipient.get_text(_Property.DISPLAY_NAME), address))
    sender_address = storage.get_text(_Property.SENDER_SMTP_ADDRESS, _Property.SENDER_ADDRESS)
    return {
        "From": _format_address(storage.get_text(_Property.SENDER_NAME), sender_address),
        **{header: ", ".join(addresses) for header, addresses in recipients.items()},
        "Date": _read_date(storage),
        "Subject": storage.get_text(_Property.SUBJECT),
    }


def _format_address(name: str, address: str) -> str:
    """Return an RFC 5322 mailbox. An Exchange directory path in `address` is omitted."""
    quoted_name = '"' + name.replace("\\", "").replace('"', "") + '"'
    if "@" not in address:
        return quoted_name if name else ""
    return address if name in ("", address) else f"{quoted_name} <{address}>"


def _read_date(storage: _Storage) -> str:
    """Return the original Date header, which has the sender's time zone, or else the time sent in UTC."""
    headers = HeaderParser(policy=policy.default).parsestr(storage.get_text(_Property.TRANSPORT_HEADERS))
    if headers["Date"]:
        return str(headers["Date"])
    filetime = storage.get_integer(_Property.SUBMIT_TIME) or storage.get_integer(_Property.DELIVERY_TIME)
    return format_datetime(_FILETIME_EPOCH + timedelta(microseconds=filetime // 10)) if filetime else ""


def _set_body(message: EmailMessage, storage: _Storage) -> None:
    if html := storage.get_bytes(_Property.HTML_BODY):
        code_page = storage.get_integer(_Property.INTERNET_CODE_PAGE)
        message.set_content(decode_text(html, f"text/html; charset=cp{code_page}"), "html")
    elif markup := storage.get_text(_Property.HTML_BODY):
        message.set_content(markup, "html")
    elif b"\\fromhtml" in (rtf := _read_rtf_body(storage))[:200]:
        message.set_content(extract_encapsulated_html(rtf), "html")
    else:
        is_rich_text = rtf and b"\\fromtext" not in rtf[:200]
        message.set_content((is_rich_text and read_rtf(rtf).text) or storage.get_text(_Property.BODY))


def _read_rtf_body(storage: _Storage) -> bytes:
    data = storage.get_bytes(_Property.RTF_BODY)
    return bytes(compressed_rtf.decompress(data)).rstrip(b"\0") if data else b""


def _add_attachment(message: EmailMessage, attachment: _Storage) -> None:
    name = collapse_whitespace(
        attachment.get_text(
            _Property.ATTACHMENT_NAME, _Property.ATTACHMENT_SHORT_NAME, _Property.DISPLAY_NAME
        )
    )
    for embedded in attachment.list_children(_EMBEDDED_MESSAGE_STORAGE, _EMBEDDED_MESSAGE_HEADER_BYTES):
        if embedded.get_text(_Property.SUBJECT, _Property.BODY):  # Otherwise it is an OLE object.
            message.add_attachment(_build_message(embedded))
            return
    media_type = attachment.get_text(_Property.ATTACHMENT_MEDIA_TYPE).partition(";")[0].strip()
    main_type, _, subtype = media_type.partition("/")
    if not subtype or main_type in ("message", "multipart"):
        main_type, subtype = "application", "octet-stream"
    is_inline = main_type == "image" and attachment.get_text(_Property.ATTACHMENT_CONTENT_ID)
    message.add_attachment(
        attachment.get_bytes(_Property.ATTACHMENT_DATA),
        main_type,
        subtype,
        filename=name or "attachment",
        disposition="inline" if is_inline else "attachment",
    )
