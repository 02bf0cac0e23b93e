"""The default model's settings. They follow a table's size and validation scores, nothing else."""

import math
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, NamedTuple

from handprop.core.activations import ACTIVATIONS, Activation
from handprop.interface.checks import as_setting, expect_count, look_up
from handprop.tables.encode.encoding import VECTOR_WIDTH
from handprop.tables.encode.schema import Schema
from handprop.tables.learn import second_order
from handprop.tables.settings import NetworkSettings, Settings, as_list

MOST_PARAMETERS = 200_000_000  # over all members
MOST = {"members": 1000, "bins": 256, "batch_size": 2**31 - 1, "epochs": 10**7, "seed": 2**32 - 1}
FEW_ROWS = 2000  # below this, the first folds are too small to drop a candidate by
MANY_ROWS = 100_000  # from here on, a few rows validate as well as a whole fold would

type Given = dict[str, Any]  # the settings that the user fixed


class Effort(NamedTuple):
    candidates: int
    first_folds: int  # on which all of them train
    survivors: int  # the most that go on to the other folds
    folds: int
    members: int
    length: float  # of each network's training, beside the usual


EFFORTS = {
    "low": Effort(candidates=2, first_folds=1, survivors=2, folds=2, members=4, length=0.7),
    "medium": Effort(candidates=4, first_folds=2, survivors=3, folds=6, members=12, length=1),
    "high": Effort(candidates=8, first_folds=4, survivors=5, folds=8, members=32, length=1.7),
}


@dataclass(frozen=True)
class Recipe:
    """`NetworkSettings` with nothing left open. A setting that the optimizer lacks is None."""

    effort: str
    layers: list[int]
    activation: str
    loss: str
    optimizer: str
    rate: float
    momentum: float
    schedule: str
    batch_size: int
    epochs: int
    dropout: float
    weight_decay: float
    lasso: float
    label_smoothing: float
    members: int
    bins: int
    scaling: str
    validation_fraction: float
    seed: int


def given_settings(settings: Settings) -> Given:
    """The user's settings for the networks, checked, as plain values that JSON can hold."""
    names = [field.name for field in fields(NetworkSettings)]
    values = {name: getattr(settings, name) for name in [*names, "seed"]}
    given = {name: _checked(name, value) for name, value in values.items() if value is not None}
    if given.get("rate") == 0:
        raise ValueError("the rate must be above zero, or nothing is learnt")
    return given


def _checked(name: str, value: Any) -> Any:
    what = name.replace("_", " ")
    if name == "layers":
        for size in as_list(value):
            expect_count(size, "each layer's size")
        return [int(size) for size in as_list(value)]
    if name == "activation":
        return look_up(str(value), ACTIVATIONS, Activation).name
    if name in MOST:
        expect_count(value, what, least=0 if name in ("bins", "seed") else 1)
        if value > MOST[name]:
            raise ValueError(f"{what} is {value:,}, and the limit is {MOST[name]:,}")
        return int(value)
    if name in ("effort", "loss", "optimizer", "schedule", "scaling"):
        return str(value)
    return as_setting(value, what, math.inf if name in ("rate", "weight_decay", "lasso") else 1)


def choose_bins(given: Given, rows: int, numbers: int) -> int:
    """Bins are the largest single gain, but each costs an input and needs rows to fill it."""
    if second_order.is_second_order(given):  # their corners would spoil a smooth function
        return given.get("bins", 0)
    bins = min(40, rows // 20, 800 // max(1, numbers))
    return given.get("bins", bins if bins >= 3 else 0)


def effort_for(given: Given, rows: int) -> Effort:
    effort = EFFORTS[given.get("effort", "medium")]
    if rows >= MANY_ROWS:  # one fold is evidence enough, and more networks add little
        folds = min(effort.folds, max(2, effort.members // 3))
        effort = effort._replace(first_folds=1, survivors=2, folds=folds, members=folds)
    if rows < FEW_ROWS:
        effort = effort._replace(survivors=effort.candidates)
    if second_order.is_second_order(given):  # with one kind, each fold gives one network
        effort = effort._replace(members=effort.folds)
    if "members" in given:
        effort = effort._replace(folds=given["members"], members=given["members"])
    return effort


def complete(given: Given, rows: int, schema: Schema, bins: int) -> Recipe:
    """Fill in what the user left open."""
    target, effort = schema.target, effort_for(given, rows)
    loss = given.get("loss", target.loss_names[0])
    if loss not in target.loss_names:
        needed, task = (
            ("a quantity", "to classify") if target.classes else ("classes", "a regression")
        )
        raise ValueError(f"{loss} is for {needed}, but the task is {task}")
    if given.get("label_smoothing") and loss != "cross_entropy":
        raise ValueError("label smoothing needs classes and the cross_entropy loss")
    # Smoothing needs validation rows to be calibrated away.
    is_smoothed = loss == "cross_entropy" and given.get("validation_fraction") != 0
    batch_size = given.get("batch_size", 32 if rows < 200 else 128 if rows < MANY_ROWS else 256)
    rows_seen = 128 * 750 * math.sqrt(rows / 3000)  # grows more slowly than the rows
    if all(encoding.kind == "text" for encoding in schema.used):  # it is learnt in a few epochs
        rows_seen /= 6
    layers = given.get("layers", _layers(rows, len(target.classes)))
    optimizer = given.get("optimizer", _optimizer(layers, batch_size))
    is_linear = not layers  # its few weights have far to go, and cannot overfit much
    is_regularised = optimizer in ("muon", "adamw") and not is_linear
    default = Recipe(
        effort="medium",
        layers=layers,
        activation="gelu",
        loss=loss,
        optimizer=optimizer,
        rate=(0.05 if optimizer == "sgd" or is_linear else 0.02)
        * min(1, math.sqrt(batch_size / 128)),
        momentum=0.9,
        schedule="cosine",
        batch_size=batch_size,
        epochs=round(effort.length * min(200, max(4, rows_seen / rows))),
        dropout=0.0,
        weight_decay=0.1 if is_regularised else 0.0,
        lasso=0.7 if is_regularised else 0.0,
        label_smoothing=target.smoothing if is_smoothed else 0.0,
        members=effort.members,
        bins=bins,
        scaling="robust",
        validation_fraction=_validation_fraction(rows, given.get("effort", "medium")),
        seed=0,
    )
    if second_order.is_second_order(given):
        default = replace(default, **second_order.defaults(given, rows, loss, effort.length))
    recipe = replace(default, **given)
    parameters = recipe.members * parameter_count(recipe, schema)
    if parameters > MOST_PARAMETERS:
        raise ValueError(
            f"the model would have {parameters:,} parameters, and the limit is {MOST_PARAMETERS:,}:"
            " choose smaller --layers, or fewer --members, --bins or columns"
        )
    return recipe


def parameter_count(recipe: Recipe, schema: Schema) -> int:
    """Of one member."""
    outputs = len(schema.target.last_layer(recipe.loss)[1])
    sizes = [len(schema.dense_inputs), *recipe.layers, outputs]
    tables = sum(encoding.table_rows * VECTOR_WIDTH for encoding in schema.embedded)
    return tables + sum((m + 1) * n for m, n in pairwise(sizes))


def _layers(rows: int, classes: int) -> list[int]:
    if classes > 2:
        return [128, 128] if rows < 10_000 else [256, 128]
    return [64, 64] if rows < MANY_ROWS else [128, 128]


def _optimizer(layers: list[int], batch_size: int) -> str:
    """Muon costs the cube of a layer's width for each step, however few rows the step has."""
    is_narrow = all(min(pair) <= 128 for pair in pairwise(layers))
    return "muon" if is_narrow and batch_size >= 32 else "adamw"


def _validation_fraction(rows: int, effort: str) -> float:
    """One fold in so many, unless the rows are very few or very many."""
    if rows < 20:
        return 0.0
    return 0.02 if rows >= MANY_ROWS else 1 / max(6, EFFORTS[effort].folds)
