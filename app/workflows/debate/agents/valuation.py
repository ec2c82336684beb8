"""The Valuation Agent: an LLM extracts the monetary amounts, and code computes the metrics."""

from dataclasses import asdict

from app.evidence.numeric import parse_numbers
from app.schemas.debate import Message, ValuationAnalysis
from app.schemas.requests import RiskTolerance
from app.workflows.debate.agents.financial_metrics import Amount, compute_metrics, parse_money_amounts
from app.workflows.debate.analyst_context import AnalystContext, AnalystOutput
from app.workflows.debate.company.topics import FUNDING
from app.workflows.debate.llm_tasks import VALUATION_TASK, Valuation

AGENT_NAME = "Valuation Agent"
MAX_COMPARABLE_PASSAGES = 8


async def run_valuation_agent(context: AnalystContext, risk_tolerance: RiskTolerance) -> AnalystOutput:
    evidence = context.evidence
    numeric_passages = [
        passage for passage in evidence.passages if any(f.unit for f in parse_numbers(passage.text))
    ]
    passages = [*evidence.passages_by_topic[FUNDING], *numeric_passages]
    passages += (
        [p for p in evidence.market_passages if parse_money_amounts(p.text)][:MAX_COMPARABLE_PASSAGES]
        if passages
        else []
    )
    empty_output = Valuation(figures=[], investors=[], traction=[], traction_score=None)
    output, verification = await context.generate_verified_output(
        VALUATION_TASK, passages, risk_tolerance, empty_output
    )

    amounts = []
    for entry in output.figures:
        claim, parsed_amounts = verification.get_claim(entry), parse_money_amounts(entry.amount)
        # Only an amount that occurs in the verified sentence may be used in a calculation.
        if claim and len(parsed_amounts) == 1 and parsed_amounts[0] in parse_money_amounts(claim.text):
            is_independent = any(
                citation.source_id not in evidence.self_reported_ids for citation in claim.citations
            )
            amounts.append(Amount(entry.kind, entry.of, *parsed_amounts[0], is_independent, claim))
    comparable_entries = [entry for entry in output.figures if entry.kind.startswith("comparable")]
    funding_entries = [
        entry for entry in output.figures if entry.kind in ("round", "raising", "pre_money", "post_money")
    ]
    business_entries = [
        entry for entry in output.figures if entry not in comparable_entries + funding_entries
    ]
    analysis = ValuationAnalysis(
        rounds=verification.get_claims(funding_entries),
        investors=verification.get_claims(output.investors),
        comparables=verification.get_claims(comparable_entries),
        traction=verification.get_claims([*business_entries, *output.traction]),
        computed=compute_metrics(amounts),
        traction_score=verification.get_score(output.traction_score),
    )
    interim = {
        "figures": [
            {name: value for name, value in asdict(amount).items() if name != "claim"} for amount in amounts
        ],
        "computed": [claim.computation for claim in analysis.computed],
        "traction_score": analysis.traction_score.value,
    }
    return AnalystOutput(
        Message(id="a3", agent_name=AGENT_NAME, role="analyst", round=0, content=analysis),
        interim,
        [verification],
    )
