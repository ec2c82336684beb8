"""Unmodified bundles verify, and tampered ones do not, even with recomputed hashes."""

import json
import random
import re
from hashlib import sha256

import pytest

from app.reports.markdown import render_markdown
from app.schemas.bundle import Bundle
from app.services.bundles.serialization import compute_digest
from app.services.bundles.verifier import BundleVerificationError, verify_bundle
from tests.reports.samples import SAMPLE_NAMES

CITING_SAMPLE_NAMES = [name for name in SAMPLE_NAMES if name != "nothing"]
MAX_MUTATIONS = 25


def serialize_with_digest(bundle):
    return json.dumps(bundle | {"digest": compute_digest(bundle)}).encode()


def get_verification_errors(data):
    """Assert that the bundle `data` fails verification, and return the errors, one per line."""
    with pytest.raises(BundleVerificationError) as exc_info:
        verify_bundle(data)
    return "\n".join(exc_info.value.errors)


def contains_claim_text(claim, errors):
    return " ".join(claim["text"].split())[:200] in errors


def sample_items(items):
    items = list(items)
    assert items
    return random.Random(1).sample(items, min(MAX_MUTATIONS, len(items)))


def find_digit_offsets(text):
    return [match.start() for match in re.finditer("[0-9]", text)]


def change_digit(text, offset):
    return f"{text[:offset]}{(int(text[offset]) + 3) % 10}{text[offset + 1 :]}"


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_unmodified_bundle_verifies_after_reserialization(samples, name):
    data = samples.fetch_route(name, "bundle").content
    parsed_bundle = json.loads(data, parse_float=lambda n: int(float(n)) if n.endswith(".0") else float(n))
    windows_data = (
        json.dumps(parsed_bundle, sort_keys=True, indent=4).replace("\n", "\r\n").encode("utf-8-sig")
    )

    assert verify_bundle(data).result.model_dump(mode="json") == samples.fetch_route(name, "result").json()
    assert verify_bundle(windows_data) == verify_bundle(data)


def serialize_with_rendered_report(bundle):
    """Serialize `bundle` with the Markdown and the digest that match its tree."""
    parsed = Bundle.model_validate(bundle)
    report = render_markdown(parsed.report_tree, parsed.result.claims, parsed.result.sources).text
    return serialize_with_digest(bundle | {"result": bundle["result"] | {"report": report}})


def list_cited_lines(bundle):
    return [line for block in bundle["report_tree"]["body"] for line in block["lines"] if "claim_id" in line]


@pytest.mark.parametrize("name", CITING_SAMPLE_NAMES)
def test_markdown_must_be_the_rendering_of_the_tree(samples, name):
    bundle = samples.fetch_route(name, "bundle").json()
    report = bundle["result"]["report"]
    for offset in sample_items(find_digit_offsets(report)):
        bundle["result"]["report"] = change_digit(report, offset)
        assert "differs from the rendered tree" in get_verification_errors(serialize_with_digest(bundle))


@pytest.mark.parametrize("name", CITING_SAMPLE_NAMES)
def test_digit_changed_in_a_cited_line_fails_with_matching_markdown(samples, name):
    bundle = samples.fetch_route(name, "bundle").json()
    fields = [
        (container, key)
        for line in list_cited_lines(bundle)
        for container, key in (
            [(line["cells"], i) for i in range(len(line["cells"]))] if "cells" in line else [(line, "text")]
        )
    ]
    for container, key, offset in sample_items(
        (*field, offset) for field in fields for offset in find_digit_offsets(field[0][field[1]])
    ):
        text, container[key] = container[key], change_digit(container[key], offset)
        assert re.search("[Cc]laim", get_verification_errors(serialize_with_rendered_report(bundle)))
        container[key] = text


def test_tree_cannot_swap_claims_or_put_uncited_text_before_a_marker(samples):
    bundle = samples.fetch_route("written", "bundle").json()
    first, second, *_ = list_cited_lines(bundle)
    first["claim_id"], second["claim_id"] = second["claim_id"], first["claim_id"]
    assert "not its claim's text" in get_verification_errors(serialize_with_rendered_report(bundle))

    first["claim_id"] = len(bundle["result"]["claims"])
    assert "claim_id" in get_verification_errors(serialize_with_digest(bundle))

    bundle = samples.fetch_route("written", "bundle").json()
    paragraph = next(block for block in bundle["report_tree"]["body"] if "claim_id" in block["lines"][0])
    paragraph["lines"].insert(0, {"text": "It is false that:"})
    assert "It is false that:" in get_verification_errors(serialize_with_rendered_report(bundle))


def test_url_that_is_not_in_the_cited_passages_fails(samples):
    bundle = samples.fetch_route("written", "bundle").json()
    line = list_cited_lines(bundle)[0]
    line["text"] += " See other.example"
    bundle["result"]["claims"][line["claim_id"]]["text"] = line["text"]
    assert "an address that is not in" in get_verification_errors(serialize_with_rendered_report(bundle))


@pytest.mark.parametrize("name", CITING_SAMPLE_NAMES)
def test_error_identifies_the_changed_claim(samples, name):
    bundle = samples.fetch_route(name, "bundle").json()
    for claim, offset in sample_items(
        (c, offset) for c in bundle["result"]["claims"] for offset in find_digit_offsets(c["text"])
    ):
        text, claim["text"] = claim["text"], change_digit(claim["text"], offset)
        assert contains_claim_text(claim, get_verification_errors(serialize_with_digest(bundle)))
        claim["text"] = text


@pytest.mark.parametrize("name", CITING_SAMPLE_NAMES)
def test_number_changed_in_claim_and_report_fails_against_its_source(samples, name):
    original = samples.fetch_route(name, "bundle").text
    for index, claim in sample_items(
        item
        for item in enumerate(json.loads(original)["result"]["claims"])
        if find_digit_offsets(item[1]["text"])
    ):
        bundle = json.loads(original)
        tampered_claim = bundle["result"]["claims"][index]
        tampered_claim["text"] = re.sub(r"\d+", r"83\g<0>", claim["text"], count=1)
        bundle["result"]["report"] = bundle["result"]["report"].replace(claim["text"], tampered_claim["text"])
        first_error = get_verification_errors(serialize_with_digest(bundle)).splitlines()[0]
        assert contains_claim_text(tampered_claim, first_error)
        assert "The report does not" not in first_error


@pytest.mark.parametrize("name", CITING_SAMPLE_NAMES)
def test_changed_source_error_identifies_a_claim_that_cites_it(samples, name):
    bundle = samples.fetch_route(name, "bundle").json()
    for source, offset in sample_items(
        (s, offset) for s in bundle["sources"] for offset in range(len(s["text"]))
    ):
        text = source["text"]
        source["text"] = text[:offset] + chr(ord(text[offset]) ^ 1) + text[offset + 1 :]
        errors = get_verification_errors(serialize_with_digest(bundle))
        citing_claims = [c for c in bundle["result"]["claims"] if source["id"] in str(c["citations"])]
        assert "does not match its hash" in errors
        assert not citing_claims or contains_claim_text(citing_claims[0], errors)
        source["text"] = text


def test_changed_and_rehashed_source_fails_the_quote_check(samples):
    bundle = samples.fetch_route("written", "bundle").json()
    source = next(source for source in bundle["sources"] if "12 turbines" in source["text"])
    source["text"] = source["text"].replace("12 turbines", "13 turbines")
    rehashed_json = json.dumps(bundle).replace(
        source["content_hash"], sha256(source["text"].encode()).hexdigest()
    )
    assert "quote does not match offsets" in get_verification_errors(
        serialize_with_digest(json.loads(rehashed_json))
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"value": 9.0}, "gives 7, not 9"),
        ({"inputs": [840_000, 120_000]}, "840,000 is not in the cited passages"),
        ({"inputs": [420_000, 0]}, "positive inputs"),
        ({"operation": "sum"}, "gives 480,000, not 7"),
    ],
)
def test_computations_are_recomputed(samples, change, cause):
    bundle = samples.fetch_route("memo", "bundle").json()
    claim = next(claim for claim in bundle["result"]["claims"] if "the cash lasts" in claim["text"])
    claim["computation"] |= change
    assert cause in get_verification_errors(serialize_with_digest(bundle))


def test_bundle_verifies_when_two_sources_contain_the_same_sentence(start_service):
    service = start_service()
    sentence = "Frostwick makes a wireless fridge sensor product for pharmacies."
    service.add_documents(
        "room", {"deck.md": sentence, "product.md": f"{sentence}\n\nIt was founded by Ines Halvorsen."}
    )
    run = service.http.post(
        "/v1/debates", json={"company": "Frostwick", "collections": ["room"], "web": False}
    )
    service.get_result(run.headers["Location"])
    assert verify_bundle(service.http.get(f"{run.headers['Location']}/bundle").content).result.claims


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_import_creates_a_regular_completed_run(samples, offline_service, name):
    original = samples.fetch_route(name, "result").json()
    run = offline_service.http.post(
        "/v1/runs/import", content=samples.fetch_route(name, "bundle").content
    ).headers["Location"]

    result = offline_service.get_result(run)
    expected_config = original["run_config"] | {"imported": True}
    assert result == original | {"id": run.rpartition("/")[2], "run_config": expected_config}
    assert [item["imported"] for item in offline_service.get_json("/v1/runs")["items"]] == [True]
    assert "Imported from a bundle" in offline_service.http.get(f"{run}/report?format=html").text
    assert (
        verify_bundle(offline_service.http.get(f"{run}/bundle").content).result.report == original["report"]
    )
    assert [event["event_type"] for event in offline_service.get_audit_events(run)] == ["run_imported"]
    assert offline_service.http.post(f"{run}/rerun").json()["code"] == "collection_not_found"
    assert offline_service.http.delete(run).status_code == 204
    assert offline_service.execute_sql("SELECT count(*) FROM texts") == [(0,)]


def test_import_honors_its_idempotency_key_and_can_be_rerun(samples, offline_service):
    def import_sample(name):
        content = samples.fetch_route(name, "bundle").content
        return offline_service.http.post(
            "/v1/runs/import", content=content, headers={"Idempotency-Key": "one"}
        )

    first = import_sample("extracts")
    assert import_sample("extracts").json()["id"] == first.json()["id"]
    assert import_sample("memo").json()["code"] == "idempotency_conflict"

    offline_service.add_documents(
        "notes", {"Mine": "The Aldermoor tidal plant works out its output from the tide."}
    )
    rerun_result = offline_service.get_result(
        offline_service.http.post(f"{first.headers['Location']}/rerun").headers["Location"]
    )
    assert "from the tide" in rerun_result["report"]
    assert [item["imported"] for item in offline_service.get_json("/v1/runs")["items"]] == [False, True]


def test_import_rejects_invalid_bundles_and_stores_nothing(samples, offline_service):
    text = samples.fetch_route("memo", "bundle").text

    def tamper_bundle(old, new):
        assert old in text
        return serialize_with_digest(json.loads(text.replace(old, new)))

    for content, code, cause in [
        (tamper_bundle("fridge per month. [", "fridge per week. ["), "bundle_unverified", "rendered tree"),
        (tamper_bundle("## Risks", "## Risks ![](//x.example/a.png)"), "bundle_unverified", "## Risks"),
        (
            tamper_bundle("<https://ledger.example", "<https://other.example"),
            "bundle_unverified",
            "other.example",
        ),
        (tamper_bundle("https://ledger.example", "javascript://ledger.example"), "bundle_unverified", "HTTP"),
        (text.replace('"verdict": "NOGO"', '"verdict": "GO"'), "bundle_unverified", "digest"),
        (tamper_bundle('"version": 2', '"version": 3'), "invalid_bundle", "version"),
        (tamper_bundle('"version": 2', '"version": 1'), "invalid_bundle", "report_tree"),
        (tamper_bundle('"cells": [', '"cells": ["Extra", '), "invalid_bundle", "one per column"),
        (tamper_bundle('"company":', '"firm":'), "invalid_bundle", "request."),
        (tamper_bundle('"kind": "debate"', '"kind": []'), "invalid_bundle", "kind"),
        (text[:500], "invalid_bundle", "not JSON"),
        ("[" * 10_000, "invalid_bundle", "not JSON"),
        ("[]", "invalid_bundle", "not a Citewell bundle"),
    ]:
        response = offline_service.http.post("/v1/runs/import", content=content)
        assert (response.status_code, response.json()["code"]) == (422, code)
        assert cause in response.json()["detail"]
    assert offline_service.get_json("/v1/runs")["items"] == []
