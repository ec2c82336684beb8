"""The dense and reranking stages, with scripted cosines and logits."""

import numpy as np
import pytest

from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_schema import POSITION_BITS
from app.evidence.indexing.fts_writer import SourceText
from app.evidence.retrieval.pipeline import rank_passages
from app.evidence.retrieval.stages import DEFAULT_EMBEDDING_MODEL, Similarities

TEXTS = {
    "leave": "Employees accrue 27 days of annual leave.",
    "parking": "Twelve parking spaces can be reserved.",
    "canteen": "The canteen serves lunch from noon.",
    "laptops": "Laptops are replaced every four years.",
    "visitors": "Guests are registered at reception.",
}
PARAPHRASE = "How much holiday do I get?"


class ScriptedRetriever:
    """Gives each passage the cosine of its source in `cosines`. Other sources have no embedding."""

    def __init__(self, index, cosines, model_name=DEFAULT_EMBEDDING_MODEL):
        self.model_name = model_name
        sources = index.find_sources(list(cosines))  # Each source has one passage.
        self._similarities = Similarities(
            np.array([source.slot << POSITION_BITS for source in sources.values()], np.int64),
            np.array([cosines[source_id] for source_id in sources], np.float32),
        )

    def compute_similarities(self, question):
        return self._similarities


class ScriptedScorer:
    """Gives a high logit to the texts that contain `answer`, and records all texts."""

    model_name = "scripted"

    def __init__(self, answer):
        self._answer, self.texts = answer, []

    def score_pairs(self, question, texts):
        self.texts += texts
        return [8.0 if self._answer in text else -8.0 for text in texts]


def build_index(texts):
    index = FtsIndex()
    index.add_sources(SourceText(source_id, "", text) for source_id, text in texts.items())
    return index


def build_cosines(default=0.5, **cosines):
    return dict.fromkeys(TEXTS, default) | cosines


@pytest.fixture
def index():
    return build_index(TEXTS)


def test_passage_with_no_query_term_is_found_by_cosine(index):
    assert not rank_passages(PARAPHRASE, [index], 5).hits
    ranking = rank_passages(PARAPHRASE, [index], 5, ScriptedRetriever(index, build_cosines(leave=0.8)))
    assert (ranking.hits[0].passage.source_id, ranking.is_relevant) == ("leave", True)


def test_reranker_overturns_a_narrow_cosine_lead(index):
    dense = ScriptedRetriever(index, build_cosines(parking=0.76, leave=0.75))
    assert rank_passages(PARAPHRASE, [index], 5, dense).hits[0].passage.source_id == "parking"
    ranking = rank_passages(PARAPHRASE, [index], 5, dense, ScriptedScorer("annual leave"))
    assert ranking.hits[0].passage.source_id == "leave"


@pytest.mark.parametrize(
    ("question", "cosine", "answer", "expected_level"),
    [
        ("How many days of annual leave do employees accrue?", 0.88, "27 days", "answer"),
        ("How many days of study leave do employees get?", 0.78, "study", "closest"),
        ("Why do volcanoes erupt?", 0.52, "volcano", "nothing"),
    ],
)
def test_level_follows_the_stages(index, question, cosine, answer, expected_level):
    dense = ScriptedRetriever(index, build_cosines(leave=cosine))
    assert rank_passages(question, [index], 5, dense, ScriptedScorer(answer)).level == expected_level


@pytest.mark.parametrize(("low_cosine", "high_cosine"), [(0.02, 0.3), (0.93, 0.96)])
def test_another_models_range_of_cosines_changes_neither_order_nor_level(index, low_cosine, high_cosine):
    dense = ScriptedRetriever(index, build_cosines(low_cosine, leave=high_cosine), "other-model")
    ranking = rank_passages(PARAPHRASE, [index], 5, dense)
    assert (ranking.hits[0].passage.source_id, ranking.level) == ("leave", "closest")


@pytest.mark.parametrize("cosines", [{}, {"parking": 0.55, "canteen": 0.5, "visitors": 0.45}])
def test_passage_without_an_embedding_can_rank_first(index, cosines):
    ranking = rank_passages("How often are laptops replaced?", [index], 5, ScriptedRetriever(index, cosines))
    assert (ranking.hits[0].passage.source_id, ranking.level) == ("laptops", "answer")


def test_reranker_reads_a_bounded_excerpt_of_each_long_passage():
    filler = "The committee met again and noted the report. " * 14
    index = build_index(
        {str(n): f"{filler}Pump {n} needs new seals every {n + 2} months." for n in range(40)}
    )
    pair_scorer = ScriptedScorer("every 9 months")
    rank_passages("How often does a pump need new seals?", [index], 20, pair_scorer=pair_scorer)
    assert 1 < len(pair_scorer.texts) <= 12
    assert all("needs new seals" in text and len(text) < 500 for text in pair_scorer.texts)


@pytest.mark.parametrize(
    ("answer", "expected_titles"),
    [
        ("no passage", ["Harbour Lights", "Ines Valdorra", "Tom Keel"]),
        ("1961", ["Harbour Lights", "Ines Valdorra", "Tom Keel"]),
        ("Port Ansel", ["Ines Valdorra", "Harbour Lights", "Tom Keel"]),
    ],
)
def test_reranker_keeps_a_chain_of_linked_articles_together(answer, expected_titles):
    articles = {
        "Harbour Lights": "Harbour Lights is a 1961 drama film directed by Ines Valdorra.",
        "Ines Valdorra": "Ines Valdorra grew up in Port Ansel and studied painting.",
        "Tom Keel": "Tom Keel was a director who grew up on a farm.",
    }
    index = FtsIndex()
    index.add_sources(SourceText(title, title, text) for title, text in articles.items())
    question = "Where did the director of Harbour Lights grow up?"
    hits = rank_passages(question, [index], 5, pair_scorer=ScriptedScorer(answer)).hits
    assert [hit.passage.title for hit in hits] == expected_titles
