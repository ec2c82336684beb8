"""The Sentiment Agent: code counts and dates the mentions, and an LLM identifies their themes."""

from app.evidence.selection.context_packing import interleave_rankings
from app.schemas.debate import Message, SentimentAnalysis, Theme
from app.schemas.requests import RiskTolerance
from app.workflows.debate import llm_tasks
from app.workflows.debate.analyst_context import AnalystContext, AnalystOutput
from app.workflows.debate.company import topics

AGENT_NAME = "Sentiment Agent"


async def run_sentiment_agent(context: AnalystContext, risk_tolerance: RiskTolerance) -> AnalystOutput:
    evidence = context.evidence
    # Without independent passages the LLM is not called, and the sentiment is unknown, not negative.
    independent_passages = filter(
        evidence.is_independent,
        [
            *evidence.passages_by_topic[topics.SENTIMENT],
            *interleave_rankings(evidence.passages_by_topic.values()),
        ],
    )
    empty_output = llm_tasks.Sentiment(themes=[], sentiment=None)
    output, verification = await context.generate_verified_output(
        llm_tasks.SENTIMENT_TASK, list(independent_passages), risk_tolerance, empty_output
    )
    analysis = SentimentAnalysis(
        channels=dict(evidence.channels),
        themes=[
            Theme(tone=theme.tone, claim=claim)
            for theme in output.themes
            if (claim := verification.get_claim(theme))
        ],
        sentiment_score=verification.get_score(output.sentiment),
    )
    interim = {
        "mentions": {name: channel.mentions for name, channel in evidence.channels.items()},
        "themes": [theme.claim.text for theme in analysis.themes],
        "sentiment_score": analysis.sentiment_score.value,
    }
    return AnalystOutput(
        Message(id="a2", agent_name=AGENT_NAME, role="analyst", round=0, content=analysis),
        interim,
        [verification],
    )
