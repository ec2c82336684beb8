"""Tells PDF tables from other aligned text: columns of prose, tables of contents and chart labels."""

import re
from itertools import pairwise
from statistics import median

from app.providers.parsers.pdf.characters import HYPHENATION_MARKER
from app.providers.parsers.pdf.table import Extent
from app.providers.parsers.pdf.table_bands import Band, Fragment
from app.providers.parsers.pdf.table_regions import Section

_MIN_PROSE_WIDTH_EM = 7
_ALIGNMENT_POINTS = 2
_MIN_TILE_SIZE_RATIO = 1.5
_PAGE_HEADER_PATTERN = re.compile(r"page\b", re.I)
_PAGE_NUMBER_PATTERN = re.compile(r"\d{1,4}|[ivxl]+")


def is_table_body(section: Section, columns: list[Extent]) -> bool:
    """Return whether `section` is a table, rather than prose, contents, formulas or scattered labels."""
    bands = [band for band in section.body if len(band.fragments) > 1]
    if not bands or not (len(bands) > 1 or section.header or (section.follows_table and bands[0].has_values)):
        return False
    if _is_table_of_contents(section, bands) or _is_row_of_tiles(section):
        return False
    cells_by_column: list[list[Fragment]] = [[] for _ in columns]
    for band in section.body:
        for fragment in band.fragments:
            if len(fragment.columns) == 1:
                cells_by_column[fragment.columns.start].append(fragment)
    cells_by_column = [cells for cells in cells_by_column if cells]
    if not cells_by_column:
        return False
    cell_count = sum(len(band.fragments) for band in bands)
    if 2 * sum(band.has_values for band in bands) >= len(bands):
        return (
            len(bands) == 1 or 2 * sum(len(cells) for cells in cells_by_column if len(cells) > 1) > cell_count
        )
    is_prose = [_is_prose_column(cells) for cells in cells_by_column]
    if all(is_prose) or (not section.header and sum(is_prose) > 1):
        return False
    # Lines in the first column alone are the text between definitions that have a tag at the right margin.
    if not section.header and 2 * (len(cells_by_column[0]) - len(bands)) >= len(bands):
        return False
    has_bold_header = bool(section.header) and section.header[0].is_bold
    if not has_bold_header and 3 * sum("=" in band.text for band in bands) > len(bands):
        return False
    if len(bands) == 1:
        return len(bands[0].fragments) == max(len(band.fragments) for band in section.header or bands) > 2
    aligned_counts = [_count_aligned_cells(cells) for cells in cells_by_column]
    return sum(count > 1 for count in aligned_counts) > 1 and sum(aligned_counts) > 0.7 * cell_count


def _is_row_of_tiles(section: Section) -> bool:
    """Return whether `section` is large figures over small labels, each emitted next to its label."""
    if section.header or len(section.body) != 2:
        return False
    figures, labels = section.body
    is_in_column_order = min(labels.line_indexes) < max(figures.line_indexes)
    return is_in_column_order and figures.font_size > _MIN_TILE_SIZE_RATIO * labels.font_size


def _is_prose_column(cells: list[Fragment]) -> bool:
    """Return whether `cells` are lines of several words, which often continue the sentence above them."""
    continued_count = sum(
        " " in lower.text and (lower.text[0].islower() or upper.text.endswith(("-", HYPHENATION_MARKER)))
        for upper, lower in pairwise(cells)
    )
    is_wide = median(cell.extent.width / cell.font_size for cell in cells) > _MIN_PROSE_WIDTH_EM
    return is_wide and 4 * continued_count >= len(cells)


def _count_aligned_cells(cells: list[Fragment]) -> int:
    """Return the largest number of `cells` that share their left edge, center or right edge."""
    edges = zip(*((cell.extent.left, cell.extent.center, cell.extent.right) for cell in cells), strict=True)
    return max(
        sum(abs(x - middle) < _ALIGNMENT_POINTS for x in xs) for xs in edges for middle in [median(xs)]
    )


def _is_table_of_contents(section: Section, bands: list[Band]) -> bool:
    """Return whether each of `bands` is a title followed by a page number, in ascending order."""
    has_header = any(
        len(band.fragments) > 1 and not _PAGE_HEADER_PATTERN.match(band.fragments[-1].text)
        for band in section.header
    )
    if has_header or len(bands) < 3:
        return False
    texts = [band.fragments[-1].text for band in bands if band.has_values]
    numbers = [int(text) for text in texts if text.isdecimal()]
    return (
        len(numbers) > 0.6 * len(bands)
        and all(map(_PAGE_NUMBER_PATTERN.fullmatch, texts))
        and numbers == sorted(numbers)
        and not any(fragment.is_value for band in bands for fragment in band.fragments[1:-1])
    )
