"""The commands and options of `citewell`. Imports are lazy, so that `--help` is fast."""

from pathlib import Path
from typing import Annotated, Literal

import typer

lazy from app.cli import server as server_module
lazy from app.cli.bootstrap import run_command
lazy from app.cli.bundles import verify_file
lazy from app.cli.collections import add_paths, dismiss_rejections, embed_collection, reparse_originals
lazy from app.cli.doctor import run_diagnostics
lazy from app.cli.mcp import serve_stdio
lazy from app.cli.models import download_models
lazy from app.cli.output import exit_on_error
lazy from app.cli.runs import export_run, import_run, list_runs, show_run
lazy from app.cli.search import search_collection
lazy from app.cli.start_run import execute_run

cli = typer.Typer(
    help="Research whose every claim can be checked against a stored source.",
    epilog="Exit codes: 0 done, 1 failed, 2 bad input, 3 server unreachable, 4 the run has not finished.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
models_cli = typer.Typer(
    help="Manage the local retrieval models.", no_args_is_help=True, rich_markup_mode=None
)
cli.add_typer(models_cli, name="models")

DocsOption = Annotated[
    list[Path] | None,
    typer.Option("--docs", exists=True, metavar="PATH", help="A file or directory to use. Repeatable."),
]
CollectionsOption = Annotated[
    list[str] | None, typer.Option("--collection", metavar="NAME", help="Repeatable.")
]
UrlsOption = Annotated[
    list[str] | None, typer.Option("--url", metavar="URL", help="A page to read. Repeatable.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ServerOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Use this server. Its key is read from CITEWELL_SERVER_KEY."),
]
BundleArgument = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]


@cli.command("serve")
def serve_http(host: str = "127.0.0.1", port: Annotated[int, typer.Option(min=0, max=65535)] = 8000) -> None:
    """Start the service."""
    run_command(lambda settings: server_module.run_server(settings, host, port), serving=True)


@cli.command("worker")
def start_worker() -> None:
    """Execute queued runs, without serving HTTP. Any number can share a PostgreSQL database."""
    run_command(server_module.run_worker, serving=True)


@cli.command("mcp")
def serve_mcp(server: ServerOption = None) -> None:
    """Offer research as tools to an agent, by MCP on standard input and output."""
    run_command(lambda settings: serve_stdio(settings, server))


@cli.command("research")
def run_research(
    question: str,
    docs: DocsOption = None,
    collections: CollectionsOption = None,
    urls: UrlsOption = None,
    web: Annotated[
        bool | None, typer.Option(help="Search external providers. On unless other sources are given.")
    ] = None,
    depth: Literal["quick", "standard", "deep"] | None = None,
    max_words: int | None = None,
    instructions: Annotated[
        str | None, typer.Option(help="The report's audience and format. Needs a model.")
    ] = None,
    follow_up_of: Annotated[
        str | None, typer.Option(metavar="RUN", help="Start from this completed run's sources.")
    ] = None,
    as_json: JsonOption = False,
    server: ServerOption = None,
) -> None:
    """Research a question and print the report."""
    body = {
        "question": question,
        "collections": collections,
        "urls": urls,
        "web": web,
        "depth": depth,
        "max_words": max_words,
        "instructions": instructions,
        "follow_up_of": follow_up_of,
    }
    run_command(lambda settings: execute_run(settings, server, "/v1/research", body, docs or [], as_json))


@cli.command("debate")
def run_debate(
    company: str,
    website: Annotated[
        str | None, typer.Option(metavar="URL", help="The company's website, to disambiguate its name.")
    ] = None,
    sector: str | None = None,
    thesis: Annotated[str | None, typer.Option(help="What the fund invests in, and avoids.")] = None,
    docs: DocsOption = None,
    collections: CollectionsOption = None,
    urls: UrlsOption = None,
    web: Annotated[bool, typer.Option(help="Search external providers.")] = True,
    risk_tolerance: Literal["risk_neutral", "risk_averse"] | None = None,
    mode: Literal["debate", "judge"] | None = None,
    max_rounds: int | None = None,
    as_json: JsonOption = False,
    server: ServerOption = None,
) -> None:
    """Debate a startup and print the memo."""
    body = {
        "company": company,
        "website": website,
        "sector": sector,
        "thesis": thesis,
        "collections": collections,
        "urls": urls,
        "web": web,
        "risk_tolerance": risk_tolerance,
        "mode": mode,
        "max_rounds": max_rounds,
    }
    run_command(lambda settings: execute_run(settings, server, "/v1/debates", body, docs or [], as_json))


@cli.command("add")
def add_files(
    collection: str,
    paths: Annotated[list[Path], typer.Argument(exists=True)],
    as_json: JsonOption = False,
    server: ServerOption = None,
) -> None:
    """Add files and directories to a collection. Unchanged files are skipped."""
    run_command(lambda settings: add_paths(settings, server, collection, paths, as_json))


@cli.command("search")
def run_search(
    collection: str,
    query: str,
    limit: int = 10,
    document_ids: Annotated[
        list[str] | None, typer.Option("--document", metavar="ID", help="Search only this one. Repeatable.")
    ] = None,
    rerank: Annotated[bool, typer.Option(help="Use the reranker, which is more accurate and slower.")] = True,
    as_json: JsonOption = False,
    server: ServerOption = None,
) -> None:
    """Print a collection's best passages for a query, with no run and no LLM."""
    body = {"query": query, "limit": limit, "document_ids": document_ids, "rerank": rerank}
    run_command(lambda settings: search_collection(settings, server, collection, body, as_json))


@cli.command("embed")
def run_embedding(collection: str, as_json: JsonOption = False, server: ServerOption = None) -> None:
    """Embed a collection's pending passages, or wait for the server to, with a progress bar."""
    run_command(lambda settings: embed_collection(settings, server, collection, as_json))


@models_cli.command("download")
def run_model_download() -> None:
    """Download the embedding model and the reranker to CITEWELL_MODEL_CACHE_DIR."""
    run_command(download_models)


@cli.command("reparse")
def reparse_collection(collection: str, as_json: JsonOption = False, server: ServerOption = None) -> None:
    """Parse a collection again from its stored originals. Existing reports keep their text."""
    run_command(lambda settings: reparse_originals(settings, server, collection, as_json))


@cli.command("dismiss")
def dismiss_files(
    collection: str, names: Annotated[list[str] | None, typer.Argument()] = None, server: ServerOption = None
) -> None:
    """Stop listing a collection's rejected files as unread: those in NAMES, or all of them."""
    run_command(lambda settings: dismiss_rejections(settings, server, collection, names or []))


@cli.command("runs")
def print_runs(
    kind: Literal["research", "debate"] | None = None,
    status: Literal["queued", "running", "awaiting_input", "completed", "failed", "cancelled"] | None = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: JsonOption = False,
    server: ServerOption = None,
) -> None:
    """List runs, newest first."""
    run_command(
        lambda settings: list_runs(settings, server, {"kind": kind, "status": status}, limit, as_json)
    )


@cli.command("show")
def print_report(run_id: str, as_json: JsonOption = False, server: ServerOption = None) -> None:
    """Print a run's report, or why it has none."""
    run_command(lambda settings: show_run(settings, server, run_id, as_json))


@cli.command("export")
def save_run(
    run_id: str,
    format: Annotated[
        Literal["md", "html", "docx", "bundle"] | None,
        typer.Option(help="Default: inferred from the output's suffix, or else html."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", dir_okay=False, allow_dash=True, help="The output file, or - for stdout."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    server: ServerOption = None,
) -> None:
    """Save a run as Markdown, HTML, DOCX or a bundle."""
    run_command(lambda settings: export_run(settings, server, run_id, format, output, force))


@cli.command("verify")
def verify_bundle(bundle: BundleArgument, as_json: JsonOption = False) -> None:
    """Verify a bundle, with no server or network."""
    with exit_on_error():
        verify_file(bundle, as_json)


@cli.command("import")
def import_bundle(bundle: BundleArgument, as_json: JsonOption = False, server: ServerOption = None) -> None:
    """Verify a bundle, store it as a run and print the run's ID."""
    run_command(lambda settings: import_run(settings, server, bundle, as_json))


@cli.command("doctor")
def run_doctor(as_json: JsonOption = False) -> None:
    """Test the LLM and each search provider with one small call."""
    run_command(lambda settings: run_diagnostics(settings, as_json))
