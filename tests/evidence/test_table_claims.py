"""Facts, computations and premises against tables and prose. All data is fictional."""

import random

import pytest

from app.evidence.passage import Passage
from app.evidence.tables.queries import InvalidQuery, list_sql_tables
from app.evidence.verification.written_claims import WrittenClaim
from app.providers.parsers.tables import format_table

HEADERS = [
    "",
    "Three Months Ended July 1, 2026",
    "Three Months Ended July 2, 2025",
    "Nine Months Ended July 1, 2026",
    "Nine Months Ended July 2, 2025",
]
ROWS = [
    ["Revenue", "$56,517", "$50,122", "$160,430", "$149,871"],
    ["Research and development", "6,659", "6,028", "19,204", "18,377"],
    ["Operating income", "26,895", "(1,518)", "71,112", "63,540"],
    ["Earnings per share", "$2.99", "$2.35", "$8.10", "$7.42"],
]


def build_passage(text, section=None):
    return Passage("src_1", 0, len(text), text, "Kelpline", section)


STATEMENT = build_passage(format_table([HEADERS, *ROWS], 1), "Income — (In millions, except per share data)")
SUBSIDIARY = build_passage("| Revenue | 2026: $4,483 |", "Skerry — (In thousands)")


def check(statement, *expressions, passages=(STATEMENT,), user_input=""):
    return WrittenClaim(statement, (), passages, expressions=expressions).run_checks(user_input).reason


@pytest.mark.parametrize(
    "statement",
    [
        "Revenue was $56,517 million.",
        "Revenue was $56.5 billion in the quarter ended July 1, 2026.",
        "Quarterly revenue rose from $50,122 million in 2025 to $56,517 million in 2026.",
        "In 2026, quarterly revenue was $56,517 million, up from $50,122 million a year earlier.",
        "Revenue for the nine months was $160,430 million.",
        "Research and development cost $6.7 billion in the quarter.",
        "Earnings per share were $2.99 in the quarter.",
        "In millions of dollars, revenue was 56,517.",
    ],
)
def test_true_fact_from_a_table_passes(statement):
    assert check(statement) is None


@pytest.mark.parametrize(
    ("statement", "expected_reason"),
    [
        ("Revenue was $56,517.", "wrong scale"),
        ("Revenue was $56,517 billion.", "56,517 billion"),
        ("Earnings per share were $2.99 million.", "wrong scale"),
        ("Revenue for the quarter was $160,430 million.", "Nine Months"),
        ("Quarterly revenue in 2026 was $50,122 million.", "July 2, 2025"),
        ("Quarterly revenue was $56,517 million in 2025 and $50,122 million in 2026.", "column"),
        ("Operating income was $6,659 million in the quarter.", "row “Research and development”"),
    ],
)
def test_fact_with_wrong_scale_column_or_row_is_rejected(statement, expected_reason):
    assert expected_reason in check(statement)


@pytest.mark.parametrize(
    ("statement", "expression"),
    [
        ("Operating margin was 47.6% in the quarter.", "26,895 / 56,517"),
        ("A year before July 1, 2026, the quarter's R&D was 12.0% of revenue.", "6,028 / 50,122"),
        ("Quarterly revenue rose 12.8% to $56,517 million.", "(56,517 - 50,122) / 50,122"),
        ("Operating margin was 48%.", "$26,895 ÷ $56,517 × 100"),
        ("Quarterly revenue grew 12.8% in 2026.", "56517 / 50122 - 1"),
        ("Revenue rose by $6.4 billion.", "56,517 - 50,122"),
        ("Each R&D dollar gave $4.04 of operating income.", "26,895 / 6,659"),
        ("Operating income improved by $28,413 million.", "26,895 - (-1,518)"),
        ("Revenue in the first half was $103,913 million.", "160,430 - 56,517"),
        ("The margin rose 50.6 percentage points.", "26,895 / 56,517 + 1,518 / 50,122"),
    ],
)
def test_correct_computation_passes(statement, expression):
    assert check(statement, expression) is None
    assert check(statement)


@pytest.mark.parametrize(
    ("statement", "expression", "expected_reason"),
    [
        ("Operating margin was 47.7%.", "26,895 / 56,517", "does not state"),
        ("Operating margin was 0.476%.", "26,895 / 56,517", "does not state"),
        ("Operating margin was 49.4%.", "27,895 / 56,517", "27,895"),
        ("Revenue rose by $6,395.", "56,517 - 50,122", "does not state"),
        ("Revenue rose by €6.4 billion.", "56,517 - 50,122", "does not state"),
        ("Operating margin for the quarter was 44.3%.", "71,112 / 160,430", "Nine Months"),
        ("Operating margin was 16.8%.", "26,895 / 160,430", "mixes"),
        ("Operating margin was 53.7%.", "26,895 / 50,122", "mixes"),
        ("Revenue grew 184%.", "160,430 / 56,517 - 1", "mixes"),
        ("Margin was 47.6%, against 30% for rivals.", "26,895 / 56,517", "30%"),
        ("The plant has 42 turbines.", "6 * 7", "no cited input"),
        ("The ratio is 1.5.", "56,517 / 0", "finite"),
        ("The ratio is 1.5.", "56,517 ** 56,517", "finite"),
        ("The ratio is 1.5.", "__import__('os').getpid()", "only numbers"),
    ],
)
def test_computation_with_wrong_value_input_scale_or_column_is_rejected(
    statement, expression, expected_reason
):
    assert expected_reason in check(statement, expression)


def test_operands_keep_the_scales_of_their_own_tables():
    passages = [STATEMENT, SUBSIDIARY]

    assert check("Together they had $56,521.483 million.", "56,517 + 4,483", passages=passages) is None
    assert check("Together they had $61,000 million.", "56,517 + 4,483", passages=passages)


def test_formula_with_mixed_scales_is_written_in_full_and_checks_again():
    passages = [build_passage("The deck claims $1.2M, and the accounts show $480,000.")]

    def calculate(expression):
        return WrittenClaim("The gap is $720,000.", (), passages, expressions=[expression]).find_calculations(
            ""
        )

    (calculation,) = calculate("1.2 - 480,000")

    assert calculation.expression == "1,200,000 - 480,000"
    assert calculate(calculation.expression) == calculate("$1.2M - $480,000") == [calculation]


def test_random_ratios_pass_only_with_their_own_value():
    rng = random.Random(7)
    for _ in range(100):
        numerator, denominator = rng.sample(range(1001, 90_000), 2)
        table = format_table(
            [["Item", "2026"], ["Profit", f"{numerator:,}"], ["Sales", f"{denominator:,}"]], 1
        )
        passages, expression = [build_passage(table, "USD 000s")], f"{numerator:,} / {denominator:,}"
        percentage = round(100 * numerator / denominator, 1)

        assert check(f"The margin was {percentage:,.1f}%.", expression, passages=passages) is None
        assert check(
            f"The margin was {percentage + rng.choice([-0.2, 0.2, 1]):,.1f}%.", expression, passages=passages
        )


def test_number_from_the_question_passes_only_as_the_users_premise():
    options = {
        "passages": [build_passage("A restore reads 0.5 TB per hour.")],
        "user_input": "Restore my 2 TB database",
    }

    assert check("For your 2 TB database, a restore reads 0.5 TB per hour.", **options) is None
    assert check("Restoring your 2 TB takes 4 hours.", "2 / 0.5", **options) is None
    assert "2 TB" in check("A restore reads 2 TB per hour.", **options)


ORDERS = [
    ["Region", "Amount ($k)", "Date"],
    ["North", "5", "2026-01-02"],
    ["South", "2", "2026-02-03"],
    ["north", "(1)", "2026-03-04"],
    ["Total", "6", ""],
]


@pytest.fixture
def orders():
    (table,) = list_sql_tables(build_passage(format_table(ORDERS, 1)))
    return table


def test_query_uses_scaled_values_and_skips_the_sheets_own_total(orders):
    result = orders.run_query('SELECT Region, sum("Amount ($k)") AS total FROM data GROUP BY 1 ORDER BY 1')

    assert result.text.lower() == "| region: north | total: 4,000 |\n| region: south | total: 2,000 |"
    assert "all 3 rows, without 1 rows of totals" in result.section


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM data",
        "SELECT 1 FROM data; DROP TABLE data",
        "ATTACH ':memory:' AS other",
        "PRAGMA table_info(data)",
        "SELECT random() FROM data",
        "SELECT 42 AS total",
        'SELECT sum("Amount") FROM data',
        "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT count(*) FROM n, data",
        f"SELECT count(*) FROM {', '.join(f'data AS t{number}' for number in range(30))}",
    ],
)
def test_query_that_writes_or_exceeds_a_limit_is_rejected(orders, sql):
    with pytest.raises(InvalidQuery):
        orders.run_query(sql)
