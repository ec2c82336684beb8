"""Resolves the settings of the main LLM and of the fast LLM."""

from dataclasses import dataclass, replace

from pydantic import SecretStr

from app.config import ENV_PREFIX, Settings


@dataclass(frozen=True, slots=True)
class LlmConfig:
    """The settings of the LLM `name` ("provider:model"). None selects the provider's default."""

    variable: str
    """The environment variable that sets `name`, and the prefix of those that set the other fields."""
    name: str
    base_url: str | None
    api_key: SecretStr | None
    context_tokens: int | None
    price: tuple[float, float] | None
    fallback_context_tokens: int | None = None
    """The context window if `context_tokens` is None and the LLM is unknown."""

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0]


def list_llm_configs(settings: Settings) -> list[LlmConfig]:
    """Return the config of the main LLM, if there is one, and then that of the fast LLM, if it differs."""
    if not settings.model:
        return []
    main = LlmConfig(
        f"{ENV_PREFIX}MODEL",
        settings.model,
        settings.model_base_url,
        settings.model_api_key,
        settings.model_context_tokens,
        settings.model_price,
    )
    if not settings.fast_model or (settings.fast_model == main.name and not settings.fast_model_base_url):
        return [main]
    fast = LlmConfig(
        f"{ENV_PREFIX}FAST_MODEL",
        settings.fast_model,
        settings.fast_model_base_url,
        settings.fast_model_api_key,
        settings.fast_model_context_tokens,
        settings.fast_model_price,
    )
    # Sharing the server keeps the documents of a self-hosted setup from going to the provider's own URL.
    if fast.provider == main.provider and fast.base_url in (None, main.base_url):
        fast = replace(
            fast,
            base_url=main.base_url,
            api_key=fast.api_key or main.api_key,
            fallback_context_tokens=main.context_tokens,
        )
    return [main, fast]
