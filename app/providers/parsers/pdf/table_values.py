"""Classifies the text of PDF table cells, and joins signs to the numbers that they belong to."""

import re

_CURRENCY = r"(?:[A-Z]{0,3}\$|[£¥€₩₪₫₱₹₺₽￥])"
_NUMBER = r"[.,]?\d(?:\d|[.,'’]\d|[ \u2009\u202f](?=\d{3}\b))*+"
_NOTE_MARKER = r"(?: ?(?:\(\w{1,2}\)|\^\w{1,2}|[*†‡¹²³⁰⁴-⁹]+))*+"
_VALUE_PATTERN = re.compile(
    rf"[-−–+±~≈<>≤≥*( ]*+(?:{_CURRENCY}|[A-Z]{{3}} )?[-−–+( ]*+{_NUMBER}"
    rf"(?:%? ?(?:[-–±]|to) ?{_CURRENCY}?{_NUMBER})?[ )%]*+"
    rf"(?:{_CURRENCY}|[^\W\d]{{1,4}}\b)?[)+-]*+{_NOTE_MARKER}"
)
_PLACEHOLDER_PATTERN = re.compile(rf"{_CURRENCY}? ?(?:[-−–—]{{1,3}}|\*+|n[./]?[am]\.?|nil) ?%?", re.I)
_YEAR = r"(?:19|20)\d\d"
_PERIOD_PATTERN = re.compile(
    rf"(?:(?:[A-Z]{{3}} )?{_YEAR}(?: ?[-–/.] ?\d{{1,4}}){{0,2}}"
    rf"|\d\d?[-/.]\d\d?[-/.](?:{_YEAR}|\d\d)|\d\d? [A-Z][a-z]{{2,3}})"
    rf" ?[^\W\d]{{0,2}}{_NOTE_MARKER}"
)
_UNIT_PATTERN = re.compile(rf"\(?(?:{_CURRENCY}|[A-Z]{{3}})? ?['’]?000['’]?s?\)?")
_PREFIX_PATTERN = re.compile(rf"\(? ?{_CURRENCY} ?\(?|\(")
_SUFFIX_PATTERN = re.compile(r"[)%][ )%]*|:")
_TRAILING_PREFIX_PATTERN = re.compile(rf"(?<=[ \d)%—]){_CURRENCY}$")
_SIGN_SPACE_PATTERN = re.compile(r"(?<=[$£¥€₩₪₫₱₹₺₽￥(]) +(?=[-−–—(.\d$£¥€])|(?<=[\d)%—–]) +(?=[)%])")
_LIST_MARKER_PATTERN = re.compile(
    r"[^\w%#]|o|\*+|\(?(?:\d{1,2}|[a-zA-Z]|[ivx]{1,4})[.)]|\[\w+\]|\d+(?:\.\d+)+\.?|(?:\(\w\))+"
    r"|[^\W\d]+ (?:\d+[A-Z]?|[IVX]+)\."
)


def is_value(text: str) -> bool:
    """Return whether `text` is a quantity or a placeholder for one. A year, a date or "$000" is neither."""
    if _VALUE_PATTERN.fullmatch(text):
        return not (_PERIOD_PATTERN.fullmatch(text) or _UNIT_PATTERN.fullmatch(text))
    return _PLACEHOLDER_PATTERN.fullmatch(text) is not None


def is_period(text: str) -> bool:
    return _PERIOD_PATTERN.fullmatch(text) is not None


def is_list_marker(text: str) -> bool:
    return _LIST_MARKER_PATTERN.fullmatch(text) is not None


def is_number_prefix(text: str) -> bool:
    """Return whether `text` is only a currency sign, an opening parenthesis, or both."""
    return _PREFIX_PATTERN.fullmatch(text) is not None


def is_suffix(text: str) -> bool:
    """Return whether `text` is only closing parentheses and percent signs, or a colon."""
    return _SUFFIX_PATTERN.fullmatch(text) is not None


def ends_with_currency_sign(text: str) -> bool:
    return _TRAILING_PREFIX_PATTERN.search(text) is not None


def is_parenthesized(text: str) -> bool:
    return text.startswith(("(", "（")) and text.endswith((")", "）"))


def remove_sign_spaces(text: str) -> str:
    """Return the value `text` with its signs next to the number: "$ (1,200 )" becomes "$(1,200)"."""
    return _SIGN_SPACE_PATTERN.sub("", text) if " " in text else text
