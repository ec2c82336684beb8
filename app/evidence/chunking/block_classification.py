"""Classifies blocks by their role: captions, labels, references and self-contained text."""

import re

from app.evidence.text.block_parser import TextBlock, is_sentence_end

_SHORT_LINE_LENGTH = 50
SHORT_BLOCK_LENGTH = 140
_MAX_SNIPPET_LENGTH = 300
MAX_BARE_LIST_ITEMS = 30
BACK_REFERENCE_PATTERN = re.compile(
    r"[(\"“]?(?:(?:This|That|These|Those|Such|It|Its|They|Their|He|She|His|Her|However|But|Or|And|Thus|Hence|Therefore"
    r"|Otherwise|Instead|Also|So|Then|Here|Similarly|Likewise|Conversely|Alternatively|Consequently|Both"
    r"|For (?:example|instance)|Examples?:|In (?:this|that|these|such|other words|either|both|contrast)"
    r"|As a result|On the other hand|The (?:latter|former|above|same)|Dies\w*|Deshalb|Daher|Dabei)(?!\w)"
    r"|这|它|他|她|该|此|因此|所以|但是|然而|然后|例如|上述|これ|それ|この|その|しかし)"
)
CROSS_REFERENCE_PATTERN = re.compile(
    r"\(?(?:See|Also see|Refer to|Read more|Click here|For (?:more|further) (?:information|details))\b"
    r"|(?:New|Added|Changed) in version|\.\. version"
    r"|\.\. deprecated|Deprecated since|Availability:|\**Source code:|For a fuller|参见|请参阅|详见"
)
# A pattern that starts with a literal character is searched faster.
_DOT_LEADER_PATTERN = re.compile(r"\. ?(?:\. ?){4} *\d+$")
_NUMBERED_TITLE_PATTERN = re.compile(r"\W*\d+(?:\.\d+)+\.?\s.*[^.\s]$")
STATEMENT_PATTERN = re.compile(r"[.!?:][\"'”’)*]*(?:\s|\Z)|[。！？：，%$€£=|]|(?<=\w )\d|\t")
_SECOND_SENTENCE_PATTERN = re.compile(r"[a-z)][.!?]\s+[A-Z]|。.")
TABLE_CAPTION_PATTERN = re.compile(r"(?:Table|Tabelle|表) ?\d[\d.]*[:.]\s[^\n.\d]{1,60}")
_FIGURE_CAPTION_PATTERN = re.compile(r"(?:Figure|Abbildung|图|図) ?\d[\d.]*[:.]\s[^\n.。\d]{1,60}")
_LINK_BAR_PATTERN = re.compile(r"[^|.\n]{1,30}(?:\|[^|.\n\d]{1,20}){3,}")
_CAPTION_PATTERN = re.compile(
    r"[A-Z]{3,} .{1,100}[^.:!)。]|```\n--?\w.*\n```|[a-z][a-z\d.]*(?:_\w| ?\().*[^.:]"
    r"|\d{1,2}\. +[A-Z][\w'-]*(?:[,;]? (?:[A-Z][\w'-]*|[a-z]{1,4}))*\.?"
)
_GRAMMAR_NOTATION_PATTERN = re.compile(r"::=|\[[-<]|\f")


def is_caption(text: str, previous_block: TextBlock, block: TextBlock, next_block: TextBlock) -> bool:
    """Return whether `block` is an option, signature or clause title that labels `next_block` only by its
    position.
    """
    return (
        block.end - block.start < SHORT_BLOCK_LENGTH
        and next_block.kind == "prose"
        and block.indent == next_block.indent
        and previous_block.kind != "item"
        and text[previous_block.end - 1] not in ":："
        and (
            text[next_block.start].isupper()
            or text[next_block.start].isdigit()
            or text[next_block.start] in '"“'
        )
        and bool(_CAPTION_PATTERN.fullmatch(text, block.start, block.end))
    )


def is_label(text: str, block: TextBlock) -> bool:
    """Return whether `block` is a short line of prose that is neither a sentence nor a lead-in."""
    return (
        block.end - block.start < _SHORT_LINE_LENGTH
        and block.kind == "prose"
        and not is_sentence_end(text, block.end)
        and text[block.end - 1] not in ":："
    )


def is_preamble(text: str, block: TextBlock, next_block: TextBlock) -> bool:
    """Return whether `block` is a short cross-reference or link bar before prose."""
    if (
        next_block.kind != "prose"
        or block.end - block.start > SHORT_BLOCK_LENGTH
        or text[block.end - 1] in ":："
    ):
        return False
    return bool(
        CROSS_REFERENCE_PATTERN.match(text, block.start)
        or _LINK_BAR_PATTERN.fullmatch(text, block.start, block.end)
    )


def is_self_contained(text: str, group: list[TextBlock], fills_section: bool) -> bool:
    first = group[0]
    if first.kind == "code":
        return any(block.kind != "code" for block in group)
    span_text = text[first.start : group[-1].end]
    if len(span_text) < 4 * _SHORT_LINE_LENGTH and (
        CROSS_REFERENCE_PATTERN.match(span_text) or span_text[-1] in ":："
    ):
        return _SECOND_SENTENCE_PATTERN.search(span_text) is not None
    if TABLE_CAPTION_PATTERN.fullmatch(span_text) or _FIGURE_CAPTION_PATTERN.fullmatch(span_text):
        return False
    if span_text[-1] in ".。":
        return True
    if _is_toc_line(span_text[span_text.rfind("\n") + 1 :][-80:]) and _is_toc_line(
        span_text.partition("\n")[0]
    ):
        return False
    if len(span_text) > len(group) * _SHORT_LINE_LENGTH or STATEMENT_PATTERN.search(span_text):
        return True
    return fills_section and len(group) <= MAX_BARE_LIST_ITEMS


def _is_toc_line(line: str) -> bool:
    return bool(_NUMBERED_TITLE_PATTERN.match(line) or _DOT_LEADER_PATTERN.search(line))


def is_titled_snippet(text: str, heading: TextBlock, group: list[TextBlock]) -> bool:
    """Return whether `group` is a short code snippet that `heading` explains, such as a command under
    "Installation".
    """
    span_text = text[heading.start : group[-1].end]
    return (
        group[0].kind == "code"
        and len(span_text) < _MAX_SNIPPET_LENGTH
        and not _GRAMMAR_NOTATION_PATTERN.search(span_text)
    )
