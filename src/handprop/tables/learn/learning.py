"""Train the default model: two networks, and then the others, each through `fit_ensemble`."""

import itertools
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from handprop.core.activations import ACTIVATIONS
from handprop.core.network import Network
from handprop.interface.batches import evenly
from handprop.interface.networks import from_weights, starting_scale
from handprop.research.vital_signs import WATCHED_ROWS, gradient_sizes
from handprop.tables.decide.splitting import STARTING_WEIGHTS, random_stream
from handprop.tables.encode.schema import Schema
from handprop.tables.learn.checkpoint import Checkpoints
from handprop.tables.learn.examples import Examples, examples_of, id_entries
from handprop.tables.learn.problem import Problem
from handprop.tables.learn.recipe import FIRST_MEMBERS, Recipe, revised
from handprop.tables.model import TableModel, expand, last_z
from handprop.tables.tasks.objectives import calibrated, calibration
from handprop.training.fit import fit_ensemble
from handprop.training.members import stack, unstack
from handprop.training.optimizers import Optimizer, adam, sgd
from handprop.training.result import DivergenceError, FitResult
from handprop.training.schedules import cosine_schedule

CALIBRATION_CELLS = 400_000  # rows × classes, over all members


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training, with the best model so far."""

    def __init__(self, model: TableModel) -> None:
        self.model = model


class Learnt(NamedTuple):
    model: TableModel
    stages: list[FitResult]  # each of a few networks that trained together
    validation_error: float | None  # squared, as a share of that of a constant answer


def learn(
    problem: Problem,
    progress: Callable[[float], Any] = lambda done: None,
    checkpoints: Checkpoints | None = None,
    records_gradients: bool = False,
) -> Learnt:
    """With checkpoints, a run that was cut short goes on from its last saved epoch."""
    recipe, examples = problem.recipe, examples_of(problem)
    cuts = sorted({0, min(FIRST_MEMBERS, recipe.members), problem.trend_members, recipe.members})
    results: list[FitResult] = []  # the latest of each stage
    entries = examples.matrix.shape[1]
    matrix = jax.device_put(np.pad(examples.matrix, ((0, 0), (0, _widened(entries) - entries))))
    if checkpoints:
        checkpoints.begin(problem)

    def watch(stage: int, members: range, result: FitResult) -> None:
        if result.diverged.any():
            raise DivergenceError.at(f"epoch {result.state.epoch[result.diverged.argmax()]}")
        results[stage:] = [result]
        if checkpoints:
            checkpoints.record([each.state for each in results])
        epoch = np.asarray(result.state.epoch)[0]
        progress((members.start + len(members) * epoch / recipe.epochs) / recipe.members)

    try:
        for stage, members in enumerate(itertools.starmap(range, pairwise(cuts))):
            if members.start >= FIRST_MEMBERS:
                recipe = revised(problem.recipe, problem.given, results[0].best_epoch)
            state = checkpoints.state_of(members) if checkpoints else None
            callback = partial(watch, stage, members)
            _train(problem, examples, matrix, recipe, members, state, callback, records_gradients)
    except KeyboardInterrupt:
        if not results:
            raise
        is_half_done = 2 * results[-1].state.epoch[0] >= recipe.epochs
        usable = results if is_half_done else results[:-1] or results
        raise Interrupted(_model(problem, examples, usable, recipe)) from None
    model = _model(problem, examples, results, recipe)
    return Learnt(model, results, _validation_error(problem, examples, results))


def _train(
    problem: Problem,
    examples: Examples,
    matrix: jax.Array,
    recipe: Recipe,
    members: range,
    state: Any,
    watch: Callable[[FitResult], None],
    records_gradients: bool,
) -> None:
    schema, (_, ys, weights, held) = problem.schema, examples
    expansion = schema.expansion.without(_hidden_inputs(problem, members.start))
    expansion = jax.device_put(expansion.widened(_widened(expansion.width)))
    loss = schema.target.loss(recipe.loss, recipe.label_smoothing)
    record, validation = None, None
    if records_gradients:
        rows = evenly(len(ys), WATCHED_ROWS)
        record = gradient_sizes(expand(expansion, examples.matrix[rows]), ys[rows], loss=loss)
    if held is not None:
        validation = matrix, ys, weights * held[members]
        weights = weights * ~held[members]
    most_rows = int(np.count_nonzero(weights, axis=-1).max())
    steps = recipe.epochs * -(-most_rows // recipe.batch_size)
    fit_ensemble(
        [_start(problem, member) for member in members],
        matrix,
        ys,
        loss=loss,
        optimizer=_optimizer(recipe, steps),
        epochs=recipe.epochs - (0 if state is None else int(state.epoch[0])),
        batch_size=recipe.batch_size,
        key=np.array([[recipe.seed, member] for member in members], np.uint32),  # type: ignore[arg-type]
        weights=weights,
        dropout=recipe.dropout or None,
        validation=validation,
        # For classes too. Log loss would stop at the first hint of overconfidence, which
        # calibration can mend, while the ranking is still improving.
        validation_loss=schema.target.loss("squared_error"),
        transform=expansion,
        record=record,
        callback=watch,
        state=state,
    )


def _hidden_inputs(problem: Problem, member: int) -> np.ndarray:
    """Their weights start at zero and stay there, so the trained network needs no mask."""
    return problem.trend & (member >= problem.trend_members)


def _widened(width: int) -> int:
    """Training adds idle inputs, so that like tables, such as the folds of one, share a program."""
    return -(-width // 16) * 16


def _start(problem: Problem, member: int) -> Network:
    """As `init` would, but with NumPy, which compiles nothing, and with a last layer of zeros."""
    schema, recipe = problem.schema, problem.recipe
    output, outputs = schema.target.last_layer(recipe.loss)
    sizes, activation = [schema.expansion.width, *recipe.layers], ACTIVATIONS[recipe.activation]
    random = random_stream(recipe.seed, STARTING_WEIGHTS, member)
    weights = [
        starting_scale(m, n, activation) * random.standard_normal((n, m), np.float32)
        for m, n in pairwise(sizes)
    ]
    weights.append(np.zeros((outputs, sizes[-1]), np.float32))
    biases: list[np.ndarray] = [np.zeros(len(weight), np.float32) for weight in weights]
    # An id starts at zero, so one that this network only validates on is answered as a new one.
    is_id = np.isin(schema.expansion.source, id_entries(schema))
    weights[0][:, is_id | _hidden_inputs(problem, member)] = 0
    if recipe.layers and (is_id.any() or problem.trend_share < 1):  # the units must still differ
        biases[0] = random.standard_normal(len(biases[0]), np.float32) / 2
    weights[0] = np.pad(weights[0], ((0, 0), (0, _widened(sizes[0]) - sizes[0])))
    pairs = list(zip(weights, biases, strict=True))
    return from_weights(pairs, [*(activation for _ in recipe.layers), output])


def _narrowed(net: Network, inputs: int) -> Network:
    first, *rest = net.layers
    weight = jax.device_put(np.asarray(first.weight)[:, :inputs])
    return Network((replace(first, weight=weight), *rest))


def _optimizer(recipe: Recipe, steps: int) -> Optimizer:
    rate: Any = recipe.rate
    if recipe.schedule == "cosine":
        rate = cosine_schedule(recipe.rate, steps, steps // 20)
    if recipe.optimizer == "sgd":
        return sgd(rate, recipe.momentum, weight_decay=recipe.weight_decay)
    return adam(rate, recipe.momentum, 0.95, weight_decay=recipe.weight_decay)


def _model(
    problem: Problem, examples: Examples, results: list[FitResult], later: Recipe
) -> TableModel:
    schema, first = problem.schema, asdict(problem.recipe)
    trained = [net for result in results for net in unstack(result.network)]
    members = [_narrowed(net, schema.expansion.width) for net in trained]
    nets = stack(members)
    used = first | {"members": len(members)}
    if examples.held is None:
        used["validation_fraction"] = 0
    elif nets.layers[-1].activation.name == "softmax":
        nets = calibrated(nets, *_calibration(schema, examples, members))
    changes = {name: value for name, value in asdict(later).items() if value != first[name]}
    known = {field.name: getattr(schema, field.name) for field in fields(Schema)}
    return TableModel(
        **known, networks=nets, settings=used, revisions=changes if results[1:] else {}
    )


def _calibration(
    schema: Schema, examples: Examples, members: list[Network]
) -> tuple[float, np.ndarray]:
    """The scale and shift of the last layer's z that suit each network's validation rows."""
    matrix, labels, weights, held = examples
    assert held is not None
    most = 1 + CALIBRATION_CELLS // len(schema.target.classes) // len(members)
    parts = [np.flatnonzero(mine * weights) for mine in held[: len(members)]]
    parts = [part[:: -(-len(part) // most)] for part in parts]
    z = [last_z(net, schema.expansion, matrix[p]) for net, p in zip(members, parts, strict=True)]
    rows = np.concatenate(parts)
    tilt = np.log(np.bincount(labels, weights / weights.mean()) + 1)
    tilt -= tilt.mean()
    scale, lean = calibration(np.concatenate(z), labels[rows], weights[rows].astype(float), tilt)
    return scale, lean * tilt


def _validation_error(
    problem: Problem, examples: Examples, results: list[FitResult]
) -> float | None:
    """The networks' error on their validation rows, over that of always answering the mean."""
    if examples.held is None or problem.schema.series:
        return None
    errors = np.concatenate([np.asarray(r.state.best.loss) for r in results if r.state.best])
    ys, shares = examples.ys, examples.weights / examples.weights.sum()
    if problem.schema.target.classes:
        p = np.bincount(ys, shares)
        constant = 1 - 2 * p[ys] + p @ p  # ‖p − one-hot‖²
    else:
        constant = (ys - shares @ ys) ** 2
    baselines = [np.average(constant / 2, weights=shares * mine) for mine in examples.held]
    # Each best epoch was chosen with hindsight, which gains about this much even on noise.
    hindsight = 3 / examples.held.sum(axis=1).mean()
    return float(errors.sum() / sum(baselines) + min(0.2, hindsight)) if sum(baselines) else None
