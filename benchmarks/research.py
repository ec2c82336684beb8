"""Research with an LLM on the quarterly filings in ../shared/data/sec-10-q. docs/research-quality.md gives
the method.

`coverage` uses a fake LLM. `comparison` and `numeric` use the LLM in CITEWELL_MODEL, and cost money.
"""

import argparse
import csv
import os
import random
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from app.evidence.numeric import NumericValue, parse_numbers
from tests.fakes.llm import ScriptedLlm
from tests.fakes.server import FakeServer
from tests.support.service import ProcessService

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "sec-10-q"
COMPARISON_QUESTION = (
    "Compare Apple, Microsoft, NVIDIA and Intel on revenue growth, operating margin and R&D in the latest "
    "quarter, and say which gets the most operating income per R&D dollar."
)
# In millions, from each income statement: revenue, revenue a year earlier, operating income, and R&D.
COMPARISON_INPUTS = {
    "Apple": (81_797, 82_959, 22_998, 7_442),
    "Microsoft": (56_517, 50_122, 26_895, 6_659),
    "NVIDIA": (18_120, 5_931, 10_417, 2_294),
    "Intel": (14_158, 15_338, -8, 3_870),
}
NUMERIC_QUESTION_COUNT = 12
FIGURE_PATTERN = re.compile(r"(?<![\d.,])(?:\d{1,3}(?:,\d{3})+|\d+\.\d+|\d{3})(?![\d,]\d|\d|\.\d)")


def load_questions():
    """Return each question with the names of its filings, and the text of its reference answer."""
    names = [path.name for path in sorted((DATA / "docs").iterdir())]
    with (DATA / "questions.csv").open(encoding="utf-8", newline="") as file:
        return [
            row | {"files": [name for name in names if row["Source Docs"].strip("*") in name]}
            for row in csv.DictReader(file)
        ]


@contextmanager
def start_service(data_directory, **settings):
    """Start Citewell with the collections `all` and `latest`, which are kept in `data_directory`."""
    with ProcessService(data_directory, **settings) as service:
        existing_names = {item["name"] for item in service.get_json("/v1/collections")["items"]}
        for name, pattern in {"all": "*.pdf", "latest": "2023 Q3 *.pdf"}.items():
            if name not in existing_names:
                files = [
                    ("files", (path.name, path.read_bytes()))
                    for path in sorted((DATA / "docs").glob(pattern))
                ]
                service.http.post(
                    f"/v1/collections/{name}/files", files=files, timeout=900
                ).raise_for_status()
        yield service


def load_figures_by_file(service):
    documents = service.get_json("/v1/collections/all/documents")["items"]
    return {
        item["filename"]: set(
            FIGURE_PATTERN.findall(service.get_json(f"/v1/collections/all/documents/{item['id']}")["text"])
        )
        for item in documents
    }


def list_reference_figures(question, figures_by_file):
    """Return the reference answer's figures that its filings contain, which leaves out those it computed."""
    figures = dict.fromkeys(FIGURE_PATTERN.findall(question["Answer"]))
    return [
        figure for figure in figures if any(figure in figures_by_file[name] for name in question["files"])
    ]


def wait_for_result(service, run):
    while service.wait_for_run(run)["status"] in ("queued", "running"):
        pass
    return service.get_result(run)


def measure_coverage(data_directory, questions, depths):
    llm = ScriptedLlm(analysis=lambda call: {"findings": [], "conflicts": [], "gaps": []})
    with FakeServer(llm.routes) as server:
        settings = {
            "model": "openai:scripted",
            "model_base_url": f"{server.url}/v1",
            "model_context_tokens": 128_000,
        }
        with start_service(data_directory, **settings) as service:
            figures_by_file = load_figures_by_file(service)
            for depth in depths:
                fractions, token_counts = [], []
                for question in questions:
                    if figures := list_reference_figures(question, figures_by_file):
                        llm.calls.clear()
                        run = service.start_research(question["Question"], collections=["all"], depth=depth)
                        token_counts.append(wait_for_result(service, run)["usage"]["input_tokens"])
                        # A figure counts only in a passage from one of the question's own filings.
                        shown_figures = {
                            figure
                            for call in llm.calls
                            for passage in call.passages
                            if any(name in passage.attributes for name in question["files"])
                            for figure in FIGURE_PATTERN.findall(passage.text)
                        }
                        fractions.append(fmean(figure in shown_figures for figure in figures))
                print(
                    f"{depth}: {fmean(fractions):.1%} of a reference answer's figures reach a prompt "
                    f"({len(fractions)} questions, {fmean(token_counts):,.0f} prompt tokens a run)",
                    flush=True,
                )


def is_value_stated(value, text):
    """Return whether `text` has a number that is `value` or a correct rounding of it, ignoring the sign."""
    return any(
        abs(abs(number.value) - abs(value)) <= min(number.precision, number.scale) * 0.500001
        for number in parse_numbers(text)
        if not number.is_year
    )


def score_comparison(result):
    right_count = 0
    for company, (revenue, earlier_revenue, income, research) in COMPARISON_INPUTS.items():
        text = " ".join(
            claim["text"] for claim in result["claims"] if company.lower() in claim["text"].lower()
        )
        values = [
            100 * (revenue / earlier_revenue - 1),
            100 * income / revenue,
            research * 1e6,
            income / research,
        ]
        right_count += sum(is_value_stated(value, text) for value in values)
    winner = max(COMPARISON_INPUTS, key=lambda name: COMPARISON_INPUTS[name][2] / COMPARISON_INPUTS[name][3])
    leads_with_winner = winner.lower() in result["claims"][0]["text"].lower()
    print(f"Comparison: {right_count} of 16 figures right; leads with {winner}: {leads_with_winner}")


def is_cited_to_cell(figure, question, result):
    """Return whether a claim states `figure` and cites a quote with it from one of the question's filings."""
    source_ids = {source["id"] for source in result["sources"] if source["filename"] in question["files"]}
    reference = NumericValue(0, 0, float(figure.replace(",", "")))
    return any(
        any(
            number.matches_value(reference, scale)
            for number in parse_numbers(claim["text"])
            for scale in (1, 1e3, 1e6, 1e9)
        )
        and any(
            c["source_id"] in source_ids and figure in FIGURE_PATTERN.findall(c["quote"])
            for c in claim["citations"]
        )
        for claim in result["claims"]
    )


def draw_numeric_questions(questions, figures_by_file, seed):
    """Draw questions on one table whose reference answer has from one to three of the filing's figures."""
    candidates = [
        question
        for question in questions
        if question["Source Chunk Type"] == "Table"
        and len(question["files"]) == 1
        and 1 <= len(list_reference_figures(question, figures_by_file)) <= 3
    ]
    return random.Random(seed).sample(candidates, NUMERIC_QUESTION_COUNT)


def measure_with_llm(data_directory, options):
    settings = {
        name.removeprefix("CITEWELL_").lower(): value
        for name, value in os.environ.items()
        if name.startswith("CITEWELL_")
    }
    api_keys = {name: value for name, value in os.environ.items() if name.endswith("_API_KEY")}
    with start_service(data_directory, env=api_keys, **settings) as service:
        figures_by_file = load_figures_by_file(service)
        questions = (
            draw_numeric_questions(load_questions(), figures_by_file, options.seed)
            if "numeric" in options.only
            else []
        )
        # Most questions say "the latest 10-Q", so each is told which filing its reference answer used.
        runs = [
            service.start_research(
                f"{q['Question']} Use {q['files'][0]}.", collections=["all"], depth=options.numeric_depth
            )
            for q in questions
        ]
        if "comparison" in options.only:
            result = wait_for_result(
                service, service.start_research(COMPARISON_QUESTION, collections=["latest"])
            )
            print(result["report"], result["usage"], sep="\n")
            score_comparison(result)
        right_count = 0
        for question, run in zip(questions, runs, strict=True):
            result = wait_for_result(service, run)
            figures = list_reference_figures(question, figures_by_file)
            missing_figures = [figure for figure in figures if not is_cited_to_cell(figure, question, result)]
            right_count += not missing_figures
            print(f"{question['Question']} {f'Missing: {missing_figures}' if missing_figures else 'Right.'}")
        if questions:
            print(f"Numeric questions: {right_count} of {len(questions)} right and cited to the right cell")


def main():
    parts = ["coverage", "comparison", "numeric"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--half", choices=["working", "held-back"], default="held-back", help="for coverage")
    parser.add_argument("--depths", nargs="+", default=["standard", "deep"], help="for coverage")
    parser.add_argument("--step", type=int, default=1, help="for coverage: use only every nth question")
    parser.add_argument("--numeric-depth", default="standard")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data-directory", type=Path, help="keeps the parsed filings and the runs")
    options = parser.parse_args()
    if not DATA.is_dir():
        sys.exit(f"{DATA} does not exist.")
    needs_llm = options.only != ["coverage"]
    if needs_llm and not os.environ.get("CITEWELL_MODEL"):
        sys.exit("Set CITEWELL_MODEL, or pass --only coverage.")
    with TemporaryDirectory() as temporary_directory:
        data_directory = options.data_directory or Path(temporary_directory)
        if "coverage" in options.only:
            measure_coverage(
                data_directory,
                load_questions()[options.half == "held-back" :: 2 * options.step],
                options.depths,
            )
        if needs_llm:
            measure_with_llm(data_directory, options)


if __name__ == "__main__":
    main()
