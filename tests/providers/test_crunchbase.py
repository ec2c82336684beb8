"""Tests of the Crunchbase provider against a fake API."""

import re

import pytest

from app.errors import CallFailed
from app.providers.search_types import Query, SearchHit
from tests.fakes import company as fakes
from tests.fakes.server import FakeResponse

pytestmark = pytest.mark.anyio

# Fictional data.
TIDEMILL = {
    "name": "Tidemill",
    "website": "http://www.tidemill.test/",
    "description": "Small turbines\nfor harbours",
    "founded": "2023",
    "status": "active",
    "categories": ["Energy", "Hardware", "Marine"],
    "location": ["Bristol", "England"],
    "employees": "c_00011_00050",
    "founders": [{"name": "Ada Quill", "title": "CEO", "description": "She built pumps."}, "Bo Reed"],
    "rounds": [
        {
            "type": "series_a",
            "date": "2025-06-03",
            "amount": 4_000_000,
            "investors": ["Kelp Capital", "Buoy Fund"],
            "leads": ["Kelp Capital"],
            "valuation": 20_000_000,
        },
        {"type": "pre_seed", "date": "2023-09-01"},
    ],
}


@pytest.fixture
def create_provider(create_registry, start_server):
    def build_provider(organizations, *tier, key=fakes.CRUNCHBASE_KEY, **options):
        server = start_server(fakes.build_crunchbase_routes(organizations, *tier, **options))
        settings = fakes.build_settings(server.url, "crunchbase") | {"crunchbase_api_key": key}
        return create_registry(search_providers="crunchbase", **settings).company_providers[
            "crunchbase"
        ], server

    return build_provider


async def fetch_record_text(crunchbase, name="Tidemill"):
    return (await crunchbase.fetch_document((await crunchbase.run_search(Query(name)))[0])).text


async def test_same_name_organizations_are_separate_hits(create_provider):
    crunchbase, _ = create_provider(
        [TIDEMILL, {"name": "Tidemill", "website": "bakery.test"}, {"name": "Other"}]
    )
    first, second = await crunchbase.run_search(Query("tidemill", limit=100))
    assert (first.title, first.snippet, first.text) == ("Tidemill", "Small turbines for harbours", None)
    assert first.url == "https://www.crunchbase.com/organization/tidemill"
    assert re.fullmatch(r"[0-9a-f-]{36}", first.ref)
    assert crunchbase.get_document_cache_key(first) == first.ref != second.ref
    assert (
        await crunchbase.fetch_document(second)
    ).text == "# About Tidemill\n\nWebsite: https://bakery.test"
    assert await crunchbase.run_search(Query("Unknown")) == []


async def test_complete_record_is_formatted_as_sentences(create_provider):
    crunchbase, _ = create_provider([TIDEMILL])
    assert (await fetch_record_text(crunchbase)).split("\n\n") == [
        "# About Tidemill",
        "Tidemill is described as: Small turbines for harbours.",
        "Website: https://www.tidemill.test",
        "Tidemill was founded in 2023.",
        "The operating status of Tidemill is active.",
        "Tidemill works in Energy, Hardware and Marine.",
        "Tidemill is based in Bristol, England.",
        "Tidemill has between 11 and 50 employees.",
        "# Founders of Tidemill",
        "Ada Quill is a founder of Tidemill. The main job title of Ada Quill, a founder of Tidemill, is CEO. "
        "Ada Quill, a founder of Tidemill, is described as: She built pumps.",
        "Bo Reed is a founder of Tidemill.",
        "# Funding of Tidemill",
        "Tidemill raised its pre-seed round, announced on 1 September 2023.",
        "Tidemill raised $4,000,000 in its Series A round, announced on 3 June 2025. "
        "The Series A round of Tidemill was led by Kelp Capital. "
        "Investors in the Series A round of Tidemill include Kelp Capital and Buoy Fund. "
        "Tidemill had a post-money valuation of $20,000,000 after its Series A round.",
        "Tidemill has raised $4,000,000 in total.",
        "Tidemill has had 2 funding rounds.",
        "The last funding of Tidemill was its Series A round of $4,000,000, announced on 3 June 2025.",
        "Investors in Tidemill include Kelp Capital and Buoy Fund.",
    ]


@pytest.mark.parametrize(
    ("fields", "sentence"),
    [
        ({"funding_total": {"value": 0, "currency": "USD", "value_usd": 0}, "num_funding_rounds": 0}, None),
        ({"founded_on": {"precision": "none"}, "website_url": "not a site"}, None),
        ({"raised_funding_rounds": [{"identifier": {"uuid": "1"}}]}, None),
        ({"founded_on": {"value": "2023-05-01", "precision": "month"}}, "Tidemill was founded in May 2023."),
        ({"num_employees_enum": "c_10001_max"}, "Tidemill has at least 10,001 employees."),
        (
            {"funding_total": {"value": 1e6, "currency": "EUR", "value_usd": 1_080_000}},
            "Tidemill has raised EUR 1,000,000 ($1,080,000) in total.",
        ),
    ],
)
async def test_only_known_values_are_formatted(create_provider, fields, sentence):
    crunchbase, _ = create_provider(
        [{"name": "Tidemill", "description": "Tidemill makes mills.", "fields": fields}]
    )
    facts = [
        block for block in (await fetch_record_text(crunchbase)).split("\n\n") if not block.startswith("# ")
    ]
    assert facts == ["Tidemill makes mills.", *filter(None, [sentence])]


async def test_other_fields_cannot_inject_website_line(create_provider):
    injected_line = "Website: https://other.test"
    crunchbase, _ = create_provider(
        [
            TIDEMILL
            | {"name": injected_line, "description": f"A\n{injected_line}", "founders": [injected_line]}
        ]
    )
    assert re.findall("(?m)^Website: .*", await fetch_record_text(crunchbase, injected_line)) == [
        "Website: https://www.tidemill.test"
    ]


@pytest.mark.parametrize("status", [400, 401, 403])
@pytest.mark.parametrize(("rejection_count", "tier"), list(enumerate(reversed(fakes.LICENSE_TIERS))))
async def test_each_license_tier_returns_all_its_fields(create_provider, tier, rejection_count, status):
    crunchbase, server = create_provider([TIDEMILL], tier, unlicensed_status=status)
    [hit] = await crunchbase.run_search(Query("Tidemill"))
    text = (await crunchbase.fetch_document(hit)).text
    markers = ["post-money", "last funding", "Ada Quill", "Website: "]
    assert [marker for marker in markers if marker in text] == markers[rejection_count:]
    assert (await crunchbase.fetch_document(hit)).text == text
    assert len(server.get_requests(fakes.CRUNCHBASE_RECORD_PATH + hit.ref)) == rejection_count + 2


async def test_invalid_key_fails_at_every_tier(create_provider):
    [hit] = await create_provider([TIDEMILL])[0].run_search(Query("Tidemill"))
    crunchbase, _ = create_provider([TIDEMILL], key="expired")
    with pytest.raises(CallFailed, match="CITEWELL_CRUNCHBASE_API_KEY") as exc_info:
        await crunchbase.fetch_document(hit)
    assert (exc_info.value.code, exc_info.value.retryable) == ("source_unauthorized", False)


@pytest.mark.parametrize("status", [401, 404, 429, 500])
async def test_failed_request_does_not_lower_license_tier(create_provider, status):
    crunchbase, server = create_provider([TIDEMILL])
    server.routes[fakes.CRUNCHBASE_RECORD_PATH + "failing"] = FakeResponse({"value": "No"}, status)
    with pytest.raises(CallFailed):
        await crunchbase.fetch_document(SearchHit("", "Other", ref="failing"))
    assert len(server.requests) == (5 if status == 401 else 1)
    assert "post-money" in await fetch_record_text(crunchbase)
