"""Time zones, by IANA name (Asia/Tokyo) or as a POSIX rule (JST-9)."""

import io
import os
import struct
from contextlib import suppress
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_EMPTY_TZIF = struct.pack(">5s15x6L7x", b"TZif2", 0, 0, 0, 0, 1, 1)
"""A header and data block with no transitions (RFC 8536). A zone file has two, then its rule."""


@cache
def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError:  # zoneinfo reads a POSIX rule only from a zone file.
        return ZoneInfo.from_file(io.BytesIO(2 * _EMPTY_TZIF + f"\n{name}\n".encode()), name)


def local_zone() -> ZoneInfo:
    from tzlocal import get_localzone

    return _from_environment() or get_localzone()


def local_zone_name() -> str:
    from tzlocal import get_localzone_name

    return found.key if (found := _from_environment()) else get_localzone_name() or "UTC"


def _from_environment() -> ZoneInfo | None:
    """tzlocal ignores or refuses a POSIX rule in TZ."""
    with suppress(KeyError, ValueError, OSError):
        return zone(os.environ["TZ"])
    return None
