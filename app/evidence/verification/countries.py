"""The names and demonyms that refer to the same country."""

from functools import cache

lazy from countryinfo import all_countries

from app.evidence.text.named_entities import ALPHABETIC_WORD_PATTERN
from app.evidence.text.tokenizer import normalize_text

_MAX_ISO_CODE_LENGTH = 3


def get_country_aliases(word: str) -> frozenset[str]:
    """Return the normalized names and demonyms of the country that the normalized `word` refers to."""
    return _load_aliases().get(word, frozenset())


def _normalize_name(name: str) -> str:
    return " ".join(ALPHABETIC_WORD_PATTERN.findall(normalize_text(name))).removeprefix("the ")


@cache
def _load_aliases() -> dict[str, frozenset[str]]:
    aliases_by_name: dict[str, frozenset[str]] = {}
    countries = sorted(all_countries(), key=lambda country: -(country.population() or 0))
    # A spelling that is a word of any country's name is ambiguous, as "Island" is for Iceland.
    name_words = {word for country in countries for word in _normalize_name(country.name()).split()}
    # A territory shares its country's demonym, as Martinique does "French". The most populous one keeps it.
    for country in countries:
        demonyms = {_normalize_name(demonym) for demonym in (country.demonym() or "").split(",") if demonym}
        if not demonyms or not demonyms.isdisjoint(aliases_by_name):
            continue
        spellings = map(_normalize_name, country.alt_spellings() or ())
        aliases = frozenset(
            {
                _normalize_name(country.name()),
                *(name for name in spellings if name[_MAX_ISO_CODE_LENGTH:] and name not in name_words),
                *demonyms,
                *(f"{demonym}s" for demonym in demonyms),
            }
        )
        aliases_by_name = dict.fromkeys(aliases, aliases) | aliases_by_name
    return aliases_by_name
