"""Table definitions. A change needs a migration; a test compares these with the migrated schema.

Where a column has a `key`, queries use that, and the name appears only in SQL.
"""

from compression import zstd
from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    TypeDecorator,
    UniqueConstraint,
    false,
)


class CompressedBinary(TypeDecorator[bytes]):
    """Bytes that are stored zstd-compressed."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        return None if value is None else zstd.compress(value, 1)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        return None if value is None else zstd.decompress(value)


class UtcDateTime(TypeDecorator[datetime]):
    """A UTC timestamp. SQLite stores no time zone, so it is restored on reading."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def _build_run_id_column() -> Column[str]:
    return Column("run_id", String, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)


metadata = MetaData()

texts = Table(
    "texts",
    metadata,
    Column("hash", String, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

collections = Table(
    "collections",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("name", String, nullable=False),
    Column("revision", Integer, nullable=False),  # Incremented on each change, to detect stale indexes.
    Column("created_at", UtcDateTime, nullable=False),
    UniqueConstraint("owner", "name"),
)

documents = Table(
    "documents",
    metadata,
    Column("collection_id", String, ForeignKey("collections.id", ondelete="CASCADE"), primary_key=True),
    Column("id", String, primary_key=True),
    Column("source_id", String, nullable=False, index=True),
    Column("title", String, nullable=False),
    Column("url", String),
    Column("filename", String, index=True),
    Column("file_hash", String, index=True),
    Column("content_hash", String, ForeignKey("texts.hash"), nullable=False, index=True),
    Column("pages", Integer),
    Column("pages_without_text", JSON, nullable=False),
    Column("published_at", Date),
    Column("added_at", UtcDateTime, nullable=False),
    Column("original_size", BigInteger),  # NULL if no original is stored.
    Column("media_type", String),  # The original's declared Content-Type, which may name its encoding.
    Column("details", JSON(none_as_null=True)),  # The non-empty fields of `ParseDetails`, and `container`.
    Column("container_id", String),
    Column("has_unread_parts", Boolean, nullable=False, server_default=false()),
    Index("ix_documents_container", "collection_id", "container_id"),
    Index("ix_documents_unread", "collection_id", "has_unread_parts"),
)

original_chunks = Table(
    "original_chunks",
    metadata,
    Column("owner", String, primary_key=True),
    Column("file_hash", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

# An unexpired lease retains an original that is being uploaded. An expired one schedules it for deletion.
original_leases = Table(
    "original_leases",
    metadata,
    Column("owner", String, primary_key=True),
    Column("file_hash", String, primary_key=True),
    Column("upload_id", String, primary_key=True),
    Column("expires_at", UtcDateTime, nullable=False, index=True),
)

# Keyed by collection name, because a file can be rejected before its collection exists.
rejections = Table(
    "rejections",
    metadata,
    Column("owner", String, primary_key=True),
    Column("collection_name", String, primary_key=True),
    Column("id", String, primary_key=True),
    Column("file_id", String, nullable=False, index=True),
    Column("name", String, nullable=False, index=True),
    Column("reason", String, nullable=False),
    Column("rejected_at", UtcDateTime, nullable=False),
)

# The three tables of passage vectors are described in `vectors.py`.
vector_sets = Table(
    "vector_sets",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column(
        "collection_id", String, ForeignKey("collections.id", ondelete="CASCADE"), nullable=False, index=True
    ),
    Column("model", String, nullable=False),
    Column("index_version", Integer, nullable=False),
    Column("revision", Integer, nullable=False),  # The collection's revision that `vector_sources` matches.
    Column("passage_count", Integer, nullable=False),
    Column("embedded_count", Integer, nullable=False),
)

vector_sources = Table(
    "vector_sources",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("set_id", BigInteger, ForeignKey("vector_sets.id", ondelete="CASCADE"), nullable=False),
    Column("source_id", String, nullable=False),
    Column("passage_count", Integer, nullable=False),
    Column("embedded_count", Integer, nullable=False),
    Column("is_pending", Boolean, nullable=False),
    Index("ix_vector_sources_source", "set_id", "source_id"),
    Index("ix_vector_sources_pending", "set_id", "is_pending"),
)

vectors = Table(
    "vectors",
    metadata,
    Column(
        "vector_source_id", BigInteger, ForeignKey("vector_sources.id", ondelete="CASCADE"), primary_key=True
    ),
    Column("position", Integer, primary_key=True),
    Column("text_hash", LargeBinary, nullable=False, index=True),  # Of the owner, the model and the text.
    Column("vector", LargeBinary, nullable=False),  # One int8 for each dimension.
)

runs = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("kind", String, nullable=False),
    Column("request", JSON, nullable=False),
    Column("config", JSON, nullable=False),
    Column("idempotency_key", String),
    Column("request_hash", String, nullable=False),
    Column("holder", String, key="worker_id"),  # The worker that has claimed the run and may write to it.
    Column("stalled_starts", Integer, nullable=False),  # Starts since the last recorded step.
    Column("seconds_run", Float, key="elapsed_seconds", nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    # Whether the process that ends the run must queue a webhook event.
    Column("announced", Boolean, key="webhook_enabled", nullable=False),
    Column("response_options", JSON(none_as_null=True)),  # Request options that the Responses API echoes.
    UniqueConstraint("owner", "idempotency_key"),
    Index("ix_runs_newest", "owner", "id"),
    Index("ix_runs_newest_of_kind", "owner", "kind", "id"),
)

run_states = Table(
    "run_states",
    metadata,
    _build_run_id_column(),
    Column("status", String, nullable=False),
    Column("phase", String),
    Column("iteration", Integer, nullable=False),
    Column("progress", JSON, nullable=False),
    Column("usage", JSON, nullable=False),
    Column("outcome", String),
    Column("error", JSON),
    Column("input_request", JSON),
    Column("status_check_count", Integer, nullable=False),
    Column("last_status_check_at", UtcDateTime),
    Column("updated_at", UtcDateTime, nullable=False),
    Column("finished_at", UtcDateTime),
    Index("ix_run_states_status", "status", "run_id"),
)

results = Table("results", metadata, _build_run_id_column(), Column("body", CompressedBinary, nullable=False))

report_trees = Table(
    "report_trees", metadata, _build_run_id_column(), Column("body", CompressedBinary, nullable=False)
)

steps = Table(
    "steps",
    metadata,
    _build_run_id_column(),
    Column("key", String, primary_key=True),
    Column("value", CompressedBinary, nullable=False),
    # Failed steps are replayed after a crash, and deleted on resume.
    Column("failed", Boolean, nullable=False),
)

charges = Table(
    "charges",
    metadata,
    _build_run_id_column(),
    Column("number", Integer, primary_key=True),
    Column("settled", Boolean, nullable=False),  # False for a reservation whose actual cost is unknown.
    Column("model_calls", Integer, nullable=False),
    Column("searches", Integer, nullable=False),
    Column("input_tokens", Integer, nullable=False),
    Column("output_tokens", Integer, nullable=False),
    Column("usd", Float, nullable=False),
)

events = Table(
    "events",
    metadata,
    _build_run_id_column(),
    Column("number", Integer, primary_key=True),
    Column("line", CompressedBinary, nullable=False),
    Column("status", String),  # The run state as JSON, if the event changed it.
)

# Webhook events that their receiver has not accepted yet.
deliveries = Table(
    "deliveries",
    metadata,
    _build_run_id_column(),
    Column("number", Integer, primary_key=True),
    Column("attempts", Integer, nullable=False),
    Column("due_at", UtcDateTime, nullable=False, index=True),
)

run_sources = Table(
    "run_sources",
    metadata,
    _build_run_id_column(),
    Column("id", String, primary_key=True),
    Column("content_hash", String, ForeignKey("texts.hash"), nullable=False, index=True),
    Column("details", String, nullable=False),
)

token_counts = Table(
    "token_counts",
    metadata,
    Column("source", String, ForeignKey("texts.hash", ondelete="CASCADE"), primary_key=True),
    Column("key", String, primary_key=True),
    Column("schema_version", Integer, nullable=False),
    Column("tokens", Integer, nullable=False),
    Column("stored_order", BigInteger, nullable=False),
)

cache_entries = Table(
    "cache_entries",
    metadata,
    Column("key", String, primary_key=True),  # A hash: no query text is stored.
    Column("kind", String, nullable=False),
    Column("value", CompressedBinary, nullable=False),
    Column("size", Integer, nullable=False),
    Column("expires_at", UtcDateTime, nullable=False),
    Index("ix_cache_entries_expiry", "expires_at", "size"),
)

cache_texts = Table(
    "cache_texts",
    metadata,
    Column("key", String, ForeignKey("cache_entries.key", ondelete="CASCADE"), primary_key=True),
    Column("content_hash", String, ForeignKey("texts.hash"), primary_key=True, index=True),
)

# PostgreSQL only: worker heartbeats, distributed locks and provider rate limits.
leases = Table(
    "leases",
    metadata,
    Column("name", String, primary_key=True),
    Column("holder", String, key="worker_id", nullable=False),
    Column("until", Float, key="expires_at", nullable=False),
)
