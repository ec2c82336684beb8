"""Starts a run from the command line and waits for it to end."""

import asyncio
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from app.cli.client import ApiClient, open_client
from app.cli.embedding import embed_small_collections
from app.cli.output import print_stderr, print_stdout
from app.cli.upload import mirror_paths
from app.config import Settings
from app.errors import CitewellError
from app.schemas.status import ACTIVE_STATES, RunError, Status


async def execute_run(
    settings: Settings,
    server_url: str | None,
    route: str,
    body: dict[str, Any],
    docs: list[Path],
    as_json: bool,
) -> None:
    """Post `body` to `route`, wait for the run and print its report or result. Ctrl-C cancels the run.

    The files under `docs` are mirrored to a collection, which is added to the request.
    """
    body = {name: value for name, value in body.items() if value is not None}
    async with open_client(settings, server_url) as client:
        if client.server_url and not server_url:
            print_stderr(f"note: the server at {client.server_url} executes the run, with its own settings.")
        if docs:
            body["collections"] = [*body.get("collections", []), await mirror_paths(client, docs)]
        await embed_small_collections(client, body.get("collections", []))
        # Shielded, or an early Ctrl-C would leave a run active before its URL is known.
        start_task = asyncio.create_task(client.send_request("POST", route, json=body))
        try:
            run_path = (await asyncio.shield(start_task)).headers["Location"]
            status = await _wait_for_run(client, run_path)
        except asyncio.CancelledError:
            await client.send_request("POST", f"{(await start_task).headers['Location']}/cancel")
            print_stderr("Cancelled.")
            raise
        if status.error:
            if as_json:
                print_stdout(status.model_dump_json())
            raise CitewellError(status.error.code, format_run_error(status.error))
        output = await client.send_request("GET", f"{run_path}/{'result' if as_json else 'report'}")
    print_stdout(output.text)


def format_run_error(error: RunError) -> str:
    candidates = (
        f"\n  --website {candidate.website}  {candidate.name}: {' '.join(candidate.description.split())}"
        for candidate in error.candidates
    )
    return f"{error.message} ({error.code}){''.join(candidates)}"


async def _wait_for_run(client: ApiClient, run_path: str) -> Status:
    """Long-poll `run_path` with a progress spinner until the run is no longer active."""
    headers = {"If-None-Match": "none"}
    with Console(stderr=True).status("starting") as spinner:
        while True:
            response = await client.send_request("GET", run_path, params={"wait": 30}, headers=headers)
            if response.status_code == 200:
                status = Status.model_validate_json(response.content)
                if status.status not in ACTIVE_STATES:
                    return status
                headers["If-None-Match"] = response.headers["ETag"]
                spinner.update(Text(_format_progress(status)))


def _format_progress(status: Status) -> str:
    counts = ", ".join(f"{count} {name}" for name, count in status.progress if count)
    cost = f", ${status.usage.cost_usd:.3f}" if status.usage.cost_usd else ""
    round_suffix = f", round {status.iteration}" if status.iteration > 1 else ""
    return f"{status.phase or status.status}{round_suffix}{': ' if counts else ''}{counts}{cost}"
