"""The objects that all runs of a process share, and the configuration that is stored with each run."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from app.config import WebhookReceiver
from app.engine.calls.response_cache import ResponseCache
from app.engine.calls.token_counts import TokenCountCache, TokenCountMethod
from app.engine.durability.audit import AuditSink
from app.engine.indexes.collections import CollectionIndexes
from app.engine.indexes.embeddings import CollectionEmbeddings
from app.engine.indexes.hybrid_ranker import HybridRanker
from app.errors import InvalidInput
from app.providers.llm.client import LlmClients
from app.providers.registry import ProviderRegistry
from app.schemas.requests import RunRequest
from app.store.database import Database


class RunConfig(BaseModel):
    """The configuration stored with a run. Under another, prompts would differ and calls be billed again."""

    model: str | None = None
    context_tokens: int | None = None
    fast_model: str | None = None
    """None if `model` also reads and checks."""
    fast_context_tokens: int | None = None
    prompts: str | None = None
    price_known: bool = True
    token_method: TokenCountMethod = "estimate"
    search_providers: list[str] = []
    fresh_searches: bool = False


@dataclass(frozen=True, slots=True)
class EngineDependencies:
    """The database, caches, indexes and clients that all runs of a process share."""

    database: Database
    audit: AuditSink
    cache: ResponseCache
    indexes: CollectionIndexes
    embeddings: CollectionEmbeddings
    ranker: HybridRanker
    providers: ProviderRegistry
    llm_clients: LlmClients | None
    token_count_cache: TokenCountCache | None
    webhook_receivers: Mapping[str, WebhookReceiver]

    async def build_run_config(
        self, request: RunRequest, prompts_version: str, provider_names: list[str], fresh_searches: bool
    ) -> RunConfig:
        """Return the config for a new run of `request`.

        Raise `InvalidInput` if the request has a budget in dollars and an LLM's price is unknown.
        """
        config = RunConfig(
            search_providers=provider_names if request.web else [], fresh_searches=fresh_searches
        )
        if not (self.llm_clients and self.token_count_cache):
            return config
        main, fast = self.llm_clients
        config.model, config.context_tokens, config.prompts = main.name, main.context_tokens, prompts_version
        if fast is not main:
            config.fast_model, config.fast_context_tokens = fast.name, fast.context_tokens
        unpriced_client = next((client for client in (main, fast) if client.compute_cost(0, 0) is None), None)
        config.price_known = unpriced_client is None
        config.token_method = await self.token_count_cache.select_count_method()
        if request.budget and request.budget.usd and unpriced_client:
            raise InvalidInput(
                "price_unknown",
                f"A budget in dollars needs the price of {unpriced_client.name}. "
                f"Set {unpriced_client.variable}_PRICE, or budget in tokens.",
            )
        return config


def is_config_compatible(stored_config: RunConfig, current_config: RunConfig) -> bool:
    """Return whether a run with `stored_config` can continue in a process that has `current_config`.

    The LLMs and prompts must be equal. The run keeps its own token count method and search providers, which
    only need to be available.
    """
    fixed_fields = {"model", "context_tokens", "fast_model", "fast_context_tokens", "prompts", "price_known"}
    return (
        stored_config.model_dump(include=fixed_fields) == current_config.model_dump(include=fixed_fields)
        and stored_config.token_method in ("estimate", current_config.token_method)
        and set(stored_config.search_providers) <= set(current_config.search_providers)
    )
