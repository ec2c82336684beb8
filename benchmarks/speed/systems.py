"""The systems that are compared, each installed in a throwaway environment and run as one process."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.service import ProcessService

ROOT = Path(__file__).parents[2]
PEERS = Path(__file__).with_name("peers")
PACKAGES = {
    "gpt-researcher": ["gpt-researcher==0.16.1"],
    "foundry-mcp": ["foundry-mcp[pdf]==0.16.0", "mcp<2"],
}


def install_systems(directory, peers_python):
    """Install the peers once, and reinstall this checkout of Citewell from its lock file."""
    for name, packages in PACKAGES.items():
        if not (directory / name).exists():
            subprocess.run(["uv", "venv", "-q", "-p", peers_python, directory / name], check=True)
        command = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", directory / name, *packages]
        subprocess.run(command, check=True, cwd=directory)
    options = ["--frozen", "--no-dev", "--no-editable", "--reinstall-package", "citewell"]
    subprocess.run(
        ["uv", "sync", "-q", "--compile-bytecode", "-p", sys.executable, *options],
        env=os.environ | {"UV_PROJECT_ENVIRONMENT": str(directory / "citewell")},
        check=True,
        cwd=ROOT,
    )


def get_installed_megabytes(environment):
    files = (path for path in environment.rglob("*") if path.is_file() and not path.is_symlink())
    return sum(path.stat().st_size for path in files if path.suffix != ".pyc") / 1e6


class Citewell(ProcessService):
    @property
    def pid(self):
        return self.process.pid

    def research_questions(self, questions):
        """Run `questions` over HTTP with default options, and return each report with its source count."""
        answers = []
        for run in [self.start_research(question) for question in questions]:
            sources = self.wait_for_completion(run)["progress"]["sources"]
            answers.append((self.get_json(f"{run}/result")["report"], sources))
        return answers

    def wait_for_completion(self, run):
        while (status := self.wait_for_run(run))["status"] in ("queued", "running"):
            pass
        assert status["status"] == "completed", status
        return status


class Peer:
    def __init__(self, process):
        self._process = process
        self.pid = process.pid

    def research_questions(self, questions):
        print(json.dumps(questions), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@contextmanager
def run_citewell(environment, **settings):
    with (
        tempfile.TemporaryDirectory() as data,
        Citewell(data, command=[environment / "bin/citewell"], **settings) as service,
    ):
        yield service


@contextmanager
def run_script(environment, name, *arguments):
    """Run the script `name` from `peers/`. Its log is written to the `environment` directory."""
    with (
        tempfile.TemporaryDirectory() as home,
        (environment / "last.log").open("w") as log,
        subprocess.Popen(
            [environment / "bin/python", PEERS / name, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            cwd=home,
            env=os.environ | {"HOME": home},
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def run_peer(environment, fake):
    with run_script(environment, f"drive_{environment.name.replace('-', '_')}.py", fake.url) as process:
        yield Peer(process)
