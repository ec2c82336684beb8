"""Runs Citewell on a loopback port, in a thread or a subprocess, and provides a test client for it."""

import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from compression import zstd
from contextlib import closing, suppress
from pathlib import Path

import httpx
import uvicorn

from app.config import Settings
from app.main import create_app
from tests.support import postgres

COMPRESSED_COLUMNS = (
    ("original_chunks", "body"),
    ("texts", "body"),
    ("results", "body"),
    ("steps", "value"),
    ("events", "line"),
)
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
DEFAULT_SETTINGS = {"search_providers": "none", "embedding_model": "none", "reranker_model": "none"}
CITEWELL_EXECUTABLE = str(Path(sys.executable).with_name("citewell"))


def wait_until(condition, timeout_seconds=30):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.01)
    return value


def build_environment(data_dir, **settings):
    inherited = {k: v for k, v in os.environ.items() if not re.match(r"CITEWELL_|\w+_API_KEY$", k)}
    settings = DEFAULT_SETTINGS | {"data_dir": data_dir} | settings
    return inherited | {f"CITEWELL_{name.upper()}": str(value) for name, value in settings.items()}


def serialize_stable_fields(result):
    """Serialize the fields of `result` that must not depend on crashes, resumes or retries."""
    fields = "report", "claims", "rejected_claims", "findings", "gaps", "conflicts", "coverage", "outcome"
    return json.dumps({name: result[name] for name in fields})


class ServiceClient:
    """Client for a running Citewell, with access to its database and data directory."""

    def __init__(self, data_dir, url, database_url=None):
        self.database_url = database_url
        self.data_dir = Path(data_dir)
        self.url = url
        self.http = httpx.Client(base_url=url, timeout=90, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.http.close()

    def get_json(self, path, **options):
        return self.http.get(path, **options).raise_for_status().json()

    def add_documents(self, collection, documents):
        """Add `documents`, a mapping of title to text, to `collection`. The title is also the document ID."""
        body = {
            "documents": [{"id": title, "title": title, "text": text} for title, text in documents.items()]
        }
        return self.http.post(f"/v1/collections/{collection}/documents", json=body).raise_for_status().json()

    def wait_for_embeddings(self, collection, timeout_seconds=60):
        """Wait until `collection` is ready, and return it."""
        path = f"/v1/collections/{collection}"
        wait_until(lambda: self.get_json(path)["index_status"] == "ready", timeout_seconds)
        return self.get_json(path)

    def search_collection(self, collection, query, **fields):
        response = self.http.post(f"/v1/collections/{collection}/search", json={"query": query, **fields})
        return response.raise_for_status().json()

    def start_research(self, question, **fields):
        """Start a research run and return its URL path."""
        response = self.http.post("/v1/research", json={"question": question, **fields})
        assert response.status_code == 202, response.text
        return response.headers["Location"]

    def start_debate(self, company="Frostwick", **fields):
        response = self.http.post("/v1/debates", json={"company": company, **fields})
        assert response.status_code == 202, response.text
        return response.headers["Location"]

    def run_debate(self, company="Frostwick", **fields):
        return self.get_result(self.start_debate(company, **fields))

    def wait_for_run(self, run):
        return self.get_json(run, params={"wait": 60})

    def get_result(self, run):
        """Wait for `run` to complete and return its result, asserting that each span matches its stored
        source.
        """
        status = self.wait_for_run(run)
        assert status["status"] == "completed", status
        result = self.get_json(f"{run}/result")
        texts = {}
        for citation in _iter_citations(result):
            source_id = citation["source_id"]
            texts[source_id] = texts.get(source_id) or self.get_json(f"{run}/sources/{source_id}")["text"]
            assert texts[source_id][citation["start"] : citation["end"]] == citation["quote"]
        return result

    def run_research(self, question, **fields):
        return self.get_result(self.start_research(question, **fields))

    def get_failure(self, run):
        status = self.wait_for_run(run)
        assert status["status"] == "failed", status
        return status["error"]

    def get_audit_events(self, run, event_type=None):
        events = [
            json.loads(line) for line in self.http.get(f"{run}/audit").raise_for_status().content.splitlines()
        ]
        return [event for event in events if event_type in (None, event["event_type"])]

    def get_metric(self, name):
        """Return the sum of the series whose name and labels start with `name`."""
        lines = self.http.get("/metrics").raise_for_status().text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def execute_sql(self, statement, *parameters):
        if self.database_url:
            return postgres.execute_query(self.database_url, statement, parameters)
        with closing(sqlite3.connect(self.data_dir / "citewell.db", timeout=30)) as database, database:
            return database.execute(statement, parameters).fetchall()

    def contains_text(self, text):
        """Return whether `text` occurs in the database or the data directory, compressed or not."""
        needle = text.lower().encode()
        if self.database_url and needle in postgres.dump_values(self.database_url).lower():
            return True
        # A value that spans database pages can be decompressed only when read from its row.
        for table, column in COMPRESSED_COLUMNS:
            rows = self.execute_sql(f"SELECT {column} FROM {table}")
            if any(needle in zstd.decompress(value).lower() for (value,) in rows):
                return True
        for file in filter(Path.is_file, self.data_dir.rglob("*")):
            # Read in a subprocess: closing the file here would release this process's POSIX locks on it.
            data = subprocess.check_output(["cat", file])
            if needle in data.lower():
                return True
            for header in re.finditer(re.escape(ZSTD_MAGIC), data):
                with suppress(zstd.ZstdError):
                    if needle in zstd.ZstdDecompressor().decompress(data[header.start() :]).lower():
                        return True
        return False


def _iter_citations(value):
    if isinstance(value, dict) and "quote" in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_citations(item)


class ThreadService(ServiceClient):
    def __init__(self, data_dir, **settings):
        database_url = settings.get("database_url")
        settings = Settings(_env_file=None, **DEFAULT_SETTINGS | {"data_dir": data_dir} | settings)
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        super().__init__(data_dir, f"http://127.0.0.1:{listener.getsockname()[1]}", database_url)
        config = uvicorn.Config(
            create_app(settings, server_url=self.url), log_config=None, ws="none", timeout_graceful_shutdown=2
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        wait_until(lambda: self._server.started or not self._thread.is_alive())
        assert self._server.started

    def stop(self):
        super().stop()
        self._server.should_exit = True
        self._thread.join()


class ProcessService(ServiceClient):
    """Runs `citewell serve`, or `citewell worker` if `worker` is true, as a subprocess."""

    def __init__(
        self, data_dir, env=None, command=(CITEWELL_EXECUTABLE,), cwd=None, worker=False, **settings
    ):
        Path(data_dir).mkdir(parents=True, exist_ok=True)
        self.process = subprocess.Popen(
            [*command, *(["worker"] if worker else ["serve", "--port", "0"])],
            cwd=cwd or data_dir,
            env=build_environment(data_dir, **settings) | (env or {}),
            stderr=subprocess.PIPE,
            text=True,
        )
        self.log = []
        for line in self.process.stderr:
            self.log.append(line)
            if url_match := re.search(r"(?:serving at|working on) (\S+)", line):
                break
        else:
            raise AssertionError("".join(self.log))
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        super().__init__(data_dir, url_match[1], settings.get("database_url"))

    def _read_log(self):
        with self.process.stderr as lines:
            for line in lines:
                self.log.append(line)

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        self.process.wait(30)
        self._reader.join()
        super().stop()

    def kill(self):
        self.stop(signal.SIGKILL)
