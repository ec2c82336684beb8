"""The commands that embed, search and manage models, and what they do with no model hub."""

import json
import subprocess
import sys

import pytest

from app.cli.embedding import MAX_FOREGROUND_PASSAGES
from app.evidence.retrieval.stages import DEFAULT_EMBEDDING_MODEL
from app.providers.local_models.conversion import REQUIRED_FILES
from app.providers.local_models.model_cache import is_model_cached
from tests.cli.shell import Shell
from tests.embeddings.samples import DENSE_QUERY, DOCUMENTS, build_manual
from tests.fakes.server import FakeResponse, FakeServer
from tests.support.service import build_environment, wait_until

FILES = {f"docs/{name}.txt": text for name, text in DOCUMENTS.items()}


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path) as shell:
        shell.write_files(FILES)
        yield shell


@pytest.fixture
def default_models(tmp_path):
    """Settings for the default models and an empty cache. An empty variable counts as unset."""
    return {"embedding_model": "", "reranker_model": "", "model_cache_dir": tmp_path / "models"}


@pytest.fixture
def empty_hub():
    """A model hub that serves nothing. `env` points the hub client at it."""
    with FakeServer() as hub:
        hub.env = {"HF_ENDPOINT": hub.url, "NO_PROXY": "127.0.0.1", "HF_HUB_OFFLINE": "0"}
        yield hub


def test_with_no_server_a_small_collection_is_embedded_at_once(shell, embedding_server):
    added = shell.run_command("add", "town", "docs", **embedding_server.settings)
    assert (added.returncode, added.stderr, len(embedding_server.texts)) == (0, "", 3)

    output = shell.run_command("search", "town", DENSE_QUERY, **embedding_server.settings).get_output()

    assert output.splitlines()[:2] == ["1. ferry.txt (1.00)", f"   {DOCUMENTS['ferry']}"]


def test_with_no_server_a_large_collection_waits_for_the_embed_command(shell, embedding_server):
    passage_count, settings = MAX_FOREGROUND_PASSAGES + 1, embedding_server.settings
    shell.write_files({"manual.md": build_manual(passage_count)})
    embedding_server.gate.clear()

    added = shell.run_command("add", "plant", "manual.md", **settings)
    searched = shell.run_command("search", "plant", "valve part7", **settings)

    assert "0 of 1,001 passages are embedded" in added.stderr and "citewell embed plant" in added.stderr
    assert "embeddings were still pending" in searched.stderr and "part7" in searched.get_output()

    def open_gate_once_progress_is_shown(terminal_output):
        if f"/{passage_count}" in terminal_output:
            embedding_server.gate.set()

    embedded = shell.run_on_terminal("embed", "plant", on_output=open_gate_once_progress_is_shown, **settings)

    assert embedded.get_output() == "plant: 1,001 passages embedded\n"
    results = json.loads(shell.run_command("search", "plant", "valve", "--json", **settings).get_output())
    assert (results["retrieval"], len(results["hits"]) > 0) == ("hybrid", True)


def test_a_rate_limit_delays_embedding_without_failing_it(shell, embedding_server):
    rate_limit = FakeResponse("Slow down", 429, {"Retry-After": "1"})
    embedding_server.intercept = lambda texts: len(embedding_server.requests) == 1 and rate_limit

    added = shell.run_command("add", "town", "docs", **embedding_server.settings)

    assert (added.stderr, len(embedding_server.requests), len(embedding_server.texts)) == ("", 2, 3)


def test_with_no_hub_a_command_is_lexical_and_sends_no_document(shell, default_models, empty_hub):
    arguments = "research", "When does the ferry leave?", "--docs", "docs"

    result = shell.run_command(*arguments, env=empty_hub.env, **default_models)

    assert "north pier" in result.get_output() and "the embedding model was unavailable" in result.stdout
    assert "Traceback" not in result.stderr
    assert {(request.method, request.body) for request in empty_hub.requests} == {("HEAD", b"")}


def test_with_no_hub_download_and_doctor_name_the_cause(shell, default_models, empty_hub):
    download = shell.run_command("models", "download", env=empty_hub.env, **default_models)
    doctor = shell.run_command("doctor", "--json", env=empty_hub.env, **default_models)

    assert "the model hub did not serve it" in download.get_error_line(1)
    failed_checks = [check for check in json.loads(doctor.stdout) if not check["ok"]]
    assert [check["name"] for check in failed_checks] == ["embeddings", "reranker"]
    assert all("404" in check["detail"] for check in failed_checks)


def test_doctor_calls_the_embedding_server(shell, embedding_server):
    output = shell.run_command("doctor", **embedding_server.settings).get_output()

    assert "fake-embedder runs at CITEWELL_EMBEDDING_BASE_URL. Dimensions: 384." in output


def test_a_server_stops_while_the_hub_hangs(start_process, default_models, empty_hub):
    empty_hub.routes[f"/{DEFAULT_EMBEDDING_MODEL}/resolve/main/config.json"] = lambda request: (
        empty_hub.shutdown_event.wait() and FakeResponse(status=503)
    )
    service = start_process(env=empty_hub.env, **default_models | {"reranker_model": "none"})
    service.add_documents("town", DOCUMENTS)
    wait_until(lambda: empty_hub.requests)

    assert service.get_json("/v1/collections/town")["index_detail"] == "downloading_model"
    assert service.search_collection("town", "ferry")["lexical_reason"] == "embeddings_pending"
    service.stop()
    assert service.process.returncode == 0 and "Traceback" not in "".join(service.log)


def test_startup_imports_no_model_library(tmp_path, default_models, empty_hub):
    script = """
import sys
from fastapi.testclient import TestClient
from app.cli.main import cli
from app.main import create_app
cli(["--help"], standalone_mode=False)
with TestClient(create_app(), base_url="http://localhost") as client:
    client.get("/v1/collections").raise_for_status()
    print(sorted({"numpy", "ctranslate2", "tokenizers", "huggingface_hub"} & sys.modules.keys()))
"""
    env = build_environment(tmp_path / "data", **default_models) | empty_hub.env

    output = subprocess.check_output([sys.executable, "-c", script], env=env, cwd=tmp_path, text=True)

    assert (output.splitlines()[-1], empty_hub.requests) == ("[]", [])


def test_a_download_shows_progress_and_a_corrupt_one_is_not_cached(shell, empty_hub, tmp_path, monkeypatch):
    for filename in REQUIRED_FILES:
        response = FakeResponse(b"corrupt", headers={"ETag": "1" * 40, "X-Repo-Commit": "0" * 40})
        empty_hub.routes[f"/fictional/embedder/resolve/main/{filename}"] = response
    for name, value in empty_hub.env.items():
        monkeypatch.setenv(name, value)

    result = shell.run_on_terminal(
        "models", "download", embedding_model="fictional/embedder", model_cache_dir=tmp_path / "models"
    )

    assert "model.safetensors: 100%" in result.stderr
    assert result.returncode == 1 and "error: The model 'fictional/embedder' is unavailable." in result.stderr
    assert not is_model_cached("fictional/embedder", tmp_path / "models")
