"""Groups the lines of a PDF into headings, paragraphs, lists, code blocks and tables."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from app.providers.parsers import text_format
from app.providers.parsers.pdf.characters import HYPHENATION_MARKER
from app.providers.parsers.pdf.contents import remove_contents_entries
from app.providers.parsers.pdf.headers_footers import remove_headers_and_footers
from app.providers.parsers.pdf.lines import CJK_PATTERN, Line, join_lines
from app.providers.parsers.pdf.table_continuations import link_continued_tables
from app.providers.parsers.pdf.unruled_tables import is_table_row
from app.providers.parsers.tables import is_numeric_cell

_BULLET_PATTERN = re.compile(r"[•●▪■◦○‣➢✓◆❖\ue000-\uf8ff]\s*|[\ufffd*]\s+|[-–]\s+")
_NUMBERED_ITEM_PATTERN = re.compile(r"\(?(?:\d{1,2}|[a-z])[.)]\s")
_LABEL_PATTERN = re.compile(r"[A-Z][\w ]{1,24}: |[☐☑☒]")
_AMOUNT_PATTERN = re.compile(r"[~+]?[$€£¥]?\d")
_SENTENCE_END_PATTERN = re.compile(r"[.!?:。！？：][\"'”’)\]~]*(?:\^\d+)?$")
_PARAGRAPH_END_PATTERN = re.compile(r"[.!?。！？][\"'”’)\]^~\d⁰¹²³⁴-⁹]*$")
_FOOTNOTE_PATTERN = re.compile(r"[¹²³⁴-⁹]|\^\d|\d{1,3}(?: ?[^\W\d]|$)")
_SECTION_NUMBER_PATTERN = re.compile(r"(?:\d{1,2}|[A-Z])(?:\.\d{1,2})+\.? ")
_HYPHENATED_WORD_PATTERN = re.compile(rf"(?<!\w)(\w*+){HYPHENATION_MARKER} ?(\w*)")


def format_pages(pages: list[list[Line]]) -> list[str]:
    """Return the text of each page in the stored text format."""
    size_counts: Counter[float] = Counter()
    for lines in pages:
        for line in lines:
            size_counts[line.font_size] += 1 if line.is_monospaced or line.is_table else len(line.text)
    if not size_counts:
        return [""] * len(pages)
    body_size = size_counts.most_common(1)[0][0]
    pages = link_continued_tables(remove_contents_entries(remove_headers_and_footers(pages, body_size)))
    formatter = _PageFormatter(pages, body_size)
    texts = [text_format.join_blocks(formatter.format_page(lines)) for lines in pages]
    return _dehyphenate_words(texts)


class _PageFormatter:
    """Formats pages using document-wide statistics: body font size, line spacing and heading sizes."""

    def __init__(self, pages: list[list[Line]], body_size: float) -> None:
        self._body_size = body_size
        lines = [line for page in pages for line in page]
        self._heading_sizes = sorted(
            {line.font_size for line in lines if line.font_size >= body_size * 1.15}
        )[::-1]
        # If nearly all lines are monospaced, the font does not indicate code.
        self._is_monospace_code = sum(line.is_monospaced for line in lines) < 0.8 * len(lines)
        spacing_counts = Counter(
            spacing
            for previous_line, next_line in pairwise(lines)
            if previous_line.font_size == next_line.font_size == body_size
            and not _SENTENCE_END_PATTERN.search(previous_line.text)
            and len(previous_line.cells) == 1
            and 0.9 < (spacing := round((previous_line.baseline - next_line.baseline) / body_size, 1)) < 3
        )
        self._line_spacing = spacing_counts.most_common(1)[0][0] if spacing_counts else 1.3

    def format_page(self, lines: list[Line]) -> list[str]:
        """Return the text blocks of one page.

        Footnotes are moved before a paragraph that continues on the next page, so that they do not split it.
        """
        start = self._find_footnotes_start(lines)
        if not 0 < start < len(lines):
            return list(self._iter_blocks(lines))
        body = list(filter(None, self._iter_blocks(lines[:start])))
        index = _find_unfinished_start(body) or len(body)
        return [*body[:index], *self._iter_blocks(lines[start:]), *body[index:]]

    def _find_footnotes_start(self, lines: list[Line]) -> int:
        start = len(lines)
        for index in reversed(range(len(lines))):
            line = lines[index]
            if line.font_size > 0.92 * self._body_size or line.is_table:
                break
            if _FOOTNOTE_PATTERN.match(line.text) and not line.is_monospaced and not is_table_row(line):
                start = index
        return start

    def _iter_blocks(self, lines: list[Line]) -> Iterator[str]:
        start = 0
        while start < len(lines):
            if lines[start].is_table:
                end = start + 1
                yield lines[start].text
            else:
                end = self._find_paragraph_end(lines, start)
                yield self._format_block(lines[start:end])
            start = end

    def _is_code(self, line: Line) -> bool:
        return line.is_monospaced and self._is_monospace_code

    def _find_paragraph_end(self, lines: list[Line], start: int) -> int:
        end = start + 1
        while end < len(lines) and self._is_continuation(lines, end, start):
            end += 1
        return end

    def _is_continuation(self, lines: list[Line], index: int, start: int) -> bool:
        """Return whether `lines[index]` continues the block that begins at `lines[start]`."""
        previous_line, line = lines[index - 1], lines[index]
        if line.is_table or line.is_entry or previous_line.is_entry:
            return False
        spacing = (previous_line.baseline - line.baseline) / line.font_size
        ends_sentence = _SENTENCE_END_PATTERN.search(previous_line.text[-6:]) is not None
        if previous_line.text.endswith(HYPHENATION_MARKER):
            return True
        if self._is_code(lines[start]):
            return line.is_monospaced and 0 <= spacing < 3 * self._line_spacing
        if (
            abs(line.font_size - previous_line.font_size) > 1
            or _BULLET_PATTERN.match(line.text)
            or (is_table_row(previous_line) and is_table_row(line))
        ):
            return False
        if spacing < -1:  # The top of the next column.
            return not ends_sentence and line.text[0].islower()
        if spacing < 0.5:  # PDFium starts a new line at a superscript or subscript.
            return True
        if spacing > self._line_spacing * 1.2:
            return False
        if line.is_bold != previous_line.is_bold:
            return not ends_sentence and line.text[0].islower()
        if line.font_size >= self._body_size * 1.15:
            return True
        # The previous line ends in a hard break if this line's first word would have fit on it.
        nearby_lines = lines[max(index - 4, 0) : index + 4]
        right_margin = max(
            other.right
            for other in nearby_lines
            if other.left < previous_line.right or other is previous_line
        )
        word_length = 1 if CJK_PATTERN.match(line.text) else len(line.text.partition(" ")[0])
        is_hard_break = (
            right_margin - previous_line.right
            > (word_length + 2) * (line.right - line.left) / len(line.text) + line.font_size
        )
        if ends_sentence:
            is_indented = index - start > 1 and line.left - previous_line.left > 0.8 * line.font_size
            return not (is_hard_break or is_indented or _NUMBERED_ITEM_PATTERN.match(line.text))
        if any(
            pattern.match(line.text) and pattern.match(lines[start].text)
            for pattern in (_NUMBERED_ITEM_PATTERN, _LABEL_PATTERN, _AMOUNT_PATTERN)
        ):
            return False
        # Lines too short for a column of prose are a list or a postal address, unless they are justified.
        flush_count = sum(
            abs(other.right - previous_line.right) < 0.5 and " " in other.text for other in nearby_lines
        )
        is_hard_break |= right_margin - previous_line.left < 13 * line.font_size and flush_count < 4
        return not is_hard_break or (line.text[0].islower() and not self._is_code(line))

    def _format_block(self, lines: list[Line]) -> str:
        first_line = lines[0]
        if self._is_code(first_line):
            left = min(line.left for line in lines)
            indents = (min(round((line.left - left) / (0.6 * line.font_size)), 40) for line in lines)
            return text_format.format_code_block(
                "\n".join(" " * indent + line.text for indent, line in zip(indents, lines, strict=True))
            )
        text = join_lines([line.text for line in lines])
        if bullet := _BULLET_PATTERN.match(text):
            return text_format.format_list_item(text[bullet.end() :]) if bullet.end() < len(text) else ""
        is_numbered = _SECTION_NUMBER_PATTERN.match(text) is not None
        # A number or a sentence in a large font is slide content, not a heading.
        if (
            len(text) <= (200 if is_numbered else 120)
            and not text.endswith((".", ",", ":", "。"))
            and not is_numeric_cell(text)
            and len(first_line.cells) < 3
        ):
            if first_line.font_size in self._heading_sizes:
                return text_format.format_heading(
                    min(self._heading_sizes.index(first_line.font_size) + 1, 4), text
                )
            is_short = len(lines) == 1 and len(text) <= 70
            is_bold = all(line.is_bold for line in lines) and not is_table_row(first_line)
            if is_bold and (is_short or is_numbered) and first_line.font_size >= self._body_size:
                return text_format.format_heading(min(len(self._heading_sizes) + 2, 5), text)
        return text


def _find_unfinished_start(blocks: list[str]) -> int:
    """Return the start index of an unfinished last block, or `len(blocks)` if the last block is complete.

    The index includes the heading, introductory line or list items that precede the block.
    """
    if not blocks or blocks[-1].startswith(("```", "|")) or _PARAGRAPH_END_PATTERN.search(blocks[-1][-8:]):
        return len(blocks)
    index = len(blocks) - 1
    while index and (
        blocks[index - 1].startswith("#")
        or blocks[index - 1].endswith((":", "："))
        or blocks[index - 1][:2] == blocks[index][:2] == "- "
    ):
        index -= 1
    return index


def _dehyphenate_words(pages: list[str]) -> list[str]:
    """Rejoin words hyphenated at a line end. Keep the hyphen if the document spells the word with one."""
    if not any(HYPHENATION_MARKER in page for page in pages):
        return pages
    words = {word.strip('.,;:()“”"') for word in set(" ".join(pages).lower().split())}

    def join_word(match: re.Match[str]) -> str:
        prefix, suffix = match[1], match[2]
        is_compound = f"{prefix}-{suffix}".lower() in words or not (prefix.isalpha() and suffix[:1].islower())
        has_two_words = len(prefix) > 3 and len(suffix) > 3 and {prefix.lower(), suffix.lower()} <= words
        keeps_hyphen = (prefix + suffix).lower() not in words and (is_compound or has_two_words)
        return f"{prefix}-{suffix}" if keeps_hyphen else prefix + suffix

    return [
        _HYPHENATED_WORD_PATTERN.sub(join_word, page) if HYPHENATION_MARKER in page else page
        for page in pages
    ]
