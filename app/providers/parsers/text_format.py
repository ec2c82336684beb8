"""Formatters for the blocks of the stored text format (see `Document`), shared by all parsers."""

import re
from collections.abc import Iterable

_LINE_START_PATTERN = re.compile(r"\n(?=.)")
_PLACEHOLDER_TITLE_PATTERN = re.compile(
    r"^(?:untitled|unknown|no title|none|title|document|presentation|slide|book|sheet|default)"
    r"(?: (?:document|page|presentation))?[\s_-]*\d*$"
    r"|^(?:word document|powerpoint[ -]pr\w+)$|^microsoft \w+ - "
    r"|\.(?:docx?|pptx?|xlsx?|pdf|dvi|tex|indd|qxd|odt|rtf|txt|ps)$|^[\W\d_]*$",
    re.I,
)


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def format_heading(level: int, text: str) -> str:
    return f"{'#' * min(level, 6)} {collapse_whitespace(text)}"


def indent_continuation_lines(text: str, width: int = 2) -> str:
    """Indent every line of `text` except the first by `width` spaces."""
    return _LINE_START_PATTERN.sub("\n" + " " * width, text) if "\n" in text else text


def format_list_item(text: str, label: str | None = None, depth: int = 0) -> str:
    """Return `text` as a list item at nesting level `depth`, after `label` ("3.", "(b)") or else a bullet."""
    marker = f"{'  ' * depth}{label or '-'} "
    return marker + indent_continuation_lines(text, len(marker))


def format_code_block(code: str) -> str:
    fence = "```"
    while fence in code:
        fence += fence
    return f"{fence}\n{code}\n{fence}"


def join_blocks(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks))


def find_leading_heading(text: str) -> str | None:
    """Return the level-1 heading that the stored `text` starts with, or None."""
    return text[2:].partition("\n")[0] if text.startswith("# ") else None


def clean_title(metadata_title: str | None) -> str | None:
    """Return `metadata_title` on one line, or None if it is a file name or a generated placeholder."""
    title = collapse_whitespace(metadata_title or "")
    return None if _PLACEHOLDER_TITLE_PATTERN.search(title) else title
