"""Upgrades a database to the latest schema revision."""

from pathlib import Path

from sqlalchemy import Connection, inspect
lazy from alembic import command
lazy from alembic.config import Config

from app.errors import InvalidInput

LATEST_REVISION = "0004"


def get_migrations_directory() -> Path:
    """Return the migrations directory: inside the package in a wheel, and next to it in a checkout."""
    package_directory = Path(__file__).resolve().parents[1]
    return (
        package_directory / "migrations"
        if (package_directory / "migrations").is_dir()
        else package_directory.parent / "migrations"
    )


def migrate_database(connection: Connection) -> None:
    if inspect(connection).has_table("alembic_version"):
        version = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()
        if version == LATEST_REVISION:
            return  # Most starts return here, which avoids the cost of importing Alembic.
        if version > LATEST_REVISION:
            raise InvalidInput(
                "newer_database", "The database was written by a newer Citewell. Upgrade to open it."
            )

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(get_migrations_directory()).replace("%", "%%"))
    command.upgrade(config, "head")
