"""Maps a Responses API request to a research request."""

import re
from typing import Any

from pydantic import ValidationError

from app.errors import CitewellError, InvalidInput
from app.schemas.requests import ResearchRequest
from app.schemas.responses import FileSearchTool, ResponseRequest, Tool

_MODEL_ALIAS_PATTERN = re.compile(r"citewell|o(3|4-mini)-deep-research(-\d{4}-\d\d-\d\d)?")
_DEPTH_BY_EFFORT = {"none": "quick", "minimal": "quick", "low": "quick", "medium": "standard"}
_MAX_WORDS_BY_VERBOSITY = {"low": 400, "medium": 1200, "high": 3000}

# Maps research request fields and service error codes to Responses API parameter names.
_OPENAI_PARAMS = {
    "question": "input",
    "needs_model": "instructions",
    "run_not_found": "previous_response_id",
    "run_not_finished": "previous_response_id",
    "collection_not_found": "tools",
    "no_sources": "tools",
}


def to_research_request(body: ResponseRequest, author_name: str) -> ResearchRequest:
    """Convert `body` to a research request, or raise `InvalidInput` that names the invalid parameter.

    `author_name` is the configured LLM's name, or `extractive`. `body.model` must be that name, with or
    without its provider prefix, or an alias.
    """
    if not _MODEL_ALIAS_PATTERN.fullmatch(body.model) and body.model not in (
        author_name,
        author_name.partition(":")[2] or author_name,
    ):
        message = f"must be {author_name} (this server's model), citewell or o3-deep-research"
        raise _build_param_error("model", message, "model_not_found")
    texts = [
        ("\n\n".join(part.text for part in input_message.content), input_message.role == "user")
        for input_message in body.input
    ]
    instructions = [body.instructions, *(text for text, is_user in texts if not is_user)]
    fields: dict[str, Any] = {
        "question": "\n\n".join(text for text, is_user in texts if is_user),
        "instructions": "\n\n".join(filter(None, instructions)) or None,
        "follow_up_of": body.previous_response_id,
        "budget": body.max_tool_calls and {"searches": body.max_tool_calls},
    }
    if body.reasoning and body.reasoning.effort:
        fields["depth"] = _DEPTH_BY_EFFORT.get(body.reasoning.effort, "deep")
    if body.text and body.text.verbosity:
        fields["max_words"] = _MAX_WORDS_BY_VERBOSITY[body.text.verbosity]
    if body.tools is not None:
        fields |= _map_tools_to_sources(body.tools)
    try:
        return ResearchRequest.model_validate(fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        field_name = str(first_error["loc"][0])
        raise _build_param_error(
            _OPENAI_PARAMS.get(field_name, field_name), first_error["msg"].removeprefix("Value error, ")
        ) from None


def map_service_error(error: CitewellError) -> CitewellError:
    """Return `error` restated for the Responses API parameter that caused it, or unchanged if none did."""
    if not (param := _OPENAI_PARAMS.get(error.code)):
        return error
    return _build_param_error(param, re.sub(r"^\w+: |\.$", "", error.message), error.code)


def _map_tools_to_sources(tools: list[Tool]) -> dict[str, Any]:
    """Return the research request fields that select the sources enabled by `tools`."""
    if len(set(map(type, tools))) < len(tools):
        raise _build_param_error("tools", "each tool type may occur only once")
    fields: dict[str, Any] = {"web": False, "collections": []}
    for tool in tools:
        if isinstance(tool, FileSearchTool):
            fields["collections"] = tool.vector_store_ids
            continue
        fields["web"] = True
        if tool.filters:
            fields["include_domains"] = tool.filters.allowed_domains or []
            fields["exclude_domains"] = tool.filters.blocked_domains or []
    return fields


def _build_param_error(param: str, reason: str, code: str = "invalid_request") -> InvalidInput:
    error = InvalidInput(code, f"{param}: {reason}.")
    error.extra_fields = {"param": param}
    return error
