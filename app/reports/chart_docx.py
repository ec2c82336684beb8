"""Adds a chart to a Word document as a native DrawingML chart with literal data."""

from collections.abc import Iterable
from typing import Any

from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, nsmap
from docx.shared import Length, Mm
from docx.text.paragraph import Paragraph
from lxml import etree

from app.reports.chart_data import Chart, Series
from app.reports.export import strip_unprintable

SERIES_COLORS = ("1F6F94", "D9822B", "3E8E5A", "8A5FB0", "C2473F", "7A8594")
_TEXT_COLOR, _GRID_COLOR = "5B6675", "D5DBE2"
_CATEGORY_AXIS_ID, _VALUE_AXIS_ID = 1, 2
_MAX_HEIGHT_MM = 230


def add_chart(paragraph: Paragraph, chart: Chart, width: Length) -> None:
    document_part: Any = paragraph.part
    package = document_part.package
    content = etree.tostring(
        _build_chart_space(chart), xml_declaration=True, encoding="UTF-8", standalone=True
    )
    part = Part(package.next_partname("/word/charts/chart%d.xml"), CONTENT_TYPE.DML_CHART, content, package)
    relationship_id = document_part.relate_to(part, RELATIONSHIP_TYPE.CHART)
    bar_height_mm = 22 + len(chart.labels) * (3 + 4.5 * len(chart.series))
    height = Mm(min(bar_height_mm, _MAX_HEIGHT_MM) if chart.kind == "bar" else 75)
    inline = parse_xml(
        f'<wp:inline {nsdecls("wp", "a", "c", "r")}><wp:extent cx="{width}" cy="{height}"/>'
        f'<wp:docPr id="{document_part.next_id}" name="Chart"/>'
        f'<a:graphic><a:graphicData uri="{nsmap["c"]}"><c:chart r:id="{relationship_id}"/>'
        "</a:graphicData></a:graphic></wp:inline>"
    )
    inline[1].set("descr", strip_unprintable(f"{chart.kind.capitalize()} chart of {chart.title}"))
    paragraph.add_run()._r.add_drawing(inline)


def _create_element(name: str, *children: Any, text: str | None = None, **attributes: object) -> Any:
    """Create the element `name`, which is in the chart namespace unless it has a prefix."""
    prefix, _, tag = name.rpartition(":")
    element = etree.Element(
        f"{{{nsmap[prefix or 'c']}}}{tag}",
        {key: strip_unprintable(str(value)) for key, value in attributes.items()},
        nsmap={key: nsmap[key] for key in "ca"},
    )
    element.text = text and strip_unprintable(text)
    element.extend(children)
    return element


def _create_options(**values: object) -> list[Any]:
    """Create one element with a `val` attribute for each of `values`. The schema fixes their order."""
    return [_create_element(name, val=value) for name, value in values.items()]


def _create_fill(color: str) -> Any:
    return _create_element("a:solidFill", _create_element("a:srgbClr", val=color))


def _create_outline(color: str, width_emu: int = 6350) -> Any:
    return _create_element("spPr", _create_element("a:ln", _create_fill(color), w=width_emu))


def _create_number_format(chart: Chart) -> Any:
    prefix, suffix = (
        "".join(f"\\{character}" for character in text) for text in (chart.prefix, chart.suffix)
    )
    digits = "#,##0" if max(map(abs, chart.values)) >= 1000 else "General"
    return _create_element("numFmt", formatCode=f"{prefix}{digits}{suffix}", sourceLinked=0)


def _create_literal(name: str, values: Iterable[str | None]) -> Any:
    values = list(values)
    points = (
        _create_element("pt", _create_element("v", text=value), idx=index)
        for index, value in enumerate(values)
        if value is not None
    )
    return _create_element(name, *_create_options(ptCount=len(values)), *points)


def _build_value_labels(series: Series) -> Any:
    """Label each bar with the text of its cell, because a number format would change its precision."""

    def create_label_options() -> list[Any]:
        return _create_options(
            dLblPos="outEnd",
            showLegendKey=0,
            showVal=1,
            showCatName=0,
            showSerName=0,
            showPercent=0,
            showBubbleSize=0,
        )

    labels = []
    for index, point in enumerate(series.points):
        if point:
            run = _create_element("a:r", _create_element("a:t", text=point.text))
            text = _create_element(
                "rich", _create_element("a:bodyPr", wrap="none"), _create_element("a:p", run)
            )
            labels.append(
                _create_element(
                    "dLbl", *_create_options(idx=index), _create_element("tx", text), *create_label_options()
                )
            )
    return _create_element("dLbls", *labels, *create_label_options())


def _build_series(chart: Chart, index: int, series: Series) -> Any:
    color = SERIES_COLORS[index]
    fill = _create_element("spPr", _create_fill(color))
    if chart.kind == "bar":
        labels = _build_value_labels(series)
        appearance = [fill, *_create_options(invertIfNegative=0), labels]
    else:
        marker = _create_element("marker", *_create_options(symbol="circle", size=5), fill)
        appearance = [_create_outline(color, 22225), marker]
    return _create_element(
        "ser",
        *_create_options(idx=index, order=index),
        _create_element("tx", _create_element("v", text=series.name)),
        *appearance,
        _create_element("cat", _create_literal("strLit", chart.labels)),
        _create_element(
            "val", _create_literal("numLit", (repr(p.value) if p else None for p in series.points))
        ),
        *(_create_options(smooth=0) if chart.kind == "line" else []),
    )


def _build_axes(chart: Chart) -> list[Any]:
    """Return the category axis and the value axis. Bars have value labels, so their value axis is hidden."""
    is_bar = chart.kind == "bar"
    # Without an explicit bound, Word starts bars of similar length above zero.
    bounds = {"min": 0} if min(chart.values) >= 0 else {"max": 0} if max(chart.values) <= 0 else {}
    category_axis = _create_element(
        "catAx",
        *_create_options(axId=_CATEGORY_AXIS_ID),
        _create_element("scaling", *_create_options(orientation="maxMin" if is_bar else "minMax")),
        *_create_options(
            delete=0,
            axPos="l" if is_bar else "b",
            majorTickMark="none",
            minorTickMark="none",
            tickLblPos="low",
        ),
        _create_outline(_TEXT_COLOR),
        *_create_options(crossAx=_VALUE_AXIS_ID, crosses="autoZero"),
    )
    value_axis = _create_element(
        "valAx",
        *_create_options(axId=_VALUE_AXIS_ID),
        _create_element("scaling", *_create_options(orientation="minMax", **(bounds if is_bar else {}))),
        *_create_options(delete=int(is_bar), axPos="t" if is_bar else "l"),
        *([] if is_bar else [_create_element("majorGridlines", _create_outline(_GRID_COLOR))]),
        _create_number_format(chart),
        *_create_options(majorTickMark="none", minorTickMark="none", tickLblPos="nextTo"),
        _create_outline(_GRID_COLOR),
        *_create_options(crossAx=_CATEGORY_AXIS_ID, crosses="autoZero", crossBetween="between"),
    )
    return [category_axis, value_axis]


def _build_chart_space(chart: Chart) -> Any:
    is_bar = chart.kind == "bar"
    plot = _create_element(
        f"{chart.kind}Chart",
        *(
            _create_options(barDir="bar", grouping="clustered")
            if is_bar
            else _create_options(grouping="standard")
        ),
        *_create_options(varyColors=0),
        *(_build_series(chart, index, series) for index, series in enumerate(chart.series)),
        *(_create_options(gapWidth=60) if is_bar else _create_options(marker=1)),
        *_create_options(axId=_CATEGORY_AXIS_ID),
        *_create_options(axId=_VALUE_AXIS_ID),
    )
    font = _create_element(
        "a:defRPr", _create_fill(_TEXT_COLOR), _create_element("a:latin", typeface="Arial"), sz=850
    )
    return _create_element(
        "chartSpace",
        *_create_options(roundedCorners=0),
        _create_element(
            "chart",
            *_create_options(autoTitleDeleted=1),
            _create_element("plotArea", plot, *_build_axes(chart)),
            _create_element("legend", *_create_options(legendPos="t", overlay=0)),
            *_create_options(plotVisOnly=1, dispBlanksAs="gap"),
        ),
        _create_element(
            "spPr", _create_element("a:noFill"), _create_element("a:ln", _create_element("a:noFill"))
        ),
        _create_element(
            "txPr", _create_element("a:bodyPr"), _create_element("a:p", _create_element("a:pPr", font))
        ),
    )
