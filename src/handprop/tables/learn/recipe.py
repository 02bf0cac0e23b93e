"""The default model's settings. They follow a table's size and validation scores, nothing else."""

import math
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any

from handprop.core.activations import ACTIVATIONS, Activation
from handprop.interface.checks import as_setting, expect_count, look_up
from handprop.tables.settings import NetworkSettings, Settings, as_list
from handprop.tables.tasks import Target

MOST_PARAMETERS = 200_000_000  # over all members
MOST = {"members": 1000, "bins": 256, "batch_size": 2**31 - 1, "epochs": 10**7, "seed": 2**32 - 1}
FIRST_MEMBERS = 2  # train before the others, and show how soon this table overfits
EARLY = 0.4  # a best epoch before this share of the run is a sign of noisy targets

Given = dict[str, Any]  # the settings that the user fixed


@dataclass(frozen=True)
class Recipe:
    """`NetworkSettings` with nothing left open."""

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
    if name in ("loss", "optimizer", "schedule", "scaling"):
        return str(value)
    return as_setting(value, what, math.inf if name in ("rate", "weight_decay") else 1)


def choose_bins(given: Given, rows: int, numbers: int) -> int:
    """Bins are the largest single gain, but each costs an input and needs rows to fill it."""
    bins = min(24, rows // 25, 600 // max(1, numbers))
    return given.get("bins", bins if bins >= 3 else 0)


def complete(given: Given, rows: int, inputs: int, bins: int, target: Target) -> Recipe:
    """Fill in what the user left open."""
    loss = given.get("loss", target.loss_names[0])
    if loss not in target.loss_names:
        raise ValueError(f"{loss} is for classes, but the task is a regression")
    if given.get("label_smoothing") and loss != "cross_entropy":
        raise ValueError("label smoothing needs classes and the cross_entropy loss")
    # Smoothing needs validation rows to be calibrated away.
    is_smoothed = loss == "cross_entropy" and given.get("validation_fraction") != 0
    batch_size = given.get("batch_size", 32 if rows < 200 else 128 if rows < 100_000 else 256)
    rows_seen = 128 * 1000 * math.sqrt(rows / 3000)  # grows more slowly than the rows
    optimizer = given.get("optimizer", "adamw")
    default = Recipe(
        layers=_layers(rows, len(target.classes)),
        activation="gelu",
        loss=loss,
        optimizer=optimizer,
        rate=(0.05 if optimizer == "sgd" else 0.015) * min(1, math.sqrt(batch_size / 128)),
        momentum=0.9,
        schedule="cosine",
        batch_size=batch_size,
        epochs=min(200, max(4, round(rows_seen / rows))),
        dropout=0.1,
        weight_decay=0.1 if optimizer == "adamw" else 0.0,
        label_smoothing=target.smoothing if is_smoothed else 0.0,
        members=6 if rows < 100_000 else 4,
        bins=bins,
        scaling="robust",
        validation_fraction=_validation_fraction(rows),
        seed=0,
    )
    recipe = replace(default, **given)
    parameters = recipe.members * parameter_count(recipe, inputs, target)
    if parameters > MOST_PARAMETERS:
        raise ValueError(
            f"the model would have {parameters:,} parameters, and the limit is {MOST_PARAMETERS:,}:"
            " choose smaller --layers, or fewer --members, --bins or columns"
        )
    return recipe


def parameter_count(recipe: Recipe, inputs: int, target: Target) -> int:
    """Of one member."""
    sizes = [inputs, *recipe.layers, target.last_layer(recipe.loss)[1]]
    return sum((m + 1) * n for m, n in pairwise(sizes))


def _layers(rows: int, classes: int) -> list[int]:
    if classes > 2:
        return [128, 128] if rows < 10_000 else [256, 128]
    return [64, 64] if rows < 5000 else [128, 64] if rows < 100_000 else [128, 128]


def _validation_fraction(rows: int) -> float:
    if rows < 20:
        return 0.0
    return 0.2 if rows < 300 else 0.1 if rows < 100_000 else 0.02


def revised(recipe: Recipe, given: Given, best_epochs: list[int] | None) -> Recipe:
    """If the first networks overfit early, the others get a shorter, more regularised run."""
    if best_epochs is None or sum(best_epochs) >= EARLY * recipe.epochs * len(best_epochs):
        return recipe
    stricter = replace(
        recipe,
        epochs=max(4, round(EARLY * recipe.epochs)),
        dropout=0.3,
        weight_decay=5 * recipe.weight_decay,
    )
    return replace(stricter, **given)
