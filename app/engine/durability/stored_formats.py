"""The JSON that steps and cache entries store, and the structures that are hashed into their keys.

These schemas, not the domain classes, define the stored form. A schema field has the name of the domain
attribute that it stores, and its alias, if any, is the JSON key. Values outlive releases, so:

- To rename a domain attribute, rename the field here and keep the JSON key as its alias.
- A new field needs a default, which older values get.
- For any other change, add a `version` field that defaults to 1, and convert older values in a validator.
- Never change `QueryKey` or `FiltersKey` for existing inputs. A hash cannot be migrated, so a resumed run
  would pay for its calls again.

LLM output and user input have no schema here: each is stored in the schema that its author was given.
"""

from datetime import date, datetime
from operator import not_
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

MARKER_VALUE = b"null"  # The value of a step that only records that something happened.


class StoredFormat[T]:
    """Converts between `value_type` and the JSON of `schema`, or its own JSON if `schema` is None."""

    def __init__(self, value_type: type[T], schema: Any = None) -> None:
        self._value_adapter = TypeAdapter(value_type)
        self._schema_adapter: TypeAdapter[Any] | None = TypeAdapter(schema) if schema else None

    def serialize_value(self, value: T) -> bytes:
        if not self._schema_adapter:
            return self._value_adapter.dump_json(value)
        stored_value = self._schema_adapter.validate_python(value, by_alias=False, by_name=True)
        return self._schema_adapter.dump_json(stored_value, by_alias=True)

    def parse_value(self, stored_json: bytes) -> T:
        if not self._schema_adapter:
            return self._value_adapter.validate_json(stored_json)
        stored_value = self._schema_adapter.validate_json(stored_json)
        return self._value_adapter.validate_python(self._schema_adapter.dump_python(stored_value))


class StoredSchema(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class FiltersKey(StoredSchema):
    include_domains: tuple[str, ...]
    exclude_domains: tuple[str, ...]
    published_after: date | None
    published_before: date | None


class QueryKey(StoredSchema):
    text: str
    limit: int
    filters: FiltersKey
    news: bool


class StoredUnreadPart(StoredSchema):
    name: str
    reason: str


class StoredSource(StoredSchema):
    id: str
    title: str
    url: str | None
    document_id: str | None
    filename: str | None
    content_hash: str
    retrieved_at: datetime
    published_at: date | None
    pages: int | None
    ocr_pages: list[int] = Field(default_factory=list, exclude_if=not_)
    unread: list[StoredUnreadPart] = Field(default_factory=list, exclude_if=not_)


class StoredSearchHit(StoredSchema):
    url: str
    title: str
    snippet: str
    text: str | None
    published_at: date | None
    ref: str | None


class StoredSearchResult(StoredSchema):
    """An item of the list in a `search` step or cache entry."""

    provider: str
    hit: StoredSearchHit
    source: StoredSource | None


class StoredPage(StoredSchema):
    """A `fetch` step, or a `record` cache entry. Each link is a URL and its label."""

    source: StoredSource
    links: tuple[tuple[str, str], ...]


class StoredPassage(StoredSchema):
    source_id: str
    start: int
    end: int
    text: str
    title: str
    section: str | None
    page: int | None


class StoredRankedPassage(StoredSchema):
    passage: StoredPassage
    score: float
    linked_entities: list[str] = Field(alias="links")
    expanded_passage: StoredPassage | None = Field(alias="wider")


class StoredRanking(StoredSchema):
    hits: list[StoredRankedPassage]
    missing_words: list[str] = Field(alias="missing")
    level: Literal["answer", "closest", "nothing"]
    term_weights: dict[str, float] = Field(alias="weights")
    unmatched_words: list[str] = Field(alias="lacked")

    @model_validator(mode="before")
    @classmethod
    def _convert_relevant_flag(cls, value: Any) -> Any:
        """Convert a value that has the boolean `relevant` instead of `level`."""
        if isinstance(value, dict) and "relevant" in value:
            return {"level": "answer" if value["relevant"] else "nothing"} | value
        return value


class StoredRetrieval(StoredSchema):
    """A `lookup` step that ranked passages."""

    rankings: dict[str, StoredRanking]
    documents: list[StoredSource]
    lexical_reason: str | None = "embeddings_disabled"


class StoredCatalogEntry(StoredSchema):
    source_id: str
    title: str
    filename: str | None
    published_at: date | None
    pages: int | None
    byte_count: int
    opening: str
    is_tabular: bool


class StoredCatalog(StoredSchema):
    """A `lookup` step that described the documents of a run's collections."""

    entries: list[StoredCatalogEntry]
    is_complete: bool


class StoredParentRun(StoredSchema):
    """A `lookup` step that loaded the parent of a follow-up."""

    subject: str
    sources: list[StoredSource]


class StoredUnreadFile(StoredSchema):
    url: str
    reason: str
    collection: str | None
    document_id: str | None


class StoredRejectedOutput(StoredSchema):
    """A failed step for one LLM completion that was billed but not usable."""

    reason: str = Field(alias="problem")
    truncated: bool = Field(alias="cut")
    refused: bool


# A `lookup` step that listed documents: the documents, and whether the list is complete.
type StoredDocumentList = tuple[list[StoredSource], bool]

# A `lookup` step that listed unread files: the first files, and the count of all.
type StoredUnreadFileList = tuple[list[StoredUnreadFile], int]

# Any other failed step: the error's code, its message, and whether it is retryable.
FAILURE_FORMAT = StoredFormat(tuple[str, str, bool])
