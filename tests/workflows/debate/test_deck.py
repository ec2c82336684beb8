"""Claim extraction from a pitch deck, and the citations that an LLM needs to change a claim's state."""

from io import BytesIO
from types import SimpleNamespace

import pytest
from fpdf import FPDF
from hypothesis import given, settings
from hypothesis import strategies as st
from pptx import Presentation
from pptx.util import Inches

from app.schemas.base import get_utc_now
from app.workflows.debate.pitch_deck.claim_extraction import extract_statements
from tests.support.fake_debate_services import DECK

COVER_TEXT = "We make fridge sensors for pharmacies, and sell them by subscription."
TITLE = "We reached $2.4M ARR in 18 months"
STACKED_BOXES = [(1, 2, "$2.4M"), (1, 3, "ARR"), (5, 2, "410"), (5, 3, "Customers")]


def build_pptx_deck(title, boxes):
    """Return the filename and content of a deck with a cover and one slide of `(left, top, text)` `boxes`."""
    deck, buffer = Presentation(), BytesIO()
    cover, slide = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (0, 5))
    cover.shapes.title.text, cover.placeholders[1].text, slide.shapes.title.text = (
        "Frostwick",
        COVER_TEXT,
        title,
    )
    for left, top, text in boxes:
        slide.shapes.add_textbox(Inches(left), Inches(top), Inches(2), Inches(0.8)).text_frame.text = text
    deck.save(buffer)
    return "deck.pptx", buffer.getvalue()


def build_pdf_deck(title, boxes):
    deck = FPDF("L")
    for heading, texts in ("Frostwick", [(1, 2, COVER_TEXT)]), (title, boxes):
        deck.add_page()
        deck.set_font("helvetica", size=28)
        deck.text(20, 20, heading)
        for left, top, text in texts:
            deck.set_font("helvetica", size=14 if text[0].isalpha() else 44)
            deck.text(25 * left, 25 * top, text)
    return "deck.pdf", bytes(deck.output())


def build_markdown_deck(text):
    return "deck.md", f"# Frostwick\n\n{COVER_TEXT}\n\n{text}".encode()


def run_debate_on_file(service, file):
    """Upload `file`, run a debate on it, and return the run's path and result."""
    service.http.post("/v1/collections/slides/files", files={"files": file}).raise_for_status()
    run = service.start_debate(collections=["slides"])
    return run, service.get_result(run)


def get_claims_in_state(result, state):
    return [check["text"] for check in result["deck_checks"] if check["state"] == state]


@pytest.mark.parametrize(
    ("file", "claim", "page"),
    [
        (build_pptx_deck("Traction", [(1, 2, "$2.4M\nARR"), (5, 2, "410\nCustomers")]), "$2.4M ARR", 2),
        (build_pptx_deck("Traction", STACKED_BOXES), "$2.4M ARR", 2),
        (build_pptx_deck(TITLE, [(1, 2, "Pharmacies love the product")]), TITLE, 2),
        (build_pdf_deck("Traction", STACKED_BOXES), "$2.4M ARR", 2),
        (
            build_pdf_deck("Traction", sorted(STACKED_BOXES, key=lambda box: box[1])),
            "$2.4M; 410 ARR; Customers",
            2,
        ),
        (build_pdf_deck(TITLE, [(1, 2, "Pharmacies love the product and renew every year.")]), TITLE, 2),
        (build_markdown_deck("### $2.4M ARR\n\nGrowing fast with pharmacies."), "$2.4M ARR", None),
        (build_markdown_deck("## Traction\n\nARR\n\n**$2.4M**\n\nCustomers\n\n**410**"), "ARR $2.4M", None),
    ],
    ids=["tile", "boxes", "title", "pdf tile", "pdf rows", "pdf title", "heading", "label above"],
)
def test_number_in_a_title_or_a_tile_is_checked(start_service, fake_services, file, claim, page):
    service = start_service(**fake_services.web_settings)

    run, result = run_debate_on_file(service, file)

    (check,) = (check for check in result["deck_checks"] if check["state"] == "contradicted")
    citation = check["citations"][0]
    source_text = service.http.get(f"{run}/sources/{citation['source_id']}").json()["text"]
    assert (check["text"], citation["page"]) == (claim, page)
    assert source_text[citation["start"] : citation["end"]] == citation["quote"]
    table = result["report"].partition("## Where sources disagree")[2].partition("\n## ")[0]
    assert all(line.startswith("|") for line in table.splitlines() if "$" in line)
    assert "$2.4M" in table
    assert "$500,000" in table


def test_a_contradicted_heading_reaches_the_agents_and_the_memo(start_service, fake_services):
    deck = DECK["deck.md"].replace("Frostwick has annual recurring revenue of $1.2M.", "### $2.4M ARR")

    _, result = run_debate_on_file(start_service(**fake_services.settings), ("deck.md", deck.encode()))

    assert result["verdict"]
    assert "The deck says “$2.4M ARR”" in fake_services.llm.get_calls("arguments")[0].user
    assert "| $2.4M ARR | contradicted |" in result["report"]


def test_plain_titles_are_not_claims_and_market_numbers_are_not_company_metrics(start_service, fake_services):
    file = build_markdown_deck("## Why we will win this\n\nIt works.\n\n## Market\n\n20,000 customers")

    _, result = run_debate_on_file(start_service(**fake_services.web_settings), file)

    assert [check["text"] for check in result["deck_checks"]] == [COVER_TEXT, "20,000 customers"]
    assert get_claims_in_state(result, "contradicted") == []


DECK_FRAGMENTS = [
    "$2.4M",
    "ARR",
    "410",
    "Customers",
    TITLE,
    COVER_TEXT,
    "## ",
    "- ",
    " | ",
    "|",
    "\n",
    "\n\n",
    "\n\f\n",
]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(DECK_FRAGMENTS), max_size=14).map("".join))
def test_statements_are_exact_spans_on_their_own_page(text):
    for statement, _ in extract_statements(SimpleNamespace(id="s", title="Deck", pages=9), text):
        assert text[statement.start : statement.end] == statement.text
        assert (
            statement.page
            == 1 + text.count("\f", 0, statement.start)
            == 1 + text.count("\f", 0, statement.end)
        )


def build_check_script(state, substring):
    """Return an LLM script that gives every claim `state`, citing the passages that contain `substring`."""
    return lambda call: {
        "checks": [
            {"number": n, "state": state, "cites": call.find_citation(substring)} for n in range(1, 40)
        ]
    }


@pytest.mark.parametrize("state", ["corroborated", "contradicted"])
def test_irrelevant_citation_changes_no_claim_state(debate_service, fake_services, state):
    fake_services.press = {
        "https://chemist.example/a": "A pharmacist said a Frostwick alarm saved her vaccine stock."
    }
    fake_services.llm.script["checks"] = build_check_script(state, "saved")

    assert get_claims_in_state(debate_service.run_debate(collections=["deck"]), state) == []
    assert "saved her" in fake_services.llm.get_calls("checks")[0].user


@pytest.mark.parametrize(
    ("state", "article"),
    [
        ("corroborated", "Tomas Okoro, Frostwick's CTO, once built battery sensors for shipping containers."),
        ("contradicted", "Frostwick's Tomas Okoro has never built hardware."),
    ],
)
def test_citation_changes_only_the_state_of_related_claims(debate_service, fake_services, state, article):
    fake_services.press = {"https://chemist.example/a": article}
    fake_services.llm.script["checks"] = build_check_script(state, article[-20:])

    reviewed_claims = get_claims_in_state(debate_service.run_debate(collections=["deck"]), state)

    assert reviewed_claims[0].startswith("Tomas Okoro, co-founder and CTO")
    assert all(text.startswith("He has worked") for text in reviewed_claims[1:])


@pytest.mark.parametrize(("last_value", "state"), [(2_400_000, "self_reported"), (510_000, "contradicted")])
def test_deck_is_compared_with_the_last_row_of_a_long_sheet(offline_service, last_value, state):
    months = [
        f"{year}-{month:02}"
        for year in range(get_utc_now().year - 3, get_utc_now().year)
        for month in range(1, 13)
    ]
    rows = [f'{month},"${10_000 * index:,}",Closed and reconciled' for index, month in enumerate(months, 1)]
    sheet = "\n".join(
        ["Month,ARR,Books", *rows[:-1], f'{months[-1]},"${last_value:,}",Closed and reconciled']
    )
    offline_service.http.post("/v1/collections/slides/files", files={"files": ("figures.csv", sheet)})

    _, result = run_debate_on_file(
        offline_service, ("Seed v7.pptx", build_pptx_deck("Traction", [(1, 2, "ARR: $2.4M")])[1])
    )

    checks = {check["text"]: check for check in result["deck_checks"]}
    assert list(checks) == [COVER_TEXT, "ARR: $2.4M"]
    assert checks["ARR: $2.4M"]["state"] == state
    assert all(months[-1] in citation["quote"] for citation in checks["ARR: $2.4M"]["citations"][1:])


def test_founders_mentioned_outside_a_team_section_are_reported(offline_service):
    text = "# Memo\n\nFrostwick makes and sells a fridge device. It was founded by Ines Halvorsen."

    _, result = run_debate_on_file(offline_service, ("memo.md", text))

    assert "founded by Ines Halvorsen" in result["report"].partition("## Team")[2].partition("##")[0]
