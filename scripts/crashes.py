"""kill -9 the daemon or its worker at random moments, and check after each that nothing is lost.

uv run scripts/crashes.py --rounds 200
"""

import http.client
import json
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import orbits
import psutil
from timing import Client, cueline, serving

from cueline.daemon.ops.project import Project
from cueline.daemon.ops.storage.verify import verify
from cueline.daemon.ops.versions.rollback import rollback
from cueline.store.records import State

_BATCH, _MAX_BATCHES, _PATIENCE = 10, 12, 300
_LABELLED = (State.SOURCE, State.PROBE)


class Trial:
    def __init__(self, folder: Path, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._token = orbits.start(folder, self._rng)
        self._project = Project.open(folder / "config.yaml")
        self._sent: list[bytes] = []
        self._dropped: set[bytes] = set()
        self._acknowledged: list[bytes] = []
        self._versions: dict[int, str] = {}
        self.kills: Counter[str] = Counter()

    def round(self, victim: str, while_training: bool) -> None:
        store, folder = self._project.store, self._project.folder
        self._drop_file()
        with serving(folder, "run") as (url, pid):
            client, daemon, before = Client(url), psutil.Process(pid), store.versions.count()
            self._check(client)
            while while_training and store.versions.count() == before:
                _require(time.time() < daemon.create_time() + _PATIENCE, "nothing was trained")
                if not store.ledger.backlog():
                    self._drop_file()
                time.sleep(0.05)
            sender = threading.Thread(target=self._send, args=(Client(url), self._batches()))
            sender.start()
            time.sleep(self._rng.uniform(0, 1.2))
            if while_training and self._rng.random() < 0.2:
                self._race_a_rollback()
            self._versions |= store.versions.manifest_keys()
            children = daemon.children()
            for process in {"daemon": [daemon], "worker": children, "both": [daemon, *children]}[
                victim
            ]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            sender.join()
            if victim == "worker":
                Client(url)("/predict", b'{"x": [1, 0]}')
        self.kills[f"{victim}, while {'training' if while_training else 'taking in'}"] += 1

    def finish(self) -> str:
        """Send everything again: each sample must then be there exactly once."""
        store = self._project.store
        with serving(self._project.folder) as (url, _):
            self._check(client := Client(url))
            cueline(self._project.folder, "pause")
            cueline(self._project.folder, "run", "--once")
            self._acknowledged = list(self._dropped)
            self._check(client)
            for body in self._sent:
                client("/ingest", body, self._token)
        stored = sum(n for state, n in store.ledger.counts().items() if state not in _LABELLED)
        _require(stored == store.ledger.streamed() == _BATCH * len(self._sent), f"{stored} samples")
        _require((report := verify(store))["sound"], str(report))
        return f"{stored:,} samples and {store.versions.count()} versions, all whole"

    def _check(self, client: Client) -> None:
        for body in self._acknowledged:
            _require(
                not json.loads(client("/ingest", body, self._token))["new"], "a sample was lost"
            )
        self._acknowledged.clear()
        now = self._project.store.versions.manifest_keys()
        _require(self._versions.items() <= now.items(), "a version was lost or changed")
        _require(list(now) == list(range(1, len(now) + 1)), "a version's number was skipped")

    def _race_a_rollback(self) -> None:
        versions = self._project.store.versions
        move = rollback(self._project)
        time.sleep(0.3)
        later = [
            m
            for m in versions.moves().values()
            if m.action == "increment" and m.version > move.previous
        ]
        _require(not later or versions.get(later[0].version).parent == move.live, "a rollback lost")
        self.kills["rollbacks raced"] += 1

    def _batches(self, count: int = _MAX_BATCHES) -> list[bytes]:
        first = len(self._sent)
        new = [
            orbits.packed(orbits.orbit(n, n + 1, _BATCH, self._rng))
            for n in range(first, first + count)
        ]
        self._sent += new
        return new

    def _drop_file(self) -> None:
        for body in self._batches(4):
            self._dropped.add(body)
            (draft := self._project.inbox / ".draft").write_bytes(body)
            draft.rename(draft.with_name(f"{len(self._dropped)}.npz"))

    def _send(self, client: Client, bodies: list[bytes]) -> None:
        with suppress(OSError, http.client.HTTPException, click.ClickException):
            for body in bodies:
                client("/ingest", body, self._token)
                self._acknowledged.append(body)
                time.sleep(0.08)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise click.ClickException(fault)


def crash(folder: Path, rounds: int, seed: int) -> str:
    trial = Trial(folder, seed)
    for number in range(rounds):
        trial.round(("daemon", "worker", "both")[number % 3], while_training=number % 4 == 0)
    return f"{trial.finish()}, after {dict(trial.kills)}"


@click.command(help=__doc__)
@click.option("--rounds", default=200)
@click.option("--seed", default=0)
def main(rounds: int, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        click.echo(crash(Path(folder), rounds, seed))


if __name__ == "__main__":
    main()
