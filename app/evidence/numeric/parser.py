"""Single-pass parser for the numeric values and dates in a text."""

import re
from math import isfinite

from app.evidence.numeric.dates import MONTHS, Date, parse_month_name_dates, parse_numeric_date
from app.evidence.numeric.number_words import (
    HAN_NUMBER_REGEX,
    NUMBER_START_WORDS,
    ORDINALS,
    parse_fraction,
    parse_han_numeral,
    parse_number_words,
)
from app.evidence.numeric.units import (
    CURRENCIES,
    CURRENCY_PREFIXES,
    SCALE_LETTERS,
    SCALES,
    UNITS,
    build_alternation,
)
from app.evidence.numeric.value import Hedge, NumericValue

_LETTER_RANGES = "a-zß-ɏ"
_TOKEN_PATTERN = re.compile(rf"[{_LETTER_RANGES}]+|\d+|{HAN_NUMBER_REGEX}")
_NUMBER_PATTERN = re.compile(
    r"\d{1,3}(?:[ \u00a0\u202f\u2009'’]\d{3}(?!\d)){1,5}(?:[.,]\d{1,9})?"  # 1 200 000,5
    r"|\d{1,3}(?:(?:,\d\d){0,4}(?:,\d{3}){1,6}(?:\.\d{1,9})?|(?:\.\d{3}){1,6},\d{1,9})(?!\d)"  # 1,200.5
    r"|\d+(?:(?:[.．]\d+)+|,\d\d?(?!\d|,\d))?"  # 1.2, 3.11.2, 1,2
)
_GROUPED_DIGITS_PATTERN = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}")
_POWER_REGEX = r"\^[-+−]?\d\d?|[⁻⁺]?[⁰¹²³⁴-⁹]{1,2}"
_EXPONENT_PATTERN = re.compile(rf"(?:e([-+]?\d\d?)|\s?[x×·]\s?10({_POWER_REGEX}))(?!\w)")
_POWER_PATTERN = re.compile(rf"({_POWER_REGEX})(?!\w)")
CERTAIN_POWER_PATTERN = re.compile(r"(?<![\d.,])10(?:\^(?![12]\b)[-+−]?\d|[⁻⁺⁰³⁴-⁹]|[¹²][⁰¹²³⁴-⁹])")
_EXPONENT_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺−", "0123456789-+-", "^")
# Raised digits that are not a power of ten, such as the footnote marker in "500^1", are not a value.
_SUPERSCRIPT_PATTERN = re.compile(r"(?<=\^)\d+(?:,\d\d?)*|(?<=\^[(-])\d+(?:[,-]\d\d?)*")
_WORD_END_REGEX = rf"(?:(?<![{_LETTER_RANGES}])|(?![{_LETTER_RANGES}\d]))"
_SCALE_PATTERN = re.compile(rf"[\s-]?(?![千兆][米克瓦])({build_alternation(SCALES)}){_WORD_END_REGEX}")
_SCALE_LETTER_PATTERN = re.compile(
    rf"(\s?)({build_alternation(SCALE_LETTERS)})(?![{_LETTER_RANGES}\d²/]|-[a-z])|()(k|m|b)(?=/[ymu]|-)"
)
_UNIT_PATTERN = re.compile(rf"(\+|[多余])?[\s-]?(?:de |d['’])?({build_alternation(UNITS)}){_WORD_END_REGEX}")
_PREFIX_PATTERN = re.compile(
    rf"(?:(?<![{_LETTER_RANGES}])|(?![{_LETTER_RANGES}]))({build_alternation(CURRENCY_PREFIXES)}|百分之)\s?[-−]?$"
)
_PREFIX_LAST_CHARACTERS = {prefix[-1] for prefix in CURRENCY_PREFIXES} | {"之", "-", "−"}
_NUMERONYM_PATTERN = re.compile(r"[a-z]\d\d?[a-z]")  # B2B, i18n
_ORDINAL_SUFFIX_PATTERN = re.compile(rf"(?:st|nd|rd|th)(?![{_LETTER_RANGES}])")
_HEDGE_PATTERN = re.compile(
    r"(?:(?P<about>\b(?:about|around|approximately|approx\.|roughly|nearly|almost|some|circa|ca\.|close to"
    r"|estimated|etwa|rund|ungefähr|fast|knapp|environ|près de|cerca de|unos|casi)|[~≈约約近])"
    r"|(?P<under>\b(?:no more than|not more than|less than|fewer than|under|below|up to|at most|weniger als"
    r"|unter|bis zu|moins de|menos de)|[<≤]|不到|不足|不超过)"
    r"|(?P<over>\b(?:no less than|no fewer than|more than|over|above|at least|exceeds?|exceeded|exceeding"
    r"|mehr als|über|mindestens|plus de|más de)|[>≥逾超]|超过|至少))\s?$"
)
_HEDGE_BY_GROUP: dict[str | None, Hedge] = {"about": "about", "over": "over", "under": "under"}
_RANGE_SEPARATOR_PATTERN = re.compile(r"\s?(?:[-–—~～至到]|to|bis|à)\s?|\s(?P<and>and|und|et|y)\s")
_BETWEEN_PATTERN = re.compile(r"(?:between|zwischen|entre)\s$")
_LABEL_PREFIX_PATTERN = re.compile(
    r"(?:[A-Za-z]|[A-Z]-|[A-Z][a-z]+-|#|\b(?:[Vv]ersion|[Nn]o\.)\s|(?P<name>[A-Z]\w*\s))$"
)
_HAN_COUNTER_PATTERN = re.compile("[个名位家次种条项轮倍人台件]")
_GERMAN_SCALES = ("mio", "mio.", "mrd", "mrd.", "millionen", "milliarden")
_MAX_DIGITS = 40


def parse_numbers(text: str) -> list[NumericValue]:
    """Return the numeric values in `text` in order, without dates and ambiguous words such as "one"."""
    return [number for number in parse_numbers_and_dates(text)[0] if not number.is_ambiguous]


def parse_numbers_and_dates(text: str) -> tuple[list[NumericValue], list[Date]]:
    """Return the numeric values in `text`, including ambiguous ones, and its dates, both in order."""
    # "İ" is the only letter whose lowercase form is longer, which would shift all later offsets.
    lower_text = text.replace("İ", "I").lower()
    numbers: list[NumericValue] = []
    dates: list[Date] = []
    parsed_end = 0
    for token in _TOKEN_PATTERN.finditer(lower_text):
        word = token[0]
        if word[0] <= "z" and word[0] >= "a" and word not in NUMBER_START_WORDS and word not in MONTHS:
            continue
        start, end = token.span()
        if start < parsed_end:
            continue
        if superscript := _SUPERSCRIPT_PATTERN.match(lower_text, start):
            parsed_end = superscript.end()
            continue
        if word in MONTHS:
            new_dates = parse_month_name_dates(text, lower_text, start, end, dates[-1].end if dates else 0)
        else:
            new_dates = parse_numeric_date(lower_text, start) if word.isdecimal() else []
        if new_dates:
            while numbers and numbers[-1].end > new_dates[0].start:
                numbers.pop()
            dates += new_dates
            parsed_end = new_dates[0].end
        elif number := _parse_number(text, lower_text, start, end, parsed_end):
            parsed_end = number.end
            if not (numbers and _merge_with_previous(numbers[-1], number, lower_text)):
                numbers.append(number)
    return numbers, dates


def _parse_number(text: str, lower_text: str, start: int, end: int, min_start: int) -> NumericValue | None:
    """Parse the number that begins with the token `text[start:end]`, with its prefix, suffix and hedge.

    `min_start` is the offset where the previous number or date ends.
    """
    word = lower_text[start:end]
    if word.isdecimal():
        number = _parse_digits(lower_text, start)
    elif word in NUMBER_START_WORDS:
        number = _parse_words(lower_text, start, end)
    elif word[0] >= "〇":
        value = parse_han_numeral(word)
        # Han numerals also occur in ordinary words, so they are ambiguous without a unit or counter word.
        is_quantity = value > 2 and (
            _UNIT_PATTERN.match(lower_text, end) or _HAN_COUNTER_PATTERN.match(lower_text, end)
        )
        number = NumericValue(
            start, end, value, precision=_compute_precision(value), is_ambiguous=not is_quantity
        )
        if len(word) == 4 and lower_text.startswith("年", end) and value > 1000:
            number.digits = str(int(value))
    else:
        return None
    if number is None or number.is_label or number.unit:
        return number
    _parse_prefix(lower_text, number, min_start)
    if not number.unit and start and _NUMERONYM_PATTERN.match(lower_text, start - 1):
        return None
    _parse_suffix(text, lower_text, number)
    if hedge := _HEDGE_PATTERN.search(lower_text, max(min_start, number.start - 15), number.start):
        number.hedge = _HEDGE_BY_GROUP[hedge.lastgroup]
    if number.digits and not (number.unit or number.hedge or number.is_year) and number.scale == 1:
        number.is_label = _is_label(text, start, number.digits)
    return number if isfinite(number.value) else None


def _is_label(text: str, start: int, digits: str) -> bool:
    """Return whether the number at `start` is part of a name. Sentence-initial capitals are no evidence."""
    if not (prefix := _LABEL_PREFIX_PATTERN.search(text, max(0, start - 20), start)):
        return False
    previous_character = text[max(0, prefix.start() - 3) : prefix.start()].rstrip(" ")[-1:]
    return not prefix["name"] or "." in digits or previous_character not in ".!?:|\n-"


def _compute_precision(value: float) -> float:
    """Return the place value of the last nonzero digit in the integer part of `value`, at least 1."""
    digits = str(int(value))
    return 10.0 ** (len(digits) - len(digits.rstrip("0"))) if value >= 1 else 1.0


def _parse_words(lower_text: str, start: int, end: int) -> NumericValue | None:
    word = lower_text[start:end]
    if fraction := parse_fraction(lower_text, word, end):
        return NumericValue(
            start, fraction[1], fraction[0], "%", precision=10, hedge="about", is_ambiguous=True
        )
    if not (parsed_number := parse_number_words(lower_text, word, end)):
        return None
    value, end, is_ambiguous = parsed_number
    return NumericValue(
        start,
        end,
        value,
        precision=_compute_precision(value),
        is_label=word in ORDINALS,
        is_ambiguous=is_ambiguous,
    )


def _parse_digits(lower_text: str, start: int) -> NumericValue | None:
    if not (match := _NUMBER_PATTERN.match(lower_text, start)):
        return None
    digits, end = match[0].replace("．", "."), match.end()
    normalized_digits = re.sub(r"[^\d.,]", "", digits)
    if len(digits) > _MAX_DIGITS or (
        normalized_digits.count(".") > 1
        and "," not in normalized_digits
        and not _GROUPED_DIGITS_PATTERN.fullmatch(normalized_digits)
    ):
        value = float(normalized_digits.partition(".")[0][:_MAX_DIGITS].replace(",", ""))
        return NumericValue(start, end, value, digits=digits, is_label=True)
    if (
        lower_text[start - 1 : start] == "."
        and normalized_digits.isdecimal()
        and lower_text[start - 2 : start - 1] in " ($"
    ):
        start, normalized_digits = start - 1, f".{normalized_digits}"
    separator_index = max(normalized_digits.rfind("."), normalized_digits.rfind(","))
    integer_part, fraction = (
        (normalized_digits, "")
        if separator_index < 0
        else (normalized_digits[:separator_index], normalized_digits[separator_index + 1 :])
    )
    integer_part = integer_part.replace(",", "").replace(".", "")
    value, alternative_value = float(f"{integer_part}.{fraction}"), None
    if _GROUPED_DIGITS_PATTERN.fullmatch(normalized_digits):
        grouped_value = float(integer_part + fraction)
        if len(normalized_digits) > 7 or "," in normalized_digits:
            value, fraction = grouped_value, ""
        else:
            alternative_value = grouped_value
    precision = 10.0 ** -len(fraction) if fraction else _compute_precision(value)
    number = NumericValue(
        start, end, value, digits=digits, precision=precision, alternative_value=alternative_value
    )
    if ordinal := _ORDINAL_SUFFIX_PATTERN.match(lower_text, end):
        number.end, number.is_label = ordinal.end(), True
    elif exponent := _EXPONENT_PATTERN.match(lower_text, end):
        _apply_scale(
            number, 10.0 ** int((exponent[1] or exponent[2]).translate(_EXPONENT_DIGITS)), exponent.end()
        )
    elif (
        digits == "10"
        and not lower_text.endswith(("$", "€", "£"), 0, start)
        and (power := _POWER_PATTERN.match(lower_text, end))
        # 10 and 100 are written as powers only beside other powers. Alone, "10^2" has a footnote marker.
        and (
            power[1] not in ("^1", "^2", "¹", "²")
            or CERTAIN_POWER_PATTERN.search(lower_text, max(start - 100, 0), end + 100)
        )
    ):
        _apply_scale(number, 10.0 ** (int(power[1].translate(_EXPONENT_DIGITS)) - 1), power.end())
    return number


def _apply_scale(number: NumericValue, scale: float, end: int) -> None:
    """Multiply `number` by `scale` in place, and set its end offset to `end`."""
    number.value = float(f"{number.value * scale:.15g}")
    number.precision *= scale
    number.scale *= scale
    number.alternative_value = number.alternative_value and number.alternative_value * scale
    number.end = end


def _parse_prefix(lower_text: str, number: NumericValue, min_start: int) -> None:
    """Extend `number` in place over a preceding currency, percent prefix or minus sign."""
    start = number.start
    window_start = max(min_start, start - 8)
    if lower_text[window_start:start].rstrip()[-1:] in _PREFIX_LAST_CHARACTERS and (
        prefix := _PREFIX_PATTERN.search(lower_text, window_start, start)
    ):
        number.unit, number.start = CURRENCY_PREFIXES.get(prefix[1], "%"), prefix.start()
        number.is_ambiguous = False
        if prefix[0][-1] in "-−":
            number.value = -number.value
    start = number.start
    if start > min_start and lower_text[start - 1] in "-−" and lower_text[start - 2 : start - 1] in " (\n:":
        number.value, number.start = -number.value, start - 1


def _parse_suffix(text: str, lower_text: str, number: NumericValue) -> None:
    """Extend `number` in place over a following scale and unit. A trailing "+" sets the hedge "over"."""
    if scale := _SCALE_PATTERN.match(lower_text, number.end):
        if number.digits[-4:-3] == "," and number.digits.count(",") == 1 and scale[1] in _GERMAN_SCALES:
            number.alternative_value = number.value / 1000
        _apply_scale(number, SCALES[scale[1]], scale.end())
    elif number.digits and (letter := _SCALE_LETTER_PATTERN.match(lower_text, number.end)):
        gap, scale_text = letter[1], text[letter.start() : letter.end()].strip()
        next_unit = _UNIT_PATTERN.match(lower_text, letter.end())
        is_currency = number.unit or (next_unit and UNITS[next_unit[2]] in CURRENCIES)
        # Without a currency, "5 m" is a length and "5b" is a label.
        if is_currency or scale_text in ("M", "k") or (not gap and scale_text in ("K", "B")):
            _apply_scale(number, SCALE_LETTERS[scale_text.lower()], letter.end())
    if (unit := _UNIT_PATTERN.match(lower_text, number.end)) and _is_unit_of(
        number, unit[2], lower_text, unit.end()
    ):
        number.unit, number.end = UNITS[unit[2]], unit.end()
        number.hedge = "over" if unit[1] else None
        number.is_ambiguous = number.is_ambiguous and number.unit not in CURRENCIES and number.unit != "%"
    elif lower_text.startswith(("+", "多", "余"), number.end):
        number.hedge = "over"


def _is_unit_of(number: NumericValue, spelling: str, lower_text: str, end: int) -> bool:
    """Return whether the unit `spelling`, which ends at offset `end`, applies to `number`."""
    unit = UNITS[spelling]
    if spelling in CURRENCY_PREFIXES and lower_text[end : end + 2].lstrip()[:1].isdecimal():
        return False  # The currency belongs to the next number: "in 2023 $5M".
    if number.unit:
        return unit in CURRENCIES and (spelling in CURRENCY_PREFIXES or unit != "USD")  # "$5M CAD"
    return not (number.is_year and unit in ("year", "s", "day"))


def _merge_with_previous(previous: NumericValue, number: NumericValue, lower_text: str) -> bool:
    """Merge `number` into `previous` if it continues it, as in "1億2000万", and return whether it did.

    If the two form a range instead, propagate scale and unit between them in place and return False.
    """
    if previous.end == number.start and previous.scale >= 1e4 and not previous.unit:
        if is_continuation := number.value < previous.scale:
            previous.value += number.value
            previous.end, previous.precision, previous.unit = number.end, number.precision, number.unit
        return is_continuation
    separator = _RANGE_SEPARATOR_PATTERN.fullmatch(lower_text, previous.end, number.start)
    if not separator or number.is_ambiguous or (previous.is_year and (number.unit or number.scale > 1)):
        return False
    if previous.unit == "%" and (number.scale > 1 or number.unit in CURRENCIES):  # "rose 9% to $7 million"
        return False
    if separator["and"] and not _BETWEEN_PATTERN.search(
        lower_text, max(0, previous.start - 9), previous.start
    ):
        return False
    if previous.is_year and len(number.digits) == 2 and number.digits.isdecimal():  # 2019–20
        year = previous.value // 100 * 100 + number.value
        number.value = year if year > previous.value else year + 100
        number.digits, number.precision = str(int(number.value)), 1
    if previous.scale == 1 and number.scale > 1 and previous.value * number.scale <= number.value:
        _apply_scale(previous, number.scale, previous.end)
    previous.unit, number.unit = previous.unit or number.unit, number.unit or previous.unit
    previous.in_range = number.in_range = True
    previous.is_label = previous.is_label and not previous.unit
    return False
