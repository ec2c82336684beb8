"""The reporting period, funding round and version that the numbers in a sentence refer to."""

import re
from functools import cached_property

from app.evidence.conflicts.metric_terms import KNOWN_METRICS, extract_metric_terms
from app.evidence.numeric import NumericValue, parse_numbers_and_dates

PERIOD_FIELDS = ("year", "month", "day", "quarter")
FUNDING_ROUND_PATTERN = re.compile(r"\b(?:[Pp]re-?[Ss]eed|[Ss]eed|[Aa]ngel(?= round)|[Ss]eries [A-H])\b")
QUARTER_PATTERN = re.compile(
    r"\b(?:([QH])([1-4])|([Ff]irst|[Ss]econd|[Tt]hird|[Ff]ourth)[ -](q|h)(?:uarter|alf))\b"
)
_ORDINAL_DIGITS = {"first": "1", "second": "2", "third": "3", "fourth": "4"}
_FOUNDED_PATTERN = re.compile(r"\b(?:founded|established|gegründet)(?: in| im Jahr|:)?\s$", re.IGNORECASE)
_COUNT_PREFIX_PATTERN = re.compile(r"(?:^|\b(?:has|have|had|serves?|employs?|with) )$")
_PLURAL_NOUN_PATTERN = re.compile(r" (?:[a-z]+ )?(?:[a-z]{3,}s|people)\b")
_PRESENT_TENSE_PATTERN = re.compile(r"\b(?:is|are|has|have|now|as of|serves|employs)\b", re.IGNORECASE)
_FORECAST_PATTERN = re.compile(
    r"\b(?:will|raising|to raise|in talks|plans?|aims?|expects?|expected|hopes?|seeks?|seeking|target\w*"
    r"|forecasts?|project(?:s|ed|ions?)|goals?)\b",
    re.IGNORECASE,
)


def is_founding_year(text: str, number: NumericValue) -> bool:
    return number.is_year and bool(_FOUNDED_PATTERN.search(text, max(0, number.start - 20), number.start))


def is_amount(text: str, number: NumericValue) -> bool:
    """Return whether `number` is a value that sources can contradict, rather than a period or a version."""
    if number.is_label:  # On a slide, "Customers 140" is a count, not a name.
        word_before = "".join(text[max(0, number.start - 20) : number.start].split()[-1:])
        return number.digits.isdecimal() and not KNOWN_METRICS.isdisjoint(extract_metric_terms(word_before))
    if number.is_year:
        is_count = number.hedge or _COUNT_PREFIX_PATTERN.search(text, max(0, number.start - 12), number.start)
        return is_founding_year(text, number) or bool(
            is_count and _PLURAL_NOUN_PATTERN.match(text, number.end)
        )
    return not number.is_ambiguous


class ReportingPeriod:
    """The date, quarter, funding round and version that a sentence refers to.

    Computed lazily, because few sentences are ever compared with another on the same metric.
    """

    def __init__(self, sentence: str, context: list[str]) -> None:
        """`context` is the heading followed by the preceding sentences, in reading order."""
        self._sentence = sentence
        self._context = context

    @cached_property
    def explicit_fields(self) -> dict[str, set[str]]:
        """The values that the sentence itself states, by field: "year", "quarter", "round" and so on."""
        return _extract_period_fields(self._sentence)

    @cached_property
    def effective_fields(self) -> dict[str, set[str]]:
        """For each field, the values most recently stated in the context or in the sentence."""
        return {
            kind: values for text in self._context for kind, values in _extract_period_fields(text).items()
        } | self.explicit_fields

    @property
    def sort_key(self) -> list[tuple[int, str]]:
        """A key that orders periods chronologically, if they state the same fields."""
        return [
            max(((len(value), value) for value in self.explicit_fields.get(kind, ())), default=(0, ""))
            for kind in PERIOD_FIELDS
        ]

    @cached_property
    def is_forecast(self) -> bool:
        return bool(_FORECAST_PATTERN.search(self._sentence))

    @cached_property
    def is_present(self) -> bool:
        return bool(_PRESENT_TENSE_PATTERN.search(self._sentence))


def _extract_period_fields(text: str) -> dict[str, set[str]]:
    numbers, dates = parse_numbers_and_dates(text)
    non_amounts = [number for number in numbers if number.digits and not is_amount(text, number)]
    fields = {
        "year": {number.digits for number in non_amounts if number.is_year}
        | {str(date.year) for date in dates if date.year},
        "month": {str(date.month) for date in dates},
        "day": {str(date.day) for date in dates if date.day},
        "quarter": {
            (match[1] or match[4]).lower() + (match[2] or _ORDINAL_DIGITS[match[3].lower()])
            for match in QUARTER_PATTERN.finditer(text)
        },
        "round": {name.lower().replace("-", "") for name in FUNDING_ROUND_PATTERN.findall(text)},
        "version": {
            number.digits for number in non_amounts if number.is_label and text[number.start - 1] not in "QH"
        },
    }
    return {kind: values for kind, values in fields.items() if values}
