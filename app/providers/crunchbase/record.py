"""Formats a Crunchbase record as sentences. Each sentence names the company, so that it can be cited and
verified on its own.
"""

import re
from collections.abc import Iterator

from pydantic import Field

from app.providers.http.url import Url
from app.providers.search.base import ApiResponse
from app.providers.search.hit_normalization import clean_text, parse_date

_EMPLOYEE_RANGE_PATTERN = re.compile(r"c_(\d{1,9})_(\d{1,9}|max)")
_ROUND_NAMES = {"pre_seed": "pre-seed", "series_unknown": "venture", "undisclosed": "funding"}
# Paragraphs start with a name, which must not turn them into a heading or a second "Website:" line.
_RESERVED_PREFIX_PATTERN = re.compile(r"^[# ]*(?:(website) ?:)?", re.IGNORECASE)


class Identifier(ApiResponse):
    """The UUID, permalink and display name (`value`) of a Crunchbase entity."""

    uuid: str
    permalink: str | None = None
    value: str | None = None


class _NamedEntity(ApiResponse):
    value: str | None = None


class _Money(ApiResponse):
    value: float | None = None
    currency: str | None = None
    value_usd: float | None = None


class _Date(ApiResponse):
    value: str | None = None
    precision: str


class _Founder(ApiResponse):
    identifier: _NamedEntity
    name: str | None = None
    primary_job_title: str | None = None
    description: str | None = None


class _FundingRound(ApiResponse):
    announced_on: str | None = None
    investment_type: str | None = None
    money_raised: _Money | None = None
    investor_identifiers: list[_NamedEntity] | None = None
    lead_investor_identifiers: list[_NamedEntity] | None = None
    post_money_valuation: _Money | None = None


class _Properties(ApiResponse):
    identifier: _NamedEntity
    short_description: str | None = None
    website_url: str | None = None
    founded_on: _Date | None = None
    operating_status: str | None = None
    categories: list[_NamedEntity] | None = None
    location_identifiers: list[_NamedEntity] | None = None
    num_employees_enum: str | None = None
    funding_total: _Money | None = None
    num_funding_rounds: int | None = None
    last_funding_at: str | None = None
    last_funding_type: str | None = None
    last_funding_total: _Money | None = None
    investor_identifiers: list[_NamedEntity] | None = None


class _Cards(ApiResponse):
    founders: list[_Founder] | None = None
    rounds: list[_FundingRound] | None = Field(None, alias="raised_funding_rounds")


class OrganizationRecord(ApiResponse):
    """The response of the organization lookup endpoint."""

    properties: _Properties
    cards: _Cards | None = None


def format_record(name: str, record: OrganizationRecord) -> str:
    """Return `record` as Markdown sections about the company `name`, or "" if it contains no facts."""
    name = _RESERVED_PREFIX_PATTERN.sub(r"\1", _collapse_whitespace(name))
    cards = record.cards or _Cards()
    rounds = sorted(cards.rounds or (), key=lambda item: item.announced_on or "")
    sections = {
        f"About {name}": _iter_profile_facts(name, record.properties),
        f"Founders of {name}": (_format_founder(name, item) for item in cards.founders or ()),
        f"Funding of {name}": [
            *(_format_round(name, item) for item in rounds),
            *_iter_funding_facts(name, record.properties),
        ],
    }
    blocks = []
    for heading, facts in sections.items():
        if paragraphs := [_collapse_whitespace(fact) for fact in facts if fact]:
            blocks += [f"# {heading}", *paragraphs]
    return "\n\n".join(blocks)


def _iter_profile_facts(name: str, properties: _Properties) -> Iterator[str]:
    if description := _collapse_whitespace(properties.short_description):
        yield _terminate_sentence(
            description if description.startswith(f"{name} ") else f"{name} is described as: {description}"
        )
    if website := _normalize_website_url(properties.website_url):
        yield f"Website: {website}"
    if properties.founded_on and (
        founding_date := _format_date(properties.founded_on.value, properties.founded_on.precision)
    ):
        yield f"{name} was founded {founding_date}."
    if properties.operating_status:
        yield f"The operating status of {name} is {properties.operating_status.replace('_', ' ')}."
    if categories := _join_names(properties.categories):
        yield _terminate_sentence(f"{name} works in {categories}")
    if locations := _get_unique_names(properties.location_identifiers):
        yield _terminate_sentence(f"{name} is based in {', '.join(locations)}")
    if range_match := _EMPLOYEE_RANGE_PATTERN.fullmatch(properties.num_employees_enum or ""):
        min_count = f"{int(range_match[1]):,}"
        count = (
            f"at least {min_count}"
            if range_match[2] == "max"
            else f"between {min_count} and {int(range_match[2]):,}"
        )
        yield f"{name} has {count} employees."


def _format_founder(name: str, founder: _Founder) -> str:
    person = _RESERVED_PREFIX_PATTERN.sub(
        r"\1", _collapse_whitespace(founder.name or founder.identifier.value)
    )
    if not person:
        return ""
    sentences = [f"{person} is a founder of {name}"]
    # The title is that of the person's current primary job, which may be at another company.
    if title := _collapse_whitespace(founder.primary_job_title):
        sentences.append(f"The main job title of {person}, a founder of {name}, is {title}")
    if description := _collapse_whitespace(founder.description):
        sentences.append(f"{person}, a founder of {name}, is described as: {description}")
    return " ".join(map(_terminate_sentence, sentences))


def _format_round(name: str, funding_round: _FundingRound) -> str:
    if not any(value for _, value in funding_round):
        return ""
    round_name, amount, date_text = (
        _format_round_name(funding_round.investment_type),
        _format_amount(funding_round.money_raised),
        _format_date(funding_round.announced_on),
    )
    statement = f"{name} raised {amount} in its {round_name}" if amount else f"{name} raised its {round_name}"
    sentences = [f"{statement}, announced {date_text}" if date_text else statement]
    if lead_investors := _join_names(funding_round.lead_investor_identifiers):
        sentences.append(f"The {round_name} of {name} was led by {lead_investors}")
    if investors := _join_names(funding_round.investor_identifiers):
        sentences.append(f"Investors in the {round_name} of {name} include {investors}")
    if valuation := _format_amount(funding_round.post_money_valuation):
        sentences.append(f"{name} had a post-money valuation of {valuation} after its {round_name}")
    return " ".join(map(_terminate_sentence, sentences))


def _iter_funding_facts(name: str, properties: _Properties) -> Iterator[str]:
    if total := _format_amount(properties.funding_total):
        yield f"{name} has raised {total} in total."
    if round_count := properties.num_funding_rounds:
        yield f"{name} has had {round_count} funding round{'' if round_count == 1 else 's'}."
    amount, date_text = (
        _format_amount(properties.last_funding_total),
        _format_date(properties.last_funding_at),
    )
    if amount or date_text or properties.last_funding_type:
        statement = f"The last funding of {name} was its {_format_round_name(properties.last_funding_type)}"
        yield (
            statement
            + (f" of {amount}" if amount else "")
            + (f", announced {date_text}." if date_text else ".")
        )
    if investors := _join_names(properties.investor_identifiers):
        yield _terminate_sentence(f"Investors in {name} include {investors}")


def _format_round_name(round_type: str | None) -> str:
    round_type = round_type or "undisclosed"
    if series := re.fullmatch(r"series_([a-z])", round_type):
        return f"Series {series[1].upper()} round"
    return f"{_ROUND_NAMES.get(round_type) or round_type.removesuffix('_round').replace('_', ' ')} round"


def _format_amount(money: _Money | None) -> str:
    """Return `money` as text, or "" if it is missing or zero, since zero means an undisclosed amount."""
    if money is None:
        return ""
    dollars = f"${money.value_usd:,.0f}" if money.value_usd else ""
    if not money.value or not money.currency:
        return dollars
    if money.currency == "USD":
        return f"${money.value:,.0f}"
    return f"{money.currency} {money.value:,.0f}" + (f" ({dollars})" if dollars else "")


def _format_date(text: str | None, precision: str = "day") -> str:
    """Return a phrase such as "in May 2023" for the date `text` at `precision`, or "" if either is invalid.

    The API sends a year-only date as 1 January, which must not be displayed as an exact day.
    """
    if day := parse_date(text):
        formats = {"day": f"on {day.day} {day:%B %Y}", "month": f"in {day:%B %Y}", "year": f"in {day.year}"}
        return formats.get(precision, "")
    return ""


def _normalize_website_url(url: str | None) -> str:
    try:
        parsed_url = Url.from_string(url if url and "://" in url else f"https://{url or ''}")
    except ValueError:
        return ""
    return f"https://{parsed_url.authority}{parsed_url.target}".removesuffix("/")


def _get_unique_names(entities: list[_NamedEntity] | None) -> list[str]:
    return list(dict.fromkeys(entity.value for entity in entities or () if entity.value))


def _join_names(entities: list[_NamedEntity] | None) -> str:
    """Return the unique names of `entities` in the form "A, B and C"."""
    names = _get_unique_names(entities)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _terminate_sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."


def _collapse_whitespace(text: str | None) -> str:
    return " ".join(clean_text(text or "").split())
