"""Snowball stemmers by language, and the particles of Korean, which has no such stemmer."""

import re
import threading
import unicodedata
from functools import cache

import Stemmer

# ISO 639-1 codes by Unicode script name. The first language of a script stems its words by default.
LANGUAGES_BY_SCRIPT = {
    "LATIN": "en ca cs da de eo es et eu fi fr ga hu id it lt nl no pl pt ro sr sv tr".split(),  # noqa: SIM905
    "CYRILLIC": ["ru", "uk"],
    "ARABIC": ["ar", "fa"],
    "GREEK": ["el"],
    "DEVANAGARI": ["hi"],
    "ARMENIAN": ["hy"],
    "TAMIL": ["ta"],
}
HANGUL_CHARACTERS = "\uac00-\ud7a3"
# Case particles, auxiliary particles and polite verb endings, which attach to a stem in this order.
_KOREAN_PARTICLE_PATTERN = re.compile(
    f"(?<=[{HANGUL_CHARACTERS}])"
    "(?:에게서?|한테|께서?|에서?|으?로[서써]?|부터|까지|보다|처럼|마다|이?랑|[와과])?"
    r"(?:[은는이가을를의도만]|이?란|인가요?|입니[다까]|이에요|예요|이다|이며"
    r"|[하되]?나요|[합됩습]니[다까]|해요)?\Z"
)
_stemmer_lock = threading.Lock()  # A stemmer is not thread-safe.


@cache
def _load_stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language, 0)


def select_stemmer_language(word: str, language: str | None) -> str | None:
    """Return `language` if it uses the script of `word`, or else that script's default language, if any."""
    script = "LATIN" if word[-1].isascii() else unicodedata.name(word[0], "").partition(" ")[0]
    languages = LANGUAGES_BY_SCRIPT.get(script, ())
    return language if language in languages else next(iter(languages), None)


def stem_word(word: str, language: str | None) -> str:
    """Return the stem of the lowercase `word`, or `word` itself if `language` is None."""
    if language is None:
        return word
    with _stemmer_lock:
        return _load_stemmer(language).stemWord(word) or word


def strip_korean_particles(word: str) -> str:
    """Return `word` without its trailing particles. A noun's last syllable can be mistaken for one."""
    return _KOREAN_PARTICLE_PATTERN.sub("", word, count=1)
