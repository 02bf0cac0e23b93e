"""What the commands share in opening files and models."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from handprop.storage import load
from handprop.tables.layout import is_total
from handprop.tables.model import TableModel
from handprop.tables.reading import Hints
from handprop.tables.schema import Schema
from handprop.tables.table import counted
from handprop.views.text import note


def hints_from(options: Namespace, names: Collection[str]) -> Hints:
    return Hints(
        options.header,
        {"point": ".", "comma": ",", None: None}[options.decimal],
        options.dates,
        names,
    )


def open_model(options: Namespace) -> tuple[TableModel, Hints]:
    model = load(options.model)
    if not isinstance(model, TableModel):
        raise ValueError(
            f"{options.model} holds bare weights, with no record of a table's columns. Open it"
            " from Python with handprop.load, or make a model with `handprop train`"
        )
    model = replace(model, target=model.target.with_threshold(options.threshold))
    return model, hints_for(model, options)


def hints_for(schema: Schema, options: Namespace) -> Hints:
    knows_total = any(is_total(level) for e in schema.used for level in e.levels + e.rare)
    return replace(
        hints_from(options, schema.names), usual_decimal=schema.decimal, has_total_rows=knows_total
    )


def note_surprises(is_unseen: np.ndarray | int, is_far: np.ndarray | int) -> None:
    if count := np.sum(is_unseen):
        note(f"Found a category that training never saw in {counted(count, 'row')}.")
    if count := np.sum(is_far):
        note(f"Found a number far outside the training range in {counted(count, 'row')}.")
