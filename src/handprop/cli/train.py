"""`handprop train`: from a file to a saved model and an honest score."""

import importlib
import json
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from threading import Timer
from typing import Any

import numpy as np

from handprop.cli.environment import stay_on_cpu
from handprop.cli.evaluate import read_exam
from handprop.cli.inputs import hints_for, hints_from
from handprop.cli.outputs import Destination
from handprop.tables.checkpoint import Checkpoint
from handprop.tables.dataset import Dataset, Roles, gather
from handprop.tables.frames import Frame
from handprop.tables.learning import Interrupted, learn
from handprop.tables.problem import Problem, pose
from handprop.tables.reading import read_table
from handprop.tables.recipe import Settings
from handprop.tables.scores import Exam, suggests_overfitting
from handprop.tables.splitting import held_out
from handprop.tables.table import Table, counted
from handprop.tables.target import read_answers
from handprop.training.devices import device_for
from handprop.training.result import FitResult
from handprop.views.page import expect_page_writable
from handprop.views.table_run import TableRun
from handprop.views.terminal import columns_text, progress_bar, scores_text, settings_text
from handprop.views.text import note


def run(options: Namespace) -> int:
    wishes = Settings(**{f.name: getattr(options, f.name) for f in fields(Settings)})
    if not 0 <= options.test_fraction < 1:
        raise ValueError(f"--test-fraction must lie in [0, 1), not {options.test_fraction}")
    destination = Destination.of(options.out, options.file)
    journal: list[FitResult] | None = None
    if options.report:
        expect_page_writable(options.report)
        if Path(options.report).resolve() == destination.path.resolve():
            raise ValueError("--report and --out name the same file")
        journal = []
        # matplotlib is slow to import, and Python is idle while XLA compiles and trains.
        Timer(1, importlib.import_module, ["handprop.views.charts"]).start()
    problem, exam, place = _prepare(options, wishes)
    schema, rows = problem.schema, len(problem.matrix)
    print(f"\n{columns_text(schema.decisions())}\n", file=sys.stderr)
    goal = f"{len(schema.target.classes):,} classes" if schema.target.classes else "a regression"
    if options.device is None and problem.is_quick:
        stay_on_cpu()
    device = device_for(problem.is_quick).device_kind
    note(f"Learning {schema.target.name!r}, {goal}, from {rows:,} rows on {device}.")

    checkpoint = Checkpoint(destination.path, problem)
    if checkpoint.saved is not None:
        note(f"Continuing the unfinished run in {checkpoint.path}.")
    try:
        with progress_bar() as show:
            model = learn(problem, show, checkpoint, journal)
    except Interrupted as stop:
        note(f"Saved the best model so far to {destination.save_unfinished(stop.model)}.")
        note("The same command continues from here.")
        raise
    print(settings_text(model.settings, model.revisions), file=sys.stderr)
    destination.save(model)
    checkpoint.path.unlink(missing_ok=True)
    note(f"Saved the model to {destination.path}.")
    run = TableRun(model, problem, exam)
    _print_scores(run, destination.path, options.json)
    if journal is not None:
        run.write_report(options.report, journal, place)
        note(f"Wrote the report to {options.report}.")
    return 0


def _prepare(
    options: Namespace, wishes: Settings
) -> tuple[Problem, Exam | None, Callable[[int], str]]:
    """Read and encode everything, so that any fault shows before training starts."""
    if options.file is None:
        note("No file was given, so this trains on a generated spiral of three arms.")
        data = _gather(_spiral(wishes.seed), options, options.target or "arm")
        places: Callable[[int], str] = "row {}".format
    else:
        hints = hints_from(options, [options.target] if options.target else [])
        with read_table(options.file, hints, note) as table:
            data = _gather(table, options, options.target)
            places = table.places() if options.report else str

    strata = None if data.strata is None else data.strata[data.rows]
    share = 0 if options.test else options.test_fraction
    is_test = held_out(data.units.of(data.rows), strata, share, wishes.seed)
    problem = pose(data, data.rows[~is_test], wishes, _class_weights(options.class_weight))
    problem = problem.with_threshold(options.threshold, options.positive)
    trained = data.rows[~is_test]

    def place(row: int) -> str:
        return places(trained[row])

    if options.test:
        return problem, _read_test_file(problem, options), place
    if not is_test.any():
        if share:
            note("There are too few rows, groups or moments to hold any out.")
        return problem, None, place
    rows = data.rows[is_test]
    matrix = problem.schema.compact_rows(data, rows)
    return (
        problem,
        Exam(matrix, problem.schema.target.truth(data.answers)[rows], data.units.ids[rows]),
        place,
    )


def _read_test_file(problem: Problem, options: Namespace) -> Exam:
    try:
        exam = read_exam(problem.schema, options.test, hints_for(problem.schema, options))
    except ValueError as error:
        raise ValueError(f"in the --test file, {error}") from error
    trained = {hash(row.tobytes()) for row in problem.matrix}
    if shared := sum(hash(row.tobytes()) in trained for row in exam.matrix):
        note(f"The training rows also hold {counted(shared, 'test row')}. That flatters a score.")
    return exam


def _gather(table: Table, options: Namespace, target: str | None) -> Dataset:
    if table.rows == 0:
        raise ValueError("the file has a header, but no rows")
    if target is None and table.has_header:
        raise ValueError(f"say which column to predict, with --target. {table.listing()}")
    column = len(table.names) - 1 if target is None else table.locate(target)
    answers, notes = read_answers(table, column, options.task, options.exact_labels)
    for message in notes:
        note(message)
    types = dict(options.type) | dict.fromkeys(options.ignore, "ignore")
    return gather(
        table, answers, Roles(types, options.group, options.time, options.weight), note, column
    )


def _class_weights(given: list[Any]) -> Any:
    if "balanced" in given and len(given) > 1:
        raise ValueError("give --class-weight balanced, or weights for classes, but not both")
    return "balanced" if "balanced" in given else dict(given) or None


def _spiral(seed: int, rows: int = 1500) -> Table:
    random = np.random.default_rng(seed)
    arm, radius = random.integers(3, size=rows), random.uniform(0.1, 1, rows)
    angle = 2 * np.pi * arm / 3 + 4 * radius + random.normal(0, 0.25, rows)
    names = np.array(["A", "B", "C"])
    return Frame({"x": radius * np.cos(angle), "y": radius * np.sin(angle), "arm": names[arm]})


def _print_scores(run: TableRun, path: Path, as_json: bool) -> None:
    model, target, sets = run.model, run.model.target, run.scores
    is_overfit = suggests_overfitting(sets["training"], sets["test"]) if "test" in sets else None
    if is_overfit is None:
        note("No rows were held out, so these scores flatter the model.")
    if as_json:
        about = {"model": str(path), "task": target.task, "target": target.name}
        details = {
            "overfitting": is_overfit,
            "settings": model.settings,
            "revisions": model.revisions,
            "columns": model.decisions(),
        }
        print(json.dumps(about | {"test": None} | sets | details, indent=2))
        return
    print(scores_text(sets))
    if is_overfit:
        print(
            "\nThe training score is well above the test score, which suggests overfitting.\n"
            "Expect the test score on new rows. More rows, or a higher --dropout, may help."
        )
