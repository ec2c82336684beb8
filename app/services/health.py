"""The service for readiness checks and metrics."""

from prometheus_client import generate_latest

from app.metrics import REGISTRY, RUNS_QUEUED
from app.store import queue
from app.store.database import Database


class HealthService:
    """Checks database connectivity and renders Prometheus metrics."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def is_ready(self) -> bool:
        return await self._database.is_reachable()

    async def render_metrics(self) -> bytes:
        if await self.is_ready():
            RUNS_QUEUED.set(await self._database.execute_read(queue.count_queued_runs))
        return generate_latest(REGISTRY)
