"""Building blocks that all reports share, and enforcement of their source and word limits."""

from collections.abc import Iterable, Mapping, Sequence

from app.evidence.passage import Passage
from app.evidence.tables.captions import LABEL_SEPARATOR
from app.evidence.text.quote_formatter import format_quote_blocks
from app.evidence.text.tokenizer import count_words
from app.reports import markdown
from app.reports.model import Block, Line, Report, Section
from app.schemas.results import Citation, CitedSource, Claim, Conflict, Source
from app.workflows.common.claims import build_verbatim_claim

MAX_LABEL_WORDS = 14


def truncate_words(text: str, max_words: int) -> str:
    text = " ".join(text.split())
    if count_words(text) <= max_words:
        return text
    text = " ".join(text.split()[:max_words])
    return (text if count_words(text) <= max_words else text[:max_words]) + "…"


def format_source_name(source: Source) -> str:
    """Return the title of `source`, with its file name if that differs."""
    title = truncate_words(source.title, MAX_LABEL_WORDS)
    if not source.filename or source.filename == source.title:
        return title
    filename = truncate_words(source.filename, MAX_LABEL_WORDS)
    return filename if source.filename.endswith(f"/{source.title}") else f"{title} ({filename})"


def format_location(passage: Passage, source: Source) -> str:
    """Return the title, file name, section and page of `passage` as a label, which marks text from OCR."""
    title, section = (
        truncate_words(part or "", MAX_LABEL_WORDS) for part in (passage.title, passage.section)
    )
    # A table's section ends with its scale and currency, without which its numbers mislead.
    if passage.section and passage.section != passage.title and "| " in passage.text:
        section = passage.section.removeprefix(f"{passage.title}{LABEL_SEPARATOR}")
    parts = filter(None, (format_source_name(source), section if section != title else ""))
    page_label = f", page {passage.page}" if passage.page else ""
    return ": ".join(parts) + page_label + (" (OCR)" if source.is_ocr_page(passage.page) else "")


def build_quote_block(passage: Passage, label: str) -> Block:
    *leading_blocks, last_block = format_quote_blocks(passage.text)
    lines = [Line(block.text, style=block.kind) for block in leading_blocks]
    return Block(
        "quote", [*lines, Line(last_block.text, build_verbatim_claim(passage), style=last_block.kind)], label
    )


def build_conflict_section(conflicts: Sequence[Conflict], sources: Mapping[str, Source]) -> list[Section]:
    """Return a section with one table per conflict, or an empty list if there are no conflicts."""

    def build_row(claim: Claim) -> Line:
        source = sources[claim.citations[0].source_id]
        date_text = source.published_at.isoformat() if source.published_at else "undated"
        return Line(claim.text, claim, (format_source_name(source), date_text, claim.text))

    tables = [
        Block("table", list(map(build_row, c.claims)), columns=("Source", "Date", "Says")) for c in conflicts
    ]
    return [Section("Where sources disagree", tables)] if tables else []


def enforce_source_limit(sections: Iterable[Section], max_sources: int) -> None:
    """Remove the claims that would raise the number of cited sources above `max_sources`.

    Earlier sections take precedence.
    """
    cited_source_ids: set[str] = set()

    def try_admit_line(line: Line) -> bool:
        required_source_ids = (
            cited_source_ids | {citation.source_id for citation in line.claim.citations}
            if line.claim
            else cited_source_ids
        )
        if len(required_source_ids) > max_sources:
            return False
        cited_source_ids.update(required_source_ids)
        return True

    for block in (block for section in sections for block in section.blocks):
        admitted_lines = [line for line in block.lines if try_admit_line(line)]
        block.lines = (
            [] if block.kind == "quote" and len(admitted_lines) < len(block.lines) else admitted_lines
        )


def enforce_word_limit(report: Report, trimmable_sections: Sequence[Section], max_words: int) -> None:
    """Remove whole sentences and quotes from the end of `trimmable_sections` to meet `max_words`.

    The report's first claim is never removed.
    """
    first_claim = next(report.iter_claims(), None)
    trimmable_blocks = [block for section in trimmable_sections for block in section.blocks if block.lines]
    while trimmable_blocks and (excess_words := count_words(markdown.render_body(report)) - max_words) > 0:
        while trimmable_blocks and excess_words > 0:
            block = trimmable_blocks[-1]
            removed_lines = block.lines if block.kind == "quote" else block.lines[-1:]
            if first_claim and any(line.claim is first_claim for line in removed_lines):
                trimmable_blocks.pop()
                continue
            block.lines = block.lines[: -len(removed_lines)]
            excess_words -= sum(count_words(line.text) + 1 for line in removed_lines)
            if not block.lines:
                trimmable_blocks.pop()
                break  # an empty block also loses its label or heading, so recount the words


def shorten_longest_sections(report: Report, sections: Sequence[Section], max_words: int) -> None:
    """Remove final sentences from the longest of `sections` to meet `max_words`.

    First paragraphs, tables and steps stay.
    """

    def count_section_words(section: Section) -> int:
        return sum(count_words(line.text) for block in section.blocks for line in block.lines)

    def list_trimmable_blocks(section: Section) -> list[Block]:
        return [block for block in section.blocks[1:] if block.lines and block.kind in ("paragraph", "list")]

    while count_words(markdown.render_body(report)) > max_words:
        if not (candidates := list(filter(list_trimmable_blocks, sections))):
            return
        list_trimmable_blocks(max(candidates, key=count_section_words))[-1].lines.pop()


def list_cited_sources(report: Report, sources: Mapping[str, Source]) -> list[CitedSource]:
    return [
        CitedSource(number=number, **dict(sources[id_]))
        for id_, number in report.assign_source_numbers().items()
    ]


def _has_overlap(first: Citation | Passage, second: Citation | Passage) -> bool:
    return first.source_id == second.source_id and first.start < second.end and second.start < first.end


def overlaps_spans(conflict: Conflict, spans: Sequence[Citation | Passage]) -> bool:
    """Return whether any citation in `conflict` overlaps one of `spans`."""
    return any(
        _has_overlap(citation, span)
        for claim in conflict.claims
        for citation in claim.citations
        for span in spans
    )


def deduplicate_conflicts(conflicts: list[Conflict]) -> list[Conflict]:
    """Remove each conflict whose claims all overlap an earlier one.

    Different detection methods can report the same conflict.
    """
    unique_conflicts: list[Conflict] = []
    for conflict in conflicts:
        if not any(
            all(overlaps_spans(previous, claim.citations) for claim in conflict.claims)
            for previous in unique_conflicts
        ):
            unique_conflicts.append(conflict)
    return unique_conflicts
