"""Parser for ODS workbooks. It reads the XML, which has each cell's displayed text, style and visibility."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from io import BytesIO
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from app.providers.document import Document
from app.providers.parsers.inline_format import resolve_marks
from app.providers.parsers.opendocument.package import (
    DRAW,
    FO,
    OFFICE,
    STYLE,
    TABLE,
    TEXT,
    check_not_encrypted,
    get_font_name,
    get_line_through,
    parse_part,
    parse_script,
    read_title,
)
from app.providers.parsers.spreadsheet.number_formats import format_cell_value
from app.providers.parsers.spreadsheet.workbook import (
    DEFAULT_STYLE,
    CellStyle,
    Position,
    Sheet,
    check_cell_count,
    format_workbook,
)
from app.providers.parsers.tables import NOT_CALCULATED
from app.providers.parsers.text_format import collapse_whitespace

_MAX_COLUMNS = 16_384
_NUMBER = "{urn:oasis:names:tc:opendocument:xmlns:datastyle:1.0}"
_WHITESPACE_TAGS = (f"{TEXT}s", f"{TEXT}tab", f"{TEXT}line-break")


def read_ods(data: bytes) -> Document:
    with ZipFile(BytesIO(data)) as archive:
        check_not_encrypted(archive)
        styles = _Styles()
        styles.add_styles(parse_part(archive, "styles.xml"))
        sheets: list[Sheet] = []
        hidden_sheet_count = cell_count = 0
        builder = _SheetBuilder(styles, cell_count)
        with archive.open("content.xml") as content:
            for _, element in iterparse(content):
                if element.tag == f"{TABLE}table-row":
                    builder.add_row(element)
                    element.clear()
                elif element.tag == f"{TABLE}table-column":
                    builder.add_column(element)
                elif element.tag == f"{TABLE}shapes":
                    builder.add_shapes(element)
                elif element.tag == f"{OFFICE}automatic-styles":
                    styles.add_styles(element)
                elif element.tag == f"{TABLE}table":
                    if styles.is_hidden_sheet(element.get(f"{TABLE}style-name")):
                        hidden_sheet_count += 1
                    elif name := element.get(f"{TABLE}name"):  # An unnamed table caches linked data.
                        sheets.append(builder.build_sheet(name))
                    builder = _SheetBuilder(styles, builder.cell_count)
        return format_workbook(sheets, hidden_sheet_count, read_title(archive))


class _Styles:
    def __init__(self) -> None:
        self._elements: dict[str | None, Element] = {}
        self.resolve_style = cache(self._resolve_style)

    def add_styles(self, root: Element) -> None:
        self._elements |= {
            name: element
            for element in root.iter()
            if (name := element.get(f"{STYLE}name")) and element.tag != f"{STYLE}font-face"
        }

    def is_hidden_sheet(self, name: str | None) -> bool:
        return self._get_properties(name).get(f"{TABLE}display") == "false"

    def _get_properties(self, name: str | None) -> dict[str, str]:
        properties: dict[str, str] = {}
        visited_names = set()
        while name in self._elements and name not in visited_names:
            visited_names.add(name)
            style = self._elements[name]
            for element in style.iter():
                properties = element.attrib | properties
            name = style.get(f"{STYLE}parent-style-name")
        return properties

    def _resolve_style(self, name: str | None, base: CellStyle = DEFAULT_STYLE) -> CellStyle:
        """Return the style `name` applied to `base`. Its `format_code` only has the fields of a date."""
        properties = self._get_properties(name)
        data_style = self._elements.get(properties.get(f"{STYLE}data-style-name"), Element(""))
        line_through = get_line_through(properties)
        has_indent = properties.get(f"{FO}margin-left", "0").strip("0.cminpt") != ""
        return CellStyle(
            "".join(
                unit[0] * 2
                for unit in ("year", "month", "day")
                if data_style.find(_NUMBER + unit) is not None
            )
            or None,
            properties.get(f"{FO}font-weight") in ("bold", "700"),
            line_through != "none" if line_through else base.is_struck,
            parse_script(properties.get(f"{STYLE}text-position", "")),
            get_font_name(properties) or base.font,
            round(100 * float(properties[f"{FO}margin-left"].rstrip("cminpt%"))) if has_indent else 0,
        )


class _SheetBuilder:
    """Collects the cells of one sheet. `cell_count` includes those of the previous sheets."""

    def __init__(self, styles: _Styles, cell_count: int) -> None:
        self._styles, self._previous_cell_count = styles, cell_count
        self._sheet = Sheet("")
        self._texts: dict[Position, str] = {}
        self._column_styles: list[str | None] = []
        self._row_index = self._height = self._width = 0

    @property
    def cell_count(self) -> int:
        return self._previous_cell_count + self._height * self._width

    def add_column(self, column: Element) -> None:
        start = len(self._column_styles)
        count = min(int(column.get(f"{TABLE}number-columns-repeated", 1)), _MAX_COLUMNS - start)
        self._column_styles += [column.get(f"{TABLE}default-cell-style-name")] * count
        if column.get(f"{TABLE}visibility", "visible") != "visible":
            self._sheet.hidden_columns.update(range(start, start + count))

    def add_shapes(self, parent: Element) -> None:
        texts = (self._read_text([paragraph], DEFAULT_STYLE) for paragraph in parent.iter(f"{TEXT}p"))
        self._sheet.text_boxes += filter(None, map(collapse_whitespace, texts))

    def add_row(self, row: Element) -> None:
        rows = range(self._row_index, self._row_index + int(row.get(f"{TABLE}number-rows-repeated", 1)))
        self._row_index = rows.stop
        columns = range(0)
        for cell in row:
            columns = range(columns.stop, columns.stop + int(cell.get(f"{TABLE}number-columns-repeated", 1)))
            if len(cell) or len(cell.attrib) > 1:
                self._add_cell(cell, rows, columns)
        if row.get(f"{TABLE}visibility", "visible") != "visible":
            self._sheet.hidden_rows.update(rows if self._height == rows.stop else rows[:1])

    def build_sheet(self, name: str) -> Sheet:
        self._sheet.name = name
        self._sheet.rows = [
            [self._texts.get((row, column), "") for column in range(self._width)]
            for row in range(self._height)
        ]
        return self._sheet

    def _add_cell(self, cell: Element, rows: range, columns: range) -> None:
        position = top, left = rows.start, columns.start
        column_style = self._column_styles[left] if left < len(self._column_styles) else None
        style = self._styles.resolve_style(cell.get(f"{TABLE}style-name") or column_style)
        for child in cell:
            if child.tag == f"{OFFICE}annotation":
                self._sheet.comments[position] = self._read_text(child.findall(f"{TEXT}p"), DEFAULT_STYLE)
            elif child.tag.startswith(DRAW):
                self.add_shapes(child)
        if not (text := self._format_cell(cell, style)):
            return
        self._height, self._width = rows.stop, max(self._width, columns.stop)
        check_cell_count(self.cell_count)
        for row in rows:
            for column in columns:
                self._texts[row, column], self._sheet.styles[row, column] = text, style
        height, width = (int(cell.get(f"{TABLE}number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
        if height > 1 or width > 1:
            self._sheet.merged_ranges.append((position, (top + height - 1, left + width - 1)))

    def _format_cell(self, cell: Element, style: CellStyle) -> str:
        if date_value := cell.get(f"{OFFICE}date-value"):
            return style.format_text(format_cell_value(datetime.fromisoformat(date_value), style.format_code))
        if paragraphs := cell.findall(f"{TEXT}p"):
            return self._read_text(paragraphs, style)
        # Scripts can omit the displayed text.
        values = (cell.get(OFFICE + name) for name in ("value", "string-value", "boolean-value"))
        return next(filter(None, values), NOT_CALCULATED if f"{TABLE}formula" in cell.attrib else "")

    def _read_text(self, paragraphs: list[Element], style: CellStyle) -> str:
        return " ".join(resolve_marks("".join(self._iter_runs(paragraph, style))) for paragraph in paragraphs)

    def _iter_runs(self, element: Element, style: CellStyle) -> Iterator[str]:
        if element.text:
            yield style.mark_text(element.text)
        for child in element:
            if child.tag in _WHITESPACE_TAGS:
                yield " " * min(int(child.get(f"{TEXT}c", 1)), 20)
            else:
                yield from self._iter_runs(
                    child, self._styles.resolve_style(child.get(f"{TEXT}style-name"), style)
                )
            if child.tail:
                yield style.mark_text(child.tail)
