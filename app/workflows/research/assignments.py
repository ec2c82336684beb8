"""Decides which passages each researcher reads in a round, within the depth's budget of evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from app.engine.calls.catalog import Catalog
from app.engine.context import Context
from app.evidence.passage import Passage
from app.evidence.selection.context_packing import interleave_rankings
from app.schemas.requests import ResearchRequest
from app.workflows.common.prompt_builder import PromptBuilder
from app.workflows.research.depth import DEPTH_LIMITS
from app.workflows.research.source_reader import SourceReader
from app.workflows.research.state import Plan, ResearchState, SubQuestion

BYTES_PER_TOKEN = 4
TAG_TOKENS = 25
FIRST_ROUND_FRACTION = 0.9
LATER_ROUNDS_FRACTION = 0.25
SIMPLE_QUESTION_FRACTION = 0.2
MAX_BUDGET_FRACTION = 0.2
MIN_EVIDENCE_TOKENS = 6000
PUBLIC_COPY_TOKENS = 8000
# One researcher reads this much for all the sub-questions, since splitting it would only repeat passages.
MAX_SHARED_READING_TOKENS = 12_000
# Each researcher gets this many of its best blocks, even if another has them too.
MAX_SHARED_BLOCKS = 6
BLOCKS_PER_FOLLOW_UP_QUERY = 10


@dataclass(frozen=True, slots=True)
class Assignment:
    """The `passages` that one researcher reads, best first, for `sub_questions`."""

    sub_questions: Sequence[SubQuestion]
    passages: list[Passage]


class AssignmentPlanner:
    """Assigns passages by code alone, so that a weak LLM still gets the evidence."""

    def __init__(
        self, context: Context, request: ResearchRequest, prompt_builder: PromptBuilder, reader: SourceReader
    ) -> None:
        self._context = context
        self._request = request
        self._limits = DEPTH_LIMITS[request.depth]
        self._prompt_builder = prompt_builder
        self._reader = reader

    async def assign_passages(self, plan: Plan, state: ResearchState, catalog: Catalog) -> list[Assignment]:
        """Return the assignments of the next round, which are empty if nothing unread is left."""
        max_tokens = self._get_token_budget(plan, state)
        if state.analysed_passages:
            rankings = {item: await self._rank_follow_up(item, state) for item in plan.sub_questions}
        else:
            fits_whole = (
                catalog.is_complete
                and sum(e.byte_count for e in catalog.entries) <= max_tokens * BYTES_PER_TOKEN
            )
            all_ids = (
                [entry.source_id for entry in catalog.entries]
                if fits_whole and not state.is_public_copy
                else []
            )
            selected_ids = [source_id for item in plan.sub_questions for source_id in item.source_ids]
            await self._context.catalog.add_documents(self._request.collections, [*all_ids, *selected_ids])
            rankings = {
                item: await self._rank_initial(item, plan, state, all_ids) for item in plan.sub_questions
            }
        rankings = {
            item: [
                passage
                for passage in dict.fromkeys([*state.requested_passages.pop(item.question, []), *ranking])
                if passage not in state.analysed_passages
            ]
            for item, ranking in rankings.items()
        }
        selections = _share_budget(rankings, self._count_tokens, max_tokens)
        all_passages = interleave_rankings(selections.values())
        if sum(map(self._count_tokens, all_passages)) <= MAX_SHARED_READING_TOKENS:
            return [Assignment(plan.sub_questions, all_passages)] if all_passages else []
        return [Assignment([item], passages) for item, passages in selections.items() if passages]

    def _get_token_budget(self, plan: Plan, state: ResearchState) -> int:
        tokens: float = self._limits.evidence_tokens
        if plan.is_simple:
            tokens = max(MIN_EVIDENCE_TOKENS, tokens * SIMPLE_QUESTION_FRACTION)
        tokens = min(tokens, self._prompt_builder.llm.affordable_tokens * MAX_BUDGET_FRACTION)
        if state.is_public_copy:
            return int(min(tokens, PUBLIC_COPY_TOKENS))
        if (later_round_count := self._limits.max_rounds - 1) == 0:
            return int(tokens)
        return int(
            tokens
            * (LATER_ROUNDS_FRACTION / later_round_count if state.analysed_passages else FIRST_ROUND_FRACTION)
        )

    def _count_tokens(self, passage: Passage) -> int:
        """Return a cheap estimate. Only the split into prompts needs an upper bound."""
        text = f"{passage.section or ''}{self._prompt_builder.get_prompt_text(passage)}"
        return len(text.encode()) // BYTES_PER_TOKEN + TAG_TOKENS

    async def _rank_initial(
        self, item: SubQuestion, plan: Plan, state: ResearchState, all_ids: Sequence[str]
    ) -> list[Passage]:
        own_queries = list(dict.fromkeys([item.question, item.query]))
        hits = list_hits(state, [*own_queries, self._request.question])
        if item.reads_whole and (sources := await self._reader.load_blocks(item.source_ids or all_ids)):
            return interleave_rankings(source.blocks for source in sources.values()) + hits
        # Splitting each fetched page again would double the CPU of a quick run.
        if self._request.depth == "quick" and not self._request.collections:
            return hits
        blocks = await self._reader.rank_blocks(
            own_queries, hits, item.source_ids or all_ids, bool(item.source_ids)
        )
        if item.source_ids and all_ids:  # What fits whole is read whole, whatever the planner chose.
            blocks += await self._reader.rank_blocks(own_queries, [], all_ids, is_selected=True)
        return _drop_covered_passages(blocks)

    async def _rank_follow_up(self, item: SubQuestion, state: ResearchState) -> list[Passage]:
        queries = [gap.query for gap in state.gaps if gap.query and gap.sub_question in (None, item.question)]
        queries += state.requested_queries.pop(item.question, [])
        rankings = [await self.rank_unread_blocks(query, state, item.source_ids) for query in queries]
        return interleave_rankings(ranking[:BLOCKS_PER_FOLLOW_UP_QUERY] for ranking in rankings)

    async def rank_unread_blocks(
        self, query: str, state: ResearchState, source_ids: Sequence[str] = ()
    ) -> list[Passage]:
        """Return the blocks that are most relevant to `query` and that no researcher has read."""
        hits = list_hits(state, [query])
        blocks = await self._reader.rank_blocks([query], hits, source_ids, is_selected=False)
        return [block for block in blocks if block not in state.analysed_passages]


def list_hits(state: ResearchState, queries: Sequence[str]) -> list[Passage]:
    """Return the hits of those `queries` that were run, interleaved, with the relevant rankings first."""
    rankings = [state.rankings[query] for query in queries if query in state.rankings]
    return [
        passage
        for is_relevant in (True, False)
        for passage in interleave_rankings(
            [hit.passage for hit in ranking.hits]
            for ranking in rankings
            if ranking.is_relevant is is_relevant
        )
    ]


def _drop_covered_passages(passages: Sequence[Passage]) -> list[Passage]:
    """Remove each passage that starts where a longer one does. A hit may be the start of a block."""
    longest: dict[tuple[str, int], Passage] = {}
    for passage in passages:
        key = passage.source_id, passage.start
        longest[key] = max(longest.get(key, passage), passage, key=lambda candidate: candidate.end)
    return list(longest.values())


def _share_budget(
    rankings: Mapping[SubQuestion, Sequence[Passage]], count_tokens: Callable[[Passage], int], max_tokens: int
) -> dict[SubQuestion, list[Passage]]:
    """Let the sub-questions take passages in turn from their `rankings`, until `max_tokens` is used."""
    selections: dict[SubQuestion, list[Passage]] = {item: [] for item in rankings}
    taken_passages: set[Passage] = set()
    is_read_separately = max_tokens > MAX_SHARED_READING_TOKENS  # so a shared passage is paid for each time
    for rank, passages in enumerate(zip_longest(*rankings.values())):
        for item, passage in zip(rankings, passages, strict=True):
            if passage is None or (passage in taken_passages and rank >= MAX_SHARED_BLOCKS):
                continue
            if passage not in taken_passages or is_read_separately:
                if taken_passages and count_tokens(passage) > max_tokens:
                    return selections
                max_tokens -= count_tokens(passage)
            taken_passages.add(passage)
            selections[item].append(passage)
    return selections
