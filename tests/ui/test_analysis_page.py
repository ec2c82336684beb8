"""Charts, claim marks and page labels in a browser."""

from playwright.sync_api import expect

from app.ui.page_nodes import build_page_nodes
from tests.reports.analysis import CODE, SOURCES, SQL, TEXTS, build_marked_output
from tests.ui.steps import get_page_path


def open_analysis(service, open_page, **options):
    """Open a completed run, whose result and sources the browser receives from the sample analysis."""
    service.add_documents("notes", {"Ferry": "The ferry takes 40 minutes."})
    run = service.start_research("How long does the ferry take?", collections=["notes"])
    output = build_marked_output()
    result = output.result.model_dump(mode="json") | {"id": service.get_result(run)["id"]}
    page = open_page(service, **options)
    responses = {"result": result, "page": build_page_nodes(output)} | {
        f"sources/{source.id}": source.model_dump(mode="json") | {"text": TEXTS[source.id]}
        for source in SOURCES
    }
    for path, body in responses.items():
        page.route(f"**{run}/{path}", lambda route, _, body=body: route.fulfill(json=body))
    page.goto(get_page_path(run))
    return page


def test_marks_open_the_calculation_and_the_basis(offline_service, open_page):
    page = open_analysis(offline_service, open_page)
    detail = page.locator(".source .claim-detail")

    expect(page.locator(".report .page").nth(1)).to_have_text("pp. 2–3")
    page.get_by_role("button", name="Calculation").nth(2).click()
    expect(detail).to_contain_text(SQL)
    expect(detail).to_contain_text("Region: North; total: 120")
    page.get_by_role("button", name="Judgement").click()
    expect(detail.locator("li")).to_contain_text(["margin was 47.6%", "$25.3 billion more"])
    detail.locator(".cite").first.click()
    expect(detail).to_contain_text("26.9 ÷ 56.5 = 47.61%")
    page.reload()
    expect(detail).to_contain_text("26.9 ÷ 56.5 = 47.61%")


def test_charts_lists_and_code_fit_a_narrow_viewport(offline_service, open_page):
    page = open_analysis(offline_service, open_page, viewport={"width": 375, "height": 700})

    expect(page.get_by_role("img", name="Bar chart of Revenue")).to_contain_text("Kelp <b>& Sons</b>")
    assert page.locator(".report rect").first.bounding_box()["width"] > 100
    assert page.locator(".report figure pre").text_content() == CODE
    expect(page.locator(".report ol").nth(1)).to_have_attribute("start", "3")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
