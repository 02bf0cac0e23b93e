"""Clock times and durations as numbers, in one unit for the whole column."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from handprop.tables.cells.spelling import LONGEST_VALUE, plain_text
from handprop.tables.cells.values import STRAY
from handprop.tables.read.arrays import to_floats

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}
# A pair such as 59:30 may be hours and minutes, or minutes and seconds. A clock is 1:00:30, or a
# typed time of day. A duration names its days, or is typed as one.
PAIR, CLOCK, DURATION = "pair", "clock", "duration"

_CLOCK = re.compile(r"(-?)(\d{1,6}):([0-5]\d)(?::([0-5]\d))?(?:[.,](\d+))?(?: ?([ap]m))?", re.ASCII)
_DAYS = re.compile(r"(-?\d{1,9}) days?(?:,? \+?(\d.*))?", re.ASCII)
_ISO = re.compile(
    r"(-?)p(?=t?\d)(?:(\d+)d)?(?:t(?:(\d+)h)?(?:(\d+)m)?(?:(\d+(?:\.\d+)?)s)?)?", re.ASCII
)
_LENGTHS = {  # in seconds
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": 60,
    "h|hrs?|hours?": 3600,
    "d|days?": 86400,
    "w|wks?|weeks?": 7 * 86400,
    "mos?|months?": 30 * 86400,
    "y|yrs?|years?": 365 * 86400,
}
_PART = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_LENGTHS)})(?![a-z]),? ?", re.ASCII)


class Span(NamedTuple):
    seconds: float  # a pair is taken as hours and minutes
    kind: str


def parse_span(text: str) -> Span | None:
    text = plain_text(text).casefold()
    if len(text) > LONGEST_VALUE:
        return None
    if match := _DAYS.fullmatch(text):
        clock = parse_span(match[2]) if match[2] else Span(0, CLOCK)
        return clock and Span(86400 * int(match[1]) + clock.seconds, DURATION)
    if match := _ISO.fullmatch(text):
        parts = zip(match.groups()[1:], (86400, 3600, 60, 1), strict=True)
        seconds = sum(float(part or 0) * length for part, length in parts)
        return Span(-seconds if match[1] else seconds, DURATION)
    if not (match := _CLOCK.fullmatch(text)):
        return None
    minus, first, second, third, fraction, half = match.groups()
    hours = int(first) % 12 + 12 * (half == "pm") if half else int(first)
    fields = [hours, int(second), int(third or 0)]
    if fraction and not third:  # 1:23.4 can only be minutes and seconds
        fields = [0, *fields[:2]]
    seconds = 3600 * fields[0] + 60 * fields[1] + fields[2] + float(f"0.{fraction or 0}")
    return Span(-seconds if minus else seconds, CLOCK if third or fraction or half else PAIR)


def parse_worded_span(text: str) -> Span | None:
    """`3h 48m` or `40 weeks`. Only its column can show that `48m` is no length."""
    text = plain_text(text).casefold()
    if not text or len(text) > LONGEST_VALUE or _PART.sub("", text):
        return None
    seconds = 0.0
    for number, word in _PART.findall(text):
        seconds += float(number) * next(n for w, n in _LENGTHS.items() if re.fullmatch(w, word))
    return Span(seconds, DURATION)


def typed_spans(part: pa.Array) -> tuple[np.ndarray, str] | None:
    """The seconds in an array of durations or times of day, and their kind."""
    if not (pa.types.is_duration(part.type) or pa.types.is_time(part.type)):
        return None
    kind = DURATION if pa.types.is_duration(part.type) else CLOCK
    return to_floats(part.cast(pa.int64())) / 1e6, kind


@dataclass(frozen=True)
class SpanFormat:
    clock_unit: str
    duration_unit: str
    pairs: str  # "h:mm", "m:ss", or "either" if the column holds nothing else
    is_within_a_day: bool = True  # whether all the pairs could be times of day
    is_usual: bool = True  # whether the column is known to hold times, and not only allowed to

    @classmethod
    def of(cls, seconds: dict[str, np.ndarray]) -> SpanFormat:
        """The format for a column, from the seconds in its cells of each kind."""
        others = np.concatenate([[], *(seconds[kind] for kind in seconds if kind != PAIR)])
        if not len(others):
            return cls("hours", "hours", "either", bool(seconds[PAIR].max() <= 86400))
        is_minutes = PAIR in seconds and _are_minutes(np.abs(seconds[PAIR]), np.abs(others))
        pairs = "m:ss" if is_minutes else "h:mm"
        if DURATION in seconds:
            unit = "seconds" if np.any(others % 86400) else "days"
        else:
            unit = "minutes" if pairs == "m:ss" else "hours"
        return cls(unit, unit, pairs)

    @property
    def unit(self) -> str:
        if self.pairs == "either":
            return "hours, or minutes if the cells are minutes and seconds"
        return self.clock_unit

    def read(self, text: str) -> float | None:
        span = parse_span(text) or (parse_worded_span(text) if self.is_usual else None)
        if span is None:
            return None
        if span.kind != PAIR and not self.is_within_a_day:  # 1:05:00 may be 1:05, or else 65:00
            return STRAY
        return float(self.numbers(*span))

    def numbers(self, seconds: np.ndarray | float, kind: str) -> np.ndarray:
        if kind == PAIR and self.pairs == "m:ss":
            seconds = seconds / 60
        if kind != PAIR and self.pairs == "either":
            # A spreadsheet saves 10:30 as 10:30:00. Beside any other clock, the pairs are unclear.
            seconds = np.where(np.mod(seconds, 60) > 0, STRAY, seconds)
        unit = self.duration_unit if kind == DURATION else self.clock_unit
        return np.asarray(seconds / SECONDS[unit])


def _are_minutes(pairs: np.ndarray, others: np.ndarray) -> bool:
    """Whether the pairs are minutes and seconds. They are given as if they were hours."""
    if np.median(pairs) > math.sqrt(60) * np.median(others):  # the other reading lies nearer
        return True
    # A length of time gains its third part just as it passes the hour.
    passes_the_hour = 3600 <= others.min() < 7200 and np.any(others % 60)
    return bool(passes_the_hour and others.max() < np.median(pairs) and pairs.max() < 60 * 3600)
