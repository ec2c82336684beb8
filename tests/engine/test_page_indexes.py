"""Eviction from the cache of in-memory page indexes."""

from app.engine.indexes import pages as page_indexes
from tests.support.fake_services import QUESTION
from tests.support.service import serialize_stable_fields


def test_evicted_page_index_is_rebuilt_with_the_same_result(start_service, fake_services, monkeypatch):
    service = start_service(**fake_services.settings)
    build_calls, create_index = [], page_indexes.FtsIndex
    monkeypatch.setattr(page_indexes, "FtsIndex", lambda: build_calls.append(1) or create_index())
    cached_result = service.run_research(QUESTION)
    assert len(build_calls) == 1

    monkeypatch.setattr(page_indexes, "MAX_CACHED_INDEXES", 0)
    rebuilt_result = service.run_research(QUESTION)

    assert len(build_calls) > 2
    assert serialize_stable_fields(rebuilt_result) == serialize_stable_fields(cached_result)
