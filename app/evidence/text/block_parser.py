"""Parses the blocks of stored text, Markdown, reStructuredText, AsciiDoc and hard-wrapped plain text."""

import re
from dataclasses import dataclass
from typing import Literal

from app.evidence.text.tokenizer import CJK_CHARACTERS

BlockKind = Literal["heading", "term", "prose", "item", "row", "code", "markup"]

LIST_MARKER_REGEX = r"(?:[-*+•◦▪‣–.]|\*{2,4}|\d{1,2}[.)]|\(\d{1,2}\)|\#\.)[ \t]+(?=\S)"
_SENTENCE_END_PATTERN = re.compile(r"""[.!?。！？…][)\]"'”’»」』）*_`]*(?: *\[[\w#]{1,8}\]_?)*\Z""")

_LINE_REGEX = r"[^\n\f]*+"
_RULE_REGEX = r"(?:={3,}+|-{3,}+|~{3,}+|\^{3,}+|\*{3,}+|\#{3,}+|\+{3,}+|\"{3,}+|_{3,}+)[ \t]*+(?![^\n\f])"
_NUMBERED_HEADING_REGEX = (
    rf"\d{{1,2}}(?:\.\d{{1,2}}){{1,4}}\.?[ \xa0]+[A-Z{CJK_CHARACTERS}][^\n\f.,;。，]{{1,60}}+(?=\n)"
)
_BLOCK_START_REGEX = (
    rf"{LIST_MARKER_REGEX}|```|\#{{1,6}}[ ]|\||(?:\+|--)\n|{_RULE_REGEX}|\.\.[ ]|(?:ifn?def|endif|include)::"
)
_CONTINUATION_REGEX = rf"(?:\n(?!{_NUMBERED_HEADING_REGEX})[ \t]*+(?!{_BLOCK_START_REGEX})\S{_LINE_REGEX})*+"
_BLOCK_PATTERN = re.compile(
    rf"""
    (?:\s*[\n\f])?+(?P<margin>[^\S\n\f]*+)(?:
      (?P<plain>[A-Z]{_LINE_REGEX}(?<=[\w)][.?!])(?=\n\n|\Z))
    | (?P<signature>[a-zA-Z_@][\w.]*+(?:[ ][\w.]++)?\({_LINE_REGEX}(?<=\))(?=\n(?P=margin)[ ][ ][A-Z]))
    | (?P<fence>(?P<ticks>`{{3,}}+|~{{3,}}+(?=\w*\n[^\n]))[^\n`]*+(?![^\n])
        (?:\n(?![ \t]*+(?P=ticks))[^\n]*+)*+\n[^\n]*+)
    | (?P<front>\A---\n(?=[\w-]+:)(?:[^\n]*+\n){{1,60}}?---(?![^\n]))
    | (?P<listing>(?P<bar>-{{4,}}+|\.{{4,}}+)\n(?!\n)(?:[^\n\f]*+\n){{1,150}}?(?P=bar)[-.]*+(?![^\n]))
    | (?P<continuation>(?:\+|--)(?![^\n]))
    | (?P<verse>\[verse\](?:\n[^\n\f]++)++)
    | (?P<hashed>(?:\#{{1,6}}|={{1,5}})[ ]{_LINE_REGEX})
    | (?P<underlined>(?:{_RULE_REGEX}\n[ ]*+)?(?!{_RULE_REGEX})\S[^\n\f]{{0,120}}+(?<![:.])\n{_RULE_REGEX})
    | (?P<numbered>{_NUMBERED_HEADING_REGEX})
    | (?P<directive>\.\.(?:[ ](?:(?P<name>[\w:-]+?)::)?(?P<argument>{_LINE_REGEX})|(?![^\n]))
        (?:\n[ \t]++:[\w-]+:(?!`){_LINE_REGEX})*+)
    | (?P<markup>{_RULE_REGEX}|(?:ifn?def|endif|include)::{_LINE_REGEX}|<!--(?s:.{{0,2000}}?)-->
        |(?:\[\[[\w,. -]+\]\]|\[[a-zA-Z]+(?:,[^\]\n]*+)?\]|\+[-=+]{{3,}}+|\|[-=:| ]{{3,}}+
          |\[[^\]\n]{{1,80}}+\]:[ ]\S++|(?:\[?!\[[^\]\n]*+\]\([^)\n]*+\)(?:\]\([^)\n]*+\))?[ ]*+)++)(?![^\n]))
    | (?P<row>\|{_LINE_REGEX})
    | (?P<item>{LIST_MARKER_REGEX}{_LINE_REGEX}{_CONTINUATION_REGEX})
    | (?P<text>\S{_LINE_REGEX}(?P<more>{_CONTINUATION_REGEX}))
    )""",
    re.VERBOSE,
)
# Variant for text without form feeds. A class that excludes one character matches several times faster.
_UNPAGED_BLOCK_PATTERN = re.compile(_BLOCK_PATTERN.pattern.replace(r"[^\n\f]", r"[^\n]"), re.VERBOSE)
_KIND_BY_GROUP: dict[str, BlockKind] = {
    "plain": "prose",
    "signature": "term",
    "fence": "code",
    "listing": "code",
    "verse": "code",
    "underlined": "heading",
    "numbered": "heading",
    "item": "item",
    "row": "row",
    "front": "markup",
    "markup": "markup",
}
_NEXT_BLOCK_PATTERN = re.compile(r"(?:\s*[\n\f])?+([^\S\n\f]*+)(?=\S)")
_CONTINUATION_PATTERN = re.compile(_CONTINUATION_REGEX)
_PROSE_WORDS_PATTERN = re.compile(rf"(?:[^\W\d_]{{2,}}+,?\s+){{4}}|[{CJK_CHARACTERS}]{{6}}")
_SENTENCE_START_PATTERN = re.compile(rf"""["“(*`]*[A-Z{CJK_CHARACTERS}]|:\w+:`""")
_CODE_DIRECTIVE_PATTERN = re.compile(r"code|sourcecode|doctest|test|productionlist|parsed-literal|math")
_TERM_DIRECTIVE_PATTERN = re.compile(
    r".*(?:function|method|class|attribute|data|exception|decorator|option|var|describe|macro|type|member"
    r"|opcode|command)\Z"
)
_PROSE_DIRECTIVE_PATTERN = re.compile(
    r"note|warning|tip|hint|caution|important|attention|danger|admonition|version|deprecated|impl-detail"
    r"|glossary|only|topic|sidebar|.*table|availability|container|epigraph"
)


@dataclass(slots=True, eq=False)  # Much faster to create and read than a named tuple.
class TextBlock:
    """The block at `text[start:end]`. A definition is indented further than its "term" block."""

    kind: BlockKind
    start: int
    end: int
    indent: int


def parse_blocks(text: str) -> list[TextBlock]:
    """Return the blocks of `text` in order. Only a fenced block can contain a form feed."""
    blocks: list[TextBlock] = []
    offset = prose_indent = 0
    is_continuation = expects_literal_block = False
    kind: BlockKind = "heading"
    match_block = (_BLOCK_PATTERN if "\f" in text else _UNPAGED_BLOCK_PATTERN).match
    while match := match_block(text, offset):
        group_name, margin = match.lastgroup or "", match["margin"]
        start, offset = match.span(group_name)
        indent = len(margin.expandtabs())
        is_indented = indent > prose_indent
        if group_name == "continuation":
            is_continuation = True
            continue
        if is_indented and expects_literal_block:
            kind, offset = "code", _find_indented_end(text, offset, prose_indent)
        elif group_name in _KIND_BY_GROUP:
            kind = _KIND_BY_GROUP[group_name]
        elif group_name == "text":
            kind, offset = _classify_text_block(
                text, match, indent, is_indented and kind not in ("term", "heading")
            )
        elif group_name == "hashed":
            kind = "code" if (is_indented and blocks) or _is_root_prompt(text, start, offset) else "heading"
        else:
            kind, offset = _classify_directive(text, match, indent)
        if is_continuation:
            indent, is_continuation = max(indent, prose_indent), False
        if kind != "code":
            prose_indent = indent
        end = offset
        while text[end - 1].isspace():
            end -= 1
        expects_literal_block = text[end - 1] == ":" and kind == "prose" and text.endswith("::", start, end)
        blocks.append(TextBlock(kind, start, end, indent))
    return blocks


def is_sentence_end(text: str, end: int) -> bool:
    """Return whether `text[:end]` ends with sentence-final punctuation."""
    last_character = text[end - 1]
    return last_character == "." or (
        not last_character.isalnum() and bool(_SENTENCE_END_PATTERN.search(text, max(0, end - 16), end))
    )


def _is_root_prompt(text: str, start: int, end: int) -> bool:
    """Return whether the line is a shell command such as `# apt-get update`, with no adjacent blank line."""
    lacks_blank_lines = start > 1 and text[start - 2] != "\n" and text[end : end + 2] != "\n\n"
    return lacks_blank_lines and text[start + 1] == " " and not text[start + 2 : start + 3].isupper()


def _classify_text_block(
    text: str, match: re.Match[str], indent: int, is_indented: bool
) -> tuple[BlockKind, int]:
    """Classify a text block as prose, a defined term or indented code. Return its kind and end offset."""
    start, end = match.span("text")
    lines = match["text"]
    if lines.startswith((">>>", "$ ")) or "::=" in lines or (is_indented and not _is_prose(lines)):
        return "code", end
    if match["more"] and (term_length := _measure_term_length(lines, indent)):
        return "term", start + term_length
    if not is_sentence_end(text, end) and _has_definition_below(text, lines, end, indent):
        return "term", end
    return "prose", end


def _is_prose(lines: str) -> bool:
    lines = lines.rstrip()
    if lines.endswith(":") or is_sentence_end(lines, len(lines)):
        prefix = lines[:200]
        return (
            bool(_SENTENCE_START_PATTERN.match(prefix) or _PROSE_WORDS_PATTERN.search(prefix))
            and " # " not in prefix
        )
    return (
        bool(_SENTENCE_START_PATTERN.match(lines) and _PROSE_WORDS_PATTERN.search(lines, 0, 80))
        and "=" not in lines
    )


def _measure_term_length(lines: str, indent: int) -> int:
    """Return the length of the leading lines that are a term defined by the further indented rest, or 0."""
    length = 0
    for line_index, line in enumerate(lines.split("\n", 8)[:8]):
        margin = len(line[: len(line) - len(line.lstrip())].expandtabs())
        if line_index and margin > indent + 1:
            return length - 1
        is_sentence = line.endswith((". ", ".", ",", "。")) and not line.endswith("...")
        if (is_sentence or line.count(" ") > 8 + margin) and "(" not in line[:50] and line[-2:] != "::":
            return 0
        length += len(line) + 1
    return len(lines) if lines.endswith("::") and "::\n" in lines else 0


def _has_definition_below(text: str, lines: str, end: int, indent: int) -> bool:
    gap = _NEXT_BLOCK_PATTERN.match(text, end)
    if not gap or len(gap[1].expandtabs()) <= indent + 1:
        return False
    if lines.endswith((":", "：")) and (" " in lines or not lines.endswith("::")):
        return False
    first_line = lines.partition("\n")[0]
    next_match = _BLOCK_PATTERN.match(text, end)
    if not next_match or (first_line.count(" ") > 6 and "(" not in first_line) or len(first_line) > 400:
        return False
    if next_match.lastgroup == "plain" or gap[0].count("\n") == 1:
        return True
    return next_match.lastgroup == "text" and _is_prose(next_match["text"])


def _classify_directive(text: str, match: re.Match[str], indent: int) -> tuple[BlockKind, int]:
    """Return the block kind and end offset of a reStructuredText directive."""
    name, end = match["name"] or "", match.end()
    if _TERM_DIRECTIVE_PATTERN.match(name):
        return "term", _find_block_end(text, end)
    if _PROSE_DIRECTIVE_PATTERN.match(name):
        has_words = match["argument"].strip() and "table" not in name
        return ("prose", _find_block_end(text, end)) if has_words else ("markup", end)
    return "code" if _CODE_DIRECTIVE_PATTERN.match(name) else "markup", _find_indented_end(text, end, indent)


def _find_block_end(text: str, offset: int) -> int:
    match = _CONTINUATION_PATTERN.match(text, offset)
    return match.end() if match else offset


def _find_indented_end(text: str, offset: int, indent: int) -> int:
    """Return the end offset of the lines after `offset` that are indented further than `indent`."""
    while (
        (gap := _NEXT_BLOCK_PATTERN.match(text, offset))
        and len(gap[1].expandtabs()) > indent
        and "\f" not in gap[0]
    ):
        line_end = text.find("\n", gap.end())
        offset = len(text) if line_end < 0 else line_end
    return offset
