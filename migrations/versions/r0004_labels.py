"""Labels for stored samples, estimates of accuracy, and where an image's original is kept."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("samples", sa.Column("original", sa.Text()))
    op.add_column("control", sa.Column("alerts", sa.JSON()))
    op.create_table(
        "labels",
        sa.Column("id", _ID, nullable=False),
        sa.Column("sample", _ID, nullable=False),
        sa.Column("domain", sa.Double(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("label", sa.Text()),
        sa.Column("mask", sa.LargeBinary()),
        sa.Column("trained", _ID),
        sa.PrimaryKeyConstraint("id", name="pk_labels"),
        sa.UniqueConstraint("sample", name="uq_labels_sample"),
        sa.ForeignKeyConstraint(["sample"], ["samples.id"], name="fk_labels_sample"),
        sa.ForeignKeyConstraint(["trained"], ["versions.id"], name="fk_labels_trained"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_labels_state", "labels", ["state", "domain"])
    op.create_table(
        "estimates",
        sa.Column("id", _ID, nullable=False),
        sa.Column("domain", sa.Double(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", _ID),
        sa.Column("live", sa.JSON(), nullable=False),
        sa.Column("frozen", sa.JSON(), nullable=False),
        sa.Column("source", sa.Double()),
        sa.Column("samples", sa.Integer(), nullable=False),
        sa.Column("labels", sa.Integer(), nullable=False),
        sa.Column("live_labels", sa.Integer(), nullable=False),
        sa.Column("last_sample", sa.BigInteger(), nullable=False),
        sa.Column("last_label", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_estimates"),
        sa.ForeignKeyConstraint(["version"], ["versions.id"], name="fk_estimates_version"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_estimates_domain", "estimates", ["domain", "model"])
