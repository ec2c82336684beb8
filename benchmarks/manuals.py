"""Measures how often the first quote of a report on long manuals has the answer, through a real server's
routes.

    python -m benchmarks.manuals [--half working|held-back]

Requires Debian 12's git-doc, python3.11-doc, postgresql-doc-15, debian-reference-en and
debian-reference-zh-cn. The questions are in `manual_questions.txt`. Misses are listed only for the
development split (`working`).
"""

import argparse
import re
import sys
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from app.providers.parsers import SUPPORTED_SUFFIXES
from tests.support.service import ProcessService

SHARE_DIRECTORY = Path("/usr/share")
# Each collection's heading in the questions file, and its glob. Changelogs, indexes and duplicates are
# included.
COLLECTIONS = {
    "git": ("git", "doc/git-doc/**/*"),
    "python": ("python", "doc/python3.11/html/**/*"),
    "postgresql": ("postgresql", "doc/postgresql-doc-15/html/*"),
    "debian-html": ("debian", "debian-reference/*.en.html"),
    "debian-pdf": ("debian", "debian-reference/*.en.pdf"),
    "chinese-html": ("chinese", "debian-reference/*.zh-cn.html"),
    "chinese-pdf": ("chinese", "debian-reference/*.zh-cn.pdf"),
}
UNRELATED_MANUALS = {"git": "postgresql", "python": "git", "postgresql": "python"}
UPLOAD_BATCH_SIZE = 50


def load_questions(heading):
    """Return `(question, answer pattern)` pairs from the section `heading` of `manual_questions.txt`."""
    file_text = Path(__file__).with_name("manual_questions.txt").read_text(encoding="utf-8")
    lines = file_text.partition(f"\n[{heading}]\n")[2].partition("\n\n")[0].splitlines()
    pairs = (line.split(" => ") for line in lines)
    return [(question, re.compile(answer_pattern, re.IGNORECASE)) for question, answer_pattern in pairs]


def find_manual_files(pattern):
    return sorted(path for path in SHARE_DIRECTORY.glob(pattern) if path.suffix in SUPPORTED_SUFFIXES)


def upload_files(service, name, paths):
    for start in range(0, len(paths), UPLOAD_BATCH_SIZE):
        batch = [
            ("files", (path.name, path.read_bytes())) for path in paths[start : start + UPLOAD_BATCH_SIZE]
        ]
        service.http.post(f"/v1/collections/{name}/files", files=batch).raise_for_status()


def extract_quotes(report):
    """Return each block quote of `report` on one line, prefixed with its label, which may contain an
    option's name.
    """
    quotes = re.findall(r"^(?:\*\*.*\n\n)?(?:>.*\n)+", report, re.MULTILINE)
    return [" ".join(re.sub(r"\\(.)|^>", r"\1", quote, flags=re.MULTILINE).split()) for quote in quotes]


def classify_result(result):
    """Return three flags: no evidence, quotes with a reported gap, and quotes without one."""
    is_quoted = result["outcome"] != "no_evidence"
    return not is_quoted, is_quoted and bool(result["gaps"]), is_quoted and not result["gaps"]


def print_row(name, outcomes):
    """Print a Markdown table row with the percentage of true values in each column of `outcomes`."""
    percentages = " | ".join(f"{100 * mean(column):.1f}" for column in zip(*outcomes, strict=True))
    print(f"| {name} | {len(outcomes)} | {percentages} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description="Measure research with no model over long manuals.")
    parser.add_argument("--half", choices=["working", "held-back"], default="held-back")
    is_held_out = parser.parse_args().half == "held-back"
    if missing_patterns := [pattern for _, pattern in COLLECTIONS.values() if not find_manual_files(pattern)]:
        sys.exit(
            f"Install the manuals first. Nothing in {SHARE_DIRECTORY} matches {', '.join(missing_patterns)}."
        )
    print("| Collection | Questions | Answer first | Answer anywhere | Refused |\n|---|---|---|---|---|")
    all_outcomes, misses = [], []
    with TemporaryDirectory() as temporary_directory, ProcessService(temporary_directory) as service:
        for name, (heading, pattern) in COLLECTIONS.items():
            upload_files(service, name, find_manual_files(pattern))
            outcomes = []
            for question, answer_pattern in load_questions(heading)[is_held_out::2]:
                result = service.run_research(question, collections=[name])
                answer_flags = [
                    bool(answer_pattern.search(quote)) for quote in extract_quotes(result["report"])
                ]
                outcomes.append(
                    (any(answer_flags[:1]), any(answer_flags), result["outcome"] == "no_evidence")
                )
                if not is_held_out and not any(answer_flags[:1]):
                    misses.append(f"Not first in {name}: {question}")
            print_row(name, outcomes)
            all_outcomes += outcomes
        print_row("All", all_outcomes)
        print("\n| Put to another manual | Questions | Refused | Quotes and a gap | Quotes alone |")
        print("|---|---|---|---|---|")
        results = [
            service.run_research(question, collections=[unrelated_manual])
            for name, unrelated_manual in UNRELATED_MANUALS.items()
            for question, _ in load_questions(name)[is_held_out::2]
        ]
        print_row("Git, Python and PostgreSQL", [classify_result(result) for result in results])
    print("", *misses, sep="\n")


if __name__ == "__main__":
    main()
