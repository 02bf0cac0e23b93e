"""Text as it is compared, for column names and for cells."""

import re
import unicodedata
from collections.abc import Collection, Sequence

# Exports leave these in cells, and nobody means them.
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b"))


def tidy(text: str) -> str:
    """Text without the differences that cannot be seen: spacing, and the form of its accents."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def fold(text: str) -> str:
    """Tidy text, without letter case or full-width letters either."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def name_key(name: str) -> str:
    """A column name as it is matched, so that `Body Mass` finds `body_mass`."""
    return re.sub(r"[\s_-]+", "", fold(name))


def apart_from(outputs: Collection[str], columns: Sequence[str]) -> list[str]:
    """The columns' names, with `_input` after any that is also an output's."""
    names = []
    for name in columns:
        free = name
        while free in outputs or (free != name and free in columns):
            free += "_input"
        names.append(free)
    return names
