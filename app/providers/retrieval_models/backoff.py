"""Exponential backoff for a model that is unavailable."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from app.errors import ModelUnavailable

logger = logging.getLogger(__name__)


class Backoff:
    """Keeps the last `ModelUnavailable` of an operation, so that callers fail fast until a retry is due."""

    def __init__(self, min_delay_seconds: float, max_delay_seconds: float) -> None:
        self.error: ModelUnavailable | None = None
        self._min_delay_seconds, self._max_delay_seconds = min_delay_seconds, max_delay_seconds
        self._delay_seconds = self._retry_time = 0.0

    @property
    def remaining_seconds(self) -> float:
        return max(0, self._retry_time - time.monotonic())

    @contextmanager
    def guard_attempt(self) -> Iterator[None]:
        """Record the outcome of the block, or raise the last error instead if no retry is due."""
        if self.error and self.remaining_seconds:
            raise self.error.with_traceback(None)
        try:
            yield
        except ModelUnavailable as error:
            if not self.error:
                logger.warning("%s Retrieval continues without it, and it will be retried.", error.message)
            delay_seconds = 2 * self._delay_seconds if self.error else self._min_delay_seconds
            self.error, self._delay_seconds = error, min(delay_seconds, self._max_delay_seconds)
            self._retry_time = time.monotonic() + self._delay_seconds
            raise
        self.error = None
