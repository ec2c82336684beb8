"""The debate workflow: identify, gather, analyse, vote, debate, write, verify."""

import asyncio

from app.engine.context import Context, Workflow
from app.providers.registry import ProviderRegistry
from app.schemas.debate import DebateResult
from app.schemas.report_tree import RunOutput
from app.schemas.requests import DebateRequest
from app.workflows.common.prompt_builder import SHARED_PROMPTS_DIRECTORY, compute_prompts_version
from app.workflows.common.source_fetcher import SourceFetcher
from app.workflows.common.unread_files import collect_unread_files
from app.workflows.debate.agents.orchestrator import run_deliberation
from app.workflows.debate.company.collector import EvidenceCollector
from app.workflows.debate.llm_tasks import PROMPTS_DIRECTORY
from app.workflows.debate.pitch_deck.claim_review import check_deck_numbers
from app.workflows.debate.report.result_builder import DebateResultBuilder


async def run_debate(context: Context, request: DebateRequest) -> RunOutput[DebateResult]:
    fetcher = SourceFetcher(context)
    evidence = await EvidenceCollector(context, request, fetcher).collect_evidence()
    await context.start_phase("analyse", 0)
    if not evidence.passages:
        fetcher.raise_if_sources_failed([*request.urls, *filter(None, [evidence.website])])
    deck_claims = await asyncio.to_thread(check_deck_numbers, evidence)
    deliberation = (
        await run_deliberation(context, request, evidence, deck_claims)
        if context.llm and evidence.passages
        else None
    )
    await context.start_phase("write", deliberation.panel.round_count if deliberation else 0)
    used_source_ids = {passage.source_id for passage in evidence.passages}
    unread_files = await collect_unread_files(
        context, request.collections, None, used_source_ids, request.urls
    )
    output = DebateResultBuilder(
        context, request, fetcher, evidence, deck_claims, deliberation, unread_files
    ).build_result()
    result = output.result
    findings = [
        {"content": f.content, "source_ids": [c.source_id for c in f.citations]} for f in result.findings
    ]
    gaps = [{"description": gap.description, "followed_up": False} for gap in result.gaps]
    context.record_event("analysis", {"findings": findings, "gaps": gaps}, "debate")
    await context.update_progress(findings=len(result.findings), gaps=len(result.gaps))
    return output


def _select_providers(registry: ProviderRegistry) -> list[str]:
    """Return the names of the general web search providers and the company data providers.

    Encyclopedias and scholarly indexes have nothing on a young company, but much on same-name entities.
    """
    return [name for name, provider in registry.research_providers.items() if provider.is_general_web] + list(
        registry.company_providers
    )


DEBATE_WORKFLOW = Workflow(
    DebateRequest,
    run_debate,
    compute_prompts_version(PROMPTS_DIRECTORY, SHARED_PROMPTS_DIRECTORY),
    _select_providers,
)
