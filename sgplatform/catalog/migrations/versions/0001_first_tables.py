"""Runs, failed files and model versions."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, Float, ForeignKey, Integer, String, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "sgp_runs",
        Column("id", Integer, primary_key=True),
        Column("kind", String(32), nullable=False),
        Column("status", String(16), nullable=False),
        Column("started", DateTime, nullable=False),
        Column("seconds", Float),
        Column("model", Text),
        Column("settings", JSON, nullable=False),
        Column("results", JSON, nullable=False),
        Column("error", Text),
    )
    op.create_table(
        "sgp_failures",
        Column("id", Integer, primary_key=True),
        Column("run", Integer, ForeignKey("sgp_runs.id"), nullable=False, index=True),
        Column("path", Text, nullable=False),
        Column("cause", Text, nullable=False),
    )
    op.create_table(
        "sgp_models",
        Column("name", String(200), primary_key=True),
        Column("version", Integer, primary_key=True),
        Column("kind", String(32), nullable=False),
        Column("folder", Text, nullable=False),
        Column("created", DateTime, nullable=False),
        Column("metrics", JSON, nullable=False),
        Column("is_default", Boolean, nullable=False),
    )
