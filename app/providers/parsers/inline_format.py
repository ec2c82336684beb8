"""Converts struck-out, raised and lowered text to the stored text format.

A parser wraps each run of text with `mark_text`, and calls `resolve_marks` on the complete paragraph.
Two passes are necessary because editors split runs arbitrarily, and the result depends on adjacent text.
"""

import re
from enum import Enum


class TextStyle(Enum):
    """A style that changes the meaning of text. The value is the noncharacter that delimits the text."""

    STRUCK = "\ufdd0"
    SUPERSCRIPT = "\ufdd1"
    SUBSCRIPT = "\ufdd2"


_MARK_PATTERN = re.compile("[\ufdd0-\ufdd2]")
_STRUCK_PATTERN = re.compile("\ufdd0[^\ufdd0]*\ufdd0(?:\\s*\ufdd0[^\ufdd0]*\ufdd0)*")
_SCRIPT_PATTERN = re.compile("([\ufdd1\ufdd2])([^\ufdd1\ufdd2]*)\\1")
_FRACTION_PATTERN = re.compile("(\\d?)\ufdd1(\\d+)\ufdd1[/⁄]\ufdd2(\\d+)\ufdd2")
_LINE_CONTENT_PATTERN = re.compile(r"\S(?:.*\S)?")
# Ordinal suffixes, bracketed references and symbols such as ® are unambiguous on the baseline.
_BASELINE_TEXT_PATTERN = re.compile(r"st|nd|rd|th|er?|re|ème|TM|\[.*\]|\W+")
_LENGTH_UNIT_PATTERN = re.compile(r"(?<![^\W\d])(?:[kdcm]?m|ft)$")
_MILLIONS_PATTERN = re.compile(r"(?:[$€£¥]|\b[A-Z]{3} ?)[\d.,]* ?mm?$")  # In "$5m", "m" is not meters.
_SIMPLE_OPERAND_PATTERN = re.compile(r"[-−+]?[\w.,]+[-−+]?|\([^()]*\)|.?")
_MAX_SCRIPT_CHARACTERS = 20  # Longer raised or lowered text is small print, not an exponent or a marker.


def mark_text(text: str, style: TextStyle) -> str:
    """Return `text` delimited for `resolve_marks`. Apply `TextStyle.STRUCK` last."""
    return f"{style.value}{text}{style.value}" if text else ""


def resolve_marks(text: str) -> str:
    """Return `text` with its marked runs written as `~~struck~~`, `10^6`, `H2O` or `101_2`."""
    if text.isascii() or not _MARK_PATTERN.search(text):
        return text
    text = _STRUCK_PATTERN.sub(_format_struck_runs, text)
    text = text.replace("\ufdd1\ufdd1", "").replace("\ufdd2\ufdd2", "")  # Merge adjacent runs.
    text = _FRACTION_PATTERN.sub(lambda match: f"{match[1]} {match[2]}/{match[3]}".lstrip(), text)
    return _MARK_PATTERN.sub("", _SCRIPT_PATTERN.sub(_format_script, text))


def group_operand(expression: str) -> str:
    """Return `expression` in parentheses, unless it is a single term."""
    expression = expression.strip()
    return expression if _SIMPLE_OPERAND_PATTERN.fullmatch(expression) else f"({expression})"


def format_fraction(numerator: str, denominator: str) -> str:
    """Return a fraction with surrounding spaces, which keep it apart from the integer part of "2 1/2"."""
    return f" {group_operand(numerator)}/{group_operand(denominator)} "


def format_scripts(base: str, subscript: str = "", superscript: str = "") -> str:
    """Return a term of an equation, such as `x_i^2`."""
    scripts = (("_", subscript), ("^", superscript))
    return group_operand(base) + "".join(sign + group_operand(text) for sign, text in scripts if text.strip())


def format_root(radicand: str, degree: str = "") -> str:
    return f"({radicand})^(1/{group_operand(degree)})" if degree.strip() else f"√({radicand})"


def _format_struck_runs(match: re.Match[str]) -> str:
    text = _LINE_CONTENT_PATTERN.sub(r"~~\g<0>~~", match[0].replace(TextStyle.STRUCK.value, ""))
    next_character = match.string[match.end() : match.end() + 1]
    return (
        text + " "
        if text.endswith("~") and (next_character.isalnum() or next_character in ("$", "€", "£"))
        else text
    )


def _format_script(match: re.Match[str]) -> str:
    raw_text, text = match[2], match[2].strip()
    if not text:
        return raw_text
    if len(text) > _MAX_SCRIPT_CHARACTERS:
        return f" {raw_text} "
    preceding_text = match.string[max(match.start() - 16, 0) : match.start()]
    if match[1] == TextStyle.SUBSCRIPT.value:
        formatted_text = f"_{text}" if preceding_text[-1:].isdigit() and text[0].isdigit() else text
    elif _BASELINE_TEXT_PATTERN.fullmatch(text):
        return raw_text
    elif (
        text in ("2", "3")
        and _LENGTH_UNIT_PATTERN.search(preceding_text)
        and not _MILLIONS_PATTERN.search(preceding_text)
    ):
        formatted_text = "²" if text == "2" else "³"
    else:
        formatted_text = "^" + group_operand(text.replace(", ", ",").replace("–", "-").replace("−", "-"))
    is_before_digit = match.string[match.end() : match.end() + 1].isdigit()
    return raw_text.replace(text, formatted_text) + " " * is_before_digit
