"""Maps a run to a Responses API response."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.reports.markdown import render_markdown
from app.schemas import responses as api
from app.schemas.report_tree import RunOutput
from app.schemas.results import Result
from app.schemas.status import TERMINAL_STATES, RunState

_PHASE_DESCRIPTIONS = {
    "plan": "Planning the research",
    "gather": "Gathering sources",
    "analyse": "Reading the evidence",
    "refine": "Searching for what is missing",
    "write": "Writing the report",
    "verify": "Checking each claim against its source",
}


@dataclass(frozen=True, slots=True)
class ResponseMapper:
    """Builds the response objects and output items of one run."""

    run_id: str
    created_at: int
    author: str
    options: api.ResponseOptions
    base_url: str

    def build_active_response(self, status: str) -> api.ResponseObject:
        """Return the response, without output, for a run whose `status` is not terminal."""
        return self._build_response_object(status="queued" if status == "queued" else "in_progress")

    def build_response(
        self, state: RunState, output: Sequence[api.OutputItem], run_output: RunOutput | None
    ) -> api.ResponseObject:
        if state.status not in TERMINAL_STATES:
            return self.build_active_response(state.status)
        usage, error = state.usage, state.error
        return self._build_response_object(
            status=state.status,
            outcome=state.outcome,
            model=run_output.result.author if run_output else self.author,
            completed_at=int(state.updated_at.timestamp()) if state.status == "completed" else None,
            output=output,
            error=error
            and api.ResponseError(
                code="rate_limit_exceeded" if error.code.endswith("rate_limited") else "server_error",
                message=f"{error.message} ({error.code})",
            ),
            usage=api.TokenUsage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                total_tokens=usage.input_tokens + usage.output_tokens,
            ),
        )

    def map_audit_event(self, event: Mapping[str, Any]) -> api.OutputItem | None:
        """Return the output item for the audit `event`, or None if it has no equivalent."""
        item_id, data = f"{self._item_id_suffix}_{event['event_id']}", event["data"]
        if event["event_type"] == "search":
            search_sources = [api.SearchSource(url=url) for url in data["urls"]]
            sources = search_sources if self._should_include("web_search_call.action.sources") else None
            action = api.SearchAction(query=data["query"], queries=[data["query"]], sources=sources)
            return api.WebSearchCall(id=f"ws_{item_id}", action=action)
        if (
            event["event_type"] == "phase_started"
            and self.options.reasoning
            and self.options.reasoning.summary
        ):
            round_suffix = f", round {event['iteration']}" if event["phase"] in ("analyse", "refine") else ""
            text = f"{_PHASE_DESCRIPTIONS.get(event['phase'], event['phase'].capitalize())}{round_suffix}."
            return api.ReasoningItem(id=f"rs_{item_id}", summary=[api.SummaryText(text=text)])
        return None

    def iter_result_items(self, run_output: RunOutput | None) -> Iterator[api.OutputItem]:
        """Yield the final output items: a file search call if the run used collections, then the report."""
        if not run_output:
            return
        result = run_output.result
        if result.run_config.get("collections"):
            yield api.FileSearchCall(
                id=f"fs_{self._item_id_suffix}",
                queries=[sub_question.question for sub_question in result.coverage],
                results=_build_file_search_results(result)
                if self._should_include("file_search_call.results")
                else None,
            )
        sources = {source.number: source for source in result.sources}
        source_url_prefix = f"{self.base_url}v1/runs/{self.run_id}/sources/"
        markdown = render_markdown(run_output.report_tree, result.claims, result.sources)
        annotations = [
            api.UrlCitation(
                url=sources[marker.source_number].url or source_url_prefix + sources[marker.source_number].id,
                title=sources[marker.source_number].title,
                start_index=marker.start,
                end_index=marker.end,
                pages=list(marker.pages),
            )
            for marker in markdown.markers
        ]
        text = api.OutputText(text=markdown.text, annotations=annotations)
        yield api.OutputMessage(id=f"msg_{self._item_id_suffix}", content=[text])

    @property
    def _item_id_suffix(self) -> str:
        return self.run_id.removeprefix("run_")

    def _should_include(self, name: api.Include) -> bool:
        return name in (self.options.include or ())

    def _build_response_object(self, **fields: Any) -> api.ResponseObject:
        fields = dict(self.options) | {"tools": self.options.tools or [], "model": self.author} | fields
        return api.ResponseObject(id=self.run_id, created_at=self.created_at, **fields)


def _build_file_search_results(result: Result) -> list[api.FileSearchResult]:
    """Return one result for each distinct quote that `result` cites from an uploaded document."""
    sources_by_id = {source.id: source for source in result.sources}
    quotes = dict.fromkeys(
        (citation.source_id, citation.quote) for claim in result.claims for citation in claim.citations
    )
    return [
        api.FileSearchResult(file_id=source.document_id, filename=source.filename or source.title, text=quote)
        for source, quote in ((sources_by_id[source_id], quote) for source_id, quote in quotes)
        if source.document_id
    ]
