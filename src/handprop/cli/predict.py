"""`handprop predict`: stream a file through a model."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterable
from types import SimpleNamespace

import numpy as np

from handprop.cli.inputs import open_model
from handprop.tables.encode.surprises import Surprises
from handprop.tables.model import row_blocks
from handprop.tables.notes import Notes
from handprop.tables.read.files import read_parts
from handprop.tables.tasks import Regression, Target
from handprop.views.text import note, spreadsheet_cell


def run(options: Namespace) -> int:
    model, settings = open_model(options)
    target, conventions, surprises = model.target, model.conventions(settings), Surprises()
    expected = model.expected_to_answer._replace(names=[*model.names, *options.keep])
    for number, table in enumerate(read_parts(options.file, settings, expected, Notes(note))):
        kept = [table.cells(table.locate(name)) for name in options.keep]
        matrix = model.compact_table(table, conventions, surprises)
        if number == 0:
            probabilities = [f"probability_{label}" for label in target.classes]
            print(*_as_csv([[*(cells.name for cells in kept), "prediction", *probabilities]]))
        # Each row's kept cells, and a last empty one for the comma that follows them.
        starts = (
            _as_csv(zip(*(c.shown() for c in kept), [""] * table.rows, strict=True)) if kept else []
        )
        for block in row_blocks(target, table.rows):
            lines = _answer_lines(target, model.outputs(matrix[block]))
            if kept:
                lines = [start + line for start, line in zip(starts[block], lines, strict=True)]
            sys.stdout.write("".join(lines))
    for surprise in surprises.notes():
        note(surprise.text)
    if isinstance(target, Regression) and target.form.unit:
        note(f"The predictions are in {target.form.unit}.")
    return 0


def _as_csv(rows: Iterable[Iterable[str]]) -> list[str]:
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\n")
    writer.writerows(map(spreadsheet_cell, row) for row in rows)
    return [line[:-1] for line in lines]


def _answer_lines(target: Target, outputs: np.ndarray) -> list[str]:
    """One template for a whole row formats numbers several times faster than the CSV writer."""
    if isinstance(target, Regression):
        template = f"%.{target.digits}g\n"
        return [template % number for number in outputs.tolist()]
    labels = _as_csv([str(label)] for label in target.classes)
    template = "%s" + ",%.7g" * len(labels) + "\n"
    rows = zip(target.decide(outputs).tolist(), outputs.tolist(), strict=True)
    return [template % (labels[answer], *probabilities) for answer, probabilities in rows]
