"""Builds the output of a run from a draft report."""

from app.reports.markdown import render_markdown
from app.schemas.report_tree import RunOutput
from app.schemas.results import Result
from app.workflows.common.report_sections import list_cited_sources


def build_output(report, sources):
    """Return the output for `report`. Its result has only the fields that rendering and conversion read."""
    tree, claims = report.build_tree(), list(report.iter_claims())
    cited_sources = list_cited_sources(report, {source.id: source for source in sources})
    text = render_markdown(tree, claims, cited_sources).text
    return RunOutput(
        Result.model_construct(report=text, claims=claims, sources=cited_sources, run_config={}), tree
    )


def dump_result(output):
    return output.result.model_dump(include={"report", "claims", "sources"})
