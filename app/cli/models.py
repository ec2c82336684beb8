"""`citewell models download`, and the checks of the retrieval models for `citewell doctor`."""

import asyncio
from contextlib import aclosing

from app.cli.output import print_stderr, print_stdout
from app.config import ENV_PREFIX, Settings
from app.providers.local_models.model_cache import check_model_source, get_model_directory, is_model_cached
from app.providers.retrieval_models.child_process import ModelProcess
from app.providers.retrieval_models.registry import RetrievalModels, resolve_model_names

PROBE_TEXT = "solar energy"


async def download_models(settings: Settings) -> None:
    embedder_name, reranker_name = resolve_model_names(settings)
    names = [name for name in (None if settings.embedding_base_url else embedder_name, reranker_name) if name]
    if not names:
        print_stderr("note: the settings select no local model.")
    for name in names:
        async with aclosing(ModelProcess(name, settings.model_cache_dir)) as process:
            await process.download_model()
        print_stdout(f"{name}: {get_model_directory(name, settings.model_cache_dir)}")


async def check_embedding_model(settings: Settings) -> str:
    async with aclosing(RetrievalModels(settings)) as models:
        if not models.embedder:
            return f"{ENV_PREFIX}EMBEDDING_MODEL is none, so retrieval matches only words."
        name = models.embedder.name
        if not (settings.embedding_base_url or is_model_cached(name, settings.model_cache_dir)):
            return await _check_download(name)
        dimension = len(await models.embedder.embed_query(PROBE_TEXT))
    location = f"at {ENV_PREFIX}EMBEDDING_BASE_URL" if settings.embedding_base_url else "on this machine"
    return f"{name} runs {location}. Dimensions: {dimension}."


async def check_reranker(settings: Settings) -> str:
    async with aclosing(RetrievalModels(settings)) as models:
        if not models.reranker:
            return f"{ENV_PREFIX}RERANKER_MODEL is none, so no passage is reranked."
        if not models.reranker.is_cached:
            return await _check_download(models.reranker.name)
        await asyncio.to_thread((await models.reranker.load_model()).score_pairs, PROBE_TEXT, [PROBE_TEXT])
        return f"{models.reranker.name} runs on this machine."


async def _check_download(model_name: str) -> str:
    await asyncio.to_thread(check_model_source, model_name)
    return f"{model_name} is available, and is downloaded on first use or by `citewell models download`."
