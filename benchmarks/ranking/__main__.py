"""Measures ranking and answer levels in this process, with each combination of stages.

    python -m benchmarks.ranking [--half working|held-back]

Requires `../shared/data`, the manuals that `benchmarks.manuals` lists, and the default models.
"""

import argparse
from collections import defaultdict
from statistics import mean

from app.evidence.retrieval.pipeline import rank_passages
from app.evidence.retrieval.query_analysis import split_query
from app.evidence.selection.quotes import select_quotes
from benchmarks.ranking.corpora import load_json_lines
from benchmarks.ranking.datasets import load_examples
from benchmarks.ranking.indexed_collections import Collections, add_cache_argument

HIT_LIMIT = 30
MAX_REPORT_WORDS, MAX_REPORT_SOURCES = 1200, 20
STAGES = ("lexical", "dense", "reranker")


def rank_question(collections, name, question, last_stage):
    dense = None if last_stage == "lexical" else collections.get_retriever(name)
    pair_scorer = collections.pair_scorer if last_stage == "reranker" else None
    return rank_passages(question, [collections.get_index(name)], HIT_LIMIT, dense, pair_scorer)


def measure_example(example, ranking):
    """Return whether the answer is first, in the top 5 and in the top 30, and two flags for the level.

    The first hit includes the neighbors that a report quotes with it.
    """
    passages = [hit.expanded_passage or hit.passage for hit in ranking.hits]
    flags = list(map(example.is_answer, passages)) if example.is_answer else []
    return any(flags[:1]), any(flags[:5]), any(flags), ranking.level == "answer", ranking.level == "nothing"


def measure_examples(collections, examples, last_stage):
    """Return the results of `measure_example` by dataset, with the stages up to `last_stage`."""
    results = defaultdict(list)
    for example in examples:
        ranking = rank_question(collections, example.collection, example.question, last_stage)
        results[example.dataset].append(measure_example(example, ranking))
    return results


def measure_recall(collections, dataset, is_held_out, last_stage):
    """Return the mean fraction of supporting articles among the first five sources that a report quotes."""
    recalls = []
    for item in load_json_lines(dataset, "questions")[is_held_out::2]:
        queries = [item["question"], *split_query(item["question"])]
        rankings = {query: rank_question(collections, dataset, query, last_stage) for query in queries}
        quotes = select_quotes(rankings, MAX_REPORT_WORDS, MAX_REPORT_SOURCES)
        source_ids = list(dict.fromkeys(quote.passage.source_id for quote in quotes))[:5]
        recalls.append(mean(gold_id in source_ids for gold_id in item["gold_ids"]))
    return mean(recalls)


def print_results(label, results):
    print(f"\n| {label} | Questions | First | Top 5 | Top 30 | `answer` | `nothing` |\n{'|---' * 7}|")
    for dataset, rows in results.items():
        percentages = " | ".join(f"{100 * mean(column):.0f}" for column in zip(*rows, strict=True))
        print(f"| {dataset} | {len(rows)} | {percentages} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description="Measure ranking with no LLM.")
    parser.add_argument("--half", choices=["working", "held-back"], default="held-back")
    parser.add_argument(
        "--stages", nargs="+", choices=STAGES, default=STAGES, help="the last stage of each run"
    )
    add_cache_argument(parser)
    arguments = parser.parse_args()
    collections, is_held_out = Collections(arguments.cache_directory), arguments.half == "held-back"
    examples = load_examples(is_held_out)
    for last_stage in arguments.stages:
        print_results(f"Up to {last_stage}", measure_examples(collections, examples, last_stage))
        for dataset in ("hotpotqa", "2wiki"):
            recall = measure_recall(collections, dataset, is_held_out, last_stage)
            print(f"\nRecall@5 on {dataset}: {100 * recall:.1f}")


if __name__ == "__main__":
    main()
