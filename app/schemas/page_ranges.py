"""Describes sets of pages, for messages about OCR and about pages that could not be read."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from app.schemas.collections import UnreadPart

MAX_PAGE_RANGES = 20
MAX_DESCRIBED_PARTS = 10


def format_pages(page_numbers: Sequence[int]) -> str:
    """Return the ascending `page_numbers` as text, such as "page 2" or "pages 2, 5–9"."""
    return f"page{'s' if len(page_numbers) > 1 else ''} {format_page_ranges(page_numbers)}"


def format_page_ranges(page_numbers: Sequence[int]) -> str:
    ranges = [
        [number for _, number in group]
        for _, group in groupby(enumerate(page_numbers), lambda pair: pair[1] - pair[0])
    ]
    labels = [f"{pages[0]}–{pages[-1]}" if pages[1:] else str(pages[0]) for pages in ranges[:MAX_PAGE_RANGES]]
    omitted_count = sum(map(len, ranges[MAX_PAGE_RANGES:]))
    suffix = f" and {omitted_count} more" if omitted_count else ""
    return ", ".join(labels) + suffix


def list_unread_parts(
    pages_without_text: Iterable[int], blank_pages: Iterable[int], parts: Iterable[UnreadPart]
) -> list[UnreadPart]:
    """Return `parts`, preceded by one part for any `pages_without_text` that are not `blank_pages`."""
    if not (unread_pages := sorted(set(pages_without_text).difference(blank_pages))):
        return list(parts)
    return [UnreadPart(name=format_pages(unread_pages), reason="No text could be read."), *parts]


def describe_unread_parts(parts: Sequence[UnreadPart]) -> str:
    """Return one sentence or more for each of the first `MAX_DESCRIBED_PARTS` of `parts`."""
    sentences = [
        f"{part.name[:1].upper()}{part.name[1:]}: {part.reason}" for part in parts[:MAX_DESCRIBED_PARTS]
    ]
    omitted_count = len(parts) - len(sentences)
    return " ".join(sentences) + (f" {omitted_count} more parts were not read." if omitted_count else "")
