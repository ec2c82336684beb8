"""The model cache directory: downloads each model and converts it once, safely across processes."""

import hashlib
import logging
import shutil
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
lazy import huggingface_hub.constants as hub_constants
lazy from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
lazy from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from app.errors import ModelUnavailable
from app.providers.local_models.conversion import OPTIONAL_FILES, REQUIRED_FILES, convert_model

logger = logging.getLogger(__name__)

# Part of each directory name. Increment it when `convert_model` changes its output.
_FORMAT_VERSION = 1
_MAX_METADATA_TIMEOUT_SECONDS = 600
_PROBE_TIMEOUT_SECONDS = 5


def is_model_cached(model_name: str, cache_directory: Path) -> bool:
    """Return whether `prepare_model` would return without a download or a conversion."""
    return get_model_directory(model_name, cache_directory).is_dir()


def prepare_model(model_name: str, cache_directory: Path) -> Path:
    """Return the directory of the converted `model_name`, a Hugging Face name or a local directory.

    A cached model needs no network. A download shows progress bars if stderr is a terminal. Raises
    `ModelUnavailable`.
    """
    model_directory = get_model_directory(model_name, cache_directory)
    if model_directory.is_dir():
        return model_directory
    check_model_source(model_name)
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{model_directory}.lock"):
            if not model_directory.is_dir():  # Another process may have held the lock to convert it.
                _build_model_directory(model_name, model_directory)
    # The hub client, its HTTP library, safetensors and tokenizers have no common base class of errors.
    except Exception as error:
        raise ModelUnavailable(model_name, f"{type(error).__name__}: {error}") from error
    return model_directory


def check_model_source(model_name: str) -> None:
    """Raise `ModelUnavailable` unless the model can be fetched and run. A download retries for far longer."""
    if not find_spec("ctranslate2"):
        raise ModelUnavailable(model_name, "CTranslate2 is not installed; it has no build for Linux on Arm.")
    if Path(model_name).is_dir():
        return
    hub_constants.HF_HUB_DISABLE_TELEMETRY = True  # Otherwise it describes this environment to the hub.
    try:
        get_hf_file_metadata(hf_hub_url(model_name, REQUIRED_FILES[0]), timeout=_PROBE_TIMEOUT_SECONDS)
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}".rstrip(".")
        reason = f"It is not a directory, and the model hub did not serve it ({cause})."
        raise ModelUnavailable(model_name, reason) from error


def get_model_directory(model_name: str, cache_directory: Path) -> Path:
    """Return the cache entry of `model_name`. A local model gets a new entry when its weights change."""
    identity = model_name
    if (weights_path := Path(model_name, "model.safetensors")).is_file():
        status = weights_path.stat()
        identity = f"{weights_path.resolve()} {status.st_size} {status.st_mtime_ns}"
    digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
    return cache_directory / f"{Path(model_name).name}-{digest}-v{_FORMAT_VERSION}"


def _build_model_directory(model_name: str, model_directory: Path) -> None:
    """Create `model_directory` with one rename, so that an interrupted conversion is never loaded."""
    staging_directory = Path(f"{model_directory}.partial")
    output_directory = staging_directory / "converted"
    output_directory.mkdir(parents=True, exist_ok=True)
    source_directory = Path(model_name)
    if not source_directory.is_dir():
        source_directory = staging_directory / "download"
        _download_model(model_name, source_directory)
    convert_model(source_directory, output_directory)
    output_directory.rename(model_directory)
    shutil.rmtree(staging_directory)


def _download_model(model_name: str, output_directory: Path) -> None:
    logger.info("Downloading the model %s.", model_name)
    # HF_HUB_ETAG_TIMEOUT overrides the `etag_timeout` argument, and sockets reject a very large timeout.
    hub_constants.HF_HUB_ETAG_TIMEOUT = min(hub_constants.HF_HUB_ETAG_TIMEOUT, _MAX_METADATA_TIMEOUT_SECONDS)
    for partial_file in output_directory.rglob("*.incomplete"):  # The client never resumes these.
        partial_file.unlink()
    for filename in (*REQUIRED_FILES, *OPTIONAL_FILES):
        try:
            hf_hub_download(model_name, filename, local_dir=output_directory)
        except EntryNotFoundError as error:
            # The client wraps a mirror's plain 404 in the same error as a connection failure.
            http_error = error if isinstance(error, HfHubHTTPError) else error.__cause__
            is_absent = isinstance(http_error, HfHubHTTPError) and http_error.response.status_code == 404
            if filename in REQUIRED_FILES or not is_absent:
                raise
