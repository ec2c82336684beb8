"""The service for the output of runs."""

import asyncio
from datetime import date
from typing import Any, Literal

from pydantic_core import from_json

from app.errors import Conflict, NotFound
from app.schemas.debate import DebateResult
from app.schemas.report_tree import ReportTree, RunOutput
from app.schemas.results import Result, SourceText
from app.services.status import StatusService, build_run_not_found_error
from app.store import runs
from app.store.database import Database
lazy from app.reports import docx, html
lazy from app.reports.export import prepare_export


class ResultService:
    """Reads a run's result, report, sources and audit log on behalf of its owner."""

    def __init__(self, database: Database, status_service: StatusService) -> None:
        self._database = database
        self._status_service = status_service

    async def get_result_json(self, owner: str, run_id: str) -> bytes:
        """Return the stored result as JSON, or raise `Conflict` with the reason if the run has not
        completed.
        """
        state = (await self._status_service.get_tracker(owner, run_id)).state
        if state.error:
            raise Conflict("run_failed", f"The run failed ({state.error.code}): {state.error.message}")
        if state.status == "cancelled":
            raise Conflict("run_cancelled", "The run was cancelled. It can be resumed.")
        if state.input_request:
            hint = "POST the answer to its `input_request` to the run's /input route."
            raise Conflict("run_not_finished", f"The run is waiting for input. {hint}")
        if state.status != "completed":
            raise Conflict(
                "run_not_finished", f"The run is {state.status}. Poll its status until it has completed."
            )
        if not (result_json := await self._database.execute_read(runs.get_result_json, run_id)):
            raise build_run_not_found_error()
        return result_json

    async def get_result(self, owner: str, run_id: str) -> Result:
        return await asyncio.to_thread(_parse_result, await self.get_result_json(owner, run_id))

    async def get_output(self, owner: str, run_id: str) -> RunOutput:
        """Return the result with its report tree."""
        result = await self.get_result(owner, run_id)
        if not (tree_json := await self._database.execute_read(runs.get_report_tree_json, run_id)):
            raise build_run_not_found_error()
        return RunOutput(result, ReportTree.model_validate_json(tree_json))

    async def get_markdown(self, owner: str, run_id: str) -> str:
        return str(from_json(await self.get_result_json(owner, run_id))["report"])

    async def export_document(self, owner: str, run_id: str, format: Literal["html", "docx"]) -> bytes:
        output = await self.get_output(owner, run_id)
        state = (await self._status_service.get_tracker(owner, run_id)).state
        return await asyncio.to_thread(_render_document, output, format, state.updated_at.date())

    async def get_source(self, owner: str, run_id: str, source_id: str) -> SourceText:
        await self._status_service.get_tracker(owner, run_id)
        if not (
            source_and_text := await self._database.execute_read(runs.get_source_with_text, run_id, source_id)
        ):
            raise NotFound("source_not_found", f"Run {run_id} has no source with this ID.")
        result_json = await self._database.execute_read(runs.get_result_json, run_id)
        source_numbers = (
            {source["id"]: source["number"] for source in from_json(result_json)["sources"]}
            if result_json
            else {}
        )
        return SourceText(
            **dict(source_and_text[0]), text=source_and_text[1], number=source_numbers.get(source_id)
        )

    async def get_audit_log(self, owner: str, run_id: str) -> bytes:
        """Return the audit log as JSON Lines."""
        await self._status_service.get_tracker(owner, run_id)
        return b"".join(
            line + b"\n" for line in await self._database.execute_read(runs.list_audit_lines, run_id)
        )

    async def list_audit_events(self, owner: str, run_id: str, after_event_id: int) -> list[dict[str, Any]]:
        """Return the audit events whose `event_id` is greater than `after_event_id`."""
        await self._status_service.get_tracker(owner, run_id)
        return list(
            map(from_json, await self._database.execute_read(runs.list_audit_lines, run_id, after_event_id))
        )


def _parse_result(result_json: bytes) -> Result:
    content = from_json(result_json)
    return (DebateResult if content["kind"] == "debate" else Result).model_validate(content)


def _render_document(output: RunOutput, format: Literal["html", "docx"], report_date: date) -> bytes:
    render = html.render_html if format == "html" else docx.render_docx
    return render(prepare_export(output, report_date))
