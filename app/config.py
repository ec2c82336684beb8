"""Settings from the environment or `.env`. A field's description states the values that it accepts."""

import os
import re
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar
from urllib.parse import unquote, urlsplit

from platformdirs import user_cache_path, user_data_path
from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.errors import InvalidInput

ENV_PREFIX = "CITEWELL_"
LOCAL_OWNER = "local"
URL_DESCRIPTION = "an http or https URL"
LLM_DESCRIPTION = "openai:NAME, anthropic:NAME, google:NAME or ollama:NAME"
PRICE_DESCRIPTION = "two numbers, dollars for a million input and output tokens, such as 0.25,2"
KEY_DESCRIPTION = "a key of printable ASCII characters, without spaces"
_RETRIEVAL_MODEL_DESCRIPTION = "a Hugging Face name, a directory or none"
_DATABASE_URL_PATTERN = (
    r"sqlite(\+aiosqlite)?:///[^:?][^?]*|postgres(ql)?(\+\w+)?://([^/]*@)?[^/:@]*(:\d+)?(/.*)?"
)


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _normalize_base_url(value: str) -> str:
    return str(HttpUrl(value)).rstrip("/")


def _build_secret_validator(pattern: str) -> AfterValidator:
    def validate_secret(secret: SecretStr) -> SecretStr:
        value = secret.get_secret_value().strip()
        if not re.fullmatch(pattern, value):
            raise ValueError("malformed")
        return SecretStr(value)

    return AfterValidator(validate_secret)


@dataclass(frozen=True, slots=True)
class WebhookReceiver:
    """The URL and signing secret for one owner's webhook events."""

    owner: str
    secret: str = field(repr=False)
    url: str = field(repr=False)

    @classmethod
    def from_entry(cls, entry: SecretStr) -> Self:
        """Parse an `owner:secret:url` entry. Raise `ValueError` if it is malformed."""
        owner, secret, url = entry.get_secret_value().split(":", 2)
        prefix, _, key = secret.partition("_")
        parsed_url = HttpUrl(url)
        if prefix != "whsec" or not 24 <= len(b64decode(key, validate=True)) <= 64:
            raise ValueError("malformed")
        if parsed_url.username or parsed_url.password:
            raise ValueError("malformed")
        return cls(owner, secret, str(parsed_url))


# Not a `type` statement, because pydantic-settings would not see `NoDecode` inside one.
T = TypeVar("T")
CommaSeparated = Annotated[T, NoDecode, BeforeValidator(_split_commas)]
BaseUrl = Annotated[str, AfterValidator(_normalize_base_url)]
ApiKey = Annotated[SecretStr, _build_secret_validator(r"[!-~]+")]
NamedApiKey = Annotated[SecretStr, _build_secret_validator(r"[\w.-]+:[!-~]+")]
WebhookEntry = Annotated[SecretStr, AfterValidator(lambda entry: WebhookReceiver.from_entry(entry) and entry)]
Directory = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
RetrievalModelName = Annotated[str, AfterValidator(os.path.expanduser)]
NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]
LlmName = Annotated[str, Field(pattern=r"^(openai|anthropic|google|ollama):\S+$")]
LlmPrice = CommaSeparated[tuple[NonNegativeFloat, NonNegativeFloat] | None]


class Settings(BaseSettings):
    """The configuration of a process. Most fields are read from `CITEWELL_<FIELD_NAME>`."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX,
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
    )

    data_dir: Directory = Field(default_factory=lambda: user_data_path("citewell"), description="a directory")
    database_url: Annotated[SecretStr, _build_secret_validator(_DATABASE_URL_PATTERN)] | None = Field(
        None, description="a URL of the form postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH"
    )
    max_running: int = Field(256, ge=0, description="a whole number, at least 0")
    worker_timeout_seconds: NonNegativeFloat = Field(30, ge=1, description="a number of seconds, at least 1")
    api_keys: CommaSeparated[list[NamedApiKey]] = Field(
        [], description="name:secret pairs, separated by commas"
    )
    webhooks: CommaSeparated[list[WebhookEntry]] = Field(
        [],
        description="name:secret:URL entries, separated by commas. A secret is whsec_ and the base64 of "
        "24 to 64 bytes. A URL is http or https, with no user name",
    )

    model: LlmName | None = Field(None, description=LLM_DESCRIPTION)
    model_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    model_api_key: ApiKey | None = Field(None, description=KEY_DESCRIPTION)
    model_context_tokens: int | None = Field(None, gt=0, description="a whole number above 0")
    model_price: LlmPrice = Field(None, description=PRICE_DESCRIPTION)
    fast_model: LlmName | None = Field(None, description=LLM_DESCRIPTION)
    fast_model_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    fast_model_api_key: ApiKey | None = Field(None, description=KEY_DESCRIPTION)
    fast_model_context_tokens: int | None = Field(None, gt=0, description="a whole number above 0")
    fast_model_price: LlmPrice = Field(None, description=PRICE_DESCRIPTION)
    model_timeout_seconds: NonNegativeFloat = Field(180, gt=0, description="a number of seconds above 0")
    openai_api_key: ApiKey | None = Field(
        None, validation_alias="OPENAI_API_KEY", description=KEY_DESCRIPTION
    )
    anthropic_api_key: ApiKey | None = Field(
        None, validation_alias="ANTHROPIC_API_KEY", description=KEY_DESCRIPTION
    )
    google_api_key: ApiKey | None = Field(
        None, validation_alias=AliasChoices("GOOGLE_API_KEY", "GEMINI_API_KEY"), description=KEY_DESCRIPTION
    )
    ollama_api_key: ApiKey | None = Field(
        None, validation_alias="OLLAMA_API_KEY", description=KEY_DESCRIPTION
    )

    embedding_model: RetrievalModelName | None = Field(None, description=_RETRIEVAL_MODEL_DESCRIPTION)
    embedding_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    embedding_api_key: ApiKey | None = Field(None, description=KEY_DESCRIPTION)
    reranker_model: RetrievalModelName | None = Field(None, description=_RETRIEVAL_MODEL_DESCRIPTION)
    model_cache_dir: Directory = Field(
        default_factory=lambda: user_cache_path("citewell") / "models", description="a directory"
    )

    search_providers: CommaSeparated[list[str] | None] = Field(None, description="names separated by commas")
    tavily_api_key: ApiKey | None = Field(None, description=KEY_DESCRIPTION)
    tavily_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    searxng_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    wikipedia_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    openalex_api_key: ApiKey | None = Field(None, description=KEY_DESCRIPTION)
    openalex_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    arxiv_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    crunchbase_api_key: ApiKey | None = Field(None, description=KEY_DESCRIPTION)
    crunchbase_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    hackernews_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    reddit_api_key: NamedApiKey | None = Field(None, description="a Reddit app's id and secret, as id:secret")
    reddit_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    reddit_token_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    reddit_username: str | None = Field(
        None, pattern=r"^(/?u/)?[A-Za-z0-9_-]+$", description="your Reddit user name"
    )
    x_api_key: ApiKey | None = Field(None, description=KEY_DESCRIPTION)
    x_base_url: BaseUrl | None = Field(None, description=URL_DESCRIPTION)
    contact: str | None = Field(
        None, pattern=r"^[ -~]+$", description="an email address or a URL, in ASCII characters"
    )
    fetch_allow_hosts: CommaSeparated[list[str]] = Field([], description="host names separated by commas")
    ocr_languages: CommaSeparated[tuple[Annotated[str, Field(pattern=r"^\w+$")], ...]] = Field(
        (), description="tesseract language codes separated by commas, such as eng,deu"
    )
    cache_ttl_seconds: NonNegativeFloat = Field(86_400, le=1e9, description="a number of seconds, at least 0")
    cache_max_megabytes: NonNegativeFloat = Field(500, description="a number of megabytes, at least 0")

    retention_days: NonNegativeFloat | None = Field(
        None, gt=0, le=36_500, description="a number of days above 0"
    )
    status_persistence_throttle_seconds: NonNegativeFloat = Field(
        5, description="a number of seconds, at least 0"
    )
    audit_verbosity: Literal["full", "minimal"] = Field("full", description="full or minimal")
    log_format: Literal["text", "json"] = Field("text", description="text or json")
    log_level: Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR"], BeforeValidator(str.upper)] = Field(
        "INFO", description="DEBUG, INFO, WARNING or ERROR"
    )

    @model_validator(mode="after")
    def _validate_api_keys(self) -> Self:
        if len(self.get_owners_by_secret()) < len(self.api_keys):
            raise InvalidInput("invalid_setting", f"{ENV_PREFIX}API_KEYS must not use one secret twice.")
        return self

    @model_validator(mode="after")
    def _validate_fast_model(self) -> Self:
        if self.fast_model and not self.model:
            raise InvalidInput("invalid_setting", f"{ENV_PREFIX}FAST_MODEL requires {ENV_PREFIX}MODEL.")
        return self

    @model_validator(mode="after")
    def _validate_webhooks(self) -> Self:
        if len(self.get_webhook_receivers()) < len(self.webhooks):
            raise InvalidInput("invalid_setting", f"{ENV_PREFIX}WEBHOOKS must not use one name twice.")
        if not self.get_webhook_receivers().keys() <= (
            set(self.get_owners_by_secret().values()) or {LOCAL_OWNER}
        ):
            message = (
                f"{ENV_PREFIX}WEBHOOKS must use the names in {ENV_PREFIX}API_KEYS, "
                f"or {LOCAL_OWNER} with no keys."
            )
            raise InvalidInput("invalid_setting", message)
        return self

    @property
    def postgres_url(self) -> str | None:
        url = self.database_url.get_secret_value() if self.database_url else ""
        return url if url.startswith("postgres") else None

    @property
    def sqlite_path(self) -> Path:
        if self.database_url and not self.postgres_url:
            return Path(self.database_url.get_secret_value().partition(":///")[2]).absolute()
        return self.data_dir / "citewell.db"

    def get_owners_by_secret(self) -> dict[str, str]:
        pairs = (key.get_secret_value().split(":", 1) for key in self.api_keys)
        return {secret: name for name, secret in pairs}

    def get_webhook_receivers(self) -> dict[str, WebhookReceiver]:
        return {receiver.owner: receiver for receiver in map(WebhookReceiver.from_entry, self.webhooks)}

    def list_secrets(self) -> list[str]:
        """Return every value that must be redacted from logs, errors and audit events."""
        secrets = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        if password := urlsplit(self.postgres_url or "").password:
            secrets += [password, unquote(password)]
        if self.reddit_api_key:
            credentials = self.reddit_api_key.get_secret_value()
            # The form that HTTP Basic authentication sends.
            secrets += [credentials.partition(":")[2], b64encode(credentials.encode()).decode()]
        secrets += [
            receiver.secret.removeprefix("whsec_") for receiver in self.get_webhook_receivers().values()
        ]
        return secrets + list(self.get_owners_by_secret())


def load_settings() -> Settings:
    """Load the settings. An `InvalidInput` names the variable and what it accepts, never its value."""
    try:
        return Settings()
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
    except UnicodeDecodeError:
        raise InvalidInput("invalid_setting", ".env must be saved as UTF-8.") from None
    if field_info := Settings.model_fields.get(name):
        raise InvalidInput("invalid_setting", f"{ENV_PREFIX}{name.upper()} must be {field_info.description}.")
    raise InvalidInput("invalid_setting", f"{name} must be {KEY_DESCRIPTION}.")
