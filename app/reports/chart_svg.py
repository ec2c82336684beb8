"""Draws a chart as a tree of HTML and SVG elements, for the HTML export and the page.

Horizontal coordinates are percentages, so the chart fits any width while its text keeps its size. Colors come
from CSS classes, because the content security policy forbids inline styles.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from app.reports.chart_data import Chart

_LABEL_HEIGHT, _BAR_HEIGHT, _BAR_GAP, _GROUP_GAP = 18, 15, 2, 8
_PLOT_TOP, _PLOT_HEIGHT, _AXIS_HEIGHT = 20, 200, 26
_PLOT_LEFT_PERCENT, _PLOT_RIGHT_PERCENT = 18, 90
# The characters that fit across a chart in a narrow viewport. A wide viewport fits twice as many.
_LINE_CHARACTERS = 48
_MAX_AXIS_LABEL_CHARACTERS = 14


@dataclass(frozen=True, slots=True)
class MarkupNode:
    tag: str
    attributes: Mapping[str, str]
    children: Sequence[MarkupNode | str]


def _build_node(
    tag: str, css_class: str, *children: MarkupNode | str, **attributes: str | float
) -> MarkupNode:
    values = {name: value if isinstance(value, str) else f"{value:.1f}" for name, value in attributes.items()}
    return MarkupNode(tag, ({"class": css_class} if css_class else {}) | values, children)


def draw_chart(chart: Chart) -> MarkupNode:
    """Return a `figure` with the legend and the SVG of `chart`."""
    shapes, height = _draw_bars(chart) if chart.kind == "bar" else _draw_lines(chart)
    legend = [
        _build_node("span", f"series-{index}", series.name) for index, series in enumerate(chart.series)
    ]
    description = f"{chart.kind.capitalize()} chart of {chart.title}. The values are in the table."
    svg = _build_node(
        "svg", "", *shapes, width="100%", height=height, role="img", **{"aria-label": description}
    )
    return _build_node("figure", "report-chart", _build_node("figcaption", "", *legend), svg)


def _format_percent(value: float) -> str:
    return f"{value:.2f}%"


def _truncate_label(text: str, max_characters: int) -> str:
    return f"{text[: max_characters - 1]}…" if text[max_characters:] else text


def _draw_bars(chart: Chart) -> tuple[list[MarkupNode], int]:
    """Return horizontal bars from zero, grouped under their labels, and their total height."""
    low, high = min(0, *chart.values), max(0, *chart.values)
    text_length = max(len(point.text) for series in chart.series for point in series.points if point)
    plot_percent = max(50, 96 - 100 * text_length / _LINE_CHARACTERS)
    percent_per_unit = plot_percent / ((high - low) or 1)
    zero = -low * percent_per_unit
    shapes, y = [], 0
    for row_index, label in enumerate(chart.labels):
        shapes.append(_build_node("text", "", _truncate_label(label, 2 * _LINE_CHARACTERS), x=0, y=y + 13))
        y = top = y + _LABEL_HEIGHT
        for index, series in enumerate(chart.series):
            if not (point := series.points[row_index]):
                continue
            left, right = sorted((zero, zero + point.value * percent_per_unit))
            tooltip = _build_node("title", "", f"{series.name}: {point.text}")
            x, width = _format_percent(left), _format_percent(right - left)
            shapes += [
                _build_node("rect", f"series-{index}", tooltip, x=x, y=y, width=width, height=_BAR_HEIGHT),
                _build_node("text", "value", point.text, x=_format_percent(right), dx=6, y=y + 12),
            ]
            y += _BAR_HEIGHT + _BAR_GAP
        x = _format_percent(zero)
        shapes.append(_build_node("line", "axis", x1=x, x2=x, y1=top - _BAR_GAP, y2=y))
        y += _GROUP_GAP
    return shapes, y


def _list_ticks(values: Sequence[float]) -> list[float]:
    """Return three to six evenly spaced round numbers that enclose `values`."""
    low, high = min(values), max(values)
    if math.isclose(low, high, abs_tol=1e-12):
        low, high = low - (abs(low) or 1), high + (abs(high) or 1)
    magnitude = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(
        factor * magnitude for factor in (1, 2, 5, 10, 20) if (high - low) / (factor * magnitude) <= 4
    )
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _draw_lines(chart: Chart) -> tuple[list[MarkupNode], int]:
    """Return the grid, the lines and the axis labels, and their total height."""
    ticks = _list_ticks(chart.values)
    spacing = (_PLOT_RIGHT_PERCENT - _PLOT_LEFT_PERCENT) / max(1, len(chart.labels) - 1)
    xs = [_format_percent(_PLOT_LEFT_PERCENT + index * spacing) for index in range(len(chart.labels))]

    def get_y(value: float) -> float:
        return _PLOT_TOP + _PLOT_HEIGHT * (ticks[-1] - value) / (ticks[-1] - ticks[0])

    shapes = []
    for tick in ticks:
        y, text = get_y(tick), f"{'−' if tick < 0 else ''}{chart.prefix}{abs(tick):,.12g}{chart.suffix}"
        shapes += [
            _build_node("line", "grid" if tick else "axis", x1=0, x2="100%", y1=y, y2=y),
            _build_node("text", "value", text, x=0, y=y - 5),
        ]
    for index, series in enumerate(chart.series):
        css_class = f"series-{index}"
        shapes += [
            _build_node("line", css_class, x1=x1, y1=get_y(start.value), x2=x2, y2=get_y(end.value))
            for (x1, start), (x2, end) in pairwise(zip(xs, series.points, strict=True))
            if start and end
        ]
        for x, label, point in zip(xs, chart.labels, series.points, strict=True):
            if point:
                tooltip = _build_node("title", "", f"{series.name}, {label}: {point.text}")
                shapes.append(_build_node("circle", css_class, tooltip, cx=x, cy=get_y(point.value), r=3))
    shapes += _draw_axis_labels(chart.labels, xs, spacing)
    return shapes, _PLOT_TOP + _PLOT_HEIGHT + _AXIS_HEIGHT


def _draw_axis_labels(
    labels: Sequence[str], xs: Sequence[str], spacing_percent: float
) -> Iterator[MarkupNode]:
    """Yield the labels that fit in a wide viewport. Those that a narrow one hides have the class `wide`."""
    labels = [_truncate_label(label, _MAX_AXIS_LABEL_CHARACTERS) for label in labels]
    narrow_step = (max(map(len, labels)) + 1) * 100 / _LINE_CHARACTERS / spacing_percent
    step = math.ceil(narrow_step / 2)
    for index in range(0, len(labels), step):
        css_class = "category wide" if narrow_step > step and index // step % 2 else "category"
        yield _build_node("text", css_class, labels[index], x=xs[index], y=_PLOT_TOP + _PLOT_HEIGHT + 18)
