"""Delivers queued webhook events, retrying each until it is accepted or fails permanently."""

import asyncio
import logging
import random
from collections.abc import Mapping
from datetime import timedelta

from app.config import WebhookReceiver
from app.errors import CallFailed
from app.metrics import CALL_FAILURES
from app.providers.http.client import HttpClient
from app.providers.webhooks import ATTEMPT_TIMEOUT_SECONDS, post_event
from app.schemas.base import get_utc_now
from app.schemas.status import RunState
from app.schemas.webhooks import WebhookEvent
from app.store import webhooks
from app.store.database import Database
from app.store.webhooks import Delivery

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.5
MAX_CONCURRENT_DELIVERIES = 16
CLAIM_TIMEOUT_SECONDS = 2 * ATTEMPT_TIMEOUT_SECONDS  # After this, an attempt whose process died is repeated.
INITIAL_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 1, 3600
MAX_ATTEMPTS = 84  # About three days of retries.


class WebhookSender:
    """Polls the `deliveries` table and posts each due event to its owner's receiver."""

    def __init__(
        self, database: Database, client: HttpClient, receivers: Mapping[str, WebhookReceiver]
    ) -> None:
        self._database = database
        self._client = client
        self._receivers = receivers

    async def run_delivery_loop(self) -> None:
        """Deliver events until cancelled. Each owner has its own task, so a slow receiver delays no other."""
        tasks_by_owner: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as task_group:
            while True:
                try:
                    for owner in await self._database.execute_read(
                        webhooks.get_owners_with_due_deliveries, get_utc_now()
                    ):
                        if owner in self._receivers and (
                            owner not in tasks_by_owner or tasks_by_owner[owner].done()
                        ):
                            tasks_by_owner[owner] = task_group.create_task(self._send_due_deliveries(owner))
                except Exception:
                    logger.exception("The queue of webhook events could not be read.")
                await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _send_due_deliveries(self, owner: str) -> None:
        try:
            while deliveries := await self._database.execute_read(
                webhooks.list_due_deliveries, owner, get_utc_now(), MAX_CONCURRENT_DELIVERIES
            ):
                async with asyncio.TaskGroup() as task_group:
                    for delivery in deliveries:
                        task_group.create_task(self._attempt_delivery(owner, delivery))
        except Exception:
            logger.exception("Webhook events could not be sent and will be retried.")

    async def _attempt_delivery(self, owner: str, delivery: Delivery) -> None:
        if not await self._database.execute_write(
            webhooks.claim_delivery, delivery, get_utc_now() + timedelta(seconds=CLAIM_TIMEOUT_SECONDS)
        ):
            return
        event = _build_event(delivery)
        try:
            await post_event(self._client, self._receivers[owner], event.id, event.model_dump_json().encode())
        except CallFailed as failure:
            CALL_FAILURES.labels(failure.code).inc()
            message = f"Delivery of webhook event {event.id} for {owner} failed: {failure.message}."
            if failure.retryable and delivery.attempt_count + 1 < MAX_ATTEMPTS:
                delay_seconds = _compute_backoff(delivery.attempt_count, failure.retry_after)
                await self._database.execute_write(
                    webhooks.reschedule_delivery, delivery, get_utc_now() + timedelta(seconds=delay_seconds)
                )
                logger.warning("%s Retrying in %.0f s.", message, delay_seconds)
                return
            logger.error("%s The event is dropped.", message)
        await self._database.execute_write(webhooks.delete_delivery, delivery)


def _compute_backoff(previous_attempts: int, retry_after: float | None) -> float:
    """Return the seconds until the next attempt: exponential or `retry_after`, capped, with jitter."""
    backoff_seconds: float = INITIAL_BACKOFF_SECONDS * 2**previous_attempts
    return min(max(backoff_seconds, retry_after or 0), MAX_BACKOFF_SECONDS) * random.uniform(1, 1.1)


def _build_event(delivery: Delivery) -> WebhookEvent:
    state = RunState.model_validate_json(delivery.status_json)
    return WebhookEvent(
        id=f"evt_{state.id.removeprefix('run_')}_{delivery.event_id}",
        type=f"{'response' if delivery.is_response else 'run'}.{state.status}",
        timestamp=state.updated_at,
        created_at=int(state.updated_at.timestamp()),
        data=state,
    )
