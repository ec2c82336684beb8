"""Resolving the company, its founders and its first-party sites, and excluding same-name companies."""

import pytest

from app.workflows.debate.company.disambiguation import CompanyProfile
from app.workflows.debate.company.domains import Site, find_claimed_sites, is_first_party_page
from app.workflows.debate.company.founders import extract_founder_names
from tests.fakes import company
from tests.fakes.server import FakeResponse
from tests.support.fake_debate_services import DECK, build_inline_hit

COMPANY_URL, OTHER_COMPANY_URL = "https://frostwick.example/", "https://getfrostwick.test/"
SAME_NAME_PAGES = {
    COMPANY_URL: "Frostwick makes a wireless fridge sensor that protects vaccines in pharmacies.",
    OTHER_COMPANY_URL: "Frostwick makes scented candles from beeswax and lavender.",
    "https://ledger.example/a": "Frostwick, whose fridge sensor protects vaccines, has 410 paying customers.",
    "https://ledger.example/b": "Frostwick raised a seed round of $9M to sell more beeswax candles.",
    "https://ledger.example/c": "Frostwick has hired a chief juggler.",
}


@pytest.fixture
def same_name_pages(fake_services):
    fake_services.press = dict(SAME_NAME_PAGES)


def is_about_target_company_only(result):
    text = str(result | {"run_config": None})
    return "410 paying customers" in text and not any(word in text for word in ("candles", "$9M", "juggler"))


@pytest.mark.parametrize("with_llm", [True, False])
def test_website_excludes_facts_of_a_same_name_company(
    start_service, fake_services, same_name_pages, with_llm
):
    result = start_service(**fake_services.settings if with_llm else fake_services.web_settings).run_debate(
        website="frostwick.example"
    )

    assert is_about_target_company_only(result)
    assert not any("candles" in call.user for call in fake_services.llm.calls)


def test_ambiguous_name_fails_with_candidates_and_calls_no_llm(llm_service, fake_services, same_name_pages):
    failure = llm_service.get_failure(llm_service.start_debate())

    assert failure["code"] == "ambiguous_company"
    assert [candidate["website"] for candidate in failure["candidates"]] == [COMPANY_URL, OTHER_COMPANY_URL]
    assert fake_services.llm.calls == []


@pytest.mark.parametrize("option", [0, COMPANY_URL])
def test_an_interactive_run_waits_for_a_choice(llm_service, fake_services, same_name_pages, option):
    run = llm_service.start_debate(interactive=True)
    assert [option["website"] for option in llm_service.wait_for_run(run)["input_request"]["options"]] == [
        COMPANY_URL,
        OTHER_COMPANY_URL,
    ]
    assert llm_service.http.post(f"{run}/input", json={"option": 2}).status_code == 422

    llm_service.http.post(f"{run}/input", json={"option": option}).raise_for_status()

    assert is_about_target_company_only(llm_service.get_result(run))
    assert len(fake_services.queries) == len(set(fake_services.queries))


def test_documents_disambiguate_same_name_companies(debate_service, fake_services, same_name_pages):
    result = debate_service.run_debate(collections=["deck"])
    assert result["website"] == COMPANY_URL
    assert is_about_target_company_only(result)

    del fake_services.press[COMPANY_URL]
    debate_service.http.delete("/v1/cache")
    result_without_site = debate_service.run_debate(collections=["deck"])
    assert result_without_site["website"] is None
    assert is_about_target_company_only(result_without_site)


def test_crunchbase_is_matched_by_website_and_cached_by_uuid(start_service, fake_services):
    target_record = {
        "name": "Frostwick",
        "website": "https://frostwick.example",
        "founders": ["Ines Halvorsen"],
        "categories": ["Cold Chain"],
        "description": "Fridge sensors for pharmacies.",
        "rounds": [{"type": "seed", "amount": 2_000_000}],
    }
    other_record = {
        "name": "Frostwick",
        "website": "https://getfrostwick.test",
        "description": "Scented candles.",
    }
    fake_services.routes |= company.build_crunchbase_routes([other_record, target_record])
    settings = company.build_settings(fake_services.url, "crunchbase") | {"search_providers": "crunchbase"}
    service = start_service(**settings)
    service.add_documents(
        "note", {"Note": "Frostwick makes fridge sensors. Write to hello@frostwick.example for more."}
    )

    assert service.get_failure(service.start_debate())["code"] == "ambiguous_company"
    request_count = len(fake_services.requests)
    result = service.run_debate(collections=["note"])

    assert "Ines Halvorsen" in result["report"]
    assert "candles" not in result["report"]
    assert "crunchbase.com/organization/" in result["report"]
    assert len(fake_services.requests) == request_count


@pytest.mark.parametrize("with_llm", [True, False])
def test_unknown_company_gets_no_verdict_and_no_claims(start_service, fake_services, with_llm):
    result = start_service(**fake_services.settings if with_llm else fake_services.web_settings).run_debate(
        "Nowhere Labs"
    )

    assert (result["outcome"], result["verdict"], result["claims"]) == ("no_evidence", None, [])
    assert result["no_verdict_reason"] == "Nothing is known of the team or of the product."
    assert fake_services.llm.calls == []


def test_provider_failure_is_not_reported_as_an_unknown_company(llm_service, fake_services):
    fake_services.search = lambda query: FakeResponse({}, 401)

    assert llm_service.get_failure(llm_service.start_debate("Nowhere Labs"))["code"] == "source_unauthorized"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Ana Ruiz (CEO) and Li Wei (CTO) met at school.", ["Ana Ruiz", "Li Wei"]),
        (
            "Acme was founded in 2021 by Dr. Mary-Jane O'Neil and Pieter van der Berg.",
            ["Mary-Jane O'Neil", "Pieter van der Berg"],
        ),
        ("Founders: Åsa Lindqvist, Sam Reed", ["Åsa Lindqvist", "Sam Reed"]),
        ("Sam Reed is a founder of Acme Robotics.", ["Sam Reed"]),
        ("**Sam Reed** – Co-founder & CEO", ["Sam Reed"]),
        ("“A fine product.” Pat Lee, CEO of Other Corp", []),
        ("Meet Our Founders\nCEO Chief Executive", []),
    ],
)
def test_founders_are_extracted_from_a_public_page_by_role(text, names):
    assert extract_founder_names("Acme Robotics", [text], []) == names


@pytest.mark.parametrize(
    ("website", "url", "is_first_party"),
    [
        ("https://www.acme.co.uk/en/", "https://blog.acme.co.uk/post", True),
        ("https://acme.com/", "https://notacme.com/", False),
        ("https://github.com/acme", "https://github.com/acme/tools", True),
        ("https://github.com/acme", "https://github.com/acme-rival", False),
        ("https://acme.github.io/", "https://other.github.io/", False),
    ],
)
def test_company_site_matches_only_first_party_urls(website, url, is_first_party):
    assert Site.from_company_url(website, "Acme").contains_url(url) is is_first_party


@pytest.mark.parametrize(
    "text",
    [
        "Team\n\nAna Ruiz, co-founder and CEO, previously ran a depot.",
        "## Advisors\n\nNone yet.\n\n## Team\n\n- **Ana Ruiz** – CEO & Co-founder",
        "# Acme\n\n## Team\n\n### Ana Ruiz\n\nCo-founder",
        "Acme\fMarket\nIt is large.\fOur team\nAna Ruiz\nCo-founder & CEO",
        "Team\n\n| Dr. Ana Ruiz | Founder |",
        "# Acme\n\nFounders: Ana Ruiz",
        "Our founder Ana Ruiz ran a depot.",
        "We make arms. Acme was founded in 2021 by Ana Ruiz.",
        "Ana Ruiz founded Acme Robotics in 2021.",
        "## Investors\n\nAna Ruiz, founder of Acme Robotics, put in $50,000.",
    ],
)
def test_explicit_company_founders_are_extracted_from_an_upload(text):
    assert extract_founder_names("Acme Robotics", [], [text]) == ["Ana Ruiz"]


NON_FOUNDER_TEXTS = [
    "Northgate Pharmacies - CEO signed the LOI",
    "Acquisition Talks With Medtronic\nCEO meeting in May",
    "Hire Marcus Webb, CTO candidate",
    "Pilot started by Boots Pharmacy",
    "Marcus Webb, co-founder candidate",
    "Blue Harbour - founder signed the LOI",
    "Blue Harbour\nFounder meeting in May",
    "Marcus Webb, founder of a pharmacy chain, will invest.",
    "Marcus Webb, co-founder and CEO, Medtronic",
    "Medtronic founder Marcus Webb will invest.",
    "Founder Marcus Webb of Medtronic will invest.",
    "ChillGuard was founded by Marcus Webb.",
    "Marcus Webb founded a rival.",
    "We hope to sign Marcus Webb, co-founder.",
    "## Advisors\n\nMarcus Webb\nFounder\nMedtronic",
    "## Competitors\n\nChillGuard\nFounders: Marcus Webb",
    "Founder Marcus Webb signed the LOI.",
    "## Team\n\nWe are two.\n\n## Deals\n\nBlue Harbour: founder, keen to sell",
    "Team\nWe are two.\fPraise\nMarcus Webb, Founder\nBlue Harbour",
]


@pytest.mark.parametrize("text", NON_FOUNDER_TEXTS)
def test_non_founders_are_not_extracted_from_an_upload(text):
    assert extract_founder_names("Acme Robotics", [], [text, f"## Team\n\n{text}"]) == []


def test_founder_who_signs_a_customer_letter_is_not_extracted():
    assert (
        extract_founder_names("Acme", [], ["We intend to buy.\n\nMarcus Webb, Founder & CEO\nBlue Harbour"])
        == []
    )


def test_an_officer_in_an_upload_is_searched_for_only_if_a_public_page_has_the_name():
    deck = "Ana Ruiz (CEO) and Li Wei (CTO) met at school."

    assert extract_founder_names("Acme", ["Write to Ana Ruiz."], [deck]) == ["Ana Ruiz"]


@pytest.fixture
def run_debate_on_pages(start_debate_service, fake_services):
    """Return a function that runs a debate without an LLM, in which web searches return only `pages`."""
    service = start_debate_service(**fake_services.web_settings)

    def run_debate(pages, name="Frostwick", deck=DECK["deck.md"], **fields):
        fake_services.search = lambda query: (
            [] if "competitors" in query else [build_inline_hit(*item) for item in pages.items()]
        )
        service.add_documents("own", {"deck.md": deck})
        return service.run_debate(name, collections=["own"], **fields)

    return run_debate


def get_revenue_check_state(result):
    (state,) = (check["state"] for check in result["deck_checks"] if "$1.2M" in check["text"])
    return state


def test_only_founder_names_from_a_deck_are_searched_for(run_debate_on_pages, fake_services):
    run_debate_on_pages(
        {}, deck="\n\n".join([DECK["deck.md"], *(f"## Team\n\n{text}" for text in NON_FOUNDER_TEXTS)])
    )

    founder_queries = {query for query in fake_services.queries if not query.startswith("Frostwick")}
    assert founder_queries == {"Ines Halvorsen Frostwick", "Tomas Okoro Frostwick"}


def test_deck_passed_by_url_is_as_confidential_as_an_upload(run_debate_on_pages, fake_services):
    fake_services.routes["/deck"] = (
        "<p>We make sensors.</p><p>Marcus Webb, CTO candidate, is still at Philips.</p>"
    )

    result = run_debate_on_pages({}, website=fake_services.website, urls=[f"{fake_services.url}/deck"])

    assert "Marcus Webb" in result["report"]
    assert not any("Webb" in query for query in fake_services.queries)


@pytest.mark.parametrize(
    ("text", "state"),
    [
        (
            "Frostwick, the beeswax candle maker in Ohio, has annual recurring revenue of $7M.",
            "self_reported",
        ),
        ("Frostwick (getfrostwick.test) has annual recurring revenue of $7M.", "self_reported"),
        ("Frostwick has annual recurring revenue of $500,000.", "contradicted"),
        ("Frostwick has annual recurring revenue of $500,000. Log in at app.frostwick.test.", "contradicted"),
    ],
)
def test_an_article_counts_unless_it_describes_another_company(run_debate_on_pages, text, state):
    assert (
        get_revenue_check_state(run_debate_on_pages({"https://ledger.example/a": text}, website=COMPANY_URL))
        == state
    )


@pytest.mark.parametrize(
    ("text", "is_other_company"),
    [
        ("Frostwick is a craft beer company.", True),
        ("Ohio candle maker Frostwick raised $9M.", True),
        ("Frostwick, which sells scented candles, raised $9M.", True),
        ("Frostwick, a maker of scented candles, raised $9M.", True),
        ("Frostwick, the fridge alarm maker, raised $9M.", False),
        ("Frostwick, a fast-growing Oslo-based medtech startup, raised $9M.", False),
        ("Frostwick is a disgrace.", False),
        ("Frostwick makes deep cuts after a lawsuit.", False),
        ("Frostwick, a cold chain startup, raised $9M.", False),
        ("Frostwick, a logistics startup, raised $9M. Its wireless sensor sits in a fridge.", False),
    ],
)
def test_profile_detects_descriptions_of_another_company(text, is_other_company):
    assert CompanyProfile("Frostwick", DECK["deck.md"]).has_industry_mismatch(text) is is_other_company


@pytest.mark.parametrize(
    "deck",
    [
        "我们为药房生产冰箱传感器。创始人曾在华为工作十年。",
        "Wir bauen die Sensoren für Apotheken und Kliniken.",
        "",
    ],
)
def test_deck_in_another_language_excludes_no_article(deck):
    assert not CompanyProfile("Frostwick", deck).has_industry_mismatch(
        "Frostwick, the fridge sensor maker, grew."
    )


@pytest.mark.parametrize("name", ["Pilot", "pilot"])
def test_common_noun_is_not_matched_as_the_company_name(run_debate_on_pages, name):
    pages = {
        "https://air.example/a": "The airline pilot complained that the outage was a disgrace.",
        "https://air.example/b": "Pilot error caused an outage, and the airline pilot faces a lawsuit.",
        "https://ledger.example/a": "Pilot has 410 paying customers.",
    }
    report = run_debate_on_pages(pages, name, "Pilot makes bookkeeping software.", website="pilot.example")[
        "report"
    ]

    assert ("airline" in report, "410" in report) == (False, True)


@pytest.mark.parametrize(
    ("name", "deck", "domains"),
    [
        (
            "Apple Tree Health",
            "Get it at apps.apple.com. Ask jo@appletreehealth.example",
            ["appletreehealth.example"],
        ),
        ("Ramp", "We beat rampable.example.", []),
        ("Ramp", "Our competitor is getramp.example.", []),
        ("Ramp", "See ramp.test or write to jo@ramp.example", ["ramp.example", "ramp.test"]),
        ("Acme Robotics", "Website: https://www.acme.example", ["acme.example"]),
    ],
)
def test_first_party_domains_are_extracted_from_a_deck(name, deck, domains):
    assert [site.domain for site in find_claimed_sites(name, deck)] == domains


@pytest.mark.parametrize(
    "first_sentence", ["Frostwick makes scented candles.", "Scented candles by Frostwick."]
)
def test_small_term_overlap_does_not_make_a_site_first_party(run_debate_on_pages, first_sentence):
    result = run_debate_on_pages(
        {COMPANY_URL: f"{first_sentence} Our wireless warmer costs $20 per month, and is sold in pharmacies."}
    )

    assert (result["website"], "candles" in result["report"]) == (None, False)


@pytest.mark.parametrize(
    ("url", "is_first_party"),
    [
        ("https://frostwick.substack.com/p/update", True),
        ("https://medium.com/@frostwick/update", True),
        ("https://x.com/FrostwickHQ/status/1", True),
        ("https://www.ycombinator.com/companies/frostwick", True),
        ("https://x.com/critic/status/1", False),
        ("https://medium.com/@critic/frostwick", False),
        ("https://ledger.example/frostwick", False),
        ("https://ledger.example/companies/frostwick-raises-2m", False),
        ("https://www.crunchbase.com/organization/frostwick", False),
        ("https://frostwicksucks.example/", False),
    ],
)
def test_host_or_account_with_the_company_name_is_first_party(url, is_first_party):
    assert is_first_party_page(url, "Frostwick", "") is is_first_party


def test_a_company_does_not_corroborate_itself(run_debate_on_pages):
    claim = "Frostwick has annual recurring revenue of $1.2M."
    pages = {"https://frostwick.substack.com/p/a": claim, "https://ledger.example/a": f"/PRNewswire/ {claim}"}

    assert get_revenue_check_state(run_debate_on_pages(pages, website=COMPANY_URL)) == "self_reported"


@pytest.mark.parametrize("website", [COMPANY_URL, None])
@pytest.mark.parametrize(
    "critic_url", ["https://frostwicksucks.example/", "https://frostwickruinedus.example/"]
)
def test_critic_site_is_neither_first_party_nor_a_same_name_company(run_debate_on_pages, critic_url, website):
    pages = {
        critic_url: "Frostwick (frostwick.example) lost our stock and faces a lawsuit.",
        COMPANY_URL: SAME_NAME_PAGES[COMPANY_URL],
    }

    result = run_debate_on_pages(pages, website=website)

    assert (result["website"], result["self_reported_only"]) == (COMPANY_URL, False)
    assert "lawsuit" in result["report"]


def test_site_named_in_the_deck_is_not_a_same_name_company(run_debate_on_pages):
    pages = {
        OTHER_COMPANY_URL: "Log in to Frostwick.",
        "https://ledger.example/a": "Frostwick has $500,000 in ARR.",
    }

    result = run_debate_on_pages(
        pages, deck=f"{DECK['deck.md']}\nLog in at getfrostwick.test.", website=COMPANY_URL
    )

    assert get_revenue_check_state(result) == "contradicted"
