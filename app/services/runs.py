"""The service for the lifecycle of runs."""

import json
from datetime import timedelta
from hashlib import sha256
from typing import Any

from app.engine.coordination.keyed_locks import KeyedLocks
from app.engine.dependencies import EngineDependencies
from app.engine.scheduling.dispatcher import Dispatcher
from app.engine.status.registry import StatusRegistry
from app.errors import Conflict, InvalidInput
from app.schemas.base import get_utc_now
from app.schemas.requests import ResearchRequest, RunRequest
from app.schemas.status import ACTIVE_STATES, Input, InputRequest, Kind, Option, RunPage, State, Status
from app.services.collections import build_collection_not_found_error
from app.services.status import StatusService, build_run_not_found_error
from app.store import collections, runs


class RunService:
    """Starts, lists, cancels, resumes and deletes runs on behalf of their owners."""

    def __init__(
        self,
        dependencies: EngineDependencies,
        dispatcher: Dispatcher,
        registry: StatusRegistry,
        status_service: StatusService,
    ) -> None:
        self._dependencies = dependencies
        self._database = dependencies.database
        self._dispatcher = dispatcher
        self._registry = registry
        self._status_service = status_service
        self._request_locks = KeyedLocks()
        self.author_name = dependencies.llm_clients.main.name if dependencies.llm_clients else "extractive"

    async def start_run(
        self, owner: str, kind: Kind, request: RunRequest, idempotency_key: str | None
    ) -> Status:
        return await self._find_or_submit_run(owner, kind, request, idempotency_key, rerun_of=None)

    async def start_response_run(
        self,
        owner: str,
        request: ResearchRequest,
        options: dict[str, Any],
        idempotency_key: str | None,
        retry_window_seconds: float,
    ) -> Status:
        """Start a research run for the Responses API, and store `options` with it.

        A retry without `idempotency_key` returns the run that an identical request started within the last
        `retry_window_seconds`.
        """
        request_hash = _hash_request("research", None, request, options)
        # The first attempt may still be storing its run.
        async with self._request_locks[f"{owner}:{request_hash}"]:
            if retry_window_seconds and not idempotency_key:
                since = get_utc_now() - timedelta(seconds=retry_window_seconds)
                if run := await self._database.execute_read(
                    runs.find_latest_run_by_request_hash, owner, request_hash, since
                ):
                    return await self._get_status(owner, run.id)
            return await self._find_or_submit_run(owner, "research", request, idempotency_key, None, options)

    async def repeat_run(self, owner: str, run_id: str, idempotency_key: str | None) -> Status:
        """Start a new run with the request of `run_id`, bypassing the search cache."""
        run = await self.get_run(owner, run_id)
        request = self._dispatcher.workflows[run.kind].request_type.model_validate(run.request)
        return await self._find_or_submit_run(owner, run.kind, request, idempotency_key, rerun_of=run_id)

    async def list_runs(
        self, owner: str, kind: Kind | None, state: State | None, cursor: str | None, limit: int
    ) -> RunPage:
        rows = await self._database.execute_read(runs.list_runs, owner, kind, state, cursor, limit + 1)
        items = []
        for row in rows[:limit]:
            # The in-memory tracker has newer progress and poll counts than the row.
            tracker = self._registry.peek_tracker(row.id)
            has_same_status = tracker and tracker.state.status == row.status
            items.append(
                row.model_copy(update=dict(tracker.to_status())) if tracker and has_same_status else row
            )
        return RunPage(items=items, next_cursor=items[-1].id if len(rows) > limit else None)

    async def get_run(self, owner: str, run_id: str) -> runs.Run:
        run = await self._database.execute_read(runs.get_run, run_id)
        if not run or run.owner != owner:
            raise build_run_not_found_error()
        return run

    async def get_request(self, owner: str, run_id: str) -> dict[str, Any]:
        return (await self.get_run(owner, run_id)).request

    async def cancel_run(self, owner: str, run_id: str) -> Status:
        await self._status_service.get_tracker(owner, run_id)
        await self._dispatcher.cancel_run(run_id)
        status = await self._get_status(owner, run_id)
        if status.status != "cancelled":
            raise Conflict("run_finished", f"The run has already ended: it is {status.status}.")
        return status

    async def resume_run(self, owner: str, run_id: str) -> Status:
        if not await self._dispatcher.resume_run(await self.get_run(owner, run_id)):
            state = (await self._get_status(owner, run_id)).status
            message = f"The run is {state}. Only a failed or cancelled run can be resumed."
            raise Conflict("run_not_resumable", message)
        return await self._get_status(owner, run_id)

    async def submit_input(self, owner: str, run_id: str, user_input: Input) -> Status:
        input_request = (await self._get_status(owner, run_id)).input_request
        if not input_request or not await self._dispatcher.submit_input(
            run_id, _apply_user_input(input_request, user_input)
        ):
            raise Conflict("no_input_awaited", "The run is not waiting for input.")
        return await self._get_status(owner, run_id)

    async def recover_orphaned_run(self, owner: str, run_id: str) -> None:
        """Recover the run if it is active but orphaned.

        Call this before waiting for a run: without a server, nothing else recovers it.
        """
        if (await self._get_status(owner, run_id)).status in ACTIVE_STATES:
            await self._dispatcher.recover_orphaned_run(run_id)

    async def delete_run(self, owner: str, run_id: str) -> None:
        await self._status_service.get_tracker(owner, run_id)
        await self._dispatcher.delete_run(run_id)
        await self._database.truncate_wal()

    async def _find_or_submit_run(
        self,
        owner: str,
        kind: Kind,
        request: RunRequest,
        idempotency_key: str | None,
        rerun_of: str | None,
        response_options: dict[str, Any] | None = None,
    ) -> Status:
        request_hash = _hash_request(kind, rerun_of, request, response_options)
        # A retry returns its existing run even if the request could no longer start one.
        run = (
            await self._database.execute_read(runs.find_run_by_idempotency_key, owner, idempotency_key)
            if idempotency_key
            else None
        )
        if not run:
            if isinstance(request, ResearchRequest):
                request = await self._resolve_research_request(owner, request)
            await self._check_sources(owner, kind, request)
            run = await self._dispatcher.submit_run(
                owner, kind, request, idempotency_key, request_hash, bool(rerun_of), response_options
            )
        if run.request_hash != request_hash:
            raise Conflict(
                "idempotency_conflict", "This Idempotency-Key was already used with another request."
            )
        return await self._get_status(owner, run.id)

    async def _resolve_research_request(self, owner: str, request: ResearchRequest) -> ResearchRequest:
        """Validate `request` against the configuration and its parent run, and fill in inherited fields.

        A follow-up inherits the parent's collections and `web` setting, unless it specifies its own sources.
        """
        if request.instructions and not self._dependencies.llm_clients:
            raise InvalidInput("needs_model", "instructions: requires an LLM, but CITEWELL_MODEL is not set.")
        if not request.follow_up_of:
            return request
        parent_run = await self.get_run(owner, request.follow_up_of)
        if (await self._get_status(owner, parent_run.id)).status != "completed":
            raise Conflict("run_not_finished", "follow_up_of: only a completed run can be followed up.")
        if request.model_fields_set & {"collections", "urls"}:
            return request
        collection_names = [
            name
            for name in parent_run.request["collections"]
            if await self._database.execute_read(collections.find_collection, owner, name)
        ]
        web = request.web if "web" in request.model_fields_set else parent_run.request["web"]
        return request.model_copy(update={"collections": collection_names, "web": web})

    async def _check_sources(self, owner: str, kind: Kind, request: RunRequest) -> None:
        """Raise if `request` names an unknown collection or has no usable source."""
        for name in request.collections:
            if not await self._database.execute_read(collections.find_collection, owner, name):
                raise build_collection_not_found_error(name)
        if not request.has_explicit_sources():
            if not request.web:
                raise InvalidInput("no_sources", "No sources: set collections or urls, or set web to true.")
            if not self._dispatcher.workflows[kind].select_providers(self._dependencies.providers):
                raise InvalidInput(
                    "no_sources",
                    "No search provider is enabled. Set collections, urls or CITEWELL_SEARCH_PROVIDERS.",
                )

    async def _get_status(self, owner: str, run_id: str) -> Status:
        return (await self._status_service.get_tracker(owner, run_id)).to_status()


def _hash_request(
    kind: Kind, rerun_of: str | None, request: RunRequest, options: dict[str, Any] | None
) -> str:
    return sha256(json.dumps([kind, rerun_of, request.model_dump(mode="json"), options]).encode()).hexdigest()


def _apply_user_input(input_request: InputRequest, user_input: Input) -> InputRequest:
    """Return `input_request` with only the options that `user_input` selects, approves or supplies."""
    field_names = user_input.model_dump(exclude_none=True).keys()
    if input_request.kind == "approve_plan":
        if field_names not in ({"approve"}, {"plan"}):
            raise InvalidInput("invalid_request", "Send either approve: true or an edited plan.")
        return input_request.model_copy(update={"options": user_input.plan or input_request.options})
    options = [option for option in input_request.options if isinstance(option, Option)]
    selected_options = [
        option for index, option in enumerate(options) if user_input.option in (index, option.website)
    ]
    if field_names != {"option"} or not selected_options:
        raise InvalidInput(
            "invalid_request", "Send option: the zero-based index or the website of one of the options."
        )
    return input_request.model_copy(update={"options": selected_options[:1]})
