"""Which blobs belong to the database, and the column names of inputs and of logged tables."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("control", sa.Column("blobs", sa.Text()))
    op.add_column("control", sa.Column("input_names", sa.JSON()))
    op.create_table(
        "headers",
        sa.Column("file", sa.LargeBinary(), nullable=False),
        sa.Column("names", sa.JSON(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("file", name="pk_headers"),
    )
