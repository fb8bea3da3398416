"""A project: a config file, and the store that it names."""

import getpass
import os
import secrets
import socket
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import index
from pathlib import Path
from typing import Self

from sqlalchemy import make_url

from cueline.daemon import config
from cueline.daemon.config import ConfigError
from cueline.daemon.settings import Settings
from cueline.daemon.stream.axis import Axis
from cueline.daemon.stream.inbox.ownership import StreamFolders
from cueline.store.blob_backends import LocalBackend, S3Backend
from cueline.store.disk import is_within, make_private_folder
from cueline.store.errors import DamagedError, ForeignError
from cueline.store.manifest import Manifest, Spec
from cueline.store.store import Store

_MIN_TOKEN_CHARS = 16


@dataclass(frozen=True)
class Project:
    folder: Path
    settings: Settings

    @classmethod
    def unchecked(cls, config_file: Path) -> Self:
        return cls(config_file.absolute().parent, config.load(config_file))

    @classmethod
    def open(cls, config_file: Path, check_settings: bool = True) -> Self:
        """`check_settings` reads a blob, so commands that handle a damaged store turn it off."""
        project = cls.unchecked(config_file)
        if check_settings:
            project.check(config_file)
        else:
            project.store.db.check()
        return project

    def check(self, config_file: Path | None = None) -> None:
        """Raise unless the store can be read, and the settings fit it."""
        self.store.db.check()
        self._check_axis(config_file or self.folder / "config.yaml")
        self._check_layout(config_file or self.folder / "config.yaml")
        self._record_columns()

    @cached_property
    def store(self) -> Store:
        settings = self.settings.store
        url = make_url(settings.url)
        if url.get_backend_name() == "sqlite":
            url = url.set(database=str(self.path(Path(url.database or ""))))
        else:
            url = url.set(drivername="postgresql+psycopg")
        try:
            blobs = settings.blobs
            remote = blobs.startswith("s3://")
            backend = S3Backend(blobs) if remote else LocalBackend(self.path(Path(blobs)))
            return Store(url, backend, self.folder, settings.lease_seconds)
        except ModuleNotFoundError as error:
            raise ConfigError(
                f"This store needs {error.name}. Install cueline with its extras: "
                "pip install '.[postgres,s3]'."
            ) from None

    @cached_property
    def manifest_at_start(self) -> Manifest:
        """The live manifest, or version 1's if that is damaged, so that a rollback still works."""
        try:
            return self.store.versions.manifest(self.store.versions.live().version)
        except DamagedError:
            return self.store.versions.manifest(1)

    @property
    def spec(self) -> Spec:
        return self.manifest_at_start.spec

    @property
    def axis(self) -> Axis:
        return Axis.of(self.spec)

    @property
    def inbox(self) -> Path:
        return self.path(self.settings.stream.inbox)

    @cached_property
    def stream_folders(self) -> StreamFolders:
        stream = self.settings.stream
        return StreamFolders(self.store, self.folder, stream.inbox, stream.processed)

    def version(self, chosen: int | None) -> int:
        """The chosen version, or by default the live version."""
        return self.store.versions.live().version if chosen is None else index(chosen)

    def path(self, configured: Path) -> Path:
        return self.folder / configured.expanduser()

    def token(self) -> str:
        """The token for HTTP requests that change the store. A missing token file is created."""
        path = self.path(self.settings.serve.token_file)
        if not path.exists():
            make_private_folder(path.parent)
            with (
                tempfile.NamedTemporaryFile("w", dir=path.parent) as draft,
                suppress(FileExistsError),
            ):
                print(secrets.token_urlsafe(), file=draft, flush=True)
                os.link(draft.name, path)  # Unlike a rename, it keeps another process's token.
        if len(token := path.read_text(encoding="utf-8").strip()) < _MIN_TOKEN_CHARS:
            raise ConfigError(
                f"{path} must hold at least {_MIN_TOKEN_CHARS} characters. Delete it for a new one."
            )
        return token

    def check_folders(self) -> None:
        """cueline deletes files in the inbox and in `processed`, so they must hold nothing else."""
        stream, token = self.settings.stream, self.settings.serve.token_file
        emptied = {"inbox": stream.inbox, "processed": stream.processed}
        for key, folder in emptied.items():
            others = (stream.rejected, token, *(emptied[k] for k in emptied if k != key))
            for other in (self.folder, *map(self.path, others), *self.store.local_paths):
                if is_within(other, self.path(folder)):
                    raise ConfigError(
                        f"stream.{key} is '{folder}', which holds {other}. "
                        "Give it a folder of its own."
                    )

    def check_ownership(self) -> None:
        """Raise unless the database, the blobs and the stream's folders belong together."""
        self.store.ownership.check()
        self.stream_folders.prepare()

    def claim(self) -> None:
        """Take over the blobs, the database and the folders from any other copy of the project."""
        self.store.ownership.claim()
        self.stream_folders.prepare(claiming=True)
        self.store.events.add("claimed", f"{operator()} claimed the store for {self.folder}.")

    def _check_axis(self, config_file: Path) -> None:
        for key in ("period", "domain_width"):
            given, fixed = getattr(self.settings.stream, key), getattr(self.spec, key)
            if given not in (None, fixed):
                raise ConfigError(
                    f"{config_file}: stream.{key} is {given:g}, but the store was made with "
                    f"{fixed or 'null'}. Set it back, or start a new project with `cueline init`."
                )

    def _check_layout(self, config_file: Path) -> None:
        layout = self.spec.layout
        keys = {key: getattr(layout, key) for key in ("time_zone", "time_unit", "bit_depth")}
        for key, fixed in (keys | {"columns": tuple(f.name for f in layout.features)}).items():
            if fixed and (given := getattr(self.settings.data, key)) not in (None, fixed):
                raise ConfigError(
                    f"{config_file}: data.{key} is {given}, but the store was made with {fixed}. "
                    "Set it back, or start a new project with `cueline init`."
                )

    def _record_columns(self) -> None:
        """If the source had no names, a column may be renamed, but not moved to another input."""
        store, spec, columns = self.store, self.spec, self.settings.data.columns
        if spec.layout.features or not columns or spec.shape != (len(columns),):
            return
        names, recorded = [name.casefold() for name in columns], store.control.columns()
        for place, name in enumerate(names):
            if name in recorded and recorded[place] != name:
                raise ConfigError(
                    f"data.columns lists {columns[place]!r} as input {place + 1}, but it was input "
                    f"{recorded.index(name) + 1}. Set it back to {', '.join(recorded)}. If that "
                    "order was wrong, run `cueline status` with placeholder names, then set the "
                    "right ones."
                )
        if names != recorded:
            with suppress(ForeignError):  # A copy of the project may still read.
                store.control.set_columns(names)


def operator() -> str:
    """The user and host that run this command, for the event log."""
    try:
        user = getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        user = "unknown"
    return f"{user}@{socket.gethostname()}"
