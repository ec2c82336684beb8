"""The embedding model and the reranker. Both are thread-safe, and compute on one thread for each call."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

lazy import ctranslate2
lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from safetensors.numpy import load_file
lazy from tokenizers import Tokenizer, Truncation

from app.errors import ModelUnavailable
from app.providers.local_models.conversion import CLASSIFIER_FILE, METADATA_FILE
from app.providers.local_models.model_cache import prepare_model

_MAX_TOKENS = 256
# Larger batches are no faster on a CPU, and delay other callers.
_MAX_BATCH_TOKENS = 512
# E5 models need these prompts, which only their model cards state.
_E5_NAME_PATTERN = re.compile(r"\be5\b")
_E5_PROMPTS = {"query": "query: ", "document": "passage: "}


class _Encoder:
    """A transformer encoder and its tokenizer. The constructor blocks, and raises `ModelUnavailable`."""

    def __init__(self, model_name: str, cache_directory: Path) -> None:
        self.model_name = model_name
        self._directory = prepare_model(model_name, cache_directory)
        try:
            self._metadata = json.loads((self._directory / METADATA_FILE).read_bytes())
            self._tokenizer = Tokenizer.from_file(self._directory / "tokenizer.json").compile()
            self._model = ctranslate2.Encoder(str(self._directory), compute_type="auto", intra_threads=1)
        except (ImportError, OSError, RuntimeError, ValueError) as error:
            reason = f"Its cache entry {self._directory.name} cannot be loaded; delete it. {error}"
            raise ModelUnavailable(model_name, reason) from error
        self._truncation = Truncation(min(_MAX_TOKENS, self._metadata["max_tokens"]))

    def _iter_hidden_states(
        self, inputs: Sequence[str | tuple[str, str]]
    ) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yield the index of each input and its token vectors, in batches of similar length."""
        encodings = [
            self._tokenizer.encode(
                item, encode_special_tokens=True, padding=None, truncation=self._truncation
            )
            for item in inputs
        ]
        pending = sorted(range(len(inputs)), key=lambda index: -len(encodings[index]))
        start = 0
        while start < len(pending):
            batch = pending[start : start + _MAX_BATCH_TOKENS // len(encodings[pending[start]])]
            start += len(batch)
            output = self._model.forward_batch(
                [encodings[index].ids for index in batch],
                token_type_ids=[encodings[index].type_ids for index in batch],
            )
            for index, states in zip(batch, np.array(output.last_hidden_state), strict=True):
                yield index, states[: len(encodings[index])]


class LocalEmbedder(_Encoder):
    """Embeds texts as float32 unit vectors of length `dimension`."""

    def __init__(self, model_name: str, cache_directory: Path) -> None:
        super().__init__(model_name, cache_directory)
        self.dimension: int = self._metadata["dimension"]
        is_e5 = _E5_NAME_PATTERN.search(Path(model_name).name)
        self._prompts: dict[str, str] = _E5_PROMPTS if is_e5 else self._metadata["prompts"]

    def embed_passages(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one row for each of `texts`."""
        prompt = self._prompts.get("document") or self._prompts.get("passage", "")
        return self._embed_texts([prompt + text for text in texts])

    def embed_query(self, query: str) -> NDArray[np.float32]:
        vector: NDArray[np.float32] = self._embed_texts([self._prompts.get("query", "") + query])[0]
        return vector

    def _embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = np.empty((len(texts), self.dimension), np.float32)
        for index, states in self._iter_hidden_states(texts):
            vectors[index] = states[0] if self._metadata["uses_cls_pooling"] else states.mean(axis=0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


class LocalReranker(_Encoder):
    """A cross-encoder. It implements `PairScorer`."""

    def __init__(self, model_name: str, cache_directory: Path) -> None:
        super().__init__(model_name, cache_directory)
        if not (self._directory / CLASSIFIER_FILE).exists():
            raise ModelUnavailable(model_name, "A reranker needs a classification head with one label.")
        self._classifier = load_file(self._directory / CLASSIFIER_FILE)

    def score_pairs(self, question: str, texts: Sequence[str]) -> list[float]:
        """Return the relevance logit of each of `texts` for `question`."""
        head, scores = self._classifier, [0.0] * len(texts)
        for index, states in self._iter_hidden_states([(question, text) for text in texts]):
            pooled = np.tanh(head["dense.weight"] @ states[0] + head["dense.bias"])
            scores[index] = (head["projection.weight"] @ pooled + head["projection.bias"]).item()
        return scores
