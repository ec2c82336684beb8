"""Records this version's stored data and public names, on which later versions are tested.

Run `python -m tests.releases.record` once for each release. The runs use the tests' fictional sources.
"""

import json
import sqlite3
from compression import zstd
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.releases.public_names import list_public_names
from tests.releases.unfinished_runs import record_unfinished_runs
from tests.reports.samples import DOCUMENTS, start_sample_debate, write_section_with_table
from tests.support.fake_debate_services import FakeDebateServices
from tests.support.fake_services import PAGES, QUESTION, FakeServices
from tests.support.service import ProcessService, ThreadService

# A bundle verifies only while its quotes are formatted with the same words, so quote each kind of markup.
MARKUP_DOCUMENTS = {
    "Boats": "Two boats serve the **island**:\n\n"
    "- Tern\n  - twelve seats\n- [Skua](skua.html)\n  - cargo only",
    "Berths": "These berths are let:\n\n| Berth: 1 | Boat: Tern |\n| Berth: 2 | Boat: Skua \\| spare |",
    "Gauge": "Gauge\n=====\n\nThe :class:`Gauge` reads the ``level`` like *this*::\n\n   gauge.read()\n",
    "Winch": "--up::\n\tThe winch raises the <<def_anchor,anchor>>, as\n"
    "\tlinkgit:winch[1] says.\n-k::\n\tKeep on.",
}


def record_completed_runs(directory):
    """Complete runs of every kind in `directory`, and return the API's responses for each."""
    with FakeServices() as fake_services, FakeDebateServices() as debate_services:
        fake_services.llm.script["section"] = write_section_with_table
        with ThreadService(directory, **fake_services.settings) as service:
            service.add_documents("notes", PAGES | DOCUMENTS)
            service.get_result(service.start_research(QUESTION, collections=["notes"], web=True))
        with ThreadService(directory, **debate_services.settings) as service:
            service.get_result(start_sample_debate(service, debate_services))
        with ThreadService(directory, **debate_services.web_settings) as service:
            service.get_result(start_sample_debate(service, debate_services))
            service.add_documents("marked", MARKUP_DOCUMENTS)
            for title in MARKUP_DOCUMENTS:
                assert service.run_research(title, collections=["marked"], web=False)["claims"]
            runs = {
                run["id"]: {
                    route: service.get_json(f"/v1/runs/{run['id']}/{route}") for route in ("result", "bundle")
                }
                | {"audit": service.get_audit_events(f"/v1/runs/{run['id']}")}
                for run in service.get_json("/v1/runs")["items"]
            }
    return runs


def write_recording(path, record_runs):
    """Call `record_runs` on a new data directory, and write its return value and the database to `path`."""
    with TemporaryDirectory() as directory:
        runs = record_runs(directory)
        with closing(sqlite3.connect(Path(directory, "citewell.db"))) as database:
            recording = {"database": "\n".join(database.iterdump()), "runs": runs}
    path.write_bytes(zstd.compress(json.dumps(recording).encode(), level=19))


def main():
    release_directory = Path(__file__).with_name(version("citewell"))
    release_directory.mkdir()
    write_recording(release_directory / "completed_runs.json.zst", record_completed_runs)
    write_recording(release_directory / "unfinished_runs.json.zst", record_unfinished_runs)
    with TemporaryDirectory() as directory, ProcessService(directory) as service:
        (release_directory / "public_names.txt").write_text("\n".join(list_public_names(service)) + "\n")


if __name__ == "__main__":
    main()
