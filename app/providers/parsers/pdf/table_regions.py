"""Finds the runs of bands that may be PDF tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from app.providers.parsers.pdf.grids import Rules
from app.providers.parsers.pdf.table import Extent
from app.providers.parsers.pdf.table_bands import MAX_LINE_SPACING_EM, MAX_ROW_OVERLAP_EM, Band
from app.providers.parsers.pdf.table_columns import find_overlapped_columns, infer_columns
from app.providers.parsers.pdf.table_header_bounds import find_body_start, find_header, is_label
from app.providers.parsers.pdf.table_values import is_parenthesized, is_period

_MAX_LABEL_BANDS = 6  # A longer run of bands without cells is prose between two tables.


@dataclass(frozen=True, slots=True)
class Section:
    """The bands of one table."""

    header: list[Band]
    body: list[Band]
    follows_table: bool  # Whether it starts directly below another section, with no text between them.

    @property
    def line_indexes(self) -> set[int]:
        return {index for band in (*self.header, *self.body) for index in band.line_indexes}


def iter_sections(bands: list[Band], rules: Rules) -> Iterator[Section]:
    """Yield the candidate tables among `bands`, from top to bottom."""
    previous_end = start = 0
    while start < len(bands):
        if not bands[start].has_cells:
            start += 1
            continue
        body_start = find_body_start(bands, start, rules)
        end = _find_body_end(bands, body_start)
        columns = infer_columns([band for band in bands[body_start:end] if band.has_cells])
        if len(columns) < 2:
            start = max(end, start + 1)
            continue
        header = find_header(bands, range(previous_end, body_start), start, columns, rules)
        if not header:
            top = _find_label_start(bands, previous_end, start, columns)
            header = range(top, top)
        follows_table = 0 < previous_end == header.start and bands[previous_end - 1].is_adjacent(
            bands[previous_end]
        )
        yield Section(bands[header.start : header.stop], bands[header.stop : end], follows_table)
        previous_end = start = end


def _find_body_end(bands: list[Band], start: int) -> int:
    """Return the exclusive end index of the body whose first band with cells is at `start`."""
    rows, end = [bands[start]], start + 1
    columns, label_left = infer_columns(rows), bands[start].extent.left
    for index in range(start + 1, len(bands)):
        previous, band = bands[index - 1], bands[index]
        if not previous.is_adjacent(band) or index - end >= _MAX_LABEL_BANDS:
            break
        if _is_new_header(previous, band, rows, columns):
            break
        if band.has_cells:
            if not _is_aligned(band, columns):
                break
            rows.append(band)
            end = index + 1
            label_left = min(label_left, band.extent.left)
            if len(rows) < 4 or len(band.fragments) > len(columns):
                columns = infer_columns(rows)
            continue
        indexes = find_overlapped_columns(band.extent, columns)
        is_long_label = (
            band.extent.right < columns[-1].left
            and rows[-1].has_values
            and len(columns) > 2
            and not band.text.endswith(".")
            and len(band.fragments) == 1
        )
        if band.is_code or (0 in indexes and len(indexes) > 1 and not is_long_label):
            break
        if len(band.fragments) > 1 or band.font_size > 1.15 * max(row.font_size for row in rows[:3]):
            break
        if not rows[-1].has_values and _is_sentence(band) and 0 in indexes and len(columns) == 2:
            break
        # An introductory sentence or a scale statement, set apart, begins the next table.
        row_spacing = min((upper.compute_spacing(lower) for upper, lower in pairwise(rows[:12])), default=0)
        if previous.compute_spacing(band) > max(1.9, 1.2 * row_spacing) and (
            previous.text.endswith(":") or is_parenthesized(band.text)
        ):
            break
        if end == index and _is_last_line_of_row(previous, band, columns, label_left):
            end = index + 1
    return end


def _is_sentence(band: Band) -> bool:
    return band.text[0].isupper() and band.text.endswith(".") and band.text.count(" ") > 2


def _is_last_line_of_row(previous: Band, band: Band, columns: list[Extent], label_left: float) -> bool:
    """Return whether `band`, which has one fragment, belongs to the table even if no row follows it."""
    spacing, fragment = previous.compute_spacing(band), band.fragments[0]
    indexes = find_overlapped_columns(band.extent, columns)
    if fragment.is_value:  # A total without a label.
        is_right_aligned = any(
            abs(column.right - band.extent.right) < band.font_size for column in columns[1:]
        )
        return is_right_aligned and spacing < 2.5
    # A cell's lines are emitted before the cells on its right.
    if min(band.line_indexes) < max(previous.line_indexes) < min(band.line_indexes) + _MAX_LABEL_BANDS:
        return spacing < 2.2 and len(indexes) == 1
    if spacing > 1.6 or abs(band.font_size - previous.font_size) > 0.5 or len(indexes) != 1:
        return False
    if indexes[0] > 0:
        return True
    is_continued = fragment.text[0].islower() or spacing < MAX_ROW_OVERLAP_EM
    return band.extent.left > label_left - 1 and (is_continued or len(previous.fragments) == 1)


def _is_aligned(band: Band, columns: list[Extent]) -> bool:
    """Return whether the cells of `band` fit `columns`. It may also have cells between them."""
    overlaps = [find_overlapped_columns(fragment.extent, columns) for fragment in band.fragments]
    if not band.has_values:
        is_between_columns = (
            overlaps[0] == range(1) and not any(overlaps[1:]) and band.extent.right < columns[-1].left
        )
        return is_between_columns or any(len(indexes) == 1 and indexes[0] > 0 for indexes in overlaps[1:])
    # Two values in one column show that a different table has begun.
    value_overlaps = [i for i, f in zip(overlaps, band.fragments, strict=True) if f.is_value and i and i[0]]
    return len(set(value_overlaps)) == len(value_overlaps)


def _is_new_header(previous: Band, band: Band, rows: list[Band], columns: list[Extent]) -> bool:
    """Return whether `band`, which follows `rows` and `previous`, begins another table's header."""
    if band.has_values or band.extent.right <= columns[0].right or band.fragments[-1].is_value:
        return False
    if not any(row.has_values for row in rows):
        return band.has_cells and band.is_bold and not rows[-1].is_bold and previous.compute_spacing(band) > 2
    value_extents = [f.extent for row in rows[-3:] for f in row.fragments[1:] if f.is_value]
    cells = [
        fragment
        for fragment in band.fragments
        if fragment.extent.left > columns[0].right
        and (len(band.fragments) == 1 or any(fragment.extent.compute_overlap(e) > 0 for e in value_extents))
    ]
    if not cells or not value_extents:
        return band.has_cells and band.is_bold > rows[-1].is_bold and band.extent.left > columns[0].right
    if band.extent.right < min(extent.left for extent in value_extents) and len(band.fragments) == 1:
        return False
    spacings = [upper.compute_spacing(lower) for upper, lower in pairwise(rows[-4:])]
    has_label = band.extent.left < columns[0].right
    return (
        (band.is_bold and not all(row.is_bold for row in rows))
        or previous.compute_spacing(band) > 1.4 * (min(spacings) if spacings else 1.3)
        or (not has_label and previous.compute_spacing(band) > 1.25)
        or (not has_label and all(is_period(cell.text) for cell in cells))
    )


def _find_label_start(bands: list[Band], min_index: int, start: int, columns: list[Extent]) -> int:
    """Return the start index of a table without a header, including the labels above its first cells."""
    band = bands[start]
    while start > min_index and band.has_values and is_label(upper := bands[start - 1], columns):
        lower = bands[start]
        spacing = upper.compute_spacing(lower)
        is_wrapped = spacing < MAX_ROW_OVERLAP_EM or (
            spacing < MAX_LINE_SPACING_EM and lower.text[0].islower()
        )
        is_group_heading = (
            spacing < 1.8
            and upper.font_size == lower.font_size
            and upper.text.endswith(":")
            and upper.extent.right < columns[1].left
            and upper.extent.left < lower.extent.left - 2
        )
        if not (is_wrapped or is_group_heading):
            break
        start -= 1
    return start
