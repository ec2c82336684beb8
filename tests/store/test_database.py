"""Schema migrations and batched writes."""

import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.exc import IntegrityError

from app.errors import InvalidInput
from app.store import collections
from app.store.database import Database
from app.store.migrate import LATEST_REVISION, get_migrations_directory
from app.store.sqlite import SqliteBackend
from app.store.tables import metadata


def run_with_database(path, operation):
    async def open_and_run():
        database = Database(SqliteBackend(path))
        await database.open()
        try:
            return await operation(database)
        finally:
            await database.close()

    return asyncio.run(open_and_run())


def test_migrated_schema_matches_table_definitions(tmp_path):
    def get_schema_differences(connection):
        return compare_metadata(MigrationContext.configure(connection), metadata)

    assert (
        run_with_database(tmp_path / "db", lambda database: database.execute_read(get_schema_differences))
        == []
    )
    assert ScriptDirectory(str(get_migrations_directory())).get_current_head() == LATEST_REVISION


def test_database_of_a_newer_release_is_rejected(tmp_path):
    statement = "UPDATE alembic_version SET version_num = '9999'"
    run_with_database(
        tmp_path / "db", lambda database: database.execute_write(lambda c: c.exec_driver_sql(statement))
    )

    with pytest.raises(InvalidInput, match="newer Citewell"):
        run_with_database(tmp_path / "db", None)


def test_failed_write_is_rolled_back_without_affecting_its_batch(tmp_path):
    def write_then_fail(connection):
        collections.find_or_create_collection(connection, "local", "half")
        connection.exec_driver_sql("INSERT INTO results VALUES ('no such run', x'00')")

    async def run_concurrent_writes(database):
        outcomes = await asyncio.gather(
            database.execute_write(collections.find_or_create_collection, "local", "before"),
            database.execute_write(write_then_fail),
            database.execute_write(collections.find_or_create_collection, "local", "after"),
            return_exceptions=True,
        )
        assert isinstance(outcomes[1], IntegrityError)
        return await database.execute_read(collections.list_collections, "local")

    assert [collection.name for collection in run_with_database(tmp_path / "db", run_concurrent_writes)] == [
        "after",
        "before",
    ]
