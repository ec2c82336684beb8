"""End-to-end tests of the page in a browser."""

import re
import shutil
from zipfile import ZipFile

import pytest
from fpdf import FPDF
from playwright.sync_api import expect

from tests.fakes import llm as scripts
from tests.support.fake_debate_services import DATA_ROOM
from tests.support.fake_services import QUESTION
from tests.support.files import BROKEN_PDF, build_pdf, build_scanned_pdf, build_zip
from tests.support.service import wait_until
from tests.ui.steps import (
    choose_files,
    click_button,
    download_export,
    drop_file,
    get_displayed_result,
    get_page_path,
)

FERRY_QUESTION = "How long does the Aldermoor ferry take?"
FERRY_TEXT = "The Aldermoor ferry takes 40 minutes to cross the sound."
PHONE_OPTIONS = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}


def build_timetable_pdf():
    document = FPDF()
    document.set_font("helvetica")
    for text in "A fictional timetable of the island's buses.", FERRY_TEXT:
        document.add_page()
        document.cell(text=text)
    return bytes(document.output())


def is_within_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_upload_research_citation_export_and_rerun(offline_service, open_page):
    page = open_page(offline_service, error_statuses=[422])
    expect(page.get_by_text("CITEWELL_MODEL=")).to_be_visible()
    page.get_by_label("Question").fill(FERRY_QUESTION[:20])
    choose_files(
        page, "Choose files", {"timetable.pdf": build_timetable_pdf(), "photo.png": b"\x89PNG\r\n\x1a\n\0\0"}
    )
    expect(page.locator(".rejected")).to_contain_text("photo.png")

    page.reload()
    expect(page.get_by_label("Question")).to_have_value(FERRY_QUESTION[:20])
    expect(page.get_by_label("Remove timetable.pdf")).to_be_visible()
    expect(page.get_by_label("Search the web")).not_to_be_checked()
    page.get_by_label("Question").fill(FERRY_QUESTION)
    page.keyboard.press("Control+Enter")
    result = get_displayed_result(offline_service, page)

    page.locator(".report .cite").first.press("Enter")
    for _ in "opened", "refreshed":
        expect(page.locator("mark")).to_have_text(FERRY_TEXT)
        expect(page.locator(".source")).to_contain_text("2 of 2")
        expect(page.locator(".checks")).to_have_text("The source’s own wording")
        page.reload()
    page.locator("mark").wait_for()
    page.keyboard.press("Escape")
    expect(page.locator(".report .cite").first).to_be_focused()
    page.get_by_role("tab", name="Report").press("ArrowRight")
    expect(page.get_by_role("row", name=FERRY_QUESTION)).to_contain_text("Found")

    assert download_export(page, "Markdown").path().read_text() == result["report"]

    page.get_by_role("link", name="History").click()
    page.get_by_text("Actions").click()
    click_button(page, "Analyse again")
    assert get_displayed_result(offline_service, page)["id"] != result["id"]
    click_button(page, "Delete")
    click_button(page.get_by_role("dialog"), "Delete")
    expect(page.locator(".runs > li")).to_have_count(1)


def test_embedding_progress_is_shown_until_the_collection_is_ready(
    start_service, embedding_server, open_page
):
    service = start_service(**embedding_server.settings)
    embedding_server.gate.clear()
    service.add_documents("stored", {"bus": "The bus leaves at noon.", "tram": "There is no tram."})
    page = open_page(service)
    choose_files(page, "Choose files", {"ferry.txt": FERRY_TEXT})
    progress = page.locator(".index-progress")

    expect(progress).to_contain_text(["Embedding: 0 of 1 passages.", "Embedding: 0 of 2 passages."])
    embedding_server.gate.set()

    expect(progress).to_have_text(["", ""])


def test_adding_files_preserves_existing_rows(offline_service, open_page):
    page = open_page(offline_service, error_statuses=[422])
    choose_files(page, "Choose files", {"ferry.txt": FERRY_TEXT, "empty.txt": ""})
    expect(page.locator(".rejected")).to_contain_text("empty.txt")
    page.get_by_label("Remove ferry.txt").focus()

    drop_file(page.locator(".dropzone"), "bus.txt", "The fictional bus leaves at noon.")
    expect(page.get_by_label("Remove bus.txt")).to_be_visible()
    expect(page.get_by_label("Remove ferry.txt")).to_be_focused()

    choose_files(
        page, "Choose files", {"blank.txt": "", "ferry.txt": FERRY_TEXT, "tram.txt": "There is no tram."}
    )
    page.get_by_label("Dismiss empty.txt").click()
    names = page.locator(".dropzone li > :first-child")
    expect(names).to_have_text(["blank.txt", "bus.txt", "ferry.txt", "tram.txt"])
    expect(page.get_by_label("Remove tram.txt")).to_be_visible()
    page.get_by_label("Remove bus.txt").click()
    for _ in "removed", "refreshed":
        expect(names).to_have_text(["blank.txt", "ferry.txt", "tram.txt"])
        page.reload()


def test_large_upload_shows_remaining_count_and_keeps_rejections_visible(offline_service, open_page):
    page, intercepted_routes = open_page(offline_service, error_statuses=[422]), []
    page.route("**/files", lambda route: intercepted_routes.append(route), times=1)
    notes = {f"{number}.txt": f"The fictional ferry {number} leaves at noon." for number in range(30)}
    choose_files(page, "Choose files", notes | {"empty.txt": ""})
    expect(page.locator(".dropzone")).to_contain_text("31 files still to read")
    wait_until(lambda: page.wait_for_timeout(10) or intercepted_routes)[0].continue_()
    expect(page.locator(".rejected")).to_be_in_viewport()
    expect(page.locator(".dropzone")).not_to_contain_text("still to read")


def test_small_files_are_batched_and_each_row_deletes_its_own_document(offline_service, open_page):
    page, upload_requests = open_page(offline_service), []
    page.on("request", lambda request: request.url.endswith("/files") and upload_requests.append(request))
    choose_files(page, "Choose files", {f"{n}.txt": f"The fictional ferry {n} is blue." for n in range(60)})
    page.get_by_label("Remove 57.txt").click()
    expect(page.locator(".dropzone li")).to_have_count(59)

    [collection] = offline_service.get_json("/v1/collections")["items"]
    documents = offline_service.get_json(f"/v1/collections/{collection['name']}/documents")["items"]
    assert {document["filename"] for document in documents} == {f"{n}.txt" for n in range(60) if n != 57}
    assert len(upload_requests) == 2


def test_archive_is_one_row_and_its_unread_content_reaches_the_result(offline_service, open_page):
    page = open_page(offline_service)
    members = {
        "guide.pdf": build_pdf(FERRY_TEXT, "", ""),
        "a.txt": "Rye.",
        "bad.pdf": BROKEN_PDF,
        "b.txt": "",
    }
    choose_files(
        page, "Choose files", {"room.zip": build_zip(members), "other.zip": build_zip({"c.txt": "Oats."})}
    )
    expect(page.locator(".dropzone")).to_contain_text("room.zip/guide.pdf: No text on pages 2–3.")
    page.get_by_label("Dismiss room.zip/b.txt").click()
    page.get_by_label("Remove other.zip").click()
    expect(page.locator(".dropzone li > :first-child")).to_have_text(["room.zip/bad.pdf", "room.zip"])

    page.get_by_label("Question").fill(FERRY_QUESTION)
    page.keyboard.press("Control+Enter")

    result = get_displayed_result(offline_service, page)
    assert [entry["url"] for entry in result["unread"]] == ["room.zip/guide.pdf", "room.zip/bad.pdf"]
    page.get_by_role("tab", name="Unread").click()
    expect(page.get_by_role("row", name="room.zip/bad.pdf")).to_be_visible()


@pytest.mark.skipif(not shutil.which("tesseract"), reason="tesseract is not installed")
def test_scan_shows_page_progress_and_its_citation_is_marked(offline_service, open_page):
    page = open_page(offline_service)
    choose_files(page, "Choose files", {"scan.pdf": build_scanned_pdf(FERRY_TEXT, *["Rye bread rises."] * 5)})
    page.get_by_text(re.compile(r"Reading: page \d of 6")).wait_for()
    page.get_by_label("Question").fill(FERRY_QUESTION)
    page.keyboard.press("Control+Enter")

    page.locator(".report .cite").first.click(timeout=90_000)

    expect(page.locator(".source")).to_contain_text("This passage is from OCR")


def test_report_is_exported_and_only_a_valid_bundle_is_imported(offline_service, open_page):
    offline_service.add_documents("notes", {"Timetable": FERRY_TEXT})
    page = open_page(
        offline_service,
        get_page_path(offline_service.start_research(FERRY_QUESTION, collections=["notes"])),
        error_statuses=[422],
    )

    assert FERRY_TEXT in download_export(page, "HTML, to print").path().read_text()
    docx_download = download_export(page, "Word")
    assert docx_download.suggested_filename == "how-long-does-the-aldermoor-ferry-take.docx"
    with ZipFile(docx_download.path()) as archive:
        assert FERRY_TEXT.encode() in archive.read("word/document.xml")
    bundle = download_export(page, "Bundle, to verify").path().read_text()

    page.get_by_role("link", name="History").click()
    choose_files(page, "Import a bundle", {"forged.json": bundle.replace("40 minutes", "14 minutes")})
    expect(page.locator(".toast")).to_be_visible()
    choose_files(page, "Import a bundle", {"bundle.json": bundle})
    expect(page.locator(".run-header")).to_contain_text("Imported")
    page.locator(".report .cite").first.click()
    expect(page.locator("mark")).to_have_text(FERRY_TEXT)


def test_each_citation_highlights_its_passage_in_a_long_text_with_surrogate_pairs(offline_service, open_page):
    filler = "# Wildlife\n\n" + "Gulls 🐦 and seals 🦭 rest on the rocks of 𠮷野.\n\n" * 700
    lighthouse_text = "The Harbour Trust built the lighthouse in 1911."
    offline_service.add_documents(
        "notes", {"Island notes": f"{filler}# Boats\n\n{FERRY_TEXT}\n\n{filler}# Sights\n\n{lighthouse_text}"}
    )
    run = offline_service.start_research(f"{FERRY_QUESTION} Who built the lighthouse?", collections=["notes"])
    quotes = [claim["citations"][0]["quote"] for claim in offline_service.get_result(run)["claims"]]
    assert len(set(quotes)) > 1
    page = open_page(offline_service, get_page_path(run), **PHONE_OPTIONS)

    for index, quote in enumerate(quotes):
        page.locator(".report .cite").nth(index).click()
        expect(page.locator("mark")).to_have_text(quote)
        expect(page.locator("mark")).to_be_in_viewport()
        click_button(page, "Close")

    assert is_within_viewport(page)


def test_markup_is_displayed_as_literal_text(start_service, fake_services, open_page):
    markup = (
        f"<script>alert(1)</script> <img src=x onerror=alert(2)> ![i]({fake_services.url}/i.png) "
        "[a](javascript:alert(3)) {{7*7}} ${7*7} **b** [1]"
    )
    fake_services.llm.script["plan"] = lambda call: {
        "brief": markup,
        "angles": [{"question": FERRY_QUESTION, "query": FERRY_QUESTION}],
    }
    fake_services.llm.script["section"] = lambda call: scripts.build_section(
        {"text": f"The Aldermoor ferry shows {markup}", "cites": call.find_citation("onerror")},
        {"text": f"It carries 999 cars {markup}", "cites": call.find_citation("onerror")},
    )
    service = start_service(**fake_services.llm_settings)
    name = "<img src=x onerror=alert(4)>{{7*7}}.txt"
    page = open_page(service)

    def assert_literal_text(selector, text):
        expect(page.locator(selector)).to_contain_text(text)
        assert page.locator("main :is(script, img, a[href^=javascript], a[href$=png])").count() == 0

    drop_file(page.locator(".dropzone"), name, f"The Aldermoor ferry shows {markup} and takes 40 minutes.")
    assert_literal_text(".dropzone", name)
    page.get_by_label("Question").fill(f"{FERRY_QUESTION} {markup}")
    click_button(page, "Start research")
    assert_literal_text(".report", markup)
    assert_literal_text("h1", markup)
    assert page.locator(".report .cite[data-claim]").count() == len(
        get_displayed_result(service, page)["claims"]
    )
    page.locator(".report .cite").first.click()
    assert_literal_text("mark", markup)
    assert_literal_text(".source", name)
    page.get_by_role("tab", name="Rejected").click()
    assert_literal_text(".panel", f"999 cars {markup}")
    page.get_by_role("link", name="History").click()
    assert_literal_text(".runs", markup)

    tag_names = page.evaluate(
        """async (urls) => {
            const { renderUrl } = await import("/static/js/dom.js");
            return urls.map((url) => renderUrl(url).tagName);
        }""",
        ["javascript:alert(1)//https://", "data:text/html,x", "//a.example", "https://a.example/"],
    )
    assert tag_names == ["SPAN", "SPAN", "SPAN", "A"]


def test_api_key_plan_approval_cancel_resume_and_follow_up(start_service, fake_services, open_page):
    service = start_service(**fake_services.settings, api_keys="fund:open-sesame")
    service.http.headers["Authorization"] = "Bearer open-sesame"
    release = fake_services.llm.block_task("outline")
    page = open_page(service, error_statuses=[401])
    page.get_by_label("API key").fill("wrong")
    click_button(page, "Continue")
    expect(page.get_by_text("That key was not accepted.")).to_be_visible()
    page.get_by_label("API key").fill("open-sesame")
    page.keyboard.press("Enter")

    page.get_by_label("Question").fill(QUESTION)
    page.get_by_text("Options").click()
    page.get_by_label("Instructions").fill("For a busy partner.")
    page.get_by_label("approve or edit the plan").check()
    click_button(page, "Start research")
    page.get_by_label("Search for").first.fill("turbines divers spring")
    page.reload()
    click_button(page, "Approve and go on")
    expect(page.locator(".stages [aria-current]")).to_have_text("Write")
    assert "turbines divers spring" in fake_services.queries
    source_count = service.get_json("/v1/runs")["items"][0]["progress"]["sources"]
    expect(page.locator(".progress .description-list div", has_text="Sources")).to_have_text(
        f"Sources{source_count}"
    )

    click_button(page, "Cancel run")
    expect(page.locator(".run-header")).to_contain_text("Cancelled")
    release.set()
    click_button(page, "Resume")
    first = get_displayed_result(service, page)
    assert first["run_config"]["instructions"] == "For a busy partner."
    assert download_export(page, "Markdown").path().read_text() == first["report"]

    page.get_by_label("follow-up").fill("How often do divers clean the turbines?")
    click_button(page, "Ask")
    expect(page.get_by_role("link", name="an earlier run")).to_be_visible()
    assert get_displayed_result(service, page)["run_config"]["follow_up_of"] == first["id"]


def test_debate_view_and_comparison_of_two_runs(start_service, fake_debate_services, open_page):
    service = start_service(**fake_debate_services.settings)
    service.add_documents("room", DATA_ROOM)
    request = {"company": "Frostwick", "collections": ["room"]}
    run = service.http.post("/v1/debates", json=request | {"web": False}).headers["Location"]
    result = service.get_result(run)
    assert result["scores"]["sentiment"]["value"] is None
    page = open_page(service, get_page_path(run))

    expect(page.locator(".verdict-label")).to_have_text("NOGO")
    expect(page.locator(".verdict .sentiment .score")).to_have_text("unknown")
    expect(page.locator(".verdict .overall .score")).to_have_text(
        f"{result['scores']['overall']['value']:.1f}"
    )
    expect(page.locator(".votes tbody tr").first.locator(".badge")).to_have_text(["GO", "NOGO"])
    # Only the markers in the source list have no claim.
    expect(page.locator(".report .cite:not([data-claim])")).to_have_count(len(result["sources"]))
    for tab in "Scores", "Deck", "Transcript":
        page.get_by_role("tab", name=tab).click()
        page.locator(".panel .cite:visible").first.click()
        expect(page.locator("mark")).to_be_visible()
        click_button(page, "Close")
    expect(page.locator(".panel")).to_contain_text("Changed its vote")

    service.get_result(service.http.post("/v1/debates", json=request).headers["Location"])
    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("button", name="Compare")).to_be_disabled()
    for checkbox in page.get_by_label("Compare Frostwick").all():
        checkbox.check()
    click_button(page, "Compare")
    page.reload()
    expect(page.get_by_role("row", name="Sentiment").locator(".score")).to_have_text(["6.0", "unknown"])
    page.set_viewport_size(PHONE_OPTIONS["viewport"])
    assert is_within_viewport(page)


def test_ambiguous_company_is_selected_while_awaiting_input_or_after_failure(
    start_service, fake_debate_services, open_page
):
    website = "https://frostwick.example/"
    fake_debate_services.press = {
        website: "Frostwick makes a wireless fridge sensor that protects vaccines in pharmacies.",
        "https://getfrostwick.test/": "Frostwick makes scented candles from beeswax and lavender.",
    }
    service = start_service(**fake_debate_services.web_settings)
    failed_run = service.http.post("/v1/debates", json={"company": "Frostwick"}).headers["Location"]
    page = open_page(service, "/?kind=debate")
    page.get_by_label("Company", exact=True).fill("Frostwick")
    page.keyboard.press("Enter")

    for _ in "waiting", "failed":
        click_button(page, f"Choose {website}")
        assert get_displayed_result(service, page)["website"] == website
        expect(page.locator(".verdict")).to_contain_text("No verdict")
        page.goto(get_page_path(failed_run))
