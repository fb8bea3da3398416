"""Crontab lines, read as cron reads them."""

import re

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

_DAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
_WEEKDAYS = re.compile(r"(?:\*|([0-7])(?:-([0-7]))?)(?:/([1-7]))?")


def cron_trigger(line: str) -> BaseTrigger:
    """APScheduler's own reader takes 0 for Monday, and wants both day fields to match."""
    if len(line.split()) != 5:
        raise ValueError('Give five fields (minute, hour, day, month, weekday), as in "0 2 * * *"')
    minute, hour, day, month, weekday = line.split()
    time = {"minute": minute, "hour": hour, "month": month}
    weekdays = ",".join(name for part in weekday.lower().split(",") for name in _day_names(part))
    if day.startswith("*") or weekday.startswith("*"):
        return CronTrigger(**time, day=day, day_of_week=weekdays)
    return OrTrigger([CronTrigger(**time, day=day), CronTrigger(**time, day_of_week=weekdays)])


def _day_names(part: str) -> list[str]:
    numeric = part.replace("-sun", "-7")
    for number, name in enumerate(_DAYS):
        numeric = numeric.replace(name, str(number))
    if match := _WEEKDAYS.fullmatch(numeric):
        first, last, step = match.groups()
        numbers = range(int(first or 0), int(last or first or 6) + 1, int(step or 1))
        if numbers:
            return [_DAYS[number % 7] for number in numbers]
    raise ValueError(f"{part!r} is not a weekday (0 to 7, or sun to sat) or a range of them")
