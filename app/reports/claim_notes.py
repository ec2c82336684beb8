"""What a report shows about a claim besides its text: source numbers, pages, its kind and its calculations.

Bundles are verified by rendering their Markdown again, so the text built here is a stored format.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.schemas.page_ranges import format_page_ranges
from app.schemas.report_tree import ReportTree
from app.schemas.results import Claim, Computation

CALCULATIONS_TITLE = "Calculations"
CALCULATIONS_INTRO = "Inputs are written as in the sources. Results include their scale, such as millions."
QUERY_LABEL = "A query over all rows of the cited table, and its result:"
CALCULATION_MARK, JUDGEMENT_MARK = "ƒ", "†"
MAX_RESULT_ROWS = 10
_PERCENTAGE_PATTERN = re.compile(
    r"(?<![\d.,])(\d{1,15}(?:[.,](\d{1,15}))?)(\s?(?:[%％]|percentage points?|per ?cent\b|pp\b|个百分点))"
)
_SCALE_NAMES = {1e12: " trillion", 1e9: " billion", 1e6: " million"}


@dataclass(frozen=True, slots=True)
class SourceReference:
    """A cited source. `pages` is empty unless the report cites pages and the source has them."""

    number: int
    pages: tuple[int, ...]

    @property
    def page_label(self) -> str:
        return f"{'pp.' if self.pages[1:] else 'p.'} {format_page_ranges(self.pages)}" if self.pages else ""


@dataclass(frozen=True, slots=True)
class Calculation:
    """A computation as text. The `result` of a query has one line per row."""

    formula: str
    result: str
    is_query: bool

    def to_equation(self) -> str:
        formula = self.formula.replace("**", "^").replace("*", "×").replace("/", "÷").replace("-", "−")
        return f"{formula} = {self.result}"


@dataclass(frozen=True, slots=True)
class ClaimNote:
    references: Sequence[SourceReference]
    calculation_mark: str = ""
    is_judgement: bool = False


@dataclass(frozen=True, slots=True)
class ClaimNotes:
    by_claim_id: Sequence[ClaimNote]
    calculations_by_mark: Mapping[str, Sequence[Calculation]]

    def format_legend(self) -> str:
        """Return the line that explains the marks in use, or an empty string if there are none."""
        parts = [f"{CALCULATION_MARK} marks a calculation"] if self.calculations_by_mark else []
        if any(note.is_judgement for note in self.by_claim_id):
            parts.append(f"{JUDGEMENT_MARK} marks a judgement")
        return f"{', and '.join(parts)}. Other cited statements are facts from the sources." if parts else ""


def build_claim_notes(
    tree: ReportTree, claims: Sequence[Claim], source_numbers: Mapping[str, int]
) -> ClaimNotes:
    """Return the notes that `tree` enables. Claims with equal calculations share one mark."""
    marks: dict[tuple[Calculation, ...], str] = {}
    notes = []
    for claim in claims:
        references = _list_references(claim, source_numbers, tree.cites_pages)
        if not tree.marks_claim_kinds:
            notes.append(ClaimNote(references))
            continue
        calculations = tuple(_format_computation(item, claim.text) for item in claim.computations)
        mark = marks.setdefault(calculations, f"{CALCULATION_MARK}{len(marks) + 1}") if calculations else ""
        notes.append(ClaimNote(references, mark, "judgement" in claim.checks))
    return ClaimNotes(notes, {mark: calculations for calculations, mark in marks.items()})


def _list_references(
    claim: Claim, source_numbers: Mapping[str, int], with_pages: bool
) -> list[SourceReference]:
    pages_by_number: dict[int, set[int]] = {}
    for citation in claim.citations:
        pages = pages_by_number.setdefault(source_numbers[citation.source_id], set())
        if with_pages and citation.page:
            pages.add(citation.page)
    return [
        SourceReference(number, tuple(sorted(pages))) for number, pages in sorted(pages_by_number.items())
    ]


def _format_computation(computation: Computation, claim_text: str) -> Calculation:
    if computation.value is not None:
        return Calculation(computation.formula, _format_value(computation.value, claim_text), is_query=False)
    rows = [row.strip("| ").replace(" | ", "; ") for row in (computation.rows or "").splitlines()]
    if rows[MAX_RESULT_ROWS:]:
        rows[MAX_RESULT_ROWS:] = [f"… {len(rows):,} rows in all"]
    return Calculation(computation.formula, "\n".join(rows), is_query=True)


def _format_value(value: float, claim_text: str) -> str:
    """Format `value` as a percentage if `claim_text` states it as one, and otherwise with a scale word."""
    for number, decimals, unit in _PERCENTAGE_PATTERN.findall(claim_text):
        if abs(abs(value) * 100 - float(number.replace(",", "."))) <= 0.501 * 10 ** -len(decimals):
            return f"{_format_number(value * 100, 4)}{unit}"
    scale = next((scale for scale in _SCALE_NAMES if abs(value) >= scale), 1)
    return _format_number(value / scale, 6) + _SCALE_NAMES.get(scale, "")


def _format_number(value: float, significant_digits: int) -> str:
    magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    text = f"{value:,.{max(significant_digits - 1 - magnitude, 1)}f}"
    return text.rstrip("0").rstrip(".").replace("-", "−")
