"""`handprop evaluate`: score a model on a file that has the answers."""

import json
from argparse import Namespace

import numpy as np

from handprop.cli.inputs import note_surprises, open_model
from handprop.tables.reading import Hints, read_table
from handprop.tables.schema import Schema
from handprop.tables.scores import Exam, score
from handprop.tables.splitting import ids_of
from handprop.tables.table import Table, counted, some
from handprop.tables.target import Answers, read_answers
from handprop.views.terminal import scores_text
from handprop.views.text import note


def run(options: Namespace) -> int:
    model, hints = open_model(options)
    exam = read_exam(model, options.file, hints)
    scores = score(model.target, model.outputs(exam.matrix), exam.truth, exam.units)
    print(json.dumps(scores, indent=2) if options.json else scores_text({"score": scores}))
    return 0


def read_truth(schema: Schema, table: Table) -> tuple[Answers, np.ndarray]:
    target = schema.target
    if (column := schema.find(table, target.name)) is None:
        raise ValueError(f"this needs the answers, in column {target.name!r}. {table.listing()}")
    answers, _ = read_answers(table, column, target.task, target.is_exact)
    return answers, target.truth(answers)


def read_exam(schema: Schema, path: str, hints: Hints) -> Exam:
    """A file's rows that have an answer, encoded as in training."""
    target = schema.target
    with read_table(path, hints, note) as table:
        answers, truth = read_truth(schema, table)
        rows = schema.compact(table)
        group = None if schema.group is None else schema.find(table, schema.group)
        codes = np.arange(table.rows) if group is None else table.labels(group).codes
    is_answered = ~np.isnan(truth)
    if not is_answered.any():
        raise ValueError(f"{path} has no row with a value in {target.name!r}")
    if not is_answered.all():
        note(f"Left out {counted(np.sum(~is_answered), 'row')} with no {target.name!r}.")
    known = set(target.keys)
    if unknown := [
        c for c, key in zip(answers.classes, answers.keys, strict=True) if key not in known
    ]:
        problem = f"{path} has labels unknown to the model, {some(unknown)}."
        problem += f" It knows {some(target.classes)}."
        if len(unknown) == len(answers.classes):
            raise ValueError(problem)
        note(f"{problem} Counting {counted(np.sum(truth == -1), 'row')} as wrong.")
    note_surprises(rows.is_unseen, rows.is_far)
    units = ids_of(np.where(codes < 0, np.nan, codes))
    return Exam(rows.matrix[is_answered], truth[is_answered], units[is_answered])
