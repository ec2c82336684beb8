"""Exception handlers that convert every error to an RFC 9457 problem document with a stable `code`."""

import errno
import json
import logging
import math
import sqlite3
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException
from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send

from app.errors import CallFailed, CitewellError, Conflict, NotFound, ServerShuttingDown, TooManyRequests
from app.schemas.base import PATTERN_ERROR_MESSAGES

logger = logging.getLogger(__name__)

PROBLEM_MEDIA_TYPE, JSON_MEDIA_TYPE = "application/problem+json", "application/json"
RESPONSES_PATH = "/v1/responses"
_STATUS_BY_ERROR_TYPE = {
    NotFound: 404,
    Conflict: 409,
    TooManyRequests: 429,
    CallFailed: 502,
    ServerShuttingDown: 503,
}
_ERROR_CODE_BY_STATUS = {400: "bad_request", 404: "not_found", 405: "method_not_allowed"}
_MAX_VALIDATION_ERRORS = 5
_STORAGE_ERRORS = OSError, sqlite3.Error, DBAPIError
_DISK_FULL_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
# SQLite reports an exceeded quota, a file size limit or a WAL index that cannot grow as an I/O error.
# A failed commit of a full-text index has no extended code.
_DISK_FULL_SQLITE_CODES = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_IOERR_WRITE,
    sqlite3.SQLITE_IOERR_SHMSIZE,
}
_DISK_FULL_SQLSTATE = "53100"
_OPENAI_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ERROR_DESCRIPTIONS = {
    400: "The request is malformed: `bad_request`.",
    401: "The API key is missing or invalid: `unauthorized`.",
    403: "The `Origin` or `Host` header is not allowed: `foreign_origin`, `foreign_host`.",
    404: "The resource does not exist for this API key. `code` names it, such as `run_not_found`.",
    409: "The resource's state does not allow this. `code` gives the cause, such as `run_not_finished`.",
    413: "The body exceeds the route's size limit: `too_large`.",
    422: "Validation failed. `detail` gives the cause, and `code` is usually `invalid_request`.",
    429: "A limit was reached: `too_many_runs`, `too_many_watchers`. Wait for `Retry-After` seconds.",
    502: "An external service failed. `code` gives the cause, such as `source_unreachable`.",
    503: "The database is unavailable: `not_ready`.",
    507: "The server's disk is full, and nothing was stored: `disk_full`.",
}
_OPENAI_ERROR_DESCRIPTIONS = {
    400: "A parameter is invalid or unsupported. `param` names it.",
    409: "The Idempotency-Key was used with another request: `idempotency_conflict`.",
    502: "The run failed. `message` contains its ID, and `code` gives the cause.",
    503: "The server is stopping: `server_stopping`. The run resumes when the server restarts.",
}


class RequestBodyError(HTTPException):
    """An error raised while reading the request body, where FastAPI converts other types to a plain 400."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, detail)
        self.code = code


class _ProblemResponse(Response):
    """A problem document that is sent in OpenAI's error format under `RESPONSES_PATH`, whichever layer
    created it.
    """

    def __init__(self, body: dict[str, Any], headers: Mapping[str, str], param: str | None) -> None:
        super().__init__(json.dumps(body), body["status"], headers, PROBLEM_MEDIA_TYPE)
        self._fields, self._extra_headers, self._param = body, headers, param

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith(RESPONSES_PATH):
            return await super().__call__(scope, receive, send)
        status = 400 if self.status_code == 422 else self.status_code
        error = {
            "message": self._fields["detail"],
            "type": _OPENAI_ERROR_TYPES.get(
                status, "invalid_request_error" if status < 500 else "server_error"
            ),
            "param": self._param or self._fields.get("param"),
            "code": self._fields["code"],
        }
        # Without this header, the OpenAI SDKs retry a conflict or a failed run.
        retry_headers = {"x-should-retry": "false"} if status in (409, 502) else {}
        headers = {**self._extra_headers, **retry_headers}
        return await Response(json.dumps({"error": error}), status, headers, JSON_MEDIA_TYPE)(
            scope, receive, send
        )


def build_problem_response(
    status: int,
    code: str,
    detail: str,
    extra: Mapping[str, object] = {},
    headers: Mapping[str, str] | None = None,
    param: str | None = None,
) -> Response:
    """Return an error response.

    `extra` adds members to the problem document. `param` names the invalid field in OpenAI's error format.
    """
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        "code": code,
    }
    return _ProblemResponse({**body, **extra}, headers or {}, param)


def describe_errors(*statuses: int, openai: bool = False) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` entries for `statuses`, in OpenAI's error format if `openai` is set."""
    media_type, schema = (JSON_MEDIA_TYPE, "OpenAIError") if openai else (PROBLEM_MEDIA_TYPE, "Problem")
    descriptions = _ERROR_DESCRIPTIONS | _OPENAI_ERROR_DESCRIPTIONS if openai else _ERROR_DESCRIPTIONS
    content = {media_type: {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    return {status: {"description": descriptions[status], "content": content} for status in statuses}


def build_error_response(error: Exception) -> Response:
    """Return the problem document for an error that a service raised."""
    if isinstance(error, CitewellError):
        status = next(
            (status for error_type, status in _STATUS_BY_ERROR_TYPE.items() if isinstance(error, error_type)),
            422,
        )
        headers = (
            {"Retry-After": str(math.ceil(error.retry_after))} if isinstance(error, TooManyRequests) else None
        )
        return build_problem_response(status, error.code, error.message, error.extra_fields, headers)
    if _is_disk_full(error):
        return _build_disk_full_response()
    return build_problem_response(
        500, "internal_error", "The request failed with an internal error. See the server log."
    )


def register_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(Exception)
    @app.exception_handler(CitewellError)
    async def handle_error(_: Request, error: Exception) -> Response:
        return build_error_response(error)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            return build_problem_response(
                422, "invalid_request", "Send the body as JSON, with `Content-Type: application/json`."
            )
        return build_problem_response(
            422,
            "invalid_request",
            format_validation_errors(error.errors()),
            param=_get_field_path(error.errors()[0]),
        )

    @app.exception_handler(HTTPException)
    async def handle_http_exception(request: Request, error: HTTPException) -> Response:
        if _is_disk_full(error):  # Large uploads are spooled to temporary files.
            return _build_disk_full_response()
        if error.detail.startswith("Too many files"):  # Starlette has no exception type for this error.
            return build_problem_response(422, "too_many_files", error.detail)
        code = (
            error.code
            if isinstance(error, RequestBodyError)
            else _ERROR_CODE_BY_STATUS.get(error.status_code, "http_error")
        )
        headers = {"Allow": _build_allow_header(request)} if error.status_code == 405 else error.headers
        return build_problem_response(error.status_code, code, error.detail, headers=headers)

    async def handle_storage_error(_: Request, error: Exception) -> Response:
        if not _is_disk_full(error):
            raise error
        return _build_disk_full_response()

    for error_type in _STORAGE_ERRORS:
        app.add_exception_handler(error_type, handle_storage_error)


def _build_allow_header(request: Request) -> str:
    """Return the `Allow` header of a 405 response. Starlette lists only the first route's methods."""
    path, documented_paths = request.scope["path"], request.app.openapi()["paths"]
    matching_methods = (
        methods
        for path_template, methods in documented_paths.items()
        if compile_path(path_template)[0].match(path)
    )
    methods = documented_paths.get(path) or next(matching_methods, ["get"])
    return ", ".join("GET, HEAD" if method == "get" else method.upper() for method in methods)


def _is_disk_full(error: BaseException | None) -> bool:
    """Return whether `error`, or an exception in its cause chain, reports a full disk."""
    return error is not None and (
        getattr(error, "errno", None) in _DISK_FULL_ERRNOS
        or getattr(error, "sqlite_errorcode", None) in _DISK_FULL_SQLITE_CODES
        or getattr(error, "sqlstate", None) == _DISK_FULL_SQLSTATE
        or _is_disk_full(error.__cause__ or error.__context__)
    )


def _build_disk_full_response() -> Response:
    logger.error("A request was rejected because the disk is full.")
    detail = "The server's disk is full. Stored data is intact. Free disk space, then retry the request."
    return build_problem_response(507, "disk_full", detail)


def format_validation_errors(errors: Sequence[Mapping[str, Any]]) -> str:
    """Format Pydantic `errors` as sentences. Each `loc` must start with the request part, such as `body`."""
    root_errors = [error for error in errors if error["type"] != "default_factory_not_called"]
    return " ".join(map(_format_validation_error, root_errors[:_MAX_VALIDATION_ERRORS]))


def _format_validation_error(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON at character {error['loc'][-1]}."
    message = "there is no such field" if error["type"] == "extra_forbidden" else error["msg"]
    if error["type"] == "string_pattern_mismatch":
        message = PATTERN_ERROR_MESSAGES.get(error["ctx"]["pattern"], message)
    return f"{_get_field_path(error) or error['loc'][0]}: {message.removeprefix('Value error, ')}."


def _get_field_path(error: Mapping[str, Any]) -> str | None:
    """Return the dotted path of the invalid field, or None if `error` does not refer to a field."""
    if error["type"] == "json_invalid":
        return None
    return ".".join(map(str, error["loc"][1:]))[:100] or None
