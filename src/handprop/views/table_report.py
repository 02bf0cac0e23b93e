"""The report on a table model's run."""

from functools import partial

import numpy as np

from handprop.research.insights import Axis, Scored, Subject
from handprop.storage.container import StrPath
from handprop.tables.act.ranges import USUAL_COVERAGE
from handprop.tables.encode.decoding import column_values, with_column_of
from handprop.tables.encode.schema import Encoded
from handprop.tables.learn.validation import OutOfFold
from handprop.tables.model import TableModel
from handprop.tables.pipeline import TrainedTable, Workings
from handprop.tables.tasks import Regression
from handprop.views.subjects import numbered_history


def write_table_report(path: StrPath, trained: TrainedTable) -> None:
    # matplotlib is slow to import.
    from handprop.views.acting import Acting
    from handprop.views.forecasts import forecasts
    from handprop.views.run_report import write_report

    workings, model = trained.workings, trained.workings.learnt.model
    subject, acting = _subject(workings), Acting(is_table_model=True)
    if found := workings.learnt.out_of_fold:
        rows, truth = subject.training.rows[found.rows], subject.training.truth[found.rows]
        acting = acting._replace(out_of_fold=Scored.of(rows, truth, found.outputs))
    if model.ranges and model.ranges.most_coverage >= USUAL_COVERAGE:
        bounds = model.bounds(subject.judged.rows, subject.judged.outputs, USUAL_COVERAGE)
        acting = acting._replace(bounds=bounds, forecasts=forecasts(subject, workings, bounds))
    warnings = [note.text for note in trained.notes if note.is_warning or note is trained.verdict]
    title = f"Predicting “{model.target.name}”"
    write_report(path, title, subject, trained.scores, acting, warnings)


def _subject(workings: Workings) -> Subject:
    model, rows, target = workings.learnt.model, workings.training, workings.learnt.model.target
    training, test = _scored(model, rows), workings.test and _scored(model, workings.test)
    parts = [
        _out_of_fold(model, training, workings.learnt.out_of_fold),
        _scored(model, workings.wild),
    ]
    if test and (
        target.classes or not workings.timeline
    ):  # a forecast's errors are no wrong labels
        parts.append(test)
    suspected = Scored(*map(np.concatenate, zip(*parts, strict=True)))
    # After a resumed run, the networks that were already finished have no history.
    members = workings.learnt.members
    members = [member for member in members if len(member.history["loss"])] or members[:1]

    def for_net(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        part = Encoded(rows.matrix[chosen], rows.truth[chosen])
        return model.expanded(part.matrix), model.for_network(part)

    return Subject(
        target=target.name,
        unit=target.form.unit if isinstance(target, Regression) else "",
        classes=list(map(str, target.classes)),
        positive=None if isinstance(target, Regression) else target.positive,
        histories=[numbered_history(member.history, member.epochs) for member in members],
        kept=[member.best_epoch for member in members],
        training=training,
        suspected=suspected,
        test=test,
        predict=model.outputs,
        columns=[encoding.name for encoding in model.used],
        values=partial(column_values, model),
        with_column_of=partial(with_column_of, model),
        axes=_axes(model),
        place=partial(_place, workings),
        net=model.members[0],
        loss=model.loss,
        for_net=for_net,
        input_owners=model.owners[np.asarray(model.expansion.source)],
    )


def _place(workings: Workings, row: int) -> dict[str, str]:
    """In a file, also the number that `explain --row` takes."""
    for origin in workings.origins:
        if row < len(origin.positions):
            break
        row -= len(origin.positions)
    where = f"{origin.places.name(row)}{' of the test table' if origin.is_test_table else ''}"
    if not workings.is_file:
        return {"where": where}
    return {"where": where, "explain with": f"--row {origin.positions[row] + 1}"}


def _scored(model: TableModel, rows: Encoded) -> Scored:
    outputs = model.outputs(rows.matrix)
    return Scored(rows.matrix, rows.truth, outputs, model.target.decide(outputs))


def _out_of_fold(model: TableModel, training: Scored, found: OutOfFold | None) -> Scored:
    """A network can memorise a wrong label, but not one that it never saw."""
    if found is None or len(found.rows) < 0.99 * len(training.truth):  # two kinds cannot be ranked
        return training
    outputs = training.outputs.copy()
    outputs[found.rows] = found.outputs
    return training._replace(outputs=outputs, answers=model.target.decide(outputs))


def _axes(model: TableModel) -> list[Axis]:
    """For a decision surface, if two numbers are all the input."""
    shapes = [(encoding.kind, len(encoding.scales)) for encoding in model.used]
    if model.series or shapes != [("number", 1), ("number", 1)]:
        return []
    return [
        Axis(e.name, int(np.argmax(model.owners == i)), e.scales[0].centre, e.scales[0].spread)
        for i, e in enumerate(model.used)
    ]
