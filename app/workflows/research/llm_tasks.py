"""The LLM tasks of a research run, and the schema of each one's output.

Class names, field names and docstrings are sent to the LLM, so these classes have comments instead.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from app.engine.calls.budget import BudgetStage
from app.engine.calls.llm import LlmTask
from app.workflows.common import claim_verifier
from app.workflows.common.prompt_builder import read_prompt

PROMPTS_DIRECTORY = Path(__file__).with_name("prompts")


def _require_all_fields(schema: dict[str, Any]) -> None:
    schema["required"] = list(schema["properties"])
    for field_schema in schema["properties"].values():
        field_schema.pop("default", None)


# Strict output modes need every field to be required, but an LLM without one may omit those with defaults.
class LlmOutput(BaseModel):
    model_config = ConfigDict(json_schema_extra=_require_all_fields)


class TableQuery(LlmOutput):
    table: str
    sql: str


class PlannedSubQuestion(LlmOutput):
    question: str
    query: str
    heading: str = ""
    documents: list[int] = []
    whole: bool = False
    table_queries: list[TableQuery] = []


class ResearchPlan(LlmOutput):
    brief: str
    simple: bool = False
    angles: list[PlannedSubQuestion]


class Sentence(LlmOutput):
    text: str
    cites: list[str]
    calculations: list[str] = []
    judgement: bool = False


class ReportedFinding(LlmOutput):
    angle: int
    text: str
    cites: list[str]
    calculations: list[str] = []


class ReportedConflict(LlmOutput):
    sides: list[Sentence]


class ReportedGap(LlmOutput):
    description: str
    query: str | None
    essential: bool = True


# `action` is not an enum, so that an unknown one is skipped and does not invalidate the whole output.
class Action(LlmOutput):
    action: str
    target: str | None = None
    text: str | None = None


class Analysis(LlmOutput):
    findings: list[ReportedFinding]
    conflicts: list[ReportedConflict]
    gaps: list[ReportedGap]
    actions: list[Action] = []


class OutlinedSection(LlmOutput):
    heading: str
    purpose: str = ""
    findings: list[int]
    table: bool
    queries: list[str] = []


class Outline(LlmOutput):
    answer: list[int]
    thesis: str = ""
    sections: list[OutlinedSection]


class Paragraph(LlmOutput):
    style: str = "prose"
    sentences: list[Sentence]


class Row(LlmOutput):
    cells: list[str]
    cites: list[str]
    calculations: list[str] = []
    judgement: bool = False


class Table(LlmOutput):
    columns: list[str]
    rows: list[Row]
    chart: str | None = None


class WrittenSection(LlmOutput):
    paragraphs: list[Paragraph]
    table: Table | None
    closed_gaps: list[int] = []


class Repair(claim_verifier.Repair, LlmOutput):
    calculations: list[str] = []

    def list_expressions(self) -> list[str]:
        return self.calculations


class Repairs(LlmOutput):
    repairs: list[Repair]


def _read_prompt(name: str) -> str:
    return read_prompt(PROMPTS_DIRECTORY / f"{name}.md")


PLAN_TASK = LlmTask("plan", _read_prompt("plan"), ResearchPlan, BudgetStage.PLAN, 1200, role="plan")
ANALYSIS_TASK = LlmTask(
    "analysis", _read_prompt("analysis"), Analysis, BudgetStage.RESEARCH, 4500, role="read"
)
OUTLINE_TASK = LlmTask("outline", _read_prompt("outline"), Outline, BudgetStage.WRITE, 1800)
SECTION_TASK = LlmTask("section", _read_prompt("section"), WrittenSection, BudgetStage.WRITE, 1200)
ANSWER_TASK = replace(SECTION_TASK, system_prompt=_read_prompt("answer"))
SUPPORT_TASK = replace(claim_verifier.SUPPORT_TASK, system_prompt=_read_prompt("support"))
REPAIR_TASK = LlmTask("repair", _read_prompt("repair"), Repairs, BudgetStage.VERIFY, 2500, role="check")
