"""Measures retrieval, quoting and abstention of research without an LLM, through the routes of a real
server.

    python -m benchmarks.evidence [--half working|held-back]

HotpotQA is by Yang et al. 2018 and 2Wiki by Ho et al. 2020. In each list of questions, even indexes are the
development split (`working`), on which the ranker is tuned, and odd indexes are the held-out split
(`held-back`).
"""

import argparse
import json
import re
import sqlite3
import time
from pathlib import Path
from pydoc_data.topics import topics
from statistics import mean
from tempfile import TemporaryDirectory

from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_writer import SourceText
from app.evidence.retrieval.pipeline import rank_passages
from app.reports.markdown import SOURCES_HEADING
from app.workflows.research.workflow import MIN_HITS
from benchmarks.evidence_questions import OFF_TOPIC_QUESTIONS, PARAPHRASED_QUESTIONS
from tests.support.service import ProcessService

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
DATASETS = {"hotpotqa": "HotpotQA", "2wiki": "2Wiki"}
MAX_REPORT_WORDS = 250
UPLOAD_BATCH_SIZE = 500
TIMED_DOCUMENT_COUNT = 5000


class BenchmarkCollection:
    """The same documents indexed in Citewell and in the baseline, SQLite's BM25 with Porter stemming."""

    def __init__(self, service, name, documents):
        self._service, self._name = service, name
        for start in range(0, len(documents), UPLOAD_BATCH_SIZE):
            batch = {"documents": documents[start : start + UPLOAD_BATCH_SIZE]}
            service.http.post(f"/v1/collections/{name}/documents", json=batch).raise_for_status()
        self._baseline_db = sqlite3.connect(":memory:")
        self._baseline_db.execute(
            "CREATE VIRTUAL TABLE plain USING fts5(id UNINDEXED, title, text, tokenize=porter)"
        )
        paragraphs = [
            (document["id"], document["title"], paragraph)
            for document in documents
            for paragraph in document["text"].split("\n\n")
        ]
        self._baseline_db.executemany("INSERT INTO plain VALUES (?, ?, ?)", paragraphs)

    def run_research(self, question, **fields):
        return self._service.run_research(question, collections=[self._name], **fields)

    def search_baseline(self, question):
        """Return `(document ID, text)` for the baseline's top 20 paragraphs."""
        query = " OR ".join(f'"{word}"' for word in dict.fromkeys(re.findall(r"\w+", question.lower())))
        return self._baseline_db.execute(
            "SELECT id, text FROM plain(?) ORDER BY rank LIMIT 20", [query]
        ).fetchall()

    def build_short_reports(self, question):
        """Return the first words of the baseline's paragraphs, and Citewell's report without its title and
        sources.
        """
        words = " ".join(text for _, text in self.search_baseline(question)).split()[:MAX_REPORT_WORDS]
        report = self.run_research(question, max_words=MAX_REPORT_WORDS)["report"]
        body = report.partition("\n")[2].partition(SOURCES_HEADING)[0]
        return " ".join(words), " ".join(re.sub(r"\\(.)", r"\1", body).split())

    def check_abstention(self, question):
        """Return whether the baseline, and whether Citewell, finds no evidence for `question`."""
        return not self.search_baseline(question), self.run_research(question)["outcome"] == "no_evidence"

    def compute_recalls(self, example):
        """Return recall@5 on `example` for the baseline and for Citewell."""
        baseline_ids = list(
            dict.fromkeys(document_id for document_id, _ in self.search_baseline(example["question"]))
        )
        cited_ids = [source["document_id"] for source in self.run_research(example["question"])["sources"]]
        return [
            mean(gold_id in retrieved_ids[:5] for gold_id in example["gold_ids"])
            for retrieved_ids in (baseline_ids, cited_ids)
        ]


def load_dataset(dataset, file_stem):
    return [
        json.loads(line)
        for line in (DATA_DIRECTORY / dataset / f"{file_stem}.jsonl").read_bytes().splitlines()
    ]


def print_row(metric, pairs, scale=100):
    """Print a Markdown table row with the means of the `(baseline, Citewell)` values in `pairs`, times
    `scale`.
    """
    baseline_values, citewell_values = zip(*pairs, strict=True)
    print(
        f"| {metric} | {len(citewell_values)} | "
        f"{scale * mean(baseline_values):.1f} | {scale * mean(citewell_values):.1f} |",
        flush=True,
    )


def measure_retrieval(service, corpora, questions, wiki_collections):
    for name, label in DATASETS.items():
        print_row(f"Recall@5, {label}", map(wiki_collections[name].compute_recalls, questions[name]))
        untitled_documents = [
            document | {"title": f"{position}.txt"} for position, document in enumerate(corpora[name])
        ]
        untitled_collection = BenchmarkCollection(service, f"{name}-hidden", untitled_documents)
        print_row(
            f"Recall@5, {label}, titles hidden", map(untitled_collection.compute_recalls, questions[name])
        )
    print_row(
        f"The answer stands in {MAX_REPORT_WORDS} words, HotpotQA without yes and no",
        (
            [
                " ".join(example["answer"].lower().split()) in report.lower()
                for report in wiki_collections["hotpotqa"].build_short_reports(example["question"])
            ]
            for example in questions["hotpotqa"]
            if example["answer"] not in ("yes", "no")
        ),
    )


def measure_abstention(service, corpora, questions, wiki_collections, pydoc_collection):
    def collect_abstentions(name, collection):
        return [collection.check_abstention(example["question"]) for example in questions[name]]

    print_row(
        "Refused: answerable, both sets",
        [pair for name in DATASETS for pair in collect_abstentions(name, wiki_collections[name])],
    )
    print_row(
        "Refused: both sets put to `pydoc_data`",
        [pair for name in DATASETS for pair in collect_abstentions(name, pydoc_collection)],
    )
    cross_dataset_results = collect_abstentions("hotpotqa", wiki_collections["2wiki"]) + collect_abstentions(
        "2wiki", wiki_collections["hotpotqa"]
    )
    print_row("Refused: each set put to the other's articles", cross_dataset_results)
    supporting_ids = {gold_id for example in questions["hotpotqa"] for gold_id in example["gold_ids"]}
    distractor_collection = BenchmarkCollection(
        service,
        "near",
        [document for document in corpora["hotpotqa"] if document["id"] not in supporting_ids],
    )
    print_row(
        "Refused: near subject, HotpotQA without the supporting articles",
        collect_abstentions("hotpotqa", distractor_collection),
    )


def measure_paraphrases(pydoc_collection, examples):
    print_row(
        "Refused: answerable, in other words",
        (pydoc_collection.check_abstention(question) for question, _ in examples),
    )
    print_row(
        f"The answer stands in {MAX_REPORT_WORDS} words, asked in other words",
        (
            [
                bool(re.search(answer_pattern, report.replace("*", "")))
                for report in pydoc_collection.build_short_reports(question)
            ]
            for question, answer_pattern in examples
        ),
    )


def measure_ranking_time(corpora, questions, baseline):
    """Measure ranking in this process, on a file-backed index, because it has no route of its own."""

    def measure_cpu_seconds(operation, *arguments):
        start_time = time.process_time()
        operation(*arguments)
        return time.process_time() - start_time

    documents = [*corpora["hotpotqa"], *corpora["2wiki"]][:TIMED_DOCUMENT_COUNT]
    with TemporaryDirectory() as temporary_directory:
        index = FtsIndex(Path(temporary_directory) / "index.db")
        index.add_sources(
            SourceText(str(position), document["title"], document["text"])
            for position, document in enumerate(documents)
        )
        queries = [query["question"] for query in questions["hotpotqa"]]
        pairs = [
            (
                measure_cpu_seconds(baseline.search_baseline, query),
                measure_cpu_seconds(rank_passages, query, [index], 2 * MIN_HITS),
            )
            for query in queries
        ]
        print_row(f"CPU ms to rank {index.get_size()[0]:,} passages", pairs, scale=1000)
        index.close()


def main():
    parser = argparse.ArgumentParser(description="Measure research with no model.")
    parser.add_argument("--half", choices=["working", "held-back"], default="held-back")
    split = slice(parser.parse_args().half == "held-back", None, 2)
    if not all((DATA_DIRECTORY / name).is_dir() for name in DATASETS):
        print("Skipped: HotpotQA and 2Wiki are not in ../shared/data.")
        return
    corpora = {name: load_dataset(name, "corpus") for name in DATASETS}
    questions = {name: load_dataset(name, "questions")[split] for name in DATASETS}
    print("| Measure | Questions | Plain BM25 | Citewell |\n|---|---|---|---|")
    with TemporaryDirectory() as temporary_directory, ProcessService(temporary_directory) as service:
        wiki_collections = {name: BenchmarkCollection(service, name, corpora[name]) for name in DATASETS}
        pydoc_documents = [{"id": name, "title": name, "text": text} for name, text in topics.items()]
        pydoc_collection = BenchmarkCollection(service, "reference", pydoc_documents)
        measure_retrieval(service, corpora, questions, wiki_collections)
        measure_abstention(service, corpora, questions, wiki_collections, pydoc_collection)
        print_row(
            "Refused: everyday subjects put to `pydoc_data`",
            map(pydoc_collection.check_abstention, OFF_TOPIC_QUESTIONS[split]),
        )
        measure_paraphrases(pydoc_collection, PARAPHRASED_QUESTIONS[split])
    measure_ranking_time(corpora, questions, wiki_collections["hotpotqa"])
    print("\nQuestions of two to four hops: not measured, because there is no dataset.")


if __name__ == "__main__":
    main()
