"""Schemas for plain search in a collection."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from app.schemas.base import STRIP_NUL, WORD_CHARACTER_PATTERN, BaseSchema
from app.schemas.collections import DocumentId

RetrievalMode = Literal["hybrid", "lexical"]
LexicalReason = Literal["embeddings_pending", "model_unavailable", "embeddings_disabled"]
LEXICAL_NOTICES: frozendict[LexicalReason | None, str] = frozendict(
    {
        "embeddings_pending": "Retrieval was lexical (words only), as embeddings were still pending.",
        "model_unavailable": "Retrieval was lexical (words only), as the embedding model was unavailable.",
    }
)


class SearchRequest(BaseSchema):
    model_config = ConfigDict(json_schema_extra={"examples": [{"query": "How long is the ferry crossing?"}]})

    query: Annotated[str, Field(max_length=2000, pattern=WORD_CHARACTER_PATTERN), STRIP_NUL]
    limit: int = Field(10, ge=1, le=100)
    document_ids: list[DocumentId] | None = Field(None, min_length=1, max_length=1000)
    """Search only these documents. The ID of an archive or email selects all of its files."""
    rerank: bool = True
    """Score the best candidates with the reranker, which is more accurate and slower."""


class SearchHit(BaseSchema):
    """`text[start:end]` of the document equals `text`, counted in code points."""

    document_id: str
    title: str
    filename: str | None
    section: str | None
    page: int | None
    start: int
    end: int
    text: str
    score: float
    """Relative to the first hit, which has 1."""


class SearchResults(BaseSchema):
    retrieval: RetrievalMode
    """`hybrid` matches meaning and words. `lexical` matches only words."""
    lexical_reason: LexicalReason | None
    reranked: bool
    level: Literal["answer", "closest", "nothing"]
    """Whether the first hits probably answer the query, are only on its topic, or are neither."""
    hits: list[SearchHit]
