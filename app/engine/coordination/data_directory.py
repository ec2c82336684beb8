"""The data directory, and the file locks that show which processes are using it."""

from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from app.config import Settings
from app.errors import Conflict, InvalidInput


class DataDirectory:
    """Paths and file locks of the data directory. The operating system releases a dead process's locks."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.data_dir
        self._uses_sqlite = not settings.postgres_url
        self.database_path = settings.sqlite_path
        # Next to the database, so that processes with different data directories but one database share their
        # locks.
        self._lock_directory = self.database_path.with_name(f"{self.database_path.name}-locks")
        self.index_directory = self.path / "indexes"
        self.worker_id = uuid4().hex
        self._liveness_lock = FileLock(self._lock_directory / self.worker_id, thread_local=False)
        self._server_lock = FileLock(self._lock_directory / "server", thread_local=False)
        self._server_url_path = self._lock_directory / "server-address"

    def register_process(self) -> None:
        """Create the directories and the SQLite file, and acquire this process's liveness lock."""
        try:
            for directory in self.path, self.index_directory, self._lock_directory:
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._uses_sqlite:
                self.database_path.touch(mode=0o600)
        except OSError as error:
            raise InvalidInput(
                "invalid_setting", f"CITEWELL_DATA_DIR must be a writable directory: {error.strerror}."
            ) from None
        self._liveness_lock.acquire()

    def register_server(self, server_url: str | None) -> None:
        """Become the directory's only server, and publish `server_url` for CLI commands to connect to."""
        try:
            self._server_lock.acquire(timeout=1)  # A CLI command may be probing the lock briefly.
        except Timeout:
            raise Conflict(
                "folder_in_use",
                "Another Citewell server is using this data directory. Stop it, or change CITEWELL_DATA_DIR.",
            ) from None
        temporary_path = self._server_url_path.with_suffix(".new")
        temporary_path.write_text(server_url or "")
        temporary_path.replace(self._server_url_path)

    def unregister_process(self) -> None:
        if self._server_lock.is_locked:
            self._server_url_path.unlink(missing_ok=True)
            self._server_lock.release()
        self._liveness_lock.release()
        Path(self._liveness_lock.lock_file).unlink(missing_ok=True)

    async def is_alive(self, worker_id: str) -> bool:
        """Return whether the worker still holds its liveness lock. If not, delete the lock file."""
        if _is_locked(self._lock_directory / worker_id):
            return True
        (self._lock_directory / worker_id).unlink(missing_ok=True)
        return False

    def get_server_url(self) -> str | None:
        """Return the URL of the server that is running on this directory, if any."""
        if self._server_url_path.exists() and _is_locked(Path(self._server_lock.lock_file)):
            return self._server_url_path.read_text() or None
        return None


def _is_locked(path: Path) -> bool:
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True
