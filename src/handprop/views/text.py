"""Keep the user's text as text, wherever it is written."""

import re
import sys
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

_NUMBER = re.compile(r"[+-]?[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)


class Bar(NamedTuple):
    """A line of a bar chart."""

    label: str
    size: float
    text: str  # the size, or what it stands for, in words
    value: str = ""  # of the column that the label names


def plain(text: str) -> str:
    """For a terminal: control codes are spelled out, not obeyed."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def spreadsheet_cell(text: str) -> str:
    """For a CSV file: an apostrophe stops a spreadsheet from running the cell as a formula."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: plain(match[0]), text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(
        text.strip()
    )
    return f"'{text}" if is_formula else text


def shortened(text: str, most: int) -> str:
    """Without its middle, since long names often differ only at the end."""
    text = plain(text)
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"


def grid(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Aligned columns: the first `left` of them to the left, the rest to the right."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = [str.ljust if i < left else str.rjust for i in range(len(widths))]
    lines = (
        "  ".join(f(c, w) for f, c, w in zip(sides, row, widths, strict=True)) for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def paragraph(text: str, width: int = 100) -> str:
    return textwrap.fill(plain(text), width, break_long_words=False, break_on_hyphens=False)


def note(message: str) -> None:
    """One line on standard error, which leaves standard output to results."""
    print(plain(message), file=sys.stderr)
