"""Sums and ratios of a company's financial amounts, each with its formula and its inputs' citations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from app.evidence.numeric import parse_numbers
from app.schemas.results import Claim, Computation
from app.workflows.debate.company.domains import contains_name, normalize_name
from app.workflows.debate.llm_tasks import AmountKind

MAX_VALUES_PER_KIND = 3
_CURRENCY_SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£"}


@dataclass(frozen=True, slots=True)
class Amount:
    """A monetary amount from a verified claim. The other field names are keys in the `debug` output."""

    kind: AmountKind
    of: str | None
    value: float
    currency: str
    independent: bool
    claim: Claim

    def __str__(self) -> str:
        return _format_money(self.value, self.currency)


def parse_money_amounts(text: str) -> list[tuple[float, str]]:
    """Return the value and currency of each exact, positive monetary amount in `text`."""
    exact_numbers = (number for number in parse_numbers(text) if number.value > 0 and not number.in_range)
    return [(f.value, f.unit) for f in exact_numbers if f.unit and len(f.unit) == 3 and f.unit.isupper()]


def _format_money(value: float, currency: str) -> str:
    number = f"{value / 1e6:,.6g}M" if value >= 1e6 else f"{value:,.0f}"
    return (
        f"{_CURRENCY_SYMBOLS[currency]}{number}" if currency in _CURRENCY_SYMBOLS else f"{currency} {number}"
    )


def _compute_metric(
    operation: Literal["sum", "ratio"], inputs: Sequence[Amount], template: str
) -> Iterator[Claim]:
    """Yield a claim with the sum of `inputs`, or the ratio of the first to the sum of the others.

    `template` is a format string for the result. Yields nothing if the currencies differ, because no exchange
    rate is known.
    """
    if len({amount.currency for amount in inputs}) > 1:
        return
    values = [amount.value for amount in inputs]
    if operation == "sum":
        value, formula = sum(values), " + ".join(map(str, inputs))
        text = template.format(_format_money(value, inputs[0].currency))
    else:
        divisor = " + ".join(map(str, inputs[1:]))
        value, formula = (
            values[0] / sum(values[1:]),
            f"{inputs[0]} ÷ {f'({divisor})' if inputs[2:] else divisor}",
        )
        text = template.format(value)
    citations_by_span = {
        (c.source_id, c.start, c.end): c for amount in inputs for c in amount.claim.citations
    }
    yield Claim(
        text=f"{text} ({formula}).",
        citations=list(citations_by_span.values()),
        checks=["citations", "recomputed"],
        computation=Computation(operation=operation, inputs=values, value=value, formula=formula),
    )


def compute_metrics(amounts: Sequence[Amount]) -> list[Claim]:
    """Return claims for the total raised, equity offered, revenue multiples and runway, where computable."""

    def get_distinct_amounts(kind: AmountKind) -> list[Amount]:
        """Return the amounts of `kind` with distinct values, those from independent sources first."""
        matching_amounts = sorted(
            (amount for amount in amounts if amount.kind == kind), key=lambda amount: not amount.independent
        )
        return [
            amount
            for index, amount in enumerate(matching_amounts)
            if all(amount.value != other.value for other in matching_amounts[:index])
        ]

    claims = list(_compute_total_raised([amount for amount in amounts if amount.kind == "round"]))
    round_targets, pre_money, post_money = (
        get_distinct_amounts(kind)[:1] for kind in ("raising", "pre_money", "post_money")
    )
    if round_targets and (post_money or pre_money):
        claims += _compute_metric(
            "ratio",
            round_targets + (post_money or pre_money + round_targets),
            "The round would buy {:.1%} of the company",
        )
    for valuation in post_money or pre_money:
        basis = valuation.kind.replace("_", "-")
        for kind in "annual_revenue", "monthly_revenue":
            for revenue in get_distinct_amounts(kind)[:MAX_VALUES_PER_KIND]:
                template = f"The {basis} valuation is {{:.1f}} times {kind.replace('_', ' ')} of {revenue}"
                claims += _compute_metric("ratio", [valuation, revenue], template)
    for cash in get_distinct_amounts("cash")[:MAX_VALUES_PER_KIND]:
        for burn in get_distinct_amounts("monthly_burn")[:MAX_VALUES_PER_KIND]:
            claims += _compute_metric("ratio", [cash, burn], "At this burn, the cash lasts {:.1f} months")
    revenues = {
        normalize_name(amount.of): amount
        for amount in amounts
        if amount.kind == "comparable_revenue" and amount.of
    }
    for comparable in amounts:
        if (
            comparable.kind == "comparable_valuation"
            and comparable.of
            and contains_name(comparable.claim.text, comparable.of)
            and normalize_name(comparable.of) in revenues
        ):
            name = "".join(character for character in comparable.of if character not in "{}")
            claims += _compute_metric(
                "ratio",
                [comparable, revenues[normalize_name(comparable.of)]],
                f"{name} is valued at {{:.1f}} times annual revenue",
            )
    return claims


def _compute_total_raised(rounds: Sequence[Amount]) -> Iterator[Claim]:
    """Yield the sum of `rounds` if each has a stage and each stage has a single amount.

    Otherwise a round could be counted twice.
    """
    amounts_by_stage: dict[str, Amount] = {}
    for amount in rounds:
        stage = normalize_name(amount.of or "").removesuffix("round")
        if not stage or amounts_by_stage.setdefault(stage, amount).value != amount.value:
            return
    if len(amounts_by_stage) > 1:
        yield from _compute_metric(
            "sum", list(amounts_by_stage.values()), "The rounds that were found add up to {}"
        )
