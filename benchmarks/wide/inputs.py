"""Generates inputs of any size from the paragraphs of Debian's manuals."""

import random
import textwrap
from datetime import date
from functools import cache
from itertools import islice

from fpdf import FPDF
from selectolax.lexbor import LexborHTMLParser

from app.store.tables import metadata
from benchmarks.speed.fake_server import DOCS, list_page_paths
from tests.support.fake_debate_services import DATA_ROOM

PARAGRAPHS_PER_DOCUMENT = 50
LINES_PER_PAGE = 50


@cache
def _load_paragraphs():
    pages = (LexborHTMLParser((DOCS / path).read_bytes()) for path in list_page_paths())
    texts = (" ".join(paragraph.text().split()) for page in pages for paragraph in page.css("p"))
    return [text for text in dict.fromkeys(texts) if 200 < len(text) < 800 and text.endswith(".")]


def sample_paragraphs(paragraph_count):
    return random.Random(paragraph_count).choices(_load_paragraphs(), k=paragraph_count)


@cache
def build_documents(paragraph_count):
    """Return document texts by title. Paragraphs repeat: the largest collection needs more than exist."""
    rng = random.Random(paragraph_count)
    return {
        f"Notes {number}": "\n\n".join(rng.sample(_load_paragraphs(), PARAGRAPHS_PER_DOCUMENT))
        for number in range(paragraph_count // PARAGRAPHS_PER_DOCUMENT)
    }


@cache
def build_pdf(page_count):
    rng, lines = random.Random(page_count), []
    while len(lines) < page_count * LINES_PER_PAGE:
        lines += [*textwrap.wrap(rng.choice(_load_paragraphs()).encode("ascii", "ignore").decode(), 95), ""]
    pdf = FPDF()
    pdf.set_font("Helvetica", size=10)
    for page in range(page_count):
        pdf.add_page()
        for line_index, line in enumerate(lines[page * LINES_PER_PAGE :][:LINES_PER_PAGE]):
            pdf.text(20, 25 + 5 * line_index, line)
        pdf.text(100, 287, str(page + 1))
    return bytes(pdf.output())


def build_data_room(size):
    """Return the example company's data room with `size` more slides and `size` monthly metric reports."""
    rng, texts = random.Random(size), iter(sample_paragraphs(20 * size))

    def format_monthly_metrics(month_index):
        month = f"{date(2026 - month_index // 12, 12 - month_index % 12, 1):%B %Y}"
        return (
            f"## {month}\n\nIn {month}, Frostwick had revenue of ${rng.randint(10, 99)},000.\n\n"
            f"Frostwick had {rng.randint(100, 400)} paying customers in {month}.\n\n"
        )

    reports = {
        f"report-{n}.md": format_monthly_metrics(n) + "\n\n".join(islice(texts, 20)) for n in range(size)
    }
    return (
        DATA_ROOM
        | reports
        | {"deck.md": "\n".join([DATA_ROOM["deck.md"], *map(format_monthly_metrics, range(size))])}
    )


def select_page_urls(fake_services, count):
    """Return `count` URLs of manual pages, sampled evenly by size so that total size scales with `count`."""
    paths_by_size = sorted(list_page_paths(), key=lambda path: (DOCS / path).stat().st_size)
    return [
        f"{fake_services.url}/pages/{paths_by_size[(2 * n + 1) * len(paths_by_size) // (2 * count)]}"
        for n in range(count)
    ]


def copy_run(service, run_id, count):
    """Insert `count` older copies of the finished run `run_id`, including its rows in every table."""
    counter_cte = (
        f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {count})"
    )
    new_id = "'run_00' || (1000000000000 + n) || '000000000000000'"
    for table in metadata.sorted_tables:
        id_column = "id" if table.name == "runs" else "run_id"
        if id_column in table.c:
            column_names = [f'"{column.name}"' for column in table.c]
            values = [new_id if name == f'"{id_column}"' else name for name in column_names]
            service.execute_sql(
                f"{counter_cte} INSERT INTO {table.name} ({', '.join(column_names)})"
                f" SELECT {', '.join(values)} FROM copies CROSS JOIN {table.name} WHERE {id_column} = ?",
                run_id,
            )
    if service.database_url:
        service.execute_sql("ANALYZE")  # Autovacuum would have run it while that many runs accumulated.
