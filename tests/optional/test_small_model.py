"""Research against a real llama.cpp server, with an LLM that is too small to follow its instructions.

LLAMA_SERVER is the path of `llama-server`, and SMOLLM_GGUF that of a file written by `smollm_to_gguf.py`. The
LLM samples, so outcomes vary between runs. Each run's audit log is saved in pytest's `tmp_path`.
"""

import os
import re
import socket
import subprocess
from contextlib import suppress
from pydoc_data.topics import topics

import httpx
import pytest

from tests.support.fake_services import PAGES
from tests.support.service import wait_until

pytestmark = pytest.mark.optional

SERVER_CONTEXT_TOKENS = 4096
BUDGET_SECONDS = 150
EXPECTED_ERROR_CODES = {"model_bad_output", "model_timeout", "nothing_verified", "prompt_too_large"}


@pytest.fixture(scope="module")
def llama_log(tmp_path_factory):
    return tmp_path_factory.mktemp("llama") / "server.log"


@pytest.fixture(scope="module")
def llm_settings(llama_log):
    program, gguf_path = os.environ.get("LLAMA_SERVER"), os.environ.get("SMOLLM_GGUF")
    if not (program and gguf_path):
        pytest.skip("set LLAMA_SERVER to the llama-server program and SMOLLM_GGUF to a SmolLM2 GGUF file")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --ctx-size {SERVER_CONTEXT_TOKENS} --parallel 1 --threads 1"
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        assert server.poll() is None, llama_log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    with (
        llama_log.open("w") as log,
        subprocess.Popen([program, "--model", gguf_path, *options.split()], stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(is_ready, 120)
            yield {"model": "openai:smollm2", "model_base_url": f"{url}/v1"}
        finally:
            server.kill()


def assert_valid_outcome(service, documents, question, **fields):
    """Run research, and assert that it ends with a cited report or one of `EXPECTED_ERROR_CODES`."""
    service.add_documents("notes", documents)
    run = service.start_research(
        question, collections=["notes"], budget={"seconds": BUDGET_SECONDS}, **fields
    )
    wait_until(lambda: service.wait_for_run(run)["finished_at"], BUDGET_SECONDS + 30)
    (service.data_dir / "audit.jsonl").write_bytes(service.http.get(f"{run}/audit").content)

    status = service.wait_for_run(run)
    assert service.get_audit_events(run, "model_call"), status
    if error := status["error"]:
        print(error)
        assert error["code"] in EXPECTED_ERROR_CODES
    else:
        result = service.get_result(run)
        print(result["outcome"], result["author"], result["report"], sep="\n")
        assert bool(result["claims"]) == (result["outcome"] != "no_evidence")
        assert all(claim["citations"] for claim in result["claims"])
        cited_numbers = {int(number) for number in re.findall(r"(?<=[\s\]])\[(\d+)\]", result["report"])}
        assert cited_numbers >= {source["number"] for source in result["sources"]}
    service.stop()
    assert "Traceback" not in "".join(service.log)


def test_converted_llm_answers_a_simple_question(llm_settings):
    """An incorrectly converted LLM would fail every run with an error code, and so pass the other tests."""
    body = {
        "messages": [{"role": "user", "content": "What is the capital of France?"}],
        "temperature": 0,
        "max_tokens": 12,
    }
    response = httpx.post(
        f"{llm_settings['model_base_url']}/chat/completions", json=body, timeout=60, trust_env=False
    )
    assert "Paris" in response.json()["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    ("documents", "question"),
    [
        pytest.param(PAGES, "How many turbines does the Aldermoor tidal plant have?", id="fact"),
        pytest.param(PAGES, "Who won the chess championship of 1972?", id="unanswerable"),
        pytest.param({"assert": topics["assert"]}, "What does the assert statement do?", id="reference"),
    ],
)
def test_run_ends_with_a_verified_report_or_an_error_code(start_process, llm_settings, documents, question):
    assert_valid_outcome(start_process(**llm_settings), documents, question, depth="quick", max_words=200)


def test_configured_context_larger_than_the_server_window(start_process, llm_settings, llama_log):
    service = start_process(**llm_settings, model_context_tokens=8 * SERVER_CONTEXT_TOKENS)
    documents = {name: topics[name] for name in ("compound", "specialnames", "execmodel")}
    assert_valid_outcome(service, documents, "How is a class defined and created?", depth="quick")
    assert "exceeds the available context size" in llama_log.read_text()
