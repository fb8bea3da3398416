"""Where blobs are kept: a local folder or an S3 bucket."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from cueline.store import disk


@dataclass(frozen=True)
class Item:
    name: str
    size: int
    at: float


class BlobBackend(Protocol):
    """Names use "/". A missing name raises FileNotFoundError, and any other failure OSError."""

    @property
    def root(self) -> Path | None:
        """The folder, or None for a remote backend."""

    def create(self) -> None:
        """Create the root. Writes never do, or they could land in a moved project's old path."""

    def fingerprint(self) -> str:
        """A text that differs between this location and any copy of it."""

    def read(self, name: str) -> bytes: ...

    def digest(self, name: str) -> str:
        """The content's SHA-256, found without holding all of it."""

    def write(self, name: str, content: bytes) -> None:
        """Write atomically and durably."""

    def size(self, name: str) -> int: ...

    def delete(self, name: str) -> None:
        """Deleting a missing name is no error."""

    def items(self) -> Iterator[Item]: ...


class LocalBackend:
    def __init__(self, root: Path) -> None:
        self.root = root

    def __str__(self) -> str:
        return str(self.root)

    def create(self) -> None:
        disk.make_private_folder(self.root)

    def fingerprint(self) -> str:
        return f"folder {disk.inode(self.root)}"

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def digest(self, name: str) -> str:
        with (self.root / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def write(self, name: str, content: bytes) -> None:
        """New files and folders get the permissions and the owner of the root."""
        path = self.root / name
        if path.parent != self.root:
            with suppress(FileExistsError):
                path.parent.mkdir(disk.PRIVATE_FOLDER)
                disk.copy_access(self.root, path.parent)
        with disk.replacing(path, disk.PRIVATE_FILE) as draft:
            disk.copy_access(self.root, draft)
            draft.write_bytes(content)
        disk.sync(self.root)

    def size(self, name: str) -> int:
        return (self.root / name).stat().st_size

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def items(self) -> Iterator[Item]:
        for path in self.root.glob("??/*"):
            with suppress(FileNotFoundError):
                stat = path.stat()
                yield Item(f"{path.parent.name}/{path.name}", stat.st_size, stat.st_mtime)


class S3Backend:
    """Its address and keys come from the usual AWS_ variables, so that no file need hold them."""

    root = None

    def __init__(self, url: str) -> None:
        from obstore.store import S3Store

        self._url = url.rstrip("/")
        names = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        http = next(filter(None, map(os.environ.get, names)), "").lower().startswith("http://")
        with self._as_os_error():
            self._store = S3Store.from_url(
                self._url,
                client_options={"allow_http": http, "timeout": timedelta(minutes=5)},
                retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=20)},
            )

    def __str__(self) -> str:
        return self._url

    def create(self) -> None:
        """The bucket must exist, and a prefix needs no creating."""

    def fingerprint(self) -> str:
        return self._url

    def read(self, name: str) -> bytes:
        with self._as_os_error():
            return bytes(self._store.get(name).bytes())

    def digest(self, name: str) -> str:
        found = hashlib.sha256()
        with self._as_os_error():
            for chunk in self._store.get(name):
                found.update(chunk)
        return found.hexdigest()

    def write(self, name: str, content: bytes) -> None:
        with self._as_os_error():
            self._store.put(name, content)

    def size(self, name: str) -> int:
        with self._as_os_error():
            return self._store.head(name)["size"]

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._as_os_error():
            self._store.delete(name)

    def items(self) -> Iterator[Item]:
        with self._as_os_error():
            for page in self._store.list():
                yield from (
                    Item(o["path"], o["size"], o["last_modified"].timestamp()) for o in page
                )

    @contextmanager
    def _as_os_error(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except BaseError as error:
            # The rest is the server's reply, which may quote the request's credentials.
            cause = str(error).splitlines()[0].split("<")[0][:300]
            raise OSError(f"{self._url} failed: {cause}") from None
