"""Removes inline Markdown, reStructuredText and AsciiDoc markup from text for display."""

import re

from app.evidence.text.tokenizer import CJK_CHARACTERS

_FULL_WIDTH_REGEX = f"[{CJK_CHARACTERS}\u3000-\u303f\uff00-\uff5e]"
_CJK_LINE_WRAP_PATTERN = re.compile(f"(?<={_FULL_WIDTH_REGEX})\\n[ \\t]*(?={_FULL_WIDTH_REGEX})")
_MARKUP_HINT_PATTERN = re.compile(r"[`*\[\\]|<<|::|\.\. ")
_INLINE_MARKUP_PATTERN = re.compile(
    r"""
      ``(?P<literal>[^`]{1,300})(?:``|'')
    | (?::[a-z]{1,12}){0,1}:(?P<role>[a-z-]{1,20}):`(?P<target>[^`]{1,300})`
    | `(?P<link>[^`<]{1,200})(?:[ ]<[^`>]{1,500}>)?`__?(?!\w)
    | `(?P<code>[^`]{1,300})`
    | !?\[(?P<anchor>[^\[\]]{0,200})\]\((?:https?:|[./\#]|[\w/-]+\.(?:md|html|png))
        (?:[^()]|\([^()]*\)){0,500}+\)
    | (?<![\w\]])\[(?P<referring>[^\[\]]{1,200})\]\[\]
    | (?<![\w*])\*\*(?P<strong>[^\s*](?:[^*]{0,200}[^\s*])?)\*\*(?![a-zA-Z0-9*])
    | (?<![\w*/.\\"'])\*(?P<emphasis>\w(?:[^*,=]{0,120}[\w.!?)])?)\*(?![\w*/])
    | \blink[a-z]{1,8}:(?P<page>[\w.-]{1,60})\[(?P<manual>\d)\]
    | (?:\blink:|\bhttps?://)[^\s\[]{1,300}\[(?P<caption>[^\]]{1,200})\]
    | <<[\w-]{1,60},[ ]?(?P<reference>[^<>]{1,100})>>
    | <<(?P<anchored>[a-z]{1,20}(?:-[a-z]{1,20}){1,12})>>
    | \[\[[\w-]{1,60}\]\] | [ ]?\[(?:\#[\w-]{0,30}|\d{1,3})\]_ | \\[ ]
    """,
    re.VERBOSE,
)
_DIRECTIVE_PATTERN = re.compile(r"\A\.\. (?:\w+:)?([\w-]+):: ?")
_VERSION_DIRECTIVE_PATTERN = re.compile(r"\A(\.\. (?:version\w+|deprecated):: [\d.]+) ")
_DIRECTIVE_LABELS = {
    "versionadded": "New in version ",
    "versionchanged": "Changed in version ",
    "deprecated": "Deprecated since version ",
    "deprecated-removed": "Deprecated, then removed, in versions ",
    "availability": "Availability: ",
    "note": "Note: ",
    "warning": "Warning: ",
}
_EXPLICIT_TARGET_PATTERN = re.compile(r" ?<[^<>]+>\Z")
_HEADING_MARKER_PATTERN = re.compile(r"\A(?:#+|=+) | #{1,6}\Z|(?:::|;;|¶)\Z")
_UNDERLINE_PATTERN = re.compile(r"(\W|_)\1{2,}|:[\w-]+:(?: .*)?")
_MAX_LABEL_CHARACTERS = 100


def strip_markup(text: str) -> str:
    """Return `text` on one line and without inline markup."""
    line = " ".join(
        (text if text.isascii() or "\n" not in text else _CJK_LINE_WRAP_PATTERN.sub("", text)).split()
    )
    if not _MARKUP_HINT_PATTERN.search(line):
        return line
    line = _DIRECTIVE_PATTERN.sub(
        lambda directive: _DIRECTIVE_LABELS.get(directive[1], ""),
        _VERSION_DIRECTIVE_PATTERN.sub(r"\1: ", line),
    )
    if line.endswith("::"):
        line = line[:-3] if line.endswith(" ::") else line[:-1]
    return _INLINE_MARKUP_PATTERN.sub(_extract_inline_text, line).strip()


def _extract_inline_text(match: re.Match[str]) -> str:
    """Return the plain text that replaces a match of `_INLINE_MARKUP_PATTERN`."""
    if match["role"] in ("pep", "rfc"):
        return f"{match['role'].upper()} {match['target']}"
    if target := match["target"]:
        return (_EXPLICIT_TARGET_PATTERN.sub("", target) or target).lstrip("~!.")
    if match["page"]:
        return f"{match['page']}({match['manual']})"
    if match["anchored"]:
        return f"“{match['anchored'].replace('-', ' ')}”"
    if not match.lastgroup:
        return ""
    inner_text = match[match.lastgroup]
    return (
        inner_text
        if match.lastgroup in ("literal", "code")
        else _INLINE_MARKUP_PATTERN.sub(_extract_inline_text, inner_text)
    )


def format_label(text: str) -> str:
    """Format a heading, or the lines of a defined term, as a label truncated at `_MAX_LABEL_CHARACTERS`."""
    if "\n" in text:
        lines = [line.strip() for line in text.split("\n")]
        line_labels = [
            format_label(line) for line in lines if line and not _UNDERLINE_PATTERN.fullmatch(line)
        ]
        label = ", ".join(filter(None, line_labels)).replace(",,", ",")
    else:
        label = strip_markup(
            text if text[0].isalpha() and text[-1] == ")" else _HEADING_MARKER_PATTERN.sub("", text)
        )
    if len(label) <= _MAX_LABEL_CHARACTERS:
        return label
    return label[:_MAX_LABEL_CHARACTERS].rsplit(" ", 1)[0] + "…"
