"""The prompt files expand completely."""

import re
from pathlib import Path

import app.workflows
from app.workflows.common.prompt_builder import read_prompt


def test_no_prompt_has_an_unexpanded_include():
    paths = list(Path(app.workflows.__file__).parent.rglob("*.md"))

    assert paths
    assert [path.name for path in paths if re.search(r"\{\w+\}", read_prompt(path))] == []
