"""The size limits of a passage, and the splitting of blocks that exceed them."""

import re
from collections.abc import Iterable
from dataclasses import replace

from app.evidence.chunking.block_classification import BACK_REFERENCE_PATTERN
from app.evidence.text.block_parser import TextBlock
from app.evidence.text.sentences import find_sentence_spans

# Sizes are in the units of `measure_size`: about six per word in any script, and much cheaper to count.
MAX_PASSAGE_SIZE = 1500
TARGET_PASSAGE_SIZE = 800
# All but the UTF-8 lead bytes of U+3000 to U+D7FF.
_NON_CJK_BYTES = bytes(byte for byte in range(256) if not 0xE3 <= byte <= 0xED)
# A cell with the delimiter before it, and the one after it if that ends the row.
ROW_CELL_PATTERN = re.compile(r"\|(?:\s*+(?:\\\||[^|\s]))++(?:\s*\|\Z)?")
_MAX_PROSE_ROW_CELLS = 8  # A long row with few cells has paragraphs in them.
_FALLBACK_SPLIT_PATTERNS = (re.compile(r"\S[^\n]*"), re.compile(r"\S{1,200}"))


def split_block(text: str, block: TextBlock) -> list[TextBlock]:
    """Split `block` at cells, sentences, lines or words if it exceeds `MAX_PASSAGE_SIZE`."""
    span_text = text[block.start : block.end]
    if measure_size(span_text) <= MAX_PASSAGE_SIZE:
        return [block]
    if block.kind == "row" and span_text.count(" | ") > _MAX_PROSE_ROW_CELLS:
        spans = [cell.span() for cell in ROW_CELL_PATTERN.finditer(span_text)]
    elif block.kind == "code":
        spans = [(0, len(span_text))]
    else:
        spans = find_sentence_spans(replace_line_breaks(span_text))
    for pattern in _FALLBACK_SPLIT_PATTERNS:
        spans = [
            subspan
            for start, end in spans
            for subspan in (
                [(start, end)]
                if measure_size(span_text[start:end]) <= MAX_PASSAGE_SIZE
                else [
                    (match.start(), match.start() + len(match[0].rstrip()))
                    for match in pattern.finditer(span_text, start, end)
                ]
            )
        ]
    return [
        replace(block, start=block.start + start, end=block.start + end)
        for start, end in merge_spans(span_text, spans)
    ]


def merge_spans(text: str, spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Merge consecutive `spans` on the same page, up to the passage size limit."""
    merged_spans: list[tuple[int, int]] = []
    for start, end in spans:
        size_limit = MAX_PASSAGE_SIZE if BACK_REFERENCE_PATTERN.match(text, start) else TARGET_PASSAGE_SIZE
        if (
            merged_spans
            and measure_size(merged_text := text[merged_spans[-1][0] : end]) <= size_limit
            and "\f" not in merged_text
        ):
            merged_spans[-1] = (merged_spans[-1][0], end)
        else:
            merged_spans.append((start, end))
    return merged_spans


def replace_line_breaks(text: str) -> str:
    """Replace line and page breaks with spaces, preserving offsets. They would end a sentence."""
    return text.replace("\n", " ").replace("\f", " ")


def measure_size(text: str) -> int:
    """Count the characters of `text`. A Chinese, Japanese or Korean character counts as three."""
    if text.isascii():
        return len(text)
    return len(text) + 2 * len(text.encode(errors="replace").translate(None, _NON_CJK_BYTES))
