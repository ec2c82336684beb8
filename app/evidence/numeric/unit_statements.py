"""Parses the scale and currency that a caption, header or row label states for the numbers under it."""

import re
from typing import NamedTuple

from app.evidence.numeric.units import CURRENCIES, SCALE_LETTERS, SCALES, UNITS, build_alternation

# Without a number, these are more often a weight or part of "Mrs".
_AMBIGUOUS_SPELLINGS = {"pound", "pounds", "pfund", "rs"}
_CURRENCY_BY_SPELLING = {
    spelling: unit
    for spelling, unit in UNITS.items()
    if unit in CURRENCIES and spelling not in _AMBIGUOUS_SPELLINGS
}
_SCALE_BY_WORD = SCALES | {"thousands": 1e3, "milliers": 1e3, "migliaia": 1e3, "trillions": 1e12}
# In a caption, "T" means thousand (TEUR), not trillion.
_SCALE_BY_LETTER = SCALE_LETTERS | {"t": 1e3}

_START_REGEX, _END_REGEX = r"(?<![a-zß-ɏ])", r"(?![a-zß-ɏ])"
_CURRENCY_REGEX = build_alternation(_CURRENCY_BY_SPELLING)
_SHORT_CURRENCY_REGEX = build_alternation(
    spelling for spelling in _CURRENCY_BY_SPELLING if len(spelling) <= 3
)
_WORD_REGEX = build_alternation(_SCALE_BY_WORD)
_LETTER_REGEX = build_alternation(_SCALE_BY_LETTER)
_NOT_IN_NUMBER_REGEX = r"(?<![\d.,])(?<!\d[ -])"
_ZEROS_REGEX = r"000(?:[',’]000)?(?![\d,.]\d)"
_SCALE_PATTERN = re.compile(
    rf"""
      (?:\b(?:in|en|em)[ ]|в[ ]|[(,/_][ ]?|[:：]|{_START_REGEX}(?:{_CURRENCY_REGEX})[ _]?)
        (?<!\d[,/])(?P<word>{_WORD_REGEX}){_END_REGEX}(?![ -]?\d|[米克瓦分])
    | {_NOT_IN_NUMBER_REGEX}{_START_REGEX}(?!(?<=[a-z][ -])(?:hundred|thousand|[mb]illion)[ ])
        (?P<leading_word>{_WORD_REGEX})[ ]?(?:of[ ])?(?:{_CURRENCY_REGEX}){_END_REGEX}
    | {_START_REGEX}(?:{_SHORT_CURRENCY_REGEX})[ _'’]?(?P<letter>{_LETTER_REGEX})(?!\w|/m\b)
    | {_NOT_IN_NUMBER_REGEX}{_START_REGEX}(?!mrs)
        (?P<leading_letter>[kmt])[ ]?(?:{_SHORT_CURRENCY_REGEX})(?!\w)
    | \((?P<bracketed_letter>k)\)
    | (?:[(]|{_START_REGEX}(?:{_SHORT_CURRENCY_REGEX})[ ]?|\bin[ ])['’]?(?P<zeros>{_ZEROS_REGEX})
    | {_NOT_IN_NUMBER_REGEX}(?P<plural_zeros>000)['’]?s\b
    """,
    re.VERBOSE,
)
# A currency next to a digit belongs to that amount, unless the digits are a scale ("$000").
_CURRENCY_PATTERN = re.compile(
    rf"(?<!\d)(?<!\d )(?!mrs)(?:{_START_REGEX}[kmt]?|(?=[^a-z]))({_CURRENCY_REGEX})"
    rf"(?:(?<![a-z])|(?:mn|bn|mm|[kmb])?{_END_REGEX})(?!\s?(?!000)\d)"
)


class UnitStatement(NamedTuple):
    """What a text such as "(USD in millions)" states. Either field is None if it is not stated."""

    scale: float | None
    currency: str | None


def find_scales(text: str) -> list[float]:
    """Return each scale that `text` states apart from a number, in order: 1000 for "ARR ($k)"."""
    scales = []
    for match in _SCALE_PATTERN.finditer(text.replace("(M)", "(mn)").lower()):  # "(m)" is meters
        group_name = match.lastgroup or ""
        spelling = match[group_name]
        if group_name.endswith("zeros"):
            scales.append(10.0 ** spelling.count("0"))
        else:
            scales.append((_SCALE_BY_WORD if group_name.endswith("word") else _SCALE_BY_LETTER)[spelling])
    return scales


def parse_unit_statement(text: str) -> UnitStatement:
    """Return the first scale that `text` states, and its currency if it names exactly one."""
    currencies = {_CURRENCY_BY_SPELLING[spelling] for spelling in _CURRENCY_PATTERN.findall(text.lower())}
    return UnitStatement(
        next(iter(find_scales(text)), None), currencies.pop() if len(currencies) == 1 else None
    )
