"""The base class, constrained types and patterns that all schemas share."""

from datetime import UTC, datetime
from operator import not_
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, StringConstraints


class BaseSchema(BaseModel):
    """An immutable model that rejects unknown fields and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def _validate_url(value: str) -> str:
    """Return `value` as a normalized HTTP or HTTPS URL. Raise `ValueError` if it is invalid or has
    credentials.
    """
    url = HttpUrl(value)
    if url.username or url.password:
        raise ValueError("a URL must not contain a user name or password")
    return str(url)


def _strip_nul(text: str) -> str:
    return text.replace("\0", "")


# PostgreSQL rejects NUL in any string. It is stripped from free text, but rejected in IDs, where stripping
# would produce a different ID. Pydantic rejects lone surrogates in every constrained string.
STRIP_NUL = AfterValidator(_strip_nul)
NO_NUL_PATTERN = r"^[^\x00]*$"
COLLECTION_NAME_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
DOMAIN_PATTERN = r"^[\w-]+(\.[\w-]+)*\.?$"
WORD_CHARACTER_PATTERN = r"\w"
RUN_CURSOR_PATTERN = r"^(run_[0-9a-f]+)?$"
PATTERN_ERROR_MESSAGES = frozendict(
    {
        NO_NUL_PATTERN: "must not contain a NUL character",
        COLLECTION_NAME_PATTERN: "a collection's name is 1 to 64 letters, digits, - and _",
        DOMAIN_PATTERN: "must be only a host name, such as example.org",
        WORD_CHARACTER_PATTERN: "must not be empty",
        RUN_CURSOR_PATTERN: "must be the next_cursor of an earlier page",
    }
)

CollectionName = Annotated[str, StringConstraints(pattern=COLLECTION_NAME_PATTERN)]
HttpUrlStr = Annotated[str, StringConstraints(max_length=2000), AfterValidator(_validate_url)]
# For fields added after a release: without a value, stored results and their hashes stay unchanged.
OMIT_IF_EMPTY = Field(exclude_if=not_)


class Problem(BaseSchema):
    """An error, in the format of RFC 9457. Some codes add extension members."""

    model_config = ConfigDict(extra="allow")

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str
    """Stable: branch on this, not on `detail`."""
