"""A minimal writer of OLE compound files ([MS-CFB]), the container of MSG and legacy Office files."""

import struct

SECTOR_BYTES, MINI_SECTOR_BYTES = 4096, 64
FREE, END_OF_CHAIN, FAT_SECTOR = 0xFFFFFFFF, 0xFFFFFFFE, 0xFFFFFFFD
STORAGE, STREAM, ROOT = 1, 2, 5


class SectorAllocator:
    def __init__(self, sector_bytes):
        self.sector_bytes, self.data, self.table = sector_bytes, bytearray(), []

    def append_chain(self, content):
        """Store `content`, and return the index of its first sector."""
        if not content:
            return END_OF_CHAIN
        start, count = len(self.table), -(-len(content) // self.sector_bytes)
        self.table += [*range(start + 1, start + count), END_OF_CHAIN]
        self.data += content.ljust(count * self.sector_bytes, b"\0")
        return start

    def pack_table(self):
        entries = self.table + [FREE] * (-len(self.table) % (SECTOR_BYTES // 4))
        return struct.pack(f"<{len(entries)}I", *entries)


def build_compound_file(tree):
    """Return a compound file of `tree`, which maps a name to bytes (a stream) or to a dict (a storage)."""
    sectors, mini_sectors = SectorAllocator(SECTOR_BYTES), SectorAllocator(MINI_SECTOR_BYTES)
    entries = [None]

    def add_entries(children):
        sibling = FREE
        for name, content in children.items():
            if isinstance(content, dict):
                entry = pack_entry(name, STORAGE, sibling, add_entries(content), 0, 0)
            else:
                start = (mini_sectors if len(content) < SECTOR_BYTES else sectors).append_chain(content)
                entry = pack_entry(name, STREAM, sibling, FREE, start, len(content))
            sibling = len(entries)
            entries.append(entry)
        return sibling

    first_child = add_entries(tree)
    mini_stream_start = sectors.append_chain(mini_sectors.data)
    entries[0] = pack_entry("Root Entry", ROOT, FREE, first_child, mini_stream_start, len(mini_sectors.data))
    mini_table = mini_sectors.pack_table()
    mini_table_start, directory_start = map(sectors.append_chain, (mini_table, b"".join(entries)))
    table_start, table_count = len(sectors.table), len(sectors.table) // 1023 + 1
    sectors.table += [FAT_SECTOR] * table_count
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H6x9I109I",
        *(0x3E, 4, 0xFFFE, 12, 6, 0, table_count, directory_start, 0, SECTOR_BYTES),
        *(mini_table_start, len(mini_table) // SECTOR_BYTES, END_OF_CHAIN, 0),
        *range(table_start, table_start + table_count),
        *[FREE] * (109 - table_count),
    )
    return header.ljust(SECTOR_BYTES, b"\0") + bytes(sectors.data) + sectors.pack_table()


def pack_entry(name, entry_type, sibling, child, start, size):
    encoded_name = f"{name}\0".encode("utf-16-le")
    fields = encoded_name, len(encoded_name), entry_type, 1, FREE, sibling, child, start, size
    return struct.pack("<64sHBB3I36xIQ", *fields)


def build_msg_storage(properties, header_bytes=32, **children):
    """Return the streams of a MAPI object. `properties` maps a property ID to a str, bytes or an int."""
    streams, records = dict(children), bytes(header_bytes)
    for property_id, value in properties.items():
        if isinstance(value, str):
            streams[f"__substg1.0_{property_id:04X}001F"] = value.encode("utf-16-le")
        elif isinstance(value, bytes):
            streams[f"__substg1.0_{property_id:04X}0102"] = value
        else:
            records += struct.pack("<HH4xQ", 3 if value < 2**32 else 0x40, property_id, value)
    return {**streams, "__properties_version1.0": records}
