"""Upkeep of the folder of compiled programs, so that it stays small and mends itself."""

import contextlib
import re
import warnings
from pathlib import Path
from typing import Any

MOST_BYTES = 256 * 2**20
ENTRIES = "*-cache"
# JAX warns of a bad entry each time, and never replaces it.
BAD_ENTRY = re.compile(r"Error \w+ persistent compilation cache entry for '(\w+)")


def delete_oldest(folder: Path) -> None:
    """JAX's own limit keeps a second file for each entry, and fails for good if one is lost."""
    entries = [(path.stat(), path) for path in folder.glob(ENTRIES)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)


def delete_bad_entries_when_met(folder: Path) -> None:
    show = warnings.showwarning

    def handle(message: Any, *details: Any, **more: Any) -> None:
        if not (bad := BAD_ENTRY.match(str(message))):
            return show(message, *details, **more)
        for path in folder.glob(bad[1] + ENTRIES):  # the warning names only the function
            with contextlib.suppress(OSError):
                path.unlink()
        return None

    warnings.showwarning = handle
