"""Splits stored text into self-contained passages."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter, itemgetter

from app.evidence.chunking.block_classification import (
    MAX_BARE_LIST_ITEMS,
    STATEMENT_PATTERN,
    is_preamble,
    is_self_contained,
    is_titled_snippet,
)
from app.evidence.chunking.block_grouping import group_blocks
from app.evidence.chunking.heading_hierarchy import iter_heading_parents
from app.evidence.chunking.numbered_clauses import (
    is_next_section,
    is_table_of_contents,
    reclassify_numbered_blocks,
)
from app.evidence.chunking.passage_size import (
    MAX_PASSAGE_SIZE,
    merge_spans,
    replace_line_breaks,
    split_block,
)
from app.evidence.passage import Passage
from app.evidence.tables.captions import add_row_label, format_table_label, locate_tables
from app.evidence.text.block_parser import TextBlock, is_sentence_end, parse_blocks
from app.evidence.text.markup import format_label
from app.evidence.text.sentences import find_sentence_spans
from app.evidence.text.strikethrough import mask_struck_text

_NAVIGATION_HEADING_PATTERN = re.compile(
    r"(?:see also|(?:table of )?contents|index|navigation|menu|related \w+|(?:previous|next) topic"
    r"|目录|目次):?",
    re.IGNORECASE,
)
# The caption of a box (an admonition or an illustration). The enclosing section continues after the box.
ADMONITION_REGEX = "Note|Tip|Hint|Warning|Caution|Important|Hinweis|Tipp|注意|提示|警告|小心|重要"
_BOX_CAPTION_PATTERN = re.compile(rf"#+ (?:{ADMONITION_REGEX}|(?:Figure|Fig\.|Abbildung|图|図) ?\d.*)")
_NUMBER_ONLY_PATTERN = re.compile(r"\W*\d[\W\d]*")


def split_passages(source_id: str, text: str, title: str, paged: bool) -> list[Passage]:
    """Return the passages of `text` in reading order. Two overlap only if both need the same paragraph.

    With `paged`, form feeds are page breaks and each passage gets a page number.
    """
    return [passage for passage, _ in split_passages_with_parents(source_id, text, title, paged)]


def split_passages_with_parents(
    source_id: str, text: str, title: str, paged: bool
) -> list[tuple[Passage, str]]:
    """Return each passage with the parent heading of its section, which is a heading or a defined term."""
    blocks = reclassify_numbered_blocks(text, parse_blocks(text))
    headings = (
        block
        for block in blocks
        if block.kind == "heading" and not _BOX_CAPTION_PATTERN.fullmatch(text, block.start, block.end)
    )
    outline = [(0, "", ""), *iter_heading_parents(text, headings)]
    tables = locate_tables(text, blocks) if "|" in text else []
    has_struck_text = "~~" in text
    passages = []
    page, counted_offset = 1, 0
    for section, start, end in _find_passage_spans(text, blocks):
        if has_struck_text and not any(map(str.isalpha, mask_struck_text(text[start:end]))):
            continue
        if paged:
            page += text.count("\f", counted_offset, start)
            counted_offset = start
        label = section
        if tables and (index := bisect_right(tables, start, key=attrgetter("end"))) < len(tables):
            label = format_table_label(text, tables[index], section) if tables[index].start < end else section
            rows = tables[index].rows
            row = rows[max(0, bisect_right(rows, start, key=attrgetter("start")) - 1)]
            if row.start < start < row.end:
                label = add_row_label(label, text[row.start : start])
        passage = Passage(source_id, start, end, text[start:end], title, label, page if paged else None)
        _, heading, parent_heading = outline[bisect_right(outline, start, key=itemgetter(0)) - 1]
        passages.append((passage, parent_heading if section == heading else heading))
    return passages


def _find_passage_spans(text: str, blocks: list[TextBlock]) -> list[tuple[str | None, int, int]]:
    """Return `(section label, start, end)` for each passage."""
    spans: list[tuple[str | None, int, int]] = []
    if "\f" in text:
        blocks = list(_merge_across_page_breaks(text, blocks))
    footnotes_start = _find_footnotes_start(text, blocks)
    for heading, title, body in _iter_sections(text, blocks):
        section = (format_label(text[heading.start : heading.end]) or None) if heading else None
        if (
            title is not heading
            and title
            and section
            and _NUMBER_ONLY_PATTERN.fullmatch(section)
            and body[0].start < footnotes_start
        ):
            # A term that is only a number is meaningless without its heading.
            section = f"{format_label(text[title.start : title.end])}: {section.rstrip(':')}"
        is_navigation = bool(section and _NAVIGATION_HEADING_PATTERN.fullmatch(section))
        groups = group_blocks(text, body) if len(body) > 1 else [body]
        for group in groups:
            while len(group) > 1 and is_preamble(text, group[0], group[1]):
                del group[0]
            start, end = group[0].start, group[-1].end
            if is_navigation and not STATEMENT_PATTERN.search(text, start, end):
                continue
            if is_self_contained(text, group, len(groups) == 1 and heading is not None):
                spans.append((section, start, end))
            elif heading and len(groups) == 1 and is_titled_snippet(text, heading, group):
                spans.append((section, heading.start, end))
    return spans or _find_fallback_spans(text, blocks)


def _find_footnotes_start(text: str, blocks: list[TextBlock]) -> int:
    """Return the offset of the trailing footnotes, numbered from 1, or `len(text)` if there are none.

    Footnotes do not belong to the last section.
    """
    for block in reversed(blocks):
        if not block.indent:
            block_text = text[block.start : block.end]
            if block.kind != "term" or not block_text.isdecimal():
                break
            if block_text == "1":
                return block.start
    return len(text)


def _find_fallback_spans(text: str, blocks: list[TextBlock]) -> list[tuple[str | None, int, int]]:
    """Return spans for a text that has no self-contained passage, such as a short text file or source code.

    A long list of bare entries is an index page and gets no spans.
    """
    content_blocks = [block for block in blocks if block.kind not in ("heading", "markup")]
    if len(content_blocks) > MAX_BARE_LIST_ITEMS and all(block.kind != "code" for block in content_blocks):
        return []
    split_blocks = [part for block in content_blocks for part in split_block(text, block)]
    return [
        (None, start, end)
        for start, end in merge_spans(text, [(part.start, part.end) for part in split_blocks])
    ]


def _merge_across_page_breaks(text: str, blocks: list[TextBlock]) -> Iterator[TextBlock]:
    """Move the end of a sentence that crosses a page break into the block where the sentence starts."""
    pending_block = None
    for block in blocks:
        if (
            pending_block
            and block.kind == "prose"
            and pending_block.kind in ("prose", "item")
            and text[block.start].islower()
            and "\f" in text[pending_block.end : block.start]
            and not is_sentence_end(text, pending_block.end)
        ):
            first, *rest = find_sentence_spans(replace_line_breaks(text[block.start : block.end]))
            pending_block = replace(pending_block, end=block.start + first[1])
            if not rest:
                continue
            block = replace(block, start=block.start + rest[0][0])
        if pending_block:
            yield pending_block
        pending_block = block
    if pending_block:
        yield pending_block


def _iter_sections(
    text: str, blocks: list[TextBlock]
) -> Iterator[tuple[TextBlock | None, TextBlock | None, list[TextBlock]]]:
    """Yield `(nearest heading, outermost heading, blocks)` for each section. A defined term counts as a
    heading.
    """
    ancestors: list[TextBlock] = []
    body: list[TextBlock] = []

    def build_section() -> tuple[TextBlock | None, TextBlock | None, list[TextBlock]]:
        return (ancestors[-1], ancestors[0], body) if ancestors else (None, None, body)

    for block in blocks:
        kind = block.kind
        if kind == "markup" and not is_table_of_contents(text, block):
            continue
        if kind == "markup" or (
            kind == "heading" and ancestors and _BOX_CAPTION_PATTERN.fullmatch(text, block.start, block.end)
        ):
            if body:
                yield build_section()
                body = []
            continue
        starts_section = kind == "heading" or kind == "term"
        if starts_section or (
            ancestors and ancestors[-1].kind == "term" and block.indent <= ancestors[-1].indent
        ):
            if body:
                yield build_section()
                body = []
            elif (
                kind == "term"
                and ancestors
                and ancestors[-1].kind == "term"
                and ancestors[-1].indent == block.indent
            ):
                block = replace(block, start=ancestors[-1].start)
            while ancestors and (
                kind == "heading" or (ancestors[-1].kind == "term" and block.indent <= ancestors[-1].indent)
            ):
                ancestors.pop()
        elif ancestors and text[block.start].isdigit() and is_next_section(text, ancestors[0], block):
            if body:
                yield build_section()
            ancestors, body = [], []
        if starts_section:
            ancestors.append(block)
        elif block.end - block.start < MAX_PASSAGE_SIZE // 4:
            body.append(block)
        else:
            body += split_block(text, block)
    if body:
        yield build_section()
