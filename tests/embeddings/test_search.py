"""Plain search, and hybrid retrieval in runs."""

import json
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.indexes import hybrid_ranker, vector_cache
from app.engine.indexes.embeddings import MAX_AWAITED_PASSAGES
from tests.embeddings.samples import DENSE_QUERY, DOCUMENTS, build_manual, list_hit_ids
from tests.fakes.llm import build_error_response
from tests.fakes.server import FakeResponse
from tests.support.fake_services import PAGES, QUESTION


@pytest.fixture
def service(start_service, embedding_server):
    service = start_service(**embedding_server.settings)
    service.add_documents("town", DOCUMENTS)
    service.wait_for_embeddings("town")
    return service


def test_a_hit_locates_its_text_in_the_document(offline_service):
    text = "# Town\n\n## Transport 🚢\n\nThe ferry leaves at nine.\n\n## Food\n\nThe bakery sells rye bread."
    upload = offline_service.http.post(
        "/v1/collections/town/files", files={"files": ("guide.md", text)}
    ).json()
    document = offline_service.get_json(f"/v1/collections/town/documents/{upload['added'][0]['id']}")

    results = offline_service.search_collection("town", "rye bread", limit=1)

    [hit] = results["hits"]
    assert document["text"][hit["start"] : hit["end"]] == hit["text"] == "The bakery sells rye bread."
    assert (hit["document_id"], hit["title"], hit["filename"]) == (document["id"], "Town", "guide.md")
    assert (hit["section"], hit["page"], hit["score"]) == ("Food", None, 1)
    assert (results["retrieval"], results["lexical_reason"]) == ("lexical", "embeddings_disabled")
    assert offline_service.get_json("/v1/collections/town")["index_status"] == "ready"


@pytest.mark.parametrize("query", ["ferry valve inspected", DENSE_QUERY])
def test_document_ids_restrict_both_stages(service, query):
    service.add_documents(
        "town", {"manual": build_manual(100), "second ferry": "A second ferry sails at six."}
    )
    service.wait_for_embeddings("town")

    hit_ids = list_hit_ids(service.search_collection("town", query, document_ids=["second ferry", "bakery"]))

    assert hit_ids[0] == "second ferry" and set(hit_ids) <= {"second ferry", "bakery"}


@pytest.mark.parametrize(
    ("collection", "body", "code"),
    [
        ("absent", {"query": "ferry"}, "collection_not_found"),
        ("town", {"query": "ferry", "document_ids": ["ferry", "absent"]}, "document_not_found"),
        ("town", {"query": "ferry", "document_ids": []}, "invalid_request"),
        ("town", {"query": " "}, "invalid_request"),
        ("town", {"query": "ferry", "limit": 0}, "invalid_request"),
    ],
)
def test_an_invalid_search_is_rejected(offline_service, collection, body, code):
    offline_service.add_documents("town", DOCUMENTS)

    assert offline_service.http.post(f"/v1/collections/{collection}/search", json=body).json()["code"] == code


def test_search_is_lexical_if_the_query_cannot_be_embedded(service, embedding_server):
    embedding_server.dimension = 8
    mismatched_results = service.search_collection("town", "ferry")
    embedding_server.intercept = lambda texts: FakeResponse("Overloaded", 503)

    for results in mismatched_results, service.search_collection("town", "ferry"):
        assert (results["retrieval"], results["lexical_reason"]) == ("lexical", "model_unavailable")
        assert list_hit_ids(results) == ["ferry"]


def test_every_passage_of_sources_that_span_blocks_is_found(start_service, embedding_server, monkeypatch):
    monkeypatch.setattr(vector_cache, "BLOCK_SIZE", 4)
    service = start_service(**embedding_server.settings)
    manuals = {f"manual {count}": build_manual(count, f"x{count}y") for count in (1, 2, 4, 5, 9)}
    service.add_documents("plant", manuals)
    service.wait_for_embeddings("plant")
    loaded_counts = []
    compute_similarities = vector_cache.compute_similarities

    def count_keys(*arguments):
        similarities = compute_similarities(*arguments)
        loaded_counts.append((len(similarities.keys), len(set(similarities.keys))))
        return similarities

    monkeypatch.setattr(hybrid_ranker, "compute_similarities", count_keys)
    service.search_collection("plant", "valve")
    service.http.delete("/v1/collections/plant/documents/manual 5").raise_for_status()
    service.search_collection("plant", "valve")

    assert loaded_counts == [(21, 21), (16, 16)]


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 2**32), st.integers(64, 1536))
def test_quantization_preserves_cosines(seed, dimension):
    vectors = np.random.default_rng(seed).standard_normal((20, dimension), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    block = vector_cache.build_block(range(20), vector_cache.quantize_vectors(vectors))

    similarities = vector_cache.compute_similarities([block], vectors[0])

    assert similarities.cosines == pytest.approx(vectors @ vectors[0], abs=0.005)


def test_the_mcp_tool_returns_the_hits_of_the_route(service):
    call = {"name": "search_collection", "arguments": {"collection": "town", "query": DENSE_QUERY}}
    response = service.http.post(
        "/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
        headers={"Accept": "application/json, text/event-stream"},
    )

    results = json.loads(response.json()["result"]["content"][0]["text"])
    assert results["retrieval"] == "hybrid"
    assert list_hit_ids(results) == list_hit_ids(service.search_collection("town", DENSE_QUERY))


def test_a_run_waits_for_a_small_upload_and_never_embeds_pages(
    start_service, embedding_server, fake_services
):
    service = start_service(**fake_services.settings, **embedding_server.settings)
    embedding_server.intercept = lambda texts: time.sleep(0.3 if len(texts) > 1 else 0)
    service.add_documents("town", DOCUMENTS)

    result = service.run_research(QUESTION, collections=["town"], web=True)

    assert result["retrieval"] == "hybrid" and "lexical" not in result["report"]
    assert any(source["url"] for source in result["sources"])
    assert [len(r.json["input"]) for r in embedding_server.requests if len(r.json["input"]) > 1] == [3]
    request_count = len(embedding_server.requests)
    assert "retrieval" not in service.run_research(QUESTION)
    assert len(embedding_server.requests) == request_count


def test_a_run_does_not_wait_for_a_large_upload_and_a_resume_keeps_its_mode(
    start_service, embedding_server, fake_services
):
    service = start_service(**fake_services.settings, **embedding_server.settings)
    embedding_server.gate.clear()
    service.add_documents("town", PAGES | {"manual": build_manual(MAX_AWAITED_PASSAGES)})
    generate_section = fake_services.llm.script["section"]
    fake_services.llm.script["section"] = lambda call: build_error_response(401)
    run = service.start_research(QUESTION, collections=["town"])
    service.get_failure(run)
    embedding_server.gate.set()
    service.wait_for_embeddings("town")
    fake_services.llm.script["section"] = generate_section

    service.http.post(f"{run}/resume").raise_for_status()

    result = service.get_result(run)
    assert result["retrieval"] == "lexical" and "embeddings were still pending" in result["report"]
