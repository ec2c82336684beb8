"""Finds which bands of a PDF table are its header."""

from itertools import pairwise

from app.providers.parsers.pdf.grids import Rules
from app.providers.parsers.pdf.table import Extent
from app.providers.parsers.pdf.table_bands import (
    MAX_LINE_SPACING_EM,
    MAX_ROW_OVERLAP_EM,
    Band,
    is_wrapped_line,
)
from app.providers.parsers.pdf.table_values import is_parenthesized, is_period

_MAX_HEADER_SPACING_EM = 2.7
_MAX_HEADER_WIDTH_EM = 30
_MAX_HEADER_BANDS = 14
_MAX_FONT_SIZE_RATIO = 1.45  # Text that is larger than the body by more than this is a title.


def find_body_start(bands: list[Band], start: int, rules: Rules) -> int:
    """Return the index of the first body band with cells, in the table whose first such band is `start`."""
    first = bands[start]
    indexes: list[int] = []  # The bands with cells, down to the first one with values.
    for index in range(start, min(start + _MAX_HEADER_BANDS, len(bands))):
        band = bands[index]
        if indexes and (not bands[index - 1].is_adjacent(band) or _is_prose(band, first)):
            break
        if band.has_cells:
            indexes.append(index)
        if band.has_values and _is_numeric_header(bands, index, rules):
            for fragment in band.fragments:
                fragment.is_value = False
        if band.has_values:
            break
    has_leading_amounts = all(bands[index].fragments[0].is_value for index in indexes[:2])
    if len(indexes) == 1 or has_leading_amounts:
        return start
    last = bands[indexes[-1]]
    # The label of a vertically centered row is on other bands than its values.
    label_right = min(
        band.fragments[0].extent.right
        for band in bands[indexes[-1] - 1 : indexes[-1] + 1]
        if band is last or not band.has_cells
    )
    labelled_indexes = [index for index in indexes if bands[index].extent.left < label_right]
    ruled_indexes = [
        index
        for previous, index in pairwise(indexes)
        if index in labelled_indexes and _has_full_rule_between(bands[previous], bands[index], rules)
    ]
    # Rows of text may precede the first row of numbers. They have labels and the spacing of rows.
    has_text_rows = not last.has_values or (
        ruled_indexes != indexes[-1:]
        and any(
            not any(is_period(f.text) or f.text.startswith("(") for f in bands[index].fragments)
            and not bands[previous].text.startswith("(")
            and (
                bands[previous].is_bold > bands[index].is_bold
                or index in ruled_indexes
                or _is_spaced_like_row(bands, index, indexes[-1])
            )
            for previous, index in pairwise(labelled_indexes[:-1])
        )
    )
    if not has_text_rows:
        return indexes[-1]
    if first.is_bold and not all(bands[index].is_bold for index in indexes):
        return next(index for index in indexes if not bands[index].is_bold)
    # With a rule under every row, two columns of text are more often key-value pairs.
    has_header_rule = ruled_indexes and (
        len(first.fragments) > 2 or len(ruled_indexes) == 1 < len(indexes) - 1
    )
    if has_header_rule and ruled_indexes[0] - start < 5:
        return ruled_indexes[0]
    return indexes[1] if last.has_values and len(first.fragments) > 2 else start


def _is_prose(band: Band, first: Band) -> bool:
    """Return whether `band` is one text that runs from the left edge of `first` across its other cells."""
    left, right = band.extent
    if band.has_cells or is_parenthesized(band.text) or left > first.extent.left + 2 * band.font_size:
        return False
    is_wide = right - left > _MAX_HEADER_WIDTH_EM * band.font_size
    return band.is_code or right > first.fragments[1 if is_wide else -1].extent.left


def _is_numeric_header(bands: list[Band], index: int, rules: Rules) -> bool:
    """Return whether `bands[index]` names columns although it has numbers, as in "0-30 | 31-60 | Total"."""
    band = bands[index]
    rows = [other for other in bands[index + 1 : index + 8] if other.has_values]
    if len(rows) < 2 or not (band.is_bold > rows[0].is_bold or _has_only_rule(band, rows[0], rows[1], rules)):
        return False
    label_right = rows[0].fragments[0].extent.right
    has_text_over_numbers = any(
        not fragment.is_value
        and all(
            any(cell.is_value and cell.extent.compute_overlap(fragment.extent) > 0 for cell in row.fragments)
            for row in rows[:2]
        )
        for fragment in band.fragments
        if fragment.extent.left > label_right
    )
    return has_text_over_numbers or (band.extent.left > label_right and band.is_bold > rows[0].is_bold)


def _has_only_rule(band: Band, first_row: Band, second_row: Band, rules: Rules) -> bool:
    return _has_full_rule_between(band, first_row, rules) > _has_full_rule_between(
        first_row, second_row, rules
    )


def _has_full_rule_between(upper: Band, lower: Band, rules: Rules) -> bool:
    """Return whether there are rules above both the first and the last cell of `lower`."""
    ends = (lower.fragments[0], lower.fragments[-1])
    return all(upper.has_rule_above(lower, fragment.extent, rules) for fragment in ends)


def _is_spaced_like_row(bands: list[Band], index: int, value_index: int) -> bool:
    """Return whether `bands[index]` is a full row, as far from its neighbors as the first row of values."""
    band, value_band = bands[index], bands[value_index]
    return (
        band.is_bold == value_band.is_bold
        and not band.text[0].islower()
        and len(band.fragments) >= len(value_band.fragments)
        and bands[index - 1].compute_spacing(band) > 0.95 * bands[value_index - 1].compute_spacing(value_band)
    )


def find_header(
    bands: list[Band], candidates: range, first_index: int, columns: list[Extent], rules: Rules
) -> range:
    """Return the indexes of the header among `candidates`, the bands above the body's first cells.

    `first_index` is the table's first band with cells. Bands after the header belong to the first row.
    """
    if first_index == candidates.stop and not bands[first_index].has_values:
        return range(0)
    start = end = _find_header_end(bands, candidates, first_index, columns, rules)
    max_font_size = _MAX_FONT_SIZE_RATIO * bands[candidates.stop].font_size
    while start > candidates.start and (band := bands[start - 1]).font_size <= max_font_size:
        lower = bands[start]
        is_enclosed = start > first_index  # Whether a band with cells is at or above `band`.
        if band.has_cells and is_enclosed:
            is_header = start == end or band.compute_spacing(lower) < 1.3 * _MAX_HEADER_SPACING_EM
        elif band.is_code or len(band.fragments) > 1 or not band.is_adjacent(lower, _MAX_HEADER_SPACING_EM):
            is_header = False
        elif band.extent.left > columns[0].right and band.extent.right > columns[1].left - 6 * band.font_size:
            is_header = is_enclosed or not _is_title(bands, start - 1, columns, rules)
        else:
            is_header = band.extent.right < columns[1].left and (
                is_enclosed or (start < end and _is_label_header_line(band, bands[start:end], columns, rules))
            )
        if not is_header:
            break
        start -= 1
    return range(start, end)


def _find_header_end(
    bands: list[Band], candidates: range, first_index: int, columns: list[Extent], rules: Rules
) -> int:
    """Return the index of the first band of the body, which may be a label or a line of a wrapped cell."""
    end = candidates.stop
    while end > candidates.start and is_label(bands[end - 1], columns):
        end -= 1
    if first_index == candidates.stop:
        return end
    last_index = max(index for index in candidates if bands[index].has_cells)
    for index in range(last_index + 1, end):
        upper, band = bands[index - 1], bands[index]
        if (
            upper.is_bold > band.is_bold
            and not is_parenthesized(band.text)
            and (
                upper.has_rule_above(band, columns[0].union(columns[-1]), rules)
                or band.compute_spacing(bands[index + 1]) < MAX_ROW_OVERLAP_EM
            )
        ):
            return index
    # The label column's header may have more lines than the others.
    while end < candidates.stop:
        upper, band = bands[end - 1], bands[end]
        spacing = upper.compute_spacing(band)
        is_wrapped = spacing < MAX_ROW_OVERLAP_EM or band.text[0].islower() or is_parenthesized(band.text)
        if not is_wrapped or spacing > MAX_LINE_SPACING_EM or upper.has_rule_above(band, band.extent, rules):
            break
        end += 1
    return end


def is_label(band: Band, columns: list[Extent]) -> bool:
    """Return whether `band` is one text that begins in the label column or ends well before the next."""
    left, right = band.extent
    return len(band.fragments) == 1 and (
        right < columns[-1].left if left < columns[0].right else right < columns[1].left - 2 * band.font_size
    )


def _is_title(bands: list[Band], index: int, columns: list[Extent], rules: Rules) -> bool:
    """Return whether `bands[index]`, one text above the value columns, introduces the whole table."""
    band, lower = bands[index], bands[index + 1]
    if band.text.endswith(":") or band.font_size > 1.1 * lower.font_size:
        return True
    is_underlined = any(
        rule.left > columns[0].right and rule.compute_overlap(band.extent) > 0
        for rule in rules.find_horizontal(lower.baseline + lower.font_size / 2, band.baseline)
    )
    is_cell_line = any(is_wrapped_line(band.fragments[0], fragment, 0.15) for fragment in lower.fragments)
    page_text = Extent(min(other.extent.left for other in bands), max(other.extent.right for other in bands))
    is_centered = any(
        abs(band.extent.center - extent.center) < 2.5 * band.font_size
        for extent in (columns[0].union(columns[-1]), page_text)
    )
    if is_parenthesized(band.text) and is_centered and not lower.has_values:
        return not is_underlined
    return is_centered and not (
        is_underlined or is_cell_line or band.compute_spacing(lower) < MAX_ROW_OVERLAP_EM
    )


def _is_label_header_line(band: Band, header: list[Band], columns: list[Extent], rules: Rules) -> bool:
    """Return whether `band`, directly above `header`, is a line of the label column's header."""
    lower = header[0]
    spacing = band.compute_spacing(lower)
    if band.font_size != lower.font_size:
        return False
    is_wrapped = (
        spacing < 1.3
        and lower.extent.left < columns[0].right
        and band.is_bold == lower.is_bold
        and not band.text.endswith((":", "."))
        and min(lower.line_indexes) == max(band.line_indexes) + 1
        and min(lower.line_indexes) < max(index for other in header for index in other.line_indexes)
    )
    return (spacing < MAX_ROW_OVERLAP_EM or is_wrapped) and not band.has_rule_above(lower, band.extent, rules)
