"""Tests for symbol fonts in the Windows-1252 text of DOC files, which LibreOffice never writes."""

from io import BytesIO
from struct import pack, pack_into

import pytest
from olefile import OleFileIO

from app.providers.parsers.doc_symbols import decode_doc_symbols
from tests.providers.parsers.compound_files import build_compound_file

TEXT_OFFSET, PAGE_OFFSET = 1024, 1536


def build_doc(text, font):
    """Return the parts of a DOC file that locate `text`, whose third character is in `font`."""
    stream, table = bytearray(4096), b""
    pack_into("<2H", stream, 0, 0xA5EC, 0xC1)
    stream[TEXT_OFFSET : TEXT_OFFSET + len(text)] = text
    run_offsets = (TEXT_OFFSET + offset for offset in (0, 2, 3, len(text)))
    pack_into("<4I3B", stream, PAGE_OFFSET, *run_offsets, 0, 50, 0)
    pack_into("<B2H", stream, PAGE_OFFSET + 100, 4, 0x4A4F, 0)
    stream[PAGE_OFFSET + 511] = 3
    font_entry = bytes(39) + f"{font}\0".encode("utf-16-le")
    structures = {
        0xFA: pack("<3I", TEXT_OFFSET, TEXT_OFFSET + len(text), PAGE_OFFSET // 512),
        0x112: pack("<2HB", 1, 0, len(font_entry)) + font_entry,
        0x1A2: pack("<B3IHIH", 2, 16, 0, len(text), 0, 1 << 30 | 2 * TEXT_OFFSET, 0),
    }
    for header_offset, structure in structures.items():
        pack_into("<2I", stream, header_offset, len(table), len(structure))
        table += structure
    return build_compound_file({"WordDocument": bytes(stream), "0Table": table})


@pytest.mark.parametrize(
    ("text", "font", "expected_text", "expected_lost_count"),
    [(b"5 ml, 2 ml", "Symbol", "5 µl, 2 ml", 0), (b"5 W", "Symbol", "5 ?", 1), (b"5 ml", "Arial", "5 ml", 0)],
)
def test_symbol_is_decoded_or_counted_as_lost(text, font, expected_text, expected_lost_count):
    data, lost_count = decode_doc_symbols(build_doc(text, font))

    with OleFileIO(BytesIO(data)) as compound_file:
        stream = compound_file.openstream("WordDocument").read()
    assert stream[TEXT_OFFSET : TEXT_OFFSET + len(text)].decode("cp1252") == expected_text
    assert lost_count == expected_lost_count
