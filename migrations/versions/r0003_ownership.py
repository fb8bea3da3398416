"""Which blobs belong to the database, the names of columns, and the gate's readings."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("control", sa.Column("blobs", sa.Text()))
    op.add_column("control", sa.Column("input_names", sa.JSON()))
    for table in ("holds", "events"):
        op.add_column(table, sa.Column("readings", sa.JSON(), nullable=False, server_default="{}"))
    op.create_table(
        "headers",
        sa.Column("file", sa.LargeBinary(), nullable=False),
        sa.Column("names", sa.JSON(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("file", name="pk_headers"),
    )
