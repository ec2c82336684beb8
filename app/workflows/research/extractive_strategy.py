"""The research strategy that needs no LLM: it plans from the question's terms and quotes passages."""

from collections.abc import Mapping
from dataclasses import replace

from app.engine.context import Context
from app.evidence.chunking.numbered_clauses import is_wrapped_clause_line
from app.evidence.retrieval.query_analysis import extract_keywords, split_query
from app.evidence.selection.quotes import SelectedQuote, select_quotes
from app.evidence.selection.trimming import count_displayed_words
from app.evidence.text.tokenizer import count_words
from app.reports.model import Block, Line, Section
from app.schemas.requests import ResearchRequest
from app.schemas.results import Source
from app.workflows.common.claims import build_verbatim_claim
from app.workflows.common.report_sections import build_quote_block, format_location, truncate_words
from app.workflows.research.answer_levels import (
    MAX_MISSING_WORDS,
    compute_levels,
    describe_level,
    describe_missing_words,
)
from app.workflows.research.state import (
    Excerpt,
    Plan,
    ReportBody,
    ResearchFinding,
    ResearchGap,
    ResearchState,
    SubQuestion,
)

STRATEGY_NAME = "extractive"
METHOD_TEXT = "Passages were chosen without an LLM and are quoted as they stand."
CLOSEST_PART_TEXT = "No answer was found, only the closest passages."
MIN_INTRO_WORDS = 9
HEADING_WORDS = 7  # the headings of the first two sections
MARKUP_FRACTION = 0.06
MARKUP_WORDS_PER_QUOTE = 3  # the quote mark, a bullet and the citation
EXCERPT_HEADINGS = {"summary": "Main points", "rows": "Matching rows", "items": "List"}
MAX_QUERY_WORDS = 8


class ExtractiveStrategy:
    """A `ResearchStrategy` whose findings and report are verbatim passages."""

    def __init__(self, context: Context, request: ResearchRequest) -> None:
        self.partial_reasons: list[str] = []
        self._context = context
        self._request = request

    async def create_plan(self, max_sub_questions: int) -> Plan:
        question = self._request.question
        return Plan(
            question,
            [SubQuestion(sub_question, sub_question) for sub_question in [question, *split_query(question)]],
        )

    def get_retrieval_queries(self, plan: Plan, state: ResearchState) -> list[str]:
        return [sub_question.question for sub_question in plan.sub_questions]

    async def analyse_passages(self, plan: Plan, state: ResearchState) -> None:
        state.findings = [
            ResearchFinding(build_verbatim_claim(extract.passage).text, [extract.passage], extract.question)
            for extract in self._select_quotes(state, self._request.max_words)
        ]
        levels = compute_levels(state.rankings)
        questions = [item.question for item in plan.sub_questions if item.question != self._request.question]
        state.gaps = []
        for question in questions or [self._request.question]:
            if levels[question] == "answer":
                continue
            ranking, keywords = state.rankings[question], extract_keywords(question)
            prefix = "No answer was found to" if levels[question] == "closest" else "Nothing was found on"
            state.gaps.append(ResearchGap(f"{prefix}: {question}", " ".join(keywords[:MAX_QUERY_WORDS])))
            if reason := describe_missing_words(ranking):
                missing_words = ranking.missing_words[:MAX_MISSING_WORDS]
                # Add two other keywords, capitalized ones first, to keep the search on topic.
                subject_words = sorted((w for w in keywords if w not in missing_words), key=str.islower)[:2]
                state.gaps.append(
                    ResearchGap(reason, " ".join(subject_words + missing_words) if missing_words else None)
                )

    async def write_report(
        self, plan: Plan, state: ResearchState, max_words: int, iteration: int
    ) -> ReportBody:
        body = self.quote_best_passages(state, max_words)
        await self._context.start_phase("verify", iteration)
        return body

    def quote_best_passages(self, state: ResearchState, max_words: int) -> ReportBody:
        """Build a report body of about `max_words` from the best passages, grouped by sub-question."""
        sections: dict[str, Section] = {}
        previous_location = None
        question, levels = self._request.question, compute_levels(state.rankings)
        intro = " ".join(filter(None, [_describe_result(state, question), *state.remarks.values()]))
        intro = truncate_words(intro, max(MIN_INTRO_WORDS, max_words // 3))
        quote_words = int(max_words * (1 - MARKUP_FRACTION)) - HEADING_WORDS - count_words(intro)
        for index, extract in enumerate(self._select_quotes(state, quote_words)):
            heading = extract.question
            if heading == question and question in state.excerpts:
                heading = EXCERPT_HEADINGS[state.excerpts[question].kind]
            elif heading == question:
                heading = "Related passages" if index else "Best matching passage"
            elif heading not in sections and levels[heading] == "closest":
                sections[heading] = Section(heading, [Block("uncited", [Line(CLOSEST_PART_TEXT)])])
            section = sections.setdefault(heading, Section(heading, []))
            # Consecutive quotes from the same location share one label.
            source_id = extract.passage.source_id
            label = format_location(extract.passage, self._context.sources[source_id])
            block = build_quote_block(
                extract.passage, "" if previous_location == (heading, source_id, label) else label
            )
            section.blocks.append(replace(block, lines=_join_split_clauses(block.lines)))
            previous_location = heading, source_id, label
        intro_sections = [Section(None, [Block("uncited", [Line(intro)])])] if sections else []
        return ReportBody(STRATEGY_NAME, [*intro_sections, *sections.values()], METHOD_TEXT)

    def _select_quotes(self, state: ResearchState, max_words: int) -> list[SelectedQuote]:
        """Return the ranked quotes and the excerpts' passages that fit, in the order of the questions."""
        max_words = max(max_words, 20)
        questions = list(state.rankings)
        # The parts of a question that are not excerpts share the remaining words.
        part_words = max_words // max(1, len(questions) - 1)
        quotes = [
            quote
            for question, excerpt in state.excerpts.items()
            for quote in _quote_excerpt(question, excerpt, part_words, self._context.sources)
        ]
        rankings = {key: ranking for key, ranking in state.rankings.items() if key not in state.excerpts}
        if state.excerpts and questions[0] in rankings:
            rankings[questions[0]] = replace(rankings[questions[0]], hits=[])
        ranked_words = max(20, max_words - part_words * len(state.excerpts))
        quotes += select_quotes(rankings, ranked_words, self._request.max_sources)
        return sorted(quotes, key=lambda quote: questions.index(quote.question))


def _describe_result(state: ResearchState, question: str) -> str:
    """Return the report's first line."""
    if not (excerpt := state.excerpts.get(question)):
        return describe_level(state.rankings)
    if excerpt.kind == "summary":
        return "The main points are quoted verbatim."
    return " ".join(
        filter(None, [f"Matching {excerpt.kind} found: {len(excerpt.passages)}.", excerpt.limitation])
    )


def _quote_excerpt(
    question: str, excerpt: Excerpt, max_words: int, sources: Mapping[str, Source]
) -> list[SelectedQuote]:
    """Return as many passages of `excerpt` as fit in `max_words` with their labels, and at least one."""
    quotes: list[SelectedQuote] = []
    previous_label = None
    for passage in excerpt.passages:
        label = format_location(passage, sources[passage.source_id])
        max_words -= count_displayed_words(passage.text) + MARKUP_WORDS_PER_QUOTE
        max_words -= count_words(label) if label != previous_label else 0
        if quotes and max_words < 0:
            break
        quotes.append(SelectedQuote(question, passage))
        previous_label = label
    return quotes


def _join_split_clauses(lines: list[Line]) -> list[Line]:
    """Rejoin clauses with a hanging indent, whose first line is split off like a defined term."""
    joined_lines: list[Line] = []
    for line in lines:
        if (
            joined_lines
            and joined_lines[-1].style == line.style == "paragraph"
            and is_wrapped_clause_line(joined_lines[-1].text)
        ):
            line = replace(line, text=f"{joined_lines.pop().text} {line.text}")
        joined_lines.append(line)
    return joined_lines
