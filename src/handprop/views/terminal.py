"""Columns, settings and scores as text for a terminal."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tqdm import tqdm

from handprop.tables.learn.candidates import MEANINGS
from handprop.views.text import plain

METRICS = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "roc_auc": "ROC area",
    "pr_auc": "PR area",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
MOST_LINES = 60


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float], None]]:
    """A function that shows the share done. A log file gets an update only now and then."""
    shape = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(
        total=1, bar_format=shape, miniters=0, mininterval=0.1 if sys.stderr.isatty() else 10
    ) as bar:

        def show(done: float) -> None:
            bar.n = done
            bar.update(0)

        yield show


def grid(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Aligned columns: the first `left` of them to the left, the rest to the right."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = [str.ljust if i < left else str.rjust for i in range(len(widths))]
    lines = (
        "  ".join(f(c, w) for f, c, w in zip(sides, row, widths, strict=True)) for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def columns_text(columns: list[dict[str, Any]]) -> str:
    """Each column's decision. In a very wide table, the ordinary ones are only counted."""
    shown = columns
    if len(columns) > MOST_LINES:
        shown = [c for c in columns if c["kind"] != "number" and c["detail"] != "constant"][
            :MOST_LINES
        ]
    names = {column["name"] for column in shown}
    rest = Counter(_kind(column) for column in columns if column["name"] not in names)
    rows = [[column["name"], _kind(column), column["detail"]] for column in shown]
    rows += [[f"{count:,} more", kind, "--json lists them"] for kind, count in rest.items()]
    return grid([["column", "used as", ""], *rows], left=3)


def _kind(column: dict[str, Any]) -> str:
    return "left out" if column["kind"] == "ignore" else column["kind"]


def settings_text(settings: dict[str, Any], mix: list[dict[str, Any]]) -> str:
    """The settings of the commonest kind of network, and how the other kinds differ."""
    text = _options_text("Settings:", settings)
    if not settings["validation_fraction"]:
        return text
    lines = [text, "Validation chose these networks:"]
    for kind in mix:
        lead = f"{kind['networks']:4} × {kind['name']}, which {MEANINGS[kind['name']]}"
        lines.append(_options_text(f"{lead}:" if kind["changes"] else lead, kind["changes"]))
    return "\n".join(lines)


def _options_text(lead: str, settings: dict[str, Any]) -> str:
    lines = [lead]
    for name, value in settings.items():
        values = value if isinstance(value, list) else [value]
        text = ",".join(f"{v:g}" if isinstance(v, float) else str(v) for v in values) or "none"
        option = f"--{name.replace('_', '-')} {text}"
        if len(lines[-1]) + len(option) >= 80:
            lines.append(" ")
        lines[-1] += f" {option}"
    return "\n".join(lines)


def scores_text(sets: dict[str, dict[str, Any]]) -> str:
    """Named sets of scores side by side. The last has the interval, baseline and classes."""
    last = list(sets.values())[-1]
    rows = [["", *sets, "95% interval", "baseline"]]
    rows.append(["rows", *(f"{scores['rows']:,}" for scores in sets.values()), "", ""])
    for key, name in METRICS.items():
        if key in last:
            ends = last["intervals"][key] or [None]
            interval = " to ".join(_number(key, end) for end in ends)
            values = (_number(key, scores[key]) for scores in sets.values())
            rows.append([name, *values, interval, _number(key, last["baseline"][key])])
    parts = [grid(rows), plain(f"The baseline always answers with {last['baseline']['answer']}.")]
    if "unit" in last:
        parts[-1] += plain(f"\nThe errors and answers are in {last['unit']}.")
    if "classes" in last:
        parts.append(_classes_text(last["classes"]))
    if "positive" in last:
        parts.append(
            plain(f"The answer is {last['positive']!r} from probability {last['threshold']:g} up.")
        )
    return "\n\n".join(parts)


def _classes_text(classes: list[dict[str, Any]]) -> str:
    rows = [
        [
            str(c["class"]),
            f"{c['rows']:,}",
            *(_number("accuracy", c[k]) for k in ("precision", "recall")),
        ]
        for c in classes[:MOST_LINES]
    ]
    more = f"\n--json lists all {len(classes):,} classes." if len(classes) > MOST_LINES else ""
    return grid([["class", "rows", "precision", "recall"], *rows]) + more


def _number(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    if key == "accuracy":
        return f"{value:.1%}"
    if key in ("rmse", "mae"):
        return f"{value:,.0f}" if 1e3 <= value < 1e12 else f"{value:.4g}"
    return f"{value:.3f}"
