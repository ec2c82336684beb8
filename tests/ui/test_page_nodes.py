"""The nodes from which the page renders a report, and the page's static files."""

import random

from app.reports.model import Block, Line, Report, Section
from app.schemas.results import Citation, Claim, Source
from app.ui.page_nodes import build_page_nodes
from tests.reports.drafts import build_output

TEXT_FRAGMENTS = [
    "tide",
    "sea wall",
    "[1]",
    "*",
    "`[2]`",
    "a|b",
    "<b>",
    "潮汐",
    "$1.2M",
    "https://a.example/[1]",
    "\\",
]


def iter_leaves(nodes):
    for node in nodes:
        yield from iter_leaves(node["children"]) if isinstance(node, dict) and "tag" in node else [node]


def generate_block(rng, claims):
    kind = rng.choice(["paragraph", "list", "table", "quote"])
    if kind == "quote":
        claim = rng.choice(claims)
        first, last = claim.text.split("\n")
        style = rng.choice(["paragraph", "item", "code"])
        return Block(kind, [Line(first), Line(last, claim, style=style)], "A label")
    selected_claims = rng.choices(claims, k=3)
    return Block(
        kind,
        [Line(f"“{claim.text}”", claim, (claim.text, "Uncited text")) for claim in selected_claims],
        columns=("A", "B"),
    )


def test_every_citation_marker_references_its_own_claim():
    for seed in range(40):
        rng = random.Random(seed)
        claims = [
            Claim(
                text=f"{rng.choice(TEXT_FRAGMENTS)} opens\n"
                f"{' '.join(rng.choices(TEXT_FRAGMENTS, k=3))} ends {number}.",
                citations=[
                    Citation(source_id=id_, quote="", start=number, end=number, section=None, page=None)
                    for id_ in rng.sample("ab", rng.randint(1, 2))
                ],
                checks=[],
            )
            for number in range(8)
        ]
        report = Report("Title [1]", [Section("Part", [generate_block(rng, claims) for _ in range(6)])])
        report_claims = list(report.iter_claims())
        sources = [Source(id=id_, title=id_, content_hash="", retrieved_at="2026-01-01") for id_ in "ab"]
        output = build_output(report, sources)

        markers = [leaf for leaf in iter_leaves(build_page_nodes(output)) if isinstance(leaf, dict)]

        assert [marker["claim"] for marker in markers if "claim" in marker] == list(
            range(len(report_claims))
        ), seed
        assert [marker["source"] for marker in markers if "source" in marker] == list(
            report.assign_source_numbers()
        ), seed


def test_page_is_public_with_strict_csp_and_reports_require_the_owners_key(start_service):
    service = start_service(api_keys="first:one,second:two")
    for path in "/", "/runs", "/runs/any", "/compare", "/static/index.html":
        policy = service.http.get(path).raise_for_status().headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
    assert service.http.get("/static/%2e%2e/routes.py").status_code == 404

    service.http.headers["Authorization"] = "Bearer one"
    service.add_documents("notes", {"Ferry": "The ferry takes 40 minutes."})
    run = service.start_research("How long does the ferry take?", collections=["notes"])
    service.wait_for_run(run)

    for key, status in {"one": 200, "two": 404, "wrong": 401}.items():
        response = service.http.get(f"{run}/page", headers={"Authorization": f"Bearer {key}"})
        assert response.status_code == status
