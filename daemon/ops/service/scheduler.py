"""The trainer: holds the lease, and hands its jobs to the workers, once or on a schedule."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from sqlalchemy.exc import DBAPIError

from cueline.daemon import logs
from cueline.daemon.cron import next_time
from cueline.daemon.ops.project import Project
from cueline.daemon.ops.service.jobs import Job
from cueline.daemon.ops.service.pool import Pool, Pools
from cueline.daemon.ops.service.worker import StoppedError, WorkerError
from cueline.daemon.ops.webhook import Webhook
from cueline.daemon.progress import Progress, silent
from cueline.daemon.serve.background import in_background
from cueline.daemon.settings import ScheduleSettings
from cueline.daemon.zones import local_zone
from cueline.store.database import explain
from cueline.store.errors import CuelineError, ForeignError, LeaseError

log = logging.getLogger(__name__)
_LOOK = "look"
_RENEWALS = 6
"""In the time that a lease lasts."""


class Looks(BaseTrigger):
    """The next look depends on the present alone, so it can be set anew when the clock steps."""

    def __init__(self, settings: ScheduleSettings) -> None:
        self._settings = settings

    def get_next_fire_time(self, _previous: datetime | None, now: datetime) -> datetime:
        if self._settings.cron:
            return next_time(self._settings.cron, now.astimezone(local_zone())).astimezone(UTC)
        return now + timedelta(seconds=self._settings.every)


class Schedule:
    def __init__(self, project: Project, token: str, pools: Pools) -> None:
        self._store = project.store
        self._settings = project.settings.schedule
        self._token = token
        self._pools, self._cancelled = pools, threading.Event()
        self._log_name = logs.current_project()
        self._job = partial(Job, project.folder, project.settings, token, log_name=self._log_name)
        # APScheduler would drop a job that is over a second late.
        defaults = {"misfire_grace_time": None, "coalesce": True, "max_instances": 1}
        self._scheduler = BackgroundScheduler(job_defaults=defaults, timezone=UTC)
        self._logged, self._logging = self._store.events.last_id(), threading.Lock()
        self._webhook = Webhook(project)
        self._announced: dict[str, object] = {}
        self._on_deposed: Callable[[], None] = lambda: None
        self._outage: tuple[float, str] | None = None
        self.deposed: CuelineError | None = None

    @classmethod
    @contextmanager
    def holding(cls, project: Project, pools: Pools) -> Iterator[Schedule]:
        """Become the store's trainer. Leaving drops any increment in progress, losing nothing."""
        project.check_folders()
        control = project.store.control
        with control.lease() as token:
            project.check_ownership()
            schedule = cls(project, token, pools)
            renewing = partial(_every, control.lease_seconds / _RENEWALS, schedule._renew)
            with ExitStack() as stack:  # Undone in reverse: the job in progress goes first.
                stack.callback(schedule._notify)
                schedule._scheduler.start()
                stack.callback(schedule._scheduler.shutdown)
                stack.enter_context(in_background(renewing, partial(_every, 1, schedule._notify)))
                stack.callback(schedule._cancelled.set)
                yield schedule
            if schedule.deposed:
                raise schedule.deposed

    def once(self, progress: Progress = silent) -> None:
        """Take in the inbox and run every increment, however small its window."""
        with logs.about(self._log_name), self._recording_failure():
            progress("Reading the inbox", 0, 1)
            while self._take_in():
                pass
            total = self._store.ledger.backlog()
            progress("Adapting", 0, total)
            while self._take_turn(0):
                backlog = self._store.ledger.backlog()
                total = max(total, backlog)
                progress("Adapting", total - backlog, total)

    def repeat(self, address: str, on_deposed: Callable[[], None]) -> None:
        """Start looking on schedule, in the background."""
        self._on_deposed = on_deposed
        self._announced["address"] = address
        cron, missed = self._settings.cron, self._store.control.get().next_run
        at_once = not cron or (missed is not None and missed < time.time())
        first = {"next_run_time": datetime.now(UTC)} if at_once else {}
        self._scheduler.add_job(self._look, Looks(self._settings), id=_LOOK, **first)
        self._renew()

    def _look(self) -> None:
        """Files are taken in between increments, so a look that was skipped misses nothing."""
        with logs.about(self._log_name), self._surviving_an_outage():
            try:
                with self._recording_failure():
                    while self._take_in() | self._take_turn(self._settings.max_wait):
                        pass
            except WorkerError:
                self._log_events()  # The next look tries again.

    def _take_in(self) -> bool:
        return self._run(self._pools.inbox, self._job("take_in"))

    def _take_turn(self, max_wait: float) -> bool:
        seconds = min(self._pools.turn_seconds, self._settings.time_limit / 10)
        return self._run(self._pools.training, self._job("take_turn", (max_wait, seconds)))

    def _run(self, pool: Pool, job: Job) -> bool:
        busy = pool.run(job, self._cancelled)
        self._log_events()
        return busy

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            if not isinstance(error, StoppedError):
                with suppress(ForeignError):  # The next renewal of the lease reports that.
                    self._store.events.add_once("failed", f"Adaptation failed: {error}")
            raise

    @contextmanager
    def _surviving_an_outage(self) -> Iterator[None]:
        """No event can be written during one, so `_renew` writes it afterwards."""
        try:
            yield
        except DBAPIError as error:
            if self._outage is None:
                self._outage = time.monotonic(), explain(error)
                log.error("%s Serving goes on.", explain(error))

    def _notify(self) -> None:
        if not self.deposed:
            with self._surviving_an_outage():
                self._webhook.deliver()

    def _log_events(self) -> None:
        with self._logging:
            for event in self._store.events.latest(after=self._logged):
                log.info("%s", event.message, extra={"event": event.kind, "version": event.version})
                self._logged = event.id

    def _renew(self) -> None:
        if next_look := self._next_look():
            self._announced["next_run"] = next_look.timestamp()
        try:
            with self._surviving_an_outage():
                if outage := self._outage:
                    away = f"The database is back after {time.monotonic() - outage[0]:.0f} s."
                    self._store.events.add("outage", f"{away} {outage[1]}")
                    self._outage = None
                self._store.control.renew(self._token, **self._announced)
                self._log_events()  # Those of sources come between looks.
        except (LeaseError, ForeignError) as error:
            self.deposed = error
            self._on_deposed()

    def _next_look(self) -> datetime | None:
        """APScheduler waits for a time on the wall clock, which may since have been set."""
        if not (look := self._scheduler.get_job(_LOOK)):
            return None
        due = look.trigger.get_next_fire_time(None, datetime.now(UTC))
        if due < look.next_run_time:
            look.modify(next_run_time=due)
        self._scheduler.wakeup()
        return look.next_run_time


def _every(seconds: float, work: Callable[[], None], stop: threading.Event) -> None:
    """By the monotonic clock."""
    while not stop.wait(seconds):
        try:
            work()
        except Exception:  # Whatever it was, the next turn must come.
            log.exception("A background job failed.")
