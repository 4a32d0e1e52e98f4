"""The first tables."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, ForeignKey, Integer, String

revision = "1"
down_revision = None


def _texts(*names: str, nullable: bool = False) -> list[Column[str]]:
    return [Column(name, String, nullable=nullable) for name in names]


def _run_key() -> Column[str]:
    return Column("run_id", String, ForeignKey("runs.id"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "repositories",
        Column("id", String, primary_key=True),
        Column("path", String, nullable=False, unique=True),
        *_texts("name"),
        *_texts("snapshot", "indexed_at", nullable=True),
    )
    op.create_table(
        "runs",
        Column("id", String, primary_key=True),
        Column("repository_id", String, ForeignKey("repositories.id"), nullable=False),
        *_texts("title", "status", "stage", "updated_at"),
        *_texts("reason", "paused_for", "stop_request", "verdict", nullable=True),
        Column("progress", JSON),
        Column("revision", Integer, nullable=False),
        Column("created_at", String, nullable=False, index=True),
    )
    op.create_table(
        "steps",
        _run_key(),
        Column("revision", Integer, primary_key=True),
        Column("name", String, primary_key=True),
        *_texts("artifact"),
    )
    op.create_table(
        "attempts",
        _run_key(),
        Column("number", Integer, primary_key=True),
        Column("revision", Integer, nullable=False),
        *_texts("author", "patch"),
        Column("held", Boolean, nullable=False),
        *_texts("report", "critique", nullable=True),
    )
    op.create_table(
        "approvals",
        _run_key(),
        Column("revision", Integer, primary_key=True),
        Column("gate", String, primary_key=True),
        *_texts("hash", "by", "at"),
        Column("automatic", Boolean, nullable=False),
        Column("hold", Boolean, nullable=False),
    )
    op.create_table(
        "trace",
        Column("id", Integer, primary_key=True),
        Column("run_id", String, ForeignKey("runs.id"), nullable=False, index=True),
        *_texts("at", "kind", "summary"),
        Column("details", JSON, nullable=False),
    )
    op.create_table(
        "environments",
        Column("id", String, primary_key=True),
        Column("repository_id", String, ForeignKey("repositories.id"), primary_key=True),
        *_texts("sandbox", "inputs", "artifact", "created_at"),
    )
