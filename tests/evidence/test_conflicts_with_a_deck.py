"""Tests of pitch deck values against varied news phrasing. All companies and people are fictional."""

import pytest

from app.evidence.conflicts.detection import compare_numbers, find_conflicts
from app.evidence.passage import Passage

ARR_NEWS = "Frostwick has annual recurring revenue of $500,000."
CONTRADICTED_CLAIMS = [
    *(
        ("ARR: $2.4M", news)
        for news in [
            "Frostwick, which makes sensors, recently crossed $500K in ARR.",
            "The startup is doing about $500,000 in annual recurring revenue, its CEO said.",
            "The Oslo-based company has reached $500,000 in ARR and plans to hire.",
            "Frostwick makes sensors. Halvorsen told TechCrunch that ARR is around $500,000.",
            "Frostwick reported ARR of $900,000 in March 2026.",
            "Frostwick has raised $2 million and says it has half a million dollars in ARR.",
            "Frostwick, a rival of ChillGuard, has ARR of $500,000.",
            "Frostwick's ARR is just under $500K.",
            "Frostwick's annual recurring revenue now sits at $500,000.",
            "Ines Halvorsen founded it with a friend. The company recently passed $500,000 in ARR.",
            "According to Halvorsen, ARR has climbed to $500,000.",
            "Frostwick's ARR grew from $100,000 to $500,000 last year.",
        ]
    ),
    ("ARR grew from $300K to $2.4M in 12 months", ARR_NEWS),
    ("ARR: $300K → $2.4M", ARR_NEWS),
    *(
        ("ARR: $2.4M (up 3x YoY)", row)
        for row in [
            "| ARR | $500,000 |",
            "| Metric: ARR | Value: $500,000 | Note: audited |",
            "| KPI: Annual recurring revenue | Dec 2026: $500,000 |",
            "| Metric: ARR | 2024: $100,000 | 2025: $280,000 | 2026: $500,000 |",
            "| Metric: ARR | Actual: $500,000 | Plan: $2.4M |",
            "| Metric: ARR | Q4 2026: $500,000 |",
            "| Month: 2026-12 | ARR: $500,000 | Customers: 152 |",
        ]
    ),
    ("| Metric: ARR | 2025: $1M | 2026: $2.4M |", ARR_NEWS),
    ("900 paying customers", "| Metric: Paying customers | Dec 2026: 152 |"),
    ("Monthly burn: $40K", "| Month: Dec 2026 | Burn: $95,000 |"),
    ("ARR (Q3 2026): $2.4M", ARR_NEWS),
    ("We Crossed $2.4M ARR in 18 Months", ARR_NEWS),
    ("$2.4M+ ARR", ARR_NEWS),
    ("$2.4M ARR | 900 customers | 3x YoY", ARR_NEWS),
    ("Customers: 900", "Frostwick has signed up 410 customers so far."),
    ("900+ pharmacies", "Frostwick is used by 410 pharmacies."),
    ("Pharmacies: 900", "The startup now serves 410 pharmacies."),
    ("Team of 40", "Frostwick currently employs just 12 people."),
    ("50K MAU", "Frostwick attracts 8,000 monthly active users."),
    ("Raised $5M to date", "Frostwick has quietly raised $2 million from Northgate."),
    ("Gross margin: 80%", "The company runs at a gross margin of 55%."),
]
INCOMPARABLE_CLAIMS = [
    *(
        ("ARR: $2.4M", news)
        for news in [
            "Frostwick has $500,000 in ARR in Germany.",
            "In Germany, Frostwick has $500,000 in ARR.",
            "Frostwick's enterprise ARR is $500,000.",
            "Frostwick has $500,000 in ARR from hospitals.",
            "Frostwick's ARR per customer is $1,200.",
            "Frostwick added $500,000 in ARR.",
            "Frostwick's ARR grew by $500,000.",
            "Frostwick booked $500,000 in new ARR.",
            "Frostwick expects to reach $5M in ARR.",
            "Frostwick's rival ChillGuard has $30 million in ARR.",
            "Frostwick's biggest competitor has $30 million in ARR.",
            "ChillGuard said it has crossed $30 million in ARR.",
            "ChillGuard CEO Ann Lee said that ARR is $30 million.",
            "ChillGuard sells to hospitals. The company has crossed $30 million in ARR.",
            "A seed investor looks for $1M in ARR.",
            "Two years ago Frostwick had $100,000 in ARR.",
            "Frostwick crossed $100,000 in ARR in 2022.",
            "Frostwick has more than $500,000 in ARR.",
        ]
    ),
    ("ARR (Q3 2026): $2.4M", "Frostwick reported ARR of $900,000 in Q1 2026."),
    ("ARR (Q3 2026): $2.4M", "Frostwick reported ARR of $900,000 in March 2026."),
    ("ARR (Q1 2026): $300K", ARR_NEWS),
    ("ARR (2029): $20M", ARR_NEWS),
    ("ARR (Europe): $300K", ARR_NEWS),
    ("Enterprise: $300K ARR", ARR_NEWS),
    ("| ARR | $0.1M | $0.3M | $9M |", ARR_NEWS),
    *(
        ("ARR: $2.4M", row)
        for row in [
            "| Metric: ARR | Germany: $500,000 | France: $1.9M |",
            "| Metric: ARR | 2028 forecast: $9M |",
            "| Metric: ARR | 2022: $100,000 |",
            "| Metric: New ARR | Dec 2026: $50,000 |",
            "| Metric: ARR per customer | Dec 2026: $5,000 |",
            "| Company: ChillGuard | ARR: $9M |",
        ]
    ),
    ("Revenue: $2.4M", "| Metric: Revenue | Nov 2026: $190,000 | Dec 2026: $210,000 |"),
    ("Revenue: $2.4M", "Frostwick took in revenue of $200,000 in March 2026."),
    ("Revenue: $2.4M", "Frostwick brings in $200,000 in revenue a month."),
    ("Revenue: $2.4M", "Frostwick saved pharmacies $9M in revenue."),
    ("Raised $5M to date", "Frostwick quietly raised $2 million in a seed round."),
    ("Customers: 900", "Frostwick signed up 40 customers last month."),
    ("Customers: 900", "Frostwick lost 40 customers."),
    ("Customers: 900", "Frostwick signed up 12 hospital customers."),
    ("Team of 40", "Frostwick sells to pharmacies with 12 employees."),
    ("Customers: 900", "Frostwick has 40 customer reviews."),
    ("Customers: 900", "Frostwick said 12 customers were affected by the outage."),
    ("Customers: 900", "Frostwick refunded 12 customers."),
    ("Customers: 900", "Frostwick started with 3 customers."),
    ("12 customers churned", "Frostwick has 410 customers."),
    ("$10M ARR next year", ARR_NEWS),
    ("ARR: $2.4M", "Frostwick is on track for $5M in ARR."),
    ("Raised $5M", "Frostwick secured a $1M contract."),
    ("Team of 40", "Two employees left Frostwick."),
    ("Team of 40", "Frostwick has a sales team of 4."),
    ("Team of 40", "The average pharmacy has 12 employees."),
    ("900+ pharmacies", "Norway has 1,050 pharmacies."),
    ("900 pharmacies", "There are 1,050 pharmacies."),
    ("900 pharmacies", "Frostwick visited 50 pharmacies."),
    ("Gross margin: 80%", "Frostwick runs at a net margin of 5%."),
]


def build_passage(source_id, text):
    return Passage(source_id, 0, len(text), text, source_id)


def compare_claim(claim, news):
    result = compare_numbers(build_passage("deck", claim), [build_passage("news", news)], "Frostwick", 2027)
    return result and result[0]


@pytest.mark.parametrize(("claim", "news"), CONTRADICTED_CLAIMS)
def test_inflated_value_is_detected_in_any_phrasing(claim, news):
    assert compare_claim(claim, news) == "differs"


@pytest.mark.parametrize(("claim", "news"), INCOMPARABLE_CLAIMS)
def test_qualifier_makes_values_incomparable(claim, news):
    assert compare_claim(claim, news) is None


@pytest.mark.parametrize("claim", ["ARR: $500K", "ARR grew from $100K to $500K in 12 months"])
def test_equal_value_agrees_in_any_phrasing(claim):
    assert compare_claim(claim, "The Oslo-based company recently crossed $500,000 in ARR.") == "agrees"


def test_find_conflicts_does_not_use_lenient_company_matching():
    informal_news = "The startup is doing about $2.4M in annual recurring revenue, its CEO said."
    assert find_conflicts([build_passage("a", ARR_NEWS), build_passage("b", informal_news)]) == []
