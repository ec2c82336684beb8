"""Recall, precision and CPU time of main-content extraction: `python -m benchmarks.extraction`.

The pages, labels and method are those of Scrapinghub's article-extraction-benchmark: the extracted text and
the label are compared as multisets of four-word shingles, and each metric is a mean over pages.
"""

import argparse
import gzip
import json
import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from resiliparse.extract.html2text import extract_plain_text

from app.errors import UnreadableFile
from app.providers.parsers import read_file

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data" / "extraction"
# Pages alternate between the two splits in the order of their ids, which are hashes.
SPLITS = {"development": slice(0, None, 2), "held-back": slice(1, None, 2), "all": slice(None)}


def count_shingles(text: str) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[start : start + 4]) for start in range(max(len(words) - 3, bool(words))))


def compute_recall_and_precision(texts: list[str], labels: list[str]) -> tuple[float, float]:
    """Return mean recall and precision. An empty text has a recall of 0 and is excluded from precision."""
    recalls, precisions = [], []
    for text, label in zip(texts, labels, strict=True):
        actual, expected = count_shingles(text), count_shingles(label)
        overlap = (actual & expected).total()
        if expected:
            recalls.append(overlap / expected.total())
        if actual:
            precisions.append(overlap / actual.total())
    return mean(recalls), mean(precisions)


def extract_with_citewell(page: bytes) -> str:
    try:
        return read_file(page, "/", "text/html; charset=utf-8").text
    except UnreadableFile:
        return ""


def extract_with_resiliparse(page: bytes) -> str:
    return extract_plain_text(
        page.decode(), main_content=True, alt_texts=False, comments=False, list_bullets=False
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=SPLITS, default="held-back")
    split = parser.parse_args().part
    if not DATA_DIRECTORY.is_dir():
        print("Skipped: the extraction set is not at ../shared/data/extraction.")
        return
    ground_truth = json.loads((DATA_DIRECTORY / "ground-truth.json").read_bytes())
    page_ids = sorted(ground_truth)[SPLITS[split]]
    pages = [
        gzip.decompress((DATA_DIRECTORY / "html" / f"{page_id}.html.gz").read_bytes()) for page_id in page_ids
    ]
    labels = [ground_truth[page_id]["articleBody"] for page_id in page_ids]
    extractors: dict[str, Callable[[bytes], str]] = {
        "Citewell": extract_with_citewell,
        "resiliparse alone": extract_with_resiliparse,
    }
    print(f"{len(pages)} pages ({split}). Targets: recall 0.97, precision 0.88.\n")
    print("| Reader | Recall | Precision | CPU ms a page |\n|---|---|---|---|")
    for name, extract_text in extractors.items():
        extract_text(pages[0])  # Warm up, so that imports are not timed.
        start_time = time.process_time()
        texts = [extract_text(page) for page in pages]
        milliseconds = (time.process_time() - start_time) * 1000 / len(pages)
        recall, precision = compute_recall_and_precision(texts, labels)
        print(f"| {name} | {recall:.3f} | {precision:.3f} | {milliseconds:.1f} |")


if __name__ == "__main__":
    main()
