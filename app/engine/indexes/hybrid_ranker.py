"""Ranks the passages of collections with the stages that are available: lexical, dense and reranking."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from app.engine.indexes.collections import CollectionIndexes
from app.engine.indexes.embeddings import CollectionEmbeddings
from app.engine.indexes.vector_cache import DimensionMismatch, VectorBlock, compute_similarities
from app.errors import ModelUnavailable
from app.evidence.indexing.filtered_index import FilteredIndex
from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.retrieval.pipeline import Ranking, rank_passages
from app.evidence.retrieval.stages import DenseRetriever, FloatArray, PairScorer, Similarities
from app.providers.retrieval_models.registry import EmbeddingModel, RetrievalModels
from app.schemas.search import LexicalReason
from app.store.collections import CollectionVersion

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RankingRequest:
    """What to rank. `source_ids` restricts the collections' documents. `page_indexes` are never embedded.

    `max_wait_seconds` bounds the wait for a few pending embeddings.
    """

    questions: Sequence[str]
    collections: Sequence[CollectionVersion]
    limit: int
    reranked_questions: Collection[str] = ()
    page_indexes: Sequence[FtsIndex] = ()
    source_ids: Sequence[str] | None = None
    max_wait_seconds: float = 0


class HybridRankings(NamedTuple):
    """Rankings by question. `lexical_reason` is None if the dense stage was used."""

    rankings: dict[str, Ranking]
    lexical_reason: LexicalReason | None
    is_reranked: bool


@dataclass(frozen=True, slots=True)
class _VectorSearch:
    """A `DenseRetriever` for the questions in `query_vectors`."""

    model_name: str
    query_vectors: Mapping[str, FloatArray]
    blocks: Sequence[VectorBlock]
    slots: Collection[int] | None

    def compute_similarities(self, question: str) -> Similarities:
        return compute_similarities(self.blocks, self.query_vectors[question], self.slots)


class HybridRanker:
    """Ranks for runs and for plain search."""

    def __init__(
        self, indexes: CollectionIndexes, embeddings: CollectionEmbeddings, models: RetrievalModels
    ) -> None:
        self._indexes = indexes
        self._embeddings = embeddings
        self._models = models

    async def rank_questions(self, request: RankingRequest) -> HybridRankings:
        try:
            return await self._rank_questions(request)
        except sqlite3.DatabaseError:  # A corrupt index has reset itself and must be rebuilt.
            for version in request.collections:
                self._indexes.invalidate_index(version.id)
            return await self._rank_questions(request)

    async def _rank_questions(self, request: RankingRequest) -> HybridRankings:
        indexes = [await self._indexes.get_index(version) for version in request.collections]
        slots = None
        if (source_ids := request.source_ids) is not None:
            filtered_indexes = [await asyncio.to_thread(FilteredIndex, i, source_ids) for i in indexes]
            indexes, slots = [*filtered_indexes], {slot for index in filtered_indexes for slot in index.slots}
        pair_scorer = await self._load_reranker() if request.reranked_questions else None
        rank = partial(_rank_each_question, request, [*indexes, *request.page_indexes], pair_scorer)
        lexical_reason: LexicalReason = "embeddings_disabled"
        if self._models.embedder:
            try:
                dense = await self._build_vector_search(self._models.embedder, request, slots)
                if dense:
                    return HybridRankings(await asyncio.to_thread(rank, dense), None, bool(pair_scorer))
                is_unavailable = self._embeddings.worker and self._embeddings.worker.is_model_unavailable
                lexical_reason = "model_unavailable" if is_unavailable else "embeddings_pending"
            except ModelUnavailable:
                lexical_reason = "model_unavailable"
            except DimensionMismatch:
                logger.warning(
                    "The embedding server changed its vectors' length. Change EMBEDDING_MODEL too."
                )
                lexical_reason = "model_unavailable"
        # An upload may lock a collection's index for long, so keep it off the thread that runs share.
        return HybridRankings(await asyncio.to_thread(rank, None), lexical_reason, bool(pair_scorer))

    async def _build_vector_search(
        self, model: EmbeddingModel, request: RankingRequest, slots: Collection[int] | None
    ) -> _VectorSearch | None:
        """Return the dense stage, or None if any collection has pending passages."""
        deadline, all_blocks = time.monotonic() + request.max_wait_seconds, []
        for version in request.collections:
            if (blocks := await self._embeddings.load_vectors(version, deadline)) is None:
                return None
            all_blocks += blocks
        query_vectors = {question: await model.embed_query(question) for question in request.questions}
        model_name = model.name if self._models.is_embedder_known else "unknown"
        return _VectorSearch(model_name, query_vectors, all_blocks, slots)

    async def _load_reranker(self) -> PairScorer | None:
        with suppress(ModelUnavailable):
            return await self._models.reranker.load_model() if self._models.reranker else None
        return None


def _rank_each_question(
    request: RankingRequest,
    indexes: Sequence[FtsIndex],
    pair_scorer: PairScorer | None,
    dense: DenseRetriever | None,
) -> dict[str, Ranking]:
    return {
        question: rank_passages(
            question,
            indexes,
            request.limit,
            dense,
            pair_scorer if question in request.reranked_questions else None,
        )
        for question in request.questions
    }
