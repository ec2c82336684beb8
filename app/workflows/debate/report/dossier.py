"""The report of a debate without a verdict: quoted passages for each topic."""

from collections.abc import Mapping

from app.evidence.passage import Passage
from app.evidence.text.tokenizer import count_words
from app.reports.model import Section
from app.schemas.results import Source
from app.workflows.common.report_sections import build_quote_block, format_location
from app.workflows.debate.company.evidence import CompanyEvidence
from app.workflows.debate.company.topics import MARKET, SENTIMENT, TOPICS, Topic

TARGET_WORDS_PER_TOPIC = 300
MAX_PASSAGES_PER_TOPIC = 6


def select_topic_passages(evidence: CompanyEvidence) -> dict[Topic, list[Passage]]:
    passages_by_topic: dict[Topic, list[Passage]] = {}
    for topic in TOPICS:
        passages = evidence.get_topic_passages(topic)
        if topic is SENTIMENT:
            passages = list(filter(evidence.is_independent, passages))
        if topic is MARKET:
            passages = list(
                dict.fromkeys(passages[: MAX_PASSAGES_PER_TOPIC // 2] + list(evidence.market_passages))
            )
        passages_by_topic[topic], word_count = [], 0
        for passage in passages[:MAX_PASSAGES_PER_TOPIC]:
            if word_count < TARGET_WORDS_PER_TOPIC:
                passages_by_topic[topic].append(passage)
                word_count += count_words(passage.text)
    return passages_by_topic


def build_dossier_sections(
    evidence: CompanyEvidence, passages_by_topic: dict[Topic, list[Passage]], sources: Mapping[str, Source]
) -> list[Section]:
    def format_label(passage: Passage) -> str:
        location = format_location(passage, sources[passage.source_id])
        return location + ("" if evidence.is_independent(passage) else " (self-reported)")

    return [
        Section(topic.heading, [build_quote_block(p, format_label(p)) for p in passages])
        for topic, passages in passages_by_topic.items()
    ]
