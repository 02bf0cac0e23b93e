"""`handprop explain`: one row's way through a network."""

from argparse import Namespace

import jax
import numpy as np

from handprop.cli.inputs import open_model, settings_from
from handprop.interface.networks import from_weights
from handprop.tables.act.thresholds import threshold_options
from handprop.tables.notes import Notes
from handprop.tables.read.files import read_parts
from handprop.views.explanation import Explanation, explain
from handprop.views.page import expect_page_writable
from handprop.views.table_row import explain_table_row
from handprop.views.text import note


def run(options: Namespace) -> int:
    if options.page:
        expect_page_writable(options.page)
    if options.model is not None and options.file is None:
        raise ValueError("give the FILE that holds the row, after the MODEL")
    if options.model is None and threshold_options(settings_from(options)):
        raise ValueError("only a table model has a threshold: give the MODEL and the FILE")
    explanation = _mazur(options.rate) if options.model is None else _of_row(options)
    print(explanation)
    if options.page:
        explanation.save(options.page)
        note(f"Wrote {options.page}.")
    return 0


def _mazur(rate: float | None) -> Explanation:
    weights = [([[0.15, 0.2], [0.25, 0.3]], [0.35] * 2), ([[0.4, 0.45], [0.5, 0.55]], [0.6] * 2)]
    with jax.enable_x64(True):
        return explain(
            from_weights(weights, ["sigmoid"] * 2),
            np.array([0.05, 0.1]),
            np.array([0.01, 0.99]),
            loss="squared_error",
            rate=0.5 if rate is None else rate,
            weight=(0, 0, 0),
            caption="A 2-2-2 network, with the numbers of Matt Mazur's step-by-step example."
            " Unlike there, the update moves the biases too.",
        )


def _of_row(options: Namespace) -> Explanation:
    (model, settings), seen = open_model(options), 0
    for table in read_parts(options.file, settings, model.expected_to_answer, Notes(note)):
        if 0 <= (row := options.row - 1 - seen) < table.rows:
            title = f"Row {options.row:,} of the data"
            if table.places.numbers[row] != options.row:
                title += f", at {table.places.name(row)} of the file"
            rate = 0.01 if options.rate is None else options.rate
            one = table.part(slice(row, row + 1))
            return explain_table_row(model, one, model.conventions(settings), title, rate)
        seen += table.rows
    raise ValueError(f"--row counts the file's rows of data from 1 to {seen:,}, not {options.row}")
