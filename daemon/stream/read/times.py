"""Dates and times as people spell them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, time, tzinfo
from functools import partial

_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|(?<!-)\d\d)(?!\d)")
_YEAR_FIRST = re.compile(r"\d{4}([./:-])(\d\d?)\1(\d\d?)(?!\d)")
_MONTH_NAME = re.compile(r"(?i)(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")
_CLOCK = re.compile(r"(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)?")
_UNLIKE_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_UNKNOWN = "is not a number or a time. Write times as 2024-01-31 18:30, or remove the row"


def looks_like_time(text: str) -> bool:
    if _YEAR_LAST.match(text) or _YEAR_FIRST.match(text) or _CLOCK.fullmatch(text):
        return True
    return bool(_MONTH_NAME.search(text) and re.search(r"\d\d?\D+\d{4}", text))


def date_order(texts: Iterable[str]) -> str | None:
    """The order of day and month that the first telling date has."""
    for match in filter(None, map(_YEAR_LAST.match, texts)):
        if int(match[3]) > 12:
            return "month-first"
        if int(match[1]) > 12 or match[2] == ".":
            return "day-first"
    return None


def parse(text: str, order: str | None, zone: tzinfo) -> datetime | time:
    """Raises a ValueError that completes a sentence about `text`."""
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if _CLOCK.fullmatch(text):
        return _spelt_out(f"2000-01-01 {re.sub('^24:', '00:', text)}", zone).time()
    if match := _YEAR_LAST.match(text):
        return _spelt_out(_iso_date(match, order) + text[match.end() :], zone)
    if match := _YEAR_FIRST.match(text):
        return _spelt_out(f"{text[:4]}-{match[2]:0>2}-{match[3]:0>2}{text[match.end() :]}", zone)
    if _MONTH_NAME.search(text):
        return _spelt_out(text, zone)
    raise ValueError(_UNKNOWN)


def _iso_date(match: re.Match[str], order: str | None) -> str:
    first, second, year = int(match[1]), int(match[3]), int(match[4])
    if order is None and first != second:
        raise ValueError(
            "may have its day or its month first. Set data.date_order to day-first or month-first"
        )
    day, month = (first, second) if order == "day-first" else (second, first)
    if month > 12:
        raise ValueError(f"is no {order} date. Correct it, or set data.date_order")
    return f"{year if year > 99 else 2000 + year}-{month:02}-{day:02}"


def _spelt_out(text: str, zone: tzinfo) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    from dateutil import parser

    text = re.sub(r"(GMT|UTC)(?=[+-])", "", text)  # dateutil reads GMT+2 as two hours behind.
    offsets = partial(_offset, zone)
    try:
        one, other = (parser.parse(text, default=d, tzinfos=offsets) for d in _UNLIKE_DEFAULTS)
    except (parser.ParserError, OverflowError):
        raise ValueError(_UNKNOWN) from None
    if one != other:  # dateutil made up a part.
        raise ValueError("lacks its year, month or day. Write times as 2024-01-31 18:30")
    return one


def _offset(zone: tzinfo, name: str | None, seconds: int | None) -> int | None:
    """Abbreviations such as CST mean several things, so only those of `zone` count."""
    if name is None or seconds is not None:
        return seconds
    for month in (1, 7):
        moment = datetime(datetime.now().year, month, 1, tzinfo=zone)
        if moment.tzname() == name and (offset := moment.utcoffset()) is not None:
            return int(offset.total_seconds())
    raise ValueError(f"names a zone other than {zone}. Write its offset, such as +01:00")
