"""Dates as people spell them, as days since 1970."""

import math
import re
from collections.abc import Iterable
from datetime import date
from functools import lru_cache

from handprop.tables.spelling import MISSING_NUMBER, fold

ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
CENTURY_TURNS_AT = 40  # the year 39 is 2039, and 40 is 1940

_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_TIME = re.compile(
    r"""(?:,?\ (?:at\ )?|(?<=\d)t)(?P<hour>\d\d?)
    (?: :(?P<minute>[0-5]\d)(?::(?P<second>\d\d(?:\.\d+)?))? | (?=\ ?[ap]m) )
    (?:\ ?(?P<half>[ap]m))? (?:\ ?(?:z|[a-z]{2,3}t|utc))? (?:\ ?[+-]\d\d(?::?\d\d)?)?""",
    re.VERBOSE | re.ASCII,
)
_FIELD = rf"(\d{{1,4}}(?!\d)|(?:{'|'.join(MONTHS)})[a-z]{{0,6}})(?:st|nd|rd|th)?"
_FIELDS = re.compile(rf"{_FIELD}[-/., ]*{_FIELD}(?:[-/., ]*{_FIELD})?", re.ASCII)


def _split(text: str) -> tuple[str, float]:
    """The date's own text, and the share of the day that has passed."""
    text = _WEEKDAY.sub("", fold(text))
    if not (time := _TIME.search(text)):
        return text, 0
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] == "pm")
    seconds = 3600 * hour + 60 * int(time["minute"] or 0) + float(time["second"] or 0)
    return text[: time.start()] + text[time.end() :], seconds / 86400


@lru_cache(maxsize=2**16)  # a million timestamps fall on few days
def _readings(text: str) -> dict[str, int]:
    """The day that the text means under each order that it allows."""
    if re.fullmatch(r"(19|20)\d{6}", text, re.ASCII):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    if not (match := _FIELDS.fullmatch(text)):
        return {}
    fields = [field for field in match.groups() if field]
    has_word, has_long_year = (
        any(map(test, fields)) for test in (str.isalpha, lambda f: f.isdigit() and len(f) == 4)
    )
    patterns = ORDERS.values() if len(fields) == 3 else ["my", "ym"][: 1 + has_long_year]
    if len(fields) == 2 and not has_word and (not has_long_year or re.search("[.,]", text)):
        return {}  # a range or a number, such as 1-2 or 2020.5
    days = {
        pattern: day
        for pattern in patterns
        if (day := _day(dict(zip(pattern, fields, strict=True)))) is not None
    }
    if days and (has_word or len(fields) == 2 or len(fields[0]) == 4):  # then order is no question
        return dict.fromkeys(ORDERS, next(iter(days.values())))
    return {order: days[pattern] for order, pattern in ORDERS.items() if pattern in days}


def _day(fields: dict[str, str]) -> int | None:
    year, month, day = fields["y"], fields["m"], fields.get("d", "1")
    if len(year) not in (2, 4) or len(day) > 2 or (month.isdigit() and len(month) > 2):
        return None
    try:
        century = 0 if len(year) == 4 else 2000 if int(year) < CENTURY_TURNS_AT else 1900
        number = int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1
        return (date(century + int(year), number, int(day)) - date(1970, 1, 1)).days
    except ValueError:
        return None


def is_date(text: str) -> bool:
    return bool(_readings(_split(text)[0]))


def orders_allowed(texts: Iterable[str], doubts_year_first: bool) -> dict[str, list[int]]:
    """The orders under which all the dates among the texts make sense, and the days they give."""
    readings = [found for text in {_split(text)[0] for text in texts} if (found := _readings(text))]
    allowed = {
        order: [r[order] for r in readings] for order in ORDERS if all(order in r for r in readings)
    }
    if doubts_year_first and len(allowed) > 1 and "year-first" in allowed:
        # Any 31/01/24 could be 24 January 2031. Allow that only if the dates come far closer.
        spans = {
            order: max(days, default=0) - min(days, default=0) for order, days in allowed.items()
        }
        if 2 * spans.pop("year-first") >= min(spans.values()):
            del allowed["year-first"]
    return allowed


def parse_date(text: str, order: str = "day-first") -> float | None:
    """Days since 1970 on the clock as written, NaN for a missing date, or None for other text."""
    if fold(text) in MISSING_NUMBER:
        return math.nan
    text, time = _split(text)
    day = _readings(text).get(order)
    return None if day is None else day + time
