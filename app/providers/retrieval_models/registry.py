"""The embedding model and the reranker that the settings select."""

from app.config import Settings
from app.evidence.retrieval.stages import DEFAULT_EMBEDDING_MODEL, DEFAULT_RERANKER_MODEL
from app.providers.local_models.encoders import LocalReranker
from app.providers.retrieval_models.local import LocalEmbeddingModel, LocalModel
from app.providers.retrieval_models.remote import RemoteEmbeddingModel

type EmbeddingModel = LocalEmbeddingModel | RemoteEmbeddingModel


def resolve_model_names(settings: Settings) -> tuple[str | None, str | None]:
    """Return the names of the embedding model and the reranker. A disabled model's name is None."""
    embedder_name = settings.embedding_model or DEFAULT_EMBEDDING_MODEL
    reranker_name = settings.reranker_model or DEFAULT_RERANKER_MODEL
    return (
        None if embedder_name.lower() == "none" else embedder_name,
        None if reranker_name.lower() == "none" else reranker_name,
    )


class RetrievalModels:
    """Owns the models of a process. Each is None if it is disabled."""

    def __init__(self, settings: Settings) -> None:
        embedder_name, reranker_name = resolve_model_names(settings)
        self.embedder: EmbeddingModel | None = None
        if embedder_name and settings.embedding_base_url:
            self.embedder = RemoteEmbeddingModel(
                embedder_name, settings.embedding_base_url, settings.embedding_api_key
            )
        elif embedder_name:
            self.embedder = LocalEmbeddingModel(embedder_name, settings.model_cache_dir)
        # The name selects the ranking's calibration. A server that is sent the default may run any model.
        self.is_embedder_known = bool(settings.embedding_model or not settings.embedding_base_url)
        self.reranker = (
            LocalModel(LocalReranker, reranker_name, settings.model_cache_dir) if reranker_name else None
        )

    async def aclose(self) -> None:
        for model in filter(None, (self.embedder, self.reranker)):
            await model.aclose()
