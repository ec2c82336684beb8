"""The PostgreSQL backend, where several processes write concurrently."""

from sqlalchemy import Connection, make_url
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.ext.asyncio import create_async_engine

from app.errors import InvalidInput

WRITE_LOCK_ID = 0x43495445
LOCK_TIMEOUT_SECONDS = 3
_LOCK_NOT_AVAILABLE, _DISK_FULL = "55P03", "53100"

# A suspended process may hold the write lock in mid-transaction, while the server waits for its next
# statement.
_TERMINATE_STALLED_SESSIONS = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND objid = {WRITE_LOCK_ID} AND granted AND datname = current_database()
      AND wait_event_type = 'Client' AND query_start < clock_timestamp() - interval '{LOCK_TIMEOUT_SECONDS} s'
"""


class PostgresBackend:
    """The engine, write locking and error classification for PostgreSQL."""

    def __init__(self, url: str) -> None:
        try:
            self.engine = create_async_engine(
                make_url(url).set(drivername="postgresql+psycopg"),
                connect_args={"connect_timeout": 10, "options": f"-c lock_timeout={LOCK_TIMEOUT_SECONDS}s"},
                isolation_level="AUTOCOMMIT",
                pool_reset_on_return=None,
                max_overflow=0,
                hide_parameters=True,
            )
        except ImportError:
            raise InvalidInput(
                "invalid_setting", "PostgreSQL requires the postgres extra: install citewell[postgres]."
            ) from None

    def begin_transaction(self, connection: Connection, exclusive: bool) -> None:
        """Begin a transaction that holds the advisory write lock, in shared mode unless `exclusive`.

        Runs append to their own journals concurrently. Every other write is exclusive, as on SQLite, so that
        the same queries are correct on both databases.
        """
        lock_function = "pg_advisory_xact_lock" if exclusive else "pg_advisory_xact_lock_shared"
        try:
            connection.exec_driver_sql("BEGIN")
            connection.exec_driver_sql(f"SELECT {lock_function}({WRITE_LOCK_ID})")
        except OperationalError as error:
            if _get_sqlstate(error) == _LOCK_NOT_AVAILABLE:
                connection.rollback()
                connection.exec_driver_sql(_TERMINATE_STALLED_SESSIONS)
            raise

    def is_transient_error(self, error: BaseException) -> bool:
        """Return whether `error` is from a server restart, lost connection, deadlock or lock timeout."""
        if not isinstance(error, DBAPIError):
            return False
        return error.connection_invalidated or (
            isinstance(error, OperationalError) and _get_sqlstate(error) != _DISK_FULL
        )

    def truncate_wal(self, connection: Connection) -> None:
        """Do nothing: PostgreSQL recycles its write-ahead log and dead rows on its own schedule."""


def _get_sqlstate(error: DBAPIError) -> str | None:
    return getattr(error.orig, "sqlstate", None)
