"""Accuracy and CPU time of table extraction from PDF files: `python -m benchmarks.tables`.

It reads the quarterly filings in `../shared/data/sec-10-q` and the pages in `../shared/data/pdf-tables`, and
needs poppler's `pdftotext`, which is the reference for the rows and figures that a page has.
"""

import argparse
import csv
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from unicodedata import normalize

from app.providers.parsers import read_file

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
FIGURE_PATTERN = re.compile(r"\d+(?:[.,]\d+)*")
AMOUNT_PATTERN = re.compile(r"[$(]*\d[\d,.]*[)%]*")
YEAR_PATTERN = re.compile(r"(?:19|20)\d\d")
SCALE_PATTERN = re.compile(r"in (?:millions|thousands|billions)", re.I)
CAPTION_BLOCK_COUNT = 3


@dataclass(frozen=True)
class StoredRow:
    """A stored table row, as (header, value) pairs, and the text blocks directly above its table."""

    cells: list[tuple[str, str]]
    caption: str


def iter_stored_rows(page: str) -> Iterator[StoredRow]:
    caption_blocks: list[str] = []
    for block in page.strip().split("\n\n"):
        if not block.startswith("| "):
            caption_blocks.append(block)
            continue
        caption, caption_blocks = " ".join(caption_blocks[-CAPTION_BLOCK_COUNT:]), []
        for line in block.split("\n"):
            yield StoredRow([cell.rpartition(": ")[::2] for cell in line[2:-2].split(" | ")], caption)


def normalize_text(text: str) -> str:
    return re.sub(r"\W", "", normalize("NFKC", text).lower())


def is_cell_correct(page: str, expected: dict[str, str]) -> bool:
    """Return whether `page` has the `expected` value with its row label, column header and scale."""
    for row in iter_stored_rows(page):
        label = row.cells[0][1].rpartition(" > ")[2]
        if not normalize_text(label).startswith(normalize_text(expected["row_label"])):
            continue
        for header, value in row.cells[1:]:
            terms = expected["column_header_terms"].split(";")
            if (
                value.lstrip("$") == expected["value"]
                and all(normalize_text(term) in normalize_text(header) for term in terms)
                and SCALE_PATTERN.search(f"{row.caption} {row.cells[0][0]} {header}")
            ):
                return True
    return False


def read_poppler_pages(path: Path) -> list[str]:
    command = ["pdftotext", "-layout", str(path), "-"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\f")


def iter_numeric_rows(poppler_page: str) -> Iterator[list[str]]:
    """Yield the figures of each line that has a label and at least two amounts, set apart by wide gaps."""
    for line in poppler_page.split("\n"):
        label, *cells = re.split(
            r"\s{2,}", re.sub(r" +(?=[)%])", "", re.sub(r"(?<=  )\$|\$(?= )", "  ", line)).strip()
        )
        amounts = [
            cell for cell in cells if AMOUNT_PATTERN.fullmatch(cell) and not YEAR_PATTERN.fullmatch(cell)
        ]
        if len(amounts) > 1 and any(map(str.isalpha, label)):
            yield FIGURE_PATTERN.findall(" ".join(amounts))


def iter_rows_without_headers(page: str, numeric_rows: list[list[str]]) -> Iterator[list[str]]:
    """Yield each of `numeric_rows` unless one stored row has all its figures under distinct headers."""
    stored_figures = []
    for row in iter_stored_rows(page):
        header_counts = Counter(header for header, _ in row.cells)
        values = [value for header, value in row.cells[1:] if header and header_counts[header] == 1]
        stored_figures.append(Counter(FIGURE_PATTERN.findall(" ".join(values))))
    return (row for row in numeric_rows if not any(Counter(row) <= figures for figures in stored_figures))


def find_missing_figures(page: str, poppler_page: str) -> set[str]:
    """Return the figures that `page` lacks, other than those of the first two and the last text line."""
    body = [line for line in poppler_page.split("\n") if line.strip()][2:-1]
    return set(FIGURE_PATTERN.findall("\n".join(body))) - set(FIGURE_PATTERN.findall(normalize_digits(page)))


def normalize_digits(text: str) -> str:
    """Return `text` followed by a copy with plain digits, since poppler does not mark superscripts."""
    return f"{text}\n{normalize('NFKC', text.replace('^', ''))}"


def measure_filings(directory: Path, verbose: bool) -> None:
    with (directory / "cells.tsv").open() as file:
        expected_cells = list(csv.DictReader(file, delimiter="\t"))
    totals: dict[str, Counter[str]] = {}
    for path in sorted((directory / "docs").glob("*.pdf")):
        issuer, data = path.stem.split()[-1], path.read_bytes()
        start_time = time.process_time()
        pages = read_file(data, path.name).text.split("\f")
        counts = Counter(pages=len(pages), cpu_us=round((time.process_time() - start_time) * 1e6))
        failures = []
        for cell in expected_cells:
            if path.stem == f"2023 Q3 {cell['company']}":
                is_correct = is_cell_correct(pages[int(cell["page"]) - 1], cell)
                counts.update(cells=1, correct_cells=is_correct)
                failures += [] if is_correct else [f"cell {list(cell.values())}"]
        for number, (page, poppler_page) in enumerate(zip(pages, read_poppler_pages(path), strict=False), 1):
            rows = list(iter_numeric_rows(poppler_page))
            failed_rows = list(iter_rows_without_headers(page, rows))
            missing = find_missing_figures(page, poppler_page)
            counts.update(
                rows=len(rows), rows_with_headers=len(rows) - len(failed_rows), missing=len(missing)
            )
            failures += (
                [f"page {number}: {len(failed_rows)} rows, first {failed_rows[0]}"] if failed_rows else []
            )
            failures += [f"page {number}: missing {sorted(missing)}"] if missing else []
        totals[issuer] = totals.get(issuer, Counter()) + counts
        for failure in failures if verbose else []:
            print(f"  {path.stem}, {failure}")
    print("| Filings | Labelled cells correct | Numeric rows with headers | Figures missing | CPU per page |")
    for name, counts in {**totals, "All": sum(totals.values(), Counter[str]())}.items():
        print(
            f"| {name} | {counts['correct_cells']} of {counts['cells']} "
            f"| {counts['rows_with_headers']} of {counts['rows']} "
            f"({counts['rows_with_headers'] / counts['rows']:.1%}) "
            f"| {counts['missing']} | {counts['cpu_us'] / counts['pages'] / 1000:.1f} ms |"
        )


class ReferenceParser(HTMLParser):
    """Reads the HTML tables of a reference text as cell texts by (row, column), with spans expanded."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: list[dict[tuple[int, int], list[str]]] = []
        self._row = -1
        self._cell: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "table":
            self.tables.append({})
            self._row = -1
        elif tag == "tr":
            self._row += 1
        elif tag in ("td", "th"):
            table, spans, self._cell = self.tables[-1], dict(attrs), []
            first_column = next(
                column for column in range(len(table) + 1) if (self._row, column) not in table
            )
            for row in range(int(spans.get("rowspan") or 1)):
                for column in range(int(spans.get("colspan") or 1)):
                    table[self._row + row, first_column + column] = self._cell

    def handle_endtag(self, tag: str) -> None:
        self._cell = []

    def handle_data(self, data: str) -> None:
        self._cell.append(data)


def iter_reference_cells(reference: str) -> Iterator[tuple[str, list[str], set[str]]]:
    """Yield the text and headers of each body cell, and the headers of its table's other columns.

    The reference does not mark headers: they are the first row, and each row that subdivides a spanning cell.
    """
    parser = ReferenceParser()
    parser.feed(reference)
    for table in parser.tables:
        column_count = max(column for _, column in table) + 1
        header_count = 1
        while any(
            table.get((header_count - 1, column)) is table.get((header_count - 1, column + 1))
            and table.get((header_count, column)) is not table.get((header_count, column + 1))
            for column in range(column_count - 1)
        ):
            header_count += 1
        texts = {position: normalize_text("".join(cell)) for position, cell in table.items()}
        all_headers = {text for (row, _), text in texts.items() if row < header_count}
        for (row, column), cell in table.items():
            is_repeated = cell is table.get((row, column - 1)) or cell is table.get((row - 1, column))
            headers = [texts.get((header_row, column), "") for header_row in range(header_count)]
            if (
                column_count > 1
                and row >= header_count
                and not is_repeated
                and texts[row, column]
                and any(headers)
            ):
                yield (
                    texts[row, column],
                    headers,
                    {other for other in all_headers if other not in "".join(headers)},
                )


def score_page(path: Path) -> Counter[str]:
    """Count the reference cells of `path` that are stored under the right header, a wrong one or none."""
    text = read_file(path.read_bytes(), path.name).text
    stored_cells = [
        (normalize_text(header), normalize_text(value.rpartition(" > ")[2]))
        for row in iter_stored_rows(text)
        for header, value in row.cells
    ]
    counts: Counter[str] = Counter()
    unmatched_texts = []
    for cell_text, headers, other_headers in iter_reference_cells(path.with_suffix(".md").read_text()):
        for stored in stored_cells:
            if (
                stored[1] == cell_text
                and all(header in stored[0] for header in headers)
                and not any(header in stored[0] for header in other_headers)
            ):
                stored_cells.remove(stored)
                counts["right"] += 1
                break
        else:
            unmatched_texts.append(cell_text)
    values_with_headers = Counter(value for header, value in stored_cells if header)
    counts["wrong"] = (Counter(unmatched_texts) & values_with_headers).total()
    counts["none"] = len(unmatched_texts) - counts["wrong"]
    return counts


def measure_pages(directory: Path, verbose: bool) -> None:
    paths = sorted(directory.glob("*.pdf"))
    scores = [score_page(path) for path in paths]
    for path, counts in zip(paths, scores, strict=True):
        if verbose and counts["wrong"] + counts["none"]:
            print(f"  {path.name}: {dict(counts)}")
    print("| Pages | Cells | Right header | Other header | No header, or not one cell |")
    for name, split in (("Development", scores[::2]), ("Held back", scores[1::2]), ("All", scores)):
        counts = sum(split, Counter[str]())
        print(
            f"| {name} | {counts.total()} | {counts['right']} ({counts['right'] / counts.total():.1%}) "
            f"| {counts['wrong']} | {counts['none']} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA_DIRECTORY, help="the directory with both data sets")
    parser.add_argument("--verbose", action="store_true", help="list the pages that have errors")
    arguments = parser.parse_args()
    if not (arguments.data / "sec-10-q").is_dir():
        raise SystemExit(f"Skipped: {arguments.data / 'sec-10-q'} does not exist.")
    measure_filings(arguments.data / "sec-10-q", arguments.verbose)
    measure_pages(arguments.data / "pdf-tables", arguments.verbose)


if __name__ == "__main__":
    main()
