"""`citewell doctor`: one small call to each LLM and to each search provider, without cache or retries."""

import asyncio
import json
from collections.abc import Awaitable
from contextlib import aclosing

from app.cli.models import check_embedding_model, check_reranker
from app.cli.output import print_stdout
from app.config import Settings
from app.engine.durability.audit import AuditSink
from app.errors import CallFailed, CitewellError
from app.providers.llm.client import LlmClient, Prompt
from app.providers.llm.configs import LlmConfig, list_llm_configs
from app.providers.parsers.ocr.tesseract import OcrError, select_languages
from app.providers.registry import ProviderRegistry
from app.providers.search_types import Query, SearchProvider

PROBE_QUERY = Query("solar energy", limit=1)
PROBE_PROMPT = Prompt(
    system='Reply with just this JSON:\n{"ready": true}',
    user="Are you ready?",
    schema={
        "title": "Readiness",
        "type": "object",
        "properties": {"ready": {"type": "boolean"}},
        "required": ["ready"],
        "additionalProperties": False,
    },
    max_output_tokens=200,
)


async def run_diagnostics(settings: Settings, as_json: bool) -> None:
    audit = AuditSink(settings)

    async def run_check(name: str, check: Awaitable[str]) -> dict[str, object]:
        try:
            return {"name": name, "ok": True, "detail": await check}
        except CitewellError as error:
            return {
                "name": name,
                "ok": False,
                "detail": audit.redact_secrets(f"{error.message} ({error.code})"),
            }

    async with aclosing(ProviderRegistry(settings)) as registry:
        search_checks = (
            run_check(name, _check_search_provider(provider)) for name, provider in registry.providers.items()
        )
        llm_configs: list[LlmConfig | None] = [*list_llm_configs(settings)] or [None]
        llm_checks = (
            run_check(name, _check_llm(settings, config))
            for name, config in zip(("model", "fast_model"), llm_configs, strict=False)
        )
        checks = await asyncio.gather(
            *llm_checks,
            *search_checks,
            run_check("embeddings", check_embedding_model(settings)),
            run_check("reranker", check_reranker(settings)),
            run_check("ocr", _check_ocr(settings)),
        )
    lines = (
        f"{'ok' if check['ok'] else 'FAILED':6}  {check['name']:10}  {check['detail']}" for check in checks
    )
    print_stdout(json.dumps(checks) if as_json else "\n".join(lines))
    if failed_names := [str(check["name"]) for check in checks if not check["ok"]]:
        raise CitewellError("checks_failed", f"Not working: {', '.join(failed_names)}.")


async def _check_search_provider(provider: SearchProvider) -> str:
    return (
        "The test search succeeded."
        if await provider.run_search(PROBE_QUERY)
        else "The test search returned no results."
    )


async def _check_ocr(settings: Settings) -> str:
    """Report the OCR languages. Missing OCR is a failure only if `settings.ocr_languages` asks for it."""
    try:
        languages = await asyncio.to_thread(select_languages, settings.ocr_languages)
    except OcrError as error:
        if settings.ocr_languages:
            raise CitewellError("ocr_unavailable", str(error)) from None
        return f"Scans and images cannot be read. {error}"
    return f"tesseract reads scans and images in: {', '.join(languages)}."


async def _check_llm(settings: Settings, config: LlmConfig | None) -> str:
    if not config:
        return "None is set, so reports quote their sources. Set CITEWELL_MODEL to use one."
    llm = LlmClient(settings, config)
    completion = await llm.complete_prompt(PROBE_PROMPT)
    # A reasoning model may use all of the small `output_tokens` limit before any output.
    if not (completion.text.strip() or completion.truncated):
        raise CallFailed("model_error", f"The model {llm.name} sent an empty completion.")
    price = "unknown" if llm.compute_cost(0, 0) is None else "known"
    return f"{llm.name} responded. Context window: {llm.context_tokens:,} tokens. Price: {price}."
