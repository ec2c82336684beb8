"""The log format."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

CURRENT_RUN_ID: ContextVar[str | None] = ContextVar("run", default=None)


class LogFormatter(logging.Formatter):
    """Formats records as text or JSON, with the current run's ID added and `secrets` redacted."""

    def __init__(self, as_json: bool, secrets: list[str]) -> None:
        super().__init__()
        self._as_json = as_json
        self._secrets = sorted(secrets, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        message = super().format(record)
        for secret in self._secrets:
            message = message.replace(secret, "[secret]")
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        run_id = CURRENT_RUN_ID.get()
        if self._as_json:
            return json.dumps(
                {"time": timestamp, "level": record.levelname, "run_id": run_id, "message": message}
            )
        return " ".join(filter(None, [timestamp, record.levelname, run_id, message]))
