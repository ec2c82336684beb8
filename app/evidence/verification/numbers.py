"""Checks the numbers and dates of a sentence against those of the cited text."""

import re
from dataclasses import replace
from functools import cached_property

from app.evidence.numeric.dates import Date
from app.evidence.numeric.parser import parse_numbers_and_dates
from app.evidence.numeric.unit_statements import find_scales
from app.evidence.numeric.units import CURRENCIES, UNITS
from app.evidence.numeric.value import NumericValue
from app.evidence.text.stopwords import MULTILINGUAL_FUNCTION_WORDS
from app.evidence.text.tokenizer import build_token_string, normalize_text

_NEXT_WORD_PATTERN = re.compile(r"\+?[ -]([A-Za-zÀ-ɏ]{3,})")
_STANDALONE_UNIT_PATTERN = re.compile(r"[%$€£¥₹]|[a-z°²]{2,}|(?<=\()[a-z](?=\))|[美欧日]?元")
_BACK_REFERENCE_PATTERN = re.compile(r"\b(?:the|these|those|all|die|diese) $", re.IGNORECASE)
_LIST_SEPARATOR_PATTERN = re.compile(r", (?:and |or )?| and | or | und |、|和")
_UNKNOWN_MONTH_PATTERN = re.compile(r"\.? [^\W\d_]{4,} [12]\d{3}\b")  # 5 марта 2024
_LABEL_PREFIX_PATTERN = re.compile(r"(?<![A-Za-z])(?!(?:Q|H|V|FY|CY)$)[A-Z]+-?$")
_MAX_LIST_ITEMS = 6


def _get_counted_noun(text: str, number: NumericValue) -> str | None:
    """Return the token string of the noun that `number` counts ("customers" in "12 customers"), or None."""
    if (
        number.unit
        or number.is_label
        or number.is_year
        or not (word := _NEXT_WORD_PATTERN.match(text, number.end))
    ):
        return None
    return (
        None
        if normalize_text(word[1]) in MULTILINGUAL_FUNCTION_WORDS or word[1].endswith("ed")
        else build_token_string(word[1])
    )


class NumberVerifier:
    """Parses the cited `text` once, and checks the numbers and dates of a sentence against it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._numbers, self._dates = parse_numbers_and_dates(text)
        self._years = {number.value for number in self._numbers if number.is_year}
        self._years.update(date.year for date in self._dates if date.year)

    def find_rejection_reason(self, text: str, numbers: list[NumericValue], dates: list[Date]) -> str | None:
        """Return why one of the `numbers` or `dates` parsed from the sentence `text` is unsupported, or
        None.
        """
        for date in dates:
            if not (
                any(map(date.is_supported_by, self._dates)) and (not date.year or date.year in self._years)
            ):
                return f"The date {text[date.start : date.end]} is not in the cited passages."
        checked_keys = set()
        for number in numbers:
            number_text = text[number.start : number.end]
            if number.is_ambiguous or self._has_period(text, number) or _is_self_evident_count(text, number):
                continue
            if (
                key := (
                    number_text,
                    number.value,
                    number.unit,
                    number.hedge,
                    _get_counted_noun(text, number),
                    text[number.start - 1],
                )
            ) in checked_keys:
                continue
            checked_keys.add(key)
            if (prefix := _find_label_prefix(text, number)) and not self._has_label(prefix[0], number.digits):
                return f"The name {prefix[0]}{number_text} is not in the cited passages."
            if not (
                matches := [source for source in self._numbers if self._is_supported(text, number, source)]
            ):
                return f"The figure {number_text} is not in the cited passages."
            if self._has_noun_mismatch(_get_counted_noun(text, number), matches):
                return f"The figure {number_text} counts something else in the cited passages."
        return None

    def _has_period(self, text: str, number: NumericValue) -> bool:
        """Return whether `number` is a day, decade or year (full or abbreviated) that the cited text has."""
        if number.unit or number.scale > 1 or not number.digits:
            return False
        is_ordinal = number.is_label and number.end - number.start > len(number.digits)
        if is_ordinal or _UNKNOWN_MONTH_PATTERN.match(text, number.end):
            return any(date.day == number.value for date in self._dates)
        years = self._years
        if text.startswith(("s", "'s", "’s", "年代", "er"), number.end):
            years = {year // 10 * 10 for year in years}
        elif not (number.is_year or text.endswith(("FY", "'", "’"), 0, number.start)):
            return False
        if not number.is_year:
            return any(year % 100 == number.value for year in years)
        return number.value in years or bool(
            re.search(rf"(?:FY ?|['’]){number.digits[2:]}(?!\d)", self._text)
        )

    def _has_label(self, prefix: str, digits: str) -> bool:
        """Return whether the cited text contains `prefix` followed by `digits`, as in "GPT-4" or "GPT 4"."""
        return bool(
            re.search(rf"{prefix.rstrip('-')}[-‑\s]?{re.escape(digits)}(?!\d)", self._text, re.IGNORECASE)
        )

    def _is_supported(self, text: str, number: NumericValue, source: NumericValue) -> bool:
        """Return whether the cited value `source` supports `number`, which was parsed from `text`."""
        if {number.unit, source.unit} == {"JPY", "CNY"} and re.search("[¥￥]", text + self._text):
            source = replace(source, unit=number.unit)
        if number.value < 0 and self._text.endswith("+", 0, source.start):
            return False
        if not number.matches_value(source):
            # A table may state its scale only once, in a header.
            is_cell = source.scale == 1 and not source.is_year and abs(number.value) >= 1000
            if not (is_cell and any(number.matches_value(source, scale) for scale in self._header_scales)):
                return False
            if _get_counted_noun(self._text, source):
                return False
        if number.unit and not source.unit:
            return self._may_have_unit(source, number.unit)
        if source.unit and not number.unit:
            return not (
                source.unit in ("%", *CURRENCIES) and (_get_counted_noun(text, number) or number.is_year)
            )
        return True

    def _may_have_unit(self, source: NumericValue, unit: str) -> bool:
        """Return whether the unitless `source` may be in `unit`.

        Its unit may be stated in a header, or by a word that is not in `UNITS`.
        """
        if source.is_year and unit not in self._standalone_units:
            return False
        if unit != "%" and unit not in CURRENCIES:
            return (
                unit in self._standalone_units
                or not _get_counted_noun(self._text, source)
                or not self._text.isascii()
            )
        if _get_counted_noun(self._text, source) or source.is_ambiguous:
            return False
        return unit in self._standalone_units or (
            unit != "%" and CURRENCIES.isdisjoint(self._mentioned_units)
        )

    def _has_noun_mismatch(self, noun: str | None, matches: list[NumericValue]) -> bool:
        """Return whether all `matches` count something other than `noun`, which has another count.

        Example: the claim has "140 employees", and the cited text has 12 employees and 140 customers.
        """
        if not noun or not all(_get_counted_noun(self._text, match) for match in matches):
            return False
        if any(noun in build_token_string(_get_following_phrase(self._text, match)) for match in matches):
            return False
        return any(
            _get_counted_noun(self._text, source) == noun
            for source in self._numbers
            if not source.is_ambiguous
        )

    @cached_property
    def _text_without_numbers(self) -> str:
        starts = [0, *(number.end for number in self._numbers)]
        ends = [*(number.start for number in self._numbers), len(self._text)]
        return "0".join(self._text[start:end] for start, end in zip(starts, ends, strict=True)).lower()

    @cached_property
    def _standalone_units(self) -> set[str]:
        return {
            UNITS[word]
            for word in _STANDALONE_UNIT_PATTERN.findall(self._text_without_numbers)
            if word in UNITS
        }

    @cached_property
    def _mentioned_units(self) -> set[str | None]:
        return {*self._standalone_units, *(number.unit for number in self._numbers)}

    @cached_property
    def _header_scales(self) -> set[float]:
        return set(find_scales(self._text))


def _find_label_prefix(text: str, number: NumericValue) -> re.Match[str] | None:
    """Match the letters before `number` in a label such as "G7" or "GPT-4"."""
    return (
        _LABEL_PREFIX_PATTERN.search(text, max(0, number.start - 8), number.start)
        if number.is_label
        else None
    )


def _get_following_phrase(text: str, number: NumericValue) -> str:
    return re.split(r"[\d,.;]| and ", text[number.end : number.end + 60], maxsplit=1)[0]


def _is_self_evident_count(text: str, number: NumericValue) -> bool:
    """Return whether `number` is a small number word for items that `text` lists or refers back to."""
    if number.digits or number.unit or number.value > _MAX_LIST_ITEMS:
        return False
    if number.value == 2 and _BACK_REFERENCE_PATTERN.search(text, max(0, number.start - 7), number.start):
        return True
    list_parts = re.split(r"[:,(—–：]", text[number.end :], maxsplit=1)[1:]
    return bool(list_parts) and len(_LIST_SEPARATOR_PATTERN.split(list_parts[0])) == number.value
