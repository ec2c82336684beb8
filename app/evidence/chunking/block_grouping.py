"""Groups the blocks of a section into candidate passages."""

import re

from app.evidence.chunking.block_classification import (
    BACK_REFERENCE_PATTERN,
    CROSS_REFERENCE_PATTERN,
    SHORT_BLOCK_LENGTH,
    TABLE_CAPTION_PATTERN,
    is_caption,
    is_label,
)
from app.evidence.chunking.passage_size import MAX_PASSAGE_SIZE, TARGET_PASSAGE_SIZE, measure_size
from app.evidence.text.block_parser import TextBlock

_EXAMPLE_LEAD_IN_PATTERN = re.compile(r"(?:To|Use) [^:]{20,}:+\Z")
FOOTNOTE_MARKERS = "¹²³⁴⁵⁶⁷⁸⁹"


def group_blocks(text: str, body: list[TextBlock]) -> list[list[TextBlock]]:
    """Partition the blocks of one section into groups, each a candidate passage."""
    groups = [[body[0]]]
    captions = {
        block
        for previous_block, block, next_block in zip(body, body[1:], body[2:], strict=False)
        if is_caption(text, previous_block, block, next_block)
    }
    for block in body[1:]:
        group = groups[-1]
        last = group[-1]
        if block in captions:
            groups.append([block])
            continue
        if last in captions:
            group.append(block)
            continue
        size_limit = _compute_size_limit(text, group, block)
        # A passage does not cross a page break, except to keep code at the top of a page with its lead-in.
        introduces_code = last.kind == "prose" and block.kind == "code"
        if size_limit and not introduces_code and text.find("\f", last.start, block.start) >= 0:
            size_limit = 0
        if size_limit and measure_size(text[group[0].start : block.end]) <= size_limit:
            group.append(block)
        elif (
            size_limit == MAX_PASSAGE_SIZE
            and last.kind == "prose"
            and measure_size(text[last.start : block.end]) <= size_limit
        ):
            if text[last.end - 1] in ":：" and len(group) > 1:
                group.pop()
            groups.append([last, block])
        elif (item_index := _find_parent_item(text, group, block)) and text.find(
            "\f", group[item_index].start, block.start
        ) < 0:
            groups.append([*group[item_index:], block])
            del group[item_index:]
        else:
            groups.append([block])
    return groups


def _find_parent_item(text: str, group: list[TextBlock], block: TextBlock) -> int:
    """Return the index in `group` of the list item that contains `block`, if both can move to a new group,
    else 0.
    """
    for item_index in range(len(group) - 1, 0, -1):
        item = group[item_index]
        if item.indent < block.indent:
            has_lead_in = text[group[item_index - 1].end - 1] in ":："
            fits = measure_size(text[item.start : block.end]) <= (
                MAX_PASSAGE_SIZE if item is group[-1] else TARGET_PASSAGE_SIZE
            )
            return item_index if item.kind == "item" and fits and not has_lead_in else 0
    return 0


def _compute_size_limit(text: str, group: list[TextBlock], block: TextBlock) -> int:
    """Return the maximum size of `group` with `block` appended, or 0 if `block` should start a new
    group.
    """
    first, last = group[0], group[-1]
    if (text[last.start] in FOOTNOTE_MARKERS) != (text[block.start] in FOOTNOTE_MARKERS):
        return 0
    if last.kind == "row" and last.start and text[last.start - 1] == " " and not last.indent:
        return 0  # The end of a split row is labelled with that row's first cell.
    if block.kind == "row" and any(member.kind == "row" for member in group):
        is_same_table = last.kind == "row" and "\n\n" not in text[last.end : block.start]
        if not is_same_table:
            return 0  # Each table has its own caption and units.
    if block.kind == "code" or text[last.end - 1] in ":：":
        return MAX_PASSAGE_SIZE
    if last.kind == "prose" and TABLE_CAPTION_PATTERN.fullmatch(text, block.start, block.end):
        return TARGET_PASSAGE_SIZE
    if block.kind == "item" and first.kind == "prose" and min(first.indent, last.indent) > block.indent:
        return 0  # The group continues the previous list item.
    if block.kind != "prose":
        return (
            MAX_PASSAGE_SIZE if first.kind == "prose" and not is_label(text, first) else TARGET_PASSAGE_SIZE
        )
    if is_label(text, last):
        return TARGET_PASSAGE_SIZE if len(group) == 1 or is_label(text, block) else 0
    if first.kind == "code" and last.kind == "code":
        return 0
    if last.kind == "code" and _EXAMPLE_LEAD_IN_PATTERN.match(text, block.start, block.end):
        return 0
    if last.kind == "item" and block.indent > last.indent:
        return MAX_PASSAGE_SIZE
    is_short = (
        last.end - first.start < SHORT_BLOCK_LENGTH or block.end - block.start < SHORT_BLOCK_LENGTH // 2
    )
    if is_short and not is_label(text, block):
        return TARGET_PASSAGE_SIZE
    if BACK_REFERENCE_PATTERN.match(text, block.start) or CROSS_REFERENCE_PATTERN.match(text, block.start):
        return MAX_PASSAGE_SIZE
    if text[block.start].islower() and (last.kind == "code" or text[last.end - 1].isalpha()):
        return MAX_PASSAGE_SIZE
    return 0
