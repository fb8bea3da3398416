"""Filtering the version history by domain, verdict and time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time

from cueline.daemon.ops.domains import named_domain, trained_by
from cueline.daemon.ops.project import Project
from cueline.daemon.zones import local_zone
from cueline.store.errors import CuelineError, NotFoundError
from cueline.store.records import Version

VERDICTS = ("passed", "refused")
Moment = str | date | datetime
"""A time without a zone is local, as in the output of `history`."""


@dataclass(frozen=True)
class Selection:
    domain: float | str | None = None
    verdict: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    at: Moment | None = None
    """Selects only the version that was live at this time."""

    def apply(self, project: Project, versions: Mapping[int, Version]) -> list[int]:
        if self.verdict not in (None, *VERDICTS):
            raise CuelineError(f"A verdict is passed or refused, not {self.verdict!r}.")
        first = -math.inf if self.since is None else _period(project, self.since)[0]
        end = math.inf if self.until is None else _period(project, self.until)[1]
        domain = None if self.domain is None else named_domain(project, self.domain)
        live = None if self.at is None else _live_at(project, self.at)
        return [
            version.id
            for version in versions.values()
            if first <= version.created_at < end
            and self.verdict in (None, version.verdict)
            and live in (None, version.id)
            and (domain is None or domain in trained_by(project.store, version))
        ]


def _live_at(project: Project, moment: Moment) -> int:
    end = _period(project, moment)[1]
    moves = [move for move in project.store.versions.moves().values() if move.at < end]
    if not moves:
        raise NotFoundError(f"No version was live at {moment}: the store was made later.")
    return moves[-1].version


def _period(project: Project, moment: Moment) -> tuple[float, float]:
    """The start and end timestamps. A date covers its whole day, and a time its whole second."""
    if isinstance(moment, datetime):
        return moment.timestamp(), moment.timestamp() + (1e-6 if moment.microsecond else 1)
    from cueline.daemon.stream.read import times

    text = str(moment).strip()
    order = project.settings.data.date_order or times.date_order([text])
    try:
        parsed = times.parse(text, order, local_zone())
        if isinstance(parsed, time):
            parsed = datetime.combine(datetime.now(), parsed)
        if ":" in text or parsed.time() != time.min:
            return _period(project, parsed)
        return parsed.timestamp(), datetime.combine(parsed, time.max, parsed.tzinfo).timestamp()
    except (ValueError, OverflowError) as error:
        cause = "is not a time" if "the row" in str(error) else str(error).partition(". ")[0]
        raise CuelineError(f"{text!r:.80} {cause}. Write it as 2024-01-31 18:30.") from None
