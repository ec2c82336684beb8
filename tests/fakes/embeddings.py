"""A fake OpenAI-compatible embeddings server, whose vectors are sums of one random vector for each word."""

import re
import threading
import zlib
from functools import lru_cache

import numpy as np

from tests.fakes.server import FakeResponse, FakeServer

DIMENSION = 384
# Words that only the dense stage can match.
TRANSLATIONS = {"fähre": "ferry", "leuchtturm": "lighthouse", "bäckerei": "bakery"}


@lru_cache(maxsize=50_000)
def _compute_word_vector(word, dimension):
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(dimension)


def compute_vector(text, dimension=DIMENSION):
    words = [TRANSLATIONS.get(word, word) for word in re.findall(r"\w+", text.lower())] or [""]
    return sum(_compute_word_vector(word, dimension) for word in words)


class FakeEmbeddingServer(FakeServer):
    """`texts` has every text that was embedded. Requests block while `gate` is clear.

    `intercept` receives the texts of a request, and may return a response to send instead.
    """

    def __init__(self):
        super().__init__({"/v1/embeddings": self._embed_texts})
        self.settings = {"embedding_model": "fake-embedder", "embedding_base_url": f"{self.url}/v1"}
        self.texts = []
        self.dimension = DIMENSION
        self.intercept = lambda texts: None
        self.gate = threading.Event()
        self.gate.set()

    def __exit__(self, *_):
        self.gate.set()
        super().__exit__()

    def _embed_texts(self, request):
        texts = request.json["input"]
        self.gate.wait()
        if response := self.intercept(texts):
            return response
        self.texts += texts
        data = [
            {
                "object": "embedding",
                "index": index,
                "embedding": compute_vector(text, self.dimension).tolist(),
            }
            for index, text in enumerate(texts)
        ]
        # The API identifies each vector by its `index`, not by its position.
        return FakeResponse({"object": "list", "model": request.json["model"], "data": data[::-1]})
