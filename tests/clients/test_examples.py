"""Runs the examples unmodified. The optional tests install a client from npm and from PyPI."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.service import ThreadService

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
UV = shutil.which("uv") or shutil.which("uv", path=ROOT / ".tools/bin")
API_KEY = "the-examples-key"
EXPECTED_ANSWER = "The Aldermoor ferry takes 40 minutes. [1]"

GENERATED_CLIENT_SCRIPT = """
import os
from generated import AuthenticatedClient, models
from generated.api.collections import add_documents
from generated.api.results import get_report, get_result, get_source
from generated.api.runs import delete_run, start_research
from generated.api.status import get_status

client = AuthenticatedClient(os.environ["CITEWELL_URL"], token=os.environ["CITEWELL_KEY"])
ferry = models.NewDocument(title="Ferry", text="The Aldermoor ferry takes 40 minutes.")
add_documents.sync("generated", client=client, body=models.NewDocuments([ferry]))
request = models.ResearchRequest("How long does the Aldermoor ferry take?", collections=["generated"])
run = start_research.sync(client=client, body=request)
assert get_status.sync(run.id, client=client, wait=60).status == "completed"
result = get_result.sync(run.id, client=client)
[citation] = result.claims[0].citations
source = get_source.sync(run.id, citation.source_id, client=client)
assert source.text[citation.start : citation.end] == citation.quote == ferry.text
print(get_report.sync(run.id, client=client))
delete_run.sync(run.id, client=client)
problem = get_status.sync(run.id, client=client)
assert isinstance(problem, models.Problem) and problem.code == "run_not_found"
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with ThreadService(tmp_path_factory.mktemp("examples"), api_keys=f"team:{API_KEY}") as service:
        yield service


def run_command(service, *command, cwd=None):
    """Run `command` with the URL and API key of `service` in its environment, and return its stdout."""
    env = os.environ | {"CITEWELL_URL": service.url, "CITEWELL_KEY": API_KEY, "NO_PROXY": "127.0.0.1"}
    process = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_curl_examples(service):
    assert EXPECTED_ANSWER in run_command(service, "sh", EXAMPLES / "research.sh")
    assert "gave a cited answer" in run_command(service, "sh", EXAMPLES / "smoke.sh")


def test_python_and_openai_sdk_examples(service):
    assert "Checked against The Aldermoor ferry" in run_command(
        service, sys.executable, EXAMPLES / "research.py"
    )

    stdout = run_command(service, sys.executable, EXAMPLES / "openai_sdk.py")

    assert EXPECTED_ANSWER in stdout
    assert f"[1] {service.url}/v1/runs/" in stdout


@pytest.mark.optional
def test_the_openai_package_from_npm(service, tmp_path):
    run_command(service, "sh", EXAMPLES / "research.sh")
    run_command(service, "npm", "install", "--prefix", tmp_path, "--ignore-scripts", "--no-audit", "openai@7")

    stdout = run_command(service, "node", shutil.copy(EXAMPLES / "openai_sdk.mjs", tmp_path))

    assert EXPECTED_ANSWER in stdout
    assert f"[1] {service.url}/v1/runs/" in stdout


@pytest.mark.optional
def test_a_client_generated_from_the_openapi_document(service, tmp_path):
    (tmp_path / "openapi.json").write_text(json.dumps(service.get_json("/openapi.json")))
    uv_command = UV, "run", "--quiet", "--no-project", "--with", "openapi-python-client~=0.29.1"
    options = "--path", "openapi.json", "--meta", "none", "--output-path", "generated"
    run_command(service, *uv_command, "openapi-python-client", "generate", *options, cwd=tmp_path)

    assert EXPECTED_ANSWER in run_command(
        service, *uv_command, "python", "-c", GENERATED_CLIENT_SCRIPT, cwd=tmp_path
    )
