"""A temporary PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from compression import zstd
from contextlib import suppress
from itertools import count
from pathlib import Path

PASSWORD = "fake-database-password"


def find_bin_directory():
    """Return the directory of the server's executables, or None. Debian does not put it on the PATH."""
    executable = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    return executable and Path(executable).resolve().parent


def execute_query(url, statement, parameters=()):
    """Execute `statement`, which uses SQLite's `?` placeholders. JSON columns are returned as text, as in
    SQLite.
    """
    import psycopg
    from psycopg.types.string import TextLoader

    with psycopg.connect(url, autocommit=True) as connection:
        connection.adapters.register_loader("json", TextLoader)
        cursor = connection.execute(statement.replace("%", "%%").replace("?", "%s"), parameters)
        return cursor.fetchall() if cursor.description else []


def dump_values(url):
    """Return every value of every table, decompressed."""
    tables = execute_query(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    values = []
    for value in (
        value for (table,) in tables for row in execute_query(url, f"SELECT * FROM {table}") for value in row
    ):
        values.append(str(value).encode())
        with suppress(TypeError, zstd.ZstdError):
            values.append(zstd.decompress(value))
    return b"\n".join(values)


class PostgresServer:
    def __enter__(self):
        self._directory = Path(tempfile.mkdtemp(prefix="citewell-postgres-"))
        self._user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self._directory, self._user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self._database_numbers = count()
        self._run_program("initdb", "--username=citewell", "--auth=trust", "--encoding=UTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {self._port} -k ''"
        self._run_program(
            "pg_ctl", "start", "--wait", "--log", str(self._directory / "log"), "--options", options
        )
        return self

    def __exit__(self, *_):
        self._run_program("pg_ctl", "stop", "--mode=immediate")
        shutil.rmtree(self._directory)

    def crash_and_restart(self):
        self._run_program(
            "pg_ctl", "restart", "--wait", "--mode=immediate", "--log", str(self._directory / "log")
        )

    def create_database(self):
        server, name = (
            f"postgresql://citewell:{PASSWORD}@127.0.0.1:{self._port}",
            f"test_{next(self._database_numbers)}",
        )
        execute_query(f"{server}/postgres", f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run_program(self, program, *arguments):
        command = [find_bin_directory() / program, "--pgdata", self._directory / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._directory, check=True, stdout=subprocess.DEVNULL)
