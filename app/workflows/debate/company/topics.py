"""The five topics that a memo must cover, and the keywords that assign a passage to each."""

from dataclasses import dataclass
from functools import cached_property

from app.evidence.passage import Passage
from app.evidence.text.tokenizer import tokenize_text

HEADING_WEIGHT = 3


@dataclass(frozen=True)
class Topic:
    """A memo topic. `keywords` is a space-separated list."""

    heading: str
    question: str
    keywords: str

    @cached_property
    def _terms(self) -> frozenset[str]:
        return frozenset(tokenize_text(self.keywords))

    def score_passage(self, passage: Passage) -> int:
        """Count the topic's keywords in `passage`, weighting those in its heading by `HEADING_WEIGHT`."""
        heading = passage.section if passage.section != passage.title else None
        heading_matches = self._terms.intersection(tokenize_text(heading or ""))
        return HEADING_WEIGHT * len(heading_matches) + len(
            self._terms.intersection(tokenize_text(passage.text))
        )


TEAM = Topic(
    "Team",
    "Who are the founders, and what have they done before?",
    "team founder cofounder founded CEO CTO previously formerly PhD engineer experience career "
    "employees hired",
)
PRODUCT = Topic(
    "Product",
    "What is the product, and how is it priced?",
    "product solution problem platform software app hardware device technology patent feature pricing price "
    "subscription builds makes sells helps offers provides develops",
)
MARKET = Topic(
    "Market",
    "How large is the market, and who else serves it?",
    "market competitor competition competes rival alternative incumbent industry TAM sector trend demand",
)
FUNDING = Topic(
    "Funding and traction",
    "What has the company raised, and what are its revenue and customers?",
    "funding raised raising round seed investor valuation ask traction revenue ARR MRR customers "
    "users growth churn retention burn runway cash margin financials pilots bookings metrics KPIs numbers",
)
SENTIMENT = Topic(
    "Sentiment",
    "What do customers and the press say about the company?",
    "review praised complaint love disappointed recommend outage lawsuit criticised award reliable support",
)
TOPICS = (TEAM, PRODUCT, MARKET, FUNDING, SENTIMENT)


def classify_passage(passage: Passage, default: Topic) -> Topic:
    """Return the topic with the highest score for `passage`, preferring `default` in a tie."""
    best_topic = max(TOPICS, key=lambda topic: topic.score_passage(passage))
    return best_topic if best_topic.score_passage(passage) > default.score_passage(passage) else default
