"""A report on fictional companies with every kind of block and claim."""

from hashlib import sha256

from app.reports.markdown import render_markdown
from app.reports.model import Block, Line, Report, Section
from app.schemas.report_tree import RunOutput
from app.schemas.results import Citation, Claim, Computation, Result, Source
from app.schemas.status import Usage
from app.workflows.common.report_sections import list_cited_sources

CODE = "for gate in gates:\n\tif gate.head > 2:  \n        open(gate)  # ``` <b>"
SQL = 'SELECT "Region", SUM("Amount") AS total\nFROM t GROUP BY 1'
TEXTS = {
    "src_a": "Tidewell is fictional.\fTidewell had revenue of $56.5 billion."
    "\fIts operating income was $26.9 billion.",
    "src_b": f"Brinecorp is fictional. Brinecorp had revenue of $81.8 billion.\n\n{CODE}",
}
SOURCES = [
    Source(
        id=source_id,
        title=title,
        content_hash=sha256(TEXTS[source_id].encode()).hexdigest(),
        retrieved_at="2026-01-01T00:00:00Z",
        pages=pages,
    )
    for source_id, title, pages in [("src_a", "Tidewell filing", 3), ("src_b", "Brinecorp notes", None)]
]


def cite_text(quote):
    source = next(source for source in SOURCES if quote in TEXTS[source.id])
    start = TEXTS[source.id].index(quote)
    page = source.pages and TEXTS[source.id].count("\f", 0, start) + 1
    return Citation(
        source_id=source.id, quote=quote, start=start, end=start + len(quote), section=None, page=page
    )


REVENUE = cite_text("Tidewell had revenue of $56.5 billion.")
INCOME = cite_text("Its operating income was $26.9 billion.")
RIVAL_REVENUE = cite_text("Brinecorp had revenue of $81.8 billion.")
MARGIN = Computation(
    operation="expression", inputs=[26.9e9, 56.5e9], value=26.9 / 56.5, formula="26.9 / 56.5"
)
DIFFERENCE = Computation(operation="expression", inputs=[81.8e9, 56.5e9], value=25.3e9, formula="81.8 - 56.5")
QUERY = Computation(
    operation="query",
    inputs=[],
    value=None,
    formula=SQL,
    citation_index=0,
    rows="| Region: North | total: 120 |\n| Region: South | total: 80 |",
)


def build_line(text, *citations, checks=("citations", "facts"), cells=(), **fields):
    return Line(text, Claim(text=text, citations=list(citations), checks=list(checks), **fields), cells)


def build_table(columns, rows, chart):
    lines = [
        build_line("; ".join(map("{}: {}".format, columns, row, strict=True)), REVENUE, cells=row)
        for row in rows
    ]
    return Block("table", lines, columns=columns, chart=chart)


def build_analysis_report(**options):
    answer = [
        build_line(
            "Tidewell is the stronger business.", REVENUE, RIVAL_REVENUE, checks=["judgement"], basis=[1, 2]
        ),
        build_line("Its operating margin was 47.6%.", REVENUE, INCOME, computation=MARGIN),
        build_line(
            "Brinecorp had $25.3 billion more revenue, but not that 47.6% margin.",
            REVENUE,
            RIVAL_REVENUE,
            computation=DIFFERENCE,
            further_computations=[MARGIN],
        ),
        build_line("North sold 120 units.", RIVAL_REVENUE, computation=QUERY),
        build_line("The margin of 47.6% is before tax.", REVENUE, INCOME, computation=MARGIN),
    ]
    companies = build_table(
        ("Company", "Revenue", "Operating income", "Margin"),
        [
            ("Tidewell", "$56.5 billion", "$26.9 billion", "47.6%"),
            ("Brinecorp", "$81.8 billion", "$950 million", "1.2%"),
            ("Kelp <b>& Sons</b>", "$14.2 billion", "−$8 billion", "−56.3%"),
        ],
        "bar",
    )
    margins = [
        ("41.2%", "3%"),
        ("42.3%", "−2.5%"),
        ("43.2%", "n/a"),
        ("45%", "8%"),
        ("44%", "12%"),
        ("47.6%", "1.2%"),
    ]
    quarters = build_table(
        ("Quarter", "Tidewell", "Brinecorp"),
        [(f"Q{index % 4 + 1} {2024 + index // 4}", *row) for index, row in enumerate(margins)],
        "line",
    )
    steps = [
        Block("numbered_list", [Line("Stop the turbines."), Line("Open the gates:")]),
        Block("code", [build_line(CODE, cite_text(CODE))]),
        Block("numbered_list", [build_line(REVENUE.quote, REVENUE)]),
    ]
    sections = [
        Section(None, [Block("paragraph", answer)]),
        Section("Results", [companies, quarters]),
        Section("Steps", steps),
        Section("Afterwards", [Block("numbered_list", [Line("Close the gates.")])]),
    ]
    return Report("Which fictional company is stronger?", sections, ["Written for a test."], **options)


def build_complete_output(report):
    tree, claims = report.build_tree(), list(report.iter_claims())
    sources = list_cited_sources(report, {source.id: source for source in SOURCES})
    result = Result(
        id="run_1",
        kind="research",
        outcome="complete",
        author="openai:scripted",
        report=render_markdown(tree, claims, sources).text,
        run_config={},
        usage=Usage(),
        claims=claims,
        sources=sources,
        **{name: [] for name in ("rejected_claims", "findings", "gaps", "conflicts", "coverage", "unread")},
    )
    return RunOutput(result, tree)


def build_marked_output():
    return build_complete_output(build_analysis_report(marks_claim_kinds=True, cites_pages=True))
