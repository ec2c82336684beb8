"""Retrieves the evidence for a research question, according to the question's form."""

from collections.abc import Sequence
from dataclasses import replace

from app.concurrency import run_cpu_bound
from app.engine.context import Context
from app.engine.indexes.pages import RetrievalScope
from app.evidence.chunking.splitter import split_passages
from app.evidence.passage import Passage
from app.evidence.retrieval.pipeline import RankedPassage, Ranking
from app.evidence.retrieval.query_analysis import split_query
from app.evidence.retrieval.question_forms import (
    LATEST_PATTERN,
    LIST_COMMAND_PATTERN,
    LIST_QUESTION_PATTERN,
    extract_summary_subject,
)
from app.evidence.selection.exact_codes import enforce_exact_codes
from app.evidence.selection.listings import (
    Listing,
    find_list_items,
    find_matching_rows,
    may_select_several_rows,
)
from app.evidence.selection.summaries import select_main_points
from app.evidence.text.tokenizer import tokenize_text
from app.evidence.versions import DocumentName, compare_names, find_newest_version, read_version
from app.schemas.requests import ResearchRequest
from app.schemas.results import Source
from app.workflows.research.state import Excerpt, ResearchState

MAX_HITS = 200
MAX_SUMMARY_WORDS = 500
MIN_WORDS_PER_SUMMARIZED_SOURCE = 60
LLM_SUMMARY_INPUT_WORDS = 3500
MAX_VERSION_HITS = 10
MIN_VERSION_SCORE = 0.4


class EvidenceRetriever:
    """Ranks passages, and reads the sources further for a summary, a complete list or the latest version.

    Everything beyond the recorded retrieval steps is derived from stored text, so a resumed run repeats it.
    """

    def __init__(self, context: Context, request: ResearchRequest, private_scope: RetrievalScope) -> None:
        self._context = context
        self._request = request
        self._private_scope = private_scope

    async def update_state(
        self, state: ResearchState, queries: Sequence[str], scopes: Sequence[RetrievalScope], limit: int
    ) -> None:
        """Replace the rankings, excerpts and remarks of `state` with those for the question and `queries`."""
        question = self._request.question
        # The rows of one table would otherwise displace the other sources that have the same table.
        limit = MAX_HITS if LIST_COMMAND_PATTERN.search(question) else limit
        questions = [question, *queries]
        # An LLM's prompt needs recall, which the reranker does not improve.
        reranked_questions = () if self._context.llm else questions
        rankings = dict(
            await self._context.retriever.retrieve_passages(questions, scopes, limit, reranked_questions)
        )
        state.excerpts, state.remarks = {}, {}
        for part in [part for part in split_query(question) if part in rankings] or [question]:
            ranking = rankings[part]
            summary = await self._summarize_sources(part) if self._private_scope in scopes else None
            if excerpt := summary or await self._list_entries(part, ranking):
                state.excerpts[part] = excerpt
                hits = [RankedPassage(passage, 1.0) for passage in excerpt.passages]
                rankings[part] = Ranking(hits, [], "answer" if hits else "nothing", ranking.term_weights)
                continue
            ranking = enforce_exact_codes(part, ranking, self._get_filenames(ranking))
            if ranking.hits and LATEST_PATTERN.search(part):
                ranking, state.remarks[part] = await self._promote_newest_version(ranking)
            rankings[part] = ranking
        state.rankings = rankings

    def _get_filenames(self, ranking: Ranking) -> dict[str, str]:
        source_ids = {hit.passage.source_id for hit in ranking.hits}
        return {source_id: self._context.sources[source_id].filename or "" for source_id in source_ids}

    async def _summarize_sources(self, question: str) -> Excerpt | None:
        """Return the main points of the private sources that `question` names, or of all if it names none."""
        if (subject_words := extract_summary_subject(question)) is None:
            return None
        sources = list(self._private_scope.pages.values())
        max_words = min(int(0.8 * self._request.max_words), MAX_SUMMARY_WORDS)
        max_words = LLM_SUMMARY_INPUT_WORDS if self._context.llm else max_words
        max_sources = max(1, min(self._request.max_sources, max_words // MIN_WORDS_PER_SUMMARIZED_SOURCE))
        is_complete = True
        if collection_names := self._private_scope.collections:
            documents, is_complete = await self._context.retriever.list_documents(
                collection_names, max_sources, subject_words or [""]
            )
            sources += documents
        subject_terms = set(tokenize_text(" ".join(subject_words)))
        sources = [s for s in sources if subject_terms <= set(tokenize_text(f"{s.title} {s.filename or ''}"))]
        is_cut = len(sources) > max_sources or (not is_complete and len(sources) == max_sources)
        sources = sources[:max_sources]
        passages = []
        for source, text in zip(sources, await self._context.retriever.load_texts(sources), strict=True):
            passages += await run_cpu_bound(_summarize_source, source, text, max_words // len(sources))
        if not passages:
            return None
        limitation = f"The summary covers only {len(sources)} of the documents." if is_cut else None
        if not is_cut and all(map(_has_table_row, passages)) and len(passages) > 1:
            limitation = "The sources are tables, of which the summary has only a sample of rows."
        return Excerpt("summary", passages, limitation)

    async def _list_entries(self, question: str, ranking: Ranking) -> Excerpt | None:
        """Return all the rows or items that `question` asks for, if its best hit is in a table or a list."""
        if not (ranking.hits and LIST_QUESTION_PATTERN.search(question)):
            return None
        is_command = bool(LIST_COMMAND_PATTERN.search(question))
        best = ranking.hits[0].passage
        listing: Listing | None = None
        if _has_table_row(best):
            passages = [hit.passage for hit in ranking.hits if _has_table_row(hit.passage)]
            if not (is_command or may_select_several_rows(question, passages)):
                return None
            texts = await self._load_texts(passages)
            name = f"{best.title} {self._context.sources[best.source_id].filename or ''}"
            listing = await run_cpu_bound(find_matching_rows, question, passages, texts, name)
        elif is_command and ranking.is_relevant:
            texts = await self._load_texts([best])
            listing = await run_cpu_bound(find_list_items, question, best, texts[best.source_id])
        if not listing:
            return None
        if not is_command and (listing.ignored_words or not listing.is_filtered or len(listing.entries) < 2):
            return None
        if listing.ignored_words and not (listing.is_filtered or ranking.is_relevant):
            return None
        limitation = f"The list is not filtered by: {', '.join(listing.ignored_words)}."
        return Excerpt(
            "rows" if _has_table_row(best) else "items",
            listing.entries,
            limitation if listing.ignored_words else None,
        )

    async def _promote_newest_version(self, ranking: Ranking) -> tuple[Ranking, str]:
        """Move the newest version of the best hit first, followed by the line that dates it.

        Also return a sentence that names that version, which is empty if there are no versions to order.
        """
        sources, best = self._context.sources, ranking.hits[0].passage
        hits_by_source: dict[str, RankedPassage] = {}
        for hit in ranking.hits[:MAX_VERSION_HITS]:
            relation = compare_names(
                _get_name(sources[best.source_id]), _get_name(sources[hit.passage.source_id])
            )
            if relation == "same" and hit.score >= MIN_VERSION_SCORE:
                hits_by_source.setdefault(hit.passage.source_id, hit)
        if len(hits := list(hits_by_source.values())) < 2:
            return ranking, ""
        texts = await self._load_texts([hit.passage for hit in hits])
        versions = [
            read_version(_get_name(sources[source_id]), texts[source_id], sources[source_id].published_at)
            for source_id in hits_by_source
        ]
        if (index := find_newest_version(versions)) is None:
            return ranking, ""
        newest, version = hits[index].passage, versions[index]
        promoted_hits = [replace(hits[index], score=1.0)]
        if version.date_span:
            start, end = version.date_span
            dateline = replace(
                newest, start=start, end=end, text=texts[newest.source_id][start:end], section=None
            )
            promoted_hits.append(RankedPassage(replace(dateline, page=newest.page and 1), 1.0))
        date_text = f", dated {'-'.join(f'{part:02}' for part in version.date)}" if version.date else ""
        remark = f"The newest of {len(hits)} versions comes first: {newest.title}{date_text}."
        other_hits = [hit for hit in ranking.hits if hit is not hits[index]]
        return replace(ranking, hits=promoted_hits + other_hits), remark

    async def _load_texts(self, passages: Sequence[Passage]) -> dict[str, str]:
        source_ids = list(dict.fromkeys(passage.source_id for passage in passages))
        texts = await self._context.retriever.load_texts([self._context.sources[id_] for id_ in source_ids])
        return dict(zip(source_ids, texts, strict=True))


def _get_name(source: Source) -> DocumentName:
    return DocumentName(source.title, source.filename)


def _has_table_row(passage: Passage) -> bool:
    return "\n|" in f"\n{passage.text}"


def _summarize_source(source: Source, text: str, max_words: int) -> list[Passage]:
    return select_main_points(
        split_passages(source.id, text, source.title, source.pages is not None), max_words
    )
