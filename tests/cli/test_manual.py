"""The manual's commands run unmodified, its links resolve, and it documents every setting."""

import re
import subprocess
from pathlib import Path

import pytest

from app.config import Settings
from tests.support.service import CITEWELL_EXECUTABLE, build_environment

ROOT = Path(__file__).parents[2]
MANUAL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_shell_block(page, marker):
    """Return the only `sh` code block of `page` that contains `marker`."""
    [script] = [
        code for code in re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.S) if marker in code
    ]
    return script


def test_documented_commands_run_in_sequence(offline_service, tmp_path):
    for name in "docs", "examples":
        (tmp_path / name).symlink_to(ROOT / name)
    env = build_environment(offline_service.data_dir) | {"NO_PROXY": "127.0.0.1"}
    env["PATH"] = f"{Path(CITEWELL_EXECUTABLE).parent}:{env['PATH']}"

    def run_shell_block(page, marker):
        script = find_shell_block(page, marker).replace("localhost:8000", offline_service.url)
        return subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=env, text=True)

    assert "list the name twice" in run_shell_block("README.md", "curl")
    assert "list the name twice" in run_shell_block("docs/search.md", "curl")
    assert "list the name twice" in run_shell_block("docs/cli.md", "citewell research")
    assert "$480,000" in run_shell_block("docs/debate.md", "citewell debate")
    assert re.search(r"Verified.*\nrun_", run_shell_block("docs/exports.md", "citewell verify"), re.S)


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.name)
def test_links_resolve_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_every_setting_is_documented():
    manual = "".join(page.read_text() for page in MANUAL_PAGES)
    setting_names = [name.upper() for name in Settings.model_fields if not name.endswith("_base_url")]
    assert [name for name in setting_names if name not in manual] == []
