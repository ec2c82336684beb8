"""Removes running headers, footers and page numbers from PDF pages."""

import re
from collections import Counter
from collections.abc import Iterator

from app.providers.parsers.pdf.lines import Line

_PAGE_NUMBER_PATTERN = re.compile(
    r"(?:^|\bpage|\bseite|\bp\.|第|[|·–-])\s*(\d{1,4})\s*(?:$|[|/·–-]|of |von |页)", re.I
)
_ROMAN_NUMERAL_PATTERN = re.compile(r"[ivxl]{1,6}")
_AMOUNT_PATTERN = re.compile(
    r"[$€£¥₹₩₽] ?\d|\d ?[$€£¥₹₩₽%元円]|\b(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)\b"
    r"|(?<![\d.])\d+(?:,\d{3}|(?:\.\d{3})*,\d\d|\.\d\d)(?!\.?\d)|\b[Ii]n (?:thousands|millions|billions)\b"
)
_MIN_HEADER_PAGES = 3  # Two adjacent pages may be two certificates or forms with the same title.
_MAX_PAGE_NUMBER_OFFSET = 100  # Beyond this, consecutive numbers beside text are those of invoices or orders.


def remove_headers_and_footers(pages: list[list[Line]], body_size: float) -> list[list[Line]]:
    """Return `pages` without page numbers and without margin lines that repeat at the same position.

    A line with an amount is content even if it repeats. One with another figure, such as a date or a contract
    number, is kept where it first occurs.
    """
    candidates_by_page = [
        [
            (line, set(_iter_signatures(line, page_index)))
            for line in _iter_margin_lines(lines)
            if line.font_size <= body_size * 1.25
            and not line.is_table
            and not _AMOUNT_PATTERN.search(line.text)
        ]
        for page_index, lines in enumerate(pages)
    ]
    signatures_by_page = [
        set().union(*(signatures for _, signatures in candidates)) for candidates in candidates_by_page
    ]
    page_counts = Counter(key for signatures in signatures_by_page for _, key in signatures)
    filtered_pages = []
    kept_texts: set[str] = set()
    for index, (lines, candidates) in enumerate(zip(pages, candidates_by_page, strict=True)):
        # Compare with two pages on each side: odd and even pages may differ, and headers change by chapter.
        nearby_signatures = set().union(
            *signatures_by_page[max(index - 2, 0) : index], *signatures_by_page[index + 1 : index + 3]
        )
        repeated_line_ids = set()
        for line, signatures in candidates:
            keys = {key for _, key in signatures & nearby_signatures}
            if keys == {line.text} and (
                page_counts[line.text] < min(_MIN_HEADER_PAGES, len(pages))
                or (line.text not in kept_texts and re.search(r"\d", line.text))
            ):
                kept_texts.add(line.text)
            elif keys:
                repeated_line_ids.add(id(line))
        filtered_pages.append([line for line in lines if id(line) not in repeated_line_ids])
    # If no text remains, the removed lines were the content, unless they are only page numbers.
    if any(filtered_pages) or not any(len(line.text) > 20 for lines in pages for line in lines):
        return filtered_pages
    return pages


def _iter_margin_lines(lines: list[Line]) -> Iterator[Line]:
    """Yield the lines in the top and bottom margins that a gap separates from the body text."""
    sorted_lines = sorted(lines, key=lambda line: -line.baseline)
    for lines_from_edge in (sorted_lines, sorted_lines[::-1]):
        start = 0
        for index, line in enumerate(lines_from_edge[:4], 1):
            if not line.in_margin or abs(line.baseline - lines_from_edge[0].baseline) > 5 * line.font_size:
                break
            if index == len(lines_from_edge) or _has_vertical_gap(line, lines_from_edge[index]):
                yield from lines_from_edge[start:index]
                start = index


def _has_vertical_gap(line: Line, other: Line) -> bool:
    # Table rows are also widely spaced, and a table's header repeats on every page: require a larger gap.
    are_rows = len(line.cells) == len(other.cells) > 1
    return abs(line.baseline - other.baseline) > (4 if are_rows else 1.9) * line.font_size


def _iter_signatures(line: Line, page_index: int) -> Iterator[tuple[int, str | int]]:
    """Yield keys that are equal across pages if `line` is a header or footer.

    Each key is the line's y position with either its text or its page number minus `page_index`.
    """
    y_bucket = round(line.baseline / 3)
    yield y_bucket, line.text
    for cell in (line.cells[0], line.cells[-1]):
        if _ROMAN_NUMERAL_PATTERN.fullmatch(cell.text):
            yield y_bucket, 0
        for match in _PAGE_NUMBER_PATTERN.finditer(cell.text):
            # Skip table rows, which have several numbers. A footer has only the page number.
            offset = int(match[1]) - page_index
            if len(line.cells) <= 3 and (offset <= _MAX_PAGE_NUMBER_OFFSET or cell.text == match[1]):
                yield y_bucket, offset
