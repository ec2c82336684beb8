"""INSERT ... ON CONFLICT for both databases. The SQL is the same, but SQLAlchemy has a class for each."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Executable, Table

Rows = Sequence[Mapping[str, Any]]
MergeFunction = Callable[[Any], Mapping[str, Any]]


def insert_if_new(connection: Connection, table: Table, rows: Rows) -> int:
    """Insert the `rows` that do not conflict with an existing row, and return their count."""
    statement = _build_insert_statement(connection.dialect.name, table, False, None)
    return connection.execute(statement, rows).rowcount if rows else 0


def upsert(connection: Connection, table: Table, rows: Rows, merge: MergeFunction | None = None) -> None:
    """Insert `rows`, replacing existing rows that have the same primary key.

    `merge` receives the `excluded` row and returns expressions for the columns that are not simply replaced.
    """
    if rows:
        connection.execute(_build_insert_statement(connection.dialect.name, table, True, merge), rows)


@cache
def _build_insert_statement(
    dialect: str, table: Table, replace: bool, merge: MergeFunction | None
) -> Executable:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    update_values = {column.key: insert.excluded[column.key] for column in table.c if not column.primary_key}
    update_values |= merge(insert.excluded) if merge else {}
    statement: Executable = (
        insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=update_values)
        if replace
        else insert.on_conflict_do_nothing()
    )
    return statement.execution_options(preserve_rowcount=True)
