"""Keep the user's text as text, wherever it is written."""

import re
import sys
import textwrap

_NUMBER = re.compile(r"[+-]?[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)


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


def paragraph(text: str) -> str:
    return textwrap.fill(plain(text), 100, break_long_words=False, break_on_hyphens=False)


def note(message: str) -> None:
    """One line on standard error, which leaves standard output to results."""
    print(plain(message), file=sys.stderr)
