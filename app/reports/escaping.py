"""Escapes text from users and sources, so that Markdown displays it literally.

Bundles are verified by rendering their Markdown again, so the output of these functions is a stored format.
"""

import re
from urllib.parse import quote

# Code spans are preserved. URLs and email addresses become code spans, so that no viewer autolinks them.
LITERAL_PATTERN = re.compile(
    r"(?<!`)`(?P<code>[^`]{1,300})`(?!`)"
    r"|(?P<url>(?:(?<![a-z0-9+.-])[a-z][a-z0-9+.-]{0,20}://|\bwww\.|(?<![\w.+-])[\w.+-]{1,64}@(?=[\w-]{1,64}\.\w))"
    r"[^\s`<>]*[^\s`<>.,;:!?)\]'\"])",
    re.IGNORECASE,
)
# Much faster than `LITERAL_PATTERN`.
_LITERAL_PREFILTER_PATTERN = re.compile(r"[`@]|://|www\.", re.IGNORECASE)
MARKUP_PATTERN = re.compile(r"[\\`*\[\]<~]|&(?=#?\w{1,32};)|(?<![^\W_])_|_(?![^\W_])|\{(?=[{%])")
BLOCK_START_PATTERN = re.compile(r"^(\d{1,9}(?=[.)](?: |$))|(?=[#>|=+-]))")
CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_inline(text: str) -> str:
    """Return `text` as one line of Markdown, with whitespace collapsed and markup escaped."""
    # Split first, because some control characters are whitespace.
    text = " ".join(CONTROL_CHARACTER_PATTERN.sub("", " ".join(text.split())).split())
    pieces: list[str] = []
    position = 0
    for match in LITERAL_PATTERN.finditer(text) if _LITERAL_PREFILTER_PATTERN.search(text) else ():
        preceding_text = MARKUP_PATTERN.sub(r"\\\g<0>", text[position : match.start()])
        # Separate adjacent code spans, or their backticks would merge.
        pieces += [preceding_text or (" " if pieces else ""), f"`{match['code'] or match['url']}`"]
        position = match.end()
    pieces.append(MARKUP_PATTERN.sub(r"\\\g<0>", text[position:]))
    return BLOCK_START_PATTERN.sub(r"\1\\", "".join(pieces))


def escape_heading(text: str) -> str:
    return re.sub(r"(?<= )#+$", r"\\\g<0>", escape_inline(text))


def escape_cell(text: str) -> str:
    return escape_inline(text).removeprefix("\\" if text.lstrip().startswith("|") else "").replace("|", r"\|")


def format_code_block(code: str) -> str:
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", code))])
    return f"{fence}\n{CONTROL_CHARACTER_PATTERN.sub('', code)}\n{fence}"


def encode_url(url: str) -> str:
    return quote(url, safe="%/:?#@!$&()*+,;=~")
