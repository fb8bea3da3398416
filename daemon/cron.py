"""Crontab lines, read as Debian's cron reads them."""

from datetime import datetime

from cronsim import CronSim, CronSimError


def next_time(line: str, after: datetime) -> datetime:
    """The next match, in the zone of `after`. A bad or unmatchable line raises ValueError."""
    if len(line.split()) != 5:
        raise ValueError('Give five fields (minute, hour, day, month, weekday), as in "0 2 * * *"')
    try:
        # Sunday is day 0 or 7, but its name means only 0.
        return next(CronSim(line.lower().replace("-sun", "-7"), after))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"No time matches it ({str(error).lower() or 'for decades'})") from None
