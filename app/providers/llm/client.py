"""The client of the configured LLM. Each call sends one prompt and returns one completion, with no retry."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

lazy from genai_prices import Usage, calc_price
lazy from pydantic_ai.direct import model_request
lazy from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, UserPromptPart
lazy from pydantic_ai.models import Model as SdkModel
lazy from pydantic_ai.models import ModelRequestParameters
lazy from pydantic_ai.output import OutputObjectDefinition
lazy from pydantic_ai.settings import ModelSettings

from app.config import Settings
from app.errors import InvalidInput, PossiblyBilledFailure
from app.providers.llm.configs import LlmConfig, list_llm_configs
from app.providers.llm.factories import PROVIDERS
lazy from app.providers.llm import error_mapping

DEFAULT_CONTEXT_TOKENS = 4096
DEFAULT_HOSTED_CONTEXT_TOKENS = 128_000  # hosted providers reject an oversized prompt and never truncate it
MAX_CALLS_PER_CLIENT = 50  # a client scans all of its connections on each request
# The SDKs require a key, and would otherwise read the provider's key from the environment.
PLACEHOLDER_API_KEY = "no-key-set"

type ThinkingEffort = Literal["low", "medium", "high"]


@dataclass(frozen=True, slots=True)
class Prompt:
    """An LLM request. `schema` is the JSON schema of the expected output."""

    system: str
    user: str
    schema: dict[str, Any]
    max_output_tokens: int
    effort: ThinkingEffort = "low"


class CacheUsage(NamedTuple):
    """The input tokens read from and written to the provider's prompt cache. Each kind has its own price."""

    read_tokens: int = 0
    write_tokens: int = 0


NO_CACHE_USAGE = CacheUsage()


@dataclass(frozen=True, slots=True)
class Completion:
    """An LLM response. `truncated` means that it reached the output token limit."""

    text: str
    truncated: bool
    refused: bool
    input_tokens: int
    output_tokens: int
    cache_usage: CacheUsage
    model_used: str


class _PooledClient:
    def __init__(self, client: SdkModel) -> None:
        self.client = client
        self.active_calls = 0


class LlmClient:
    """Calls the LLM of `config` through a pool of SDK clients, and computes its cost."""

    def __init__(self, settings: Settings, config: LlmConfig) -> None:
        self.name, self.variable = config.name, config.variable
        self.provider, self.model_id = config.name.split(":", 1)
        provider = PROVIDERS[self.provider]
        self.is_hosted = provider.is_hosted and not config.base_url
        # Never send the provider's API key to a custom base URL.
        provider_key = None if config.base_url else getattr(settings, f"{self.provider}_api_key")
        api_key = config.api_key or provider_key
        if self.is_hosted and not api_key:
            raise InvalidInput(
                "invalid_setting", f"{self.provider.upper()}_API_KEY must be set for {config.variable}."
            )
        self._api_key = api_key.get_secret_value() if api_key else PLACEHOLDER_API_KEY
        self._base_url = config.base_url or provider.base_url
        self._timeout = settings.model_timeout_seconds
        self._price = config.price
        list_price = self._look_up_price(0, 0, NO_CACHE_USAGE)
        self.context_tokens: int = (
            config.context_tokens
            or (list_price and list_price.model.context_window)
            or config.fallback_context_tokens
            or (DEFAULT_HOSTED_CONTEXT_TOKENS if self.is_hosted else DEFAULT_CONTEXT_TOKENS)
        )
        self._client_pool: list[_PooledClient] = []
        self._pool_lock = asyncio.Lock()
        self._supports_schemas = True
        # Some Chat Completions servers ignore `max_completion_tokens`, and some reject it.
        self._uses_legacy_max_tokens = self.provider == "openai" and not self.is_hosted and not list_price
        self._reasoning_observed = False

    def compute_cost(
        self, input_tokens: int, output_tokens: int, cache_usage: CacheUsage = NO_CACHE_USAGE
    ) -> float | None:
        """Return the cost in US dollars, or None if the price is unknown."""
        if self._price:
            return (input_tokens * self._price[0] + output_tokens * self._price[1]) / 1e6
        list_price = self._look_up_price(input_tokens, output_tokens, cache_usage)
        return float(list_price.total_price) if list_price else None

    def _look_up_price(self, input_tokens: int, output_tokens: int, cache_usage: CacheUsage) -> Any:
        if PROVIDERS[self.provider].is_hosted:
            with suppress(LookupError):
                usage = Usage(
                    input_tokens=max(input_tokens, sum(cache_usage)),
                    output_tokens=output_tokens,
                    cache_read_tokens=cache_usage.read_tokens,
                    cache_write_tokens=cache_usage.write_tokens,
                )
                return calc_price(usage, self.model_id, provider_id=self.provider)
        return None

    async def get_sdk_client(self) -> SdkModel:
        return (await self._get_available_client()).client

    async def _get_available_client(self) -> _PooledClient:
        """Return a pooled client with fewer than `MAX_CALLS_PER_CLIENT` active calls, or create one."""
        async with self._pool_lock:
            if pooled_client := next(
                (entry for entry in self._client_pool if entry.active_calls < MAX_CALLS_PER_CLIENT), None
            ):
                return pooled_client
            factory = PROVIDERS[self.provider].factory
            client = await asyncio.to_thread(factory, self.model_id, self._base_url, self._api_key)
            self._client_pool.append(_PooledClient(client))
            return self._client_pool[-1]

    async def uses_reasoning(self) -> bool:
        """Return whether reasoning uses output tokens, according to the profile or earlier completions."""
        return self._reasoning_observed or _has_reasoning_profile(await self.get_sdk_client())

    async def supports_effort(self) -> bool:
        """Return whether `Prompt.effort` is sent to the LLM."""
        return self._accepts_effort(await self.get_sdk_client())

    def _accepts_effort(self, client: SdkModel) -> bool:
        # On Ollama, reasoning is disabled, which gpt-oss does not allow.
        return "gpt-oss" in self.model_id if self.provider == "ollama" else _has_reasoning_profile(client)

    async def complete_prompt(self, prompt: Prompt) -> Completion:
        timeout = self._timeout * (2 if prompt.effort == "high" else 1)
        pooled_client = await self._get_available_client()
        pooled_client.active_calls += 1
        try:
            async with asyncio.timeout(timeout):
                response = await self._request_with_fallbacks(pooled_client.client, prompt)
        except TimeoutError:
            message = f"The model {self.name} did not respond within {timeout:g} seconds."
            raise PossiblyBilledFailure("model_timeout", message, retryable=True) from None
        finally:
            pooled_client.active_calls -= 1
        text = (response.text or "").encode(errors="replace").decode()  # JSON can contain a lone surrogate
        usage, truncated = response.usage, response.finish_reason == "length"
        has_reasoning = response.thinking or usage.details.get("reasoning_tokens") or "think>" in text
        self._reasoning_observed |= bool(has_reasoning or (truncated and not text.strip()))
        # Gemini also filters a completion that recites known text. A retry may succeed, so it is no refusal.
        is_recitation = (response.provider_details or {}).get("finish_reason") == "RECITATION"
        return Completion(
            text=text,
            truncated=truncated,
            refused=response.finish_reason == "content_filter" and not is_recitation,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_usage=CacheUsage(usage.cache_read_tokens, usage.cache_write_tokens),
            model_used=response.model_name or self.model_id,
        )

    async def _request_with_fallbacks(self, client: SdkModel, prompt: Prompt) -> ModelResponse:
        """Send `prompt`. If the server rejects an optional parameter, resend and omit it from then on."""
        output_definition = OutputObjectDefinition(prompt.schema, name=prompt.schema["title"], strict=True)
        while True:
            # Each prompt also describes its output format, so a server without schema support works.
            with_schema = self._supports_schemas and client.profile.get("supports_json_schema_output", False)
            with_legacy_max_tokens = self._uses_legacy_max_tokens
            try:
                return await model_request(
                    client,
                    [ModelRequest(parts=[SystemPromptPart(prompt.system), UserPromptPart(prompt.user)])],
                    model_settings=self._build_settings(client, prompt),
                    model_request_parameters=ModelRequestParameters(
                        output_mode="native" if with_schema else "text", output_object=output_definition
                    ),
                    instrument=False,
                )
            except Exception as error:
                if with_schema and error_mapping.is_schema_rejected(error):
                    self._supports_schemas = False
                elif with_legacy_max_tokens and error_mapping.is_max_tokens_rejected(error):
                    self._uses_legacy_max_tokens = False
                else:
                    raise error_mapping.map_error(error, self.name, self.variable, self._api_key) from None

    def _build_settings(self, client: SdkModel, prompt: Prompt) -> ModelSettings:
        """Return the request settings. The effort is explicit, as the default can use all `max_tokens`."""
        max_tokens, supports_effort = prompt.max_output_tokens, self._accepts_effort(client)
        if self.provider == "ollama":
            effort = prompt.effort if supports_effort else "none"
            return {"max_tokens": max_tokens, "extra_body": {"reasoning_effort": effort}}
        if supports_effort:
            return {"max_tokens": max_tokens, "thinking": prompt.effort}
        if self._uses_legacy_max_tokens:
            return {"extra_body": {"max_tokens": max_tokens}}
        return {"max_tokens": max_tokens}


class LlmClients(NamedTuple):
    """`fast` reads and checks. It is the same object as `main` unless a fast LLM is configured."""

    main: LlmClient
    fast: LlmClient

    def list_distinct(self) -> list[LlmClient]:
        return list(dict.fromkeys(self))


def create_llm_clients(settings: Settings) -> LlmClients | None:
    clients = [LlmClient(settings, config) for config in list_llm_configs(settings)]
    return LlmClients(clients[0], clients[-1]) if clients else None


def _has_reasoning_profile(client: SdkModel) -> bool:
    return bool(
        client.profile.get("thinking_always_enabled") or client.profile.get("thinking_enabled_by_default")
    )
