"""`citewell search`: prints a collection's best passages for a query."""

from typing import Any

from app.cli.client import open_client
from app.cli.collections import validate_collection_name
from app.cli.embedding import embed_small_collections
from app.cli.output import print_stderr, print_stdout, strip_control_characters
from app.config import Settings
from app.schemas.search import LEXICAL_NOTICES, SearchHit, SearchResults

_LEVEL_NOTICES = {
    "closest": "No passage seems to answer the query. These are the closest.",
    "nothing": "The collection does not seem to cover the query.",
}


async def search_collection(
    settings: Settings, server_url: str | None, collection: str, body: dict[str, Any], as_json: bool
) -> None:
    validate_collection_name(collection)
    async with open_client(settings, server_url) as client:
        await embed_small_collections(client, [collection])
        response = await client.send_request("POST", f"/v1/collections/{collection}/search", json=body)
    if as_json:
        print_stdout(response.text)
        return
    results = SearchResults.model_validate_json(response.content, extra="ignore")
    for notice in filter(
        None, (LEXICAL_NOTICES.get(results.lexical_reason), _LEVEL_NOTICES.get(results.level))
    ):
        print_stderr(f"note: {notice}")
    if results.hits:
        print_stdout("\n\n".join(_format_hit(rank, hit) for rank, hit in enumerate(results.hits, 1)))


def _format_hit(rank: int, hit: SearchHit) -> str:
    location = filter(
        None, (hit.filename or hit.title, hit.section, f"page {hit.page}" if hit.page else None)
    )
    lines = [f"{rank}. {', '.join(dict.fromkeys(location))} ({hit.score:.2f})", *hit.text.splitlines()]
    return strip_control_characters("\n   ".join(lines))
