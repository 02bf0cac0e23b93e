"""The report's part on the columns: how much each matters, and the shape of its effect."""

from typing import Any

import numpy as np

from handprop.research import insights
from handprop.research.insights import Shape, Subject
from handprop.views import charts
from handprop.views.scoring import amount, probability
from handprop.views.text import Bar, shortened

MOST_SHAPES, MOST_LINES = 9, 4


def columns_section(subject: Subject, rises: list[tuple[int, float]]) -> dict[str, Any]:
    largest = max(rise for _, rise in rises)
    decimals = max(0, 2 - int(np.floor(np.log10(largest)))) if largest > 0 else 3
    bars = [
        Bar(subject.columns[column], rise, f"{round(rise, decimals) + 0.0:,.{decimals}f}")
        for column, rise in rises
    ]
    matter = [column for column, rise in rises[:MOST_SHAPES] if rise > largest / 1000]
    shapes = {subject.columns[column]: insights.shape(subject, column) for column in matter}
    if subject.positive is not None:
        shapes = {
            name: s and s._replace(outputs=s.outputs[:, subject.positive])
            for name, s in shapes.items()
        }
    # All share one scale, so that a small effect looks small.
    usual = subject.training.outputs.mean(axis=0)
    usual = usual if subject.positive is None else usual[subject.positive]
    every = np.concatenate([np.ravel(usual), *(s.outputs.ravel() for s in shapes.values() if s)])
    limits = float(every.min()), float(every.max())

    output = (
        f"answer for “{subject.target}”" if not subject.classes else "probability of each class"
    )
    if subject.positive is not None:
        output = f"probability of “{subject.classes[subject.positive]}”"
    return {
        "measure": "log loss" if subject.classes else "mean error",
        "total": len(subject.columns),
        "rises": bars,
        "output": output,
        "extent": [limit - float(np.mean(usual)) for limit in limits],
        "shapes": [_card(subject, name, shape, limits, usual) for name, shape in shapes.items()],
    }


def _card(
    subject: Subject, name: str, shape: Shape | None, limits: tuple[float, float], usual: Any
) -> dict[str, Any]:
    card: dict[str, Any] = {"name": name, "chart": None, "table": None, "bars": None, "note": ""}
    if shape is None:
        return card | {"note": "It has no values to draw. A row's reasons show its effect."}
    notes, classes = [], []
    if shape.left_out:
        notes.append(
            f"The {len(shape.values)} commonest of {len(shape.values) + shape.left_out:,} values."
        )
    if shape.outputs.ndim == 2:
        moved = np.sort(np.argsort(-np.ptp(shape.outputs, axis=0), kind="stable")[:MOST_LINES])
        shape = shape._replace(outputs=shape.outputs[:, moved])
        classes = [subject.classes[i] for i in moved]
        if len(subject.classes) > MOST_LINES:
            notes.append(f"The {MOST_LINES} classes that it moves most.")

    if shape.values.dtype != object:
        card["chart"] = charts.svg(charts.shape, subject, shape, classes, limits, size=(3.9, 2.6))
    elif classes:
        pairs = zip(shape.values, shape.outputs, strict=True)
        rows = [[shortened(value, 300), *map(probability, outputs)] for value, outputs in pairs]
        card["table"] = [["", *(shortened(each, 300) for each in classes)], *rows]
    else:
        text = probability if subject.classes else amount
        card["bars"] = [
            Bar(shortened(shape.values[i], 300), shape.outputs[i] - usual, text(shape.outputs[i]))
            for i in np.argsort(-shape.outputs, kind="stable")
        ]
        notes.append(f"The bars start at the mean for all rows, {text(usual)}.")
    return card | {"note": " ".join(notes)}
