"""What `gc` needs: the sizes of blobs, pins, and marks for what it has removed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "inventory",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_inventory"),
    )
    for name in ("pins", "thinned"):
        op.create_table(
            name,
            sa.Column("version", ID, nullable=False),
            sa.ForeignKeyConstraint(["version"], ["versions.id"], name=f"fk_{name}_version"),
            sa.PrimaryKeyConstraint("version", name=f"pk_{name}"),
        )
    op.add_column(
        "chunks", sa.Column("expired", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_index("ix_samples_chunk", "samples", ["chunk"])
