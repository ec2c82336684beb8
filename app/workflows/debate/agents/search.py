"""The Search Agent, which combines an analysis of the founders with an analysis of the market gap."""

from dataclasses import dataclass

from app.engine.durability.steps import gather_or_raise
from app.evidence.selection.context_packing import interleave_rankings
from app.schemas.debate import Competitor, FounderProfile, Message, Score, SearchAnalysis
from app.schemas.requests import RiskTolerance
from app.schemas.results import Claim
from app.workflows.debate.agents import scoring
from app.workflows.debate.analyst_context import AnalystContext, AnalystOutput, VerifiedSentences
from app.workflows.debate.company.domains import contains_name
from app.workflows.debate.company.topics import MARKET, PRODUCT, TEAM
from app.workflows.debate.llm_tasks import FOUNDERS_TASK, MARKET_GAP_TASK, Founders, MarketGap

AGENT_NAME = "Search Agent"
CONTEXT_PASSAGE_COUNT = 3  # the founders' relevance is scored against the product


@dataclass(frozen=True, slots=True)
class _TeamAnalysis:
    profiles: list[FounderProfile]
    complementarity: Score
    verification: VerifiedSentences


@dataclass(frozen=True, slots=True)
class _MarketAnalysis:
    product: list[Claim]
    competitors: list[Competitor]
    market: list[Claim]
    bandwagon_risk: Score
    defensibility: Score
    verification: VerifiedSentences


async def run_search_agent(context: AnalystContext, risk_tolerance: RiskTolerance) -> AnalystOutput:
    results: list[_TeamAnalysis | _MarketAnalysis] = await gather_or_raise(
        [_analyse_founders(context, risk_tolerance), _analyse_market_gap(context, risk_tolerance)]
    )
    team, market = results
    assert isinstance(team, _TeamAnalysis) and isinstance(market, _MarketAnalysis)
    analysis = SearchAnalysis(
        founder_profiles=team.profiles,
        complementarity_score=team.complementarity,
        founder_quality_score=scoring.score_founder_quality(team.profiles, team.complementarity),
        product_description=market.product,
        competitors=market.competitors,
        market=market.market,
        bandwagon_risk_score=market.bandwagon_risk,
        defensibility_score=market.defensibility,
        market_gap_score=scoring.score_market_gap(market.bandwagon_risk, market.defensibility),
    )
    evidence = context.evidence
    interim = {
        "company_data": {
            "name": evidence.name,
            "website": evidence.website,
            "sector": evidence.sector,
            "founders": evidence.founders,
        },
        "founder_profiles": {
            profile.name: [claim.text for claim in profile.background] for profile in team.profiles
        },
        "relevance_scores": {profile.name: profile.relevance.value for profile in team.profiles},
        "commitment_levels": {profile.name: profile.commitment.value for profile in team.profiles},
        "product_description": " ".join(claim.text for claim in market.product),
        "competitors": [competitor.name for competitor in market.competitors],
        **{name: score.value for name, score in analysis if isinstance(score, Score)},
    }
    message = Message(id="a1", agent_name=AGENT_NAME, role="analyst", round=0, content=analysis)
    return AnalystOutput(message, interim, [team.verification, market.verification])


async def _analyse_founders(context: AnalystContext, risk_tolerance: RiskTolerance) -> _TeamAnalysis:
    evidence = context.evidence
    founder_passages = [
        p for p in evidence.passages if any(contains_name(p.text, founder) for founder in evidence.founders)
    ]
    passages = interleave_rankings([evidence.get_topic_passages(TEAM), founder_passages])
    passages += evidence.passages_by_topic[PRODUCT][:CONTEXT_PASSAGE_COUNT] if passages else []
    output, verification = await context.generate_verified_output(
        FOUNDERS_TASK, passages, risk_tolerance, Founders(founders=[], complementarity=None)
    )
    profiles = {
        name: FounderProfile(
            name=name,
            background=verification.get_claims(founder.background),
            relevance=verification.get_score(founder.relevance),
            commitment=verification.get_score(founder.commitment),
        )
        for founder in output.founders
        if _is_mentioned_name(
            name := " ".join(founder.name.split()), [f"{p.section} {p.text}" for p in passages]
        )
    }
    complementarity = verification.get_score(output.complementarity) if len(profiles) > 1 else Score()
    return _TeamAnalysis(list(profiles.values()), complementarity, verification)


async def _analyse_market_gap(context: AnalystContext, risk_tolerance: RiskTolerance) -> _MarketAnalysis:
    evidence = context.evidence
    passages = interleave_rankings(
        [evidence.passages_by_topic[PRODUCT], evidence.passages_by_topic[MARKET], evidence.market_passages]
    )
    # A short deck may describe the product only briefly, on a slide about another topic.
    passages += [passage for passage in evidence.passages if passage not in passages][
        : 2 * CONTEXT_PASSAGE_COUNT
    ]
    empty_output = MarketGap(product=[], competitors=[], market=[], bandwagon_risk=None, defensibility=None)
    output, verification = await context.generate_verified_output(
        MARKET_GAP_TASK, passages, risk_tolerance, empty_output
    )
    competitors = [
        Competitor(name=competitor.name, claim=claim)
        for competitor in output.competitors
        if (claim := verification.get_claim(competitor)) and _is_mentioned_name(competitor.name, [claim.text])
    ]
    scores = verification.get_score(output.bandwagon_risk), verification.get_score(output.defensibility)
    return _MarketAnalysis(
        verification.get_claims(output.product),
        competitors,
        verification.get_claims(output.market),
        *scores,
        verification,
    )


def _is_mentioned_name(name: str, texts: list[str]) -> bool:
    """Return whether `name` is a plausible name that occurs in one of `texts`."""
    return (
        any(map(str.isalpha, name)) and len(name) <= 60 and any(contains_name(text, name) for text in texts)
    )
