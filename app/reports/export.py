"""Content that the HTML and DOCX exports share: the report, its byline and the cited passages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from app.reports.layout import ReportLayout, build_layout
from app.schemas.report_tree import RunOutput
from app.schemas.results import Citation, CitedSource, Result

APPENDIX_HEADING = "Cited passages"
APPENDIX_INTRO = "Each passage is given as it stood in the source when the source was read."
IMPORT_NOTICE = (
    "Imported from a bundle. Its claims were checked against the sources in that bundle, "
    "which does not prove that the sources are genuine."
)
# Control characters, most of which XML forbids, and bidirectional controls, which reorder adjacent text.
_UNPRINTABLE_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def strip_unprintable(text: str) -> str:
    return _UNPRINTABLE_PATTERN.sub("", text.replace("\f", "\n"))


@dataclass(frozen=True, slots=True)
class ReportExport:
    """A result and the layout of its report, as input to the HTML and DOCX renderers."""

    result: Result
    layout: ReportLayout
    report_date: date

    @property
    def kind(self) -> str:
        return "Investment memo" if self.result.kind == "debate" else "Research report"

    @property
    def is_imported(self) -> bool:
        return bool(self.result.run_config.get("imported"))

    def format_byline(self) -> str:
        result = self.result
        parts = [
            None if self.is_imported else f"{self.report_date.day} {self.report_date:%B %Y}",
            "Quoted without a model" if result.author == "extractive" else f"Written by {result.author}",
            _format_count(len(result.claims), "cited claim"),
            _format_count(len(result.sources), "source"),
            "Partial: part of the work was not done" if result.outcome == "partial" else None,
        ]
        return "  ·  ".join(filter(None, parts))

    def iter_cited_passages(self) -> Iterator[tuple[CitedSource, list[Citation]]]:
        """Yield each source with its citations in offset order, omitting any contained in another."""
        citations_by_source: dict[str, list[Citation]] = {source.id: [] for source in self.result.sources}
        citations = (citation for claim in self.result.claims for citation in claim.citations)
        for citation in sorted(citations, key=lambda citation: (citation.start, -citation.end)):
            source_citations = citations_by_source[citation.source_id]
            if not source_citations or citation.end > source_citations[-1].end:
                source_citations.append(citation)
        for source in self.result.sources:
            yield source, citations_by_source[source.id]


def prepare_export(output: RunOutput, report_date: date) -> ReportExport:
    return ReportExport(output.result, build_layout(output), report_date)


def format_location(citation: Citation) -> str:
    parts = [
        citation.section,
        citation.page and f"page {citation.page}",
        "text from OCR" if citation.ocr else None,
    ]
    return ", ".join([*(part for part in parts if part), f"characters {citation.start:,}–{citation.end:,}"])


def format_provenance(source: CitedSource) -> str:
    return f"Read on {source.retrieved_at:%Y-%m-%d}. SHA-256 of its text: {source.content_hash[:16]}…"


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
