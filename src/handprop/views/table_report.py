"""The report on a table model's run."""

import numpy as np

from handprop.research.insights import Axis, Scored, Subject
from handprop.storage.container import StrPath
from handprop.tables.encode.schema import Encoded
from handprop.tables.learn.validation import OutOfFold
from handprop.tables.model import TableModel
from handprop.tables.pipeline import TrainedTable, Workings
from handprop.views.subjects import numbered_history


def write_table_report(path: StrPath, trained: TrainedTable) -> None:
    from handprop.views.run_report import write_report  # matplotlib is slow to import

    warnings = [note.text for note in trained.notes if note.is_warning]
    write_report(path, _subject(trained.workings), trained.scores, warnings)


def _subject(workings: Workings) -> Subject:
    model, rows = workings.learnt.model, workings.training
    training = _scored(model, rows)
    suspected = _out_of_fold(training, workings.learnt.out_of_fold)
    if len(workings.wild.truth):
        pairs = zip(suspected, _scored(model, workings.wild), strict=True)
        suspected = Scored(*map(np.concatenate, pairs))
    # After a resumed run, the networks that were already finished have no history.
    members = workings.learnt.members
    members = [member for member in members if len(member.history["loss"])] or members[:1]

    def for_net(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        part = Encoded(rows.matrix[chosen], rows.truth[chosen])
        return model.expanded(part.matrix), model.for_network(part)

    return Subject(
        target=model.target.name,
        classes=list(map(str, model.target.classes)),
        histories=[numbered_history(member.history, member.epochs) for member in members],
        kept=[member.best_epoch for member in members],
        training=training,
        suspected=suspected,
        test=workings.test and _scored(model, workings.test),
        predict=model.outputs,
        columns=[encoding.name for encoding in model.used],
        slot_owners=model.owners,
        axes=_axes(model),
        place=workings.places.name,
        net=model.members[0],
        loss=model.loss,
        for_net=for_net,
        input_owners=model.owners[np.asarray(model.expansion.source)],
    )


def _scored(model: TableModel, rows: Encoded) -> Scored:
    outputs = model.outputs(rows.matrix)
    return Scored(rows.matrix, rows.truth, outputs, model.target.decide(outputs))


def _out_of_fold(training: Scored, found: OutOfFold | None) -> Scored:
    """A network can memorise a wrong label, but not one that it never saw."""
    if found is None or len(found.rows) < 0.99 * len(training.truth):  # two kinds cannot be ranked
        return training
    outputs = training.outputs.copy()
    outputs[found.rows] = found.outputs
    return Scored.of(training.rows, training.truth, outputs)


def _axes(model: TableModel) -> list[Axis]:
    """For a decision surface, if two numbers are all the input."""
    shapes = [(encoding.kind, len(encoding.scales)) for encoding in model.used]
    if model.series or shapes != [("number", 1), ("number", 1)]:
        return []
    return [
        Axis(e.name, int(np.argmax(model.owners == i)), e.scales[0].centre, e.scales[0].spread)
        for i, e in enumerate(model.used)
    ]
