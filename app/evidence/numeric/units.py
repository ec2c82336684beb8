"""Currencies, units and scale words, keyed by their lowercase spellings."""

import re
from collections.abc import Iterable


def _index_by_spelling(table: dict[str, str]) -> dict[str, str]:
    """Invert `{canonical_name: "spelling1|spelling2"}` into `{spelling: canonical_name}`."""
    return {
        spelling: canonical_name
        for canonical_name, spellings in table.items()
        for spelling in spellings.split("|")
    }


def build_alternation(words: Iterable[str]) -> str:
    """Return a regex alternation of the escaped `words`, longest first."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


_CURRENCY_SYMBOLS = {
    "USD": "$|us$|us $|u.s.$|＄",
    "EUR": "€",
    "GBP": "£",
    "JPY": "¥|￥|jp¥",
    "CNY": "rmb|cn¥|人民币",
    "INR": "₹|rs|rs.",
    "KRW": "₩",
    "RUB": "₽",
    "ILS": "₪",
    "NGN": "₦",
    "CAD": "c$|ca$|can$",
    "AUD": "a$|au$",
    "NZD": "nz$",
    "HKD": "hk$",
    "SGD": "s$",
    "TWD": "nt$",
    "BRL": "r$",
    "MXN": "mx$",
}
_CURRENCY_NAMES = {
    "USD": "dollar|dollars|us dollars|u.s. dollars|us-dollar|dólares|dollari|美元|美金|ドル|米ドル|달러"
    "|долларов|доллара",
    "EUR": "euro|euros|欧元|歐元|ユーロ|евро",
    "GBP": "pound|pounds|pounds sterling|pfund|英镑|ポンド",
    "JPY": "yen|円|日元",
    "CNY": "yuan|renminbi|元",
    "INR": "rupee|rupees|卢比",
    "KRW": "korean won|韩元|원",
    "RUB": "rubles|roubles|rubel|рублей|卢布",
    "CHF": "swiss francs|francs|franken|瑞士法郎",
    "CAD": "canadian dollars|加元",
    "AUD": "australian dollars|澳元",
    "HKD": "hong kong dollars|港元|港币",
    "SGD": "singapore dollars",
}
CURRENCIES = frozenset(
    {*_CURRENCY_SYMBOLS, *_CURRENCY_NAMES, "SEK", "NOK", "DKK", "PLN", "CZK", "ZAR", "AED", "IDR"}
)
CURRENCY_PREFIXES = _index_by_spelling(_CURRENCY_SYMBOLS) | {code.lower(): code for code in CURRENCIES}

# Maps each unit to (dimension, size in the dimension's base unit, spellings).
_UNIT_DEFINITIONS = {
    "%": ("share", 1, "%|％|percent|per cent|pct|prozent|pour cent|por ciento|per cento|パーセント"),
    "pp": ("points", 1, "percentage points|percentage point|prozentpunkte|个百分点"),
    "bp": ("points", 0.01, "basis points|basispunkte|个基点"),
    "mm": ("length", 0.001, "mm|millimeter|millimeters|millimetre|millimetres|毫米"),
    "cm": ("length", 0.01, "cm|centimeter|centimeters|centimetre|centimetres|zentimeter|厘米"),
    "m": ("length", 1, "m|meter|meters|metre|metres|metern|mètres|metros|米|メートル"),
    "km": ("length", 1000, "km|kilometer|kilometers|kilometre|kilometres|kilometern|kilomètres|公里|千米"),
    "in": ("length", 0.0254, "inch|inches|zoll|英寸"),
    "ft": ("length", 0.3048, "ft|foot|feet|fuß|英尺"),
    "mi": ("length", 1609.344, "mi|mile|miles|meilen|英里"),
    "km/h": ("speed", 1, "km/h|kph|kilometers per hour|kilometres per hour"),
    "mph": ("speed", 1.609344, "mph|miles per hour|miles an hour"),
    "m²": ("area", 1, "m²|m2|square meters|square metres|quadratmeter|平方米"),
    "km²": ("area", 1e6, "km²|km2|sq km|square kilometers|square kilometres|quadratkilometer|平方公里"),
    "ha": ("area", 1e4, "ha|hectare|hectares|hektar|公顷"),
    "acre": ("area", 4046.856, "acre|acres|英亩"),
    "mg": ("mass", 0.001, "mg|milligrams|milligramm|毫克"),
    "g": ("mass", 1, "g|gram|grams|gramm|克"),
    "kg": ("mass", 1000, "kg|kilogram|kilograms|kilogramm|kilos|公斤|千克"),
    "t": ("mass", 1e6, "ton|tons|tonne|tonnes|tonnen|metric tons|吨"),
    "lb": ("mass", 453.59237, "lb|lbs"),
    "ms": ("time", 0.001, "ms|millisecond|milliseconds|millisekunden|毫秒"),
    "s": ("time", 1, "sec|secs|second|seconds|sekunden|secondes|segundos|秒"),
    "min": ("time", 60, "min|mins|minute|minutes|minuten|minutos|分钟"),
    "h": ("time", 3600, "h|hr|hrs|hour|hours|stunde|stunden|heures|horas|小时|个小时|時間"),
    "day": ("time", 86400, "day|days|tage|tagen|jours|días|天"),
    "week": ("time", 604800, "week|weeks|woche|wochen|semaines|semanas|周|週間"),
    "month": ("months", 1, "month|months|monat|monate|monaten|mois|meses|个月|ヶ月|か月"),
    "year": ("months", 12, "year|years|yr|yrs|jahr|jahre|jahren|ans|años|年|岁|歳"),
    "decade": ("months", 120, "decade|decades|jahrzehnte|jahrzehnten"),
    "kB": ("data", 1e3, "kb|kib|kilobyte|kilobytes"),
    "MB": ("data", 1e6, "mb|mib|megabyte|megabytes"),
    "GB": ("data", 1e9, "gb|gib|gigabyte|gigabytes"),
    "TB": ("data", 1e12, "tb|tib|terabyte|terabytes"),
    "kW": ("power", 1e3, "kw|kilowatt|kilowatts|千瓦"),
    "MW": ("power", 1e6, "mw|megawatt|megawatts|兆瓦"),
    "GW": ("power", 1e9, "gw|gigawatt|gigawatts|吉瓦"),
    "kWh": ("energy", 1e3, "kwh|kilowatt-hours|kilowatt hours|kilowattstunden|千瓦时"),
    "MWh": ("energy", 1e6, "mwh|megawatt-hours|megawatt hours"),
    "GWh": ("energy", 1e9, "gwh|gigawatt-hours|gigawatt hours"),
    "TWh": ("energy", 1e12, "twh|terawatt-hours|terawatt hours"),
    "°C": ("celsius", 1, "°c|° c|℃|degrees celsius|grad celsius|摄氏度"),
    "°F": ("fahrenheit", 1, "°f|° f|℉|degrees fahrenheit|华氏度"),
}
UNITS = (
    CURRENCY_PREFIXES
    | _index_by_spelling(_CURRENCY_NAMES)
    | _index_by_spelling({unit: written for unit, (_, _, written) in _UNIT_DEFINITIONS.items()})
)

_SCALE_WORDS = {
    "1e2": "hundred|hundert|百",
    "1e3": "thousand|tausend|tsd|tsd.|mille|тыс|тыс.|тысяч|千",
    "1e4": "万|萬|만",
    "1e5": "lakh|lakhs|十万",
    "1e6": "million|millions|millionen|millones|millón|milioni|milione|milhões|miljoen|mio|mio.|mn|mln|百万"
    "|млн|миллиона|миллионов|milyon|miljoner|millioner|milhão",
    "1e7": "crore|crores|千万",
    "1e8": "亿|億|억",
    "1e9": "billion|billions|milliarde|milliarden|milliard|milliards|miliardi|mil millones|bilhões|miljard"
    "|mrd|mrd.|bn|bln|mld|十亿|млрд|миллиарда|миллиардов|milyar|miljarder",
    "1e10": "百亿",
    "1e11": "千亿",
    "1e12": "trillion|trillions|billionen|billones|tn|万亿|兆",
}
SCALES = {word: float(scale) for word, scale in _index_by_spelling(_SCALE_WORDS).items()}
SCALE_LETTERS = {"k": 1e3, "m": 1e6, "mm": 1e6, "b": 1e9, "t": 1e12}


def get_conversion_factor(source_unit: str, target_unit: str) -> float | None:
    """Return the factor that converts `source_unit` to `target_unit`, or None if their dimensions differ."""
    # Both are written "pounds".
    if source_unit == target_unit or {source_unit, target_unit} == {"GBP", "lb"}:
        return 1.0
    if (
        source_unit in _UNIT_DEFINITIONS
        and target_unit in _UNIT_DEFINITIONS
        and _UNIT_DEFINITIONS[source_unit][0] == _UNIT_DEFINITIONS[target_unit][0]
    ):
        return _UNIT_DEFINITIONS[source_unit][1] / _UNIT_DEFINITIONS[target_unit][1]
    return None


def get_dimension(unit: str) -> str:
    """Return the dimension of `unit`, such as "length". Each currency is its own dimension."""
    return _UNIT_DEFINITIONS[unit][0] if unit in _UNIT_DEFINITIONS else unit
