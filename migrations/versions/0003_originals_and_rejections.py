"""Adds originals, rejected files, and each document's parse details and container."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("documents", sa.Column("original_size", sa.BigInteger()))
    op.add_column("documents", sa.Column("media_type", sa.String()))
    op.add_column("documents", sa.Column("details", sa.JSON()))
    op.add_column("documents", sa.Column("container_id", sa.String()))
    op.add_column(
        "documents", sa.Column("has_unread_parts", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.execute("UPDATE documents SET has_unread_parts = TRUE WHERE CAST(pages_without_text AS TEXT) <> '[]'")
    op.create_index("ix_documents_container", "documents", ["collection_id", "container_id"])
    op.create_index("ix_documents_unread", "documents", ["collection_id", "has_unread_parts"])
    op.create_table(
        "original_chunks",
        sa.Column("owner", sa.String(), primary_key=True),
        sa.Column("file_hash", sa.String(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "original_leases",
        sa.Column("owner", sa.String(), primary_key=True),
        sa.Column("file_hash", sa.String(), primary_key=True),
        sa.Column("upload_id", sa.String(), primary_key=True),
        sa.Column("expires_at", sa.DateTime(), nullable=False, index=True),
    )
    op.create_table(
        "rejections",
        sa.Column("owner", sa.String(), primary_key=True),
        sa.Column("collection_name", sa.String(), primary_key=True),
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("file_id", sa.String(), nullable=False, index=True),
        sa.Column("name", sa.String(), nullable=False, index=True),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("rejected_at", sa.DateTime(), nullable=False),
    )
