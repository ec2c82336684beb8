"""Checks that a bundle's report states exactly its claims.

Version 1 bundles are rejected by these checks too, so they must not become stricter. A new requirement on a
claim belongs in `evidence/verification/claim_checker.py`.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from urllib.parse import unquote

from app.evidence.verification.claim_checker import format_quote
from app.reports.citations import list_source_numbers
from app.reports.markdown import render_markdown
from app.reports.markdown_parser import SourceEntry
from app.reports.statements import Statement, normalize_for_comparison
from app.schemas.bundle import BundledSource
from app.schemas.debate import DebateResult
from app.schemas.report_tree import ReportTree
from app.schemas.results import Citation, CitedSource, Claim, Result

MAX_EXCERPT_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Violation:
    """A failed check. If it has a `claim`, `reason` is about that claim."""

    reason: str
    claim: Claim | None = None
    is_version_dependent: bool = False
    """Whether the check changes between releases, so that an unmodified older bundle could fail it."""


def format_excerpt(text: str) -> str:
    text = " ".join(text.split())
    return f"“{text[:MAX_EXCERPT_CHARACTERS]}{'…' if text[MAX_EXCERPT_CHARACTERS:] else ''}”"


def could_be_formatted_from(text: str, quote: str) -> bool:
    """Return whether the digits of `text` are a subsequence of those of `quote`.

    The quote formatter of 0.1.0 never added or reordered a digit, so this holds whatever today's does.
    """
    quote_digits = iter(re.findall("[0-9]", quote))
    return all(digit in quote_digits for digit in re.findall("[0-9]", text))


def check_markdown(tree: ReportTree, result: Result) -> Iterator[Violation]:
    """Yield a violation at the first difference between `result.report` and the rendering of `tree`."""
    expected, report = render_markdown(tree, result.claims, result.sources), result.report
    if report == expected.text:
        return
    character_pairs = enumerate(zip_longest(report, expected.text))
    offset = next(index for index, (first, second) in character_pairs if first != second)
    line = report[report.rfind("\n", 0, offset) + 1 :].partition("\n")[0]
    line_end = expected.text.find("\n", offset)
    source_numbers = list_source_numbers(result.claims, result.sources)
    marker_claim_ids = (claim_id for claim_id in tree.iter_claim_ids() for _ in source_numbers[claim_id])
    following_claims = (
        result.claims[claim_id]
        for marker, claim_id in zip(expected.markers, marker_claim_ids, strict=True)
        if offset < marker.end <= line_end
    )
    reason = f"The Markdown differs from the rendered tree at {format_excerpt(line)}."
    yield Violation(reason, next(following_claims, None))


def check_source_list(entries: Sequence[SourceEntry], sources: Sequence[CitedSource]) -> Iterator[Violation]:
    """Yield the differences between the parsed source list of a version 1 report and `sources`."""
    if len(entries) != len(sources):
        yield Violation(f"The report lists {len(entries)} sources, but the result has {len(sources)}.")
    for entry, source in zip(entries, sources, strict=False):
        has_url = list(map(unquote, entry.urls)) == ([unquote(source.url)] if source.url else [])
        has_title = normalize_for_comparison(entry.text).startswith(normalize_for_comparison(source.title))
        if not (has_url and has_title):
            yield Violation(f"The report's source {source.number} is not {format_excerpt(source.title)}.")


def check_pages(claims: Sequence[Claim], sources: Sequence[BundledSource]) -> Iterator[Violation]:
    """Yield a violation for each citation whose quote is not on its `page`. Form feeds separate pages."""
    page_breaks = {
        source.id: [match.start() for match in re.finditer("\f", source.text)] for source in sources
    }
    for claim in claims:
        for citation in claim.citations:
            offsets = page_breaks[citation.source_id]
            first_page, last_page = (
                bisect_left(offsets, index) + 1 for index in (citation.start, citation.end)
            )
            if citation.page is not None and not first_page <= citation.page <= last_page:
                yield Violation(f"Its quote is on page {first_page}, not on page {citation.page}.", claim)


def check_statements(statements: Sequence[Statement], result: Result) -> Iterator[Violation]:
    """Yield a violation unless the report states every claim with its sources and cites nothing else."""
    source_numbers = {source.id: source.number for source in result.sources}
    statement_keys = {
        (normalize_for_comparison(text), statement.source_numbers)
        for statement in statements
        for text in statement.list_candidate_texts()
    }
    claim_keys = [
        (
            normalize_for_comparison(claim.text),
            frozenset(source_numbers[c.source_id] for c in claim.citations),
        )
        for claim in result.claims
    ]
    citations_by_key: dict[tuple[str, frozenset[int]], list[Citation]] = defaultdict(list)
    for claim, key in zip(result.claims, claim_keys, strict=True):
        if key not in statement_keys:
            yield Violation("The report does not state this claim with these sources.", claim)
        citations_by_key[key] += claim.citations
    for statement in statements:
        claim, key = result.claims[statement.claim_id], claim_keys[statement.claim_id]
        claim_text = next(
            (text for text in statement.list_candidate_texts() if normalize_for_comparison(text) == key[0]),
            None,
        )
        # Whitespace is significant in code.
        if claim_text is None or (statement.is_code and statement.text.strip() != claim.text.strip()):
            yield Violation(
                f"The report cites {format_excerpt(statement.text)}, which is not its claim's text."
            )
        elif claim_text != statement.text:
            citations = citations_by_key[key]
            # A row of the pitch deck table displays the quote of its claim's second citation. A claim that an
            # earlier import marked has no checks.
            is_quote = "verbatim" in claim.checks or not claim.checks
            has_quote_cell = bool(statement.cells) and is_quote and len(claim.citations) > 1
            for text in _iter_unsupported_texts(statement, claim_text, citations, result):
                yield Violation(
                    f"The report adds the unsupported text {format_excerpt(text)}.",
                    claim,
                    has_quote_cell and any(could_be_formatted_from(text, c.quote) for c in citations[1:]),
                )


def _iter_unsupported_texts(
    statement: Statement, claim_text: str, citations: list[Citation], result: Result
) -> Iterator[str]:
    """Yield the unsupported texts that `statement` adds to `claim_text`.

    It may add the titles, dates and quotes of the claim's sources, or the score that the claim supports.
    """
    allowed_texts = [claim_text, *map(format_quote, citations)]
    cited_source_ids = {citation.source_id for citation in citations}
    for source in result.sources:
        if source.id in cited_source_ids:
            allowed_texts += [source.title, str(source.published_at)]
    normalized_claim_text = normalize_for_comparison(claim_text)
    for name, score in result.scores.items() if isinstance(result, DebateResult) else []:
        if score.value is not None and normalize_for_comparison(score.reason or "") == normalized_claim_text:
            allowed_texts += [name.replace("_", " "), f"{score.value:g}"]
    allowed_texts = [normalize_for_comparison(text).casefold() for text in allowed_texts]
    numeric_cells = [cell for cell in statement.cells if re.search(r"\d", cell)]
    extra_texts = (
        numeric_cells if claim_text in statement.cells else [statement.split_attributions()[claim_text]]
    )
    for extra_text in extra_texts:
        normalized_text = normalize_for_comparison(extra_text).casefold()
        is_truncated = normalized_text.endswith("…") and any(
            text.startswith(normalized_text[:-1]) for text in allowed_texts
        )
        if normalized_text not in allowed_texts and not is_truncated:
            yield extra_text
