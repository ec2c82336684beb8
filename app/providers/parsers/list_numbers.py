"""Formats the ordinal of a list item in a numbering system."""

from string import ascii_lowercase

_ROMAN_NUMERALS = tuple(
    zip(
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"),
        strict=True,
    )
)
_MAX_ROMAN_NUMBER = 3999
_HAN_DIGITS = ("", *"一二三四五六七八九")


def format_list_number(number: int, system: str) -> str:
    """Return `number` in `system`, or in decimal digits if `system` is unknown or cannot represent it.

    `system` is the numeral for 1: "a", "A", "i", "I", "01", "①", "一", or the Cyrillic "а" or "А".
    """
    if system.isupper():
        return format_list_number(number, system.lower()).upper()
    if system == "01":
        return f"{number:02}"
    if not 0 < number <= _MAX_ROMAN_NUMBER:
        return str(number)
    match system:
        case "a" | "а":
            alphabet = ascii_lowercase if system == "a" else "абвгдежзиклмнопрстуфхцчшщыэюя"
            cycle_count, index = divmod(number - 1, len(alphabet))
            return alphabet[index] * (cycle_count + 1)  # Office continues with aa, bb, cc.
        case "i":
            numeral = ""
            for value, letters in _ROMAN_NUMERALS:
                count, number = divmod(number, value)
                numeral += letters * count
            return numeral
        case "①" if number <= 20:
            return chr(ord("①") + number - 1)
        case "一" if number < 100:
            tens, units = divmod(number, 10)
            return (_HAN_DIGITS[tens] if tens > 1 else "") + ("十" if tens else "") + _HAN_DIGITS[units]
    return str(number)
