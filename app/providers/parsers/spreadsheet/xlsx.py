"""Parser for XLSX workbooks."""

from collections.abc import Sequence
from io import BytesIO
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from app.providers.document import Document
from app.providers.parsers.inline_format import resolve_marks
from app.providers.parsers.spreadsheet.number_formats import format_cell_value
from app.providers.parsers.spreadsheet.workbook import (
    DEFAULT_STYLE,
    Position,
    Sheet,
    check_cell_count,
    format_workbook,
)
from app.providers.parsers.spreadsheet.xlsx_parts import SheetScan, WorkbookScanner, mark_rich_text
from app.providers.parsers.tables import NOT_CALCULATED


def read_xlsx(data: bytes) -> Document:
    with ZipFile(BytesIO(data)) as archive, CalamineWorkbook.from_filelike(BytesIO(data)) as workbook:
        scanner = WorkbookScanner(archive)
        worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        scans = [
            scanner.scan_sheet(sheet.name)
            for sheet in worksheets
            if sheet.visible == SheetVisibleEnum.Visible
        ]
        # calamine allocates the whole used range, so a single distant cell can cost gigabytes.
        check_cell_count(sum(scan.cell_count for scan in scans))
        sheets = (_load_values(workbook, scan) for scan in scans)
        return format_workbook(sheets, len(worksheets) - len(scans), workbook.workbook_properties.title)


def _load_values(workbook: CalamineWorkbook, scan: SheetScan) -> Sheet:
    sheet = scan.sheet
    source = workbook.get_sheet_by_name(sheet.name, load_merged_cells=True)
    sheet.origin = top, left = source.start or (0, 0)
    sheet.merged_ranges = list(source.merged_cell_ranges)
    values_by_row: Sequence[Sequence[object]] = source.to_python(preserve_errors=True)
    sheet.rows = [
        [_format_cell(value, (row, column), scan) for column, value in enumerate(values, left)]
        for row, values in enumerate(values_by_row, top)
    ]
    return sheet


def _format_cell(value: object, position: Position, scan: SheetScan) -> str:
    # Scripts store 0 or no value as the result of a formula that they have not evaluated.
    if not value and position in scan.stale_formulas:
        return NOT_CALCULATED
    style = scan.sheet.styles.get(position, DEFAULT_STYLE)
    if scan.rich_texts and position in scan.rich_texts:
        return resolve_marks(mark_rich_text(scan.rich_texts[position], style))
    return style.format_text(format_cell_value(value, style.format_code))
