"""Resolves claim IDs to source numbers, and lists the fields of a source list entry."""

from collections.abc import Sequence

from app.schemas.page_ranges import format_pages
from app.schemas.results import CitedSource, Claim, Source

type SourceNumbersByClaim = Sequence[Sequence[int]]
"""The sorted numbers of the sources that each claim cites, indexed by claim ID."""

SOURCES_TITLE = "Sources"
UNDATED_LABEL = "undated, so the date filter could not be applied"


def list_source_numbers(claims: Sequence[Claim], sources: Sequence[CitedSource]) -> SourceNumbersByClaim:
    numbers = {source.id: source.number for source in sources}
    return [sorted({numbers[citation.source_id] for citation in claim.citations}) for claim in claims]


def list_source_fields(source: Source, flag_undated: bool) -> list[tuple[str, bool]]:
    """Return `(text, is_url)` for each comma-separated field of the entry for `source`."""
    fields = [(source.title, False)]
    if source.url:
        fields.append((source.url, True))
    elif source.filename and source.filename != source.title:
        fields.append((source.filename, False))
    if source.published_at:
        fields.append((source.published_at.isoformat(), False))
    elif flag_undated and not source.document_id:
        fields.append((UNDATED_LABEL, False))
    if source.ocr_pages:
        fields.append((f"text from OCR on {format_pages(source.ocr_pages)}", False))
    return fields
