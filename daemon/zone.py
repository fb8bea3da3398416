"""This machine's time zone."""

from datetime import tzinfo
from zoneinfo import ZoneInfoNotFoundError


def local_zone() -> tzinfo:
    from dateutil import tz
    from tzlocal import get_localzone

    try:
        return get_localzone()
    except (ZoneInfoNotFoundError, ValueError):  # A POSIX rule such as JST-9 names no zone.
        return tz.tzlocal()
