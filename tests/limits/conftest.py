"""Fixtures for the limit tests."""

import shutil

import pytest

from tests.support.service import CITEWELL_EXECUTABLE

MAX_MEMORY_BYTES = 4_500_000_000
MAX_CPU_SECONDS = 300


@pytest.fixture
def start_limited_process(start_process):
    """Return a function that starts `citewell serve` with limits on address space and CPU time."""
    if not shutil.which("prlimit"):
        pytest.skip("prlimit is not installed")
    command = ["prlimit", f"--as={MAX_MEMORY_BYTES}", f"--cpu={MAX_CPU_SECONDS}", CITEWELL_EXECUTABLE]
    return lambda **settings: start_process(command=command, **settings)
