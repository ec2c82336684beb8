"""Request body limits, enforced before the body is parsed. They are documented in docs/limits.md."""

import asyncio
from itertools import accumulate

from starlette.datastructures import Headers
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY, RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.error_handlers import RequestBodyError, build_problem_response

MAX_BODY_BYTES = 2_000_000
MAX_LARGE_BODY_BYTES = 256_000_000  # The `max_body_size` of routes that accept full documents.
MAX_FILES = 5_000
MAX_JSON_DEPTH = 32
MAX_JSON_DELIMITERS = 5_000_000

_NON_DELIMITER_BYTES = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_DELTAS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


class BodyLimitMiddleware:
    """Applies Starlette's body size limit with a problem document as its 413, and limits JSON complexity."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._size_limited_app = RequestBodyLimitMiddleware(self._call_with_json_limits, MAX_BODY_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # No GET route reads a body, so polls skip these checks.
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self._app(scope, receive, send)
        is_response_replaced = False

        async def send_message(message: Message) -> None:
            nonlocal is_response_replaced
            if message.get("status") == 413:
                is_response_replaced = True
                limit = scope.get(MAX_BODY_SIZE_SCOPE_KEY, MAX_BODY_BYTES)
                detail = f"The body exceeds this route's limit of {limit:,} bytes."
                await build_problem_response(413, "too_large", detail)(scope, receive, send)
            elif not is_response_replaced:
                await send(message)

        return await self._size_limited_app(scope, receive, send_message)

    async def _call_with_json_limits(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_checked_body() -> Message:
            chunks = []
            while (message := await receive())["type"] == "http.request":
                chunks.append(message.get("body", b""))
                if not message.get("more_body"):
                    body = b"".join(chunks)
                    if len(body) > MAX_BODY_BYTES:
                        await asyncio.to_thread(_check_json_limits, body)
                    else:
                        _check_json_limits(body)
                    return {"type": "http.request", "body": body}
            return message

        media_type = Headers(scope=scope).get("content-type", "").partition(";")[0]
        await self._app(scope, receive_checked_body if "json" in media_type.lower() else receive, send)


def _check_json_limits(body: bytes) -> None:
    """Raise `RequestBodyError` if `body` exceeds `MAX_JSON_DELIMITERS` or `MAX_JSON_DEPTH`.

    Parsing a body of empty lists takes 20 times its size in memory, and deep nesting overflows the stack.
    """
    delimiters = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NON_DELIMITER_BYTES)
    quote_count = delimiters.count(b'"')
    structural_bytes = b"".join(delimiters.split(b'"')[::2]) if quote_count <= MAX_JSON_DELIMITERS else b""
    if quote_count + len(structural_bytes) > MAX_JSON_DELIMITERS:
        raise RequestBodyError(
            422,
            "too_many_values",
            f"The JSON has more than {MAX_JSON_DELIMITERS:,} brackets, commas and quotes around its values.",
        )
    depths = accumulate(map(_DEPTH_DELTAS.__getitem__, structural_bytes.replace(b",", b"")))
    if max(depths, default=0) > MAX_JSON_DEPTH:
        raise RequestBodyError(422, "too_deep", f"The JSON is nested more than {MAX_JSON_DEPTH} levels deep.")
