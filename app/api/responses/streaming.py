"""Streams a run as Responses API events.

The events are derived only from the run's audit log and result, so every process assigns the same sequence
numbers at any time.
"""

from collections.abc import AsyncIterator, Iterator
from itertools import count
from typing import Any

from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from pydantic_core import to_json

from app.api.responses.response_mapping import ResponseMapper
from app.errors import CitewellError
from app.schemas import responses as api
from app.schemas.status import TERMINAL_STATES
from app.services.container import Services

KEEPALIVE_SECONDS = 15

Event = dict[str, Any]

# The API has no event for a cancelled response. `incomplete` ends the stream and carries the actual status.
_FINAL_EVENT_BY_STATUS = {"completed": "completed", "failed": "failed", "cancelled": "incomplete"}


async def stream_events(
    services: Services, owner: str, mapper: ResponseMapper, starting_after: int
) -> AsyncIterator[bytes]:
    """Yield the encoded events whose `sequence_number` exceeds `starting_after`, or keepalive comments."""
    sequence_numbers = count()
    try:
        async for events in _iter_event_batches(services, owner, mapper):
            numbered_events = [event | {"sequence_number": next(sequence_numbers)} for event in events]
            yield (
                b"".join(
                    _encode_event(event)
                    for event in numbered_events
                    if event["sequence_number"] > starting_after
                )
                or KEEPALIVE_COMMENT
            )
    except CitewellError as error:
        # The SDKs raise on an `error` event, so a broken stream is not mistaken for a finished one.
        details = {"code": error.code, "message": error.message, "param": None}
        yield _encode_event(
            {"type": "error", **details, "error": details, "sequence_number": next(sequence_numbers) - 1}
        )


async def _iter_event_batches(
    services: Services, owner: str, mapper: ResponseMapper
) -> AsyncIterator[list[Event]]:
    """Yield the new events, possibly none, after each status change or keepalive interval."""
    output: list[api.OutputItem] = []
    last_event_id = 0
    events = [
        _build_event(name, response=mapper.build_active_response("queued")) for name in ("created", "queued")
    ]
    async for state in services.status.watch_state(owner, mapper.run_id, KEEPALIVE_SECONDS):
        for audit_event in await services.results.list_audit_events(owner, mapper.run_id, last_event_id):
            last_event_id = audit_event["event_id"]
            if audit_event["event_type"] == "run_started":
                events.append(_build_event("in_progress", response=mapper.build_active_response("running")))
            # This event takes the sequence number of the earlier terminal event.
            elif audit_event["event_type"] == "run_resumed":
                events.append(_build_event("queued", response=mapper.build_active_response("queued")))
            elif item := mapper.map_audit_event(audit_event):
                events += _iter_item_events(item, len(output))
                output.append(item)
        run_output = (
            await services.results.get_output(owner, mapper.run_id) if state.status == "completed" else None
        )
        for item in mapper.iter_result_items(run_output):
            events += _iter_item_events(item, len(output))
            output.append(item)
        if state.status in TERMINAL_STATES:
            events.append(
                _build_event(
                    _FINAL_EVENT_BY_STATUS[state.status],
                    response=mapper.build_response(state, output, run_output),
                )
            )
        yield events
        events = []


def _iter_item_events(item: api.OutputItem, index: int) -> Iterator[Event]:
    location = {"item_id": item.id, "output_index": index}
    initial_fields: dict[str, Any]
    if isinstance(item, api.OutputMessage):
        initial_fields, content_events = (
            {"status": "in_progress", "content": []},
            _build_text_events(item.content[0], location),
        )
    elif isinstance(item, api.ReasoningItem):
        initial_fields, content_events = {"summary": []}, _build_summary_events(item.summary[0], location)
    else:
        initial_fields, content_events = {}, [_build_event(f"{item.type}.completed", **location)]
    yield _build_event("output_item.added", output_index=index, item=item.model_copy(update=initial_fields))
    yield from content_events
    yield _build_event("output_item.done", output_index=index, item=item)


def _build_text_events(part: api.OutputText, location: dict[str, Any]) -> list[Event]:
    location = location | {"content_index": 0}
    return [
        _build_event("content_part.added", **location, part=api.OutputText(text="", annotations=[])),
        *(
            _build_event("output_text.delta", **location, delta=line, logprobs=[])
            for line in part.text.splitlines(keepends=True)
        ),
        *(
            _build_event(
                "output_text.annotation.added", **location, annotation_index=index, annotation=annotation
            )
            for index, annotation in enumerate(part.annotations)
        ),
        _build_event("output_text.done", **location, text=part.text, logprobs=[]),
        _build_event("content_part.done", **location, part=part),
    ]


def _build_summary_events(part: api.SummaryText, location: dict[str, Any]) -> list[Event]:
    location = location | {"summary_index": 0}
    return [
        _build_event("reasoning_summary_part.added", **location, part=api.SummaryText(text="")),
        _build_event("reasoning_summary_text.delta", **location, delta=part.text),
        _build_event("reasoning_summary_text.done", **location, text=part.text),
        _build_event("reasoning_summary_part.done", **location, part=part),
    ]


def _build_event(name: str, **fields: Any) -> Event:
    return {"type": f"response.{name}", **fields}


def _encode_event(event: Event) -> bytes:
    return format_sse_event(event=event["type"], data_str=to_json(event).decode())
