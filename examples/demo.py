"""Starts the real service on a free port, loads documents, polls a run and prints its report.

It uses a temporary data directory and ignores `.env`, so it needs no key or LLM. With no network to download
the embedding model from, retrieval is lexical.
"""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory

import httpx

QUESTION = "What happens if a finally clause executes a return statement?"
CITEWELL_EXECUTABLE = str(Path(sys.executable).with_name("citewell"))


def print_status(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def run_service(directory: str, environment: dict[str, str]) -> Iterator[httpx.Client]:
    command = [CITEWELL_EXECUTABLE, "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=directory, env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr
            for line in server.stderr:
                if url_match := re.search(r"serving at (\S+)", line):
                    break
                print_status(line.rstrip())
            else:
                sys.exit("The service did not start.")
            threading.Thread(target=server.stderr.read, daemon=True).start()
            print_status(f"Started Citewell at {url_match[1]}")
            with httpx.Client(base_url=url_match[1], timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.terminate()
            server.wait()


def exit_on_error(response: httpx.Response) -> httpx.Response:
    if response.is_error:
        sys.exit(f"error: {response.json()['detail']}")
    return response


def load_language_reference(client: httpx.Client) -> None:
    documents = [
        {"id": name, "title": text.strip().partition("\n")[0][:100], "text": text}
        for name, text in topics.items()
    ]
    exit_on_error(client.post("/v1/collections/demo/documents", json={"documents": documents}))
    print_status(f"Loaded {len(documents)} topics of Python's language reference")


def run_to_completion(client: httpx.Client, route: str, body: dict[str, object]) -> str:
    run = exit_on_error(client.post(route, json=body)).headers["Location"]
    print_status(f"Polling {run}\n")
    while exit_on_error(client.get(run, params={"wait": 30})).json()["status"] in ("queued", "running"):
        pass
    return exit_on_error(client.get(f"{run}/report")).text


def main() -> None:
    question, docs_path = os.environ.get("DEMO_QUESTION"), os.environ.get("DEMO_DOCS")
    docs = Path(docs_path).expanduser().absolute() if docs_path else None
    if docs and not docs.exists():
        sys.exit(f"error: DOCS names {docs}, which does not exist.")
    if docs and not question:
        sys.exit('error: give a question about these documents too, as Q="…".')
    body: dict[str, object] = {"question": question or QUESTION, "collections": ["demo"], "max_words": 400}
    environment = {
        k: v for k, v in os.environ.items() if not re.match(r"CITEWELL_|\w+_API_KEY$", k, re.IGNORECASE)
    }
    with TemporaryDirectory() as directory:
        environment |= {"CITEWELL_DATA_DIR": directory, "CITEWELL_SEARCH_PROVIDERS": "none"}
        # Before the server starts, because the command then embeds a small collection at once.
        add_command = [CITEWELL_EXECUTABLE, "add", "demo", str(docs)]
        if docs and (
            exit_code := subprocess.call(add_command, cwd=directory, env=environment, stdout=sys.stderr)
        ):
            sys.exit(exit_code)
        with run_service(directory, environment) as client:
            if not docs:
                load_language_reference(client)
            print(run_to_completion(client, "/v1/research", body))


if __name__ == "__main__":
    main()
