"""Database access: pooled readers, and one writer that commits all pending writes in one transaction."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Concatenate

import stamina
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from app.errors import InvalidInput
from app.store.migrate import migrate_database
from app.store.postgres import PostgresBackend
from app.store.sqlite import SqliteBackend

# Long enough for a database server to restart: a billed response stays in memory until it can be stored.
OUTAGE_TIMEOUT_SECONDS = 120


@dataclass(frozen=True, slots=True)
class _PendingWrite:
    operation: Callable[[Connection], Any]
    exclusive: bool
    future: asyncio.Future[Any]


class Database:
    """Runs queries, which are plain functions of a connection, through `execute_read` or `execute_write`.

    A write is retried if the outcome of its commit is unknown, so each must be idempotent.
    """

    _writer: AsyncConnection

    def __init__(self, backend: SqliteBackend | PostgresBackend) -> None:
        self._backend = backend
        self._engine = backend.engine
        self._pending_writes: list[_PendingWrite] = []
        self._commit_task: asyncio.Task[None] | None = None
        self._writer_lock = asyncio.Lock()

    async def open(self) -> None:
        """Open the writer connection and migrate the database to the latest schema."""
        try:
            self._writer = await self._engine.connect()
        except DBAPIError as error:
            await self._engine.dispose()
            cause = str(error.orig).strip().partition("\n")[0].rpartition("failed: ")[2]
            raise InvalidInput("invalid_setting", f"The database cannot be opened: {cause}.") from None
        try:
            await self.execute_write(migrate_database)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        if self._commit_task:
            await self._commit_task
        await self._writer.close()
        await self._engine.dispose()

    async def is_reachable(self) -> bool:
        try:
            await self._run_query(lambda connection: connection.exec_driver_sql("SELECT 1"))
        except DBAPIError:
            return False
        return True

    async def execute_read[**P, T](
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        # Cancelling a query in progress would remove its connection from the pool.
        return await asyncio.shield(
            self._retry_transient_errors(lambda: self._run_query(lambda c: query(c, *args, **kwargs)))
        )

    async def execute_write[**P, T](
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return the result of `operation` once it is durable. Cancelling the caller does not cancel it."""
        return await asyncio.shield(
            self._enqueue_write(lambda connection: operation(connection, *args, **kwargs), True)
        )

    def enqueue_append[T](self, operation: Callable[[Connection], T]) -> asyncio.Future[T]:
        """Enqueue a non-exclusive write, and return a future that resolves once it is durable.

        `operation` must delete no text, and need no lock other than on the rows that it changes.
        """
        return self._enqueue_write(operation, False)

    async def truncate_wal(self) -> None:
        """Truncate the write-ahead log, which still contains the pages of deleted rows."""
        async with self._writer_lock:
            await self._writer.run_sync(self._backend.truncate_wal)

    async def _run_query[T](self, query: Callable[[Connection], T]) -> T:
        async with self._engine.connect() as connection:
            return await connection.run_sync(query)

    async def _retry_transient_errors[T](self, operation: Callable[[], Awaitable[T]]) -> T:
        try:
            return await operation()
        except DBAPIError as error:
            if not self._backend.is_transient_error(error):
                raise
        retry_caller = stamina.AsyncRetryingCaller(
            attempts=None, timeout=OUTAGE_TIMEOUT_SECONDS, wait_max=1, wait_jitter=0.1
        )
        return await retry_caller(self._backend.is_transient_error, operation)

    def _enqueue_write[T](self, operation: Callable[[Connection], T], exclusive: bool) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._pending_writes.append(_PendingWrite(operation, exclusive, future))
        self._commit_task = self._commit_task or asyncio.create_task(self._commit_pending_writes())
        return future

    async def _commit_pending_writes(self) -> None:
        while self._pending_writes:
            async with self._writer_lock:
                batch, self._pending_writes = self._pending_writes, []
                await self._commit_batch(batch)
        self._commit_task = None

    async def _commit_batch(self, batch: list[_PendingWrite]) -> None:
        try:
            values = await self._retry_transient_errors(
                lambda: self._writer.run_sync(self._run_transaction, batch)
            )
        except Exception as error:
            if len(batch) == 1 or self._backend.is_transient_error(error):
                for write in batch:
                    write.future.set_exception(error)
                return
            # Retry individually, so that one failing write does not fail the others in its transaction.
            for write in batch:
                await self._commit_batch([write])
        else:
            for write, value in zip(batch, values, strict=True):
                write.future.set_result(value)

    def _run_transaction(self, connection: Connection, batch: list[_PendingWrite]) -> list[Any]:
        try:
            self._backend.begin_transaction(connection, any(write.exclusive for write in batch))
            values = [write.operation(connection) for write in batch]
            connection.commit()
        except BaseException:
            connection.rollback()
            raise
        return values
