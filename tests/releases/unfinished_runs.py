"""Records a database whose runs stopped after their searches and fetches, but before their reports."""

from hashlib import sha256

from tests.fakes import company
from tests.fakes.llm import build_error_response
from tests.support.fake_debate_services import FakeDebateServices
from tests.support.fake_services import PAGES, QUESTION, analyze_with_gap, plan_two_sub_questions
from tests.support.service import ProcessService, wait_until

# Pages are recorded under this host name. Tests do not resolve it, so they detect any repeated fetch.
PAGE_HOST = "localhost"
ORGANIZATIONS = [
    {
        "name": "Frostwick",
        "website": "https://frostwick.example/",
        "description": "Fridge sensors for pharmacies.",
    },
    {"name": "Frostwick", "website": "https://getfrostwick.test/", "description": "Scented candles."},
]


class ReleaseServices(FakeDebateServices):
    """Fakes for research and for a debate on an ambiguous company name, on one server."""

    def __init__(self):
        super().__init__()
        self.llm.script |= {"plan": plan_two_sub_questions, "analysis": analyze_with_gap}
        self.routes |= company.build_crunchbase_routes(ORGANIZATIONS)
        self.search = self.search_all
        for title, text in PAGES.items():
            self.publish_page(title, text)

    def search_all(self, query):
        if "Frostwick" in query or "competitors" in query:
            return self.search_by_topic(query)
        return [hit | {"url": hit["url"].replace("127.0.0.1", PAGE_HOST)} for hit in self.search_pages(query)]

    @property
    def web_settings(self):
        return (
            super().web_settings
            | company.build_settings(self.url, "crunchbase")
            | {"search_providers": "tavily,crunchbase", "fetch_allow_hosts": PAGE_HOST}
        )

    def list_provider_requests(self):
        """Return the search queries and the Crunchbase paths that were requested."""
        return self.queries + [request.path for request in self.requests if "/crunchbase/" in request.path]


def hash_prompt(call):
    return sha256(f"{call.system}\n{call.user}".encode()).hexdigest()


def record_unfinished_runs(directory):
    """Leave a cancelled, a failed and a waiting run in `directory`, and return each one's completed calls."""
    runs = {}
    with ReleaseServices() as services, ProcessService(directory, **services.settings) as service:

        def record_run(run, status, interrupted_task=None):
            assert service.wait_for_run(run)["status"] == status
            assert service.get_audit_events(run, "search") and service.get_audit_events(run, "fetch")
            runs[status] = {
                "path": run,
                "provider_requests": services.list_provider_requests(),
                "prompts": [
                    hash_prompt(call) for call in services.llm.calls if call.task != interrupted_task
                ],
            }
            service.http.delete("/v1/cache").raise_for_status()
            services.requests.clear()
            services.llm.calls.clear()

        service.add_documents("notes", {"Minutes": "The council paid for the Aldermoor tidal plant."})
        services.llm.block_task("outline")
        run = service.start_research(QUESTION, collections=["notes"], web=True)
        wait_until(lambda: services.llm.get_calls("outline"))
        service.http.post(f"{run}/cancel").raise_for_status()
        record_run(run, "cancelled", "outline")

        services.llm.script["outline"] = lambda call: build_error_response(401)
        record_run(service.start_research(QUESTION), "failed", "outline")

        record_run(service.start_debate(interactive=True), "awaiting_input")
    return runs
