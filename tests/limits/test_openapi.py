"""Seeded Schemathesis run: no generated request causes a server error or a schema mismatch."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from app.providers.http import network_backend
from tests.limits.helpers import FERRY_TEXT, QUESTION

CONFIG_TEMPLATE = """
seed = 1
generation = {{ max-examples = 10, database = "none" }}
# A body can fit its schema and still name no source, or a file hold no text.
checks.positive_data_acceptance.expected-statuses = ["2xx", "304", "400", "404", "409", "422"]

# Made-up ids find nothing, so routes are shown a real run, and another that they may delete.
[[operations]]
include-method = "DELETE"
parameters = {{ run_id = "{disposable}", response_id = "{disposable}", name = "disposable" }}

[[operations]]
exclude-method = "DELETE"
parameters = {{ run_id = "{run}", response_id = "{run}", source_id = "{source}" }}
"""


def test_generated_requests_cause_no_server_error_or_schema_mismatch(offline_service, tmp_path, monkeypatch):
    resolved_hosts = []

    async def fail_resolution(host, _port):
        resolved_hosts.append(host)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(network_backend, "_resolve_host", fail_resolution)
    offline_service.add_documents("examples", {"Ferry": FERRY_TEXT})
    result = offline_service.run_research(QUESTION, collections=["examples"])
    offline_service.add_documents("disposable", {"Ferry": FERRY_TEXT})
    disposable_run_id = offline_service.run_research(QUESTION, collections=["disposable"])["id"]
    config = CONFIG_TEMPLATE.format(
        disposable=disposable_run_id, run=result["id"], source=result["sources"][0]["id"]
    )
    (tmp_path / "schemathesis.toml").write_text(config)
    hooks_path = Path(__file__).with_name("schemathesis_hooks.py")

    process = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{offline_service.url}/openapi.json",
            "--no-color",
        ],
        cwd=tmp_path,
        env=os.environ | {"SCHEMATHESIS_HOOKS": str(hooks_path), "NO_PROXY": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=300,
    )

    print(process.stdout)
    assert process.returncode == 0, process.stderr
    assert resolved_hosts == []
