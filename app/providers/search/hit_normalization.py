"""Filters and normalizes a provider's raw hits for storage."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from email.utils import parsedate_to_datetime

from app.providers.http.url import Url
from app.providers.search_types import Query, SearchHit

MAX_TEXT_CHARACTERS = 500_000
MAX_TITLE_CHARACTERS = 300
MAX_SNIPPET_CHARACTERS = 2_000

_CONTROL_BYTES = bytes({*range(0x20), 0x7F} - set(b"\t\n"))

# Possessive quantifiers keep these patterns linear on text with many unclosed brackets.
_CODE_REGEX = r"```(?s:.*?)(?:```|\Z)|`[^`\n]++`"
_LABEL_REGEX = r"\[(?P<label>(?:[^\[\]]++|\[[^\[\]]*+\])*+)\]"
_TARGET_REGEX = r"\((?P<target>(?:[^()\n]++|\([^()\n]*+\))*+)\)"
_IMAGE_PATTERN = re.compile(rf"{_CODE_REGEX}|!{_LABEL_REGEX}(?:{_TARGET_REGEX}|\[[^\[\]]*+\])")
_LINK_PATTERN = re.compile(rf"{_CODE_REGEX}|{_LABEL_REGEX}{_TARGET_REGEX}")
_LINK_DEFINITION_PATTERN = re.compile(r"\n\[[^\[\]\n]++\]: ++<?(?:https?:|data:|/).*")
_URL_LIKE_PATTERN = re.compile(r"\S*?(?:[/#:?]|\.[A-Za-z])|$")


def clean_text(text: str) -> str:
    r"""Return `text` with `\n` line endings and without control characters.

    Text longer than `MAX_TEXT_CHARACTERS` is truncated, at a line ending if possible.
    """
    if len(text) > MAX_TEXT_CHARACTERS:
        text = text[:MAX_TEXT_CHARACTERS]
        text = text[: max(text.rfind("\n", MAX_TEXT_CHARACTERS // 2), 0) or None]
    text = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).replace("\f", "\n")
    # Encoding drops lone surrogates, and filtering bytes is much faster than filtering characters.
    return text.encode(errors="ignore").translate(None, _CONTROL_BYTES).decode().strip()


def strip_links(markdown: str) -> str:
    """Remove images and replace links with their labels. Code and text such as `table[i](x)` are kept."""

    def replace_link(match: re.Match[str]) -> str:
        is_link = match["label"] is not None and _URL_LIKE_PATTERN.match(match["target"])
        return match["label"] if is_link else match[0]

    if "![" in markdown:
        markdown = _IMAGE_PATTERN.sub(lambda match: match[0] if match["label"] is None else "", markdown)
    if "](" in markdown:
        markdown = _LINK_PATTERN.sub(replace_link, markdown)
    return _LINK_DEFINITION_PATTERN.sub("", markdown)


def parse_date(text: str | None) -> date | None:
    """Return the date of an ISO 8601 or RFC 2822 timestamp, or None if `text` is neither."""
    if text:
        with suppress(ValueError):
            return date.fromisoformat(text[:10])
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(text).date()
    return None


def normalize_hits(hits: Iterable[SearchHit], query: Query) -> list[SearchHit]:
    """Return the first `query.limit` hits that have a valid URL and pass the filters, normalized."""
    normalized_hits: list[SearchHit] = []
    for hit in hits:
        if len(normalized_hits) >= query.limit:
            break
        if query.filters.allows_url(hit.url) and query.filters.allows_date(hit.published_at):
            url = Url.from_string(hit.url).href
            title = _normalize_line(hit.title, MAX_TITLE_CHARACTERS) or url
            snippet = _normalize_line(hit.snippet, MAX_SNIPPET_CHARACTERS)
            text = clean_text(strip_links(hit.text or "")) or None
            normalized_hits.append(SearchHit(url, title, snippet, text, hit.published_at, hit.ref))
    return normalized_hits


def _normalize_line(text: str, max_length: int) -> str:
    return " ".join(clean_text(strip_links(text)).split())[:max_length]
