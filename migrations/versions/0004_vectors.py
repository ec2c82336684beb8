"""Adds the passage vectors of collections. Existing collections are embedded in the background."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "vector_sets",
        sa.Column("id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column(
            "collection_id",
            sa.String(),
            sa.ForeignKey("collections.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("index_version", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("passage_count", sa.Integer(), nullable=False),
        sa.Column("embedded_count", sa.Integer(), nullable=False),
    )
    op.create_table(
        "vector_sources",
        sa.Column("id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column(
            "set_id", sa.BigInteger(), sa.ForeignKey("vector_sets.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("source_id", sa.String(), nullable=False),
        sa.Column("passage_count", sa.Integer(), nullable=False),
        sa.Column("embedded_count", sa.Integer(), nullable=False),
        sa.Column("is_pending", sa.Boolean(), nullable=False),
    )
    op.create_index("ix_vector_sources_source", "vector_sources", ["set_id", "source_id"])
    op.create_index("ix_vector_sources_pending", "vector_sources", ["set_id", "is_pending"])
    op.create_table(
        "vectors",
        sa.Column(
            "vector_source_id",
            sa.BigInteger(),
            sa.ForeignKey("vector_sources.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("text_hash", sa.LargeBinary(), nullable=False, index=True),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
    )
