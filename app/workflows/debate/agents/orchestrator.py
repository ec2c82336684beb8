"""Runs the LLM stages of a debate: the three analyses, the vote and the judgements for the memo."""

import logging
from dataclasses import dataclass, field
from typing import Any

from app.engine.calls.budget import BUDGET_SPENT
from app.engine.calls.llm import PROMPT_TOO_LARGE
from app.engine.context import Context
from app.engine.durability.steps import gather_or_raise
from app.errors import CallFailed
from app.schemas.debate import Message, Score, SearchAnalysis, SentimentAnalysis, ValuationAnalysis, Vote
from app.schemas.requests import DebateRequest
from app.schemas.results import Claim, RejectedClaim
from app.workflows.common.claim_verifier import ClaimVerifier
from app.workflows.common.claims import clean_uncited_text
from app.workflows.common.prompt_builder import PromptBuilder, quote_value
from app.workflows.debate.agents import scoring
from app.workflows.debate.agents.fact_store import Fact, FactStore, GroundedJudgement
from app.workflows.debate.agents.search import run_search_agent
from app.workflows.debate.agents.sentiment import run_sentiment_agent
from app.workflows.debate.agents.valuation import run_valuation_agent
from app.workflows.debate.agents.voting import VotingPanel
from app.workflows.debate.analyst_context import AnalystContext, AnalystOutput
from app.workflows.debate.company.evidence import CompanyEvidence
from app.workflows.debate.company.topics import FUNDING, MARKET, PRODUCT, SENTIMENT, TEAM, Topic
from app.workflows.debate.llm_tasks import MEMO_TASK, MemoText
from app.workflows.debate.pitch_deck.claim_review import DeckClaim, review_deck_claims

logger = logging.getLogger(__name__)

VerifiedJudgement = tuple[Claim, list[Fact]]
MAX_QUESTIONS = 6


@dataclass(slots=True)
class Deliberation:
    """The output of the LLM stages. `verdict` is None if no decision was reached."""

    analyses: list[Message]
    claims_by_topic: dict[Topic, list[Claim]]
    scores: dict[str, Score]
    interim: dict[str, Any]
    panel: VotingPanel
    rejected: list[RejectedClaim]
    partial_reasons: list[str]
    verdict: Vote | None = None
    reasons: list[VerifiedJudgement] = field(default_factory=list)
    risks: list[VerifiedJudgement] = field(default_factory=list)
    dissent: list[VerifiedJudgement] = field(default_factory=list)
    would_change: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)


async def run_deliberation(
    context: Context, request: DebateRequest, evidence: CompanyEvidence, deck_claims: list[DeckClaim]
) -> Deliberation:
    """Run the analysts and the deck review, then vote if there are claims on the team or the product."""
    assert context.llm
    analyst_context = AnalystContext(
        evidence,
        PromptBuilder(context.llm, context.sources, evidence.is_self_reported),
        context.created_at.date(),
    )
    # Count the tokens here in a fixed order, because the analysts run concurrently.
    prompt_candidates = [*evidence.passages, *evidence.market_passages]
    count_tokens = await analyst_context.prompt_builder.build_token_counter(prompt_candidates)
    for passage in prompt_candidates:
        count_tokens(passage)

    analyst_calls = (
        run_agent(analyst_context, request.risk_tolerance)
        for run_agent in (run_search_agent, run_sentiment_agent, run_valuation_agent)
    )
    results: list[Any] = await gather_or_raise(
        [*analyst_calls, review_deck_claims(analyst_context, deck_claims)]
    )
    outputs: list[AnalystOutput] = results[:-1]
    verifications = [verification for output in outputs for verification in output.verifications]
    claims_by_topic, scores = _collect_claims_and_scores(*(output.message.content for output in outputs))
    accepted_claims = [claim for verification in verifications for claim in verification.accepted.values()]
    fact_store = FactStore(
        evidence,
        deck_claims,
        [
            *claims_by_topic.values(),
            [claim for claim in accepted_claims if claim.text in {s.reason for s in scores.values()}],
        ],
    )
    open_questions = [topic.question for topic, claims in claims_by_topic.items() if not claims]
    score_values = {name: score.value for name, score in scores.items()}
    summary = [
        "The analysts' scores, from 0 to 10 (null is unknown; only a high bandwagon risk is bad): "
        f"{quote_value(score_values)}"
    ]
    panel = VotingPanel(
        context,
        request,
        analyst_context,
        fact_store,
        summary + ([f"Not known: {quote_value(open_questions)}"] if open_questions else []),
    )
    deliberation = Deliberation(
        analyses=[output.message for output in outputs],
        claims_by_topic=claims_by_topic,
        scores=scores,
        interim={output.message.agent_name.lower().replace(" ", "_"): output.interim for output in outputs}
        | {"overall_score": score_values["overall"]},
        panel=panel,
        rejected=[claim for verification in verifications for claim in verification.rejected],
        partial_reasons=[
            *results[-1],
            *(reason for verification in verifications for reason in verification.partial_reasons),
        ],
    )
    await context.update_progress(findings=len(fact_store.facts), gaps=len(open_questions))
    if claims_by_topic[TEAM] or claims_by_topic[PRODUCT]:
        await _decide_and_write_memo(context, deliberation)
    deliberation.rejected += panel.rejected
    deliberation.partial_reasons += panel.partial_reasons
    score_summary = ", ".join(
        f"{name} {score_values[name]}" for name in ("founder_quality", "market_gap", "traction", "overall")
    )
    logger.info(
        "Debate %s: verdict %s after %d rounds; %s.",
        context.run_id,
        deliberation.verdict,
        panel.round_count,
        score_summary,
    )
    return deliberation


def _collect_claims_and_scores(*contents: object) -> tuple[dict[Topic, list[Claim]], dict[str, Score]]:
    """Return the claims by topic and the scores by name from the search, sentiment and valuation analyses."""
    search, sentiment, valuation = contents
    assert isinstance(search, SearchAnalysis) and isinstance(sentiment, SentimentAnalysis)
    assert isinstance(valuation, ValuationAnalysis)
    claims_by_topic = {
        TEAM: [claim for founder in search.founder_profiles for claim in founder.background],
        PRODUCT: search.product_description,
        MARKET: [*search.market, *(competitor.claim for competitor in search.competitors)],
        FUNDING: [
            *valuation.traction,
            *valuation.rounds,
            *valuation.computed,
            *valuation.investors,
            *valuation.comparables,
        ],
        SENTIMENT: [theme.claim for theme in sentiment.themes],
    }
    component_scores = (
        search.founder_quality_score,
        search.market_gap_score,
        valuation.traction_score,
        sentiment.sentiment_score,
    )
    scores = {
        "overall": scoring.compute_overall_score(*component_scores),
        "founder_quality": search.founder_quality_score,
    }
    for founder in search.founder_profiles:
        scores |= {
            f"relevance: {founder.name}": founder.relevance,
            f"commitment: {founder.name}": founder.commitment,
        }
    return claims_by_topic, scores | {
        "complementarity": search.complementarity_score,
        "market_gap": search.market_gap_score,
        "bandwagon_risk": search.bandwagon_risk_score,
        "defensibility": search.defensibility_score,
        "traction": valuation.traction_score,
        "sentiment": sentiment.sentiment_score,
    }


async def _decide_and_write_memo(context: Context, deliberation: Deliberation) -> None:
    """Set the verdict of `deliberation`, and its reasons, risks, dissent and questions."""
    panel = deliberation.panel
    try:
        verdict = deliberation.verdict = await panel.decide_verdict()
        await context.start_phase("write", panel.round_count)
        final_turns = [
            *panel.get_latest_turns().values(),
            *(turn for turn in panel.turns[-1:] if turn.agent not in panel.get_latest_turns()),
        ]
        memo_text: MemoText = await panel.call_llm(MEMO_TASK, [f"The verdict: {verdict}"], final_turns)
    except CallFailed as failure:
        if failure.code != BUDGET_SPENT and not (failure.code == PROMPT_TOO_LARGE and deliberation.verdict):
            raise
        deliberation.partial_reasons.append(f"{failure.message} The memo was not written out.")
        if not deliberation.verdict:
            return
        memo_text = MemoText(reasons=[], risks=[], would_change=[], questions=[])

    agreeing_turns = [turn for turn in final_turns if turn.vote == verdict]
    dissenting_turns = [turn for turn in final_turns if turn.vote not in (verdict, None)]
    reasons = panel.ground_judgements(memo_text.reasons) or [
        argument for turn in agreeing_turns for argument in turn.arguments[:1]
    ]
    groups = (
        reasons,
        panel.ground_judgements(memo_text.risks),
        [argument for turn in dissenting_turns for argument in turn.arguments],
    )
    await context.start_phase("verify", panel.round_count)
    deliberation.reasons, deliberation.risks, deliberation.dissent = await _verify_judgements(
        deliberation, groups
    )
    if not deliberation.reasons:
        deliberation.partial_reasons.append("No reason for the verdict passed the checks.")
    would_change = memo_text.would_change or [turn.would_change for turn in agreeing_turns]
    deliberation.would_change = list(dict.fromkeys(filter(None, map(clean_uncited_text, would_change))))[:3]
    deliberation.questions = list(dict.fromkeys(filter(None, map(clean_uncited_text, memo_text.questions))))[
        :MAX_QUESTIONS
    ]


async def _verify_judgements(
    deliberation: Deliberation, groups: tuple[list[GroundedJudgement], ...]
) -> list[list[VerifiedJudgement]]:
    """Return the judgements of each group that pass verification, and record the rejected ones.

    A judgement is accepted only if it introduces no unsupported fact.
    """
    panel = deliberation.panel
    claims = [judgement.to_unverified_claim() for group in groups for judgement in group]
    verification = await ClaimVerifier(panel.analyst_context.prompt_builder, panel.user_input).verify_claims(
        claims
    )
    deliberation.rejected += verification.rejected
    deliberation.partial_reasons += verification.partial_reasons
    indexes = iter(range(len(claims)))
    return [
        [
            (verification.accepted[index][1], list(judgement.facts))
            for judgement, index in zip(group, indexes, strict=False)
            if index in verification.accepted
        ]
        for group in groups
    ]
