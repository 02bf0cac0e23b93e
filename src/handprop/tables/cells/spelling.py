"""What one text cell says, before its column settles what it leaves open."""

import re
import unicodedata
from typing import NamedTuple

from handprop.tables.read.names import tidy

# "none" and "-" can be real categories, so they mean "missing" only among numbers and dates.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?"})
SPREADSHEET_ERRORS = frozenset({"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"})
MISSING_VALUE = (
    MISSING | SPREADSHEET_ERRORS | {"none", "missing", "n.a.", "-", "--", "–", "—", ".", "\\n"}
)
BOOLEANS = {"false": 0.0, "true": 1.0}
MULTIPLIERS = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9}
CURRENCIES = "$€£¥₹"
CURRENCY_WORDS = r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|ZAR|Rs\.?"
LONGEST_VALUE = 100  # characters

_NUMBER = re.compile(
    rf"""(?P<sign>[+-]?) (?P<currency>(?:[A-Z]{{0,2}}\$|[{CURRENCIES}]|{CURRENCY_WORDS})?)\ ?
    (?P<later_sign>[+-]?)
    (?P<digits> [.,]?[0-9] (?:[0-9.,'’ ]*[0-9.,])? (?:[eE][+-]?[0-9]+)? )
    (?: \ ?(?P<later_currency>[{CURRENCIES}])
      | (?P<gap>\ ?) (?P<suffix> (?:/?[^\W\d_]|[%‰°"]) [^\d]{{0,10}} [23]? ) )?""",
    re.VERBOSE,
)
_ACCOUNTANTS_MINUS = re.compile(r"^\((.*)\)$|^(.*[0-9])-$")  # (12) or 12-
_DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}][0-9][0-9])*(?:[{group} '’][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}


class Written(NamedTuple):
    """A number as it is written: `-$1,200 K` has a sign, a currency, digits and a suffix."""

    sign: int
    currency: str
    digits: str
    suffix: str  # a unit, or a multiplier
    is_spaced: bool  # whether a space stands before the suffix

    def value(self, decimal: str) -> float | None:
        """The signed digits under a decimal mark, or None if they do not fit it."""
        if not _DIGITS[decimal].fullmatch(self.digits):
            return None
        return self.sign * float(re.sub(rf"[^0-9eE{decimal}+-]", "", self.digits).replace(",", "."))

    @property
    def marks(self) -> list[str]:
        """The decimal marks that the digits fit."""
        return [mark for mark in ".," if _DIGITS[mark].fullmatch(self.digits)]

    @property
    def is_ambiguous(self) -> bool:
        """Whether its value depends on the decimal mark, as that of 1,234 does."""
        return len(self.marks) == 2 and ("." in self.digits or "," in self.digits)


def plain_text(text: str) -> str:
    """A cell in ordinary digits and signs. Letter case stays, since mW is not MW."""
    return unicodedata.normalize("NFKC", tidy(text[: 2 * LONGEST_VALUE])).replace("−", "-")


def split_number(text: str) -> Written | None:
    text = plain_text(text)
    text = _ACCOUNTANTS_MINUS.sub(r"-\1\2", text)
    match = _NUMBER.fullmatch(text) if len(text) <= LONGEST_VALUE else None
    if not match or (match["sign"] and match["later_sign"]):
        return None
    written = Written(
        -1 if "-" in (match["sign"], match["later_sign"]) else 1,
        match["currency"] or match["later_currency"] or "",
        match["digits"],
        match["suffix"] or "",
        bool(match["gap"]),
    )
    return written if written.marks else None


def is_same_unit(first: str, second: str) -> bool:
    """Letter case does not matter, except in a prefix such as that of mW and MW."""
    is_other_prefix = first != second and first[1:] == second[1:] and first[1:2].isupper()
    return first.casefold() == second.casefold() and not is_other_prefix
