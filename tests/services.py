"""Real servers for a store to live on. A test is skipped if its server is not at hand."""

import os
import shutil
import socket
import subprocess
import tempfile
import textwrap
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
import sqlalchemy as sa
from support import reopen, wait_for

from cueline.daemon import config
from cueline.daemon.ops.storage.backup import backup
from cueline.daemon.ops.storage.restore import restore

KEYS = {
    "AWS_ACCESS_KEY_ID": "tests",
    "AWS_SECRET_ACCESS_KEY": "a-secret-key",
    "AWS_REGION": "us-east-1",
}


def installed(name):
    if not (program := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip(f"put {name} on the PATH")
    return program


@contextmanager
def postgres_database(**options):
    if not (address := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("set TEST_POSTGRES_URL to a server on which databases may be created")
    url, name = (
        sa.make_url(address).set(drivername="postgresql+psycopg"),
        f"cueline_{uuid.uuid4().hex}",
    )
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        if template := options.get("template"):  # It cannot be copied while it is in use.
            others = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname=%s"
            connection.exec_driver_sql(others, (template,))
        clauses = " ".join(f"{key} '{value}'" for key, value in options.items())
        connection.exec_driver_sql(f"CREATE DATABASE {name} {clauses}")
        try:
            yield url.set(drivername="postgresql", database=name)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def pgbouncer(url):
    """A pooler in transaction mode, with two connections to the database. Yields its URL."""
    program, (port,) = installed("pgbouncer"), free_ports(1)
    password = f"password={url.password}" if url.password else ""
    settings = f"""
        [databases]
        * = host={url.host} port={url.port or 5432} user={url.username} {password}
        [pgbouncer]
        listen_addr = 127.0.0.1
        listen_port = {port}
        unix_socket_dir =
        auth_type = any
        pool_mode = transaction
        default_pool_size = 2
    """

    with tempfile.NamedTemporaryFile("w") as file:
        print(textwrap.dedent(settings), file=file, flush=True)
        user = ["--user", "nobody"] * (os.geteuid() == 0)  # It will not run as root.
        with subprocess.Popen([program, "--quiet", *user, file.name]) as server:
            try:
                wait_for(lambda: listens(port), 20)
                yield url.set(host="127.0.0.1", port=port)
            finally:
                server.kill()


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in sockets]


@contextmanager
def seaweed(folder):
    """An S3 server with a bucket named "tests". Yields its address."""
    program = installed("weed")
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-master.telemetry=false"]
    options += [
        "-master.volumeSizeLimitMB=64",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    options += ["-s3.port.iceberg=0", "-volume.max=100"]
    address = f"http://127.0.0.1:{ports['s3.port']}"

    def has_bucket():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(httpx.TransportError), httpx.Client(trust_env=False) as client:
            client.get(address)  # The S3 side starts last. A bucket is a folder of the filer's.
            filer = f"http://127.0.0.1:{ports['filer.port']}"
            return client.put(f"{filer}/buckets/tests/ready", content=b"1").is_success

    command, environment = (
        [program, "server", f"-dir={folder}", *options],
        KEYS,
    )
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            wait_for(has_bucket, 40)
            yield address
        finally:
            server.kill()


def configure(folder, settings, **store):
    folder.mkdir(parents=True, exist_ok=True)
    changed = settings.model_copy(update={"store": settings.store.model_copy(update=store)})
    (folder / "config.yaml").write_text(config.render(changed))
    return folder / "config.yaml"


def moved(project, folder, **store):
    """The project again, in another database or bucket."""
    backup(project, archive := folder.with_name(f"{folder.name}-backup"))
    restore(configure(folder, project.settings, **store), archive)
    return reopen(folder)


class Cable:
    """A relay to the test's own database, which can be pulled."""

    def __init__(self, url):
        self._target, self._ends, self.plugged = (url.host, url.port or 5432), [], True
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.set(host="127.0.0.1", port=self._listener.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    def pull(self):
        self.plugged = False
        for end in self._ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.pull()
        self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                if not self.plugged:
                    near.close()
                    continue
                self._ends += (pair := [near, socket.create_connection(self._target)])
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, origin, target):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := origin.recv(2**16):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
