"""Properties of the OpenAPI document that generated clients and /docs depend on."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

# Generated clients derive method names from these IDs: adding one is compatible, renaming one is not.
OPERATION_IDS = """
    add_documents add_files cancel_response cancel_run clear_cache create_response delete_collection
    delete_document delete_response delete_run get_audit get_bundle get_cache get_collection get_document
    get_report get_request get_response get_result get_source get_status give_input health import_bundle
    list_collections list_documents list_runs metrics readiness rerun resume_run start_debate start_research
    stream_status warm_cache
"""


@pytest.fixture(scope="module")
def document(shared_service):
    return shared_service.get_json("/openapi.json")


@pytest.fixture
def operations(document):
    return [operation for methods in document["paths"].values() for operation in methods.values()]


def test_operation_ids_are_stable_and_unique(operations):
    ids = [operation["operationId"] for operation in operations]

    assert set(OPERATION_IDS.split()) <= set(ids)
    assert len(set(ids)) == len(ids)


def test_every_operation_has_a_description_and_the_correct_error_schema(operations):
    for operation in operations:
        assert operation["description"], operation["operationId"]
        error_schema = "OpenAIError" if operation["tags"] == ["OpenAI"] else "Problem"
        for error in (response for status, response in operation["responses"].items() if status >= "400"):
            assert [media["schema"]["$ref"] for media in error["content"].values()] == [
                f"#/components/schemas/{error_schema}"
            ]


def test_references_resolve_and_examples_match_their_schemas(document):
    schemas = document["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/([\w-]+)", json.dumps(document))) == set(schemas)
    examples = [(name, example) for name, schema in schemas.items() for example in schema.get("examples", [])]

    assert {"ResearchRequest", "DebateRequest", "ResponseRequest", "Status", "Problem"} <= dict(
        examples
    ).keys()
    for name, example in examples:
        Draft202012Validator({"$ref": f"#/components/schemas/{name}", **document}).validate(example)


def test_request_examples_run_unmodified(shared_service, document):
    def post_example(path, schema):
        body = document["components"]["schemas"][schema]["examples"][0]
        return shared_service.http.post(path, json=body).raise_for_status()

    post_example("/v1/collections/examples/documents", "NewDocuments")

    assert (
        "40 minutes"
        in shared_service.get_result(post_example("/v1/research", "ResearchRequest").headers["Location"])[
            "report"
        ]
    )
    assert (
        shared_service.get_result(post_example("/v1/debates", "DebateRequest").headers["Location"])["kind"]
        == "debate"
    )
    assert (
        "40 minutes"
        in post_example("/v1/responses", "ResponseRequest").json()["output"][-1]["content"][0]["text"]
    )
