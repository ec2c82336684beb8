"""Detects the PDF tables that have no complete grid, from the alignment of their cells.

The cells of a page are regrouped into bands by baseline. A run of bands with several cells is a table region.
It is split into sections at each header, and each section's columns come from its body alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import pairwise

from app.providers.parsers.pdf.characters import PageCharacters
from app.providers.parsers.pdf.grids import Rules
from app.providers.parsers.pdf.lines import Cell, Line, create_table_line
from app.providers.parsers.pdf.table import Extent, Table
from app.providers.parsers.pdf.table_bands import Band, Fragment, build_bands
from app.providers.parsers.pdf.table_columns import assign_columns, find_overlapped_columns, infer_columns
from app.providers.parsers.pdf.table_groups import build_table
from app.providers.parsers.pdf.table_headers import Header, build_header
from app.providers.parsers.pdf.table_regions import Section, iter_sections
from app.providers.parsers.pdf.table_rows import build_rows
from app.providers.parsers.pdf.table_validation import is_table_body
from app.providers.parsers.pdf.table_values import is_list_marker, is_parenthesized

_MIN_FLOW_JUMP_EM = 15  # A line this far above the previous one starts a column of the page, not a cell.
_MAX_STRAY_LINES = 20
_MAX_HEADER_HEIGHT_EM = 8
_MAX_CAPTION_GAP_EM = 3


@dataclass(frozen=True, slots=True)
class _Detection:
    """A table and the bands that it replaces."""

    table: Table
    section: Section
    header: Header | None


def merge_unruled_tables(lines: list[Line], rules: Rules, characters: PageCharacters | None) -> list[Line]:
    """Return one page's `lines`, with those of each table merged into a single `Line`.

    `characters` gives the positions of words, which separate cells that nearly touch. It is None after OCR.
    """
    detections: list[_Detection] = []
    remainders: dict[int, list[Line]] = {}
    free_indexes = {index for index, line in enumerate(lines) if not line.is_table}
    flows = _split_flows(lines)
    # Some writers emit header cells and note markers after the rest of the page.
    stray_indexes = [
        index
        for flow in flows
        for index in flow
        if len(flow) <= _MAX_STRAY_LINES or len(lines[index].text) < 10
    ]
    for flow in flows:
        row_lines = [lines[index] for index in _iter_row_indexes(lines, flow) if index in free_indexes]
        if not row_lines or _are_running_lines(row_lines):
            continue
        indexes = sorted({*flow, *_select_near(lines, stray_indexes, row_lines)} & free_indexes)
        bands = build_bands(lines, indexes, characters)
        flow_detections = list(_iter_detections(bands, rules, characters))
        detections += flow_detections
        used_indexes = {index for detection in flow_detections for index in detection.section.line_indexes}
        free_indexes -= used_indexes
        # A line's cells may have different baselines, so a table may take only some of them.
        used_bands = {band for d in flow_detections for band in (*d.section.header, *d.section.body)}
        for fragment in (f for band in bands if band not in used_bands for f in band.fragments):
            for index in sorted(used_indexes.intersection(fragment.line_indexes))[:1]:
                remainders.setdefault(index, []).append(_create_fragment_line(fragment, lines[index]))
    return _replace_lines(lines, detections, remainders) if detections else lines


def _iter_detections(
    bands: list[Band], rules: Rules, characters: PageCharacters | None
) -> Iterator[_Detection]:
    previous = None
    for section in iter_sections(bands, rules):
        if previous := _detect_table(section, previous, rules, characters):
            yield previous


def _create_fragment_line(fragment: Fragment, line: Line) -> Line:
    left, right = fragment.extent
    return replace(
        line, cells=(Cell(fragment.text, left, right),), text=fragment.text, left=left, right=right
    )


def is_table_row(line: Line) -> bool:
    if len(line.cells) < 2 or line.is_monospaced:
        return False
    return len(line.cells) > 2 or not is_list_marker(line.cells[0].text)


def _are_running_lines(lines: list[Line]) -> bool:
    """Return whether `lines` are only a running header and footer, which spares most prose the search."""
    return all(line.in_margin for line in lines) and all(
        abs(upper.baseline - lower.baseline) > _MIN_FLOW_JUMP_EM * upper.font_size
        for upper, lower in pairwise(lines)
    )


def _split_flows(lines: list[Line]) -> list[range]:
    """Return the index ranges of `lines` that run down one column of the page."""
    starts = [
        index
        for index, (previous, line) in enumerate(pairwise(lines), 1)
        if line.baseline - previous.baseline > _MIN_FLOW_JUMP_EM * line.font_size
    ]
    return [range(start, stop) for start, stop in pairwise([0, *starts, len(lines)])]


def _iter_row_indexes(lines: list[Line], flow: range) -> Iterator[int]:
    """Yield the index of each line that has several cells, or begins a cell beside the previous line."""
    for index in flow:
        line, previous = lines[index], lines[max(index - 1, flow.start)]
        if is_table_row(line) or (len(line.cells) == 2 and line.cells[1].text[-1].isdigit()):
            yield index
        elif line.left > previous.right + line.font_size and line.baseline > previous.baseline - 1:
            yield from (index - 1, index)


def _select_near(lines: list[Line], indexes: list[int], row_lines: list[Line]) -> Iterator[int]:
    """Yield those of `indexes` whose lines are among `row_lines` on the page, or shortly above them."""
    font_size = row_lines[0].font_size
    left, right = min(line.left for line in row_lines) - font_size, max(line.right for line in row_lines)
    baselines = [line.baseline for line in row_lines]
    bottom, top = min(baselines), max(baselines) + _MAX_HEADER_HEIGHT_EM * font_size
    for index in indexes:
        line = lines[index]
        if bottom <= line.baseline < top and left < line.left < line.right < right + font_size:
            yield index


def _detect_table(
    section: Section, previous: _Detection | None, rules: Rules, characters: PageCharacters | None
) -> _Detection | None:
    """Return the table of `section`, or None if it is not one. `previous` is the table above it, if any."""
    columns = infer_columns([band for band in section.body if band.has_cells])
    if not (section.follows_table and previous):
        previous = None
    elif _fits_columns(columns, previous.table.columns) and _is_partial_header(section.header):
        columns = previous.table.columns
    if len(columns) < 2:
        return None
    if not previous or columns is not previous.table.columns:
        columns = _add_empty_columns(columns, section.header)
    assign_columns(section.body, columns, characters)
    if not is_table_body(section, columns):
        return None
    _move_first_group_heading(section)
    header = build_header(section.header, columns, rules, characters) if section.header else None
    if previous and previous.header and columns is previous.table.columns:
        header = _update_header(previous.header, header)
    names = header.format_names() if header else []
    table = build_table(build_rows(section.body, columns, rules), columns, names if any(names) else [], rules)
    table.is_header_certain = section.body[-1].has_values or any(band.is_bold for band in section.header)
    table.caption = list(header.notes) if header else []
    return _Detection(table, section, header)


def _move_first_group_heading(section: Section) -> None:
    """Move the label of the last header band to the body if later group headings are like it."""
    if not section.header or len(section.header[-1].fragments) < 2:
        return
    band = section.header[-1]
    label = band.fragments[0]
    if any(map(str.isdigit, label.text)) and any(
        other.fragments[0].columns.start == 0
        and abs(other.extent.left - label.extent.left) < 1
        and SequenceMatcher(None, label.text, other.text).ratio() > 0.6
        for other in section.body
        if len(other.fragments) == 1
    ):
        label.columns = range(1)
        del band.fragments[0]
        section.body.insert(0, replace(band, fragments=[label]))


def _fits_columns(columns: list[Extent], previous_columns: list[Extent]) -> bool:
    """Return whether each value column of `columns` overlaps a different one of `previous_columns`."""
    overlaps = [find_overlapped_columns(column, previous_columns) for column in columns[1:]]
    return all(len(indexes) == 1 and indexes[0] for indexes in overlaps) and len(set(overlaps)) == len(
        overlaps
    )


def _is_partial_header(bands: list[Band]) -> bool:
    return all(len(band.fragments) == 1 for band in bands)


def _add_empty_columns(columns: list[Extent], header: list[Band]) -> list[Extent]:
    """Return `columns`, plus one for each cell of the fullest `header` band that has no body cell below."""
    band = max(reversed(header), key=lambda band: len(band.fragments), default=None)
    if band is None:
        return columns
    overlaps = [find_overlapped_columns(fragment.extent, columns) for fragment in band.fragments]
    named_indexes = {index for indexes in overlaps for index in indexes}
    empty_columns = []
    for fragment, indexes in zip(band.fragments, overlaps, strict=True):
        right_index = sum(column.left < fragment.extent.left for column in columns)
        neighbors = {right_index - 1, right_index} & set(range(len(columns)))
        # Beside a column that has no header cell, it is that column's header, aligned differently.
        if not indexes and (neighbors <= named_indexes or len(band.fragments) > len(columns)):
            empty_columns.append(fragment.extent)
    return sorted(columns + empty_columns)


def _update_header(previous: Header, partial: Header | None) -> Header:
    """Return `previous` with the cells of `partial`, a header that names no column on its own.

    A cell replaces the most similar one over all value columns: "Nine months" replaces "Three months".
    """
    if partial is None:
        return previous
    fragments = list(previous.fragments)
    value_columns = range(1, previous.column_count)
    spanning_cells = [f for f in fragments if f.columns == value_columns and not is_parenthesized(f.text)]
    for cell in reversed(partial.fragments):
        if cell.columns.start > 0:
            cell = replace(cell, columns=value_columns)
        old_cells = (
            [f for f in fragments if f.columns == range(1)] if cell.columns.start == 0 else spanning_cells
        )
        if old_cells:
            old_cell = max(old_cells, key=lambda old: SequenceMatcher(None, old.text, cell.text).ratio())
            fragments[fragments.index(old_cell)] = cell
            spanning_cells = [other for other in spanning_cells if other is not old_cell]
        else:
            fragments.insert(0, cell)
    return Header(fragments, previous.column_count, partial.notes or previous.notes)


def _replace_lines(
    lines: list[Line], detections: list[_Detection], remainders: dict[int, list[Line]]
) -> list[Line]:
    """Return `lines` with each table, after the lines of its caption, at the index of its first row.

    `remainders` are the parts of a table's lines that are not in the table, by line index.
    """
    removed_indexes = set().union(*(detection.section.line_indexes for detection in detections))
    replacements: dict[int, list[Line]] = {}
    for detection in detections:
        table, section = detection.table, detection.section
        index, top = min(section.body[0].line_indexes), (section.header or section.body)[0]
        extent = table.columns[0].union(table.columns[-1])
        caption_indexes = [
            other
            for other in _iter_indexes_above(lines, top, extent)
            if other > index and other not in removed_indexes
        ]
        removed_indexes.update(caption_indexes)
        table_line = create_table_line(table, lines[index], top.baseline)
        replacements.setdefault(index, []).extend(
            [*(lines[i] for i in reversed(caption_indexes)), table_line]
        )
    for index, remainder_lines in remainders.items():
        replacements.setdefault(index, []).extend(remainder_lines)
    return [
        new_line
        for index, line in enumerate(lines)
        for new_line in replacements.get(index, () if index in removed_indexes else (line,))
    ]


def _iter_indexes_above(lines: list[Line], top: Band, extent: Extent) -> Iterator[int]:
    """Yield the indexes of up to four closely spaced lines directly above `top`, from the bottom up."""
    baseline = top.baseline
    indexes = [
        index
        for index, line in enumerate(lines)
        if line.baseline > baseline and line.left < extent.right and line.right > extent.left
    ]
    for index in sorted(indexes, key=lambda index: lines[index].baseline)[:4]:
        if (
            lines[index].is_table
            or lines[index].baseline - baseline > _MAX_CAPTION_GAP_EM * lines[index].font_size
        ):
            return
        baseline = lines[index].baseline
        yield index
