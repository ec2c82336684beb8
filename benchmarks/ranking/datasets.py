"""The list of question sets, each with a development split for training and a held-out split."""

import random
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from app.evidence.chunking.splitter import split_passages_with_parents
from benchmarks.evidence_questions import OFF_TOPIC_QUESTIONS
from benchmarks.ranking.corpora import (
    COMPLETE_MANUALS,
    DATA_DIRECTORY,
    MANUALS,
    XQUAD_LANGUAGES,
    load_articles,
    load_json_lines,
    load_sources,
)

MANUAL_QUESTIONS_PATH = Path(__file__).parents[1] / "manual_questions.txt"
# Sample sizes for the development and held-out splits. Reranking a question takes half a second.
COVID_SAMPLE_SIZES = (100, 120)
XQUAD_SAMPLE_SIZES = (20, 60)
XQUAD_UNANSWERABLE_SAMPLE_SIZES = (12, 8)
MULTI_HOP_SAMPLE_SIZE = 120
REFERENCE_SAMPLE_SIZE = 50


class Example(NamedTuple):
    """A question on `collection`. `is_answer` tests a `Passage`, and is None if no passage answers."""

    dataset: str
    collection: str
    question: str
    is_answer: Callable | None = None


def load_examples(is_held_out):
    """Return the examples of one split. `dataset` is a group name, optionally followed by a subset name."""
    return [
        *iter_manual_examples(is_held_out, MANUALS),
        *iter_office_examples("office-held-out" if is_held_out else "office-development"),
        *iter_squad_examples(is_held_out),
        *iter_off_topic_examples(is_held_out),
    ]


def load_lexical_examples(is_held_out):
    """Return further examples, on collections that are too large to embed."""
    return [
        *iter_manual_examples(is_held_out, COMPLETE_MANUALS),
        *iter_multi_hop_examples(is_held_out),
        *iter_reference_examples(is_held_out),
    ]


def read_questions(path, heading):
    """Return `(question, is_answer)` for each line of the section `heading` of the file `path`."""
    lines = (
        path.read_text(encoding="utf-8").partition(f"\n[{heading}]\n")[2].partition("\n\n")[0].splitlines()
    )
    parts = (line.partition(" => ") for line in lines)
    return [(question, _build_pattern_test(pattern) if pattern else None) for question, _, pattern in parts]


def _build_pattern_test(pattern):
    search = re.compile(pattern, re.IGNORECASE).search
    return lambda passage: bool(search(" ".join(f"{passage.section or ''} {passage.text}".split())))


def iter_manual_examples(is_held_out, manuals):
    for dataset, path in (
        ("manuals", MANUAL_QUESTIONS_PATH),
        ("everyday", DATA_DIRECTORY / "everyday_questions.txt"),
        ("unanswerable manuals", DATA_DIRECTORY / "unanswerable_questions.txt"),
    ):
        for name in manuals:
            for question, is_answer in read_questions(path, name.partition("-")[0])[is_held_out::2]:
                yield Example(dataset, name, question, is_answer)


def iter_office_examples(collection):
    for dataset, kind in (
        ("office-everyday", "everyday"),
        ("office-literal", "literal"),
        ("unanswerable office", "unanswerable"),
    ):
        for question, is_answer in read_questions(
            DATA_DIRECTORY / "office_questions.txt", f"{collection} {kind}"
        ):
            yield Example(dataset, collection, question, is_answer)


def iter_squad_examples(is_held_out):
    def sample_questions(collection, sizes, seed, paragraphs=slice(None)):
        questions = _list_squad_questions(collection, is_held_out, paragraphs)
        return random.Random(seed).sample(questions, sizes[is_held_out])

    for question, is_answer in sample_questions("covid", COVID_SAMPLE_SIZES, 0):
        yield Example("covid", "covid", question, is_answer)
    for language in XQUAD_LANGUAGES:
        collection = f"xquad-{language}"
        # The files are parallel, so the same seed samples the same questions in each language.
        seed = 0 if is_held_out else language
        questions = sample_questions(collection, XQUAD_SAMPLE_SIZES, seed)
        for question, is_answer in questions:
            yield Example(f"xquad {language}", collection, question, is_answer)
        if language != "en":
            english_questions = sample_questions("xquad-en", XQUAD_SAMPLE_SIZES, seed)
            for (question, _), (_, is_answer) in zip(questions, english_questions, strict=True):
                yield Example(f"cross-language {language}", "xquad-en", question, is_answer)
        for question, _ in sample_questions(
            collection, XQUAD_UNANSWERABLE_SAMPLE_SIZES, language, slice(-1, None)
        ):
            yield Example("unanswerable xquad", f"{collection}-truncated", question)


@cache
def _list_squad_questions(collection, is_held_out, paragraph_slice):
    """Return `(question, is_answer)` for the articles of one split, so that no article is in both."""
    questions = []
    for index, paragraphs in list(enumerate(load_articles(collection)))[is_held_out::2]:
        offset, groups = 0, []
        for paragraph in paragraphs:
            groups.append(
                [
                    (
                        item["question"].strip(),
                        _build_span_test(str(index), offset, paragraph, item["answers"][0]),
                    )
                    for item in paragraph["qas"]
                ]
            )
            offset += len(paragraph["context"]) + len("\n\n")
        questions += [question for group in groups[paragraph_slice] for question in group]
    return questions


def _build_span_test(source_id, offset, paragraph, answer):
    """Return a test of whether a passage contains the midpoint of `answer`."""
    text = answer["text"].strip()
    # Some offsets in COVID-QA are wrong by a few characters.
    starts = [match.start() for match in re.finditer(re.escape(text), paragraph["context"])]
    start = min(starts, key=lambda start: abs(start - answer["answer_start"]), default=answer["answer_start"])
    midpoint = offset + start + len(text) // 2
    return lambda passage: passage.source_id == source_id and passage.start <= midpoint < passage.end


def iter_off_topic_examples(is_held_out):
    office = "office-held-out" if is_held_out else "office-development"
    for index, question in enumerate(OFF_TOPIC_QUESTIONS[is_held_out::2]):
        yield Example("off-topic", office, question)
        yield Example("off-topic", ("git", "python", "postgresql", "debian")[index % 4], question)
    for language in XQUAD_LANGUAGES:
        questions = _list_squad_questions(f"xquad-{language}", is_held_out, slice(None))
        for index, (question, _) in enumerate(random.Random(language).sample(questions, 4)):
            yield Example("off-topic", (office, "chinese", "git", "covid")[index], question)


def iter_multi_hop_examples(is_held_out):
    """Yield HotpotQA questions on its articles, on those that do not support them, and on 2Wiki's."""
    items = load_json_lines("hotpotqa", "questions")[is_held_out::2]
    for item in random.Random(0).sample(items, MULTI_HOP_SAMPLE_SIZE):
        question, gold_ids = item["question"], item["gold_ids"]
        yield Example(
            "multi-hop", "hotpotqa", question, lambda passage, ids=gold_ids: passage.source_id in ids
        )
        yield Example("unanswerable multi-hop", "hotpotqa-distractors", question)
        yield Example("off-topic multi-hop", "2wiki", question)


def iter_reference_examples(is_held_out):
    """Yield questions that are generated from the headings of Git's options and Python's functions."""
    for collection, pattern, template in (
        ("git", r"git-([a-z-]+)\.html (--?[A-Za-z][a-z-]*)", "What does the {1} option of git {0} do?"),
        ("python", r"library/\S+ ([\w.]+)\(", "What does {0} do?"),
    ):
        first_passages = {}
        for source in load_sources(collection)[is_held_out::2]:
            for passage, _ in split_passages_with_parents(source.source_id, source.text, source.title, False):
                if match := re.match(pattern, f"{source.source_id} {passage.section}"):
                    first_passages.setdefault(template.format(*match.groups()), passage)
        for question, answer in random.Random(0).sample(list(first_passages.items()), REFERENCE_SAMPLE_SIZE):
            yield Example("reference", collection, question, partial(_overlaps_passage, answer))


def _overlaps_passage(answer, passage):
    return passage.source_id == answer.source_id and passage.start <= answer.start < passage.end
