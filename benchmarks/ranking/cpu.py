"""Measures the CPU time to rank about 100,000 passages of real text for a question.

    python -m benchmarks.ranking.cpu

The models are real and their outputs are not cached, but the passages' vectors are random.
"""

import argparse
import time
from statistics import mean

import numpy as np

from app.evidence.retrieval.pipeline import rank_passages
from app.evidence.retrieval.stages import DEFAULT_EMBEDDING_MODEL, DEFAULT_RERANKER_MODEL, Similarities
from app.providers.local_models.encoders import LocalEmbedder, LocalReranker
from benchmarks.ranking.corpora import MANUALS
from benchmarks.ranking.datasets import iter_manual_examples
from benchmarks.ranking.indexed_collections import Collections, add_cache_argument, list_passage_keys

COLLECTION_NAMES = ("git-complete", "python-complete", "postgresql-complete", "2wiki")
QUESTION_STRIDE = 9


class RandomVectorRetriever:
    def __init__(self, embedder, keys):
        self.model_name, self._embedder, self._keys = embedder.model_name, embedder, np.array(keys)
        self._vectors = np.random.default_rng(0).standard_normal((len(keys), embedder.dimension), np.float32)

    def compute_similarities(self, question):
        return Similarities(self._keys, self._vectors @ self._embedder.embed_query(question))


def measure_cpu(collections, model_directory):
    indexes = list(map(collections.get_index, COLLECTION_NAMES))
    keys = [key for index in indexes for key in list_passage_keys(index)]
    dense = RandomVectorRetriever(LocalEmbedder(DEFAULT_EMBEDDING_MODEL, model_directory), keys)
    reranker = LocalReranker(DEFAULT_RERANKER_MODEL, model_directory)
    questions = [example.question for example in iter_manual_examples(True, MANUALS)][::QUESTION_STRIDE]
    print(f"{len(keys):,} passages, {len(questions)} questions")
    for label, stages in (("lexical", ()), ("dense", (dense,)), ("reranker", (dense, reranker))):
        durations = []
        for question in questions:
            start_time = time.process_time()
            rank_passages(question, indexes, 20, *stages)
            durations.append(time.process_time() - start_time)
        print(f"Up to {label}: mean {mean(durations):.3f} s, maximum {max(durations):.3f} s")


def main():
    parser = argparse.ArgumentParser(description="Measure the CPU time of ranking.")
    add_cache_argument(parser)
    cache_directory = parser.parse_args().cache_directory
    measure_cpu(Collections(cache_directory), cache_directory / "models")


if __name__ == "__main__":
    main()
