"""Rewrites the symbol-font characters of a DOC file as Unicode, because office-oxide reports no fonts.

In the Symbol font, "5 ml" displays as "5 µl". The structures and their offsets are those of [MS-DOC].
"""

from bisect import bisect_right
from collections.abc import Iterator
from io import BytesIO
from itertools import pairwise
from struct import unpack_from
from typing import NamedTuple

from olefile import OleFileIO

from app.providers.parsers.symbol_fonts import decode_symbols, is_symbol_font

_MIN_FORMAT_VERSION = 0xC0  # Word 97.
_ENCRYPTED_FLAG, _TABLE_1_FLAG = 0x100, 0x200
_CHARACTER_PAGES_OFFSET, _FONTS_OFFSET, _PIECES_OFFSET = 0xFA, 0x112, 0x1A2
_COMPRESSED_FLAG = 1 << 30
_PAGE_BYTES = 512
_FONT_NAME_OFFSET = 40
_FONT_PROPERTY, _SYMBOL_PROPERTY, _SPECIAL_PROPERTY = 0x4A4F, 0x6A09, 0x0855
_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, None, 3)  # By the top three bits of a property. None is variable.


class _Piece(NamedTuple):
    """A byte range of the WordDocument stream that contains text."""

    start: int
    end: int
    encoding: str


def decode_doc_symbols(data: bytes) -> tuple[bytes, int]:
    """Return the rewritten DOC file `data`, and the number of symbols that were replaced with "?".

    Characters are replaced in place, so text that is stored in Windows-1252 can hold "µ" but not "≤".
    """
    buffer = BytesIO(data)
    with OleFileIO(buffer, write_mode=True) as compound_file:
        original_stream = compound_file.openstream("WordDocument").read()
        version, flags = unpack_from("<2xH6xH", original_stream)
        if version < _MIN_FORMAT_VERSION or flags & _ENCRYPTED_FLAG:
            return data, 0
        table = compound_file.openstream("1Table" if flags & _TABLE_1_FLAG else "0Table").read()
        stream = bytearray(original_stream)
        lost_count = _replace_symbols(stream, table)
        if stream != original_stream:
            compound_file.write_stream("WordDocument", bytes(stream))
        return buffer.getvalue(), lost_count


def _replace_symbols(stream: bytearray, table: bytes) -> int:
    def read_structure(header_offset: int) -> bytes:
        start, size = unpack_from("<2I", stream, header_offset)
        return table[start : start + size]

    fonts = dict(enumerate(_iter_font_names(read_structure(_FONTS_OFFSET))))
    pieces = sorted(_iter_pieces(read_structure(_PIECES_OFFSET)))
    lost_count = 0
    for start, end, operand_offsets in _iter_runs(stream, read_structure(_CHARACTER_PAGES_OFFSET)):
        symbol_offset = operand_offsets.get(_SYMBOL_PROPERTY)
        font_offset = symbol_offset or operand_offsets.get(_FONT_PROPERTY)
        font = fonts.get(unpack_from("<H", stream, font_offset)[0]) if font_offset else None
        if not (symbol_offset or is_symbol_font(font)):
            continue
        if symbol_offset and (special_offset := operand_offsets.get(_SPECIAL_PROPERTY)):
            stream[special_offset] = 0
        index = bisect_right(pieces, start, key=lambda piece: piece.end)
        while index < len(pieces) and (piece := pieces[index]).start < end:
            index += 1
            span = slice(max(start, piece.start), min(end, piece.end))
            text = stream[span].decode(piece.encoding, "replace")
            if symbol_offset:  # Insert > Symbol stores "(" in the text, and the character in the property.
                text = text.replace("(", chr(unpack_from("<H", stream, symbol_offset + 2)[0]))
            text = decode_symbols(text, font)
            encoded_text = text.encode(piece.encoding, "replace")
            lost_count += encoded_text.decode(piece.encoding).count("?") - text.count("?")
            memoryview(stream)[span] = encoded_text
    return lost_count


def _iter_font_names(font_table: bytes) -> Iterator[str]:
    offset = 4
    while offset < len(font_table):
        end = offset + 1 + font_table[offset]
        yield font_table[offset + _FONT_NAME_OFFSET : end].decode("utf-16-le", "ignore").partition("\0")[0]
        offset = end


def _iter_pieces(piece_table: bytes) -> Iterator[_Piece]:
    offset = 0
    while piece_table[offset] == 1:  # Property lists precede the pieces.
        offset += 3 + unpack_from("<H", piece_table, offset + 1)[0]
    count = unpack_from("<I", piece_table, offset + 1)[0] // 12
    positions = unpack_from(f"<{count + 1}I", piece_table, offset + 5)
    for index, (first, stop) in enumerate(pairwise(positions)):
        (start,) = unpack_from("<2xI", piece_table, offset + 9 + 4 * count + 8 * index)
        if start & _COMPRESSED_FLAG:
            start = (start - _COMPRESSED_FLAG) // 2
            yield _Piece(start, start + stop - first, "cp1252")
        else:
            yield _Piece(start, start + 2 * (stop - first), "utf-16-le")


def _iter_runs(stream: bytearray, page_table: bytes) -> Iterator[tuple[int, int, dict[int, int]]]:
    """Yield the byte range of each formatted run, and the offset of the operand of each of its properties."""
    page_count = len(page_table) // 8
    for page_number in unpack_from(f"<{page_count}I", page_table, 4 * page_count + 4):
        page = page_number * _PAGE_BYTES
        run_count = stream[page + _PAGE_BYTES - 1]
        for index, (start, end) in enumerate(pairwise(unpack_from(f"<{run_count + 1}I", stream, page))):
            if word_offset := stream[page + 4 * (run_count + 1) + index]:
                yield start, end, dict(_iter_properties(stream, page + 2 * word_offset))


def _iter_properties(stream: bytearray, list_offset: int) -> Iterator[tuple[int, int]]:
    offset, end = list_offset + 1, list_offset + 1 + stream[list_offset]
    while offset + 2 < end:
        (code,) = unpack_from("<H", stream, offset)
        yield code, offset + 2
        offset += 2 + (_OPERAND_SIZES[code >> 13] or 1 + stream[offset + 2])
