"""Fixtures for the report tests."""

import pytest

from tests.reports.samples import SampleRuns


@pytest.fixture(scope="package")
def samples(tmp_path_factory):
    with SampleRuns(tmp_path_factory.mktemp("samples")) as samples:
        yield samples
