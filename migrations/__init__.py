"""Alembic migrations. They create new databases too, so there is one path to every format."""

from pathlib import Path

from sqlalchemy import Connection

FORMATS = ("0001", "0002", "0003", "0004", "0005")
"""The revisions, spelt out so that opening a store need not import Alembic."""
HEAD = FORMATS[-1]


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
