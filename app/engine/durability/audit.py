"""The audit sink: serializes each event as one line of JSON, with secrets redacted."""

import re
import traceback
from typing import Any, Literal

from pydantic_core import to_json

from app.config import Settings
from app.schemas.base import get_utc_now
from app.schemas.status import RunState

AuditLevel = Literal["info", "warning", "error"]

LARGE_FIELDS = frozenset({"system_prompt", "user_prompt", "raw_response", "report", "error", "traceback"})
LARGE_LIST_ITEM_FIELDS = {"findings": "content", "gaps": "description"}


class AuditSink:
    """Serializes audit events at the configured `audit_verbosity`."""

    def __init__(self, settings: Settings) -> None:
        self._is_minimal = settings.audit_verbosity == "minimal"
        self._secrets = sorted(settings.list_secrets(), key=len, reverse=True)
        self._secret_pattern = re.compile("|".join(map(re.escape, self._secrets)))

    def serialize_event(
        self, state: RunState, event_id: int, event_type: str, level: AuditLevel, data: dict[str, Any]
    ) -> bytes:
        return to_json(
            {
                "timestamp": get_utc_now(),
                "event_id": event_id,
                "event_type": event_type,
                "level": level,
                "run_id": state.id,
                "phase": state.phase,
                "iteration": state.iteration,
                "data": self.redact_secrets(_clear_large_fields(data) if self._is_minimal else data),
            }
        )

    def redact_secrets(self, value: Any) -> Any:
        """Return `value` with secrets replaced recursively, and with exceptions formatted as tracebacks."""
        if isinstance(value, str):
            return (
                self._secret_pattern.sub("[secret]", value)
                if any(s in value for s in self._secrets)
                else value
            )
        if isinstance(value, dict):
            return {name: self.redact_secrets(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.redact_secrets(item) for item in value]
        if isinstance(value, BaseException):
            return self.redact_secrets(_format_traceback(value))
        return value


def _clear_large_fields(data: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `data` with the same keys, in which the large fields are None."""
    minimal_data = {name: None if name in LARGE_FIELDS else value for name, value in data.items()}
    for name, field in LARGE_LIST_ITEM_FIELDS.items():
        if name in minimal_data:
            minimal_data[name] = [item | {field: None} for item in data[name]]
    return minimal_data


def _format_traceback(error: BaseException) -> str:
    """Format a traceback by module name, omitting file system paths and the message, which may have them."""
    lines = [
        f"{frame.f_globals.get('__name__', '?').replace('.', '/')}.py:{line_number} in {frame.f_code.co_name}"
        for frame, line_number in traceback.walk_tb(error.__traceback__)
    ]
    return "\n".join([*lines, type(error).__name__])
