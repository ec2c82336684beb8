"""Factories for each LLM provider's SDK client, with retries disabled. The SDKs are imported lazily."""

from collections.abc import Callable
from dataclasses import dataclass

lazy import anthropic
lazy import openai
lazy from google.genai.types import HttpRetryOptions
lazy from pydantic_ai.models import Model
lazy from pydantic_ai.models.anthropic import AnthropicModel
lazy from pydantic_ai.models.google import GoogleModel
lazy from pydantic_ai.models.ollama import OllamaModel
lazy from pydantic_ai.providers.anthropic import AnthropicProvider
lazy from pydantic_ai.providers.google import GoogleProvider
lazy from pydantic_ai.providers.ollama import OllamaProvider
lazy from pydantic_ai.providers.openai import OpenAIProvider

lazy from app.providers.llm.openai_chat import SchemaCachingChatModel

CONNECT_TIMEOUT_SECONDS = 5

# A dataclass evaluates its annotations, which would import the library. A type alias defers that.
type _ModelFactory = Callable[[str, str, str], Model]


def _create_openai_client(base_url: str, api_key: str) -> openai.AsyncOpenAI:
    return openai.AsyncOpenAI(
        base_url=base_url,
        api_key=api_key,
        max_retries=0,
        timeout=openai.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS),
    )


def _create_openai_model(model_id: str, base_url: str, api_key: str) -> Model:
    # Chat Completions, not Responses: other servers implement it too, and OpenAI stores nothing by default.
    return SchemaCachingChatModel(
        model_id, provider=OpenAIProvider(openai_client=_create_openai_client(base_url, api_key))
    )


def _create_ollama_model(model_id: str, base_url: str, api_key: str) -> Model:
    return OllamaModel(
        model_id, provider=OllamaProvider(openai_client=_create_openai_client(base_url, api_key))
    )


def _create_anthropic_model(model_id: str, base_url: str, api_key: str) -> Model:
    client = anthropic.AsyncAnthropic(
        base_url=base_url,
        api_key=api_key,
        max_retries=0,
        timeout=anthropic.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS),
    )
    return AnthropicModel(model_id, provider=AnthropicProvider(anthropic_client=client))


def _create_google_model(model_id: str, base_url: str, api_key: str) -> Model:
    provider = GoogleProvider(api_key=api_key, base_url=base_url, retry_options=HttpRetryOptions(attempts=1))
    return GoogleModel(model_id, provider=provider)


@dataclass(frozen=True, slots=True)
class LlmProvider:
    """An LLM provider's default base URL and its `factory(model_id, base_url, api_key)`."""

    base_url: str
    factory: _ModelFactory
    is_hosted: bool = True


PROVIDERS = {
    "openai": LlmProvider("https://api.openai.com/v1", _create_openai_model),
    "anthropic": LlmProvider("https://api.anthropic.com", _create_anthropic_model),
    "google": LlmProvider("https://generativelanguage.googleapis.com", _create_google_model),
    "ollama": LlmProvider("http://localhost:11434/v1", _create_ollama_model, is_hosted=False),
}
