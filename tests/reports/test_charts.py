"""Charts drawn from the cells of a table."""

import random
from datetime import date
from io import BytesIO
from zipfile import ZipFile

import pytest
from lxml import etree, html

from app.reports.chart_data import build_chart
from app.reports.chart_svg import draw_chart
from app.reports.docx import render_docx
from app.reports.export import prepare_export
from app.reports.html import render_html
from app.schemas.report_tree import TableBlock, TableRow
from tests.reports.analysis import build_marked_output


def build_chart_from_rows(columns, rows, kind="bar"):
    lines = [TableRow(cells=[f"Row {index}", *row], claim_id=index) for index, row in enumerate(rows)]
    return build_chart(TableBlock(kind="table", columns=["Name", *columns], lines=lines, chart=kind))


@pytest.mark.parametrize(
    ("cells", "expected_values"),
    [
        (["$81.8 billion", "$950 million", "-$3.2B"], [81.8, 0.95, -3.2]),
        (["47.6%", "(1.4%)", "+12%", "–3%"], [47.6, -1.4, 12, -3]),
        (["−8", "n/a", "1,200", "10–12", "about 40", ""], [-8, 1200]),
        (["1.9×", "0.4x"], [1.9, 0.4]),
        (["81.8亿元", "5000万元"], [81.8, 0.5]),
        (["$5", "€9", "12%", "$7"], [5, 7]),
    ],
)
def test_values_are_parsed_in_the_scale_of_the_largest(cells, expected_values):
    assert build_chart_from_rows(["Value"], [[cell] for cell in cells]).values == pytest.approx(
        expected_values
    )


def test_series_share_the_unit_of_the_first_numeric_column():
    columns = ["Sector", "Founded", "Revenue ($ millions)", "Margin (%)", "Staff", "Income"]
    rows = [["Tidal", "1999", "500", "12", "40", "$60 million"], ["Wind", "2004", "300", "9", "25", "$27M"]]

    chart = build_chart_from_rows(columns, rows)

    assert (chart.title, chart.values) == ("Revenue ($ millions), Income", [500, 300, 60, 27])


@pytest.mark.parametrize("cells", [[], ["5"], ["5", "unknown"], ["$5", "7%"], ["5"] * 41])
def test_no_chart_without_two_comparable_values_or_with_too_many_rows(cells):
    assert build_chart_from_rows(["Value"], [[cell] for cell in cells]) is None


def test_uncited_rows_are_not_drawn():
    lines = [TableRow(cells=["A", str(value)], claim_id=id_) for value, id_ in [(1, 0), (2, None), (3, 1)]]

    assert build_chart(TableBlock(kind="table", columns=["", ""], lines=lines, chart="bar")).values == [1, 3]


def test_every_shape_stays_inside_the_svg():
    for seed in range(150):
        rng = random.Random(seed)
        scale, column_count = 10 ** rng.randint(-4, 12), rng.randint(1, 8)
        cells = ["0", "n/a", *(f"{rng.uniform(-1, 2) * scale:,.5f}" for _ in range(rng.randint(1, 6)))]
        rows = [rng.choices(cells, k=column_count) for _ in range(rng.randint(1, 12))]
        if not (chart := build_chart_from_rows(["Value"] * column_count, rows, rng.choice(["bar", "line"]))):
            continue
        svg = draw_chart(chart).children[1]
        assert sum(shape.tag in ("rect", "circle") for shape in svg.children) == len(chart.values), seed
        for shape in svg.children:
            for name, value in shape.attributes.items():
                if name != "class":
                    limit = 100 if value.endswith("%") else float(svg.attributes["height"])
                    assert 0 <= float(value.rstrip("%")) <= limit, seed


def test_html_has_proportional_bars_and_text_as_text():
    page = html.fromstring(render_html(prepare_export(build_marked_output(), date(2026, 1, 1))).decode())
    bar_chart, line_chart = page.iter("svg")

    widths = [float(width.rstrip("%")) for width in bar_chart.xpath("rect/@width")]
    assert [width / widths[0] * 56.5 for width in widths] == pytest.approx(
        [56.5, 26.9, 81.8, 0.95, 14.2, 8], abs=0.02
    )
    assert "Kelp <b>& Sons</b>" in bar_chart.xpath("text/text()")
    assert [len(line_chart.xpath(f"line[@class='series-{index}']")) for index in (0, 1)] == [5, 3]
    assert page.xpath("//@style | //b") == []


def test_docx_has_native_charts():
    archive = ZipFile(BytesIO(render_docx(prepare_export(build_marked_output(), date(2026, 1, 1)))))
    bar_chart, line_chart = (etree.fromstring(archive.read(f"word/charts/chart{n}.xml")) for n in (1, 2))

    values = [float(value.text) for value in bar_chart.iterfind(".//{*}barChart//{*}val//{*}v")]
    assert values == pytest.approx([56.5, 81.8, 14.2, 26.9, 0.95, -8])
    assert [name.text for name in line_chart.iterfind(".//{*}lineChart//{*}tx/{*}v")] == [
        "Tidewell",
        "Brinecorp",
    ]
