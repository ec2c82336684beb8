"""Passage retrieval over a run's collections and fetched pages, as recorded steps."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from app.concurrency import run_cpu_bound
from app.engine.calls.web import RunSources
from app.engine.durability.journal import Journal
from app.engine.durability.steps import StepRecorder, build_step_key, get_elapsed_ms
from app.engine.durability.stored_formats import (
    StoredDocumentList,
    StoredFormat,
    StoredParentRun,
    StoredRetrieval,
    StoredUnreadFileList,
)
from app.engine.indexes.collections import CollectionIndexes
from app.engine.indexes.hybrid_ranker import HybridRanker, RankingRequest
from app.engine.indexes.pages import RetrievalScope
from app.errors import CallFailed
from app.evidence.retrieval.pipeline import Ranking, rank_passages
from app.schemas.results import Source, Unread
from app.schemas.search import LexicalReason, RetrievalMode
from app.store import collections, runs, texts
from app.store.collections import CollectionVersion
from app.store.database import Database
from app.store.runs import Run
from app.store.texts import StoredText

# A run that starts right after a small upload waits this long for its embeddings.
MAX_EMBEDDING_WAIT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class RetrievalResult:
    """Rankings by question, the documents that they cite, and why collections had no dense stage."""

    rankings: dict[str, Ranking]
    documents: list[Source]
    lexical_reason: LexicalReason | None = None


@dataclass(frozen=True, slots=True)
class ParentRun:
    """The standalone subject and the sources of the run that a follow-up continues."""

    subject: str
    sources: list[Source]


RETRIEVAL_FORMAT = StoredFormat(RetrievalResult, StoredRetrieval)
PARENT_RUN_FORMAT = StoredFormat(ParentRun, StoredParentRun)
DOCUMENT_LIST_FORMAT = StoredFormat(tuple[list[Source], bool], StoredDocumentList)
UNREAD_FILE_LIST_FORMAT = StoredFormat(tuple[list[Unread], int], StoredUnreadFileList)


class Retriever:
    """Retrieves passages and documents for one run.

    `retrieval_mode` is None until a collection is searched, and "lexical" if any such search had no dense
    stage. `lexical_reason` is then the reason.
    """

    def __init__(
        self,
        database: Database,
        indexes: CollectionIndexes,
        ranker: HybridRanker,
        run: Run,
        steps: StepRecorder,
        journal: Journal,
        run_sources: RunSources,
    ) -> None:
        self.retrieval_mode: RetrievalMode | None = None
        self.lexical_reason: LexicalReason | None = None
        self._database = database
        self._indexes = indexes
        self._ranker = ranker
        self._run = run
        self._steps = steps
        self._journal = journal
        self._run_sources = run_sources

    async def retrieve_passages(
        self,
        questions: Sequence[str],
        scopes: Sequence[RetrievalScope],
        limit: int,
        reranked_questions: Collection[str] = (),
    ) -> dict[str, Ranking]:
        """Return the top `limit` passages in `scopes` for each question, keyed by question.

        If `scopes` have a collection, `reranked_questions` also go through the reranker. It improves the
        first hits and not recall, and costs more than the other stages together.
        """
        questions = list(dict.fromkeys(questions))
        collection_names = sorted({name for scope in scopes for name in scope.collections})
        page_ids = sorted({page_id for scope in scopes for page_id in scope.pages})

        async def execute_step() -> RetrievalResult:
            start_time = time.monotonic()
            versions = [await self._get_collection_version(name) for name in collection_names]
            page_indexes = [
                await self._indexes.page_cache.get_index(scope, self._load_stored_texts)
                for scope in scopes
                if scope.pages
            ]
            if versions:
                request = RankingRequest(
                    questions,
                    versions,
                    limit,
                    reranked_questions,
                    page_indexes,
                    max_wait_seconds=0 if self.lexical_reason else MAX_EMBEDDING_WAIT_SECONDS,
                )
                rankings, lexical_reason, _ = await self._ranker.rank_questions(request)
            else:
                lexical_reason = None
                rankings = await run_cpu_bound(
                    lambda: {question: rank_passages(question, page_indexes, limit) for question in questions}
                )
            previous_count = len(self._run_sources.sources)
            result = await self._pin_ranked_sources(rankings, versions, set(page_ids))
            added_count = len(self._run_sources.sources) - previous_count
            self._journal.stage_event(
                "lookup",
                {
                    "questions": len(questions),
                    "sources_added": added_count,
                    "duration_ms": get_elapsed_ms(start_time),
                },
            )
            return replace(result, lexical_reason=lexical_reason)

        result = await self._steps.run_step(
            build_step_key("lookup", [questions, collection_names, page_ids, limit]),
            RETRIEVAL_FORMAT,
            execute_step,
        )
        self._run_sources.sources |= {source.id: source for source in result.documents}
        if collection_names:
            # The smallest reason, so that the order in which concurrent steps complete has no effect.
            self.lexical_reason = min(
                filter(None, (self.lexical_reason, result.lexical_reason)), default=None
            )
            self.retrieval_mode = "lexical" if self.lexical_reason else "hybrid"
        return result.rankings

    async def list_documents(
        self, collection_names: Sequence[str], limit: int, fallback_keywords: Sequence[str]
    ) -> tuple[list[Source], bool]:
        """Return at most `limit` documents of the collections, and whether the list is complete.

        If there are more than `limit`, return only those whose title or file name contains one of
        `fallback_keywords`.
        """

        async def execute_step() -> tuple[list[Source], bool]:
            collection_ids = [(await self._get_collection_version(name)).id for name in collection_names]
            source_ids = await self._database.execute_read(
                collections.find_source_ids, collection_ids, limit + 1
            )
            if not (is_complete := len(source_ids) <= limit):
                source_ids = await self._database.execute_read(
                    collections.find_source_ids, collection_ids, limit, fallback_keywords
                )
            pinned_sources = await self._database.execute_write(
                collections.pin_documents, self._run.id, collection_ids, source_ids
            )
            return sorted(pinned_sources, key=lambda source: (source.title, source.id)), is_complete

        key = build_step_key("lookup", ["documents", collection_names, limit, fallback_keywords])
        sources, is_complete = await self._steps.run_step(key, DOCUMENT_LIST_FORMAT, execute_step)
        self._run_sources.sources |= {source.id: source for source in sources}
        return sources, is_complete

    async def list_unread_files(
        self, collection_names: Sequence[str], is_relevant: Callable[[Unread], bool], limit: int
    ) -> tuple[list[Unread], int]:
        """Return at most `limit` unread files of the collections, relevant ones first, and their count."""

        async def execute_step() -> tuple[list[Unread], int]:
            files = []
            for name in dict.fromkeys(collection_names):
                files += await self._database.execute_read(
                    collections.list_unread_files, self._run.owner, name
                )
            await run_cpu_bound(lambda: files.sort(key=lambda file: (not is_relevant(file), file.url)))
            return files[:limit], len(files)

        if not collection_names:
            return [], 0
        key = build_step_key("lookup", ["unread", collection_names, limit])
        return await self._steps.run_step(key, UNREAD_FILE_LIST_FORMAT, execute_step)

    async def load_parent_run(
        self, parent_run_id: str, merge_subjects: Callable[[Sequence[str]], str]
    ) -> ParentRun:
        """Copy the parent run's sources to this run, and return them with the parent's subject.

        `merge_subjects` derives that subject from those of the parent's follow-up chain, oldest first.
        """

        async def execute_step() -> ParentRun:
            sources = await self._database.execute_write(runs.copy_sources, parent_run_id, self._run.id)
            if not (
                subjects := await self._database.execute_read(runs.list_follow_up_subjects, parent_run_id)
            ):
                raise CallFailed("run_not_found", "The run that this one follows up was deleted.")
            return ParentRun(merge_subjects(subjects), sources)

        parent_run = await self._steps.run_step(
            build_step_key("lookup", parent_run_id), PARENT_RUN_FORMAT, execute_step
        )
        self._run_sources.sources |= {source.id: source for source in parent_run.sources}
        return parent_run

    async def load_texts(self, sources: Sequence[Source]) -> list[str]:
        return [stored_text.to_text() for stored_text in await self._load_stored_texts(sources)]

    async def _load_stored_texts(self, sources: Sequence[Source]) -> list[StoredText]:
        loaded_texts = self._run_sources.texts
        if missing_hashes := {source.content_hash for source in sources} - loaded_texts.keys():
            loaded_texts |= await self._database.execute_read(texts.load_texts, missing_hashes)
        return [loaded_texts[source.content_hash] for source in sources]

    async def _get_collection_version(self, name: str) -> CollectionVersion:
        if version := await self._database.execute_read(collections.find_collection, self._run.owner, name):
            return version
        raise CallFailed("collection_not_found", f"The collection {name} was deleted during the run.")

    async def _pin_ranked_sources(
        self, rankings: dict[str, Ranking], versions: list[CollectionVersion], page_ids: set[str]
    ) -> RetrievalResult:
        """Pin the ranked documents to the run, and drop the hits of documents that no longer exist."""
        document_ids = {
            hit.passage.source_id for ranking in rankings.values() for hit in ranking.hits
        } - page_ids
        if new_ids := document_ids - self._run_sources.sources.keys():
            pinned_sources = await self._database.execute_write(
                collections.pin_documents, self._run.id, [version.id for version in versions], new_ids
            )
            self._run_sources.sources |= {source.id: source for source in pinned_sources}
        sources_by_id = self._run_sources.sources  # Excludes any document that was deleted since the ranking.
        return RetrievalResult(
            {
                question: replace(
                    ranking, hits=[hit for hit in ranking.hits if hit.passage.source_id in sources_by_id]
                )
                for question, ranking in rankings.items()
            },
            [sources_by_id[source_id] for source_id in sorted(document_ids) if source_id in sources_by_id],
        )
