"""Parser for XLS workbooks. It uses xlrd, because calamine exposes no styles or visibility."""

from collections.abc import Sequence
from datetime import timedelta
from io import StringIO
from itertools import pairwise

import xlrd

from app.errors import UnreadableFile
from app.providers.document import Document
from app.providers.parsers.formats import ENCRYPTED_FILE_MESSAGE
from app.providers.parsers.inline_format import TextStyle, resolve_marks
from app.providers.parsers.spreadsheet.number_formats import BUILTIN_FORMAT_CODES, format_cell_value
from app.providers.parsers.spreadsheet.workbook import (
    DEFAULT_STYLE,
    CellStyle,
    Sheet,
    check_cell_count,
    format_workbook,
)
from app.providers.parsers.symbol_fonts import is_symbol_font

_SCRIPT_BY_ESCAPEMENT = {1: TextStyle.SUPERSCRIPT, 2: TextStyle.SUBSCRIPT}
_BOLD_WEIGHT = 700


def read_xls(data: bytes) -> Document:
    try:
        # xlrd logs to standard output by default, which is the parser process's pipe to its parent.
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=StringIO()
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise UnreadableFile(ENCRYPTED_FILE_MESSAGE) from error
        raise
    fonts = [_convert_font(font) for font in book.font_list]
    styles = [
        fonts[entry.font_index]._replace(
            format_code=_get_format_code(book, entry.format_key), indent=entry.alignment.indent_level
        )
        for entry in book.xf_list
    ]
    sources = [sheet for sheet in book.sheets() if not sheet.visibility]
    sizes = [_measure_used_range(source) for source in sources]
    check_cell_count(sum(height * width for height, width in sizes))
    sheets = (
        _convert_sheet(source, size, styles, fonts) for source, size in zip(sources, sizes, strict=True)
    )
    return format_workbook(sheets, book.nsheets - len(sources), None)


def _convert_font(font: xlrd.formatting.Font) -> CellStyle:
    return CellStyle(
        is_bold=font.weight >= _BOLD_WEIGHT,
        is_struck=bool(font.struck_out),
        script=_SCRIPT_BY_ESCAPEMENT.get(font.escapement),
        font=font.name if is_symbol_font(font.name) else None,
    )


def _get_format_code(book: xlrd.Book, key: int) -> str | None:
    code: str | None = book.format_map[key].format_str if key in book.format_map else None
    return None if code == "General" else code or BUILTIN_FORMAT_CODES.get(key)


def _measure_used_range(source: xlrd.sheet.Sheet) -> tuple[int, int]:
    """Return the height and width of the range with values. xlrd's own size includes styled blank cells."""
    height = width = 0
    for row in range(source.nrows):
        if columns := [column for column, value in enumerate(source.row_values(row)) if value != ""]:
            height, width = row + 1, max(width, columns[-1] + 1)
    return height, width


def _convert_sheet(
    source: xlrd.sheet.Sheet, size: tuple[int, int], styles: Sequence[CellStyle], fonts: Sequence[CellStyle]
) -> Sheet:
    height, width = size
    sheet = Sheet(
        source.name,
        [[""] * width for _ in range(height)],
        merged_ranges=[
            ((top, left), (bottom - 1, right - 1)) for top, bottom, left, right in source.merged_cells
        ],
        hidden_rows={index for index, row in source.rowinfo_map.items() if row.hidden},
        hidden_columns={
            index for index, column in source.colinfo_map.items() if column.hidden or not column.width
        },
        comments={position: note.text for position, note in source.cell_note_map.items()},
    )
    for row in range(height):
        cells = zip(source.row_types(row), source.row_values(row), strict=True)
        for column, (cell_type, value) in enumerate(cells):
            if value == "":
                continue
            style = styles[source.cell_xf_index(row, column)]
            if style != DEFAULT_STYLE:
                sheet.styles[row, column] = style
            if runs := source.rich_text_runlist_map.get((row, column)):
                text = _format_rich_text(value, [(0, style), *((start, fonts[font]) for start, font in runs)])
            else:
                value = _convert_value(cell_type, value, style, source.book.datemode)
                text = style.format_text(format_cell_value(value, style.format_code))
            sheet.rows[row][column] = text
    return sheet


def _format_rich_text(text: str, runs: list[tuple[int, CellStyle]]) -> str:
    """Return `text` in the stored format. `runs` has the start offset and the style of each run."""
    spans = pairwise([*runs, (len(text), DEFAULT_STYLE)])
    return resolve_marks("".join(style.mark_text(text[start:end]) for (start, style), (end, _) in spans))


def _convert_value(cell_type: int, value: float, style: CellStyle, date_mode: int) -> object:
    match cell_type:
        case xlrd.XL_CELL_BOOLEAN:
            return bool(value)
        case xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code.get(value, "#N/A")
        case xlrd.XL_CELL_DATE if any(
            unit in (style.format_code or "").lower() for unit in ("[h", "[m]", "[mm]")
        ):
            return timedelta(days=value)
        case xlrd.XL_CELL_DATE if 0 <= value < 2_900_000:  # Up to about the year 9800.
            moment = xlrd.xldate_as_datetime(value, date_mode)
            return moment.time() if value < 1 else moment
    return value
