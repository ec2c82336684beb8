"""Formats a passage's text as unwrapped blocks for display."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from app.evidence.text.block_parser import LIST_MARKER_REGEX, TextBlock, parse_blocks
from app.evidence.text.markup import format_label, strip_markup

_BULLET_PATTERN = re.compile(rf"\A(?!\(?\d){LIST_MARKER_REGEX}")
_OPENING_FENCE_PATTERN = re.compile(r"(`{3,}|~{3,}|-{4,}|\.{4,}).*\n?|\[verse\]\n|\.\. .*\n?(?:[ \t]+:.*\n)*")
_BLOCKQUOTE_MARKER_PATTERN = re.compile(r"^[ \t]*> ?", re.MULTILINE)
_CELL_SEPARATOR_PATTERN = re.compile(r"(?<!\\)\|")

type QuoteBlockKind = Literal["paragraph", "item", "subitem", "code"]


@dataclass(frozen=True)
class QuoteBlock:
    """A paragraph, list item or code block of a displayed quote."""

    kind: QuoteBlockKind
    text: str


def format_quote_blocks(text: str) -> list[QuoteBlock]:
    """Return the blocks of `text`: paragraphs and list items on one line each, and code verbatim.

    Nothing is escaped.
    """
    text = _restore_first_indent(text)
    quote_blocks: list[QuoteBlock] = []
    code_start = None
    text_blocks = parse_blocks(text)
    item_kinds = _iter_item_kinds(text, text_blocks)
    for text_block in text_blocks:
        kind, start, end = text_block.kind, text_block.start, text_block.end
        block_text = text[start:end]
        if kind == "code" and not _OPENING_FENCE_PATTERN.match(block_text):
            if code_start is None:
                code_start = text.rfind("\n", 0, start) + 1
            else:
                quote_blocks.pop()
            quote_blocks.append(QuoteBlock("code", textwrap.dedent(text[code_start:end])))
            continue
        code_start = None
        if kind == "code":
            quote_blocks.append(QuoteBlock("code", _strip_code_fence(block_text)))
        elif kind == "item":
            quote_blocks.append(
                QuoteBlock(next(item_kinds), strip_markup(_BULLET_PATTERN.sub("", block_text)))
            )
        elif kind == "row":
            cells = [
                strip_markup(cell).replace("\\|", "|") for cell in _CELL_SEPARATOR_PATTERN.split(block_text)
            ]
            quote_blocks.append(QuoteBlock("item", "; ".join(filter(None, cells))))
        elif kind == "heading":
            quote_blocks.append(QuoteBlock("paragraph", format_label(block_text)))
        elif kind != "markup":
            is_blockquote = block_text.startswith("> ")
            quote_blocks.append(
                QuoteBlock(
                    "paragraph",
                    strip_markup(
                        _BLOCKQUOTE_MARKER_PATTERN.sub("", block_text) if is_blockquote else block_text
                    ),
                )
            )
    return [block for block in quote_blocks if block.text.strip()]


def _iter_item_kinds(text: str, text_blocks: list[TextBlock]) -> Iterator[QuoteBlockKind]:
    """Yield the display kind of each list item. A numbered item needs no bullet."""
    for is_list, group in groupby(text_blocks, lambda text_block: text_block.kind == "item"):
        items = list(group) if is_list else []
        min_indent = min((item.indent for item in items), default=0)
        nested_kind: QuoteBlockKind = "item"
        for item in items:
            is_numbered = not _BULLET_PATTERN.match(text[item.start : item.end])
            # The indentation of a span's first line is unknown.
            if item is items[0] or (item.indent == min_indent and (is_numbered or nested_kind == "subitem")):
                nested_kind = "item" if is_numbered else "subitem"
                yield "paragraph" if is_numbered else "item"
            else:
                yield nested_kind


def _restore_first_indent(text: str) -> str:
    """Indent the first line like the following lines. A span starts at its first word, so it loses that
    indentation.
    """
    first_line, _, rest = text.partition("\n")
    next_line = next((line for line in rest.split("\n") if line.strip()), "")
    margin = next_line[: len(next_line) - len(next_line.lstrip())]
    is_same_paragraph = rest.startswith(next_line)
    is_lead_in = not is_same_paragraph and (first_line.endswith("::") or not _is_prose_line(next_line))
    return text if is_lead_in else margin + text


def _is_prose_line(line: str) -> bool:
    words = line.split()
    return bool(words) and words[0].rstrip(",:").isalpha() and words[0].istitle() and "=" not in line


def _strip_code_fence(code: str) -> str:
    fence_match = _OPENING_FENCE_PATTERN.match(code)
    body = code[fence_match.end() :] if fence_match else code
    content, _, last_line = body.rpartition("\n")
    if fence_match and fence_match[1] and last_line.strip().startswith(fence_match[1]):
        body = content
    return textwrap.dedent(body).strip("\n")
