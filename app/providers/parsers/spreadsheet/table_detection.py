"""Splits a sheet into titles, notes and tables, which can be stacked or side by side."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from app.providers.parsers.row_groups import LabeledRow, apply_row_groups, is_total_label
from app.providers.parsers.spreadsheet.headers import (
    build_header,
    get_block,
    has_column_names,
    is_above_numbers,
    is_header,
)
from app.providers.parsers.spreadsheet.rows import SheetRow
from app.providers.parsers.tables import format_table, is_header_candidate, is_missing_value, is_numeric_cell
from app.providers.parsers.text_format import collapse_whitespace, join_blocks

_SAMPLE_ROW_COUNT = 40
_MAX_PREAMBLE_ROWS = 12


def format_sheet(rows: Iterable[SheetRow]) -> str:
    """Return the titles, tables and notes in `rows` in the stored text format."""
    return join_blocks(_iter_region_blocks(rows))


def _iter_region_blocks(all_rows: Iterable[SheetRow]) -> Iterator[str]:
    rows = _remove_blank_rows(all_rows)
    column_ranges = _split_columns(rows)
    if len(column_ranges) == 1 and column_ranges[0][0] == 0:
        yield from _iter_stacked_blocks(rows)
        return
    for start, stop in column_ranges:
        yield from _iter_stacked_blocks(_remove_blank_rows(row.slice_columns(start, stop) for row in rows))


def _remove_blank_rows(all_rows: Iterable[SheetRow]) -> list[SheetRow]:
    rows, follows_blank = [], False
    for row in all_rows:
        if row.value_count:
            row.follows_blank |= follows_blank
            rows.append(row)
        follows_blank = not row.value_count
    return rows


def _split_columns(rows: Sequence[SheetRow]) -> list[tuple[int, int]]:
    """Return the column range of each table in `rows`.

    An empty column separates two tables only if the right one has row labels of its own.
    """
    width = max((len(row.cells) for row in rows), default=0)
    used_columns: set[int] = set()
    for row in rows:
        used_columns.update(row.used_columns)
        if len(used_columns) == width:
            break
    columns = sorted(used_columns)
    starts = columns[:1]
    for previous_column, column in pairwise(columns):
        if column > previous_column + 1 and previous_column > starts[-1] and column + 1 in used_columns:
            sample = rows[: 5 * _SAMPLE_ROW_COUNT]
            if _has_row_labels(sample, column) or _repeats_header(sample, starts[-1], column):
                starts.append(column)
    return list(pairwise([*starts, width]))


def _has_row_labels(rows: Sequence[SheetRow], column: int) -> bool:
    labels = [row.cells[column] for row in rows if row.get_cell(column) and row.get_cell(column + 1)]
    text_count = sum(not is_numeric_cell(label) and not is_missing_value(label) for label in labels)
    return text_count > 1 and 4 * text_count > 3 * len(labels)


def _repeats_header(rows: Sequence[SheetRow], first_column: int, column: int) -> bool:
    """Return whether `column` repeats the name of `first_column`, as "Year" does in two time series."""
    return any(
        (name := row.get_cell(column)) == row.get_cell(first_column) and name.isalpha()
        for row in rows[:_MAX_PREAMBLE_ROWS]
    )


def _iter_stacked_blocks(rows: list[SheetRow]) -> Iterator[str]:
    start = index = widest_row_count = 0
    while index < len(rows):
        row = rows[index]
        # A header is wider than the titles between it and the previous blank row.
        widest_row_count = 0 if row.follows_blank else widest_row_count
        is_widest = row.value_count + (not row.cells[0]) > widest_row_count
        if is_widest and is_header(get_block(rows, index)):
            top, bottom, header = build_header(rows, index, start)
            end = _find_table_end(rows, index, bottom)
            yield from _iter_headerless_blocks(rows[start:top], is_preamble=True)
            yield from _iter_table_blocks(rows[top:end], header)
            start = index = end
            widest_row_count = 0
            continue
        if not _is_caption_field(row) and not _may_be_group_header(row, rows[index + 1 : index + 2]):
            widest_row_count = max(
                widest_row_count, row.value_count + (not row.cells[0] and row.value_count > 1)
            )
        index += 1
    yield from _iter_headerless_blocks(rows[start:], is_preamble=False)


def _is_caption_field(row: SheetRow) -> bool:
    return row.value_count == 2 and row.values[0].endswith(":")


def _may_be_group_header(row: SheetRow, next_rows: Sequence[SheetRow]) -> bool:
    return bool(row.merge_origins) and all(row.value_count <= other.value_count for other in next_rows)


def _find_table_end(rows: list[SheetRow], header_index: int, body_start: int) -> int:
    """Return the index after the last row of the table, which excludes the notes and titles below it."""
    header = rows[header_index]
    sample = [row for row in get_block(rows, body_start - 1)[1:] if row.value_count > 1]
    numeric_columns = [
        column
        for column in range(len(header.cells))
        if 2 * sum(is_numeric_cell(row.get_cell(column)) for row in sample) > len(sample)
    ]
    end = body_start + 1
    while end < len(rows) and not _is_table_start(rows, end, header, numeric_columns):
        end += 1
    while (
        end > body_start + 1
        and rows[end - 1].value_count == 1
        and (
            header.value_count > 2
            or rows[end - 1].follows_blank
            or rows[end - 2].value_count == 1
            or end < len(rows)
        )
    ):
        end -= 1
    return min(end, len(rows))


def _is_table_start(rows: list[SheetRow], index: int, header: SheetRow, numeric_columns: list[int]) -> bool:
    """Return whether the row at `index` cannot belong to the table that has `header`."""
    row = rows[index]
    if row.value_count == 1:
        return False
    is_separated = row.follows_blank or rows[index - 1].value_count == 1
    if row.cells == header.cells:
        return is_separated  # Otherwise it is the header of a new printed page.
    if not is_separated:
        cell = row.get_cell(numeric_columns[-1]) if numeric_columns else ""
        if not row.is_bold and (is_numeric_cell(cell) or is_missing_value(cell)):
            return False
    block = get_block(rows, index)
    if len(block) == 1:
        return False
    # A labelled row with repeated values, such as "Basis | Actual | Actual | Budget", is data.
    is_attribute_row = (
        row.cells[0]
        and len(set(row.values)) < row.value_count
        and not is_header_candidate(block[1].cells, [])
    )
    if is_attribute_row and row.value_count <= header.value_count + 1:
        return False
    if is_header_candidate(row.cells, block[1].cells):
        is_named = has_column_names(row) or (row.is_bold and not block[1].is_bold)
        if is_above_numbers(row, block[1:]) and (
            is_named or (is_separated and _is_fully_named(row, block[1]))
        ):
            return True
        if is_separated and is_named and not any(map(is_numeric_cell, row.cells)):
            return True
    if not row.follows_blank or block[1].follows_blank:
        return False
    return not _fits_table(block, rows[index - 1], header, numeric_columns)


def _is_fully_named(row: SheetRow, next_row: SheetRow) -> bool:
    """Return whether `row` has no empty cell above a value, or is a stacked header above another one."""
    return row.value_count + 1 >= next_row.value_count or not row.cells[0]


def _fits_table(
    block: Sequence[SheetRow], last_row: SheetRow, header: SheetRow, numeric_columns: list[int]
) -> bool:
    """Return whether `block`, which follows a blank row, has the columns of the table above it."""
    width = max(row.value_count for row in block)
    if width > max(header.value_count + 1, last_row.value_count) or (width == 2 and header.value_count > 3):
        return False
    if numeric_columns:
        cells = [row.get_cell(column) for row in block for column in numeric_columns]
        return 2 * sum(is_numeric_cell(cell) or is_missing_value(cell) for cell in cells) > len(cells)
    # Columns of text continue only if a value recurs. Otherwise no header is safer than a wrong one.
    return any(
        cell == row.get_cell(column) != "" for row in block for column, cell in enumerate(last_row.cells)
    )


def _iter_table_blocks(rows: list[SheetRow], header: list[list[str]]) -> Iterator[str]:
    column_ranges = _split_columns(rows)
    if len(column_ranges) > 1 or column_ranges[0][0] > 0:
        yield from _iter_region_blocks(rows)
        return
    header_cells = [row.cells for row in rows[: len(header)]]
    body = [row for row in rows[len(header) :] if row.cells not in header_cells]
    if _has_labels_in_second_column(body, header):
        header = [[" ".join(filter(None, names[:2])), *names[2:]] for names in header]
        body = [_join_label_columns(row) for row in body]
    yield format_table([*header, *_label_row_groups(body)], len(header))


def _has_labels_in_second_column(body: list[SheetRow], header: list[list[str]]) -> bool:
    """Return whether the first column has group headings and the second one has the labels under them."""
    return (
        not all(header[-1][:2])
        and not any(row.cells[0] and row.get_cell(1) for row in body)
        and not any(is_numeric_cell(row.get_cell(1)) for row in body)
    )


def _join_label_columns(row: SheetRow) -> SheetRow:
    cells = [row.cells[0] or row.get_cell(1), *row.cells[2:]]
    return SheetRow(cells, row.is_bold, row.indent + (not row.cells[0]), follows_blank=row.follows_blank)


def _label_row_groups(body: list[SheetRow]) -> list[list[str]]:
    """Return the cells of `body`, with the labels of grouped rows written as `Group > Label`."""
    label_only_count = sum(row.value_count == 1 and bool(row.cells[0]) for row in body)
    if not label_only_count:
        return [row.cells for row in body]
    # Without styles, a label alone can also be a record whose values are missing. It is a heading only in a
    # table of numbers that is divided into groups from its first row on.
    has_plain_headings = (
        body[0].value_count == 1
        and (label_only_count > 1 or any(is_total_label(row.cells[0]) for row in body))
        and all(
            is_numeric_cell(cell) or is_missing_value(cell)
            for row in body[:_SAMPLE_ROW_COUNT]
            for cell in row.cells[1:]
        )
    )
    labeled_rows = []
    for row in body:
        if row.follows_blank:
            labeled_rows.append(LabeledRow([""], 0, False))
        is_emphasized = row.is_bold or bool(row.merge_origins) or has_plain_headings
        labeled_rows.append(LabeledRow(row.cells, row.indent, is_emphasized))
    return apply_row_groups(labeled_rows)


def _iter_headerless_blocks(rows: list[SheetRow], *, is_preamble: bool) -> Iterator[str]:
    def is_text_row(row: SheetRow) -> bool:
        return row.value_count == 1 or (is_preamble and _is_caption_field(row))

    for is_text, group in groupby(rows, key=is_text_row):
        if is_text:
            yield from (collapse_whitespace(" ".join(row.cells)).removeprefix("# ") for row in group)
            continue
        tables: list[list[SheetRow]] = []
        for row in group:
            if not tables or (row.follows_blank and len(tables[-1]) > 1):
                tables.append([])
            tables[-1].append(row)
        yield from (format_table([row.cells for row in table], 0) for table in tables)
