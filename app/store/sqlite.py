"""The SQLite backend."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, event
from sqlalchemy.ext.asyncio import create_async_engine

from app.store.sqlite_cursor import ExecutionContext

PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")


class SqliteBackend:
    """The engine and write locking for SQLite, where every write transaction is exclusive."""

    def __init__(self, path: Path) -> None:
        self.engine = create_async_engine(
            URL.create("sqlite+aiosqlite", database=str(path)),
            connect_args={"timeout": 30, "isolation_level": None},
            pool_reset_on_return=None,
            max_overflow=0,
            hide_parameters=True,  # Parameters contain users' text, and errors are logged.
        )
        self.engine.dialect.execution_ctx_cls = ExecutionContext
        event.listen(self.engine.sync_engine, "connect", _apply_pragmas)

    def begin_transaction(self, connection: Connection, exclusive: bool) -> None:
        # Acquire the write lock first: a read transaction that upgrades to a write cannot wait for another
        # process.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def is_transient_error(self, error: BaseException) -> bool:
        return False

    def truncate_wal(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _apply_pragmas(connection: Any, _: object) -> None:
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
