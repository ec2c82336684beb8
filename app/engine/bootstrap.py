"""Builds the engine on SQLite or PostgreSQL, and registers its shutdown in reverse order."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from app.config import Settings
from app.engine.calls.response_cache import ResponseCache
from app.engine.calls.token_counts import TokenCountCache
from app.engine.context import Workflow
from app.engine.coordination.cluster import Cluster
from app.engine.coordination.data_directory import DataDirectory
from app.engine.dependencies import EngineDependencies
from app.engine.durability.audit import AuditSink
from app.engine.indexes.collections import CollectionIndexes
from app.engine.indexes.embeddings import CollectionEmbeddings
from app.engine.indexes.hybrid_ranker import HybridRanker
from app.engine.scheduling.dispatcher import MAX_QUEUED_RUNS, Dispatcher
from app.engine.scheduling.maintenance import run_maintenance_loop
from app.engine.scheduling.worker import Worker
from app.engine.status.registry import StatusRegistry
from app.engine.status.webhook_sender import WebhookSender
from app.providers.llm.client import create_llm_clients
from app.providers.registry import ProviderRegistry
from app.providers.retrieval_models.registry import RetrievalModels
from app.schemas.status import Kind
from app.store.database import Database
from app.store.postgres import PostgresBackend
from app.store.sqlite import SqliteBackend

# The queue is polled because other processes cannot signal this one. On SQLite, the only other processes are
# CLI commands that started before the server.
CLUSTER_POLL_INTERVAL_SECONDS, SQLITE_POLL_INTERVAL_SECONDS = 0.25, 30


@dataclass(frozen=True, slots=True)
class Engine:
    """The engine components that the services use."""

    dependencies: EngineDependencies
    status_registry: StatusRegistry
    dispatcher: Dispatcher


async def open_engine(
    stack: AsyncExitStack,
    settings: Settings,
    workflows: Mapping[Kind, Workflow],
    is_server: bool,
    server_url: str | None,
) -> Engine:
    """Build the engine and register its cleanup on `stack`.

    With `is_server` (a server or worker process), it claims any queued run. A CLI command executes only its
    own runs. On SQLite, `server_url` is published for CLI commands to connect to.
    """
    providers = ProviderRegistry(settings)
    stack.push_async_callback(providers.aclose)
    llm_clients = create_llm_clients(settings)

    data_directory = DataDirectory(settings)
    data_directory.register_process()
    stack.callback(data_directory.unregister_process)
    if is_server and not settings.postgres_url:
        data_directory.register_server(server_url)
    database = Database(
        PostgresBackend(settings.postgres_url)
        if settings.postgres_url
        else SqliteBackend(data_directory.database_path)
    )
    await database.open()
    stack.push_async_callback(database.close)
    cluster = Cluster(database, settings.worker_timeout_seconds) if settings.postgres_url else None
    if cluster:
        await stack.enter_async_context(cluster.join_cluster())
        providers.share_rate_limits(cluster.create_rate_limiter)

    token_counts = TokenCountCache(database, llm_clients) if llm_clients else None
    cache, indexes = (
        ResponseCache(database, settings, cluster),
        CollectionIndexes(database, data_directory.index_directory),
    )
    retrieval_models = RetrievalModels(settings)
    stack.push_async_callback(retrieval_models.aclose)
    embeddings = CollectionEmbeddings(database, indexes, retrieval_models, cluster, is_server)
    if embeddings.worker:
        _start_background_task(stack, embeddings.worker.run_embedding_loop())
    dependencies = EngineDependencies(
        database,
        AuditSink(settings),
        cache,
        indexes,
        embeddings,
        HybridRanker(indexes, embeddings, retrieval_models),
        providers,
        llm_clients,
        token_counts,
        settings.get_webhook_receivers(),
    )
    status_registry = StatusRegistry(database, settings.status_persistence_throttle_seconds)
    stack.push_async_callback(status_registry.flush_all_trackers)
    # A CLI command never polls the queue, so it needs capacity for every run that it submits.
    capacity = settings.max_running if is_server else MAX_QUEUED_RUNS
    worker = Worker(dependencies, status_registry, cluster or data_directory, workflows, capacity)
    stack.push_async_callback(worker.stop_all_runs)
    dispatcher = Dispatcher(
        dependencies, status_registry, worker, shared_queue=is_server and cluster is not None
    )
    if is_server:
        _start_background_task(
            stack,
            worker.run_poll_loop(CLUSTER_POLL_INTERVAL_SECONDS if cluster else SQLITE_POLL_INTERVAL_SECONDS),
        )
        _start_background_task(
            stack, run_maintenance_loop(dependencies, dispatcher, cluster, settings.retention_days)
        )
        if dependencies.webhook_receivers:
            _start_background_task(
                stack,
                WebhookSender(
                    database, providers.ssrf_safe_client, dependencies.webhook_receivers
                ).run_delivery_loop(),
            )
    return Engine(dependencies, status_registry, dispatcher)


def _start_background_task(stack: AsyncExitStack, coroutine: Coroutine[Any, Any, None]) -> None:
    """Run `coroutine` in a task that is cancelled and awaited when `stack` closes."""
    task = asyncio.create_task(coroutine)
    stack.push_async_callback(asyncio.wait, [task])
    stack.callback(task.cancel)
