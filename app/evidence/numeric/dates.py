"""Parses dates that include a month. A standalone year is parsed as a `NumericValue` instead."""

import re
from dataclasses import dataclass

_MONTH_NAMES = (
    "january jan januar jänner janvier enero gennaio janeiro januari",
    "february feb februar février febrero febbraio fevereiro februari",
    "march mar märz mär mars marzo março maart",
    "april apr avril abril aprile",
    "may mai mayo maggio maio mei",
    "june jun juni juin junio giugno junho",
    "july jul juli juillet julio luglio julho",
    "august aug août agosto augustus",
    "september sep sept septembre septiembre settembre setembro",
    "october oct oktober okt octobre octubre ottobre outubro",
    "november nov novembre noviembre novembro",
    "december dec dezember dez décembre diciembre dicembre dezembro",
)
MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_ENGLISH_MONTHS = {names.split()[0] for names in _MONTH_NAMES}

_DAY_REGEX = r"(3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th|er|º)?"
_RANGE_SEPARATOR_REGEX = r"\s?(?:[-–—&]|to|and|bis|und)\s?"
_YEAR_REGEX = r"([12]\d{3})(?!\d)"
_DAYS_BEFORE_PATTERN = re.compile(
    rf"(?<![\w.,:$€£])(?:{_DAY_REGEX}\.?{_RANGE_SEPARATOR_REGEX})?{_DAY_REGEX}(?:\.?\s?|-|\sof\s|\sde\s)$"
)
_DAYS_AFTER_PATTERN = re.compile(
    rf"\.?\s{{0,2}}(?:the\s)?{_DAY_REGEX}(?:{_RANGE_SEPARATOR_REGEX}{_DAY_REGEX})?(?![\w%]|[.,:]\d\d?\d?\b)"
)
_YEAR_AFTER_PATTERN = re.compile(rf"(?:\.?\s?,?\s{{0,2}}|-|\s(?:of|de|del)\s){_YEAR_REGEX}")
_SHORT_YEAR_AFTER_PATTERN = re.compile(r"[ -]['’]?(\d\d)(?![\w:%]|[.,]\d| [a-z])")  # 15-Feb-19
_YEAR_BEFORE_PATTERN = re.compile(rf"(?<!\d){_YEAR_REGEX},?\s$")
_MONTH_PREPOSITION_PATTERN = re.compile(
    r"\b(?:in|im|en|since|seit|until|from|by|of|to|and|last|early|late|mid)[\s-]$"
)
_NUMERIC_DATE_PATTERN = re.compile(
    r"(?P<year>[12]\d{3})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)"
    r"|(?P<first>\d\d?)(?P<sign>[-/.])(?P<second>\d\d?)(?P=sign)(?P<last>[12]\d{3}|(?<=/)\d\d)(?!\d)"
    r"|(?:(?P<han_year>\d{4})\s?[年년]\s?)?(?P<han_month>\d\d?)\s?[月월](?:\s?(?P<han_day>\d\d?)\s?[日号일])?"
    r"|(?P<iso_year>[12]\d{3})-(?P<iso_month>0[1-9]|1[0-2])(?![\d-])"
    r"|(?P<slash_month>0[1-9]|1[0-2])/(?P<slash_year>[12]\d{3})(?!\d)"
)


@dataclass(frozen=True, slots=True)
class Date:
    """A date at `text[start:end]`. A range such as "5–7 May" is two dates with the same span."""

    start: int
    end: int
    year: int | None
    month: int
    day: int | None
    is_ambiguous: bool = False
    """True if day and month could be swapped, as in 3/5/2024."""

    def is_supported_by(self, source: Date) -> bool:
        """Return whether `source` has this date's month and day (if any), and no conflicting year.

        Day and month also match when swapped, if exactly one of the two dates is ambiguous.
        """
        if self.year and source.year and self.year != source.year:
            return False
        if self.month == source.month and self.day in (None, source.day):
            return True
        matches_swapped = self.month == source.day and self.day in (None, source.month)
        return matches_swapped and self.is_ambiguous != source.is_ambiguous


def parse_numeric_date(lower_text: str, start: int) -> list[Date]:
    """Return the date written in digits at offset `start` as a one-item list, or an empty list."""
    if not (match := _NUMERIC_DATE_PATTERN.match(lower_text, start)):
        return []
    is_ambiguous = False
    if match["first"]:
        day, month, year = int(match["first"]), int(match["second"]), _expand_year(match["last"])
        is_ambiguous = match["sign"] != "." and day <= 12 and month <= 12
        if month > 12:
            day, month = month, day
    else:
        year = int(match["year"] or match["han_year"] or match["iso_year"] or match["slash_year"] or 0)
        month = int(match["month"] or match["han_month"] or match["iso_month"] or match["slash_month"])
        day = int(match["day"] or match["han_day"] or 0)
    is_year_range = match["iso_month"] and month >= 10 and month > year % 100  # A year range such as 2009-10.
    if not 1 <= month <= 12 or day > 31 or is_year_range:
        return []
    return [Date(start, match.end(), year or None, month, day or None, is_ambiguous)]


def parse_month_name_dates(text: str, lower_text: str, start: int, end: int, min_start: int) -> list[Date]:
    """Return the dates around the month name at `text[start:end]`.

    `lower_text` is `text` in lowercase, with the same offsets. No date starts before `min_start`.
    """
    month_name, is_capitalized, window_start = (
        lower_text[start:end],
        text[start].isupper(),
        max(min_start, start - 24),
    )
    days_before, days_after = (
        _DAYS_BEFORE_PATTERN.search(lower_text, window_start, start),
        _DAYS_AFTER_PATTERN.match(lower_text, end),
    )
    if days_after and (not days_before or _YEAR_AFTER_PATTERN.match(lower_text, days_after.end())):
        days, end = days_after.groups(), days_after.end()
    elif days_before:
        days, start = days_before.groups(), days_before.start()
    else:
        days = ()
    year_match = _YEAR_AFTER_PATTERN.match(lower_text, end)
    if not year_match and days_before and len(month_name) == 3:
        year_match = _SHORT_YEAR_AFTER_PATTERN.match(lower_text, end)
    if year_match:
        end = year_match.end()
    elif days and (year_match := _YEAR_BEFORE_PATTERN.search(lower_text, window_start, start)):
        start = year_match.start()
    if not is_capitalized and not year_match and (month_name in ("may", "march", "mar") or not days):
        return []
    if not (
        days
        or year_match
        or (month_name in _ENGLISH_MONTHS and _is_standalone_month(text, lower_text, start, end))
    ):
        return []
    day_numbers: list[int | None] = [int(day) for day in days if day]
    return [
        Date(start, end, _expand_year(year_match[1]) if year_match else None, MONTHS[month_name], day)
        for day in day_numbers or [None]
    ]


def _expand_year(digits: str) -> int:
    """Return `digits` as a year. Two-digit years map to 1950–2049."""
    year = int(digits)
    return year if year >= 100 else year + (2000 if year < 50 else 1900)


def _is_standalone_month(text: str, lower_text: str, start: int, end: int) -> bool:
    """Return whether a word with no day or year is a month: "in April", not "by April Jones" or "May I"."""
    if text[end : end + 1] == " " and text[end + 1 : end + 2].isupper():
        return False
    is_also_first_name = lower_text[start:end] in ("april", "may", "june", "august", "march")
    return not is_also_first_name or bool(
        _MONTH_PREPOSITION_PATTERN.search(lower_text, max(0, start - 8), start)
    )
