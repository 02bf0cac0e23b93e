"""`handprop predict`: stream a file through a model."""

import csv
import math
import sys
from argparse import Namespace

import numpy as np

from handprop.cli.inputs import note_surprises, open_model
from handprop.tables.reading import read_parts
from handprop.tables.target import Target
from handprop.views.text import note, spreadsheet_cell


def run(options: Namespace) -> int:
    model, hints = open_model(options)
    writer, unseen, far = csv.writer(sys.stdout, lineterminator="\n"), 0, 0
    for number, table in enumerate(read_parts(options.file, hints, note)):
        kept = [table.locate(name) for name in options.keep]
        rows = model.compact(table)
        if number == 0:
            probabilities = [f"probability_{label}" for label in model.target.classes]
            header = [*(table.names[column] for column in kept), "prediction", *probabilities]
            writer.writerow(map(spreadsheet_cell, header))
        columns = [[spreadsheet_cell(text.strip()) for text in table.texts(i)] for i in kept]
        columns += _answer_columns(model.target, model.outputs(rows.matrix))
        writer.writerows(zip(*columns, strict=True))
        unseen, far = unseen + rows.is_unseen.sum(), far + rows.is_far.sum()
    note_surprises(unseen, far)
    return 0


def _answer_columns(target: Target, outputs: np.ndarray) -> list[list[str]]:
    if not target.classes:
        # float32's seven digits apply to the distance from the centre.
        digits = min(17, 7 + int(math.log10(1 + abs(target.centre) / target.spread)))
        return [[f"{x:.{digits}g}" for x in outputs.tolist()]]
    labels = [spreadsheet_cell(str(label)) for label in target.classes]
    answers = [labels[i] for i in target.decide(outputs).tolist()]
    return [answers, *([f"{p:.7g}" for p in column] for column in outputs.T.tolist())]
