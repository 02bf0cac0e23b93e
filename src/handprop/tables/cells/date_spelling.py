"""Dates as people spell them, one cell at a time."""

import contextlib
import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from handprop.tables.cells.spelling import LONGEST_VALUE
from handprop.tables.read.names import fold

ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
CENTURY_TURNS_AT = 40  # the year 39 is 2039, and 40 is 1940

_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_TIME = re.compile(
    r"""(?:,?\ (?:at\ )?|(?<=\d)t)(?P<hour>\d\d?)
    (?: :(?P<minute>[0-5]\d)(?::(?P<second>\d\d(?:\.\d+)?))? | (?=\ ?[ap]m) )
    (?:\ ?(?P<half>[ap]m))? (?:\ ?(?P<utc>z|utc|gmt)|\ ?[a-z]{2,3}t)?
    (?:\ ?(?P<offset>[+-]\d\d)(?::?(?P<offset_minutes>\d\d))?)?""",
    re.VERBOSE | re.ASCII,
)
_FIELD = rf"(\d{{1,4}}(?!\d)|(?:{'|'.join(MONTHS)})[a-z]{{0,6}})(?:st|nd|rd|th)?"
_FIELDS = re.compile(rf"{_FIELD}[-/., ]*{_FIELD}(?:[-/., ]*{_FIELD})?", re.ASCII)
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])|q([1-4])[- ](\d{4})", re.ASCII)


class WrittenDate(NamedTuple):
    day_text: str
    seconds: float  # since midnight, on the clock as written
    offset: int | None  # minutes ahead of UTC

    @property
    def days(self) -> dict[str, int]:
        """Days since 1970, under each order that the text allows. Empty if it is no date."""
        return days_by_order(self.day_text)


def split_date(text: str) -> WrittenDate:
    text = _WEEKDAY.sub("", fold(text[:LONGEST_VALUE]))
    if not (time := _TIME.search(text)):
        return WrittenDate(text, 0, None)
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] == "pm")
    seconds = 3600 * hour + 60 * int(time["minute"] or 0) + float(time["second"] or 0)
    offset = 0 if time["utc"] else None
    if time["offset"]:
        minutes = 60 * int(time["offset"][1:]) + int(time["offset_minutes"] or 0)
        offset = -minutes if time["offset"][0] == "-" else minutes
    return WrittenDate(text[: time.start()] + text[time.end() :], seconds, offset)


@lru_cache(maxsize=2**16)  # a million timestamps fall on few days
def days_by_order(text: str) -> dict[str, int]:
    """The day that the text means under each order that it allows."""
    if re.fullmatch(r"(19|20)\d{6}", text, re.ASCII):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    if quarter := _QUARTER.fullmatch(text):
        year, number = quarter[1] or quarter[4], int(quarter[2] or quarter[3])
        text = f"{year}-{3 * number - 2}"
    text = re.sub(r"^([0-9]{4})m([0-9]{1,2})$", r"\1-\2", text)  # a month in official statistics
    if week := re.fullmatch(r"([0-9]{4})[- ]?w([0-9]{1,2})", text):
        with contextlib.suppress(ValueError):
            text = date.fromisocalendar(int(week[1]), int(week[2]), 1).isoformat()
    if not (match := _FIELDS.fullmatch(text)):
        return {}
    fields = [field for field in match.groups() if field]
    has_word = any(field.isalpha() for field in fields)
    has_long_year = any(field.isdigit() and len(field) == 4 for field in fields)
    month_patterns = ["my", "ym"] if has_long_year else ["my"]
    patterns = ORDERS.values() if len(fields) == 3 else month_patterns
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
