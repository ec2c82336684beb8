"""Runs in foundry-mcp's environment."""

from pathlib import Path

import httpx
from driver import FAKE_SERVER_URL, serve_questions
from foundry_mcp.config.research import ResearchConfig
from foundry_mcp.core import providers
from foundry_mcp.core.research.memory import ResearchMemory
from foundry_mcp.core.research.providers.resilience.config import PROVIDER_CONFIGS
from foundry_mcp.core.research.providers.tavily import TavilySearchProvider
from foundry_mcp.core.research.workflows.deep_research import DeepResearchWorkflow

MODEL = "gpt-5.4-mini"
http = httpx.Client(
    base_url=FAKE_SERVER_URL, headers={"Authorization": "Bearer peer"}, timeout=60, limits=httpx.Limits()
)


class ChatCompletions(providers.ProviderContext):
    """A minimal HTTP client for the LLM, because foundry-mcp has none."""

    def _execute(self, request):
        messages = [{"content": text} for text in (request.system_prompt, request.prompt) if text]
        response = http.post("/v1/chat/completions", json={"model": MODEL, "messages": messages})
        text = response.raise_for_status().json()["choices"][0]["message"]["content"]
        return providers.ProviderResult(text, "fake", MODEL, providers.ProviderStatus.SUCCESS)


providers.register_provider(
    "fake", factory=lambda *, hooks, **_: ChatCompletions(providers.ProviderMetadata("fake"), hooks)
)
# With its limit of one search a second, wall time would measure only that.
PROVIDER_CONFIGS["tavily"].requests_per_second = PROVIDER_CONFIGS["tavily"].burst_limit = 10_000
config = ResearchConfig(default_provider="fake", deep_research_providers=["tavily"])
memory = ResearchMemory(Path("research").absolute())


def run_research(question):
    workflow = DeepResearchWorkflow(config, memory)
    workflow._search_providers["tavily"] = TavilySearchProvider("peer", base_url=FAKE_SERVER_URL)
    result = workflow.execute(question, max_iterations=1, max_sub_queries=4, max_sources_per_query=20)
    assert result.success, result.error
    return result.content, result.metadata["source_count"]


serve_questions(run_research)
