"""`handprop predict`: stream a file through a model."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np

from handprop.cli.inputs import open_model
from handprop.interface.checks import expect_count
from handprop.tables.act.reasons import largest_first
from handprop.tables.encode.surprises import Surprises
from handprop.tables.model import TableModel, row_blocks
from handprop.tables.notes import Notes
from handprop.tables.read.files import read_parts
from handprop.tables.read.names import apart_from
from handprop.tables.read.table import Table
from handprop.tables.tasks import Classification, Regression, Target
from handprop.views.text import note, spreadsheet_cell


def run(options: Namespace) -> int:
    model, settings = open_model(options)
    target, conventions, surprises = model.target, model.conventions(settings), Surprises()
    coverage, reasons = options.interval, _reason_count(model, options.reasons)
    if coverage is not None:
        model.ranges_for(coverage)
    width = max(len(target.classes), len(model.used) if reasons else 1)
    expected = model.expected_to_answer._replace(names=[*model.names, *options.keep])
    parts = read_parts(options.file, settings, expected, Notes(note))
    for number, table in enumerate(_read_ahead(parts)):
        kept = [table.cells(table.locate(name)) for name in options.keep]
        matrix = model.compact_table(table, conventions, surprises)
        if number == 0:
            names = _answer_names(target, coverage is not None, reasons)
            print(*_as_csv([[*apart_from(names, [cells.name for cells in kept]), *names]]))
        # Each row's kept cells, and a last empty one for the comma that follows them.
        starts = (
            _as_csv(zip(*(c.shown() for c in kept), [""] * table.rows, strict=True)) if kept else []
        )
        cells = model.written_values(table) if reasons else matrix
        for block in row_blocks(width, table.rows):
            outputs = model.outputs(matrix[block])
            bounds = None if coverage is None else model.bounds(matrix[block], outputs, coverage)
            lines = _answer_lines(target, outputs, bounds)
            if kept:
                lines = [start + line for start, line in zip(starts[block], lines, strict=True)]
            if reasons:
                ends = _as_csv(_reason_cells(model, matrix[block], outputs, cells[block], reasons))
                lines = [f"{line[:-1]},{end}\n" for line, end in zip(lines, ends, strict=True)]
            sys.stdout.write("".join(lines))
    for surprise in surprises.notes():
        note(surprise.text)
    if isinstance(target, Regression) and target.form.unit:
        note(f"The predictions are in {target.form.unit}.")
    if reasons and isinstance(target, Classification):
        which = (
            "each row's prediction"
            if target.positive is None
            else repr(target.classes[target.positive])
        )
        note(f"The effects add up to the probability of {which}.")
    return 0


def _read_ahead(parts: Iterator[Table]) -> Iterator[Table]:
    """Another thread reads each later part while the one before it is answered."""
    table = next(parts, None)  # a pipe may block here, and Ctrl-C must not wait for it
    with ThreadPoolExecutor(1) as reader:
        while table is not None:
            following = reader.submit(next, parts, None)
            yield table
            table = following.result()


def _reason_count(model: TableModel, wanted: int | None) -> int:
    if wanted is None:
        return 0
    expect_count(wanted, "--reasons")
    model.expect_centres()
    return min(wanted, len(model.used))


def _answer_names(target: Target, has_bounds: bool, reasons: int) -> list[str]:
    names = ["prediction", *(f"probability_{label}" for label in target.classes)]
    if has_bounds:
        names += ["lower", "upper"]
    if reasons:
        numbers = range(1, reasons + 1)
        each = (f"{part}_{n}" for n in numbers for part in ("reason", "value", "effect"))
        names += ["base", *each, "other_effects"]
    return names


def _reason_cells(
    model: TableModel, matrix: np.ndarray, outputs: np.ndarray, cells: np.ndarray, count: int
) -> Iterator[list[str]]:
    effects, bases = model.effects(matrix, outputs, model.explained_classes(outputs))
    digits = model.target.digits if isinstance(model.target, Regression) else 7
    for row, columns in enumerate(largest_first(effects, count)):
        found = [f"{bases[row]:.{digits}g}"]
        for column in columns:
            found += [model.used[column].name, cells[row, column], f"{effects[row, column]:.7g}"]
        yield [*found, f"{np.delete(effects[row], columns).sum():.7g}"]


def _as_csv(rows: Iterable[Iterable[str]]) -> list[str]:
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\n")
    writer.writerows(map(spreadsheet_cell, row) for row in rows)
    return [line[:-1] for line in lines]


def _answer_lines(target: Target, outputs: np.ndarray, bounds: np.ndarray | None) -> list[str]:
    """One template for a whole row formats numbers several times faster than the CSV writer."""
    if isinstance(target, Regression):
        columns = [outputs] if bounds is None else [outputs, *bounds.T]
        template = ",".join([f"%.{target.digits}g"] * len(columns)) + "\n"
        return [template % row for row in zip(*(each.tolist() for each in columns), strict=True)]
    labels = _as_csv([str(label)] for label in target.classes)
    template = "%s" + ",%.7g" * len(labels) + "\n"
    rows = zip(target.decide(outputs).tolist(), outputs.tolist(), strict=True)
    return [template % (labels[answer], *probabilities) for answer, probabilities in rows]
