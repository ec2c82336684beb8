"""All search queries that a debate sends to external providers.

The only variable inputs are the company's name, domain and sector, its founders' names and the year.
"""

from collections.abc import Sequence

from app.providers.search_types import Query

MAX_COMPETITOR_RESULTS = 15
MAX_POSTS = 20
SOCIAL_PROVIDERS = ("hackernews", "reddit", "x")


def build_identity_query(name: str) -> Query:
    return Query(f"{name} startup official website", 10)


def build_news_query(name: str, domain: str | None) -> Query:
    return Query(f"{name} {domain or 'startup'} news", 8, news=True)


def build_company_queries(name: str, domain: str | None, founders: Sequence[str]) -> list[Query]:
    subject = f"{name} {domain or 'startup'}"
    topics = "founders team", "funding round investors valuation", "customers revenue reviews"
    return [Query(f"{subject} {topic}") for topic in topics] + [
        Query(f"{founder} {name}", 3) for founder in founders
    ]


def build_sector_queries(sector: str, year: int) -> tuple[Query, Query]:
    """Return the competitor query and the market trend query for `sector`.

    They do not depend on the company, so all debates in a sector share their cache entries.
    """
    sector = " ".join(sector.lower().split())
    return Query(f"{sector} startups competitors", MAX_COMPETITOR_RESULTS), Query(
        f"{sector} market trends {year}"
    )


def build_competitor_query(name: str, domain: str | None) -> Query:
    """Return the competitor query for a company whose sector is unknown."""
    return Query(f"{name} {domain or 'startup'} competitors alternatives", 8)


def build_social_query(name: str) -> Query:
    """Return a query for the company `name` only, because X forbids queries about a person."""
    return Query(name, MAX_POSTS)
