"""Retry delays, and the sharing of a failure between concurrent identical calls."""

import asyncio
import threading

import pytest

from app.engine.calls.response_cache import ResponseCache
from app.engine.durability import retries
from app.errors import CallFailed
from tests.fakes.server import FakeResponse
from tests.support.fake_services import QUESTION
from tests.support.service import wait_until


@pytest.fixture
def record_retry_delays(monkeypatch):
    """Return a function that fails a call with each of `codes` and returns the delays, without sleeping."""
    delays, real_sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: delays.append(seconds) or real_sleep(0))

    def record_delays(*codes, retry_after=None):
        remaining_codes = list(codes)

        async def fail_call():
            raise CallFailed(remaining_codes.pop(0), "", retryable=True, retry_after=retry_after)

        with pytest.raises(CallFailed):
            asyncio.run(retries.call_with_retries(fail_call))
        return delays

    return record_delays


def test_rate_limit_without_retry_after_backs_off_for_a_minute(record_retry_delays):
    assert 60 <= sum(record_retry_delays(*["model_rate_limited"] * 5)) <= 75


@pytest.mark.parametrize(("retry_after", "expected_delays"), [(45, [45] * 4), (61, [])])
def test_retry_after_is_honored_in_full_or_not_retried(record_retry_delays, retry_after, expected_delays):
    assert record_retry_delays(*["source_rate_limited"] * 5, retry_after=retry_after) == expected_delays


def test_retries_stop_at_the_second_connection_failure(record_retry_delays):
    assert (
        len(record_retry_delays("model_error", "model_unreachable", "model_error", "model_unreachable")) == 3
    )


def test_concurrent_identical_searches_share_a_failure_that_is_not_cached(
    start_service, fake_services, monkeypatch
):
    cache_calls, release_event, original_method = [], threading.Event(), ResponseCache.get_or_fetch_response
    monkeypatch.setattr(
        ResponseCache,
        "get_or_fetch_response",
        lambda *args, **kwargs: cache_calls.append(1) or original_method(*args, **kwargs),
    )
    fake_services.search = lambda query: (
        release_event.wait(60) and FakeResponse({}, 503, {"Retry-After": "0"})
    )
    service = start_service(**fake_services.settings)

    run_urls = [service.start_research(QUESTION) for _ in range(3)]
    wait_until(lambda: len(cache_calls) == 3 * 2)
    release_event.set()

    assert [service.get_failure(run_url)["code"] for run_url in run_urls] == ["source_error"] * 3
    assert len(fake_services.queries) == 2 * retries.MAX_ATTEMPTS
    fake_services.search = fake_services.search_pages
    assert service.run_research(QUESTION)["outcome"] == "complete"
