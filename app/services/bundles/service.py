"""The service for bundle export and import."""

import asyncio
from typing import Any

from app.engine.dependencies import RunConfig
from app.engine.durability.audit import AuditSink
from app.errors import Conflict
from app.schemas.base import get_utc_now
from app.schemas.bundle import Bundle, BundledSource
from app.schemas.report_tree import RunOutput
from app.schemas.results import Citation, Result, Source
from app.schemas.status import Progress, RunState, Status, Usage
from app.services.bundles.serialization import iter_instances, serialize_bundle
from app.services.results import ResultService
from app.services.status import StatusService, build_run_not_found_error
from app.store import bundles, runs
from app.store.database import Database
from app.store.journal import JournalEntries
from app.store.texts import StoredText
lazy from app.services.bundles.verifier import (
    AcceptedBundle,
    BundleVerificationError,
    accept_bundle,
    verify_bundle,
)


class BundleService:
    """Exports a completed run as a bundle, and imports a verified bundle as a run."""

    def __init__(
        self,
        database: Database,
        audit: AuditSink,
        status_service: StatusService,
        result_service: ResultService,
    ) -> None:
        self._database = database
        self._audit = audit
        self._status_service = status_service
        self._result_service = result_service

    async def export_bundle(self, owner: str, run_id: str) -> bytes:
        output = await self._result_service.get_output(owner, run_id)
        result = output.result
        source_ids = [source.id for source in result.sources] + [
            citation.source_id for citation in iter_instances(Citation, result)
        ]
        sources = await self._database.execute_read(
            bundles.load_run_sources, run_id, list(dict.fromkeys(source_ids))
        )
        if not (run := await self._database.execute_read(runs.get_run, run_id)):
            raise build_run_not_found_error()
        return await asyncio.to_thread(_build_bundle_json, run.request, output, sources)

    async def import_bundle(self, owner: str, data: bytes, idempotency_key: str | None) -> Status:
        """Verify the bundle in `data`, and store it as a completed run of `owner`."""
        run, state, entries = await asyncio.to_thread(self._build_imported_run, owner, data, idempotency_key)
        stored_run = await self._database.execute_write(bundles.create_imported_run, run, state, entries)
        if stored_run.request_hash != run.request_hash:
            raise Conflict(
                "idempotency_conflict", "This Idempotency-Key was already used with another request."
            )
        return (await self._status_service.get_tracker(owner, stored_run.id)).to_status()

    def _build_imported_run(
        self, owner: str, data: bytes, idempotency_key: str | None
    ) -> tuple[runs.Run, RunState, JournalEntries]:
        """Verify the bundle in `data`, and return the run, state and journal entries to store."""
        accepted = accept_bundle(data)
        bundle = accepted.bundle
        run = runs.Run(
            id=runs.generate_run_id(),
            owner=owner,
            kind=bundle.result.kind,
            request=bundle.request,
            config=RunConfig().model_dump() | {"imported": True},
            idempotency_key=idempotency_key,
            request_hash=bundle.digest,
            worker_id=bundles.IMPORT_WORKER_ID,
            created_at=get_utc_now(),
        )
        state = _build_completed_state(run, bundle)
        event = self._audit.serialize_event(state, 1, "run_imported", "info", {"digest": bundle.digest})
        entries = JournalEntries(
            events=[(1, event, state.model_dump_json())],
            texts=[StoredText.from_text(source.text) for source in bundle.sources],
            sources=[Source(**source.model_dump(exclude={"text"})) for source in bundle.sources],
            output=RunOutput(_build_imported_result(accepted, run.id), accepted.report_tree),
        )
        return run, state, entries


def _build_bundle_json(
    request: dict[str, Any], output: RunOutput, sources: list[tuple[Source, StoredText]]
) -> bytes:
    bundled_sources = [BundledSource(**dict(source), text=text.to_text()) for source, text in sources]
    data = serialize_bundle(request, output.result, output.report_tree, bundled_sources)
    if output.report_tree.is_converted:
        # A report of 0.1.0 may fail newer checks or differ from its rendering. It imports only as version 1.
        try:
            verify_bundle(data)
        except BundleVerificationError:
            return serialize_bundle(request, output.result, None, bundled_sources)
    return data


def _build_imported_result(accepted: AcceptedBundle, run_id: str) -> Result:
    """Return the bundle's result marked as imported. Its unverified claims lose their `checks` in place."""
    result = accepted.bundle.result
    run_config = result.run_config | {"imported": True}
    run_config.pop("unverified_claims", None)
    reasons = {}
    for claim, reason in accepted.unverified_claims:
        claim.checks.clear()
        reasons[claim.text] = reason
    if reasons:
        run_config["unverified_claims"] = [
            {"text": text, "reason": reason} for text, reason in reasons.items()
        ]
    return result.model_copy(update={"id": run_id, "run_config": run_config})


def _build_completed_state(run: runs.Run, bundle: Bundle) -> RunState:
    """Return the state of an imported run. Its usage is zero; the result keeps the original run's usage."""
    result = bundle.result
    return RunState(
        id=run.id,
        kind=run.kind,
        status="completed",
        outcome=result.outcome,
        progress=Progress(sources=len(bundle.sources), findings=len(result.findings), gaps=len(result.gaps)),
        usage=Usage(cost_usd=0),
        created_at=run.created_at,
        updated_at=run.created_at,
        finished_at=run.created_at,
    )
