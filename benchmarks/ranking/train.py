"""Trains the ranking model on the development splits in `datasets.py`, and writes its weights file.

    python -m benchmarks.ranking.train

The stages are fitted in order, each on the candidates of the one before, and starting from zero weights.
"""

import argparse
import json
import math

import numpy as np

from app.evidence.indexing.multi_index import MultiIndex
from app.evidence.retrieval.answerability import extract_answer_features
from app.evidence.retrieval.bm25 import Bm25Scorer
from app.evidence.retrieval.hybrid_ranking import add_dense_candidates, rerank_candidates
from app.evidence.retrieval.lexical_features import LexicalFeatureExtractor
from app.evidence.retrieval.lexical_ranking import rank_lexically
from app.evidence.retrieval.ranking_model import WEIGHTS_PATH, compute_output, load_weights
from benchmarks.ranking.datasets import load_examples, load_lexical_examples
from benchmarks.ranking.indexed_collections import Collections, add_cache_argument
from benchmarks.ranking.regression import compute_group_weights, fit_logistic, fit_softmax

HIT_LIMIT = 20
RANKING_PENALTY = 0.002
LEVEL_PENALTY = 0.01
ANSWER_RANK_LIMIT = 3
VALIDATION_COLLECTION = "postgresql"  # It does not train the model stages, to show how they transfer.
COSINE_FEATURES = {"cosine", "cosine_standard_score"}
LITERAL_GROUPS = {"manuals", "office-literal", "covid", "xquad", "multi-hop", "reference"}
# The thresholds are these quantiles of the development split. Words alone cannot tell most unanswerable
# questions from answerable ones, so without a reranker the answer threshold is set by recall.
MAX_FALSE_ANSWER_RATE = 0.08
MAX_MISSED_ANSWER_RATE = 0.2
MAX_REFUSAL_RATE = 0.01


def get_group(example):
    return example.dataset.split()[0]


def fit_ranking(examples, candidate_lists, get_features, names=None):
    """Return softmax weights, fitted on the examples whose candidates include an answer."""
    groups, labelled_lists = [], []
    for example, candidates in zip(examples, candidate_lists, strict=True):
        labels = [
            bool(example.is_answer and example.is_answer(item.match.entry.passage)) for item in candidates
        ]
        if any(labels):
            groups.append(get_group(example))
            labelled_lists.append(list(zip(get_features(example, candidates), labels, strict=True)))
    names = names or [name for name in labelled_lists[0][0][0] if name not in COSINE_FEATURES]
    return fit_softmax(labelled_lists, compute_group_weights(groups), names, RANKING_PENALTY)


def get_candidate_features(example, candidates):
    return [candidate.features for candidate in candidates]


def fit_levels(stages, examples, scorers, candidate_lists, excluded_names=()):
    """Fit the answer and topic outputs of `stages`, and their thresholds."""
    rows, groups, is_found = [], [], []
    for example, candidates in zip(examples, candidate_lists, strict=True):
        if candidates:
            rows.append(extract_answer_features(scorers[example], candidates))
            groups.append(get_group(example))
            passages = [candidate.match.entry.passage for candidate in candidates[:ANSWER_RANK_LIMIT]]
            is_found.append(bool(example.is_answer) and any(map(example.is_answer, passages)))
    rows, groups, is_found = np.array(rows), np.array(groups), np.array(is_found)
    names = [name for name in max(rows, key=len) if name not in excluded_names]
    weights = load_weights()

    def fit_output(output_name, mask):
        row_weights = compute_group_weights(groups[mask])
        weights[output_name] = fit_logistic(rows[mask], is_found[mask], row_weights, names, LEVEL_PENALTY)
        return np.array([compute_output(output_name, features) for features in rows])

    log_odds = fit_output(f"{stages} answer", np.full(len(rows), True))
    weights["thresholds"][f"{stages} answer"] = (
        np.quantile(log_odds[groups == "unanswerable"], 1 - MAX_FALSE_ANSWER_RATE)
        if "logit" in names
        else np.quantile(log_odds[np.isin(groups, list(LITERAL_GROUPS))], MAX_MISSED_ANSWER_RATE)
    )
    log_odds = fit_output(f"{stages} topic", is_found | (groups == "off-topic"))
    weights["thresholds"][f"{stages} topic"] = np.quantile(log_odds[is_found], MAX_REFUSAL_RATE)


def train_model(collections, examples, lexical_examples):
    """Replace the loaded weights. `lexical_examples` only train the lexical stage."""
    weights = load_weights()
    weights.clear()
    weights |= {"lexical ranking": {}, "dense ranking": {}, "reranker ranking": {}, "thresholds": {}}
    scorers = {
        example: Bm25Scorer(example.question, MultiIndex([collections.get_index(example.collection)]))
        for example in examples + lexical_examples
    }

    def run_lexical_stage(examples):
        return [rank_lexically(scorers[example], HIT_LIMIT).candidates for example in examples]

    def run_dense_stage():
        return [
            add_dense_candidates(
                scorers[example],
                candidates,
                collections.get_retriever(example.collection).compute_similarities(example.question),
            )
            for example, candidates in zip(examples, lexical_lists, strict=True)
        ]

    def run_reranker_stage():
        return [
            rerank_candidates(scorers[example], candidates, collections.pair_scorer)
            for example, candidates in zip(examples, dense_lists, strict=True)
        ]

    def extract_lexical_features(example, candidates):
        extractor = LexicalFeatureExtractor(scorers[example])
        return [
            extractor.extract_features(item.match) | {"log_bm25": math.log(item.match.score)}
            for item in candidates
        ]

    def set_ranking_weights(output_name, fitted_weights):
        weights[output_name] = {name: weight / scale for name, weight in fitted_weights.items()}

    # Words do not find an answer in another language, and chains rank the multi-hop questions.
    word_examples = [item for item in scorers if get_group(item) != "cross-language"]
    ranked_examples = [item for item in word_examples if get_group(item) != "multi-hop"]
    matched_lists = [
        [item for item in items if item.match.score] for items in run_lexical_stage(ranked_examples)
    ]
    lexical_weights = fit_ranking(ranked_examples, matched_lists, extract_lexical_features)
    scale = lexical_weights.pop("log_bm25")
    set_ranking_weights("lexical ranking", lexical_weights)
    fit_levels("lexical", word_examples, scorers, run_lexical_stage(word_examples))

    lexical_lists = run_lexical_stage(examples)
    set_ranking_weights("dense ranking", fit_ranking(examples, run_dense_stage(), get_candidate_features))
    dense_lists = run_dense_stage()
    fit_levels("lexical+dense", examples, scorers, dense_lists)

    scored_lists = [[item for item in items if "logit" in item.features] for items in run_reranker_stage()]
    names = ["log_previous_ratio", "logit_gap"]
    set_ranking_weights(
        "reranker ranking", fit_ranking(examples, scored_lists, get_candidate_features, names)
    )
    reranked_lists = run_reranker_stage()
    fit_levels("lexical+dense+reranker", examples, scorers, reranked_lists)
    fit_levels("lexical+reranker", examples, scorers, reranked_lists, COSINE_FEATURES)


def write_weights():
    rounded_weights = {
        output_name: {name: round(float(weight), 3) for name, weight in weights.items()}
        for output_name, weights in load_weights().items()
    }
    WEIGHTS_PATH.write_text(json.dumps(rounded_weights, indent=2) + "\n")


def main():
    parser = argparse.ArgumentParser(description="Train the ranking model.")
    add_cache_argument(parser)
    collections = Collections(parser.parse_args().cache_directory)
    examples = load_examples(is_held_out=False)
    train_model(
        collections,
        [item for item in examples if item.collection != VALIDATION_COLLECTION],
        load_lexical_examples(is_held_out=False)
        + [item for item in examples if item.collection == VALIDATION_COLLECTION],
    )
    write_weights()


if __name__ == "__main__":
    main()
