"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "chunks",
        sa.Column("id", ID, nullable=False),
        sa.Column("blob", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_chunks"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "control",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("streamed", sa.BigInteger(), nullable=False),
        sa.Column("has_context", sa.Boolean(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.Column("host", sa.Text(), nullable=True),
        sa.Column("pid", sa.Integer(), nullable=True),
        sa.Column("expires_at", sa.Double(), nullable=True),
        sa.Column("next_run", sa.Double(), nullable=True),
        sa.Column("address", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_control"),
    )
    op.create_table(
        "holds",
        sa.Column("id", ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("domain", sa.Double(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("gap", sa.Double(), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_holds"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "versions",
        sa.Column("id", ID, nullable=False),
        sa.Column("parent", ID, nullable=True),
        sa.Column("manifest", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("method", sa.Text(), nullable=False),
        sa.Column("domain", sa.Double(), nullable=True),
        sa.Column("started_from", sa.Double(), nullable=True),
        sa.Column("restored_from", ID, nullable=True),
        sa.Column("samples", sa.Integer(), nullable=False),
        sa.Column("passed_over", sa.Integer(), nullable=False),
        sa.Column("context_low", sa.Double(), nullable=True),
        sa.Column("context_high", sa.Double(), nullable=True),
        sa.Column("reasons", sa.JSON(), nullable=False),
        sa.Column("readings", sa.JSON(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("seed", sa.BigInteger(), nullable=False),
        sa.Column("libraries", sa.JSON(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["parent"], ["versions.id"], name="fk_versions_parent"),
        sa.ForeignKeyConstraint(
            ["restored_from"], ["versions.id"], name="fk_versions_restored_from"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_versions"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "events",
        sa.Column("id", ID, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("version", ID, nullable=True),
        sa.ForeignKeyConstraint(["version"], ["versions.id"], name="fk_events_version"),
        sa.PrimaryKeyConstraint("id", name="pk_events"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "live_history",
        sa.Column("id", ID, nullable=False),
        sa.Column("version", ID, nullable=False),
        sa.Column("previous", ID, nullable=True),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["previous"], ["live_history.id"], name="fk_live_history_previous"),
        sa.ForeignKeyConstraint(["version"], ["versions.id"], name="fk_live_history_version"),
        sa.PrimaryKeyConstraint("id", name="pk_live_history"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "metrics",
        sa.Column("version", ID, nullable=False),
        sa.Column("scores", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["version"], ["versions.id"], name="fk_metrics_version"),
        sa.PrimaryKeyConstraint("version", name="pk_metrics"),
    )
    op.create_table(
        "samples",
        sa.Column("id", ID, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("chunk", ID, nullable=False),
        sa.Column("row", sa.Integer(), nullable=False),
        sa.Column("context", sa.Double(), nullable=False),
        sa.Column("domain", sa.Double(), nullable=False),
        sa.Column("offset", sa.Double(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("released", sa.Boolean(), nullable=False),
        sa.Column("version", ID, nullable=True),
        sa.Column("hold", ID, nullable=True),
        sa.ForeignKeyConstraint(["chunk"], ["chunks.id"], name="fk_samples_chunk"),
        sa.ForeignKeyConstraint(["hold"], ["holds.id"], name="fk_samples_hold"),
        sa.ForeignKeyConstraint(["version"], ["versions.id"], name="fk_samples_version"),
        sa.PrimaryKeyConstraint("id", name="pk_samples"),
        sa.UniqueConstraint("digest", name="uq_samples_digest"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_samples_hold", "samples", ["hold"], unique=False)
    op.create_index("ix_samples_state", "samples", ["state", "domain", "offset"], unique=False)
    op.create_index("ix_samples_version", "samples", ["version"], unique=False)
    op.create_table(
        "sightings",
        sa.Column("version", ID, nullable=False),
        sa.Column("domain", sa.Double(), nullable=False),
        sa.Column("started_from", sa.Double(), nullable=False),
        sa.Column("low", sa.Double(), nullable=False),
        sa.Column("high", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["version"], ["versions.id"], name="fk_sightings_version"),
        sa.PrimaryKeyConstraint("version", "domain", name="pk_sightings"),
    )
    op.execute(
        "INSERT INTO control (id, paused, streamed, has_context) VALUES (1, FALSE, 0, FALSE)"
    )
