"""The exception hierarchy: one class for each way that a caller can react. Every error has a stable code."""


class CitewellError(Exception):
    """Base class of errors whose `message` is safe to show to a user."""

    def __init__(self, code: str, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.extra_fields: dict[str, object] = {}  # Additional fields of the error response.


class InvalidInput(CitewellError):
    """A request or setting is invalid and must be changed."""


class NotFound(CitewellError):
    """The resource does not exist or belongs to another owner."""


class Conflict(CitewellError):
    """The request conflicts with the resource's current state."""


class TooManyRequests(CitewellError):
    """The caller has too much work in progress, and may retry after `retry_after` seconds."""

    def __init__(self, code: str, message: str, retry_after: float) -> None:
        super().__init__(code, message, retryable=True)
        self.retry_after = retry_after


class ServerShuttingDown(CitewellError):
    """The server is shutting down. Retry on another server, or on this one after it restarts."""

    def __init__(self) -> None:
        message = "The server is stopping. The run resumes when the server restarts."
        super().__init__("server_stopping", message, retryable=True)


class UnreadableFile(CitewellError):
    """No text could be extracted from one file. The other files of the upload are still stored."""

    def __init__(self, reason: str) -> None:
        super().__init__("unreadable_file", reason)


class ModelUnavailable(CitewellError):
    """A retrieval model cannot be downloaded, loaded or reached. Retrieval continues without its stage."""

    def __init__(self, model_name: str, reason: str) -> None:
        super().__init__("model_unavailable", f"The model {model_name!r} is unavailable. {reason}")
        self.reason = reason


class CallFailed(CitewellError):
    """An external call returned no result. It is retried only if `retryable` is true."""

    def __init__(
        self, code: str, message: str, *, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(code, message, retryable=retryable)
        self.retry_after = retry_after


class PossiblyBilledFailure(CallFailed):
    """No response could be read, but the provider may have processed and billed the call."""
