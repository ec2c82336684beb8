"""The stored form of steps and cache entries. The expected JSON and keys are those of release 0.1.0."""

import json
from dataclasses import fields
from datetime import UTC, date, datetime

import pytest

from app.engine.calls.llm import REJECTED_OUTPUT_FORMAT, RejectedOutput
from app.engine.calls.retrieval import (
    DOCUMENT_LIST_FORMAT,
    PARENT_RUN_FORMAT,
    RETRIEVAL_FORMAT,
    ParentRun,
    RetrievalResult,
)
from app.engine.calls.search_results import SEARCH_RESULTS_FORMAT, SearchResult, build_search_key
from app.engine.calls.web import PAGE_FORMAT, FetchedPage
from app.engine.durability import stored_formats
from app.engine.durability.steps import build_step_key
from app.engine.durability.stored_formats import FAILURE_FORMAT, FiltersKey
from app.evidence.passage import Passage
from app.evidence.retrieval.pipeline import RankedPassage, Ranking
from app.providers.search_types import Filters, Query, SearchHit
from app.schemas.results import Source

URL = "https://mills.example/"
FILTERS = Filters(("mills.example",), ("ads.example",), date(2024, 1, 2), date(2025, 3, 4))
SOURCE = Source(
    id="src_1",
    title="Mills",
    url=URL,
    document_id="doc_1",
    filename="mills.pdf",
    content_hash="abc",
    retrieved_at=datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
    published_at=date(2025, 6, 7),
    pages=3,
)
SOURCE_JSON = {
    "id": "src_1",
    "title": "Mills",
    "url": URL,
    "document_id": "doc_1",
    "filename": "mills.pdf",
    "content_hash": "abc",
    "retrieved_at": "2026-01-02T03:04:05Z",
    "published_at": "2025-06-07",
    "pages": 3,
}
HIT = SearchHit(URL, "Mills", "Tide mills", "Text", date(2025, 6, 7), "42")
HIT_JSON = {
    "url": URL,
    "title": "Mills",
    "snippet": "Tide mills",
    "text": "Text",
    "published_at": "2025-06-07",
    "ref": "42",
}
PASSAGE = Passage("src_1", 4, 9, "Tides", "Mills", "History", 2)
PASSAGE_JSON = {
    "source_id": "src_1",
    "start": 4,
    "end": 9,
    "text": "Tides",
    "title": "Mills",
    "section": "History",
    "page": 2,
}
RANKING = Ranking(
    [RankedPassage(PASSAGE, 0.5, ["mill"], PASSAGE)], ["yacht"], "answer", {"tide": 1.5}, ["age"]
)
RANKING_JSON = {
    "hits": [{"passage": PASSAGE_JSON, "score": 0.5, "links": ["mill"], "wider": PASSAGE_JSON}],
    "missing": ["yacht"],
    "level": "answer",
    "weights": {"tide": 1.5},
    "lacked": ["age"],
}
STORED_VALUES = {
    "search": (
        SEARCH_RESULTS_FORMAT,
        [SearchResult("tavily", HIT, SOURCE), SearchResult("arxiv", HIT, None)],
        [
            {"provider": "tavily", "hit": HIT_JSON, "source": SOURCE_JSON},
            {"provider": "arxiv", "hit": HIT_JSON, "source": None},
        ],
    ),
    "fetch": (
        PAGE_FORMAT,
        FetchedPage(SOURCE, ((URL, "Home"),)),
        {"source": SOURCE_JSON, "links": [[URL, "Home"]]},
    ),
    "retrieval": (
        RETRIEVAL_FORMAT,
        RetrievalResult({"Why?": RANKING}, [SOURCE]),
        {"rankings": {"Why?": RANKING_JSON}, "documents": [SOURCE_JSON], "lexical_reason": None},
    ),
    "document list": (DOCUMENT_LIST_FORMAT, ([SOURCE], False), [[SOURCE_JSON], False]),
    "parent run": (
        PARENT_RUN_FORMAT,
        ParentRun("Why?", [SOURCE]),
        {"subject": "Why?", "sources": [SOURCE_JSON]},
    ),
    "rejected output": (
        REJECTED_OUTPUT_FORMAT,
        RejectedOutput("too long", truncated=True),
        {"problem": "too long", "cut": True, "refused": False},
    ),
    "failure": (FAILURE_FORMAT, ("timeout", "No response.", True), ["timeout", "No response.", True]),
}


@pytest.mark.parametrize(
    ("stored_format", "value", "expected_json"), STORED_VALUES.values(), ids=STORED_VALUES
)
def test_value_is_written_and_read_in_the_released_form(stored_format, value, expected_json):
    assert json.loads(stored_format.serialize_value(value)) == expected_json
    assert stored_format.parse_value(json.dumps(expected_json).encode()) == value


@pytest.mark.parametrize(("is_relevant", "expected_level"), [(True, "answer"), (False, "nothing")])
def test_released_ranking_with_relevant_flag_gets_a_level(is_relevant, expected_level):
    ranking_json = {key: value for key, value in RANKING_JSON.items() if key != "level"}
    stored_json = {"rankings": {"Why?": ranking_json | {"relevant": is_relevant}}, "documents": []}
    result = RETRIEVAL_FORMAT.parse_value(json.dumps(stored_json).encode())
    assert result.rankings["Why?"].level == expected_level
    assert result.lexical_reason == "embeddings_disabled"


def test_search_and_fetch_keys_equal_the_released_keys():
    assert (
        build_search_key("tavily", Query("Tide  Mills", 7, FILTERS, news=True))
        == "search:b90396913528a508853976473ecefc27"
    )
    assert (
        build_step_key("fetch", [URL, FiltersKey.model_validate(FILTERS)])
        == "fetch:c46d27347bf90deea2aa706d167dbf4c"
    )


@pytest.mark.parametrize(
    ("domain_type", "schema"),
    [
        (Filters, FiltersKey),
        (Query, stored_formats.QueryKey),
        (Source, stored_formats.StoredSource),
        (SearchHit, stored_formats.StoredSearchHit),
        (SearchResult, stored_formats.StoredSearchResult),
        (FetchedPage, stored_formats.StoredPage),
        (Passage, stored_formats.StoredPassage),
        (RankedPassage, stored_formats.StoredRankedPassage),
        (Ranking, stored_formats.StoredRanking),
        (RetrievalResult, stored_formats.StoredRetrieval),
        (ParentRun, stored_formats.StoredParentRun),
        (RejectedOutput, stored_formats.StoredRejectedOutput),
    ],
)
def test_schema_has_every_domain_field(domain_type, schema):
    """A field that the schema lacks would be reset by every step, or ignored by a cache key."""
    field_names = getattr(domain_type, "model_fields", None) or [field.name for field in fields(domain_type)]
    assert set(schema.model_fields) == set(field_names)
