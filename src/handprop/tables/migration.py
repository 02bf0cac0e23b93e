"""Rewrite an older file's description of a table model in today's terms.

What an older version did by rule becomes data here, so that there is one way to read a table.
"""

from dataclasses import asdict
from typing import Any

from handprop.tables.cells.dates import DateFormat
from handprop.tables.cells.durations import SpanFormat
from handprop.tables.cells.numbers import NumberFormat

type Description = dict[str, Any]


def from_version_1(old: Description) -> Description:
    decimal = old["decimal"] or "."
    kept = ("names", "has_header", "is_robust", "group")
    return {name: old[name] for name in kept} | {
        "encodings": [_encoding(encoding, decimal) for encoding in old["encodings"]],
        "task": "classify" if old["target"]["classes"] else "regress",
        "target": _target(old["target"], decimal),
        "file_encoding": None,
        "missing": [],
        "series": None,
        "settings": old["settings"] | {"effort": "medium", "lasso": 0.0},
        "given": list(old["settings"]),  # it did not record which
        "mix": _mix(old["settings"]["members"], old["revisions"]),
    }


def _mix(members: int, revisions: Description) -> list[Description]:
    """Version 1 could revise the settings after its first two networks."""
    if not revisions:
        return [{"name": "dense", "networks": members, "changes": {}}]
    return [
        {"name": "dense", "networks": 2, "changes": {}},
        {"name": "revised", "networks": members - 2, "changes": revisions},
    ]


def _number_format(unit: str, decimal: str) -> Description:
    """Version 1 let any number carry a percent sign, and read clocks and durations anywhere."""
    spans = SpanFormat(clock_unit="hours", duration_unit="seconds", pairs="h:mm", is_usual=False)
    units = [unit] if unit else []
    return asdict(NumberFormat(decimal, units=units, takes_percent=True, spans=spans))


def _encoding(old: Description, decimal: str) -> Description:
    """Version 1 merged all spellings of a label, and stored each in lower case.

    So its lists of values record the merging: every spelling can mean only that one value.
    """
    forms = {
        "number": _number_format(old["form"], decimal),
        "date": asdict(DateFormat(old["form"])),
    }
    return old | {"form": forms.get(old["kind"]), "has_other": bool(old["rare"])}


def _target(old: Description, decimal: str) -> Description:
    if old["classes"]:
        kept = ("name", "classes", "shares", "positive", "threshold")
        return {name: old[name] for name in kept} | {"labels": old["keys"]}
    form = _number_format("", decimal) | {"takes_any_unit": True}  # it did not store the unit
    scale = {name: old[name] for name in ("name", "centre", "spread")}
    return scale | {"floor": None, "form": form}
