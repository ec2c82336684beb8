"""Indexes the collections in this process, and gives them the model stages."""

from pathlib import Path

from platformdirs import user_cache_path

from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_schema import POSITION_BITS
from app.evidence.retrieval.stages import DEFAULT_EMBEDDING_MODEL, DEFAULT_RERANKER_MODEL
from benchmarks.ranking.cached_stages import CachedModel, InMemoryRetriever
from benchmarks.ranking.corpora import load_sources


class Collections:
    """Builds each collection's index and dense stage on first use."""

    def __init__(
        self, cache_directory, embedding_model=DEFAULT_EMBEDDING_MODEL, reranker_model=DEFAULT_RERANKER_MODEL
    ):
        self.pair_scorer = CachedModel(reranker_model, cache_directory)
        self._embedder = CachedModel(embedding_model, cache_directory)
        self._indexes, self._retrievers = {}, {}

    def get_index(self, name):
        if name not in self._indexes:
            self._indexes[name] = FtsIndex()
            self._indexes[name].add_sources(load_sources(name))
        return self._indexes[name]

    def get_retriever(self, name):
        if name not in self._retrievers:
            index = self.get_index(name)
            self._retrievers[name] = InMemoryRetriever(
                self._embedder, index.get_passages(list_passage_keys(index))
            )
        return self._retrievers[name]


def list_passage_keys(index):
    sources = index.find_sources(sorted(index.get_source_ids())).values()
    return [(slot << POSITION_BITS) + position for slot, count in sources for position in range(count)]


def add_cache_argument(parser):
    parser.add_argument(
        "--cache-directory",
        type=Path,
        default=user_cache_path("citewell") / "benchmarks",
        help="where models, vectors and reranker scores are cached",
    )
