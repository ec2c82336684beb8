"""Lists the files that a run could not read, wholly or in part, and decides which make it partial."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from app.engine.context import Context
from app.evidence.text.stopwords import FUNCTION_WORDS, QUERY_FILLER_WORDS
from app.evidence.text.tokenizer import normalize_text, tokenize_text
from app.schemas.page_ranges import describe_unread_parts
from app.schemas.results import Unread

MAX_UNREAD_FILES = 100
MAX_NAMES_IN_MESSAGE = 3
_WORD_PATTERN = re.compile(r"[^\W_]+")


@dataclass(frozen=True, slots=True)
class UnreadFiles:
    """`entries` lists the relevant files first, and omits `omitted_count` others."""

    entries: list[Unread]
    relevant_entries: list[Unread]
    omitted_count: int

    def describe_gaps(self, has_open_question: bool) -> list[str]:
        """Return a message if an unread file is relevant, or may hold the answer to an open question."""
        entries = self.relevant_entries or (self.entries if has_open_question else [])
        if not entries:
            return []
        names = ", ".join(entry.url for entry in entries[:MAX_NAMES_IN_MESSAGE])
        suffix = " and other files" if entries[MAX_NAMES_IN_MESSAGE:] else ""
        return [f"Content that could not be read may affect the answer: {names}{suffix}."]

    def list_result_entries(self) -> list[Unread]:
        if not self.omitted_count:
            return self.entries
        reason = "They are listed in the rejections and documents of their collections."
        return [*self.entries, Unread(url=f"{self.omitted_count} more files", reason=reason)]


async def collect_unread_files(
    context: Context,
    collection_names: Sequence[str],
    subject: str | None,
    used_source_ids: Collection[str],
    requested_urls: Collection[str],
) -> UnreadFiles:
    """Return the unread content of the collections and of the run's other sources.

    A file is relevant if it is in `used_source_ids` or `requested_urls`, or if its name shares a term with
    `subject`. With no `subject`, every file of the collections is relevant.
    """
    subject_terms = _extract_terms(subject or "")

    def is_name_relevant(entry: Unread) -> bool:
        name = entry.url.removesuffix(PurePosixPath(entry.url).suffix)
        return subject is None or not subject_terms.isdisjoint(_extract_terms(name))

    stored_entries, total_count = await context.retriever.list_unread_files(
        collection_names, is_name_relevant, MAX_UNREAD_FILES
    )
    relevance = {entry: is_name_relevant(entry) for entry in stored_entries}
    entries_by_document = {(entry.document_id, entry.url): entry for entry in stored_entries}
    omitted_count = total_count - len(stored_entries)
    for source in sorted(
        (source for source in context.sources.values() if source.unread), key=lambda source: source.id
    ):
        name = source.filename or source.url or source.title
        entry = entries_by_document.get((source.document_id, name))
        if not entry:
            entry = Unread(
                url=name, reason=describe_unread_parts(source.unread), document_id=source.document_id
            )
            if source.document_id and omitted_count:
                omitted_count -= 1
        relevance[entry] = relevance.get(entry) or source.id in used_source_ids or name in requested_urls
    entries = sorted(relevance, key=lambda entry: not relevance[entry])
    return UnreadFiles(entries, [entry for entry in entries if relevance[entry]], omitted_count)


def _extract_terms(text: str) -> set[str]:
    words = set(_WORD_PATTERN.findall(normalize_text(text))) - FUNCTION_WORDS - QUERY_FILLER_WORDS
    return set(tokenize_text(" ".join(words)))
