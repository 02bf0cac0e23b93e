"""Train the default model: a few scouts, then the other members, each through `fit_ensemble`."""

from collections.abc import Callable
from dataclasses import asdict, fields, replace
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from handprop.core.activations import ACTIVATIONS
from handprop.core.batch import evenly
from handprop.core.network import Network, from_weights, starting_scale
from handprop.research.vital_signs import WATCHED_ROWS, gradient_sizes
from handprop.tables.checkpoint import Checkpoint
from handprop.tables.model import TableModel, expand, last_z
from handprop.tables.objectives import calibrated, calibration, on_labels
from handprop.tables.problem import Problem
from handprop.tables.recipe import SCOUTS, Settings, revised
from handprop.tables.schema import Schema
from handprop.tables.splitting import validation_rows
from handprop.training.devices import device_for, running_on
from handprop.training.ensemble import fit_ensemble, stack, unstack
from handprop.training.optimizers import Optimizer, adam, sgd
from handprop.training.result import DivergenceError, FitResult
from handprop.training.schedules import cosine_schedule

CALIBRATION_CELLS = 400_000  # rows × classes, over all members


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training, with the best model so far."""

    def __init__(self, model: TableModel) -> None:
        self.model = model


def learn(
    problem: Problem,
    progress: Callable[[float], Any] = lambda done: None,
    checkpoint: Checkpoint | None = None,
    journal: list[FitResult] | None = None,
) -> TableModel:
    """With a checkpoint, a run that was cut short goes on from its last saved epoch.

    A journal is filled with each stage's result, gradient sizes included, for a report.
    """
    with running_on(device_for(problem.is_quick)):
        return _learn(problem, progress, checkpoint, journal)


def _learn(
    problem: Problem,
    progress: Callable[[float], Any],
    checkpoint: Checkpoint | None,
    journal: list[FitResult] | None,
) -> TableModel:
    settings, target = problem.settings, problem.schema.target
    strata = problem.truth if target.classes else None
    held = validation_rows(
        problem.units, strata, settings.validation_fraction, settings.members, settings.seed
    )
    if held is not None and not all(
        ((side * problem.weights).any(axis=1)).all() for side in (held, ~held)
    ):
        held = None
    stages = [range(min(SCOUTS, settings.members)), range(SCOUTS, settings.members)]
    results = [] if journal is None else journal  # the latest of each stage
    columns = problem.matrix.shape[1]
    matrix = jax.device_put(np.pad(problem.matrix, ((0, 0), (0, _widened(columns) - columns))))

    def watch(result: FitResult) -> None:
        if result.diverged.any():
            raise DivergenceError.at(f"epoch {result.state.epoch[result.diverged.argmax()]}")
        results[stage:] = [result]
        epoch = np.asarray(result.state.epoch)[0]
        progress(
            (members.start + len(members) * epoch / settings.epochs) / problem.settings.members
        )
        if checkpoint:
            checkpoint.save_if_due([each.state for each in results])

    try:
        for stage, members in enumerate(filter(len, stages)):
            if stage:
                settings = revised(settings, problem.wishes, results[0].best_epoch)
            _train(
                problem,
                matrix,
                settings,
                held,
                members,
                checkpoint and checkpoint.state_of(members),
                watch,
                journal is not None,
            )
    except KeyboardInterrupt:
        if not results:
            raise
        if checkpoint:
            checkpoint.save([each.state for each in results])
        is_half_done = 2 * results[-1].state.epoch[0] >= settings.epochs
        raise Interrupted(
            _model(problem, results if is_half_done else results[:1], held, settings)
        ) from None
    return _model(problem, results, held, settings)


def _train(
    problem: Problem,
    matrix: jax.Array,
    settings: Settings,
    held: np.ndarray | None,
    members: range,
    state: Any,
    watch: Callable[[FitResult], None],
    is_recorded: bool,
) -> None:
    target, weights = problem.schema.target, problem.weights.astype(np.float32)
    expansion = jax.device_put(
        problem.schema.expansion.widened(_widened(problem.schema.expansion.width))
    )
    loss, validation_loss, validation = settings.loss, None, None
    ys = target.for_network(problem.truth)
    if target.classes:
        # Squared error picks the best epoch: log loss stops at the first hint of overconfidence,
        # which calibration can mend, while the ranking is still improving.
        loss = on_labels(settings.loss, settings.label_smoothing)
        validation_loss = on_labels("squared_error", 0.0)
    record = None
    if is_recorded:
        rows = evenly(len(ys), WATCHED_ROWS)
        record = gradient_sizes(expand(expansion, problem.matrix[rows]), ys[rows], loss=loss)
    if held is not None:
        validation = matrix, ys, weights * held[members]
        weights = weights * ~held[members]
    steps = settings.epochs * -(
        -int(np.count_nonzero(weights, axis=-1).max()) // settings.batch_size
    )
    fit_ensemble(
        [_start(problem, member) for member in members],
        matrix,
        ys,
        loss=loss,
        optimizer=_optimizer(settings, steps),
        epochs=settings.epochs - (0 if state is None else int(state.epoch[0])),
        batch_size=settings.batch_size,
        key=np.array([[settings.seed, member] for member in members], np.uint32),  # type: ignore[arg-type]
        weights=weights,
        dropout=settings.dropout or None,
        validation=validation,
        validation_loss=validation_loss,
        transform=expansion,
        record=record,
        callback=watch,
        state=state,
    )


def _widened(width: int) -> int:
    """Training adds idle inputs, so that like tables, such as the folds of one, share a program."""
    return -(-width // 16) * 16


def _start(problem: Problem, member: int) -> Network:
    """As `init` would, but with NumPy, which compiles nothing, and with a last layer of zeros."""
    settings, classes = problem.settings, len(problem.schema.target.classes)
    output, outputs = ("softmax", classes) if classes else ("identity", 1)
    if settings.loss == "binary_cross_entropy":
        output, outputs = "sigmoid", 1 if classes == 2 else classes
    sizes, activation = (
        [problem.schema.expansion.width, *settings.layers],
        ACTIVATIONS[settings.activation],
    )
    random = np.random.default_rng([settings.seed, 2, member])
    weights = [
        starting_scale(m, n, activation) * random.standard_normal((n, m), np.float32)
        for m, n in pairwise(sizes)
    ]
    weights.append(np.zeros((outputs, sizes[-1]), np.float32))
    weights[0] = np.pad(weights[0], ((0, 0), (0, _widened(sizes[0]) - sizes[0])))
    pairs = [(weight, np.zeros(len(weight), np.float32)) for weight in weights]
    return from_weights(pairs, [*[activation] * len(settings.layers), output])


def _narrowed(net: Network, inputs: int) -> Network:
    first, *rest = net.layers
    return Network(
        (replace(first, weight=jax.device_put(np.asarray(first.weight)[:, :inputs])), *rest)
    )


def _optimizer(settings: Settings, steps: int) -> Optimizer:
    rate = (
        cosine_schedule(settings.rate, steps, steps // 20)
        if settings.schedule == "cosine"
        else settings.rate
    )
    if settings.optimizer == "sgd":
        return sgd(rate, settings.momentum, weight_decay=settings.weight_decay)
    return adam(rate, settings.momentum, 0.95, weight_decay=settings.weight_decay)


def _model(
    problem: Problem, results: list[FitResult], held: np.ndarray | None, later: Settings
) -> TableModel:
    schema, first = problem.schema, asdict(problem.settings)
    members = [
        _narrowed(net, schema.expansion.width)
        for result in results
        for net in unstack(result.network)
    ]
    nets = stack(members)
    if held is not None and nets.layers[-1].activation.name == "softmax":
        labels, most = (
            problem.truth.astype(int),
            1 + CALIBRATION_CELLS // nets.sizes[-1] // len(members),
        )
        parts = [np.flatnonzero(mine * problem.weights) for mine in held[: len(members)]]
        parts = [part[:: -(-len(part) // most)] for part in parts]
        z = [
            last_z(net, schema.expansion, problem.matrix[part])
            for net, part in zip(members, parts, strict=True)
        ]
        rows = np.concatenate(parts)
        tilt = np.log(np.bincount(labels, problem.weights / problem.weights.mean()) + 1)
        tilt -= tilt.mean()
        scale, lean = calibration(np.concatenate(z), labels[rows], problem.weights[rows], tilt)
        nets = calibrated(nets, scale, lean * tilt)
    changes = {name: value for name, value in asdict(later).items() if value != first[name]}
    used = first | {"members": len(members), "layers": list(first["layers"])}
    used |= {"validation_fraction": 0} if held is None else {}
    known = {field.name: getattr(schema, field.name) for field in fields(Schema)}
    return TableModel(
        **known, networks=nets, settings=used, revisions=changes if results[1:] else {}
    )
