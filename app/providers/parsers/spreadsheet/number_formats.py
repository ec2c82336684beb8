"""Formats cell values as Excel displays them."""

import operator
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from python_calamine import CellError

BUILTIN_FORMAT_CODES = {
    1: "0",
    2: "0.00",
    9: "0%",
    10: "0.00%",
    **dict.fromkeys((3, 37, 38), "#,##0"),
    **dict.fromkeys((4, 39, 40), "#,##0.00"),
    **dict.fromkeys((5, 6), "$#,##0"),
    **dict.fromkeys((7, 8), "$#,##0.00"),
    17: "mmm-yy",
}
_FORMAT_TOKEN_PATTERN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^-\]]*)[^\]]*\]'
    r"|\[(?P<comparison><>|[<>]=?|=) *(?P<threshold>-?\d*\.?\d+)\]|\[[^\]]*\]|[_*]."
    # Scientific notation and fractions are written as decimals, which every consumer of the text can parse.
    r"|(?P<general>(?i:general)|@|[#0][#0.]*[Ee][-+]0+|(?:[#0]+\\? )?[#?0]+/[#?\d]+)"
    r"|(?P<digits>[#0?][#0?,.]*|\.[#0?]+,*)|(?P<plain>.)"
)
_NON_DATE_TOKEN_PATTERN = re.compile(r'\[.*?\]|".*?"|\\.|;.*')
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_SIGN_CHARACTERS = str.maketrans("", "", "()-−–+ ")
_DECIMAL_CONTEXT = Context(prec=400, rounding=ROUND_HALF_UP)
_GENERAL = "General"


@dataclass(slots=True)
class _Section:
    """One of the semicolon-separated parts of a format code. Its `literals` surround its `digit_patterns`."""

    literals: list[str]
    digit_patterns: list[str]
    exponent: int = 0  # The power of ten by which the value is scaled.
    condition: tuple[str, Decimal] | None = None
    is_text: bool = False


def format_cell_value(value: object, format_code: str | None) -> str:
    """Return `value` as text, formatted with the Excel number format `format_code`.

    Dates always use ISO order, because the order that Excel displays depends on the user's locale.
    """
    match value:
        case str():
            return _format_text(value, format_code) if format_code and value else value
        case bool():
            return "TRUE" if value else "FALSE"
        case int() | float():
            # Round to 15 significant digits, like Excel, so that 0.1 + 0.2 is 0.3.
            return _format_number(Decimal(f"{value:.15g}"), format_code)
        case datetime() if value.time() != time():
            return value.isoformat(" ", "seconds" if value.second else "minutes")
        case date():
            return _format_date(value, format_code or "ymd")
        case time():
            return value.isoformat("seconds" if value.second else "minutes")
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return value.value
    return ""


def _format_date(value: date, format_code: str) -> str:
    """Return `value` in ISO order, without the day or the month if `format_code` does not display it."""
    fields = _NON_DATE_TOKEN_PATTERN.sub("", format_code.lower())
    if "y" in fields and "m" not in fields and "d" not in fields:
        literals = "".join(_parse_format_code(format_code)[0].literals)
        return re.sub(r"(?i)yy(?:yy)?(?!y)", str(value.year), literals, count=1)  # "FY"yy gives FY2024.
    return value.isoformat()[: 10 if "d" in fields or "m" not in fields else 7]


def _format_text(text: str, format_code: str) -> str:
    sections = _parse_format_code(format_code)
    return text.join(sections[-1].literals) if sections[-1].is_text or len(sections) == 4 else text


def _format_number(value: Decimal, format_code: str | None) -> str:
    sections = [section for section in _parse_format_code(format_code or "")[:3] if not section.is_text]
    if not format_code or not sections or not value.is_finite():
        return f"{value:f}"
    section = _select_section(sections, value)
    literals = section.literals
    if not section.digit_patterns or (value == 0 and section.digit_patterns[0].strip("?") == ""):
        text = "".join(literals).strip()
        # A dash for zero would be ambiguous with a missing value.
        is_dash = value == 0 and any(dash in text for dash in "-–—") and section is not sections[0]
        return _format_number(value, format_code.partition(";")[0]) or "0" if is_dash else text
    digits = _format_digits(abs(value), section)
    has_minus = value < 0 and digits.strip("0.,") != ""
    if value < 0 and section is not sections[0] and section.condition is None:
        literals, has_sign_label = _normalize_negative_literals(literals, sections[0].literals)
        has_minus = has_minus and not has_sign_label
    return f"{'-' * has_minus}{literals[0].lstrip()}{digits}{literals[-1]}".strip()


def _select_section(sections: list[_Section], value: Decimal) -> _Section:
    if any(section.condition for section in sections):
        for section in sections:
            if not section.condition or _COMPARISONS[section.condition[0]](value, section.condition[1]):
                return section
        return _Section(["", ""], [_GENERAL])
    index = 1 if value < 0 else 2 if value == 0 else 0
    return sections[index if index < len(sections) else 0]


def _normalize_negative_literals(literals: list[str], positive_literals: list[str]) -> tuple[list[str], bool]:
    """Return the literals of a negative section, and whether a label such as "Cr" or "▼" replaces the minus.

    A sign that is shown as parentheses, a minus or only a colour is written as a leading minus.
    """
    text, positive_text = "".join(literals), "".join(positive_literals)
    label = text.translate(_SIGN_CHARACTERS)
    if label and label not in positive_text.translate(_SIGN_CHARACTERS) and not set(text) & set("(-−–"):
        return literals, True
    prefix, suffix = re.sub(r"[(\-−–] ?", "", literals[0]), literals[-1].rstrip(" -")
    return [prefix, suffix.replace(")", "", 1) if "(" in literals[0] else suffix], False


def _format_digits(value: Decimal, section: _Section) -> str:
    """Return the non-negative `value` in the digit patterns of `section`, with the literals between them."""
    value = value.scaleb(section.exponent)
    if _GENERAL in section.digit_patterns:
        return f"{value:f}"
    integer_pattern, _, fraction_pattern = "".join(section.digit_patterns).partition(".")
    rounded_value = _DECIMAL_CONTEXT.quantize(value, Decimal(1).scaleb(-len(fraction_pattern)))
    text = f"{rounded_value:,f}" if "," in integer_pattern else f"{rounded_value:f}"
    integer, _, decimals = text.partition(".")
    decimals = decimals.rstrip("0").ljust(fraction_pattern.count("0"), "0")
    text = integer.zfill(integer_pattern.count("0")) + ("." + decimals if decimals else "")
    if len(section.digit_patterns) == 1 or fraction_pattern or "," in integer_pattern:
        return text
    # Several groups, as in 000-00-0000 or ##\,##\,##0, are filled from the right.
    groups = ""
    for pattern, literal in zip(section.digit_patterns[:0:-1], section.literals[-2:0:-1], strict=True):
        text, group = text[: -len(pattern)], text[-len(pattern) :]
        groups = (literal if text else "") + group + groups
    return text + groups


@lru_cache(maxsize=256)
def _parse_format_code(format_code: str) -> list[_Section]:
    sections = [section := _Section([""], [])]
    for token in _FORMAT_TOKEN_PATTERN.finditer(format_code):
        if token["plain"] == ";":
            sections.append(section := _Section([""], []))
        elif token["comparison"]:
            section.condition = token["comparison"], Decimal(token["threshold"])
        elif token["digits"] or token["general"]:
            pattern = token["digits"] or _GENERAL
            section.digit_patterns.append(pattern.rstrip(","))
            section.exponent -= 3 * (len(pattern) - len(pattern.rstrip(",")))
            section.is_text |= token["general"] == "@"
            section.literals.append("")
        else:
            section.exponent += 2 * (token["plain"] == "%")
            section.literals[-1] += (
                token["quoted"] or token["escaped"] or token["currency"] or token["plain"] or ""
            )
    return sections
