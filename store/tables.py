"""The schema. Migrations create it; a test holds the two equal."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

# Named constraints let later migrations alter them on SQLite.
metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)


def _numbered(name: str, *columns: Column | Index) -> Table:
    """A table whose ids are never reused."""
    key = Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    return Table(name, metadata, key, *columns, sqlite_autoincrement=True)


versions = _numbered(
    "versions",
    Column("parent", ForeignKey("versions.id")),
    Column("manifest", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("method", Text, nullable=False),
    Column("domain", Double),
    Column("started_from", Double),
    Column("restored_from", ForeignKey("versions.id")),
    Column("samples", Integer, nullable=False),
    Column("passed_over", Integer, nullable=False),
    Column("context_low", Double),
    Column("context_high", Double),
    Column("reasons", JSON, nullable=False),
    Column("readings", JSON, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("seed", BigInteger, nullable=False),
    Column("libraries", JSON, nullable=False),
    Column("seconds", Double, nullable=False),
)

metrics = Table(
    "metrics",
    metadata,
    Column("version", ForeignKey("versions.id"), primary_key=True),
    Column("scores", JSON, nullable=False),
)

live_history = _numbered(
    "live_history",
    Column("version", ForeignKey("versions.id"), nullable=False),
    Column("previous", ForeignKey("live_history.id")),
    Column("action", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("at", Double, nullable=False),
)

# Context that a version was found to fit as it is. Its next child takes these into its manifest.
sightings = Table(
    "sightings",
    metadata,
    Column("version", ForeignKey("versions.id"), primary_key=True),
    Column("domain", Double, primary_key=True),
    Column("started_from", Double, nullable=False),
    Column("low", Double, nullable=False),
    Column("high", Double, nullable=False),
)

chunks = _numbered(
    "chunks",
    Column("blob", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("expired", Boolean, nullable=False, server_default=false()),
)

holds = _numbered(
    "holds",
    Column("kind", Text, nullable=False),
    Column("domain", Double, nullable=False),
    Column("reason", Text, nullable=False),
    Column("gap", Double),
    Column("at", Double, nullable=False),
    Column("readings", JSON, nullable=False, server_default="{}"),
)

samples = _numbered(
    "samples",
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("chunk", ForeignKey("chunks.id"), nullable=False),
    Column("row", Integer, nullable=False),
    Column("context", Double, nullable=False),
    Column("domain", Double, nullable=False),
    Column("offset", Double, nullable=False),
    Column("state", Text, nullable=False),
    Column("released", Boolean, nullable=False),
    Column("version", ForeignKey("versions.id")),
    Column("hold", ForeignKey("holds.id")),
    Column("original", Text),  # The path of an image's file, within stream.processed.
    Index("ix_samples_state", "state", "domain", "offset"),
    Index("ix_samples_version", "version"),
    Index("ix_samples_hold", "hold"),
    Index("ix_samples_chunk", "chunk"),
)

# A row for each sample that was asked for or labelled. A change gets a new id.
labels = _numbered(
    "labels",
    Column("sample", ForeignKey("samples.id"), nullable=False, unique=True),
    Column("domain", Double, nullable=False),
    Column("state", Text, nullable=False),
    Column("label", Text),
    Column("mask", LargeBinary),
    Column("trained", ForeignKey("versions.id")),
    Index("ix_labels_state", "state", "domain"),
)

estimates = _numbered(
    "estimates",
    Column("domain", Double, nullable=False),
    Column("model", Text, nullable=False),
    Column("version", ForeignKey("versions.id")),
    Column("live", JSON, nullable=False),
    Column("frozen", JSON, nullable=False),
    Column("source", Double),
    Column("samples", Integer, nullable=False),
    Column("labels", Integer, nullable=False),
    Column("live_labels", Integer, nullable=False),
    Column("last_sample", BigInteger, nullable=False),
    Column("last_label", BigInteger, nullable=False),
    Index("ix_estimates_domain", "domain", "model"),
)

events = _numbered(
    "events",
    Column("at", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("version", ForeignKey("versions.id")),
    Column("readings", JSON, nullable=False, server_default="{}"),
)

inventory = Table(
    "inventory",
    metadata,
    Column("key", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("at", Double, nullable=False),
)

pins = Table("pins", metadata, Column("version", ForeignKey("versions.id"), primary_key=True))

# Versions whose weights `gc` was free to delete.
thinned = Table("thinned", metadata, Column("version", ForeignKey("versions.id"), primary_key=True))

headers = Table(
    "headers",
    metadata,
    Column("file", LargeBinary, primary_key=True),
    Column("names", JSON, nullable=False),
    Column("at", Double, nullable=False),
)

# `deliveries` names the latest messages, so that one which a broker sends again is recognised.
sources = Table(
    "sources",
    metadata,
    Column("name", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("problem", Text),
    Column("last_at", Double),
    Column("stored", BigInteger, nullable=False),
    Column("rejected", BigInteger, nullable=False),
    Column("dropped", BigInteger, nullable=False),
    Column("deliveries", JSON, nullable=False),
)

# One row: the pause switch, the trainer's lease, the count of stream samples, whether any of them
# brought a context, the fingerprint of the place where the blobs lie, the last data.columns, and
# the domains whose fall in accuracy has been announced.
control = Table(
    "control",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("paused", Boolean, nullable=False),
    Column("streamed", BigInteger, nullable=False),
    Column("has_context", Boolean, nullable=False),
    Column("holder", Text),
    Column("host", Text),
    Column("pid", Integer),
    Column("expires_at", Double),
    Column("next_run", Double),
    Column("address", Text),
    Column("blobs", Text),
    Column("input_names", JSON),
    Column("alerts", JSON),
)
