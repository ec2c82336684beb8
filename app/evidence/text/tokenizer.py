"""The tokenizer shared by the index, the ranker and the word limits."""

import re
import string
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

from app.evidence.text.stemming import (
    HANGUL_CHARACTERS,
    select_stemmer_language,
    stem_word,
    strip_korean_particles,
)

CJK_CHARACTERS = (
    "\u3005\u3040-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
)
CJK_RUN_PATTERN = re.compile(f"[{CJK_CHARACTERS}]+")
_CJK_PUNCTUATION_PATTERN = re.compile("[\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]")
_UNSPACED_CHARACTERS = f"{CJK_CHARACTERS}{HANGUL_CHARACTERS}\u0e01-\u0e4e"
# A Thai consonant with its leading vowel, its marks and the vowels that cannot start a syllable.
_THAI_CLUSTER_PATTERN = re.compile("[\u0e40-\u0e44]?.[\u0e30-\u0e3a\u0e47-\u0e4e]*")
# Joins the components of a decimal number, a version or an ISO date, and a stem to its language.
TERM_JOINER = "\u00b7"
_DECIMAL_POINT_PATTERN = re.compile(rb"\.(?=\d)(?<=\d\.)")
# Vowel signs of the Indic scripts are part of a word, although `\w` does not match them.
_TOKEN_PATTERN = re.compile(
    rf"([{_UNSPACED_CHARACTERS}]+)|v?(\d+(?:{TERM_JOINER}\d+)+|\d{{4}}-[01]\d-[0-3]\d(?!\d))"
    f"|((?:[^\\W_{_UNSPACED_CHARACTERS}]|[\u0900-\u0963\u0970-\u0dff])+)"
)
# Invisible characters, accents that compose with no letter, and the optional vowels of Hebrew and Arabic.
_IGNORED_CHARACTER_PATTERN = re.compile(
    "[\u0300-\u036f\u00ad\u200b-\u200d\u2060\ufeff\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670]"
)
_IDENTIFIER_PATTERN = re.compile(
    r"(?<![\w-])--[a-z0-9][a-z0-9-]*|(?<!\w)(?=\w*_)_*+[a-z0-9]\w*|(?<![\w-])-[a-z](?![\w-])", re.ASCII
)
_TRANSLITERATION_TABLE = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe"}
)
_SEPARATORS = bytes(code for code in range(128) if not (chr(code).isalnum() or chr(code) in "_-"))
_ASCII_NORMALIZATION_TABLE = bytes.maketrans(
    string.ascii_uppercase.encode() + _SEPARATORS, string.ascii_lowercase.encode() + b" " * len(_SEPARATORS)
)
SENTENCE_MARKER = "."
_SENTENCE_DELIMITERS = (b". ", b".\n", b"\n|", b"\n- ", "。".encode())
# These bytes never occur in UTF-8.
_SENTENCE_SENTINEL, _TEXT_SENTINEL = b"\xfe", b"\xff"
_SENTINEL_TOKENS = {_SENTENCE_SENTINEL: SENTENCE_MARKER + " ", _TEXT_SENTINEL: "\n "}
_MAX_NUMBER_COMPONENTS = 8
_MAX_CACHED_CHUNKS = 60_000
_MAX_CACHED_CHUNK_BYTES = 40


class _TokenCache(dict[bytes, str]):
    """Caches the tokens of each chunk of text, as a string with a space after each token."""

    def __init__(self, language: str | None) -> None:
        self._language = language
        self._latin_language = select_stemmer_language("a", language)
        self._prefix = f"{language}{TERM_JOINER}" if language else ""

    def __missing__(self, chunk: bytes) -> str:
        if chunk.isalnum():
            stem = stem_word(chunk.decode(), self._latin_language)
            tokens = f"{self._prefix}{normalize_text(stem)} "
        else:
            tokens = _SENTINEL_TOKENS.get(chunk) or self._tokenize_chunk(chunk.decode())
        if len(chunk) <= _MAX_CACHED_CHUNK_BYTES:
            if len(self) >= _MAX_CACHED_CHUNKS:
                self.clear()
            self[chunk] = tokens
        return tokens

    def _tokenize_chunk(self, chunk: str) -> str:
        if not chunk.isascii():
            folded_chunk = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", chunk).casefold())
            chunk = _IGNORED_CHARACTER_PATTERN.sub("", folded_chunk)
        tokens = []
        for unspaced_run, number, word in _TOKEN_PATTERN.findall(chunk):
            if word:
                tokens.append(self._stem_word(word))
            elif number:
                components = number.replace("-", TERM_JOINER).split(TERM_JOINER)[:_MAX_NUMBER_COMPONENTS]
                tokens += accumulate(components, lambda first, second: first + TERM_JOINER + second)
            else:
                tokens += _split_unspaced_run(unspaced_run)
        if tokens and ("_" in chunk or "-" in chunk):
            tokens += _IDENTIFIER_PATTERN.findall(normalize_text(chunk))
        return "".join([f"{self._prefix}{term} " for term in tokens])

    def _stem_word(self, word: str) -> str:
        language = select_stemmer_language(word, self._language)
        # Only the English stemmer expects unaccented words.
        return normalize_text(stem_word(normalize_text(word) if language == "en" else word, language))


def _split_unspaced_run(run: str) -> list[str]:
    """Return the overlapping bigrams of `run`, and the noun if it is one Korean syllable with particles."""
    units = _THAI_CLUSTER_PATTERN.findall(run) if "\u0e01" <= run[0] <= "\u0e4e" else run
    bigrams = ["".join(units[offset : offset + 2]) for offset in range(max(1, len(units) - 1))]
    noun = strip_korean_particles(run)
    return [noun, *bigrams] if len(noun) == 1 < len(run) else bigrams


_get_token_cache = cache(_TokenCache)


def normalize_text(text: str) -> str:
    """Return `text` case-folded and without accents."""
    if text.isascii():
        return text.lower()
    unaccented_text = _IGNORED_CHARACTER_PATTERN.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", unaccented_text).translate(_TRANSLITERATION_TABLE)


def build_token_string(text: str, language: str | None = None) -> str:
    """Return the token string of `text`: its tokens, with a space before and after each.

    The `in` operator on a token string matches whole tokens and phrases. By default a word is stemmed in
    the default language of its script. With `language`, the tokens correspond one to one to the default ones,
    but are stemmed in that language and prefixed with its code, so that they match no other language's.
    """
    return _tokenize_bytes(text.encode(errors="replace"), language)


def build_marked_token_strings(texts: Sequence[str], language: str | None = None) -> list[str]:
    """Return the token string of each text, with `SENTENCE_MARKER` at the approximate end of each sentence,
    list item and table row.
    """
    # One pass over all texts is much faster than one pass per text.
    encoded_text = (b" " + _TEXT_SENTINEL + b" ").join([text.encode(errors="replace") for text in texts])
    for delimiter in _SENTENCE_DELIMITERS:
        encoded_text = encoded_text.replace(delimiter, b" " + _SENTENCE_SENTINEL + b" ")
    return _tokenize_bytes(encoded_text, language).split("\n") if texts else []


def _tokenize_bytes(encoded_text: bytes, language: str | None) -> str:
    encoded_text = _DECIMAL_POINT_PATTERN.sub(TERM_JOINER.encode(), encoded_text)
    chunks = encoded_text.translate(_ASCII_NORMALIZATION_TABLE).split()
    return " " + "".join(map(_get_token_cache(language).__getitem__, chunks))


def tokenize_text(text: str, language: str | None = None) -> list[str]:
    """Return the normalized stems of `text` in order, and character bigrams for scripts without spaces.

    An identifier such as `__getattr__` or `--force-with-lease` yields its words and then itself. A version,
    decimal number or ISO date yields its prefixes: 3.11.2 matches 3 and 3.11, but not 11 or 2.
    """
    return build_token_string(text, language).split()


def count_words(text: str) -> int:
    """Count whitespace-separated words. In Chinese and Japanese, two characters count as one word."""
    if text.isascii() or not (cjk_runs := CJK_RUN_PATTERN.findall(text)):
        return len(text.split())
    non_cjk_text = _CJK_PUNCTUATION_PATTERN.sub(" ", CJK_RUN_PATTERN.sub(" ", text))
    return len(non_cjk_text.split()) + sum((len(run) + 1) // 2 for run in cjk_runs)


def build_word_set(words: str) -> frozenset[str]:
    """Return the set of normalized words in the whitespace-separated string `words`."""
    return frozenset(normalize_text(words).split())
