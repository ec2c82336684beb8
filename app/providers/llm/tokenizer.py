"""Counts tokens with tiktoken if its encoding is available, and otherwise estimates them conservatively."""

import asyncio
import logging
import math
import os
import string
import tempfile
import threading
from functools import lru_cache
from hashlib import sha1
from pathlib import Path

lazy import tiktoken
lazy from tiktoken import Encoding
lazy from tiktoken.model import encoding_name_for_model

logger = logging.getLogger(__name__)

FALLBACK_ENCODING = "cl100k_base"
FALLBACK_MARGIN = 1.25  # other providers' tokenizers produce more tokens for the same text
LOAD_TIMEOUT_SECONDS = 10
_LETTER_BYTES = (string.ascii_letters + " ").encode()
_ASCII_BYTES = bytes(range(128))


@lru_cache(maxsize=32)
def get_encoding(name: str) -> Encoding:
    return tiktoken.get_encoding(name)


def estimate_tokens(text: str) -> int:
    """Return an estimate of the token count of `text`.

    It assumes 3.5 letters per token, one token per digit or punctuation mark, and two per Chinese or Japanese
    character.
    """
    encoded = text.encode()
    non_letters = encoded.translate(None, _LETTER_BYTES)
    non_ascii_count = len(non_letters.translate(None, _ASCII_BYTES))
    return math.ceil((len(encoded) - len(non_letters)) / 3.5 + len(non_letters) - non_ascii_count / 3)


def _is_encoding_cached(name: str) -> bool:
    """Return whether the encoding `name` is in tiktoken's disk cache, using tiktoken's path layout."""
    default_directory = os.environ.get("DATA_GYM_CACHE_DIR", Path(tempfile.gettempdir(), "data-gym-cache"))
    url = f"https://openaipublic.blob.core.windows.net/encodings/{name}.tiktoken"
    return Path(
        os.environ.get("TIKTOKEN_CACHE_DIR", default_directory), sha1(url.encode()).hexdigest()
    ).exists()


class Tokenizer:
    """Loads an LLM's encoding in a background thread, because tiktoken downloads it without a timeout."""

    def __init__(self, model_id: str, allow_download: bool) -> None:
        self._encoding: Encoding | None = None
        self._margin = 1.0
        self._load_finished = threading.Event()
        threading.Thread(target=self._load_encoding, args=(model_id, allow_download), daemon=True).start()

    def _load_encoding(self, model_id: str, allow_download: bool) -> None:
        try:
            try:
                name = encoding_name_for_model(model_id)
            except KeyError:
                name, self._margin = FALLBACK_ENCODING, FALLBACK_MARGIN
            if not _is_encoding_cached(name):
                self._load_finished.set()  # callers do not wait for a download
                if not allow_download:
                    return
            self._encoding = get_encoding(name)
        except Exception as error:
            logger.info("Token counts will be estimated: tiktoken did not load (%s).", type(error).__name__)
        finally:
            self._load_finished.set()

    async def is_available(self) -> bool:
        """Return whether the encoding is loaded, waiting up to `LOAD_TIMEOUT_SECONDS` for a cached one."""
        if not self._load_finished.is_set():
            await asyncio.to_thread(self._load_finished.wait, LOAD_TIMEOUT_SECONDS)
            self._load_finished.set()
        return self._encoding is not None

    def count_tokens(self, text: str) -> int:
        assert self._encoding is not None
        return math.ceil(len(self._encoding.encode_ordinary(text)) * self._margin)

    def is_equivalent_to(self, other: Tokenizer) -> bool:
        return self._encoding is other._encoding and self._margin == other._margin
