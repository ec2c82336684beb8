"""Reads charts and SmartArt, and names the graphic objects that cannot be read."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from lxml import etree

from app.providers.document import UnreadPart
from app.providers.parsers.ooxml.drawing_text import read_paragraphs
from app.providers.parsers.ooxml.package import RELATIONSHIP_NAMESPACE, Element
from app.providers.parsers.spreadsheet.number_formats import format_cell_value
from app.providers.parsers.tables import format_table

_CHART_NAMESPACES = {"c": "http://schemas.openxmlformats.org/drawingml/2006/chart"}
_NUMBER_PATTERN = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_EXCEL_EPOCH = date(1899, 12, 30)


def read_graphic(graphic_data: Element, part: Any) -> list[str]:
    """Return the blocks of the chart or SmartArt that the element `graphic_data` of `part` refers to."""
    match _get_graphic_kind(graphic_data):
        case "chart":
            return list(_iter_chart_blocks(_parse_related_part(part, graphic_data[0], "id")))
        case "diagram":
            return read_paragraphs(_parse_related_part(part, graphic_data[0], "dm"))
    return []


def find_unread_graphic(graphic_data: Element, location: str) -> UnreadPart | None:
    """Return an `UnreadPart` if `graphic_data` displays content that `read_graphic` does not support."""
    match _get_graphic_kind(graphic_data):
        case "ole":
            program_ids = graphic_data.xpath(".//@progId")
            return describe_embedded_object(program_ids[0] if program_ids else None, location)
        case "chartex":
            reason = "This chart type (such as waterfall, funnel or treemap) is not supported."
            return UnreadPart(f"chart {location}", reason)
    return None


def describe_embedded_object(program_id: str | None, location: str) -> UnreadPart:
    reason = f"Embedded objects ({program_id or 'unknown type'}) are not read; upload the object as a file."
    return UnreadPart(f"embedded object {location}", reason)


def _get_graphic_kind(graphic_data: Element) -> str:
    return str(graphic_data.get("uri", "")).rpartition("/")[2]


def _parse_related_part(part: Any, reference: Element, attribute: str) -> Element:
    blob = part.rels[reference.get(RELATIONSHIP_NAMESPACE + attribute)].target_part.blob
    return etree.fromstring(blob, etree.XMLParser(resolve_entities=False))


def _iter_chart_blocks(chart: Element) -> Iterator[str]:
    """Yield the titles of the chart and its axes, then a table for each series with a row for each point."""
    for title in chart.iterfind(".//c:title", _CHART_NAMESPACES):
        yield " ".join(read_paragraphs(title) or title.xpath(".//c:v/text()", namespaces=_CHART_NAMESPACES))
    for series in chart.iterfind(".//c:ser", _CHART_NAMESPACES):
        name = " ".join(series.xpath("c:tx//c:v/text()", namespaces=_CHART_NAMESPACES))
        labels = _read_chart_points(series, "c:cat | c:xVal")
        values = _read_chart_points(series, "c:val | c:yVal")
        if rows := [[labels.get(index, ""), value] for index, value in values.items()]:
            yield format_table([["", name], *rows], 1)


def _read_chart_points(series: Element, path: str) -> dict[int, str]:
    """Return the formatted points at the XPath `path` of `series`, keyed by point index."""
    points: dict[int, str] = {}
    for source in series.xpath(path, namespaces=_CHART_NAMESPACES):
        format_code = source.findtext(".//c:formatCode", namespaces=_CHART_NAMESPACES)
        # Multi-level categories are stored innermost first, and an outer one only at its first point.
        for level in source.xpath(".//*[c:pt]", namespaces=_CHART_NAMESPACES):
            texts = {
                int(point.get("idx")): _format_point(
                    point.findtext("c:v", "", _CHART_NAMESPACES), format_code
                )
                for point in level.iterfind("c:pt", _CHART_NAMESPACES)
            }
            text = ""
            for index in sorted(points.keys() | texts.keys()):
                text = texts.get(index, text)
                points[index] = f"{text} {points.get(index, '')}".strip()
    return points


def _format_point(text: str, format_code: str | None) -> str:
    if format_code is None or not _NUMBER_PATTERN.fullmatch(text):
        return text
    is_date = "yy" in format_code.lower()
    return format_cell_value(_EXCEL_EPOCH + timedelta(float(text)) if is_date else float(text), format_code)
