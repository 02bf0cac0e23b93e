"""What the commands share in opening files and models."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from handprop.storage import load
from handprop.tables.model import TableModel
from handprop.tables.reading import Hints
from handprop.views.text import note


def hints_from(options: Namespace, names: Collection[str], decimal: str | None = None) -> Hints:
    return Hints(
        options.header,
        {"point": ".", "comma": ",", None: None}[options.decimal],
        None if options.dates is None else options.dates == "day-first",
        names,
        decimal,
    )


def open_model(options: Namespace) -> tuple[TableModel, Hints]:
    model = load(options.model)
    if not isinstance(model, TableModel):
        raise ValueError(
            f"{options.model} holds bare weights, with no record of a table's columns. Open it"
            " from Python with handprop.load, or make a model with `handprop train`"
        )
    model = replace(model, target=model.target.with_threshold(options.threshold))
    return model, hints_from(options, model.names, model.decimal)


def note_surprises(is_unseen: np.ndarray | int, is_far: np.ndarray | int) -> None:
    if count := np.sum(is_unseen):
        note(f"{count:,} rows hold a category that training never saw.")
    if count := np.sum(is_far):
        note(f"{count:,} rows hold a number far outside the training range.")
