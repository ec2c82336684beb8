"""Gives a PDF table that continues another its header, open row group and caption."""

import re
from dataclasses import replace
from itertools import pairwise

from app.providers.parsers.pdf.lines import Line, join_lines
from app.providers.parsers.pdf.table import Table
from app.providers.parsers.pdf.table_columns import find_overlapped_columns
from app.providers.parsers.row_groups import GROUP_SEPARATOR

_MAX_CAPTION_LINES = 6
_MAX_CAPTION_BLOCKS = 3
_MAX_CAPTION_CHARACTERS = 300
_FOOTER_PATTERN = re.compile(r".{0,80}\d|\d.{0,80}")
_SENTENCE_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z\d)]{2}\.) (?=[A-Z])")


def link_continued_tables(pages: list[list[Line]]) -> list[list[Line]]:
    """Return `pages`, which have no running headers or footers, with each continued table completed."""
    linked_pages = []
    previous: Table | None = None
    previous_caption: list[str] = []
    for page in pages:
        lines = list(page)
        for index, line in enumerate(lines):
            if line.table is None:
                continue
            table = line.table
            is_adjacent = index == 0 or lines[index - 1].table is previous
            caption = _extract_caption(lines[:index])
            if previous and is_adjacent and _continue_table(table, previous, is_new_page=index == 0):
                table.caption = list(dict.fromkeys([*previous_caption, *table.caption]))
                lines[index] = replace(line, text=table.format_text())
            previous, previous_caption = table, caption + table.caption
        if not _ends_with_table(lines):
            previous = None
        linked_pages.append(lines)
    return linked_pages


def _ends_with_table(lines: list[Line]) -> bool:
    """Return whether no text follows the last table of `lines`, other than small notes and a page number."""
    index = max((index for index, line in enumerate(lines) if line.table), default=None)
    return index is not None and all(
        line.font_size < lines[index].font_size
        or (line is lines[-1] and _FOOTER_PATTERN.fullmatch(line.text))
        for line in lines[index + 1 :]
    )


def _continue_table(table: Table, previous: Table, is_new_page: bool) -> bool:
    """Give `table` the headers and open group of `previous` that it lacks. Return whether it continues it."""
    overlaps = [find_overlapped_columns(column, previous.columns) for column in table.columns]
    has_same_columns = overlaps == [range(index, index + 1) for index in range(len(previous.columns))]
    is_header_a_row = not table.is_header_certain and previous.headers not in ([], table.headers)
    if is_new_page and has_same_columns and table.headers and is_header_a_row:
        table.rows.insert(0, table.headers)
        table.headers = []
    if table.headers:
        if len(table.columns) != len(previous.columns) or not _has_similar_headers(table, previous):
            return False
    elif has_same_columns:
        if is_new_page:
            table.headers = previous.headers
    else:
        return False
    if is_new_page and table.headers == previous.headers and previous.open_group:
        for row in table.rows[: table.ungrouped_row_count]:
            row[0] = GROUP_SEPARATOR.join(filter(None, (previous.open_group, row[0])))
        if table.ungrouped_row_count == len(table.rows):
            table.open_group = previous.open_group
    return True


def _has_similar_headers(table: Table, previous: Table) -> bool:
    """Return whether each column's header shares its last word, digits aside, with that of `previous`."""
    words = [
        [re.sub(r"\d", "0", name.rpartition(" ")[2]) for name in t.headers[1:]] for t in (table, previous)
    ]
    return words[0] == words[1]


def _extract_caption(lines: list[Line]) -> list[str]:
    """Return the titles, scale statement and introductory sentence that `lines` end with."""
    start = max((index + 1 for index, line in enumerate(lines) if line.is_table), default=0)
    lines = lines[start:][-_MAX_CAPTION_LINES:]
    paragraphs = [[line.text] for line in lines[:1]]
    for upper, lower in pairwise(lines):
        if upper.baseline - lower.baseline > 1.5 * lower.font_size or upper.is_bold != lower.is_bold:
            paragraphs.append([])
        paragraphs[-1].append(lower.text)
    caption: list[str] = []
    for texts in paragraphs[::-1][:_MAX_CAPTION_BLOCKS]:
        *earlier_sentences, sentence = _SENTENCE_BOUNDARY_PATTERN.split(join_lines(texts))
        is_prose = sentence.endswith(".") and not sentence.endswith(").")
        if len(sentence) > _MAX_CAPTION_CHARACTERS or (is_prose and (caption or earlier_sentences)):
            break
        caption.insert(0, sentence)
        if earlier_sentences:
            break
    return caption
