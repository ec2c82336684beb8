"""Measures how embedding delays other requests, and the cost of vectors and search in a large collection.

    python -m benchmarks.embeddings [--passages 100000]

Requires Linux, `citewell models download`, and the manuals of `benchmarks.manuals`. The real model embeds
while the delays are measured. The remaining passages then get random vectors.
"""

import argparse
import asyncio
import os
import signal
import time
from collections import defaultdict
from itertools import batched, count
from pathlib import Path
from statistics import mean, median, quantiles
from tempfile import TemporaryDirectory

import numpy as np

from app.config import Settings
from app.engine.indexes import vector_store
from app.engine.indexes.collections import CollectionIndexes
from app.engine.indexes.vector_cache import VectorCache, compute_similarities
from app.providers.retrieval_models.registry import RetrievalModels
from app.store.collections import CollectionVersion
from app.store.database import Database
from app.store.sqlite import SqliteBackend
from benchmarks.manuals import load_questions
from benchmarks.speed.processes import get_cpu_seconds, get_peak_megabytes
from benchmarks.wide.inputs import PARAGRAPHS_PER_DOCUMENT, build_documents, sample_paragraphs
from tests.support.service import ProcessService

API_KEYS = "large:large-secret,other:other-secret"
DEFAULT_MODELS = {"embedding_model": "", "reranker_model": ""}
QUESTIONS = [question for heading in ("python", "postgresql") for question, _ in load_questions(heading)[:10]]
ROUND_COUNT = 15
DIMENSION = 384
PARAGRAPHS_PER_PASSAGE = 1.13  # The splitter merges some short paragraphs.
TIMED_BATCH_COUNT = 50


def select_owner(service, owner):
    service.http.headers["Authorization"] = f"Bearer {owner}-secret"


def upload_collections(directory, passage_count):
    paragraph_count = round(passage_count * PARAGRAPHS_PER_PASSAGE)
    with ProcessService(directory, api_keys=API_KEYS) as service:
        select_owner(service, "other")
        service.add_documents("small", build_documents(2 * PARAGRAPHS_PER_DOCUMENT))
        select_owner(service, "large")
        service.http.timeout = None
        for documents in batched(build_documents(paragraph_count).items(), 500, strict=False):
            service.add_documents("large", dict(documents))


def measure_delays(directory):
    """Time another key's requests, in rounds that alternate between a running and a suspended embedder."""
    with ProcessService(directory, api_keys=API_KEYS, **DEFAULT_MODELS) as service:
        select_owner(service, "other")
        service.wait_for_embeddings("small", 600)
        run = service.start_research(QUESTIONS[0], collections=["small"])
        service.wait_for_run(run)
        child_files = Path(f"/proc/{service.process.pid}/task").glob("*/children")
        [child_id] = [int(pid) for file in child_files for pid in file.read_text().split()]
        document_numbers, text = count(), "\n\n".join(sample_paragraphs(5))
        operations = {
            "Poll": (200, lambda: service.http.get(run)),
            "Upload": (5, lambda: service.add_documents("uploads", {f"Note {next(document_numbers)}": text})),
            "Run": (
                1,
                lambda: service.wait_for_run(service.start_research(QUESTIONS[0], collections=["small"])),
            ),
        }
        durations = defaultdict(list)
        for _ in range(ROUND_COUNT):
            for signal_number in signal.SIGSTOP, signal.SIGCONT:
                os.kill(child_id, signal_number)
                for name, (repeat_count, operation) in operations.items():
                    for _ in range(repeat_count):
                        start_time = time.perf_counter()
                        operation()
                        durations[name, signal_number].append(1000 * (time.perf_counter() - start_time))
        select_owner(service, "large")
        assert service.get_json("/v1/collections/large")["index_status"] == "indexing"
    for name in operations:
        for label, compute in ("median", median), ("mean", mean), ("p95", lambda ms: quantiles(ms, n=20)[-1]):
            idle, busy = compute(durations[name, signal.SIGSTOP]), compute(durations[name, signal.SIGCONT])
            print(f"{name}, {label}: {idle:.1f} ms idle, {busy:.1f} ms embedding, ratio {busy / idle:.2f}")


class RandomEmbedder:
    """Returns random vectors under the identity of the default model."""

    def __init__(self):
        self.identity = RetrievalModels(Settings(_env_file=None)).embedder.identity
        self._rng = np.random.default_rng(0)

    async def embed_passages(self, texts):
        return self._rng.standard_normal((len(texts), DIMENSION), np.float32)


async def measure_vectors(directory):
    """Store random vectors for all pending passages, and time storing, loading and scanning them."""
    database = Database(SqliteBackend(Path(directory, "citewell.db")))
    await database.open()
    indexes = CollectionIndexes(database, Path(directory, "indexes"))
    store = vector_store.VectorStore(database, indexes, RandomEmbedder())
    [vector_set] = await store.list_vector_sets(owner="large")

    async def embed_batches(remaining_count):
        while (
            state := await store.sync_vector_set(vector_set.collection_id)
        ).pending_count > remaining_count:
            await store.embed_next_batch(state)
        return state

    # Large batches fill the table quickly. Only the last batches, of the real size, are timed.
    batch_size, vector_store.BATCH_SIZE = vector_store.BATCH_SIZE, 1000
    pending_count = (
        await embed_batches(vector_store.BATCH_SIZE + TIMED_BATCH_COUNT * batch_size)
    ).pending_count
    vector_store.BATCH_SIZE, start_time = batch_size, time.process_time()
    vector_set = await embed_batches(0)
    print(f"Passages: {vector_set.passage_count:,}")
    print(f"Storing: {1000 * (time.process_time() - start_time) / pending_count:.2f} ms of CPU a passage")

    index = await indexes.get_index(CollectionVersion(vector_set.collection_id, vector_set.revision))
    start_time = time.process_time()
    blocks = await VectorCache(database).load_blocks(vector_set, index)
    megabytes = sum(b.keys.nbytes + b.vectors.nbytes + b.inverse_norms.nbytes for b in blocks) / 1e6
    print(f"Loading: {time.process_time() - start_time:.2f} s of CPU, {megabytes:.0f} MB")
    query_vectors, start_time = await store.model.embed_passages(QUESTIONS), time.process_time()
    for query_vector in query_vectors:
        compute_similarities(blocks, query_vector)
    print(f"Dense scan: {1000 * (time.process_time() - start_time) / len(QUESTIONS):.0f} ms of CPU")
    await database.close()


def measure_search(directory, label, settings):
    """Print the server's mean CPU time for each kind of request, after one that loads models and vectors."""
    with ProcessService(directory, api_keys=API_KEYS, **settings) as service:
        select_owner(service, "other")
        service.http.delete("/v1/collections/uploads")
        select_owner(service, "large")
        operations = {
            "plain search": lambda question: service.search_collection("large", question, rerank=False)
        }
        if settings:
            assert service.search_collection("large", "tables")["retrieval"] == "hybrid"
            operations["reranked search"] = lambda question: service.search_collection("large", question)
            operations["run"] = lambda question: service.run_research(question, collections=["large"])
        for name, operation in operations.items():
            operation("tables")
            start_seconds = get_cpu_seconds(service.process.pid)
            for question in QUESTIONS:
                operation(question)
            cpu_seconds = (get_cpu_seconds(service.process.pid) - start_seconds) / len(QUESTIONS)
            print(f"{label}, {name}: {cpu_seconds:.3f} s of CPU")
        print(f"{label}, peak memory: {get_peak_megabytes(service.process.pid):.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=100_000)
    passage_count = parser.parse_args().passages
    with TemporaryDirectory() as directory:
        upload_collections(directory, passage_count)
        measure_delays(directory)
        asyncio.run(measure_vectors(directory))
        measure_search(directory, "Lexical", {})
        measure_search(directory, "Hybrid", DEFAULT_MODELS)


if __name__ == "__main__":
    main()
