"""Schemas for the search cache. They expose totals, never queries."""

from pydantic import Field

from app.schemas.base import BaseSchema
from app.schemas.requests import ShortText


class CacheShare(BaseSchema):
    entries: int
    bytes: int


class CacheTotals(CacheShare):
    providers: dict[str, CacheShare]


class WarmRequest(BaseSchema):
    sector: ShortText = Field(examples=["cold chain logistics"])


class Warmed(BaseSchema):
    sector: str
    competitors: int
    """The number of cached search results for the sector's competitors."""
    trends: int
    """The same for this year's market trends."""
