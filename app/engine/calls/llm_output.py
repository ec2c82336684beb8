"""Extracts and validates the JSON object in an LLM completion."""

import json

from pydantic import BaseModel, ValidationError

_MAX_DECODE_FAILURES = 50
_DECODER = json.JSONDecoder()


class InvalidLlmOutput(Exception):
    """The output failed validation. The message is sent to the LLM in the repair prompt."""


def parse_llm_output[T: BaseModel](text: str, output_type: type[T]) -> T:
    """Validate the last JSON object in `text` as `output_type`, ignoring code fences and reasoning."""
    if not text.lstrip().startswith("{"):
        text = text.rpartition("</think>")[2]
    object_json = None
    position = failure_count = 0
    while (start := text.find("{", position)) >= 0 and failure_count < _MAX_DECODE_FAILURES:
        try:
            position = _DECODER.raw_decode(text, start)[1]
            object_json = text[start:position]
        except ValueError, RecursionError:
            position, failure_count = start + 1, failure_count + 1
    if object_json is None:
        raise InvalidLlmOutput("it holds no complete JSON object")
    try:
        return output_type.model_validate_json(object_json)
    except ValidationError as error:
        messages = [f"{'.'.join(map(str, e['loc'])) or 'the object'}: {e['msg']}" for e in error.errors()[:3]]
        raise InvalidLlmOutput("; ".join(messages)) from None
