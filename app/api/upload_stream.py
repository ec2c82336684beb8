"""Streams the progress and the outcome of an upload as NDJSON, for clients that ask for it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from fastapi import Request
from fastapi.responses import StreamingResponse

from app.api.error_handlers import build_error_response
from app.schemas.base import BaseSchema, Problem
from app.schemas.collections import (
    FileResult,
    UploadFailure,
    UploadReply,
    UploadResult,
)
from app.services.uploads.parsing import ProgressReporter

logger = logging.getLogger(__name__)

NDJSON_MEDIA_TYPE = "application/x-ndjson"
HEARTBEAT_SECONDS = 10
STREAM_RESPONSE: dict[int | str, dict[str, Any]] = {
    200: {
        "description": f"With `Accept: {NDJSON_MEDIA_TYPE}`, one event on each line.",
        "content": {NDJSON_MEDIA_TYPE: {"itemSchema": {"$ref": "#/components/schemas/UploadEvent"}}},
    }
}

type UploadOperation = Callable[[ProgressReporter], Coroutine[Any, Any, list[UploadReply]]]
type ReplyBuilder = Callable[[Sequence[UploadReply]], UploadReply]


async def run_upload(
    request: Request, operation: UploadOperation, build_reply: ReplyBuilder
) -> UploadReply | StreamingResponse:
    """Run `operation`, and return `build_reply` of its result, or a stream if `request` accepts one."""
    if NDJSON_MEDIA_TYPE not in request.headers.get("Accept", "").lower():
        return build_reply(await operation(ProgressReporter()))
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(
        _iter_lines(operation, build_reply), media_type=NDJSON_MEDIA_TYPE, headers=headers
    )


async def _iter_lines(operation: UploadOperation, build_reply: ReplyBuilder) -> AsyncIterator[str]:
    """Yield the events of `operation`, which is cancelled if the client disconnects."""
    has_changed = asyncio.Event()
    reporter = ProgressReporter(lambda _: has_changed.set())
    task = asyncio.create_task(operation(reporter))
    task.add_done_callback(lambda _: has_changed.set())
    try:
        while not task.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(has_changed.wait(), HEARTBEAT_SECONDS)
            has_changed.clear()
            yield _serialize_event(reporter.progress)
    finally:
        task.cancel()
    try:
        replies = task.result()
        yield "".join(
            _serialize_event(FileResult(index=index, **dict(reply))) for index, reply in enumerate(replies)
        )
        yield _serialize_event(UploadResult(**dict(build_reply(replies))))
    except Exception as error:
        response = build_error_response(error)
        if response.status_code == 500:
            logger.exception("An upload failed.")
        yield _serialize_event(UploadFailure(error=Problem.model_validate_json(bytes(response.body))))


def _serialize_event(event: BaseSchema) -> str:
    # Some clients split lines at U+2028 and U+0085, so non-ASCII characters are escaped.
    return f"{event.model_dump_json(ensure_ascii=True)}\n"
