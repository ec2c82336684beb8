"""A low-priority child process that downloads a local model, and embeds passages with it.

A thread cannot be killed in mid-download, and at low priority it would delay every thread that waits for the
GIL. The protocol is one line of JSON each way: a list of texts, and then their vectors or an `error`.
"""

import asyncio
import json
import os
import signal
import sys
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path

lazy import numpy as np
lazy from numpy.typing import NDArray

from app.errors import ModelUnavailable
lazy from app.providers.local_models.encoders import LocalEmbedder
lazy from app.providers.local_models.model_cache import prepare_model

# About a tenth of a contended core. At the maximum of 19, a busy machine would never finish embedding.
NICENESS = 10
_MAX_LINE_BYTES = 2**24
_THREAD_LIMITS = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}


class ModelProcess:
    """Starts the child process on the first request. It serves one caller at a time."""

    def __init__(self, model_name: str, cache_directory: Path) -> None:
        self._model_name = model_name
        self._cache_directory = cache_directory
        self._process: asyncio.subprocess.Process | None = None

    async def download_model(self) -> None:
        await self._send_request([])

    async def embed_passages(self, texts: list[str]) -> NDArray[np.float32]:
        return np.frombuffer(await self._send_request(texts), np.float32).reshape(len(texts), -1)

    async def aclose(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _send_request(self, texts: list[str]) -> bytes:
        try:
            self._process = self._process or await asyncio.create_subprocess_exec(
                # -P keeps the working directory, which may have a user's `random.py`, out of `sys.path`.
                *(sys.executable, "-P", "-m", __name__, self._model_name, str(self._cache_directory)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=os.environ | _THREAD_LIMITS,
                limit=_MAX_LINE_BYTES,
            )
            assert self._process.stdin and self._process.stdout
            self._process.stdin.write(json.dumps(texts).encode() + b"\n")
            response = json.loads(await self._process.stdout.readuntil())
        # uvloop raises RuntimeError for a write to a closed pipe.
        except (OSError, RuntimeError, asyncio.IncompleteReadError) as error:
            response = {"error": f"Its child process failed with {type(error).__name__}."}
        if "error" in response:
            await self.aclose()
            raise ModelUnavailable(self._model_name, response["error"])
        return b64decode(response["vectors"])


def _serve_requests(model_name: str, cache_directory: Path) -> None:
    """Answer requests until standard input closes. An empty request only prepares the model."""
    # Ctrl-C and service managers signal every process. The parent handles the shutdown.
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(NICENESS)
    output, sys.stdout = sys.stdout.fileno(), sys.stderr  # A library's `print` must not corrupt a response.
    embedder = None
    with suppress(BrokenPipeError), os.fdopen(output, "w", buffering=1) as responses:
        for line in sys.stdin:
            try:
                if texts := json.loads(line):
                    embedder = embedder or LocalEmbedder(model_name, cache_directory)
                    response = {"vectors": b64encode(embedder.embed_passages(texts).tobytes()).decode()}
                else:
                    prepare_model(model_name, cache_directory)
                    response = {"vectors": ""}
            except ModelUnavailable as error:
                response = {"error": error.reason}
            print(json.dumps(response), file=responses)


if __name__ == "__main__":
    _serve_requests(sys.argv[1], Path(sys.argv[2]))
