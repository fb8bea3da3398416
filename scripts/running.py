"""A running cueline, seen from outside: ask it for labels, drop a file, wait until it is idle."""

import itertools
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import forms
import numpy as np
from forms import Arrays
from timing import Client, serving

from cueline.daemon.ops.project import Project
from cueline.daemon.stream.inbox.arrivals import waiting_files

Form = Callable[[Path, Arrays], Path]
_REQUEST_VALUES = 2**20
_POLL_SECONDS = 0.02
_PROMPT = {"SCHEDULE__EVERY": 0.1, "SCHEDULE__MAX_WAIT": 0}
_MARKER = "benchmark-marker"
_TROUBLE = ("failed", "low_disk", "damaged", "rejected")


class Running:
    def __init__(self, project: Project, url: str, pid: int, form: Form) -> None:
        self._store, self._folder, self._form = project.store, project.folder, form
        self._url, self._pid = url, pid
        self._model = f"/v2/models/{project.settings.name}"
        self._inbox = project.folder / project.settings.stream.inbox
        self._numbers = itertools.count(1)
        self._seen_event = self._last_news = self._store.events.last_id()

    @classmethod
    @contextmanager
    def start(
        cls, project: Project, command: str, form: Form, settings: dict[str, str]
    ) -> Iterator[Running]:
        """The command is `run` or `serve`. Its log goes to cueline.log."""
        with (path := project.folder / "cueline.log").open("a") as log:
            try:
                with serving(project.folder, command, log, **_PROMPT | settings) as (url, pid):
                    yield cls(project, url, pid, form)
            except (click.ClickException, OSError) as error:
                lines = [line for line in path.read_text().splitlines() if _MARKER not in line]
                ending = "\n".join(lines[-40:])
                raise click.ClickException(f"{error}\nThe log ends:\n{ending}") from None

    def labels(self, samples: Arrays, version: int | None = None) -> np.ndarray:
        return self.outputs(samples, ["label"], version)["label"]

    def outputs(self, samples: Arrays, names: list[str], version: int | None = None) -> Arrays:
        """From the live version, unless one is named."""
        path = self._model + (f"/versions/{version}" if version else "") + "/infer"
        inputs = {"x": forms.as_read(self._form, samples["x"])}
        inputs |= {"context": samples["context"]} if "context" in samples else {}
        size = max(1, _REQUEST_VALUES // samples["x"][0].size)
        parts = [
            self._infer(path, {key: values[i : i + size] for key, values in inputs.items()}, names)
            for i in range(0, len(samples["x"]), size)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in names}

    def learn(self, samples: Arrays) -> int:
        """Drop the samples without their labels, and return the version that is served after it."""
        unlabelled = {name: values for name, values in samples.items() if name != "y"}
        file = self._form(self._folder / f"stream-{next(self._numbers)}", unlabelled)
        file.rename(self._inbox / file.name)
        self._wait_until_idle()
        live = self._store.versions.live().version
        self._wait_for(lambda: str(live) in json.loads(Client(self._url)(self._model))["versions"])
        return live

    def _infer(self, path: str, inputs: Arrays, names: list[str]) -> Arrays:
        tensors, parts = [], []
        for name, values in inputs.items():
            datatype = "UINT8" if values.dtype == np.uint8 else "FP64"
            parts.append((values if datatype == "UINT8" else values.astype("<f8")).tobytes())
            tensor = {"name": name, "datatype": datatype, "shape": values.shape}
            tensors.append(tensor | {"parameters": {"binary_data_size": len(parts[-1])}})
        head = json.dumps({"inputs": tensors, "outputs": [{"name": n} for n in names]}).encode()
        headers = {"Inference-Header-Content-Length": str(len(head))}
        found = json.loads(Client(self._url)(path, b"".join([head, *parts]), headers))["outputs"]
        return {each["name"]: np.reshape(each["data"], each["shape"]) for each in found}

    def _wait_until_idle(self) -> None:
        """An empty backlog does not show that: a hold may be retried next, or a bridge begun.

        The daemon reads the inbox and takes a step by turns. So once it has taken two files out of
        the inbox, one after the other, a whole step lies between. It is idle if that did nothing.
        """
        self._wait_for(lambda: not waiting_files(self._inbox))
        before, after = None, self._state()
        while before != after:
            self._pass_marker()
            self._pass_marker()
            before, after = after, self._state()

    def _pass_marker(self) -> None:
        """The daemon rejects this file, so it changes nothing that learning depends on."""
        (marker := self._folder / f"{_MARKER}-{next(self._numbers)}.npz").write_text("no arrays")
        os.utime(marker, (0, 0))  # A recent file might still be growing, and would be left.
        marker = marker.rename(self._inbox / marker.name)
        self._wait_for(lambda: not marker.exists())

    def _state(self) -> tuple[object, ...]:
        self._read_events()
        return self._last_news, self._store.versions.count(), self._store.ledger.counts()

    def _read_events(self) -> None:
        for event in self._store.events.latest(after=self._seen_event):
            self._seen_event = event.id
            if _MARKER not in event.message:
                self._last_news = event.id
                if event.kind in _TROUBLE:
                    raise click.ClickException(event.message)

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        """The daemon's own schedule.time_limit bounds the wait, as it ends in a failure."""
        for poll in itertools.count(1):
            if condition():
                return
            time.sleep(_POLL_SECONDS)
            if poll % 100 == 0:
                self._read_events()
                if os.waitpid(self._pid, os.WNOHANG)[0]:
                    raise click.ClickException("The daemon has stopped.")
