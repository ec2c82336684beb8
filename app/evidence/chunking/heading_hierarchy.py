"""Finds the parent of each heading, which gives context to a generic one such as "Eligibility" or "Pay"."""

import re
from collections.abc import Iterable, Iterator

from app.evidence.text.block_parser import TextBlock
from app.evidence.text.markup import format_label

_HEADING_MARKER_PATTERN = re.compile(r"(?:#+|=+)(?= )")
_SECTION_NUMBER_PATTERN = re.compile(r"\d{1,2}(?:\.\d{1,2})+")


def iter_heading_parents(text: str, headings: Iterable[TextBlock]) -> Iterator[tuple[int, str, str]]:
    """Yield `(start offset, label, parent label)` for each heading. A top-level heading's parent label is
    "".
    """
    ancestors: list[tuple[int, str]] = []
    underlines: list[str] = []
    for heading in headings:
        heading_text = text[heading.start : heading.end]
        if marker := _HEADING_MARKER_PATTERN.match(heading_text):
            level = len(marker[0])
        elif "\n" in heading_text:  # Underline levels follow the order of first use.
            if heading_text[-1] not in underlines:
                underlines.append(heading_text[-1])
            level = 1 + underlines.index(heading_text[-1])
        else:
            level = 1 + (
                number[0].count(".") if (number := _SECTION_NUMBER_PATTERN.match(heading_text)) else 0
            )
        while ancestors and ancestors[-1][0] >= level:
            ancestors.pop()
        heading_label = format_label(heading_text)
        yield heading.start, heading_label, ancestors[-1][1] if ancestors else ""
        ancestors.append((level, heading_label))
