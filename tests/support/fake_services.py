"""A fictional website, a fake search provider and a scripted LLM on one loopback server."""

import re

from tests.fakes import llm as scripts
from tests.fakes.llm import ScriptedLlm
from tests.fakes.search import TAVILY_KEY, build_tavily_routes
from tests.fakes.server import FakeServer

QUESTION = "How does the Aldermoor tidal plant work, and who paid for it?"
PAGES = {
    "Aldermoor tidal plant": (
        "The Aldermoor tidal plant turns 12 turbines with water held behind a sea wall.\n\n"
        "The Aldermoor tidal plant began to supply the island in 2021 and works on both ebb and flood."
    ),
    "Turbine upkeep": (
        "Divers clean the turbines of the Aldermoor tidal plant every spring.\n\n"
        "Salt water wears out a turbine seal at the tidal plant in about 7 years."
    ),
    "Island power": "The Aldermoor tidal plant is not profitable, but covers 60% of the island's demand.",
    "Harbour Trust accounts": "The Harbour Trust granted $1.2M toward financing the sea wall at Aldermoor.",
    "Bread recipes": "Rye bread needs a long, cool rise and a very hot oven.",
}
FOLLOW_UP_QUERY = "Harbour Trust financing grant"


def _extract_keywords(text):
    return {word for word in re.findall(r"\w+", text.lower()) if len(word) > 4}


def plan_two_sub_questions(call):
    sub_questions = [
        {"question": "How does the Aldermoor tidal plant work?", "query": "tidal plant turbines"},
        {"question": "What does the plant supply to the island?", "query": "island demand supply"},
    ]
    return {"brief": "How the plant works and who paid.", "angles": sub_questions}


def analyze_with_gap(call):
    """Report a gap with a follow-up query until the prompt contains the financing passage."""
    output = scripts.generate_analysis(call)
    if "Harbour Trust granted" not in call.user:
        output["gaps"] = [{"description": "No source says who paid for the plant.", "query": FOLLOW_UP_QUERY}]
    return output


class FakeServices(FakeServer):
    """Tests may replace `search`. With `inline`, search results include the text of their pages."""

    def __init__(self, pages=PAGES, inline=False):
        super().__init__()
        self.llm = ScriptedLlm(plan=plan_two_sub_questions, analysis=analyze_with_gap)
        self.inline = inline
        self.pages = {}
        self.search = self.search_pages
        self.routes |= self.llm.routes | build_tavily_routes(lambda query: self.search(query))
        for title, text in pages.items():
            self.publish_page(title, text)

    def get_page_url(self, title):
        return f"{self.url}/pages/{title.lower().replace(' ', '-')}"

    def publish_page(self, title, text, date=None):
        self.pages[title] = text, date
        body = "".join(f"<p>{paragraph}</p>" for paragraph in text.split("\n\n"))
        self.set_page_response(
            title, f"<html><head><title>{title}</title></head><body><main>{body}</main></body></html>"
        )

    def set_page_response(self, title, response):
        self.routes[self.get_page_url(title).removeprefix(self.url)] = response

    def build_hit(self, title):
        text, date = self.pages[title]
        hit = {"url": self.get_page_url(title), "title": title, "content": text[:80], "published_date": date}
        return hit | {"raw_content": text if self.inline else None}

    def search_pages(self, query):
        overlap = {
            title: len(_extract_keywords(query) & _extract_keywords(text))
            for title, (text, _) in self.pages.items()
        }
        return [
            self.build_hit(title)
            for title in sorted(overlap, key=lambda title: -overlap[title])
            if overlap[title]
        ]

    @property
    def queries(self):
        return [request.json["query"] for request in self.get_requests("/search")]

    @property
    def web_settings(self):
        return {
            "search_providers": "tavily",
            "tavily_api_key": TAVILY_KEY,
            "tavily_base_url": self.url,
            "fetch_allow_hosts": "127.0.0.1",
        }

    @property
    def llm_settings(self):
        return {"model": "openai:scripted", "model_base_url": f"{self.url}/v1", "model_context_tokens": 32000}

    @property
    def settings(self):
        return self.web_settings | self.llm_settings
