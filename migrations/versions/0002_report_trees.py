"""Adds `report_trees`, and converts the Markdown of each stored result to a tree. `results` is unchanged."""

import json
from compression import zstd

import sqlalchemy as sa
from alembic import op

lazy from app.reports.conversion import convert_stored_report

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    report_trees = op.create_table(
        "report_trees",
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id"),
    )
    results = sa.table("results", sa.column("run_id", sa.String()), sa.column("body", sa.LargeBinary()))
    connection = op.get_bind()
    # Results are loaded one at a time to bound memory.
    for run_id in connection.scalars(sa.select(results.c.run_id)).all():
        body = connection.execute(sa.select(results.c.body).where(results.c.run_id == run_id)).scalar_one()
        tree_json = convert_stored_report(json.loads(zstd.decompress(body))).model_dump_json()
        connection.execute(
            report_trees.insert(), {"run_id": run_id, "body": zstd.compress(tree_json.encode())}
        )
