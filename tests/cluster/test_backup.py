"""The commands in docs/deployment.md back up a running service and restore all of its data."""

import shutil
import subprocess
import sys

import pytest

from tests.support import postgres
from tests.support.fake_services import PAGES, QUESTION
from tests.support.files import build_large_html
from tests.support.service import serialize_stable_fields, wait_until

SQLITE_BACKUP_SCRIPT = (
    "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('VACUUM INTO ?', sys.argv[2:])"
)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_restored_backup_keeps_results_and_finishes_runs_in_progress(
    request, start_service, fake_services, tmp_path, database
):
    server = request.getfixturevalue("postgres_server") if database == "postgres" else None

    def build_settings():
        cluster_settings = (
            {"database_url": server.create_database(), "worker_timeout_seconds": 1} if server else {}
        )
        return fake_services.settings | cluster_settings

    service, backup_path = start_service(**build_settings()), tmp_path / "backup"
    service.add_documents("notes", PAGES)
    original = build_large_html("Access codes.", 5_000_000)
    file_part = "codes.html", original, "text/html", {"Content-ID": "codes"}
    service.http.post("/v1/collections/files/files", files={"files": file_part}).raise_for_status()
    finished_run = service.start_research(QUESTION, collections=["notes"])
    result = service.get_result(finished_run)
    release = fake_services.llm.block_task("outline")
    unfinished_run = service.start_research(QUESTION, collections=["notes"])
    wait_until(lambda: len(fake_services.llm.get_calls("outline")) == 2)
    if server:
        subprocess.check_call(
            [postgres.find_bin_directory() / "pg_dump", "-Fc", "-f", backup_path, service.database_url]
        )
    else:
        subprocess.check_call(
            [sys.executable, "-c", SQLITE_BACKUP_SCRIPT, service.data_dir / "citewell.db", backup_path]
        )
    release.set()
    service.add_documents("notes", {"Later": "Quokkas sleep in the Aldermoor tidal plant."})
    service.stop()

    # The data directory keeps its indexes, which are newer than the restored database.
    restore_settings = build_settings()
    if server:
        subprocess.check_call(
            [
                postgres.find_bin_directory() / "pg_restore",
                "-d",
                restore_settings["database_url"],
                backup_path,
            ]
        )
    else:
        for file in filter(lambda path: path.is_file(), service.data_dir.glob("citewell.db*")):
            file.unlink()
        shutil.copy(backup_path, service.data_dir / "citewell.db")
    restored_service = start_service(**restore_settings)

    assert restored_service.get_result(finished_run) == result
    assert restored_service.http.get("/v1/collections/files/documents/codes/original").content == original
    assert serialize_stable_fields(restored_service.get_result(unfinished_run)) == serialize_stable_fields(
        result
    )
    assert len(fake_services.llm.get_calls("plan")) == 2
    assert (
        "Quokkas"
        not in restored_service.run_research(f"{QUESTION} Who sleeps there?", collections=["notes"])["report"]
    )
