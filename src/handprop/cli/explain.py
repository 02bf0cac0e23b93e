"""`handprop explain`: one row's way through a network."""

from argparse import Namespace

import jax
import numpy as np

from handprop.cli.inputs import open_model
from handprop.core.backprop import forward
from handprop.interface.building import slice_layers
from handprop.interface.losses import LOSSES
from handprop.interface.networks import from_weights
from handprop.tables.encode.schema import Encoded
from handprop.tables.encode.surprises import Surprises
from handprop.tables.notes import Notes
from handprop.tables.read.files import read_parts
from handprop.tables.score.held_out import read_truth
from handprop.tables.tasks import Regression
from handprop.views.explanation import Explanation, explain
from handprop.views.page import expect_page_writable
from handprop.views.text import note


def run(options: Namespace) -> int:
    if options.page:
        expect_page_writable(options.page)
    if options.model is not None and options.file is None:
        raise ValueError("give the FILE that holds the row, after the MODEL")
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
    (model, settings), row, seen = open_model(options), options.row - 1, 0
    conventions = model.conventions(settings)
    for table in read_parts(options.file, settings, model.expected, Notes(note)):
        if 0 <= row - seen < table.rows:
            row -= seen
            matrix = model.compact_table(table, conventions, Surprises())[row : row + 1]
            truth = read_truth(model, table, conventions, Notes())[row : row + 1]
            place = table.places.name(row)
            break
        seen += table.rows
    else:
        raise ValueError(
            f"--row counts the file's rows of data from 1 to {seen:,}, not {options.row}"
        )
    target = model.target
    loss = model.loss if isinstance(target, Regression) else LOSSES[model.settings["loss"]]
    if np.isnan(truth[0]) or (target.classes and truth[0] < 0):
        raise ValueError(f"{place} has no {target.name!r} that the model knows, so it has no loss")
    net, x = model.members[0], model.expanded(matrix)[0]
    if looked_up := len(model.embedded):  # the arithmetic starts from the vectors
        x = np.asarray(forward(net, x).layers[looked_up].input)
        net = slice_layers(net, looked_up, None)
    y = model.for_network(Encoded(matrix, truth))[0]
    if not isinstance(target, Regression):
        answer = f"{target.classes[y]!r}, which is class {y}"
        y = y if net.sizes[-1] == 1 or loss.name == "cross_entropy" else np.eye(net.sizes[-1])[y]
    elif model.series:
        answer = f"{truth[0]:.12g}, which is y = {y:.4g} on the scale of its series"
    else:
        centred = (
            f"({truth[0]:.12g} − {target.centre:.10g})" if target.centre else f"{truth[0]:.12g}"
        )
        answer = f"{truth[0]:.12g}, scaled to y = {centred} / {target.spread:.4g}"
    caption = (
        f"Row {options.row} ({place}), through network 1 of the model's {len(model.members)}."
        f" The inputs are its encoded columns. Its {target.name!r} is {answer}."
    )
    rate = 0.01 if options.rate is None else options.rate
    names = [name for _, name in model.dense_inputs]
    return explain(net, x, y, loss=loss, rate=rate, names=names, caption=caption)
