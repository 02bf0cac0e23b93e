"""Dates as people spell them, as days since 1970."""

import math
import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

from dateutil import parser

from handprop.tables.spelling import MISSING_NUMBER, fold

EPOCH = datetime(1970, 1, 1)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th|\.)?", r"(?:\d{4}|\d\d)"
_DATE = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<date>
        (?P<first>\d{{1,2}})(?P<mark>[-/.])(?P<second>\d{{1,2}})(?P=mark){_YEAR}
      | (?P<year_first>[12]\d{{3}}[-/.]\d{{1,2}}[-/.]\d{{1,2}} | [12]\d{{3}}[-/][01]\d)
      | {_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}
      | {_MONTH}[-/ ](?:{_DAY},?[-/ ])?\d{{4}}
    )
    (?:(?:,?\ |t)(?P<hour>\d{{1,2}}):(?P<minute>[0-5]\d)(?::(?P<seconds>\d\d(?:\.\d+)?))?
       \ ?(?P<half>[ap]m)?\ ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?""",
    re.VERBOSE | re.ASCII,
)


def orders_shown(texts: Iterable[str]) -> set[bool | None]:
    """What each date like 01/02/2024 says: True for day first, False for month first, or None."""
    orders: set[bool | None] = set()
    for match in map(_DATE.fullmatch, map(fold, texts)):
        if match and match["first"]:
            first, second = int(match["first"]), int(match["second"])
            if first > 12 or second > 12:
                orders.add(first > 12)
            elif first != second:
                orders.add(None)
    return orders


def parse_date(text: str, day_first: bool = True) -> float | None:
    """Days since 1970 on the clock as written, NaN for a missing date, or None for other text."""
    text = fold(text)
    if text in MISSING_NUMBER:
        return math.nan
    match = _DATE.fullmatch(text)
    day = match and _day(match["date"], day_first and not match["year_first"])
    if not match or day is None:
        return None
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    return (
        day + (3600 * hour + 60 * int(match["minute"] or 0) + float(match["seconds"] or 0)) / 86400
    )


@lru_cache(maxsize=2**16)  # a million timestamps fall on few days
def _day(text: str, day_first: bool) -> int | None:
    try:
        return (parser.parse(text, default=EPOCH, dayfirst=day_first) - EPOCH).days
    except (ValueError, OverflowError):
        return None
