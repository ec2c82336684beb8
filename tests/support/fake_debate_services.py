"""Fake services for the fictional company Frostwick: data room, website, press and a scripted LLM."""

from pathlib import Path

from tests.fakes import company, debate_llm
from tests.fakes.llm import ScriptedLlm
from tests.support.fake_services import FakeServices

DATA_ROOM = {
    file.name: file.read_text()
    for file in sorted((Path(__file__).parents[2] / "examples/data-room").iterdir())
}
DECK = {"deck.md": DATA_ROOM["deck.md"]}
SECTOR = "Pharmacy Cold Chain"

PRESS_PAGES = {
    "https://ledger.example/frostwick": "Frostwick has annual recurring revenue of $500,000.",
    "https://chemist.example/review": (
        "Frostwick has 410 paying customers.\n\nOne pharmacist said that a Frostwick alarm saved her "
        "vaccine stock."
    ),
}
COMPETITOR_PAGES = {
    "https://market.example/rivals": "ChillGuard is among the competitors in fridge monitoring."
}
POSTS = [{"text": "Our Frostwick fridge sensor gave a false alarm twice in one week.", "date": "2026-11-03"}]


def build_inline_hit(url, text, title=None):
    """Return a search result that includes its page text, so that `url` is never fetched."""
    title = title or url.split("/")[2]
    return {
        "url": url,
        "title": title,
        "content": text[:200],
        "raw_content": text,
        "published_date": "2026-10-01",
    }


class FakeDebateServices(FakeServices):
    """Also serves the company's website, at `website`."""

    def __init__(self):
        super().__init__(pages={})
        self.llm = ScriptedLlm(**debate_llm.SCRIPT)
        self.website = f"{self.url}/"
        self.press = dict(PRESS_PAGES)
        self.search = self.search_by_topic
        self.routes |= self.llm.routes | company.build_hackernews_routes(POSTS)
        self.routes["/"] = (
            "<title>Frostwick</title><nav><a href='/who-we-are'>Our team</a> <a href='/blog'>Blog</a></nav>"
            "<main><p>Frostwick makes a fridge sensor for pharmacies.</p></main>"
        )
        self.routes["/who-we-are"] = (
            "<h1>Team</h1><p>Ines Halvorsen, co-founder and CEO, previously ran cold storage.</p>"
        )
        self.routes["/pricing"] = "<h1>Pricing</h1><p>The subscription price is $49 per fridge per month.</p>"

    def search_by_topic(self, query):
        pages = COMPETITOR_PAGES if "competitors" in query else self.press if "Frostwick" in query else {}
        return [build_inline_hit(url, text) for url, text in pages.items()]

    @property
    def web_settings(self):
        social = company.build_settings(self.url, "hackernews")
        return super().web_settings | social | {"search_providers": "tavily,hackernews"}
