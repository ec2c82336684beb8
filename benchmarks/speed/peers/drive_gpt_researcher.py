"""Runs in gpt-researcher's environment."""

import asyncio
import os

from driver import FAKE_SERVER_URL, serve_questions

os.environ.update(
    OPENAI_BASE_URL=f"{FAKE_SERVER_URL}/v1",
    OPENAI_API_KEY="peer",
    TAVILY_API_KEY="peer",
    ALLOW_PRIVATE_URLS="true",
)

from gpt_researcher import GPTResearcher
from gpt_researcher.retrievers import TavilySearch

# The URL has no setting, and each instance assigns its own.
TavilySearch.base_url = property(lambda _: f"{FAKE_SERVER_URL}/search", lambda *_: None)


async def run_research(question):
    researcher = GPTResearcher(question, verbose=False)
    await researcher.conduct_research()
    return await researcher.write_report(), len(researcher.get_research_sources())


with asyncio.Runner() as runner:
    serve_questions(lambda question: runner.run(run_research(question)))
