"""Plans a research run with an LLM, from the question, the instructions and a catalog of the documents."""

from dataclasses import dataclass, field, replace

from app.engine.calls.catalog import Catalog, CatalogEntry
from app.engine.calls.llm import LlmCaller
from app.engine.calls.llm_output import InvalidLlmOutput
from app.engine.context import Context
from app.engine.durability.steps import gather_or_raise
from app.schemas.requests import ResearchRequest
from app.workflows.common.claims import clean_uncited_text
from app.workflows.common.prompt_builder import quote_value
from app.workflows.research.llm_tasks import PLAN_TASK, ResearchPlan, TableQuery
from app.workflows.research.prompt_lines import format_request, normalize_query, take_lines
from app.workflows.research.source_reader import SourceReader
from app.workflows.research.state import Plan, SubQuestion

MAX_CATALOG_ENTRIES = 200
MAX_CATALOG_TOKENS = 6000
MAX_ENTRIES_WITH_OPENING = 40
MAX_CATALOG_SHEETS = 4
MAX_DOCUMENTS_PER_SUB_QUESTION = 40
_MAX_NAME_CHARACTERS = 120


@dataclass(slots=True)
class Planner:
    """After `create_plan`, `catalog` and `table_queries` (by sub-question) are set."""

    context: Context
    llm: LlmCaller
    request: ResearchRequest
    reader: SourceReader
    parent_subject: str | None
    catalog: Catalog = field(default_factory=lambda: Catalog([], is_complete=True))
    table_queries: dict[str, list[TableQuery]] = field(default_factory=dict)

    async def create_plan(self, max_sub_questions: int) -> Plan:
        """Return the plan. A run that searches the web and has private input also gets a `public_plan`."""
        request = self.request
        if request.collections:
            self.catalog = await self.context.catalog.load_catalog(request.collections, MAX_CATALOG_ENTRIES)
        public_lines = [f"Question: {quote_value(request.question)}"]
        # A plan that the user approves is the one whose queries are sent, so it must be public.
        if request.web and (request.approve_plan or not (request.collections or request.instructions)):
            return await self._generate_plan(public_lines, max_sub_questions, is_public=True)
        private_lines = [*await self._describe_catalog(), *format_request(request)]
        calls = [self._generate_plan(private_lines, max_sub_questions, is_public=False)]
        if request.web:
            calls.append(self._generate_plan(public_lines, max_sub_questions, is_public=True))
        plan, *public_plans = await gather_or_raise(calls)
        return replace(plan, public_plan=public_plans[0] if public_plans else None)

    async def _describe_catalog(self) -> list[str]:
        if not (entries := self.catalog.entries):
            return []
        max_tokens = min(
            MAX_CATALOG_TOKENS, self.llm.get_evidence_token_budget(PLAN_TASK, self.request.user_input) // 3
        )
        has_openings = len(entries) <= MAX_ENTRIES_WITH_OPENING
        lines = take_lines(
            (_format_entry(n, entry, has_openings) for n, entry in enumerate(entries, 1)), max_tokens
        )
        is_complete = self.catalog.is_complete and len(lines) == len(entries)
        sheet_ids = [entry.source_id for entry in entries if entry.is_tabular][:MAX_CATALOG_SHEETS]
        await self.context.catalog.add_documents(self.request.collections, sheet_ids)
        table_lines = take_lines(await self.reader.describe_tables(sheet_ids), max_tokens)
        return [
            "Catalog of all the documents:" if is_complete else "Catalog of some of the documents:",
            *lines,
            *(["Tables:", *table_lines] if table_lines else []),
        ]

    async def _generate_plan(self, lines: list[str], max_sub_questions: int, is_public: bool) -> Plan:
        def validate_plan(output: ResearchPlan) -> None:
            if not any(clean_uncited_text(item.question) for item in output.angles):
                raise InvalidLlmOutput("give at least one angle")

        if self.parent_subject:
            lines = [f"This follows up research on: {quote_value(self.parent_subject)}", *lines]
        lines = [
            *lines,
            f"Today is {self.context.created_at.date()}.",
            f"Give at most {max_sub_questions} angles.",
        ]
        output = await self.llm.generate_output(PLAN_TASK, "\n".join(lines), validate_plan)
        items = {question: item for item in output.angles if (question := clean_uncited_text(item.question))}
        ids_by_number = {} if is_public else dict(enumerate((e.source_id for e in self.catalog.entries), 1))
        sub_questions = []
        for question, item in list(items.items())[:max_sub_questions]:
            source_ids = [ids_by_number[n] for n in dict.fromkeys(item.documents) if n in ids_by_number]
            sub_questions.append(
                SubQuestion(
                    question,
                    normalize_query(item.query) or question,
                    item.heading,
                    tuple(source_ids[:MAX_DOCUMENTS_PER_SUB_QUESTION]),
                    item.whole,
                )
            )
            if not is_public:
                self.table_queries[question] = item.table_queries
        return Plan(clean_uncited_text(output.brief), sub_questions, output.simple)


def _format_entry(number: int, entry: CatalogEntry, has_opening: bool) -> str:
    names = dict.fromkeys(name[:_MAX_NAME_CHARACTERS] for name in (entry.filename, entry.title) if name)
    details = [
        *map(quote_value, names),
        entry.published_at and entry.published_at.isoformat(),
        f"{entry.pages} pages" if entry.pages else f"{entry.byte_count:,} bytes",
        has_opening and f"begins {quote_value(entry.opening)}",
    ]
    return f"{number}. {', '.join(detail for detail in details if detail)}"
