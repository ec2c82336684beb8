"""Parses numbers written as words in English, German, French, Spanish, Chinese and Japanese."""

import re

from app.evidence.numeric.units import SCALES


def _enumerate_words(words: str, start: int, step: int = 1) -> dict[str, float]:
    """Map the space-separated `words` to the values `start`, `start + step`, and so on."""
    return {word: start + index * step for index, word in enumerate(words.split())}


_GERMAN_ONES = _enumerate_words("ein zwei drei vier fünf sechs sieben acht neun", 1)
_GERMAN_TENS = _enumerate_words("zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig", 20, 10)
_CARDINALS = (
    _enumerate_words(
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen", 0
    )
    | _enumerate_words("fifteen sixteen seventeen eighteen nineteen", 15)
    | _enumerate_words("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
    | _GERMAN_ONES
    | _enumerate_words("zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn siebzehn achtzehn neunzehn", 10)
    | _GERMAN_TENS
    | {f"{one}und{ten}": a + b for one, a in _GERMAN_ONES.items() for ten, b in _GERMAN_TENS.items()}
    | {f"{one}{word}": a * SCALES[word] for one, a in _GERMAN_ONES.items() for word in ("hundert", "tausend")}
    | _enumerate_words("deux trois quatre cinq six sept huit neuf dix onze douze", 2)
    | _enumerate_words("vingt trente quarante cinquante soixante", 20, 10)
    | _enumerate_words("dos tres cuatro cinco seis siete ocho nueve diez", 2)
    | _enumerate_words("veinte treinta cuarenta cincuenta", 20, 10)
)
ORDINALS = (
    _enumerate_words("first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth", 1)
    | _enumerate_words(
        "thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth", 13
    )
    | _enumerate_words("erste zweite dritte vierte fünfte", 1)
    | _enumerate_words("ersten zweiten dritten vierten fünften", 1)
)
_IMPLICIT_NUMBERS = (
    _enumerate_words("once twice thrice", 1)
    | _enumerate_words("single both trio", 1)
    | {"pair": 2, "couple": 2}
)
_IMPLICIT_NUMBERS |= (
    _enumerate_words("double triple", 2) | _enumerate_words("doubled tripled quadrupled", 2) | {"beide": 2}
)
_ARTICLES = dict.fromkeys(("a", "an", "ein", "eine", "einer", "un", "une"), 1.0)
_MULTIPLIERS = {word: scale for word, scale in SCALES.items() if len(word) > 4} | {"dozen": 12, "dutzend": 12}
# These words also have non-numeric meanings, in their own language or in another.
_AMBIGUOUS_WORDS = {
    "zero",
    "one",
    "elf",
    "acht",
    "sept",
    "neuf",
    "dos",
    "tres",
    *ORDINALS,
    *_IMPLICIT_NUMBERS,
}

NUMBER_WORDS = frozenset(_CARDINALS.keys() - _AMBIGUOUS_WORDS - _ARTICLES.keys() | _MULTIPLIERS.keys())
NUMBER_START_WORDS = (
    _CARDINALS | ORDINALS | _IMPLICIT_NUMBERS | _ARTICLES | {"half": 0.5, "dozen": 12, "hundred": 100}
)
_NEXT_WORD_PATTERN = re.compile(r"(?:( and (?:a )?| a )|[ \n-])([^\W\d_]+)")
_DENOMINATORS = {"half": 2, "third": 3, "thirds": 3, "quarter": 4, "quarters": 4, "fifth": 5, "fifths": 5}
_FRACTION_PATTERN = re.compile(rf"[ -]({'|'.join(_DENOMINATORS)})(?= of\b)|-(thirds|quarters|fifths)\b")


def parse_fraction(lower_text: str, word: str, end: int) -> tuple[float, int] | None:
    """Parse a fraction such as "half" or "two thirds of", whose first `word` ends at offset `end`.

    Return its value as a percentage and its end offset, or None if there is no fraction.
    """
    if word == "half":
        return None if lower_text.startswith(" a ", end) else (50, end)
    if word in ORDINALS:
        return None
    if (match := _FRACTION_PATTERN.match(lower_text, end)) and NUMBER_START_WORDS[word] < (
        denominator := _DENOMINATORS[match[1] or match[2]]
    ):
        return round(100 * NUMBER_START_WORDS[word] / denominator), match.end()
    return None


def parse_number_words(lower_text: str, word: str, end: int) -> tuple[float, int, bool] | None:
    """Parse the number whose first `word` ends at offset `end`.

    Return its value, its end offset and whether it is ambiguous (possibly not a quantity), or None if `word`
    is only an article or "half".
    """
    total, group, first_word_end, last_scale = 0.0, NUMBER_START_WORDS[word], end, float("inf")
    is_ordinal = word in ORDINALS
    while (
        not is_ordinal
        and word not in _IMPLICIT_NUMBERS
        and (match := _NEXT_WORD_PATTERN.match(lower_text, end))
    ):
        separator, next_word = match.groups()
        value = _CARDINALS.get(next_word) or ORDINALS.get(next_word)
        allows_multiplier = not separator or (separator == " a " and group == 0.5)
        if allows_multiplier and group and (scale := _MULTIPLIERS.get(next_word, last_scale)) < last_scale:
            if scale >= 1000:
                total, group, last_scale = total + group * scale, 0, scale
            elif group < 100:
                group *= scale
            else:
                break
        elif next_word == "half" and separator == " and a " and group % 1 == 0:
            group += 0.5
        elif value and _can_extend_number(total + group, value, separator):
            group += value
            is_ordinal = next_word in ORDINALS
        else:
            break
        end = match.end()
    if end == first_word_end and (word in _ARTICLES or word == "half"):
        return None
    return total + group, end, is_ordinal or (end == first_word_end and word in _AMBIGUOUS_WORDS)


def _can_extend_number(subtotal: float, value: float, separator: str | None) -> bool:
    """Return whether `value` adds to `subtotal`, as in "two hundred and five" or "twenty-one"."""
    if subtotal % 100 == 0:
        return subtotal > 0 and separator in (None, " and ")
    return not separator and subtotal % 100 >= 20 and subtotal % 10 == 0 and value < 10


_HAN_DIGITS = _enumerate_words("零 一 二 三 四 五 六 七 八 九", 0) | {"〇": 0, "两": 2, "兩": 2}
_HAN_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 1e4, "萬": 1e4, "亿": 1e8, "億": 1e8}
HAN_NUMBER_REGEX = f"[{''.join(_HAN_DIGITS)}十][{''.join(_HAN_DIGITS)}{''.join(_HAN_SCALES)}]{{0,20}}"


def parse_han_numeral(numeral: str) -> float:
    """Return the value of a numeral such as "一百二十万", or of a digit sequence such as "二〇二四"."""
    total = group = digit = 0.0
    for character in numeral:
        if character in _HAN_DIGITS:
            digit = digit * 10 + _HAN_DIGITS[character]
        elif (scale := _HAN_SCALES[character]) < 1e4:
            group, digit = group + (digit or 1) * scale, 0
        else:
            pending = group + digit
            total = (total + pending) * scale if total < scale else total + pending * scale
            group = digit = 0
    return total + group + digit
