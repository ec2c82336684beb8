"""Inserts sources into the full-text index and deletes them, and manages its shards."""

import hashlib
import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from app.evidence.chunking.splitter import split_passages_with_parents
from app.evidence.indexing.fts_schema import POSITION_BITS, SHARD_SCHEMA, SLOT_BITS
from app.evidence.indexing.title_entities import extract_title_entities
from app.evidence.text.languages import detect_stemming_language
from app.evidence.text.strikethrough import mask_struck_text
from app.evidence.text.tokenizer import build_marked_token_strings, build_token_string, tokenize_text

# Deleting a source rewrites the FTS5 table that contains it, so the terms are sharded (`volumes` in the
# schema). A shard contains at most this total length of body terms (about 12,000 passages), or a single
# source.
MAX_SHARD_LENGTH = 4_000_000
# Splits "OspreyContract_v1.2" at separators and between a lowercase and a capitalized word.
_FILENAME_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]{3,}(?=[A-Z][a-z]|\d)|(?:[^\s_./-]|(?<=\d)\.(?=\d))+")
_TERMS_IN_SLOTS_SQL = (
    "p.key, head, body, stems FROM json_each(?) CROSS JOIN passages p"
    f" ON p.key BETWEEN value << {POSITION_BITS} AND (value << {POSITION_BITS}) + {(1 << POSITION_BITS) - 1}"
)


@dataclass(frozen=True)
class SourceText:
    """A source to index. With `paged`, form feeds in `text` are page breaks."""

    source_id: str
    title: str
    text: str
    paged: bool = False
    filename: str | None = None


class FtsWriter:
    """Writes to an index through `connection`, within the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def replace_sources(self, texts_by_id: Mapping[str, SourceText]) -> None:
        self.delete_sources(texts_by_id)
        last_shard = max(0, len(self._get_shard_lengths()) - 1)
        shard_slots = [
            self._insert_source(texts_by_id[source_id])
            for source_id in sorted(texts_by_id, key=_hash_source_id)
        ]
        # FTS5 writes a new segment for each statement, and whenever keys decrease.
        for shard, slots in _group_slots_by_shard(shard_slots):
            self._db.execute(
                f"INSERT INTO search{shard} (rowid, head, body, stems) SELECT {_TERMS_IN_SLOTS_SQL}", [slots]
            )
        # A search reads every segment, so merge the segments of each shard that has just become full.
        for shard in range(last_shard, len(self._get_shard_lengths()) - 1):
            self._merge_segments(shard)

    def _insert_source(self, text: SourceText) -> tuple[int, int]:
        """Insert a source's rows, except its FTS5 terms, and return its `(shard, slot)`."""
        slot = _hash_source_id(text.source_id)
        while self._db.execute("SELECT 1 FROM sources WHERE slot = ?", (slot,)).fetchone():
            slot = (slot + 1) % (1 << SLOT_BITS)
        passages_with_parents = split_passages_with_parents(text.source_id, text.text, text.title, text.paged)
        passages = [passage for passage, _ in passages_with_parents]
        source_label = _build_source_label(text)
        live_texts = [mask_struck_text(passage.text) for passage in passages]
        bodies = build_marked_token_strings(live_texts)
        language = detect_stemming_language(text.text)
        body_stems = build_marked_token_strings(live_texts, language) if language else []
        rows = []
        labels, heading_terms, heading_stems = None, "", ""
        for position, ((passage, parent), body_terms) in enumerate(
            zip(passages_with_parents, bodies, strict=True)
        ):
            section = passage.section
            starts_section = (parent, section) != labels
            if starts_section:
                labels = parent, section
                heading = " ".join(
                    [source_label, *(label for label in labels if label and label not in text.title)]
                )
                heading_terms = build_token_string(heading)
                heading_stems = build_token_string(heading, language) if language else ""
            key = (slot << POSITION_BITS) + position
            gap_text = "" if starts_section else text.text[passages[position - 1].end : passage.start]
            gap = gap_text if gap_text.isspace() and "\f" not in gap_text else None
            rows.append(
                (
                    key,
                    passage.start,
                    passage.text,
                    section,
                    passage.page,
                    starts_section,
                    gap,
                    heading_terms,
                    body_terms,
                    heading_stems + body_stems[position] if language else "",
                )
            )
        entities = extract_title_entities(text.title, passages[0].text) if passages else []
        length = sum(map(len, bodies))
        shard = self._allocate_shard(length)
        self._update_shard_size(shard, len(rows), length)
        self._db.execute(
            "INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (slot, text.source_id, text.title, "\n".join(entities), shard, len(rows), length, language),
        )
        self._db.executemany("INSERT INTO subjects VALUES (?, ?)", [(entity, slot) for entity in entities])
        self._db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        return shard, slot

    def _get_shard_lengths(self) -> list[int]:
        return [length for (length,) in self._db.execute("SELECT length FROM volumes ORDER BY volume")]

    def _allocate_shard(self, length: int) -> int:
        """Return the first shard that is empty or has capacity for `length`, creating one if needed."""
        shard_lengths = self._get_shard_lengths()
        for shard, shard_length in enumerate(shard_lengths):
            if not shard_length or shard_length + length <= MAX_SHARD_LENGTH:
                return shard
        for statement in SHARD_SCHEMA:
            self._db.execute(statement.format(len(shard_lengths)))
        return len(shard_lengths)

    def _update_shard_size(self, shard: int, passage_delta: int, length_delta: int) -> None:
        self._db.execute(
            "UPDATE volumes SET passages = passages + ?, length = length + ? WHERE volume = ?",
            (passage_delta, length_delta, shard),
        )

    def delete_sources(self, source_ids: Iterable[str]) -> None:
        shard_slots = []
        for source_id in source_ids:
            for shard, slot, entities, passage_count, length in self._db.execute(
                "DELETE FROM sources WHERE source_id = ? RETURNING volume, slot, subjects, passages, length",
                (source_id,),
            ).fetchall():
                self._update_shard_size(shard, -passage_count, -length)
                self._db.executemany(
                    "DELETE FROM subjects WHERE name = ? AND slot = ?",
                    [(entity, slot) for entity in entities.splitlines()],
                )
                shard_slots.append((shard, slot))
        for shard, slots in _group_slots_by_shard(shard_slots):
            table_name = f"search{shard}"
            for statement in (
                f"INSERT INTO {table_name} ({table_name}, rowid, head, body, stems) "
                f"SELECT 'delete', {_TERMS_IN_SLOTS_SQL}",
                f"DELETE FROM passages WHERE key IN (SELECT key FROM (SELECT {_TERMS_IN_SLOTS_SQL}))",
            ):
                self._db.execute(statement, [slots])
            # FTS5 retains deleted terms until its segments are merged. Its `secure-delete` option is faster,
            # but can leave a term behind as the key of a page.
            self._merge_segments(shard)

    def _merge_segments(self, shard: int) -> None:
        self._db.execute(f"INSERT INTO search{shard} (search{shard}) VALUES ('optimize')")


def _build_source_label(text: SourceText) -> str:
    """Return the title, followed by the words of the file's name and directories that the title lacks."""
    if not text.filename:
        return text.title
    title_terms = set(tokenize_text(text.title))
    path = text.filename.removesuffix(PurePosixPath(text.filename).suffix)
    words = _FILENAME_WORD_PATTERN.findall(path)
    return " ".join(
        [text.title, *(word for word in words if not title_terms.issuperset(tokenize_text(word)))]
    )


def _group_slots_by_shard(sources: Iterable[tuple[int, int]]) -> list[tuple[int, str]]:
    """Group `(shard, slot)` pairs by shard, with each shard's slots as a sorted JSON array."""
    slots = defaultdict(list)
    for shard, slot in sorted(sources):
        slots[shard].append(slot)
    return [(shard, json.dumps(shard_slots)) for shard, shard_slots in slots.items()]


def _hash_source_id(source_id: str) -> int:
    """Return the preferred slot for `source_id`."""
    digest = hashlib.blake2b(source_id.encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> (64 - SLOT_BITS)
