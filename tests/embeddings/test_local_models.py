"""Hybrid retrieval with the real default models, from the user's model cache."""

import os
import signal
import sys
from pathlib import Path

import pytest

from app.config import Settings
from app.errors import ModelUnavailable
from app.evidence.retrieval.stages import DEFAULT_EMBEDDING_MODEL, DEFAULT_RERANKER_MODEL
from app.providers.local_models.encoders import LocalReranker
from app.providers.local_models.model_cache import get_model_directory, prepare_model
from app.providers.retrieval_models.child_process import NICENESS
from tests.cli.shell import Shell
from tests.embeddings.samples import build_manual
from tests.support.service import wait_until

HANDBOOK = """# Quillmoor Works staff handbook (fictional)

## Parental leave

Parental leave lasts 22 weeks and is paid in full.

## Travel

Hotel costs are refunded up to 140 euros a night.

## Laptops

Laptops are replaced every four years.

## Canteen

The canteen opens at seven and closes at three.
"""
OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="session")
def model_settings():
    """Settings for the default models, downloaded if necessary. They are required if `CI` is set."""
    cache_directory = Settings(_env_file=None).model_cache_dir
    try:
        for name in DEFAULT_EMBEDDING_MODEL, DEFAULT_RERANKER_MODEL:
            prepare_model(name, cache_directory)
    except ModelUnavailable as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(error.message)
    return {"embedding_model": "", "reranker_model": "", "model_cache_dir": cache_directory}


def test_a_question_in_another_language_or_wording_is_answered_offline(start_process, model_settings):
    service = start_process(env=OFFLINE, **model_settings)
    service.http.post("/v1/collections/docs/files", files={"files": ("handbook.md", HANDBOOK)})
    service.wait_for_embeddings("docs")

    result = service.run_research("育儿假有多长？", collections=["docs"])

    assert result["retrieval"] == "hybrid" and "22 weeks" in result["claims"][0]["text"]
    for rerank in True, False:
        results = service.search_collection("docs", "How often do I get a new computer?", rerank=rerank)
        assert (results["reranked"], results["hits"][0]["section"]) == (rerank, "Laptops")


def test_only_a_run_without_an_llm_reranks(start_service, fake_services, model_settings, monkeypatch):
    reranked_questions = []
    score_pairs = LocalReranker.score_pairs

    def record_question(self, question, texts):
        reranked_questions.append(question)
        return score_pairs(self, question, texts)

    monkeypatch.setattr(LocalReranker, "score_pairs", record_question)
    for llm_settings, is_reranked in (fake_services.settings, False), ({}, True):
        with start_service(**llm_settings, **model_settings | {"embedding_model": "none"}) as service:
            service.add_documents("notes", {"handbook": HANDBOOK})
            service.run_research("How long is parental leave?", collections=["notes"])

        assert bool(reranked_questions) == is_reranked


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_child_process_has_low_priority_and_is_replaced_if_it_dies(start_process, model_settings):
    service = start_process(env=OFFLINE, **model_settings)
    service.add_documents("plant", {"manual": build_manual(300)})
    wait_until(lambda: service.get_json("/v1/collections/plant")["embedded_passages"], 60)
    child_files = Path(f"/proc/{service.process.pid}/task").glob("*/children")
    [child_id] = [int(pid) for file in child_files for pid in file.read_text().split()]

    assert os.getpriority(os.PRIO_PROCESS, child_id) == min(19, os.nice(0) + NICENESS)
    os.kill(child_id, signal.SIGKILL)

    assert service.wait_for_embeddings("plant", 120)["embedded_passages"] == 300


def test_a_model_that_appears_in_the_cache_is_used_without_a_restart(start_process, model_settings, tmp_path):
    cache_directory = tmp_path / "models"
    cache_directory.mkdir()
    service = start_process(env=OFFLINE, **model_settings | {"model_cache_dir": cache_directory})
    service.add_documents("docs", {"handbook": HANDBOOK})
    wait_until(lambda: service.get_json("/v1/collections/docs")["index_detail"] == "model_unavailable")

    model_directory = get_model_directory(DEFAULT_EMBEDDING_MODEL, model_settings["model_cache_dir"])
    (cache_directory / model_directory.name).symlink_to(model_directory)

    service.wait_for_embeddings("docs")
    results = service.search_collection("docs", "Wann öffnet die Kantine?")
    assert (results["retrieval"], results["reranked"]) == ("hybrid", False)
    assert results["hits"][0]["section"] == "Canteen"


def test_commands_report_cached_models_offline(model_settings, tmp_path):
    with Shell(tmp_path) as shell:
        download = shell.run_command("models", "download", env=OFFLINE, **model_settings).get_output()
        doctor = shell.run_command("doctor", env=OFFLINE, **model_settings).get_output()

    for name in DEFAULT_EMBEDDING_MODEL, DEFAULT_RERANKER_MODEL:
        assert f"{name}: {model_settings['model_cache_dir']}" in download
        assert f"{name} runs on this machine." in doctor
