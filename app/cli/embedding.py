"""Waits for the embeddings of collections, with a progress bar."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from app.cli.client import ApiClient
from app.cli.output import print_stderr
from app.errors import NotFound
from app.schemas.base import COLLECTION_NAME_PATTERN
from app.schemas.collections import Collection

# With no server, a command embeds a collection only if it has at most this many pending passages.
MAX_FOREGROUND_PASSAGES = 1000
MAX_FOREGROUND_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.2
MODEL_UNAVAILABLE_MESSAGE = "The embedding model is unavailable; `citewell doctor` shows why."


async def get_collection(client: ApiClient, name: str) -> Collection:
    response = await client.send_request("GET", f"/v1/collections/{name}")
    return Collection.model_validate_json(response.content, extra="ignore")


async def wait_for_embeddings(client: ApiClient, collection: Collection) -> Collection:
    """Poll until `collection` is ready or the model is unavailable, and return its last state."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task_id = progress.add_task(f"Embedding {collection.name}")
    if collection.index_detail == "downloading_model":
        print_stderr("Downloading the retrieval models, which is done once.")
    try:
        while collection.index_status == "indexing" and collection.index_detail != "model_unavailable":
            if collection.index_detail != "downloading_model":  # The download draws its own progress bars.
                progress.update(task_id, total=collection.passages, completed=collection.embedded_passages)
                progress.start()
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            collection = await get_collection(client, collection.name)
    finally:
        if progress.live.is_started:
            progress.stop()
    return collection


async def embed_small_collections(client: ApiClient, names: Sequence[str]) -> None:
    """With no server, embed the small collections among `names`, for at most `MAX_FOREGROUND_SECONDS`."""
    if client.server_url:
        return
    # The command's own request reports a missing collection or an invalid name.
    with suppress(TimeoutError, NotFound):
        async with asyncio.timeout(MAX_FOREGROUND_SECONDS):
            for name in filter(re.compile(COLLECTION_NAME_PATTERN).fullmatch, names):
                collection = await get_collection(client, name)
                if (collection.passages or 0) - (
                    collection.embedded_passages or 0
                ) <= MAX_FOREGROUND_PASSAGES:
                    await wait_for_embeddings(client, collection)


async def embed_new_documents(client: ApiClient, name: str) -> None:
    """Call `embed_small_collections` after an upload, and print how many passages are still pending."""
    await embed_small_collections(client, [name])
    collection = await get_collection(client, name)
    if collection.index_status == "ready":
        return
    if collection.index_detail == "model_unavailable":
        advice = MODEL_UNAVAILABLE_MESSAGE
    elif client.server_url:
        advice = f"The server is embedding the rest; `citewell embed {name}` shows its progress."
    else:
        advice = f"Run `citewell embed {name}` or `citewell serve` to embed the rest."
    counts = f"{collection.embedded_passages:,} of {collection.passages:,} passages are embedded"
    print_stderr(f"note: {counts}, so searches match only words for now. {advice}")
