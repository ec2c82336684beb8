"""Parser for RTF files, and for the RTF bodies of Outlook messages."""

import re
from collections.abc import Iterator

from app.providers.document import Document
from app.providers.parsers.anydoc_blocks import BlockFormatter, parse_document
from app.providers.parsers.text_format import find_leading_heading, join_blocks

# Each pattern matches an escaped backslash first, so that the text after one is not taken for a control word.
_TOKEN_PATTERN = re.compile(
    rb"\\(?P<word>[a-zA-Z]+)(?P<number>-?\d+)? ?|\\'(?P<hex>[0-9a-fA-F]{2})|\\.|[{}]|[^\\{}]+", re.S
)
_STYLE_WORD_PATTERN = re.compile(rb"\\\\|\\(a?[bi]|super|sub|nosupersub|up|f|s)(-?\d+)?(?![a-zA-Z\d])")
_HIDDEN_WORD_PATTERN = re.compile(rb"\\(?:v|deleted)\b")
_SYMBOL_FONT_PATTERN = re.compile(rb"\\f(\d+)(?:\\\w++|\{[^{}]*+\}| ){0,20}+Symbol[;{]")
_HEADING_STYLE_PATTERN = re.compile(rb"\{\\s(\d++)[^{};]{0,2000} [hH]eading ([1-9]);")
_SYMBOL_FIELD_PATTERN = re.compile(
    rb'\{\\field\s*\{\\\*\\fldinst[^{}]*?SYMBOL (\d{2,3}) \\\\f "?Symbol[^{}]*\}\s*\{\\fldrslt[^{}]*\}\}'
)
_CODE_PAGE_PATTERN = re.compile(rb"\\ansicpg(\d+)")
_CHARACTER_WORDS = {
    b"u",
    b"tab",
    b"line",
    b"emdash",
    b"endash",
    b"bullet",
    b"lquote",
    b"rquote",
    b"ldblquote",
    b"rdblquote",
}
_STYLE_REPLACEMENTS = {b"super": rb"\i", b"sub": rb"\i0", b"nosupersub": rb"\i0"}
_NO_OP_WORD = rb"\cf0"


def read_rtf(data: bytes) -> Document:
    data = _SYMBOL_FIELD_PATTERN.sub(lambda match: rb"{\uc0\u%d }" % (0xF000 + int(match[1]) - 0x10000), data)
    if _HIDDEN_WORD_PATTERN.search(data):
        data = b"".join(token[0] for token in _iter_visible_tokens(data, (b"v", b"deleted")))
    blocks = BlockFormatter(parse_document(_rewrite_styles(data), "rtf")).format_document()
    text = join_blocks(blocks)
    return Document(text, find_leading_heading(text))


def _rewrite_styles(data: bytes) -> bytes:
    """Return `data` with the styles that `anydoc_blocks` expects, and with outline levels on its headings."""
    symbol_fonts = set(_SYMBOL_FONT_PATTERN.findall(data))
    heading_levels = dict(_HEADING_STYLE_PATTERN.findall(data))

    def replace_word(match: re.Match[bytes]) -> bytes:
        word, number = match[1], match[2]
        if word is None:
            return match[0]
        if word == b"f":
            return match[0] + (rb"\b" if number in symbol_fonts else rb"\b0")
        if word == b"s":
            level = heading_levels.get(number)
            return match[0] + rb"\outlinelevel%d" % (int(level) - 1) if level else match[0]
        if word == b"up":
            return rb"\i0" if number == b"0" else rb"\i"
        return _STYLE_REPLACEMENTS.get(word, _NO_OP_WORD)

    return _STYLE_WORD_PATTERN.sub(replace_word, data)


def _iter_visible_tokens(data: bytes, hiding_words: tuple[bytes, ...]) -> Iterator[re.Match[bytes]]:
    """Yield the tokens of `data`, except the characters that a toggle in `hiding_words` applies to."""
    stack: list[frozenset[bytes]] = []
    active_words: frozenset[bytes] = frozenset()
    for token in _TOKEN_PATTERN.finditer(data):
        word = token["word"]
        if token[0] == b"{":
            stack.append(active_words)
        elif token[0] == b"}":
            active_words = stack.pop() if stack else frozenset()
        elif word in hiding_words:
            active_words = active_words - {word} if token["number"] == b"0" else active_words | {word}
        elif word == b"plain":
            active_words &= {b"htmlrtf"}  # \plain resets character formatting only.
        elif (
            active_words
            and token[0] != rb"\*"
            and (word is None or word in _CHARACTER_WORDS or b"htmlrtf" in active_words)
        ):
            continue
        yield token


def extract_encapsulated_html(data: bytes) -> str:
    """Return the HTML that Outlook wrapped in the RTF `data`, as [MS-OXRTFEX] describes."""
    code_page = match[1].decode() if (match := _CODE_PAGE_PATTERN.search(data)) else "1252"
    parts: list[str] = []
    pending_bytes = bytearray()
    depth, ignored_depth, fallback_length, skip_count, previous_token = 0, None, 1, 0, b""
    for token in _iter_visible_tokens(data, (b"htmlrtf",)):
        text, word = token[0], token["word"]
        depth += (text == b"{") - (text == b"}")
        if ignored_depth is not None:
            ignored_depth = None if depth < ignored_depth else ignored_depth
        elif word in (b"fonttbl", b"colortbl") or (previous_token == rb"\*" and word != b"htmltag"):
            ignored_depth = depth
        elif word == b"uc":
            fallback_length = int(token["number"] or 1)
        elif word == b"u":
            parts += (
                pending_bytes.decode(f"cp{code_page}", "replace"),
                chr(int(token["number"] or 32) % 0x10000),
            )
            pending_bytes.clear()
            skip_count = fallback_length
        else:
            content = _decode_token(token)
            pending_bytes += content[skip_count:]
            skip_count = max(skip_count - len(content), 0)
        previous_token = text
    parts.append(pending_bytes.decode(f"cp{code_page}", "replace"))
    return "".join(parts).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _decode_token(token: re.Match[bytes]) -> bytes:
    text = token[0]
    if token["hex"]:
        return bytes.fromhex(token["hex"].decode())
    if token["word"]:
        return b"\n" if token["word"] in (b"par", b"line", b"tab") else b""
    if text.startswith(b"\\"):
        return text[1:] if text[1:] in b"\\{}" else b""
    return text.translate(None, b"{}\r\n")
