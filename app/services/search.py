"""The service for plain search, which returns passages without starting a run."""

from sqlalchemy import Connection

from app.engine.indexes.hybrid_ranker import HybridRanker, RankingRequest
from app.errors import NotFound
from app.schemas.search import SearchHit, SearchRequest, SearchResults
from app.services.collections import require_collection
from app.store import collections
from app.store.database import Database


class SearchService:
    """Searches one of an owner's collections."""

    def __init__(self, database: Database, ranker: HybridRanker) -> None:
        self._database = database
        self._ranker = ranker

    async def search_collection(self, owner: str, name: str, request: SearchRequest) -> SearchResults:
        version = await self._database.execute_read(require_collection, owner, name)
        source_ids = request.document_ids and await self._database.execute_read(
            _resolve_source_ids, version.id, request.document_ids
        )
        questions = [request.query]
        result = await self._ranker.rank_questions(
            RankingRequest(
                questions,
                [version],
                request.limit,
                questions if request.rerank else (),
                source_ids=source_ids,
            )
        )
        ranking = result.rankings[request.query]
        entries = await self._database.execute_read(
            collections.find_document_entries,
            version.id,
            "source_id",
            {hit.passage.source_id for hit in ranking.hits},
        )
        documents = {entry.source_id: entry.document for entry in entries}
        hits = [
            SearchHit(
                document_id=document.id,
                title=document.title,
                filename=document.filename,
                section=hit.passage.section,
                page=hit.passage.page,
                start=hit.passage.start,
                end=hit.passage.end,
                text=hit.passage.text,
                score=hit.score,
            )
            for hit in ranking.hits
            if (document := documents.get(hit.passage.source_id))  # It may have been deleted meanwhile.
        ]
        return SearchResults(
            retrieval="lexical" if result.lexical_reason else "hybrid",
            lexical_reason=result.lexical_reason,
            reranked=result.is_reranked,
            level=ranking.level if hits else "nothing",
            hits=hits,
        )


def _resolve_source_ids(connection: Connection, collection_id: str, document_ids: list[str]) -> list[str]:
    """Return the source IDs of the documents and containers `document_ids`, or raise `NotFound`."""
    entries = [
        entry
        for column in ("id", "container_id")
        for entry in collections.find_document_entries(connection, collection_id, column, document_ids)
    ]
    found_ids = {entry.document.id for entry in entries}
    found_ids |= {entry.document.container.id for entry in entries if entry.document.container}
    if missing_ids := sorted(set(document_ids) - found_ids):
        raise NotFound("document_not_found", f"document_ids: the collection has no {missing_ids[0]!r}.")
    return [entry.source_id for entry in entries]
