"""Ranking features derived from a passage's title and heading."""

import re
from functools import lru_cache

from app.evidence.text.stopwords import FUNCTION_WORDS
from app.evidence.text.tokenizer import build_token_string, tokenize_text

FUNCTION_TERMS = frozenset(tokenize_text(" ".join(FUNCTION_WORDS)))
_HEADING_NOISE_PATTERN = re.compile(r"\A(?:[\d.]+\s|(?:class|exception) (?=\w+[.(]))|(?<=\w)\(.*|<[^<>]*>")
# An introductory section has the same topic as its source.
_INTRODUCTION_HEADING_PATTERN = re.compile(
    r"[\d.\s]*(?:name|description|overview|introduction|summary|abstract|概述|简介|摘要)", re.IGNORECASE
)
_SUBTITLE_SEPARATOR_PATTERN = re.compile(r" [-–—|]+ ")
_HEADING_IDENTIFIER_PATTERN = re.compile(r"(?:\A(?:class )?@?|, @?| (?=-))((?:\w+\.)*([\w+#-]+))")
_CHANGELOG_TITLE_PATTERN = re.compile(
    r"rel(?:ease )?notes|change ?log|what.s new|\brelease \d|(?:version|revision) history|更新日志|发行说明",
    re.IGNORECASE,
)


@lru_cache(maxsize=512)
def extract_heading_identifiers(section: str) -> set[str]:
    """Return the identifiers that a heading such as "-o, --out" or "os.walk(top)" documents.

    Case is preserved to distinguish "-o" from "-O".
    """
    return {identifier for groups in _HEADING_IDENTIFIER_PATTERN.findall(section) for identifier in groups}


@lru_cache(maxsize=512)
def get_title_tokens(title: str) -> str:
    """Return the cached token string of `title`."""
    return build_token_string(title)


@lru_cache(maxsize=512)
def extract_heading_terms(section: str | None, title: str) -> list[list[str]]:
    """Return the content terms of each name in a heading such as "-f, --force" or "str.split(sep=None)".

    `title` is used if `section` is missing or introductory.
    """
    label = (
        section
        if section and not _INTRODUCTION_HEADING_PATTERN.fullmatch(section)
        else _SUBTITLE_SEPARATOR_PATTERN.split(title)[0]
    )
    names = [_HEADING_NOISE_PATTERN.sub("", name) for name in re.split(", (?=-)", label)]
    return [
        [
            term
            for term in dict.fromkeys(tokenize_text(name))
            if term not in FUNCTION_TERMS and not term.isdigit()
        ]
        for name in names
    ]


@lru_cache(maxsize=512)
def is_changelog_title(title: str) -> bool:
    return bool(_CHANGELOG_TITLE_PATTERN.search(title))
