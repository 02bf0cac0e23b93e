"""Reports for the two kinds of run: a table model's, and one network's from `fit`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.typing import ArrayLike

from handprop.core.batch import checked_batch
from handprop.core.losses import Loss
from handprop.model_file import StrPath
from handprop.research.insights import Axis, Scored, Subject
from handprop.tables.scores import score
from handprop.tables.target import Target
from handprop.training.inference import evaluate, predict
from handprop.training.result import FitResult

if TYPE_CHECKING:
    from handprop.tables.model import TableModel


def report(
    path: StrPath,
    result: FitResult,
    xs: ArrayLike,
    ys: ArrayLike,
    *,
    loss: str | Loss,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
) -> None:
    """Write a page about a run of `fit` on these rows.

    The network must give one number, or one class. `names` are the inputs', and `classes` the
    outputs'. For gradient sizes over time, train with `record=gradient_sizes(xs, ys, loss=loss)`.
    """
    from handprop.views.run_report import write_report  # matplotlib is slow to import

    if not isinstance(result, FitResult) or result.epochs == 0:
        raise TypeError("report needs what fit returned after at least one epoch")
    net = result.network
    inputs, targets, loss = checked_batch(net, np.asarray(xs), np.asarray(ys), loss)
    has_classes, outputs = (
        evaluate(net, inputs, targets, loss=loss).accuracy is not None,
        net.sizes[-1],
    )
    is_multilabel = targets.ndim == 2 and bool(np.any((targets > 0.5).sum(axis=1) > 1))
    if outputs > 1 and (is_multilabel or not has_classes):
        raise ValueError(
            f"a report is for one number or one class per row, not for {outputs} separate outputs"
        )
    labels = _named(classes, max(2, outputs) * has_classes, "{}", "classes")
    columns = _named(names, net.sizes[0], "x[{}]", "names")

    def answer(rows: np.ndarray) -> np.ndarray:
        a = np.asarray(predict(net, rows), float)
        return a[:, 0] if not has_classes else np.hstack([1 - a, a]) if outputs == 1 else a

    def scored(xs: Any, ys: Any) -> Scored:
        xs, ys, _ = checked_batch(net, np.asarray(xs), np.asarray(ys), loss)
        truth = ys.argmax(axis=1) if ys.size > len(ys) else np.ravel(ys).astype(float)
        return Scored.of(xs, truth.round() if has_classes else truth, answer(xs))

    training, held = scored(inputs, targets), test and scored(*test)
    target = Target(
        "y", centre=float(training.truth.mean()), spread=float(training.truth.std()) or 1
    )
    if has_classes:
        shares = np.bincount(training.truth.astype(int), minlength=len(labels)) / len(inputs)
        target = Target("y", labels, labels, shares.tolist(), 1 if len(labels) == 2 else None)
    scores = {
        name: score(target, part.outputs, part.truth, np.arange(len(part.truth)))
        for name, part in (("training", training), ("test", held))
        if part
    }
    owners = np.arange(len(columns))
    subject = Subject(
        target=f"with a {'-'.join(map(str, net.sizes))} network",
        classes=labels,
        histories=[_history(result.history, result.state.epoch)],
        kept=[None if result.network is result.state.network else result.best_epoch],
        training=training,
        test=held,
        predict=answer,
        columns=columns,
        slot_owners=owners,
        axes=[Axis(name, slot) for slot, name in enumerate(columns)] * (len(columns) == 2),
        place="row {}".format,
        net=net,
        loss=loss,
        for_net=lambda rows: (inputs[rows], targets[rows]),
        input_owners=owners,
    )
    write_report(path, subject, scores)


def _named(given: Sequence[str] | None, count: int, form: str, what: str) -> list[str]:
    names = [form.format(i) for i in range(count)] if given is None else list(map(str, given))
    if len(names) != count:
        raise ValueError(f"{what} must have {count} entries for this network, not {len(names)}")
    return names


def _history(history: dict[str, Any], last_epoch: Any) -> dict[str, Any]:
    """A run that was continued holds only its later epochs."""
    return history | {"epoch": np.arange(-len(history["loss"]), 0) + int(last_epoch) + 1}


def table_subject(
    model: "TableModel",
    stages: list[FitResult],
    training: Scored,
    test: Scored | None,
    place: Callable[[int], str],
) -> Subject:
    histories, kept = [], []
    for stage in [stage for stage in stages if stage.epochs] or stages[:1]:
        for member, epoch in enumerate(np.asarray(stage.state.epoch)):
            histories.append(_history(jax.tree.map(lambda a, m=member: a[m], stage.history), epoch))
            kept.append(stage.best_epoch and stage.best_epoch[member])
    owners = np.repeat(np.arange(len(model.used)), [encoding.slots for encoding in model.used])
    axes = []
    if [(e.kind, len(e.scales)) for e in model.used] == [("number", 1)] * 2:
        axes = [
            Axis(e.name, int(np.argmax(owners == i)), e.scales[0].centre, e.scales[0].spread)
            for i, e in enumerate(model.used)
        ]
    return Subject(
        target=model.target.name,
        classes=list(map(str, model.target.classes)),
        histories=histories,
        kept=kept,
        training=training,
        test=test,
        predict=model.outputs,
        columns=[encoding.name for encoding in model.used],
        slot_owners=owners,
        axes=axes,
        place=place,
        net=model.members[0],
        loss=model.loss,
        for_net=lambda rows: (
            model.expanded(training.rows[rows]),
            model.target.for_network(training.truth[rows]),
        ),
        input_owners=owners[np.asarray(model.expansion.source)],
    )
