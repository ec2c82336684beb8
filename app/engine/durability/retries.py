"""The retry policy for external calls."""

import random
from collections.abc import Awaitable, Callable

import stamina
from stamina.instrumentation import set_on_retry_hooks

from app.errors import CallFailed

MAX_ATTEMPTS = 5
MAX_UNREACHABLE_ATTEMPTS = 2  # With no network, a run should fail within seconds.
MAX_RETRY_AFTER_SECONDS = 60
# Most rate limits are per minute. Doubled on each attempt, this backoff outlasts one that sends no
# Retry-After.
RATE_LIMIT_BACKOFF_SECONDS = 4.0

set_on_retry_hooks([])  # Retries are reported in the run's audit log, not the process log.


async def call_with_retries[T](
    operation: Callable[[], Awaitable[T]], on_retry: Callable[[CallFailed], Awaitable[None]] | None = None
) -> T:
    """Await `operation`, retrying each retryable `CallFailed` with backoff.

    `on_retry` is awaited with the latest failure before each retry.
    """
    # Most calls never fail, and setting up the retry context costs as much as a small request.
    try:
        return await operation()
    except CallFailed as failure:
        first_failure = failure
    failures: list[CallFailed] = []

    def get_backoff(error: BaseException) -> bool | float:
        """Return False to stop, True for the default backoff, or the delay in seconds."""
        if not isinstance(error, CallFailed) or not error.retryable:
            return False
        failures.append(error)
        if sum(failure.code.endswith("_unreachable") for failure in failures) >= MAX_UNREACHABLE_ATTEMPTS:
            return False
        if error.retry_after is not None:
            return error.retry_after <= MAX_RETRY_AFTER_SECONDS and max(float(error.retry_after), 0.001)
        if error.code.endswith("_rate_limited"):
            return RATE_LIMIT_BACKOFF_SECONDS * 2.0 ** (len(failures) - 1) * random.uniform(1, 1.2)
        return True

    attempts = stamina.retry_context(
        get_backoff, MAX_ATTEMPTS, timeout=None, wait_initial=0.5, wait_max=8, wait_jitter=0.5
    )
    async for attempt in attempts:
        with attempt:
            if not failures:
                raise first_failure
            if on_retry:
                await on_retry(failures[-1])
            return await operation()
    raise AssertionError("the last attempt either returns or raises")
