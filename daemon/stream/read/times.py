"""Dates and times as people spell them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, time, timedelta, tzinfo
from functools import partial

_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|(?<!-)\d\d)(?!\d)")
_YEAR_FIRST = re.compile(r"\d{4}([./:-])(\d\d?)\1(\d\d?)(?!\d)")
_MONTH_NAME = re.compile(r"(?i)(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")
_CLOCK = re.compile(r"(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)?")
_DATE_AND_CLOCK = re.compile(
    r"(\d{1,4}[-./:]\d\d?[-./:]\d{1,4}|\d{8}|[\w ,.-]{0,20}[a-z][\w ,.-]{0,8}?\d{4})[T _,-]{1,3}"
    r"(\d\d?)([-.,:h])(\d\d?)(?:\3(\d\d))?(?!\d)",
    re.IGNORECASE,
)
_LEAP_SECOND = re.compile(r"(?<=\d:\d[49]:)60(?!\d)")
_UNLIKE_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_MAX_CHARACTERS = 256
_UNKNOWN = "is not a number or a time. Write times as 2024-01-31 18:30, or remove the row"


def looks_like_time(text: str) -> bool:
    if _YEAR_LAST.match(text) or _YEAR_FIRST.match(text) or _CLOCK.fullmatch(text):
        return True
    return bool(_MONTH_NAME.search(text) and re.search(r"\d\d?\D+\d{4}", text))


def date_order(texts: Iterable[str]) -> str | None:
    """The order of day and month in the first unambiguous date."""
    for match in filter(None, map(_YEAR_LAST.match, texts)):
        if int(match[3]) > 12:
            return "month-first"
        if int(match[1]) > 12 or match[2] == ".":
            return "day-first"
    return None


def parse(text: str, order: str | None, zone: tzinfo) -> datetime | time:
    """Raises a ValueError that completes a sentence about `text`."""
    if len(text) > _MAX_CHARACTERS:  # dateutil would take seconds over a long one.
        raise ValueError(_UNKNOWN)
    late = timedelta()
    if match := _DATE_AND_CLOCK.match(text):
        # The parsers would take 18-45 for an hour and an offset, and 18.30 for a fraction.
        date, hour, mark, minute, second = match.groups(default="00")
        if len(minute) < 2 and mark != ":":
            raise ValueError(_UNKNOWN)
        if (hour, minute, second) == ("24", "00", "00"):
            hour, late = "00", timedelta(days=1)
        rest = text[match.end() :]
        text = f"{date} {hour:0>2}:{minute:0>2}{f':{second}' if match[5] else ''}{rest}"
    if _LEAP_SECOND.search(text):  # As in Unix time, it is the next minute's first second.
        text, late = _LEAP_SECOND.sub("59", text), timedelta(seconds=1)
    moment = _parsed(text, order, zone)
    if not late or isinstance(moment, time) or moment.year == datetime.max.year:
        return moment
    return moment + late


def _parsed(text: str, order: str | None, zone: tzinfo) -> datetime | time:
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
    except parser.ParserError, OverflowError:
        raise ValueError(_UNKNOWN) from None
    if one != other:  # dateutil made up a part.
        raise ValueError("lacks its year, month or day. Write times as 2024-01-31 18:30")
    return one


def _offset(zone: tzinfo, name: str | None, seconds: int | None) -> int | None:
    """Abbreviations such as CST mean several things, so only those of `zone` count."""
    if abs(seconds or 0) >= timedelta(days=1).total_seconds():
        raise ValueError(_UNKNOWN)
    if name is None or seconds is not None:
        return seconds
    for month in (1, 7):
        moment = datetime(datetime.now().year, month, 1, tzinfo=zone)
        if moment.tzname() == name and (offset := moment.utcoffset()) is not None:
            return int(offset.total_seconds())
    raise ValueError(f"names a zone other than {zone}. Write its offset, such as +01:00")
