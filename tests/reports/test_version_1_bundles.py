"""Version 1 bundles import despite newer claim checks, unless their evidence or report was modified."""

import json
import re

import pytest

from app.evidence.verification import claim_checker, written_claims
from app.services.bundles.verifier import BundleVerificationError, accept_bundle, verify_bundle
from tests.reports.samples import SAMPLE_NAMES
from tests.reports.test_bundles import serialize_with_digest


def fetch_version_1_bundle(samples, name):
    bundle = samples.fetch_route(name, "bundle").json()
    del bundle["report_tree"]
    return bundle | {"version": 1}


def import_bundle(service, data):
    return service.http.post("/v1/runs/import", content=data).raise_for_status().headers["Location"]


@pytest.fixture
def changed_checks(monkeypatch):
    """Simulate a release whose checks reject every sentence and whose formatter changes every quote."""
    format_quote_blocks = claim_checker.format_quote_blocks
    monkeypatch.setattr(written_claims, "check_claim", lambda *_: "It fails a newer check.")
    monkeypatch.setattr(claim_checker, "format_quote_blocks", lambda text: format_quote_blocks(f"New {text}"))


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_imported_bundle_has_the_same_page_and_exports_as_version_2(samples, offline_service, name):
    run = import_bundle(offline_service, serialize_with_digest(fetch_version_1_bundle(samples, name)))

    assert "unverified_claims" not in offline_service.get_result(run)["run_config"]
    assert offline_service.get_json(f"{run}/page") == samples.fetch_route(name, "page").json()
    assert verify_bundle(offline_service.http.get(f"{run}/bundle").content).version == 2


@pytest.mark.parametrize("name", ["extracts", "written", "dossier", "memo"])
def test_claims_that_fail_newer_checks_are_marked(samples, offline_service, changed_checks, name):
    bundle = fetch_version_1_bundle(samples, name)
    data = serialize_with_digest(bundle)
    with pytest.raises(BundleVerificationError):
        verify_bundle(data)
    with pytest.raises(BundleVerificationError):
        accept_bundle(samples.fetch_route(name, "bundle").content)

    run = import_bundle(offline_service, data)

    result = offline_service.get_result(run)
    assert result["report"] == bundle["result"]["report"]
    marked_texts = {claim["text"] for claim in result["run_config"]["unverified_claims"]}
    failed_claims = [claim for claim in result["claims"] if "computation" not in claim]
    assert failed_claims
    assert all(claim["checks"] == [] and claim["text"] in marked_texts for claim in failed_claims)
    for route in "page", "report?format=html":
        assert offline_service.http.get(f"{run}/{route}").text.count("Not verified: ") == len(marked_texts)
    exported = offline_service.http.get(f"{run}/bundle")
    assert exported.json()["version"] == 1
    reimported = offline_service.get_result(import_bundle(offline_service, exported.content))
    assert reimported["claims"] == result["claims"]


@pytest.mark.parametrize(
    ("pattern", "replacement", "expected_error"),
    [
        (r"fridge per month\. \[", "fridge per week. [", "$49 per fridge"),
        ("## Risks", "## Risks ![](//x.example/a.png)", "markup"),
        ("## Risks", "## Risks [99]", "matches no claim"),
        ("<https://ledger.example", "<https://other.example", "The report's source"),
        (r'"content_hash": "', r"\g<0>0", "hash"),
        (r'"start": (?=[1-9])', r"\g<0>9", "offsets"),
        (r'"operation": "ratio"', '"operation": "sum"', "computation gives"),
    ],
)
def test_modified_bundle_is_rejected(samples, pattern, replacement, expected_error):
    text, count = re.subn(
        pattern,
        replacement,
        json.dumps(fetch_version_1_bundle(samples, "memo")),
    )
    assert count

    with pytest.raises(BundleVerificationError, match=re.escape(expected_error)):
        accept_bundle(serialize_with_digest(json.loads(text)))


def test_number_changed_in_a_quoted_claim_and_the_report_is_rejected(samples):
    bundle = fetch_version_1_bundle(samples, "extracts")
    result = bundle["result"]
    result["report"] = result["report"].replace("12台", "97台")
    for claim in result["claims"]:
        claim["text"] = claim["text"].replace("12台", "97台")

    with pytest.raises(BundleVerificationError, match="differs from the quoted passage"):
        accept_bundle(serialize_with_digest(bundle))


def test_markdown_that_differs_from_its_rendering_is_kept(samples, offline_service):
    bundle = fetch_version_1_bundle(samples, "written")
    bundle["result"]["report"] += "\n\n\nAdded   by hand.\n"

    run = import_bundle(offline_service, serialize_with_digest(bundle))

    exported = verify_bundle(offline_service.http.get(f"{run}/bundle").content)
    assert (exported.version, exported.result.report) == (1, bundle["result"]["report"])
