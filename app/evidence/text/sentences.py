"""Finds sentence boundaries as offsets, so that a sentence can be cited exactly."""

import re
from itertools import pairwise

from sentencex import get_sentence_boundaries

from app.evidence.text.common_words import detect_language

# The first branch consumes a short quotation or parenthetical, so that only a terminator outside of one ends
# a sentence.
_CJK_SENTENCE_END_PATTERN = re.compile(
    r"[“「『（《][^“「『（《”」』）》]{0,200}+[”」』）》]|(?P<stop>[。！？]++[”’」』）》)]*+)"
)
_LEADING_DOT_PATTERN = re.compile(r"\s\.\w")


def find_sentence_spans(text: str) -> list[tuple[int, int]]:
    """Return the `(start, end)` offsets of each sentence in `text`, excluding surrounding whitespace."""
    # German has its own abbreviations, and ordinals such as "3. März".
    language = "de" if detect_language(text) == "de" else "en"
    end_offsets = {boundary["end_index"] for boundary in get_sentence_boundaries(language, text)}
    # The dot in ".NET" or ".csv" starts a word and does not end a sentence.
    end_offsets = {end for end in end_offsets if not _LEADING_DOT_PATTERN.match(text, max(0, end - 2))}
    if not text.isascii():
        # sentencex does not split at "。" before a lowercase letter or a digit, or after an unclosed bracket.
        end_offsets.update(match.end() for match in _CJK_SENTENCE_END_PATTERN.finditer(text) if match["stop"])
    spans = []
    for start, end in pairwise(sorted({0, *end_offsets})):
        sentence = text[start:end]
        if stripped_sentence := sentence.strip():
            sentence_start = end - len(sentence.lstrip())
            spans.append((sentence_start, sentence_start + len(stripped_sentence)))
    return spans
