"""The deterministic checks of a sentence that an LLM wrote: facts, computations and the user's premises."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from app.evidence.numeric import NumericValue, parse_numbers
from app.evidence.numeric.unit_statements import find_scales
from app.evidence.numeric.units import CURRENCIES
from app.evidence.passage import Passage
from app.evidence.tables.passage_rows import slice_rows
from app.evidence.tables.queries import QueryResult
from app.evidence.verification.cells import find_cell_mismatch, list_cited_cells
from app.evidence.verification.claims import check_claim
from app.evidence.verification.computations import Calculation, Calculator, InvalidComputation

MAX_EXPRESSIONS = 12
URL_PATTERN = re.compile(
    r"(?:https?://|www\.)[^\s<>\"')\]`]*[\w/]"
    r"|(?<![\w.-])(?:[a-z0-9-]{1,63}\.){1,8}(?:com|org|net|edu|gov|io|ai|co|dev|app|info|example|test)\b",
    re.IGNORECASE,
)
# Without one of these, a number from the question would pass as a fact from the sources.
_ATTRIBUTION_PATTERN = re.compile(
    r"\b(?:your?|question|assum\w+|thesis|ihr\w*|dein\w*|votre|vos|sus?|tus?|sua|seu|ваш\w*)\b"
    r"|[您你]|假设|题|ご質問|귀하",
    re.IGNORECASE,
)
_MIN_ROWS_TO_NARROW = 3
_MAX_CAPTION_CHARACTERS = 300


class CheckResult(NamedTuple):
    """`reason` is None if the claim passes. It is shown to the user, and sent to the LLM for repair."""

    reason: str | None
    calculations: Sequence[Calculation] = ()


@dataclass(frozen=True, slots=True)
class WrittenClaim:
    """A claim that is not a quote. For a table row, `statement` prefixes each of `cells` with its column.

    Each of `expressions` must give a number that the claim states.
    `source_metadata` and `computed_facts` count as evidence besides the cited `passages`.
    """

    statement: str
    cells: Sequence[str]
    passages: Sequence[Passage]
    source_metadata: Sequence[str] = ()
    expressions: Sequence[str] = ()
    computed_facts: Sequence[str] = ()

    def run_checks(self, user_input: str) -> CheckResult:
        parts = self.cells or [self.statement]
        text = " ".join(parts)
        if not self.passages:
            return CheckResult("It cites nothing.")
        if not any(map(str.isalnum, text)):
            return CheckResult("It says nothing.")
        known_text = " ".join(
            [*(f"{p.title} {p.text}" for p in self.passages), *self.source_metadata, user_input]
        )
        if any(url.lower() not in known_text.lower() for url in URL_PATTERN.findall(text)):
            return CheckResult("It holds an address that is not in the cited passages.")
        try:
            calculations = self.find_calculations(user_input)
        except InvalidComputation as error:
            return CheckResult(str(error))
        is_attributed = _ATTRIBUTION_PATTERN.search(self.statement)
        premises = [number for number in parse_numbers(user_input) if is_attributed or number.is_label]
        evidence = [
            *self.passages,
            *(Passage("", 0, len(fact), fact) for fact in [*self.computed_facts, *self.source_metadata]),
        ]
        cells = list_cited_cells(self.passages)

        def is_derived(number: NumericValue) -> bool:
            is_premise = any(
                (number.value, number.unit) == (item.value, item.unit) and (is_attributed or number.is_label)
                for item in premises
            )
            return (is_premise and not number.is_year) or any(
                item.is_stated_as(number) for item in calculations
            )

        # A typed cell knows a currency and scale that its own text omits, so the cell check alone judges it.
        def is_derived_or_amount(number: NumericValue) -> bool:
            is_amount = number.unit in CURRENCIES and any(
                item.cell.unit == number.unit and item.is_stated_as(number) for item in cells
            )
            return is_amount or is_derived(number)

        reasons = (
            check_claim(_mask_numbers(part, is_derived_or_amount), evidence, user_input) for part in parts
        )
        reason = next(filter(None, reasons), None)
        return CheckResult(
            reason or find_cell_mismatch(_mask_numbers(self.statement, is_derived), evidence, cells),
            calculations,
        )

    def find_calculations(self, user_input: str) -> list[Calculation]:
        """Return the calculations whose results the claim states, or raise `InvalidComputation`."""
        if not self.expressions:
            return []
        if len(self.expressions) > MAX_EXPRESSIONS:
            raise InvalidComputation(f"It has more than {MAX_EXPRESSIONS} calculations.")
        calculator = Calculator(self.passages, user_input)
        return [calculator.evaluate_expression(text, self.statement) for text in self.expressions]

    def narrow_to_rows(self, user_input: str) -> WrittenClaim:
        """Return this claim citing only the table rows that it uses, if it still passes its checks then."""
        if not (cells := list_cited_cells(self.passages)):
            return self
        numbers, scales = parse_numbers(self.statement), [1, *find_scales(self.statement)]
        operand_spans = {
            (operand.cell.passage, operand.cell.row.start)
            for calculation in self.find_calculations(user_input)
            for operand in calculation.operands
            if operand.cell
        }
        passages = []
        for passage in self.passages:
            used_cells = [
                item
                for item in cells
                if item.passage is passage
                and (
                    (passage, item.row.start) in operand_spans
                    or any(item.is_stated_as(number, scale) for number in numbers for scale in scales)
                )
            ]
            rows = used_cells[0].rows if used_cells else []
            prose_length = len(passage.text) - sum(row.end - row.start + 1 for row in rows)
            # A row of a Markdown table has no headers of its own.
            has_headers = all(f"{item.cell.header}: " in passage.text for item in used_cells)
            can_narrow = (
                len(rows) >= _MIN_ROWS_TO_NARROW and prose_length <= _MAX_CAPTION_CHARACTERS and has_headers
            )
            if can_narrow and not isinstance(passage, QueryResult):
                passages += slice_rows(passage, (item.row for item in used_cells))
            else:
                passages.append(passage)
        narrowed_claim = replace(self, passages=list(dict.fromkeys(passages)))
        return self if narrowed_claim.run_checks(user_input).reason else narrowed_claim


def _mask_numbers(text: str, should_mask: Callable[[NumericValue], bool]) -> str:
    """Replace the numbers in `text` that `should_mask` selects with spaces."""
    for number in filter(should_mask, parse_numbers(text)):
        text = text[: number.start] + " " * (number.end - number.start) + text[number.end :]
    return text
