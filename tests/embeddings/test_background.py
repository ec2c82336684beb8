"""Background embedding: progress, reuse, restarts, failures and erasure."""

import gc
from collections import Counter

import pytest

from app.engine.indexes import vector_store
from app.engine.indexes.vector_cache import VectorBlock
from tests.embeddings.samples import DENSE_QUERY, DOCUMENTS, build_manual, count_vectors, list_hit_ids
from tests.fakes.server import FakeResponse
from tests.support.service import wait_until


@pytest.fixture
def service(start_service, embedding_server):
    return start_service(**embedding_server.settings)


def count_vectors_in_memory():
    gc.collect()
    return sum(len(value.keys) for value in gc.get_objects() if type(value) is VectorBlock)


def test_a_collection_is_lexical_while_indexing_and_then_hybrid(service, embedding_server):
    embedding_server.gate.clear()
    service.add_documents("town", DOCUMENTS)

    collection = service.get_json("/v1/collections/town")
    results = service.search_collection("town", "When does the ferry leave?")
    assert collection.items() >= {"index_status": "indexing", "passages": 3, "embedded_passages": 0}.items()
    assert service.get_json("/v1/collections")["items"] == [collection]
    assert (results["retrieval"], results["lexical_reason"]) == ("lexical", "embeddings_pending")
    assert list_hit_ids(results)[0] == "ferry"
    assert service.search_collection("town", DENSE_QUERY)["hits"] == []

    embedding_server.gate.set()

    assert service.wait_for_embeddings("town")["embedded_passages"] == 3
    results = service.search_collection("town", DENSE_QUERY)
    assert (results["retrieval"], list_hit_ids(results)[0]) == ("hybrid", "ferry")


def test_a_document_added_after_a_search_is_found_by_meaning(service):
    for document_id, query in ("lighthouse", "Leuchtturm"), ("ferry", DENSE_QUERY), ("bakery", "Bäckerei"):
        service.add_documents("town", {document_id: DOCUMENTS[document_id]})
        service.wait_for_embeddings("town")

        assert list_hit_ids(service.search_collection("town", query))[0] == document_id


def test_each_text_is_embedded_once_for_each_owner(start_service, embedding_server):
    service = start_service(**embedding_server.settings, api_keys="first:secret-one,second:secret-two")
    manual = {"manual": build_manual(70)}

    for secret, collection, expected_count in ("one", "a", 1), ("one", "b", 1), ("two", "a", 2):
        service.http.headers["Authorization"] = f"Bearer secret-{secret}"
        service.add_documents(collection, manual)

        assert service.wait_for_embeddings(collection)["embedded_passages"] == 70
        assert list(Counter(embedding_server.texts).values()) == [expected_count] * 70


def test_a_replacement_embeds_only_changed_passages_and_erases_the_old_ones(service, embedding_server):
    service.add_documents("plant", {"manual": build_manual(70)})
    service.wait_for_embeddings("plant")
    embedding_server.gate.clear()

    service.add_documents("plant", {"manual": f"## Ferry\n\n{DOCUMENTS['ferry']}\n\n{build_manual(50)}"})

    assert count_vectors(service) == 50
    embedding_server.gate.set()
    assert service.wait_for_embeddings("plant")["passages"] == count_vectors(service) == 51
    assert len(embedding_server.texts) == 71
    assert DOCUMENTS["ferry"] in service.search_collection("plant", DENSE_QUERY)["hits"][0]["text"]


def test_a_small_collection_does_not_wait_for_a_large_one(service, embedding_server):
    embedding_server.gate.clear()
    service.add_documents("large", {"manual": build_manual(200)})
    wait_until(lambda: embedding_server.requests)
    service.add_documents("town", DOCUMENTS)
    embedding_server.gate.set()

    service.wait_for_embeddings("large")
    assert any("ferry" in text for text in embedding_server.requests[1].json["input"])


def test_embedding_continues_after_a_kill(start_process, embedding_server):
    def block_third_request(texts):
        if len(embedding_server.requests) == 2:
            embedding_server.gate.clear()

    embedding_server.intercept = block_third_request
    service = start_process(**embedding_server.settings)
    service.add_documents("plant", {"manual": build_manual(150)})
    wait_until(lambda: len(embedding_server.requests) == 3)
    service.kill()
    embedding_server.gate.set()

    service = start_process(**embedding_server.settings)

    wait_until(lambda: count_vectors(service) == 150)
    assert len(embedding_server.texts) == 150 + vector_store.BATCH_SIZE


def test_vectors_are_kept_for_each_model_and_reused_across_index_formats(
    start_service, embedding_server, monkeypatch
):
    def embed_with_model(name):
        with start_service(**embedding_server.settings | {"embedding_model": name}) as service:
            service.add_documents("town", DOCUMENTS)
            service.wait_for_embeddings("town")
            wait_until(lambda: count_vectors(service) == len(embedding_server.texts))
        return len(embedding_server.texts)

    assert [embed_with_model(name) for name in ("first", "second", "first")] == [3, 6, 6]
    monkeypatch.setattr(vector_store, "FORMAT_VERSION", vector_store.FORMAT_VERSION + 1)
    assert embed_with_model("first") == 6


def test_deletion_erases_vectors_from_the_database_and_memory(service):
    baseline_count = count_vectors_in_memory()
    service.add_documents("town", DOCUMENTS)
    service.wait_for_embeddings("town")
    service.search_collection("town", DENSE_QUERY)
    assert count_vectors_in_memory() - baseline_count == 3

    service.http.delete("/v1/collections/town/documents/ferry").raise_for_status()

    assert count_vectors(service) == count_vectors_in_memory() - baseline_count == 2
    results = service.search_collection("town", DENSE_QUERY)
    assert results["retrieval"] == "hybrid" and "ferry" not in list_hit_ids(results)

    service.http.delete("/v1/collections/town").raise_for_status()

    assert count_vectors(service) == count_vectors_in_memory() - baseline_count == 0


@pytest.mark.sqlite
def test_a_replaced_vector_is_in_no_file_even_with_the_model_disabled(start_service, embedding_server):
    with start_service(**embedding_server.settings) as service:
        service.add_documents("town", {"ferry": DOCUMENTS["ferry"]})
        service.wait_for_embeddings("town")
        [(vector,)] = service.execute_sql("SELECT vector FROM vectors")
    assert vector in (service.data_dir / "citewell.db").read_bytes()

    with start_service() as service:
        service.add_documents("town", {"ferry": DOCUMENTS["bakery"]})

        assert not any(
            vector in file.read_bytes() for file in service.data_dir.glob("citewell.db*") if file.is_file()
        )


def test_a_document_deleted_during_its_batch_leaves_no_vector(service, embedding_server):
    embedding_server.gate.clear()
    service.add_documents("town", DOCUMENTS)
    wait_until(lambda: embedding_server.requests)

    service.http.delete("/v1/collections/town/documents/ferry").raise_for_status()
    embedding_server.gate.set()

    assert service.wait_for_embeddings("town")["embedded_passages"] == count_vectors(service) == 2


@pytest.mark.parametrize(
    "response",
    [
        FakeResponse("Overloaded", 503),
        FakeResponse("<html>Sign in</html>"),
        FakeResponse({"data": [{"index": 0, "embedding": [0.5, 0.5]}]}),
        FakeResponse({"data": [{"index": index, "embedding": [None]} for index in range(3)]}),
    ],
    ids=["status", "not JSON", "too few vectors", "not numbers"],
)
def test_a_failing_server_is_reported_and_retried(service, embedding_server, response):
    embedding_server.intercept = lambda texts: response
    service.add_documents("town", DOCUMENTS)

    wait_until(lambda: service.get_json("/v1/collections/town")["index_detail"] == "model_unavailable")
    result = service.run_research("When does the ferry leave?", collections=["town"])
    assert result["retrieval"] == "lexical"
    assert "north pier" in result["report"] and "the embedding model was unavailable" in result["report"]

    embedding_server.intercept = lambda texts: None

    assert service.wait_for_embeddings("town")["index_detail"] is None


def test_embedding_continues_after_the_index_is_corrupted(service, embedding_server):
    embedding_server.gate.clear()
    service.add_documents("plant", {"manual": build_manual(70)})
    wait_until(lambda: embedding_server.requests)
    [index_path] = service.data_dir.glob("indexes/*.index")
    index_path.write_bytes(b"not a database" * 1000)

    embedding_server.gate.set()

    assert service.wait_for_embeddings("plant")["embedded_passages"] == count_vectors(service) == 70


def test_a_text_that_the_server_rejects_as_too_long_is_truncated(service, embedding_server):
    embedding_server.intercept = lambda texts: max(map(len, texts)) > 250 and FakeResponse("Too long", 413)
    service.add_documents("town", DOCUMENTS | {"long": "The tide rises " + "and falls " * 40 + "daily."})

    assert service.wait_for_embeddings("town")["embedded_passages"] == 4


@pytest.mark.parametrize("path", ["", "/v1/", "/v1/embeddings"])
def test_the_server_receives_the_model_name_and_the_key(start_service, embedding_server, path):
    service = start_service(
        embedding_model="house-model",
        embedding_base_url=embedding_server.url + path,
        embedding_api_key="sk-1",
    )
    service.add_documents("town", DOCUMENTS)
    service.wait_for_embeddings("town")

    [request] = embedding_server.requests
    assert (request.json["model"], request.headers["Authorization"]) == ("house-model", "Bearer sk-1")


def test_processes_on_postgres_share_vectors(start_service, embedding_server, postgres_server):
    settings = embedding_server.settings | {"database_url": postgres_server.create_database()}
    services = [start_service(directory, **settings) for directory in ("first", "second")]

    services[0].add_documents("plant", DOCUMENTS | {"manual": build_manual(200)})

    for service in reversed(services):
        service.wait_for_embeddings("plant")
    assert len(embedding_server.texts) == 203
    assert [list_hit_ids(s.search_collection("plant", DENSE_QUERY))[0] for s in services] == [
        "ferry",
        "ferry",
    ]
    services[0].http.delete("/v1/collections/plant/documents/ferry").raise_for_status()
    assert "ferry" not in list_hit_ids(services[1].search_collection("plant", DENSE_QUERY))
