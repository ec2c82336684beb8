"""Handles struck-out text, which is stored between `~~` markers and is not part of a source's statement."""

import re

# `~~` is also an SQL operator (`~~*`) and part of a reStructuredText rule.
_STRUCK_PATTERN = re.compile(r"~~(?<!~~~)(?=[^\s~*`])([^\n]+?)(?<=[^\s~`])~~(?!~)")


def mask_struck_text(text: str) -> str:
    """Return `text` with each struck-out span replaced by spaces, so that offsets are preserved."""
    return _STRUCK_PATTERN.sub(lambda match: " " * len(match[0]), text) if "~~" in text else text


def label_struck_text(text: str) -> str:
    """Return `text` with each struck-out span labeled in words, so that an LLM cannot overlook it."""
    return _STRUCK_PATTERN.sub(r"[struck out: \1]", text) if "~~" in text else text
