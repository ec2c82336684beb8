"""The benchmark groups. Each takes `scale`, which is 1 for the small input and 10 for the large one."""

import json
from contextlib import ExitStack

from benchmarks.speed.questions import MEASURED_QUESTIONS
from benchmarks.wide import inputs
from benchmarks.wide.browser import CHROMIUM_PATH, open_browser_tab
from benchmarks.wide.files import FILE_CASES
from benchmarks.wide.interfaces import Server, run_citewell, start_stdio_mcp
from tests.support.fake_debate_services import DATA_ROOM, FakeDebateServices
from tests.ui.steps import choose_files

QUESTION = "How are transactions, locks and commits handled when an error occurs?"
JSON_HEADERS = {"Content-Type": "application/json"}


def warm_up_server(server):
    """Make `server` load its lazy imports before any measurement, and return the path of a finished run."""
    server.send_request(
        "POST", "/v1/collections/warm/files", files={"files": ("warm.pdf", inputs.build_pdf(20))}
    )
    run = server.wait_for_success(server.start_research(QUESTION, collections=["warm"], max_words=100))
    for part in "report?format=docx", "report?format=html", "page":
        server.send_request("GET", f"{run}/{part}")
    server.call_tool("list_collections")
    return run


def _run_mcp_research(call_tool, collection):
    run = call_tool("start_research", question=QUESTION, collections=[collection])["run_id"]
    assert call_tool("get_run", run_id=run)["status"] == "completed"


def _read_all_pages(call_tool, name, **arguments):
    offset = 0
    while offset is not None:
        offset = call_tool(name, offset=offset, **arguments)["next_offset"]


def measure_pdf(meter, scale, directory, fake_services, settings):
    (directory / "book.pdf").write_bytes(pdf_bytes := inputs.build_pdf(100 * scale))
    with Server(directory, **settings) as server:
        warm_up_server(server)
        with meter("Add a PDF of 100 or 1,000 pages", "HTTP, page", server):
            server.send_request(
                "POST", "/v1/collections/book/files", files={"files": ("book.pdf", pdf_bytes)}
            )
        with meter("Add a PDF of 100 or 1,000 pages", "CLI", server):
            server.run_cli("add", "again", "book.pdf")
        with meter("Research in the PDF", "HTTP, page", server):
            run = server.wait_for_success(server.start_research(QUESTION, collections=["book"]))
        with meter("Open the PDF from a citation", "HTTP, page", server):
            server.send_request(
                "GET", f"{run}/sources/{server.get_json(f'{run}/result')['sources'][0]['id']}"
            )
        with meter("Open the PDF from a citation", "MCP", server):
            server.call_tool("open_citation", run_id=run.rpartition("/")[2], number=1)
        if CHROMIUM_PATH:
            with open_browser_tab(server) as tab:
                tab.open_path(run, ".report")
                with meter("Open the PDF from a citation", "browser", server):
                    tab.click_and_wait(".report .cite", "mark")
        with meter("Dossier from the PDF", "HTTP, page", server):
            status = server.wait_for_run(server.start_debate("PostgreSQL", collections=["book"], web=False))
            assert status["status"] == "completed", status
    with start_stdio_mcp(directory, **settings) as call_tool:
        call_tool("list_collections")
        with meter("Read all of the PDF's text", "MCP, stdio"):
            _read_all_pages(call_tool, "read_source", run_id=run.rpartition("/")[2], number=1)
    with meter("Add and research the PDF, with no server", "CLI"):
        run_citewell(directory, "research", QUESTION, "--docs", "book.pdf", **settings)


def measure_files(meter, scale, directory, fake_services, settings):
    for label, name, build, size in FILE_CASES:
        # Use a new server for each file, because a parser process retains memory from earlier files.
        with Server(directory / name, **settings) as server:
            server.send_request("POST", "/v1/collections/warm/files", files={"files": (name, build(20))})
            upload = {"files": (name, build(size * scale))}
            with meter(f"Add {label}", "HTTP, page", server):
                server.send_request("POST", f"/v1/collections/{name.replace('.', '-')}/files", files=upload)


def measure_uploads(meter, scale, directory, fake_services, settings):
    if not CHROMIUM_PATH:
        return
    text_files = {
        f"note-{n}.txt": f"Note {n}. {text}" for n, text in enumerate(inputs.sample_paragraphs(100 * scale))
    }
    with Server(directory, **settings) as server, open_browser_tab(server) as tab:
        warm_up_server(server)
        with meter("Add 100 or 1,000 short files", "browser", server):
            choose_files(tab.page, "Choose files", text_files)
            tab.wait_for_elements(".dropzone li button", len(text_files))
        tab.page.evaluate("sessionStorage.clear()")
        for name, text in text_files.items():
            server.add_documents(name.removesuffix(".txt"), {name: text})
        with meter("Choose among 100 or 1,000 collections", "browser", server):
            tab.open_path("/", ".options")
            tab.click_and_wait(".options summary", ".options[open] .files li", len(text_files))


def measure_collection(meter, scale, directory, fake_services, settings):
    documents = inputs.build_documents(10_000 * scale)
    body = json.dumps({"documents": [{"id": t, "title": t, "text": text} for t, text in documents.items()]})
    (directory / "notes").mkdir()
    for title, text in documents.items():
        (directory / "notes" / f"{title}.txt").write_text(text)
    cli_arguments = "research", QUESTION, "--docs", "notes"
    with Server(directory, **settings) as server:
        warm_up_server(server)
        with meter("Add 10,000 or 100,000 passages", "HTTP", server):
            server.send_request("POST", "/v1/collections/notes/documents", content=body, headers=JSON_HEADERS)
        with meter("Add 10,000 or 100,000 passages", "CLI", server):
            server.run_cli(*cli_arguments)
        with meter("Add them again, unchanged", "CLI", server):
            server.run_cli(*cli_arguments)
        with meter("Research in them", "HTTP, page", server):
            server.wait_for_success(server.start_research(QUESTION, collections=["notes"]))
        with meter("Research in them", "CLI", server):
            server.run_cli("research", QUESTION, "--collection", "notes")
        with meter("Research in them", "MCP", server):
            _run_mcp_research(server.call_tool, "notes")
        with meter("Research in them", "Responses", server):
            server.create_response(QUESTION, "notes", stream=True)
        with meter("List their documents", "HTTP", server):
            server.send_request("GET", "/v1/collections/notes/documents?limit=10000")
        with meter("Add one more document", "HTTP", server):
            server.add_documents("notes", {"More": "The fictional ferry leaves at noon."})
        with meter("Delete one document", "HTTP, page", server):
            server.send_request("DELETE", "/v1/collections/notes/documents/Notes 1")
        for file in sorted((directory / "notes").iterdir())[::10]:
            file.write_text(f"{file.read_text()}\n\nThe fictional ferry leaves at noon.")
        with meter("Replace a tenth of them", "CLI", server):
            server.run_cli(*cli_arguments)
        for file in sorted((directory / "notes").iterdir())[::10]:
            file.unlink()
        with meter("Remove a tenth of them", "CLI", server):
            server.run_cli(*cli_arguments)
        name = next(
            c["name"] for c in server.get_json("/v1/collections")["items"] if c["name"].startswith("docs")
        )
        with meter("Delete the collection", "HTTP, page", server):
            server.send_request("DELETE", f"/v1/collections/{name}")
    for index_file in (directory / "data").rglob("*.index"):
        index_file.unlink()
    with Server(directory, **settings) as server, meter("Research, rebuilding a lost index", "HTTP", server):
        server.wait_for_success(server.start_research(QUESTION, collections=["notes"]))
    with start_stdio_mcp(directory, **settings) as call_tool:
        _run_mcp_research(call_tool, "warm")
        with meter("Research in them, with no server", "MCP, stdio"):
            _run_mcp_research(call_tool, "notes")


def measure_sources(meter, scale, directory, fake_services, settings):
    urls = inputs.select_page_urls(fake_services, 50 * scale)
    request = {"urls": urls, "max_sources": 50 * scale, "max_words": 1000 * scale}
    fake_services.reset_state(inline=False)
    with Server(directory, fetch_allow_hosts="127.0.0.1", **settings) as server:
        warm_up_server(server)
        with meter("Run on 50 or 500 pages, no LLM", "HTTP, page", server):
            server.wait_for_success(server.start_research(QUESTION, **request))
    with Server(directory, **settings | fake_services.settings) as server:
        server.wait_for_success(server.start_research(MEASURED_QUESTIONS[0]))
        with meter("The same by an LLM, in 1,000 or 10,000 words", "HTTP, page", server):
            run = server.wait_for_success(server.start_research(MEASURED_QUESTIONS[1], **request))
        with meter("Follow it up", "HTTP, page", server):
            server.wait_for_success(
                server.start_research(MEASURED_QUESTIONS[2], follow_up_of=run.rpartition("/")[2])
            )
    with start_stdio_mcp(directory, **settings) as call_tool:
        call_tool("list_collections")
        with meter("Read all of its report", "MCP, stdio"):
            _read_all_pages(call_tool, "read_report", run_id=run.rpartition("/")[2])
    with Server(directory, **settings) as server:
        warm_up_server(server)
        _measure_read_and_export(meter, server, run)


def _measure_read_and_export(meter, server, run):
    run_id = run.rpartition("/")[2]
    with meter("Read its result", "HTTP", server):
        server.send_request("GET", f"{run}/result")
    with meter("Read its result", "page", server):
        server.send_request("GET", f"{run}/page")
    if CHROMIUM_PATH:
        with open_browser_tab(server) as tab, meter("Read its result", "browser", server):
            tab.open_path(run, ".report")
    with meter("Read its result", "CLI", server):
        server.run_cli("show", run_id)
    with meter("Read its result", "MCP", server):
        server.call_tool("read_report", run_id=run_id)
    with meter("Read its result", "Responses", server):
        server.send_request("GET", f"/v1/responses/{run_id}")
    with meter("Read its audit", "HTTP", server):
        server.send_request("GET", f"{run}/audit")
    for export_format, name in {
        "md": "Markdown",
        "html": "HTML",
        "docx": "DOCX",
        "bundle": "a bundle",
    }.items():
        part = "bundle" if export_format == "bundle" else f"report?format={export_format}"
        with meter(f"Export it as {name}", "HTTP, page", server):
            export = server.send_request("GET", f"{run}/{part}")
    with meter("Export it as a bundle", "CLI", server):
        server.run_cli("export", run_id, "-o", "bundle.json")
    with meter("Verify the bundle", "CLI"):
        run_citewell(server.directory, "verify", "bundle.json")
    with meter("Import the bundle", "HTTP, page", server):
        server.send_request("POST", "/v1/runs/import", content=export.content, headers=JSON_HEADERS)
    with meter("Delete the run", "HTTP, page", server):
        server.send_request("DELETE", run)


def measure_debate(meter, scale, directory, fake_services, settings):
    with (
        FakeDebateServices() as debate_services,
        Server(directory, **settings | debate_services.settings) as server,
    ):
        warm_up_server(server)
        server.add_documents("example", DATA_ROOM)
        server.run_debate(collections=["example"])
        server.add_documents("room", inputs.build_data_room(10 * scale))
        with meter("Debate by an LLM, on 10 or 100 documents", "HTTP, page", server):
            run = server.wait_for_success(server.start_debate(collections=["room"]))
        assert server.get_json(f"{run}/result")["verdict"]
        with meter("Export its memo in all four forms", "HTTP, page", server):
            for part in "report?format=md", "report?format=html", "report?format=docx", "bundle":
                server.send_request("GET", f"{run}/{part}")
        if not CHROMIUM_PATH:
            return
        other_runs = [server.wait_for_success(server.start_debate(collections=["room"])) for _ in range(3)]
        with open_browser_tab(server) as tab:
            with meter("Open its memo, transcript and deck checks", "browser", server):
                tab.open_path(run, ".report")
                tab.click_and_wait("#tab-transcript", "[aria-labelledby=tab-transcript]")
                tab.click_and_wait("#tab-deck", ".deck")
            query = "&".join(f"run={run_path.rpartition('/')[2]}" for run_path in [run, *other_runs])
            with meter("Compare four such debates", "browser", server):
                tab.open_path(f"/compare?{query}", ".compare")


def measure_history(meter, scale, directory, fake_services, settings):
    with Server(directory, **settings) as server:
        run = warm_up_server(server)
    inputs.copy_run(server, run.rpartition("/")[2], 5_000 * scale)
    with ExitStack() as stack, meter("Start on 5,000 or 50,000 stored runs", "MCP, stdio"):
        stack.enter_context(start_stdio_mcp(directory, **settings))("list_runs")
    with meter("Start on 5,000 or 50,000 stored runs", "HTTP"):
        server = Server(directory, **settings)
        server.get_json("/v1/runs")
    with server:
        warm_up_server(server)
        with meter("List them", "HTTP, page", server):
            server.get_json("/v1/runs")
        with meter("List them", "CLI", server):
            server.run_cli("runs")
        with meter("List them", "MCP", server):
            server.call_tool("list_runs")
        if CHROMIUM_PATH:
            _measure_history_page(meter, scale, server)
        with meter("List them by a status or kind that none has", "HTTP, page", server):
            server.get_json("/v1/runs?status=failed")
            server.get_json("/v1/runs?kind=debate")
        with meter("List them by the status that all have", "HTTP, page", server):
            server.get_json("/v1/runs?status=completed")
        with meter("Read the metrics", "HTTP", server):
            server.send_request("GET", "/metrics")
        with meter("Run one more", "HTTP, page", server):
            server.wait_for_success(server.start_research(QUESTION, collections=["warm"]))
        with meter("Run one more", "Responses", server):
            server.create_response(QUESTION, "warm")
        with meter("Delete one", "HTTP, page", server):
            server.send_request("DELETE", run)


def _measure_history_page(meter, scale, server):
    with open_browser_tab(server) as tab:
        with meter("List them", "browser", server):
            tab.open_path("/runs", ".runs > li")
        page_size = tab.page.locator(".runs > li").count()
        with meter("Show older runs, 4 or 40 times", "browser", server):
            for click_count in range(1, 4 * scale + 1):
                tab.click_and_wait(".runs + div button", ".runs > li", page_size * (1 + click_count))


GROUPS = {
    "pdf": measure_pdf,
    "files": measure_files,
    "uploads": measure_uploads,
    "collection": measure_collection,
    "sources": measure_sources,
    "debate": measure_debate,
    "history": measure_history,
}
