"""What one cell says: a number, a label, or nothing."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

# "none" and "-" can be real categories, so they mean "missing" only among numbers and dates.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?"})
MISSING_NUMBER = MISSING | {"none", "missing", "n.a.", "-", "--", "–", "—", ".", "\\n"}

_DIGITS = {
    mark: re.compile(
        rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:[{group}]\d\d)*[{group} '’]\d{{3}})+)?"
        rf"(?:[{mark}]\d*)?(?:e[+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_DRESSED = re.compile(r"([+-]?)[$€£¥₹]? ?([+-]?)([\d.,][\d.,'’ e+-]*?) ?[$€£¥₹%]?")


def fold(text: str) -> str:
    """Text without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_key(name: str) -> str:
    """A column name as it is matched, so that `Body Mass` finds `body_mass`."""
    return re.sub(r"[\s_-]+", "", fold(name))


def parse_number(text: str, decimal: str = ".") -> float | None:
    """The number, NaN for a missing one, or None for a word. `decimal` is "." or ","."""
    text = fold(text).replace("−", "-")
    if text in MISSING_NUMBER:
        return math.nan
    if text.lstrip("+-") in ("inf", "infinity", "∞"):
        return math.inf
    if clock := re.fullmatch(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?", text, re.ASCII):  # as hours
        return sum(int(part or 0) / 60**i for i, part in enumerate(clock.groups()))
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    match = _DRESSED.fullmatch(text)
    if not match or not _DIGITS[decimal].fullmatch(match[3]):
        return None
    digits = re.sub(rf"[^\de{decimal}+-]", "", match[3]).replace(",", ".")
    try:
        return float(match[1] + match[2] + digits)
    except ValueError:
        return None


def decimal_votes(texts: Iterable[str]) -> Counter[str]:
    """How many cells require each decimal mark. Some read either way, as 1,234 and 12 do."""
    votes: Counter[str] = Counter()
    for text in texts:
        if "." in text or "," in text:
            marks = [mark for mark in ".," if parse_number(text, mark) is not None]
            votes.update(marks if len(marks) == 1 else ())
    return votes


def decimal_mark(texts: Iterable[str]) -> str | None:
    votes = decimal_votes(texts)
    return votes.most_common(1)[0][0] if votes else None


def number_text(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def label_key(text: str) -> str | None:
    """What identifies a category: ` Yes` is `yes`, and `2.0` is `2`. None if it is missing."""
    key = fold(text)
    if key in MISSING:
        return None
    if re.fullmatch(r"[+-]?\d+[.,]\d{3}", key, re.ASCII):  # 1.000 may not be 1
        return key.replace(",", ".")
    if re.fullmatch(r"[+-]?\d+(?:[.,]\d+)?(?:e[+-]\d+)?", key, re.ASCII):
        number = float(key.replace(",", "."))
        if abs(number) < 1e15:  # longer codes would lose digits
            return number_text(number)
    return key
