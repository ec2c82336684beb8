"""Reads the series of a chart from the cells of a table's cited rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from app.reports.escaping import CONTROL_CHARACTER_PATTERN
from app.schemas.report_tree import ChartKind, TableBlock
lazy from app.evidence.tables.cells import Cell, parse_tables

MAX_SERIES = 6
MAX_ROWS: dict[ChartKind, int] = {"bar": 40, "line": 200}
_MAX_VALUE = 1e30
_YEAR_PATTERN = re.compile(r"(?:19|20)\d\d")
# Units of computed values, which the cell parser does not know.
_RATIO_UNIT_PATTERN = re.compile(r"(?<=\d) ?([x×]|pp)$")
_AFFIX_PATTERN = re.compile(r"(\D*)\d(?:.*\d)?(\D*)")
_SIGN_PATTERN = re.compile(r"[-−+()*†‡]")


@dataclass(frozen=True, slots=True)
class Point:
    """`value` is in the chart's display scale, and `text` is the cell as written."""

    value: float
    text: str


@dataclass(frozen=True, slots=True)
class Series:
    """A column, with one point for each label of the chart. A cell without a value gives None."""

    name: str
    points: Sequence[Point | None]


@dataclass(frozen=True, slots=True)
class Chart:
    """A value on its axis is displayed between `prefix` and `suffix`, such as "$" and " billion"."""

    kind: ChartKind
    labels: Sequence[str]
    series: Sequence[Series]
    prefix: str
    suffix: str

    @property
    def title(self) -> str:
        return ", ".join(series.name for series in self.series)

    @property
    def values(self) -> list[float]:
        return [point.value for series in self.series for point in series.points if point]


def build_chart(table: TableBlock) -> Chart | None:
    """Return the chart that `table` requests, or None if it has fewer than two values or too many rows.

    Only values in the unit of the first numeric cell are drawn, because they share one axis.
    """
    if not table.chart or len(table.lines) > MAX_ROWS[table.chart]:
        return None
    rows = [list(map(_normalize_text, row.cells)) for row in table.lines if row.claim_id is not None]
    columns = [
        (name, _parse_column(name, [row[index] for row in rows]))
        for index, name in enumerate(map(_normalize_text, table.columns))
        if index
    ]
    if not (first_cell := next((cell for _, cells in columns for cell in cells.values()), None)):
        return None
    columns = [
        (name, matching_cells)
        for name, cells in columns
        if (matching_cells := {index: cell for index, cell in cells.items() if cell.unit == first_cell.unit})
    ][:MAX_SERIES]
    drawn_cells = [cell for _, cells in columns for cell in cells.values()]
    if len(drawn_cells) < 2:
        return None
    # A line chart keeps a row without values as a gap, so that its other rows stay evenly spaced.
    indexes = [
        i for i in range(len(rows)) if table.chart == "line" or any(i in cells for _, cells in columns)
    ]
    largest_cell = max(drawn_cells, key=lambda cell: abs(_get_value(cell)))
    series = [
        Series(
            name,
            [
                Point(_get_value(cells[i]) / largest_cell.scale, cells[i].text) if i in cells else None
                for i in indexes
            ],
        )
        for name, cells in columns
    ]
    affixes = _AFFIX_PATTERN.fullmatch(_SIGN_PATTERN.sub("", largest_cell.text))
    prefix, suffix = affixes.groups() if affixes else ("", "")
    return Chart(table.chart, [rows[index][0] for index in indexes], series, prefix, suffix)


def _normalize_text(text: str) -> str:
    return " ".join(CONTROL_CHARACTER_PATTERN.sub(" ", text).replace("`", "").split())


def _get_value(cell: Cell) -> float:
    assert isinstance(cell.value, int | float)
    return cell.value * cell.scale


def _parse_column(name: str, texts: Sequence[str]) -> dict[int, Cell]:
    """Return the numeric cells by row index, with any unit that `name` states. A column of years has none."""
    if all(map(_YEAR_PATTERN.fullmatch, texts)) and not re.search(r"[($€£¥%]", name):
        return {}
    lines = [f"| Row | {name.replace('|', ' ') or 'Value'} |", "| --- | --- |"]
    units = [_RATIO_UNIT_PATTERN.search(text) for text in texts]
    for index, text in enumerate(texts):
        value_text = re.sub("^–", "−", _RATIO_UNIT_PATTERN.sub("", text)).replace("|", " ")
        lines.append(f"| r{index} | {value_text} |")
    cells = {}
    for row in (row for table in parse_tables("\n".join(lines)) for row in table.rows):
        if row.label and (cell := row.cells[-1]).type == "number" and abs(_get_value(cell)) < _MAX_VALUE:
            index = int(row.label.removeprefix("r"))
            unit = match[1].replace("×", "x") if (match := units[index]) else cell.unit
            cells[index] = replace(cell, text=texts[index], unit=unit)
    return cells
