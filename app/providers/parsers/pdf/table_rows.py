"""Joins the bands of a PDF table's body into rows."""

import re
from dataclasses import dataclass
from itertools import pairwise

from app.providers.parsers.pdf.characters import HYPHENATION_MARKER
from app.providers.parsers.pdf.grids import Rules
from app.providers.parsers.pdf.lines import join_lines
from app.providers.parsers.pdf.table import Extent
from app.providers.parsers.pdf.table_bands import MAX_ROW_OVERLAP_EM, Band, Fragment

_MIN_WRAPPED_LABEL_EM = 16
_MAX_LINE_SPACING_EM = 1.65
_UNFINISHED_PATTERN = re.compile(
    rf"(?:[,&/{HYPHENATION_MARKER}-]|\b(?:and|or|of|to|for|from|in|on|by|the|with))$"
)


@dataclass(slots=True, eq=False)
class Row:
    """The bands of one table row, from top to bottom."""

    bands: list[Band]
    can_be_heading: bool = True

    @property
    def fragments(self) -> list[Fragment]:
        return [fragment for band in self.bands for fragment in band.fragments]

    @property
    def label_fragments(self) -> list[Fragment]:
        return [fragment for fragment in self.fragments if fragment.columns.start == 0]

    @property
    def is_heading(self) -> bool:
        """Whether the row is only a label, or only one text that spans columns."""
        return self.can_be_heading and all(_is_heading_band(band) for band in self.bands)

    def format_cells(self, column_count: int) -> list[str]:
        """Return the text of each column, followed by the texts that span several columns."""
        texts: list[list[str]] = [[] for _ in range(column_count)]
        spanning_texts = []
        for fragment in self.fragments:
            if len(fragment.columns) == 1 or fragment.columns.start == 0:
                texts[fragment.columns.start].append(fragment.text)
            else:
                spanning_texts.append(fragment.text)
        return [*map(join_lines, texts), *spanning_texts]


def _is_heading_band(band: Band) -> bool:
    first = band.fragments[0]
    return len(band.fragments) == 1 and (first.columns.start == 0 or len(first.columns) > 1)


def _get_value_columns(bands: list[Band]) -> set[int]:
    return {f.columns.start for band in bands for f in band.fragments if f.is_value and f.columns.start}


def build_rows(bands: list[Band], columns: list[Extent], rules: Rules) -> list[Row]:
    """Return the rows that `bands` form: the lines of a wrapped cell are in one row."""
    joiner = _RowJoiner(bands, columns, rules)
    rows = [Row(bands[:1])]
    for band, next_band in zip(bands[1:], [*bands[2:], None], strict=False):
        if joiner.is_same_row(rows[-1], band, next_band):
            rows[-1].bands.append(band)
        else:
            rows.append(Row([band]))
    for row in rows:
        # Among rows of text, a lone label is more often a row with empty cells.
        row.can_be_heading = joiner.is_numeric or row.bands[0].is_bold or row.bands[-1].text.endswith(":")
    return rows


class _RowJoiner:
    """Decides which adjacent bands are one row, from the rules, spacing and content stream order."""

    def __init__(self, bands: list[Band], columns: list[Extent], rules: Rules) -> None:
        self._columns = columns
        self._ruled_bands = {  # The bands that have a rule above their label.
            lower for upper, lower in pairwise(bands) if upper.has_rule_above(lower, columns[0], rules)
        }
        distances = [
            upper.baseline - lower.baseline
            for upper, lower in pairwise(bands)
            if _get_value_columns([upper]) & _get_value_columns([lower])
        ]
        all_distances = [upper.baseline - lower.baseline for upper, lower in pairwise(bands)]
        self.is_numeric = bool(distances) or 3 * sum(band.has_values for band in bands) >= len(bands)
        # Lines that are closer than any two rows are in the same cell.
        self._row_distance = min(distances) if distances else 0.87 * max(all_distances, default=0)
        self._label_rights = [
            b.fragments[0].extent.right for b in bands if b.fragments[0].columns == range(1)
        ]
        self._label_right = max(self._label_rights, default=columns[0].right)
        self._are_rows_ruled = not self.is_numeric and len(self._ruled_bands) > 1
        # A writer that emits whole columns puts every band's last cell after the next band's first.
        self._is_row_major = len(bands) < 3 or any(
            max(upper.line_indexes) < min(lower.line_indexes) for upper, lower in pairwise(bands)
        )

    def is_same_row(self, row: Row, band: Band, next_band: Band | None) -> bool:
        upper = row.bands[-1]
        spacing = upper.compute_spacing(band)
        if band in self._ruled_bands or _get_value_columns(row.bands) & _get_value_columns([band]):
            return False
        if (
            band.fragments[0].is_value
            and any(label.is_value for label in row.label_fragments)
            and (band.fragments[0].columns.start == 0)
        ):
            return False
        if spacing < MAX_ROW_OVERLAP_EM or self._are_rows_ruled:
            return True
        if spacing > _MAX_LINE_SPACING_EM:
            return False
        last_index = max(fragment.line_indexes[0] for fragment in row.fragments)
        if self._is_row_major and 0 < last_index - min(band.line_indexes) < 40:
            return True
        labels, first = row.label_fragments, band.fragments[0]
        if first.columns.start > 0:
            if row.is_heading:
                return not upper.text.endswith(":") or not _is_heading_band(band)
            # In a vertically centered row, a cell's first line is above the label.
            is_next_closer = next_band and band.compute_spacing(next_band) < 0.8 * spacing
            is_complete = len(band.fragments) > 1 and len(band.fragments) >= len(self._columns) - 1
            return not (
                is_next_closer
                or _get_value_columns([band])
                or (is_complete and upper.baseline - band.baseline > self._row_distance - 0.3)
            )
        if not labels:
            return False
        if row.is_heading:
            return self._is_label_wrapped(labels[-1], first)
        if _get_value_columns([band]) or (next_band and band.compute_spacing(next_band) < 0.9 * spacing):
            return False
        if _is_heading_band(band):
            return not first.text.endswith(":") and self._is_label_wrapped(labels[-1], first)
        return (
            not self.is_numeric
            and self._is_closer_than_rows(labels[-1], first)
            and self._is_label_wrapped(labels[-1], first)
        )

    def _is_closer_than_rows(self, upper: Fragment, lower: Fragment) -> bool:
        return upper.baseline - lower.baseline < self._row_distance - 0.05 * lower.font_size

    def _is_label_wrapped(self, upper: Fragment, lower: Fragment) -> bool:
        """Return whether `lower` is the next line of the label `upper`."""
        if upper.text.endswith((":", "：")) or lower.extent.left < upper.extent.left - lower.font_size / 2:
            return False
        if _UNFINISHED_PATTERN.search(upper.text) or upper.text.count("(") > upper.text.count(")"):
            return True
        word_width = (len(lower.text.split()[0]) + 1) * lower.extent.width / len(lower.text)
        is_full = upper.extent.right + word_width > self._label_right - 2 * upper.font_size
        if lower.text.split()[0].lstrip("(").islower():
            return is_full or upper.text[0].isupper()
        if not is_full or (upper.is_bold, upper.font_size) != (lower.is_bold, lower.font_size):
            return False
        # A heading may be the longest label by chance, but is rarely long or near the next column.
        is_long = upper.text.count(" ") > 2
        is_near_column = self._columns[1].left - upper.extent.right < word_width + 3 * upper.font_size
        if self._is_closer_than_rows(upper, lower):
            return is_long or is_near_column or len(self._label_rights) > 2
        is_wide = upper.extent.width > _MIN_WRAPPED_LABEL_EM * upper.font_size
        return is_long and (is_near_column or is_wide) and lower.extent.left < upper.extent.left + 1
