"""Removes the entries of a table of contents, which would match a question without answering it.

A price list has the same layout: labels, dot leaders and numbers. So on each page, the numbers must ascend
and be within the page count, and most of the labels must occur elsewhere in the document as lines.
The entries of an index, whose labels ascend instead, are kept as plain lines.
"""

import re
from dataclasses import replace
from itertools import pairwise

from app.providers.parsers.pdf.lines import Cell, Line

_PAGE_NUMBER_PATTERN = re.compile(r"\d{1,4}(?:(?:, |–)\d{1,4})*|[ivx]+")
_NON_LETTER_PATTERN = re.compile(r"[\W\d_]+")
_LEADER = " … "
_MIN_INDEX_ENTRIES = 10


def mark_contents_entries(lines: list[Line], page_count: int) -> list[Line]:
    """Return one page's `lines` with each possible entry as a single cell, so that they form no table."""
    entries = [
        line for line in lines if line.is_entry and _PAGE_NUMBER_PATTERN.fullmatch(line.cells[-1].text)
    ]
    numbers = [int(entry.cells[-1].text) for entry in entries if entry.cells[-1].text.isdigit()]
    if not entries or max(numbers, default=0) > page_count:
        return lines
    labels = [entry.text[:2].casefold() for entry in entries]
    is_index = len(entries) >= _MIN_INDEX_ENTRIES and _is_mostly_sorted(labels)
    if not (is_index or _is_mostly_sorted(numbers)):
        return lines
    entry_ids = set(map(id, entries))
    return [_mark_entry(line) if id(line) in entry_ids else line for line in lines]


def remove_contents_entries(pages: list[list[Line]]) -> list[list[Line]]:
    """Return `pages` without those entries of `mark_contents_entries` that refer to headings."""
    entries_by_page = [[line for line in lines if line.is_entry and _LEADER in line.text] for lines in pages]
    if not any(entries_by_page):
        return pages
    headings = {_get_title_key(line.text) for lines in pages for line in lines if not line.is_entry}
    filtered_pages = []
    for lines, entries in zip(pages, entries_by_page, strict=True):
        match_count = sum(_get_title_key(entry.text.rpartition(_LEADER)[0]) in headings for entry in entries)
        entry_ids = set(map(id, entries)) if 2 * match_count > len(entries) else set()
        filtered_pages.append([line for line in lines if id(line) not in entry_ids] or lines)
    return filtered_pages


def _is_mostly_sorted[T: (int, str)](values: list[T]) -> bool:
    return 10 * sum(first > second for first, second in pairwise(values)) <= len(values)


def _mark_entry(line: Line) -> Line:
    text = " ".join(cell.text for cell in line.cells[:-1]) + _LEADER + line.cells[-1].text
    return replace(line, cells=(Cell(text, line.left, line.right),), text=text)


def _get_title_key(text: str) -> str:
    return _NON_LETTER_PATTERN.sub("", text).casefold()
