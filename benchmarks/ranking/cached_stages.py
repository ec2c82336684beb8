"""The dense and pair-scoring stages with a disk cache, so that each distinct input is computed once."""

import hashlib
import sqlite3
from functools import cached_property
from itertools import batched

import numpy as np

from app.evidence.retrieval.stages import Similarities, build_embedding_text
from app.providers.local_models.encoders import LocalEmbedder, LocalReranker

BATCH_SIZE = 200


class CachedModel:
    """An embedding model or a reranker that is loaded only if an output is missing from the cache."""

    def __init__(self, model_name, cache_directory):
        self.model_name, self._model_directory = model_name, cache_directory / "models"
        cache_directory.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(cache_directory / "outputs.db", timeout=60)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = OFF")
        self._db.execute("CREATE TABLE IF NOT EXISTS outputs (hash BLOB PRIMARY KEY, value BLOB)")

    @cached_property
    def _embedder(self):
        return LocalEmbedder(self.model_name, self._model_directory)

    @cached_property
    def _reranker(self):
        return LocalReranker(self.model_name, self._model_directory)

    def embed_passages(self, texts):
        return self._get_outputs("passage", texts, lambda batch: self._embedder.embed_passages(batch))

    def embed_query(self, query):
        return self._get_outputs("query", [query], lambda _: [self._embedder.embed_query(query)])[0]

    def score_pairs(self, question, texts):
        outputs = self._get_outputs(
            f"pair {question}", texts, lambda batch: self._reranker.score_pairs(question, batch)
        )
        return outputs.ravel().tolist()

    def _get_outputs(self, operation, texts, compute_outputs):
        hashes = {
            text: hashlib.sha256(f"{self.model_name}\0{operation}\0{text}".encode()).digest()
            for text in texts
        }
        values = {
            text: row[0]
            for text, text_hash in hashes.items()
            for row in self._db.execute("SELECT value FROM outputs WHERE hash = ?", [text_hash])
        }
        for batch in batched(sorted(hashes.keys() - values.keys(), key=len), BATCH_SIZE, strict=False):
            for text, output in zip(batch, compute_outputs(batch), strict=True):
                values[text] = np.asarray(output, np.float32).tobytes()
            with self._db:
                rows = [(hashes[text], values[text]) for text in batch]
                self._db.executemany("INSERT OR REPLACE INTO outputs VALUES (?, ?)", rows)
        return np.array([np.frombuffer(values[text], np.float32) for text in texts])


class InMemoryRetriever:
    """A `DenseRetriever` over `entries`, a list of `IndexedPassage`."""

    def __init__(self, embedder, entries):
        self.model_name, self._embedder = embedder.model_name, embedder
        self._keys = np.array([entry.key for entry in entries])
        self._vectors = embedder.embed_passages([build_embedding_text(entry.passage) for entry in entries])

    def compute_similarities(self, question):
        return Similarities(self._keys, self._vectors @ self._embedder.embed_query(question))
