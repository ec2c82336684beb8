"""A client of an OpenAI-compatible `/v1/embeddings` server."""

import asyncio
import json

from pydantic import SecretStr
from pydantic_core import from_json
lazy import numpy as np
lazy from numpy.typing import NDArray

from app import __version__
from app.errors import ModelUnavailable
from app.providers.http.client import HttpClient, TransportError
from app.providers.http.url import Url
from app.providers.retrieval_models.backoff import Backoff

QUERY_TIMEOUT_SECONDS, BATCH_TIMEOUT_SECONDS = 5, 120
MAX_RESPONSE_BYTES = 20_000_000
# Servers that do not truncate reject a batch or a text that is too long with one of these.
_INVALID_INPUT_STATUSES = 400, 413, 422
_MIN_TRUNCATED_CHARACTERS = 200
_MIN_RETRY_AFTER_SECONDS = 0.5


class RemoteEmbeddingModel:
    """Embeds with the model `name` of the server at `base_url`. Failures raise `ModelUnavailable`."""

    def __init__(self, name: str, base_url: str, api_key: SecretStr | None) -> None:
        path = Url.from_string(base_url).target.rstrip("/")
        endpoint = f"{base_url.removesuffix('/embeddings')}{'' if path else '/v1'}/embeddings"
        self.name = name
        # Some servers ignore the name, so two servers may return incomparable vectors for the same one.
        self.identity = f"{name} {endpoint}"
        self._url = Url.from_string(endpoint)
        self._client = HttpClient(f"Citewell/{__version__}")
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key.get_secret_value()}"
        self._query_backoff = Backoff(1, 30)

    async def embed_query(self, query: str) -> NDArray[np.float32]:
        with self._query_backoff.guard_attempt():
            vector: NDArray[np.float32] = (await self._embed_texts([query], QUERY_TIMEOUT_SECONDS))[0]
        return vector

    async def embed_passages(self, texts: list[str]) -> NDArray[np.float32]:
        return await self._embed_texts(texts, BATCH_TIMEOUT_SECONDS)

    async def release_resources(self) -> None:
        """Close the idle connections."""
        await self._client.aclose()

    aclose = release_resources

    async def _embed_texts(self, texts: list[str], timeout_seconds: float) -> NDArray[np.float32]:
        """Return unit vectors for `texts`. A rejected batch is split, and a rejected text truncated."""
        status, body = await self._post_texts(texts, timeout_seconds)
        if status in _INVALID_INPUT_STATUSES and len(texts) > 1:
            halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
            return np.concatenate([await self._embed_texts(half, timeout_seconds) for half in halves])
        if status in _INVALID_INPUT_STATUSES and len(texts[0]) > _MIN_TRUNCATED_CHARACTERS:
            return await self._embed_texts([texts[0][: len(texts[0]) // 2]], timeout_seconds)
        if status != 200:
            raise ModelUnavailable(self.name, f"The server at EMBEDDING_BASE_URL returned HTTP {status}.")
        try:
            return _parse_vectors(body, len(texts))
        except ValueError, TypeError, KeyError, AttributeError:
            reason = f"The server at EMBEDDING_BASE_URL did not return {len(texts)} valid embeddings."
            raise ModelUnavailable(self.name, reason) from None

    async def _post_texts(self, texts: list[str], timeout_seconds: float) -> tuple[int, bytes]:
        """Return the status and the body. A 429 is retried after its Retry-After, until the timeout."""
        request_body = json.dumps({"model": self.name, "input": texts}).encode()
        try:
            async with asyncio.timeout(timeout_seconds):
                while True:
                    async with self._client.send_request(self._url, self._headers, request_body) as response:
                        body = await response.read_body(MAX_RESPONSE_BYTES)
                    retry_after = response.retry_after
                    if response.status != 429 or retry_after is None or retry_after >= timeout_seconds:
                        return response.status, body
                    await asyncio.sleep(max(retry_after, _MIN_RETRY_AFTER_SECONDS))
        except TransportError as error:
            cause = error.cause
        except TimeoutError:
            cause = f"it timed out after {timeout_seconds} seconds"
        raise ModelUnavailable(self.name, f"The request to EMBEDDING_BASE_URL failed: {cause}.")


def _parse_vectors(body: bytes, expected_count: int) -> NDArray[np.float32]:
    items = sorted(from_json(body)["data"], key=lambda item: item.get("index", 0))
    vectors = np.array([item["embedding"] for item in items], np.float32)
    if (
        vectors.ndim != 2
        or len(vectors) != expected_count
        or not (vectors.size and np.isfinite(vectors).all())
    ):
        raise ValueError(f"Expected {expected_count} finite vectors, got the shape {vectors.shape}.")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return vectors
