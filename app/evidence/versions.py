"""Tells versions of one document from documents on parallel subjects, and orders the versions."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from app.evidence.numeric import parse_numbers_and_dates
from app.evidence.text.stopwords import MONTH_REGEX
from app.evidence.text.tokenizer import normalize_text

type NameRelation = Literal["same", "parallel", "unrelated"]

_HEAD_CHARACTERS = 600
_WORD_PATTERN = re.compile(r"[^\W\d_]{2,}")
_CAMEL_CASE_PATTERN = re.compile("(?<=[a-z])(?=[A-Z])")
_VERSION_WORD_PATTERN = re.compile(
    rf"version|ver|rev|revision|revised|edition|draft|final|copy|old|new|updated|current|{MONTH_REGEX}",
    re.IGNORECASE,
)
_VERSION_NUMBER_PATTERN = re.compile(
    r"(?<![a-z])(?:v|ver|version|rev|revision|edition)[ ._:-]{0,2}(\d+(?:\.\d+)*)", re.IGNORECASE
)
_NAME_DATE_PATTERN = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[-_.]?(0[1-9]|1[0-2])(?:[-_.]?([0-3]\d))?)?(?!\d)")
_EFFECTIVE_PATTERN = re.compile(
    r"\b(?:effective|in force|valid|as of|dated?|updated|revised|issued|published|approved|stand|gültig)\b"
    r"[^.\n\d]{0,25}\Z",
    re.IGNORECASE,
)


class DocumentName(NamedTuple):
    title: str
    filename: str | None


class DocumentVersion(NamedTuple):
    """A document's date and version number as sortable tuples, each empty if unknown.

    `date_span` is the line of the text that states the date, if any does.
    """

    date: tuple[int, ...]
    number: tuple[int, ...]
    date_span: tuple[int, int] | None


def compare_names(first: DocumentName, second: DocumentName) -> NameRelation:
    """Return "same" for names that differ only in version, as leave_2023 and leave_2026 do, and "parallel"
    for names of one pattern with different subjects, as lease_uk and lease_us.
    """
    relations = {
        _compare_words(_extract_name_words(name), _extract_name_words(other_name))
        for name, other_name in zip(_get_names(first), _get_names(second), strict=True)
        if name and other_name
    }
    return "parallel" if "parallel" in relations else "same" if "same" in relations else "unrelated"


def _get_names(name: DocumentName) -> tuple[str, str]:
    """Return the title, unless it only repeats the file name, and the file's path without its suffix."""
    if not name.filename:
        return name.title, ""
    path = PurePosixPath(name.filename)
    return "" if name.title == path.name else name.title, name.filename.removesuffix(path.suffix)


def _extract_name_words(name: str) -> list[str]:
    words = _WORD_PATTERN.findall(normalize_text(_CAMEL_CASE_PATTERN.sub(" ", name)))
    return [word for word in words if not _VERSION_WORD_PATTERN.fullmatch(word)]


def _compare_words(words: list[str], other_words: list[str]) -> NameRelation:
    if words == other_words:
        return "same"
    if words and other_words and not (set(words) <= set(other_words) or set(other_words) <= set(words)):
        return "parallel" if words[0] == other_words[0] or words[-1] == other_words[-1] else "unrelated"
    return "unrelated"


def read_version(name: DocumentName, text: str, published_at: date | None) -> DocumentVersion:
    """Return the version that the start of `text` states, or else `name` or `published_at`."""
    head, label = text[:_HEAD_CHARACTERS], f"{name.title} {name.filename or ''}"
    number_match = _VERSION_NUMBER_PATTERN.search(f"{label} {head}")
    number = tuple(map(int, number_match[1][:20].strip(".").split("."))) if number_match else ()
    for stated in parse_numbers_and_dates(head)[1]:
        line_start, line_end = head.rfind("\n", 0, stated.start) + 1, f"{head}\n".find("\n", stated.end)
        is_dateline = not head[line_start : stated.start].strip("*_ ") and line_end - stated.end <= 2
        if stated.year and (is_dateline or _EFFECTIVE_PATTERN.search(head, line_start, stated.start)):
            stated_date = tuple(filter(None, (stated.year, stated.month, stated.day)))
            return DocumentVersion(stated_date, number, (line_start, line_end))
    if name_date := _NAME_DATE_PATTERN.search(label):
        return DocumentVersion(tuple(int(part) for part in name_date.groups() if part), number, None)
    return DocumentVersion(published_at.timetuple()[:3] if published_at else (), number, None)


def find_newest_version(versions: Sequence[DocumentVersion]) -> int | None:
    """Return the index of the newest of `versions`, or None if neither dates nor numbers decide."""
    has_dates, has_numbers = all(v.date for v in versions), all(v.number for v in versions)
    keys = [(v.date if has_dates else (), v.number if has_numbers else ()) for v in versions]
    return keys.index(max(keys)) if min(keys) < max(keys) else None
