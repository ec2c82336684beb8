"""Tests of `check_claim`. All companies, people and numbers are fictional."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evidence.passage import Passage
from app.evidence.verification.claims import MAX_SENTENCE_LENGTH, check_claim

seeded_settings = settings(derandomize=True, max_examples=150, deadline=None, database=None)
FUNDING = "Acme raised $1.2M from Northwind Ventures on 5 March 2024, said its founder Maria Keller."
QUOTATION = "Keller said: “We are not yet profitable, but we don’t need more money this year.”"


def check_against_sources(claim, *sources, user_input=""):
    return check_claim(claim, [Passage("s", 0, len(text), text) for text in sources], user_input)


@pytest.mark.parametrize(
    ("claim", "source"),
    [
        ("Acme raised $1.2 million.", FUNDING),
        ("Acme raised 1,200,000 dollars in March 2024.", FUNDING),
        ("In 2024, Acme Inc. raised over $1M.", FUNDING),
        ("The round of 2024-03-05 came from Northwind.", FUNDING),
        ("Funding came from Northwind Ventures, according to CEO Maria Keller.", FUNDING),
        ("Investors put USD 1.2m into Acme's business.", FUNDING),
        ("Acme hat am 5. März 2024 eine Finanzierung über 1,2 Mio. US-Dollar erhalten.", FUNDING),
        ("Die Gründerin Maria Keller sagte, das Unternehmen habe Geld von Investoren erhalten.", FUNDING),
        ("Acme a levé 1,2 million de dollars le 5 mars 2024 aux États-Unis.", FUNDING),
        ("Acme于2024年3月5日获得120万美元融资，这是一个“种子轮”。", FUNDING),
        ("Xinghe Technology raised $1.2 million in Beijing.", "星河科技在北京融资120万美元。"),
        ("The Munich firm has 1,200 customers.", "Die Firma aus München hat 1.200 Kunden."),
        ("It has about 1.2 million users.", "It has 1,203,400 users."),
        ("It has nearly 100 stores.", "It has 97 stores."),
        ("Sales rose 12%.", "Sales rose by 12.3 percent."),
        ("Sales fell 5%.", "| Sales: -5% |"),
        ("It has 12 offices.", "It has twelve offices."),
        ("It has two founders, Ann and Bo.", "Ann and Bo founded it."),
        ("It is one of the first.", "It came early."),
        ("It costs between $4 million and $6 million.", "It costs $4-6M."),
        ("The line is about 16 km long.", "The line is 10 miles long."),
        ("Revenue was $12 million.", "| Revenue ($M): 12 | Staff: 40 |"),
        ("Revenue was $1.2M.", "| Revenue: 1200000 |"),
        ("Churn was 3%.", "| Churn (%): 3 |"),
        ("It began in the 1990s.", "It began in 1994."),
        ("It grew in Q3 of fiscal 2024.", "It grew in the third quarter of FY24."),
        ("It came with Python 3.11.", "It came with Python 3.11.2."),
        ("The U.S. firm has a French owner.", "The firm, of the United States, has an owner in France."),
        ("The WTO ruled on it.", "The World Trade Organization ruled on it."),
        ("The World Trade Organization ruled on it.", "The WTO ruled on it."),
        ("It was built by Jürgen Müller.", "It was built by Juergen Mueller."),
        ("Turnover grew 12% at Acme.", "At Acme, sales grew 12%."),
        ("Momentum is strong at this B2B firm.", FUNDING),
        ("It opened in Vell in May 2020.", "It is in Vell. It hired Ann Lee in May 2020, on opening."),
        ("It is at Marlow Air Base.", "It is at Marlow, under the Air Training Command."),
        ("Moat is unclear.", FUNDING),
        ("Acme привлекла 1,2 млн долларов 5 марта 2024 года.", FUNDING),
        ("Adoption was slow at Acme.", "Keller said that few people at Acme took it up."),
        ('Keller called Acme "not yet profitable".', "Acme's " + QUOTATION),
        ('Keller said "we are not yet profitable … we don\'t need more money".', QUOTATION),
        ('It is called "Atlas robot".', "The Atlas robot's arm is new."),
        ("The founders' view is that it isn't the investors' turn.", QUOTATION),
    ],
)
def test_supported_claim_passes(claim, source):
    assert check_against_sources(claim, source) is None


@pytest.mark.parametrize(
    ("claim", "source", "expected_detail"),
    [
        ("Acme raised $12M.", FUNDING, "$12M"),
        ("Acme raised $1.2B.", FUNDING, "$1.2B"),
        ("Acme raised €1.2M.", FUNDING, "€1.2M"),
        ("Acme raised $1M.", FUNDING, "$1M"),
        ("Acme raised $1,203,400.", FUNDING, "$1,203,400"),
        ("Acme raised over $2M.", FUNDING, "$2M"),
        ("Acme has 1.2 million users.", FUNDING, "1.2 million"),
        ("Acme has 5 offices.", FUNDING, "5"),
        ("Acme has five offices.", FUNDING, "five"),
        ("Acme raised it in 2023.", FUNDING, "2023"),
        ("Acme raised it on 6 March 2024.", FUNDING, "6 March 2024"),
        ("Acme raised it in May.", FUNDING, "May"),
        ("Acme hat 12 Mio. Dollar erhalten.", FUNDING, "12 Mio. Dollar"),
        ("Acme获得1200万美元融资。", FUNDING, "1200万美元"),
        ("Globex获得120万美元融资。", FUNDING, "Globex"),
        ("Die Firma wurde von Anna Schmidt gegründet.", FUNDING, "Anna Schmidt"),
        ("La empresa fue fundada por Juan Pérez.", FUNDING, "Juan Pérez"),
        ("Das Geld kam von OpenVest.", FUNDING, "OpenVest"),
        ("Globex raised $1.2M.", FUNDING, "Globex"),
        ("Globex has secured $1.2 million in funding.", FUNDING, "Globex"),
        ("Globex secures $1.2 million.", FUNDING, "Globex"),
        ("Helios raised $1.2M.", FUNDING, "Helios"),
        ("Acme raised $1.2M from Southgate Ventures.", FUNDING, "Southgate Ventures"),
        ("Acme was founded by Anna Keller.", FUNDING, "Anna Keller"),
        ("It was founded by John Doe.", "It was founded by John Smith and Jane Doe.", "John Doe"),
        ("Acme raised $6M last year.", "Acme raised $4M last year. Globex raised $6M last year.", "Acme"),
        ("It is based in Australia.", "It is based in Austria.", "Australia"),
        ("It was bought by IBM.", "It was bought by SAP.", "IBM"),
        ("It costs $12.", "It costs 12% more.", "$12"),
        ("It grew 12%.", "It costs $12.", "12%"),
        ("It grew 12%.", "It has 12 stores.", "12%"),
        ("It grew 2%.", "It grew 2 percentage points.", "2%"),
        ("It is 5 km long.", "It is 5 miles long.", "5 km"),
        ("It has 50 stores.", "It has 52 stores.", "50"),
        ("It has more than 50 stores.", "It has fewer than 50 stores.", "50"),
        ("It has 140 employees.", "It has 12 employees and 140 customers.", "140"),
        ("Growth was -5%.", "Growth was +5%.", "-5%"),
        ("It came with Python 3.1.", "It came with Python 3.10.", "3.1"),
        ("It uses GPT-4.", "It uses GPT-3 in 4 ways.", "GPT-4"),
        ('Keller called it "very profitable".', QUOTATION, "very profitable"),
        ("Keller said „we are profitable“.", QUOTATION, "we are profitable"),
        ("Keller called it 'profitable'.", "Keller called it unprofitable.", "profitable"),
    ],
)
def test_altered_detail_is_rejected_and_named_in_reason(claim, source, expected_detail):
    assert expected_detail in (check_against_sources(claim, source) or "")


def test_rejection_reason_is_one_sentence():
    assert (
        check_against_sources("Acme raised $12M.", FUNDING) == "The figure $12M is not in the cited passages."
    )


def test_titles_sections_and_all_cited_passages_are_evidence():
    passages = [
        Passage("a", 0, 14, "It raised $4M.", "Acme", "2023"),
        Passage("b", 0, 16, "It has 40 staff."),
    ]
    claim = "In 2023, Acme raised $4M and had 40 staff."
    assert check_claim(claim, passages) is None
    assert "40" in check_claim(claim, passages[:1])


def test_matches_do_not_span_passages():
    assert check_against_sources('It is "very good".', "It is very", "good to know") is not None
    assert check_against_sources("It has 5 million.", "It has 5", "million is a word") is not None


def test_user_input_supports_entities_but_not_numbers():
    user_input = "Did Globex raise $9M?"
    assert check_against_sources("Last year, Globex raised $4M.", "The company raised $4M.") is not None
    assert (
        check_against_sources(
            "Last year, Globex raised $4M.", "The company raised $4M.", user_input=user_input
        )
        is None
    )
    assert "$9M" in check_against_sources(
        "Globex raised $9M.", "The company raised $4M.", user_input=user_input
    )


@pytest.mark.parametrize("source", ["Acme has raised $4M.", "Acme, a Berlin firm, raised 4 million dollars."])
def test_entity_from_user_input_cannot_replace_source_entity(source):
    assert "Globex" in check_against_sources("Globex raised $4M.", source, user_input="Globex")


def test_sentence_over_max_length_is_rejected():
    assert "too long" in check_against_sources("1 " * MAX_SENTENCE_LENGTH, "1")


FRAGMENTS = [
    *FUNDING.split(),
    *QUOTATION.split(),
    "1,2 Mio.",
    "120万",
    "May",
    "-5%",
    "3.11.2",
    "GPT-4",
    '"',
    "'",
    "İ",
    "(",
    "\n",
]


@seeded_settings
@given(st.one_of(st.text(max_size=200), st.lists(st.sampled_from(FRAGMENTS), max_size=20).map(" ".join)))
def test_a_verbatim_sentence_always_passes(text):
    assert check_against_sources(text, text) is None


AMOUNT_FORMATTERS = [
    lambda n: f"${n * 100_000:,}",
    lambda n: f"${n / 10}M",
    lambda n: f"{n / 10} million dollars",
    lambda n: f"{n / 10} Mio. USD".replace(".", ",", 1),
    lambda n: f"{n * 10}万美元",
]


@seeded_settings
@given(
    st.integers(11, 99),
    st.integers(1, 9),
    st.sampled_from(AMOUNT_FORMATTERS),
    st.sampled_from(AMOUNT_FORMATTERS),
)
def test_equal_amount_passes_and_different_amount_fails_in_any_format(
    tenths, shift, format_source, format_claim
):
    source = f"It raised {format_source(tenths)} in all."
    assert check_against_sources(f"It raised {format_claim(tenths)} in all.", source) is None
    assert (
        check_against_sources(f"It raised {format_claim((tenths + shift) | 1)} in all.", source) is not None
    )
