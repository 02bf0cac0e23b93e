"""`handprop evaluate`: score a model on a file that has the answers."""

import json
from argparse import Namespace

from handprop.cli.inputs import open_model
from handprop.tables.notes import Notes
from handprop.tables.read.files import read_table
from handprop.tables.score.held_out import TestTable
from handprop.tables.score.scores import score_new_rows
from handprop.tables.score.verdict import NO_BETTER, is_no_better
from handprop.views.terminal import scores_text
from handprop.views.text import note


def run(options: Namespace) -> int:
    (model, settings), notes = open_model(options), Notes(note)
    table = read_table(options.file, settings, model.expected, notes)
    rows, _ = TestTable(table, model.conventions(settings)).encoded(model, notes)
    scores = score_new_rows(model, rows)
    if options.json:
        print(json.dumps(scores, indent=2))
        return 0
    if is_no_better(scores):
        print(f"{NO_BETTER} These rows may differ from those that it learnt.\n")
    print(scores_text({"score": scores}))
    return 0
