"""Serializes bundles to and from JSON."""

import json
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from app.errors import InvalidInput
from app.schemas.bundle import Bundle, BundledSource
from app.schemas.report_tree import ReportTree
from app.schemas.requests import DebateRequest, ResearchRequest
from app.schemas.results import Result

BUNDLE_FORMAT = "citewell-bundle"
SUPPORTED_VERSIONS = (1, 2)
MAX_BUNDLE_BYTES = 200_000_000
TOO_LARGE_MESSAGE = f"A bundle must not exceed {MAX_BUNDLE_BYTES // 10**6} MB."


def iter_instances[T: BaseModel](model_type: type[T], value: object) -> Iterator[T]:
    """Yield each instance of `model_type` in `value`, searching models, dicts and lists recursively."""
    if isinstance(value, model_type):
        yield value
    elif isinstance(value, BaseModel | dict | list):
        for item in value if isinstance(value, list) else dict(value).values():
            yield from iter_instances(model_type, item)


def compute_digest(content: dict[str, Any]) -> str:
    """Return the SHA-256 of `content` without its `digest` field, independent of JSON formatting."""
    fields = {name: value for name, value in content.items() if name != "digest"}
    canonical_json = json.dumps(
        _normalize_floats(fields), sort_keys=True, ensure_ascii=False, separators=(",", ":")
    )
    return sha256(canonical_json.encode()).hexdigest()


def _normalize_floats(value: Any) -> Any:
    """Convert integral floats to integers recursively, because many programs save 7.0 as 7."""
    if isinstance(value, dict):
        return {name: _normalize_floats(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_normalize_floats, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def serialize_bundle(
    request: dict[str, Any], result: Result, report_tree: ReportTree | None, sources: Iterable[BundledSource]
) -> bytes:
    """Return a version 2 bundle, or a version 1 bundle if `report_tree` is None."""
    content = {
        "format": BUNDLE_FORMAT,
        "version": 2 if report_tree else 1,
        "request": request,
        "result": result.model_dump(mode="json"),
        **(
            {"report_tree": report_tree.model_dump(mode="json", exclude_defaults=True)} if report_tree else {}
        ),
        "sources": [source.model_dump(mode="json") for source in sources],
    }
    return to_json(content | {"digest": compute_digest(content)}, indent=1) + b"\n"


def deserialize_bundle(data: bytes) -> tuple[Bundle, str]:
    """Return the bundle in `data` and its computed digest. Only its schema is validated, not its claims."""
    try:
        content = from_json(data.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise _build_invalid_bundle_error(f"The bundle is not JSON in UTF-8: {error}.") from None
    if not isinstance(content, dict) or content.get("format") != BUNDLE_FORMAT:
        raise _build_invalid_bundle_error(f"This is not a Citewell bundle: `format` must be {BUNDLE_FORMAT}.")
    if content.get("version") not in SUPPORTED_VERSIONS:
        raise _build_invalid_bundle_error(f"The bundle's `version` must be one of {SUPPORTED_VERSIONS}.")
    bundle = _validate_model(Bundle, content, "")
    request_type: type[BaseModel] = DebateRequest if bundle.result.kind == "debate" else ResearchRequest
    request = _validate_model(request_type, bundle.request, "request.").model_dump(mode="json")
    return bundle.model_copy(update={"request": request}), compute_digest(content)


def _validate_model[T: BaseModel](model_type: type[T], content: object, path_prefix: str) -> T:
    try:
        return model_type.model_validate(content)
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = ".".join(map(str, first_error["loc"]))[:100] or "its root"
        raise _build_invalid_bundle_error(
            f"The bundle is malformed at {path_prefix}{field_path}: {first_error['msg'][:200]}."
        ) from None


def _build_invalid_bundle_error(message: str) -> InvalidInput:
    return InvalidInput("invalid_bundle", message)
