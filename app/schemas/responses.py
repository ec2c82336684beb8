"""Schemas for the supported subset of OpenAI's Responses API."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints

from app.schemas.base import NO_NUL_PATTERN, OMIT_IF_EMPTY, BaseSchema, CollectionName
from app.schemas.requests import Domain
from app.schemas.status import Outcome


def _reject_unsupported_option(value: object) -> None:
    if value is not None:
        raise ValueError("Citewell does not support this option")


def _normalize_content(content: object) -> object:
    """Expand a string to a list of one text part. Return other values unchanged."""
    return [{"type": "input_text", "text": content}] if isinstance(content, str) else content


def _normalize_input(value: object) -> object:
    """Expand a string to a list of one user message. Return other values unchanged."""
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


Unsupported = Annotated[None, BeforeValidator(_reject_unsupported_option)]
LabelText = Annotated[str, StringConstraints(max_length=512, pattern=NO_NUL_PATTERN)]
Metadata = Annotated[
    dict[Annotated[str, StringConstraints(max_length=64)], Annotated[str, StringConstraints(max_length=512)]],
    Field(max_length=16),
]
Include = Literal["web_search_call.action.sources", "file_search_call.results"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class InputText(BaseSchema):
    type: Literal["input_text"]
    text: str


class InputMessage(BaseSchema):
    type: Literal["message"] = "message"
    role: Literal["user", "system", "developer"]
    content: Annotated[
        list[InputText], BeforeValidator(_normalize_content, json_schema_input_type=str | list[InputText])
    ]


class DomainFilters(BaseSchema):
    allowed_domains: list[Domain] | None = Field(None, max_length=100)
    blocked_domains: list[Domain] | None = Field(None, max_length=100)


class NoLocation(BaseSchema):
    type: Literal["approximate"] | None = None
    city: Unsupported = None
    country: Unsupported = None
    region: Unsupported = None
    timezone: Unsupported = None


class WebSearchTool(BaseSchema):
    type: Literal[
        "web_search", "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11"
    ]
    filters: DomainFilters | None = None
    search_context_size: Literal["medium"] | None = None
    external_web_access: Literal[True] | None = None
    user_location: NoLocation | None = None


class FileSearchTool(BaseSchema):
    type: Literal["file_search"]
    vector_store_ids: list[CollectionName] = Field(min_length=1, max_length=20)
    """Names of collections."""
    filters: Unsupported = None
    max_num_results: Unsupported = None
    ranking_options: Unsupported = None


Tool = Annotated[WebSearchTool | FileSearchTool, Field(discriminator="type")]


class Reasoning(BaseSchema):
    effort: Effort | None = None
    """Up to `low` is the depth `quick`, `medium` is `standard`, and above that is `deep`."""
    summary: Literal["auto", "concise", "detailed"] | None = None
    """Any of these adds a reasoning item for each phase."""


class PlainText(BaseSchema):
    type: Literal["text"]


class TextOptions(BaseSchema):
    format: PlainText | None = None
    verbosity: Literal["low", "medium", "high"] | None = None
    """At most 400, 1,200 or 3,000 words."""


class StreamOptions(BaseSchema):
    include_obfuscation: Literal[False] | None = None


class ResponseOptions(BaseSchema):
    """The request options that are stored with the run, because the response depends on them."""

    background: bool | None = None
    include: list[Include] | None = Field(None, max_length=10)
    instructions: Annotated[str, StringConstraints(max_length=1000)] | None = None
    """The report's audience and format. Needs a model."""
    max_tool_calls: int | None = Field(None, ge=1, le=10**6)
    """The maximum number of web searches."""
    metadata: Metadata | None = None
    previous_response_id: str | None = Field(None, max_length=100, pattern=NO_NUL_PATTERN)
    """A completed response whose sources this one starts from."""
    reasoning: Reasoning | None = None
    safety_identifier: LabelText | None = None
    text: TextOptions | None = None
    tools: list[Tool] | None = Field(None, max_length=2)
    """The sources to search. Default: the web, or those of the previous response."""
    user: LabelText | None = None


class ResponseRequest(ResponseOptions):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "model": "o3-deep-research",
                    "input": "How long does the Aldermoor ferry take?",
                    "tools": [{"type": "file_search", "vector_store_ids": ["examples"]}],
                }
            ]
        }
    )

    model: LabelText = "citewell"
    """`citewell`, one of OpenAI's deep-research names, or this server's model name."""
    input: Annotated[
        list[InputMessage], BeforeValidator(_normalize_input, json_schema_input_type=str | list[InputMessage])
    ]
    """The question. System and developer messages count as `instructions`."""
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    parallel_tool_calls: Literal[True] | None = None
    service_tier: Literal["auto", "default"] | None = None
    store: Literal[True] | None = None
    tool_choice: Literal["auto", "required"] | None = None
    truncation: Literal["disabled"] | None = None
    conversation: Unsupported = None
    max_output_tokens: Unsupported = None
    prompt: Unsupported = None
    temperature: Unsupported = None
    top_logprobs: Unsupported = None
    top_p: Unsupported = None


class UrlCitation(BaseSchema):
    """`text[start_index:end_index]`, counted in code points, is a citation marker such as `[1]`."""

    type: Literal["url_citation"] = "url_citation"
    url: str
    """For a document with no URL of its own, the URL of its stored text."""
    title: str
    start_index: int
    end_index: int
    pages: Annotated[list[int], OMIT_IF_EMPTY] = Field(default_factory=list)
    """An extension: the cited pages of a paged document, which the text also shows after the marker."""


class OutputText(BaseSchema):
    type: Literal["output_text"] = "output_text"
    text: str
    annotations: list[UrlCitation]


class OutputMessage(BaseSchema):
    type: Literal["message"] = "message"
    id: str
    role: Literal["assistant"] = "assistant"
    status: Literal["in_progress", "completed"] = "completed"
    content: list[OutputText]


class SearchSource(BaseSchema):
    type: Literal["url"] = "url"
    url: str


class SearchAction(BaseSchema):
    type: Literal["search"] = "search"
    query: str
    queries: list[str]
    sources: list[SearchSource] | None


class WebSearchCall(BaseSchema):
    type: Literal["web_search_call"] = "web_search_call"
    id: str
    status: Literal["completed"] = "completed"
    action: SearchAction


class FileSearchResult(BaseSchema):
    file_id: str
    filename: str
    text: str


class FileSearchCall(BaseSchema):
    type: Literal["file_search_call"] = "file_search_call"
    id: str
    status: Literal["completed"] = "completed"
    queries: list[str]
    results: list[FileSearchResult] | None
    """The passages of documents that the report cites."""


class SummaryText(BaseSchema):
    type: Literal["summary_text"] = "summary_text"
    text: str


class ReasoningItem(BaseSchema):
    type: Literal["reasoning"] = "reasoning"
    id: str
    summary: list[SummaryText]


OutputItem = Annotated[
    ReasoningItem | WebSearchCall | FileSearchCall | OutputMessage, Field(discriminator="type")
]


class InputTokensDetails(BaseSchema):
    cached_tokens: int = 0
    cache_write_tokens: int = 0


class OutputTokensDetails(BaseSchema):
    reasoning_tokens: int = 0


class TokenUsage(BaseSchema):
    """The totals are what the model's provider counted. The details are not tracked, and are always 0."""

    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: InputTokensDetails = InputTokensDetails()
    output_tokens_details: OutputTokensDetails = OutputTokensDetails()


class ResponseError(BaseSchema):
    code: Literal["server_error", "rate_limit_exceeded"]
    message: str


class ResponseObject(ResponseOptions):
    id: str
    """A run's id, which the routes under `/v1/runs` take too."""
    object: Literal["response"] = "response"
    created_at: int
    completed_at: int | None = None
    status: Literal["queued", "in_progress", "completed", "failed", "cancelled"]
    outcome: Outcome | None = None
    """A Citewell extension: whether a completed run's report is complete."""
    model: str
    """`extractive`, or the model's name."""
    output: list[OutputItem] = Field(default_factory=list)
    """Empty until the run has ended."""
    error: ResponseError | None = None
    incomplete_details: None = None
    usage: TokenUsage | None = None
    parallel_tool_calls: bool = True
    tool_choice: Literal["auto"] = "auto"


class DeletedResponse(BaseSchema):
    id: str
    object: Literal["response"] = "response"
    deleted: bool = True


class ErrorDetail(BaseSchema):
    message: str
    type: str
    param: str | None
    code: str


class OpenAIError(BaseSchema):
    error: ErrorDetail
