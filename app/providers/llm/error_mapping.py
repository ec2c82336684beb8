"""Maps the exceptions of LLM SDKs to `CallFailed` errors with a code and a `retryable` flag."""

import re

from pydantic_ai import exceptions as errors

from app.errors import CallFailed, PossiblyBilledFailure

# Error messages of llama.cpp, Ollama and OpenAI that the client library does not recognize.
_CONTEXT_EXCEEDED_PATTERN = re.compile(
    r"exceed_context_size|exceeds the (available )?context|context[_ ]length[_ ]exceeded"
)
_QUOTA_EXCEEDED_PATTERN = re.compile(r"insufficient_quota|billing_not_active|_spend_limit_exceeded")
_SCHEMA_REJECTED_PATTERN = re.compile(
    r"response_format|json_schema|output_config|structured output|grammar", re.IGNORECASE
)
_MAX_TOKENS_REJECTED_PATTERN = re.compile(r"[Uu]se \W*max_completion_tokens\W* instead")
_MAX_DETAIL_CHARACTERS = 300


def is_schema_rejected(error: Exception) -> bool:
    return isinstance(error, errors.ModelSchemaTooComplexError) or (
        isinstance(error, errors.ModelHTTPError) and bool(_SCHEMA_REJECTED_PATTERN.search(str(error.body)))
    )


def is_max_tokens_rejected(error: Exception) -> bool:
    """Return whether `error` rejects `max_tokens`, as OpenAI's reasoning models do under any proxy alias."""
    return isinstance(error, errors.ModelHTTPError) and bool(
        _MAX_TOKENS_REJECTED_PATTERN.search(str(error.body))
    )


def map_error(error: Exception, llm_name: str, variable: str, api_key: str) -> CallFailed:
    """Return the `CallFailed` for `error`, with `api_key` redacted from the server's message.

    `variable` is the environment variable that sets `llm_name`.
    """
    body = getattr(error, "body", None)
    error_body = body.get("error", body) if isinstance(body, dict) else body
    detail = str((error_body.get("message") if isinstance(error_body, dict) else error_body) or "").replace(
        api_key, "[secret]"
    )
    status = getattr(error, "status_code", None)

    def build_error(
        code: str, problem: str, *, retryable: bool = False, with_detail: bool = False
    ) -> CallFailed:
        suffix = (
            f" It said: {' '.join(detail.split())[:_MAX_DETAIL_CHARACTERS]}" if with_detail and detail else ""
        )
        retry_after = getattr(error, "retry_after", None)
        return CallFailed(
            code, f"The model {llm_name} {problem}.{suffix}", retryable=retryable, retry_after=retry_after
        )

    if (
        isinstance(error, errors.ModelContextWindowExceededError)
        or status == 413
        or _CONTEXT_EXCEEDED_PATTERN.search(str(body))
    ):
        return build_error(
            "prompt_too_large", f"refused the prompt as too large; check {variable}_CONTEXT_TOKENS"
        )
    if isinstance(error, errors.ModelQuotaExceededError) or _QUOTA_EXCEEDED_PATTERN.search(str(body)):
        return build_error("model_quota", "has no quota or credit left; add some, then resume the run")
    if isinstance(error, errors.ModelAuthenticationError):  # Google reports an invalid key with HTTP 400
        return build_error("model_unauthorized", "rejected the API key; set a valid one, then resume the run")
    if status == 404:
        problem = f"was not found; check {variable} and {variable}_BASE_URL"
        return build_error("model_not_found", problem, with_detail=True)
    if status == 429:
        return build_error("model_rate_limited", "is limiting the rate of requests", retryable=True)
    if isinstance(error, errors.ModelConnectionError) and error.phase in ("pool", "connect"):
        return build_error("model_unreachable", "could not be reached", retryable=True)
    if isinstance(error, errors.ModelConnectionError) and not status:
        return PossiblyBilledFailure(
            "model_timeout", f"The model {llm_name} timed out mid-response.", retryable=True
        )
    if status and status < 500 and status not in (408, 409):
        return build_error("model_refused", "refused the request", with_detail=True)
    if status:
        return build_error("model_error", f"answered with HTTP {status}", retryable=True, with_detail=True)
    return PossiblyBilledFailure(
        "model_error", f"The model {llm_name} sent an unparsable response.", retryable=True
    )
