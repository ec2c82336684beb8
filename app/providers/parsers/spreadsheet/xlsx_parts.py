"""Reads what calamine does not expose of an XLSX file: styles, visibility, comments and drawings."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from app.providers.parsers.inline_format import TextStyle
from app.providers.parsers.spreadsheet.number_formats import BUILTIN_FORMAT_CODES
from app.providers.parsers.spreadsheet.workbook import DEFAULT_STYLE, CellStyle, Position, Sheet
from app.providers.parsers.symbol_fonts import is_symbol_font
lazy from app.providers.parsers.ooxml.drawing_text import read_paragraphs

_MAX_COLUMNS = 16_384
_SCRIPT_BY_ALIGNMENT = {"superscript": TextStyle.SUPERSCRIPT, "subscript": TextStyle.SUBSCRIPT}
# Sheets are scanned with regular expressions, which is several times faster than parsing them a second time.
_NONEMPTY_CELL_PATTERN = re.compile(rb"<(?:\w+:)?c ([^<>]*)(?<!/)>")
_FORMULA_PATTERN = re.compile(rb"\s*<(?:\w+:)?f\b")
_CELL_REFERENCE_PATTERN = re.compile(rb"""\br=["']([A-Z]{1,3})(\d+)""")
_STYLE_INDEX_PATTERN = re.compile(rb"""\bs=["'](\d+)""")
_SHARED_STRING_PATTERN = re.compile(rb"""[^<>]*\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d+)""")
_INLINE_RICH_TEXT_PATTERN = re.compile(rb"\s*(<((?:\w+:)?is)>\s*<(?:\w+:)?r>.*?</\2>)", re.S)
_NAMESPACE_PREFIX_PATTERN = re.compile(rb"(</?)\w+:")
_HIDDEN_LINE_PATTERN = re.compile(
    rb"""<(?:\w+:)?(row|col)( [^<>]*\b(?:hidden=["'](?:1|true)|(?:ht|width)=["']0(?:\.0*)?)["'][^<>]*)>"""
)
_INDEX_ATTRIBUTE_PATTERN = re.compile(rb"""\s(r|min|max)=["'](\d+)""")
_CHARACTER_ESCAPE_PATTERN = re.compile(r"_x([0-9A-Fa-f]{4})_")


@dataclass(slots=True)
class SheetScan:
    """`sheet` has everything but its values. `cell_count` is the size of its used range."""

    sheet: Sheet
    cell_count: int = 0
    rich_texts: dict[Position, Element] = field(default_factory=dict)
    stale_formulas: set[Position] = field(default_factory=set)
    """Formula cells of a workbook that requests recalculation on load, as script-generated ones do."""


class WorkbookScanner:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._paths = set(archive.namelist())
        workbook = fromstring(archive.read("xl/workbook.xml"))
        relationships = self._read_relationships("xl/workbook.xml")
        self._path_by_sheet_name = {
            sheet.get("name", ""): relationships[value][1]
            for sheet in workbook.iterfind(".//{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id") and value in relationships
        }
        self._is_stale = any(
            calculation.get("fullCalcOnLoad") in ("1", "true")
            for calculation in workbook.iterfind("{*}calcPr")
        )
        path_by_type = dict(relationships.values())
        self._styles = _parse_cell_styles(self._read_part(path_by_type.get("styles")))
        self._rich_texts = _parse_rich_strings(self._read_part(path_by_type.get("sharedStrings")))

    def scan_sheet(self, name: str) -> SheetScan:
        path = self._path_by_sheet_name.get(name, "")
        xml = self._read_part(path)
        scan = SheetScan(Sheet(name))
        self._scan_cells(xml, scan)
        _find_hidden_lines(xml, scan.sheet)
        # Threaded comments sort last, and replace the placeholder notes that Excel writes for them.
        for part_type, part_path in sorted(self._read_relationships(path).values()):
            if part_type in ("comments", "threadedComment"):
                scan.sheet.comments |= _parse_comments(fromstring(self._read_part(part_path)))
            elif part_type == "drawing":
                _add_drawing(fromstring(self._read_part(part_path)), scan.sheet)
        return scan

    def _read_part(self, path: str | None) -> bytes:
        return self._archive.read(path) if path and path in self._paths else b""

    def _read_relationships(self, part_path: str) -> dict[str, tuple[str, str]]:
        """Return the type and the path of each existing part that `part_path` refers to, keyed by ID."""
        directory, name = posixpath.split(part_path)
        xml = self._read_part(f"{directory}/_rels/{name}.rels")
        return {
            item.get("Id", ""): (posixpath.basename(item.get("Type", "")), path)
            for item in (fromstring(xml) if xml else ())
            if (path := posixpath.normpath(posixpath.join("/", directory, item.get("Target", "")))[1:])
            in self._paths
        }

    def _scan_cells(self, xml: bytes, scan: SheetScan) -> None:
        rows, columns = set(), set()
        has_inline_rich_text = b"rPr>" in xml
        for cell in _NONEMPTY_CELL_PATTERN.finditer(xml):
            if not (reference := _CELL_REFERENCE_PATTERN.search(cell[1])):
                continue
            position = row, column = _parse_position(reference)
            rows.add(row)
            columns.add(column)
            if (index := _STYLE_INDEX_PATTERN.search(cell[1])) and index[1] in self._styles:
                scan.sheet.styles[position] = self._styles[index[1]]
            if self._is_stale and _FORMULA_PATTERN.match(xml, cell.end()):
                scan.stale_formulas.add(position)
            if (
                self._rich_texts
                and (index := _SHARED_STRING_PATTERN.match(xml, cell.start(1)))
                and int(index[1]) in self._rich_texts
            ):
                scan.rich_texts[position] = self._rich_texts[int(index[1])]
            elif has_inline_rich_text and (inline := _INLINE_RICH_TEXT_PATTERN.match(xml, cell.end())):
                scan.rich_texts[position] = fromstring(_NAMESPACE_PREFIX_PATTERN.sub(rb"\1", inline[1]))
        scan.cell_count = (max(rows) - min(rows) + 1) * (max(columns) - min(columns) + 1) if rows else 0


def mark_rich_text(rich_text: Element, cell_style: CellStyle) -> str:
    """Return the runs of `rich_text`, marked for `resolve_marks`. Unstyled runs have `cell_style`."""
    texts = [cell_style.mark_text(rich_text.findtext("{*}t", ""))]
    for run in rich_text.iterfind("{*}r"):
        font = run.find("{*}rPr")
        texts.append((cell_style if font is None else _parse_font(font)).mark_text(run.findtext("{*}t", "")))
    return _CHARACTER_ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), "".join(texts))


def _parse_font(font: Element) -> CellStyle:
    properties = {child.tag.rpartition("}")[2]: child.get("val", "1") for child in font}
    name = properties.get("name") or properties.get("rFont")
    return CellStyle(
        is_bold=properties.get("b") in ("1", "true"),
        is_struck=properties.get("strike") in ("1", "true"),
        script=_SCRIPT_BY_ALIGNMENT.get(properties.get("vertAlign", "")),
        font=name if is_symbol_font(name) else None,
    )


def _parse_cell_styles(xml: bytes) -> dict[bytes, CellStyle]:
    """Return the cell styles that differ from the default, keyed by their decimal index."""
    root = fromstring(xml or b"<styleSheet/>")
    codes = BUILTIN_FORMAT_CODES | {
        int(entry.get("numFmtId", 0)): entry.get("formatCode", "")
        for entry in root.iterfind("{*}numFmts/{*}numFmt")
    }
    fonts = dict(enumerate(map(_parse_font, root.iterfind("{*}fonts/{*}font"))))
    styles = {}
    for index, entry in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
        code = codes.get(int(entry.get("numFmtId", 0)))
        style = fonts.get(int(entry.get("fontId", 0)), DEFAULT_STYLE)._replace(
            format_code=None if code == "General" else code,
            indent=sum(int(alignment.get("indent", 0)) for alignment in entry.iterfind("{*}alignment")),
        )
        if style != DEFAULT_STYLE:
            styles[b"%d" % index] = style
    return styles


def _parse_rich_strings(xml: bytes) -> dict[int, Element]:
    """Return the shared strings that have several runs, keyed by index."""
    if b"rPr>" not in xml:
        return {}
    rich_texts = {}
    items = (element for _, element in iterparse(BytesIO(xml)) if element.tag.endswith("}si"))
    for index, item in enumerate(items):
        if item.find("{*}r") is None:
            item.clear()
        else:
            rich_texts[index] = item
    return rich_texts


def _find_hidden_lines(xml: bytes, sheet: Sheet) -> None:
    """Add the rows and columns that are hidden or have zero size to `sheet`."""
    for element in _HIDDEN_LINE_PATTERN.finditer(xml):
        indexes = {name: int(value) for name, value in _INDEX_ATTRIBUTE_PATTERN.findall(element[2])}
        if element[1] == b"col":
            sheet.hidden_columns.update(range(indexes[b"min"] - 1, min(indexes[b"max"], _MAX_COLUMNS)))
        elif b"r" in indexes:
            sheet.hidden_rows.add(indexes[b"r"] - 1)


def _parse_comments(root: Element) -> dict[Position, str]:
    comments: dict[Position, str] = {}
    for comment in (*root.iterfind(".//{*}comment"), *root.iterfind("{*}threadedComment")):
        reference = _CELL_REFERENCE_PATTERN.match(f'r="{comment.get("ref")}'.encode())
        if reference and (body := comment.find("{*}text")) is not None:
            position = _parse_position(reference)
            comments[position] = (
                f"{comments.get(position, '')} {body.text or ''}{mark_rich_text(body, DEFAULT_STYLE)}"
            )
    return comments


def _add_drawing(drawing: Element, sheet: Sheet) -> None:
    for shape in drawing.iterfind(".//{*}sp"):
        if shape.find(".//{*}cNvPr[@hidden='1']") is None:
            sheet.text_boxes += read_paragraphs(shape)
    sheet.picture_count += len(drawing.findall(".//{*}pic"))


def _parse_position(reference: re.Match[bytes]) -> Position:
    return int(reference[2]) - 1, _parse_column_index(reference[1])


@lru_cache(maxsize=1024)
def _parse_column_index(letters: bytes) -> int:
    """Return the zero-based index of the column named `letters`, such as 26 for "AA"."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1
