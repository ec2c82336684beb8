"""The commands that change a collection: `add`, `reparse`, `embed` and `dismiss`."""

import json
import re
from collections import Counter
from pathlib import Path

from app.cli.client import open_client
from app.cli.embedding import (
    MODEL_UNAVAILABLE_MESSAGE,
    embed_new_documents,
    get_collection,
    wait_for_embeddings,
)
from app.cli.output import print_stderr, print_stdout
from app.cli.upload import CollectionSync
from app.cli.upload_progress import ProgressBar, print_document_notes, send_upload
from app.config import Settings
from app.errors import CitewellError, InvalidInput
from app.schemas.base import COLLECTION_NAME_PATTERN


async def add_paths(
    settings: Settings, server_url: str | None, collection: str, paths: list[Path], as_json: bool
) -> None:
    validate_collection_name(collection)
    async with open_client(settings, server_url) as client:
        counts = await CollectionSync(client, collection, mirror=False).sync_paths(paths)
        await embed_new_documents(client, collection)
    _print_counts(collection, counts, as_json)


async def reparse_originals(
    settings: Settings, server_url: str | None, collection: str, as_json: bool
) -> None:
    validate_collection_name(collection)
    async with open_client(settings, server_url) as client:
        with ProgressBar("Reading files", 1) as progress_bar:
            results = await send_upload(client, f"/v1/collections/{collection}/reparse", progress_bar)
        await embed_new_documents(client, collection)
    counts: Counter[str] = Counter()
    for result in results:
        for document in result.added:
            counts[document.change] += 1
            print_document_notes(document.title, document)
        for rejection in result.rejected:
            counts["rejected"] += 1
            print_stderr(f"skipped {rejection.name}: {rejection.reason}")
    _print_counts(collection, counts, as_json)


async def embed_collection(
    settings: Settings, server_url: str | None, collection: str, as_json: bool
) -> None:
    validate_collection_name(collection)
    async with open_client(settings, server_url) as client:
        state = await wait_for_embeddings(client, await get_collection(client, collection))
    if state.passages is None:
        raise InvalidInput("invalid_setting", "CITEWELL_EMBEDDING_MODEL is none, so nothing is embedded.")
    if state.index_status != "ready":
        raise CitewellError("model_unavailable", MODEL_UNAVAILABLE_MESSAGE)
    print_stdout(
        state.model_dump_json() if as_json else f"{collection}: {state.passages:,} passages embedded"
    )


async def dismiss_rejections(
    settings: Settings, server_url: str | None, collection: str, filenames: list[str]
) -> None:
    validate_collection_name(collection)
    async with open_client(settings, server_url) as client:
        for params in [{"filename": filename} for filename in filenames] or [{}]:
            await client.send_request("DELETE", f"/v1/collections/{collection}/rejections", params=params)


def validate_collection_name(collection: str) -> None:
    if not re.fullmatch(COLLECTION_NAME_PATTERN, collection):
        raise InvalidInput("invalid_request", "A collection's name is up to 64 letters, digits, - and _.")


def _print_counts(collection: str, counts: Counter[str], as_json: bool) -> None:
    totals = {outcome: counts[outcome] for outcome in ("new", "replaced", "unchanged", "rejected")}
    summary = ", ".join(f"{count} {outcome}" for outcome, count in totals.items())
    print_stdout(json.dumps(totals) if as_json else f"{collection}: {summary}")
