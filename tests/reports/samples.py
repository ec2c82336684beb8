"""Completed runs of every kind, on fictional sources, for the export and bundle tests."""

from contextlib import ExitStack

from tests.fakes import llm as scripts
from tests.support.fake_debate_services import DATA_ROOM, SECTOR, FakeDebateServices
from tests.support.fake_services import PAGES, QUESTION, FakeServices
from tests.support.service import ThreadService

MARKUP = "<script>alert(1)</script> ![x](http://pixel.example/x.png) [here](javascript:alert(2)) {{secret}}"
SAMPLE_NAMES = ["extracts", "nothing", "written", "dossier", "memo"]
CHINESE_TEXT = "Aldermoor 潮汐电站共有12台水轮机，每年春天由潜水员清洗。"
CODE = "def output(head):\n    return turbines[1] * head  # <kW>"
DOCUMENTS = {
    "Control code": (
        f"# Output\n\nThe Aldermoor tidal plant works out its output with this function:\n\n```\n{CODE}\n```"
    ),
    "电站简介": CHINESE_TEXT,
    f"Notes {MARKUP}": f"The Aldermoor tidal plant, says note [1], works with `gates[2]` and {MARKUP}.",
}
TABLE_ROWS = [
    ("Turbines", "12", "12 turbines"),
    ("Seal life", "7 years", "7 years"),
    ("Demand met", "60%", "60%"),
]


def write_section_with_table(call):
    rows = [
        {"cells": [name, value], "cites": call.find_citation(substring)}
        for name, value, substring in TABLE_ROWS
        if any(substring in passage.text for passage in call.passages)
    ]
    table = {"columns": ["Measure", "Stated Value"], "rows": rows} if rows else None
    return scripts.build_section(*(passage.sentence for passage in call.passages), table=table)


def start_sample_debate(service, fake_services):
    service.add_documents("room", DATA_ROOM)
    body = {
        "company": "Frostwick",
        "website": fake_services.website,
        "sector": SECTOR,
        "collections": ["room"],
    }
    return service.http.post("/v1/debates", json=body).raise_for_status().headers["Location"]


class SampleRuns(ExitStack):
    """Completed sample runs. `runs` maps each of `SAMPLE_NAMES` to a service and the run's path in it."""

    def __init__(self, directory):
        super().__init__()
        fake_services, fake_debate_services = (
            self.enter_context(FakeServices()),
            self.enter_context(FakeDebateServices()),
        )
        fake_services.llm.script["section"] = write_section_with_table
        self.offline_service, llm_service, dossier_service, memo_service = (
            self.enter_context(ThreadService(directory / str(index), **settings))
            for index, settings in enumerate(
                [{}, fake_services.settings, fake_debate_services.web_settings, fake_debate_services.settings]
            )
        )
        self.offline_service.add_documents("notes", PAGES | DOCUMENTS)
        llm_service.add_documents("notes", DOCUMENTS)
        question = (
            f"How does the Aldermoor tidal plant work out its output? 潮汐电站有多少台水轮机？ {MARKUP}"
        )
        self.runs = {
            "extracts": (
                self.offline_service,
                self.offline_service.start_research(question, collections=["notes"]),
            ),
            "nothing": (
                self.offline_service,
                self.offline_service.start_research("Where do quokkas sleep?", collections=["notes"]),
            ),
            "written": (llm_service, llm_service.start_research(QUESTION, collections=["notes"], web=True)),
            "dossier": (dossier_service, start_sample_debate(dossier_service, fake_debate_services)),
            "memo": (memo_service, start_sample_debate(memo_service, fake_debate_services)),
        }
        for service, run in self.runs.values():
            service.get_result(run)

    def fetch_route(self, name, route, **params):
        service, run = self.runs[name]
        return service.http.get(f"{run}/{route}", params=params).raise_for_status()
