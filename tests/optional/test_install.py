"""Citewell installed outside the checkout. Requires uv, git and the package index.

The git install uses the last commit, and the wheel is built from the working tree.
"""

import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.cli.shell import FERRY_QUESTION, FERRY_TEXT, Shell, wait_for_exit
from tests.support.fake_services import QUESTION
from tests.support.service import build_environment

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv") or shutil.which("uv", path=ROOT / ".tools/bin")

pytestmark = [pytest.mark.optional, pytest.mark.skipif(not UV, reason="uv is not installed")]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("dist")
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", output_directory, ROOT], check=True)
    [wheel_path] = output_directory.glob("*.whl")
    return wheel_path


@pytest.fixture(scope="module", params=["wheel", "git"])
def executable(request, tmp_path_factory):
    if request.param == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    source = request.getfixturevalue("wheel") if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    home = tmp_path_factory.mktemp("tool")
    uv_env = {"UV_TOOL_DIR": str(home / "tools"), "UV_TOOL_BIN_DIR": str(home / "bin")}
    install_command = [UV, "tool", "install", "--quiet", "--compile-bytecode", source]
    subprocess.run(install_command, cwd=home, env=build_environment(home) | uv_env, check=True)
    return home / "bin/citewell"


@pytest.fixture
def shell(executable, tmp_path, monkeypatch):
    """A shell in a project that has its own `app` and `migrations` directories."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    conflicting_code = "raise SystemExit('the user’s own code was imported')"
    with Shell(tmp_path, executable) as shell:
        shell.write_files(
            dict.fromkeys(["app/__init__.py", "app/main.py", "migrations/env.py"], conflicting_code)
        )
        shell.write_files({"alembic.ini": "not ours", "docs/ferry.md": FERRY_TEXT})
        yield shell


def test_wheel_contains_prompts_and_migrations(wheel):
    with zipfile.ZipFile(wheel) as archive:
        wheel_files = set(archive.namelist())
    prompts = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("app/**/prompts/*.md")}
    migrations = {f"app/{path.relative_to(ROOT).as_posix()}" for path in ROOT.glob("migrations/**/*.py")}
    assert prompts and migrations
    assert prompts | migrations <= wheel_files


def test_research_needs_no_server(shell, fake_services):
    assert FERRY_TEXT in shell.run_command("research", FERRY_QUESTION, "--docs", "docs").get_output()
    assert (
        "Written by openai:scripted"
        in shell.run_command("research", QUESTION, **fake_services.settings).get_output()
    )


def test_serve_and_research_work_at_the_same_time(shell, executable, start_process):
    service = start_process(command=[executable], cwd=shell.directory)
    command = "research", FERRY_QUESTION, "--docs", "docs"
    client_process, standalone_process = (
        shell.start_command(*command),
        shell.start_command(*command, data_dir=shell.directory / "other"),
    )

    service.add_documents("notes", {"Ferry": FERRY_TEXT})
    assert FERRY_TEXT in service.run_research(FERRY_QUESTION, collections=["notes"])["report"]
    assert service.http.get("/docs").is_success
    assert FERRY_TEXT in wait_for_exit(client_process).get_output()
    assert FERRY_TEXT in wait_for_exit(standalone_process).get_output()
    assert [run["status"] for run in service.get_json("/v1/runs")["items"]] == ["completed"] * 2
