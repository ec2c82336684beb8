"""The evidence about a company that is collected before the agents run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from app.evidence.conflicts.numeric_statements import iter_statement_spans
from app.evidence.passage import Passage
from app.schemas.debate import Channel
from app.schemas.results import Source
from app.workflows.debate.company.topics import Topic, classify_passage


@dataclass(frozen=True, slots=True)
class CompanyEvidence:
    """A company's identity, its passages by topic, its pitch deck and its mention counts."""

    name: str
    website: str | None
    sector: str | None
    founders: Sequence[str]
    passages_by_topic: Mapping[Topic, Sequence[Passage]]
    """Passages about the company, each assigned to one topic, best first."""
    market_passages: Sequence[Passage]
    """Passages about the company's sector and competitors."""
    deck_passages: Sequence[Passage]
    deck_texts: Sequence[tuple[Source, str]]
    """Each pitch deck source with its full text, including the headings that passages omit."""
    self_reported_ids: frozenset[str]
    """The IDs of the first-party sources."""
    channels: Mapping[str, Channel]

    @property
    def passages(self) -> list[Passage]:
        return [passage for passages in self.passages_by_topic.values() for passage in passages]

    def get_topic_passages(self, topic: Topic) -> list[Passage]:
        """Return the passages assigned to `topic`, or else the matching sentences of other passages.

        A passage is assigned to one topic, but may contain the only sentence about another.
        """
        return list(self.passages_by_topic[topic]) or [
            sentence
            for passage in self.passages
            for sentence in (passage.slice_text(*span) for span in iter_statement_spans(passage.text))
            if topic.score_passage(sentence_only := replace(sentence, section=None))
            and classify_passage(sentence_only, topic) is topic
        ]

    def is_self_reported(self, source: Source) -> bool:
        return source.id in self.self_reported_ids

    def is_independent(self, passage: Passage) -> bool:
        return passage.source_id not in self.self_reported_ids
