"""A DB-API cursor for SQLAlchemy that minimizes calls to aiosqlite.

Each aiosqlite call is a round trip to its thread, which costs more than most statements. SQLAlchemy's cursor
makes four: open, execute, fetch and close. This cursor makes only execute and fetch.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import aiosqlite
from sqlalchemy.dialects.sqlite.aiosqlite import SQLiteExecutionContext_aiosqlite
from sqlalchemy.util import await_


class _Cursor:
    description: Any = None
    rowcount = -1
    lastrowid: int | None = None
    _rows: Iterator[Any] = iter(())

    def __init__(self, connection: aiosqlite.Connection) -> None:
        self._connection = connection

    def execute(self, statement: str, parameters: Iterable[Any] = ()) -> None:
        self._buffer_results(await_(self._connection.execute(statement, parameters)))

    def executemany(self, statement: str, parameters: Iterable[Iterable[Any]]) -> None:
        self._buffer_results(await_(self._connection.executemany(statement, parameters)))

    def _buffer_results(self, cursor: aiosqlite.Cursor) -> None:
        """Fetch all rows. A completed statement holds no lock, so `cursor` does not need to be closed."""
        self.description = cursor.description
        self._rows = iter(await_(cursor.fetchall()) if self.description else ())
        self.rowcount, self.lastrowid = cursor.rowcount, cursor.lastrowid

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchmany(self, size: int = 1) -> list[Any]:
        return list(islice(self._rows, size))

    def fetchall(self) -> list[Any]:
        return list(self._rows)

    def close(self) -> None:
        self._rows = iter(())


class ExecutionContext(SQLiteExecutionContext_aiosqlite):
    """Makes SQLAlchemy use `_Cursor`."""

    def create_default_cursor(self) -> Any:
        assert self._dbapi_connection.driver_connection
        return _Cursor(self._dbapi_connection.driver_connection)
