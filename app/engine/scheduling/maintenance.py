"""Periodic cleanup of expired runs, cache entries and leases, and of data deleted by other processes."""

import asyncio
import logging
from datetime import timedelta

from app.engine.coordination.cluster import Cluster
from app.engine.dependencies import EngineDependencies
from app.engine.scheduling.dispatcher import Dispatcher
from app.schemas.base import get_utc_now
from app.store import cache, originals, rejections, runs

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 60


async def run_maintenance_loop(
    dependencies: EngineDependencies,
    dispatcher: Dispatcher,
    cluster: Cluster | None,
    retention_days: float | None,
) -> None:
    while True:
        try:
            await _delete_expired_data(dependencies, dispatcher, retention_days)
            await dependencies.indexes.clean_up_indexes(sync_remote_changes=cluster is not None)
            await dependencies.embeddings.clean_up_vectors()
            if cluster:
                await cluster.delete_expired_leases()
        except Exception:
            logger.exception("Maintenance failed and will be retried.")
        await asyncio.sleep(INTERVAL_SECONDS)


async def _delete_expired_data(
    dependencies: EngineDependencies, dispatcher: Dispatcher, retention_days: float | None
) -> None:
    """Delete expired cache entries, data left by failed uploads, and the runs that ended more than
    `retention_days` ago.
    """
    expired_run_ids = (
        await dependencies.database.execute_read(
            runs.list_run_ids_ended_before, get_utc_now() - timedelta(retention_days)
        )
        if retention_days
        else []
    )
    for run_id in expired_run_ids:
        await dispatcher.delete_run(run_id)
    database = dependencies.database
    has_deleted_rows = await asyncio.gather(
        database.execute_write(cache.delete_expired_entries),
        database.execute_write(rejections.delete_orphaned_rejections),
        originals.delete_scheduled_originals(database),
    )
    if any(has_deleted_rows) or expired_run_ids:
        await database.truncate_wal()
