"""Detects the clauses, titles and tables of contents that a text marks only by numbering."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from app.evidence.text.block_parser import TextBlock

_LETTERED_CLAUSE_PATTERN = re.compile(r"\(?(?:[a-z]|[ivx]{2,4})\) +(?=\S)")
_TITLE_REGEX = r"[ \xa0]+[A-Z][^\n\f.;]{1,70}(?<![,:])"
_APPENDIX_SECTION_PATTERN = re.compile(rf"[A-Z](?:\.\d{{1,2}}){{1,3}}\.?{_TITLE_REGEX}")
_CHAPTER_TITLE_PATTERN = re.compile(rf"(\d{{1,2}}|[A-Z])\.{_TITLE_REGEX}")
_SECTION_NUMBER_PATTERN = re.compile(r"(\d{1,2}|[A-Z])\.(\d{1,2})[.\s]")
_TOC_ENTRY_PATTERN = re.compile(r"[-*+] +(\d{1,2}(?:\.\d{1,2})*)\.?\s[^\f]{1,200}(?<![.;,。])")
_MIN_TOC_ENTRIES = 6
_MAX_TITLE_SPACES = 6  # A line with more spaces is more likely the start of a sentence.
_TOC_HINT_PATTERN = re.compile(r"\n *+[-*+] +\d\d?\.\d")
_NUMBERING_HINT_PATTERN = re.compile(r"\n[ *+-]*+(?:\(?[a-z]{1,4}\) |[\dA-Z]\d?\.\d)")


def reclassify_numbered_blocks(text: str, blocks: list[TextBlock]) -> list[TextBlock]:
    """Return `blocks` with each clause as one block, each title as a heading, and tables of contents as
    markup.
    """
    if not _NUMBERING_HINT_PATTERN.search("\n" + text):
        return blocks
    if _TOC_HINT_PATTERN.search(text):
        blocks = list(_mark_tables_of_contents(text, blocks))
    blocks = list(_merge_wrapped_clauses(text, blocks))
    for index in list(_find_chapter_titles(text, blocks)):
        blocks[index] = replace(blocks[index], kind="heading")
    return blocks


def is_next_section(text: str, heading: TextBlock, block: TextBlock) -> bool:
    """Return whether `block` starts with the section number after that of `heading`, as 3.5 and 4.1 follow
    3.4.
    """
    heading_number, block_number = (
        _SECTION_NUMBER_PATTERN.match(text, heading.start),
        _SECTION_NUMBER_PATTERN.match(text, block.start),
    )
    if not (heading_number and block_number and heading_number[1].isdecimal()):
        return False
    return block_number.groups() in (
        (heading_number[1], str(int(heading_number[2]) + 1)),
        (str(int(heading_number[1]) + 1), "1"),
    )


def is_table_of_contents(text: str, markup: TextBlock) -> bool:
    return _TOC_ENTRY_PATTERN.match(text, markup.start) is not None


def is_wrapped_clause_line(line: str) -> bool:
    """Return whether `line` is a lettered or numbered clause that ends in the middle of a sentence."""
    is_clause = _LETTERED_CLAUSE_PATTERN.match(line) or _SECTION_NUMBER_PATTERN.match(line)
    return bool(is_clause) and line.count(" ") > _MAX_TITLE_SPACES and line[-1] not in ".;:?!"


def _mark_tables_of_contents(text: str, blocks: list[TextBlock]) -> Iterator[TextBlock]:
    """Merge each table of contents into one markup block.

    A table of contents is a run of bullets with section numbers in which 4.1 follows 4, or 4.1.1 follows 4.1.
    """

    def match_toc_entry(block: TextBlock) -> re.Match[str] | None:
        return _TOC_ENTRY_PATTERN.fullmatch(text, block.start, block.end) if block.kind == "item" else None

    for are_entries, group in groupby(blocks, lambda block: bool(match_toc_entry(block))):
        run = list(group)
        numbers = [match[1] for match in map(match_toc_entry, run) if match] if are_entries else []
        if len(numbers) < _MIN_TOC_ENTRIES or all(
            next_number != f"{number}.1" for number, next_number in pairwise(numbers)
        ):
            yield from run
        else:
            yield replace(run[0], kind="markup", end=run[-1].end)


def _merge_wrapped_clauses(text: str, blocks: list[TextBlock]) -> Iterator[TextBlock]:
    """Yield `blocks` with wrapped clauses merged, lettered clauses as items and appendix sections as
    headings.
    """
    merged_block = None
    for block, next_block in pairwise([*blocks, None]):
        if block is None or block is merged_block:
            continue
        is_lettered = block.kind in ("prose", "term") and _LETTERED_CLAUSE_PATTERN.match(text, block.start)
        # The first line of a wrapped clause can be misparsed as a term or a numbered heading.
        if next_block and next_block.kind == "prose" and block.kind in ("term", "heading"):
            is_wrapped = is_lettered or (
                text[block.start].isdigit() and _is_wrapped_line(text, block, next_block)
            )
            if is_wrapped and text.count("\n", block.start, next_block.start) == 1:
                merged_block = next_block
                yield replace(block, kind="item" if is_lettered else "prose", end=next_block.end)
                continue
        if is_lettered and block.kind == "prose":
            yield replace(block, kind="item")
        elif block.kind in ("prose", "term") and _APPENDIX_SECTION_PATTERN.fullmatch(
            text, block.start, block.end
        ):
            yield replace(block, kind="heading")
        else:
            yield block


def _is_wrapped_line(text: str, first: TextBlock, rest: TextBlock) -> bool:
    """Return whether the line `first` is as full as the first line of `rest`, and so was hard-wrapped."""
    next_line = text[rest.start : rest.end].partition("\n")[0]
    return text.count(" ", first.start, first.end) > _MAX_TITLE_SPACES and (
        next_line[0].islower() or first.end - first.start + len(next_line.split()[0]) > len(next_line)
    )


def _find_chapter_titles(text: str, blocks: list[TextBlock]) -> Iterator[int]:
    """Yield the indexes of the blocks that are chapter titles.

    A line such as "5. Leader" parses as a list item. It is a title if the section numbers change to 5.x after
    it.
    """
    chapter = ""
    candidates: dict[str, int] = {}
    for index, block in enumerate(blocks):
        if block.kind == "heading":
            if number := _SECTION_NUMBER_PATTERN.match(text, block.start):
                title_index = candidates.get(number[1]) if number[1] != chapter else None
                if title_index is not None and blocks[title_index].indent <= block.indent:
                    yield title_index
                chapter = number[1]
            candidates = {}
        elif block.kind != "code" and (
            title := _CHAPTER_TITLE_PATTERN.fullmatch(text, block.start, block.end)
        ):
            previous_block = blocks[index - 1]
            is_consecutive = title[1].isdigit() and text.startswith(
                f"{int(title[1]) - 1}. ", previous_block.start
            )
            # Otherwise it is the next list item.
            if not (is_consecutive and previous_block.indent == block.indent):
                candidates[title[1]] = index
