"""The report on one network's run of `fit`."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from handprop.core.losses import Loss
from handprop.interface.batches import checked_batch, is_one_array, takes_ids
from handprop.research.insights import Axis, Scored, Subject
from handprop.storage.container import StrPath
from handprop.training.prediction import evaluate, predict
from handprop.training.result import FitResult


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
    # Imported here, so that `import handprop` loads no table or plotting library.
    from handprop.tables.score.scores import score
    from handprop.tables.tasks import Classification, Regression, Target
    from handprop.views.acting import Acting
    from handprop.views.run_report import write_report

    if not isinstance(result, FitResult) or result.epochs == 0:
        raise TypeError("report needs what fit returned after at least one epoch")
    net, best = result.network, result.state.best
    inputs, targets, loss = checked_batch(net, np.asarray(xs), jax.device_get(ys), loss)
    if not is_one_array(targets):
        raise TypeError("a report is for one number or one class per row, not for a pytree")
    has_classes, outputs = (
        evaluate(net, inputs, targets, loss=loss).accuracy is not None,
        net.sizes[-1],
    )
    is_multilabel = targets.ndim == 2 and bool(np.any((targets > 0.5).sum(axis=1) > 1))
    if outputs > 1 and (is_multilabel or not has_classes):
        raise ValueError(
            f"a report is for one number or one class per row, not for {outputs} separate outputs"
        )
    labels = _named(classes, max(2, outputs) if has_classes else 0, "{}", "classes")
    columns = _named(names, net.sizes[0], "x[{}]", "names")

    def answer(rows: np.ndarray) -> np.ndarray:
        a = np.asarray(predict(net, rows), float)
        return a[:, 0] if not has_classes else np.hstack([1 - a, a]) if outputs == 1 else a

    def scored(xs: Any, ys: Any) -> Scored:
        xs, ys, _ = checked_batch(net, np.asarray(xs), np.asarray(ys), loss)
        truth = ys.argmax(axis=1) if ys.size > len(ys) else np.ravel(ys).astype(float)
        return Scored.of(xs, truth.round() if has_classes else truth, answer(xs))

    training, held = scored(inputs, targets), test and scored(*test)
    target: Target = Regression(
        "y", centre=float(training.truth.mean()), spread=float(training.truth.std()) or 1
    )
    if has_classes:
        shares = np.bincount(training.truth.astype(int), minlength=len(labels)) / len(inputs)
        target = Classification(
            "y", labels, labels, shares.tolist(), 1 if len(labels) == 2 else None
        )
    scores = {
        name: score(target, part.outputs.__getitem__, part.truth, np.arange(len(part.truth)))
        for name, part in (("training", training), ("test", held))
        if part
    }

    def place(row: int) -> dict[str, str]:
        return {"where": f"row {row}" if row < len(inputs) else f"test row {row - len(inputs)}"}

    owners, has_surface = np.arange(len(columns)), len(columns) == 2 and not takes_ids(net)
    subject = Subject(
        target="y",
        unit="",
        classes=labels,
        positive=1 if len(labels) == 2 else None,
        histories=[numbered_history(result.history, result.state.epoch)],
        kept=[result.best_epoch if best and net is best.network else None],
        training=training,
        suspected=Scored(*map(np.concatenate, zip(training, held, strict=True)))
        if held
        else training,
        test=held,
        predict=answer,
        columns=columns,
        values=lambda rows, column: rows[:, column].astype(float),
        with_column_of=lambda rows, column, others: np.where(owners == column, others, rows),
        axes=[Axis(name, slot) for slot, name in enumerate(columns)] if has_surface else [],
        place=place,
        net=net,
        loss=loss,
        for_net=lambda rows: (inputs[rows], targets[rows]),
        input_owners=owners,
    )
    title = f"Learning with a {'-'.join(map(str, net.sizes))} network"
    write_report(path, title, subject, scores, Acting())


def _named(given: Sequence[str] | None, count: int, form: str, what: str) -> list[str]:
    names = [form.format(i) for i in range(count)] if given is None else list(map(str, given))
    if len(names) != count:
        raise ValueError(f"{what} must have {count} entries for this network, not {len(names)}")
    return names


def numbered_history(history: dict[str, Any], last_epoch: Any) -> dict[str, Any]:
    """A run that was continued holds only its later epochs."""
    return history | {"epoch": np.arange(-len(history["loss"]), 0) + int(last_epoch) + 1}
