"""Running jobs as Ray tasks.

A worker process submits each task and waits for it. Ray ends a driver that loses its cluster, so
the daemon itself, which serves, is never one.
"""

import logging
import os
import socket
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from urllib.parse import urlsplit

from cueline.daemon import extras
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.service.cpu import plan_threads
from cueline.daemon.ops.service.jobs import Job, Outcome, run_job
from cueline.store.errors import CuelineError

_CORES = 1
_CONNECT_SECONDS = 10
_RETRIES = 3
"""Of a task whose node or process died. An increment is one transaction, so none counts twice."""


def check_for_ray(address: str, projects: Sequence[Project]) -> None:
    if address in ("", "local"):
        raise CuelineError("Give --ray the address of a running cluster, such as head:6379.")
    for project in projects:
        if project.store.local_paths:
            raise CuelineError(
                f"{project.folder} keeps its store on a local disk, which Ray's nodes cannot "
                "read. Move it to PostgreSQL and S3 with `cueline backup` and `cueline restore`."
            )
    extras.locate("ray")


def run_on_ray(address: str, job: Job) -> Outcome:
    # Under `uv run`, Ray would upload the working folder, with the projects' tokens in it.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    ray = extras.require("ray")
    job = replace(job, settings=job.settings.without_addresses())
    try:
        if not ray.is_initialized():
            _require_listening(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        task = ray.remote(num_cpus=_CORES, max_retries=_RETRIES)(_task)
        return ray.get(task.options(name=job.settings.name).remote(job, version("cueline")))
    except Exception as error:  # Ray raises many types, some with a whole traceback as their text.
        cause = str(getattr(error, "cause", None) or error).strip().partition("\n")[0]
        return Outcome(failure=f"Ray at {address} could not run the increment: {cause}")


def _require_listening(address: str) -> None:
    """Ray itself would try for many minutes, while `status` showed nothing."""
    if (head := urlsplit(address if "//" in address else f"//{address}")).port:
        socket.create_connection((head.hostname, head.port), _CONNECT_SECONDS).close()


def _task(job: Job, release: str) -> Outcome:
    if (own := version("cueline")) != release:
        return Outcome(failure=f"A node of Ray has cueline {own}. Install {release} on all.")
    plan_threads(_CORES)
    return run_job(job)
