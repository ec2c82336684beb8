"""Commands that list, show, export and import runs."""

import re
from pathlib import Path

from app.cli.bundles import read_bundle
from app.cli.client import open_client
from app.cli.output import print_stderr, print_stdout, write_stdout
from app.cli.start_run import format_run_error
from app.config import Settings
from app.errors import CitewellError, InvalidInput
from app.schemas.status import RunPage, RunSummary, Status

PAGE_SIZE = 200
MAX_SUBJECT_CHARACTERS = 80
SUFFIX_BY_FORMAT = {"md": ".md", "html": ".html", "docx": ".docx", "bundle": ".json"}


async def list_runs(
    settings: Settings, server_url: str | None, filters: dict[str, str | None], limit: int, as_json: bool
) -> None:
    runs: list[RunSummary] = []
    cursor = None
    async with open_client(settings, server_url) as client:
        while len(runs) < limit:
            params = filters | {"cursor": cursor, "limit": str(min(PAGE_SIZE, limit - len(runs)))}
            response = await client.send_request(
                "GET", "/v1/runs", params={k: v for k, v in params.items() if v}
            )
            page = RunPage.model_validate_json(response.content, extra="ignore")
            runs += page.items
            if not (cursor := page.next_cursor):
                break
    if as_json:
        print_stdout(RunPage(items=runs, next_cursor=cursor).model_dump_json())
    elif runs:
        print_stdout("\n".join(map(_format_run_row, runs)))
    else:
        print_stderr("No runs found.")


def _format_run_row(run: RunSummary) -> str:
    subject = " ".join(run.subject.split())
    subject = subject[:MAX_SUBJECT_CHARACTERS] + ("…" if subject[MAX_SUBJECT_CHARACTERS:] else "")
    state = run.outcome if run.outcome in ("partial", "no_evidence") else run.status
    created_at = f"{run.created_at.astimezone():%Y-%m-%d %H:%M}"
    return (
        f"{run.id}  {created_at}  {run.kind:8}  {state:14}  {'(imported) ' if run.imported else ''}{subject}"
    )


def _build_run_path(run_id: str) -> str:
    if not re.fullmatch(r"\w+", run_id, re.ASCII):
        raise InvalidInput("invalid_request", f"{run_id!r} is not a run ID. `citewell runs` lists them.")
    return f"/v1/runs/{run_id}"


async def show_run(settings: Settings, server_url: str | None, run_id: str, as_json: bool) -> None:
    run_path = _build_run_path(run_id)
    async with open_client(settings, server_url) as client:
        response = await client.send_request("GET", run_path)
        status = Status.model_validate_json(response.content, extra="ignore")
        if as_json and status.status != "completed":
            print_stdout(response.text)
        if status.error:
            raise CitewellError(status.error.code, format_run_error(status.error))
        print_stdout(
            (await client.send_request("GET", f"{run_path}/{'result' if as_json else 'report'}")).text
        )


async def export_run(
    settings: Settings,
    server_url: str | None,
    run_id: str,
    format: str | None,
    output_path: Path | None,
    force: bool,
) -> None:
    run_path = _build_run_path(run_id)
    format = format or _infer_format(output_path)
    async with open_client(settings, server_url) as client:
        resource = "bundle" if format == "bundle" else f"report?format={format}"
        content = (await client.send_request("GET", f"{run_path}/{resource}")).content
    if output_path == Path("-"):
        write_stdout(content)
    else:
        _save_file(content, output_path or Path(f"citewell-{run_id}{SUFFIX_BY_FORMAT[format]}"), force)


def _infer_format(output_path: Path | None) -> str:
    output_suffix = (output_path.suffix.lower() if output_path else "") or ".html"
    for format, suffix in SUFFIX_BY_FORMAT.items():
        if suffix == output_suffix:
            return format
    message = f"Pass --format, or an output path that ends in one of {' '.join(SUFFIX_BY_FORMAT.values())}."
    raise InvalidInput("invalid_request", f"{message} For a PDF, print the HTML file.")


def _save_file(content: bytes, path: Path, force: bool) -> None:
    try:
        with path.open("wb" if force else "xb") as file:
            file.write(content)
    except FileExistsError:
        raise InvalidInput("file_exists", f"{path} exists. Pass --force to replace it.") from None
    except OSError as error:
        raise InvalidInput("cannot_write", f"Cannot write {path}: {error.strerror}.") from None
    write_stdout(bytes(path) + b"\n")


async def import_run(settings: Settings, server_url: str | None, bundle_path: Path, as_json: bool) -> None:
    content = read_bundle(bundle_path)
    async with open_client(settings, server_url) as client:
        response = await client.send_request(
            "POST", "/v1/runs/import", content=content, headers={"Content-Type": "application/json"}
        )
    print_stdout(response.text if as_json else response.json()["id"])
